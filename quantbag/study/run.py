"""``Run``: one study carried through every stage on one set of prices, before any verdict."""

import platform
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast import Prediction
from quantbag.market import MarketData, Prices
from quantbag.portfolio.limits import decisions_beyond
from quantbag.study import volatility
from quantbag.study.backtest import Backtest
from quantbag.study.execution.fitting import Progress
from quantbag.study.forecasting import Forecasting, forecast
from quantbag.study.identity import identities
from quantbag.study.result.factors import Attribution, read_factors
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.timing import zone_name
from quantbag.words import listed
from quantbag.workspace.fits import FitCache

_LIBRARIES = ("quantbag", "numpy", "pandas", "scikit-learn", "numba")


@dataclass(frozen=True, eq=False)
class Run:
    spec: Spec
    forecasting: Forecasting
    backtest: Backtest

    @property
    def market(self) -> MarketData:
        return self.backtest.market

    @property
    def prices(self) -> Prices:
        """The traded tickers' bars."""
        return self.market.traded

    @cached_property
    def identities(self) -> dict[str, str]:
        return identities(self.spec, self.forecasting.learners)

    @cached_property
    def attribution(self) -> Attribution | None:
        return (
            Attribution(self.backtest, read_factors(self.spec.factors))
            if self.spec.factors
            else None
        )

    @cached_property
    def volatility_scores(self) -> pd.DataFrame:
        return volatility.scores(self.spec, self.backtest)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        prices = self.prices
        data = {
            "source": prices.source,
            "tickers": prices.tickers,
            "bars": len(prices),
            "first": prices.stamp(prices.index[0]),
            "last": prices.stamp(prices.index[-1]),
            "timezone": zone_name(prices.index),
            "fingerprint": self.market.fingerprint,
        }
        units = {model: _unit(each) for model, each in self.backtest.predictions.items()}
        return {
            "study": self.spec.model_dump(mode="json"),
            "data": data,
            "units": units,
            "versions": versions(),
        }

    @cached_property
    def notes(self) -> tuple[str, ...]:
        spec = self.spec
        prices = self.prices
        backtest = self.backtest
        notes = [*prices.notes, *self.market.outside.notes]
        start = prices.stamp(backtest.index[0])
        idle = prices.close.columns[
            ~backtest.decided.any() & self.market.eligibility.member.any(axis=0)
        ].tolist()
        if idle:
            notes.append(f"Never traded, having too few bars for any forecast: {listed(idle, 20)}.")
        if len(list(self.market.loaded.closing_groups())) > 1:
            notes.append(
                "The tickers close at different times, or some at an unknown time. Each decision "
                "sees a market that may close later as of the bar before."
            )
        bars = prices.close.tail(5).count(axis=1)
        if bars.max() > 2 * bars.iloc[-1] + 20:
            notes.append(
                f"Only {bars.iloc[-1]:,} tickers have the last bar, against {bars.max():,} just "
                "before, so the newest signals rest on few. To leave that out, set end = "
                f"{prices.stamp(bars.idxmax())}."
            )
        if spec.benchmark and set(backtest.benchmark.prices.tickers) < set(prices.tickers):
            notes.append(
                f"The benchmark {spec.benchmark} is traded too. List it under exclude if it "
                "should not be."
            )
        if isinstance(spec.holdout, float):
            notes.append(
                f"The hold-out starts on {start}. It is a share of the bars, so that date moves "
                "with the end."
            )
        if len(prices.doubts):
            notes.append(
                "Some price moves may be faults in the data. Each model's equity is, at every "
                "bar, the lower of its values with and without them; the challenges say what "
                "they were worth."
            )
        if len(self.volatility_scores):
            notes.append(volatility.remark(self.volatility_scores))
        if self.attribution:
            notes.append(f"The figures for the factors cover {self.attribution.span}.")
        first_rows = self.forecasting.first_rows
        if len(set(first_rows.values())) > 1 and not spec.holdout:
            latest = max(first_rows, key=first_rows.__getitem__)
            notes.append(
                f"To be compared fairly, every model starts on {start}, with the first forecast "
                f"of {latest}."
            )
        sayers: dict[str, list[str]] = {}
        for name, book in (backtest.books | {BENCHMARK: backtest.benchmark}).items():
            for note in (*book.notes, *self._remarks(name)):
                sayers.setdefault(note, []).append(name)
        return (*notes, *(f"{', '.join(names)}: {note}" for note, names in sayers.items()))

    @cached_property
    def survivorship(self) -> tuple[str, ...]:
        return tuple(self.market.outside.survivorship(self.prices))

    def _remarks(self, model: str) -> list[str]:
        own = self.backtest.predictions.get(model)
        remarks = []
        if own and own.labels.units.note and not self.backtest.positions[model].takes_any_scale:
            remarks.append(own.labels.units.note)
        elif own and own.scores and not self.backtest.positions[model].takes_any_scale:
            beyond = np.count_nonzero(np.abs(own.forecast) > 1)
            if beyond:
                remarks.append(
                    f"Its values are positions, so {beyond:,} beyond -1 or 1 were cut to that. "
                    "top_k ranks."
                )
        elif own and own.lapsed is not None and own.lapsed[-1].sum() == len(pd.unique(own.column)):
            remarks.append(
                f"Its forecasts end on {self.prices.stamp(self.prices.index[own.row[-1]])}; then "
                "it is flat."
            )
        limit = self.backtest.positions[model].max_turnover if own else None
        if limit and (over := decisions_beyond(self.backtest.books[model].weights, limit)):
            remarks.append(
                f"max_turnover gave way on {over:,} of its decisions, to sell tickers that had "
                "left or to keep the other limits."
            )
        return remarks


def run_study(
    spec: Spec, market: MarketData, root: Path | None, progress: Progress | None = None
) -> Run:
    with closing(FitCache(root, spec.cache_mb * 10**6)) as cache:
        forecasting = forecast(
            spec, market, cache, progress, volatility.sizing_forecast(spec, market, cache)
        )
    positions = {model.name: spec.positions_of(model) for model in spec.models}
    backtest = Backtest(
        spec.name, market, forecasting.predictions, positions, spec.costs, spec.cash, spec.fill
    )
    return Run(spec, forecasting, backtest)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _unit(prediction: Prediction) -> str:
    """What a model's forecasts are in."""
    if prediction.scores:
        return "score"
    return prediction.labels.units.name
