"""Forward selection, which gains from bagging because a small change of data upsets it.

References
----------
Breiman (1996). Bagging Predictors.
"""

from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import _fit_context
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.learners import NO_VARIANCE, LinearLearner


class ForwardSelectionRegressor(LinearLearner):
    """Least squares on a few features, added one at a time for the largest fall in squared error.

    Parameters
    ----------
    n_features
        The most to keep. After fitting, ``support_`` marks them.

    Examples
    --------
    >>> ForwardSelectionRegressor(n_features=1).fit([[0, 1], [1, 0], [2, 1]], [0, 2, 4]).support_
    array([ True, False])
    """

    _parameter_constraints: ClassVar = {"n_features": [Interval(Integral, 1, None, closed="left")]}

    def __init__(self, *, n_features: int = 2) -> None:
        self.n_features = n_features

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Choose the features, and fit on them.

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
        >>> model = ForwardSelectionRegressor(n_features=1).fit([[0, 1], [1, 0], [2, 1]], [0, 2, 4])
        >>> model.coef_.round(3)
        array([2., 0.])
        """
        features, target, weight, _ = self._training_rows(X, y, sample_weight)
        share = weight / weight.sum()
        mean = share @ target
        moments = (features.T * share) @ features
        pull = features.T @ (share * (target - mean))
        # What the chosen features leave unexplained.
        left = moments
        left_pull = pull
        self.support_ = kept = np.zeros(len(pull), bool)
        for _ in range(self.n_features):
            gains = left_pull**2 / np.where(left.diagonal() > NO_VARIANCE, left.diagonal(), np.inf)
            if not gains.max() > 0:
                break
            best = np.argmax(gains >= gains.max() * (1 - 1e-9))
            kept[best] = True
            along = left[best] / left[best, best]
            left = left - np.outer(along, left[best])
            left_pull = left_pull - along * left_pull[best]
        slopes = np.zeros(len(pull))
        slopes[kept] = np.linalg.solve(moments[np.ix_(kept, kept)], pull[kept])
        return self._keep(mean, slopes)
