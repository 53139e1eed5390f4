"""Where a ticker trades, as far as its name, its stamps and the caller can tell."""

import datetime as dt
import re
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from quantbag.market.prices import Listing
from quantbag.timing import zone_name

NEW_YORK = "America/New_York"

# Time zone: the local hour of the close, and the ticker suffixes and indices that trade there.
# Where several zones keep the same clock, the first stands for stamps that give only an offset.
EXCHANGES = {
    NEW_YORK: (16, ".US ^GSPC ^SPX ^DJI ^IXIC ^NDX ^RUT ^VIX ^TNX ^IRX"),
    "America/Chicago": (15, ""),
    "America/Toronto": (16, ".TO .CN .NE ^GSPTSE"),
    "America/Mexico_City": (15, ".MX ^MXX"),
    "America/Sao_Paulo": (18, ".SA ^BVSP"),
    "America/Argentina/Buenos_Aires": (17, ".BA ^MERV"),
    "Europe/London": (16.5, ".L .IL .UK ^FTSE"),
    "Europe/Berlin": (17.5, ".DE ^GDAXI ^STOXX50E"),
    "Europe/Paris": (17.5, ".PA .AS .BR .MI .MC .VI .ST ^FCHI ^AEX ^IBEX"),
    "Europe/Zurich": (17.5, ".SW ^SSMI"),
    "Europe/Dublin": (16.5, ".IR"),
    "Europe/Lisbon": (16.5, ".LS"),
    "Europe/Copenhagen": (17, ".CO"),
    "Europe/Oslo": (16.5, ".OL"),
    "Europe/Warsaw": (17, ".WA"),
    "Europe/Helsinki": (18.5, ".HE"),
    "Europe/Istanbul": (18, ".IS"),
    "Africa/Johannesburg": (17, ".JO"),
    "Asia/Jerusalem": (17.5, ".TA"),
    "Asia/Riyadh": (15, ".SR"),
    "Asia/Kolkata": (15.5, ".NS .BO ^NSEI ^NSEBANK ^BSESN"),
    "Asia/Bangkok": (16.5, ".BK"),
    "Asia/Jakarta": (16, ".JK ^JKSE"),
    "Asia/Hong_Kong": (16, ".HK ^HSI"),
    "Asia/Shanghai": (15, ".SS .SZ"),
    "Asia/Singapore": (17, ".SI ^STI"),
    "Asia/Kuala_Lumpur": (17, ".KL"),
    "Asia/Taipei": (13.5, ".TW .TWO ^TWII"),
    "Asia/Tokyo": (15.5, ".T .JP ^N225"),
    "Asia/Seoul": (15.5, ".KS .KQ ^KS11"),
    "Australia/Sydney": (16, ".AX ^AXJO ^AORD"),
    "Pacific/Auckland": (16.75, ".NZ ^NZ50"),
}
_ZONE_BY_MARK = {mark: zone for zone, (_, marks) in EXCHANGES.items() for mark in marks.split()}
_HOME_BY_MARK = {
    mark: f"Europe/{city}"
    for city, marks in {
        "Amsterdam": ".AS ^AEX", "Brussels": ".BR", "Rome": ".MI", "Madrid": ".MC ^IBEX", "Vienna": ".VI",
        "Stockholm": ".ST",
    }.items()
    for mark in marks.split()
}  # fmt: skip
"""Exchanges that keep the clock of Paris, and holidays of their own."""
_US_ZONE = re.compile(r"US/.*|EST5EDT|America/(New_York|Chicago|Denver|Los_Angeles|Detroit)")
_MONEY = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|CNH|CNY|HKD|SGD|INR|MXN|ZAR|TRY|BRL|KRW|PLN"
_PAIR = re.compile(
    r"=X$|^[A-Z0-9]{2,10}[-/](USD|EUR|GBP|JPY|BTC|ETH)$"
    rf"|(?<![A-Z])([A-Z]{{2,10}}[-/_]?(USDT|USDC|BUSD)|({_MONEY}|XAU|XAG|BTC|ETH)[-/_]?({_MONEY}))(?![A-Z])"
)


def listing_for(
    ticker: str,
    timezone: str | None = None,
    index: pd.DatetimeIndex | None = None,
    currency: str | None = None,
) -> Listing:
    """The listing of ``ticker``, from ``timezone``, else the zone of ``index``, else the ticker's
    suffix.

    An index in UTC says nothing of the exchange. Currency pairs, coins and anything of no known
    exchange with a bar on nearly every day of the week trade round the clock; their daily bar is
    taken to close at the next midnight.
    """
    stamped = zone_name(index)
    zone = timezone or (stamped if stamped != "UTC" else None) or zone_by_name(ticker)
    if _PAIR.search(ticker.upper()) or (
        zone is None and index is not None and _trades_at_weekends(index)
    ):
        return Listing(zone, 24 - standard_offset(zone or "UTC"), True, currency)
    if zone is None:
        return Listing(currency=currency)
    exchange = NEW_YORK if _US_ZONE.fullmatch(zone) else zone
    return Listing(
        zone, EXCHANGES.get(exchange, (16, ""))[0] - standard_offset(exchange), False, currency
    )


def zone_by_name(ticker: str) -> str | None:
    """The zone that a suffix such as ``.T`` or an index such as ``^N225`` implies."""
    return _ZONE_BY_MARK.get(_mark(ticker))


def home_zone(ticker: str, listing: Listing) -> str | None:
    """The zone whose exchange's calendar the ticker follows.

    It keeps the same clock as the listing's.
    """
    return (
        _HOME_BY_MARK.get(_mark(ticker), "Europe/Paris")
        if listing.timezone == "Europe/Paris"
        else listing.timezone
    )


def _mark(ticker: str) -> str:
    name = ticker.upper()
    return name[name.rfind(".") :] if "." in name else name


def _trades_at_weekends(index: pd.DatetimeIndex) -> bool:
    days = np.sort(index.tz_localize(None).as_unit("us").asi8 // 86_400_000_000, kind="stable")
    n_days = 1 + np.count_nonzero(np.diff(days))
    return bool(n_days >= 14 and n_days > 0.9 * (days[-1] - days[0] + 1))


@cache
def standard_offset(zone: str) -> float:
    """Hours east of UTC in the zone's winter."""
    offsets = (dt.datetime(2025, month, 15, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7))
    return min(offset / dt.timedelta(hours=1) for offset in offsets if offset is not None)
