"""From runs to results: each is recorded, challenged, and judged beside every other trial."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag import evidence
from quantbag.evidence import Look, Trial
from quantbag.study import tries
from quantbag.study.challenges import raise_doubts
from quantbag.study.profiles import against_rivals, profile_of
from quantbag.study.result.result import Result
from quantbag.study.result.store import RunStore
from quantbag.study.result.summary import HEADLINE
from quantbag.study.run import Run, versions
from quantbag.workspace.registry import Recorded, Registry
from quantbag.workspace.tables import json_rows

SCORED = ["time", "model", "forecast", "baseline", "actual"]
STORED_FIGURES = list(dict.fromkeys([*HEADLINE, *tries.FIGURES]))
TELL_THE_VERDICT = ["alpha_p_adjusted", "alpha_t", "t_needed"]
HOW_IT_RUNS = {"jobs", "scheduler", "cache_mb", "memory_gb", "save_as"}


def conclude(
    runs: Sequence[Run],
    root: Path | None,
    *,
    once: bool = False,
    look: bool = True,
    confirms_from: str | None = None,
    preface: str = "",
) -> list[Result]:
    """Record the runs as one look, then judge each against every trial in the workspace.

    With ``once``, a run that repeats a recorded one exactly is not recorded again. ``look`` is
    False where the caller will show an earlier verdict in place of this one: it then spends none of
    the 5%, and is not stored. A confirmation gives the date that it ``confirms_from``. The
    ``preface`` is a sentence to come before the verdict.
    """
    if root is None:
        return _among_themselves(runs)
    registry = Registry(root)
    within = None
    records = []
    for run in runs:
        options = {"once": once, "look": look, "within": within, "confirms_from": confirms_from}
        records.append(record_run(registry, run, run.backtest.trials, **options))
        if records[-1].opened:
            within = records[-1].look.number
    # Each earlier run asks for the other trials again, to allow for the runs recorded after it.
    records[:-1] = [registry.recorded(record.run_id) for record in records[:-1]]
    results = []
    for run, record in zip(runs, records, strict=True):
        result = _assess(run, record.others, record.n_trials, record.look, record.run_id, preface)
        # A repeat of a forward record's first step keeps its verdict.
        if look or not registry.run(record.run_id)["summary"]:
            registry.conclude(record.run_id, _stored_summary(result, with_verdict=look))
        results.append(result)
    return results


def record_run(
    registry: Registry, run: Run, trials: Mapping[str, Trial], **options: Any
) -> Recorded:
    """Record a run with these ``trials``. The options are those of ``Registry.record``."""
    settings = run.spec.model_dump(mode="json", exclude=HOW_IT_RUNS)
    return registry.record(
        name=run.spec.name,
        spec=settings | {"tickers": run.prices.tickers},
        fingerprint=run.market.fingerprint,
        versions=versions(),
        identities=run.identities,
        trials=trials,
        market=run.prices.close.pct_change(fill_method=None).mean(axis=1).fillna(0),
        **options,
    )


def _stored_summary(result: Result, with_verdict: bool) -> dict[str, Any]:
    """What the registry keeps of a result."""
    table = result.summary.loc[result.models, STORED_FIGURES]
    summary: dict[str, Any] = {"trials": result.evidence.trials}
    if with_verdict:
        table = table.assign(diagnosis=result.evidence.diagnosis)
        summary |= {
            "verdict": result.verdict.value,
            "sentence": result.evidence.sentence,
            "best": result.evidence.best,
            "look": result.evidence.look,
        }
    else:
        table = table.drop(columns=TELL_THE_VERDICT)
    return summary | {"figures": dict(zip(result.models, json_rows(table), strict=True))}


def _among_themselves(runs: Sequence[Run]) -> list[Result]:
    """Judge runs with no workspace: they are the first look, and all the trials."""
    trials_by_run = [_distinct_trials(run) for run in runs]
    all_trials = {key: trial for trials in trials_by_run for key, trial in trials.items()}
    results = []
    for run, trials in zip(runs, trials_by_run, strict=True):
        others = [trial for key, trial in all_trials.items() if key not in trials]
        results.append(_assess(run, others, len(all_trials), Look()))
    return results


def _distinct_trials(run: Run) -> dict[tuple[str, str], Trial]:
    """A run's trials, by their strategy and their returns."""
    trials = run.backtest.trials
    return {(run.identities[model], trial.digest()): trial for model, trial in trials.items()}


def _assess(
    run: Run,
    others: Sequence[Trial],
    n_trials: int,
    look: Look,
    run_id: int | None = None,
    preface: str = "",
) -> Result:
    predictions = run.backtest.predictions
    labels = [prediction.labels for prediction in predictions.values()]
    assessment = evidence.assess(
        pd.concat(prediction.table(model)[SCORED] for model, prediction in predictions.items()),
        run.backtest.trials,
        others,
        horizon=max(label.horizon for label in labels),
        probabilities=any(label.probabilities for label in labels),
        n_trials=n_trials,
        look=look,
        doubts=raise_doubts(run),
        profiles={model: profile_of(run.backtest, model) for model in predictions},
        lead=f"{against_rivals(run)} {preface}".strip(),
    )
    return Result(RunStore(run), assessment, run_id)
