"""From a run to its result: it is recorded, challenged, and judged beside every other trial."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from quantbag.evidence import Look, Trial
from quantbag.evidence.assessment import weigh
from quantbag.evidence.contest import Contest
from quantbag.evidence.forecasts import Scored
from quantbag.study import tries
from quantbag.study.challenges.table import raise_doubts
from quantbag.study.market_data import equal_weight_returns
from quantbag.study.profiles import against_rivals, profile_of
from quantbag.study.result.cross_section import own_ic
from quantbag.study.result.result import Result
from quantbag.study.result.store import RunStore
from quantbag.study.result.summary import HEADLINE
from quantbag.study.run import Run, versions
from quantbag.workspace.registry import Entry, Registry

STORED_FIGURES = list(dict.fromkeys([*HEADLINE, *tries.FIGURES]))
TELL_THE_VERDICT = ("alpha_p_adjusted", "alpha_t", "t_needed", "diagnosis")
HOW_IT_RUNS = {"jobs", "scheduler", "cache_mb", "memory_gb", "save_as"}


def conclude(
    run: Run,
    root: Path | None,
    *,
    once: bool = False,
    look: bool = True,
    confirms_from: str | None = None,
    shown_until: str | None = None,
) -> Result:
    """Record a run as a look, then judge it against every trial in the workspace.

    With ``once``, a run that repeats a recorded one exactly is not recorded again. ``look`` is
    False where the caller will show an earlier verdict in place of this one: it then spends none of
    the 5%, and is not stored. A confirmation gives the date that it ``confirms_from``; one
    that earns no credit gives the date that its bars were ``shown_until``.
    """
    trials = run.backtest.trials
    judged = list(trials.values())
    if root is None:
        distinct = {(run.identities[model], trial.digest()) for model, trial in trials.items()}
        return result_of(run, Contest.of(judged, (), Look(), len(distinct)))
    registry = Registry(root)
    record = registry.record(
        entry_of(run, trials), once=once, look=look, confirms_from=confirms_from
    )
    standing = replace(record.look, shown_until=shown_until)
    contest = Contest.of(judged, record.others, standing, record.n_trials)
    result = result_of(run, contest, record.run_id)
    # A repeat of a forward record's first step keeps its verdict.
    if look or not registry.run(record.run_id)["summary"]:
        registry.conclude({record.run_id: _stored_summary_of(result, with_verdict=look)})
    return result


def entry_of(run: Run, trials: Mapping[str, Trial]) -> Entry:
    """What the registry records of a run with these ``trials``."""
    settings = run.spec.model_dump(mode="json", exclude=HOW_IT_RUNS)
    return Entry(
        name=run.spec.name,
        spec=settings | {"tickers": run.prices.tickers},
        fingerprint=run.market.fingerprint,
        versions=versions(),
        identities=run.identities,
        trials=trials,
        market=equal_weight_returns(run.prices),
    )


class Said(NamedTuple):
    """A run's verdict, as the registry keeps it."""

    verdict: str
    sentence: str
    best: str
    look: int


def stored_summary(
    n_trials: int, figures: Mapping[str, Mapping[str, Any]], said: Said | None
) -> dict[str, Any]:
    """What the registry keeps of a run: its ``figures`` by model, and any verdict shown."""
    left_out = () if said else TELL_THE_VERDICT
    kept = {
        model: {name: _finite(value) for name, value in row.items() if name not in left_out}
        for model, row in figures.items()
    }
    return {"trials": n_trials, "figures": kept} | (said._asdict() if said else {})


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _stored_summary_of(result: Result, with_verdict: bool) -> dict[str, Any]:
    evidence = result.evidence
    table = result.summary.loc[result.models, STORED_FIGURES].assign(diagnosis=evidence.diagnosis)
    said = Said(evidence.verdict.value, evidence.sentence, evidence.best, evidence.look)
    return stored_summary(evidence.trials, table.to_dict("index"), said if with_verdict else None)


def result_of(run: Run, contest: Contest, run_id: int | None = None) -> Result:
    """Challenge a run, and judge it among the trials of a contest."""
    predictions = run.backtest.predictions
    assessment = weigh(
        {model: scored(run, model) for model in predictions},
        run.backtest.trials,
        contest,
        **scoring_terms(run),
        doubts=raise_doubts(run, contest.hurdle),
        profiles={model: profile_of(run.backtest, model) for model in predictions},
        lead=against_rivals(run),
    )
    return Result(RunStore(run), assessment, run_id)


def scored(run: Run, model: str) -> Scored:
    """A model's forecasts beside their outcomes."""
    prediction = run.backtest.scored(model)
    n_dates = len(prediction.prices)
    outcomes = Scored.of(
        prediction.row, prediction.forecast, prediction.baseline, prediction.actual, n_dates
    )
    return replace(outcomes, rank_ic=own_ic(run, model))


def scoring_terms(run: Run) -> dict[str, Any]:
    """The ``horizon`` of a run's forecasts, and whether they are ``probabilities``."""
    labels = [prediction.labels for prediction in run.backtest.predictions.values()]
    return {
        "horizon": max(label.horizon for label in labels),
        "probabilities": any(label.probabilities for label in labels),
    }
