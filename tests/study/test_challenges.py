from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import quantbag as qb
from quantbag.market import Prices
from quantbag.report import pnl_plots
from tests.studies import small_study
from tests.synthetic import random_bars, random_prices

FREE = {"trade_bps": 0, "borrow_bps": 0, "spread_bps": 0, "max_participation": None}
LINEAR = {"models": ["linear"], "folds": 0, "refit_every": 400, "lags": 1}
WHOLE = {"rule": "absolute"}
PRICES = random_prices(900)
TOMORROW = PRICES.open.pct_change().shift(-2)
NOISY = TOMORROW + np.random.default_rng(0).normal(0, 0.01, TOMORROW.shape)


def outside(prices):
    return NOISY.reindex(prices.index)


def failed(result):
    return result.challenges.query("not passed")[["challenge", "model"]].to_numpy().tolist()


@pytest.mark.slow
def test_a_feature_that_reads_future_returns_is_named_unless_it_is_vouched_for(tmp_path):
    study = small_study(
        **LINEAR | {"models": {"linear": {}, "clean": {"kind": "linear", "features": ["lag"]}}}
    )
    result = study.replace(features=[outside]).run(PRICES)
    assert (result.verdict, failed(result)) == ("no_edge", [["likely leak", "linear"]])
    assert (
        result.diagnosis["linear"] == "unproven"
        and "the feature 'outside'" in result.evidence.sentence
    )
    loaded = qb.load_result(result.save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(loaded.challenges, result.challenges)
    assert repr(loaded) == repr(result)
    vouched = study.replace(features=[outside], vouch="outside").run(PRICES)
    assert (vouched.verdict, vouched.evidence.trials, vouched.evidence.look) == ("edge", 2, 1)
    with pytest.raises(qb.QuantbagError, match="Did you mean 'outside'"):
        study.replace(features=[outside], vouch="outsid").run(PRICES)


def test_formulas_forecasts_and_their_combinations_are_screened_too():
    models = {"formula": qb.Formula(outside), "vendor": qb.Forecasts(NOISY), "linear": {}}
    models["mean"] = {"kind": "average", "members": ["vendor", "linear"]}
    result = small_study(**LINEAR | {"models": models}).run(PRICES)
    assert (result.verdict, [model for _, model in failed(result)]) == (
        "no_edge",
        ["formula", "vendor", "mean"],
    )


def test_a_column_of_a_table_and_a_users_rule_are_screened_too():
    table = pd.DataFrame(
        {"score": NOISY["T0"], "idle": np.random.default_rng(2).normal(size=len(NOISY))}
    )
    assert (
        "vouch = ['score']"
        in small_study(**LINEAR, features=[qb.Table(table, lag=0)]).run(PRICES).evidence.sentence
    )
    peeking = {"rule": lambda signals: (40 * NOISY).clip(-1, 1).reindex(signals.index)}
    assert (
        "the rule of 'linear'"
        in small_study(**LINEAR, positions=peeking).run(PRICES).evidence.sentence
    )


def test_a_leak_split_between_two_harmless_columns_shows_in_the_forecast():
    mask = np.random.default_rng(1).normal(0, 0.05, TOMORROW.shape)
    halves = {"a": TOMORROW.fillna(0) + mask, "b": TOMORROW.fillna(0) - mask}
    features = [lambda prices: {name: half.reindex(prices.index) for name, half in halves.items()}]
    assert (
        "the forecast of 'linear'"
        in small_study(**LINEAR, features=features).run(PRICES).evidence.sentence
    )


@pytest.mark.slow
def test_challenges_apply_under_sweep_and_update():
    study = small_study(**LINEAR, features=[outside])
    assert study.sweep(PRICES, lags=[1, 2]).summary["verdict"].tolist() == ["no_edge"] * 2
    assert study.replace(vouch="outside").update(PRICES.head(899)).result.verdict == "edge"
    later = study.update(PRICES)
    assert (later.forward.record, later.result.verdict) == (1, "no_edge")
    assert "likely leak" in later.result.evidence.sentence


def test_one_ticker_with_copied_opens_is_not_hidden_by_fifteen_clean_ones():
    bars, rng = {f"T{i}": random_bars(1500, i) for i in range(16)}, np.random.default_rng(0)
    bad = bars["T7"]
    bad["close"] *= 1 + 0.02 * rng.choice([-1, 1], len(bad))
    bad["open"] = bad["open"].mask(np.arange(len(bad)) % 10 < 7, bad["close"].shift())
    result = small_study(**LINEAR, costs=FREE).run(Prices.from_bars(bars))
    assert result.summary.loc["linear", "alpha_p"] < 0.001
    assert (result.verdict, failed(result)) == ("no_edge", [["copied opens", "linear"]])
    assert "opens of T7 that may be copies of earlier prices" in result.evidence.sentence


def with_jumps(rows, jump, n_bars=1200):
    """On these rows T0 jumps up and T1 down, and both moves are listed as doubtful."""
    close, moves = random_prices(n_bars, 2, volatility=0.002).close, {"T0": jump, "T1": -jump}
    returns = close.pct_change().fillna(0)
    returns.iloc[rows] = list(moves.values())
    bars = {ticker: (100 * (1 + returns[ticker]).cumprod()).to_frame("close") for ticker in moves}
    doubts = [
        (close.index[row], ticker, move, "a jump") for row in rows for ticker, move in moves.items()
    ]
    return Prices.from_bars(bars, doubts=doubts)


SIDES = {
    "long": qb.Formula(lambda prices: prices.close * 0 + [1, -1]),
    "short": qb.Formula(lambda prices: prices.close * 0 + [-1, 1]),
}


def test_doubtful_moves_never_help_a_model_and_their_worth_is_shown():
    prices, study = with_jumps([300, 700], 0.25), qb.Study(models=SIDES, costs=FREE)
    result, taken_out = study.run(prices), study.run(prices.without_doubts())
    trusted = study.run(replace(prices, doubts=prices.doubts[:0]))
    total, without, believed = (
        each.summary["total_return"] for each in (result, taken_out, trusted)
    )
    assert (
        total["long"] == pytest.approx(without["long"]) and believed["long"] > without["long"] + 0.4
    )
    assert (
        total["short"] == pytest.approx(believed["short"])
        and believed["short"] < without["short"] - 0.3
    )
    worth = result.challenges.query("challenge == 'doubtful moves'").set_index("model")["worth"]
    assert worth.to_dict() == pytest.approx((believed - without).drop("buy_and_hold").to_dict())
    capacity = result.capacity.query("cash == 100_000").set_index("model")["total_return"]
    assert capacity.to_dict() == pytest.approx(total.drop("buy_and_hold").to_dict())
    even = [each.summary.loc["long", "break_even_bps"] for each in (result, taken_out, trusted)]
    assert even[0] == pytest.approx(even[1]) and even[2] > even[0]


def test_an_edge_made_of_doubtful_moves_is_none_and_the_sentence_says_so():
    rows = list(range(20, 1200, 20))
    prices = with_jumps(rows, 0.01)
    study = qb.Study(models={"long": SIDES["long"]}, costs=FREE, vouch="long")
    assert study.run(replace(prices, doubts=prices.doubts[:0]), workspace=None).verdict == "edge"
    result = study.run(prices, workspace=None)
    assert (result.verdict, failed(result)) == ("no_edge", [["doubtful moves", "long"]])
    assert f"without the {2 * len(rows)} price moves" in result.evidence.sentence


def test_an_edge_from_stocks_that_vanish_at_their_last_price_is_none():
    bars = {"SOUND": random_bars(1300, 99, volatility=0.005)}
    for i in range(24):
        bars[f"GONE{i}"] = random_bars(1300, i, drift=0.003, volatility=0.005)[50 * i : 50 * i + 60]
    side = qb.Formula(
        lambda prices: prices.close * 0 + np.where(prices.close.columns == "SOUND", -1, 1)
    )
    study = qb.Study(models={"doomed": side}, costs=FREE, vouch=["survivors", "doomed"])
    result = study.run(Prices.from_bars(bars))
    assert (result.verdict, failed(result)) == ("no_edge", [["write-offs", "doomed"]])
    paid = Prices.from_bars(bars, final_returns=dict.fromkeys(list(bars)[1:], 0.0))
    assert study.run(paid, workspace=None).verdict == "edge"


def test_the_comparator_is_in_the_tables_the_printout_and_the_chart():
    long = DummyRegressor(strategy="constant", constant=1)
    result = small_study(models={"linear": {}, "long": long}, folds=0, positions=WHOLE).run(
        random_prices(400, 3, ragged=True)
    )
    summary, curves = result.summary, result.by_time("always_long")
    assert list(summary.index) == ["linear", "long", "buy_and_hold"]
    assert summary.loc["linear", "always_long_cagr"] == pytest.approx(summary.loc["long", "cagr"])
    np.testing.assert_allclose(curves["linear"], result.by_time("equity")["long"])
    assert "always long" in repr(result)
    assert "always long" in [series.label for series in pnl_plots.equity(result).series]


def test_a_sweep_gives_each_model_its_own_verdict():
    models = {"good": qb.Forecasts(NOISY), "bad": qb.Forecasts(-NOISY)}
    sweep = qb.Study(models=models, vouch=["good", "bad"]).sweep(PRICES, costs__trade_bps=[1, 2])
    assert sweep.summary["verdict"].tolist() == ["edge", "no_edge"] * 2


def test_a_bias_is_measured_and_noted():
    gloomy = DummyRegressor(strategy="constant", constant=-0.003)
    result = small_study(models={"gloomy": gloomy, "linear": {}}, folds=0).run(PRICES)
    actual = result.predictions.query("model == 'gloomy'")["actual"].mean()
    assert result.summary.loc["gloomy", ["bias", "share_up"]].tolist() == pytest.approx(
        [-0.003 - actual, 0]
    )
    assert [note.split(":")[0] for note in result.notes if "biased" in note] == ["gloomy"]


@pytest.mark.slow
def test_deep_adaboost_on_the_sample_is_always_short_and_its_bias_and_the_guard_are_named():
    study = qb.Study(models={"adaboost": {"min_samples_leaf": 1}}, folds=0, jobs=1, positions=WHOLE)
    result = study.run(qb.sample_prices(), workspace=None)
    assert "departs from the always-long comparator on too few bars" in result.evidence.sentence
    assert any("biased" in note and "too low" in note for note in result.notes)
