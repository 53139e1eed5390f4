"""The columns that a table of futures has beside its prices."""

import numpy as np
import pandas as pd

from quantbag.market.files.layout import Layout
from quantbag.market.options import ReadOptions
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import CONTRACT_ALIASES, squeezed

_NAMES = ("contract", "carry_contract", "forward_contract")
_WITHOUT_NAMES = ("expiry", "open_interest", "unadjusted")
"""The columns that are of use where none names the contracts."""


def find_contract_columns(layout: Layout, options: ReadOptions) -> dict[str, int]:
    """Return the position of each field of ``CONTRACT_ALIASES`` that a table has."""
    if list(layout.fields) != [""] or options.returns:
        return {}
    headers = [squeezed(name) for name in layout.header]
    chosen = options.columns if isinstance(options.columns, dict) else {}
    either_way = {value: key for key, value in chosen.items()} | chosen
    positions = {}
    for field, aliases in CONTRACT_ALIASES.items():
        spellings = [squeezed(either_way[field])] if field in either_way else aliases.split()
        present = [headers.index(spelling) for spelling in spellings if spelling in headers]
        if present and present[0] != layout.date:
            positions[field] = present[0]
    if "contract" not in positions:
        return {name: positions[name] for name in _WITHOUT_NAMES if name in positions}
    return positions


def read_contract_columns(
    table: RawTable, positions: dict[str, int], options: ReadOptions
) -> pd.DataFrame:
    """Parse those columns, with a row for each of the table's."""
    sheet = Sheet(table, options)
    columns = {}
    for field, position in positions.items():
        if field in _NAMES:
            names = sheet.texts(position)
            columns[field] = names.where(names != "").to_numpy(object)
        elif field == "expiry":
            columns[field] = sheet.times(position, empty=()).wall.normalize().to_numpy()
        elif sheet.is_text(position):
            columns[field] = np.full(len(sheet), np.nan)
        else:
            columns[field] = _numbers(sheet, position)
    return pd.DataFrame(columns)


def _numbers(sheet: Sheet, position: int) -> np.ndarray:
    """Parse a column, passing over the words of a repeated header or a footer."""
    cells = sheet.table.body[position]
    if pd.api.types.is_numeric_dtype(cells):
        return np.asarray(sheet.numbers(position), float)
    has_digits = sheet.texts(position).str.contains(r"\d").to_numpy(bool)
    numbers = np.full(len(sheet), np.nan)
    numbers[has_digits] = sheet[has_digits].numbers(position)
    return numbers
