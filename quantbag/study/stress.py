"""Reruns that show how much of a result is the seed, the refit dates, the fill or chance.

None of them is a trial.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag import evidence, portfolio
from quantbag.errors import StudyError
from quantbag.market import MarketData
from quantbag.market.shuffle import shuffle_bars
from quantbag.study.backtest import Backtest
from quantbag.study.execution.fitting import Progress
from quantbag.study.forecasting import make_walk
from quantbag.study.paths import N_PATHS, has_paths, path_backtests
from quantbag.study.run import Run, run_study
from quantbag.workspace.tables import json_rows

COST_MULTIPLES = (2, 4)
FIGURES = ("total_return", "cagr", "sharpe", "max_drawdown")
PATH_COLUMNS = ("path", "model", *FIGURES, "alpha", "alpha_t")


@dataclass(frozen=True, eq=False)
class Stress:
    """The reruns of ``Study.stress``, as ``result.stress`` holds them.

    Attributes
    ----------
    saved_p_value
        ``p_value``, for a loaded result that lacks its shuffles.

    Examples
    --------
    >>> import quantbag as qb
    >>> study = qb.Study(models=["momentum"])
    >>> stress = study.stress(qb.sample_prices(), shuffles=0, workspace=None).stress
    >>> "costs" in stress.variants["test"].values
    True
    """

    variants: pd.DataFrame
    """A row for each rerun and model: its ``test``, its ``variant`` and its figures."""
    shuffled: pd.DataFrame
    """Shuffle x model: the t of net alpha when the whole study is run on shuffled bars."""
    saved_p_value: float | None = None
    paths: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=PATH_COLUMNS))
    """A row for each ``path`` of combinatorial purged cross-validation and each model."""

    @property
    def observed(self) -> pd.Series:
        """By model, the t-statistic of net alpha on the real prices."""
        return self.variants[self.variants["test"] == "base"].set_index("model")["alpha_t"]

    @property
    def p_value(self) -> float:
        """How often the best model on shuffled prices matches the best on the real ones.

        It is NaN with no shuffles.

        References
        ----------
        Phipson and Smyth (2010), "Permutation p-values should never be zero".
        """
        if self.saved_p_value is not None:
            return self.saved_p_value
        best = self.shuffled.fillna(0).max(axis=1)
        if not len(best):
            return np.nan
        n_as_good = (best >= self.observed.fillna(0).max()).sum()
        return float(1 + n_as_good) / (1 + len(best))

    @property
    def spread(self) -> pd.DataFrame:
        """By model and test: the least and greatest total return and Sharpe."""
        reruns = self.variants
        if len(self.paths):
            reruns = pd.concat([reruns, self.paths.assign(test="paths")])
        by_test = reruns.groupby(["model", "test"], sort=False)
        table = by_test[["total_return", "sharpe"]].agg(["min", "max"])
        table.columns = ["_".join(names) for names in table.columns]
        return table.loc[self.observed.index]

    def to_dict(self) -> dict[str, Any]:
        """What ``summary.json`` holds under ``stress``.

        :meta private:
        """
        p_value = None if np.isnan(self.p_value) else self.p_value
        tables = {
            "variants": json_rows(self.variants),
            "shuffled": json_rows(self.shuffled),
            "paths": json_rows(self.paths),
        }
        return {"p_value": p_value, "shuffles": len(self.shuffled)} | tables

    @classmethod
    def from_dict(cls, facts: dict[str, Any]) -> Self:
        """Rebuild it from ``summary.json``, which may have only the p-value of its shuffles.

        :meta private:
        """
        as_floats = dict.fromkeys(PATH_COLUMNS[2:], float)
        return cls(
            variants=pd.DataFrame(facts["variants"]).astype(as_floats),
            shuffled=pd.DataFrame(facts.get("shuffled", []), dtype=float),
            saved_p_value=facts["p_value"],
            paths=pd.DataFrame(facts.get("paths", []), columns=PATH_COLUMNS).astype(as_floats),
        )


def run_stress(
    run: Run,
    root: Path | None,
    *,
    seeds: int,
    shifts: int,
    shuffles: int,
    paths: bool,
    progress: Progress | None,
) -> Stress:
    """Rerun a study in each way, and gather the figures."""
    if min(seeds, shifts, shuffles) < 0:
        raise StudyError(
            f"seeds = {seeds}, shifts = {shifts} and shuffles = {shuffles} are counts: give 0 or "
            "more."
        )
    if not run.forecasting.learners:
        seeds = 0
    reruns = _reruns(run, root, seeds, shifts, shuffles)
    total = 2 + len(COST_MULTIPLES) + seeds + len(_shifts(run, shifts)) + shuffles
    if paths and has_paths(run):
        numbered = enumerate(path_backtests(run, root), 1)
        reruns = chain(reruns, (("paths", number, backtest) for number, backtest in numbered))
        total += N_PATHS
    variant_rows = []
    path_rows = []
    shuffled = []
    for done, (test, variant, rerun) in enumerate(reruns, 1):
        alphas = evidence.judge(rerun.trials).returns
        if test == "shuffle":
            shuffled.append(alphas["alpha_t"].to_dict())
        elif test == "paths":
            path_rows += [{"path": variant} | row for row in _figures(rerun, alphas)]
        else:
            label = {"test": test, "variant": variant}
            variant_rows += [label | row for row in _figures(rerun, alphas)]
        if progress:
            progress(done, total)
    return Stress(
        variants=pd.DataFrame(variant_rows),
        shuffled=pd.DataFrame(shuffled, columns=list(run.backtest.books), dtype=float),
        paths=pd.DataFrame(path_rows, columns=PATH_COLUMNS),
    )


def _figures(rerun: Backtest, alphas: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """A row of figures for each model of a rerun."""
    for model, curves in rerun.curves.items():
        performance = portfolio.performance(curves["equity"], risk_free=rerun.costs.risk_free)
        row = {"model": model} | {key: getattr(performance, key) for key in FIGURES}
        yield row | alphas.loc[model, ["alpha", "alpha_t"]].to_dict()


def _shifts(run: Run, count: int) -> list[int]:
    """Bars by which to move every refit, spread over one block.

    A hold-out or a formula has no refits to move.
    """
    if run.spec.holdout or not run.forecasting.learners:
        return []
    room = (len(run.market.traded) - make_walk(run.spec, run.market.traded).first) // 2
    block = min(run.spec.refit_every, room)
    shifts = {block * step // (count + 1) for step in range(1, count + 1)}
    return sorted(shifts - {0})


def _reruns(
    run: Run, root: Path | None, seeds: int, shifts: int, shuffles: int
) -> Iterator[tuple[str, str | int, Backtest]]:
    """Yield each rerun's test, variant and backtest. Each is made only when it is asked for."""
    spec = run.spec.replace(folds=0)
    base = run.backtest

    def refitted(
        market: MarketData = run.market, cache: Path | None = root, **changes: Any
    ) -> Backtest:
        return run_study(spec.replace(**changes), market, cache).backtest

    yield "base", "as run", base
    for seed in range(spec.seed + 1, spec.seed + 1 + seeds):
        yield "seed", f"seed {seed}", refitted(seed=seed)
    for bars in _shifts(run, shifts):
        yield "refit dates", f"{bars} bars later", refitted(min_train=spec.min_train + bars)
    yield "delay", "1 more bar", replace(base, delay_bars=1)
    for multiple in COST_MULTIPLES:
        yield "costs", f"x{multiple}", replace(base, cost_multiple=multiple)
    # Shuffling the first training window apart from the rest keeps the tested span's drift and
    # volatility.
    first_forecast = base.index[0]
    # A doubt belongs to its date, and cannot follow its move to another.
    without_doubts = run.market.loaded.without_doubts()
    for number in range(shuffles):
        random = np.random.default_rng([spec.seed, number])
        loaded = shuffle_bars(without_doubts, random, first_forecast)
        market = replace(run.market, loaded=loaded, traded=loaded.select(run.prices.tickers))
        yield "shuffle", str(number), refitted(market, cache=None)
