"""The defaults that follow the data: windows from the bar length, and pooling from the tickers.

``resolve`` writes them into the study as ordinary settings, so a result states them and a study
file can pin them. They read only the bars before the first forecast, so later bars change none.
"""

import inspect
from typing import Any

import pandas as pd

from quantbag import timing
from quantbag.forecast import Feature, Model, TripleBarrier
from quantbag.forecast.features.indicators import INDICATORS
from quantbag.market import MarketData, Prices
from quantbag.market.derived import derived
from quantbag.study.forecasting import first_test_row
from quantbag.study.spec import Spec

DAILY_BARS = 252
"""In a year. The defaults are written for these."""
FIRST_BARS = 60
"""The bar length is measured on this many."""
WIDE_PANEL = 20
"""From this many tickers, the models learn the cross-section."""
LEAST_TRAINING_BARS = 60
LONGEST_TRAINING_YEARS = 20
LEAST_BARS_A_REFIT = 12


def resolve(spec: Spec, market: MarketData) -> Spec:
    """Fill in the settings that the study leaves out, where the data call for other values."""
    if not spec.adaptive_defaults:
        return spec
    index = market.traded.index
    bars_a_year = _bars_a_year(market.traded)
    if bars_a_year < DAILY_BARS:
        spec = _with_defaults(spec, _walk_of_long_bars(bars_a_year))
        spec = _with_windows(spec, bars_a_year / DAILY_BARS)
    elif market.traded.intraday and timing.is_intraday(index[:FIRST_BARS]):
        spec = _with_defaults(spec, {"refit_every": _bars_between_refits(spec, market)})
    if _is_a_cross_section(spec, market):
        spec = _with_defaults(spec, {"pooled": True})
        if spec.pooled and not _combines_outside_forecasts(spec):
            spec = _with_defaults(spec, {"target": "rank"})
    return spec


def resolved_settings(written: Spec, resolved: Spec) -> dict[str, Any]:
    """List what ``resolve`` changed, by key as in a study file."""
    if resolved is written:
        return {}
    changes = {
        key: getattr(resolved, key)
        for key in ("min_train", "refit_every", "pooled", "target")
        if getattr(resolved, key) != getattr(written, key)
    }
    if not isinstance(changes.get("target", ""), str):  # Only its formula's windows changed.
        del changes["target"]
    for before, after in zip(written.models, resolved.models, strict=True):
        for key in after.params.keys() - before.params.keys():
            changes[f"models.{after.name}.{key}"] = after.params[key]
        features = zip(written.features_of(before), resolved.features_of(after), strict=True)
        for old, new in features:
            if new.windows != old.windows:
                changes[f"features.{new.kind}.windows"] = list(new.windows)
    return dict(sorted(changes.items()))


def _with_defaults(spec: Spec, defaults: dict[str, Any]) -> Spec:
    left_out = {key: value for key, value in defaults.items() if key not in spec.model_fields_set}
    if spec.holdout:
        left_out.pop("refit_every", None)
    return spec.replace(**left_out) if left_out else spec


@derived
def _bars_a_year(prices: Prices) -> int:
    """The bars in a year, to the nearest whole number. Daily and shorter bars count as daily."""
    index = prices.index
    if len(index) < 2:
        return DAILY_BARS
    gap = index[:FIRST_BARS].to_series().diff().median()
    return DAILY_BARS if gap < pd.Timedelta(days=5) else max(round(timing.YEAR / gap), 1)


def _walk_of_long_bars(bars_a_year: int) -> dict[str, int]:
    """Three years to train and a refit each quarter, unless those are too few bars to matter."""
    least = min(LEAST_TRAINING_BARS, LONGEST_TRAINING_YEARS * bars_a_year)
    return {
        "min_train": max(3 * bars_a_year, least),
        "refit_every": max(bars_a_year // 4, min(LEAST_BARS_A_REFIT, bars_a_year)),
    }


def _bars_between_refits(spec: Spec, market: MarketData) -> int:
    """For bars within a day: the usual number, or five days' if that is more."""
    training = market.traded.index[: spec.min_train]
    bars_a_day = int(training.normalize().value_counts().max())
    return max(spec.refit_every, 5 * bars_a_day)


def _with_windows(spec: Spec, scale: float) -> Spec:
    """Shorten the default windows that stand for a span of time."""

    def of_model(model: Model) -> Model:
        if model.features:
            return model.replace(features=[_feature(one, scale) for one in model.features])
        formula = model.unfitted
        if not (formula and model.traits.is_built_in):
            return model
        _, *windows = inspect.signature(formula.function).parameters.values()  # type: ignore[union-attr]
        left_out = [window for window in windows if window.name not in model.params]
        scaled = {window.name: max(round(window.default * scale), 1) for window in left_out}
        return model.replace(params=scaled | model.params)

    changes: dict[str, Any] = {"models": [of_model(model) for model in spec.models]}
    if spec.features:
        changes["features"] = [_feature(feature, scale) for feature in spec.features]
    if isinstance(spec.target, TripleBarrier) and spec.target.side:
        changes["target"] = spec.target.replace(side=of_model(spec.target.side))
    return spec.replace(**changes)


def _feature(feature: Feature, scale: float) -> Feature:
    indicator = INDICATORS.get(feature.kind or "")
    if feature.windows or indicator is None or indicator.fewest_bars is None:
        return feature
    windows = [max(round(days * scale), indicator.fewest_bars) for days in indicator.windows]
    return feature.replace(windows=sorted(set(windows)))


def _is_a_cross_section(spec: Spec, market: MarketData) -> bool:
    """Whether models are fitted in a universe, or on many tickers that trade by the first fit."""
    prices = market.traded
    if len(prices.tickers) < 2 or not any(model.is_fitted for model in spec.models):
        return False
    has_bar = market.eligibility.has_bar[: first_test_row(spec, prices)]
    return spec.universe is not None or int(has_bar.any(axis=0).sum()) >= WIDE_PANEL


def _combines_outside_forecasts(spec: Spec) -> bool:
    """Whether a combination has an unfitted member, which only forecasts of returns can join."""
    combinations = [model for model in spec.models if model.combines]
    return any(member.unfitted for model in combinations for member in spec.members_of(model))
