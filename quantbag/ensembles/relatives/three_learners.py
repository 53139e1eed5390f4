"""The first boosting: a majority of three classifiers.

References
----------
Schapire (1990). The Strength of Weak Learnability.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quantbag.ensembles.bagging import BaggingClassifier, Member, Sample
from quantbag.ensembles.relatives.base import Relative, one_tree


class ThreeLearnerClassifier(Relative, BaggingClassifier):
    """The majority of three classifiers. The second is fitted where the first is wrong half the
    time, and the third where those two disagree. If each errs on a share a of its own rows, the
    majority errs on at most 3a² - 2a³.

    Parameters
    ----------
    estimator
        The weak learner; by default a tree of depth 2. Another ``ThreeLearnerClassifier`` gives
        Schapire's recursion.
    random_state
        Seeds the members.

    Examples
    --------
    >>> ThreeLearnerClassifier().fit([[0], [1], [2]], [0, 1, 0]).predict([[1]])
    array([1])
    """

    n_estimators = 3
    bootstrap = False
    voting = "hard"

    def __init__(self, estimator: Any = None, *, random_state: Any = None) -> None:
        self._store(locals())

    def _template(self) -> Any:
        return one_tree(True, max_depth=2) if self.estimator is None else self.estimator

    def _fit_members(self, draw: Callable[[int], Sample]) -> list[Member]:
        def fit(number: int, emphasis: Any) -> Member:
            sample = draw(number)
            weight = sample.drawn * emphasis
            return self._fit_sample(
                replace(sample, drawn=weight * len(weight) / weight.sum(), n_copies=len(weight))
            )

        rows = draw(0)
        first = fit(0, 1.0)
        wrong = first[0].predict(rows.X) != rows.y
        error = np.average(wrong, weights=rows.drawn)
        if not 0 < error < 1:
            return [first] * 3
        second = fit(1, np.where(wrong, 1 / error, 1 / (1 - error)))
        disputed = first[0].predict(rows.X) != second[0].predict(rows.X)
        return [first, second, fit(2, disputed) if rows.drawn @ disputed else first]
