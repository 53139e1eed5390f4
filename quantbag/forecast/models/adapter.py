"""Any fitted scikit-learn estimator behind one interface: a forecast is a number, or the
probability of a rise.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from quantbag import ensembles
from quantbag.ensembles.binning import MAX_BINS
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting import large, stopping
from quantbag.forecast.labels.sample_weights import drawn_by_weight, row_weights, uniqueness
from quantbag.forecast.models import stages
from quantbag.forecast.models.learners import Learner
from quantbag.settings import plain
from quantbag.timing import Floats, Ints

Arrays = dict[str, NDArray[Any]]
LARGEST_FORECAST = 1e30
"""The tests of forecasts take their fourth powers, which must not overflow."""


def check_size(forecast: Floats) -> None:
    largest = np.abs(forecast[np.isfinite(forecast)]).max(initial=0)
    if largest > LARGEST_FORECAST:
        raise ValueError(
            f"a forecast reaches {largest:.3g}, and the limit is {LARGEST_FORECAST:g}. It has "
            "overflowed, or is in the wrong units: a return of 1% is 0.01."
        )


@dataclass(frozen=True)
class FittedModel:
    estimator: Any
    probabilities: bool
    fill: Floats | None = None
    """The training means, which stand in for missing features where the estimator takes none."""
    names: tuple[str, ...] | None = None
    """The features' names, where the estimator is given a DataFrame and not an array."""
    sample_share: float = 1.0
    """Of the training rows, the share that the study had each tree draw.

    Strengths of shrinkage are scaled by it.
    """

    @classmethod
    def fit(cls, learner: Learner, params: dict[str, Any], seed: int, train: Dataset) -> Self:
        """Another library's estimator sees the features' names, unless it fails on a DataFrame, as
        ``X[:, 0]`` does.
        """
        estimator = clone(learner.estimator)
        own = {
            key: seed for key in estimator.get_params() if key.rpartition("__")[2] == "random_state"
        }
        for name, part in {"": estimator, **estimator.get_params()}.items():
            if type(part).__module__.startswith(
                ("lightgbm", "xgboost")
            ):  # They would each take every core.
                own[f"{name}__n_jobs".lstrip("_")] = 1
        estimator.set_params(**own | clone(params, safe=False))
        _size_samples(estimator, train)
        _count_lags(estimator, train)
        share = large.sample_share(learner, len(train))
        if share < 1:
            estimator.set_params(
                max_samples=large.SAMPLE_CAP, shrinkage=estimator.shrinkage * share
            )
        y = train.outcome if learner.fits_outcome else train.y
        if is_classifier(estimator) and y.min() == y.max():
            estimator = DummyRegressor()
        fill = None
        if not (large.is_tree_ensemble(estimator) or get_tags(estimator).input_tags.allow_nan):
            fill = np.nansum(train.X, axis=0, dtype=float) / np.maximum(
                (~np.isnan(train.X)).sum(axis=0), 1
            )
        model = cls(estimator, learner.probabilities, fill, sample_share=share)
        if _is_ours(estimator):
            return model._fitted(learner, seed, train)
        try:
            named = replace(model, estimator=clone(estimator), names=train.names)._fitted(
                learner, seed, train
            )
            named.predict(train.X[:2])
        except Exception:
            with suppress(Exception):  # If an array fails too, the first error is the one to show.
                unnamed = model._fitted(learner, seed, train)
                unnamed.predict(train.X[:2])
                return unnamed
            raise
        return named

    def _fitted(self, learner: Learner, seed: int, train: Dataset) -> Self:
        estimator = self.estimator
        later = None

        def given(rows: Dataset, weight: Floats | None) -> stopping.FitInput:
            y = (rows.outcome if learner.fits_outcome else rows.y).copy()
            if large.is_tree_ensemble(estimator) and large.is_binned(learner, len(rows)):
                estimator.max_bins = estimator.max_bins or MAX_BINS
                return stopping.FitInput(
                    large.binned(rows, estimator.max_bins, learner.threads), y, weight
                )
            return stopping.FitInput(self._input(rows.X), y, weight)

        if not _is_ours(estimator) and stopping.stops_early(estimator, len(train)):
            train, later = (train[rows] for rows in stopping.validation_slice(estimator, train))
        weight = row_weights(learner.weights, train)
        if weight is not None and not stopping.weight_keyword(estimator):
            train = train[drawn_by_weight(weight, seed)]
            weight = None
        if later:
            validation = given(later, row_weights(learner.weights, later))
            return replace(
                self, estimator=stopping.fit_stopping(estimator, given(train, weight), validation)
            )
        dates = np.cumsum(np.diff(train.row, prepend=train.row[0]) > 0)
        _lengthen_blocks(estimator, int(dates[-1]) + 1)
        extras = {"groups": dates} if has_fit_parameter(estimator, "groups") else {}
        threaded = large.is_tree_ensemble(estimator)
        if threaded:
            estimator.n_jobs = learner.threads
        stopping.fit_weighted(estimator, given(train, weight), **extras)
        if threaded:
            estimator.n_jobs = None
        return self

    def for_frames(self, data: Dataset) -> Any:
        """An estimator that gives these forecasts from a DataFrame of ``data``'s features, missing
        values and all.
        """
        steps: list[Any] = []
        if self.fill is not None and any(np.isnan(piece.X).any() for piece in data.pieces(2**16)):
            steps.append(
                partial(pd.DataFrame.fillna, value=dict(zip(data.names, self.fill, strict=True)))
            )
        if _is_ours(self.estimator):
            self.estimator.feature_names_in_ = np.array(data.names, dtype=object)
        elif self.names is None:
            steps.append(np.asarray)
        return (
            make_pipeline(*map(FunctionTransformer, steps), self.estimator)
            if steps
            else self.estimator
        )

    @classmethod
    def restore(cls, learner: Learner, params: dict[str, Any], arrays: Arrays) -> Self:
        return cls(
            ensembles.from_arrays(clone(learner.estimator).set_params(**params), arrays),
            learner.probabilities,
        )

    def to_arrays(self) -> Arrays:
        """Empty unless the estimator is one of our tree ensembles."""
        return ensembles.to_arrays(self.estimator) or {}

    def predict(self, X: NDArray[Any]) -> Floats:
        if self._gives_probabilities:
            return np.asarray(self.estimator.predict_proba(self._input(X))[:, 1], dtype=float)
        forecast = np.asarray(self.estimator.predict(self._input(X)), dtype=float)
        if forecast.size != len(X):
            raise ValueError(
                f"its forecast for {len(X):,} rows has the shape {forecast.shape}. Make it one "
                "number for each row."
            )
        check_size(forecast)
        return self._bounded(forecast.reshape(len(X)))

    def shrunk(self, X: NDArray[Any], strengths: Ints) -> Floats:
        """Strengths x rows: the forecasts at each strength of shrinkage."""
        if not hasattr(self.estimator, "shrinkage_curve"):
            return np.tile(self.predict(X), (len(strengths), 1))
        return self._bounded(
            self.estimator.shrinkage_curve(self._input(X), strengths * self.sample_share)
        )

    @property
    def n_stages(self) -> int | None:
        """How many members it has, if it can forecast from the first few; else None."""
        return stages.count(self.estimator)

    def staged(self, X: NDArray[Any], sizes: Ints) -> Floats:
        """Sizes x rows: the forecasts of the first members, or of the whole model where it has no
        stages.
        """
        if self.n_stages is None:
            return np.tile(self.predict(X), (len(sizes), 1))
        return self._bounded(
            stages.staged(self.estimator, self._input(X), sizes, self._gives_probabilities)
        )

    def members(self, X: NDArray[Any]) -> Floats | None:
        """Members x rows: each member's own forecast; None for a model that is not made of such."""
        return stages.members(self.estimator, self._input(X))

    @property
    def _gives_probabilities(self) -> bool:
        return self.probabilities and hasattr(self.estimator, "predict_proba")

    def _bounded(self, forecast: Floats) -> Floats:
        return np.clip(forecast, 0, 1) if self.probabilities else forecast

    def _input(self, X: NDArray[Any]) -> Any:
        """A copy, which an estimator may scale in place. Our trees only read theirs."""
        if large.is_tree_ensemble(self.estimator):
            return X
        values = X.astype(float) if self.fill is None else np.where(np.isnan(X), self.fill, X)
        return (
            values if self.names is None else pd.DataFrame(values, columns=self.names, copy=False)
        )


