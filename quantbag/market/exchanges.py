"""Each exchange's holidays and hours, from ``exchange_calendars``.

It is slow, so it is imported when first needed.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

_CALENDARS = {
    "America": (
        "New_York XNYS, Chicago XCBF, Toronto XTSE, Mexico_City XMEX, Sao_Paulo BVMF, Santiago "
        "XSGO, Lima XLIM, Argentina/Buenos_Aires XBUE"
    ),
    "Europe": (
        "London XLON, Berlin XETR, Paris XPAR, Amsterdam XAMS, Brussels XBRU, Rome XMIL, Madrid "
        "XMAD, Vienna XWBO, Stockholm XSTO, Zurich XSWX, Dublin XDUB, Lisbon XLIS, Copenhagen "
        "XCSE, Oslo XOSL, Warsaw XWAR, Helsinki XHEL, Istanbul XIST, Athens ASEX, Budapest XBUD, "
        "Prague XPRA"
    ),
    "Africa": "Johannesburg XJSE",
    "Asia": (
        "Jerusalem XTAE, Riyadh XSAU, Kolkata XBOM, Bangkok XBKK, Jakarta XIDX, Hong_Kong XHKG, "
        "Shanghai XSHG, Singapore XSES, Kuala_Lumpur XKLS, Taipei XTAI, Tokyo XTKS, Seoul XKRX, "
        "Manila XPHS"
    ),
    "Australia": "Sydney XASX",
    "Pacific": "Auckland XNZE",
}
CALENDAR_BY_ZONE = {
    f"{region}/{city}": code
    for region, listed in _CALENDARS.items()
    for city, code in map(str.split, listed.split(", "))
} | {"US/Eastern": "XNYS", "EST5EDT": "XNYS"}
"""The main stock exchange of each time zone."""


class Session(NamedTuple):
    """A day's hours, counted from midnight on the exchange's clock."""

    opens: timedelta
    closes: timedelta
    usual_close: timedelta
    """Later than ``closes`` on a half-day."""


def sessions(zone: str | None, year: int) -> Mapping[date, Session]:
    """The trading days of the zone's main exchange, for at least that year.

    Empty where they are not known.
    """
    if zone not in CALENDAR_BY_ZONE:
        return {}
    # Ten years take no longer to work out than one, but some calendars begin or end within a
    # decade.
    code = CALENDAR_BY_ZONE[zone]
    decade = year // 10 * 10
    return _sessions(code, decade, decade + 9) or _sessions(code, year, year)


@cache
def _sessions(code: str, first_year: int, last_year: int) -> Mapping[date, Session]:
    import exchange_calendars

    try:
        calendar = exchange_calendars.get_calendar(
            code, start=f"{first_year}-01-01", end=f"{last_year}-12-31"
        )
    except (ValueError, exchange_calendars.errors.CalendarError):
        return {}
    days = calendar.sessions
    opens, closes = (
        calendar.schedule[edge].dt.tz_convert(calendar.tz).dt.tz_localize(None) - days
        for edge in ("open", "close")
    )
    usual = closes.mask(days.isin(calendar.early_closes)).ffill().bfill()
    hours = (column.to_numpy("timedelta64[s]").tolist() for column in (opens, closes, usual))
    return dict(zip(days.date, map(Session, *hours), strict=True))
