"""Automatic shrinkage: how strongly trees are shrunk, and what shape they have.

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
from quantbag.forecast.models.lesson import fit_start
from quantbag.forecast.models.shapes import Shape
from quantbag.timing import Bools, Floats, Ints

if TYPE_CHECKING:
    from quantbag.forecast.fitting.jobs import Job

STRENGTHS = np.array([step * 10**power for power in range(1, 8) for step in (1, 3)])
"""The strengths of shrinkage to choose among, in rows."""
PERIOD = 21
"""The bars whose errors a pilot adds together."""
PILOT_MEMBERS = 64
"""Enough bagged trees to compare shapes by. Boosting needs all its rounds."""
LEAST_PERIODS = 3
LEAST_LABELS = 20
"""A period's errors count relative to the training mean's over this much of the latest time."""


def placeholders(learner: Learner) -> dict[str, Any]:
    """Each parameter that the pilots settle, with a value at which the estimator can be fitted."""
    return {**learner.shapes[0].params, "shrinkage": 0.0} if learner.shapes else {}


def plan_pilots(
    jobs: Sequence["Job"], datasets: dict[str, Dataset], walk: WalkForward
) -> list["Job"]:
    """Plan each group's pilots, from half way to its first forecast until its last refit."""
    waiting: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        if job.learner.shapes and job.forecasts:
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
    n_periods = int(periods.max()) - first_period + 1
    shapes = learner.shapes
    squared = np.zeros((n_periods, len(learner.candidates), len(shapes), len(STRENGTHS)))
    with suppress(ValueError):  # If the settings are at fault, the real fits say so.
        start = fit_start(learner, train)
        to_beat = start.predict_rows(test) if start else train.y.mean()
        of_mean = np.bincount(periods - first_period, (test.y - to_beat) ** 2).astype(float)
        for candidate, shape in np.ndindex(squared.shape[1:3]):
            params = _pilot_params(learner, learner.candidates[candidate], shapes[shape])
            fitted = FittedModel.fit(learner, params, seed, train, start)
            for batch in test.pieces(8 * CHUNK_ROWS):
                chunks = batch.pieces(CHUNK_ROWS)
                forecasts = np.hstack(in_threads(partial(_shrunk, fitted), chunks, learner.threads))
                places = _period_known(batch) - first_period
                # Row by row, so that a period's sum has the same bits whatever other rows there
                # are.
                np.add.at(squared[:, candidate, shape], places, (forecasts - batch.y).T ** 2)
        return Errors(first_period, squared, of_mean)
    return None


def _pilot_params(learner: Learner, candidate: dict[str, Any], shape: Shape) -> dict[str, Any]:
    params = {**candidate, **shape.params, "shrinkage": 0.0}
    if learner.chooses_depth and abilities.averages_members(learner.estimator):
        size = params.get("n_estimators", learner.estimator.n_estimators)
        params["n_estimators"] = min(size, PILOT_MEMBERS)
    return params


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
    """Give a strength and a shape to each candidate of the jobs that leave them open."""
    errors: dict[tuple[str, str], list[Errors]] = defaultdict(list)
    shapes_of = {}
    for pilot, fit in pilots:
        shapes_of[pilot.model] = pilot.learner.shapes
        if fit.errors:
            errors[pilot.group, pilot.model].append(fit.errors)
    scores = {
        (group, model): _scores(of_model, shapes_of[model], horizon)
        for (group, model), of_model in errors.items()
    }

    def settled(job: "Job") -> "Job":
        learner = job.learner
        shapes = learner.shapes
        n_rows = job.size(datasets[job.group])
        n_bars = sum(span.end - span.first for span in job.split.train)
        # Scores are in periods' worth of error, and labels that overlap count as one.
        a_rows_worth = horizon * n_bars / n_rows / PERIOD
        handicaps = np.array([shape.handicap for shape in shapes]) * a_rows_worth
        allowed = np.array([_strengths_allowed(shape, n_rows, n_bars) for shape in shapes])
        unknown = np.zeros((1, len(learner.candidates), len(shapes), len(STRENGTHS)))
        by_period = scores.get((job.group, job.model), unknown)
        latest = by_period[min(job.split.first_test_row // PERIOD, len(by_period) - 1)]
        candidates = []
        for params, candidate_scores in zip(learner.candidates, latest, strict=True):
            shape, strength = _best(candidate_scores, shapes, handicaps, allowed)
            candidates.append({**params, **shape.params, "shrinkage": strength})
        return replace(job, learner=replace(learner, candidates=tuple(candidates)))

    return [settled(job) if job.learner.shapes else job for job in jobs]


def _strengths_allowed(shape: Shape, n_rows: int, n_bars: int) -> Bools:
    # A ticker that was listed late has fewer rows than the calendar has bars.
    weakest = min(shape.least_for_a_bar * min(n_bars, n_rows), STRENGTHS[-1])
    strongest = max(shape.most_for_a_row * n_rows, STRENGTHS[0])
    return np.asarray((weakest <= STRENGTHS) & (strongest >= STRENGTHS))


def _best(
    scores: Floats, shapes: Sequence[Shape], handicaps: Floats, allowed: Bools
) -> tuple[Shape, int]:
    """Pick from shape x strength. A tie goes to the last of each.

    Any shape but the last is taken only once it has beaten the training mean.
    """
    is_eligible = allowed.copy()
    is_eligible[:-1] &= scores[:-1] < 0
    handicapped = np.where(is_eligible, scores + handicaps[:, None], np.inf)
    from_the_end = int(handicapped.ravel()[::-1].argmin())
    shape, place = divmod(scores.size - 1 - from_the_end, len(STRENGTHS))
    return shapes[shape], int(STRENGTHS[place])


def _scores(pilots: Sequence[Errors], shapes: Sequence[Shape], horizon: int) -> Floats:
    """Period x candidate x shape x strength: the error so far, less the training mean's.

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
    penalty = np.array([[shape.penalty] for shape in shapes]) * np.sqrt(variance)
    return np.asarray(np.cumsum(excess, axis=0) + penalty)


def _trailing_sums(values: np.ndarray, window: int) -> Floats:
    so_far = np.cumsum(values, dtype=float)
    return np.asarray(so_far - np.r_[np.zeros(window), so_far][: len(so_far)])
