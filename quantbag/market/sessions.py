"""From a source's stamps to bar times: the exchange's date for daily bars, an instant for intraday ones."""

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.listings import EXCHANGES, zone_by_name
from quantbag.market.options import option

DAY = pd.Timedelta(days=1)
_SHORTEST_DAY = pd.Timedelta(hours=20)
_OPEN_ON_SUNDAYS = ("Asia/Jerusalem", "Asia/Riyadh", "Asia/Qatar", "Asia/Kuwait", "Africa/Cairo")
LONG_BARS = {"weekly": 22, "monthly": 70, "quarterly": 200, "yearly": 800}
"""The most days that can pass between two such bars without it being a gap."""


def bar_times(
    ticker: str, wall: pd.DatetimeIndex, offsets: pd.TimedeltaIndex | None, stamped: str | None, given: str | None
) -> tuple[pd.DatetimeIndex, str | None]:
    """The index for one ticker's rows, and the exchange's zone where it is known.

    ``wall`` is the clock as written, ``offsets`` its lead over UTC, ``stamped`` the zone that came with the stamps and
    ``given`` the zone that the user named.
    """
    gaps = _gaps(wall)
    daily = not len(gaps) or gaps.median() >= _SHORTEST_DAY
    _refuse_scattered(ticker, wall, gaps)
    zone = given or (stamped if stamped != "UTC" else None)
    if offsets is None:
        if daily:
            return _trading_dates(wall, zone or zone_by_name(ticker)), zone
        return (_localized(ticker, wall, zone) if zone else wall), zone

    instants = (wall - offsets).tz_localize("UTC")
    at_midnight = bool(np.mean(wall == wall.normalize()) > 0.9)
    if not zone and offsets.to_numpy().any() and (at_midnight or not daily):
        zone = _zone_with(instants, wall, zone_by_name(ticker))
    zone = zone or zone_by_name(ticker)
    if not daily:
        return instants.tz_convert(zone or "UTC"), zone
    local = instants.tz_convert(zone).tz_localize(None) if zone and not at_midnight else wall
    return _trading_dates(local, zone), zone


def interval_of(index: pd.DatetimeIndex) -> str:
    """The length of a bar in words: "daily", "weekly", "5-minute" and so on."""
    gaps = _gaps(index)
    if not len(gaps):
        return "daily"
    if gaps.median() >= _SHORTEST_DAY:
        days = (gaps / DAY).quantile(0.25)
        return "daily" if days < 5 else next((name for name, most in LONG_BARS.items() if days < most), "yearly")
    seconds = gaps.mode().iloc[0].total_seconds()
    size, unit = next(((s, u) for s, u in ((3600, "hour"), (60, "minute")) if seconds % s == 0), (1, "second"))
    return f"{seconds / size:g}-{unit}"


def is_intraday(interval: str) -> bool:
    return interval != "daily" and interval not in LONG_BARS


def check_intervals(indexes: dict[str, pd.DatetimeIndex]) -> None:
    """Refuse a panel whose bars differ in length, or are dated at different points of the week or month.

    Either would put one ticker's later prices beside another's earlier ones.
    """
    kinds: dict[str, str] = {}
    for ticker, index in indexes.items() if len(indexes) > 1 else ():
        if len(index) < 3 and index.is_normalized:
            continue
        kind = f"{(interval := interval_of(index))} bars"
        if interval == "weekly":
            kind += f" dated {pd.Series(index.day_name()).mode()[0]}"
        elif interval in LONG_BARS:
            kind += f" dated at the month's {'end' if np.median(index.day) > 15 else 'start'}"
        kinds.setdefault(kind, ticker)
    if len(kinds) > 1:
        found = " but ".join(f"{ticker} has {kind}" for kind, ticker in list(kinds.items())[:2])
        raise DataError(f"{found}. One panel takes one kind of bar: export them alike, or load them separately.")


def panel_zone(indexes: dict[str, list[pd.DatetimeIndex]]) -> str | None:
    """The zone for an intraday panel: the one its tickers share, else UTC. None where no stamp has a zone."""
    zones = {index.tz and str(index.tz): ticker for ticker, parts in indexes.items() for index in parts}
    if None in zones and len(zones) > 1:
        bare = zones.pop(None)
        other = next(iter(zones.values()))
        if all(index.is_normalized for index in indexes[bare]):
            check_intervals({bare: indexes[bare][0], other: indexes[other][0]})
        raise DataError(
            f"The times of {other} have a time zone and those of {bare} have none, so they cannot be lined up. "
            f"Name it with {option('timezone', f'{bare}:America/New_York')}."
        )
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def _gaps(index: pd.DatetimeIndex) -> pd.Series:
    gaps = np.diff(np.sort(index.to_numpy("datetime64[us]"), kind="stable"))
    return pd.Series(gaps[gaps > np.timedelta64(0, "s")])


def _trading_dates(wall: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Each daily bar's date. Stamps late on Sunday to Thursday are the start of the next day's session."""
    late = np.asarray(wall.hour >= 12)
    by_weekday = np.bincount(wall.day_of_week[late], minlength=7)
    eves = by_weekday[6] > 4 * by_weekday[4:6].sum() and zone not in _OPEN_ON_SUNDAYS
    return wall.normalize() + late * DAY.to_timedelta64() if eves else wall.normalize()


def _zone_with(instants: pd.DatetimeIndex, wall: pd.DatetimeIndex, likely: str | None) -> str | None:
    """The first exchange whose clock agrees with the stamps."""
    step = len(wall) // 500 + 1
    zones = [likely, *EXCHANGES] if likely else EXCHANGES
    return next(
        (z for z in zones if np.mean(instants[::step].tz_convert(z).tz_localize(None) == wall[::step]) > 0.98), None
    )


def _localized(ticker: str, wall: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """Of an hour that the clocks repeat, the first appearance is summer time."""
    index = wall.tz_localize(zone, ambiguous=~wall.duplicated(), nonexistent="NaT")
    if index.hasnans:
        raise DataError(
            f"{ticker} has a bar at {wall[index.isna()][0]}, a time that the clocks skipped in {zone}. "
            f"Name the zone that its times are written in, such as {option('timezone', 'UTC')}."
        )
    return index


def _refuse_scattered(ticker: str, wall: pd.DatetimeIndex, gaps: pd.Series) -> None:
    """Rows are sorted, unless their order shows that the dates themselves are wrong."""
    if wall.is_monotonic_increasing or len(gaps) < 10:
        return
    for row, gap in ((wall.argmin(), gaps.iloc[0]), (wall.argmax(), gaps.iloc[-1])):
        if 0 < row < len(wall) - 1 and gap > max(300 * DAY, 20 * gaps.median()):
            raise DataError(
                f"{ticker} has a row dated {wall[row].date()} next to one dated {wall[row - 1].date()}, and far from "
                "all the others. Correct the date."
            )
    # A program that guesses the order row by row swaps day and month up to the 12th.
    month, day = np.asarray(wall.month), np.asarray(wall.day)
    swapped = pd.Index(wall.year * 10_000 + np.where(day <= 12, day * 100 + month, month * 100 + day))
    in_order = (swapped.is_monotonic_increasing or swapped.is_monotonic_decreasing) and (day > 12).any()
    if in_order and not wall.normalize().is_monotonic_increasing:
        raise DataError(
            f"{ticker}: day and month are swapped in dates such as {wall[(day <= 12) & (day != month)][0].date()}, as "
            "happens when a spreadsheet opens a file from another country. Export it again from its source."
        )
