"""Forecasts traded: each model's book, beside the comparator's and the benchmark's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.errors import StudyError
from quantbag.evidence import Trial
from quantbag.portfolio import Book
from quantbag.study.forecasting import Forecasts
from quantbag.study.spec import Spec
from quantbag.study.universe import Universe
from quantbag.workspace.digest import digest

_NO_PART_OF_A_TRIAL = {
    *("name", "prices", "tickers", "exclude", "benchmark", "start", "interval", "read", "models", "n_estimators"),
    *("folds", "curve_estimators", "cash", "jobs", "scheduler", "cache_mb"),
}
"""Settings that change no return, or that enter a trial's identity by their effect."""


@dataclass(frozen=True, eq=False)
class Backtest:
    spec: Spec
    universe: Universe
    forecasts: Forecasts
    delay_bars: int = 0
    """Act on each decision this many bars late, to stress it."""
    cost_multiple: float = 1
    """Charge this many times the costs for the same weights, likewise."""

    @cached_property
    def books(self) -> dict[str, Book]:
        return {model: self._simulate(self._weights(model)) for model in self.forecasts.by_model}

    @cached_property
    def comparator(self) -> Book:
        """Always long, with the same eligible tickers, rebalancing, sizing and costs."""
        forecast = self.forecasts.panel(self.spec.models[0].name)
        spec = self.spec
        return self._simulate(portfolio.always_long_weights(self.universe.traded, forecast, spec.positions, spec.costs))

    @cached_property
    def benchmark(self) -> Book:
        """Buy-and-hold of equal stakes, or of the named ticker, from the first forecast."""
        spec, prices = self.spec, self.universe.traded
        first = self.comparator.equity.index[0]
        if spec.benchmark:
            prices = self.universe.loaded.select([spec.benchmark])
            times = prices.index.union(self.universe.traded.index)
            prices = prices.map(lambda frame: frame.reindex(times[times <= self.universe.traded.index[-1]]))
            if prices.close.loc[:first].isna().all(axis=None):
                raise StudyError(
                    f"The benchmark {spec.benchmark} has no bar by the first forecast, {prices.stamp(first)}. "
                    "Choose another, or start later."
                )
        weights = portfolio.buy_and_hold_weights(prices, first)
        return portfolio.simulate(prices, weights, costs=spec.costs, cash=spec.cash, fill=spec.fill)

    @cached_property
    def trials(self) -> dict[str, Trial]:
        rate = self.spec.costs.risk_free
        comparator = portfolio.excess_returns(self.comparator.equity, rate)
        return {
            model: Trial(
                f"{self.spec.name}/{model}",
                pd.DataFrame(
                    {
                        "net": portfolio.excess_returns(book.equity, 0.0),
                        "excess": portfolio.excess_returns(book.equity, rate),
                        "comparator": comparator,
                    }
                ),
                self.spec.horizon,
                tradable=self.spec.fill != "same_close",
            )
            for model, book in self.books.items()
        }

    @cached_property
    def identities(self) -> dict[str, str]:
        """By model, a digest of all that makes it a trial of its own, but for the prices' values and last bar."""
        spec, prices = self.spec, self.universe.traded
        defaults = Spec()
        settings = {
            key: value for key, value in spec if key not in _NO_PART_OF_A_TRIAL and value != getattr(defaults, key)
        }
        shared = digest([settings, prices.tickers, str(prices.index[0]), spec.costs.impact and spec.cash])
        own = {
            name: digest([learner.estimator, learner.candidates, learner.auto_size, learner.seed])
            for name, learner in self.forecasts.learners.items()
        }
        for model in spec.models:
            if model.combines:
                own[model.name] = digest([model.kind, sorted(own[member.name] for member in spec.members_of(model))])
        return {model.name: digest([shared, own[model.name]]) for model in spec.models}

    def _weights(self, model: str) -> pd.DataFrame:
        spec, forecasts = self.spec, self.forecasts
        forecast = forecasts.panel(model)
        has_members = not np.isnan(forecasts.by_model[model]["agreement"]).all()
        if spec.positions.rule == "agreement" and not has_members:
            raise StudyError(
                f"rule = 'agreement' counts an ensemble's members, and {model!r} has none that forecast. Remove one."
            )
        return portfolio.target_weights(
            self.universe.traded,
            pd.DataFrame(forecasts.labels.expected_return(forecast.to_numpy()), forecast.index, forecast.columns),
            spec.positions,
            spec.costs,
            agreement=forecasts.panel(model, "agreement") if has_members else None,
            probability=forecast if forecasts.labels.probabilities else None,
        )

    def _simulate(self, weights: pd.DataFrame) -> Book:
        spec = self.spec
        late, costs = weights.shift(self.delay_bars), spec.costs.scaled(self.cost_multiple)
        return portfolio.simulate(self.universe.traded, late, costs=costs, cash=spec.cash, fill=spec.fill)
