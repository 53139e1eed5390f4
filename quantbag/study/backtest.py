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
from quantbag.study.readings import Reading, trial_of, worse


@dataclass(frozen=True, eq=False)
class Backtest:
    """It knows nothing of how the forecasts were made.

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
        return self.market.traded.index[min(each.row[0] for each in self.predictions.values()) :]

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
        """Always long, with the model's own eligible tickers, rebalancing, sizing and costs.

        Like models share one.

        It has no exits or limit entries, so that those are judged as part of the strategy.
        """
        if self.original:
            return self._again(self.original.comparators)
        books: dict[str, Book] = {}
        for model, own in self.predictions.items():
            twin = next((other for other in books if self._trade_alike(model, other)), None)
            given = (self.market.traded, own.panel(), self.positions[model], self.costs, own.lapsed)
            if own.comparator is not None:
                sizing = self.positions[model].replace(neutral=())
                weights = portfolio.target_weights(
                    self.market.traded, own.comparator, sizing, self.costs, scores=True
                )
                books[model] = self.simulate(self._late(weights))
            elif twin is None:
                weights = portfolio.always_long_weights(
                    *given, horizon=own.labels.horizon, volatility=own.volatility
                )
                books[model] = self.simulate(self._late(weights))
            else:
                books[model] = books[twin]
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
        """The accounts on the prices as loaded, and then, if any move is doubtful, with those taken
        out.
        """
        prices = self.market.traded
        each = [self] if prices.doubts.empty else [self, self.under(prices.without_doubts())]
        return [Reading(run.books, run.comparators) for run in each]

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """``equity``, ``gross_equity`` and ``always_long``, on the reading that is worse for the
        model.
        """
        return {
            model: worse(*(reading.curves[model] for reading in self.readings))
            for model in self.books
        }

    @cached_property
    def trials(self) -> dict[str, Trial]:
        return self.trials_of(self.curves)

    def trials_of(self, curves: Mapping[str, pd.DataFrame]) -> dict[str, Trial]:
        horizons = {model: each.labels.horizon for model, each in self.predictions.items()}
        return {
            model: trial_of(f"{self.name}/{model}", own, self.costs, horizons[model], self.fill)
            for model, own in curves.items()
        }

    def under(self, prices: Prices | None = None, **changes: Any) -> "Backtest":
        """The same weights, traded at other ``prices`` or on other terms."""
        market = self.market if prices is None else replace(self.market, traded=prices)
        return replace(self, market=market, original=self, delay_bars=0, **changes)

    def _again(self, books: Mapping[str, Book]) -> dict[str, Book]:
        again = {
            key: self.simulate(book.weights)
            for key, book in {id(book): book for book in books.values()}.items()
        }
        return {model: again[id(book)] for model, book in books.items()}

    @property
    def decided(self) -> pd.DataFrame:
        """Time x ticker: where any model has a forecast."""
        close = self.market.traded.close
        flags = np.zeros(close.shape, bool)
        for each in self.predictions.values():
            flags[each.row, each.column] = True
        return pd.DataFrame(flags, close.index, close.columns)

    def _trade_alike(self, model: str, other: str) -> bool:
        ours = self.predictions[model]
        theirs = self.predictions[other]
        same_cells = (
            np.array_equal(ours.cells, theirs.cells)
            and ours.lapsed is None
            and theirs.lapsed is None
        )
        return (
            same_cells
            and theirs.comparator is None
            and self.positions[model] == self.positions[other]
        )

    def _weights(self, model: str) -> pd.DataFrame:
        own = self.predictions[model]
        positions = self.positions[model]
        forecast = own.panel()
        has_members = not np.isnan(own.agreement).all()
        if positions.rule == "agreement" and not (has_members or own.scores):
            raise StudyError(
                f"rule = 'agreement' counts an ensemble's members, and {model!r} has none that "
                "forecast. Remove one."
            )
        signal = signal_of(
            own, positions, np.asarray(portfolio.one_way_cost(self.market.traded, self.costs))
        )
        framed = partial(pd.DataFrame, index=forecast.index, columns=forecast.columns)
        return portfolio.target_weights(
            self.market.traded,
            framed(signal.values),
            positions,
            self.costs,
            agreement=own.panel("agreement") if has_members else None,
            probability=None if signal.probability is None else framed(signal.probability),
            scores=signal.scores,
            lapsed=own.lapsed,
            horizon=own.labels.horizon,
            volatility=own.sizing() if own.labels.units == "volatility" else own.volatility,
        )

    def simulate(
        self, weights: pd.DataFrame, model: str | None = None, fill: timing.Fill | None = None
    ) -> Book:
        """Trade any weights on the study's terms, with the exits and limit entries of ``model`` if
        one is named.
        """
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
        )

    def _late(self, weights: pd.DataFrame) -> pd.DataFrame:
        return weights.reindex(self.index).shift(self.delay_bars)
