"""Which of a ticker's rows are bars: one for each time, with a close, and not made up by
a vendor.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import DataError
from quantbag.market.checks.bars import PRICES, Bars, some, stamp
from quantbag.market.options import option
from quantbag.market.sessions import LONG_BARS, periods, starts_its_period, within_a_day
from quantbag.timing import Floats

EVENTS = {"dividend": (0.0, np.add), "capital_gain": (0.0, np.add), "split": (1.0, np.multiply)}
"""Columns whose values belong to a date and not to a bar: the value for no event, and how two
combine.
"""
_REVISION = 0.02
_LONG_RUN = 20
RETURNS_REMEDY = (
    f"If they are, declare it with {option('returns', 'fraction')} (0.01 for 1%) or "
    'returns="percent" (1 for 1%).'
)


def leave_out_the_future(bars: Bars) -> None:
    """Leave out a future row that is far from the others, and so is mistyped.

    Bars that run on into the future are simulated, or early.
    """
    tomorrow = clock.now().to_datetime64().astype("datetime64[s]") + np.timedelta64(1, "D")
    if not len(bars) or bars.times[-1] <= tomorrow:
        return
    first = int(np.sum(bars.times <= tomorrow))
    days = bars.days_apart()
    long_gap = max(14, 4 * np.median(days[: max(first - 1, 1)])) if first else np.inf
    far = np.flatnonzero(days > long_gap) + 1
    far = far[far >= first]
    if len(far):
        bars.object(
            "Rows dated in the future were left out",
            f"{bars.ticker} has a row dated {stamp(bars.index[far[0]])}, in the future and long "
            f"after that of {stamp(bars.index[far[0] - 1])}. Correct the date.",
        )
        bars.keep(slice(int(far[0])))
    else:
        bars.note(
            "Bars are dated in the future", f"the future holds {some(bars.index[first:], 'bar')}."
        )


def keep_priced(bars: Bars) -> None:
    """Keep the rows with a close. Any other price that is not positive becomes unknown."""
    if np.isnan(bars.get("close")).all():
        if not np.isnan(bars.get("open")).all():
            text = (
                "with no quoted close to adjust them by, the opens, highs and lows were left out."
            )
            bars.note("Opens, highs and lows were left out for want of a quoted close", text)
        bars.columns = {name: values for name, values in bars.columns.items() if name not in PRICES}
        bars["close"] = bars.get("adj_close")
        bars.as_quoted = False
    _check_closes(bars)
    priced = bars["close"] > 0
    volume = bars.get("volume")
    opened = not np.isnan(bars.get("open")).all()
    for name in (*PRICES, "adj_close", "volume"):
        values = bars.get(name)
        usable = len(values) and values.min() > 0 and values.max() < np.inf
        bars[name] = (
            values if usable else np.where((values > 0) & (values < np.inf), values, np.nan)
        )
    if bars["volume"] is not volume and (volume > 0).any():
        bars["volume"] = np.where(volume == 0, 0, bars["volume"])
    priced = priced & (bars["close"] > 0)
    if not priced.all():
        blank = bars.index[~priced].difference(bars.index[priced])
        if len(blank):
            bars.note(
                "Rows with no close were left out",
                f"left out {some(blank, 'row')} with an empty or zero close.",
            )
        bars.keep(priced)
    if not len(bars):
        raise DataError(
            f"{bars.ticker} has no prices above zero. Check the source, or leave the ticker out."
        )
    unopened = np.isnan(bars["open"])
    if opened and unopened.any():
        text = f"no open on {some(bars.index[unopened], 'bar')}; orders there fill at the close."
        bars.note("Some bars have no open, and orders there fill at the close", text)
    _complete_adjusted_close(bars)


def _complete_adjusted_close(bars: Bars) -> None:
    """Drop an empty adjusted close, and fill the gaps of a partial one."""
    unadjusted = np.isnan(bars["adj_close"])
    if unadjusted.all():
        del bars.columns["adj_close"]
    elif unadjusted.any():
        text = (
            f"no adjusted close on {some(bars.index[unadjusted], 'bar')}; adjusted like the bar "
            "before."
        )
        bars.note("Bars with no adjusted close were adjusted like the bar before", text)
        factor = pd.Series(bars["adj_close"] / bars["close"]).ffill().bfill().to_numpy()
        bars["adj_close"] = np.where(unadjusted, factor * bars["close"], bars["adj_close"])


def _check_closes(bars: Bars) -> None:
    """Refuse closes that look like returns, and object to those that give no return."""
    ticker = bars.ticker
    close = bars["close"]
    rows = np.flatnonzero(~np.isnan(close))
    if not len(rows):
        raise DataError(f"{ticker} has no prices. Check the source, or leave the ticker out.")
    closes = close[rows]
    often_negative = np.sum(closes < 0) > max(1, len(rows) / 5)
    if often_negative or (_like_gross_returns(closes) and not bars.decided.all_real):
        remedy = (
            RETURNS_REMEDY
            if closes.min() < 0
            else "Compound them first, as in 100 * values.cumprod()."
        )
        raise DataError(
            f"{ticker}: values such as {closes[-1]:g} and {closes.min():g} look like returns. "
            f"{remedy}"
        )
    for label, values in (("a close", close), ("an adjusted close", bars.get("adj_close"))):
        wrong = np.flatnonzero((values < 0) | np.isinf(values))
        if len(wrong):
            bars.object(
                "Closes below zero were left out",
                f"{ticker} has {label} of {values[wrong[0]]:g} on {stamp(bars.index[wrong[0]])}, "
                "from which no return can be worked out. Correct it, or choose a start or end "
                "that leaves it out. If it is a future, say so in the read option instruments.",
            )
    if closes[-1] == 0 and np.isnan(bars.get("final_return")).all():
        bars.object(
            "Last closes of zero were left out, which could hide a total loss",
            f"{ticker} ends with a close of 0 on {stamp(bars.index[rows[-1]])}, and dropping it "
            "could hide a total loss. Enter the last real price, or remove the row if it is a "
            "placeholder.",
        )


def _like_gross_returns(values: Floats) -> bool:
    """Tell whether values scatter round 1 with no memory.

    Read as prices they would revert perfectly.
    """
    if len(values) < 60 or not values.min() < 1 < values.max() or abs(np.median(values) - 1) > 0.02:
        return False
    return bool(values.std() >= 0.004 and np.diff(values).var() > 1.6 * values.var())


def keep_one_row_a_time(bars: Bars) -> None:
    """Keep the later of two rows for one time.

    Unless it is a copy, a small revision or an unfinished bar completed, the difference is
    doubtful.
    """
    if bars.index.is_unique:
        return
    times = bars.times
    superseded = np.r_[times[1:] == times[:-1], False]
    earlier = np.flatnonzero(superseded)
    later = times.searchsorted(times[earlier], "right") - 1
    change = {
        name: np.log(bars.get(name)[later] / bars.get(name)[earlier])
        for name in ("open", "close", "adj_close")
    }
    differs = abs(change["close"])
    finished = (
        (abs(change["open"]) < 1e-3)
        & (bars["volume"][later] > bars["volume"][earlier])
        & (differs < 0.2)
    )

    def message(n: int, name: str) -> str:
        return (
            f"{bars.ticker} has two rows for {stamp(bars.index[earlier[n]])} whose {name} "
            f"differs: {bars[name][earlier[n]]:g} and {bars[name][later[n]]:g}. Remove the wrong "
            "one. If they are different tickers, contracts or times, name that column with "
            f"{option('columns', 'ticker:HEADER')}, contract:HEADER or time:HEADER."
        )

    # So many differences are two series, or intraday bars with no times.
    if np.sum(differs > 1e-6) > max(3, (len(bars) - len(earlier)) / 5):
        raise DataError(message(int(np.argmax(differs > 1e-6)), "close"))
    conflicts = {
        n: message(n, "close") for n in np.flatnonzero((differs > _REVISION) & ~finished).tolist()
    }
    spliced = np.flatnonzero(abs(abs(change["adj_close"]) - differs) > 1e-3)
    if len(spliced) and not conflicts:
        bars.object(
            "Downloads adjusted on different days were joined",
            message(int(spliced[0]), "adj_close"),
        )
    text = f"{some(bars.index[earlier].unique(), 'bar')} came twice; the later row was kept."
    bars.note("Of two rows for one time, the later was kept", text)
    bars.keep(~superseded)
    for n, text in conflicts.items():
        row = int(bars.times.searchsorted(times[earlier[n]]))
        for at, size in ((row, change["close"][n]), (row + 1, -change["close"][n])):
            bars.doubt(at, size, "Two rows for one time have different closes.", text)
        if len(bars) == 1:
            raise DataError(text)


def leave_out_filler(bars: Bars) -> None:
    """Drop weekends copied from Friday, and the open of any other copied bar.

    A fill there would be at a past price.
    """
    same = np.concatenate([[False], bars["close"][1:] == bars["close"][:-1]])
    if len(bars) < 20 or not 0 < same.mean() <= 0.5:
        return
    rows = np.flatnonzero(same)
    weekend = ~np.is_busday(bars.index.tz_localize(None).to_numpy("datetime64[D]"))
    filler = weekend & same
    if filler.sum() < max(4, 0.9 * weekend.sum()):
        filler[:] = False
    else:
        text = f"left out {some(bars.index[filler], 'weekend row')} copied from the day before."
        bars.note("Weekend rows copied from Friday were left out", text)
    alike = [bars[name][rows] == bars[name][rows - 1] for name in ("open", "high", "low", "volume")]
    copied = rows[
        np.all(alike, axis=0) & (bars["open"][rows] != bars["close"][rows]) & ~filler[rows]
    ]
    if len(copied):
        text = f"dropped the open of {some(bars.index[copied], 'bar')} copied from the day before."
        bars.note("Bars copied from the day before lost their opens", text)
        bars["open"] = bars["open"].copy()
        bars["open"][copied] = np.nan
    if filler.any():
        bars.keep(~filler)


def take_events(bars: Bars) -> dict[str, pd.Series]:
    """Remove the columns of events, and return the events by time.

    Their rows may have no prices.
    """
    events = {}
    for name in [name for name in EVENTS if name in bars]:
        values = bars.columns.pop(name)
        word = name.replace("_", " ")
        wrong = np.flatnonzero((values < 0) | np.isinf(values))
        if len(wrong):
            bars.object(
                "Dividends or splits below zero were left out",
                f"{bars.ticker} has a {word} of {values[wrong[0]]:g} on "
                f"{stamp(bars.index[wrong[0]])}. Correct it.",
            )
        rows = np.flatnonzero((values > 0) & (values < np.inf) & (values != EVENTS[name][0]))
        times = bars.times[rows]
        values = values[rows]
        last = times.searchsorted(times, "right") - 1
        conflicts = np.flatnonzero(abs(values - values[last]) > 0.01 * values[last])
        if len(conflicts):
            n = conflicts[0]
            bars.object(
                "Of two dividends or splits for one time, the later was kept",
                f"{bars.ticker} has a {word} of {values[n]:g} and one of {values[last[n]]:g} on "
                f"{stamp(bars.index[rows[n]])}. Give their "
                f"{'product' if name == 'split' else 'sum'} in one row, or remove the wrong one.",
            )
        last = np.unique(last)
        events[name] = pd.Series(values[last], times[last])
    return events


def place_events(bars: Bars, events: dict[str, pd.Series]) -> None:
    """Put each event on the first bar at or after its time."""
    for name, listed in events.items():
        nothing, combine = EVENTS[name]
        values = np.full(len(bars) + 1, nothing)
        combine.at(
            values,
            bars.times.searchsorted(listed.index.to_numpy("datetime64[us]")),
            listed.to_numpy(),
        )
        bars[name] = values[:-1]


def finish_last_period(bars: Bars, interval: str) -> None:
    """Join a vendor's last row, for today, to the weekly or monthly bar that it is part of."""
    if interval not in LONG_BARS or len(bars) < 4:
        return
    period = periods(bars.index, interval)
    if period[-1] != period[-2] or not period[:-1].is_unique:
        return
    merge: dict[str, Callable[..., float]] = {
        "open": lambda first, _: first,
        "high": np.fmax,
        "low": np.fmin,
        "volume": np.add,
    }
    merge |= {name: combine for name, (_, combine) in EVENTS.items()}
    merge |= dict.fromkeys(("total_return", "previous_close"), lambda *_: np.nan)
    time = bars.index[-2 if starts_its_period(bars.index[:-1], interval) else -1]
    text = (
        f"the rows of {stamp(bars.index[-2])} and {stamp(bars.index[-1])} are one {interval} bar, "
        "and were joined."
    )
    bars.note("A last row for part of a period was joined to that period's bar", text)
    for name, values in bars.columns.items():
        bars[name] = np.r_[values[:-2], merge[name](*values[-2:]) if name in merge else values[-1]]
    bars.index = bars.index[:-2].insert(len(bars) - 2, time)


