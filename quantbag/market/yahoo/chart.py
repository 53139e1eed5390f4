"""Ask Yahoo's chart service for bars, and turn the reply into finished bars as they were quoted.

yfinance's client makes the request, with its cookie, consent and proxy handling. The reply is read
here, because ``Ticker.history`` hides the HTTP status that tells a wrong ticker from a server
fault, remembers failed replies, and cannot start on a day whose midnight never existed.
"""

import logging
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from quantbag.errors import DataError, QuantbagError, TryAgainError
from quantbag.market.checks.adjustment import PLAIN_SPLIT
from quantbag.market.yahoo.cache import OHLC, Listed
from quantbag.market.yahoo.calendar import DAY, HOUR, MINUTE, Market, midnight
from quantbag.timing import Floats

log = logging.getLogger(__name__)

URL = "https://query2.finance.yahoo.com/v8/finance/chart/"
PAUSES_SECONDS = (1, 2, 4)
TIMEOUT_SECONDS = 20
EARLIEST = datetime(1800, 1, 1, tzinfo=UTC)
LONGEST_SPAN = 99 * 365 * DAY
"""Yahoo can refuse a request for more than 100 years."""
THIN_DAILY_VOLUME = 50_000

Json = dict[str, Any]


@dataclass(frozen=True)
class Feed:
    """A bar length that Yahoo serves, how far back it goes, and how much one request may span."""

    name: str
    step: timedelta
    reach: timedelta | None = None
    span: timedelta = LONGEST_SPAN


FEEDS = {
    feed.name: feed
    for feed in (
        Feed("1m", MINUTE, 29 * DAY, 7 * DAY),
        *(Feed(f"{minutes}m", minutes * MINUTE, 59 * DAY) for minutes in (2, 5, 15, 90)),
        Feed("1h", HOUR, 729 * DAY),
        Feed("1d", DAY),
    )
}


@dataclass(frozen=True)
class Reply:
    """Finished bars in the cache's columns, and what else the reply showed."""

    bars: pd.DataFrame
    market: Market
    blanks: pd.DatetimeIndex
    """Bars that are listed without prices."""
    resumed: bool
    """Whether an unfinished bar comes directly after ``bars``."""
    coming_split: float
    """The splits listed after ``bars``, as new shares per old."""
    listed: Listed | None
    """For daily bars only."""


class UnknownTickerError(DataError):
    """Yahoo says that it has no such ticker."""


class NotAskedError(TryAgainError):
    """No request was made for a ticker.

    The message is the same for all of them, so that it can be given once.
    """


class _RateLimitError(ConnectionError):
    """HTTP 429."""


class Client:
    """Requests for one run of tickers.

    After one has used up its retries, the next get none until Yahoo answers.

    If Yahoo's answer was that we ask too often, the next are not asked for at all: that would
    prolong the ban.
    """

    def __init__(self) -> None:
        self._down = False
        self._limited = False

    def fetch(self, ticker: str, feed: Feed, since: datetime | None, now: datetime) -> Reply | None:
        """Fetch the bars from ``since`` (UTC) to ``now``; None if there are none.

        It always reads up to the present, since only the later splits tell what was quoted.
        """
        first = max(since or now - LONGEST_SPAN, now - feed.reach if feed.reach else EARLIEST)
        first = min(first, now - DAY)
        n_requests = math.ceil((now - first) / feed.span)
        edges = [first + number * feed.span for number in range(n_requests)]
        # The last request runs far enough to list a split at the coming open.
        edges.append(now + 12 * HOUR)
        charts = [self._chart(ticker, feed, start, stop) for start, stop in pairwise(edges)]
        charts = [chart for chart in charts if chart.get("timestamp")]
        try:
            return _read(ticker, charts, feed, now) if charts else None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise TryAgainError(
                f"{ticker}: Yahoo's reply cannot be read ({error!r}). Try again later."
            ) from error

    def _chart(self, ticker: str, feed: Feed, first: datetime, stop: datetime) -> Json:
        if self._limited:
            raise NotAskedError(
                "The remaining tickers were not asked for, since Yahoo limits requests for a while."
            )
        query = {
            "period1": int(first.timestamp()),
            "period2": int(stop.timestamp()),
            "interval": feed.name,
            "includePrePost": False,
            "events": "div,splits,capitalGains",
        }
        pauses = [] if self._down else list(PAUSES_SECONDS)
        while True:
            try:
                chart = _request(ticker, query)
            except DataError:
                self._down = False
                raise
            except OSError as error:
                if not pauses:
                    self._down = True
                    self._limited = isinstance(error, _RateLimitError)
                    reason = (
                        str(error).partition("\n")[0][:160].rstrip(". ") or type(error).__name__
                    )
                    raise TryAgainError(
                        f"{ticker}: Yahoo cannot be reached ({reason}). Try again later."
                    ) from error
                log.info("%s: %s; asking Yahoo again in %s s", ticker, error, pauses[0])
                time.sleep(pauses.pop(0))
            else:
                self._down = False
                return chart


