"""AdaBoost.R2, SAMME and gradient boosting.

References
----------
Drucker (1997). Improving Regressors using Boosting Techniques.
Friedman (2001). Greedy Function Approximation: A Gradient Boosting Machine.
Zhu, Zou, Rosset and Hastie (2009). Multi-class AdaBoost.
"""

from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.utils._param_validation import Interval, StrOptions

from quantbag.ensembles.base import (
    COMMON_PARAMETERS,
    MAX_TARGET,
    MemberForecasts,
    Rows,
    TreeClassifier,
    TreeRegressor,
    shares,
)
from quantbag.ensembles.core.draw import SLOT
from quantbag.ensembles.core.grow import Rules
from quantbag.ensembles.core.members import (
    ADABOOST_LOSSES,
    GRADIENT_LOSSES,
    Boost,
    chance_error,
    grow_adaboost_r2,
    grow_gradient,
    grow_samme,
)
from quantbag.ensembles.core.predict import DAMAGED, staged_medians
from quantbag.ensembles.core.simd import PADDING
from quantbag.ensembles.growing import AnyTable, grow_members
from quantbag.ensembles.quantiles import weighted_quantiles
from quantbag.ensembles.resampling import member_seeds, plan_sampling
from quantbag.ensembles.shrinkage import Shrinkable, average_leaves
from quantbag.ensembles.trees import Columns
from quantbag.jit import Array

_BOOSTING_PARAMETERS = {
    **COMMON_PARAMETERS,
    "learning_rate": [Interval(Real, 0, 1e6, closed="right")],
}
_MEDIAN_ANSWERS = 2**18  # rows x members held at a time


class _AdaBoost(MemberForecasts):
    """``estimator_weights_`` and ``estimator_errors_`` have an entry for each member kept."""

    _learned = (*MemberForecasts._learned, "estimator_weights_", "estimator_errors_")

    def _scales(self) -> Array:
        return self.estimator_weights_

    def _boost(
        self, loop: Callable[..., None], table: AnyTable, rules: Rules, *settings: Any
    ) -> None:
        n_rows = len(table.y)
        seeds = member_seeds(self.random_state, self.n_estimators)
        weight = np.maximum(table.weight / table.weight.sum(), np.finfo(float).eps)
        boost = Boost(
            weight=np.concatenate([weight, np.zeros(PADDING)]),
            total=np.array([weight.sum()]),
            losses=np.zeros(n_rows + PADDING),
            slots=np.empty(2 * n_rows + 1, SLOT),
            errors=np.empty(len(seeds)),
            says=np.ones(len(seeds)),
        )
        settings = (boost, float(self.learning_rate), *settings)
        table = table._replace(weight=np.ones(n_rows))
        self.trees_, gains = grow_members(
            loop,
            table,
            rules,
            self._n_outputs(),
            seeds,
            settings,
            self.n_jobs,
            independent=False,
            same_target=True,
        )
        self.estimator_weights_ = boost.says[: len(gains)]
        self.estimator_errors_ = boost.errors[: len(gains)]
        self.feature_importances_ = shares(
            (shares(gains) * self.estimator_weights_[:, None]).sum(axis=0)
        )


