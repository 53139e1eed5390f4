"""Small regressors to bag: LOESS, a neural network, pre-test regression, and quantile and binary
predictors.

In each, a row of weight 2 counts as two observations, which is how a bootstrap sample arrives. No
result depends on the units of a column, and a row's prediction does not depend, even in its last
bit, on the rows predicted with it.
"""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, _fit_context
from sklearn.neural_network import MLPRegressor
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from quantbag.jit import kernel

Floats = NDArray[np.float64]

NO_VARIANCE = (
    1e-10  # A direction of the standardised features with less variance than this gets no slope.
)


class ScaledLearner(RegressorMixin, BaseEstimator):
    """Checks the input and standardises the features."""

    def _training_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
        """Standardised features, targets and weights of the rows that have weight, and which rows
        those are.
        """
        features, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weight = _check_sample_weight(
            sample_weight, features, dtype=np.float64, ensure_non_negative=True
        )
        used = weight > 0
        features = features[used]
        target = target[used].astype(np.float64)
        weight = weight[used]
        # Measuring from the first row makes the variance of a constant column exactly zero.
        self.mean_ = features[0] + weight @ (features - features[0]) / weight.sum()
        centred = features - self.mean_
        scale = np.sqrt(weight @ centred**2 / weight.sum())
        self.scale_ = np.where(scale > 0, scale, 1.0)
        return centred / self.scale_, target, weight, used

    def _test_rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features: Floats = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return features


