"""What a run found, as tables."""

import platform
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.evidence import Evidence, Verdict
from quantbag.market import Prices
from quantbag.portfolio import Book, Performance
from quantbag.study.backtest import Backtest
from quantbag.study.fitting import Fits
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.study.stress import Stress

FORMAT = 1
HEADLINE = ("mse", "r2_oos", "total_return", "cagr", "sharpe", "max_drawdown", "alpha", "alpha_p_adjusted")
_LIBRARIES = ("quantbag", "numpy", "pandas", "scikit-learn", "numba", "arch")


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Tables are long, with a ``model`` column, and are worked out when first asked for. Returns are net of costs."""

    backtest: Backtest
    evidence: Evidence
    run_id: int | None = None
    """Its number in the workspace's registry."""
    stress: Stress | None = None

    def __repr__(self) -> str:
        return f"{self.evidence.sentence}\n{self.summary[list(HEADLINE)].to_string(float_format='{:.4g}'.format)}"

    @property
    def study(self) -> Spec:
        return self.backtest.spec

    @property
    def prices(self) -> Prices:
        """The traded tickers' bars."""
        return self.backtest.universe.traded

    @property
    def verdict(self) -> Verdict:
        return self.evidence.verdict

    @property
    def fits(self) -> Fits:
        return self.backtest.forecasts.fits

    @property
    def books(self) -> dict[str, Book]:
        """Each model's accounts, then the benchmark's."""
        return self.backtest.books | {BENCHMARK: self.backtest.benchmark}

    @cached_property
    def performance(self) -> dict[str, Performance]:
        """By model and for the benchmark. Alpha and beta here are against the benchmark; the verdict's are not."""
        curves = self.on_our_bars("equity")
        return {
            name: portfolio.performance(equity, risk_free=self.study.costs.risk_free, benchmark=curves[BENCHMARK])
            for name, equity in curves.items()
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and the benchmark. ``alpha`` and ``beta`` are against the always-long comparator."""
        renamed = {"alpha": "benchmark_alpha", "beta": "benchmark_beta"}
        figures = pd.DataFrame({name: each.to_dict() for name, each in self.performance.items()}).T
        years = (len(self.backtest.comparator.equity) - 1) / figures["bars_per_year"]
        trading = {
            name: {
                "turnover": book.turnover.sum() / years[name],
                "gross_exposure": book.exposure["gross"].mean(),
                "total_cost": book.total_cost,
                "break_even_bps": book.break_even_bps,
            }
            for name, book in self.books.items()
        }
        forecasts = self.evidence.forecasts.rename(columns=lambda name: name.replace("hit_rate", "direction_hit_rate"))
        table = figures.rename(columns=renamed).join([pd.DataFrame(trading).T, forecasts, self.evidence.returns])
        return table[[*HEADLINE, *table.columns.drop(list(HEADLINE))]].rename_axis("model")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model``, ``forecast``, ``baseline`` (the training mean) and
        ``actual`` (NaN until known), in the target's units. ``members_low`` to ``members_high`` holds 95% of the
        members' forecasts: it is their disagreement, not an interval for the return."""
        return self._whole("predictions")

    @property
    def curves(self) -> pd.DataFrame:
        """Train and test error for each model, fold and ensemble size, beside the training mean's."""
        return self.backtest.forecasts.fitting.curves

    @property
    def folds(self) -> pd.DataFrame:
        return self.backtest.forecasts.fitting.folds

    @property
    def importances(self) -> pd.DataFrame:
        """By model, method (``impurity``, ``splits``, ``permutation``), time of the fit and feature."""
        return self.backtest.forecasts.fitting.importances

    @property
    def tuning(self) -> pd.DataFrame:
        """The value chosen for each tuned parameter at each refit."""
        return self.backtest.forecasts.fitting.tuning

    @cached_property
    def weights(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model`` and ``weight``. Where there is no row, a position is held."""
        return self._whole("weights")

    @cached_property
    def equity(self) -> pd.DataFrame:
        """``time``, ``model``, ``equity`` and ``gross_equity`` at each close; the benchmark is ``buy_and_hold``."""
        return self._whole("equity")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """``time`` of the fill, ``ticker``, ``model``, ``shares``, ``price`` (both adjusted) and ``cost``."""
        return self._whole("trades")

    def parts(self) -> dict[str, Iterator[pd.DataFrame]]:
        """The four long tables by name, a model at a time, so that they can be saved without being held whole."""
        books = self.backtest.books
        return {
            "predictions": self.backtest.forecasts.tables(),
            "weights": (_named(_decided(book.weights), name, 2) for name, book in books.items()),
            "equity": self._equity_parts(),
            "trades": (_named(book.trades, name, 2) for name, book in books.items()),
        }

    def _equity_parts(self) -> Iterator[pd.DataFrame]:
        gross = self.on_our_bars("gross_equity")
        for name, net in self.on_our_bars("equity").items():
            yield _named(pd.concat([net, gross[name]], axis=1).reset_index(), name, 1)

    def _whole(self, table: str) -> pd.DataFrame:
        return pd.concat(self.parts()[table], ignore_index=True)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and what else a reader of the figures should know."""
        study, prices, forecasts = self.study, self.prices, self.backtest.forecasts
        notes = list(prices.notes)
        if idle := prices.close.columns.delete(pd.unique(forecasts.column)).tolist():
            notes.append(f"Never traded, having too few bars by any refit: {', '.join(idle)}.")
        if len(list(self.backtest.universe.loaded.closing_groups())) > 1:
            notes.append(
                "The tickers close at different times, or some at an unknown time. Each decision sees a market that "
                "may close later as of the bar before."
            )
        if study.benchmark and set(self.backtest.benchmark.prices.tickers) < set(prices.tickers):
            notes.append(f"The benchmark {study.benchmark} is traded too. List it under exclude if it should not be.")
        if isinstance(study.holdout, float):
            first = prices.stamp(prices.index[forecasts.row[0]])
            notes.append(f"The hold-out starts on {first}. It is a share of the bars, so that date moves with the end.")
        sayers: dict[str, list[str]] = {}
        for name, book in self.books.items():
            for note in book.notes:
                sayers.setdefault(note, []).append(name)
        return (*notes, *(f"{', '.join(names)}: {note}" for note, names in sayers.items()))

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """What reproduces the run: every setting, the data and the versions."""
        prices = self.prices
        data = {
            "source": prices.source,
            "tickers": prices.tickers,
            "bars": len(prices),
            "first": prices.stamp(prices.index[0]),
            "last": prices.stamp(prices.index[-1]),
            "fingerprint": self.backtest.universe.fingerprint,
        }
        return {
            "study": self.study.model_dump(mode="json"),
            "data": data,
            "versions": versions(),
            "run_id": self.run_id,
        }

    def to_dict(self) -> dict[str, Any]:
        """The content of ``summary.json``; an undefined figure is None."""
        table = self.summary.replace([float("inf"), -float("inf")], float("nan"))
        models = table.astype(object).where(table.notna(), None).to_dict("index")
        benchmark = {name: value for name, value in models.pop(BENCHMARK).items() if value is not None}
        return {
            "format": FORMAT,
            "name": self.study.name,
            "verdict": self.verdict.value,
            "sentence": self.evidence.sentence,
            "trials": self.evidence.trials,
            "pbo": None if pd.isna(self.evidence.pbo) else self.evidence.pbo,
            "fits": asdict(self.fits),
            "notes": list(self.notes),
            "provenance": self.provenance,
            "models": models,
            "benchmark": benchmark,
        } | ({"stress": self.stress.to_dict()} if self.stress else {})

    def on_our_bars(self, curve: str) -> dict[str, pd.Series]:
        """Each book's ``equity`` or ``gross_equity``. A named benchmark may trade on other days too."""
        times = self.backtest.comparator.equity.index
        return {name: getattr(book, curve).reindex(times) for name, book in self.books.items()}


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _decided(weights: pd.DataFrame) -> pd.DataFrame:
    rows, columns = np.nonzero(weights.notna().to_numpy())
    cells = {"time": weights.index[rows], "ticker": weights.columns[columns], "weight": weights.values[rows, columns]}
    return pd.DataFrame(cells, copy=False)


def _named(table: pd.DataFrame, model: str, place: int) -> pd.DataFrame:
    table = table.assign(model=model)
    table.insert(place, "model", table.pop("model"))
    return table