def _request(ticker: str, query: Json) -> Json:
    """Make one request.

    An outage is an ``OSError``, from either HTTP client that yfinance may use.

    Waiting mends no other error.
    """
    try:
        from yfinance.data import YfData
        from yfinance.exceptions import YFRateLimitError

        try:
            response = YfData().get(
                URL + quote(ticker, safe="^=&"), params=query, timeout=TIMEOUT_SECONDS
            )
        except YFRateLimitError:
            raise _RateLimitError("HTTP 429, too many requests") from None
        return _open(ticker, response)
    except (OSError, DataError):
        raise
    except Exception as error:
        raise QuantbagError(
            f"yfinance did not work as quantbag expects ({type(error).__name__}: {error}). This is "
            "no outage. Install a release that it was tested with, as in pip install "
            '"yfinance==1.9.*", or load the prices from files.'
        ) from error


def _open(ticker: str, response: Any) -> Json:
    """Take the chart out of a response.

    Only Yahoo's own verdict on the request is a ``DataError``; other errors may pass.
    """
    parse = response.json
    try:
        body = parse()["chart"]
        problem = body.get("error") or {}
        if not problem and response.status_code == 200:
            return dict(body["result"][0])
        description = str(problem.get("description"))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ConnectionError(f"HTTP {response.status_code}, with no chart") from None
    if response.status_code in (200, 400, 404, 422):
        if problem.get("code") == "Not Found" or response.status_code == 404:
            raise UnknownTickerError(
                f"{ticker}: Yahoo has no such ticker. Check the spelling (as in BRK-B, VOD.L, "
                "^GSPC or BTC-USD); a delisted ticker has to come from a file."
            )
        if description.startswith("Data doesn't exist"):
            return {}
        if response.status_code != 200:
            raise DataError(
                f"{ticker}: Yahoo refuses the request ({description}). Change the range or the "
                "interval."
            )
    raise ConnectionError(f"HTTP {response.status_code}, {description}")


def _read(ticker: str, charts: list[Json], feed: Feed, now: datetime) -> Reply | None:
    meta = charts[-1]["meta"]
    sent = meta.get("dataGranularity") or feed.name
    if sent.replace("60m", "1h") != feed.name:
        raise DataError(
            f"{ticker}: Yahoo sent {sent} bars when asked for {feed.name}. Load its prices from a "
            "file."
        )
    zone = meta["exchangeTimezoneName"]
    rows = pd.concat([_rows(chart, feed.step) for chart in charts]).sort_index(kind="stable")
    # A zero stands for no price. Only a future's can be negative.
    sizes = rows[OHLC].abs() if meta.get("instrumentType") == "FUTURE" else rows[OHLC]
    rows[OHLC] = rows[OHLC].where(sizes.to_numpy() > 0)
    priced = rows.dropna(subset="close")
    priced = priced[~priced.index.duplicated(keep="last")]
    market = _market(meta, priced.index)
    printed = priced[priced.index < _first_unsettled(priced, market, feed.step, market.local(now))]
    if printed.empty:
        return None

    # An event belongs to the first bar on or after its date; the extra place is for those that come
    # after every bar.
    splits = np.ones(len(printed) + 1)
    dividends = np.zeros(len(printed) + 1)
    gains = np.zeros(len(printed) + 1)
    for day, split in _events(charts, "splits", zone).items():
        if split["numerator"] > 0 and split["denominator"] > 0:
            splits[printed.index.searchsorted(day)] *= split["numerator"] / split["denominator"]
    for kind, amounts in (("dividends", dividends), ("capitalGains", gains)):
        for day, paid in _events(charts, kind, zone).items():
            amounts[printed.index.searchsorted(day)] += paid["amount"]
    unsettled = priced.index[len(printed) :]
    coming_split = float(splits[-1])
    last_closes = priced["close"].to_numpy()[len(printed) - 1 :]
    if coming_split != 1 and not _is_applied(coming_split, last_closes, meta):
        splits[-1] = 1
    later_splits = np.cumprod(splits[::-1])[::-1][1:]

    bars = printed[OHLC].mul(later_splits, axis=0)
    bars["volume"] = printed["volume"] / later_splits
    bars["split"] = np.r_[np.nan, splits[1:-1]]
    bars["payout"] = _payouts(printed, dividends[:-1])
    blanks = rows.index.difference(priced.index)
    resumed = (
        len(unsettled) > 0
        and unsettled[0] >= market.first_unfinished(market.local(now), feed.step)
        and not (blanks > printed.index[-1]).any()
    )
    listed = Listed(
        after=printed.index[0],
        dividend=_shares(dividends, printed),
        capital_gain=_shares(gains, printed),
    )
    return Reply(bars, market, blanks, resumed, coming_split, listed if feed.step == DAY else None)


def _shares(amounts: Floats, printed: pd.DataFrame) -> dict[datetime, float]:
    """Return each amount paid over the close before, which no later split changes."""
    shares = amounts[:-1] / printed["close"].shift()
    return {day.to_pydatetime(): share for day, share in shares[shares > 0].items()}


