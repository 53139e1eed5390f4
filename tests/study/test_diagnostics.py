"""The IC, quantiles and factors, against SciPy, pandas, alphalens and statsmodels."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

import quantbag as qb
from quantbag.errors import DataError, StudyError
from quantbag.evidence import ranks
from quantbag.market.doubts import DoubtfulMove
from quantbag.report import diagnostic_plots
from tests.portfolio.test_construction import grouped
from tests.synthetic import random_prices

REVERSAL = {"fast": {"kind": "reversal", "window": 5}}


@cache
def small():
    study = qb.Study(models=REVERSAL, horizon=3, positions={"rule": "rank"})
    return study.run(grouped(random_prices(200, 9, ragged=True), 2), workspace=None)


@given(st.integers(0, 10_000))
def test_rank_correlations_are_scipys_with_ties_and_gaps(seed):
    rng = np.random.default_rng(seed)
    one, other = np.where(rng.random((2, 4, 9)) < 0.25, np.nan, rng.integers(0, 5, (2, 4, 9)))
    with warnings.catch_warnings(action="ignore"):
        expected = [
            spearmanr(x[~np.isnan(x + y)], y[~np.isnan(x + y)])[0]
            for x, y in zip(one, other, strict=True)
        ]
    assert_allclose(
        ranks.correlations(ranks.Sorted.of(one), ranks.Sorted.of(other)), expected, atol=1e-12
    )


def test_quantiles_on_paper():
    forecast, outcome = (
        np.array([[4.0, 1, 3, 2, 9], [1, 1, 1, 2, 3]]),
        np.array([[40, 10, 30, 20, np.nan]] * 2),
    )
    assert_allclose(
        ranks.means_by_quantile(ranks.Sorted.of(forecast), outcome, 2), [[15, 35], [80 / 3, 20]]
    )


def test_the_tables_agree_with_the_predictions():
    result = small()
    table = result.predictions.assign(
        group=lambda rows: np.where(rows["ticker"].str[1].astype(int) % 2, "y", "x")
    )

    def ic(*keys):
        found = table.groupby(list(keys))[["forecast", "actual"]].corr("spearman")["actual"]
        return found.xs("forecast", level=-1).dropna()

    assert_allclose(result.ic(3)["ic"], ic("time"), atol=1e-12)
    assert_allclose(result.ic_by_group["ic"], ic("group", "time"), atol=1e-12)
    wide = table.pivot(index="time", columns="ticker", values="forecast")
    before = wide.corrwith(wide.shift(), axis=1, method="spearman").dropna()
    assert_allclose(result.autocorrelation["autocorrelation"], before, atol=1e-12)
    decay = result.ic_decay().set_index("horizon")
    assert decay.index.tolist() == [1, 3, 5, 10, 21, 63]
    assert decay.loc[3, "ic"] == pytest.approx(ic("time").mean())
    means = result.quantiles(3).pivot(index="time", columns="quantile", values="return")
    assert_allclose(result.quantile_spread(3)["spread"], means[3] - means[1])


@pytest.mark.slow
def test_a_loaded_result_gives_the_same_or_says_what_it_lacks(tmp_path):
    fresh = small()
    loaded = qb.load_result(fresh.save(tmp_path))
    for ask in (
        lambda r: r.ic([1, 21]),
        lambda r: r.ic_decay(),
        lambda r: r.quantiles(),
        lambda r: r.quantiles(3),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(fresh), check_dtype=False)
    with pytest.raises(StudyError, match="not at 2"):
        loaded.ic(2)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.ic([0]), "1 or more"),
        (lambda r: r.ic("5"), "whole number"),
        (lambda r: r.quantiles(1), "2 or more"),
        (lambda r: r.quantiles(10), "the study has 9"),
    ],
)
def test_bad_requests_are_named(ask, message):
    with pytest.raises(StudyError, match=message):
        ask(small())


def factor_world(alpha=0.0):
    """A is the market plus twice a factor that pays, plus ``alpha``; B is the market alone."""
    rng, dates = np.random.default_rng(0), pd.bdate_range("2015-01-01", periods=1300)
    factors = pd.DataFrame(
        {"market": rng.normal(0, 0.01, 1300), "value": rng.normal(1e-3, 0.003, 1300)}, dates
    )
    returns = {
        "A": factors["market"] + 2 * factors["value"] + alpha,
        "B": factors["market"],
        "C": -factors["value"],
    }
    closes = 100 * (1 + pd.DataFrame(returns) + rng.normal(0, 0.002, (1300, 3))).cumprod()
    return qb.Prices.from_bars(
        {name: close.to_frame("close") for name, close in closes.items()}
    ), factors


def long_a(prices, factors, **settings):
    spread = qb.Formula(lambda prices: prices.close * 0 + [1, -1, 0])
    return qb.Study(models={"spread": spread}, vouch="spread", factors=factors, **settings).run(
        prices, workspace=None
    )


def test_a_factors_premium_is_no_edge_and_alpha_over_it_is():
    prices, factors = factor_world()
    assert long_a(prices, None).verdict == "edge"
    explained = long_a(prices, factors)
    assert (explained.verdict, explained.challenges.query("not passed")["challenge"].tolist()) == (
        "no_edge",
        ["factors"],
    )
    assert explained.factors.set_index("factor")["beta"][:2].tolist() == pytest.approx(
        [0, 2 / 3], abs=0.02
    )
    assert long_a(*factor_world(alpha=1e-3)).verdict == "edge"


def test_the_pnl_by_factor_sums_to_the_change_of_equity():
    result = long_a(*factor_world(), costs={"risk_free": 0.03})
    change = result.by_time("equity")["spread"].diff().dropna()
    assert_allclose(result.factor_pnl.groupby("time")["pnl"].sum(), change, atol=1e-8)
    assert result.factors["pnl"].sum() == pytest.approx(change.sum())
    assert result.factors["variance_share"].sum() == pytest.approx(1)


def test_holding_the_market_does_not_show_the_risk_free_rate_as_alpha():
    prices, _ = factor_world()
    market = prices.close["B"].pct_change().fillna(0)
    french = 100 * pd.DataFrame({"Mkt-RF": market - 2e-4, "RF": 2e-4})
    held = qb.Study(
        models={"held": qb.Formula(lambda prices: prices.close * 0 + 1)},
        tickers="B",
        factors=french,
    )
    free = held.replace(costs={"trade_bps": 0, "spread_bps": 0}, fill="same_close")
    table = free.run(prices, workspace=None).factors.set_index("factor")
    assert (table.loc["Mkt-RF", "beta"], table.loc["alpha", "return"]) == pytest.approx(
        (1, 0), abs=1e-6
    )
    assert table.loc["cash", "return"] == pytest.approx(261 * 2e-4, rel=0.01)


@pytest.mark.slow
def test_monthly_factors_from_a_study_file_are_set_against_whole_months(tmp_path):
    prices, factors = factor_world()
    monthly = ((1 + factors).groupby(factors.index.strftime("%Y%m")).prod() - 1) * 100
    monthly.to_csv(tmp_path / "factors.csv")
    (tmp_path / "study.toml").write_text('factors = "factors.csv"')
    result = long_a(prices, qb.Study.from_file(tmp_path / "study.toml").factors)
    returns = result.by_time("equity")["spread"].resample("ME").last().pct_change()[1:-1]
    expected = sm.OLS(returns.to_numpy(), sm.add_constant(monthly[1:-1] / 100)).fit().params
    assert_allclose(result.factors["beta"][:2], expected[1:], atol=1e-9)
    pd.testing.assert_frame_equal(
        qb.load_result(result.save(tmp_path / "out")).factors, result.factors, check_dtype=False
    )


def test_factors_that_cannot_serve_say_why():
    prices, factors = factor_world()
    with pytest.raises(DataError, match="too few for a regression"):
        long_a(prices, factors.set_axis(factors.index - pd.DateOffset(years=20)))
    with pytest.raises(DataError, match="a mix of the others"):
        long_a(prices, factors.assign(twice=2 * factors["value"]))


@pytest.fixture(scope="module")
def real(shared):
    """A monthly book of the panel's S&P members, under every limit."""
    wide = shared / "wide"
    spells = pd.read_csv(wide / "sp500_membership.csv")
    bars = pd.read_parquet(wide / "us_stocks_a.parquet")
    limits = {
        "neutral": ["group", "beta"],
        "max_position": 0.04,
        "max_group": 0.25,
        "max_gross": 0.9,
    }
    return qb.Study(
        models=REVERSAL,
        start="2014-01-01",
        universe=wide / "sp500_membership.csv",
        groups=wide / "sp500_sectors.csv",
        factors=shared / "outside" / "french_5_factors_daily.csv",
        positions={
            "rule": "top_k",
            "k": 10,
            "rebalance_every": "month",
            "max_turnover": 0.5,
            **limits,
        },
    ).run(bars[bars["Ticker"].isin(spells["ticker"])], workspace=None)


