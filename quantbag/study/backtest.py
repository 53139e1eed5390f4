"""Forecasts traded: each model's book, beside its comparator's and the benchmark's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio, timing
from quantbag.errors import StudyError
from quantbag.evidence import Trial
from quantbag.forecast import Prediction, signal_of
from quantbag.market import MarketData, Prices
from quantbag.portfolio import Book, Costs, Positions
from quantbag.portfolio.rules import always_long
from quantbag.study.readings import Reading, trial_of, worse


@dataclass(frozen=True, eq=False)
class Backtest:
    """Trades each model's forecasts, and keeps its book, its comparator's and the benchmark's.

    Mappings are by model, and all models start on one bar.
    """

    name: str
    market: MarketData
    predictions: Mapping[str, Prediction]
    positions: Mapping[str, Positions]
    costs: Costs
    cash: float
    fill: timing.Fill
    delay_bars: int = 0
    """Act on each decision this many bars late, to stress it."""
    cost_multiple: float = 1
    """Charge this many times the costs for the same weights, likewise."""
    write_off_loss: float = 0.0
    """The fraction lost on a long position that is written off with no final return, likewise."""
    original: "Backtest | None" = None
    """The backtest whose weights this one trades again, under a doubt."""

    @property
    def index(self) -> pd.DatetimeIndex:
        """The bars from the first forecast on."""
        first_row = min(prediction.row[0] for prediction in self.predictions.values())
        return self.market.traded.index[first_row:]

    @cached_property
    def books(self) -> dict[str, Book]:
        if self.original:
            return {
                model: self.simulate(book.weights, model)
                for model, book in self.original.books.items()
            }
        return {
            model: self.simulate(self._late(self._weights(model)), model)
            for model in self.predictions
        }

    @cached_property
    def comparators(self) -> dict[str, Book]:
        """What each model's sizing and limits would hold with no forecast, at the same costs.

        A comparator has no exits or limit entries, so those are judged as part of the strategy.
        """
        if self.original:
            return self._traded_again(self.original.comparators)
        books: dict[str, Book] = {}
        for model in self.predictions:
            twins = [other for other in books if self._same_comparator(model, other)]
            if twins:
                books[model] = books[twins[0]]
            else:
                books[model] = self.simulate(self._late(self._comparator_weights(model)))
        return books

    @cached_property
    def benchmark(self) -> Book:
        """Buy-and-hold of equal stakes, or of the named ticker, from the first forecast."""
        prices = self.market.traded
        first = self.index[0]
        ticker = self.market.benchmark
        if ticker:
            prices = replace(self.market.loaded, members=None).select([ticker])
            times = prices.index.union(self.market.traded.index)
            prices = prices.map(lambda frame: frame.reindex(times[times <= self.index[-1]]))
            if prices.close.loc[:first].isna().all(axis=None):
                raise StudyError(
                    f"The benchmark {ticker} has no bar by the first forecast, "
                    f"{prices.stamp(first)}. Choose another, or start later."
                )
        weights = portfolio.buy_and_hold_weights(prices, first)
        costs = self.costs.for_other_tickers()
        return portfolio.simulate(prices, weights, costs=costs, cash=self.cash, fill=self.fill)

    @cached_property
    def readings(self) -> list[Reading]:
        """The accounts on the prices as loaded, then without the doubtful moves, if any."""
        prices = self.market.traded
        backtests = [self]
        if not prices.doubts.empty:
            backtests.append(self.under(prices.without_doubts()))
        return [Reading(backtest.books, backtest.comparators) for backtest in backtests]

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """``equity``, ``gross_equity`` and ``always_long``, on each model's worse reading."""
        return {
            model: worse(*(reading.curves[model] for reading in self.readings))
            for model in self.books
        }

    @cached_property
    def trials(self) -> dict[str, Trial]:
        return self.trials_of(self.curves)

    def trials_of(self, curves: Mapping[str, pd.DataFrame]) -> dict[str, Trial]:
        trials = {}
        for model, curve in curves.items():
            horizon = self.predictions[model].labels.horizon
            trials[model] = trial_of(f"{self.name}/{model}", curve, self.costs, horizon, self.fill)
        return trials

    def under(self, prices: Prices | None = None, **changes: Any) -> "Backtest":
        """The same weights, traded at other ``prices`` or on other terms."""
        market = self.market if prices is None else replace(self.market, traded=prices)
        return replace(self, market=market, original=self, delay_bars=0, **changes)

    def _traded_again(self, books: Mapping[str, Book]) -> dict[str, Book]:
        """Simulate the books' weights on this backtest's terms. A shared book stays shared."""
        distinct = {id(book): book for book in books.values()}
        again = {key: self.simulate(book.weights) for key, book in distinct.items()}
        return {model: again[id(book)] for model, book in books.items()}

    @property
    def decided(self) -> pd.DataFrame:
        """Time x ticker: where any model has a forecast."""
        close = self.market.traded.close
        flags = np.zeros(close.shape, bool)
        for prediction in self.predictions.values():
            flags[prediction.row, prediction.column] = True
        return pd.DataFrame(flags, close.index, close.columns)

    def _same_comparator(self, model: str, other: str) -> bool:
        """Whether all that the two models' comparators are made from is the same."""
        ours = self.predictions[model]
        theirs = self.predictions[other]
        if any(p.lapsed is not None or p.comparator is not None for p in (ours, theirs)):
            return False
        if self.positions[model] != self.positions[other]:
            return False
        if not np.array_equal(ours.cells, theirs.cells):
            return False
        if self.positions[model].kind.comparator is always_long:
            return True
        same_baseline = np.array_equal(ours.baseline, theirs.baseline, equal_nan=True)
        return same_baseline and ours.scores == theirs.scores

    def _comparator_weights(self, model: str) -> pd.DataFrame:
        prediction = self.predictions[model]
        positions = self.positions[model]
        prices = self.market.traded
        if prediction.comparator is not None:
            never_neutral = positions.replace(neutral=())
            return portfolio.target_weights(
                prices, prediction.comparator, never_neutral, self.costs, scores=True
            )
        return portfolio.always_long_weights(
            prices,
            prediction.panel(),
            positions,
            self.costs,
            prediction.lapsed,
            horizon=prediction.labels.horizon,
            volatility=prediction.volatility,
            baseline=self._baseline(model),
            scores=prediction.scores,
        )

    def _baseline(self, model: str) -> pd.DataFrame | None:
        """The model's training mean as an expected return, if its rule's comparator reads one."""
        if self.positions[model].kind.comparator is always_long:
            return None
        prediction = self.predictions[model]
        baseline = prediction.panel("baseline")
        as_returns = prediction.labels.expected_return(baseline.to_numpy())
        return pd.DataFrame(as_returns, baseline.index, baseline.columns)

    def _weights(self, model: str) -> pd.DataFrame:
        prediction = self.predictions[model]
        positions = self.positions[model]
        prices = self.market.traded
        has_members = not np.isnan(prediction.agreement).all()
        if positions.kind.needs_members and not (has_members or prediction.scores):
            raise StudyError(
                f"rule = {positions.rule!r} counts an ensemble's members, and {model!r} has none "
                "that forecast. Remove one."
            )
        cost = np.asarray(portfolio.one_way_cost(prices, self.costs))
        signal = signal_of(prediction, positions, cost)
        panel = partial(pd.DataFrame, index=prices.index, columns=prices.close.columns)
        forecasts_volatility = prediction.labels.units.is_risk
        return portfolio.target_weights(
            prices,
            panel(signal.values),
            positions,
            self.costs,
            agreement=prediction.panel("agreement") if has_members else None,
            probability=None if signal.probability is None else panel(signal.probability),
            scores=signal.scores,
            lapsed=prediction.lapsed,
            horizon=prediction.labels.horizon,
            volatility=prediction.sizing() if forecasts_volatility else prediction.volatility,
            baseline=self._baseline(model),
        )

    def simulate(
        self, weights: pd.DataFrame, model: str | None = None, fill: timing.Fill | None = None
    ) -> Book:
        """Trade any weights on the study's terms, with ``model``'s exits and limit entries."""
        positions = Positions() if model is None else self.positions[model]
        return portfolio.simulate(
            self.market.traded,
            weights,
            costs=self.costs.scaled(self.cost_multiple),
            cash=self.cash,
            fill=fill or self.fill,
            exits=positions.exits,
            limit_bps=positions.limit_bps,
            write_off_loss=self.write_off_loss,
            max_gross=positions.max_gross,
        )

    def _late(self, weights: pd.DataFrame) -> pd.DataFrame:
        return weights.reindex(self.index).shift(self.delay_bars)
