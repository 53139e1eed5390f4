"""Bagged trees and random forests.

References
----------
Breiman (1996). Bagging Predictors.
Breiman (2000). Randomizing Outputs to Increase Prediction Accuracy.
Breiman (2001). Random Forests.
"""

from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_sample_weight

from quantbag.ensembles.base import (
    COMMON_PARAMETERS,
    COUNT,
    MemberForecasts,
    Rows,
    TreeClassifier,
    TreeRegressor,
    scaled_weights,
    shares,
    squeeze,
)
from quantbag.ensembles.core.draw import Sampling, mark_unseen
from quantbag.ensembles.core.grow import Rules
from quantbag.ensembles.core.members import grow_forest
from quantbag.ensembles.growing import AnyTable, grow_members
from quantbag.ensembles.resampling import Resampling, check_groups, member_seeds, plan_sampling
from quantbag.ensembles.shrinkage import Shrinkable
from quantbag.ensembles.trees import Columns, Trees, blocks
from quantbag.jit import Array

_MASK_BYTES = 2**28  # members x rows marked as out of bag at a time
_FOREST_PARAMETERS: dict[str, list[Any]] = {
    **COMMON_PARAMETERS,
    "bootstrap": ["boolean"],
    "oob_score": ["boolean"],
    "label_span": [COUNT],
}


