"""``qb.screen``, against alphalens, SciPy and planted features."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import quantbag as qb
from quantbag.cli import main
from quantbag.errors import LookAheadError, StudyError
from tests.synthetic import random_prices


def panel_with_signal(strength, n_bars=600, n_tickers=20, seed=0):
    """Closes, and a slow signal that moves the returns from two bars later."""
    rng = np.random.default_rng(seed)
    index = pd.bdate_range("2015-01-01", periods=n_bars)
    tickers = [f"T{n}" for n in range(n_tickers)]
    signal = pd.DataFrame(rng.normal(size=(n_bars, n_tickers)), index, tickers)
    signal = signal.rolling(10, min_periods=1).sum() / 10**0.5
    returns = 0.01 * (rng.normal(size=signal.shape) + strength * signal.shift(2).fillna(0))
    return qb.load_prices(100 * (1 + returns).cumprod()), signal


def table(frame, name):
    return qb.Table(frame, lag=0, name=name)


def rows_of(screen, horizon):
    return screen.summary[screen.summary["horizon"] == horizon].set_index("feature")


def patchy(prices):
    """A past return that is missing wherever the price's cents say so."""
    return prices.close.pct_change(3, fill_method=None).where(prices.close * 100 % 7 > 1)


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, 5])
def test_ic_quantiles_and_turnover_agree_with_alphalens(horizon):
    alphalens = pytest.importorskip("alphalens")
    prices = random_prices(120, 23)
    screen = qb.screen(prices, [patchy], [1, 5], workspace=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = alphalens.utils.get_clean_factor_and_forward_returns(
            patchy(prices).stack().dropna(), prices.open.shift(-1)[:-1], periods=[horizon],
            filter_zscore=None,
        )  # fmt: skip
        ic = alphalens.performance.factor_information_coefficient(data).iloc[:, 0].dropna()
        by_quantile = alphalens.performance.mean_return_by_quantile(data)[0].iloc[:, 0]
        turnover = [
            alphalens.performance.quantile_turnover(data["factor_quantile"], end, horizon).mean()
            for end in (1, 5)
        ]
    row = rows_of(screen, horizon).loc["patchy"]
    np.testing.assert_allclose(screen.ic["patchy", horizon].dropna(), ic, atol=1e-6)
    np.testing.assert_allclose(screen.quantiles.loc["patchy", horizon], by_quantile, atol=1e-8)
    assert row["spread"] == pytest.approx(by_quantile[5] - by_quantile[1], abs=1e-8)
    assert row["turnover"] == pytest.approx(np.mean(turnover), abs=0.01)
    assert row["coverage"] == pytest.approx(patchy(prices).notna().mean(axis=None))


def test_ties_gaps_and_a_universe_give_spearmans_correlation_among_the_members():
    prices = random_prices(150, 12, ragged=True)

    def coarse(prices):
        return (prices.close.pct_change(2, fill_method=None) * 50).round()

    members = prices.tickers[:-2]
    screen = qb.screen(prices, [coarse], 2, members, fill="same_close", workspace=None)
    returns = prices.close[members].apply(lambda close: close.dropna().pct_change(2).shift(-2))
    n_checked = 0
    for time in prices.index[3:70]:
        pair = pd.concat([coarse(prices).loc[time], returns.loc[time]], axis=1).dropna()
        if pair.iloc[:, 0].nunique() > 1:
            assert screen.ic["coarse", 2][time] == pytest.approx(spearmanr(pair)[0], abs=1e-6)
            n_checked += 1
    assert n_checked > 50


def test_one_ticker_is_ranked_through_time():
    prices = random_prices(500)
    screen = qb.screen(prices, ["return_5"], [3], workspace=None)
    past = prices.close["T0"].pct_change(5)
    future = prices.open["T0"].pct_change(3).shift(-4)
    pair = pd.DataFrame({"past": past, "future": future}).dropna()
    means = pair["future"].groupby(pd.qcut(pair["past"], 5, labels=False)).mean()
    row = screen.summary.iloc[0]
    assert row["across"] == "time"
    assert row["rank_ic"] == pytest.approx(spearmanr(pair)[0], abs=1e-5)
    assert row["spread"] == pytest.approx(means[4] - means[0], abs=1e-7)


def test_a_series_that_all_tickers_share_times_the_market():
    rng = np.random.default_rng(0)
    index = pd.bdate_range("2015-01-01", periods=600)
    mood = pd.Series(rng.normal(size=600), index, name="mood")
    returns = rng.normal(0, 0.01, (600, 8)) + 0.001 * mood.shift(2).fillna(0).to_numpy()[:, None]
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), index, list("ABCDEFGH"))
    screen = qb.screen(closes, [qb.Table(mood, lag=0), "rsi"], [1], workspace=None)
    rows = rows_of(screen, 1)
    assert rows["across"].to_dict() == {"mood": "time", "rsi_14": "tickers"}
    assert rows["significant"].to_dict() == {"mood": True, "rsi_14": False}


