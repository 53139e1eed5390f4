"""Simple models that an estimator may start from, so that it learns only what they leave.

Trees approximate a straight line by steps, which wastes their splits. A regression takes that part
first.

References
----------
Hoerl and Kennard (1970), "Ridge regression: biased estimation for nonorthogonal problems".
Corsi (2009), "A simple approximate long-memory model of realized volatility".
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from quantbag.forecast.labels import volatility
from quantbag.jit import kernel
from quantbag.timing import Bools, Floats

if TYPE_CHECKING:
    from quantbag.forecast.dataset import Dataset

RIDGE_ROWS = 1_000_000
"""The most rows that the ridge regression reads."""
QUANTILE_ROWS = 5000
TAIL = 0.01
"""The share of a feature's values that is cut off at each end, so that outliers tilt no slope."""
PENALTIES = 10.0 ** np.arange(-3, 3.5, 0.5)
"""For each training row, on standardised features."""
RIDGE_FOLDS = 4
CHUNK_ROWS = 8192
IN_UNITS_OF_RETURNS = (volatility.PAST, "lag_", "return_", "volatility_", "range_", "gap_")
"""How the names begin of the built-in features that grow with volatility."""


@dataclass(frozen=True)
class Start:
    """A linear forecast, and how another model's forecast is put on top of it.

    The whole is ``linear + scale x other``, or ``linear x (1 + other)`` where some features are
    ``relative``. Arrays are by feature.
    """

    intercept: float
    slopes: Floats
    centre: Floats
    """It stands in for a missing value."""
    low: Floats
    high: Floats
    floor: float = -np.inf
    scale: float = 1.0
    relative: Bools = field(default_factory=lambda: np.zeros(0, bool))
    """The features that the other model sees as multiples of the linear forecast."""

    @classmethod
    def constant(cls, value: float, n_features: int, scale: float = 1.0) -> Self:
        zeros = np.zeros(n_features)
        return cls(value, zeros, zeros, zeros, zeros, scale=scale)

    def predict(self, X: NDArray[Any]) -> Floats:
        rows = np.ascontiguousarray(X, np.float32)
        terms = _sum_terms(rows, self.slopes, self.centre, self.low, self.high)
        return np.asarray(np.maximum(self.intercept + terms, self.floor))

    def predict_rows(self, rows: "Dataset") -> Floats:
        """Predict a piece at a time, since all the features may not fit in memory."""
        return np.concatenate([self.predict(piece.X) for piece in rows.pieces(CHUNK_ROWS)])

    def features(self, X: NDArray[Any]) -> NDArray[Any]:
        """What the other model sees."""
        if not self.relative.any():
            return X
        return np.where(self.relative, X / self.predict(X)[:, None], X).astype(np.float32)

    def remainder(self, rows: "Dataset", y: Floats) -> Floats:
        """What the other model learns."""
        linear = self.predict_rows(rows)
        return np.asarray((y - linear) / self._unit(linear))

    def plus(self, X: NDArray[Any], other: Floats) -> Floats:
        """The whole forecast. The last axis of ``other`` is by row."""
        linear = self.predict(X)
        return np.asarray(linear + self._unit(linear) * other)

    def _unit(self, linear: Floats) -> Floats | float:
        return linear if self.relative.any() else self.scale


@kernel
def _sum_terms(
    X: NDArray[np.float32], slopes: Floats, centre: Floats, low: Floats, high: Floats
) -> Floats:
    """Sum each row's terms in a fixed order. BLAS would sum in one that depends on other rows."""
    sums = np.zeros(len(X))
    for row in range(len(X)):
        total = 0.0
        for feature in range(len(slopes)):
            value = X[row, feature]
            if not np.isnan(value):
                bounded = min(max(value, low[feature]), high[feature])
                total += slopes[feature] * (bounded - centre[feature])
        sums[row] = total
    return sums