def _rows(chart: Json, step: timedelta) -> pd.DataFrame:
    """Read a chart's rows as printed, by the exchange's date or clock."""
    meta = chart["meta"]
    indicators = chart["indicators"]
    seconds = np.array(chart["timestamp"], dtype=np.int64)
    columns = {name: indicators["quote"][0].get(name) for name in (*OHLC, "volume")}
    columns["adj_close"] = (indicators.get("adjclose") or [{}])[0].get("adjclose")
    stamps = _local(seconds, meta["exchangeTimezoneName"])
    rows = pd.DataFrame(
        {name: np.array(values or np.nan, dtype=float) for name, values in columns.items()}, stamps
    )
    rows = rows.where(np.isfinite(rows))
    live = seconds == meta.get("regularMarketTime")
    if step == DAY:
        # Around a change of the clocks, a midnight can be stamped an hour or two early.
        early = (stamps.hour >= 22) & (stamps.minute == 0) & ~live
        return rows.set_axis(stamps.where(~early, stamps + 2 * HOUR).normalize())
    # The latest trade is appended as a row of its own, and trades outside the session can come
    # unasked.
    keep = (seconds % 60 == 0) & ~(live & np.r_[False, np.diff(seconds) < step.total_seconds()])
    periods = meta.get("tradingPeriods") or []
    days = periods.get("regular", []) if isinstance(periods, dict) else periods
    hours = sorted((period["start"], period["end"]) for day in days for period in day)
    if hours:
        starts, ends = np.array(hours).T
        session = np.searchsorted(starts, seconds + step.total_seconds()) - 1
        keep &= (session >= 0) & (seconds < ends[session])
    return rows[keep]


def _local(seconds: Any, zone: str) -> pd.DatetimeIndex:
    return (
        pd.to_datetime(seconds, unit="s", utc=True)
        .tz_convert(zone)
        .tz_localize(None)
        .as_unit("us")
        .rename("time")
    )


def _events(charts: list[Json], kind: str, zone: str) -> dict[pd.Timestamp, Json]:
    """Index events by the exchange's date. One that is listed twice counts once."""
    events = [
        event
        for chart in charts
        for event in ((chart.get("events") or {}).get(kind) or {}).values()
    ]
    return dict(
        zip(_local([event["date"] for event in events], zone).normalize(), events, strict=True)
    )


def _is_applied(split: float, closes: Floats, meta: Json) -> bool:
    """Tell whether a split that follows the finished bars is already in their prices.

    ``closes`` begins with their last.
    """
    if len(closes) > 1:  # it trades in the new shares
        move = np.log(closes[-1] / closes[0])
        return bool(abs(np.log(split)) < PLAIN_SPLIT or abs(move) < abs(move + np.log(split)))
    return bool(np.isclose(meta.get("regularMarketPrice") or 0, closes[0] * split, rtol=0.01))


def _payouts(printed: pd.DataFrame, dividends: Floats) -> pd.Series:
    """Return what each bar's distributions multiply a holding by.

    It comes from the adjusted close, else from the dividends.
    """
    ratio = printed["adj_close"] / printed["close"]
    if (ratio > 0).all() and (ratio != 1).any():
        return ratio / ratio.shift()
    left = 1 - dividends / printed["close"].shift()
    return 1 / left.mask(left <= 0, 1)


def _market(meta: Json, stamps: pd.DatetimeIndex) -> Market:
    market = Market(
        timezone=meta["exchangeTimezoneName"],
        currency=meta.get("currency"),
        kind=meta.get("instrumentType"),
    )
    known: Json = {}
    traded = meta.get("regularMarketTime")
    if traded:
        known["last_trade"] = market.local(datetime.fromtimestamp(traded, UTC))
    period = (meta.get("currentTradingPeriod") or {}).get("regular")
    if period and period["start"] < period["end"]:
        start, end = (
            market.local(datetime.fromtimestamp(period[edge], UTC)) for edge in ("start", "end")
        )
        day = midnight(start)
        known |= {"session": day.date(), "opens": start - day, "closes": end - day}
    # Some exchanges trade on Sundays. Two weeks of bars show which; a single stray row shows
    # nothing.
    seen = np.bincount(stamps.normalize().unique()[-15:].day_of_week, minlength=7)
    if market.never_closes or min(seen[5:]) >= 2:
        known["weekdays"] = tuple(range(7))
    elif seen[6] >= 2:
        known["weekdays"] = (0, 1, 2, 3, 4, 6) if seen[4] else (0, 1, 2, 3, 6)
    return market.model_copy(update=known)


def _first_unsettled(
    priced: pd.DataFrame, market: Market, step: timedelta, now: datetime
) -> datetime:
    """Find the first bar that may still change.

    Yahoo does not mark it, and a stuck reply can hold it after its end.
    """
    traded = market.last_trade or datetime.min
    stuck = market.stopped_early and not (
        step == DAY and 0 < priced["volume"].iloc[-10:].median() < THIN_DAILY_VOLUME
    )
    first = datetime.max
    for bar in priced.index[::-1]:
        end = market.bar_ends(bar, step)
        cut_short = (
            stuck and bar.date() == market.session and end > traded != market.bar_opens(bar, step)
        )
        if end <= now and not cut_short and (step == DAY or end <= max(now - market.delay, traded)):
            break
        first = bar
    return first
