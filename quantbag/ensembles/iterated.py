"""Iterated bagging: bag trees, bag again on the out-of-bag residuals, and add up the stages.

References
----------
Breiman (2001). Using Iterated Bagging to Debias Regressions.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.base import COMMON_PARAMETERS, COUNT, Rows, TreeRegressor, shares, squeeze
from quantbag.ensembles.binning import encode, find_edges
from quantbag.ensembles.forests import BaggedTreesRegressor
from quantbag.ensembles.resampling import Resampling
from quantbag.ensembles.shrinkage import Shrinkable
from quantbag.ensembles.trees import Columns, Trees
from quantbag.jit import Array


class IteratedBaggingRegressor(TreeRegressor, Shrinkable):
    """Up to ``max_stages`` stages of ``n_estimators`` bagged trees.

    The later stages reduce the bias of the first.

    A stage is kept while it lowers the mean squared out-of-bag residual. ``label_span`` keeps those
    residuals clear of overlapping labels, which takes blocks several times as long. A row that is
    never out of bag has no residual and leaves the later stages; once that is half the weight,
    there are none. Other parameters are the forests'.

    That residual overstates the error of a later stage, because a row's own noise is in its
    neighbours' residuals. ``tolerance`` keeps a stage that leaves it within that share of its
    lowest so far; try 0.1 with unpruned trees.

    ``n_stages_`` counts the stages kept, and ``oob_errors_`` holds the mean squared residual after
    each. Member k is the sum of every stage's k-th tree. Residuals come from whole stages, so early
    members depend on ``n_estimators``. ``shrinkage`` is applied once all stages are grown, so those
    residuals are the unshrunk trees'.

    Parameters
    ----------
    n_estimators, max_stages, tolerance, label_span, shrinkage
        As above.
    max_depth, min_samples_split, min_samples_leaf, max_features
        As in ``BaggedTreesRegressor``.
    bootstrap, max_samples, resampling, block_length
        Likewise.
    max_bins, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(200, noise=1, random_state=0)
    >>> IteratedBaggingRegressor(random_state=0).fit(X, y).n_stages_ > 1
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **COMMON_PARAMETERS,
        "max_stages": [COUNT],
        "tolerance": [Interval(Real, 0, 1, closed="both")],
    }
    _learned = (*Shrinkable._learned, "n_stages_", "oob_errors_")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_stages: int = 10,
        tolerance: float = 0.0,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        label_span: int = 1,
        max_bins: int | None = None,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the stages.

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
        x, residual, weight = self._check_training(X, y, sample_weight)
        if self.max_bins and isinstance(x, np.ndarray):  # once, for all stages
            edges = find_edges(x.T, self.max_bins, np.flatnonzero(weight), self.n_jobs)
            x = encode(x.T, edges, n_jobs=self.n_jobs).T
        settings = {
            name: value
            for name, value in self.get_params().items()
            if name not in ("max_stages", "tolerance", "shrinkage")
        }
        settings |= {"oob_score": True, "random_state": check_random_state(self.random_state)}
        enough = weight.sum() / 2
        stages: list[BaggedTreesRegressor] = []
        errors: list[float] = []
        while len(stages) < self.max_stages and weight.sum() > enough:
            stage = BaggedTreesRegressor(**settings).fit(x.T, residual, weight, groups)
            weight = np.where(np.isnan(stage.oob_prediction_), 0, weight)
            remaining = residual - np.nan_to_num(stage.oob_prediction_)
            # The error may grow by this factor, which is within the tolerance of its lowest.
            allowed = 1 + self.tolerance
            if self.tolerance and errors and errors[-1]:
                allowed *= min(errors) / errors[-1]
            improves = weight @ remaining**2 < allowed * (weight @ residual**2)
            if stages and not (weight.sum() > enough and improves):
                break
            stages.append(stage)
            errors.append(weight @ remaining**2 / (weight.sum() or np.nan))
            residual = remaining
        self.n_stages_ = len(stages)
        self.oob_errors_ = np.array(errors)
        self.feature_importances_ = shares(
            np.sum([stage.feature_importances_ for stage in stages], axis=0)
        )
        trees = Trees.joined([stage.trees_ for stage in stages])
        self._keep(trees, np.concatenate([stage.sample_sizes_ for stage in stages]))
        return self

    @property
    def n_estimators_(self) -> int:
        """The trees in each stage."""
        return len(self.trees_) // self.n_stages_

    def member_predictions(self, X: Rows) -> Array:
        """Each member's own forecast: the sum of its tree in every stage.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Member x row.
        """
        x = self._columns(X)
        size = self.n_estimators_
        stages = (
            self.trees_.answers(x, first, first + size)[..., 0]
            for first in range(0, len(self.trees_), size)
        )
        return np.asarray(sum(stages))

    def _stages(self, x: Columns, sizes: Array) -> Iterator[Array]:
        # Each stage has its own sum, so that the rounding does not depend on which sizes are asked
        # for.
        sums = np.zeros((self.n_stages_, 1, x.shape[1], self.trees_.values.shape[1]))
        done = 0
        for size in np.minimum(sizes, self.n_estimators_):
            for stage, stage_sum in enumerate(sums):
                self.trees_.add(
                    x, stage * self.n_estimators_ + done, np.ones(size - done), stage_sum
                )
            done = size
            yield squeeze(np.asarray(sum(sums[:, 0]) / size))

    def _every_stage(self, X: Rows) -> Iterator[Array]:
        return self._stages(self._columns(X), np.arange(1, self.n_estimators_ + 1))