def ridge(train: "Dataset", weight: Floats | None) -> Start:
    """Fit a ridge regression, with the penalty that errs least on blocks of dates left out."""
    rows = train.sampled(RIDGE_ROWS)
    weight = np.ones(len(train)) if weight is None else weight
    weight = weight[train.place.searchsorted(rows.place)]
    low, high, centre, spread = _ranges(rows.sampled(QUANTILE_ROWS).X)
    excess = rows.y - train.y.mean()
    n_features = len(centre)
    grams = np.zeros((RIDGE_FOLDS, n_features, n_features))
    moments = np.zeros((RIDGE_FOLDS, n_features))
    bounds = rows.row.searchsorted(np.linspace(rows.row[0], rows.row[-1] + 1, RIDGE_FOLDS + 1))
    for fold in range(RIDGE_FOLDS):
        for first in range(bounds[fold], bounds[fold + 1], CHUNK_ROWS):
            chunk = slice(first, min(first + CHUNK_ROWS, bounds[fold + 1]))
            root_weight = np.sqrt(weight[chunk])
            scores = (np.clip(rows[chunk].X, low, high) - centre) / spread
            scores[np.isnan(scores)] = 0
            scores *= root_weight[:, None]
            grams[fold] += scores.T @ scores
            moments[fold] += scores.T @ (root_weight * excess[chunk])
    gram = grams.sum(axis=0)
    moment = moments.sum(axis=0)
    penalties = PENALTIES * weight.sum()
    errors = np.zeros(len(penalties))
    for fold_gram, fold_moment in zip(grams, moments, strict=True):
        slopes = _ridge_path(gram - fold_gram, moment - fold_moment, penalties)
        # The fold's squared error, less that of the mean.
        errors += ((slopes @ fold_gram) * slopes).sum(axis=1) - 2 * slopes @ fold_moment
    best = _ridge_path(gram, moment, penalties)[errors.argmin()]
    return Start(float(train.y.mean()), best / spread, centre, low, high)


def _ranges(X: NDArray[Any]) -> tuple[Floats, Floats, Floats, Floats]:
    """Each feature's bounds, and its mean and standard deviation within them."""
    values = np.where(np.isnan(X).all(axis=0), 0.0, X.astype(float))
    low, high = np.nanquantile(values, [TAIL, 1 - TAIL], axis=0)
    # A rare flag lies wholly in a tail.
    is_rare = low == high
    low = np.where(is_rare, np.nanmin(values, axis=0), low)
    high = np.where(is_rare, np.nanmax(values, axis=0), high)
    bounded = np.clip(values, low, high)
    spread = np.where(low < high, np.nanstd(bounded, axis=0), np.inf)
    return low, high, np.nanmean(bounded, axis=0), spread


def _ridge_path(gram: Floats, moment: Floats, penalties: Floats) -> Floats:
    """Penalty x feature: the slopes."""
    eigenvalues, directions = np.linalg.eigh(gram)
    along = directions.T @ moment / (eigenvalues + penalties[:, None])
    return np.asarray(along @ directions.T)


def har(train: "Dataset", weight: Floats | None = None) -> Start:
    """Regress volatility on that of the last day, week and month, by least squares.

    The other model then learns the ratio to it, from features that are free of scale too, so that
    calm years and wild ones teach the same lesson.
    """
    names = [f"{volatility.PAST}{window}" for window in volatility.HAR_WINDOWS]
    columns = [train.names.index(name) for name in names]
    past = np.column_stack([train.feature(name) for name in names]).astype(float)
    is_whole = ~np.isnan(past).any(axis=1)
    mean = float(train.y.mean())
    n_features = len(train.names)
    if is_whole.sum() <= len(names) or mean <= 0:
        return Start.constant(mean, n_features)
    past = past[is_whole]
    y = train.y[is_whole]
    centre = np.zeros(n_features)
    centre[columns] = past.mean(axis=0)
    past -= centre[columns]
    slopes = np.zeros(n_features)
    slopes[columns] = np.linalg.lstsq(past.T @ past, past.T @ y, rcond=None)[0]
    unbounded = np.full(n_features, np.inf)
    return Start(
        float(y.mean()),
        slopes,
        centre,
        -unbounded,
        unbounded,
        floor=volatility.FLOOR * mean,
        relative=np.array([name.startswith(IN_UNITS_OF_RETURNS) for name in train.names]),
    )


STARTS: dict[str, Callable[["Dataset", Floats | None], Start] | None] = {
    "mean": None,
    "ridge": ridge,
    "har": har,
}
"""By a model's ``start_from``. Each takes the training rows and their weights."""
