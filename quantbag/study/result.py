"""``Result``: what a study found, whether it was just run or loaded from a folder."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError
from quantbag.evidence import Evidence, Verdict
from quantbag.evidence.forecasts import biases
from quantbag.market import Prices
from quantbag.market.outside.rates import Rates
from quantbag.market.prices import When
from quantbag.portfolio import Book, Performance
from quantbag.portfolio.costs import Rate
from quantbag.settings import plain, unknown
from quantbag.storage import user_path
from quantbag.study import inspection, periods
from quantbag.study.backtest import Backtest
from quantbag.study.diagnostics import Diagnostics
from quantbag.study.fitting import FitCount
from quantbag.study.run import Run
from quantbag.study.saved import DIRECTION_FIGURES, FORMATS, Saved, file_of
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.study.stress import FIGURES, Stress
from quantbag.study.tables import TABLES
from quantbag.workspace.outputs import Content
from quantbag.workspace.parquet import parquet_content
from quantbag.workspace.tables import csv_content, json_rows

HEADLINE = (
    *("mse", "r2_oos", "total_return", "cagr", "sharpe", "max_drawdown", "always_long_cagr"),
    *("alpha", "alpha_p_adjusted"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Diagnostics):
    """What a study found. ``print`` it for the verdict and the main figures.

    Tables are long, with a ``model`` column, and are worked out when first asked for. Returns are net of costs.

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
        said = "\n".join([self.evidence.sentence, *(f"Survivorship: {sign}" for sign in self.survivorship)])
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
            ``"csv"`` or ``"parquet"``, for the tables with a row for each ticker and bar. By default the study's
            ``save_as``.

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
        return report.save_with_record(replace(self, _save_as=plain(format)) if format else self, user_path(folder))

    @property
    def save_as(self) -> str:
        """The format of its long tables on disk."""
        return self._save_as or (self.source.save_as if isinstance(self.source, Saved) else self.study.save_as)

    def files(self) -> dict[str, Content]:
        """What writes each table, by its place in a saved result.

        :meta private:
        """

        def content(name: str, file: str) -> Content:
            if file.endswith(".parquet"):
                return lambda: parquet_content(self.parts(name))()
            return lambda: csv_content(self.parts(name), self.prices.index)()

        return {(file := file_of(name, self.save_as)): content(name, file) for name in TABLES}

    # The verdict and the figures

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
        """A sentence for each sign that the tickers were picked with hindsight. No test allows for that."""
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
        """By model and for the benchmark. Alpha and beta here are against the benchmark; the verdict's are not."""
        return periods.performance(self.by_time("equity"), self.risk_free)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and the benchmark. ``alpha`` and ``beta`` are against the always-long comparator.

        That comparator's own figures are ``always_long_total_return``, ``_cagr``, ``_sharpe`` and ``_max_drawdown``.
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
                "break_even_bps": book.break_even_bps,
            }
            for name, book in self.books.items()
        }
        forecasts = self.evidence.forecasts.rename(columns=DIRECTION_FIGURES)
        comparators = self.by_time("always_long").assign(**{BENCHMARK: self.by_time("equity")[BENCHMARK]})
        always_long = periods.figures(periods.performance(comparators, self.risk_free))[list(FIGURES)].drop(BENCHMARK)
        table = figures.join(
            [always_long.add_prefix("always_long_"), pd.DataFrame(trading).T, forecasts, self.evidence.returns]
        )
        if len(scores := self.table("volatility")):
            table = table.join(scores.drop_duplicates("model").set_index("model")[["qlike", "r2_har", "r2_ewma"]])
        return table[[*HEADLINE, *table.columns.drop(list(HEADLINE))]].rename_axis("model")

    def between(self, start: When | None = None, end: When | None = None) -> pd.DataFrame:
        """Each model's figures over part of the run. There is no verdict: a period picked after looking proves nothing.

        Parameters
        ----------
        start, end
            The first and last bar whose return counts, as ``"2020-01-31"`` or ``"2020"``. By default the run's own.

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
        return periods.between(self.by_time("equity"), self.parts("predictions"), self.risk_free, start, end)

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
            table = each.between(start, end).assign(edge=each.evidence.returns["edge"], start=start, end=end)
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
        table = self.summary.replace([np.inf, -np.inf], np.nan)
        models = table.astype(object).where(table.notna(), None).to_dict("index")
        benchmark = {name: value for name, value in models.pop(BENCHMARK).items() if value is not None}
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

    # The tables

    def table(self, name: str) -> pd.DataFrame:
        """Any of the result's tables.

        Parameters
        ----------
        name
            One of those that docs/report.md lists, such as ``"costs"`` or ``"ticker_pnl"``.

        Returns
        -------
        A long table, which is empty where the study has no such figures.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.table("weights").columns.tolist()
        ['time', 'ticker', 'model', 'weight']
        """
        if name not in self._tables:
            self._tables[name] = pd.concat(self.parts(name), ignore_index=True)
        return self._tables[name]

    def parts(self, name: str) -> Iterator[pd.DataFrame]:
        """A table in pieces of whole models, for work that need not hold it all.

        :meta private:
        """
        if name not in TABLES:
            raise StudyError(unknown("table", name, TABLES))
        if name in self._tables:
            return iter([self._tables[name]])
        return self.source.parts(name) if isinstance(self.source, Saved) else TABLES[name].parts(self.source)

    def by_time(self, column: str, table: str = "equity") -> pd.DataFrame:
        """One column of a table that has a row for each time and model, with the models side by side.

        Parameters
        ----------
        column, table
            Their names. The tables of that kind are ``"equity"`` and ``"activity"``.

        Returns
        -------
        Time x model.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.by_time("equity").iloc[0].to_dict()
        {'momentum': 100000.0, 'buy_and_hold': 100000.0}
        """
        if (table, column) not in self._by_time:
            groups = self.table(table).set_index("time").groupby("model", sort=False)[column]
            self._by_time[table, column] = pd.DataFrame(dict(iter(groups)))
        return self._by_time[table, column].copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model``, ``forecast``, ``baseline`` (the training mean) and
        ``actual`` (NaN until known), in the target's units. ``members_low`` to ``members_high`` holds 95% of the
        members' forecasts: it is their disagreement, not an interval for the return."""
        return self.table("predictions")

    @property
    def curves(self) -> pd.DataFrame:
        """Train and test error for each model, fold and ensemble size, beside the training mean's."""
        return self.table("curves")

    @property
    def folds(self) -> pd.DataFrame:
        """A row a fold: the first and last decision times of its training and test rows."""
        return self.table("folds")

    @property
    def importances(self) -> pd.DataFrame:
        """``model``, ``method``, ``time`` of the fit, ``feature`` and ``importance``, averaged over tickers.

        ``impurity`` and ``splits`` are shares, at each refit. ``permutation`` is the relative rise of the test error
        when the feature is shuffled, in each fold. Where features are correlated, ``cluster`` is that rise when a
        feature's whole cluster is shuffled, and the column ``cluster`` names the cluster by its first feature.
        """
        return self.table("importances")

    @property
    def tuning(self) -> pd.DataFrame:
        """``model``, ``ticker``, ``time`` of the fit, ``parameter`` and the ``value`` chosen for it.

        The default trees' ``shrinkage`` is here too.
        """
        return self.table("tuning")

    @property
    def weights(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model`` and ``weight``. Where there is no row, a position is held."""
        return self.table("weights")

    @property
    def equity(self) -> pd.DataFrame:
        """``time``, ``model``, ``equity`` and ``gross_equity`` at each close; the benchmark is ``buy_and_hold``.

        ``always_long`` is the equity of the model's comparator.
        """
        return self.table("equity")

    @property
    def trades(self) -> pd.DataFrame:
        """``time`` of the fill, ``ticker``, ``model``, ``shares``, ``price`` (both adjusted), ``cost``, ``position``
        afterwards, the fill's ``reason``, and the order's shares left ``unfilled``."""
        return self.table("trades")

    @property
    def round_trips(self) -> pd.DataFrame:
        """Each position from flat to flat, with its ``pnl``, ``exit_reason``, ``largest_gain`` and ``largest_loss``."""
        return self.table("round_trips")

    @property
    def trip_summary(self) -> pd.DataFrame:
        """A row a model, of its closed round trips: ``win_rate``, ``payoff``, ``profit_factor`` and their means."""
        return self.table("trip_summary")

    @property
    def execution(self) -> pd.DataFrame:
        """A row a model: the ``cost_bps`` that it paid to trade, and how often its orders were ``cut``, met a
        ``locked`` bar or ``expired``, with its ``exits`` and the ``ambiguous`` bars among them."""
        return self.table("execution")

    @property
    def capacity(self) -> pd.DataFrame:
        """Each model's net return and Sharpe ratio at five sizes of account: ``cash`` from a tenth of its own up."""
        return self.table("capacity")

    @property
    def coverage(self) -> pd.DataFrame:
        """For each ``column`` of each outside ``table``: the share of the members' bars with a value (``coverage``),
        the ``n_tickers`` that ever have one, and the ``median_age_days`` and ``max_age_days`` since it became known."""
        return self.table("coverage")

    @property
    def unmatched(self) -> pd.DataFrame:
        """Each ``ticker`` of a ``table``, the universe or the groups that has no prices, with its ``rows`` there."""
        return self.table("unmatched")

    # What needs the prices, and so is not in a saved folder

    @property
    def run(self) -> Run:
        """The stages of the run, which a loaded result lacks.

        :meta private:
        """
        if isinstance(self.source, Saved):
            raise StudyError(
                f"This result was loaded from {self.source.folder}, which holds its tables and verdict but no prices "
                "or models. Run the study again to reach those; its fits are cached."
            )
        return self.source

    @property
    def study(self) -> Spec:
        """The settings that were run."""
        return self.run.spec

    @property
    def prices(self) -> Prices:
        """The traded tickers' bars."""
        return self.run.prices

    @property
    def backtest(self) -> Backtest:
        """The weights and books of the run.

        :meta private:
        """
        return self.run.backtest

    @property
    def books(self) -> dict[str, Book]:
        """Each model's accounts, then the benchmark's."""
        return self.backtest.books | {BENCHMARK: self.backtest.benchmark}

    @cached_property
    def features(self) -> pd.DataFrame:
        """What the fitted models saw: a column for each feature, indexed by the decision's ``time`` and ``ticker``."""
        return inspection.features(self.run)

    def model(self, name: str, ticker: str | None = None, at: When | None = None) -> Any:
        """The estimator that made a forecast, fitted again from its seed.

        Parameters
        ----------
        name
            The model's name in the study.
        ticker
            Needed where each of several tickers has a model of its own.
        at
            A date; the model is that of the newest forecast by then. By default the newest of all.

        Returns
        -------
        A fitted estimator that takes rows of ``features``. Where the study had to fill in missing values for it, it is
        the last step of a pipeline that does so.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["forest"], n_estimators=10, refit_every=1000, folds=0)
        >>> result = study.run(qb.sample_prices(), workspace=None)
        >>> newest = result.model("forest").predict(result.features.tail(1))
        >>> bool(newest[0] == result.predictions["forecast"].iloc[-1])
        True
        """
        return inspection.refit(self.run, name, ticker, at).estimator

    def explain(self, name: str, ticker: str | None = None, at: When | None = None) -> pd.Series:
        """How much each feature added to one forecast.

        Parameters
        ----------
        name, ticker, at
            As in ``model``. The ticker is needed wherever there are several.

        Returns
        -------
        Shapley values by feature, sampled over 500 training rows, and ``baseline``, the mean forecast for those rows.
        They sum to the forecast.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["linear"], lags=2, folds=0).run(qb.sample_prices(), workspace=None)
        >>> result.explain("linear", at="2010-06-01").index.tolist()
        ['lag_1', 'lag_2', 'baseline']
        """
        return inspection.refit(self.run, name, ticker, at, of_one_ticker=True).explain()

    def partial_dependence(
        self, name: str, feature: str, ticker: str | None = None, at: When | None = None, *, points: int = 20
    ) -> pd.Series:
        """How a model's forecast moves with one feature, the others staying as they were in training.

        Parameters
        ----------
        name, ticker, at
            As in ``model``.
        feature
            A column of ``features``.
        points
            How many of the feature's quantiles to try.

        Returns
        -------
        The mean forecast, indexed by the feature's value.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["linear"], folds=0).run(qb.sample_prices(), workspace=None)
        >>> len(result.partial_dependence("linear", "lag_1", points=5))
        5
        """
        return inspection.refit(self.run, name, ticker, at).partial_dependence(feature, max(points, 1))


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
    saved = Saved.open(Path(os.path.expanduser(folder)))
    return Result(saved, saved.evidence, saved.provenance.get("run_id"), saved.stress, counted_at=None)
