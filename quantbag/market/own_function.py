"""Calling a user's function of ``Prices``, such as a feature, so that it cannot see ahead."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import LookAheadError, StudyError
from quantbag.market.columns import masked
from quantbag.market.lazy_prices import mapped_when_read
from quantbag.market.lookahead import Frames, computed_from_the_past
from quantbag.market.prices import Prices
from quantbag.market.untraded import as_seen_by, untraded_among, with_untraded_cut
from quantbag.settings import short_name


class _UntradedError(StudyError):
    """A function has given values to a series that is only read."""


def checked_frames(
    role: str, function: Callable[..., Any], loaded: Prices, *, hold: bool = False
) -> Frames:
    """Return the function's values by name, each time x ticker. ``role`` names it in messages.

    A row dated between bars waits for the next. With ``hold`` it then stands until the function's
    next row.
    """
    name = short_name(function)

    def compute(prices: Prices) -> Frames:
        """Call it for each time zone, with the markets that close later running a bar late."""
        markets = list(prices.closing_groups())
        if len(markets) == 1 and prices.untraded is None:
            frames = called(role, function, name, prices, hold=hold)
            tickers = prices.close.columns
            return {column: frame.reindex(columns=tickers) for column, frame in frames.items()}
        parts: dict[str, list[pd.DataFrame]] = {}
        for together, hidden in markets:
            seen = as_seen_by(prices, together, hidden)
            for column, frame in called(role, function, name, seen, hold=hold).items():
                own = frame.reindex(columns=prices.close.columns[together])
                parts.setdefault(column, []).append(own)
        return {column: pd.concat(frames, axis=1) for column, frames in parts.items()}

    frames = dict(computed_from_the_past(f"The {role} {name!r}", compute, loaded))
    for time, present in _after_reused_names(loaded.without_hindsight()):
        again = compute(present)
        for column, frame in frames.items():
            since = again.get(column, frame[:0]).loc[time:].reindex_like(frame.loc[time:])
            frames[column] = pd.concat([frame.iloc[: -len(since)], since])
    return frames


def _after_reused_names(prices: Prices) -> Iterator[tuple[pd.Timestamp, Prices]]:
    """Yield each time that a ticker passes to another security, with the former's bars removed."""
    has_bar = prices.close.notna().to_numpy()
    reused = timing.resumed(prices.index, has_bar, timing.LONGEST_HALT)
    former = np.zeros_like(has_bar)
    for row in np.flatnonzero(reused.any(axis=1)):
        former[:row, reused[row]] = True
        change = partial(_without, cells=former.copy("K"), rows=(has_bar > former).any(axis=1))
        yield prices.index[row], mapped_when_read(prices, change)


def _without(frame: pd.DataFrame, cells: timing.Bools, rows: timing.Bools) -> pd.DataFrame:
    whole = masked(frame, cells)
    return whole if rows.all() else whole[rows]


def for_all(series: pd.Series, tickers: list[str]) -> pd.DataFrame:
    """Repeat one series as every ticker's column."""
    return pd.DataFrame(dict.fromkeys(tickers, series))


def called(
    role: str, function: Callable[..., Any], name: str, prices: Prices, *, hold: bool = False
) -> Frames:
    """Call the function once, with no check for looking ahead. Frames keep their own columns."""
    try:
        returned = function(with_untraded_cut(prices))
        by_name = returned if isinstance(returned, Mapping) else {name: returned}
        frames = {}
        for column, values in by_name.items():
            frame = for_all(values, prices.tickers) if isinstance(values, pd.Series) else values
            if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
                raise TypeError(f"it gave a {type(values).__name__} that is not indexed by time")
            _refuse_untraded(f"The {role} {name!r}", frame, prices)
            frames[str(column)] = _on_bars(_by_ticker(frame, prices), prices.index, hold)
            # Resampling dates its one unfinished period by the end.
            if frame.index is not prices.index and (frame.index > prices.index[-1]).sum() > 1:
                raise LookAheadError(
                    f"The {role} {name!r} has values after {prices.stamp(prices.index[-1])}, "
                    "where the prices given to it end, so it reads other data and may see ahead. "
                    "Compute it from its argument alone, and give the study any other data as "
                    "tables=[qb.Table(...)], which it finds in prices.tables."
                )
    except (LookAheadError, _UntradedError):
        raise
    except Exception as error:
        asked_for = untraded_among(prices, re.split(r"[\s'\"\[\](),]+", str(error)))
        if asked_for:
            raise StudyError(
                f"The {role} {name!r} failed: {type(error).__name__}: {error}. The study does not "
                f"trade {asked_for}, so it is no column of the prices. Ask for it by name, as "
                f"prices.series({asked_for!r}) or prices.bars({asked_for!r})."
            ) from error
        raise StudyError(
            f"The {role} {name!r} failed on {prices!r}: {type(error).__name__}: {error}. A {role} "
            "takes Prices and returns a time x ticker DataFrame, or a Series that all tickers "
            "share."
        ) from error
    return frames


def _by_ticker(frame: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    """Return a function's values as floats, if each column is a ticker of its own."""
    if not frame.columns.equals(prices.close.columns):
        if not frame.columns.isin(prices.tickers).all():
            raise ValueError(f"its columns, {list(frame.columns)[:5]}, are not tickers")
        if frame.columns.has_duplicates:
            raise ValueError("it gave a ticker two columns")
    return frame.astype(float)


def _refuse_untraded(what: str, frame: pd.DataFrame, prices: Prices) -> None:
    ticker = untraded_among(prices, frame.columns)
    if ticker:
        raise _UntradedError(
            f"{what} gives values for {ticker}, which the study does not trade. Add it to tickers "
            "or take it out of exclude, or leave that column out."
        )


def _on_bars(frame: pd.DataFrame, index: pd.DatetimeIndex, hold: bool) -> pd.DataFrame:
    if frame.index.equals(index):
        return frame.set_axis(index)
    frame = frame.sort_index()
    newest = frame.index.get_indexer(index, method="ffill")
    fresh = hold or np.diff(newest, prepend=-1) > 0
    return frame.reset_index(drop=True).reindex(np.where(fresh, newest, -1)).set_axis(index)
