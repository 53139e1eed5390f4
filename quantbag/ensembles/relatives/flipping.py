"""Output flipping: members see randomly changed labels.

References
----------
Breiman (2000). Randomizing Outputs to Increase Prediction Accuracy.
"""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.bagging import Bagging, BaggingClassifier, Member, Sample
from quantbag.ensembles.relatives.base import Relative


class FlippingClassifier(Relative, BaggingClassifier):
    """Every member sees all the rows, with some labels changed at random in a way that keeps each
    class's share.

    Parameters
    ----------
    estimator
        The member; by default an unpruned tree.
    flip_rate
        The share of labels changed. It is held to what redrawing them all would change.
    n_estimators, random_state
        As in ``BaggingClassifier``.

    Examples
    --------
    >>> FlippingClassifier(random_state=0).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[3]])
    array([1])
    """

    _parameter_constraints: ClassVar = {
        **Bagging._parameter_constraints,
        "flip_rate": [Interval(Real, 0, 1, closed="left")],
    }
    bootstrap = False

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        flip_rate: float = 0.15,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_sample(self, sample: Sample) -> Member:
        """Redraw some labels from the classes' own shares."""
        codes = np.searchsorted(self.classes_, sample.y)
        shares = np.bincount(codes, sample.drawn) / sample.drawn.sum()
        # A redrawn label differs from the old one with a chance of 1 - Σ share².
        redrawn = sample.rng.random(len(sample.y)) * (1 - shares @ shares) < self.flip_rate
        y = np.where(redrawn, sample.rng.choice(self.classes_, len(sample.y), p=shares), sample.y)
        return super()._fit_sample(replace(sample, y=y))
