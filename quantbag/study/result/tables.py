"""Every table of a result.

A row of ``TABLES`` is all that it takes for one to be made, saved and loaded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.forecast.fitting.training import CURVE_COLUMNS, NODE_COLUMNS
from quantbag.market.point_in_time.known import COVERAGE_COLUMNS, UNMATCHED_COLUMNS
from quantbag.market.point_in_time.rates import Rates
from quantbag.portfolio import active, execution, trips
from quantbag.study import volatility
from quantbag.study.result import (
    breakdown,
    closes,
    cross_section,
    factors,
    instrument_tables,
    standing,
)
from quantbag.study.result.shared import trade_cells
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK
from quantbag.timing import Bools

TEXT_COLUMNS = (
    *("ticker", "model", "group", "method", "feature", "cluster", "parameter", "kind", "factor"),
    *("table", "column", "reason", "side", "exit_reason"),
)
RERUN_FIGURES = ("total_return", "cagr", "sharpe")


class TableKind(NamedTuple):
    file: str
    """Its place in a saved result. A new table goes in ``details/``, which a folder may lack."""
    columns: tuple[str, ...]
    """Those that it always has."""
    parts: Callable[[Run], Iterator[pd.DataFrame]]
    """Makes it, a long one a model at a time, so that it can be saved without being held whole."""
    is_long: bool = False
    """It has a row for each ticker and bar, or nearly, and so may be saved as Parquet."""
    text: tuple[str, ...] = ()
    """Columns of its own that are text even where they look like numbers."""

    @property
    def is_detail(self) -> bool:
        return self.file.startswith("details/")

    def file_as(self, file_type: str) -> str:
        """Return its place in a result whose long tables are of this type."""
        return self.file.replace(".csv", f".{file_type}") if self.is_long else self.file


@dataclass(frozen=True)
class ByModel:
    """Makes a long table a model at a time, so that one model's rows can be had alone."""

    rows_of: Callable[[Run, str], pd.DataFrame]

    def __call__(self, run: Run) -> Iterator[pd.DataFrame]:
        return (self.rows_of(run, model) for model in run.backtest.books)


@ByModel
def _predictions(run: Run, model: str) -> pd.DataFrame:
    return run.backtest.scored(model).table(model)


@ByModel
def _weights(run: Run, model: str) -> pd.DataFrame:
    weights = run.backtest.books[model].weights
    return _weight_rows(weights, weights.notna().to_numpy(), model)


@ByModel
def _active_weights(run: Run, model: str) -> pd.DataFrame:
    """Empty unless a benchmark is named: against equal stakes it has every ticker on every bar."""
    times = run.backtest.index
    weights = pd.DataFrame(index=times[:0], columns=run.prices.close.columns, dtype=float)
    if run.market.benchmark:
        weights = active.active_weights(run.backtest.books[model], run.backtest.benchmark)
    return _weight_rows(weights, weights.to_numpy() != 0, model)


def _weight_rows(weights: pd.DataFrame, is_listed: Bools, model: str) -> pd.DataFrame:
    columns = np.broadcast_to(np.arange(weights.shape[1]), weights.shape)
    table = {
        "time": weights.index.repeat(is_listed.sum(axis=1)),
        "ticker": weights.columns[columns[is_listed]],
        "model": model,
        "weight": weights.to_numpy()[is_listed],
    }
    return pd.DataFrame(table, copy=False)


def _equity(run: Run) -> Iterator[pd.DataFrame]:
    """On the study's own bars: a named benchmark may trade on other days too."""
    backtest = run.backtest
    held = pd.concat([backtest.benchmark.equity, backtest.benchmark.gross_equity], axis=1).assign(
        always_long=np.nan
    )
    for model, curves in (backtest.curves | {BENCHMARK: held}).items():
        yield _named(curves.reindex(backtest.index).reset_index(), model, 1)


@ByModel
def _trades(run: Run, model: str) -> pd.DataFrame:
    return _named(run.backtest.books[model].trades, model, 2)


def _activity(run: Run) -> Iterator[pd.DataFrame]:
    for model, book in run.backtest.books.items():
        yield _named(
            book.exposure[["long", "short"]].assign(turnover=book.turnover).reset_index(), model, 1
        )


def _costs(run: Run) -> Iterator[pd.DataFrame]:
    for model, book in (run.backtest.books | {BENCHMARK: run.backtest.benchmark}).items():
        yield _named(book.costs_by_kind.rename_axis("kind").reset_index(name="paid"), model, 0)


