"""Where a result's tables come from: a run, which computes them, or a saved folder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import pandas as pd

from quantbag.errors import StudyError
from quantbag.evidence import Evidence
from quantbag.evidence.forecasts import biases
from quantbag.market.point_in_time.rates import Rates
from quantbag.portfolio import Performance
from quantbag.portfolio.costs import Rate
from quantbag.settings import unknown
from quantbag.study.execution.fitting import FitCount
from quantbag.study.result import cross_section, periods
from quantbag.study.result.known_ics import KnownICs
from quantbag.study.result.provenance import Provenance
from quantbag.study.result.summary import summary_of
from quantbag.study.result.tables import TABLES, ByModel
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK

MOST_KEPT_ROWS = 3_000_000
"""Of each long table. Past this, a model's rows are made again each time, to spare memory."""


class Store(ABC):
    """The tables of ``TABLES``, each made when it is first asked for, and the facts beside them."""

    def __init__(self) -> None:
        self._tables: dict[str, pd.DataFrame] = {}
        self._by_model: dict[str, dict[str, pd.DataFrame]] = {}
        self._by_time: dict[tuple[str, str], pd.DataFrame] = {}

    def table(self, name: str) -> pd.DataFrame:
        """Return a whole table, and keep it."""
        if name not in self._tables:
            self._tables[name] = pd.concat(self.parts(name), ignore_index=True)
        return self._tables[name]

    def parts(self, name: str) -> Iterator[pd.DataFrame]:
        """Yield a table in pieces of whole models, for work that need not hold it all."""
        if name not in TABLES:
            raise StudyError(unknown("table", name, TABLES))
        if name in self._tables:
            return iter([self._tables[name]])
        return self._make(name)

    def rows_of(self, name: str, model: str) -> pd.DataFrame:
        """Return one model's rows of a table."""
        table = self.table(name)
        if name not in self._by_model:
            self._by_model[name] = dict(iter(table.groupby("model", sort=False)))
        return self._by_model[name].get(model, table[:0])

    def has_rows(self, name: str) -> bool:
        if isinstance(TABLES[name].parts, ByModel):
            return any(len(part) for part in self.parts(name))
        return len(self.table(name)) > 0

    def by_time(self, column: str, table: str = "equity") -> pd.DataFrame:
        """Return one column of a table as time x model."""
        if (table, column) not in self._by_time:
            by_model = self.table(table).set_index("time").groupby("model", sort=False)[column]
            self._by_time[table, column] = pd.DataFrame(dict(iter(by_model)))
        return self._by_time[table, column].copy()

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.by_time("equity").index)

    @cached_property
    def risk_free(self) -> Rate:
        rate = self.provenance["study"]["costs"]["risk_free"]
        if not isinstance(rate, dict):
            return float(rate)
        return Rates(self.table("rates"), percent=False, per="year", max_age="100 years")

    @cached_property
    def performance(self) -> dict[str, Performance]:
        return periods.performance(self.by_time("equity"), self.risk_free)

    @abstractmethod
    def _make(self, name: str) -> Iterator[pd.DataFrame]:
        """Compute or read a table."""

    @property
    @abstractmethod
    def run(self) -> Run:
        """The stages of the run. A store without them raises a ``StudyError``."""

    @property
    @abstractmethod
    def provenance(self) -> Provenance: ...

    @property
    @abstractmethod
    def calendar(self) -> pd.DatetimeIndex:
        """Bars that show how the tables' times are to be written."""

    @property
    @abstractmethod
    def survivorship(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def fits(self) -> FitCount: ...

    @property
    @abstractmethod
    def save_as(self) -> str:
        """The format of the long tables, unless a save asks for another."""

    @abstractmethod
    def notes(self, evidence: Evidence) -> tuple[str, ...]: ...

    @abstractmethod
    def summary(self, evidence: Evidence) -> pd.DataFrame: ...

    @abstractmethod
    def ic(self, horizons: Sequence[int]) -> pd.DataFrame:
        """Return the table ``ic`` at these horizons."""

    @abstractmethod
    def quantiles(self, n_bins: int) -> pd.DataFrame:
        """Return the table ``quantiles`` with this many bins."""


class RunStore(Store):
    """Computes the tables from a run."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._kept: dict[str, dict[str, pd.DataFrame]] = {}

    def _make(self, name: str) -> Iterator[pd.DataFrame]:
        parts = TABLES[name].parts
        if isinstance(parts, ByModel):
            return (self.rows_of(name, model) for model in self._run.backtest.books)
        return parts(self._run)

    def rows_of(self, name: str, model: str) -> pd.DataFrame:
        parts = TABLES[name].parts
        if not isinstance(parts, ByModel):
            return super().rows_of(name, model)
        kept = self._kept.setdefault(name, {})
        if model in kept:
            return kept[model]
        rows = parts.rows_of(self._run, model)
        if len(rows) + sum(map(len, list(kept.values()))) <= MOST_KEPT_ROWS:
            kept[model] = rows
        return rows

    @property
    def run(self) -> Run:
        return self._run

    @cached_property
    def risk_free(self) -> Rate:
        rate = self._run.spec.costs.risk_free
        return rate if isinstance(rate, float) else super().risk_free

    @property
    def provenance(self) -> Provenance:
        return cast(Provenance, self._run.provenance)

    @property
    def calendar(self) -> pd.DatetimeIndex:
        return self._run.prices.index

    @property
    def survivorship(self) -> tuple[str, ...]:
        return self._run.survivorship

    @property
    def fits(self) -> FitCount:
        return self._run.forecasting.count

    @property
    def save_as(self) -> str:
        return self._run.spec.save_as

    def notes(self, evidence: Evidence) -> tuple[str, ...]:
        return (*self._run.notes, *biases(evidence.forecasts))

    def summary(self, evidence: Evidence) -> pd.DataFrame:
        curves = self.by_time("always_long")
        curves[BENCHMARK] = self.by_time("equity")[BENCHMARK]
        always_long = periods.performance(curves, self.risk_free)
        return summary_of(self._run, evidence, self.performance, always_long)

    def ic(self, horizons: Sequence[int]) -> pd.DataFrame:
        return cross_section.ic(self._run, horizons)

    def make_ic_from(self, known: KnownICs) -> None:
        """Make the table ``ic`` with the help of an earlier save's, unless it is made already."""
        if "ic" not in self._tables:
            self._tables["ic"] = cross_section.ic(self._run, known=known)

    def quantiles(self, n_bins: int) -> pd.DataFrame:
        return cross_section.quantiles(self._run, n_bins)
