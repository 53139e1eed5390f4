import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

import quantbag as qb
from quantbag.market import Prices
from quantbag.market.shuffle import shuffle_bars
from quantbag.study.execution import fitting
from tests.studies import small_study
from tests.synthetic import random_bars, random_prices


def planted(n_bars=900, strength=0.6, seed=0):
    """Each return leans the way of the one two bars before."""
    returns = np.random.default_rng(seed).normal(0, 0.01, n_bars)
    for t in range(2, n_bars):
        returns[t] += strength * 0.01 * np.sign(returns[t - 2])
    close = pd.DataFrame(
        {"close": 100 * np.cumprod(1 + returns)}, pd.bdate_range("2010", periods=n_bars)
    )
    return Prices.from_bars({"P": close})


def by_hand(prices, fit_row, horizon, window=None):
    """Three lags, next-open labels and the purge, without the package."""
    bars = prices.bars("T0").reset_index(drop=True)
    X = (
        pd.concat(
            [bars["close"].pct_change().shift(lag) for lag in range(3)], axis=1, keys=range(3)
        )
        .astype("float32")
        .astype(float)
    )
    y = bars["open"].shift(-1 - horizon) / bars["open"].shift(-1) - 1
    train = slice(max(3, fit_row - (window or fit_row)), fit_row - 1 - horizon)
    return X, y, train


@pytest.mark.parametrize(("horizon", "window"), [(1, None), (4, 70)])
def test_the_walk_forward_equals_a_loop_written_by_hand(horizon, window):
    prices = random_prices(230)
    result = small_study(models=[LinearRegression()], lags=3, horizon=horizon, window=window).run(
        prices
    )
    expected = []
    for fit_row in range(100, 230, 40):
        X, y, train = by_hand(prices, fit_row, horizon, window)
        block = slice(fit_row, fit_row + 39)
        forecast = LinearRegression().fit(X.loc[train], y.loc[train]).predict(X.loc[block])
        expected.append(
            pd.DataFrame(
                {"forecast": forecast, "baseline": y.loc[train].mean(), "actual": y.loc[block]}
            )
        )
    np.testing.assert_allclose(
        result.predictions[["forecast", "baseline", "actual"]], pd.concat(expected), atol=1e-13
    )
    assert result.predictions["time"].tolist() == prices.index[100:].tolist()


def test_a_curve_equals_refitting_scikit_learn_at_that_size():
    prices = random_prices(230)
    model = GradientBoostingRegressor(n_estimators=20, max_depth=1)
    curve = (
        small_study(models=[model], lags=3)
        .run(prices)
        .curves.set_index(["fold", "n_estimators"])
        .loc[(2, 7)]
    )
    X, y, train = by_hand(prices, 180, 1)
    test = slice(180, 218)
    errors = (
        model.set_params(n_estimators=7).fit(X.loc[train], y.loc[train]).predict(X.fillna(0)) - y
    )
    assert curve["train_mse"] == pytest.approx((errors.loc[train] ** 2).mean())
    assert curve["test_mse"] == pytest.approx((errors.loc[test] ** 2).mean())
    assert curve["baseline_mse"] == pytest.approx(((y.loc[test] - y.loc[train].mean()) ** 2).mean())


def test_the_tables_agree_with_each_other_and_with_simulate():
    prices = random_prices(300, 3, ragged=True)
    result = small_study(models=["forest", ExtraTreesRegressor(5)]).run(prices)
    equity = result.equity.pivot(index="time", columns="model", values="equity")
    assert set(equity) == {"forest", "ExtraTreesRegressor", "buy_and_hold"}
    for model in equity:
        assert result.summary.loc[model, "total_return"] == pytest.approx(
            equity[model].iloc[-1] / 100_000 - 1
        )
    weights = result.weights.query("model == 'forest'").pivot(
        index="time", columns="ticker", values="weight"
    )
    np.testing.assert_allclose(qb.simulate(prices, weights).equity, equity["forest"])
    first = result.predictions.groupby("ticker")["time"].min()
    assert first["T0"] == prices.index[100]
    assert prices.close["T1"].loc[: first["T1"]].count() > 100


def test_a_hold_out_is_one_fit_at_a_date_or_a_share():
    prices = random_prices(300)
    shared = {"models": ["forest"], "n_estimators": 10, "curve_estimators": 10}
    by_share, by_date = (
        qb.Study(holdout=h, **shared).run(prices) for h in (0.3, prices.index[210].date())
    )
    pd.testing.assert_frame_equal(by_share.predictions, by_date.predictions)
    two_fits = qb.Study(holdout=0.3, **shared | {"curve_estimators": 20}).run(prices)
    assert (by_share.fits.computed, two_fits.fits.computed) == (1, 2)
    pd.testing.assert_frame_equal(by_share.predictions, two_fits.predictions)
    np.testing.assert_allclose(by_share.curves["test_mse"], two_fits.curves["test_mse"][:10])
    assert by_date.predictions["time"].min() == prices.index[210]
    assert by_date.predictions["baseline"].nunique() == by_date.curves["fold"].nunique() == 1


