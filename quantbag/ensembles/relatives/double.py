"""Double bagging: trees that also read a linear model fitted to their out-of-bag rows.

References
----------
Hothorn and Lausen (2003). Double-Bagging: Combining Classifiers by Bootstrap Aggregation.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor, Member, Sample
from quantbag.ensembles.learners import row_sums
from quantbag.ensembles.relatives.base import Relative
from quantbag.ensembles.resampling import Resampling, out_of_bag, plan_sampling
from quantbag.jit import Array


class _Double(Relative):
    _takes_missing = False

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        label_span: int = 1,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_sample(self, sample: Sample) -> Member:
        """Fit a linear model out of bag, and a member that also reads its forecasts.

        Least squares on the classes' indicators spans the same directions as the paper's
        discriminant analysis.
        """
        every_row = plan_sampling(len(sample.y), groups=sample.times)
        unseen = out_of_bag(every_row, sample.drawn > 0, self.label_span) & (sample.weight > 0)
        X = sample.X[unseen].astype(float)
        root = np.sqrt(sample.weight[unseen, None])
        targets = sample.y[unseen, None]
        if is_classifier(self):
            targets = targets == self.classes_[1:]
        slopes = np.zeros((X.shape[1], targets.shape[1]))
        if len(X) > X.shape[1] + 1:
            centred = root * (X - np.average(X, axis=0, weights=sample.weight[unseen]))
            scale = np.where(np.ptp(X, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)
            slopes = (
                np.linalg.lstsq(centred / scale, root * targets, rcond=1e-8)[0] / scale[:, None]
            )
        return self._fit_derived(sample, partial(_with_scores, slopes))


def _with_scores(slopes: Array, X: Array) -> Array:
    return np.column_stack([X, *(row_sums(X, column) for column in slopes.T)])


class DoubleBaggingRegressor(_Double, BaggingRegressor):
    """Bagged trees that each get one more column: the forecast of a linear model fitted to that
    member's out-of-bag rows. A tree can then cut along a slant.

    Parameters
    ----------
    estimator
        The member; by default an unpruned tree.
    n_estimators, resampling, block_length, label_span, random_state
        As in ``BaggingRegressor``. A member with too few out-of-bag rows gets no such column.

    Examples
    --------
    >>> model = DoubleBaggingRegressor(random_state=0).fit([[0], [1], [2], [3]], [5, 5, 5, 5])
    >>> model.predict([[1]])
    array([5.])
    """


class DoubleBaggingClassifier(_Double, BaggingClassifier):
    """``DoubleBaggingRegressor`` for classes, with the linear discriminants as the extra columns.

    Parameters
    ----------
    estimator, n_estimators, resampling, block_length, label_span, random_state
        As in ``DoubleBaggingRegressor``.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> DoubleBaggingClassifier(n_estimators=10, random_state=0).fit(X, y).predict([[3.0]]).tolist()
    ['up']
    """
