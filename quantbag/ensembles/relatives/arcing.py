"""Arc-x4: boosting by resampling, with equal votes.

References
----------
Breiman (1998). Arcing Classifiers.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quantbag.ensembles.bagging import BaggingClassifier, Member, Sample
from quantbag.ensembles.relatives.base import Relative


class ArcingClassifier(Relative, BaggingClassifier):
    """Equal votes of members that each draw a row in proportion to 1 + m⁴, where m members before
    got it wrong.

    Parameters
    ----------
    estimator
        The member; by default an unpruned tree.
    n_estimators, random_state
        As in ``BaggingClassifier``.

    Examples
    --------
    >>> ArcingClassifier(random_state=0).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[3]])
    array([1])
    """

    bootstrap = False
    voting = "hard"

    def __init__(
        self, estimator: Any = None, n_estimators: int = 50, *, random_state: Any = None
    ) -> None:
        self._store(locals())

    def _fit_members(self, draw: Callable[[int], Sample]) -> list[Member]:
        members: list[Member] = []
        misses = np.zeros(len(draw(0).y))
        for sample in map(draw, range(self.n_estimators)):
            chances = sample.drawn * (1 + misses**4)
            counts = sample.rng.multinomial(np.count_nonzero(chances), chances / chances.sum())
            members.append(
                self._fit_sample(replace(sample, drawn=counts.astype(float), n_copies=None))
            )
            misses += members[-1][0].predict(sample.X) != sample.y
        return members
