"""Bagging of curves by their principal components.

References
----------
Kim and Lim (2022). Bootstrap Aggregated Classification for Sparse Functional Data.
"""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.bagging import BaggingClassifier, Member, Sample
from quantbag.ensembles.learners import row_sums
from quantbag.ensembles.relatives.base import Relative
from quantbag.ensembles.relatives.embeddings import LAGS, count_lags
from quantbag.ensembles.resampling import Resampling
from quantbag.jit import Array


class FunctionalClassifier(Relative, BaggingClassifier):
    """A row is a curve. Each member takes the principal components of its own sample's curves, and
    is fitted to the scores on them; the members vote.

    Parameters
    ----------
    estimator
        The classifier of the scores; by default an unpruned tree.
    n_components
        How many components to keep.
    n_lags
        How many of the first columns make the curve; by default all. Members see the others as they
        are.
    cumulative
        Those columns are steps, such as lagged returns, and the curve is their running sum: the
        price path.
    voting
        ``"hard"`` counts votes, and ``"soft"`` averages probabilities.
    n_estimators, resampling, block_length, label_span, random_state
        As in ``BaggingClassifier``.

    Examples
    --------
    >>> curves = [[0, 1, 2], [0, 2, 3], [2, 1, 0], [3, 2, 0]]
    >>> model = FunctionalClassifier(random_state=0).fit(curves, ["up", "up", "down", "down"])
    >>> model.predict([[0, 1, 3]]).tolist()
    ['up']
    """

    _parameter_constraints: ClassVar = {
        **BaggingClassifier._parameter_constraints,
        **LAGS,
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "cumulative": ["boolean"],
    }
    _takes_missing = False

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        n_components: int = 3,
        n_lags: int | None = None,
        cumulative: bool = False,
        voting: str = "hard",
        resampling: Resampling = "iid",
        block_length: int | None = None,
        label_span: int = 1,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_sample(self, sample: Sample) -> Member:
        n_lags = count_lags(self.n_lags, sample.X)
        to_curve = np.triu(np.ones((n_lags, n_lags))) if self.cumulative else np.eye(n_lags)
        curves = sample.X[:, :n_lags] @ to_curve
        curves -= np.average(curves, axis=0, weights=sample.drawn)
        _, axes = np.linalg.eigh((curves.T * sample.drawn) @ curves)
        components = axes[:, ::-1][:, : self.n_components]  # by falling variance
        return self._fit_derived(sample, partial(_scores, to_curve @ components))


def _scores(loadings: Array, X: Array) -> Array:
    curve = np.ascontiguousarray(X[:, : len(loadings)], float)
    return np.column_stack(
        [*(row_sums(curve, column) for column in loadings.T), X[:, len(loadings) :]]
    )
