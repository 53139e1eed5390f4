"""Where a ticker trades, as far as its name, its stamps and the caller can tell."""

import datetime as dt
import re
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from quantbag.market.exchanges import BY_ZONE, NEW_YORK, exchange_by_name
from quantbag.market.instruments import by_name
from quantbag.market.prices import Listing
from quantbag.timing import zone_name

UNLISTED_CLOSE = 16
"""The local hour at which an exchange that is not in the table is taken to close."""
_US_ZONE = re.compile(r"US/.*|EST5EDT|America/(New_York|Chicago|Denver|Los_Angeles|Detroit)")


def listing_for(
    ticker: str,
    timezone: str | None = None,
    index: pd.DatetimeIndex | None = None,
    currency: str | None = None,
) -> Listing:
    """Infer a ticker's listing.

    Its zone is ``timezone``, else that of ``index``, else the one that its suffix implies. An index
    in UTC says nothing of the exchange. Currency pairs, coins and anything of no known exchange
    with a bar on nearly every day of the week trade round the clock; their daily bar is taken to
    close at the next midnight.
    """
    stamped = zone_name(index)
    zone = timezone or (stamped if stamped != "UTC" else None) or zone_by_name(ticker)
    never_shut = zone is None and index is not None and _trades_at_weekends(index)
    if never_shut or by_name(ticker).kind in ("currency", "coin"):
        return Listing(zone, 24 - standard_offset(zone or "UTC"), True, currency)
    if zone is None:
        return Listing(currency=currency)
    exchange_zone = NEW_YORK if _US_ZONE.fullmatch(zone) else zone
    closes = BY_ZONE[exchange_zone].closes if exchange_zone in BY_ZONE else UNLISTED_CLOSE
    return Listing(zone, closes - standard_offset(exchange_zone), False, currency)


def zone_by_name(ticker: str) -> str | None:
    """Return the zone that a suffix such as ``.T``, or an index such as ``^N225``, implies."""
    exchange = exchange_by_name(ticker)
    return exchange.zone if exchange else None


def home_zone(ticker: str, listing: Listing) -> str | None:
    """Return the zone whose exchange's holidays the ticker keeps.

    A Milan share may be stamped in the time of Paris, which is the same clock.
    """
    named = zone_by_name(ticker)
    if named and listing.timezone and standard_offset(named) == standard_offset(listing.timezone):
        return named
    return listing.timezone


def _trades_at_weekends(index: pd.DatetimeIndex) -> bool:
    days = np.sort(index.tz_localize(None).as_unit("us").asi8 // 86_400_000_000, kind="stable")
    n_days = 1 + np.count_nonzero(np.diff(days))
    return bool(n_days >= 14 and n_days > 0.9 * (days[-1] - days[0] + 1))


@cache
def standard_offset(zone: str) -> float:
    """Return the hours east of UTC in the zone's winter."""
    offsets = (dt.datetime(2025, month, 15, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7))
    return min(offset / dt.timedelta(hours=1) for offset in offsets if offset is not None)
