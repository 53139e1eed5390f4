"""One face for any fitted scikit-learn estimator: a forecast is a number, or the probability of a rise."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from quantbag import ensembles
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.models import Learner
from quantbag.timing import Floats, Ints

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Fitted:
    estimator: Any
    probabilities: bool
    fill: Floats | None = None
    """The training means, which stand in for missing features where the estimator takes none."""

    @classmethod
    def fit(cls, learner: Learner, params: dict[str, Any], seed: int, train: Dataset) -> Self:
        estimator = clone(learner.estimator)
        seeds = {key: seed for key in estimator.get_params() if key.rpartition("__")[2] == "random_state"}
        estimator.set_params(**seeds | clone(params, safe=False))
        y = train.size if learner.fits_size else train.y
        if is_classifier(estimator) and y.min() == y.max():
            estimator = DummyRegressor()
        fill = None
        if not get_tags(estimator).input_tags.allow_nan:
            fill = np.nansum(train.X, axis=0, dtype=float) / np.maximum((~np.isnan(train.X)).sum(axis=0), 1)
        fitted = cls(estimator, learner.probabilities, fill)
        dates = {"groups": np.cumsum(np.diff(train.row, prepend=train.row[0]) > 0)}
        _lengthen_blocks(estimator, int(dates["groups"][-1]) + 1)
        estimator.fit(fitted._input(train.X), y.copy(), **dates if has_fit_parameter(estimator, "groups") else {})
        return fitted

    @classmethod
    def restore(cls, learner: Learner, params: dict[str, Any], arrays: Arrays) -> Self:
        return cls(ensembles.from_arrays(clone(learner.estimator).set_params(**params), arrays), learner.probabilities)

    def to_arrays(self) -> Arrays:
        """Empty unless the estimator is one of our tree ensembles."""
        return ensembles.to_arrays(self.estimator) or {}

    def predict(self, X: NDArray[Any]) -> Floats:
        if self._gives_probabilities:
            return np.asarray(self.estimator.predict_proba(self._input(X))[:, 1], dtype=float)
        return self._bounded(np.asarray(self.estimator.predict(self._input(X)), dtype=float).reshape(len(X)))

    @property
    def has_stages(self) -> bool:
        return bool(
            self._foreign_members or any(hasattr(self.estimator, f"staged_{way}") for way in ("curve", "predict"))
        )

    def staged(self, X: NDArray[Any], sizes: Ints) -> Floats:
        """Sizes x rows: the forecasts of the first members, or of the whole model where it has no stages."""
        if hasattr(self.estimator, "staged_curve"):
            return self._bounded(self.estimator.staged_curve(self._input(X), sizes))
        if not self.has_stages:
            return np.tile(self.predict(X), (len(sizes), 1))
        if (members := self.members(X)) is not None:
            counts = np.minimum(sizes, len(members))
            if hasattr(self.estimator, "estimator_weights_"):
                return self._bounded(_staged_medians(members, self.estimator.estimator_weights_, counts))
            return self._bounded(members.cumsum(axis=0)[counts - 1] / counts[:, None])
        if self._gives_probabilities:
            each = (stage[:, 1] for stage in self.estimator.staged_predict_proba(self._input(X)))
        else:
            each = self.estimator.staged_predict(self._input(X))
        stages = np.array(list(islice(each, int(sizes[-1]))), dtype=float)
        return self._bounded(stages[np.minimum(sizes, len(stages)) - 1])

    def members(self, X: NDArray[Any]) -> Floats | None:
        """Members x rows: each member's own forecast; None for a model that is not made of such."""
        X = self._input(X)
        if hasattr(self.estimator, "member_predictions"):
            return np.asarray(self.estimator.member_predictions(X), dtype=float)
        if not (trees := self._foreign_members):
            return None
        subspaces = getattr(self.estimator, "estimators_features_", [slice(None)] * len(trees))
        return np.array([tree.predict(X[:, columns]) for tree, columns in zip(trees, subspaces, strict=True)])

    @property
    def _foreign_members(self) -> list[Any]:
        """Of scikit-learn's forests and bagging, which have no stages, and its AdaBoost, whose are quadratic."""
        module = type(self.estimator).__module__.removeprefix("sklearn.ensemble._")
        has_members = module in ("forest", "bagging", "weight_boosting")
        return self.estimator.estimators_ if has_members and not is_classifier(self.estimator) else []

    @property
    def _gives_probabilities(self) -> bool:
        return self.probabilities and hasattr(self.estimator, "predict_proba")

    def _bounded(self, forecast: Floats) -> Floats:
        return np.clip(forecast, 0, 1) if self.probabilities else forecast

    def _input(self, X: NDArray[Any]) -> NDArray[Any]:
        """A copy, which an estimator may scale in place."""
        return X.astype(float) if self.fill is None else np.where(np.isnan(X), self.fill, X)


def _lengthen_blocks(estimator: Any, n_dates: int) -> None:
    """Blocks that are not several labels long cut through the overlap that they are meant to keep."""
    if getattr(estimator, "resampling", "iid") != "iid" and getattr(estimator, "block_length", 0) is None:
        estimator.set_params(
            block_length=int(max(np.ceil(np.cbrt(n_dates)), min(5 * estimator.label_span, n_dates / 2)))
        )


def _staged_medians(members: Floats, weights: Floats, counts: Ints) -> Floats:
    """Counts x rows: the weighted median of the first members."""
    order = members.T.argsort(axis=1)
    rising, says = np.take_along_axis(members.T, order, axis=1), weights[order]
    so_far = ((says * (order < count)).cumsum(axis=1) for count in counts)
    return np.array([rising[np.arange(len(order)), (sums >= sums[:, -1:] / 2).argmax(axis=1)] for sums in so_far])
