"""``Study`` and ``Result``: the pipeline joined to its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from quantbag import study
from quantbag.storage import workspace_root

Workspace = str | os.PathLike[str] | None
"""A folder; the default is ``QUANTBAG_WORKSPACE``, else the current one. With None, nothing is written."""


class Result(study.Findings):
    """What a study found. ``print`` it for the verdict and the table."""

    @classmethod
    def of(cls, findings: study.Findings) -> Self:
        return cls(**{field.name: getattr(findings, field.name) for field in fields(findings)})

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report, the tables and the charts into ``folder``, and return the report's path."""
        from quantbag import report

        return report.save(self, Path(folder).expanduser())

    def _repr_html_(self) -> str:
        from quantbag import report

        return report.notebook_html(self)


@dataclass(frozen=True, eq=False)
class Sweep:
    """The variants of a study, each judged against all the others."""

    choices: list[dict[str, Any]]
    results: list[Result]

    def __repr__(self) -> str:
        return f"{self.best.evidence.sentence}\n{self.summary.to_string(float_format='{:.4g}'.format)}"

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each variant and model. ``variant`` is its place in ``results``."""
        rows = [
            {"variant": number, **choice, "model": model, **figures, "verdict": result.verdict.value}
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


class Study(study.Spec):
    """The settings of a study, all optional keywords; docs/study-file.md lists them.

    In its methods, ``prices`` is a ``Prices`` or whatever ``load_prices`` takes, and defaults to the study's own files
    or tickers. ``progress`` is called with the number of steps done and the number in all.
    """

    def run(self, prices: Any = None, *, workspace: Workspace = "", progress: study.Progress | None = None) -> Result:
        """Walk forward, trade, judge, and record the run in the workspace."""
        root = _root(workspace)
        backtest = study.run_backtest(self, study.find_universe(self, prices, root), root, progress)
        return Result.of(study.conclude([backtest], root)[0])

    def stress(
        self,
        prices: Any = None,
        *,
        seeds: int = 4,
        shifts: int = 3,
        shuffles: int = 39,
        workspace: Workspace = "",
        progress: study.Progress | None = None,
    ) -> Result:
        """Run the study, then rerun it with other seeds, shifted refit dates, a delay, higher costs and shuffled bars.

        The reruns are in the result's ``stress``, and are not trials.
        """
        result = self.run(prices, workspace=workspace)
        counts = {"seeds": seeds, "shifts": shifts, "shuffles": shuffles}
        return replace(result, stress=study.run_stress(result.backtest, _root(workspace), **counts, progress=progress))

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
        backtests = []
        for spec in specs:
            backtests.append(study.run_backtest(spec, study.find_universe(spec, prices, root), root))
            if progress:
                progress(len(backtests), len(specs))
        return Sweep(list(choices), [Result.of(findings) for findings in study.conclude(backtests, root)])


def _root(workspace: Workspace) -> Path | None:
    return None if workspace is None else workspace_root(workspace)
