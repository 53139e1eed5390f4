"""``Result``: what a study found, whether it was just run or loaded from a folder."""

import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError
from quantbag.evidence import Evidence, Verdict
from quantbag.evidence.forecasts import biases
from quantbag.market.point_in_time.rates import Rates
from quantbag.market.prices import When
from quantbag.portfolio import Performance
from quantbag.portfolio.costs import Rate
from quantbag.settings import plain, unknown
from quantbag.storage import user_path
from quantbag.study.execution.fitting import FitCount
from quantbag.study.result import periods
from quantbag.study.result.diagnostics import Diagnostics
from quantbag.study.result.result_run import ResultRun
from quantbag.study.result.saved import DIRECTION_FIGURES, FORMATS, Saved, file_of
from quantbag.study.result.tables import TABLES
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK
from quantbag.study.stress import FIGURES, Stress
from quantbag.workspace.outputs import Content
from quantbag.workspace.parquet import parquet_content
from quantbag.workspace.tables import csv_content, json_rows

HEADLINE = (
    *("mse", "r2_oos", "total_return", "cagr", "sharpe", "max_drawdown", "always_long_cagr"),
    *("alpha", "alpha_p_adjusted"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Diagnostics, ResultRun):
    """What a study found. ``print`` it for the verdict and the main figures.

    Tables are long, with a ``model`` column, and are worked out when first asked for. Returns are
    net of costs.

    ``Study.run`` and ``load_result`` make one.

    Attributes
    ----------
    evidence
        The verdict, with its tests.
    stress
        The reruns of ``Study.stress``; otherwise None.
    source
        The run, or the saved folder, from which the tables come.

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> result.verdict.value, result.models
    ('no_edge', ['momentum'])
    """

    source: Run | Saved
    evidence: Evidence
    run_id: int | None = None
    """Its number in the workspace's registry."""
    stress: Stress | None = None
    counted_at: pd.Timestamp | None = field(default_factory=lambda: clock.now())
    """When its trials were counted, in UTC. A loaded result does not know."""
    _save_as: str | None = None
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)
    _by_time: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        said = "\n".join(
            [self.evidence.sentence, *(f"Survivorship: {sign}" for sign in self.survivorship)]
        )
        table = self.summary.reindex(columns=HEADLINE).to_string(float_format="{:.4g}".format)
        return f"{said}\n{table}\n{self.evidence.next_try}".rstrip()

    def _repr_html_(self) -> str:
        from quantbag import report

        return report.notebook_html(self)

    def save(self, folder: str | os.PathLike[str], format: str | None = None) -> Path:
        """Write the report, the tables and the charts.

        Parameters
        ----------
        folder
            Where they go. ``load_result`` opens it again.
        format
            ``"csv"`` or ``"parquet"``, for the tables with a row for each ticker and bar. By
            default the study's ``save_as``.

        Returns
        -------
        The report's path.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> (result.save("reports/compact", "parquet").parent / "trades.parquet").exists()
        True
        """
        from quantbag import report

        if format is not None and plain(format) not in FORMATS:
            raise StudyError(unknown("format", format, FORMATS))
        return report.save_with_record(
            replace(self, _save_as=plain(format)) if format else self, user_path(folder)
        )

    @property
    def save_as(self) -> str:
        """The format of its long tables on disk."""
        return self._save_as or (
            self.source.save_as if isinstance(self.source, Saved) else self.study.save_as
        )

    def files(self) -> dict[str, Content]:
        """What writes each table, by its place in a saved result.

        :meta private:
        """

        def content(name: str, file: str) -> Content:
            if file.endswith(".parquet"):
                return lambda: parquet_content(self.parts(name))()
            return lambda: csv_content(self.parts(name), self.prices.index)()

        return {(file := file_of(name, self.save_as)): content(name, file) for name in TABLES}

    @property
    def name(self) -> str:
        """The study's name."""
        return str(self.provenance["study"]["name"])

    @property
    def models(self) -> list[str]:
        """The models' names, without the benchmark's."""
        return list(self.evidence.returns.index)

    @property
    def verdict(self) -> Verdict:
        """``edge``, ``no_edge`` or ``too_short``. ``evidence.sentence`` gives the reasons."""
        return self.evidence.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and what else a reader of the figures should know."""
        return (
            self.source.notes
            if isinstance(self.source, Saved)
            else (*self.source.notes, *biases(self.evidence.forecasts))
        )

    @property
    def challenges(self) -> pd.DataFrame:
        """Every doubt that was raised about a model, and whether the model came through it.

        Returns
        -------
        A row for each ``challenge`` and ``model`` to which it applies. ``passed`` is False where it rules out an edge,
        and ``doubt`` says what is in doubt. Where the same weights were traded again under the doubt, ``alpha``,
        ``alpha_p_adjusted`` and ``total_return`` are of that rerun, and ``worth`` is the total return that it lost.

        Examples
        --------
        >>> import quantbag as qb
        >>> prices = qb.sample_prices()
        >>> tomorrow = qb.Forecasts(prices.close.pct_change().shift(-1))
        >>> result = qb.Study(models={"vendor": tomorrow}).run(prices, workspace=None)
        >>> result.challenges.query("not passed")["challenge"].tolist()
        ['likely leak']
        """
        return self.evidence.challenges

    @property
    def survivorship(self) -> tuple[str, ...]:
        """A sentence for each sign that the tickers were picked with hindsight.

        No test allows for that.
        """
        return self.source.survivorship

    @property
    def fits(self) -> FitCount:
        """How many fits were ``computed``, and how many ``reused`` from the cache."""
        return self.source.fits if isinstance(self.source, Saved) else self.source.forecasting.count

    @property
    def provenance(self) -> dict[str, Any]:
        """What reproduces the run: every setting, the data and the versions."""
        return self.source.provenance | {"run_id": self.run_id}

    @cached_property
    def risk_free(self) -> Rate:
        """The study's risk-free rate, as ``performance`` takes it."""
        rate = self.provenance["study"]["costs"]["risk_free"]
        return Rates(self.table("rates")) if isinstance(rate, dict) else float(rate)

    @cached_property
    def performance(self) -> dict[str, Performance]:
        """By model and for the benchmark.

        Alpha and beta here are against the benchmark; the verdict's are not.
        """
        return periods.performance(self.by_time("equity"), self.risk_free)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and the benchmark.

        ``alpha`` and ``beta`` are against the always-long comparator.

        That comparator's own figures are ``always_long_total_return``, ``_cagr``, ``_sharpe`` and
        ``_max_drawdown``.
        """
        if isinstance(self.source, Saved):
            return self.source.summary
        figures = periods.figures(self.performance)
        years = (len(self.backtest.index) - 1) / figures["bars_per_year"]
        trading = {
            name: {
                "turnover": book.turnover.sum() / years[name],
                "gross_exposure": book.exposure["gross"].mean(),
                "total_cost": book.total_cost,
                "break_even_bps": min(
                    each.books.get(name, book).break_even_bps for each in self.backtest.readings
                ),
            }
            for name, book in self.books.items()
        }
        forecasts = self.evidence.forecasts.rename(columns=DIRECTION_FIGURES)
        comparators = self.by_time("always_long").assign(
            **{BENCHMARK: self.by_time("equity")[BENCHMARK]}
        )
        always_long = periods.figures(periods.performance(comparators, self.risk_free))[
            list(FIGURES)
        ].drop(BENCHMARK)
        table = figures.join(
            [
                always_long.add_prefix("always_long_"),
                pd.DataFrame(trading).T,
                forecasts,
                self.evidence.returns,
            ]
        )
        scores = self.table("volatility")
        if len(scores):
            table = table.join(
                scores.drop_duplicates("model").set_index("model")[["qlike", "r2_har", "r2_ewma"]]
            )
        return table[[*HEADLINE, *table.columns.drop(list(HEADLINE))]].rename_axis("model")

    def between(self, start: When | None = None, end: When | None = None) -> pd.DataFrame:
        """Each model's figures over part of the run.

        There is no verdict: a period picked after looking proves nothing.

        Parameters
        ----------
        start, end
            The first and last bar whose return counts, as ``"2020-01-31"`` or ``"2020"``. By
            default the run's own.

        Returns
        -------
        A row for each model and the benchmark: return, risk, and ``mse`` and ``r2_oos`` of that period's forecasts.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> round(float(result.between("2008", "2008").loc["buy_and_hold", "total_return"]), 2)
        -0.39
        """
        return periods.between(
            self.by_time("equity"), self.parts("predictions"), self.risk_free, start, end
        )

    def compare(self, *others: "Result") -> pd.DataFrame:
        """This result beside others, over the dates that they all cover.

        Parameters
        ----------
        others
            Results, fresh or loaded.

        Returns
        -------
        A row for each ``study`` and ``model``, with the figures of ``between``, their ``start`` and ``end``, and
        ``edge`` as it was judged on the study's whole run.

        Examples
        --------
        >>> import quantbag as qb
        >>> slow, fast = (
        ...     qb.Study(name=name, models=[name]).run(qb.sample_prices(), workspace=None)
        ...     for name in ("momentum", "reversal")
        ... )
        >>> slow.compare(fast).index.tolist()[::2]
        [('momentum', 'momentum'), ('reversal', 'reversal')]
        """
        results = (self, *others)
        start, end = periods.shared_span([each.by_time("equity").index for each in results])
        tables: dict[str, pd.DataFrame] = {}
        for number, each in enumerate(results, 1):
            table = each.between(start, end).assign(
                edge=each.evidence.returns["edge"], start=start, end=end
            )
            tables[f"{each.name} ({number})" if each.name in tables else each.name] = table
        return pd.concat(tables, names=["study", "model"])

    def to_dict(self) -> dict[str, Any]:
        """The content of ``summary.json``.

        Returns
        -------
        Plain values; an undefined figure is None. docs/report.md lists the keys.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.to_dict()["verdict"]
        'no_edge'
        """
        models = dict(zip(self.summary.index, json_rows(self.summary), strict=True))
        benchmark = {
            name: value for name, value in models.pop(BENCHMARK).items() if value is not None
        }
        return {
            "format": FORMATS[self.save_as],
            "tables": self.save_as,
            "name": self.name,
            "verdict": self.verdict.value,
            "sentence": self.evidence.sentence,
            "survivorship": list(self.survivorship),
            "best": self.evidence.best,
            "trials": self.evidence.trials,
            "look": self.evidence.look,
            "level": None if pd.isna(self.evidence.level) else self.evidence.level,
            "next_try": self.evidence.next_try,
            "challenges": json_rows(self.challenges),
            "pbo": None if pd.isna(self.evidence.pbo) else self.evidence.pbo,
            "fits": asdict(self.fits),
            "notes": list(self.notes),
            "provenance": self.provenance,
            "models": models,
            "benchmark": benchmark,
            "pairs": json_rows(self.evidence.pairs),
        } | ({"stress": self.stress.to_dict()} if self.stress else {})


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Open a saved result, with no refit and no pickle.

    Parameters
    ----------
    folder
        Where ``Result.save`` or the command line wrote it, such as ``reports/amzn``.

    Returns
    -------
    A ``Result`` with the verdict, figures and tables as they were saved, which the charts can draw. It has no prices,
    features or models.

    Examples
    --------
    >>> import quantbag as qb
    >>> page = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None).save("reports/momentum")
    >>> qb.load_result("reports/momentum").models
    ['momentum']
    """
    saved = Saved.open(user_path(folder))
    return Result(
        saved, saved.evidence, saved.provenance.get("run_id"), saved.stress, counted_at=None
    )
