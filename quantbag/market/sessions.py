"""Turning a source's stamps into bar times: dates for daily bars, instants for intraday ones."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.exchanges import EXCHANGES
from quantbag.market.listings import zone_by_name
from quantbag.market.options import option
from quantbag.timing import Bools, Floats, Ints

DAY = pd.Timedelta(days=1)
_SECONDS_A_DAY = 86_400
_SHORTEST_DAY = 20 * 3600
_OPEN_ON_SUNDAYS = ("Asia/Jerusalem", "Asia/Riyadh", "Asia/Qatar", "Asia/Kuwait", "Africa/Cairo")
LONG_BARS = {"weekly": 22, "monthly": 70, "quarterly": 200, "yearly": 800}
"""The most days that can pass between two such bars without it being a gap."""
_PERIODS = {"weekly": "W-SUN", "monthly": "M", "quarterly": "Q", "yearly": "Y"}


def bar_times(
    ticker: str,
    wall: pd.DatetimeIndex,
    offsets: pd.TimedeltaIndex | None,
    stamped: str | None,
    named_zone: str | None,
    closes: Floats,
) -> tuple[pd.DatetimeIndex, str | None]:
    """Return the index for one ticker's rows, and the exchange's zone where it is known.

    ``wall`` is the clock as written, ``offsets`` its lead over UTC, ``stamped`` the zone that came
    with the stamps and ``named_zone`` the zone that the user named. ``closes`` tell the sessions
    from rows that only repeat the last one.
    """
    daily = wall.is_normalized or _a_day_or_more_apart(wall)
    _refuse_swapped(ticker, wall)
    zone = named_zone or (stamped if stamped != "UTC" else None)
    if offsets is None:
        if daily:
            return _trading_dates(wall, zone or zone_by_name(ticker), closes), zone
        return (_localized(ticker, wall, zone) if zone else wall), zone

    instants = (wall - offsets).tz_localize("UTC")
    at_midnight = bool(np.mean(wall == wall.normalize()) > 0.9)
    if not zone and offsets.to_numpy().any() and (at_midnight or not daily):
        zone = _zone_with(instants, wall, zone_by_name(ticker))
    zone = zone or zone_by_name(ticker)
    if not daily:
        return instants.tz_convert(zone or "UTC"), zone
    local = instants.tz_convert(zone).tz_localize(None) if zone and not at_midnight else wall
    return _trading_dates(local, zone, closes), zone


def _a_day_or_more_apart(wall: pd.DatetimeIndex) -> bool:
    gaps = _gaps(wall)
    return not len(gaps) or _quantile(gaps, 0.5) >= _SHORTEST_DAY


def interval_of(index: pd.DatetimeIndex) -> str:
    """Name the length of a bar: "daily", "weekly", "5-minute" and so on."""
    if len(index) < 2 or np.mean(np.diff(_ticks(index)) == _SECONDS_A_DAY * 10**6) > 0.51:
        return "daily"
    gaps = _gaps(index)
    if not len(gaps):
        return "daily"
    if _quantile(gaps, 0.5) >= _SHORTEST_DAY:
        days = _quantile(gaps, 0.25) / _SECONDS_A_DAY
        if days < 5:
            return "daily"
        return next((name for name, most in LONG_BARS.items() if days < most), "yearly")
    lengths, counts = np.unique(gaps, return_counts=True)
    seconds = lengths[np.argmax(counts)]
    for size, unit in ((3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return f"{seconds / size:g}-{unit}"
    return f"{seconds:g}-second"


def within_a_day(interval: str) -> bool:
    """Tell whether bars of this length, as ``interval_of`` words it, are intraday."""
    return interval != "daily" and interval not in LONG_BARS


def periods(index: pd.DatetimeIndex, interval: str) -> pd.PeriodIndex:
    """Return the week, month, quarter or year of each of these ``LONG_BARS``."""
    return index.tz_localize(None).to_period(_PERIODS[interval])


def starts_its_period(index: pd.DatetimeIndex, interval: str) -> bool:
    """Tell whether these ``LONG_BARS`` are dated by their first day."""
    return bool(
        np.median(index.day_of_week) == 0 if interval == "weekly" else np.median(index.day) <= 15
    )


def kind_of_bars(index: pd.DatetimeIndex, interval: str) -> str | None:
    """Name what tickers must share to be in one panel; None if there are too few bars to tell."""
    if len(index) < 3 and index.is_normalized:
        return None
    if interval == "weekly":
        day = Counter(index.day_name()).most_common(1)[0][0]
        return "weekly bars dated " + (
            "at the week's end" if day in ("Thursday", "Friday") else day
        )
    if interval in LONG_BARS:
        return (
            f"{interval} bars dated at the month's "
            f"{'start' if starts_its_period(index, interval) else 'end'}"
        )
    return f"{interval} bars"


def unlike_bars(kinds: Mapping[str, str]) -> DataError:
    """Build the refusal of unlike bars, which would put later prices beside earlier ones."""
    contrast = " but ".join(f"{ticker} has {kind}" for ticker, kind in kinds.items())
    return DataError(
        f"{contrast}. One panel takes one kind of bar: export them alike, or load them separately."
    )


def seldom_trades(index: pd.DatetimeIndex, interval: str) -> bool:
    """Tell whether sparse bars fall on any day, as a thin stock's do and weekly ones do not."""
    if interval not in LONG_BARS:
        return False
    if interval == "weekly":
        return bool(np.bincount(index.day_of_week).max() < 0.7 * len(index))
    at_start = np.mean(index.day <= 4)
    at_end = np.mean(index.day >= 26)
    on_one_day = np.bincount(index.day).max() / len(index)
    return bool(max(at_start, at_end, on_one_day) < 0.7)


