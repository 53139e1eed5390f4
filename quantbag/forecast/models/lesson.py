"""What an estimator is fitted to: the labels, less what it should not spend its effort on."""

from dataclasses import dataclass

import numpy as np

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.labels.sample_weights import row_weights
from quantbag.forecast.models.learners import Learner
from quantbag.forecast.models.starts import STARTS, Start
from quantbag.timing import Floats, Ints


def fit_start(learner: Learner, train: Dataset) -> Start | None:
    """Fit the simple model that the learner starts from, if it has one."""
    fit = STARTS[learner.start]
    return fit(train, row_weights(learner.weights, train)) if fit else None


@dataclass(frozen=True)
class Lesson:
    """One fit's settings, but for the estimator's own."""

    learner: Learner
    seed: int
    within_dates: bool
    """Each date's mean is taken off the labels."""

    def labels(
        self, rows: Dataset, dates: Ints, weight: Floats | None, start: Start | None
    ) -> Floats:
        """Make a new array of the values to learn. ``dates`` number the rows' dates from 0."""
        learner = self.learner
        y = (rows.outcome if learner.fits_outcome else rows.y).copy()
        if start:
            y = start.remainder(rows, y)
        mean = y.mean()
        if self.within_dates:
            date_means = np.bincount(dates, y) / np.bincount(dates)
            y += mean - date_means[dates]
        if weight is not None and learner.keeps_the_mean:
            y += mean - np.average(y, weights=weight)
        return y
