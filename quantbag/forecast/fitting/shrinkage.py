"""Automatic shrinkage: how strongly trees are shrunk, and how large their leaves are.

Each fit takes what has had the least validation error before it. Those errors come from pilots: a
few extra fits, each at twice the age of the last, that forecast the rows up to the next one at
every strength. They depend on no other job, so the real fits can run in any order.

References
----------
Agarwal, Tan, Ronen, Singh and Yu (2022), "Hierarchical shrinkage: improving the accuracy and
interpretability of tree-based methods".
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting.output import Errors, Fit
from quantbag.forecast.fitting.scoring import CHUNK_ROWS
from quantbag.forecast.fitting.splits import LEAST_TRAINING_ROWS, WalkForward
from quantbag.forecast.fitting.threads import in_threads
from quantbag.forecast.models import abilities
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.learners import Learner
from quantbag.forecast.models.presets import LARGE_SHARE, SHARE, SMALL_SHARE
from quantbag.timing import Floats, Ints

if TYPE_CHECKING:
    from quantbag.forecast.fitting.jobs import Job

STRENGTHS = np.array([step * 10**power for power in range(1, 8) for step in (1, 3)])
"""The strengths of shrinkage to choose among, in rows."""
PERIOD = 21
"""The bars whose errors a pilot adds together."""
PENALTY = np.array([1.0, 0.5])
"""For small leaves and large: the standard errors added to each error, against a lucky start."""
MOST_FOR_A_ROW = np.array([10, 2])
"""Likewise: the most strength for each training row, so that forecasts still differ."""
LEAST_PERIODS = 3
LEAST_LABELS = 20
"""A period's errors count relative to the training mean's over this much of the latest time."""


def is_automatic(learner: Learner) -> bool:
    """Whether the learner leaves its strength of shrinkage to the pilots."""
    return abilities.can_shrink(learner.estimator) and learner.estimator.shrinkage == "auto"


def leaf_sizes(learner: Learner) -> tuple[dict[str, float], ...]:
    """The leaf sizes to choose among, the smallest first; one empty choice if the size is set."""
    if is_automatic(learner) and getattr(learner.estimator, SHARE, None) == "auto":
        return {SHARE: SMALL_SHARE}, {SHARE: LARGE_SHARE}
    return ({},)


def placeholders(learner: Learner) -> dict[str, Any]:
    """Each parameter that the pilots settle, with a value at which the estimator can be fitted."""
    return leaf_sizes(learner)[0] | {"shrinkage": 0.0} if is_automatic(learner) else {}


def plan_pilots(
    jobs: Sequence["Job"], datasets: dict[str, Dataset], walk: WalkForward
) -> list["Job"]:
    """Plan each group's pilots, from half way to its first forecast until its last refit."""
    waiting: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        if is_automatic(job.learner) and job.forecasts:
            waiting[job.group, job.model].append(job)
    pilots = []
    for (group, _), group_jobs in waiting.items():
        data = datasets[group]
        first_job = group_jobs[0]
        refit_rows = [job.split.first_test_row for job in group_jobs]
        born = int(data.row[0])
        row = born + max((min(refit_rows) - born) // 2, 1)
        while row < max(refit_rows):
            step = row - born
            if walk.window is not None:
                step = min(step, max(walk.window, 4 * walk.every))
            pilot = replace(
                first_job,
                split=walk.split(row, min(row + step, max(refit_rows))),
                seed=first_job.learner.seed_for(row),
                fold=0,
                forecasts=False,
                unfinished=False,
            )
            if len(pilot.train(data)) >= LEAST_TRAINING_ROWS and len(pilot.test(data)):
                pilots.append(pilot)
            row += step
    return pilots


def pilot_errors(learner: Learner, seed: int, train: Dataset, test: Dataset) -> Errors | None:
    """Measure a pilot's errors at every strength; None if its rows are too few for the model."""
    periods = _period_known(test)
    first_period = int(periods.min())
    of_mean = np.bincount(periods - first_period, (test.y - train.y.mean()) ** 2).astype(float)
    leaves = leaf_sizes(learner)
    squared = np.zeros((len(of_mean), len(learner.candidates), len(leaves), len(STRENGTHS)))
    with suppress(ValueError):  # If the settings are at fault, the real fits say so.
        for candidate, leaf in np.ndindex(squared.shape[1:3]):
            params = learner.candidates[candidate] | leaves[leaf] | {"shrinkage": 0.0}
            fitted = FittedModel.fit(learner, params, seed, train)
            for batch in test.pieces(8 * CHUNK_ROWS):
                chunks = batch.pieces(CHUNK_ROWS)
                forecasts = np.hstack(in_threads(partial(_shrunk, fitted), chunks, learner.threads))
                places = _period_known(batch) - first_period
                # Row by row, so that a period's sum has the same bits whatever other rows there
                # are.
                np.add.at(squared[:, candidate, leaf], places, (forecasts - batch.y).T ** 2)
        return Errors(first_period, squared, of_mean)
    return None


def _period_known(rows: Dataset) -> Ints:
    return -(-rows.known // PERIOD)


def _shrunk(fitted: FittedModel, rows: Dataset) -> Floats:
    return fitted.shrunk(rows.X, STRENGTHS)


def with_strengths(
    jobs: Sequence["Job"],
    pilots: Iterable[tuple["Job", Fit]],
    datasets: dict[str, Dataset],
    horizon: int,
) -> list["Job"]:
    """Give a strength and a leaf size to each candidate of the jobs that leave them open."""
    errors: dict[tuple[str, str], list[Errors]] = defaultdict(list)
    for pilot, fit in pilots:
        if fit.errors:
            errors[pilot.group, pilot.model].append(fit.errors)
    scores = {key: _scores(of_model, horizon) for key, of_model in errors.items()}

    def settled(job: "Job") -> "Job":
        learner = job.learner
        leaves = leaf_sizes(learner)
        n_rows = job.size(datasets[job.group])
        unknown = np.zeros((1, len(learner.candidates), len(leaves), len(STRENGTHS)))
        by_period = scores.get((job.group, job.model), unknown)
        latest = by_period[min(job.split.first_test_row // PERIOD, len(by_period) - 1)]
        candidates = []
        for params, candidate_scores in zip(learner.candidates, latest, strict=True):
            leaf, strength = _best(candidate_scores, n_rows)
            candidates.append(params | leaves[leaf] | {"shrinkage": strength})
        return replace(job, learner=replace(learner, candidates=tuple(candidates)))

    return [settled(job) if is_automatic(job.learner) else job for job in jobs]


def _best(scores: Floats, n_rows: int) -> tuple[int, int]:
    """Pick from leaf size x strength. A tie goes to the larger of each.

    Where there is a choice, small leaves are taken only once they have beaten the training mean.
    """
    strongest = np.maximum(MOST_FOR_A_ROW[: len(scores)] * n_rows, STRENGTHS[0])
    allowed = strongest[:, None] >= STRENGTHS
    allowed[:-1] &= scores[:-1] < 0
    from_the_end = int(np.where(allowed, scores, np.inf).ravel()[::-1].argmin())
    leaf, place = divmod(scores.size - 1 - from_the_end, len(STRENGTHS))
    return leaf, int(STRENGTHS[place])


def _scores(pilots: Sequence[Errors], horizon: int) -> Floats:
    """Period x candidate x leaf size x strength: the error so far, less the training mean's.

    Errors are relative to the recent ones, since otherwise one crisis would outweigh years of calm.
    """
    n_periods = max(pilot.first_period + len(pilot.of_mean) for pilot in pilots)
    squared = np.zeros((n_periods, *pilots[0].squared.shape[1:]))
    of_mean = np.zeros(n_periods)
    for pilot in pilots:
        periods = slice(pilot.first_period, pilot.first_period + len(pilot.of_mean))
        squared[periods] += pilot.squared
        of_mean[periods] += pilot.of_mean
    window = max(LEAST_PERIODS, ceil(LEAST_LABELS * horizon / PERIOD))
    recent_error = _trailing_sums(of_mean, window)
    recent_periods = _trailing_sums(of_mean > 0, window)
    scale = np.divide(recent_periods, recent_error, out=np.zeros(n_periods), where=recent_error > 0)
    excess = ((squared.T - of_mean) * scale).T
    variance = np.cumsum(excess**2, axis=0) * max(horizon / PERIOD, 1)
    penalty = PENALTY[: squared.shape[2], None] * np.sqrt(variance)
    return np.asarray(np.cumsum(excess, axis=0) + penalty)


def _trailing_sums(values: np.ndarray, window: int) -> Floats:
    so_far = np.cumsum(values, dtype=float)
    return np.asarray(so_far - np.r_[np.zeros(window), so_far][: len(so_far)])