@pytest.mark.slow
def test_ic_and_quantiles_agree_with_alphalens_on_the_real_panel(real):
    from alphalens import performance, utils

    # The panel's last bar is missing for most tickers, and alphalens would count that as a return
    # of zero.
    factor = real.predictions.query("'2022' <= time < '2023'").set_index(["time", "ticker"])[
        "forecast"
    ]
    opens = pd.DataFrame(
        real.prices.fill_prices("next_open"), real.prices.index, real.prices.tickers
    ).shift(-1)[:-1]
    for horizon in (1, 21):
        with warnings.catch_warnings(action="ignore"):
            data = utils.get_clean_factor_and_forward_returns(
                factor, opens, periods=[horizon], filter_zscore=None
            )
            theirs = performance.factor_information_coefficient(data).iloc[:, 0].dropna()
            means = performance.mean_return_by_quantile(data, by_date=True, demeaned=False)[0].iloc[
                :, 0
            ]
        assert len(theirs) > 240
        assert_allclose(real.ic(horizon).set_index("time")["ic"][theirs.index], theirs, atol=1e-9)
        if horizon == 1:
            ours = real.quantiles(5).set_index(["quantile", "time"])["return"]
            assert_allclose(ours[means.dropna().index], means.dropna(), atol=1e-9)


