"""Models made of a study's other models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.optimize import nnls

from quantbag import timing
from quantbag.forecast.fitting.splits import WalkForward
from quantbag.forecast.prediction import Prediction
from quantbag.timing import Floats

LEAST_STACKING_ROWS = 60


def combine(kind: str, members: Sequence[Prediction], walk: WalkForward) -> Prediction:
    """It forecasts wherever all its members do."""
    shared = reduce(np.intersect1d, (member.cells for member in members))
    members = [member[np.isin(member.cells, shared, assume_unique=True)] for member in members]
    first = members[0]
    forecasts = np.array([member.forecast for member in members])
    middle = 0.5 if first.labels.probabilities else 0.0
    sides = np.sign(forecasts - middle)
    if kind == "stack":
        forecast = _stack(forecasts, first, walk)
    elif kind == "vote":
        forecast = middle + sides.mean(axis=0) * np.abs(forecasts - middle).mean(axis=0)
    else:
        forecast = forecasts.mean(axis=0)
    lapses = [member.lapsed for member in members if member.lapsed is not None]
    return replace(
        first,
        forecast=forecast,
        members_low=forecasts.min(axis=0),
        members_high=forecasts.max(axis=0),
        agreement=(sides == np.sign(forecast - middle)).mean(axis=0),
        lapsed=np.logical_or.reduce(lapses) if lapses else None,
    )


def _stack(forecasts: Floats, rows: Prediction, walk: WalkForward) -> Floats:
    """At each refit, regress the known outcomes on the earlier out-of-sample forecasts, both less
    the training mean.

    Weights are not negative and sum to at most 1; the rest stays on the training mean. They start
    out equal.
    """
    leans = (forecasts - rows.baseline).T
    outcome = rows.actual - rows.baseline
    known = rows.labels.known[rows.row, rows.column]
    stacked = rows.baseline.copy()
    for split in walk.blocks:
        past = timing.trainable(rows.row, known, split.first_test_row, walk.window) & ~np.isnan(
            outcome
        )
        enough = past.sum() >= LEAST_STACKING_ROWS
        weights = nnls(leans[past], outcome[past])[0] if enough else np.ones(len(forecasts))
        block = slice(*rows.row.searchsorted(split.test[0]))
        stacked[block] += (leans[block] * weights).sum(axis=1) / max(weights.sum(), 1)
    return stacked
