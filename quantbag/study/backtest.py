"""Forecasts traded: each model's book, beside its comparator's and the benchmark's."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio, timing
from quantbag.errors import StudyError
from quantbag.evidence import Trial
from quantbag.forecast import Prediction, signal_of
from quantbag.forecast.labels.doubtful import without_doubts
from quantbag.market import MarketData, Prices
from quantbag.market.derived import Recent
from quantbag.portfolio import Book, Costs, Positions, active
from quantbag.portfolio.frames import bars_from
from quantbag.portfolio.rules import always_long
from quantbag.study.readings import Reading, trial_of, worse

COMPARATOR_CELLS = 5_000_000
"""Comparators with this many weights in all are kept for the models and variants that follow."""
_NO_EXITS = Positions()


def comparator_store(prices: Prices) -> Recent:
    return Recent(min(max(COMPARATOR_CELLS // max(prices.close.size, 1), 2), 500))


@dataclass(frozen=True, eq=False)
class Backtest:
    """Trades each model's forecasts, and keeps its book, its comparator's and the benchmark's.

    Mappings are by model, and all models start on one bar. Where the prices have doubtful moves,
    the weights are traded with and without them, and each model gets the reading that ends worse.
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
    reweigh: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    """What that doubt does to the models' weights."""
    shared_comparators: Recent | None = None
    """Those that the earlier variants of a sweep have traded."""

    @cached_property
    def index(self) -> pd.DatetimeIndex:
        """The bars from the first forecast on."""
        if self.original:
            return self.original.index
        first_row = min(prediction.row[0] for prediction in self.predictions.values())
        return bars_from(self.market.traded, first_row)

    @cached_property
    def as_loaded(self) -> Reading:
        """The accounts on the prices as they were loaded. Orders come from these."""
        return Reading(self._books(), self._comparators())

    @cached_property
    def readings(self) -> list[Reading]:
        """The accounts on the prices as loaded, then without the doubtful moves, if any."""
        prices = self.market.traded
        if prices.doubts.empty:
            return [self.as_loaded]
        return [self.as_loaded, self.under(prices.without_doubts()).as_loaded]

    @cached_property
    def reading_of(self) -> dict[str, Reading]:
        """Each model's reading, from which all its figures come."""
        return {model: worse(self.readings, model) for model in self.predictions}

    @property
    def models_that_keep_doubts(self) -> list[str]:
        """The models that do worse with the doubtful moves, and so are read as loaded."""
        without_doubts = self.readings[-1]
        return [model for model, own in self.reading_of.items() if own is not without_doubts]

    @cached_property
    def books(self) -> dict[str, Book]:
        return {model: reading.books[model] for model, reading in self.reading_of.items()}

    @cached_property
    def comparators(self) -> dict[str, Book]:
        """What each model's sizing and limits would hold with no forecast, at the same costs.

        A comparator has no exits or limit entries, so those are judged as part of the strategy.
        """
        return {model: reading.comparators[model] for model, reading in self.reading_of.items()}

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """``equity``, ``gross_equity`` and ``always_long``."""
        return {model: reading.curves[model] for model, reading in self.reading_of.items()}

    def scored(self, model: str) -> Prediction:
        """A model's forecasts, with no outcome that its reading leaves out."""
        prediction = self.predictions[model]
        if self.reading_of[model] is self.as_loaded:
            return prediction
        return replace(prediction, labels=without_doubts(prediction.labels, self.market.traded))

    def _books(self) -> dict[str, Book]:
        if self.original:
            reweigh = self.reweigh or (lambda weights: weights)
            return {
                model: self.simulate(reweigh(book.weights), model)
                for model, book in self.original.as_loaded.books.items()
            }
        return {
            model: self.simulate(self._late(self._weights(model)), model)
            for model in self.predictions
        }

    def _comparators(self) -> dict[str, Book]:
        if self.original:
            return self._traded_again(self.original.as_loaded.comparators)
        store = self.shared_comparators or Recent(len(self.predictions))
        return {
            model: store.value_of(self._comparator_key(model), partial(self._comparator, model))
            for model in self.predictions
        }

    def _comparator(self, model: str) -> Book:
        return self.simulate(self._late(self._comparator_weights(model)))

    @cached_property
    def benchmark(self) -> Book:
        """From the first forecast: equal stakes or one ticker, held; or a mix, rebalanced."""
        prices = self.market.traded
        first = self.index[0]
        mix = self.market.benchmark
        if mix:
            prices = replace(self.market.loaded, members=None).select(mix)
            times = prices.index.union(self.market.traded.index)
            prices = prices.map(lambda frame: frame.reindex(times[times <= self.index[-1]]))
            unlisted = prices.close.columns[prices.close.loc[:first].isna().all()]
            if len(unlisted):
                raise StudyError(
                    f"The benchmark {unlisted[0]} has no bar by the first forecast, "
                    f"{prices.stamp(first)}. Choose another, or start later."
                )
        if mix and list(mix.values()) != [1]:
            weights = active.mix_weights(prices, mix, first)
        else:
            weights = portfolio.buy_and_hold_weights(prices, first)
        costs = self.costs.for_other_tickers()
        return portfolio.simulate(prices, weights, costs=costs, cash=self.cash, fill=self.fill)

    @cached_property
    def trials(self) -> dict[str, Trial]:
        return self.trials_of(Reading(self.books, self.comparators))

    def trials_of(self, reading: Reading) -> dict[str, Trial]:
        trials = {}
        for model, book in reading.books.items():
            curves = book.curve, reading.comparators[model].curve
            horizon = self.predictions[model].labels.horizon
            trials[model] = trial_of(f"{self.name}/{model}", *curves, horizon, self.fill)
        return trials

    def under(self, prices: Prices | None = None, **changes: Any) -> "Backtest":
        """The same weights, traded at other ``prices`` or on other terms."""
        market = self.market if prices is None else replace(self.market, traded=prices)
        return replace(self, market=market, original=self, delay_bars=0, **changes)

    def only(self, models: Collection[str]) -> "Backtest":
        """The same backtest of fewer models, with their accounts as they stand."""
        fewer = replace(
            self,
            predictions={model: self.predictions[model] for model in models},
            positions={model: self.positions[model] for model in models},
        )
        readings = [reading.only(models) for reading in self.readings]
        vars(fewer).update(index=self.index, as_loaded=readings[0], readings=readings)
        return fewer

    def _traded_again(self, books: Mapping[str, Book]) -> dict[str, Book]:
        """Simulate the books' weights on this backtest's terms. A shared book stays shared."""
        distinct = {id(book): book for book in books.values()}
        again = {key: self.simulate(book.weights) for key, book in distinct.items()}
        return {model: again[id(book)] for model, book in books.items()}

    @cached_property
    def decided(self) -> pd.DataFrame:
        """Time x ticker: where any model has a forecast."""
        close = self.market.traded.close
        flags = np.zeros(close.shape, bool)
        for prediction in self.predictions.values():
            flags[prediction.row, prediction.column] = True
        return pd.DataFrame(flags, close.index, close.columns)

    def _comparator_key(self, model: str) -> tuple[object, ...]:
        """All that a model's comparator is made from."""
        prediction = self.predictions[model]
        panels = (
            self._covered(model),
            self._baseline(model),
            prediction.volatility,
            prediction.comparator,
        )
        digests = [None if panel is None else _digest(panel) for panel in panels]
        reading = len(self.index), prediction.labels.horizon, prediction.scores
        stresses = self.delay_bars, self.cost_multiple, self.write_off_loss
        terms = self.market, self.cash, self.fill, self.costs, self.positions[model].of_comparator
        return digests, reading, stresses, terms

    def _covered(self, model: str) -> timing.Bools:
        """Time x ticker: where a model's comparator is told to hold.

        A fitted model has a forecast wherever the data allow one. A formula's gaps, or a vendor's,
        may be its signal, so its comparator holds every ticker.
        """
        prediction = self.predictions[model]
        eligibility = self.market.eligibility
        holds_all = prediction.is_selective or prediction.labels.trades
        start = len(eligibility.has_bar) - len(self.index)
        if holds_all and not self.positions[model].kind.values_are_weights:
            covered = eligibility.forecastable()
            covered[:start] = False
            return covered
        has_value = np.zeros_like(eligibility.has_bar)
        has_value[prediction.row, prediction.column] = True
        if not holds_all:
            return has_value
        # Weights are traded when they come. A comparator that traded more often would pay more.
        trading = eligibility.trading
        comes_or_goes = np.diff(trading, axis=0, prepend=False)
        is_due = np.asarray((has_value | comes_or_goes).any(axis=1))
        is_due[:start] = False
        is_due[start] = True
        return np.asarray(trading & is_due[:, None])

    def _comparator_weights(self, model: str) -> pd.DataFrame:
        prediction = self.predictions[model]
        positions = self.positions[model].of_comparator
        prices = self.market.traded
        if prediction.comparator is not None:
            return portfolio.target_weights(
                prices,
                prediction.comparator,
                positions.replace(neutral=()),
                self.costs,
                scores=True,
                benchmark=self.market.benchmark,
                fill=self.fill,
            )
        no_view = np.where(self._covered(model), 0.0, np.nan)
        return portfolio.always_long_weights(
            prices,
            pd.DataFrame(no_view, prices.index, prices.close.columns, copy=False),
            positions,
            self.costs,
            horizon=prediction.labels.horizon,
            volatility=prediction.volatility,
            baseline=self._baseline(model),
            scores=prediction.scores,
            benchmark=self.market.benchmark,
            fill=self.fill,
        )

    def _baseline(self, model: str) -> pd.DataFrame | None:
        """The model's training mean as an expected return, if its rule's comparator reads one."""
        prediction = self.predictions[model]
        if prediction.scores or self.positions[model].kind.comparator is always_long:
            return None
        baseline = prediction.every_baseline
        if baseline is None:
            baseline = prediction.panel("baseline").to_numpy()
        close = self.market.traded.close
        return pd.DataFrame(prediction.labels.expected_return(baseline), close.index, close.columns)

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
        panel = partial(pd.DataFrame, index=prices.index, columns=prices.close.columns, copy=False)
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
            benchmark=self.market.benchmark,
            fill=self.fill,
        )

    def simulate(
        self, weights: pd.DataFrame, model: str | None = None, fill: timing.Fill | None = None
    ) -> Book:
        """Trade any weights on the study's terms, with ``model``'s exits and limit entries."""
        positions = _NO_EXITS if model is None else self.positions[model]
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
        if not self.delay_bars and len(weights) == len(self.index):
            return weights
        return weights.reindex(self.index).shift(self.delay_bars)


def _digest(panel: pd.DataFrame | np.ndarray) -> bytes:
    return hashlib.sha256(np.asfortranarray(panel).T.data).digest()
