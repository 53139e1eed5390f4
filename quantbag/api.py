"""``Study``: the settings, and the four ways to run them."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import study
from quantbag.errors import QuantbagError, StudyError, refusing_exits
from quantbag.live import status
from quantbag.live.update import Update, take_step
from quantbag.storage import named, user_path, workspace_root
from quantbag.study import Result

log = logging.getLogger(__name__)

Workspace = str | os.PathLike[str] | None
"""A folder; the default is ``QUANTBAG_WORKSPACE``, else the current one. With None, nothing is written."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """The variants of a study, each judged against all the others."""

    choices: list[dict[str, Any]]
    results: list[Result]

    def __repr__(self) -> str:
        return f"{self.best.evidence.sentence}\n{self.summary.to_string(float_format='{:.4g}'.format)}"

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each variant and model, with that model's ``verdict``. ``variant`` is its place in ``results``."""
        rows = [
            {"variant": number, **choice, "model": model, **figures, "verdict": _verdict_on(model, result)}
            for number, (choice, result) in enumerate(zip(self.choices, self.results, strict=True))
            for model, figures in result.summary.drop(study.BENCHMARK)[list(study.HEADLINE)].to_dict("index").items()
        ]
        return pd.DataFrame(rows)

    @property
    def best(self) -> Result:
        """The variant with the strongest evidence of an edge."""
        return min(
            self.results, key=lambda each: (each.verdict != "edge", each.evidence.returns["alpha_p"].fillna(1).min())
        )


def _verdict_on(model: str, result: Result) -> str:
    if result.verdict == "edge" and not result.evidence.returns.loc[model, "edge"]:
        return "no_edge"
    return result.verdict.value


class Study(study.Spec):
    """The settings of a study, all optional keywords; docs/study-file.md lists them.

    In its methods, ``prices`` is a ``Prices`` or whatever ``load_prices`` takes, and defaults to the study's own files
    or tickers. ``progress`` is called with the number of steps done and the number in all.
    """

    def run(self, prices: Any = None, *, workspace: Workspace = "", progress: study.Progress | None = None) -> Result:
        """Walk forward, trade, judge, and record the run in the workspace."""
        root = _root(workspace)
        run = study.run_study(self, study.find_market_data(self, prices, root), root, progress)
        return study.conclude([run], root)[0]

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
        """Run the study, then rerun it with other seeds, shifted refit dates, a delay, higher costs and shuffled bars.

        With ``paths``, it is also traded along five paths of combinatorial purged cross-validation.
        The reruns are in the result's ``stress``, and are not trials.
        """
        result = self.run(prices, workspace=workspace)
        counts = {"seeds": seeds, "shifts": shifts, "shuffles": shuffles}
        return replace(
            result, stress=study.run_stress(result.run, _root(workspace), **counts, paths=paths, progress=progress)
        )

    def sweep(
        self,
        prices: Any = None,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        workspace: Workspace = "",
        progress: study.Progress | None = None,
        **lists: Sequence[Any],
    ) -> Sweep:
        """Run every combination of the listed settings, as in ``sweep(prices, lags=[3, 5], horizon=[1, 5])``.

        Each model of each variant is a trial.
        """
        root = _root(workspace)
        choices, specs = zip(*study.variants(self, {**(grid or {}), **lists}), strict=True)
        runs = []
        for spec in specs:
            runs.append(study.run_study(spec, study.find_market_data(spec, prices, root), root))
            if progress:
                progress(len(runs), len(specs))
        return Sweep(list(choices), study.conclude(runs, root))

    def update(
        self,
        prices: Any = None,
        *,
        workspace: str | os.PathLike[str] = "",
        out: str | os.PathLike[str] | None = None,
        progress: study.Progress | None = None,
    ) -> Update:
        """The scheduled step: run on the newest prices, publish the newest decision, and keep the report current.

        The report goes to ``out``, by default the workspace's ``reports/NAME``. docs/scheduling.md gives the rules.
        """
        if (root := _root(workspace)) is None:
            raise StudyError("update() keeps its signal log in a workspace. Name a folder, or use run().")
        folder = user_path(out) if out else named(root / "reports", self.name)
        with status.step_lock(root, self.name):
            try:
                with refusing_exits():
                    step, overdue = take_step(self, prices, root, folder / status.REPORT, progress)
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
        return step


def list_report(root: Path, name: str, folder: Path, content: Any = None) -> None:
    """Have ``reports/index.html`` show the report of ``name`` just saved in ``folder``."""
    with _keeping_index(root):
        status.note_success(root, name, folder, content)


def list_failure(root: Path, name: str, error: Exception) -> None:
    """Have ``reports/index.html`` show that the last step of ``name`` failed."""
    with _keeping_index(root):
        status.note_failure(root, name, error)


@contextmanager
def _keeping_index(root: Path) -> Iterator[None]:
    """The index is a convenience, so a fault in writing it hides neither a result nor another error."""
    from quantbag import report

    try:
        yield
    except QuantbagError as error:
        log.warning("The index of reports is out of date. %s", error)
    else:
        report.refresh_index(root)


def _root(workspace: Workspace) -> Path | None:
    return None if workspace is None else workspace_root(workspace)
