"""Which of a study's features, forecasts and costs are likely leaks."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.evidence.leaks import Screen
from quantbag.forecast import Dataset, Feature, Labels, Model, Prediction, label_kind
from quantbag.market import MarketData, Prices
from quantbag.portfolio.cost_tables import CostTable
from quantbag.settings import unknown
from quantbag.study.purity import Inputs
from quantbag.study.spec import Spec
from quantbag.timing import Floats

LABEL = "label"
COST_TABLES = ("trade_bps", "spread_bps", "borrow_bps")
OF_THE_DATA = (
    "survivors",
    "price levels",
    "missing dividends",
    "undated groups",
    "early accounts",
    "smoothed prices",
    "misdated bars",
    "copied opens",
)
"""The challenges that rest on a symptom, which the user may know to be harmless."""

Findings = dict[str, str]
"""The words for each likely leak, by the name under which it can be vouched for."""


class ScreenedFeatures(NamedTuple):
    outside: list[str]
    """The columns that are not built-in features of a ticker's own prices."""
    leaks: Findings

    def are_vouched_for(self, vouched: Collection[str]) -> bool:
        return any(name in vouched for name in self.outside)


class Leaks:
    """Screens what a model is told from outside the prices.

    Whatever follows from past prices alone cannot leak, so it passes however well it predicts.
    """

    def __init__(self, spec: Spec, market: MarketData, inputs: Inputs | None = None) -> None:
        self._spec = spec
        self._prices = market.traded
        self._inputs = inputs or Inputs(spec, market)

    def of_features(self, features: Sequence[Feature], data: Dataset) -> ScreenedFeatures:
        """Screen the columns of a dataset, which a run holds only while it fits."""
        safe = {
            f"{_prefix(feature)}{column.name}"
            for feature in features
            if not feature.ticker
            for column in feature.columns
        }
        outside = [name for name in data.names if name not in safe]
        leaks: Findings = {}
        for name in outside:
            values = np.full(self._prices.close.shape, np.nan, np.float32)
            values[data.row, data.column] = data.feature(name)
            leaks |= self._screen(name, f"the feature {name!r}", values, len(outside))
        for feature in features:
            if leaks and feature.function and self._inputs.of(feature.function).reads_only_prices:
                for column in self._inputs.of(feature.function).columns:
                    leaks.pop(f"{_prefix(feature)}{column}", None)
        return ScreenedFeatures(outside, leaks)

    def of_model(
        self,
        model: Model,
        predictions: Mapping[str, Prediction],
        screened: Mapping[str, ScreenedFeatures],
    ) -> Findings:
        """Screen a model's forecasts too: a leak can be split among columns, or be read by code."""
        spec = self._spec
        name = model.name
        if name in spec.vouch or model.blends:
            return {}
        if model.combines:
            of_members = (self.of_model(m, predictions, screened) for m in spec.members_of(model))
            return dict(chain.from_iterable(leaks.items() for leaks in of_members))
        features = screened.get(name, ScreenedFeatures([], {}))
        leaks = dict(features.leaks)
        is_settled = leaks or features.are_vouched_for(spec.vouch)
        if not is_settled and self._inputs.reads_outside(model):
            values = predictions[name].panel().to_numpy()
            leaks = self._screen(name, f"the forecast of {name!r}", values)
            leaks = leaks or self._of_tables(model)
        if model.is_fitted and label_kind(spec.target).is_users:
            outcomes = _once_known(predictions[name].labels)
            leaks |= self._screen(LABEL, "the label, after its horizon,", outcomes)
        return leaks

    def _of_tables(self, model: Model) -> Findings:
        """Screen the columns that a model's functions read. Their sign alone may hide a leak."""
        names = self._inputs.table_columns(model)
        leaks: Findings = {}
        for name in names:
            numbers = self._prices.tables[name].select_dtypes("number")
            values = numbers.reindex_like(self._prices.close).to_numpy(float)
            leaks |= self._screen(model.name, f"the table {name!r}", values, len(names))
        return leaks

    def of_weights(self, model: str, weights: pd.DataFrame) -> Findings:
        """Screen the weights that a user's rule gave, since it too can read an outside table."""
        values = weights.reindex_like(self._prices.close).to_numpy()
        return self._screen(model, f"the rule of {model!r}", values)

    @cached_property
    def of_costs(self) -> Findings:
        """Screen the dated tables of costs: rules read them, and trade less where they are high."""
        leaks: Findings = {}
        for name, bps in dated_costs(self._spec, self._prices).items():
            leaks |= self._screen(name, f"the table of {name}", bps)
        return leaks

    @cached_property
    def _returns(self) -> Screen:
        prices = self._prices
        fill = self._spec.fill
        return Screen(
            prices.close, prices.fill_prices(fill), timing.fill_lag(fill), self._spec.horizon
        )

    def _screen(self, name: str, what: str, values: Floats, among: int = 1) -> Findings:
        leak = None if name in self._spec.vouch else self._returns.leak(values, among)
        if leak is None:
            return {}
        where = " on average over tickers" if leak.averaged else ""
        if leak.ticker is not None:
            where = f" in {self._prices.tickers[leak.ticker]}"
        correlation = f"a correlation of {leak.correlation:+.2f}{where}"
        return {name: f"{what} has {correlation} with the return of the {leak.span}"}


def check_vouched(spec: Spec, feature_names: Mapping[str, Sequence[str]]) -> None:
    """Refuse a name under ``vouch`` that stands for nothing in the study."""
    names = [model.name for model in spec.models]
    if label_kind(spec.target).is_users:
        names.append(LABEL)
    names += chain.from_iterable(feature_names.values())
    names += [*COST_TABLES, *OF_THE_DATA]
    for name in spec.vouch:
        if name not in names:
            known = dict.fromkeys(names)
            raise StudyError("vouch: " + unknown("feature, model or challenge", name, known))


def dated_costs(spec: Spec, prices: Prices) -> dict[str, Floats]:
    """Return each table of costs that changes through time, as time x ticker."""
    tables = {}
    for name in COST_TABLES:
        setting = getattr(spec.costs, name)
        if isinstance(setting, CostTable) and name not in spec.vouch:
            bps, column = setting.on(prices, name)
            if column[0] != column[-1]:
                tables[name] = bps[:, column].T
    return tables


def clause(leaks: Findings) -> str:
    """Word a model's likely leaks."""
    first, *others = leaks.values()
    likewise = f", and {len(others)} more are as strong" if others else ""
    return (
        f"{first}{likewise}, which nothing real does: check when it was known, and if it is sound "
        f"set vouch = {list(leaks)[:10]}"
    )


def _once_known(labels: Labels) -> Floats:
    """Each label on the bar of its end.

    One that is looked up in an outside table may read further than it says.
    """
    values = np.full(labels.end.shape, np.nan)
    row, column = np.nonzero(labels.end < timing.NEVER)
    values[labels.end[row, column], column] = labels.outcome[row, column]
    return values


def _prefix(feature: Feature) -> str:
    if feature.group:
        return f"group_{feature.group}_"
    return "rank_" if feature.rank else ""
