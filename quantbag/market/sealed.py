"""Prices as a sealed workspace may see them: with no trace of any bar from the seal's date on."""

from dataclasses import replace

import pandas as pd

from quantbag.errors import DataError
from quantbag.market import sessions
from quantbag.market.loading import LEFT_OUT
from quantbag.market.prices import Prices

NOTES_WITHHELD = (
    "The notes made in loading the prices are withheld, since they may tell of sealed bars. Give "
    "the study the files themselves to have them."
)


def before_seal(prices: Prices, date: str, *, loaded_whole: bool) -> Prices:
    """Cut prices at a seal, and drop the tickers that only begin after it.

    ``loaded_whole`` says that they were read and checked with their sealed bars in view.
    """
    prices = prices.head(_count_known_before(prices.index, pd.Timestamp(date)))
    has_bars = prices.close.notna().any()
    if not has_bars.any():
        raise no_open_bars(date)
    if not has_bars.all():
        prices = prices.select(has_bars.index[has_bars])
    notes = [note for note in prices.notes if not note.startswith(LEFT_OUT)]
    if loaded_whole:
        notes = [NOTES_WITHHELD]
    sealed = f"The bars from {date} on are sealed, and none of them was used."
    listings = {
        ticker: prices.listings[ticker] for ticker in prices.tickers if ticker in prices.listings
    }
    return replace(prices, notes=(sealed, *notes), listings=listings)


def no_open_bars(date: str) -> DataError:
    return DataError(
        f"The prices have no bars before the workspace's seal, {date}, within the study's dates. "
        "Start earlier, or move the seal later."
    )


def _count_known_before(index: pd.DatetimeIndex, date: pd.Timestamp) -> int:
    """Count the bars that had closed before a date, on their own market's calendar."""
    earlier = index[index.tz_localize(None) < date]
    interval = sessions.interval_of(earlier)
    if interval in sessions.LONG_BARS and sessions.starts_its_period(earlier, interval):
        # A week or a month that is dated by its first day closes after that date.
        return int((sessions.periods(earlier, interval).end_time < date).sum())
    return len(earlier)