def test_a_planted_feature_is_found_comes_first_and_is_an_edge():
    result = small_study(models=["bagging"], refit_every=200, n_estimators=20).run(planted())
    means = result.importances.groupby(["method", "feature"])["importance"].mean()
    assert means["permutation"].idxmax() == means["impurity"].idxmax() == "lag_1"
    assert result.verdict == "edge"
    assert (
        small_study(models=["bagging"], refit_every=200, fill="same_close").run(planted()).verdict
        == "no_edge"
    )


def test_tuning_picks_the_value_that_the_signal_needs():
    models = [{"kind": "bagging", "min_samples_leaf": [0.499, 1, 0.2], "max_features": 1.0}]
    tuning = (
        small_study(models=models, min_train=500, refit_every=200).run(planted(strength=1)).tuning
    )
    assert tuning["value"].tolist() == [0.2, 0.2]


def test_stacking_leans_on_the_model_that_has_been_right():
    models = {
        "good": "bagging",
        "bad": DummyRegressor(strategy="constant", constant=0.05),
        "stack": "stack",
        "mean": "average",
    }
    result = small_study(models=models, refit_every=100).run(planted())
    late = result.predictions.pivot(index="time", columns="model", values="forecast").iloc[300:]
    np.testing.assert_allclose(late["mean"], (late["good"] + 0.05) / 2)
    assert (late["stack"] - late["good"]).abs().mean() < 0.002


def test_a_direction_target_gives_probabilities_errors_and_brier_scores():
    result = small_study(
        models=["forest", LogisticRegression()], target="direction", refit_every=200
    ).run(planted())
    rows = result.predictions.query("model == 'forest'").dropna(subset="actual")
    assert rows["forecast"].between(0, 1).all()
    assert result.summary.loc["forest", "mse"] == pytest.approx(
        ((rows["forecast"] - rows["actual"]) ** 2).mean()
    )
    assert (
        result.curves.query("model == 'forest' and n_estimators == 20")["test_error"].mean() < 0.4
    )


@pytest.mark.slow
def test_trials_are_counted_over_the_workspace():
    prices, study = random_prices(300), small_study(models=["forest", "bagging"], folds=0)

    def trials(prices=prices, **changes):
        return study.replace(**changes).run(prices).evidence.trials

    assert trials(prices.head(280)) == 2
    assert (
        trials()
        == trials(jobs=2, name="renamed", benchmark="T0", folds=2)
        == trials(models=["forest"])
        == 2
    )
    assert trials(seed=1) == 4
    assert trials(start="2015-02-01") == 6
    assert trials(end="2015-12-31") == 8
    assert trials(random_prices(300, seed=9)) == 10
    assert trials(costs={"trade_bps": 1}) == 12


