"""From a study's settings to its stages, and through them to each model's forecasts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.labels.doubtful import fit_to_learn
from quantbag.forecast.labels.targets import Side
from quantbag.market import MarketData, Prices
from quantbag.market.currencies import in_account_currency
from quantbag.study import blending
from quantbag.study.execution import memory
from quantbag.study.execution.fitting import FitCount, Fitting, Progress
from quantbag.study.execution.workers import workers
from quantbag.study.leaks import Leaks, ScreenedFeatures, check_vouched
from quantbag.study.spec import Spec
from quantbag.workspace.fits import FitCache

POOL = "all tickers"
LEAST_BARS = 20


@dataclass(frozen=True, eq=False)
class Forecasting:
    """What the forecasting stage hands on. Mappings are by model."""

    predictions: dict[str, fc.Prediction]
    learners: dict[str, fc.Learner]
    training: fc.Training
    count: FitCount
    leaks: dict[str, ScreenedFeatures]
    """What the screen for leaks made of each fitted model's features."""
    first_rows: dict[str, int]
    """Where each model could have started alone."""


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """What the models that share some features are fitted on."""

    data: fc.Dataset
    places: dict[str, timing.Ints]
    datasets: dict[str, fc.Dataset]
    """By group: its places in ``data``, and those rows."""
    walk: fc.WalkForward

    @classmethod
    def of(
        cls,
        spec: Spec,
        market: MarketData,
        labels: fc.Labels,
        features: Sequence[fc.Feature],
        cache: FitCache,
    ) -> Self:
        walk = make_walk(spec, market.traded)
        if not spec.learn_from_doubts:
            labels = fit_to_learn(labels, market.traded)
        data = fc.build_dataset(features, labels, market, cache.folder)
        places = group_rows(spec, market.traded, data)
        if len(places) == 1:
            return cls(data, places, dict.fromkeys(places, data), walk)
        return cls(data, places, {group: data[rows] for group, rows in places.items()}, walk)

    def plan(
        self, spec: Spec, market: MarketData, learners: Mapping[str, fc.Learner]
    ) -> list[fc.Job]:
        """List the fits of the walk forward, or say why there can be none."""
        prices = market.traded
        ready = _ready(spec, market, self.walk)
        jobs = fc.plan(learners, self.datasets, self.walk, ready, prices.index.asi8)
        if not jobs:
            model = next(model for model in spec.models if model.name in learners)
            raise StudyError(
                f"No ticker of {prices!r} has enough bars to train on by a refit: min_train = "
                f"{spec.min_train}, of which the features use up "
                f"{fc.warm_up(spec.features_of(model))} and the horizon {spec.horizon}. Use more "
                "bars, shorter windows, or another min_train or window; a scaled or direction "
                "target needs prices that move."
            )
        return jobs

    def fit(
        self,
        spec: Spec,
        jobs: Sequence[fc.Job],
        cache: FitCache,
        progress: Progress | None,
        *,
        warn: bool = True,
    ) -> tuple[list[tuple[fc.Job, fc.Fit]], FitCount]:
        """Run the pilots and then the jobs. Gives each job, as the pilots settled it, and its fit.

        The pilots are not counted.
        """
        pilot_fits: list[fc.Fit] = []
        with workers(spec.jobs, spec.scheduler, memory.budget(spec)) as pool:
            fitting = Fitting(self.datasets, cache, pool)
            pilots = fc.plan_pilots(jobs, self.datasets, self.walk)
            if pilots:
                waiting = progress and (lambda *_: progress(0, len(jobs)))
                pilot_fits, count = fitting.fit_all(pilots, waiting, announced=jobs if warn else ())
                warn = warn and count.reused > 0
            tried = zip(pilots, pilot_fits, strict=True)
            jobs = fc.with_strengths(jobs, tried, self.datasets, spec.horizon)
            fits, count = fitting.fit_all(jobs, progress, announced=None if warn else ())
        vars(self.data.matrix.of_thread).clear()
        return list(zip(jobs, fits, strict=True)), count


