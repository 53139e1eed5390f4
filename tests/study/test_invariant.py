"""Cutting or changing the prices after T changes no forecast, weight or equity up to T."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantbag import timing
from quantbag.forecast.features import indicators
from quantbag.forecast.features.resolution import KINDS, OF_A_WINDOW
from quantbag.forecast.labels.label_kinds import TARGETS
from quantbag.forecast.models.combine import COMBINATIONS
from quantbag.forecast.models.presets import PRESETS
from quantbag.market import Listing
from quantbag.portfolio.rules import RULES
from tests.studies import assert_no_look_ahead, backtest_of, small_study
from tests.synthetic import random_prices

pytestmark = pytest.mark.slow

ZONES = {
    "T0": Listing(closes_utc=21),
    "T1": Listing(closes_utc=6),
    "T2": Listing(closes_utc=21),
    "T3": Listing(),
}
# The standard set holds the kinds of a window. Shares have no carry: the tests of futures cover it.
LISTED = [kind for kind in KINDS if kind not in ("calendar", "carry", *OF_A_WINDOW)]
EVERY_FEATURE = [
    "calendar",
    *({"kind": kind, "windows": [2, 7]} for kind in LISTED),
    {"kind": "return", "windows": [3], "rank": True},
    {"kind": "lag", "windows": [1], "ticker": "T0"},
    lambda prices: prices.close.pct_change().mean(axis=1),
]
SIZINGS = [
    {},
    {"rebalance_every": 5},
    {"max_position": 0.2},
    {"volatility_target": 0.1},
    {"max_gross": 0.8},
]
VECTORISED = [name for name, kind in RULES.items() if not kind.optimises]


@pytest.mark.parametrize("rule", RULES)
def test_it_holds_for_every_rule(rule):
    if RULES[rule].optimises:
        pytest.importorskip("cvxpy")
    study = small_study(
        models=["forest"],
        target="direction",
        positions={"rule": rule, "rebalance_every": 3},
        folds=0,
    )
    assert_no_look_ahead(study, random_prices(150, 4, 1, ragged=True, listings=ZONES), 130)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 99),
    last_row=st.integers(112, 230) | st.sampled_from([139, 140, 141, 180]),
    target=st.sampled_from(list(TARGETS)),
    horizon=st.sampled_from([1, 2, 7]),
    fill=st.sampled_from(get_args(timing.Fill)),
    pooled=st.booleans(),
    window=st.sampled_from([None, 60]),
    rule=st.sampled_from([name for name in VECTORISED if name != "probability"]),
    sizing=st.sampled_from(SIZINGS),
    zones=st.booleans(),
)
def test_it_survives_every_feature_target_and_rule_on_ragged_panels(
    seed, last_row, zones, rule, sizing, **choices
):
    prices = random_prices(240, 4, seed, ragged=True, listings=ZONES if zones else None)
    costs = {"impact": 0.1, "risk_free": 0.03}
    if "group" in choices["target"]:
        choices["groups"] = {"T0": "a", "T1": "b", "T2": "a", "T3": "b"}
    if not TARGETS[choices["target"]].units.gives_returns and not RULES[rule].any_scale:
        rule = "default"
    choices["positions"] = {"rule": rule, **sizing}
    study = small_study(
        models=["forest"],
        features=EVERY_FEATURE,
        tickers=prices.tickers,
        costs=costs,
        folds=0,
        **choices,
    )
    assert_no_look_ahead(study, prices, last_row)


@settings(max_examples=5)
@given(seed=st.integers(0, 99), last_row=st.integers(105, 220))
def test_it_holds_for_the_default_models_with_tuning_on(seed, last_row):
    models = [
        "bagging",
        {"kind": "forest", "max_depth": [1, 4]},
        {"kind": "adaboost", "max_depth": [1, 2]},
    ]
    assert_no_look_ahead(
        small_study(models=models, n_estimators="auto", horizon=3),
        random_prices(240, 1, seed),
        last_row,
    )


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (name, "return")
        for name, preset in PRESETS.items()
        if preset.regressor and not preset.needs_duration
    ]
    + [(name, "direction") for name, preset in PRESETS.items() if preset.classifier]
    + [(name, target) for name in COMBINATIONS for target in ("return", "direction")],
)
def test_every_model_runs_through_a_study_and_keeps_it(name, target):
    few = (
        {"n_estimators": 3}
        if name in PRESETS
        and PRESETS[name].own_size
        and name not in ("tree", "linear", "three_learners")
        else {}
    )
    models = ["bagging", "forest", name] if name in COMBINATIONS else [{"kind": name, **few}]
    study, prices = small_study(models=models, target=target, horizon=2), random_prices(230, 1, 5)
    result = study.run(prices, workspace=None)
    assert result.verdict == "too_short"
    assert np.isfinite(result.summary.loc[name, ["mse", "total_return"]].astype(float)).all()
    assert name in COMBINATIONS or set(result.curves["fold"]) == {1, 2}
    assert not few or result.curves["test_mse"].nunique() > 2 or name == "binary"
    assert_no_look_ahead(study.replace(folds=0), prices, 180, exact=False)


def test_it_fails_when_the_purge_is_removed(monkeypatch):
    monkeypatch.setattr(
        timing, "trainable", lambda decided, known, fit_row, window: known < timing.NEVER
    )
    with pytest.raises(AssertionError, match="are different"):
        assert_no_look_ahead(small_study(), random_prices(240), 140)


def test_it_fails_when_a_built_in_feature_peeks(monkeypatch):
    peeking = indicators.Indicator(lambda bars, lag: np.roll(bars.returns, -lag), (1,))
    monkeypatch.setitem(indicators.INDICATORS, "lag", peeking)
    with pytest.raises(AssertionError, match="are different"):
        assert_no_look_ahead(small_study(), random_prices(240), 160)


@pytest.mark.parametrize("row", [140, 155])
@pytest.mark.parametrize("target", ["return", "over_median"])
def test_new_yorks_close_never_informs_tokyos_decision_of_that_date(row, target):
    prices = random_prices(200, 3, listings=ZONES)
    study = small_study(
        models=["bagging"],
        features=EVERY_FEATURE,
        tickers=prices.tickers,
        pooled=True,
        target=target,
        positions={"rule": "top_k", "volatility_target": 0.1},
    )
    factor = np.ones(prices.close.shape)
    factor[row:, [0, 2]] = [1.3, 0.7]
    before, after = (
        backtest_of(study, each) for each in (prices, prices.map(lambda frame: frame * factor))
    )
    day = prices.index[row]
    for read in (
        lambda run: run.predictions["bagging"].panel(),
        lambda run: run.books["bagging"].weights,
    ):
        pd.testing.assert_series_equal(
            read(before).loc[:day, "T1"], read(after).loc[:day, "T1"], check_exact=True
        )
    assert (
        before.predictions["bagging"].panel().loc[day, "T0"]
        != after.predictions["bagging"].panel().loc[day, "T0"]
    )