class _Forest(MemberForecasts, Shrinkable):
    _learned = (*Shrinkable._learned, "oob_prediction_", "oob_score_", "oob_seeds_")
    _features_per_tree: ClassVar[bool] = False

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.
        groups
            Each row's time, as sorted integers; on a panel, the same for all rows of a date. By
            default each has its own.

        Returns
        -------
        The estimator, fitted.
        """
        x, target, weight = self._check_training(X, y, sample_weight)
        times = check_groups(groups, len(target))
        table, kept = self._table(x, target, self._weigh(target, weight))
        plan = self._plan(table.weight, times[kept])
        if len(plan.slots):
            table = table._replace(weight=np.ones(len(table.y)))
        seeds = member_seeds(self.random_state, self.n_estimators)
        rules = self._rules(*x.shape)
        if self._features_per_tree:
            rules = rules._replace(per_tree=rules.per_split)
        self._grow(table, rules, seeds, plan)
        self._forget("oob_prediction_", "oob_score_", "oob_seeds_")
        if self.oob_score:
            self.oob_seeds_ = seeds
            self._score_out_of_bag(x, target, weight, times)
        return self

    def with_shrinkage(
        self,
        strength: float,
        X: Rows | None = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """This fit at another strength of shrinkage, without growing the trees again.

        Parameters
        ----------
        strength
            In rows: the step below a node of that many rows is halved. 0 leaves the trees as they
            were grown.
        X, y, sample_weight, groups
            What ``fit`` was given, to work out ``oob_prediction_`` and ``oob_score_`` again.
            Without them the copy has neither, unless the strength is unchanged.

        Returns
        -------
        A fitted copy, which predicts the same bits as a fit with ``shrinkage=strength``.
        """
        other = super().with_shrinkage(strength)
        if other.shrinkage_ != self.shrinkage_:
            other._forget("oob_prediction_", "oob_score_")
        if X is not None and self.oob_score:
            x, target, weight = clone(self)._check_training(X, y, sample_weight)
            if x.shape != (self.n_features_in_, self.n_samples_fit_) or not hasattr(
                self, "oob_seeds_"
            ):
                raise ValueError(
                    "Out-of-bag forecasts need the rows that this model was fitted on, with "
                    "oob_score."
                )
            other._score_out_of_bag(x, target, weight, check_groups(groups, len(target)))
        return other

    def _plan(self, weight: Array, times: Array) -> Sampling:
        # As in scikit-learn, an ordinary bootstrap draws rows by their weights. Other samples carry
        # them.
        drawn_by_weight = (
            self.bootstrap and self.resampling == "iid" and weight.min() < weight.max()
        )
        return plan_sampling(
            len(weight),
            resampling=self.resampling,
            block_length=self.block_length,
            max_samples=self.max_samples,
            replace=self.bootstrap,
            groups=times,
            probabilities=weight if drawn_by_weight else None,
        )

    def _score_out_of_bag(self, x: Columns, target: Array, weight: Array, times: Array) -> None:
        scaled = scaled_weights(self._weigh(target, weight))
        kept = scaled > 0
        self.oob_prediction_ = self._out_of_bag(
            x, self._plan(scaled[kept], times[kept]), self.oob_seeds_, times, kept
        )
        scored = kept & ~np.isnan(self.oob_prediction_.reshape(len(kept), -1)[:, 0])
        self.oob_score_ = np.nan
        if scored.any():
            self.oob_score_ = self._score(
                target[scored], self.oob_prediction_[scored], weight[scored]
            )

    def _weigh(self, target: Array, weight: Array) -> Array:
        return weight

    def _grow(
        self, table: AnyTable, rules: Rules, seeds: Array, plan: Sampling, noise: float = 0.0
    ) -> None:
        trees, gains = grow_members(
            grow_forest,
            table,
            rules,
            self._n_outputs(),
            seeds,
            (plan, noise),
            self.n_jobs,
            same_target=not noise,
        )
        self._keep(trees, plan.n_draws)
        self.feature_importances_ = shares(shares(gains).sum(axis=0))

    def _score(self, target: Array, forecast: Array, weight: Array) -> float:
        raise NotImplementedError

    def _out_of_bag(
        self, x: Columns, plan: Sampling, seeds: Array, times: Array, kept: Array
    ) -> Array:
        """Average, for each row, the members that saw no label that overlaps its own; else NaN."""
        sums = np.zeros((len(kept), self._n_outputs()))
        n_members = np.zeros((len(kept), 1))
        rows = np.flatnonzero(kept)
        scratch = np.empty(3 * len(kept), np.int32)
        step = max(2**18 // sums.size, 1)
        # Members that share one reading of ``x``.
        batch = max(min(_MASK_BYTES // len(kept), 32) // step, 1) * step
        for first in range(0, len(seeds), batch):
            unseen = np.empty((len(seeds[first : first + batch]), len(kept)), np.bool_)
            mark_unseen(plan, seeds[first:], rows, times, int(self.label_span), scratch, unseen)
            n_members[:, 0] += unseen.sum(axis=0)
            if not unseen.any():
                continue
            for place, block in blocks(x):
                for i in range(0, len(unseen), step):
                    answers = self.trees_.answers(
                        block, first + i, first + min(i + step, len(unseen))
                    )
                    sums[place] += np.einsum("mr,mrk->rk", unseen[i : i + step, place], answers)
        return squeeze(sums / np.where(n_members > 0, n_members, np.nan))


class _ForestRegressor(TreeRegressor, _Forest):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_FOREST_PARAMETERS,
        "output_noise": [Interval(Real, 0, 1e6, closed="both")],
    }

    def _grow(
        self, table: AnyTable, rules: Rules, seeds: Array, plan: Sampling, noise: float = 0.0
    ) -> None:
        noise = float(self.output_noise * table.y.std()) if self.output_noise else 0.0
        super()._grow(table, rules, seeds, plan, noise)

    def _score(self, target: Array, forecast: Array, weight: Array) -> float:
        """Give R2 as ``sklearn.metrics`` would, which is slow to import."""
        if len(target) < 2:
            return np.nan
        error = np.sum(weight * (target - forecast) ** 2)
        spread = np.sum(weight * (target - np.average(target, weights=weight)) ** 2)
        return float(1 - error / spread if spread else error == 0)


class _ForestClassifier(TreeClassifier, _Forest):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_FOREST_PARAMETERS,
        "voting": [StrOptions({"soft", "hard"})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    @property
    def oob_decision_function_(self) -> Array:
        """``oob_prediction_`` as row x class."""
        return self._by_class(self.oob_prediction_)

    def _weigh(self, target: Array, weight: Array) -> Array:
        if self.class_weight is None:
            return weight
        if self.class_weight == "balanced":
            totals = np.bincount(target.astype(np.intp), weight)[target.astype(np.intp)]
            return np.asarray(weight / np.where(totals > 0, totals, 1))
        weight = weight * compute_sample_weight(
            self.class_weight, self.classes_[target.astype(np.intp)]
        )
        if not (weight.min() >= 0 and 0 < weight.max() < np.inf):
            raise ValueError(
                "class_weight must be finite, non-negative and leave some weight, got "
                f"{self.class_weight}."
            )
        return weight

    def _grow(
        self, table: AnyTable, rules: Rules, seeds: Array, plan: Sampling, noise: float = 0.0
    ) -> None:
        if self._n_outputs() == 1:
            # Gini impurity is twice the squared error of one class's indicator.
            rules = rules._replace(min_gain=rules.min_gain / 2)
        super()._grow(table, rules, seeds, plan)

    def _shrunk(self, strengths: Array) -> Trees:
        trees = super()._shrunk(strengths)
        if trees is not self.grown_:
            trees.values.clip(0, 1, out=trees.values)  # of rounding
        if self.voting == "hard":
            return Trees(trees.offsets, trees.nodes, self._votes(trees.values))
        return trees

    def _score(self, target: Array, forecast: Array, weight: Array) -> float:
        from sklearn.metrics import accuracy_score

        return float(
            accuracy_score(target, self._by_class(forecast).argmax(axis=1), sample_weight=weight)
        )


class RandomForestRegressor(_ForestRegressor):
    """The mean of trees on their own samples of rows, which try ``max_features`` at each split.

    Where both are allowed, an integer is a count and a float is a share. A feature may be NaN.

    Parameters
    ----------
    n_estimators
        The number of trees.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease
        What stops a tree from growing, as in scikit-learn.
    max_features
        The features tried at each split: a count, a share, ``"sqrt"`` or ``"log2"``.
    bootstrap, max_samples
        Whether a sample is drawn with replacement, and its rows; by default as many as there are.
    resampling, block_length
        ``"iid"`` draws single rows. ``"moving_block"`` and ``"stationary"`` draw runs of dates, of
        this length or mean length; by default the cube root of their number.
    oob_score, label_span
        Whether to work out ``oob_prediction_`` and ``oob_score_``; and the dates that a label
        covers, so that no member scores a row whose label overlaps one that it drew.
    output_noise
        Fresh Gaussian noise on each member's target, in standard deviations of the target.
    max_bins
        From 2 to 255: cut only at the edges of so many bins, which is faster on many rows. None
        tries every cut.
    shrinkage
        In rows: the step from a node's mean to its child's is divided by 1 + this / the node's
        rows.
    n_jobs, random_state
        Threads, which never change a result; and the seed.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 0.0, 4.0, 4.0]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[0.0], [3.0]]).round()
    array([0., 4.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        output_noise: float = 0.0,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())


class BaggedTreesRegressor(_ForestRegressor):
    """The mean of trees, each on its own sample of rows and of ``max_features`` features.

    Parameters
    ----------
    max_features
        The features that each tree sees, drawn once a tree.
    n_estimators, max_depth, min_samples_split
        As in ``RandomForestRegressor``.
    min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease
        Likewise.
    bootstrap, max_samples, resampling, block_length, oob_score, label_span, output_noise
        Likewise.
    max_bins, shrinkage, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 0.0, 4.0, 4.0]
    >>> BaggedTreesRegressor(100, random_state=0).fit(X, y).predict([[0.0], [3.0]]).round()
    array([0., 4.])
    """

    _features_per_tree = True

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        output_noise: float = 0.0,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())


