"""The table of exchanges, and each one's holidays and hours from ``exchange_calendars``."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

NEW_YORK = "America/New_York"


class Exchange(NamedTuple):
    """The main stock exchange of a time zone."""

    zone: str
    calendar: str
    """Its code in ``exchange_calendars``."""
    closes: float
    """The local hour of its usual close."""
    currency: str
    """What most of its shares are quoted in. ``GBp``, ``ZAc`` and ``ILA`` are hundredths."""
    marks: str
    """The ticker suffixes and indices that trade there, with spaces between."""


# Where several exchanges keep one clock, the first stands for stamps that give only an offset.
EXCHANGES = (
    Exchange(NEW_YORK, "XNYS", 16, "USD", ".US ^GSPC ^SPX ^DJI ^IXIC ^NDX ^RUT ^VIX ^TNX ^IRX"),
    Exchange("America/Chicago", "XCBF", 15, "USD", ""),
    Exchange("America/Toronto", "XTSE", 16, "CAD", ".TO .CN .NE ^GSPTSE"),
    Exchange("America/Mexico_City", "XMEX", 15, "MXN", ".MX ^MXX"),
    Exchange("America/Sao_Paulo", "BVMF", 18, "BRL", ".SA ^BVSP"),
    Exchange("America/Argentina/Buenos_Aires", "XBUE", 17, "ARS", ".BA ^MERV"),
    Exchange("Europe/London", "XLON", 16.5, "GBp", ".L .IL .UK ^FTSE"),
    Exchange("Europe/Berlin", "XETR", 17.5, "EUR", ".DE ^GDAXI ^STOXX50E"),
    Exchange("Europe/Paris", "XPAR", 17.5, "EUR", ".PA ^FCHI"),
    Exchange("Europe/Amsterdam", "XAMS", 17.5, "EUR", ".AS ^AEX"),
    Exchange("Europe/Brussels", "XBRU", 17.5, "EUR", ".BR"),
    Exchange("Europe/Rome", "XMIL", 17.5, "EUR", ".MI"),
    Exchange("Europe/Madrid", "XMAD", 17.5, "EUR", ".MC ^IBEX"),
    Exchange("Europe/Vienna", "XWBO", 17.5, "EUR", ".VI"),
    Exchange("Europe/Stockholm", "XSTO", 17.5, "SEK", ".ST"),
    Exchange("Europe/Zurich", "XSWX", 17.5, "CHF", ".SW ^SSMI"),
    Exchange("Europe/Dublin", "XDUB", 16.5, "EUR", ".IR"),
    Exchange("Europe/Lisbon", "XLIS", 16.5, "EUR", ".LS"),
    Exchange("Europe/Copenhagen", "XCSE", 17, "DKK", ".CO"),
    Exchange("Europe/Oslo", "XOSL", 16.5, "NOK", ".OL"),
    Exchange("Europe/Warsaw", "XWAR", 17, "PLN", ".WA"),
    Exchange("Europe/Budapest", "XBUD", 17, "HUF", ".BD"),
    Exchange("Europe/Prague", "XPRA", 16.5, "CZK", ".PR"),
    Exchange("Europe/Helsinki", "XHEL", 18.5, "EUR", ".HE"),
    Exchange("Europe/Athens", "ASEX", 17.5, "EUR", ".AT"),
    Exchange("Europe/Istanbul", "XIST", 18, "TRY", ".IS"),
    Exchange("Africa/Johannesburg", "XJSE", 17, "ZAc", ".JO"),
    Exchange("Asia/Jerusalem", "XTAE", 17.5, "ILA", ".TA"),
    Exchange("Asia/Riyadh", "XSAU", 15, "SAR", ".SR"),
    Exchange("Asia/Kolkata", "XBOM", 15.5, "INR", ".NS .BO ^NSEI ^NSEBANK ^BSESN"),
    Exchange("Asia/Bangkok", "XBKK", 16.5, "THB", ".BK"),
    Exchange("Asia/Jakarta", "XIDX", 16, "IDR", ".JK ^JKSE"),
    Exchange("Asia/Hong_Kong", "XHKG", 16, "HKD", ".HK ^HSI"),
    Exchange("Asia/Shanghai", "XSHG", 15, "CNY", ".SS .SZ"),
    Exchange("Asia/Singapore", "XSES", 17, "SGD", ".SI ^STI"),
    Exchange("Asia/Kuala_Lumpur", "XKLS", 17, "MYR", ".KL"),
    Exchange("Asia/Taipei", "XTAI", 13.5, "TWD", ".TW .TWO ^TWII"),
    Exchange("Asia/Manila", "XPHS", 15.5, "PHP", ".PS"),
    Exchange("Asia/Tokyo", "XTKS", 15.5, "JPY", ".T .JP ^N225"),
    Exchange("Asia/Seoul", "XKRX", 15.5, "KRW", ".KS .KQ ^KS11"),
    Exchange("Australia/Sydney", "XASX", 16, "AUD", ".AX ^AXJO ^AORD"),
    Exchange("Pacific/Auckland", "XNZE", 16.75, "NZD", ".NZ ^NZ50"),
    Exchange("America/Santiago", "XSGO", 16, "CLP", ".SN"),
    Exchange("America/Lima", "XLIM", 16, "PEN", ".LM"),
)
BY_ZONE = {exchange.zone: exchange for exchange in EXCHANGES}
BY_ZONE |= dict.fromkeys(["US/Eastern", "EST5EDT"], BY_ZONE[NEW_YORK])
_BY_MARK = {mark: exchange for exchange in EXCHANGES for mark in exchange.marks.split()}


def exchange_by_name(ticker: str) -> Exchange | None:
    """Return the exchange that a suffix such as ``.T``, or an index such as ``^N225``, implies."""
    name = ticker.upper()
    mark = name[name.rfind(".") :] if "." in name else name
    return _BY_MARK.get(mark)


LAST_COMPLETE_YEAR = 2025
"""Every calendar is whole up to here, in the oldest release of exchange-calendars that we allow."""
WEEKDAYS_A_YEAR = 261
MANY_HOLIDAYS = 15
"""Of fewer, half may fall on weekends in some year."""


class Session(NamedTuple):
    """A day's hours, counted from midnight on the exchange's clock."""

    opens: timedelta
    closes: timedelta
    usual_close: timedelta
    """Later than ``closes`` on a half-day."""


def sessions(zone: str | None, year: int) -> Mapping[date, Session]:
    """Return the trading days of the zone's exchange for at least that year; empty if unknown."""
    if zone not in BY_ZONE or has_run_out(zone, year):
        return {}
    return _listed_sessions(zone, year)