@pytest.mark.slow
def test_a_price_level_does_not_predict_a_random_walk():
    def level(prices):
        return prices.close

    t = [
        qb.screen(random_prices(500, seed=seed), [level], [1], workspace=None).summary["rank_ic_t"]
        for seed in range(30)
    ]
    assert (np.abs(t) > 2).sum() <= 3  # By Dickey and Fuller's table, a plain t would give 9.


@pytest.mark.slow
def test_the_t_allows_for_overlap_and_significance_for_the_number_screened():
    windows = list(range(20, 220, 20))
    features = [{"kind": kind, "windows": windows} for kind in ("return", "volume_average")]
    screens = [
        qb.screen(random_prices(900, 8, seed), features, [1, 21], workspace=None).summary
        for seed in range(20)
    ]
    assert 0.75 < pd.concat(screens).query("horizon == 21")["rank_ic_t"].std() < 1.35
    assert sum(summary["rank_ic_t"].abs().max() > 2 for summary in screens) >= 8
    assert sum(summary["significant"].any() for summary in screens) <= 2


def test_a_copy_adds_nothing_and_a_second_signal_adds_its_own():
    prices, signal = panel_with_signal(0.15)
    noise = panel_with_signal(0, seed=1)[1]
    features = [
        table(signal + noise, "one"),
        table(-signal - noise, "copy"),
        table(signal - noise, "other"),
        table(panel_with_signal(0, seed=2)[1], "junk"),
    ]
    screen = qb.screen(prices, features, [1], workspace=None)
    rows = rows_of(screen, 1)
    assert rows.loc["copy", "rank_ic"] == pytest.approx(-rows.loc["one", "rank_ic"])
    assert rows["cluster"].to_dict() == {name: name for name in rows.index} | {"copy": "one"}
    assert rows.loc["copy", "added_t"] == 0
    assert rows.loc[["one", "other"], "added_t"].min() > 5
    assert rows.index[~rows["significant"]].tolist() == ["junk"]
    assert rows.loc["one", "stability"] == 1
    assert screen.correlations.loc["one", "copy"] == pytest.approx(-1, abs=1e-5)
    assert {feature.table.name for feature in screen.best(2)} == {"one", "other"}


def test_each_pick_gives_a_study_that_column_alone():
    prices, signal = panel_with_signal(0, n_bars=200, n_tickers=6)

    def both(prices):
        return {"up": prices.close.diff(2), "down": -prices.close.diff(3)}

    long = pd.DataFrame({"a": signal.stack(), "b": signal.stack() ** 2})
    features = [both, table(long, "firm"), {"kind": "return", "windows": [5, 9], "rank": True}]
    screen = qb.screen(prices, features, [1], workspace=None)
    assert len(screen.sources) == 6
    for name, feature in screen.sources.items():
        alone = qb.screen(prices, [feature], [1], workspace=None)
        pd.testing.assert_series_equal(alone.ic[name, 1], screen.ic[name, 1])
        assert list(alone.sources) == [name]
    study = qb.Study(models=["linear"], features=screen.best(6), lags=0, min_train=100, folds=0)
    assert set(study.run(prices).features) <= set(screen.sources)


