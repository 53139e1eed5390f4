"""From runs to results: each is recorded, then challenged, and judged in the light of every other
trial and look.
"""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from quantbag import evidence
from quantbag.evidence import Look, Trial
from quantbag.study.challenges import raise_doubts
from quantbag.study.result.result import Result
from quantbag.study.result.store import RunStore
from quantbag.study.result.summary import HEADLINE
from quantbag.study.run import Run, versions
from quantbag.workspace.registry import Recorded, Registry

SCORED = ["time", "model", "forecast", "baseline", "actual"]


def conclude(
    runs: Sequence[Run], root: Path | None, *, once: bool = False, look: bool = True
) -> list[Result]:
    """Record the runs as one look, then judge each against them all and every other trial in the
    workspace.

    With ``once``, a run that repeats a recorded one exactly is not recorded again. ``look`` is
    False where the caller will show an earlier verdict in place of this one: it then spends none of
    the 5%, and is not stored.
    """
    if root is None:
        return _among_themselves(runs)
    registry = Registry(root)
    within = None
    recorded = []
    for run in runs:
        recorded.append(record := _record(registry, run, once, look, within))
        within = record.look.number if record.opened else within
    # Each earlier run asks for the other trials again, so that it allows for the runs recorded
    # after it.
    recorded[:-1] = [registry.recorded(record.run_id) for record in recorded[:-1]]
    results = [
        _assess(run, record.others, record.n_trials, record.look, record.run_id)
        for run, record in zip(runs, recorded, strict=True)
    ]
    for result, record in zip(results, recorded, strict=True):
        summary = result.to_dict()
        shown = [key for key in HEADLINE if look or key != "alpha_p_adjusted"]
        figures = {
            model: {key: row[key] for key in shown} for model, row in summary["models"].items()
        }
        verdict = {
            key: summary[key]
            for key in (("verdict", "sentence", "trials", "look") if look else ("trials",))
        }
        if (
            look or not registry.run(record.run_id)["summary"]
        ):  # A repeat of a record's first step keeps its verdict.
            registry.conclude(record.run_id, verdict | {"figures": figures})
    return results


def _among_themselves(runs: Sequence[Run]) -> list[Result]:
    """With no workspace, the runs are the first look and all the trials."""
    owns = [
        {
            (run.identities[model], each.digest()): each
            for model, each in run.backtest.trials.items()
        }
        for run in runs
    ]
    trials = {key: trial for own in owns for key, trial in own.items()}
    return [
        _assess(
            run, [trial for key, trial in trials.items() if key not in own], len(trials), Look()
        )
        for run, own in zip(runs, owns, strict=True)
    ]


def _record(registry: Registry, run: Run, once: bool, look: bool, within: int | None) -> Recorded:
    settings = run.spec.model_dump(
        mode="json", exclude={"jobs", "scheduler", "cache_mb", "memory_gb", "save_as"}
    )
    return registry.record(
        name=run.spec.name,
        spec=settings | {"tickers": run.prices.tickers},
        fingerprint=run.market.fingerprint,
        versions=versions(),
        identities=run.identities,
        trials=run.backtest.trials,
        market=run.prices.close.pct_change(fill_method=None).mean(axis=1).fillna(0),
        once=once,
        look=look,
        within=within,
    )


def _assess(
    run: Run, others: Sequence[Trial], n_trials: int, look: Look, run_id: int | None = None
) -> Result:
    predictions = run.backtest.predictions
    found = evidence.assess(
        pd.concat(each.table(model)[SCORED] for model, each in predictions.items()),
        run.backtest.trials,
        others,
        horizon=max(each.labels.horizon for each in predictions.values()),
        probabilities=any(each.labels.probabilities for each in predictions.values()),
        n_trials=n_trials,
        look=look,
        doubts=raise_doubts(run),
    )
    return Result(RunStore(run), found, run_id)