def _ticker_pnl(run: Run) -> Iterator[pd.DataFrame]:
    """Yield each model's net PnL by ticker, for those that were ever members of the universe."""
    holdable = run.prices.close.columns[run.market.eligibility.forecastable().any(axis=0)]
    for model, book in run.backtest.books.items():
        _, columns = trade_cells(book)
        paid = book.trades["cost"].groupby(columns).sum()
        paid = paid.set_axis(book.weights.columns[paid.index]).sort_index()
        gain = book.pnl.sum().sub(paid, fill_value=0)
        gain = gain[gain.index.isin(holdable) | (gain != 0)]
        yield _named(gain.rename_axis("ticker").reset_index(name="pnl"), model, 1)


@ByModel
def _round_trips(run: Run, model: str) -> pd.DataFrame:
    return _named(run.backtest.books[model].round_trips, model, 1)


@ByModel
def _trip_summary(run: Run, model: str) -> pd.DataFrame:
    figures = trips.summary(run.backtest.books[model].round_trips)
    return _named(figures.to_frame().T, model, 0)


@ByModel
def _doubts(run: Run, model: str) -> pd.DataFrame:
    """Give each doubtful move the model's ``pnl`` in that ticker on that bar, as loaded."""
    moves = run.prices.doubts
    gains = np.zeros(0)
    if len(moves):
        pnl = run.backtest.as_loaded.books[model].pnl
        rows = pnl.index.get_indexer(moves["time"])
        columns = pnl.columns.get_indexer(moves["ticker"])
        gains = np.where(rows >= 0, pnl.to_numpy()[rows, columns], 0.0)
    return _named(moves.assign(pnl=gains), model, 2)


def _members(run: Run) -> pd.DataFrame:
    """Count the universe's members that have a bar. It is empty with no universe."""
    prices = run.prices
    if prices.members is None:
        return pd.DataFrame({"time": prices.index[:0], "members": np.zeros(0)})
    counts = (prices.members.gt(0) & prices.close.notna()).sum(axis=1)
    return counts.loc[run.backtest.index].rename_axis("time").reset_index(name="members")


def _next_orders(run: Run) -> pd.DataFrame:
    return standing.next_orders(run.backtest, run.backtest.as_loaded.books)


def _of_books(figures: str) -> Callable[[Run], Iterator[pd.DataFrame]]:
    """A row for each model, from a series of its book's."""
    return lambda run: (
        _named(getattr(book, figures).to_frame().T, model, 0)
        for model, book in run.backtest.books.items()
    )


def _capacity(run: Run) -> Iterator[pd.DataFrame]:
    for model, book in run.backtest.books.items():
        yield _named(book.capacity().reset_index(), model, 0)


def _delay(run: Run) -> Iterator[pd.DataFrame]:
    """Each model's figures if it acted on every decision one bar later."""
    for model, book in run.backtest.books.items():
        late = replace(book, weights=book.weights.shift()).performance
        figures = {name: getattr(late, name) for name in RERUN_FIGURES}
        yield pd.DataFrame([{"model": model} | figures])


def _rates(run: Run) -> pd.DataFrame:
    """Empty where the risk-free rate is one number."""
    rate = run.backtest.costs.risk_free
    index = run.backtest.index
    if isinstance(rate, Rates):
        return pd.DataFrame({"time": index, "risk_free": rate.on(index)})
    return pd.DataFrame({"time": index[:0], "risk_free": np.zeros(0)})


def _of_training(name: str) -> Callable[[Run], Iterator[pd.DataFrame]]:
    return lambda run: iter([getattr(run.forecasting.training, name)()])


def _whole(make: Callable[[Run], pd.DataFrame]) -> Callable[[Run], Iterator[pd.DataFrame]]:
    return lambda run: iter([make(run)])


def _factors(run: Run) -> pd.DataFrame:
    return run.attribution.summary() if run.attribution else pd.DataFrame(columns=factors.SUMMARY)


def _factor_pnl(run: Run) -> pd.DataFrame:
    return run.attribution.pnl() if run.attribution else pd.DataFrame(columns=factors.PNL)


def _named(table: pd.DataFrame, model: str, place: int) -> pd.DataFrame:
    """Insert the column ``model`` at ``place``."""
    table = table.assign(model=model)
    table.insert(place, "model", table.pop("model"))
    return table


