"""The series behind the charts, each against another way to the same figure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import quantbag as qb
from quantbag.study import views
from tests.report.conftest import result_of, run
from tests.synthetic import random_prices


@pytest.fixture
def result():
    return result_of("plain")


@pytest.mark.parametrize("rows", ["test", "train"])
def test_a_curve_pools_its_folds_by_their_rows(result, rows):
    own = result.curves.query("model == 'forest' and n_estimators == 7")
    errors, counts = own[f"{rows}_mse"], own[f"{rows}_rows"]
    baseline = own["baseline_mse" if rows == "test" else "train_baseline_mse"]
    point = views.error_curve(result, "forest", rows).loc[7]
    assert list(point[own["fold"]]) == pytest.approx(list(errors / baseline))
    assert point["pooled"] == pytest.approx((errors * counts).sum() / (baseline * counts).sum())


def test_with_equal_folds_the_band_is_the_usual_standard_error():
    class Made:
        """The second fold stopped early, at one member."""

        curves = pd.DataFrame(
            {"fold": [1, 1, 2, 3, 3], "n_estimators": [1, 2, 1, 1, 2], "test_mse": [9, 2, 4, 9, 9]}
        )
        curves = curves.assign(model="m", baseline_mse=2, test_rows=10)

        def rows_of(self, table, model):
            return self.curves

    point = views.error_curve(Made(), "m").loc[2]
    assert list(point) == pytest.approx([1, 2, 4.5, 2.5, pd.Series([1, 2, 4.5]).sem()])


def test_the_error_saved_ends_at_the_out_of_sample_r2(result):
    assert dict(views.error_saved(result).iloc[-1]) == pytest.approx(
        dict(result.evidence.forecasts["r2_oos"])
    )


def test_sharpe_by_cost_agrees_with_simulating_each_cost(result):
    table = views.sharpe_by_cost(result)
    for bps in table.index[[0, 10, 20]]:
        costs = result.study.costs.replace(trade_bps=bps, spread_bps=0)
        for model in table:
            equity = qb.simulate(result.prices, result.books[model].weights, costs=costs).equity
            assert table.loc[bps, model] == pytest.approx(
                qb.performance(equity, risk_free=0.03).sharpe, abs=0.01
            )


def test_the_rolling_sharpe_is_that_of_its_window(result):
    table, window = views.rolling_sharpe(result)
    per_year = result.performance["forest"].bars_per_year
    last = qb.performance(
        result.books["forest"].equity[-window - 1 :], risk_free=0.03, periods_per_year=per_year
    )
    assert table["forest"].iloc[-1] == pytest.approx(last.sharpe)


def test_months_years_and_drawdowns_agree_with_the_performance_figures(result):
    figures = result.performance["bagging"]
    months = views.monthly_returns(result, "bagging").stack().dropna()
    assert list(months) == pytest.approx(list(figures.monthly["total_return"]))
    assert list(months.index) == [(month.year, month.month) for month in figures.monthly.index]
    years = views.period_returns(result.by_time("equity"), "Y")["bagging"]
    assert dict(years) == pytest.approx(dict(figures.yearly["total_return"]))
    assert dict(views.drawdown(result).min()) == pytest.approx(dict(result.summary["max_drawdown"]))


def test_tickers_and_carrying_costs_add_up_to_the_gain(result):
    carrying = views.costs_by_kind(result)[["borrow", "financing", "interest"]].sum(axis=1)
    for model, gain in views.pnl_by_ticker(result).sum().items():
        assert gain - carrying[model] == pytest.approx(
            result.books[model].equity.iloc[-1] - 100_000
        )


def test_the_return_by_cost_is_zero_at_the_break_even_cost():
    result = result_of("edge")
    gains = views.return_by_cost(result)[result.evidence.best]
    crossing = np.interp(0, gains[::-1], gains.index[::-1])
    assert crossing == pytest.approx(result.summary.loc[gains.name, "break_even_bps"], rel=0.01)


def test_the_confusion_matrix_counts_the_predictions():
    result = result_of("direction")
    own = result.predictions.query("model == 'forest'").dropna(subset="actual")
    counts = pd.crosstab(own["forecast"] > 0.5, own["actual"] > 0.5).iloc[::-1, ::-1]
    np.testing.assert_array_equal(views.confusion(result, "forest"), counts)


def test_tuning_shows_each_refits_choice():
    result = result_of("stressed")
    chosen = result.tuning.query("model == 'forest' and parameter == 'max_depth'")
    assert list(views.tuning_shares(result, "forest", "max_depth").idxmax()) == [
        str(v) for v in chosen["value"]
    ]


def test_many_tuned_values_are_gathered_into_ranges():
    class Made:
        tuning = pd.DataFrame(
            {"time": pd.date_range("2020", periods=60), "value": range(1, 61)}, dtype=object
        )
        tuning = tuning.assign(model="m", parameter="p", time=pd.to_datetime(tuning["time"]))

    shares = views.tuning_shares(Made, "m", "p")
    assert list(shares.index) == [f"{low} to {low + 9}" for low in range(1, 61, 10)]
    assert shares.shape == (6, 12)
    assert (shares.sum() == 1).all()


def test_constant_members_have_no_correlation():
    constant = {"kind": "bagged", "estimator": DummyRegressor(), "n_estimators": 20}
    assert run(random_prices(400), models=[constant]).curves["member_correlation"].isna().all()
