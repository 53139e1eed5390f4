"""Choosing which of a future's listed contracts to hold, from what was known at each close.

A roll is made at the close on which it is decided, and never goes back to an earlier contract.
"""

from typing import Literal

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.jit import kernel
from quantbag.market.futures.carry import annual_carry
from quantbag.market.futures.names import delivery_months
from quantbag.market.options import option
from quantbag.timing import Bools, Floats, Ints

Roll = Literal["volume", "open_interest"] | int
DAYS_BEFORE_EXPIRY = 5
"""When to roll where there is neither volume nor open interest."""
LONGEST_HOLE = 3
"""The bars for which a contract that has not expired is waited for."""
_DAYS_A_MONTH = 365.25 / 12
_EARLIEST_EXPIRY = 45
"""Some contracts stop trading up to this many days before their delivery month."""


def rolled(ticker: str, rows: pd.DataFrame, roll: Roll | None) -> tuple[pd.DataFrame, str]:
    """Return the bars of the contract held, and the rule in words.

    ``rows`` has one for each ``time`` and ``contract``. The bars are as ``continuous`` gives them.
    """
    rows = _in_order(rows)
    days = _day_numbers(rows["time"])
    expiry = _day_numbers(rows["expiry"])
    month_start = _first_days(rows["month"].to_numpy())
    roll = _default_rule(rows) if roll is None else _checked_rule(ticker, rows, roll)
    if isinstance(roll, str):
        activity = _known_activity(rows, roll, days)
        may_hold = ~(expiry <= days)
        rule = f"by {roll.replace('_', ' ')}"
    else:
        activity = pd.Series(0.0, rows.index)
        may_hold = ~(np.where(np.isnan(expiry), month_start, expiry) - days <= roll)
        deadline = "expiry" if rows["expiry"].notna().any() else "the delivery month"
        rule = f"{roll} days before {deadline}, or when a contract's prices stop"

    time_codes = pd.factorize(rows["time"])[0]
    ranks = rows["rank"].to_numpy(np.int64)
    starts = np.flatnonzero(np.diff(time_codes, prepend=-1, append=-1))
    still_trading = days < np.where(np.isnan(expiry), month_start - _EARLIEST_EXPIRY, expiry)
    through, after, before = _choose(
        starts, ranks.copy(), activity.to_numpy(float, copy=True), may_hold, still_trading
    )
    has_bar = after >= 0
    return _held_bars(rows, time_codes, through[has_bar], after[has_bar], before[has_bar]), rule


def _known_activity(rows: pd.DataFrame, field: str, days: Floats) -> pd.Series:
    """Return each row's volume or open interest, over the last whole day that was known.

    Exchanges publish open interest on the next day.
    """
    if field == "volume" and not timing.is_intraday(pd.DatetimeIndex(rows["time"].unique())):
        return rows["volume"]
    by_day = rows[field].groupby([rows["rank"], days])
    daily = by_day.sum(min_count=1) if field == "volume" else by_day.last()
    day_before = daily.groupby(level=0).shift()
    return day_before.reindex(pd.MultiIndex.from_arrays([rows["rank"], days]))


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort by time and delivery, with each contract's ``month`` and its ``rank`` among them."""
    expiry = rows["expiry"].groupby(rows["contract"]).ffill()
    month = delivery_months(rows["contract"], rows["time"])
    rows = rows.assign(expiry=expiry, month=month)
    if not np.isnan(month).any():
        keys = [month, rows["contract"].str.len(), rows["contract"]]
    elif expiry.notna().all():
        keys = [expiry, rows["contract"]]
    else:  # Names that give no date go by when they were listed, then as 2 comes before 10.
        listed = rows["time"].groupby(rows["contract"]).transform("min")
        keys = [listed, rows["contract"].str.len(), rows["contract"]]
    ranked = rows.assign(rank=rows.groupby(keys).ngroup())
    return ranked.sort_values(["time", "rank"], ignore_index=True)


