"""Any fitted scikit-learn estimator behind one interface.

A forecast is a number, or the probability of a rise. ``abilities`` says what each estimator can do.
"""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.forecast import lazy
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting import large, stopping
from quantbag.forecast.labels.sample_weights import drawn_by_weight, row_weights, uniqueness
from quantbag.forecast.models import abilities, ranking, stages
from quantbag.forecast.models.learners import Learner
from quantbag.forecast.models.lesson import Lesson, fit_start
from quantbag.forecast.models.shapes import WITHIN_DATES
from quantbag.forecast.models.starts import Start
from quantbag.settings import plain
from quantbag.timing import Floats, Ints

Arrays = dict[str, NDArray[Any]]
LARGEST_FORECAST = 1e30
"""The tests of forecasts take their fourth powers, which must not overflow."""
CALIBRATION_ROWS = 20_000
_START = "start_"
_START_FIELDS = [field.name for field in fields(Start)]


def check_size(forecast: Floats) -> None:
    """Refuse forecasts that have overflowed."""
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
    start: Start | None = None
    """What the estimator's forecasts are put on top of."""

    @classmethod
    def fit(
        cls,
        learner: Learner,
        params: dict[str, Any],
        seed: int,
        train: Dataset,
        start: Start | None = None,
    ) -> Self:
        """Fit a copy of the learner's estimator, with these parameters, on the training rows.

        ``start`` is ``fit_start`` of the same rows, from a caller that has it already.
        """
        estimator = _configured(learner, _of_the_estimator(params), seed, train)
        sample_share = large.sample_share(learner, len(train))
        if sample_share < 1:
            strength = estimator.shrinkage * sample_share
            estimator.set_params(max_samples=large.SAMPLE_CAP, shrinkage=strength)
        if lazy.is_classifier(estimator) and train.y.min() == train.y.max():
            estimator = lazy.DummyRegressor()
        start = start or fit_start(learner, train)
        model = cls(estimator, learner.probabilities, sample_share=sample_share, start=start)
        if not abilities.takes_missing_values(estimator):
            model = replace(model, fill=_column_means(model._features(train.X)))
        lesson = Lesson(learner, seed, within_dates=params.get(WITHIN_DATES, False))
        if abilities.is_ours(estimator):
            return model._trained(lesson, train)
        if abilities.ranks(estimator):
            return model._trained_to_rank(lesson, train)
        return model._trained_with_names(lesson, train)

    def _trained_to_rank(self, lesson: Lesson, train: Dataset) -> Self:
        """Train a ranker, and scale its scores by the skill of a twin on the last dates."""
        earlier, later = stopping.validation_slice(self.estimator, train)
        twin = self._trained_with_names(lesson, train[earlier])
        unseen = train[later]
        gain = ranking.skill(twin._raw(unseen.X), unseen.y, unseen.row)
        model = self._trained_with_names(lesson, train)
        scores = model._raw(train.sampled(CALIBRATION_ROWS).X)
        start = ranking.calibration(scores, gain, float(train.y.mean()), len(train.names))
        return replace(model, start=start)

    def _trained_with_names(self, lesson: Lesson, train: Dataset) -> Self:
        """Train a copy on a DataFrame, or on an array if that fails, as ``X[:, 0]`` does."""
        try:
            return self._trained_copy(lesson, train, train.names)
        except Exception:
            with suppress(Exception):  # If an array fails too, the first error is the one to show.
                return self._trained_copy(lesson, train, None)
            raise

    def _trained_copy(self, lesson: Lesson, train: Dataset, names: tuple[str, ...] | None) -> Self:
        model = replace(self, estimator=lazy.clone(self.estimator), names=names)._trained(
            lesson, train
        )
        model.predict(train.X[:2])  # It may fail on a DataFrame only here.
        return model

    def _trained(self, lesson: Lesson, train: Dataset) -> Self:
        estimator = self.estimator
        learner = lesson.learner
        validation = None
        if abilities.stops_early(estimator, len(train)):
            to_learn, to_stop_on = stopping.validation_slice(estimator, train)
            validation = train[to_stop_on]
            train = train[to_learn]
        weight = row_weights(learner.weights, train)
        if weight is not None and not abilities.weight_keyword(estimator):
            train = train[drawn_by_weight(weight, lesson.seed)]
            weight = None
        rows = self._fit_input(lesson, train, weight)
        if validation:
            later = self._fit_input(lesson, validation, row_weights(learner.weights, validation))
            return replace(self, estimator=stopping.fit_stopping(estimator, rows, later))
        _lengthen_blocks(estimator, int(rows.dates[-1]) + 1)
        is_threaded = abilities.is_tree_ensemble(estimator)
        if is_threaded:
            estimator.n_jobs = learner.threads
        stopping.fit_weighted(estimator, rows)
        if is_threaded:
            estimator.n_jobs = None
        return self

    def _fit_input(self, lesson: Lesson, rows: Dataset, weight: Floats | None) -> stopping.FitInput:
        estimator = self.estimator
        dates = np.cumsum(np.diff(rows.row, prepend=rows.row[0]) > 0, dtype=np.int64)
        y: Any = lesson.labels(rows, dates, weight, self.start)
        if abilities.ranks(estimator):
            y = ranking.grades(y, dates)
        if abilities.is_tree_ensemble(estimator) and large.is_binned(lesson.learner, len(rows)):
            estimator.max_bins = estimator.max_bins or lazy.MAX_BINS
            if not (self.start and self.start.relative.any()):
                binned = large.binned(rows, estimator.max_bins, lesson.learner.threads)
                return stopping.FitInput(binned, y, weight, dates)
        return stopping.FitInput(self._input(rows.X), y, weight, dates)

    def for_frames(self, data: Dataset) -> Any:
        """Make an estimator that gives these forecasts from a DataFrame of ``data``'s features."""
        steps: list[Any] = []
        if self.fill is not None and any(np.isnan(piece.X).any() for piece in data.pieces(2**16)):
            means = dict(zip(data.names, self.fill, strict=True))
            steps.append(partial(pd.DataFrame.fillna, value=means))
        if abilities.is_ours(self.estimator):
            self.estimator.feature_names_in_ = np.array(data.names, dtype=object)
        elif self.names is None:
            steps.append(np.asarray)
        estimator = self.estimator
        if steps:
            estimator = lazy.make_pipeline(*map(lazy.FunctionTransformer, steps), estimator)
        return lazy.Started(self.start, estimator) if self.start else estimator

    @classmethod
    def restore(cls, learner: Learner, params: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild a model from its ``to_arrays``."""
        estimator = lazy.clone(learner.estimator).set_params(**_of_the_estimator(params))
        trees = dict(arrays)
        start: Any = {
            key: trees.pop(_START + key)[()] for key in _START_FIELDS if _START + key in trees
        }
        estimator = lazy.from_arrays(estimator, trees)
        return cls(estimator, learner.probabilities, start=Start(**start) if start else None)

    def to_arrays(self) -> Arrays:
        """The model as arrays. Empty unless the estimator is one of our tree ensembles."""
        arrays = lazy.to_arrays(self.estimator) or {}
        if arrays and self.start:
            arrays |= {_START + key: np.asarray(getattr(self.start, key)) for key in _START_FIELDS}
        return arrays

    def predict(self, X: NDArray[Any]) -> Floats:
        return self._finished(X, self._raw(X))

    def _raw(self, X: NDArray[Any]) -> Floats:
        """The estimator's own forecast."""
        if self._gives_probabilities:
            return np.asarray(self.estimator.predict_proba(self._input(X))[:, 1], dtype=float)
        forecast = np.asarray(self.estimator.predict(self._input(X)), dtype=float)
        if forecast.size != len(X):
            raise ValueError(
                f"its forecast for {len(X):,} rows has the shape {forecast.shape}. Make it one "
                "number for each row."
            )
        check_size(forecast)
        return forecast.reshape(len(X))

    def shrunk(self, X: NDArray[Any], strengths: Ints) -> Floats:
        """Strengths x rows: the forecasts at each strength of shrinkage."""
        if not abilities.can_shrink(self.estimator):
            return np.tile(self.predict(X), (len(strengths), 1))
        curve = self.estimator.shrinkage_curve(self._input(X), strengths * self.sample_share)
        return self._finished(X, curve)

    @property
    def n_stages(self) -> int | None:
        """How many members it has, if it can forecast from the first few; else None."""
        return stages.count(self.estimator)

    def staged(self, X: NDArray[Any], sizes: Ints) -> Floats:
        """Sizes x rows: the first members' forecasts, or the whole model's if it has no stages."""
        if self.n_stages is None:
            return np.tile(self.predict(X), (len(sizes), 1))
        staged = stages.staged(self.estimator, self._input(X), sizes, self._gives_probabilities)
        return self._finished(X, staged)

    def members(self, X: NDArray[Any]) -> Floats | None:
        """Members x rows: each member's own forecast; None for a model that is not made of such."""
        members = stages.members(self.estimator, self._input(X))
        if members is None or self.start is None:
            return members
        return self.start.plus(X, members)

    @property
    def _gives_probabilities(self) -> bool:
        return self.probabilities and abilities.gives_probabilities(self.estimator)

    def _finished(self, X: NDArray[Any], forecast: Floats) -> Floats:
        """Put the estimator's forecasts on top of the start, and keep chances within 0 and 1."""
        if self.start:
            forecast = self.start.plus(X, forecast)
        return np.clip(forecast, 0, 1) if self.probabilities else forecast

    def _features(self, X: NDArray[Any]) -> NDArray[Any]:
        return self.start.features(X) if self.start else X

    def _input(self, X: NDArray[Any]) -> Any:
        """A copy, which an estimator may scale in place. Our trees only read theirs."""
        X = self._features(X)
        if abilities.is_tree_ensemble(self.estimator):
            return X
        values = X.astype(float) if self.fill is None else np.where(np.isnan(X), self.fill, X)
        if self.names is None:
            return values
        return pd.DataFrame(values, columns=self.names, copy=False)


def _of_the_estimator(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name != WITHIN_DATES}


def _configured(learner: Learner, params: dict[str, Any], seed: int, train: Dataset) -> Any:
    """A copy of the estimator, with its seeds and the parameters that follow from the rows."""
    estimator = lazy.clone(learner.estimator)
    settings = estimator.get_params()
    managed = {key: seed for key in settings if key.rpartition("__")[2] == "random_state"}
    for name, part in {"": estimator, **settings}.items():
        if abilities.takes_every_core(part):
            managed[f"{name}__n_jobs".lstrip("_")] = 1
    estimator.set_params(**managed | lazy.clone(params, safe=False))
    _size_samples(estimator, train)
    _count_lags(estimator, train)
    return estimator


def _column_means(X: NDArray[Any]) -> Floats:
    """Each feature's mean where it has a value, and 0 if it has none."""
    n_values = (~np.isnan(X)).sum(axis=0)
    return np.asarray(np.nansum(X, axis=0, dtype=float) / np.maximum(n_values, 1))


def _size_samples(estimator: Any, train: Dataset) -> None:
    """Replace ``max_samples = "uniqueness"`` by the labels' mean uniqueness."""
    for key, value in estimator.get_params().items():
        if isinstance(value, str) and plain(value) == "uniqueness":
            share = float(uniqueness(train.column, train.bar, train.held).mean())
            estimator.set_params(**{key: min(max(share, 2 / len(train)), 1.0)})


def _count_lags(estimator: Any, train: Dataset) -> None:
    """Tell a model that treats lags apart how many of the first features they are."""
    if abilities.is_ours(estimator) and getattr(estimator, "n_lags", 0) is None:
        n_lags = sum(name == f"lag_{place}" for place, name in enumerate(train.names, 1))
        if not n_lags:
            raise ValueError("it reads lagged returns, and has none. Set lags above 0.")
        estimator.set_params(n_lags=n_lags)


def _lengthen_blocks(estimator: Any, n_dates: int) -> None:
    """Make a bootstrap's blocks several labels long, so that labels that overlap stay together."""
    draws_blocks = getattr(estimator, "resampling", "iid") != "iid"
    if draws_blocks and getattr(estimator, "block_length", 0) is None:
        usual = np.ceil(np.cbrt(n_dates))
        for_overlap = min(5 * estimator.label_span, n_dates / 2)
        estimator.set_params(block_length=int(max(usual, for_overlap)))
