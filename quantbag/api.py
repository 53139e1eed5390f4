"""``Study``: the settings, and the ways to run them."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from quantbag import study
from quantbag.errors import QuantbagError, StudyError, refusing_exits
from quantbag.live import status
from quantbag.results import with_report
from quantbag.storage import named, user_path, workspace_root
from quantbag.study import Result

if TYPE_CHECKING:
    from quantbag.live.update import Update

log = logging.getLogger(__name__)

Workspace = str | os.PathLike[str] | None
"""A folder; by default ``QUANTBAG_WORKSPACE``, else the current one.

With None, nothing is written.
"""
PRINTED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Sweep:
    """The variants of a study, each judged against all the others.

    ``Study.sweep`` makes one.

    Attributes
    ----------
    choices
        Each variant's values of the settings that were swept.
    results
        Each variant's ``Result``, in the same order. One is built when it is asked for.

    Examples
    --------
    >>> import quantbag as qb
    >>> study = qb.Study(models=["momentum"])
    >>> sweep = study.sweep(qb.sample_prices(), horizon=[1, 5], workspace=None)
    >>> sweep.summary["horizon"].tolist(), sweep.best.evidence.trials
    ([1, 5], 2)
    """

    choices: list[dict[str, Any]]
    results: study.Batch

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4g}".format, max_rows=PRINTED_ROWS)
        return f"{self.best.evidence.sentence}\n{table}"

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each variant and model, with that model's ``diagnosis`` and ``verdict``.

        ``variant`` is its place in ``results``.
        """
        shown = (*study.HEADLINE, "diagnosis", "verdict")
        rows = []
        for number, standing in enumerate(self.results.standings):
            for model, figures in standing.rows.items():
                row = {"variant": number, **self.choices[number], "model": model}
                rows.append(row | {name: figures[name] for name in shown})
        return pd.DataFrame(rows)

    @property
    def best(self) -> Result:
        """The variant with the strongest evidence of an edge."""
        weakness = [standing.weakness for standing in self.results.standings]
        return self.results[weakness.index(min(weakness))]