@pytest.mark.slow
def test_betas_agree_with_statsmodels_on_the_real_panel(real, shared):
    french = pd.read_csv(shared / "outside" / "french_5_factors_daily.csv") / 100
    french.index = pd.to_datetime(french.index.astype(str))
    book = real.books["fast"]
    excess = (book.equity.pct_change() - book.exposure["net"].shift() * french["RF"]).dropna()
    fit = sm.OLS(excess, sm.add_constant(french.drop(columns="RF").loc[excess.index])).fit()
    table = real.factors.set_index("factor")
    assert_allclose(table["beta"].dropna(), fit.params[1:], atol=1e-9)
    assert table.loc["alpha", "return"] == pytest.approx(252 * fit.params["const"], rel=0.005)
    assert table.loc["alpha", "variance_share"] == pytest.approx(1 - fit.rsquared)


def test_every_limit_holds_on_every_decision_of_a_real_study(real):
    prices, decided = real.prices, real.books["fast"].weights
    weights, returns = decided.dropna(), prices.close / prices.close.ffill().shift() - 1
    market = returns.clip(-0.5, 0.5).where(prices.members).mean(axis=1)
    groups = prices.groups.fillna(-1)
    assert len(weights) > 100
    for time, row in weights.iterrows():
        past = returns.loc[:time].tail(252)
        seen = past.notna().mul(market[past.index], axis=0).where(past.notna())
        betas = (((past - past.mean()) * seen).sum() / ((seen - seen.mean()) * seen).sum()).where(
            past.count() >= 20, 1
        )
        assert abs(betas @ row) < 1e-6
        assert row.groupby(groups.loc[time]).sum().abs().max() < 1e-6
        assert row.abs().groupby(groups.loc[time]).sum().max() < 0.25 + 1e-6
    assert weights.abs().max(axis=None) < 0.04 + 1e-6
    assert 0.5 < weights.abs().sum(axis=1).max() < 0.9 + 1e-6
    assert 0.499 < decided.ffill().diff().abs().sum(axis=1).max() < 0.5 + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("favoured", [True, False])
def test_a_doubtful_move_can_only_lower_the_spread_that_is_drawn(favoured, tmp_path):
    """Ten flat tickers in a fixed order, so two to a quantile.

    One at an end doubles overnight, and is doubted.
    """
    close = pd.DataFrame(
        100.0, pd.bdate_range("2020-01-01", periods=41, name="time"), list("ABCDEFGHIJ")
    )
    close.iloc[30:, -1 if favoured else 0] = 200.0
    doubt = DoubtfulMove(close.index[30], "J" if favoured else "A", 1.0, "made up")
    prices = qb.Prices.from_bars(
        {name: close[name].to_frame("close") for name in close}, doubts=[doubt]
    )
    study = qb.Study(
        models={"m": qb.Formula(lambda p: p.close * 0 + np.arange(10))},
        positions={"rule": "rank"},
        min_train=20,
    )
    result = study.run(prices, workspace=None)
    for each in (result, qb.load_result(result.save(tmp_path))):
        assert each.quantile_spread(5)["spread"].sum() == (0 if favoured else -0.5)
        assert (diagnostic_plots.quantile_returns(each, 5).series[0].y == 0).all() == favoured
