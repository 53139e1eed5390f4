"""Small regressors to bag: LOESS, a network, pre-test regression and quantile regression.

In each, a row of weight 2 counts as two observations, which is how a bootstrap sample arrives. No
result depends on the units of a column, and a row's prediction does not depend, even in its last
bit, on the rows predicted with it.

References
----------
Cleveland (1979). Robust Locally Weighted Regression and Smoothing Scatterplots.
Inoue and Kilian (2008). How Useful Is Bagging in Forecasting Economic Time Series?
Koenker and Bassett (1978). Regression Quantiles.
Lee and Yang (2006). Bagging Binary and Quantile Predictors for Time Series.
Newey and West (1987). A Simple, Positive Semi-Definite, Heteroskedasticity and Autocorrelation
Consistent Covariance Matrix.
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

from quantbag.ensembles.loess import local_moments
from quantbag.ensembles.pinball import quantile_plane

Floats = NDArray[np.float64]

# A direction of the standardised features with less variance than this gets no slope.
NO_VARIANCE = 1e-10


class ScaledLearner(RegressorMixin, BaseEstimator):
    """Checks the input and standardises the features."""

    def _training_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
        """Give the standardised features, targets, weights and mask of the rows with weight."""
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
        """
        points = (self._test_rows(X) - self.mean_) / self.scale_
        reach = self.span * self.weight_.sum() * (1 - 1e-12)
        batches = np.array_split(points, -(-len(points) // 256))
        return np.concatenate([self._local_planes(batch, reach) for batch in batches])

    def _local_planes(self, points: Floats, reach: float) -> Floats:
        means, covariances = local_moments(self.columns_, self.weight_, points, reach)
        variances, axes = np.linalg.eigh(covariances[:, :-1, :-1])
        offsets = (axes * (points - means[:, :-1])[:, :, None]).sum(axis=1)
        spread = np.where(variances > NO_VARIANCE, variances, np.inf)
        slopes = (axes * covariances[:, :-1, -1:]).sum(axis=1) / spread
        heights: Floats = means[:, -1] + (offsets * slopes).sum(axis=1)
        return heights


class NetworkRegressor(ScaledLearner):
    """scikit-learn's ``MLPRegressor`` with one small hidden layer, on standardised data.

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
        """
        features = (self._test_rows(X) - self.mean_) / self.scale_
        inner, outer = self.network_.coefs_
        inner_bias, outer_bias = self.network_.intercepts_
        inputs = np.column_stack([row_sums(features, unit) for unit in inner.T])
        hidden = np.maximum(inputs + inner_bias, 0)
        scaled = row_sums(hidden, outer[:, 0]) + outer_bias
        prediction: Floats = self.target_mean_ + self.target_scale_ * scaled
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
        """
        return row_sums(self._test_rows(X), self.coef_) + self.intercept_


def _whitening(features: Floats, weight: Floats) -> Floats:
    """Find the matrix that decorrelates standardised features, dropping redundant ones."""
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
    >>> model = LinearQuantileRegressor().fit([[0], [1], [2], [3], [4]], [0, 1, 90, 3, 4])
    >>> model.predict([[2]]).round(3)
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
        """
        features, target, weight, _ = self._training_rows(X, y, sample_weight)
        weight = weight / weight.mean()
        mean = np.average(target, weights=weight)
        self.target_scale_ = float(np.average(np.abs(target - mean), weights=weight))
        whitening = _whitening(features, weight)
        design = np.vstack([np.ones(len(target)), whitening.T @ features.T])
        scaled = (target - mean) / (self.target_scale_ or 1.0)
        plane = self.target_scale_ * quantile_plane(design * weight, scaled * weight, self.quantile)
        return self._keep(mean + plane[0], whitening @ plane[1:])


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
        """Call each row.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        1 where the fitted quantile is positive, else 0.
        """
        # Where many targets are exactly zero so is the quantile, and the solver's last digits must
        # not cast the vote.
        return (super().predict(X) > 1e-7 * self.target_scale_).astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags
