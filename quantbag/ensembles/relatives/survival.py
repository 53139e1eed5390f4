"""Bagged survival trees.

References
----------
Hothorn, Lausen, Benner and Radespiel-Tröger (2004). Bagging Survival Trees.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length, column_or_1d

from quantbag.ensembles.bagging import BaggingRegressor, Member, Sample
from quantbag.ensembles.relatives.base import Relative, one_tree
from quantbag.ensembles.resampling import Resampling
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array

MOST_TIMES = 128


@dataclass(frozen=True)
class _Leaves:
    """A tree that answers with its leaf's table of the weight censored and ended at each time."""

    numbered: Trees
    tables: Array

    def leaves(self, X: Array) -> Array:
        columns = np.array(X.T, np.float32, order="C")
        return self.numbered.answers(columns, 0, 1).ravel().astype(np.intp)


class SurvivalTreesRegressor(Relative, BaggingRegressor):
    """How long until an event, where some waits were cut short. The rows in all the leaves that a
    case reaches are pooled into one Kaplan-Meier curve, and ``predict`` is the mean wait under it,
    up to the last time seen.

    Parameters
    ----------
    n_estimators, bootstrap, resampling, block_length, label_span, random_state
        As in ``BaggingRegressor``.
    max_depth, min_samples_leaf
        As in ``RandomForestRegressor``. Trees are grown on martingale residuals (Therneau and
        others 1990).

    After fitting, ``times_`` holds the times of the curves. More than 128 distinct times are
    rounded up to that many.

    Examples
    --------
    >>> model = SurvivalTreesRegressor(1, bootstrap=False)
    >>> model = model.fit([[0]] * 4, [1, 2, 2, 3], event=[1, 1, 0, 1])
    >>> model.predict_survival([[0]])
    array([[0.75, 0.5 , 0.  ]])
    """

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 5,
        bootstrap: bool = True,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        label_span: int = 1,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        event: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X, y
            Row x feature, and each row's wait.
        sample_weight, groups
            As in ``BaggingRegressor.fit``.
        event
            False where a wait was cut short; by default none was.

        Returns
        -------
        The estimator, fitted.
        """
        check_consistent_length(y, event)
        self._ended = True if event is None else column_or_1d(event).astype(bool)
        super().fit(X, y, sample_weight, groups)
        del self._ended
        return self

    def _encode(self, y: Array) -> Array:
        """A wait as its cell in a table of time x (censored, ended)."""
        y = y.astype(float)
        if y.min() < 0:
            raise ValueError(f"y is a wait, and cannot be negative, got {y.min():g}.")
        self.times_ = np.unique(y)
        if len(self.times_) > MOST_TIMES:
            self.times_ = np.unique(np.quantile(y, np.linspace(0, 1, MOST_TIMES), method="higher"))
        return np.asarray(2 * self.times_.searchsorted(y) + self._ended)

    def _template(self) -> Any:
        return one_tree(False, max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf)

    def _fit_sample(self, sample: Sample) -> Member:
        width = 2 * len(self.times_)
        so_far = _hazards(np.bincount(sample.y, sample.drawn, width)[None])[0].cumsum()
        tree, columns = super()._fit_sample(replace(sample, y=sample.y % 2 - so_far[sample.y // 2]))
        size = len(tree.trees_.nodes)
        member = _Leaves(
            replace(tree.trees_, values=np.arange(size, dtype=float)[:, None]),
            np.zeros((size, width)),
        )
        np.add.at(member.tables, (member.leaves(sample.X), sample.y), sample.drawn)
        return member, columns

    def _output(self, member: Any, X: Array) -> Array:
        return np.asarray(member.tables[member.leaves(X)])

    def _for_curves(self, output: Array) -> Array:
        """The area under each row's curve."""
        return np.asarray(
            self.times_[0] + (_survival(output)[:, :-1] * np.diff(self.times_)).sum(axis=1)
        )

    def predict(self, X: ArrayLike) -> Array:
        """The mean wait, up to the last time seen.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A wait for each row.
        """
        return self._for_curves(self._mean(X))

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """The mean wait after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict`` gives with the first member, the first two, and so on.
        """
        return map(self._for_curves, self._running_means(X))

    def predict_survival(self, X: ArrayLike) -> Array:
        """The whole Kaplan-Meier curve.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Row x ``times_``: the chance that the event has not come by then.

        Examples
        --------
        >>> model = SurvivalTreesRegressor(1, bootstrap=False).fit([[0]] * 4, [1, 2, 2, 3])
        >>> model.predict_survival([[0]])
        array([[0.75, 0.25, 0.  ]])
        """
        return _survival(self._mean(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _hazards(tables: Array) -> Array:
    """Rows x times: the weight that ends, over the weight still waiting."""
    waiting = (tables[:, ::2] + tables[:, 1::2])[:, ::-1].cumsum(axis=1)[:, ::-1]
    return np.asarray(tables[:, 1::2] / np.where(waiting > 0, waiting, 1))


def _survival(tables: Array) -> Array:
    return np.cumprod(1 - _hazards(tables), axis=1)
