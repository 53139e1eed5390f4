"""Which rows of a long price table belong to which security."""

import re

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.bars import Note
from quantbag.market.files.layout import Layout
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import folded
from quantbag.market.tickers import one_form
from quantbag.timing import Bools, Ints


def rows_by_ticker(
    table: RawTable, layout: Layout, heading: str, kept: Bools, priced: Bools
) -> tuple[dict[str, Ints], list[Note]]:
    """Split the ``kept`` rows by ticker, and object to tickers that are missing or mistyped.

    With no column of tickers, all the rows go under ``heading``.
    """
    rows = np.flatnonzero(kept)
    if not len(rows):
        return {}, []
    if layout.ticker is None:
        return {heading: rows}, []
    codes, names = _names(_ticker_cells(table, layout, rows))
    sizes = np.bincount(codes, minlength=len(names))
    parts = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])
    groups = {name: part for name, part in zip(names, parts, strict=True) if len(part)}

    objections = []
    nameless = groups.pop("", rows[:0]) if len(groups) > 1 else rows[:0]
    nameless = nameless[priced[nameless]]
    if len(nameless):
        line = table.body.index[nameless[0]]
        message = f"{table.at(line)} has a price but no ticker. Fill it in, or remove the row."
        if len(nameless) > len(rows) / 5:
            raise DataError(message)
        objections.append(Note("Rows with no ticker were left out", message))
    return groups, objections + _mistyped(table, groups)


def _ticker_cells(table: RawTable, layout: Layout, rows: Ints) -> pd.Series:
    assert layout.ticker is not None
    cells = table.body[layout.ticker].iloc[rows]
    header = [name.lower() for name in layout.header]
    if header[layout.ticker] != "gvkey" or "iid" not in header:
        return cells
    # Compustat numbers a company's classes of shares.
    companies = _spelled_out(cells)
    issues = _spelled_out(table.body[header.index("iid")].iloc[rows])
    is_first_issue = np.isin(issues, ("01", "1", ""))
    return pd.Series(np.where(is_first_issue, companies, companies + "-" + issues))


def _spelled_out(cells: pd.Series) -> np.typing.NDArray[np.object_]:
    codes, names = _names(cells)
    return np.array(names, object)[codes]


def _names(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Return each cell's place in a list of the distinct names. An empty cell's name is ""."""
    codes, distinct = pd.factorize(cells)
    texts = []
    for cell in distinct:
        is_whole = isinstance(cell, float) and cell.is_integer()  # an identifier held as a number
        text = f"{cell:.0f}" if is_whole else str(cell)
        texts.append(one_form(text.strip(' \t"')))
    places, names = pd.factorize(np.array([*texts, ""], dtype=object))
    return places[codes], list(names)


def _mistyped(table: RawTable, groups: dict[str, Ints]) -> list[Note]:
    """Object to tickers that differ from another only in case or stray marks."""
    objections = []
    first_spellings: dict[str, str] = {}
    for name, rows in groups.items():
        bare = name if name.startswith("^") else re.sub(r"^\W+|\W+$", "", folded(name))
        first = first_spellings.setdefault(bare, name)
        if first == name and name.isprintable():
            continue
        reason = "" if first == name else f", since the file also has {first!r}"
        place = table.at(table.body.index[rows[0]])
        message = f"{place}: the ticker {name[:40]!r} looks mistyped{reason}. Correct it."
        objections.append(Note("Tickers that look mistyped were kept apart", message))
    return objections
