"""A small simulated exchange behind Yahoo's chart service.

The ``yahoo`` fixture puts it under the real yfinance.

    yahoo.add("AAA", random_bars(500), splits={"2016-03-01": 2}, dividends={"2016-05-02": 0.4})
    yahoo.at("2016-02-29 18:00")            # New York time, unless a zone is given; moves
    quantbag's clock too yahoo.outage = "down"                   # or 429, 500, "maintenance"; None
    ends it yahoo.freeze()                          # stale: it keeps answering as it would now,
    until thaw() yahoo.requests                          # every chart request so far

A weekday with no bar is a holiday. quantbag knows the large exchanges' real holidays, and takes any
other missing weekday there for stale data until the next session opens; ``sessions`` gives dates
without New York's yearly ones.
"""

import json
from dataclasses import dataclass, field
from http.cookiejar import Cookie
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import curl_cffi.requests
import numpy as np
import pandas as pd
import yfinance
from pandas.tseries import holiday

from quantbag import clock
from quantbag.market.yahoo import chart as yahoo_chart

NEW_YORK = "America/New_York"
OHLC = ["open", "high", "low", "close"]
DAY = pd.Timedelta(days=1)
REACH_DAYS = {"1m": 30, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "90m": 60, "1h": 730, "60m": 730}