def forecast(
    spec: Spec,
    market: MarketData,
    cache: FitCache,
    progress: Progress | None = None,
    volatility: pd.DataFrame | None = None,
    first_row: int = 0,
) -> Forecasting:
    """Make every model's forecasts, and keep those from ``first_row`` on.

    ``volatility`` is the forecasts of the study's ``volatility_model``.
    """
    prices = market.traded
    labels = make_labels(spec, market)
    learners = {model.name: _learner(spec, model) for model in spec.models if model.is_fitted}
    memory.check(spec, market, sharing_features(spec, learners))
    predictions = {
        model.name: _unfitted(spec, model, market, labels)
        for model in spec.models
        if model.unfitted
    }

    fits: list[tuple[fc.Job, fc.Fit]] = []
    feature_names: dict[str, Sequence[str]] = {}
    n_computed = 0
    screened: dict[str, ScreenedFeatures] = {}
    for features, alike in sharing_features(spec, learners).items():
        rows = GroupedRows.of(spec, market, labels, features, cache)
        done, count = rows.fit(spec, rows.plan(spec, market, alike), cache, progress)
        for name in alike:
            of_model = (pair for pair in done if pair[0].model == name)
            predictions[name] = fc.gather(prices, labels, rows.data, rows.places, of_model)
            feature_names[name] = rows.data.names
        fits += [(job, fit.without_forecasts()) for job, fit in done]
        n_computed += count.computed
        screened |= dict.fromkeys(alike, Leaks(spec, market).of_features(features, rows.data))
        del rows, done  # Free these features before the next are built.
    for model in spec.models:
        if model.combines:
            predictions[model.name] = combination(spec, model, predictions)

    check_vouched(spec, feature_names)
    predictions = neutralised(spec, market, predictions)
    predictions, first_rows = _from_a_common_start(spec, market, predictions, volatility, first_row)
    training = fc.Training(fits, feature_names, prices.index)
    count = FitCount(n_computed, len(fits) - n_computed)
    return Forecasting(predictions, learners, training, count, screened, first_rows)


def neutralised(
    spec: Spec, market: MarketData, predictions: Mapping[str, fc.Prediction]
) -> dict[str, fc.Prediction]:
    """Take out of each model's forecasts what the study's ``neutralise`` explains."""
    if not spec.neutralise:
        return dict(predictions)
    neutraliser = fc.Neutraliser(spec.neutralise, market)
    return {name: neutraliser.neutralised(made) for name, made in predictions.items()}


def _learner(spec: Spec, model: fc.Model) -> fc.Learner:
    return fc.make_learner(
        model,
        label=fc.label_kind(spec.target),
        n_estimators=spec.n_estimators,
        curve_estimators=spec.curve_estimators,
        horizon=spec.horizon,
        seed=spec.seed,
        weights=spec.sample_weight,
        pooled=spec.pooled,
    )


def _from_a_common_start(
    spec: Spec,
    market: MarketData,
    predictions: Mapping[str, fc.Prediction],
    volatility: pd.DataFrame | None,
    first_row: int,
) -> tuple[dict[str, fc.Prediction], dict[str, int]]:
    """Start every model with the latest of them, and add the blends.

    Also gives the row at which each could have started alone.
    """
    prices = market.traded
    unblended = [model for model in spec.models if not model.blends]
    first_rows = {model.name: _first_row(model, predictions[model.name]) for model in unblended}
    first_rows |= blending.first_rows(spec, prices)
    start = max(
        first_row, *first_rows.values(), make_walk(spec, prices).first if spec.holdout else 0
    )
    started = {}
    for model in unblended:
        started[model.name] = replace(predictions[model.name].since(start), volatility=volatility)
        _first_row(model, started[model.name], start)
    for model in spec.models:
        if model.blends:
            started[model.name] = blending.blended(spec, model, market, started, start)
    return {model.name: started[model.name] for model in spec.models}, first_rows


def sharing_features(
    spec: Spec, learners: Mapping[str, fc.Learner]
) -> dict[tuple[fc.Feature, ...], dict[str, fc.Learner]]:
    """The learners, by their features."""
    sharing: dict[tuple[fc.Feature, ...], dict[str, fc.Learner]] = defaultdict(dict)
    for model in spec.models:
        if model.is_fitted:
            sharing[spec.features_of(model)][model.name] = learners[model.name]
    return sharing


def _label_prices(spec: Spec, market: MarketData) -> Prices:
    """Return the prices that labels are made of. Barriers are stops, set in a ticker's currency."""
    is_local = spec.label_currency == "local" or fc.label_kind(spec.target).exits
    return market.traded if is_local else in_account_currency(market.traded)


