"""Spells: spans of dates over which a ticker is in an index or a sector."""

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
ENDS = (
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
        """Read the spells, or return None where there is no column of ends.

        Both dates are inclusive, and an empty one leaves the spell open.

        With ``any_headers``, two columns of dates are a start and an end, whatever they are called.
        """
        start = span_column(sheet, _STARTS)
        end = span_column(sheet, ENDS)
        dates = [n for n in {start, end, *sheet.date_columns} if n is not None]
        dates.sort(key=lambda n: (n != start, n == end, n))
        if any_headers and len(dates) == 2:
            start, end = dates
        if start is None or end is None:
            return None
        starts = sheet.times(start, empty=NO_END).wall
        ends = sheet.times(end, empty=NO_END).wall
        wrong = np.flatnonzero(ends < starts)
        if len(wrong):
            raise DataError(
                f"{sheet.at(wrong[0])} ends on {ends[wrong[0]].date()}, before it starts on "
                f"{starts[wrong[0]].date()}. Correct the row."
            )
        first = closes.from_day(micros(starts.fillna(pd.Timestamp(0))))
        after = closes.up_to_day(micros(ends.fillna(pd.Timestamp(0))))
        first = np.where(starts.isna(), 0, first)
        after = np.where(ends.isna(), len(closes.times), after)
        return cls(first, after, (start, end))


def span_column(sheet: Sheet, words: str = _STARTS) -> int | None:
    """Return the column headed by one of ``words``, with or without "date"."""
    bare = {
        plain(name).replace("date", "").strip("_"): n for n, name in reversed(sheet.names.items())
    }
    return next((bare[word] for word in words.split() if word in bare), None)


def as_frame(source: Any, columns: list[str]) -> Any:
    """Turn a list of rows, or a mapping from ticker to the rest of its rows, into a frame.

    Any other source is returned as it is.
    """
    is_series = isinstance(source, pd.Series)
    if is_series and not isinstance(source.index, pd.DatetimeIndex | pd.MultiIndex):
        source = list(source if isinstance(source.index, pd.RangeIndex) else source.items())
    if isinstance(source, Mapping):
        source = [(ticker, *row) for ticker, entry in source.items() for row in _rows_of(entry)]
    if not isinstance(source, list | tuple | set | pd.Index | np.ndarray):
        return source
    if len(source) and all(isinstance(row, Mapping) for row in source):
        return pd.DataFrame(list(source))
    rows = list(map(_as_row, source))
    width = max(map(len, rows), default=1)
    if width > len(columns):
        raise DataError(
            f"Each row holds {', '.join(columns)}, and one has {width} entries. Correct it."
        )
    frame = pd.DataFrame(rows, columns=columns[:width], dtype=object)
    return frame.reindex(columns=columns) if width > 1 else frame


def _rows_of(entry: Any) -> list[list[Any]]:
    """Read a mapping's entry, which is one cell, one row or several rows."""
    is_nested = _is_row(entry) and all(map(_is_row, entry))
    return list(map(_as_row, entry if is_nested else [entry]))


def _as_row(entry: Any) -> list[Any]:
    return list(entry) if _is_row(entry) else [entry]


def _is_row(entry: Any) -> bool:
    return isinstance(entry, list | tuple | np.ndarray)
