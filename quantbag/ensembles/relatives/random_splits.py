"""Random split selection: each node takes one of its best cuts at random.

The trees are the core's, but grown here, so that its own search for the best cut stays simple.

References
----------
Dietterich (2000). An Experimental Comparison of Three Methods for Constructing Ensembles of
Decision Trees.
"""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from quantbag.ensembles.base import (
    COMMON_PARAMETERS,
    COUNT,
    MemberForecasts,
    TreeClassifier,
    TreeRegressor,
    shares,
    weighted_table,
)
from quantbag.ensembles.core.grow import LEAF, NODE
from quantbag.ensembles.resampling import member_seeds
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array, kernel


class _RandomSplits(MemberForecasts):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **COMMON_PARAMETERS,
        "n_best": [COUNT],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        n_best: int = 20,
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees.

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
        >>> RandomSplitRegressor(5).fit([[0], [1], [2]], [1.0, 3.0, 8.0]).n_estimators_
        5
        """
        table, _ = weighted_table(*self._check_training(X, y, sample_weight))
        rules = self._rules(*table.x.shape)
        n_outputs = self._n_outputs()
        targets = (
            table.y[:, None]
            if n_outputs == 1
            else (table.y[:, None] == np.arange(n_outputs)).astype(float)
        )
        limits = rules.max_depth, rules.min_leaf, min(int(self.n_best), table.x.size)
        grown = []
        gains = np.zeros((self.n_estimators, len(table.x)))
        for member, seed in enumerate(member_seeds(self.random_state, self.n_estimators)):
            nodes = np.zeros(rules.max_nodes, NODE)
            values = np.zeros((rules.max_nodes, n_outputs))
            order = table.order[:, : len(targets)].copy()
            luck = np.random.default_rng(seed).random(len(nodes))
            size = _grow(
                table.x, order, targets, table.weight, limits, luck, nodes, values, gains[member]
            )
            grown.append((nodes[:size].copy(), values[:size].copy()))
        offsets = np.cumsum([0, *(len(nodes) for nodes, _ in grown)])
        self.trees_ = Trees(offsets, *map(np.concatenate, zip(*grown, strict=True)))
        self.feature_importances_ = shares(shares(gains).sum(axis=0))
        return self


@kernel
def _best_cuts(
    x: Array, order: Array, centred: Array, weight: Array, min_leaf: int, best: Array
) -> int:
    """Fill ``best`` with the gain, feature and place of the best cuts; return their number."""
    n_rows = order.shape[1]
    n_cuts = 0
    total = weight[order[0]].sum()
    for feature in range(len(x)):
        sums = np.zeros(centred.shape[1])
        left = 0.0
        for place in range(1, n_rows - min_leaf + 1):
            row = order[feature, place - 1]
            left = left + weight[row]
            square = 0.0
            for output in range(len(sums)):
                sums[output] += weight[row] * centred[row, output]
                square += sums[output] ** 2
            below = x[feature, row]
            above = x[feature, order[feature, place]]
            if place < min_leaf or below == above or np.isnan(below) or left >= total:
                continue
            gain = square * total / (left * (total - left))
            if gain > (0.0 if n_cuts < len(best) else best[-1, 0]):
                n_cuts = rank = min(n_cuts + 1, len(best))
                while rank > 1 and best[rank - 2, 0] < gain:
                    for field in range(3):
                        best[rank - 1, field] = best[rank - 2, field]
                    rank -= 1
                best[rank - 1, 0] = gain
                best[rank - 1, 1] = feature
                best[rank - 1, 2] = place
    return n_cuts


@kernel
def _grow(
    x: Array,
    order: Array,
    y: Array,
    weight: Array,
    limits: Any,
    luck: Array,
    nodes: Array,
    values: Array,
    gains: Array,
) -> int:
    """One tree, level by level; returns its number of nodes.

    A node's rows are one range of every row of ``order``.
    """
    max_depth, min_leaf, n_best = limits
    spans = [(0, len(y), 0)]
    best = np.empty((n_best, 3))
    centred = np.empty_like(y)
    goes_left = np.empty(len(y), np.bool_)
    spare = np.empty_like(order[0])
    whole = weight.sum()
    for index in range(len(nodes)):
        if index == len(spans):
            break
        start, end, depth = spans[index]
        node = nodes[index]
        rows = order[0, start:end]
        total = 0.0
        mixed = False
        for row in rows:
            total += weight[row]
            for output in range(y.shape[1]):
                values[index, output] += weight[row] * y[row, output]
                mixed |= y[row, output] != y[rows[0], output]
        for output in range(y.shape[1]):
            values[index, output] /= total
            for row in rows:
                centred[row, output] = y[row, output] - values[index, output]
        node.feature = LEAF
        node.share = total / whole
        if not mixed or depth >= max_depth:
            continue
        n_cuts = _best_cuts(x, order[:, start:end], centred, weight, min_leaf, best)
        if not n_cuts:
            continue
        cut = best[int(luck[index] * n_cuts)]
        feature = int(cut[1])
        middle = start + int(cut[2])
        below = x[feature, order[feature, middle - 1]]
        above = x[feature, order[feature, middle]]
        halfway = np.float32(below / 2 + above / 2)
        node.feature = feature
        node.left = len(spans)
        node.threshold = halfway if below <= halfway < above else below
        if np.isnan(above):
            node.threshold = np.inf
        gains[feature] += cut[0]
        for place in range(start, end):
            goes_left[order[feature, place]] = place < middle
        for column in order:
            left = start
            right = middle
            for row in column[start:end]:
                spare[left if goes_left[row] else right] = row
                left = left + goes_left[row]
                right = right + (not goes_left[row])
            for place in range(start, end):
                column[place] = spare[place]
        spans.extend([(start, middle, depth + 1), (middle, end, depth + 1)])
    return len(spans)


class RandomSplitRegressor(TreeRegressor, _RandomSplits):
    """The mean of trees on all the rows, in which each node takes one of its best cuts at random.

    Parameters
    ----------
    n_best
        How many of the best cuts to choose among. At 1 every member is the ordinary tree.
    n_estimators, max_depth, min_samples_leaf, random_state
        As in ``RandomForestRegressor``. Missing values go right.

    Examples
    --------
    >>> RandomSplitRegressor(random_state=0).fit([[0], [1], [2]], [1.0, 3.0, 8.0]).predict([[2]])
    array([8.])
    """


class RandomSplitClassifier(TreeClassifier, _RandomSplits):
    """``RandomSplitRegressor`` for classes, by Gini impurity.

    It bears wrong labels better than AdaBoost does.

    Parameters
    ----------
    n_estimators, n_best, max_depth, min_samples_leaf, random_state
        As in ``RandomSplitRegressor``.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> RandomSplitClassifier(10, random_state=0).fit(X, y).predict([[3.0]]).tolist()
    ['up']
    """
