"""Which tables of a broker's statement, and which of their rows, are positions or trades."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market import ReadOptions
from quantbag.market.tabular.cells import TEXT, is_number
from quantbag.market.tabular.footers import without_text_rows
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import spellings
from quantbag.settings import plain

# Of several headers in one file, the earlier one here is used.
TICKER = (
    "ticker", "symbol", "sym", "tradingsymbol", "instrument", "financial instrument", "code",
    "security", "stock", "contract", "asset",
)  # fmt: skip
QUANTITY = (
    "shares", "quantity", "qty", "qty #", "qty.", "net quantity", "net qty", "shares held",
    "no. of shares", "number of shares", "units", "position", "pos", "size", "holding",
)  # fmt: skip
FILLED = (
    "filled quantity", "filled qty", "fill quantity", "fill qty", "executed quantity",
    "executed qty", "exec qty", "quantity filled", "qty filled", "filled",
)  # fmt: skip
PRICE = (
    "fill price", "filled price", "execution price", "exec price", "executed price", "trade price",
    "tradeprice", "t. price", "filled avg price", "avg fill price", "average fill price",
    "avg price", "average price", "price / share", "price per share", "share price", "price",
)  # fmt: skip
TIME = (
    "filled at", "filled time", "fill time", "executed at", "execution time", "exec time",
    "trade date", "tradedate", "date/time", "datetime", "transaction date", "activity date",
    "run date", "date", "time",
)  # fmt: skip

_LEVEL_HEADER = re.compile(r"(?i)level.?of.?detail|data.?discriminator")
_LEVELS = ("summary", "execution", "trade", "order", "lot")
"""A statement may list the same shares at several of these. The first that it has is read."""
_KIND_HEADER = re.compile(r"(?i).*(type|class)|asset.?category|(put|call).?(put|call)|right")
_OPTION = r"(?i)(.* )?options?( on futures)?|opt|fop|calls?|puts?|war(rants?)?"
_SHORT_TITLE = re.compile(r"(?i)\bshorts?\b(?!.?term)")


class Section(NamedTuple):
    """One table of a statement, under its title."""

    title: str
    sheet: Sheet

    @property
    def is_of_shorts(self) -> bool:
        """Whether the title is all that shows its positions to be short."""
        return bool(_SHORT_TITLE.search(self.title)) and "long" not in self.title.lower()


def sections(path: Path, options: ReadOptions, what: str) -> list[Section] | None:
    """Give the tables of ``what``, "holdings" or "fills", or None unless the file has several."""
    try:
        lines = path.read_text(options.encoding).removeprefix("\ufeff").split("\n")
        by_separator = {mark: _rows(lines, mark) for mark in ",;\t"}
    except (OSError, UnicodeError, csv.Error):  # The reader of single tables will say why.
        return None
    headers = {mark: list(_header_lines(rows)) for mark, rows in by_separator.items()}
    mark = max(headers, key=lambda mark: len(headers[mark]))
    if len(headers[mark]) < 2:
        return None
    rows = by_separator[mark]
    are_alike = all(rows[line] == rows[headers[mark][0]] for line in headers[mark])
    found = []
    for start, end in pairwise([*headers[mark], len(lines) + 1]):
        if are_alike or _is_table_of(what, rows[start]):
            body = {line: rows[line] for line in range(start + 1, end) if line in rows}
            table = _table(str(path), mark, rows[start], body)
            found.append(Section(_title(rows, start), Sheet(table, options)))
    if not found:
        needs = "a date, a ticker, a quantity and a price"
        if what == "holdings":
            needs = "a ticker, a quantity and no date"
        raise DataError(f"{path} has several tables, and none has {needs}. Keep that of {what}.")
    # Shares that are lent or transferred have tables of their own, under other headers.
    titled = [part for part in found if re.search(r"(?i)position|holding|trade", part.title)]
    known = [part.sheet.table.header for part in titled or found]
    return [part for part in found if part.sheet.table.header in known]


def counted_once(sheet: Sheet) -> Sheet:
    """Leave out the rows that repeat others in more or less detail, and options on the tickers."""
    kept = np.ones(len(sheet), bool)
    for column, name in sheet.names.items():
        words = sheet.texts(column).str.lower()
        if _LEVEL_HEADER.fullmatch(name):
            level = next((level for level in _LEVELS if (words == level).any()), None)
            kept &= level is None or (words == level).to_numpy(bool)
        elif _KIND_HEADER.fullmatch(name):
            kept &= ~words.str.fullmatch(_OPTION).to_numpy(bool)
        elif plain(name).startswith("strike"):
            kept &= ~words.str.contains("[1-9]").to_numpy(bool)
    return sheet[kept]


def _rows(lines: list[str], mark: str) -> dict[int, list[str]]:
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    rows = {}
    for row in reader:
        rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def _has(row: list[str], headers: Iterable[str]) -> bool:
    names = {spelling for cell in row for spelling in spellings(cell)}
    return not names.isdisjoint(map(plain, headers))


def _header_lines(rows: dict[int, list[str]]) -> Iterator[int]:
    """Yield the lines that name two kinds of column, or say "Header" as Interactive Brokers do."""
    for line, row in rows.items():
        if any(map(is_number, row)):
            continue
        n_kinds = sum(_has(row, headers) for headers in (TICKER, QUANTITY + FILLED, PRICE, TIME))
        if n_kinds >= 2 or row[1:2] == ["Header"]:
            yield line


def _is_table_of(what: str, header: list[str]) -> bool:
    if not (_has(header, TICKER) and _has(header, QUANTITY + FILLED)):
        return False
    if what == "fills":
        return _has(header, TIME) and _has(header, PRICE)
    return not _has(header, TIME)


def _title(rows: dict[int, list[str]], header_line: int) -> str:
    if rows[header_line][1:2] == ["Header"]:
        return rows[header_line][0]
    above = (rows.get(line, []) for line in range(header_line - 1, header_line - 4, -1))
    filled = next((row for row in above if any(row)), [""])
    return "" if any(filled[1:]) else filled[0]


def _table(place: str, mark: str, header: list[str], rows: dict[int, list[str]]) -> RawTable:
    width = len(header)
    cells = [(row + [""] * width)[:width] for row in rows.values()]
    body = pd.DataFrame(cells, list(rows), range(width), dtype=TEXT)
    ragged = {line: len(row) for line, row in rows.items() if any(row[width:])}
    table = RawTable(place, header, body, ragged=ragged, form="text", separator=mark)
    return without_text_rows(table, every_section=True)