class AdaBoostRegressor(TreeRegressor, _AdaBoost, Shrinkable):
    """The weighted median of trees, each on a resample that favours the rows missed so far.

    Parameters
    ----------
    n_estimators, learning_rate
        The most members, and what each one's say is multiplied by.
    loss
        How a miss counts: ``"linear"``, ``"square"`` or ``"exponential"``.
    max_depth, min_samples_leaf, max_bins, shrinkage, n_jobs, random_state
        As in ``RandomForestRegressor``.

    Examples
    --------
    >>> X, y = [[x] for x in range(20)], [0.0] * 10 + [4.0] * 10
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[0], [19]])
    array([0., 4.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_BOOSTING_PARAMETERS,
        "loss": [StrOptions(set(ADABOOST_LOSSES))],
    }
    _learned = (*Shrinkable._learned, "estimator_weights_", "estimator_errors_", "baseline_")

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        loss: Literal["linear", "square", "exponential"] = "linear",
        max_depth: int | None = 3,
        min_samples_leaf: float = 1,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow trees until there are ``n_estimators``, one is perfect, or one's mean loss reaches a
        half.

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
        table, _ = self._table(*self._check_training(X, y, sample_weight))
        rules = self._rules(self.n_features_in_, len(table.y))
        # A row drawn twice counts twice towards a leaf's size, as in scikit-learn, so the limit is
        # one of weight.
        rules = rules._replace(min_leaf=1, min_split=2, min_weight=float(rules.min_leaf))
        self._boost(grow_adaboost_r2, table, rules, ADABOOST_LOSSES.index(self.loss))
        self.baseline_ = float(np.average(table.y, weights=table.weight))
        self._keep(self.trees_, len(table.y))
        return self

    def _node_means(self) -> Array:
        """Shrunk trees start from the training mean.

        Their own roots drift towards the rows that are hardest to fit.
        """
        values = self.grown_.values
        offsets = self.grown_.offsets
        return np.asarray(
            values - np.repeat(values[offsets[:-1]], np.diff(offsets), axis=0) + self.baseline_
        )

    def _strengths_at_once(self) -> int:
        return 1  # Each has its own order of the leaves, for the median.

    def _stages(self, x: Columns, sizes: Array) -> Iterator[Array]:
        ranked, rising, members = self.trees_.ranked
        if self.estimator_weights_.shape != (len(ranked),):
            raise ValueError(DAMAGED)
        # Whole numbers, whose sums are exact.
        says = self.estimator_weights_ / self.learning_rate * 2**30
        says = np.fmin(np.fmax(says, 1), 2**40).astype(np.int64)
        present = np.empty(len(rising) // 64 + 1, np.int64)
        step = max(_MEDIAN_ANSWERS // sizes[-1], 64) | 1  # An even stride would crowd the cache.
        medians = []
        for first in range(0, x.shape[1], step):
            ranks = ranked.answers(x[:, first : first + step], 0, sizes[-1])
            medians.append(np.empty((len(sizes), ranks.shape[1]), np.int32))
            staged_medians(
                ranks.reshape(len(ranks), -1), says, members, sizes, present, medians[-1]
            )
        return (rising[stage] for stage in np.hstack(medians))


class AdaBoostClassifier(TreeClassifier, _AdaBoost):
    """The weighted vote of stumps, each with more weight on the rows misjudged so far.

    Parameters
    ----------
    n_estimators, learning_rate
        The most members, and what each one's say is multiplied by.
    log_odds
        Read the weighted votes as log odds. Otherwise the probabilities are scikit-learn's, which
        only rank the rows.
    max_depth, min_samples_leaf, max_bins, n_jobs, random_state
        As in ``RandomForestRegressor``.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> AdaBoostClassifier().fit(X, y).predict([[0.0], [3.0]]).tolist()
    ['down', 'up']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_BOOSTING_PARAMETERS,
        "log_odds": ["boolean"],
    }

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        learning_rate: float = 1.0,
        max_depth: int | None = 1,
        min_samples_leaf: float = 1,
        log_odds: bool = False,
        max_bins: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow trees until there are ``n_estimators``, one is perfect, or one is no better than
        chance.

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
        x, target, weight = self._check_training(X, y, sample_weight)
        self._boost(grow_samme, self._table(x, target, weight)[0], self._rules(*x.shape))
        self.trees_.values[:] = self._votes(self.trees_.values)
        if self.estimator_errors_[0] >= chance_error(self.n_classes_):
            # No better than chance, so it abstains. A lone class has no second one to vote for.
            self.trees_.values[:] = 1 / self.n_classes_ if self.n_classes_ > 1 else 0.0
        return self

    def _finish(self, sums: Array, size: int) -> Array:
        """scikit-learn's probabilities: a softmax of the votes' shares.

        They rank rows but are not calibrated.

        With ``log_odds`` it is a softmax of the votes themselves, which is what the exponential
        loss estimates.
        """
        total = self.estimator_weights_[:size].sum()
        k = self.n_classes_
        if self.log_odds and k > 1:
            return np.asarray(softmax(sums, axis=-1) if k > 2 else expit(2 * sums - total))
        votes = sums / total
        if k > 2:
            return shares(np.exp(votes * k / (k - 1) ** 2))
        return np.asarray(1 / (1 + np.exp(2 - 4 * votes))) if k == 2 else votes


class GradientBoostingRegressor(TreeRegressor, Shrinkable):
    """A constant plus shrunken trees, each fitted to the gradient of the loss left by those before.

    Parameters
    ----------
    n_estimators, learning_rate
        The number of trees, and what each is multiplied by.
    loss, alpha
        ``"squared_error"``, ``"absolute_error"`` or ``"huber"``; and Huber's quantile.
    subsample
        The share of the rows that each tree is fitted on.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease
        As in ``RandomForestRegressor``.
    max_features, max_bins, shrinkage, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 0.0, 4.0, 4.0]
    >>> GradientBoostingRegressor(1, learning_rate=0.5).fit(X, y).predict([[0.0], [3.0]])
    array([1., 3.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_BOOSTING_PARAMETERS,
        "loss": [StrOptions(set(GRADIENT_LOSSES))],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }
    _learned = (*Shrinkable._learned, "baseline_")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: Literal["squared_error", "absolute_error", "huber"] = "squared_error",
        learning_rate: float = 0.1,
        subsample: float = 1.0,
        alpha: float = 0.9,
        max_depth: int | None = 3,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        min_impurity_decrease: float = 0.0,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start from the mean, or the median under a robust loss, and grow ``n_estimators`` trees.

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
        x, target, weight = self._check_training(X, y, sample_weight)
        table, _ = self._table(x, target, weight)
        if self.loss == "squared_error":
            self.baseline_ = float(np.average(table.y, weights=table.weight))
        elif sample_weight is None:
            self.baseline_ = float(np.median(table.y))
        else:
            self.baseline_ = float(weighted_quantiles(table.y, table.weight, 0.5))
        seeds = member_seeds(self.random_state, self.n_estimators)
        residual = table.y - self.baseline_
        plan = plan_sampling(len(table.y), max_samples=float(self.subsample), replace=False)
        loss = GRADIENT_LOSSES.index(self.loss)
        deltas = np.full(len(seeds), np.inf)
        settings = (plan, float(self.learning_rate), loss, float(self.alpha), residual, deltas)
        trees, gains = grow_members(
            grow_gradient,
            table,
            self._rules(*x.shape),
            1,
            seeds,
            settings,
            self.n_jobs,
            independent=False,
        )
        if not np.abs(residual).max() < 1e10 * MAX_TARGET:
            raise ValueError(
                f"The residuals grew without limit at learning_rate={self.learning_rate}. Lower it."
            )
        trees.values[:] *= self.learning_rate
        self.feature_importances_ = shares(gains.sum(axis=0))
        self._keep(trees, plan.n_draws)
        return self

    def _node_means(self) -> Array:
        """A robust loss sets the leaves afresh, and leaves the mean gradient in the splits."""
        means = self.grown_.values.copy()
        average_leaves(self.grown_.offsets, self.grown_.nodes, means)
        return means

    def _finish(self, sums: Array, size: int) -> Array:
        return self.baseline_ + sums
