"""How strongly trees are shrunk, and how large their leaves are.

Each fit takes what has erred least before it.

Those out-of-sample errors come from pilots: a few extra fits, each at twice the age of the last,
that forecast the rows up to the next one at every strength. They depend on no other job, so the
real fits can run in any order.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting.jobs import LEAST_TRAINING_ROWS, Job
from quantbag.forecast.fitting.output import Errors, Fit
from quantbag.forecast.fitting.scoring import PERIOD, STRENGTHS
from quantbag.forecast.fitting.splits import WalkForward
from quantbag.timing import Floats

DOUBT = np.array([1.0, 0.5])
"""For small leaves and large: the standard errors added to each strength's error, against a lucky
start.
"""
MOST_FOR_A_ROW = np.array([10, 2])
"""Likewise: the strength is at most this times the training rows, so that forecasts still
differ.
"""
LEAST_PERIODS = 3
LEAST_LABELS = 20
"""A period's errors count relative to those of the training mean over this much of the
latest time.
"""


def plan_pilots(jobs: Sequence[Job], datasets: dict[str, Dataset], walk: WalkForward) -> list[Job]:
    """A group's first pilot is half way to its first forecast, and its last one ends at its last
    refit.
    """
    asking: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        if job.learner.auto_shrinkage and job.forecasts:
            asking[job.group, job.model].append(job)
    pilots = []
    for (group, _), own in asking.items():
        data = datasets[group]
        rows = [job.split.first_test_row for job in own]
        born = int(data.row[0])
        row = born + max((min(rows) - born) // 2, 1)
        while row < max(rows):
            step = (
                row - born
                if walk.window is None
                else min(row - born, max(walk.window, 4 * walk.every))
            )
            split = walk.split(row, min(row + step, max(rows)))
            pilot = Job(
                own[0].model,
                own[0].learner,
                group,
                split,
                own[0].learner.seed_for(row),
                forecasts=False,
            )
            if len(pilot.train(data)) >= LEAST_TRAINING_ROWS and len(pilot.test(data)):
                pilots.append(pilot)
            row += step
    return pilots


def with_strengths(
    jobs: Sequence[Job],
    pilots: Iterable[tuple[Job, Fit]],
    datasets: dict[str, Dataset],
    horizon: int,
) -> list[Job]:
    """The jobs, with a strength and a leaf size in each candidate of the learners that leave them
    open.
    """
    found: dict[tuple[str, str], list[Errors]] = defaultdict(list)
    for pilot, fit in pilots:
        found[pilot.group, pilot.model] += [fit.errors] if fit.errors else []
    scores = {key: _scores(errors, horizon) for key, errors in found.items() if errors}

    def settled(job: Job) -> Job:
        learner = job.learner
        n_rows = job.size(datasets[job.group])
        unknown = np.zeros((1, len(learner.candidates), len(learner.leaves), len(STRENGTHS)))
        so_far = scores.get((job.group, job.model), unknown)
        latest = so_far[min(job.split.first_test_row // PERIOD, len(so_far) - 1)]
        given = tuple(
            params | learner.leaves[leaf] | {"shrinkage": strength}
            for params, (leaf, strength) in zip(
                learner.candidates, (_best(own, n_rows) for own in latest), strict=True
            )
        )
        return replace(job, learner=replace(learner, candidates=given))

    return [settled(job) if job.learner.auto_shrinkage else job for job in jobs]


def _best(scores: Floats, n_rows: int) -> tuple[int, int]:
    """From leaf size x strength: the leaf's number and the strength.

    A tie goes to the larger of each.

    Where there is a choice, small leaves are taken only once they have beaten the training mean.
    """
    most = np.maximum(MOST_FOR_A_ROW[: len(scores)] * n_rows, STRENGTHS[0])
    allowed = most[:, None] >= STRENGTHS
    allowed[:-1] &= scores[:-1] < 0
    leaf, place = divmod(
        scores.size - 1 - int(np.where(allowed, scores, np.inf).ravel()[::-1].argmin()),
        len(STRENGTHS),
    )
    return leaf, int(STRENGTHS[place])


def _scores(pilots: Sequence[Errors], horizon: int) -> Floats:
    """Period x candidate x leaf size x strength: the error up to each period's end, less the
    training mean's.

    Errors are relative to the recent ones, since otherwise one crisis would outweigh years of calm.
    """
    n_periods = max(each.first_period + len(each.of_mean) for each in pilots)
    squared = np.zeros((n_periods, *pilots[0].squared.shape[1:]))
    of_mean = np.zeros(n_periods)
    for each in pilots:
        own = slice(each.first_period, each.first_period + len(each.of_mean))
        squared[own] += each.squared
        of_mean[own] += each.of_mean
    window = max(LEAST_PERIODS, ceil(LEAST_LABELS * horizon / PERIOD))
    total, count = (_trailing_sums(values, window) for values in (of_mean, of_mean > 0))
    scale = np.divide(count, total, out=np.zeros(n_periods), where=total > 0)
    excess = ((squared.T - of_mean) * scale).T
    variance = np.cumsum(excess**2, axis=0) * max(horizon / PERIOD, 1)
    return np.asarray(
        np.cumsum(excess, axis=0) + DOUBT[: squared.shape[2], None] * np.sqrt(variance)
    )


def _trailing_sums(values: np.ndarray, window: int) -> Floats:
    so_far = np.cumsum(values, dtype=float)
    return np.asarray(so_far - np.r_[np.zeros(window), so_far][: len(so_far)])
