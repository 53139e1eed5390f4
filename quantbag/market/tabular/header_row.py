"""Which of a file's first rows is the header, and where the data begin."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any

from quantbag.market.files.headers import field_of
from quantbag.market.options import ReadOptions
from quantbag.market.tabular.dates import looks_dated

HEAD_ROWS = 200
_NUMBER = re.compile(r"[^\w\s]{0,2}\d[\d.,]*")
_LETTER = re.compile(r"[^\W\d_]")
Row = Sequence[Any]
Head = tuple[list[str], list[list[str]], int]
"""The header, its neighbours and the position of the first row of data."""
FindHead = Callable[[Sequence[Row]], Head | None]


def is_plain_start(rows: list[list[str]]) -> bool:
    """Whether a header of known fields stands right above rows of numbers, so that no later row
    need be looked at.
    """
    fields = set(map(field_of, rows[0]))
    numbers = (
        len(row) == len(rows[0]) and not _LETTER.search("".join(row)) and row[0] for row in rows[1:]
    )
    return {"date", "close"} <= fields and len(rows) > 2 and all(numbers)


def filled(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((len(row) - n for n, cell in enumerate(reversed(row)) if label_of(cell)), 0)


def label_of(cell: object) -> str:
    return "" if cell is None else str(cell).strip().strip("\ufeff")


def find_header(rows: Sequence[Row], options: ReadOptions) -> Head | None:
    """None where there is no table.

    The header is the row that names the most fields or, in a file of closes by ticker, the fullest
    row of words just above the dates.
    """

    @cache
    def texts(n: int) -> list[str]:
        return [label_of(cell) for cell in rows[n]]

    given = set(options.columns.values()) if isinstance(options.columns, dict) else set()

    def dated(n: int) -> list[int]:
        ends = {*range(min(len(rows[n]), 12)), len(rows[n]) - 1} - {-1}
        return [column for column in sorted(ends) if looks_dated(rows[n][column])]

    def score(n: int) -> tuple[int, bool]:
        if not given and not _LETTER.search("".join(map(str, rows[n]))):
            return 0, False
        named = {
            cell if cell in given else field_of(cell)
            for cell in texts(n)
            if not _NUMBER.fullmatch(cell)
        } - {None}
        enough = len(named) > 2 or (
            (len(named) == 2 or "date" in named) and filled(texts(n)) > 1 and not dated(n)
        )
        return (len(named), "date" in named) if enough else (0, False)

    top = max(range(min(len(rows), 60)), key=score, default=0)
    if rows and score(top)[0]:
        numbers = (
            n
            for n in range(top + 1, len(rows))
            if dated(n) or any(map(_NUMBER.fullmatch, texts(n)))
        )
        first = next(
            (n for n in numbers if n > top + 1 or dated(n) or field_of(texts(n)[0]) != "ticker"),
            len(rows),
        )
    else:
        dates = [
            (n, column) for n in range(len(rows)) if filled(texts(n)) > 1 for column in dated(n)
        ]
        dates = dates or [(n, column) for n in range(1, len(rows)) for column in dated(n)]
        if not dates:
            return None
        column = Counter(column for _, column in dates).most_common(1)[0][0]
        first = next(n for n, where in dates if where == column)
        while (
            first and filled(texts(first - 1)) == 1 and column in dated(first - 1)
        ):  # dates with no value yet
            first -= 1
        above = [n for n in range(max(0, first - 4), first) if filled(texts(n)) > 1]
        if not above:
            return [], [], first
        top = max(above, key=lambda n: sum(map(bool, texts(n))))
    header = texts(top)
    if (
        first - 1 > top and sum(map(bool, texts(first - 1))) == 1
    ):  # pandas names the index on a row of its own
        labels = zip(header, chain(texts(first - 1), repeat("")), strict=False)
        header = [label if field_of(label) == "date" else name for name, label in labels]
    one_short = first < len(rows) and filled(texts(first)) == len(header) + 1 and 0 in dated(first)
    if (
        one_short and header[0] and "date" not in map(field_of, header)
    ):  # R gives the dates no header at all
        header = ["", *header]
    return header, [texts(n) for n in (top + 1, top - 1) if 0 <= n < first], first
