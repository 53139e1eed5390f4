"""The pipeline: prices to a backtest, and backtests to findings that count every trial."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from quantbag import evidence
from quantbag.evidence import Evidence, Trial, Verdict
from quantbag.study.backtest import Backtest
from quantbag.study.findings import HEADLINE, Findings, versions
from quantbag.study.fitting import Progress
from quantbag.study.forecasting import make_forecasts
from quantbag.study.spec import Spec
from quantbag.study.universe import Universe
from quantbag.workspace.registry import Recorded, Registry

DOUBTFUL_OPENS = 0.05
SCORED = ["time", "model", "forecast", "baseline", "actual"]


def run_backtest(spec: Spec, universe: Universe, root: Path | None, progress: Progress | None = None) -> Backtest:
    return Backtest(spec, universe, make_forecasts(spec, universe, root, progress))


def conclude(backtests: Sequence[Backtest], root: Path | None, *, once: bool = False) -> list[Findings]:
    """Record the backtests, then judge each against them all and every other trial in the workspace.

    With ``once``, a backtest that repeats a recorded run exactly is not recorded again.
    """
    if root is None:
        trials = {identity: each.trials[model] for each in backtests for model, identity in each.identities.items()}
        return [
            _assess(each, [trial for key, trial in trials.items() if key not in each.identities.values()], len(trials))
            for each in backtests
        ]
    registry = Registry(root)
    recorded = [_record(registry, each, once) for each in backtests]
    # The earlier ones look again, now that the later ones are in.
    recorded[:-1] = [_record(registry, each, once=True) for each in backtests[:-1]]
    results = [
        _assess(each, record.others, record.n_trials, record.run_id)
        for each, record in zip(backtests, recorded, strict=True)
    ]
    for findings, record in zip(results, recorded, strict=True):
        summary = findings.to_dict()
        figures = {model: {key: row[key] for key in HEADLINE} for model, row in summary["models"].items()}
        registry.conclude(
            record.run_id, {key: summary[key] for key in ("verdict", "sentence", "trials")} | {"figures": figures}
        )
    return results


def _record(registry: Registry, each: Backtest, once: bool) -> Recorded:
    prices = each.universe.traded
    return registry.record(
        name=each.spec.name,
        spec=each.spec.model_dump(mode="json", exclude={"jobs", "scheduler", "cache_mb"}) | {"tickers": prices.tickers},
        fingerprint=each.universe.fingerprint,
        versions=versions(),
        identities=each.identities,
        trials=each.trials,
        market=each.forecasts.signature,
        once=once,
    )


def _assess(each: Backtest, others: Sequence[Trial], n_trials: int, run_id: int | None = None) -> Findings:
    found = evidence.assess(
        pd.concat(table[SCORED] for table in each.forecasts.tables()),
        each.trials,
        others,
        horizon=each.spec.horizon,
        probabilities=each.forecasts.labels.probabilities,
        n_trials=n_trials,
    )
    return Findings(each, _unless_opens_are_copied(found, each, others), run_id)


def _unless_opens_are_copied(found: Evidence, each: Backtest, others: Sequence[Trial]) -> Evidence:
    """Opens copied on too few days to be refused still let a model harvest the bid-ask bounce of the closes.

    So an edge must also survive filling at the close wherever an open equals the close before.
    """
    prices = each.universe.traded
    if found.verdict != Verdict.edge or each.spec.fill != "next_open":
        return found
    repeated = prices.repeated_opens()
    share = repeated.sum(axis=None) / prices.close.count().sum()
    if share < DOUBTFUL_OPENS:
        return found
    strict = replace(each, universe=replace(each.universe, traded=replace(prices, open=prices.open.mask(repeated))))
    survives = found.returns["edge"] & evidence.judge(strict.trials, others).returns["edge"]
    if survives[found.best]:
        return replace(found, returns=found.returns.assign(edge=survives))
    sentence = (
        f"No edge: the alpha of {found.best} rests on fills at opens that equal the close before ({share:.0%} of all) "
        f"and may be copied, and is not significant without them (trials so far: {found.trials:,})."
    )
    return replace(found, verdict=Verdict.no_edge, sentence=sentence, returns=found.returns.assign(edge=False))
