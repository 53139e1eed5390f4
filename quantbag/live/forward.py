"""The forward record: what a study published, and what that earned."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio, timing
from quantbag.evidence import Verdict, expected_range
from quantbag.live.deadlines import Hours
from quantbag.live.signals import SIGNAL, Publication
from quantbag.market import Prices
from quantbag.study.backtest import Backtest
from quantbag.workspace.tables import json_rows

PUBLISHED = ["time", "ticker", "model", "forecast", "weight", "published_at", "late", "record"]
SAME_WEIGHT = 1e-4
"""Vendors round their prices anew after each dividend, which moves a scaled weight by less than this."""


@dataclass(frozen=True, eq=False)
class Forward:
    """A study's current record. Times of bars are as in its prices; times of day are in UTC."""

    record: int
    """Its number among the study's records, from 1. An edit starts another."""
    began_at: pd.Timestamp
    """When its first signal was published."""
    first_bar: pd.Timestamp
    """The newest bar at that time. The verdict rests on the bars up to it."""
    signals: pd.DataFrame
    """``signals.csv``, with every record of the study, in order of publication: ``time`` of the decision, ``ticker``,
    ``model``, ``forecast``, ``weight`` (NaN is hold), ``published_at``, ``late`` and ``record``."""
    latest: pd.DataFrame
    """The rows of ``signals`` that are the targets for the next fill. Empty if the prices are older than the log."""
    missed: pd.DatetimeIndex
    """The bars since ``first_bar`` with a decision that was never published."""
    late: pd.DatetimeIndex
    """The bars with a signal of this record that was published after its fill time."""
    revisions: pd.DataFrame
    """Signals whose weight would differ on today's prices: ``time``, ``ticker``, ``model``, ``forecast`` and ``weight``
    as published, ``revised_forecast`` and ``revised_weight``."""
    pnl: pd.DataFrame
    """``time``, ``model`` and cumulative net returns at each bar from ``first_bar``: ``forward``, of the
    published signals alone; and ``low``, ``median`` and ``high``, the 95% range expected from the backtest up to
    ``first_bar`` (NaN if that is too short)."""

    @property
    def standing(self) -> pd.DataFrame:
        """The last row of ``pnl``, by model."""
        return self.pnl.drop_duplicates("model", keep="last").set_index("model").drop(columns="time")

    def to_dict(self) -> dict[str, Any]:
        """What ``summary.json`` holds under ``forward``."""
        return {
            "record": self.record,
            "began_at": self.began_at.isoformat(),
            "first_bar": stamps(pd.DatetimeIndex([self.first_bar]))[0],
            "missed": stamps(self.missed),
            "late": stamps(self.late),
            "revisions": json_rows(self.revisions),
            "pnl": dict(zip(self.standing.index, json_rows(self.standing), strict=True)),
        }


@dataclass(frozen=True)
class IndexEntry:
    """A study's row in ``reports/index.html``. What a study that has only ever failed lacks is None."""

    name: str
    verdict: Verdict | None
    last_bar: str | None
    status: str
    """``ok``, or the message with which the last step failed."""
    status_at: pd.Timestamp
    """When the last step or run ended, in UTC."""
    link: str | None
    """The report's URL, relative to the index and already percent-encoded."""

    @property
    def failed(self) -> bool:
        return self.status != "ok"


def signal_table(publications: Sequence[Publication], prices: Prices) -> pd.DataFrame:
    """Every signal, with the columns ``PUBLISHED`` and ``due``."""
    numbers: dict[str, int] = {}
    rows = [
        (*signal, each.published_at, numbers.setdefault(each.identity, len(numbers) + 1))
        for each in publications
        for signal in each.signals
    ]
    table = pd.DataFrame(rows, columns=[*SIGNAL, "published_at", "record"])
    moments = {name: pd.to_datetime(table[name], utc=True) for name in ("published_at", "due")}
    table = table.assign(time=_as_bars(table["time"], prices), **moments)
    return table.astype({"forecast": float, "weight": float})[[*PUBLISHED, "due"]]


def record_number(publications: Sequence[Publication], identity: str) -> int:
    """The number that the record of ``identity`` has, or would get."""
    return list(dict.fromkeys([*(each.identity for each in publications), identity])).index(identity) + 1


def _as_bars(texts: Sequence[str], prices: Prices) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(texts, utc=True, format="ISO8601")).tz_convert(prices.index.tz).as_unit("us")


def follow(backtest: Backtest, publications: Sequence[Publication], identity: str) -> Forward:
    """The record of ``identity``, set beside today's prices and backtest."""
    prices = backtest.market.traded
    record = record_number(publications, identity)
    first = next(each for each in publications if each.identity == identity)
    assert first.opening
    first_bar = _as_bars([first.opening.first_bar], prices)[0]
    signals = signal_table(publications, prices)
    own = signals[signals["record"] == record]
    current = prices.index[-1] >= signals["time"].max()
    latest = own.drop_duplicates(["ticker", "model"], keep="last") if current else own[:0]
    known = own[own["time"] <= prices.index[-1]]
    return Forward(
        record=record,
        began_at=pd.Timestamp(first.published_at).tz_convert("UTC"),
        first_bar=first_bar,
        signals=signals[PUBLISHED],
        latest=latest[PUBLISHED].reset_index(drop=True),
        missed=_missed(backtest, own, first_bar),
        late=pd.DatetimeIndex(own.loc[own["late"], "time"].unique()).sort_values(),
        revisions=_revisions(backtest, known),
        pnl=_pnl(backtest, known, first_bar),
    )


