import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats.diagnostic import pesaran_timmermann
from statsmodels.tsa.stattools import diebold_mariano_test

from quantbag.evidence.forecasts import compare_forecasts, scored_by_model
from tests.evidence.made_up import predictions

pytestmark = pytest.mark.filterwarnings("error")


def compare(table, horizon=1, probabilities=False):
    models = list(table["model"].unique())
    return compare_forecasts(
        scored_by_model(table, models), horizon=horizon, probabilities=probabilities, seed=0
    )


def test_errors_match_scikit_learn_and_skip_unknown_outcomes():
    actual, forecast = np.random.default_rng(0).normal(0.3, 1, (2, 500))
    row = compare(predictions(np.r_[actual, np.nan], actual.mean(), a=np.r_[forecast, 9.0]))[0].loc[
        "a"
    ]
    assert row["n_forecasts"] == 500
    assert row["mse"] == pytest.approx(metrics.mean_squared_error(actual, forecast))
    assert row["r2_oos"] == pytest.approx(metrics.r2_score(actual, forecast))
    assert row["r2_zero"] == pytest.approx(1 - row["mse"] / np.mean(actual**2))
    assert row["hit_rate_t"] == pytest.approx(pesaran_timmermann(actual, forecast).statistic)


def test_the_published_direction_fixture_as_probabilities():
    actual, forecast = np.repeat([[1, 1, 0, 0], [0.7, 0.4, 0.6, 0.2]], [40, 15, 20, 25], axis=1)
    row = compare(predictions(actual, 0.55, a=forecast), probabilities=True)[0].loc["a"]
    assert row["hit_rate_t"] == pytest.approx(2.8721, abs=5e-5)
    assert row[["true_up", "false_down", "false_up", "true_down"]].tolist() == [40, 15, 20, 25]
    assert row["error_rate"] == pytest.approx(0.35)
    assert row["mse"] == pytest.approx(metrics.brier_score_loss(actual, forecast))
    assert row["r2_zero"] == pytest.approx(1 - row["mse"] / 0.25)


def test_rivals_are_told_apart_and_twins_are_not():
    signal, noise, blur = np.random.default_rng(1).normal(size=(3, 5000))
    actual, poor = signal + noise, signal + 0.5 * blur
    table, pairs = compare(predictions(actual, good=signal, twin=signal * (1 + 1e-15), poor=poor))
    assert table["in_mcs"].tolist() == [True, True, False]
    twins, rivals = pairs.iloc[0], pairs.iloc[1]
    assert twins["mse_difference"] == 0 and np.isnan(twins["dm_p"])
    assert rivals[["model", "rival"]].tolist() == ["good", "poor"]
    assert rivals["dm_t"] == pytest.approx(
        diebold_mariano_test(actual, signal, poor).statistic, rel=0.15
    )


def test_a_forecast_that_is_the_baseline_but_for_rounding_is_not_tested():
    actual = np.random.default_rng(2).normal(1, 1, 500)
    assert np.isnan(
        compare(predictions(actual, 0.1, a=np.full(500, 0.1 + 1e-16)))[0].loc["a", "clark_west_t"]
    )


def test_rank_ic_is_spearmans_mean_on_a_ragged_shuffled_panel():
    actual, noise = np.random.default_rng(3).normal(size=(2, 40, 6))
    table = predictions(actual, a=np.round(actual + noise)).sample(frac=0.7, random_state=0)
    ranked = [
        day for _, day in table.groupby("time") if len(day) >= 3 and day["forecast"].nunique() > 1
    ]
    found = compare(table)[0]
    assert found.loc["a", "rank_ic"] == pytest.approx(
        np.mean([stats.spearmanr(day["forecast"], day["actual"]).statistic for day in ranked])
    )
    pd.testing.assert_frame_equal(found, compare(table.sort_index())[0])


def test_copies_of_a_ticker_add_no_evidence():
    actual, forecast = np.random.default_rng(4).normal(size=(2, 400, 1))
    one, many = (
        compare(predictions(np.tile(actual, n), a=np.tile(forecast, n)))[0].loc["a"]
        for n in (1, 20)
    )
    assert many["clark_west_t"] == pytest.approx(one["clark_west_t"])
    assert many["hit_rate_t"] == pytest.approx(one["hit_rate_t"], rel=0.3)


@pytest.mark.slow
def test_overlapping_labels_do_not_inflate_the_tests():
    walks = np.random.default_rng(5).normal(size=(150, 2, 1020, 3)).cumsum(axis=2)
    rows = [
        compare(predictions(y, a=f), horizon=20)[0] for y, f in walks[:, :, 20:] - walks[:, :, :-20]
    ]
    rejections = (pd.concat(rows)[["clark_west_p", "hit_rate_p", "rank_ic_p"]] < 0.05).sum()
    assert rejections.between(1, stats.binom.ppf(0.99, 150, 0.05)).all()


@pytest.mark.slow
def test_clark_west_has_its_published_power():
    """An AR(1) of 0.1, fitted afresh for each of 1,000 forecasts: 77.5%."""
    series = np.random.default_rng(6).normal(size=(1501, 150))
    for t in range(1, len(series)):
        series[t] += 0.1 * series[t - 1]
    found = []
    for path in series.T:
        x, y = path[:-1], path[1:]
        mx, my, xx, xy = (np.cumsum(v)[499:-1] / np.arange(500, 1500) for v in (x, y, x * x, x * y))
        forecast = my + (xy - mx * my) / (xx - mx**2) * (x[500:] - mx)
        found.append(
            compare(predictions(y[500:], my, a=forecast))[0].loc["a", "clark_west_p"] < 0.05
        )
    assert np.mean(found) == pytest.approx(0.775, abs=0.1)
