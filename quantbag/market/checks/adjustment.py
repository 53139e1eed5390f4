"""Splits and dividends: each counts once, whether or not the source has already applied it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions, option
from quantbag.timing import YEAR, Floats

PLAIN_SPLIT = np.log(1.45)
"""A split at least this large cannot be mistaken for an ordinary day."""
_SLIP = 3
"""How many bars from its listed date a split may show."""
AS_QUOTED = "none: no adjusted close, dividends or splits"


@dataclass(frozen=True)
class Adjustment:
    close: Floats
    volume_factor: Floats
    method: str
    notes: list[str]


def adjust(ticker: str, bars: pd.DataFrame, options: ReadOptions, *, perhaps_adjusted: bool) -> Adjustment:
    """Total-return closes from the source's adjusted close, else from its dividends, and any split still in them.

    What is applied here runs forward from the first bar, so a later event changes no earlier value.
    """
    quoted = bars["close"].to_numpy()
    vendor = "adj_close" in bars
    base = bars["adj_close"].to_numpy() if vendor else quoted
    splits, notes = _splits_to_apply(ticker, bars, moves(base), options)
    shares = np.cumprod(splits)
    close, volume_factor = base * shares, 1 / shares
    dividends = bars["dividend"].to_numpy() if "dividend" in bars else np.zeros(len(bars))
    method = "splits" if (splits != 1).any() else AS_QUOTED

    if vendor:
        method = "the source's adjusted close"
        steps = moves(base / quoted)
        _check_tracking(ticker, bars.index, steps)
        listed = np.log(bars["split"].to_numpy()) if "split" in bars else np.zeros(len(bars))
        steps = np.where(abs(steps - listed) < abs(listed) / 4, listed, steps * (abs(steps) > PLAIN_SPLIT))
        volume_factor *= np.exp(steps.sum() - np.cumsum(steps))
    elif dividends[1:].any():
        included = options.adjusted
        if included is None:
            _check_payments(ticker, bars.index, dividends / quoted)
            included = perhaps_adjusted and not (splits != 1).any() and _includes_dividends(ticker, bars)
            if not included:
                _check_not_included(ticker, bars)
        if included:
            method = "none: the closes already include the dividends"
            notes.append(f"{ticker}: the closes already include the listed dividends, which were not added again.")
        else:
            method = "the source's dividends and splits"
            close = close * np.cumprod(np.r_[1, 1 + dividends[1:] / quoted[1:]])
    elif method == AS_QUOTED and ("dividend" in bars or options.adjusted):
        method = "none needed"
    return Adjustment(close, volume_factor, method, notes)


def moves(prices: Floats) -> Floats:
    """The log change into each bar; zero for the first."""
    return np.diff(np.log(prices), prepend=np.log(prices[0]))


def on_ticks(prices: Floats) -> bool:
    """Whether prices are in whole cents or the old fractions, as traded prices are and adjusted ones are not."""
    whole = [np.isclose(prices * ticks, np.round(prices * ticks), rtol=2e-7, atol=1e-4) for ticks in (100, 64)]
    return bool(np.mean(whole[0] | whole[1]) >= 0.8)


def _splits_to_apply(ticker: str, bars: pd.DataFrame, move: Floats, options: ReadOptions) -> tuple[Floats, list[str]]:
    """New shares per old on each bar where a listed or declared split still shows in the prices."""
    listed = bars["split"].to_numpy() if "split" in bars else np.ones(len(bars))
    events = {int(row): float(listed[row]) for row in np.flatnonzero(listed != 1) if row}
    declared = {}
    for date, ratio in options.splits_of(ticker).items():
        row = int(bars.index.tz_localize(None).searchsorted(pd.Timestamp(date)))
        if 0 < row < len(bars):
            declared[row] = ratio
    events |= declared

    def shows_at(row: int, size: float) -> int | None:
        if abs(move[row] + size) < abs(move[row]):
            return row
        near = range(max(1, row - _SLIP), min(len(move), row + _SLIP + 1))
        best = min(near, key=lambda n: abs(move[n] + size))
        return best if abs(size) > PLAIN_SPLIT and abs(move[best] + size) < min(abs(size) / 4, 0.2) else None

    found = {row: shows_at(row, np.log(ratio)) for row, ratio in events.items()}
    # A stock dividend of a few percent hides in a day's move, so it is treated as the source treats its plain splits.
    plain = [found[row] is not None for row, ratio in events.items() if abs(np.log(ratio)) > PLAIN_SPLIT]
    splits, notes = np.ones(len(bars)), []
    for row, ratio in events.items():
        at = found[row]
        if abs(np.log(ratio)) < np.log(1.15):
            raw = "adj_close" not in bars and (all(plain) if plain else on_ticks(bars["close"].to_numpy()[:row][-20:]))
            at = row if row in declared or raw else None
        if at is not None:
            splits[at] = ratio
        elif row in declared:
            notes.append(f"{ticker}: the split declared for {bars.index[row].date()} is not in the prices; ignored.")
    if len(rows := np.flatnonzero(splits != 1)):
        applied = ", ".join(f"{bars.index[row].date()} ({splits[row]:g} for 1)" for row in rows)
        notes.append(f"{ticker}: adjusted for the split{'s' * (len(rows) > 1)} of {applied}.")
    return splits, notes


def _check_tracking(ticker: str, index: pd.DatetimeIndex, steps: Floats) -> None:
    """Refuse an adjusted close that often loses ground to the close, which only a reverse split can make it do."""
    if len(rows := np.flatnonzero(steps < -0.005)) > max(5, len(steps) / 10):
        raise DataError(
            f"{ticker}: the adjusted close does not move with the close on {len(rows):,} bars from "
            f"{index[rows[0]].date()} to {index[rows[-1]].date()}. It may be a factor, or rounded too far. Remove "
            "the column, or choose a start or end that leaves those bars out."
        )


def _check_payments(ticker: str, index: pd.DatetimeIndex, yields: Floats) -> None:
    """Refuse dividends on bar after bar that are too large to be payments: a yearly rate, or one filled forward."""
    rows = np.flatnonzero((yields[1:] > 0) & (yields[:-1] > 0)) + 1
    years = (index[rows] - index[rows - 1]) / YEAR
    if len(rows) >= 3 and (rate := np.median(yields[rows] / years)) > 0.15:
        raise DataError(
            f"{ticker} lists a dividend on bar after bar from {index[rows[0] - 1].date()}, at {rate:.0%} of the price "
            "a year. Give each payment once, on its ex-date, or remove the column. If they were all paid and the "
            f"closes leave them out, set {option('adjusted', 'false')}."
        )


def _check_not_included(ticker: str, bars: pd.DataFrame) -> None:
    """Closes adjusted backwards for dividends are off the grid of cents until the last ex-date, and on it from then."""
    close, last = bars["close"].to_numpy(), np.flatnonzero(bars["dividend"])[-1]
    split = "split" in bars and (bars["split"].iloc[last:] != 1).any()
    # The eve of the ex-date tells nothing: it becomes the close less the dividend.
    off_before = last >= 4 and not any(on_ticks(close[row : row + 1]) for row in range(last - 4, last - 1))
    if not split and off_before and not on_ticks(close[:last]) and on_ticks(close[last:]):
        raise DataError(
            f"{ticker}: the closes are in whole cents only from the last dividend, on {bars.index[last].date()}, so "
            f"they seem to include the listed dividends already. Set {option('adjusted', 'true')} if they do, or "
            "adjusted=false if not."
        )


def _includes_dividends(ticker: str, bars: pd.DataFrame) -> bool:
    """Whether closes in yfinance's layout include their dividends. Closes that do have left the grid of cents."""
    close, dividends = bars["close"].to_numpy(), bars["dividend"].to_numpy()
    paid = np.flatnonzero(dividends[1:]) + 1
    if not on_ticks(close[: paid[-1]]):
        return True
    if "split" not in bars:
        return False
    # Rounded to cents, they can still be told apart if the dividends are large beside the daily noise.
    move, drop = moves(close), np.log1p(dividends[paid] / close[paid])
    others = np.delete(move, [0, *paid])
    variance = np.mean(others**2) if len(others) else 0.0
    evidence = np.sum(move[paid] ** 2 - (move[paid] + drop) ** 2) / 2
    if abs(evidence) > 5 * variance:
        return bool(evidence < 0)
    raise DataError(
        f"{ticker}: cannot tell whether the closes already include the listed dividends. Set the read option "
        f"adjusted=true if they do, as yfinance's do by default, or {option('adjusted', 'false')} if not."
    )