def _default_rule(rows: pd.DataFrame) -> Roll:
    if (rows["volume"] > 0).any():
        return "volume"
    return "open_interest" if (rows["open_interest"] > 0).any() else DAYS_BEFORE_EXPIRY


def _checked_rule(ticker: str, rows: pd.DataFrame, roll: Roll) -> Roll:
    needed = roll if isinstance(roll, str) else "expiry"
    if isinstance(roll, str):
        is_given = (rows[roll] > 0).any()
    else:
        is_given = (rows["expiry"].notna() | rows["month"].notna()).all()
    if not is_given:
        raise DataError(
            f"{ticker}: {option('roll', roll)} needs each contract's {needed}. Add that column, or "
            f"name it with {option('columns', f'{needed}:HEADER')}."
        )
    return roll


def _day_numbers(times: pd.Series) -> Floats:
    """Return each date as days since 1970; NaN where there is none."""
    dates = pd.DatetimeIndex(times).tz_localize(None).normalize()
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1), float)


def _first_days(months: Floats) -> Floats:
    days = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    return np.where(np.isnan(months), np.nan, days)


@kernel
def _choose(
    starts: Ints, ranks: Ints, activity: Floats, may_hold: Bools, still_trading: Bools
) -> tuple[Ints, Ints, Ints]:
    """Pick three rows for each time, whose own rows begin at ``starts``; -1 where there is none.

    They are those of the contract held through the bar, of the one held after its close, and of the
    first one's price at the bar before.
    """
    n_times = len(starts) - 1
    through = np.full(n_times, -1)
    after = np.full(n_times, -1)
    before = np.full(n_times, -1)
    last = -1
    for time in range(n_times):
        first = starts[time]
        stop = starts[time + 1]
        held = ranks[after[last]] if last >= 0 else -1
        best = -1
        for row in range(first, stop):
            if ranks[row] == held:
                through[time] = row
            is_candidate = ranks[row] >= held and may_hold[row]
            if is_candidate and (best < 0 or activity[row] > activity[best]):
                best = row
        if best < 0:
            best = through[time] if through[time] >= 0 else stop - 1
        is_missing = through[time] < 0
        if is_missing:
            through[time] = best
        if last >= 0:
            for row in range(starts[last], starts[last + 1]):
                if ranks[row] == ranks[through[time]]:
                    before[time] = row
            is_hole = is_missing and before[time] >= 0 and still_trading[after[last]]
            if is_hole and time - last <= LONGEST_HOLE:
                continue
        after[time] = best
        last = time
    return through, after, before


def _held_bars(
    rows: pd.DataFrame, time_codes: Ints, through: Ints, after: Ints, before: Ints
) -> pd.DataFrame:
    close = rows["close"].to_numpy()
    bars = {
        name: rows[name].to_numpy()[through] - close[through] for name in ("open", "high", "low")
    }
    volume = rows["volume"].to_numpy()
    return pd.DataFrame(
        {
            **bars,
            "quoted": close[after],
            "gain": np.where(before >= 0, close[through] - close[before], np.nan),
            "volume": np.fmax(volume[through], volume[after]),
            "contract": rows["contract"].to_numpy(object)[after],
            "carry": _carry(rows, time_codes, after),
        },
        pd.DatetimeIndex(rows["time"])[after],
    )


def _carry(rows: pd.DataFrame, time_codes: Ints, held: Ints) -> Floats:
    """Compare the contract held with the next one or, if none is listed, the one before."""
    later = np.minimum(held + 1, len(rows) - 1)
    has_later = (later > held) & (time_codes[later] == time_codes[held])
    other = np.where(has_later, later, np.maximum(held - 1, 0))
    month = rows["month"].to_numpy()
    expiry = _day_numbers(rows["expiry"])
    by_name = month[other] - month[held]
    apart = np.where(abs(by_name) > 0, by_name, (expiry[other] - expiry[held]) / _DAYS_A_MONTH)
    close = rows["close"].to_numpy()
    carry = annual_carry(close[held], close[other], apart)
    return np.where(time_codes[other] == time_codes[held], carry, np.nan)