class RandomForestClassifier(_ForestClassifier):
    """The mean probability, or the vote, of Gini trees that try ``max_features`` at each split.

    Parameters
    ----------
    voting
        ``"soft"`` averages the trees' probabilities, and ``"hard"`` gives the share of their votes.
    class_weight
        ``"balanced"``, or a weight for each class.
    n_estimators, max_depth, min_samples_split
        As in ``RandomForestRegressor``.
    min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease
        Likewise.
    max_features, bootstrap, max_samples, resampling, block_length, oob_score, label_span
        Likewise.
    max_bins, shrinkage, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[0.0], [3.0]]).tolist()
    ['down', 'up']
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        voting: Literal["soft", "hard"] = "soft",
        class_weight: Any = None,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())


class BaggedTreesClassifier(_ForestClassifier):
    """The mean probability or vote of Gini trees, each on its own rows and ``max_features``.

    Parameters
    ----------
    max_features
        The features that each tree sees, drawn once a tree.
    n_estimators, max_depth, min_samples_split
        As in ``RandomForestClassifier``.
    min_samples_leaf, min_weight_fraction_leaf, min_impurity_decrease
        Likewise.
    bootstrap, max_samples, resampling, block_length, oob_score, label_span, voting, class_weight
        Likewise.
    max_bins, shrinkage, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> BaggedTreesClassifier(random_state=0).fit(X, y).predict([[0.0], [3.0]]).tolist()
    ['down', 'up']
    """

    _features_per_tree = True

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        voting: Literal["soft", "hard"] = "soft",
        class_weight: Any = None,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())
