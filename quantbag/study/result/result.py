"""``Result``: what a study found, whether it was just run or loaded from a folder."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError
from quantbag.evidence import Evidence, Verdict
from quantbag.evidence.comparison import sharpe_difference
from quantbag.market import Prices
from quantbag.market.prices import When
from quantbag.portfolio import Book, Performance, active, excess_returns
from quantbag.portfolio.costs import Rate
from quantbag.settings import as_list, plain, unknown
from quantbag.storage import user_path
from quantbag.study.backtest import Backtest
from quantbag.study.execution.fitting import FitCount
from quantbag.study.result import cross_section, handovers, inspection, periods
from quantbag.study.result.printout import printout
from quantbag.study.result.provenance import Provenance
from quantbag.study.result.saved import FILE_TYPES, FORMAT, FolderStore
from quantbag.study.result.store import Store
from quantbag.study.result.summary import evidence_to_json
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.study.stress import Stress
from quantbag.workspace.tables import json_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Publisher(Protocol):
    """Turns a result into a report. The report is a layer above, so ``api`` hands this in."""

    def save(self, result: "Result", folder: Path, file_type: str) -> Path: ...

    def notebook_html(self, result: "Result") -> str: ...

    def plot(self, result: "Result", ax: "Axes | None") -> "Axes": ...


def _table(name: str) -> "cached_property[pd.DataFrame]":
    """Make one of the store's tables an attribute."""

    def read(result: "Result") -> pd.DataFrame:
        """One of the result's tables, as ``table`` gives it."""
        return result.store.table(name)

    return cached_property(read)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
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

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> result.verdict.value, result.models
    ('no_edge', ['momentum'])
    """

    store: Store
    """The run or the saved folder that the tables come from.

    :meta private:
    """
    evidence: Evidence
    run_id: int | None = None
    """Its number in the workspace's registry."""
    stress: Stress | None = None
    counted_at: pd.Timestamp | None = field(default_factory=lambda: clock.now())
    """When its trials were counted, in UTC. A result that 0.2.0 saved does not know."""
    publisher: Publisher | None = None
    """Writes the report. Only results that stay inside the library have none.

    :meta private:
    """

    predictions = _table("predictions")
    """``time`` of the decision, ``ticker``, ``model``, ``forecast``, ``baseline`` (the training
    mean) and ``actual`` (NaN until known), in the target's units. ``members_low`` to
    ``members_high`` holds 95% of the members' forecasts: it is their disagreement, not an
    interval for the return.
    """
    curves = _table("curves")
    """Train and test error for each model, fold and ensemble size, beside the
    training mean's.
    """
    folds = _table("folds")
    """A row a fold: the first and last decision times of its training and test rows."""
    importances = _table("importances")
    """``model``, ``method``, ``time`` of the fit, ``feature`` and ``importance``, averaged over
    tickers.

    ``impurity`` and ``splits`` are shares, at each refit. ``permutation`` is the relative rise
    of the test error when the feature is shuffled, in each fold. Where features are correlated,
    ``cluster`` is that rise when a feature's whole cluster is shuffled, and the column
    ``cluster`` names the cluster by its first feature.
    """
    tuning = _table("tuning")
    """``model``, ``ticker``, ``time`` of the fit, ``parameter`` and the ``value`` chosen for
    it.

    The default trees' ``shrinkage`` is here too.
    """
    weights = _table("weights")
    """``time`` of the decision, ``ticker``, ``model`` and ``weight``.

    Where there is no row, a position is held.
    """
    equity = _table("equity")
    """``time``, ``model``, ``equity`` and ``gross_equity`` at each close; the benchmark is
    ``buy_and_hold``.

    ``always_long`` is the equity of the model's comparator.
    """
    trades = _table("trades")
    """``time`` of the fill, ``ticker``, ``model``, ``shares``, ``price`` (both adjusted),
    ``cost``, ``position`` afterwards, the fill's ``reason``, and the order's shares left
    ``unfilled``.
    """
    round_trips = _table("round_trips")
    """Each position from flat to flat, with its ``pnl``, ``exit_reason``, ``largest_gain`` and
    ``largest_loss``.
    """
    trip_summary = _table("trip_summary")
    """A row a model, of its closed round trips: ``win_rate``, ``payoff``, ``profit_factor`` and
    their means.
    """
    execution = _table("execution")
    """A row a model: the ``cost_bps`` that it paid to trade, and how often its orders were
    ``cut``, met a ``locked`` bar or ``expired``, with its ``exits`` and the ``ambiguous`` bars
    among them.
    """
    capacity = _table("capacity")
    """Each model's net return and Sharpe ratio at five sizes of account, with ``cash`` from a
    tenth of its own up.
    """
    coverage = _table("coverage")
    """For each ``column`` of each outside ``table``: the share of the members' bars with a
    value (``coverage``), the ``n_tickers`` that ever have one, and the ``median_age_days`` and
    ``max_age_days`` since it became known.
    """
    unmatched = _table("unmatched")
    """Each ``ticker`` of a ``table``, the universe or the groups that has no prices, with its
    ``rows`` there.
    """
    ic_by_group = _table("ic_by_group")
    """``time``, ``model``, ``group`` and the ``ic`` among that group's tickers, at the study's
    horizon. It is empty for a study with no ``groups``.
    """
    autocorrelation = _table("autocorrelation")
    """``time``, ``model`` and ``autocorrelation``: the rank correlation of a date's forecasts
    with the ones before. The nearer it is to 1, the less the model needs to trade.
    """
    factors = _table("factors")
    """A row for each ``model`` and ``factor``, then for ``alpha`` and ``cash``: the ``beta``,
    its ``t``, and that row's part of the net ``return`` (a year), of the ``pnl`` and of the
    variance (``variance_share``). It is empty for a study with no ``factors``.
    """
    factor_pnl = _table("factor_pnl")
    """``time``, ``model``, ``factor`` and ``pnl``.

    Each time's rows sum to the change of equity.
    """

    def __repr__(self) -> str:
        n_days = self.times[1:].normalize().nunique()
        return printout(self.evidence, self.summary, self.survivorship, n_days)

    def _repr_html_(self) -> str | None:
        return self.publisher.notebook_html(self) if self.publisher else None

    # The verdict and the facts beside it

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
    def diagnosis(self) -> pd.Series:
        """By model, why it is or is not an edge. ``evidence.advice`` says what to try next.

        It is the first that fits of ``too_short``, ``edge``, ``unproven``, ``many_trials``,
        ``costs``, ``untraded`` and ``no_signal``; or None, in a result saved before 0.3.0.
        """
        return self.evidence.diagnosis.copy()

    @property
    def returns(self) -> pd.DataFrame:
        """Time x model: each bar's return, net of costs, as a fraction."""
        equity = self.by_time("equity")[self.models]
        return equity.pct_change(fill_method=None).iloc[1:].fillna(0.0).rename_axis(columns="model")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and the benchmark.

        ``alpha`` and ``beta`` are against the always-long comparator.

        That comparator's own figures are ``always_long_total_return``, ``_cagr``, ``_sharpe`` and
        ``_max_drawdown``.
        """
        return self.store.summary(self.evidence)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and what else a reader of the figures should know."""
        return self.store.notes(self.evidence)

    @property
    def challenges(self) -> pd.DataFrame:
        """Every doubt that was raised about a model, and whether the model came through it.

        Returns
        -------
        A row for each ``challenge`` and ``model`` to which it applies. ``passed`` is False where it
        rules out an edge, and ``doubt`` says what is in doubt. Where the same weights were traded
        again under the doubt, ``alpha``, ``alpha_p_adjusted`` and ``total_return`` are of that
        rerun, and ``worth`` is the total return that it lost.
        """
        return self.evidence.challenges

    @property
    def survivorship(self) -> tuple[str, ...]:
        """A sentence for each sign that the tickers were picked with hindsight.

        No test allows for that.
        """
        return self.store.survivorship

    @property
    def fits(self) -> FitCount:
        """How many fits were ``computed``, and how many ``reused`` from the cache."""
        return self.store.fits

    @property
    def provenance(self) -> Provenance:
        """What reproduces the run: every setting, the data and the versions."""
        return self.store.provenance | {"run_id": self.run_id}

    @property
    def risk_free(self) -> Rate:
        """The study's risk-free rate, as ``performance`` takes it."""
        return self.store.risk_free

    @property
    def performance(self) -> dict[str, Performance]:
        """By model and for the benchmark.

        Alpha and beta here are against the benchmark; the verdict's are not.
        """
        return self.store.performance

    # Tables and periods

    def table(self, name: str) -> pd.DataFrame:
        """Any of the result's tables.

        Parameters
        ----------
        name
            One of those that docs/report.md lists, such as ``"costs"`` or ``"ticker_pnl"``.

        Returns
        -------
        A long table, which is empty where the study has no such figures.
        """
        return self.store.table(name)

    def parts(self, name: str) -> Iterator[pd.DataFrame]:
        """A table in pieces of whole models, for work that need not hold it all.

        :meta private:
        """
        return self.store.parts(name)

    def rows_of(self, table: str, model: str) -> pd.DataFrame:
        """One model's rows of a table.

        :meta private:
        """
        return self.store.rows_of(table, model)

    @property
    def times(self) -> pd.DatetimeIndex:
        """The bars from the first forecast on."""
        return self.store.times

    def by_time(self, column: str, table: str = "equity") -> pd.DataFrame:
        """One column of a table that has a row for each time and model, with the models side by
        side.

        Parameters
        ----------
        column, table
            Their names. The tables of that kind are ``"equity"`` and ``"activity"``.

        Returns
        -------
        Time x model.
        """
        return self.store.by_time(column, table)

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
        A row for each model and the benchmark: return, risk, and ``mse`` and ``r2_oos`` of that
        period's forecasts.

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
        A row for each ``study`` and ``model``, with the figures of ``between``, their ``start`` and
        ``end``, and ``edge`` as it was judged on the study's whole run. The others' rows test their
        ``sharpe_difference`` from a ``rival`` in this result (the model of that name, or else the
        best), with its ``difference_t`` and two-sided ``difference_p``.
        """
        results = (self, *others)
        start, end = periods.shared_span([result.times for result in results])
        tables: dict[str, pd.DataFrame] = {}
        for number, result in enumerate(results, 1):
            name = f"{result.name} ({number})" if result.name in tables else result.name
            edge = result.evidence.returns["edge"]
            tables[name] = result.between(start, end).assign(edge=edge, start=start, end=end)
            if number > 1:
                tables[name] = tables[name].join(self._differences(result, start, end))
        return pd.concat(tables, names=["study", "model"])

    def _differences(self, other: "Result", start: When, end: When) -> pd.DataFrame:
        """Test each of another result's models against its rival here, from start to end."""

        def excess(result: Result, model: str) -> pd.Series:
            returns = excess_returns(result.by_time("equity")[model], result.risk_free)
            return returns.loc[start:end]

        horizon = max(result.provenance["study"]["horizon"] for result in (self, other))
        rows = {}
        for model in other.models:
            rival = model if model in self.models else self.evidence.best
            test = sharpe_difference(excess(other, model), excess(self, rival), horizon)
            rows[model] = {"rival": rival} | test
        return pd.DataFrame.from_dict(rows, orient="index")

    # How the forecasts rank the tickers, before costs and with no allowance for other trials

    def ic(self, horizons: int | Sequence[int] | None = None) -> pd.DataFrame:
        """The information coefficient: on each date, the rank correlation of the forecasts with the
        returns to come.

        Parameters
        ----------
        horizons
            Bars from the decision's fill to the fill that ends the return. By default 1, 5, 10, 21,
            63 and the study's own; a loaded result has only those.

        Returns
        -------
        ``time`` of the decision, ``model``, ``horizon`` and ``ic`` (Spearman's, across tickers).
        """
        self._require_tickers("The IC", 2)
        if horizons is None:
            return self.table("ic")
        counts = [_count("horizons", horizon, 1) for horizon in as_list(horizons) or [None]]
        return self.store.ic(list(dict.fromkeys(counts)))

    def ic_decay(self, horizons: int | Sequence[int] | None = None) -> pd.DataFrame:
        """How the IC changes with the horizon.

        Parameters
        ----------
        horizons
            As in ``ic``.

        Returns
        -------
        A row for each ``model`` and ``horizon``: the mean ``ic``, its ``std`` from date to date,
        the share of dates on which it is ``positive``, and the mean's ``t``, which allows for the
        overlap of long returns.
        """
        return cross_section.ic_decay(self.ic(horizons), self.times)

    def quantiles(self, n: int = cross_section.QUANTILES) -> pd.DataFrame:
        """What the tickers went on to make, in bins of each date's forecasts.

        Parameters
        ----------
        n
            The number of bins. A date with fewer tickers is left out, and tied forecasts stay in
            one bin.

        Returns
        -------
        ``time`` of the decision, ``model``, ``quantile`` (1 is the lowest forecasts) and
        ``return``: the mean return from fill to fill over the study's horizon, whatever the target.
        The lowest forecasts are always in the first bin and the highest in the last, so a signal
        of two values has a spread.
        """
        n = _count("n", n, 2)
        self._require_tickers(f"Sorting into {n} quantiles", n)
        if n == cross_section.QUANTILES and len(self.table("quantiles")):
            return self.table("quantiles")
        return self.store.quantiles(n)

    def quantile_spread(self, n: int = cross_section.QUANTILES) -> pd.DataFrame:
        """The highest quantile's return less the lowest's.

        Parameters
        ----------
        n
            As in ``quantiles``.

        Returns
        -------
        ``time``, ``model`` and ``spread``, on the dates on which both quantiles have a ticker.
        """
        return cross_section.spreads(self.quantiles(n), n)

    def _require_tickers(self, what: str, least: int) -> None:
        count = len(self.provenance["data"]["tickers"])
        if count < least:
            raise StudyError(
                f"{what} takes {least} or more tickers on a date, and the study has {count}. Add "
                "tickers."
            )

    # The inside of the run, which a loaded result lacks

    @property
    def run(self) -> Run:
        """The stages of the run, which a loaded result lacks.

        :meta private:
        """
        return self.store.run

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

    def active_weights(self, model: str | None = None) -> pd.DataFrame:
        """What a model held at each close, less what the benchmark held.

        Parameters
        ----------
        model
            By default the best.

        Returns
        -------
        Time x ticker, in shares of equity. Against a named ``benchmark``, it has the
        tickers that either held, and a loaded result has it too.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["momentum"], benchmark={"NASDAQ": 0.6})
        >>> study.run(qb.sample_prices(), workspace=None).active_weights().columns.tolist()
        ['NASDAQ']
        """
        name = self._named(model)
        rows = self.rows_of("active_weights", name)
        if rows.empty:
            return active.active_weights(self.books[name], self.books[BENCHMARK])
        table = rows.pivot(index="time", columns="ticker", values="weight")
        return table.reindex(self.store.times).fillna(0.0)

    @cached_property
    def features(self) -> pd.DataFrame:
        """What the fitted models saw: a column for each feature, indexed by the decision's ``time``
        and ``ticker``.
        """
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
        A fitted estimator that takes rows of ``features``. Where the study had to fill in missing
        values for it, it is the last step of a pipeline that does so.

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
        Shapley values by feature, sampled over 500 training rows, and ``baseline``, the mean
        forecast for those rows. They sum to the forecast.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["linear"], lags=2, folds=0)
        >>> result = study.run(qb.sample_prices(), workspace=None)
        >>> result.explain("linear", at="2010-06-01").index.tolist()
        ['lag_1', 'lag_2', 'baseline']
        """
        return inspection.refit(self.run, name, ticker, at, of_one_ticker=True).explain()

    def partial_dependence(
        self,
        name: str,
        feature: str,
        ticker: str | None = None,
        at: When | None = None,
        *,
        points: int = 20,
    ) -> pd.Series:
        """How a model's forecast moves with one feature, the others staying as they were in
        training.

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
        """
        return inspection.refit(self.run, name, ticker, at).partial_dependence(
            feature, max(points, 1)
        )

    # Other tools

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's net equity beside buy-and-hold. ``quantbag.report.charts`` has more.

        Parameters
        ----------
        ax
            Where to draw. By default a new figure.

        Returns
        -------
        The matplotlib axes.
        """
        if self.publisher is None:
            raise StudyError("Only a result of a Study's methods or of load_result can be drawn.")
        return self.publisher.plot(self, ax)

    def to_quantstats(self, model: str | None = None) -> dict[str, pd.Series]:
        """Hand a model to quantstats, as in ``qs.reports.html(**result.to_quantstats())``.

        Parameters
        ----------
        model
            By default the best.

        Returns
        -------
        Its net ``returns`` by day, and those of the ``benchmark``.
        """
        equity = self.by_time("equity")
        return {
            "returns": handovers.daily_returns(equity[self._named(model)]),
            "benchmark": handovers.daily_returns(equity[BENCHMARK]),
        }

    def to_pyfolio(self, model: str | None = None) -> dict[str, pd.Series | pd.DataFrame]:
        """Hand a model to pyfolio, as in ``pf.create_full_tear_sheet(**result.to_pyfolio())``.

        Parameters
        ----------
        model
            By default the best.

        Returns
        -------
        ``returns``, ``positions``, ``transactions`` and ``benchmark_rets``.
        """
        return handovers.for_pyfolio(self.run, self._named(model))

    def to_alphalens(
        self,
        model: str | None = None,
        horizons: int | Sequence[int] = (1, 5, 10),
        quantiles: int = cross_section.QUANTILES,
    ) -> pd.DataFrame:
        """Hand forecasts to alphalens, as in ``create_full_tear_sheet(result.to_alphalens())``.

        Parameters
        ----------
        model
            By default the best.
        horizons
            Bars from each decision's fill to the end of its return.
        quantiles
            The number of bins.

        Returns
        -------
        alphalens's ``factor_data``.
        """
        n_bins = _count("quantiles", quantiles, 2)
        self._require_tickers("alphalens", n_bins)
        counts = [_count("horizons", horizon, 1) for horizon in as_list(horizons) or [None]]
        return handovers.for_alphalens(self.run, self._named(model), counts, n_bins)

    def _named(self, model: str | None) -> str:
        if model is not None and model not in self.models:
            raise StudyError(unknown("model", model, self.models))
        return model or self.evidence.best

    # Saving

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
        file_type = self.store.save_as if format is None else plain(format)
        if file_type not in FILE_TYPES:
            raise StudyError(unknown("format", format, FILE_TYPES))
        if self.publisher is None:
            raise StudyError("Only a result of a Study's methods or of load_result can be saved.")
        return self.publisher.save(self, user_path(folder), file_type)

    def to_dict(self) -> dict[str, Any]:
        """The content of ``summary.json``.

        Returns
        -------
        Plain values; an undefined figure is None. docs/report.md lists the keys.
        """
        models = dict(zip(self.summary.index, json_rows(self.summary), strict=True))
        benchmark = models.pop(BENCHMARK)
        facts = {
            "format": FORMAT,
            "tables": self.store.save_as,
            "name": self.name,
            **evidence_to_json(self.evidence),
            "survivorship": list(self.survivorship),
            "fits": asdict(self.fits),
            "notes": list(self.notes),
            "provenance": self.provenance,
            "models": models,
            "benchmark": {name: value for name, value in benchmark.items() if value is not None},
        }
        if self.stress:
            facts["stress"] = self.stress.to_dict()
        return facts


def open_result(folder: Path, publisher: Publisher | None = None) -> Result:
    """Open a saved result. Its tables are read, and checked, as they are asked for."""
    store = FolderStore(folder)
    run_id = store.provenance.get("run_id")
    return Result(store, store.evidence, run_id, store.stress, store.counted_at, publisher)


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise StudyError(f"{name} = {value!r}: it should be a whole number, {least} or more.")
    return int(value)
