"""Bagging over lag embeddings of several lengths.

References
----------
Oliveira and Torgo (2014). Ensembles for Time Series Forecasting.
"""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.bagging import Bagging, BaggingClassifier, BaggingRegressor, Member, Sample
from quantbag.ensembles.relatives.base import Relative
from quantbag.ensembles.resampling import Resampling
from quantbag.jit import Array

LAGS = {"n_lags": [Interval(Integral, 1, None, closed="left"), None]}


def count_lags(n_lags: int | None, X: Array) -> int:
    if n_lags is not None and n_lags > X.shape[1]:
        raise ValueError(f"n_lags={n_lags} is more than the {X.shape[1]} feature(s).")
    return n_lags or int(X.shape[1])


class _Embedding(Relative):
    _parameter_constraints: ClassVar = Bagging._parameter_constraints | LAGS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 60,
        *,
        n_lags: int | None = None,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        label_span: int = 1,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_sample(self, sample: Sample) -> Member:
        """Fit one of six kinds of member. They take turns, so the first few are a fair mix."""
        n_lags = count_lags(self.n_lags, sample.X)
        kept = max(n_lags // 2 ** (sample.number % 3), 1)
        return self._fit_derived(sample, partial(_embedded, n_lags, kept, sample.number % 2 == 1))


def _embedded(n_lags: int, kept: int, summaries: bool, X: Array) -> Array:
    lags = np.ascontiguousarray(X[:, :kept], float)
    moments = [lags.mean(axis=1), lags.var(axis=1)] if summaries else []
    return np.column_stack([lags, *moments, X[:, n_lags:]])


class EmbeddingRegressor(_Embedding, BaggingRegressor):
    """Bagged trees that see the newest k, k/2 or k/4 lags, half of them with those lags' mean and
    variance too.

    Parameters
    ----------
    estimator
        The member; by default an unpruned tree.
    n_lags
        k: how many of the first columns are lags, newest first; by default all. Every member sees
        the others.
    n_estimators, resampling, block_length, label_span, random_state
        As in ``BaggingRegressor``.

    Examples
    --------
    >>> model = EmbeddingRegressor(random_state=0).fit([[0, 1], [1, 2], [2, 3]], [5, 5, 5])
    >>> model.predict([[1, 1]])
    array([5.])
    """


class EmbeddingClassifier(_Embedding, BaggingClassifier):
    """``EmbeddingRegressor`` for classes.

    Parameters
    ----------
    estimator, n_estimators, n_lags, resampling, block_length, label_span, random_state
        As in ``EmbeddingRegressor``.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> EmbeddingClassifier(n_estimators=12, random_state=0).fit(X, y).predict([[3.0]]).tolist()
    ['up']
    """
