"""Ensembles on convex mixtures of pairs of rows.

References
----------
Breiman (1998). Using Convex Pseudo-Data to Increase Prediction Accuracy.
"""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.bagging import Bagging, BaggingClassifier, BaggingRegressor, Member, Sample
from quantbag.ensembles.relatives.base import Relative


class _Convex(Relative):
    _parameter_constraints: ClassVar = {
        **Bagging._parameter_constraints,
        "reach": [Interval(Real, 0, 1, closed="both")],
    }
    bootstrap = False

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        reach: float = 0.25,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_sample(self, sample: Sample) -> Member:
        n_rows = np.count_nonzero(sample.drawn)
        first, second = sample.rng.choice(
            len(sample.y), (2, n_rows), p=sample.drawn / sample.drawn.sum()
        )
        first = np.sort(first)
        way = sample.rng.uniform(0, self.reach, n_rows)
        X = sample.X[first].astype(float)
        # Where the second row has no value, the first's stays.
        X += way[:, None] * np.nan_to_num(sample.X[second] - X)
        y = sample.y[first]
        if not is_classifier(self):
            y = y + way * (sample.y[second] - y)
        times = sample.times[first]
        mixed = replace(sample, X=X, y=y, drawn=np.ones(n_rows), times=times, n_copies=None)
        return super()._fit_sample(mixed)


class ConvexRegressor(_Convex, BaggingRegressor):
    """The mean of members fitted to made-up rows, (1 - v) x₁ + v x₂ for random pairs, with the
    targets mixed alike.

    Parameters
    ----------
    estimator
        The member; by default an unpruned tree.
    reach
        The largest v; each row's is uniform up to it. At 0 this is bagging.
    n_estimators, random_state
        As in ``BaggingRegressor``.

    Examples
    --------
    >>> ConvexRegressor(random_state=0).fit([[0], [1], [2], [3]], [5, 5, 5, 5]).predict([[1]])
    array([5.])
    """


class ConvexClassifier(_Convex, BaggingClassifier):
    """``ConvexRegressor`` for classes. A made-up row has the class of x₁.

    Parameters
    ----------
    estimator, n_estimators, reach, random_state
        As in ``ConvexRegressor``.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> ConvexClassifier(n_estimators=10, random_state=0).fit(X, y).predict([[3.0]]).tolist()
    ['up']
    """