@cache
def has_run_out(zone: str, year: int) -> bool:
    """Say whether the exchange's calendar lacks the holidays of that year.

    Holidays that are decreed year by year are known only so far. Some calendars then end, and
    others go on with their few fixed holidays alone.
    """
    if zone not in BY_ZONE or year <= LAST_COMPLETE_YEAR:
        return False
    if not _listed_sessions(zone, year):
        return True
    usual = _count_holidays(zone, LAST_COMPLETE_YEAR)
    return usual >= MANY_HOLIDAYS and 2 * _count_holidays(zone, year) < usual


def _count_holidays(zone: str, year: int) -> int:
    return WEEKDAYS_A_YEAR - sum(day.year == year for day in _listed_sessions(zone, year))


def _listed_sessions(zone: str, year: int) -> Mapping[date, Session]:
    # Ten years take no longer to work out than one, but some calendars begin or end within a
    # decade.
    calendar = BY_ZONE[zone].calendar
    decade = year // 10 * 10
    return _sessions(calendar, decade, decade + 9) or _sessions(calendar, year, year)


@cache
def _sessions(code: str, first_year: int, last_year: int) -> Mapping[date, Session]:
    import exchange_calendars  # It takes a second to import.

    try:
        calendar = exchange_calendars.get_calendar(
            code, start=f"{first_year}-01-01", end=f"{last_year}-12-31"
        )
    except (ValueError, exchange_calendars.errors.CalendarError):
        return {}
    days = calendar.sessions
    opens = calendar.opens.dt.tz_convert(calendar.tz).dt.tz_localize(None) - days
    closes = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None) - days
    usual_closes = closes.mask(days.isin(calendar.early_closes)).ffill().bfill()
    hours = [column.to_numpy("timedelta64[s]").tolist() for column in (opens, closes, usual_closes)]
    return dict(zip(days.date, map(Session, *hours), strict=True))
