"""Formulas, and forecasts made elsewhere."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import LookAheadError
from quantbag.forecast.models import baselines
from quantbag.report.study_file import as_toml
from tests.studies import assert_no_look_ahead, backtest_of, small_study
from tests.synthetic import random_prices

PRICES = random_prices(260, 4, ragged=True)
WHOLE = {"rule": "absolute"}
TOP = {"rule": "top_k", "k": 1}


def trend(prices, window=5):
    return np.sign(prices.close.pct_change(window))


def weights_of(model, prices=PRICES, **study):
    return backtest_of(qb.Study(models={"m": model}, **study), prices).books["m"].weights


@pytest.mark.slow
@pytest.mark.parametrize("positions", [WHOLE, TOP, {"rule": "proportional", "rebalance_every": 5}])
@pytest.mark.parametrize("form", ["long", "wide", "saved", "european"])
def test_a_studys_own_forecasts_fed_back_give_the_same_equity(positions, form, tmp_path):
    first = small_study(models=["forest"], positions=positions, horizon=2, folds=0).run(
        PRICES, workspace=None
    )
    long = first.predictions[["time", "ticker", "forecast"]]
    source = (
        long if form == "long" else long.pivot(index="time", columns="ticker", values="forecast")
    )
    if form == "saved":
        source = tmp_path / "predictions.csv"
        first.predictions.to_csv(source, index=False)
    if form == "european":
        text = long.sample(frac=1, random_state=0).to_csv(
            sep=";", decimal=",", date_format="%d.%m.%Y", index=False
        )
        (source := tmp_path / "vendor.csv").write_text(
            "Our forecasts\n\n" + text.title().replace("E-", "e-")
        )
    again = qb.Study(models={"forest": qb.Forecasts(source)}, positions=positions, horizon=2).run(
        PRICES, workspace=None
    )
    # The comparators differ: that of outside forecasts holds the tickers that they leave out.
    ours, theirs = (result.equity.drop(columns="always_long") for result in (again, first))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    pd.testing.assert_series_equal(again.summary["mse"], first.summary["mse"])


@pytest.mark.parametrize(
    "peek",
    [
        lambda prices: np.sign(prices.close.pct_change().shift(-1)),
        lambda prices: prices.close / prices.close.max(),
        lambda prices: (prices.close.pct_change().shift(-1) > 0.022) * 1.0,
    ],
)
def test_a_formula_that_peeks_is_refused(peek):
    with pytest.raises(LookAheadError, match=r"The formula '<lambda>' sees ahead"):
        weights_of(qb.Formula(peek))


def test_a_formulas_values_are_positions_unless_top_k_ranks_them():
    prices = random_prices(30, 3)
    constant = qb.Formula(lambda prices: prices.close * 0 + [3, 0.3, -0.6])
    np.testing.assert_allclose(weights_of(constant, prices).iloc[-1], [1 / 3, 0.1, -0.2])
    np.testing.assert_allclose(
        weights_of(constant, prices, positions={"rule": "long_only"}).iloc[-1], [1 / 3, 0.1, 0]
    )
    np.testing.assert_allclose(weights_of(constant, prices, positions=TOP).iloc[-1], [0.5, 0, -0.5])
    assert "30 beyond -1 or 1" in " ".join(
        qb.Study(models=constant).run(prices, workspace=None).notes
    )


def test_the_baselines_on_paper():
    days = pd.bdate_range("2020-01-01", periods=5)
    prices = qb.Prices.from_bars({"A": pd.DataFrame({"close": [100.0, 110, 120, 90, 99]}, days)})
    assert baselines.momentum(prices, window=4, skip=2).iloc[-1, 0] == pytest.approx(0.2)
    assert baselines.reversal(prices, window=1).iloc[-1, 0] == pytest.approx(-0.1)
    assert baselines.crossover(prices, fast=2, slow=3).iloc[-1, 0] == pytest.approx(94.5 / 103 - 1)
    assert weights_of({"kind": "reversal", "window": 1}, prices)["A"].tolist() == [-1, -1, 1, -1]


@pytest.mark.slow
def test_beside_a_forest_a_formula_starts_with_it_is_a_trial_and_gets_no_mse(tmp_path):
    models = {
        "forest": {},
        "trend": qb.Formula(trend),
        "drift": qb.Formula(lambda p: trend(p) / 1e3, returns=True),
    }
    study = small_study(models=models)
    result = study.run(PRICES)
    alone = small_study(models=["forest"]).run(PRICES, workspace=None)
    pd.testing.assert_series_equal(result.books["forest"].equity, alone.books["forest"].equity)
    assert result.equity.groupby("model")["time"].min().nunique() == 1
    assert result.summary["mse"].notna().tolist() == [True, False, True, False]
    assert np.isfinite(result.summary.loc["trend", "rank_ic"])
    assert result.evidence.pairs[["model", "rival"]].values.tolist() == [["forest", "drift"]]
    assert result.evidence.trials == 3
    assert study.replace(seed=1).run(PRICES).evidence.trials == 4
    assert "trend: score" in result.save(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_a_formula_alone_is_reported_stressed_and_updated(tmp_path):
    study = qb.Study(name="rule", models={"kind": qb.Formula(trend), "window": 3})
    stressed = study.stress(PRICES, shuffles=2)
    assert set(stressed.stress.variants["test"]) == {"base", "delay", "costs"}
    assert stressed.save(tmp_path).is_file()
    steps = [study.update(PRICES.head(n)) for n in (258, 259)]
    assert [step.forward.record for step in steps] == [1, 1]
    assert (
        steps[1].signals.set_index("ticker")["forecast"]["T0"] == trend(PRICES, 3)["T0"].iloc[258]
    )


@pytest.mark.slow
def test_a_growing_file_of_forecasts_is_one_record(tmp_path):
    study = qb.Study(name="vendor", models=qb.Forecasts(tmp_path / "vendor.csv"))
    for n in (250, 251):
        (trend(PRICES.head(n)) / 100).to_csv(tmp_path / "vendor.csv")
        step = study.update(PRICES.head(n))
    assert (
        step.forward.record,
        step.result.evidence.trials,
        step.forward.signals["time"].max(),
    ) == (
        1,
        1,
        PRICES.index[250],
    )


def test_a_file_may_begin_with_many_dates_that_have_no_forecast(tmp_path):
    (trend(PRICES, 210) / 100).to_csv(tmp_path / "late.csv")
    assert weights_of(qb.Forecasts(tmp_path / "late.csv")).index[0] == PRICES.index[210]


def test_sparse_forecasts_wait_for_a_bar_hold_until_the_next_and_lapse_when_left_out():
    prices = random_prices(120, 2, start="2020-01-01")
    dates = pd.to_datetime(["2020-01-04", "2020-01-14", "2020-01-24"])  # The first is a Saturday.
    table = pd.DataFrame(
        {"t0": [0.01, 0.01, 0.01], "T1": [-0.01, np.nan, 0.01], "OTHER": 1.0}, dates
    )
    weights = weights_of(qb.Forecasts(table), prices, positions=WHOLE)
    assert weights.index[0] == pd.Timestamp("2020-01-06")
    held = weights.loc[["2020-01-13", "2020-01-14", "2020-01-24", "2020-02-27", "2020-02-28"]]
    assert held.values.tolist() == [[0.5, -0.5], [1, 0], [0.5, 0.5], [0.5, 0.5], [0, 0]]


def test_a_model_has_features_and_positions_of_its_own_and_a_comparator_to_match():
    own = {
        "kind": "forest",
        "features": ["rsi"],
        "positions": {"rebalance_every": 7, "max_gross": 0.5},
    }
    both = small_study(models={"forest": {}, "own": own, "average": {}}).run(PRICES, workspace=None)
    same = small_study(models=["forest"], lags=0, features=["rsi"], positions=own["positions"])
    alone = same.run(PRICES, workspace=None)
    pd.testing.assert_frame_equal(
        both.backtest.trials["own"].returns, alone.backtest.trials["forest"].returns
    )
    assert both.importances.groupby("model")["feature"].nunique().to_dict() == {
        "forest": 5,
        "own": 1,
    }
    assert list(both.features) == ["lag_1", "lag_2", "lag_3", "lag_4", "lag_5", "rsi_14"]


@pytest.mark.slow
@settings(max_examples=6)
@given(last_row=st.integers(110, 250), positions=st.sampled_from([{}, TOP]))
def test_the_invariant_holds_for_them(last_row, positions):
    vendor = qb.Forecasts(trend(PRICES).iloc[::7] / 100)
    models = {
        "f": qb.Formula(trend),
        "v": vendor,
        "crossover": {"fast": 3, "slow": 9},
        "forest": {},
    }
    models["average"] = {"members": ["v", "forest"]}
    assert_no_look_ahead(small_study(models=models, positions=positions, folds=0), PRICES, last_row)


def test_a_study_file_names_them_and_the_page_repeats_it(tmp_path):
    (tmp_path / "own_rules.py").write_text(
        "def up(prices, by=1):\n    return prices.close * 0 + by\n"
    )
    (trend(PRICES) / 100).to_csv(tmp_path / "vendor.csv")
    text = '[models.a]\nformula = "own_rules:up"\nby = 0.5\n[models.b]\nforecasts = "vendor.csv"\n'
    text += "[models.momentum]\nwindow = 30"
    (tmp_path / "s.toml").write_text(text)
    first = qb.Study.from_file(tmp_path / "s.toml").run(PRICES, workspace=None)
    (tmp_path / "again.toml").write_text(as_toml(first.provenance["study"]))
    pd.testing.assert_frame_equal(
        qb.Study.from_file(tmp_path / "again.toml").run(PRICES).equity, first.equity
    )


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (qb.Forecasts(trend(PRICES).add_prefix("X")), "are for XT0.*Spell"),
        (qb.Forecasts(pd.concat([trend(PRICES)] * 2)), "repeats the time"),
        (qb.Forecasts(trend(PRICES).replace(1, np.inf)), "finite"),
        (qb.Forecasts(trend(PRICES).reset_index(drop=True)), "column of dates"),
        (qb.Forecasts(trend(PRICES).shift(900, "D")), "no value on any bar"),
        (qb.Forecasts("nowhere.csv"), "Cannot read nowhere.csv"),
        (qb.Forecasts([1, 2]), "not a list"),
        (qb.Formula(trend(PRICES)), "Use Forecasts"),
        (trend, r"Formula\(function\)"),
        ({"kind": "momentum", "widow": 3}, "Did you mean 'window'"),
        ({"kind": "momentum", "features": ["rsi"]}, "not fitted"),
    ],
)
def test_mistakes_are_named(model, words):
    with pytest.raises(qb.QuantbagError, match=words):
        weights_of(model)
