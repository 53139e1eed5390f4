"""What holds for a ticker over spans of dates, such as membership of an index or a sector, on the
prices' calendar.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.periods import micros
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.time_columns import NO_END
from quantbag.settings import plain
from quantbag.timing import Ints

_STARTS = (
    "start from begin first added joined join entry entered in since valid_from effective_from "
    "mbrstartdt"
)
_ENDS = (
    "end to thru through until last removed left leave exit out dropped deleted valid_to "
    "effective_to mbrenddt"
)


@dataclass(frozen=True)
class ListedSpells:
    """For each row of a sheet, its first bar and the bar after its last."""

    first: Ints
    end: Ints
    columns: tuple[int, ...]
    """The sheet's columns that say so."""

    @classmethod
    def read(cls, sheet: Sheet, closes: Closes, *, any_headers: bool = False) -> Self | None:
        """Both dates are inclusive, and an empty one leaves the spell open.

        None where there is no column of ends.

        With ``any_headers``, two columns of dates are a start and an end, whatever they are called.
        """
        start, end = (span_column(sheet, words) for words in (_STARTS, _ENDS))
        dates = sorted(
            {start, end, *sheet.date_columns} - {None}, key=lambda n: (n != start, n == end, n)
        )
        if any_headers and len(dates) == 2:
            start, end = dates
        if start is None or end is None:
            return None
        starts, ends = (sheet.times(column, empty=NO_END).wall for column in (start, end))
        wrong = np.flatnonzero(ends < starts)
        if len(wrong):
            raise DataError(
                f"{sheet.at(wrong[0])} ends on {ends[wrong[0]].date()}, before it starts on "
                f"{starts[wrong[0]].date()}. Correct the row."
            )
        first = np.where(starts.isna(), 0, closes.from_day(micros(starts.fillna(pd.Timestamp(0)))))
        after = np.where(
            ends.isna(), len(closes.times), closes.up_to_day(micros(ends.fillna(pd.Timestamp(0))))
        )
        return cls(first, after, (start, end))


def span_column(sheet: Sheet, words: str = _STARTS) -> int | None:
    """The column headed by one of ``words``, with or without "date"."""
    bare = {
        plain(name).replace("date", "").strip("_"): n for n, name in reversed(sheet.names.items())
    }
    return next((bare[word] for word in words.split() if word in bare), None)


def as_frame(given: Any, columns: list[str]) -> Any:
    """A list of rows, or a mapping from each ticker to the rest of its row or rows, as a frame with
    these columns.
    """
    if isinstance(given, pd.Series) and not isinstance(
        given.index, pd.DatetimeIndex | pd.MultiIndex
    ):
        given = list(given.items()) if not isinstance(given.index, pd.RangeIndex) else list(given)
    if isinstance(given, Mapping):
        nested = {
            key: each if _is_row(each) and all(map(_is_row, each)) else [each]
            for key, each in given.items()
        }
        given = [
            (key, *(row if _is_row(row) else [row])) for key, rows in nested.items() for row in rows
        ]
    if not isinstance(given, list | tuple | set | pd.Index | np.ndarray):
        return given
    if len(given) and all(isinstance(row, Mapping) for row in given):
        return pd.DataFrame(list(given))
    rows = [list(row) if _is_row(row) else [row] for row in given]
    width = max(map(len, rows), default=1)
    if width > len(columns):
        raise DataError(
            f"Each row holds {', '.join(columns)}, and one has {width} entries. Correct it."
        )
    return pd.DataFrame(rows, columns=columns[:width], dtype=object).reindex(
        columns=columns if width > 1 else columns[:1]
    )


def _is_row(thing: Any) -> bool:
    return isinstance(thing, list | tuple | np.ndarray)