def check_gaps(bars: Bars, interval: str) -> None:
    """Object to a change in the bars' spacing, and note gaps and stale closes."""
    days = bars.days_apart()
    closest, furthest = _usual_days_apart(interval)
    for unusual in (days >= furthest, days < closest):
        if unusual.sum() < _LONG_RUN:
            continue
        runs = np.flatnonzero(np.convolve(unusual, np.ones(_LONG_RUN), "valid") == _LONG_RUN)
        if len(runs):
            bars.object(
                "The spacing of the bars changes, as in a stock that seldom trades",
                f"{bars.ticker} has mostly {interval} bars, but another spacing from "
                f"{bars.index[runs[0]].date()} to {bars.index[runs[-1] + _LONG_RUN].date()}. "
                "Choose a start or end that leaves one kind.",
            )
    gaps = np.flatnonzero(days > LONG_BARS.get(interval, 12))
    if len(gaps):
        longest = gaps[np.argmax(days[gaps])]
        noun = "gaps" if len(gaps) > 1 else "gap"
        bars.note(
            "The bars have gaps, and nothing was filled in",
            f"{len(gaps)} {noun} in the bars, the longest from {bars.index[longest].date()} to "
            f"{bars.index[longest + 1].date()}; nothing was filled in.",
        )
    if not within_a_day(interval):
        _note_stale_closes(bars)


def _usual_days_apart(interval: str) -> tuple[float, float]:
    """Return the bounds, in days, of the spacing that is normal for such bars."""
    if within_a_day(interval):
        return 0, 0.9
    if interval == "daily":
        return 0, 5
    return (5 if interval == "weekly" else 20), LONG_BARS[interval]


def _note_stale_closes(bars: Bars) -> None:
    moved = bars["close"][1:] != bars["close"][:-1]
    run_starts = np.flatnonzero(np.concatenate([[True], moved, [True]]))
    lengths = np.diff(run_starts)
    if lengths.max() >= 10:
        start = bars.index[run_starts[np.argmax(lengths)]].date()
        text = f"the close stays the same for {lengths.max()} bars from {start}; it may be stale."
        bars.note("The close stays the same for ten bars or more, and may be stale", text)
