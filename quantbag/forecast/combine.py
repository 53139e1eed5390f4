"""Models made of a study's other models. Forecasts come as models x rows, on the rows of one dataset."""

import numpy as np
from scipy.optimize import nnls

from quantbag import timing
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitted import Arrays
from quantbag.forecast.folds import Schedule
from quantbag.timing import Floats

LEAST_STACKING_ROWS = 60


def combine(
    kind: str, forecasts: Floats, baseline: Floats, data: Dataset, schedule: Schedule, probabilities: bool
) -> Arrays:
    middle = 0.5 if probabilities else 0.0
    sides = np.sign(forecasts - middle)
    if kind == "stack":
        forecast = _stack(forecasts, baseline, data, schedule)
    elif kind == "vote":
        forecast = middle + sides.mean(axis=0) * np.abs(forecasts - middle).mean(axis=0)
    else:
        forecast = forecasts.mean(axis=0)
    return {
        "forecast": forecast,
        "baseline": baseline,
        "members_low": forecasts.min(axis=0),
        "members_high": forecasts.max(axis=0),
        "agreement": np.where(np.isnan(forecast), np.nan, (sides == np.sign(forecast - middle)).mean(axis=0)),
    }


def _stack(forecasts: Floats, baseline: Floats, data: Dataset, schedule: Schedule) -> Floats:
    """At each refit, regress the known outcomes on the earlier out-of-sample forecasts, both less the training mean.

    Weights are not negative and sum to at most 1; the rest stays on the training mean. They start out equal.
    """
    leans, outcome = (forecasts - baseline).T, data.y - baseline
    stacked = baseline.copy()
    for fit_row, end_row in schedule.blocks:
        past = timing.trainable(data.row, data.known, fit_row, schedule.window) & ~np.isnan(outcome)
        enough = past.sum() >= LEAST_STACKING_ROWS
        weights = nnls(leans[past], outcome[past])[0] if enough else np.ones(len(forecasts))
        block = slice(*data.row.searchsorted((fit_row, end_row)))
        stacked[block] += (leans[block] * weights).sum(axis=1) / max(weights.sum(), 1)
    return stacked