class Study(study.Spec):
    """What to learn from which prices, how to trade it, and what that costs.

    Every setting is an optional keyword.

    A study file has the same keys; docs/study-file.md explains them.

    Parameters
    ----------
    {fields}

    Examples
    --------
    >>> import quantbag as qb
    >>> study = qb.Study(models=["forest"], n_estimators=20, refit_every=1000, folds=0)
    >>> study.run(qb.sample_prices(), workspace=None).verdict.value
    'no_edge'
    """

    def run(
        self,
        prices: Any = None,
        *,
        workspace: Workspace = "",
        progress: study.Progress | None = None,
    ) -> Result:
        """Walk forward, trade, judge, and record the run in the workspace.

        Parameters
        ----------
        prices
            ``Prices``, or whatever ``load_prices`` takes. By default the study's own files or
            tickers.
        workspace
            The folder that counts the trials and caches the fits: by default
            ``QUANTBAG_WORKSPACE``, else the current one. With None nothing is written, and no
            earlier trial or seal is allowed for. Sealed bars are left out.
        progress
            Called with the number of steps done and the number in all.

        Returns
        -------
        The ``Result``. Its report is written only by ``save``.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.summary.index.tolist()
        ['momentum', 'buy_and_hold']
        """
        root = _root(workspace)
        run = study.run_study(self, study.find_market_data(self, prices, root), root, progress)
        result = study.conclude(run, root)
        _list_tries(root)
        return with_report(result)

    def confirm(
        self,
        prices: Any = None,
        *,
        workspace: str | os.PathLike[str] = "",
        progress: study.Progress | None = None,
    ) -> Result:
        """Walk forward through the workspace's sealed bars, and judge the study on them alone.

        The first confirmation needs only what a first try needs, however much was explored before
        the seal. Each later one needs more.

        Parameters
        ----------
        prices, progress
            As in ``run``. The prices include the bars before the seal, to train on.
        workspace
            As in ``run``, but never None: it holds the seal.

        Returns
        -------
        A ``Result`` whose books start on the first sealed bar.

        Examples
        --------
        >>> import quantbag as qb
        >>> _ = qb.seal("2014-01-01")
        >>> qb.Study(models=["momentum"]).confirm(qb.sample_prices()).evidence.confirms_from
        '2014-01-01'
        """
        root = _root(workspace)
        if root is None:
            raise StudyError("confirm() needs the workspace that holds the seal. Name its folder.")
        result = study.confirm(self, prices, root, progress)
        _list_tries(root)
        return with_report(result)

    def stress(
        self,
        prices: Any = None,
        *,
        seeds: int = 4,
        shifts: int = 3,
        shuffles: int = 39,
        paths: bool = True,
        workspace: Workspace = "",
        progress: study.Progress | None = None,
    ) -> Result:
        """Run the study, then rerun it with other seeds, refit dates, delays, costs and orders of
        bars.

        Parameters
        ----------
        prices, workspace, progress
            As in ``run``.
        seeds, shifts, shuffles
            The number of reruns of each kind. Each costs about one run, and it takes 19 shuffles
            for a p of 0.05.
        paths
            Also trade five paths of combinatorial purged cross-validation.

        Returns
        -------
        The run's ``Result``, with the reruns in its ``stress``. They are not trials.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["momentum"])
        >>> result = study.stress(qb.sample_prices(), shuffles=2, workspace=None)
        >>> result.stress.shuffled.shape
        (2, 1)
        """
        result = self.run(prices, workspace=workspace)
        counts = {"seeds": seeds, "shifts": shifts, "shuffles": shuffles}
        stress = study.run_stress(
            result.run, _root(workspace), **counts, paths=paths, progress=progress
        )
        return replace(result, stress=stress)

    def sweep(
        self,
        prices: Any = None,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        workspace: Workspace = "",
        progress: study.Progress | None = None,
        **lists: Sequence[Any],
    ) -> Sweep:
        """Run every combination of the listed settings.

        Each model of each variant is a trial, and all are one look.

        Parameters
        ----------
        prices, workspace, progress
            As in ``run``.
        grid
            The values to try, by setting: ``{"costs.trade_bps": [2, 5]}``.
        **lists
            The same as keywords, with two underscores for a dot: ``costs__trade_bps=[2, 5]``.

        Returns
        -------
        A ``Sweep`` of up to 10,000 variants.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["momentum"])
        >>> grid = {"positions.rule": ["default", "long_only"]}
        >>> len(study.sweep(qb.sample_prices(), grid, workspace=None).results)
        2
        """
        root = _root(workspace)
        variants = study.variants(self, {**(grid or {}), **lists})
        batch = study.Batch(variants, prices, root, progress, with_report)
        _list_tries(root)
        return Sweep([variant.choice for variant in variants], batch)

    def update(
        self,
        prices: Any = None,
        *,
        fills: Any = None,
        capital: float | None = None,
        holdings: Any = None,
        workspace: str | os.PathLike[str] = "",
        out: str | os.PathLike[str] | None = None,
        progress: study.Progress | None = None,
        **order_rules: Any,
    ) -> "Update":
        """Take the scheduled step: run on the newest prices, publish the decision, renew the
        report.

        It shows any sealed bars, so it counts as a confirmation.

        Parameters
        ----------
        prices, progress
            As in ``run``.
        fills
            The broker's executions, as a file or a table. They are kept in the log, and give the
            account's holdings and value. Fills that are already there are passed over.
        capital, holdings
            The account's value and its shares, as in ``Update.orders``, in place of what the fills
            give.
        workspace
            As in ``run``, but never None: it holds the log of signals.
        out
            The report's folder; by default the workspace's ``reports/NAME``. ``orders.csv`` is
            written there.
        **order_rules
            ``band``, ``cash_buffer``, ``min_trade``, ``lot`` and ``model``. docs/account.md
            explains them.

        Returns
        -------
        An ``Update``, with the targets for the next fill. docs/forward-record.md gives the rules.

        Examples
        --------
        >>> import quantbag as qb
        >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
        >>> step.signals[["ticker", "weight"]].values.tolist()
        [['NASDAQ', 1.0]]
        """
        from quantbag.live.trading import Stated
        from quantbag.live.update import take_step

        root = _root(workspace)
        if root is None:
            raise StudyError(
                "update() keeps its signal log in a workspace. Name a folder, or use run()."
            )
        folder = user_path(out) if out else named(root / "reports", self.name)
        with status.step_lock(root, self.name):
            try:
                with refusing_exits():
                    stated = Stated.read(self, capital, holdings, fills, **order_rules)
                    page = folder / status.REPORT
                    step, overdue = take_step(self, prices, stated, root, page, progress)
                content = [step.result.to_dict(), step.forward.to_dict(), len(step.forward.signals)]
                if not status.is_saved(root, self.name, folder, content):
                    from quantbag import report

                    report.save(step.result, folder, forward=step.forward, root=root)
                list_report(root, self.name, folder, content)
                if overdue:
                    raise overdue
            except Exception as error:
                list_failure(root, self.name, error)
                raise
        return replace(step, result=with_report(step.result))


def _list_tries(root: Path | None) -> None:
    """Have ``reports/index.html`` show runs that are not saved, once the workspace has an index."""
    if root and (root / "reports" / "index.html").exists():
        from quantbag import report

        report.refresh_index(root)


def list_report(root: Path, name: str, folder: Path, content: Any = None) -> None:
    """Have ``reports/index.html`` show the report of ``name`` just saved in ``folder``."""
    with _keeping_index(root):
        status.note_success(root, name, folder, content)


def list_failure(root: Path, name: str, error: Exception) -> None:
    """Have ``reports/index.html`` and the last report of ``name`` show that its step failed."""
    from quantbag import report

    with _keeping_index(root):
        status.note_failure(root, name, error)
    last = status.status_of(root, name)
    if last and last.folder:
        with suppress(QuantbagError, OSError):  # A fault here must not hide the step's own.
            report.mark_failed(root / last.folder / status.REPORT, last.status)


@contextmanager
def _keeping_index(root: Path) -> Iterator[None]:
    """Refresh the index afterwards. A fault in that hides neither a result nor another error."""
    from quantbag import report

    try:
        yield
    except QuantbagError as error:
        log.warning("The index of reports is out of date. %s", error)
    else:
        report.refresh_index(root)


def _root(workspace: Workspace) -> Path | None:
    return None if workspace is None else workspace_root(workspace)
