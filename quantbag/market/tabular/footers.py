"""The lines of a file that are no rows of its table: blanks, notices and repeated headers."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.tabular.cells import as_text, is_number, label_of
from quantbag.market.tabular.dates import is_date
from quantbag.market.tabular.raw_table import RawTable
from quantbag.timing import Bools, Ints

_LONGEST_FOOTER = 200
_SENTENCE = re.compile(r"(?:\S*[a-z]{2}\S* ){2}\S*[a-z]{2}|©")


def without_text_rows(table: RawTable, *, every_section: bool) -> RawTable:
    """Drop empty rows, notices and repeated headers, and cut at the title of a second table.

    With ``every_section`` the table goes on past such a title. A row that is left with too few or
    too many cells is refused.
    """
    body = table.body
    n_filled = np.zeros(len(body), np.int64)
    for _, cells in body.items():
        n_filled += np.asarray(as_text(cells).str.strip() != "")
    named = [n for n, name in enumerate(table.header[: body.shape[1]]) if name]
    repeats_header = np.full(len(body), bool(named))
    for column in named[:3]:
        repeats_header &= np.asarray(as_text(body[column]).str.strip() == table.header[column])

    is_notice = np.zeros(len(body), bool)
    width = len(named) if table.header else body.shape[1]
    if width > 1:
        is_notice = _lone_sentences(body, n_filled)
        is_notice[_footer_start(table, n_filled) :] = True
    kept = (n_filled > 0) & ~repeats_header & ~is_notice

    written = np.flatnonzero(n_filled > 0)
    titles = written[:-1][is_notice[written[:-1]] & repeats_header[written[1:]]]
    if not every_section and len(titles) and kept[: titles[0]].any():
        kept[titles[0] :] = False
    ragged = body.index[kept].intersection(list(table.ragged))
    if len(ragged):
        raise DataError(
            f"{table.at(ragged[0])} has {table.ragged[ragged[0]]} cells under a header of "
            f"{len(table.header) or width}. Correct the row, and put quotes around text that "
            "holds the separator."
        )
    return table if kept.all() else replace(table, body=body[kept])


def _lone_sentences(body: pd.DataFrame, n_filled: Ints) -> Bools:
    """Flag the rows that have nothing but words, or a comment, in their first cell."""
    first_cells = as_text(body[0]).str.strip()
    flags = np.zeros(len(body), bool)
    for row in np.flatnonzero(n_filled == 1).tolist():
        cell = first_cells.iloc[row]
        flags[row] = (" " in cell or cell.startswith("#")) and not is_date(cell)
    return flags


def _footer_start(table: RawTable, n_filled: Ints) -> int:
    """Return the first row of the prose below the table, which commas may have split into cells."""
    written = np.flatnonzero(n_filled)
    if not len(written):
        return 0
    start = int(written[-1]) + 1
    for above, row in reversed(list(pairwise(written[-_LONGEST_FOOTER:].tolist()))):
        cells = [label_of(cell)[:200] for cell in table.body.iloc[row].fillna("")]
        is_ragged = table.body.index[row] in table.ragged
        if _is_prose(cells):
            is_odd = n_filled[row] < n_filled[written[0]] or is_ragged
            if is_odd and start == row + 1:
                start = row
        else:
            is_short = 2 * n_filled[row] <= n_filled[written[0]] or is_ragged
            begins_with_words = " " in cells[0] and not is_date(cells[0])
            if not (is_short and begins_with_words and _SENTENCE.search(" ".join(cells)[:200])):
                break
        # A full row of words, or one with an address or a date, needs a blank line above it.
        if above < row - 1:
            start = above + 1
    return start


def _is_prose(cells: list[str]) -> bool:
    """Say whether a row has no key in its first cell, and no date, number or ticker."""
    if cells[0] and len(cells[0].split()) < 3:
        return False
    filled = [cell for cell in cells if cell]
    has_value = any(
        is_number(cell) or is_date(cell) or re.fullmatch(r"[^a-z\s]+", cell) for cell in filled
    )
    return not has_value and any(len(cell.split()) >= 3 for cell in filled)
