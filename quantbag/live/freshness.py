"""Whether prices are fit to publish from: finished, not older than the log, and still growing."""

import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import clock
from quantbag.errors import DataError, TryAgainError
from quantbag.live.deadlines import GRACE_WITH_ENDED_CALENDAR, Hours, PanelHours
from quantbag.market import Prices, exchanges
from quantbag.market.listings import home_zone
from quantbag.market.tabular.formats import bare_name
from quantbag.words import listed

MAX_NAMED = 8
FEW_TICKERS = 20
STALE = "STALE PRICES"
log = logging.getLogger(__name__)


def last_bars(prices: Prices) -> pd.Series:
    """Return the time of each ticker's last bar. Those with none are left out."""
    has_bar = prices.close.notna()
    return has_bar.loc[::-1, has_bar.any()].idxmax()


def refuse_future_bars(prices: Prices) -> None:
    """A signal for a mistyped date would stand in the way of every real one."""
    now = clock.now()
    last = last_bars(prices)
    recent = last[pd.to_datetime(last, utc=True) > now - pd.Timedelta(days=1)]
    hours = PanelHours(prices)
    future = [hours[ticker].is_in_the_future(bar, now) for ticker, bar in recent.items()]
    if any(future):
        raise DataError(
            f"The prices hold a bar from the future: {with_bars(recent[future], prices)}, and it "
            f"is now {now:%Y-%m-%d %H:%M} UTC. Nothing was published. Mend or remove that row, or "
            "set this machine's clock."
        )


def finished_bars(prices: Prices, source: Any) -> Prices:
    """Leave out each last bar that is still under way, or was when the files were last written."""
    now = clock.now()
    files = _times_written(source)
    newest = max(files.values(), default=None)
    last = last_bars(prices)
    longest_bar = 2 * prices.index[-3:].to_series().diff().max() + pd.Timedelta(days=2)
    recent = last[~(pd.to_datetime(last, utc=True) < min([now, *files.values()]) - longest_bar)]
    hours = PanelHours(prices)
    span = cache(Hours.span)
    unfinished = []
    for ticker, bar in recent.items():
        opens, closes = span(hours[ticker], bar)
        written = files.get(ticker, newest)
        if now < closes or (written is not None and opens <= written < closes):
            unfinished.append(ticker)
    if not unfinished:
        return prices
    remedy = "Refresh the prices after the close."
    if any(prices.listing(ticker).closes_utc is None for ticker in unfinished):
        remedy += " With no timezone under the study's [read], that is taken to be New York's."
    log.warning(
        "The last bar of %s is unfinished, so it is left out. %s",
        with_bars(recent[unfinished], prices),
        remedy,
    )
    is_unfinished = pd.DataFrame(False, prices.index, prices.close.columns)
    for ticker in unfinished:
        is_unfinished.loc[recent[ticker], ticker] = True
    return prices.map(lambda frame: frame.mask(is_unfinished))


def _times_written(source: Any) -> dict[str, pd.Timestamp]:
    """Give the time at which each price file was written, by its name, which may be a ticker."""
    items = source if isinstance(source, list | tuple) else [source]
    paths = [
        Path(os.path.expanduser(item)) for item in items if isinstance(item, str | os.PathLike)
    ]
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    oldest_first = sorted((file.stat().st_mtime, file) for file in files if file.is_file())
    return {bare_name(file): pd.Timestamp(time, unit="s", tz="UTC") for time, file in oldest_first}


def ended_calendars(prices: Prices) -> list[str]:
    """Name the exchanges whose calendars end before the coming week does."""
    year = (prices.index[-1] + pd.Timedelta(days=7)).year
    zones = {home_zone(ticker, prices.listing(ticker)) for ticker in prices.tickers}
    ended = sorted(zone for zone in zones if zone and exchanges.has_run_out(zone, year))
    if not ended:
        return []
    note = (
        f"The holidays of {year} are not known for {listed(ended)}, so stale prices show only "
        f"after {GRACE_WITH_ENDED_CALENDAR.days} days, and an order's date may be a holiday. "
        "Upgrade the package exchange-calendars."
    )
    log.warning(note)
    return [note]


def refuse_older_prices(name: str, prices: Prices, published: pd.Series) -> None:
    if (published > prices.index[-1]).any():
        raise DataError(
            f"The prices end on {prices.stamp(prices.index[-1])}, and {name} has published up to "
            f"{prices.stamp(published.max())}. Nothing can be published in the past, so use newer "
            "prices. If the later date was a mistake, `quantbag recover` keeps every signal and "
            "lets a new record begin."
        )


def stopped_growing(prices: Prices, end: str | None) -> TryAgainError | None:
    """The error for prices whose next bar is long overdue.

    In a replay, ``end`` stands for today.
    """
    now = clock.now()
    last = last_bars(prices)
    if end:
        now = min(now, pd.Timestamp(end[:10], tz="UTC") + pd.Timedelta(days=1))
    newest = prices.index[-1]
    hours = PanelHours(prices)
    distinct_hours = {hours[ticker] for ticker in last.index[last == newest]}
    if not all(shared.is_overdue(newest, now) for shared in distinct_hours):
        return None
    return TryAgainError(
        f"{STALE}. They end on {prices.stamp(newest)}, whose signals are published, and the next "
        "bar is long overdue. Nothing was published. See that whatever refreshes the prices "
        "still runs, then try again."
    )


def stale_tickers(prices: Prices) -> pd.Series:
    """The last bar of each ticker that lacks a bar which others have.

    A holiday or an open market is no such lack.
    """
    now = clock.now()
    last = last_bars(prices)
    newest = prices.index[-1]
    behind = last[last < newest]
    recent = behind[newest - behind < pd.Timedelta(days=14)]  # No exchange has a longer holiday.
    hours = PanelHours(prices)
    excused = [
        ticker for ticker, bar in recent.items() if not hours[ticker].lacks_a_bar(bar, newest, now)
    ]
    return behind.drop(excused)


def refuse_half_refreshed(prices: Prices, stale: pd.Series) -> None:
    """A market's ranks among its first few refreshed files would be published for good, and would
    put all on those.
    """
    lagging = stale[stale.isin(prices.index[-2:-1])]
    if len(lagging) > max(prices.close.iloc[-1].count(), FEW_TICKERS):
        raise TryAgainError(
            f"{STALE}. Most tickers lack the bar of {prices.stamp(prices.index[-1])}: "
            f"{with_bars(lagging, prices)}. Nothing was published. Try again once all the prices "
            "are refreshed."
        )


def with_bars(bars: pd.Series, prices: Prices) -> str:
    """Tickers, each with a bar, for a message."""
    named = [f"{ticker} ({prices.stamp(bar)})" for ticker, bar in bars[:MAX_NAMED].items()]
    return listed([*named, *bars.index[MAX_NAMED:]], MAX_NAMED)
