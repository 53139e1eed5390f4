"""A study's forecasts: the rows, the schedule of refits, the fits, and the models that combine others."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.study.fitting import Fits, Progress, fit_all
from quantbag.study.spec import Spec
from quantbag.study.universe import Universe

POOL = "all tickers"
LEAST_BARS = 20


@dataclass(frozen=True, eq=False)
class Forecasts:
    prices: Prices
    labels: fc.Labels
    row: timing.Ints
    column: timing.Ints
    by_model: dict[str, fc.Arrays]
    """Arrays with an entry for each ``row`` and ``column`` that has a forecast."""
    learners: dict[str, fc.Learner]
    fitting: fc.Fitting
    fits: Fits
    signature: pd.Series
    """A number a bar by which the same data are recognised again, whatever bars follow."""

    def panel(self, model: str, name: str = "forecast") -> pd.DataFrame:
        """One of a model's arrays as time x ticker."""
        values = np.full(self.prices.close.shape, np.nan)
        values[self.row, self.column] = self.by_model[model][name]
        return pd.DataFrame(values, self.prices.index, self.prices.close.columns)

    def tables(self) -> Iterator[pd.DataFrame]:
        """Each model's rows of the predictions."""
        keys = {"time": self.prices.index[self.row], "ticker": self.prices.close.columns[self.column]}
        actual = self.labels.value[self.row, self.column]
        for model, arrays in self.by_model.items():
            columns = keys | {"model": model, "forecast": 0, "baseline": 0, "actual": actual} | arrays
            yield pd.DataFrame(columns, copy=False)


def make_forecasts(spec: Spec, universe: Universe, root: Path | None, progress: Progress | None = None) -> Forecasts:
    prices = universe.traded
    schedule = make_schedule(spec, prices)
    labels = fc.make_labels(prices, spec.target, spec.horizon, spec.fill)
    settings = {name: getattr(spec, name) for name in ("n_estimators", "curve_estimators", "horizon", "seed")}
    learners = {
        model.name: fc.make_learner(model, probabilities=labels.probabilities, **settings)
        for model in spec.models
        if not model.combines
    }
    data, features = fc.build_dataset(spec.all_features, labels, prices, universe.loaded)
    places, ready = _groups(spec, prices, data, schedule)
    datasets = {group: data[rows] if len(places) > 1 else data for group, rows in places.items()}
    jobs = fc.plan(learners, datasets, schedule, ready, prices.index.asi8)
    if not jobs:
        raise StudyError(
            f"No ticker of {prices!r} has enough bars to train on by a refit: min_train = {spec.min_train}, of which "
            f"the features use up {fc.warm_up(spec.all_features)} and the horizon {spec.horizon}. Use more bars, "
            "shorter windows, or another min_train or window; a scaled or direction target needs prices that move."
        )
    outputs, fits = fit_all(spec, jobs, datasets, root, progress)
    fitting = fc.Fitting(jobs, outputs, features, prices.index)
    fitted = fitting.take_forecasts(datasets, places, len(data))
    signature = _signature(spec, prices, data, schedule.first)
    made = ~np.isnan(next(iter(fitted.values()))["forecast"])
    data = data[made]
    fitted = {model: {name: values[made] for name, values in arrays.items()} for model, arrays in fitted.items()}
    for model in spec.models:
        if model.combines:
            members = [fitted[member.name] for member in spec.members_of(model)]
            stacked, baseline = np.array([member["forecast"] for member in members]), members[0]["baseline"]
            fitted[model.name] = fc.combine(model.kind, stacked, baseline, data, schedule, labels.probabilities)
    by_model = {model.name: fitted[model.name] for model in spec.models}
    return Forecasts(prices, labels, data.row, data.column, by_model, learners, fitting, fits, signature)


def _signature(spec: Spec, prices: Prices, data: fc.Dataset, first: int) -> pd.Series:
    """The panel's mean return; with features that may read other data, their mean z-score too, scaled like a return."""
    market = prices.close.pct_change().mean(axis=1).fillna(0)
    if not any(feature.function or feature.ticker for feature in spec.features):
        return market
    early = pd.DataFrame(data.between(0, first).X)
    centres, spreads = early.mean().fillna(0), early.std().where(lambda spread: spread > 0, 1)
    scores = sum(np.nan_to_num((data.X[:, column] - centres[column]) / spreads[column]) for column in early)
    totals, counts = (np.bincount(data.row, weights, len(prices)) for weights in (scores, None))
    return market + market.iloc[:first].std() * totals / np.maximum(counts, 1) / np.sqrt(early.shape[1])


def make_schedule(spec: Spec, prices: Prices) -> fc.Schedule:
    if spec.holdout is None:
        first, every, remedy = spec.min_train, spec.refit_every, "lower min_train"
    else:
        share = isinstance(spec.holdout, float)
        first = (
            round(len(prices) * (1 - float(spec.holdout)))
            if share
            else len(prices) - len(prices.between(str(spec.holdout)))
        )
        every, remedy = len(prices), "move holdout"
    after = spec.horizon + timing.fill_lag(spec.fill) + 1
    if first < LEAST_BARS or len(prices) < first + after:
        raise StudyError(
            f"Too few bars in {prices!r}: the study needs at least {max(first, LEAST_BARS):,} to train on and "
            f"{after} more to score a forecast. Use a longer history, or {remedy}."
        )
    return fc.Schedule(len(prices), first, every, spec.window, spec.folds)


def _groups(
    spec: Spec, prices: Prices, data: fc.Dataset, schedule: fc.Schedule
) -> tuple[dict[str, timing.Ints], dict[str, int]]:
    """The rows of each group that is fitted on its own, and the row by which it has enough bars of its own."""
    if spec.pooled:
        return {POOL: np.arange(len(data))}, {POOL: 0}
    needed = min(spec.min_train, schedule.first // 2) if spec.holdout else spec.min_train
    bars_so_far = prices.close.notna().to_numpy().cumsum(axis=0)
    order = np.argsort(data.column, kind="stable")
    places = np.split(order, data.column[order].searchsorted(np.arange(1, len(prices.tickers))))
    ready = (bars_so_far < needed).sum(axis=0) + 1
    return dict(zip(prices.tickers, places, strict=True)), dict(zip(prices.tickers, ready.tolist(), strict=True))
