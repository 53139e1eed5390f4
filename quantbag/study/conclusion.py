"""From runs to results: each is recorded, then judged in the light of every other trial."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from quantbag import evidence
from quantbag.evidence import Evidence, Trial, Verdict
from quantbag.study.backtest import Backtest
from quantbag.study.result import HEADLINE, Result
from quantbag.study.run import Run, versions
from quantbag.workspace.registry import Recorded, Registry

DOUBTFUL_OPENS = 0.05
SCORED = ["time", "model", "forecast", "baseline", "actual"]


def conclude(runs: Sequence[Run], root: Path | None, *, once: bool = False) -> list[Result]:
    """Record the runs, then judge each against them all and every other trial in the workspace.

    With ``once``, a run that repeats a recorded one exactly is not recorded again.
    """
    if root is None:
        trials = {identity: run.backtest.trials[model] for run in runs for model, identity in run.identities.items()}
        return [
            _assess(run, [trial for key, trial in trials.items() if key not in run.identities.values()], len(trials))
            for run in runs
        ]
    registry = Registry(root)
    recorded = [_record(registry, run, once) for run in runs]
    # Each earlier run asks for the other trials again, so that it allows for the runs recorded after it.
    recorded[:-1] = [_record(registry, run, once=True) for run in runs[:-1]]
    results = [
        _assess(run, record.others, record.n_trials, record.run_id) for run, record in zip(runs, recorded, strict=True)
    ]
    for result, record in zip(results, recorded, strict=True):
        summary = result.to_dict()
        figures = {model: {key: row[key] for key in HEADLINE} for model, row in summary["models"].items()}
        registry.conclude(
            record.run_id, {key: summary[key] for key in ("verdict", "sentence", "trials")} | {"figures": figures}
        )
    return results


def _record(registry: Registry, run: Run, once: bool) -> Recorded:
    settings = run.spec.model_dump(mode="json", exclude={"jobs", "scheduler", "cache_mb"})
    return registry.record(
        name=run.spec.name,
        spec=settings | {"tickers": run.prices.tickers},
        fingerprint=run.market.fingerprint,
        versions=versions(),
        identities=run.identities,
        trials=run.backtest.trials,
        market=run.forecasting.signature,
        once=once,
    )


def _assess(run: Run, others: Sequence[Trial], n_trials: int, run_id: int | None = None) -> Result:
    predictions = run.backtest.predictions
    found = evidence.assess(
        pd.concat(each.table(model)[SCORED] for model, each in predictions.items()),
        run.backtest.trials,
        others,
        horizon=max(each.labels.horizon for each in predictions.values()),
        probabilities=any(each.labels.probabilities for each in predictions.values()),
        n_trials=n_trials,
    )
    return Result(run, _unless_opens_are_copied(found, run.backtest, others), run_id)


def _unless_opens_are_copied(found: Evidence, each: Backtest, others: Sequence[Trial]) -> Evidence:
    """Opens copied on too few days to be refused still let a model harvest the bid-ask bounce of the closes.

    So an edge must also survive filling at the close wherever an open equals the close before.
    """
    prices = each.market.traded
    if found.verdict != Verdict.edge or each.fill != "next_open":
        return found
    repeated = prices.repeated_opens()
    share = repeated.sum(axis=None) / prices.close.count().sum()
    if share < DOUBTFUL_OPENS:
        return found
    strict = replace(each, market=replace(each.market, traded=replace(prices, open=prices.open.mask(repeated))))
    survives = found.returns["edge"] & evidence.judge(strict.trials, others).returns["edge"]
    if survives[found.best]:
        return replace(found, returns=found.returns.assign(edge=survives))
    sentence = (
        f"No edge: the alpha of {found.best} rests on fills at opens that equal the close before ({share:.0%} of all) "
        f"and may be copied, and is not significant without them (trials so far: {found.trials:,})."
    )
    return replace(found, verdict=Verdict.no_edge, sentence=sentence, returns=found.returns.assign(edge=False))
