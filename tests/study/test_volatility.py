"""Volatility as a target, and as what sizes positions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import quantbag as qb
from benchmarks.calibration import garch_prices
from tests.studies import assert_no_look_ahead, small_study
from tests.synthetic import random_prices

PRICES = garch_prices(1, 700)
STUDY = small_study(
    target="volatility", horizon=5, models=["forest"], min_train=400, refit_every=1000, folds=0
)
SQUARES = PRICES.close["S0"].pct_change() ** 2
PER_YEAR = 365.25 * 5 / 7


@pytest.fixture(scope="module")
def result():
    return STUDY.replace(positions={"rebalance_every": 1}).run(PRICES, workspace=None)


def test_the_label_and_the_rivals_are_the_textbooks(result):
    actual = SQUARES.rolling(5).mean().shift(-5) ** 0.5
    np.testing.assert_allclose(result.predictions["actual"], actual.iloc[400:])
    X = pd.concat(
        [SQUARES.rolling(n, min_periods=1).mean() ** 0.5 for n in (1, 5, 21)], axis=1
    ).to_numpy()
    expected = {
        "forest": result.predictions["forecast"].to_numpy()[:-5],
        "HAR": LinearRegression().fit(X[1:396], actual.iloc[1:396]).predict(X[400:-5]),
        "EWMA": SQUARES.ewm(alpha=0.06).mean().to_numpy()[400:-5] ** 0.5,
        "training mean": actual.iloc[5:396].mean(),
    }
    table, actual = result.table("volatility").set_index("model"), actual.iloc[400:-5]
    for name, forecast in expected.items():
        ratio = actual**2 / forecast**2
        assert table.loc[name, "mse"] == pytest.approx(((forecast - actual) ** 2).mean(), rel=1e-5)
        assert table.loc[name, "qlike"] == pytest.approx(
            (ratio - np.log(ratio) - 1).mean(), rel=1e-5
        )
    assert result.summary.loc["forest", ["r2_oos", "qlike"]].tolist() == pytest.approx(
        table.loc["forest", ["r2_oos", "qlike"]].tolist()
    )
    assert table.loc["HAR", "r2_oos"] > 0


def test_it_sizes_a_long_position_and_the_comparator_is_sized_by_trailing_volatility(result):
    ours, theirs = (
        books["forest"].weights["S0"] for books in (result.books, result.backtest.comparators)
    )
    np.testing.assert_allclose(
        ours, 0.1 / result.predictions["forecast"] / PER_YEAR**0.5, rtol=0.01
    )
    np.testing.assert_allclose(
        theirs, 0.1 / (SQUARES.rolling(63).mean().iloc[400:] * PER_YEAR) ** 0.5, rtol=0.01
    )


@pytest.mark.slow
def test_it_sizes_another_study_and_that_studys_comparator(result, tmp_path):
    result.save(tmp_path / "volatility")
    pd.testing.assert_frame_equal(
        qb.load_result(tmp_path / "volatility").table("volatility"), result.table("volatility")
    )
    other = STUDY.replace(
        target="return", horizon=1, models={"short": qb.Formula(lambda p: -p.close / p.close)}
    )
    expected = result.books["forest"].weights.iloc[1:]
    for source in ("forest", result, {"forecasts": tmp_path / "volatility" / "predictions.csv"}):
        sized = other.replace(volatility_model=source).run(PRICES, workspace=None).backtest
        pd.testing.assert_frame_equal(
            -sized.books["short"].weights.loc[expected.index], expected, check_freq=False
        )
        pd.testing.assert_frame_equal(
            sized.comparators["short"].weights, -sized.books["short"].weights
        )
    with pytest.raises(qb.QuantbagError, match="that of one bar"):
        other.replace(volatility_model=PRICES.close * 0 + 0.2).run(PRICES, workspace=None)


def test_the_invariant_holds_for_a_study_that_it_sizes():
    study = small_study(models=["forest"], volatility_model="forest", folds=0)
    assert_no_look_ahead(
        study.replace(positions={"weighting": "inverse_volatility"}),
        random_prices(200, 4, ragged=True),
        150,
    )


def test_on_spy_the_forest_explains_over_a_fifth(shared):
    study = qb.Study(
        target="volatility",
        horizon=21,
        models=["forest"],
        n_estimators=30,
        refit_every=504,
        folds=0,
    )
    assert (
        study.run(shared / "prices" / "SPY.csv", workspace=None).summary.loc["forest", "r2_oos"]
        > 0.2
    )