def on_shared_dates(indexes: Mapping[str, pd.DatetimeIndex]) -> dict[str, pd.DatetimeIndex]:
    """Redate weekly or longer bars, so that exchanges share one row for each period.

    That row takes the latest of their dates or, for months that are dated by their first day, the
    earliest.
    """
    longest = max(indexes.values(), key=len)
    if len(indexes) < 2:
        return {}
    interval = interval_of(longest)
    if interval not in LONG_BARS:
        return {}
    shift = DAY * int(interval == "weekly")  # some exchanges begin the week on Sunday
    keys = {ticker: periods(index + shift, interval) for ticker, index in indexes.items()}
    keys = {ticker: key.asi8 for ticker, key in keys.items() if key.is_unique}
    if not keys:
        return {}
    dates = pd.Series(
        np.concatenate([indexes[ticker].values for ticker in keys]),
        np.concatenate(list(keys.values())),
    )
    first = interval != "weekly" and starts_its_period(longest, interval)
    shared = dates.groupby(level=0).agg("min" if first else "max")
    return {ticker: pd.DatetimeIndex(shared.loc[key]) for ticker, key in keys.items()}


def panel_zone(indexes: dict[str, list[pd.DatetimeIndex]]) -> str | None:
    """Return an intraday panel's zone: its tickers' own, UTC if they differ, or None if unknown."""
    zones = {
        index.tz and str(index.tz): ticker for ticker, parts in indexes.items() for index in parts
    }
    if None in zones and len(zones) > 1:
        bare = zones.pop(None)
        other = next(iter(zones.values()))
        if all(index.is_normalized for index in indexes[bare]):
            raise unlike_bars(
                {name: f"{interval_of(indexes[name][0])} bars" for name in (bare, other)}
            )
        raise DataError(
            f"The times of {other} have a time zone and those of {bare} have none, so they cannot "
            f"be lined up. Name it with {option('timezone', f'{bare}:America/New_York')}."
        )
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def _ticks(index: pd.DatetimeIndex) -> Ints:
    """Return microseconds since 1970."""
    ticks: Ints = (index if index.unit == "us" else index.as_unit("us")).asi8
    return ticks


