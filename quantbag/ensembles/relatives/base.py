"""What the relatives share: a tree as the usual member, and members that read derived columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, get_tags

from quantbag.ensembles.bagging import Bagging, Member, Sample
from quantbag.ensembles.forests import BaggedTreesClassifier, BaggedTreesRegressor
from quantbag.jit import Array


def one_tree(classifies: bool, **settings: Any) -> Any:
    """A single tree on all the rows that it is given."""
    kind = BaggedTreesClassifier if classifies else BaggedTreesRegressor
    return kind(1, bootstrap=False, **settings)


@dataclass(frozen=True)
class OnDerived:
    """A member that was fitted to ``derive(X)``."""

    derive: Callable[[Array], Array]
    member: Any

    @property
    def classes_(self) -> Array:
        return np.asarray(self.member.classes_)

    def predict(self, X: Array) -> Any:
        return self.member.predict(self.derive(X))

    @property
    def predict_proba(self) -> Callable[[Array], Any]:
        # An AttributeError here tells the ensemble to count votes.
        method = self.member.predict_proba
        return lambda X: method(self.derive(X))


class Relative(Bagging):
    """Bagging with the settings that a relative does not offer held at these values."""

    estimator: Any = None
    max_samples: float | None = None
    voting: Any = "soft"
    bootstrap = True
    oob_score = False
    label_span = 1
    n_jobs = None
    resampling = "iid"
    block_length = None
    _takes_missing = True

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _accepted(self) -> dict[str, Any]:
        return {"ensure_all_finite": "allow-nan" if get_tags(self).input_tags.allow_nan else True}

    def _template(self) -> Any:
        if self.estimator is None:
            return one_tree(isinstance(self, ClassifierMixin))
        return self.estimator

    def _columns(self, sample: Sample) -> Array:
        return np.arange(sample.X.shape[1])

    def _fit_derived(self, sample: Sample, derive: Callable[[Array], Array]) -> Member:
        member, _ = Bagging._fit_sample(self, replace(sample, X=derive(sample.X)))
        return OnDerived(derive, member), self._columns(sample)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan &= self._takes_missing
        return tags