class LoessRegressor(ScaledLearner):
    """Cleveland's local regression: a plane fitted around each predicted row, with tricube weights.

    Distances are Euclidean in standardised features. Predicting takes time in proportion to
    training rows × predicted rows.

    Parameters
    ----------
    span
        The share of the training weight in a neighbourhood.

    Examples
    --------
    >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
    >>> LoessRegressor(span=0.5).fit(X, y).predict([[10]]).round(3)
    array([11.])
    """

    _parameter_constraints: ClassVar = {"span": [Interval(Real, 0, 1, closed="right")]}

    def __init__(self, *, span: float = 0.75) -> None:
        self.span = span

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Store the rows.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.

        Returns
        -------
        The estimator, fitted.

        Examples
        --------
        >>> LoessRegressor().fit([[0], [1], [2]], [0.0, 1.0, 4.0]).n_features_in_
        1
        """
        features, target, self.weight_, _ = self._training_rows(X, y, sample_weight)
        self.columns_ = np.ascontiguousarray(np.vstack([features.T, target]))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Fit a plane around each row, and read it there.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.

        Examples
        --------
        >>> LoessRegressor().fit([[0], [1], [2]], [5.0, 5.0, 5.0]).predict([[1]]).round(3)
        array([5.])
        """
        points = (self._test_rows(X) - self.mean_) / self.scale_
        reach = self.span * self.weight_.sum() * (1 - 1e-12)
        batches = np.array_split(points, -(-len(points) // 256))
        return np.concatenate([self._local_planes(batch, reach) for batch in batches])

    def _local_planes(self, points: Floats, reach: float) -> Floats:
        means, covariances = _local_moments(self.columns_, self.weight_, points, reach)
        variances, axes = np.linalg.eigh(covariances[:, :-1, :-1])
        offsets = (axes * (points - means[:, :-1])[:, :, None]).sum(axis=1)
        slopes = (axes * covariances[:, :-1, -1:]).sum(axis=1) / np.where(
            variances > NO_VARIANCE, variances, np.inf
        )
        heights: Floats = means[:, -1] + (offsets * slopes).sum(axis=1)
        return heights


@kernel
def _radius(distance: Floats, weight: Floats, reach: float) -> float:
    """The least distance within which the rows weigh ``reach``: a weighted quickselect,
    on copies.
    """
    distance, weight, size = distance.copy(), weight.copy(), len(distance)
    while True:
        pivot = float(distance[size // 2])
        nearer = level = 0.0
        for row in range(size):
            nearer += weight[row] * (distance[row] < pivot)
            level += weight[row] * (distance[row] == pivot)
        if nearer < reach <= nearer + level:
            return pivot
        side = -1.0 if reach <= nearer else 1.0
        if side > 0:
            reach -= nearer + level
        kept = 0
        for row in range(size):
            here = distance[row]
            distance[kept], weight[kept] = here, weight[row]
            kept += side * (here - pivot) > 0
        if kept == 0:
            return pivot
        size = kept


@kernel
def _dot(left: Floats, right: Floats) -> float:
    """Four running sums, for speed, in a fixed order, for the same bits on every processor."""
    a = b = c = d = 0.0
    whole = len(left) - len(left) % 4
    for row in range(0, whole, 4):
        a += left[row] * right[row]
        b += left[row + 1] * right[row + 1]
        c += left[row + 2] * right[row + 2]
        d += left[row + 3] * right[row + 3]
    for row in range(whole, len(left)):
        a += left[row] * right[row]
    return (a + b) + (c + d)


@kernel
def _local_moments(
    columns: Floats, weight: Floats, points: Floats, reach: float
) -> tuple[Floats, Floats]:
    """Around each point, the tricube-weighted means and covariances of ``columns``: the features,
    then the target.
    """
    width, n_rows = columns.shape
    means = np.empty((len(points), width))
    covariances = np.empty((len(points), width, width))
    squared = np.empty(n_rows)
    tricube = np.empty(n_rows)
    weighted = np.empty(n_rows)
    centred = np.empty_like(columns)
    for point in range(len(points)):
        squared[:] = 0.0
        for i in range(width - 1):
            centre = points[point, i]
            for row in range(n_rows):
                squared[row] += (columns[i, row] - centre) ** 2
        # A hair wider than the farthest neighbour, so that neighbours all at one distance still
        # have weight.
        shrink = 1 / (_radius(squared, weight, reach) * (1 + 1e-9) + 1e-100)
        for row in range(n_rows):
            ratio = squared[row] * shrink
            tricube[row] = weight[row] * max(1 - ratio * np.sqrt(ratio), 0.0) ** 3
        total = tricube.sum()
        for i in range(width):
            means[point, i] = mean = _dot(tricube, columns[i]) / total
            for row in range(n_rows):
                centred[i, row] = columns[i, row] - mean
                weighted[row] = tricube[row] * centred[i, row]
            for j in range(i + 1):
                covariances[point, i, j] = covariances[point, j, i] = (
                    _dot(weighted, centred[j]) / total
                )
    return means, covariances


class NetworkRegressor(ScaledLearner):
    """scikit-learn's ``MLPRegressor`` with one small hidden layer, on standardised features and a
    standardised target.

    Unscaled, it learns little from values near 0.01.

    Parameters
    ----------
    n_hidden
        The units in that layer.
    alpha
        The penalty on the squared coefficients.
    random_state
        The seed.

    Examples
    --------
    >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
    >>> NetworkRegressor(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    _parameter_constraints: ClassVar = {"n_hidden": [Interval(Integral, 1, None, closed="left")]}

    def __init__(self, *, n_hidden: int = 8, alpha: float = 1.0, random_state: Any = None) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.

        Returns
        -------
        The estimator, fitted.

        Examples
        --------
        >>> NetworkRegressor(random_state=0).fit([[0], [1], [2]], [0.0, 1.0, 4.0]).n_features_in_
        1
        """
        features, target, weight, _ = self._training_rows(X, y, sample_weight)
        self.target_mean_ = np.average(target, weights=weight)
        self.target_scale_ = np.sqrt(np.average((target - self.target_mean_) ** 2, weights=weight))
        training = {
            "learning_rate_init": 0.01,
            "tol": 1e-3,
            "n_iter_no_change": 3,
            "max_iter": 1000,
        }
        network = MLPRegressor(
            hidden_layer_sizes=self.n_hidden, alpha=self.alpha, random_state=self.random_state
        )
        scaled = (target - self.target_mean_) / (self.target_scale_ or 1.0)
        self.network_ = network.set_params(**training).fit(features, scaled, sample_weight=weight)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Forecast, in the target's own units.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.

        Examples
        --------
        >>> NetworkRegressor(random_state=0).fit([[0], [1], [2]], [0.0, 1.0, 4.0]).predict([[1]]).shape
        (1,)
        """
        features = (self._test_rows(X) - self.mean_) / self.scale_
        (inner, outer) = self.network_.coefs_
        (inner_bias, outer_bias) = self.network_.intercepts_
        hidden = np.maximum(
            np.column_stack([row_sums(features, unit) for unit in inner.T]) + inner_bias, 0
        )
        prediction: Floats = self.target_mean_ + self.target_scale_ * (
            row_sums(hidden, outer[:, 0]) + outer_bias
        )
        return prediction


def row_sums(rows: Floats, coefficients: Floats) -> Floats:
    """``rows @ coefficients``, which itself rounds differently with the number of rows."""
    sums: Floats = (rows * coefficients).sum(axis=1)
    return sums


class LinearLearner(ScaledLearner):
    """A learner whose fit is ``coef_`` and ``intercept_``, in the units of the data."""

    def _keep(self, intercept: float, slopes: Floats) -> Self:
        self.coef_ = slopes / self.scale_
        self.intercept_ = float(intercept - self.mean_ @ self.coef_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """``intercept_`` plus the features times ``coef_``.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.

        Examples
        --------
        >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
        >>> LinearQuantileRegressor().fit(X, y).predict([[20]]).round(3)
        array([31.])
        """
        return row_sums(self._test_rows(X), self.coef_) + self.intercept_


def _whitening(features: Floats, weight: Floats) -> Floats:
    """The matrix that turns standardised features into uncorrelated ones of variance 1, less any
    that are redundant.
    """
    variances, axes = np.linalg.eigh((features.T * weight) @ features / weight.sum())
    real = variances > NO_VARIANCE
    whitening: Floats = axes[:, real] / np.sqrt(variances[real])
    return whitening


def _influence(features: Floats, weight: Floats) -> Floats:
    """Features × rows.

    Its product with the weighted, centred target gives the least-squares slopes.
    """
    whitening = _whitening(features, weight)
    influence: Floats = whitening @ whitening.T @ features.T / weight.sum()
    return influence


class PretestRegressor(LinearLearner):
    """Least squares, refitted without the features whose robust t is too small (Inoue and Kilian).

    The intercept always stays. After fitting, ``t_values_`` holds the first regression's
    t-statistics and ``support_`` marks the features kept.

    Parameters
    ----------
    critical_value
        The size of t that keeps a feature.
    lags
        The periods of Newey and West's standard errors. 0 gives White's, and None chooses for each
        slope by Andrews' AR(1) rule, so that overlapping labels need no setting.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(200, 3))
    >>> PretestRegressor().fit(noise[:, :2], noise[:, 0] + noise[:, 2]).support_
    array([ True, False])
    """

    _parameter_constraints: ClassVar = {
        "critical_value": [Interval(Real, 0, None, closed="left")],
        "lags": [Interval(Integral, 0, None, closed="left"), None],
    }

    def __init__(self, *, critical_value: float = 1.96, lags: int | None = None) -> None:
        self.critical_value = critical_value
        self.lags = lags

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Test the features, and fit on those that pass.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.
        groups
            Each row's period; rows of one period count as one observation (Driscoll and Kraay).
            Without it, the rows must be in order of time.

        Returns
        -------
        The estimator, fitted.

        Examples
        --------
        >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
        >>> PretestRegressor().fit(X, y).coef_.round(3)
        array([2.])
        """
        features, target, weight, used = self._training_rows(X, y, sample_weight)
        check_consistent_length(used, groups)
        mean = weight @ target / weight.sum()
        target = target - mean
        influence = _influence(features, weight)
        slopes = influence @ (weight * target)
        # The root makes k copies of a row add k times its variance, as k separate draws do, and not
        # k² times.
        scores = influence * (np.sqrt(weight) * (target - features @ slopes))
        if groups is not None:
            periods = np.unique(np.asarray(groups)[used], return_inverse=True)[1]
            scores = np.array([np.bincount(periods, score) for score in scores])
        errors = np.sqrt([_variance_of_sum(score, self.lags) for score in scores])
        rounding = 1e-12 * np.abs(target).max() or 1.0
        self.t_values_ = slopes / np.maximum(errors, rounding)
        self.support_ = np.abs(self.t_values_) >= self.critical_value
        slopes = np.zeros_like(slopes)
        slopes[self.support_] = _influence(features[:, self.support_], weight) @ (weight * target)
        return self._keep(mean, slopes)


def _variance_of_sum(scores: Floats, lags: int | None) -> float:
    """Newey and West's estimate.

    Squared sums over a sliding window weigh each lag just as Bartlett's kernel does.
    """
    if lags is None:
        rho = np.clip(scores[1:] @ scores[:-1] / (scores @ scores or 1.0), -0.97, 0.97)
        lags = int(1.1447 * (len(scores) * (2 * rho / (1 - rho**2)) ** 2) ** (1 / 3))
    width = min(lags + 1, len(scores))
    sums = np.convolve(scores, np.ones(width))
    return float(sums @ sums / width)


class LinearQuantileRegressor(LinearLearner):
    """Koenker and Bassett's regression for the ``quantile`` of the target, with no penalty.

    It finds the same plane as scikit-learn's ``QuantileRegressor(alpha=0)``, by a method that suits
    many rows and few features. A quantile is not an expected value: the median of a skewed target
    differs from its mean.

    Parameters
    ----------
    quantile
        Between 0 and 1; 0.5 is the median.

    Examples
    --------
    >>> LinearQuantileRegressor().fit([[0], [1], [2], [3], [4]], [0, 1, 90, 3, 4]).predict([[2]]).round(3)
    array([2.])
    """

    _parameter_constraints: ClassVar = {"quantile": [Interval(Real, 0, 1, closed="neither")]}

    def __init__(self, *, quantile: float = 0.5) -> None:
        self.quantile = quantile

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the plane.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.

        Returns
        -------
        The estimator, fitted.

        Examples
        --------
        >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
        >>> LinearQuantileRegressor().fit(X, y).coef_.round(3)
        array([2.])
        """
        features, target, weight, _ = self._training_rows(X, y, sample_weight)
        weight = weight / weight.mean()
        mean = np.average(target, weights=weight)
        self.target_scale_ = float(np.average(np.abs(target - mean), weights=weight))
        whitening = _whitening(features, weight)
        design = np.vstack([np.ones(len(target)), whitening.T @ features.T])
        scaled = (target - mean) / (self.target_scale_ or 1.0)
        plane = self.target_scale_ * _quantile_plane(
            design * weight, scaled * weight, self.quantile
        )
        return self._keep(mean + plane[0], whitening @ plane[1:])


def _quantile_plane(design: Floats, target: Floats, quantile: float) -> Floats:
    """The coefficients of least pinball loss, for a ``design`` of features × rows, by a primal-dual
    interior point.

    ``parts`` splits each residual into its negative and its positive part, and ``duals`` holds a
    number in (0, 1) and its complement. Their products sum to a bound on the excess loss, which
    Mehrotra's steps drive to zero.
    """
    plane = np.asarray(np.linalg.solve(design @ design.T, design @ target), dtype=np.float64)
    signs = np.array([[1.0], [-1.0]])
    parts = np.maximum(signs * (plane @ design - target), 0) + 0.1
    duals = np.repeat([[1 - quantile], [quantile]], len(target), axis=1)

    def newton_step(wanted: Floats) -> tuple[Floats, Floats, Floats]:
        """The moves of the plane, the parts and the duals that change each product by ``wanted``
        times its dual.
        """
        pull = wanted[0] - wanted[1]
        move = inverse @ (weighted @ pull)
        d_duals = signs * (give * (pull - move @ design))
        d_parts = wanted - ratios * d_duals
        length = 0.9995 / max(0.9995, -(d_parts / parts).min())
        return (
            length * move,
            length * d_parts,
            d_duals * (0.9995 / max(0.9995, -(d_duals / duals).min())),
        )

    for _ in range(500):
        gap = np.vdot(parts, duals) / parts.size
        if gap < 1e-12:
            return plane
        ratios = parts / duals
        give = 1 / (ratios[0] + ratios[1])
        weighted = design * give
        inverse = np.linalg.pinv(weighted @ design.T, hermitian=True)
        _, d_parts, d_duals = newton_step(-parts)
        aim = gap * (np.vdot(parts + d_parts, duals + d_duals) / parts.size / gap) ** 3
        move, d_parts, d_duals = newton_step((aim - d_parts * d_duals) / duals - parts)
        plane = plane + move
        parts = parts + d_parts
        duals = duals + d_duals
    raise ValueError(
        f"The regression for quantile={quantile} did not converge. Try a quantile nearer 0.5."
    )


class BinaryQuantileRegressor(LinearQuantileRegressor):
    """Lee and Yang's binary predictor: 1 where the fitted ``quantile`` of a real-valued target is
    positive, else 0.

    Bagged, it gives the share of members that vote for a rise. That is neither a forecast of the
    target nor a calibrated probability.

    Parameters
    ----------
    quantile
        Between 0 and 1. A lower one calls fewer rises.

    Examples
    --------
    >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
    >>> BinaryQuantileRegressor(quantile=0.4).fit(X, y).predict([[0], [19]])
    array([0., 1.])
    """

    def predict(self, X: ArrayLike) -> Floats:
        # Where many targets are exactly zero so is the quantile, and the solver's last digits must
        # not cast the vote.
        """Call each row.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        1 where the fitted quantile is positive, else 0.

        Examples
        --------
        >>> BinaryQuantileRegressor().fit([[0], [1], [2]], [-1.0, 0.5, 2.0]).predict([[2]])
        array([1.])
        """
        return (super().predict(X) > 1e-7 * self.target_scale_).astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags
