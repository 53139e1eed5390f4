"""Hierarchical shrinkage of grown trees.

Each step from a parent's mean to its child's is divided by ``1 + strength / the parent's rows``, so
a split that rests on few rows moves the forecast little. It changes no split, and so one fit serves
every strength.

References
----------
Agarwal, Tan, Ronen, Singh and Yu (2022). Hierarchical Shrinkage: Improving the Accuracy and
Interpretability of Tree-Based Methods.
"""

import copy
from collections.abc import Iterable
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from quantbag.ensembles.base import Rows, TreeEnsemble, squeeze
from quantbag.ensembles.core.grow import LEAF
from quantbag.ensembles.core.predict import DAMAGED
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array, folder_kernel

_VALUES_AT_ONCE = 2**24  # nodes x strengths


class Shrinkable(TreeEnsemble):
    """An ensemble with a ``shrinkage`` parameter.

    Its ``fit`` ends by handing the trees to ``_keep``.

    ``grown_`` holds the trees as they were grown, ``sample_sizes_`` the rows that each drew, and
    ``trees_`` the same trees at the strength ``shrinkage_``.
    """

    _learned = (*TreeEnsemble._learned, "sample_sizes_", "shrinkage_")

    grown_: Trees

    def with_shrinkage(self, strength: float) -> Self:
        """This fit at another strength of shrinkage, without growing the trees again.

        Parameters
        ----------
        strength
            In rows: the step below a node of that many rows is halved. 0 leaves the trees as they
            were grown.

        Returns
        -------
        A fitted copy, which predicts the same bits as a fit with ``shrinkage=strength``.

        Examples
        --------
        >>> from quantbag.ensembles import RandomForestRegressor
        >>> tree = RandomForestRegressor(1, bootstrap=False).fit([[0.0], [1.0]], [0.0, 4.0])
        >>> tree.with_shrinkage(2).predict([[0.0], [1.0]])
        array([1., 3.])
        """
        check_is_fitted(self)
        other = copy.copy(self)
        other.shrinkage = strength
        other.shrinkage_ = float(_check_strengths([strength])[0])
        other._shrink()
        return other

    def shrinkage_curve(self, X: Rows, strengths: Iterable[float]) -> Array:
        """The forecast at each strength of shrinkage. A row goes down each tree once for them all.

        Parameters
        ----------
        X
            The rows to forecast.
        strengths
            As in ``with_shrinkage``. The model's own ``shrinkage`` plays no part.

        Returns
        -------
        Strength x row. With two classes it is the probability of ``classes_[1]``; with more, a last
        axis holds each.

        Examples
        --------
        >>> from quantbag.ensembles import RandomForestRegressor
        >>> tree = RandomForestRegressor(1, bootstrap=False).fit([[0.0], [1.0]], [0.0, 4.0])
        >>> tree.shrinkage_curve([[1.0]], [0, 2, 6]).ravel()
        array([4. , 3. , 2.5])
        """
        x = self._columns(X)
        wanted = _check_strengths(strengths)
        step = self._strengths_at_once()
        wide = copy.copy(self)
        curve = []
        for first in range(0, len(wanted), step):
            batch = wanted[first : first + step]
            wide.trees_ = self._shrunk(batch)
            forecasts = next(wide._stages(x, np.array([len(wide.trees_)])))
            curve.append(forecasts.reshape(len(forecasts), len(batch), -1).swapaxes(0, 1))
        return squeeze(np.concatenate(curve))

    def _keep(self, trees: Trees, sample_sizes: ArrayLike) -> None:
        self.grown_ = trees
        self.sample_sizes_ = np.full(len(trees), sample_sizes, np.int64)
        self.shrinkage_ = float(self.shrinkage)
        self._shrink()

    def _shrink(self) -> None:
        self.trees_ = self._shrunk(np.array([self.shrinkage_]))

    def _shrunk(self, strengths: Array) -> Trees:
        """The trees, with a set of outputs for each strength."""
        grown = self.grown_
        if len(strengths) == 1 and strengths[0] == 0:
            return grown
        if not hasattr(self, "sample_sizes_"):
            raise ValueError(
                "This model was stored without the sizes of its samples, so it cannot shrink. "
                "Fit it again."
            )
        if not (grown.is_sound(self.n_features_in_) and self.sample_sizes_.shape == (len(grown),)):
            raise ValueError(DAMAGED)
        values = np.empty((len(grown.nodes), len(strengths), grown.values.shape[1]))
        _shrink_steps(
            grown.offsets, grown.nodes, self._node_means(), self.sample_sizes_, strengths, values
        )
        return Trees(grown.offsets, grown.nodes, values.reshape(len(values), -1))

    def _node_means(self) -> Array:
        return self.grown_.values

    def _strengths_at_once(self) -> int:
        return max(_VALUES_AT_ONCE // self.grown_.values.size, 1)


def _check_strengths(strengths: Iterable[float]) -> Array:
    values = list(strengths)
    if not values or not all(isinstance(value, Real) and value >= 0 for value in values):
        raise ValueError(
            f"Strengths of shrinkage must be one or more numbers of at least 0, got {values!r}."
        )
    return np.array(values, np.float64)


@folder_kernel
def _shrink_steps(
    offsets: Array, nodes: Array, means: Array, sizes: Array, strengths: Array, out: Array
) -> None:
    """Fill ``out`` (node x strength x output) from the roots down.

    Children come after their parent.
    """
    for member in range(len(sizes)):
        root = offsets[member]
        for i in range(len(strengths)):
            for k in range(means.shape[1]):
                out[root, i, k] = means[root, k]
        for parent in range(root, offsets[member + 1]):
            if nodes[parent].feature == LEAF:
                continue
            n_rows = np.float64(nodes[parent].share) * sizes[member]
            left = root + nodes[parent].left
            for i in range(len(strengths)):
                kept = n_rows / (n_rows + strengths[i])
                for k in range(means.shape[1]):
                    for child in (left, left + 1):
                        shrunk = out[parent, i, k] + kept * (means[child, k] - means[parent, k])
                        out[child, i, k] = shrunk if strengths[i] > 0 else means[child, k]


@folder_kernel
def average_leaves(offsets: Array, nodes: Array, values: Array) -> None:
    """Set each split's value to the weighted mean of the leaves beneath it."""
    for member in range(len(offsets) - 1):
        for parent in range(offsets[member + 1] - 1, offsets[member] - 1, -1):
            if nodes[parent].feature != LEAF:
                left = offsets[member] + nodes[parent].left
                left_share = np.float64(nodes[left].share)
                right_share = np.float64(nodes[left + 1].share)
                part = right_share / (left_share + right_share) if right_share > 0 else 0.0
                values[parent, 0] = values[left, 0] + part * (values[left + 1, 0] - values[left, 0])