def make_labels(spec: Spec, market: MarketData) -> fc.Labels:
    return fc.make_labels(
        _label_prices(spec, market),
        spec.target,
        spec.horizon,
        spec.fill,
        weights=spec.sample_weight,
        loaded=market.loaded,
    )


def first_test_row(spec: Spec, prices: Prices) -> int:
    """The row of the first fit and forecast."""
    if spec.holdout is None:
        return spec.min_train
    if isinstance(spec.holdout, float):
        return round(len(prices) * (1 - spec.holdout))
    return len(prices) - len(prices.between(spec.holdout))


def make_walk(spec: Spec, prices: Prices) -> fc.WalkForward:
    first = first_test_row(spec, prices)
    every = len(prices) if spec.holdout else spec.refit_every
    remedy = "move holdout" if spec.holdout else "lower min_train"
    after = spec.horizon + timing.fill_lag(spec.fill) + 1
    if first < LEAST_BARS or len(prices) < first + after:
        raise StudyError(
            f"Too few bars in {prices!r}: the study needs at least {max(first, LEAST_BARS):,} to "
            f"train on and {after} more to score a forecast. Use a longer history, or {remedy}."
        )
    return fc.WalkForward(len(prices), first, every, spec.window, spec.folds)


def group_rows(spec: Spec, prices: Prices, data: fc.Dataset) -> dict[str, timing.Ints]:
    """The rows of each group that is fitted on its own: every ticker, or the one pool."""
    if spec.pooled:
        return {POOL: np.arange(len(data))}
    order = np.argsort(data.column, kind="stable")
    places = np.split(order, data.column[order].searchsorted(np.arange(1, len(prices.tickers))))
    return dict(zip(prices.tickers, places, strict=True))


def _ready(spec: Spec, market: MarketData, walk: fc.WalkForward) -> dict[str, int]:
    """The row by which each group has enough bars of its own."""
    if spec.pooled:
        return {POOL: 0}
    needed = min(spec.min_train, walk.first // 2) if spec.holdout else spec.min_train
    rows = market.eligibility.first_row_after(needed).tolist()
    return dict(zip(market.traded.tickers, rows, strict=True))


def _unfitted(spec: Spec, model: fc.Model, market: MarketData, labels: fc.Labels) -> fc.Prediction:
    """Take a formula's values or outside forecasts.

    They get an MSE only if the labels are returns.
    """
    returns = labels
    if not labels.are_returns:
        returns = fc.make_labels(_label_prices(spec, market), "return", spec.horizon, spec.fill)
    if isinstance(model, Side) and labels.trades:
        return _side_alone(market, replace(returns, trades=labels.trades), labels.trades.side)
    positions = spec.positions_of(model)
    return fc.predict_unfitted(
        model, positions, market, returns, are_labels=labels.are_returns, pooled=spec.pooled
    )


def _side_alone(market: MarketData, labels: fc.Labels, side: timing.Floats) -> fc.Prediction:
    """A triple barrier's formula, from each ticker's first signal on."""
    has_value = np.logical_or.accumulate(side != 0) & market.eligibility.forecastable()
    return fc.Prediction.of_values(market.traded, labels, side, has_value, scores=True)


def combination(
    spec: Spec, model: fc.Model, predictions: Mapping[str, fc.Prediction]
) -> fc.Prediction:
    members = {member.name: predictions[member.name] for member in spec.members_of(model)}
    unscored = [name for name, member in members.items() if np.isnan(member.baseline).any()]
    if unscored:
        raise StudyError(
            f"Model {model.name!r} combines forecasts of the target, and {unscored[0]!r} gives "
            "none. Leave it out of members."
        )
    forecasts = list(members.values())
    return fc.combine(model.kind, forecasts, make_walk(spec, forecasts[0].prices))


def _first_row(model: fc.Model, prediction: fc.Prediction, start: int | None = None) -> int:
    if not len(prediction):
        prices = prediction.prices
        when = ""
        if start is not None:
            when = f" from {prices.stamp(prices.index[start])}, when testing starts"
        raise StudyError(
            f"Model {model.name!r} has no value on any bar of {prices!r}{when}. Check "
            "its dates and the length of its windows."
        )
    return int(prediction.row[0])
