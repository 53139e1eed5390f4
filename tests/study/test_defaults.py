"""The defaults: what they find, what they must not find, and how they follow the data."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.study.former_defaults import with_former_defaults
from tests.studies import assert_no_look_ahead, backtest_of, small_study
from tests.synthetic import random_prices

QUICK = {"n_estimators": 3, "folds": 0, "jobs": 1, "models": ["forest"]}
N_BARS = 6000


def run(study, prices):
    return study.run(prices, workspace=None)


def with_known_means(means, seed=0):
    """Prices whose return two bars on has these means, and forecasts that know them."""
    index = pd.bdate_range("2000-01-03", periods=len(means))
    noise = np.random.default_rng(seed).normal(0, 0.01, len(means))
    close = pd.Series(100 * np.cumprod(1 + noise + np.r_[0, 0, means[:-2]]), index, name="X")
    return qb.load_prices(close), qb.Forecasts(pd.DataFrame({"X": means}, index))


@pytest.mark.parametrize(
    "means",
    [
        np.tile(np.repeat([4.9e-4, -4.9e-4], 250), 2 * N_BARS // 500),
        (np.random.default_rng(1).random(N_BARS) < 0.03) * 0.008,
    ],
    ids=["lasting, under the cost", "only adds"],
)
def test_the_default_rule_trades_what_whole_positions_cannot(means):
    prices, knowing = with_known_means(means)
    study = qb.Study(models={"knowing": knowing})
    assert run(study, prices).verdict == "edge"
    assert run(with_former_defaults(study, "0.2.0"), prices).verdict == "no_edge"


@pytest.mark.parametrize("forecast", [3e-4, 0.01])
def test_a_forecast_that_is_only_hopeful_is_no_edge(forecast):
    """The market falls at first, so the training mean is wrong for years and a holding beats it."""
    prices, _ = with_known_means(np.r_[np.full(500, -0.0025), np.full(3500, 0.001)])
    hopeful = qb.Forecasts(prices.close[500:] * 0 + forecast)
    result = run(qb.Study(models={"hopeful": hopeful}), prices)
    assert result.evidence.returns.loc["hopeful", "alpha_t"] > 2.5
    assert result.verdict == "no_edge"
    assert "steady exposure" in set(result.challenges.query("not passed")["challenge"])


@pytest.mark.parametrize(
    ("freq", "min_train", "refit_every", "window", "skip", "returns"),
    [("ME", 60, 12, 12, 1, [1, 3, 12]), ("W-FRI", 156, 13, 52, 4, [1, 4, 13, 52])],
)
def test_windows_follow_the_bar_length(freq, min_train, refit_every, window, skip, returns):
    prices = random_prices(200, freq=freq, start="1990-01-01")
    study = qb.Study(**QUICK | {"models": ["linear", "momentum"]}, features="return")
    result = run(study, prices)
    assert result.provenance["resolved"] == {
        "features.return.windows": returns,
        "min_train": min_train,
        "models.momentum.skip": skip,
        "models.momentum.window": window,
        "refit_every": refit_every,
    }
    assert any(f"min_train = {min_train}" in note for note in result.notes)
    pinned = study.replace(
        models={"linear": {}, "momentum": {"window": window, "skip": skip}},
        features={"kind": "return", "windows": returns},
        min_train=min_train,
        refit_every=refit_every,
    )
    again = run(pinned, prices)
    assert again.provenance["resolved"] == {}
    assert again.run.identities == result.run.identities
    pd.testing.assert_frame_equal(again.weights, result.weights)
    with pytest.raises(qb.QuantbagError, match="at least 756"):
        run(study.replace(adaptive_defaults=False), prices)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_tickers", "settings", "resolved"),
    [
        (19, {}, {}),
        (20, {}, {"pooled": True, "target": "rank"}),
        (20, {"target": "return"}, {"pooled": True}),
        (20, {"pooled": False}, {}),
        (20, {"adaptive_defaults": False}, {}),
        (20, {"models": ["reversal"]}, {}),
        (3, {"universe": "every ticker"}, {"target": "rank"}),
    ],
)
def test_a_wide_panel_is_learned_as_a_cross_section(n_tickers, settings, resolved):
    prices = random_prices(130, n_tickers)
    if "universe" in settings:
        settings = {"universe": prices.close > 0}
    result = run(small_study(**QUICK | {"models": ["linear"]} | settings), prices)
    assert result.provenance["resolved"] == resolved
    if "target" in resolved:
        by_time = result.weights.groupby("time")["weight"]
        assert by_time.sum().abs().max() < 1e-12
        assert 0 < by_time.apply(lambda weights: weights.abs().sum()).max() <= 1


def test_the_former_defaults_hold_whole_positions_from_trees_of_a_set_depth():
    study = with_former_defaults(small_study(folds=0), "0.2.0")
    result = run(study, random_prices(150))
    assert set(result.weights["weight"]) <= {-1, 0, 1}
    assert [result.model(name).max_depth for name in result.models] == [6, 6, 3]
    first = with_former_defaults(small_study(), "0.1.0")
    assert not any("max_depth" in model.params for model in first.models)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_tickers", "settings"),
    [
        (21, {}),
        (4, {"pooled": True}),
        (4, {"target": "volatility", "horizon": 5}),
        (4, {"positions": {"smoothing": 2}, "neutralise": "volatility_21", "pooled": True}),
        (4, {"models": {"gradient_boosting": {"start_from": "ridge"}}}),
    ],
    ids=["wide", "within dates", "HAR", "smoothed and neutralised", "ridge"],
)
def test_later_bars_change_no_new_choice(n_tickers, settings):
    prices = random_prices(230, n_tickers, ragged=True)
    assert_no_look_ahead(small_study(**QUICK | settings), prices, 175)


def test_later_bars_change_no_default_of_monthly_bars():
    study = qb.Study(**QUICK | {"models": ["forest", "momentum"]})
    assert_no_look_ahead(study, random_prices(130, freq="ME", start="1990-01-01"), 90)


@pytest.mark.slow
def test_a_ranker_learns_the_order_of_each_date():
    lightgbm = pytest.importorskip("lightgbm")
    prices = random_prices(200, 20)
    close = prices.close
    hint = close.shift(-1) / prices.open.shift(-1) - 1  # part of the label, handed over as data
    ranker = lightgbm.LGBMRanker(n_estimators=10, verbose=-1)
    table = qb.Table(hint, lag=0, name="hint")
    study = small_study(models={"ranker": ranker}, features=[table], folds=0, refit_every=100)
    made = backtest_of(study, prices).predictions["ranker"].table("ranker").dropna(subset="actual")
    assert made["forecast"].corr(made["actual"]) > 0.5
    assert 0.6 < np.polyfit(made["forecast"], made["actual"], 1)[0] < 1.5
    with pytest.raises(qb.QuantbagError, match="pooled = true"):
        backtest_of(study.replace(pooled=False), prices)


@pytest.mark.slow
def test_later_bars_change_no_forecast_of_a_ranker():
    lightgbm = pytest.importorskip("lightgbm")
    ranker = lightgbm.LGBMRanker(n_estimators=5, n_jobs=1, verbose=-1)
    study = small_study(models={"ranker": ranker}, folds=0, jobs=1, refit_every=40)
    assert_no_look_ahead(study, random_prices(230, 21, ragged=True), 175)


def test_neutralised_forecasts_are_the_residuals_of_each_dates_regression():
    prices = random_prices(110, 8)
    groups = {ticker: "ab"[place % 2] for place, ticker in enumerate(prices.tickers)}
    raw = prices.close.pct_change(3)
    study = qb.Study(
        models={"raw": qb.Forecasts(raw)}, groups=groups, neutralise=["group", "return_5"]
    )
    last = backtest_of(study, prices).predictions["raw"].panel().iloc[-1]
    in_a = np.arange(8) % 2 == 0
    design = np.column_stack([in_a, ~in_a, prices.close.pct_change(5).iloc[-1]])
    values = raw.iloc[-1].to_numpy()
    residuals = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    np.testing.assert_allclose(last, residuals + values.mean(), atol=1e-7)
