"""Errors against ensemble size, the choice of parameters, and what can be seen inside a fitted model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fit import Disagreement, MemberSpread
from quantbag.forecast.fitted import FittedModel
from quantbag.forecast.learners import Learner
from quantbag.forecast.splits import purged_folds
from quantbag.timing import Floats, Ints

CHUNK_ROWS = 8192
SAMPLE_ROWS = 2000
TUNING_FOLDS = 3


def curve_sizes(largest: int | None) -> Ints:
    """A hundred even steps: 10, 20, ... 1,000."""
    return np.unique(np.ceil(np.arange(1, 101) * (largest or 1) / 100).astype(np.int64))


def chunks(data: Dataset) -> Iterator[Dataset]:
    """The rows in pieces, since a table of members x rows can be far larger than the data."""
    return (data[start : start + CHUNK_ROWS] for start in range(0, len(data), CHUNK_ROWS))


def staged_errors(fitted: FittedModel, data: Dataset, sizes: Ints) -> Floats:
    """Two rows by size: the mean squared error, and the share of wrong directions if forecasts are probabilities."""
    totals = np.zeros((2, len(sizes)))
    for chunk in chunks(data):
        staged = fitted.staged(chunk.X, sizes)
        totals[0] += ((staged - chunk.y) ** 2).sum(axis=1)
        totals[1] += ((staged > 0.5) != chunk.y).sum(axis=1) if fitted.probabilities else np.nan
    return totals / len(data)


def choose(learner: Learner, seed: int, train: Dataset) -> tuple[int, int]:
    """The best candidate and size (0 unless it is tuned) by purged cross-validation inside the training rows."""
    if len(learner.candidates) == 1 and not learner.auto_size:
        return 0, 0
    sizes = curve_sizes(learner.estimator.n_estimators) if learner.auto_size else np.zeros(1, np.int64)
    errors = np.zeros((len(learner.candidates), len(sizes)))
    for past, future in purged_folds(train.row, train.known, TUNING_FOLDS):
        test = train[future]
        for candidate, params in enumerate(learner.candidates):
            fitted = FittedModel.fit(learner, params, seed, train[past])
            if learner.auto_size:
                errors[candidate] += staged_errors(fitted, test, sizes)[0]
            else:
                errors[candidate] += np.mean((fitted.predict(test.X) - test.y) ** 2)
    best, size = divmod(int(np.argmin(np.nan_to_num(errors, nan=np.inf))), len(sizes))
    return best, int(sizes[size])


def disagreement(fitted: FittedModel, test: Dataset, forecast: Floats) -> Disagreement | None:
    members = fitted.members(test.X)
    if members is None:
        return None
    members = np.sort(members.T, axis=1)
    tail = int(0.025 * members.shape[1])
    middle = 0.5 if fitted.probabilities else 0.0
    agreement = (np.sign(members - middle) == np.sign(forecast - middle)[:, None]).mean(axis=1)
    return Disagreement(members[:, tail].copy(), members[:, -1 - tail].copy(), agreement)


def member_spread(fitted: FittedModel, test: Dataset, sizes: Ints) -> MemberSpread | None:
    members = fitted.members(test.thinned(SAMPLE_ROWS // 8).X)
    if members is None or min(members.shape) < 2:
        return None
    count = np.minimum(sizes, len(members))
    members = members - members[:, :1]  # so that a constant member has no variance, even by rounding
    variance = members.var(axis=1).cumsum()[count - 1] / count
    pooled = members.cumsum(axis=0)[count - 1].var(axis=1) / count**2
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.where(count > 1, (count * pooled / variance - 1) / (count - 1), np.nan)
    return MemberSpread(variance, correlation, pooled)


def shares(estimator: Any, attribute: str) -> Floats | None:
    """Each feature's share of a total that the estimator keeps by feature; None if it keeps no such."""
    values = getattr(estimator, attribute, None)
    return None if values is None else np.asarray(values / (values.sum() or 1))


def permutation_importance(fitted: FittedModel, test: Dataset, size: int, seed: int) -> Floats:
    """How much the error of the first ``size`` members on unseen rows grows, as a share, when a feature is shuffled."""
    test = test.thinned(SAMPLE_ROWS)
    mixed = test.X[np.random.default_rng(seed).permutation(len(test))]
    columns, errors = np.arange(-1, test.X.shape[1]), []  # -1 is no column
    for batch in np.array_split(columns, -(-len(columns) * len(test) // CHUNK_ROWS)):
        X = np.concatenate([np.where(columns[1:] == shuffled, mixed, test.X) for shuffled in batch])
        errors.extend(((fitted.staged(X, np.array([size])).reshape(len(batch), -1) - test.y) ** 2).mean(axis=1))
    return np.asarray((np.array(errors[1:]) - errors[0]) / (errors[0] or 1.0))