def sessions(start, periods):
    """New York trading days."""
    days = pd.bdate_range(start, periods=periods * 11 // 10 + 5)
    rules = [
        r
        for r in holiday.USFederalHolidayCalendar.rules
        if not r.name.startswith(("Columbus", "Veterans"))
    ]
    closed = holiday.AbstractHolidayCalendar(rules=[*rules, holiday.GoodFriday]).holidays(
        days[0], days[-1]
    )
    open_anyway = ((closed.month == 12) & (closed.day == 31)) | (
        (closed.month == 6) & (closed.year < 2022)
    )
    return days.difference(closed[~open_anyway])[:periods]


def as_quoted(bars, splits):
    """Smooth bars as they would be quoted across ``splits`` (new shares per old, by date)."""
    shares = np.ones(len(bars))
    for day, ratio in splits.items():
        shares[bars.index >= day] *= ratio
    return bars.assign(**bars[OHLC].div(shares, axis=0), volume=bars["volume"] * shares)


@dataclass
class Stock:
    """The truth about one ticker. Change any field to have Yahoo revise it."""

    bars: pd.DataFrame
    """As quoted, by date, or by naive exchange time for intraday bars."""
    splits: dict = field(default_factory=dict)
    dividends: dict = field(default_factory=dict)
    """Cash per share as it was paid, by ex-date."""
    zone: str = NEW_YORK
    hours: tuple = ("09:30", "16:00")
    kind: str = "EQUITY"
    currency: str = "USD"
    posted: str | None = None
    """The hour at which a day's bar first appears, as a mutual fund's does, if that is not the
    open.
    """
    lists_splits: bool = True
    applies_splits: bool = True

    def epoch(self, local):
        stamps = pd.DatetimeIndex(local)
        stamps = stamps.tz_localize(
            self.zone, ambiguous=np.ones(len(stamps), bool), nonexistent="shift_forward"
        )
        return stamps.as_unit("s").asi8

    def chart(self, ticker, query, moment):
        """The reply at ``moment``: float32 history, rewritten at each ex-date's midnight, and the
        unfinished bar.
        """
        now = moment.tz_convert(self.zone).tz_localize(None)
        opens, closes = (pd.Timedelta(f"{hour}:00") for hour in self.hours)
        interval = query["interval"]
        bars = self.bars[[*OHLC, "volume"]].astype(float)
        if interval == "1d":
            if not bars.index.is_normalized:
                how = {
                    "open": "first",
                    "high": "max",
                    "low": "min",
                    "close": "last",
                    "volume": "sum",
                }
                bars = bars.groupby(bars.index.normalize()).agg(how)
            starts, ends = bars.index + opens, bars.index + closes
        else:
            starts = bars.index
            ends = np.minimum(
                starts + pd.Timedelta(interval.replace("m", "min")), starts.normalize() + closes
            )
        if self.posted:
            ends = bars.index + pd.Timedelta(f"{self.posted}:00")
        bars = bars.set_axis(starts)[(ends if self.posted else starts) <= now]
        if bars.empty:
            return None
        traded = min(now, ends[len(bars) - 1])
        if now < ends[len(bars) - 1]:
            bars.iloc[-1] = [*bars["open"].iloc[-1] * np.array([1, 1.004, 0.999, 1.003]), 100]

        splits, dividends = (
            {pd.Timestamp(day): value for day, value in events.items() if pd.Timestamp(day) <= now}
            for events in (self.splits, self.dividends)
        )
        shares, kept = np.ones(len(bars)), np.ones(len(bars))
        for day, ratio in splits.items():
            shares[bars.index < day] *= ratio if self.applies_splits else 1
        events = {"dividends": {}, "splits": {}}
        for day, cash in dividends.items():
            row, stamp = bars.index.searchsorted(day), int(self.epoch([day + opens])[0])
            amount = cash / np.prod([ratio for split, ratio in splits.items() if split > day])
            kept[:row] *= 1 - amount / (bars["close"].iloc[row - 1] / shares[row - 1])
            events["dividends"][stamp] = {"amount": round(amount, 6), "date": stamp}
        for day, ratio in splits.items() if self.lists_splits else ():
            stamp = int(self.epoch([day + opens])[0])
            events["splits"][stamp] = {"date": stamp, "numerator": ratio, "denominator": 1}

        stamps, first, stop = self.epoch(bars.index), int(query["period1"]), int(query["period2"])
        asked = (stamps >= first) & (stamps < stop)

        def printed(values):
            return [
                None if np.isnan(value) else value for value in np.float32(values)[asked].tolist()
            ]

        # Yahoo moves on to a session at its midnight. A delisted ticker's exchange goes on without
        # it.
        today, days = now.normalize(), self.bars.index.normalize()
        session = today if today in days else bars.index[-1].normalize()
        if today > days[-1]:
            session = pd.offsets.BDay().rollback(today)
        start, end, last_trade = self.epoch([session + opens, session + closes, traded]).tolist()
        meta = {
            "symbol": ticker,
            "currency": self.currency,
            "instrumentType": self.kind,
            "exchangeTimezoneName": self.zone,
            "dataGranularity": interval,
            "regularMarketTime": last_trade,
            "regularMarketPrice": next(iter(bars["close"].dropna().iloc[::-1]), None),
            "currentTradingPeriod": {"regular": {"start": start, "end": end}},
        }
        if not asked.any():
            return {"meta": meta, "indicators": {"quote": [{}]}}
        quote = {name: printed(bars[name].to_numpy() / shares) for name in OHLC}
        indicators = {
            "quote": [{**quote, "volume": printed(np.round(bars["volume"].to_numpy() * shares))}]
        }
        if interval == "1d":
            indicators["adjclose"] = [
                {"adjclose": printed(bars["close"].to_numpy() / shares * kept)}
            ]
        events = {
            kind: {at: e for at, e in found.items() if first <= at < stop}
            for kind, found in events.items()
        }
        return {
            "meta": meta,
            "timestamp": stamps[asked].tolist(),
            "events": events,
            "indicators": indicators,
        }


class FakeYahoo:
    def __init__(self):
        self.stocks, self.replies = {}, {}
        self.now = None
        """UTC; None for the real time."""
        self.outage = None
        self.faults = {}
        """An outage for one ticker, or a list of them to be used up one request at a time."""
        self.requests, self.sleeps = [], []
        self._frozen = {}

    def add(self, ticker, bars, *, splits=None, holidays=(), quoted=False, **facts):
        """List a ticker.

        Unless ``quoted``, ``bars`` are smooth, and the splits are put into them here.
        """
        bars = bars[~bars.index.normalize().isin(pd.DatetimeIndex(holidays))]
        splits = dict(splits or {})
        self.stocks[ticker] = Stock(
            bars.copy() if quoted else as_quoted(bars, splits), splits, **facts
        )
        return self.stocks[ticker]

    def replay(self, ticker, reply):
        """Answer every request for ``ticker`` with one body: a dict, or a file of
        ../shared/data/yahoo.
        """
        body = json.loads(reply.read_text()) if isinstance(reply, Path) else reply
        self.replies[ticker] = body["response"]["bodyJson"] if "response" in body else body
        return self.replies[ticker]

    def at(self, when, zone=NEW_YORK):
        stamp = pd.Timestamp(when)
        self.now = (stamp if stamp.tz else stamp.tz_localize(zone)).tz_convert("UTC")

    def evening(self, day):
        """18:00 in New York on ``day``."""
        self.at(pd.Timestamp(day).normalize() + pd.Timedelta(hours=18))

    def freeze(self, *tickers):
        self._frozen |= dict.fromkeys(tickers or self.stocks, clock.now())

    def thaw(self):
        self._frozen = {}

    def install(self, patch, folder):
        """Take over the transport, the clock and the retry pauses, and give yfinance a clean slate
        in ``folder``.
        """
        patch.setattr(
            curl_cffi.requests.Session,
            "request",
            lambda *args, **kwargs: self._answer(*args, **kwargs),
        )
        patch.setattr(
            clock, "now", lambda: pd.Timestamp.now("UTC") if self.now is None else self.now
        )
        patch.setattr(yahoo_chart, "time", SimpleNamespace(sleep=self.sleeps.append))
        patch.setattr(yfinance.data.SingletonMeta, "_instances", {})
        patch.setattr(yfinance.cache._CookieCacheManager, "_Cookie_cache", None)
        yfinance.set_tz_cache_location(str(folder))
        return self

    def _answer(self, session, method, url, params=None, **_):
        path = urlsplit(url).path
        if self.outage == "down" and "/chart/" not in path:
            raise curl_cffi.requests.exceptions.ConnectionError("Could not resolve host")
        if urlsplit(url).hostname == "fc.yahoo.com":
            cookie = (
                0,
                "A3",
                "x",
                None,
                False,
                ".yahoo.com",
                True,
                True,
                "/",
                True,
                True,
                2**33,
                False,
                None,
                None,
                {},
            )
            session.cookies.jar.set_cookie(Cookie(*cookie))
        if "/chart/" not in path:
            return _response(url, 200, "crumb" if path.endswith("getcrumb") else "<html></html>")

        ticker = unquote(path.partition("/chart/")[2])
        first, stop = (
            pd.Timestamp(params[key], unit="s", tz="UTC") for key in ("period1", "period2")
        )
        self.requests.append(
            SimpleNamespace(
                ticker=ticker, interval=params["interval"], first=first, stop=stop, url=url
            )
        )
        fault = self.outage or self.faults.get(ticker)
        if isinstance(fault, list):
            fault = fault.pop(0) if fault else None
        if fault == "down":
            raise curl_cffi.requests.exceptions.ConnectionError("Could not resolve host")
        if fault == "maintenance":
            return _response(url, 200, "<html>Will be right back</html>")
        if fault:
            return (
                _response(url, 429, "Too Many Requests")
                if fault == 429
                else _error(url, fault, "Internal", "fault")
            )
        if ticker in self.replies:
            return _response(url, 200, json.dumps(self.replies[ticker]))
        if ticker not in self.stocks:
            return _error(url, 404, "Not Found", "No data found, symbol may be delisted")
        reach = REACH_DAYS.get(params["interval"])
        if reach and (
            clock.now() - first > reach * DAY or (reach == 30 and stop - first > 8 * DAY)
        ):
            return _error(
                url, 422, "Unprocessable Entity", f"The range must be within the last {reach} days"
            )
        if stop - first > 36_525 * DAY:
            return _error(
                url,
                422,
                "Unprocessable Entity",
                "Only 100 years of daily data are allowed in a request",
            )
        chart = self.stocks[ticker].chart(ticker, params, self._frozen.get(ticker, clock.now()))
        if chart is None:
            return _error(url, 400, "Bad Request", "Data doesn't exist for startDate")
        return _response(url, 200, json.dumps({"chart": {"result": [chart], "error": None}}))


def _error(url, status, code, description):
    body = {"chart": {"result": None, "error": {"code": code, "description": description}}}
    return _response(url, status, json.dumps(body))


def _response(url, status, text):
    response = curl_cffi.requests.Response()
    response.url, response.status_code, response.content, response.ok = (
        url,
        status,
        text.encode(),
        status < 400,
    )
    return response
