"""Errors against ensemble size, the choice of parameters, and what can be seen inside a fitted
model.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting.output import Disagreement, Errors, MemberSpread
from quantbag.forecast.fitting.splits import purged_folds
from quantbag.forecast.fitting.threads import in_threads
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.learners import Learner
from quantbag.timing import Floats, Ints

CHUNK_ROWS = 8192
SAMPLE_ROWS = 2000
TUNING_FOLDS = 3
STRENGTHS = np.array([step * 10**power for power in range(1, 8) for step in (1, 3)])
"""The strengths of shrinkage to choose among, in rows."""
PERIOD = 21
"""The bars whose errors a pilot adds together."""
CLUSTER_CORRELATION = 0.5


def curve_sizes(largest: int | None) -> Ints:
    """A hundred even steps: 10, 20, ... 1,000."""
    return np.unique(np.ceil(np.arange(1, 101) * (largest or 1) / 100).astype(np.int64))


def chunks(data: Dataset) -> Iterator[Dataset]:
    """The rows in pieces, since a table of members x rows can be far larger than the data."""
    return data.pieces(CHUNK_ROWS)


def staged_errors(fitted: FittedModel, data: Dataset, sizes: Ints) -> Floats:
    """Two rows by size: the mean squared error, and the share of wrong directions if forecasts are
    probabilities.
    """
    totals = np.zeros((2, len(sizes)))
    for chunk in chunks(data):
        staged = fitted.staged(chunk.X, sizes)
        totals[0] += ((staged - chunk.y) ** 2).sum(axis=1)
        totals[1] += ((staged > 0.5) != chunk.y).sum(axis=1) if fitted.probabilities else np.nan
    return totals / len(data)


def choose(learner: Learner, seed: int, train: Dataset) -> tuple[int, int]:
    """The best candidate and size (0 unless it is tuned) by purged cross-validation inside the
    training rows.
    """
    if len(learner.candidates) == 1 and not learner.auto_size:
        return 0, 0
    sizes = (
        curve_sizes(learner.estimator.n_estimators) if learner.auto_size else np.zeros(1, np.int64)
    )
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


def strength_errors(learner: Learner, seed: int, train: Dataset, test: Dataset) -> Errors | None:
    """A pilot's errors at every strength of shrinkage.

    None where its rows are too few for the model's settings.
    """
    period = -(-test.known // PERIOD)
    first = int(period.min())
    of_mean = np.bincount(period - first, (test.y - train.y.mean()) ** 2).astype(float)
    squared = np.zeros((len(of_mean), len(learner.candidates), len(learner.leaves), len(STRENGTHS)))
    with suppress(ValueError):  # If the settings are at fault, the real fits say so.
        for candidate, leaf in np.ndindex(squared.shape[1:3]):
            params = learner.candidates[candidate] | learner.leaves[leaf] | {"shrinkage": 0.0}
            fitted = FittedModel.fit(learner, params, seed, train)
            for batch in test.pieces(8 * CHUNK_ROWS):
                forecasts = in_threads(partial(_shrunk, fitted), chunks(batch), learner.threads)
                periods = -(-batch.known // PERIOD) - first
                for sums, errors in zip(
                    squared[:, candidate, leaf].T, np.hstack(forecasts) - batch.y, strict=True
                ):
                    # Row by row, so that a period's sum has the same bits whatever other rows there
                    # are.
                    np.add.at(sums, periods, errors**2)
        return Errors(first, squared, of_mean)
    return None


def _shrunk(fitted: FittedModel, rows: Dataset) -> Floats:
    return fitted.shrunk(rows.X, STRENGTHS)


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
    members = (
        members - members[:, :1]
    )  # so that a constant member has no variance, even by rounding
    variance = members.var(axis=1).cumsum()[count - 1] / count
    pooled = members.cumsum(axis=0)[count - 1].var(axis=1) / count**2
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.where(count > 1, (count * pooled / variance - 1) / (count - 1), np.nan)
    return MemberSpread(variance, correlation, pooled)


def shares(estimator: Any, attribute: str) -> Floats | None:
    """Each feature's share of a total that the estimator keeps by feature; None if it keeps no
    such.
    """
    values = getattr(estimator, attribute, None)
    return None if values is None else np.asarray(values / (values.sum() or 1))


def clusters(train: Dataset) -> Ints:
    """For each feature, the first feature of its cluster: average linkage on the size of their rank
    correlations.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(train.names) < 2:
        return np.zeros(1, np.int64)
    ranks = pd.DataFrame(train.thinned(SAMPLE_ROWS).X).rank()
    scores = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
    distances = (1 - np.abs(scores.T @ scores) / len(scores))[np.triu_indices(scores.shape[1], 1)]
    cluster = fcluster(
        linkage(np.maximum(distances, 0), "average"), 1 - CLUSTER_CORRELATION, "distance"
    )
    _, first, place = np.unique(cluster, return_index=True, return_inverse=True)
    return first[place]


def permutation_importance(
    fitted: FittedModel, test: Dataset, cluster: Ints, size: int, seed: int
) -> Floats:
    """How much the error of the first ``size`` members on unseen rows grows, as a share, when
    features are shuffled.

    Two rows by feature: shuffled alone, and together with its cluster, whose other features could
    stand in for it.
    """
    test = test.thinned(SAMPLE_ROWS)
    n_features = len(cluster)
    mixed = test.X[np.random.default_rng(seed).permutation(len(test))]
    asked = np.vstack(
        [np.zeros(n_features, bool), np.eye(n_features, dtype=bool), cluster[:, None] == cluster]
    )
    distinct, place = np.unique(asked, axis=0, return_inverse=True)
    errors: list[float] = []
    for batch in np.array_split(distinct, -(-len(distinct) * len(test) // CHUNK_ROWS)):
        X = np.concatenate([np.where(shuffled, mixed, test.X) for shuffled in batch])
        errors.extend(
            ((fitted.staged(X, np.array([size])).reshape(len(batch), -1) - test.y) ** 2).mean(
                axis=1
            )
        )
    unshuffled, *others = np.array(errors)[place.ravel()]
    return np.reshape((np.array(others) - unshuffled) / (unshuffled or 1.0), (2, n_features))