TABLES = {
    "predictions": TableKind(
        "predictions.csv", ("time", "ticker", "model", "forecast"), _predictions, is_long=True
    ),
    "weights": TableKind(
        "weights.csv", ("time", "ticker", "model", "weight"), _weights, is_long=True
    ),
    "equity": TableKind("equity.csv", ("time", "model", "equity", "gross_equity"), _equity),
    "trades": TableKind(
        "trades.csv", ("time", "ticker", "model", "shares", "price", "cost"), _trades, is_long=True
    ),
    "curves": TableKind("curves.csv", CURVE_COLUMNS, _of_training("curves")),
    "folds": TableKind(
        "details/folds.csv",
        ("fold", "train_start", "train_end", "test_start", "test_end"),
        _of_training("folds"),
    ),
    "importances": TableKind(
        "details/importances.csv",
        ("model", "method", "time", "feature", "importance"),
        _of_training("importances"),
    ),
    "tuning": TableKind(
        "details/tuning.csv",
        ("model", "ticker", "time", "parameter", "value"),
        _of_training("tuning"),
        text=("value",),
    ),
    "volatility": TableKind(
        "details/volatility.csv", volatility.COLUMNS, _whole(lambda run: run.volatility_scores)
    ),
    "trees": TableKind("details/trees.csv", NODE_COLUMNS, _of_training("trees")),
    "activity": TableKind(
        "details/activity.csv", ("time", "model", "long", "short", "turnover"), _activity
    ),
    "active_weights": TableKind(
        "details/active_weights.csv",
        ("time", "ticker", "model", "weight"),
        _active_weights,
        is_long=True,
    ),
    "costs": TableKind("details/costs.csv", ("model", "kind", "paid"), _costs),
    "execution": TableKind(
        "details/execution.csv", ("model", *execution.FIGURES), _of_books("execution")
    ),
    "capacity": TableKind("details/capacity.csv", ("model", "cash", *RERUN_FIGURES), _capacity),
    "delay": TableKind("details/delay.csv", ("model", *RERUN_FIGURES), _delay),
    "trip_summary": TableKind("details/trip_summary.csv", ("model", *trips.FIGURES), _trip_summary),
    "round_trips": TableKind(
        "details/round_trips.csv",
        ("ticker", "model", "side", "pnl", "return"),
        _round_trips,
        is_long=True,
    ),
    "rates": TableKind("details/rates.csv", ("time", "risk_free"), _whole(_rates)),
    "coverage": TableKind(
        "details/coverage.csv",
        COVERAGE_COLUMNS,
        _whole(lambda run: run.market.outside.coverage(run.prices)),
    ),
    "unmatched": TableKind(
        "details/unmatched.csv",
        UNMATCHED_COLUMNS,
        _whole(lambda run: run.market.outside.unmatched()),
    ),
    "instruments": TableKind(
        "details/instruments.csv",
        instrument_tables.INSTRUMENTS,
        _whole(instrument_tables.instruments),
        text=("kind", "currency"),
    ),
    "margin": TableKind(
        "details/margin.csv", instrument_tables.MARGIN, _whole(instrument_tables.margin)
    ),
    "rolls": TableKind(
        "details/rolls.csv",
        instrument_tables.ROLLS,
        _whole(instrument_tables.rolls),
        text=("from_contract", "to_contract"),
    ),
    "currency_pnl": TableKind(
        "details/currency_pnl.csv",
        instrument_tables.CURRENCY_PNL,
        _whole(instrument_tables.currency_pnl),
        text=("currency",),
    ),
    "ticker_pnl": TableKind("details/ticker_pnl.csv", ("ticker", "model", "pnl"), _ticker_pnl),
    "period_pnl": TableKind("details/period_pnl.csv", breakdown.PERIOD_PNL, breakdown.period_pnl),
    "period_costs": TableKind(
        "details/period_costs.csv", ("time", "model"), breakdown.period_costs
    ),
    "legs": TableKind("details/legs.csv", breakdown.LEGS, breakdown.legs),
    "next_orders": TableKind("details/next_orders.csv", standing.COLUMNS, _whole(_next_orders)),
    "closes": TableKind("details/closes.csv", closes.COLUMNS, _whole(closes.closes), is_long=True),
    "members": TableKind("details/members.csv", ("time", "members"), _whole(_members)),
    "doubts": TableKind(
        "details/doubts.csv", ("time", "ticker", "model", "move", "reason", "pnl"), _doubts
    ),
    "ic": TableKind("details/ic.csv", cross_section.IC, _whole(cross_section.ic)),
    "ic_by_group": TableKind(
        "details/ic_by_group.csv", cross_section.GROUP_IC, _whole(cross_section.group_ic)
    ),
    "quantiles": TableKind(
        "details/quantiles.csv", cross_section.BY_QUANTILE, _whole(cross_section.quantiles)
    ),
    "autocorrelation": TableKind(
        "details/autocorrelation.csv",
        cross_section.AUTOCORRELATION,
        _whole(cross_section.autocorrelation),
    ),
    "factors": TableKind("details/factors.csv", factors.SUMMARY, _whole(_factors)),
    "factor_pnl": TableKind("details/factor_pnl.csv", factors.PNL, _whole(_factor_pnl)),
}