def test_what_sees_ahead_is_refused_or_marked():
    prices = random_prices(300, 6)
    with pytest.raises(LookAheadError):
        qb.screen(prices, [lambda prices: prices.close.shift(-1)])
    future = table(prices.open.pct_change().shift(-2).round(2), "vendor")
    screen = qb.screen(prices, [future, "rsi"], [1])
    assert rows_of(screen, 1).loc["vendor", ["likely_leak", "significant"]].tolist() == [1, 0]
    assert [feature.kind for feature in screen.best(2)] == ["rsi"]
    assert qb.screen(prices, [future], [1], vouch=["vendor"]).summary["significant"].all()


def test_a_later_screen_or_verdict_allows_for_it_unless_bars_are_sealed(tmp_path):
    prices = random_prices(700, 6)
    study = qb.Study(models=["reversal"])
    fresh = study.run(prices, workspace=None).summary["t_needed"].iloc[0]
    qb.screen(prices, ["lag", "return"], [1, 5])
    assert "18 tests." in qb.screen(prices, ["lag", "return"], [1, 5]).sentence
    assert "2 tests and 18 screened before" in qb.screen(prices, ["rsi"], [1, 5]).sentence
    result = study.run(prices)
    assert "20 screened tests" in result.evidence.sentence
    assert result.summary["t_needed"].iloc[0] > fresh + 1

    qb.seal("2016-06-01", workspace=tmp_path)
    assert qb.screen(prices, ["lag"], workspace=tmp_path).ic.index[-1] < pd.Timestamp("2016-06-01")
    assert study.confirm(prices, workspace=tmp_path).evidence.level == 0.03


def test_screened_bars_cannot_be_sealed_afresh():
    qb.screen(random_prices(300), ["rsi"])
    assert qb.seal("2015-06-01").shown_until == "2016-02-24"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"horizons": [0]}, "A horizon is 0"),
        ({"horizons": [1.5]}, "whole number"),
        ({"horizons": []}, "no horizons"),
        ({"horizons": [290]}, "needs 320 bars"),
        ({"features": []}, "no features"),
        ({"features": ["rsii"]}, "Did you mean 'rsi'"),
        ({"quantiles": 1}, "from 2 to 100"),
        ({"across": "tickers"}, "takes 5 tickers"),
        ({"models": ["forest"]}, "Unknown setting 'models'"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_recorded(settings, words, workspace):
    with pytest.raises(StudyError, match=words):
        qb.screen(random_prices(300), **settings)
    assert not workspace.exists()


@pytest.mark.slow
def test_the_page_and_the_charts_keep_a_name_as_text(tmp_path):
    prices, signal = panel_with_signal(0.1, n_bars=200, n_tickers=6)
    name = "=<b>$x$</b>"
    screen = qb.screen(prices, [table(signal, name), "rsi", lambda prices: 0 * prices.close])
    page = screen.save(tmp_path / "out").read_text()
    assert name not in page
    assert "=&lt;b&gt;$x$" in page
    assert "No IC" in repr(screen)
    saved = pd.read_csv(tmp_path / "out" / "screen_summary.csv")
    np.testing.assert_allclose(saved["rank_ic"], screen.summary["rank_ic"])
    assert not saved["feature"].str.startswith("=").any()
    for chart in ("cumulative_ic", "ic_by_horizon", "quantiles", "ic_by_year", "correlations"):
        assert screen.plot(chart).has_data()


@pytest.mark.slow
def test_the_command_screens_a_new_workspace(workspace, capsys):
    for command in (["init"], ["seal", "2014-01-01"], ["screen", "--feature", "rsi", "--json"]):
        capsys.readouterr()
        with pytest.raises(SystemExit, match="0"):
            main(command)
    found = json.loads(capsys.readouterr().out)
    assert sorted(row["horizon"] for row in found["summary"]) == [1, 5, 21]
    assert "2014-01-01 on are sealed" in found["sentence"]
    assert (workspace / "reports" / "screen" / "screen.html").is_file()
