"""A table's values: its numbers and texts, and which of its columns are mere codes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.table import EVERY_COLUMN, Table
from quantbag.market.tabular.cells import MISSING
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.time_columns import QUARTER_HEADER
from quantbag.market.tabular.vocabulary import is_id
from quantbag.settings import plain
from quantbag.timing import Bools, Ints

_CODE_HEADER = re.compile(
    r"(.*_)?(id|cik|cusip|isin|sedol|figi|l?permno|l?permco|gvkey|iid)"
    r"|.*(simfin|security|company)id|conml?|accn|adsh|accession.*|(.*_|final)?(link|url)"
    r"|indfmt|consol|popsrc|datafmt|costat|curcdq?|currency|dimension|fyr|fp|fqtr"
)
"""Identifiers, and vendors' codes of format. Compustat's ``costat`` even tells who survived."""
_CLASS_HEADER = re.compile(r"(.*_)?(type|code)|sich?|siccd|naics|exchg|exchcd|shrcd")
_MANY = 10


def read_cells(
    table: Table, sheet: Sheet, columns: list[int], *, as_text: bool
) -> dict[int, pd.Series]:
    """Parse each column as numbers or as categories."""
    headers = pd.Index([sheet.names[n] for n in columns])
    if headers.has_duplicates:
        twice = headers[headers.duplicated()][0]
        raise DataError(f"{sheet.place} has two columns named {twice!r}. Rename or remove one.")
    in_percent = set(columns)
    if EVERY_COLUMN not in table.percent:
        in_percent = {sheet.find(name, "percent") for name in table.percent}
    cells = {}
    for column in columns:
        # A CUSIP is digits on most rows, and has a letter on some.
        is_identifier = (
            _CODE_HEADER.fullmatch(plain(sheet.names[column])) and not sheet.table.is_typed
        )
        if as_text or sheet.is_text(column) or (is_identifier and _has_letters(sheet, column)):
            cells[column] = _categories(sheet, column)
        else:
            cells[column] = sheet.numbers(column, percent=column in in_percent)
    return cells


def filled_rows(cells: dict[int, pd.Series], n_rows: int) -> Bools:
    """Flag the rows that have any value."""
    filled = np.zeros(n_rows, bool)
    for column in cells.values():
        filled |= column.notna().to_numpy()
        if filled.all():
            break
    return filled


def name_cells(
    table: Table, sheet: Sheet, cells: dict[int, pd.Series], *, wide: bool
) -> dict[str, Any]:
    """Give the columns the names under which a study sees them. A wide table is one frame."""
    if wide:
        assert table.source
        name = table.name or getattr(table.source.given, "stem", "value")
        return {name: pd.DataFrame({sheet.names[n]: column.array for n, column in cells.items()})}
    if table.name and len(cells) > 1:
        return {f"{table.name}_{sheet.names[n]}": column for n, column in cells.items()}
    return {table.name or sheet.names[n]: column for n, column in cells.items()}


def is_code(header: str, cells: pd.Series, series: Ints) -> bool:
    """Say whether a column is an identifier or a constant code, and so no feature.

    A model would learn from an identifier only which company did well.
    """
    name = plain(header)
    if _CODE_HEADER.fullmatch(name) or (
        name.startswith("fiscal") and QUARTER_HEADER.fullmatch(name)
    ):
        return True
    is_text = isinstance(cells.dtype, pd.CategoricalDtype)
    if not is_text and _CLASS_HEADER.fullmatch(name) and not is_id(header):
        return bool(cells.groupby(series).nunique().max() == 1)
    if not is_text and not is_id(header):
        return False
    n_values = cells.nunique()
    if is_text and (is_id(header) or n_values == 1 or n_values == len(cells) > 2 * _MANY):
        return True
    is_fixed_by_ticker = cells.groupby(series).nunique().max() == 1
    n_tickers = len(np.unique(series))
    return bool(is_fixed_by_ticker and n_values == n_tickers and (not is_text or n_tickers > _MANY))


def _has_letters(sheet: Sheet, column: int) -> bool:
    return bool(sheet.texts(column).str.contains(r"[A-Za-z-]").any())


def _categories(sheet: Sheet, column: int) -> pd.Series:
    cells = sheet.table.body[column]
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        return cells.cat.rename_categories(str)
    codes, texts = sheet.words(column, loosely=True)
    categories = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
    # NA is North America in a frame, where a missing value has a mark of its own.
    missing = [] if sheet.table.is_typed else [text for text in texts if text.lower() in MISSING]
    return pd.Series(categories.remove_categories(missing))