def test_with_no_workspace_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_study().run(random_prices(), workspace=None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("where", [None, ""])
def test_each_variant_of_a_sweep_is_judged_against_all(where):
    study = small_study(models=["forest"], folds=0)
    sweep = study.sweep(
        random_prices(), lags=[2, 3], positions__rule=["default", "long_only"], workspace=where
    )
    assert [result.evidence.trials for result in sweep.results] == [4] * 4
    assert sweep.summary["positions__rule"].tolist() == ["default", "long_only"] * 2
    assert sweep.results[1].weights["weight"].min() == 0


@pytest.mark.slow
def test_stress_reruns_are_not_trials_and_shuffling_destroys_a_real_signal():
    study = small_study(models=["bagging"], refit_every=200, folds=0)
    result = study.stress(planted(), seeds=2, shifts=1, shuffles=9)
    returns = result.stress.variants.set_index("variant")["total_return"]
    assert result.stress.p_value == pytest.approx(0.1)
    assert returns["as run"] == result.summary.loc["bagging", "total_return"]
    assert returns["as run"] > returns["x2"] > returns["x4"] > returns["1 more bar"]
    assert returns.nunique() == len(returns) == 7
    assert study.run(planted()).evidence.trials == 1


def test_shuffled_bars_keep_each_tickers_calendar_returns_and_last_price():
    prices = random_prices(200, 4, ragged=True)
    shuffled = shuffle_bars(prices, np.random.default_rng(0), prices.index[80])
    pd.testing.assert_frame_equal(shuffled.close.isna(), prices.close.isna())
    for ticker in prices.tickers:
        ours, theirs = (each.bars(ticker)["close"].pct_change() for each in (shuffled, prices))
        np.testing.assert_allclose(np.sort(ours), np.sort(theirs), atol=1e-12)
        assert (abs(ours - theirs) > 1e-9).mean() > 0.6
    np.testing.assert_allclose(
        shuffled.close.ffill().iloc[[80, -1]], prices.close.ffill().iloc[[80, -1]]
    )


@pytest.mark.slow
@pytest.mark.parametrize("risk_free", [0, 0.04])
def test_always_long_always_flat_and_identical_models_are_no_edge_on_real_survivors(
    shared, risk_free
):
    models = {
        name: DummyRegressor(strategy="constant", constant=c)
        for name, c in [("a", 1), ("b", 1), ("flat", 0)]
    }
    study = qb.Study(
        models=models,
        start="1998-01-01",
        refit_every=1000,
        folds=0,
        costs={"risk_free": risk_free},
        positions={"rule": "absolute"},
        adaptive_defaults=False,
    )
    result = study.run(shared / "universe")
    assert (result.verdict, result.evidence.trials) == ("no_edge", 2)
    assert result.summary["alpha"].dropna().abs().max() < 1e-12


def test_a_named_benchmark_on_another_calendar_changes_no_verdict():
    prices = Prices.from_bars({"A": random_bars(500), "COIN": random_bars(700, 1, freq="D")})
    plain, named = (
        small_study(exclude=["COIN"], benchmark=b).run(prices, workspace=None)
        for b in (None, "coin")
    )
    assert plain.evidence.sentence == named.evidence.sentence
    coin = prices.bars("COIN").loc[named.prices.index[100] : named.prices.index[-1]]
    gain = (coin["close"].iloc[-1] - coin["open"].iloc[1]) / coin["close"].iloc[0]
    assert named.summary.loc["buy_and_hold", "total_return"] == pytest.approx(gain, abs=0.003)


def test_a_long_study_says_so_before_it_starts(monkeypatch, caplog):
    def interrupt(done, total):
        raise KeyboardInterrupt

    study = qb.Study(models=["bagging"], n_estimators=100_000, refit_every=1, jobs=1)
    with caplog.at_level(logging.WARNING), pytest.raises(KeyboardInterrupt):
        study.run(random_prices(4000), workspace=None, progress=interrupt)
    assert "hours" in caplog.text
    assert "refit_every" in caplog.text
    caplog.clear()
    monkeypatch.setattr(fitting, "PROBE_FROM_ROWS", 0)
    small_study().run(random_prices())
    assert not caplog.text


def test_other_data_behind_a_feature_is_another_trial_and_newer_bars_are_not():
    study = small_study(
        models=["forest"], folds=0, features=[{"kind": "lag", "ticker": "SIGNAL", "windows": 1}]
    )

    def trials(seed, n_bars=300):
        prices = Prices.from_bars({"A": random_bars(300), "SIGNAL": random_bars(300, seed)})
        return study.run(prices.head(n_bars)).evidence.trials

    assert [trials(1, 250), trials(1), trials(2), trials(1)] == [1, 1, 2, 2]


def test_nothing_fills_on_a_bar_that_only_repeats_the_last_close():
    bars = random_bars(300)
    idle = bars.index[5::4]
    bars.loc[idle, ["open", "high", "low", "close"]] = (
        bars["close"].shift().loc[idle].to_numpy()[:, None].repeat(4, 1)
    )
    bars.loc[idle, "volume"] = 0
    padded, clean = (
        small_study().run(Prices.from_bars({"A": each})) for each in (bars, bars.drop(idle))
    )
    pd.testing.assert_frame_equal(padded.trades, clean.trades)
    assert f"A {len(idle)}" in padded.notes[0]


def test_the_bid_ask_bounce_at_opens_copied_on_half_the_days_is_no_edge():
    bars, rng = random_bars(2000), np.random.default_rng(0)
    bars["close"] *= 1 + 0.01 * rng.choice([-1, 1], len(bars))
    bars["open"] = bars["open"].mask(np.arange(len(bars)) % 2 == 1, bars["close"].shift())
    result = small_study(models=["bagging"], refit_every=500, folds=0).run(
        Prices.from_bars({"A": bars})
    )
    assert result.summary.loc["bagging", "alpha_p"] < 0.01
    assert result.verdict == "no_edge"
    failed = result.challenges.query("not passed").set_index("challenge")
    assert "may be copies" in failed.loc["copied opens", "doubt"]


def test_a_model_that_scales_by_the_block_it_predicts_is_refused():
    with pytest.raises(qb.QuantbagError, match=r"'Pipeline'.*sees ahead"):
        small_study(models=[make_pipeline(FunctionTransformer(scale), LinearRegression())]).run(
            random_prices()
        )


def test_a_pool_does_not_depend_on_the_order_of_its_tickers():
    prices = random_prices(200, 3)
    ours, theirs = (
        small_study(pooled=True).run(each) for each in (prices, prices.select(["T2", "T0", "T1"]))
    )
    pd.testing.assert_frame_equal(ours.predictions, theirs.predictions)


def test_numpy_values_serve_as_settings_and_seeds():
    models = {f"seed {seed}": {"kind": "forest", "random_state": seed} for seed in np.arange(2)}
    result = small_study(models=models, tickers=np.array(["T0"]), features=None).run(
        random_prices()
    )
    assert result.summary["mse"].nunique() == result.evidence.trials == 2
    assert result.provenance["study"]["models"][1]["params"] == {"random_state": 1}
