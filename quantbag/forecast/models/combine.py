"""Models made of a study's other models' forecasts.

References
----------
Breiman (1996), "Stacked regressions".
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from quantbag import timing
from quantbag.timing import Floats

if TYPE_CHECKING:
    from quantbag.forecast.fitting.splits import WalkForward
    from quantbag.forecast.prediction import Prediction

LEAST_STACKING_ROWS = 60


def combine(kind: str, members: Sequence["Prediction"], walk: "WalkForward") -> "Prediction":
    """Combine the members' forecasts, wherever they all have one."""
    shared_cells = reduce(np.intersect1d, (member.cells for member in members))
    is_selective = any(member.is_selective for member in members)
    every_baseline = members[0].every_baseline
    if is_selective and every_baseline is None:
        every_baseline = members[0].panel("baseline").to_numpy()
    members = [
        member[np.isin(member.cells, shared_cells, assume_unique=True)] for member in members
    ]
    first = members[0]
    forecasts = np.array([member.forecast for member in members])
    forecast = COMBINATIONS[kind](forecasts, first, walk)
    neutral = _neutral_forecast(first)
    agrees = np.sign(forecasts - neutral) == np.sign(forecast - neutral)
    lapses = [member.lapsed for member in members if member.lapsed is not None]
    return replace(
        first,
        forecast=forecast,
        members_low=forecasts.min(axis=0),
        members_high=forecasts.max(axis=0),
        agreement=agrees.mean(axis=0),
        lapsed=np.logical_or.reduce(lapses) if lapses else None,
        is_selective=is_selective,
        every_baseline=every_baseline,
    )


def _neutral_forecast(rows: "Prediction") -> float:
    """The forecast that takes neither side."""
    return 0.5 if rows.labels.probabilities else 0.0


def _average(forecasts: Floats, rows: "Prediction", walk: "WalkForward") -> Floats:
    return np.asarray(forecasts.mean(axis=0))


def _vote(forecasts: Floats, rows: "Prediction", walk: "WalkForward") -> Floats:
    """The net share of members on one side, times the mean size of their forecasts."""
    neutral = _neutral_forecast(rows)
    majority = np.sign(forecasts - neutral).mean(axis=0)
    return np.asarray(neutral + majority * np.abs(forecasts - neutral).mean(axis=0))


def _stack(forecasts: Floats, rows: "Prediction", walk: "WalkForward") -> Floats:
    """At each refit, regress the known outcomes on the earlier out-of-sample forecasts.

    Both are taken less the training mean. Weights are not negative and sum to at most 1; the rest
    stays on the training mean. They start out equal.
    """
    from scipy.optimize import nnls

    leans = (forecasts - rows.baseline).T
    outcome = rows.actual - rows.baseline
    known = rows.labels.known[rows.row, rows.column]
    stacked = rows.baseline.copy()
    for split in walk.blocks:
        past = timing.trainable(rows.row, known, split.first_test_row, walk.window)
        past &= ~np.isnan(outcome)
        weights = np.ones(len(forecasts))
        if past.sum() >= LEAST_STACKING_ROWS:
            weights, _ = nnls(leans[past], outcome[past])
        block = slice(*rows.row.searchsorted(split.test[0]))
        stacked[block] += (leans[block] * weights).sum(axis=1) / max(weights.sum(), 1)
    return stacked


COMBINATIONS: dict[str, Callable[[Floats, "Prediction", "WalkForward"], Floats]] = {
    "average": _average,
    "vote": _vote,
    "stack": _stack,
}
"""Each takes member x row forecasts, the rows with their labels, and the refit dates."""