def decisions(backtest: Backtest, times: pd.Series, tickers: pd.Series) -> pd.DataFrame:
    """Each model's ``forecast`` and ``weight`` for these pairs of ``time`` and ``ticker``; NaN where it has none."""
    prices = backtest.market.traded
    pairs = pd.DataFrame({"time": times, "ticker": tickers})
    wanted = pd.DatetimeIndex(times.unique())
    cells = wanted.get_indexer(times), prices.close.columns.get_indexer(tickers)
    tables = [
        pairs.assign(
            model=model,
            forecast=backtest.predictions[model].panel().reindex(wanted).to_numpy()[cells],
            weight=book.weights.reindex(wanted).to_numpy()[cells],
        )
        for model, book in backtest.books.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _missed(backtest: Backtest, signals: pd.DataFrame, first_bar: pd.Timestamp) -> pd.DatetimeIndex:
    decided = backtest.decided.loc[first_bar:].stack().loc[lambda flags: flags].index
    # A target with no forecast was published before its ticker's bar came, and is not that bar's decision.
    unpublished = decided.difference(pd.MultiIndex.from_frame(signals.dropna(subset="forecast")[["time", "ticker"]]))
    return pd.DatetimeIndex(unpublished.get_level_values(0).unique(), name="time")


def _revisions(backtest: Backtest, signals: pd.DataFrame) -> pd.DataFrame:
    pairs = signals.drop_duplicates(["time", "ticker"])
    today = decisions(backtest, pairs["time"], pairs["ticker"])
    both = signals[PUBLISHED[:5]].merge(
        today.rename(columns={"forecast": "revised_forecast", "weight": "revised_weight"}), on=PUBLISHED[:3]
    )
    same = np.isclose(both["weight"], both["revised_weight"], rtol=0, atol=SAME_WEIGHT, equal_nan=True)
    return both[~same].reset_index(drop=True)


def _pnl(backtest: Backtest, signals: pd.DataFrame, first_bar: pd.Timestamp) -> pd.DataFrame:
    prices = backtest.market.traded
    fill: timing.Fill = "next_close" if backtest.fill == "same_close" else backtest.fill
    start = min(int(prices.index.searchsorted(first_bar)), len(prices) - 1)
    orders = signals.dropna(subset="weight")
    orders = orders.assign(
        row=_acting_rows(orders, prices, fill), column=prices.close.columns.get_indexer(orders["ticker"])
    )
    orders = orders[orders["row"] < len(prices)].drop_duplicates(["row", "column", "model"], keep="last")
    first = int(orders["row"].to_numpy().min(initial=start))
    tables = []
    for model, book in backtest.books.items():
        own = orders[orders["model"] == model]
        weights = np.full((len(prices) - first, len(prices.tickers)), np.nan)
        weights[own["row"] - first, own["column"]] = own["weight"]
        frame = pd.DataFrame(weights, prices.index[first:], prices.close.columns)
        equity = portfolio.simulate(prices, frame, costs=backtest.costs, cash=backtest.cash, fill=fill).equity[
            start - first :
        ]
        expected = expected_range(book.equity.loc[:first_bar].pct_change(), len(equity) - 1)
        expected = expected.reindex(range(len(equity)), fill_value=0.0).reset_index(drop=True)
        own_figures = {"time": equity.index, "model": model, "forward": equity.to_numpy() / backtest.cash - 1}
        tables.append(pd.DataFrame(own_figures).join(expected))
    return pd.concat(tables, ignore_index=True)


def _acting_rows(signals: pd.DataFrame, prices: Prices, fill: timing.Fill) -> timing.Ints:
    """The row whose order each signal becomes: its own, or if it was late the first whose fill was still to come."""
    # A bar that the vendor has since withdrawn leaves its order on the bar before, which has the same next fill.
    rows: timing.Ints = np.maximum(prices.index.searchsorted(signals["time"], side="right") - 1, 0)
    late = signals.assign(place=np.arange(len(signals)))[signals["published_at"] >= signals["due"]]
    for ticker, own in late.groupby("ticker"):
        rows[own["place"]] = _deferred(prices, str(ticker), fill, rows[own["place"]], own["published_at"])
    return rows


def _deferred(prices: Prices, ticker: str, fill: timing.Fill, rows: timing.Ints, published: pd.Series) -> timing.Ints:
    hours, bars = Hours(prices, ticker), np.flatnonzero(prices.close[ticker].notna())
    due = cache(lambda row: hours.due(hours.next_open(prices.index[row]), fill))
    after = bars.searchsorted(rows, side="right")
    places = [bisect_right(bars, moment, first, key=due) for moment, first in zip(published, after, strict=True)]
    return np.append(bars, len(prices))[places]


def stamps(times: pd.DatetimeIndex | pd.Series) -> list[str]:
    """Times as text; bars with no time of day as dates."""
    return list(times.astype(str))
