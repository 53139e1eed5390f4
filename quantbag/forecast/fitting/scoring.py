"""Errors against ensemble size, tuning, and what can be seen inside a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting.output import Disagreement, MemberSpread
from quantbag.forecast.fitting.splits import purged_folds
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.learners import Learner
from quantbag.timing import Floats, Ints

CHUNK_ROWS = 8192
"""Rows are predicted in pieces, since members x rows can be far larger than the data."""
SAMPLE_ROWS = 2000
TUNING_FOLDS = 3
REFITTED_SIZES = 5
CLUSTER_CORRELATION = 0.5


def curve_sizes(largest: int | None) -> Ints:
    """A hundred even steps: 10, 20, ... 1,000."""
    return np.unique(np.ceil(np.arange(1, 101) * (largest or 1) / 100).astype(np.int64))


def staged_errors(fitted: FittedModel, data: Dataset, sizes: Ints) -> Floats:
    """Two rows by size: the mean squared error and, for probabilities, the share of wrong sides."""
    totals = np.zeros((2, len(sizes)))
    for chunk in data.pieces(CHUNK_ROWS):
        staged = fitted.staged(chunk.X, sizes)
        totals[0] += ((staged - chunk.y) ** 2).sum(axis=1)
        totals[1] += ((staged > 0.5) != chunk.y).sum(axis=1) if fitted.probabilities else np.nan
    return totals / len(data)


def choose(learner: Learner, seed: int, train: Dataset) -> tuple[int, int]:
    """Pick a candidate and a size (0 unless it is tuned) by purged cross-validation."""
    if len(learner.candidates) == 1 and not learner.auto_size:
        return 0, 0
    sizes = np.zeros(1, np.int64)
    if learner.auto_size:
        sizes = curve_sizes(learner.estimator.n_estimators)
    errors = np.zeros((len(learner.candidates), len(sizes)))
    for past, future in purged_folds(train.row, train.known, TUNING_FOLDS):
        test = train[future]
        for candidate, params in enumerate(learner.candidates):
            fitted = FittedModel.fit(learner, params, seed, train[past])
            if learner.auto_size and fitted.n_stages is None:
                errors[candidate] += _refitted_errors(
                    learner, params, seed, train[past], test, sizes
                )
            elif learner.auto_size:
                errors[candidate] += staged_errors(fitted, test, sizes)[0]
            else:
                errors[candidate] += np.mean((fitted.predict(test.X) - test.y) ** 2)
    best, size = divmod(int(np.argmin(np.nan_to_num(errors, nan=np.inf))), len(sizes))
    return best, int(sizes[size])


def _refitted_errors(
    learner: Learner, params: dict[str, Any], seed: int, train: Dataset, test: Dataset, sizes: Ints
) -> Floats:
    """The error by size of a model that has no stages, from fits at a few sizes; NaN at
    the rest.
    """
    errors = np.full(len(sizes), np.nan)
    for place in np.unique(np.geomspace(1, len(sizes), REFITTED_SIZES).round().astype(int)) - 1:
        fitted = FittedModel.fit(learner, params | {"n_estimators": int(sizes[place])}, seed, train)
        errors[place] = np.mean((fitted.predict(test.X) - test.y) ** 2)
    return errors


def disagreement(fitted: FittedModel, test: Dataset, forecast: Floats) -> Disagreement | None:
    """Measure how far the members differ on each row; None for a model without members."""
    members = fitted.members(test.X)
    if members is None:
        return None
    members = np.sort(members.T, axis=1)
    tail = int(0.025 * members.shape[1])
    middle = 0.5 if fitted.probabilities else 0.0
    agreement = (np.sign(members - middle) == np.sign(forecast - middle)[:, None]).mean(axis=1)
    return Disagreement(members[:, tail].copy(), members[:, -1 - tail].copy(), agreement)


def member_spread(fitted: FittedModel, test: Dataset, sizes: Ints) -> MemberSpread | None:
    """Measure the members' variance and correlation by ensemble size."""
    members = fitted.members(test.thinned(SAMPLE_ROWS // 8).X)
    if members is None or min(members.shape) < 2:
        return None
    count = np.minimum(sizes, len(members))
    # A constant member must have no variance, even by rounding.
    members = members - members[:, :1]
    variance = members.var(axis=1).cumsum()[count - 1] / count
    pooled = members.cumsum(axis=0)[count - 1].var(axis=1) / count**2
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.where(count > 1, (count * pooled / variance - 1) / (count - 1), np.nan)
    return MemberSpread(variance, correlation, pooled)


def clusters(train: Dataset) -> Ints:
    """Name each feature's cluster by its first feature, by average linkage on rank correlation."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(train.names) < 2:
        return np.zeros(1, np.int64)
    ranks = pd.DataFrame(train.thinned(SAMPLE_ROWS).X).rank()
    scores = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
    distances = (1 - np.abs(scores.T @ scores) / len(scores))[np.triu_indices(scores.shape[1], 1)]
    tree = linkage(np.maximum(distances, 0), "average")
    cluster = fcluster(tree, 1 - CLUSTER_CORRELATION, "distance")
    _, first, place = np.unique(cluster, return_index=True, return_inverse=True)
    return first[place]


def permutation_importance(
    fitted: FittedModel, test: Dataset, cluster: Ints, size: int, seed: int
) -> Floats:
    """Measure the relative rise of the first ``size`` members' error as features are shuffled.

    Two rows by feature: shuffled alone, and together with its cluster, whose other features could
    stand in for it.

    References
    ----------
    Breiman (2001), "Random forests".
    """
    test = test.thinned(SAMPLE_ROWS)
    n_features = len(cluster)
    shuffled_X = test.X[np.random.default_rng(seed).permutation(len(test))]
    nothing = np.zeros(n_features, bool)
    alone = np.eye(n_features, dtype=bool)
    together = cluster[:, None] == cluster
    masks, place = np.unique(np.vstack([nothing, alone, together]), axis=0, return_inverse=True)
    n_batches = -(-len(masks) * len(test) // CHUNK_ROWS)
    errors: list[float] = []
    for batch in np.array_split(masks, n_batches):
        X = np.concatenate([np.where(mask, shuffled_X, test.X) for mask in batch])
        forecasts = fitted.staged(X, np.array([size])).reshape(len(batch), -1)
        errors.extend(((forecasts - test.y) ** 2).mean(axis=1))
    unshuffled, *others = np.array(errors)[place.ravel()]
    rise = (np.array(others) - unshuffled) / (unshuffled or 1.0)
    return np.reshape(rise, (2, n_features))