def _gaps(index: pd.DatetimeIndex) -> Floats:
    """Return the seconds between distinct times, from the shortest."""
    gaps = np.sort(np.diff(np.sort(_ticks(index), kind="stable")))
    return np.asarray(gaps[gaps.searchsorted(1) :] / 1e6)


def _quantile(ordered: Floats, share: float) -> float:
    below, beyond = divmod(share * (len(ordered) - 1), 1)
    return float(ordered[int(below)] * (1 - beyond) + ordered[int(below) + (beyond > 0)] * beyond)


def _trading_dates(wall: pd.DatetimeIndex, zone: str | None, closes: Floats) -> pd.DatetimeIndex:
    """Return each daily bar's date. An evening stamp may be the start of the next day's session.

    It is, if such bars move on Sunday to Thursday, or if a change of clocks has put the others at
    midnight.
    """
    if wall.is_normalized:
        return wall
    late = np.asarray(wall.hour >= 12)
    moved = np.r_[True, closes[1:] != closes[:-1]] & ~np.isnan(closes)
    by_weekday = np.bincount(wall.day_of_week[late & moved], minlength=7)
    eves = by_weekday[6] > 4 * by_weekday[4:6].sum() and zone not in _OPEN_ON_SUNDAYS
    round_midnight = ((wall.hour + 2) % 24 <= 3) & (wall.minute == 0)
    eves = eves or (round_midnight.all() and not late.all() and by_weekday[4] <= 2 * by_weekday[6])
    return wall.normalize() + late * DAY.to_timedelta64() if eves else wall.normalize()


def _zone_with(
    instants: pd.DatetimeIndex, wall: pd.DatetimeIndex, likely: str | None
) -> str | None:
    """Return the zone of the first exchange whose clock agrees with the stamps."""
    sample = slice(None, None, len(wall) // 500 + 1)
    candidates = [likely, *(exchange.zone for exchange in EXCHANGES)]
    for zone in filter(None, candidates):
        local = instants[sample].tz_convert(zone).tz_localize(None)
        if np.mean(local == wall[sample]) > 0.98:
            return zone
    return None


def _localized(ticker: str, wall: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """Give a zone to naive stamps. Of an hour that the clocks repeat, the first is summer time."""
    index = wall.tz_localize(zone, ambiguous=~wall.duplicated(), nonexistent="NaT")
    if index.hasnans:
        raise DataError(
            f"{ticker} has a bar at {wall[index.isna()][0]}, a time that the clocks skipped in "
            f"{zone}. Name the zone that its times are written in, such as "
            f"{option('timezone', 'UTC')}."
        )
    return index


def stray_rows(wall: pd.DatetimeIndex) -> Bools:
    """Flag the rows that stand among the others and are dated far from them all."""
    stray = np.zeros(len(wall), bool)
    if wall.is_monotonic_increasing:
        return stray
    gaps = _gaps(wall)
    if len(gaps) < 10:
        return stray
    far = max(300 * DAY, pd.Timedelta(seconds=20 * _quantile(gaps, 0.5)))
    for row in (wall.argmin(), wall.argmax()):
        if 0 < row < len(wall) - 1:
            stray[row] = abs(wall[wall != wall[row]] - wall[row]).min() > far
    return stray


def _refuse_swapped(ticker: str, wall: pd.DatetimeIndex) -> None:
    """Refuse rows whose order shows that day and month were swapped."""
    if wall.is_monotonic_increasing or wall.nunique() <= 10:
        return
    # A program that guesses the order row by row swaps day and month up to the 12th.
    month = np.asarray(wall.month)
    day = np.asarray(wall.day)
    swapped = pd.Index(
        wall.year * 10_000 + np.where(day <= 12, day * 100 + month, month * 100 + day)
    )
    in_order = swapped.is_monotonic_increasing or swapped.is_monotonic_decreasing
    if in_order and (day > 12).any() and not wall.normalize().is_monotonic_increasing:
        raise DataError(
            f"{ticker}: day and month are swapped in dates such as "
            f"{wall[(day <= 12) & (day != month)][0].date()}, as happens when a spreadsheet opens "
            "a file from another country. Export it again from its source."
        )