def _is_ours(estimator: Any) -> bool:
    return type(estimator).__module__.startswith(f"{ensembles.__name__}.")


def _size_samples(estimator: Any, train: Dataset) -> None:
    """``max_samples = "uniqueness"`` draws as large a share of the rows as the labels' mean
    uniqueness.
    """
    for key, value in estimator.get_params().items():
        if isinstance(value, str) and plain(value) == "uniqueness":
            share = float(uniqueness(train.column, train.bar, train.held).mean())
            estimator.set_params(**{key: min(max(share, 2 / len(train)), 1.0)})


def _count_lags(estimator: Any, train: Dataset) -> None:
    """Tell a model that treats lags apart how many of the first features they are."""
    if _is_ours(estimator) and getattr(estimator, "n_lags", 0) is None:
        n_lags = sum(name == f"lag_{place}" for place, name in enumerate(train.names, 1))
        if not n_lags:
            raise ValueError("it reads lagged returns, and has none. Set lags above 0.")
        estimator.set_params(n_lags=n_lags)


def _lengthen_blocks(estimator: Any, n_dates: int) -> None:
    """A block of a bootstrap must be several labels long, or it splits up the labels that
    overlap.
    """
    if (
        getattr(estimator, "resampling", "iid") != "iid"
        and getattr(estimator, "block_length", 0) is None
    ):
        estimator.set_params(
            block_length=int(
                max(np.ceil(np.cbrt(n_dates)), min(5 * estimator.label_span, n_dates / 2))
            )
        )
