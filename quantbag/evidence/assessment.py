"""All the evidence on one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence.forecasts import compare_forecasts
from quantbag.evidence.ranges import intervals
from quantbag.evidence.sharpe import Rivals
from quantbag.evidence.trial import Trial, bars_of
from quantbag.evidence.verdict import Judgement, judge_bars


@dataclass(frozen=True, eq=False)
class Evidence(Judgement):
    """The verdict, with the figures behind it; NaN where one is undefined. docs/evidence.md lists the columns.

    ``forecasts`` and ``returns`` are by model, ``pairs`` has a row for each two models, and ``pbo`` is the probability
    of backtest overfitting.
    """

    forecasts: pd.DataFrame
    pairs: pd.DataFrame
    pbo: float


def assess(
    predictions: pd.DataFrame,
    trials: Mapping[str, Trial],
    others: Sequence[Trial] = (),
    *,
    horizon: int,
    probabilities: bool = False,
    seed: int = 0,
    n_trials: int | None = None,
) -> Evidence:
    """Judge a run's ``trials``, by model name, after allowing for the ``others`` in its workspace.

    ``predictions`` has the columns time, model, forecast, baseline and actual (NaN until known). With
    ``probabilities`` a forecast is the chance of a rise and ``actual`` is 0 or 1. ``n_trials`` is as in ``judge``.
    """
    bars = {model: bars_of(trial) for model, trial in trials.items()}
    rivals = Rivals(next(iter(bars.values())))
    for own in bars.values():
        rivals.add(own)
    judged = judge_bars(trials, rivals.noting(map(bars_of, others)), seed, n_trials or len(trials) + len(others))
    rows = []
    for model, trial in trials.items():
        own, per_year = bars[model], timing.bars_per_year(trial.returns.index)
        mean = own.net.mean() * per_year if len(own.net) else np.nan
        rows.append({"mean": mean} | intervals(trial, seed) | rivals.figures(own, per_year, judged.trials))
    returns = judged.returns.join(pd.DataFrame(rows, index=judged.returns.index))
    # The flat bars after ruin would make a total loss read as an alpha.
    returns.loc[returns["ruined"], ["alpha", "alpha_low", "alpha_high", "beta"]] = np.nan
    forecasts, pairs = compare_forecasts(
        predictions, list(trials), horizon=horizon, probabilities=probabilities, seed=seed
    )
    return Evidence(
        judged.verdict, judged.sentence, judged.trials, judged.best, returns, forecasts, pairs, rivals.overfitting()
    )
