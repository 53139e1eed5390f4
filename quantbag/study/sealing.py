"""Confirmations: a study run through the sealed bars, and judged on them alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError, StudyError
from quantbag.evidence.verdict import bars_needed
from quantbag.market import Prices
from quantbag.study.conclusion import conclude, entry_of
from quantbag.study.execution.fitting import Progress
from quantbag.study.market_data import find_market_data
from quantbag.study.result.result import Result
from quantbag.study.run import Run, run_study
from quantbag.study.spec import Spec
from quantbag.workspace.registry import Registry
from quantbag.workspace.seals import Seal, read_seal

FEWEST_BARS = 20
"""With fewer sealed bars than this, there is not even a book to show."""
JUDGED = ["alpha_t", "alpha_p", "alpha_p_adjusted", "edge"]


def confirm(spec: Spec, source: Any, root: Path, progress: Progress | None) -> Result:
    """Walk forward through the sealed bars, and judge the study on them."""
    seal = read_seal(root)
    if seal is None:
        raise StudyError(
            f"The workspace {root} has no seal, so no bars are held back to confirm on. Set one "
            "before you explore, with qb.seal(DATE) or `quantbag seal DATE`."
        )
    if spec.end and spec.end[:10] < seal.date:
        raise StudyError(
            f"end = {spec.end} is before the seal, {seal.date}, so there is nothing to confirm on. "
            "Remove it. No confirmation was counted."
        )
    market = find_market_data(spec, source, root, sealed_too=True)
    prices = market.traded
    if len(prices.between(seal.date)) < max(FEWEST_BARS, spec.horizon + 3):
        raise DataError(
            f"The prices have too few bars from {seal.date} on to confirm on: a verdict needs "
            f"{bars_needed(spec.horizon):,}. Add newer ones. No confirmation was counted."
        )
    first_date = _first_credited_date(seal, prices, spec.horizon)
    first_row = _first_row(prices, first_date or seal.date)
    run = run_study(spec, market, root, progress, first_row=first_row)
    if first_date:
        return conclude(run, root, confirms_from=first_date)
    return conclude(run, root, shown_until=seal.shown_until)


def conclude_step(run: Run, root: Path, *, opens_record: bool) -> Result:
    """Record and judge an update's run, which covers every bar.

    It shows the sealed bars, so it counts as its study's confirmation. A record that it opens takes
    that confirmation's verdict.
    """
    seal = read_seal(root)
    prices = run.prices
    first_date = seal and _first_credited_date(seal, prices, run.spec.horizon)
    if not (seal and first_date):
        return conclude(run, root, once=True, look=opens_record)
    first_row = _first_row(prices, first_date)
    if opens_record and len(prices) - first_row >= max(FEWEST_BARS, run.spec.horizon + 3):
        sealed_run = run_study(run.spec, run.market, root, first_row=first_row)
        confirmation = conclude(sealed_run, root, once=True, confirms_from=first_date)
        return _with_verdict_of(confirmation, conclude(run, root, once=True, look=False))
    registry = Registry(root)
    if not registry.has_confirmed(run.spec.name, seal.date):
        sealed_trials = {
            model: replace(trial, returns=trial.returns.loc[prices.index[first_row] :])
            for model, trial in run.backtest.trials.items()
        }
        registry.record(entry_of(run, sealed_trials), confirms_from=first_date)
    return conclude(run, root, once=True, look=opens_record)


def _first_credited_date(seal: Seal, prices: Prices, horizon: int) -> str | None:
    """The date from which the prices can earn a confirmation's bar; None if they cannot.

    Where sealed bars were shown before, those after them serve, if they are enough for a verdict.
    The choice reads only the calendar, so no return can sway it.
    """
    n_unseen = len(prices) - _first_row(prices, seal.first_unseen_date)
    n_needed = bars_needed(horizon) + 1 if seal.shown_until else 1
    return seal.first_unseen_date if n_unseen >= n_needed else None


def _first_row(prices: Prices, date: str) -> int:
    return int(np.count_nonzero(prices.index.tz_localize(None) < pd.Timestamp(date)))


def _with_verdict_of(confirmation: Result, whole: Result) -> Result:
    judged = confirmation.evidence
    evidence = whole.evidence.frozen(
        verdict=judged.verdict,
        sentence=judged.sentence,
        trials=judged.trials,
        best=judged.best,
        tests=judged.returns[JUDGED],
    )
    return replace(whole, evidence=replace(evidence, next_try=judged.next_try))
