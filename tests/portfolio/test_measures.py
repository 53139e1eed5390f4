import empyrical
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from quantbag.errors import QuantbagError
from quantbag.portfolio import excess_returns, performance
from tests.synthetic import random_bars


def curve(values, freq="D"):
    return pd.Series(
        values, pd.date_range("2021-01-01", periods=len(values), freq=freq), dtype=float
    )


def compounded(returns, freq="D"):
    return curve(np.cumprod([1, *np.add(1, returns)]), freq)


@pytest.mark.parametrize("risk_free", [0, 0.04])
def test_agrees_with_empyrical(risk_free):
    market = random_bars(1000, 1, freq="D", drift=4e-4)["close"]
    equity = market**0.6 * random_bars(1000, 2, freq="D")["close"]
    mine, theirs, daily = (
        equity.pct_change()[1:],
        market.pct_change()[1:],
        (1 + risk_free) ** (1 / 365.25) - 1,
    )
    alpha, beta = empyrical.alpha_beta(mine, theirs, risk_free=daily, annualization=1)
    expected = {
        "total_return": empyrical.cum_returns_final(mine),
        "cagr": empyrical.cagr(mine),
        "volatility": empyrical.annual_volatility(mine),
        "sharpe": empyrical.sharpe_ratio(mine, daily),
        "sortino": empyrical.sortino_ratio(mine, daily),
        "calmar": empyrical.calmar_ratio(mine),
        "max_drawdown": empyrical.max_drawdown(mine),
        "downside_deviation": empyrical.downside_risk(mine, daily),
        "var": empyrical.value_at_risk(mine),
        "expected_shortfall": empyrical.conditional_value_at_risk(mine),
        "hit_rate": (mine > daily).mean(),
        "alpha": alpha * 252,
        "beta": beta,
        "active_return": (mine - theirs).mean() * 252,
        "tracking_error": empyrical.annual_volatility(mine - theirs),
        "information_ratio": empyrical.excess_sharpe(mine, theirs) * 252**0.5,
        "bars_per_year": 252,
    }
    figures = performance(equity, risk_free=risk_free, benchmark=market, periods_per_year=252)
    assert figures.to_dict() == pytest.approx(expected, rel=1e-9)
    assert_allclose(figures.monthly["total_return"], empyrical.aggregate_returns(mine, "monthly"))
    assert_allclose(
        figures.yearly["benchmark_return"], empyrical.aggregate_returns(theirs, "yearly")
    )
    assert figures.yearly.loc["2016", "sharpe"] == pytest.approx(
        empyrical.sharpe_ratio(mine.loc["2016"], daily)
    )


def test_weekly_bars_are_not_taken_for_daily():
    figures = performance(compounded([0.006] * 26, "W-FRI"))
    assert figures.cagr == pytest.approx(0.366, abs=1e-3)
    assert np.isnan(figures.sharpe)


def test_quarter_hours_of_a_stock_exchange():
    days = pd.bdate_range("2021-01-04", periods=260).delete(slice(10, None, 29))
    times = (
        days.repeat(26) + pd.to_timedelta(np.tile(570 + 15 * np.arange(26), len(days)), "min")
    ).tz_localize("America/New_York")
    figures = performance(pd.Series(np.linspace(100, 110, len(times)), times))
    assert figures.bars_per_year == pytest.approx(6550, rel=0.005)
    assert figures.cagr == pytest.approx(0.1, rel=0.01)
    assert len(figures.monthly) == 12


def test_the_risk_free_rate_enters_only_the_ratios():
    flat = curve([100] * 262, "B")
    figures = performance(flat, risk_free=0.065, benchmark=flat)
    assert (figures.total_return, figures.cagr, figures.max_drawdown, figures.volatility) == (
        0,
        0,
        0,
        0,
    )
    assert np.isnan(
        [figures.sharpe, figures.sortino, figures.calmar, figures.beta, figures.information_ratio]
    ).all()
    assert excess_returns(flat, 0.065).sum() == pytest.approx(
        -np.log(1.065) * 367 / 365.25, rel=1e-3
    )
    assert figures.drawdowns.empty


def test_an_open_drawdown_is_counted():
    equity = curve([100, 101, 99, 98, 97, 101, 99])
    falls, days = performance(equity).drawdowns, equity.index
    assert list(falls["bars"]) == [3, 1]
    times = falls[["peak", "trough", "recovery"]].astype(object)
    assert times.values.tolist() == [list(days[[1, 4, 5]]), [*days[5:], pd.NaT]]
    assert_allclose(falls["depth"], [-4 / 101, -2 / 101])


def test_downside_deviation_is_not_demeaned():
    figures = performance(compounded([-0.01, -0.01, 0.02, 0.02]), periods_per_year=1)
    assert figures.downside_deviation == pytest.approx(0.00707, abs=5e-6)


def test_idle_bars_dilute_neither_the_hit_rate_nor_the_tail():
    figures = performance(compounded([-0.1, 0.01, 0.01, 0.01] + [0] * 36))
    assert (figures.hit_rate, figures.expected_shortfall) == pytest.approx((0.75, -0.05))


def test_a_ruined_account_has_no_ratios():
    equity = curve([1, 3, 9, 0, 0, 0], "MS")
    figures = performance(equity, benchmark=curve([1, 2, 1, 2, 1, 2], "MS"))
    assert (figures.total_return, figures.cagr, figures.max_drawdown) == (-1, -1, -1)
    assert np.isnan(
        [figures.sharpe, figures.sortino, figures.calmar, figures.alpha, figures.information_ratio]
    ).all()
    assert list(figures.monthly["total_return"]) == [2, 2, -1]
    assert list(excess_returns(equity)) == [2, 2, -1, 0, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[100], [100, 200]])
def test_the_shortest_curves(values):
    figures = performance(curve(values, "s"), benchmark=curve(values, "s"))
    assert figures.total_return == len(figures.yearly) == len(values) - 1
    assert np.isnan([figures.cagr, figures.sharpe, figures.beta]).all()


def test_a_benchmark_is_carried_over_its_holidays_and_order_does_not_matter():
    equity = curve([1, 2, 2, 3, 1])
    figures = performance(equity[::-1], benchmark=equity.drop(equity.index[2]))
    assert (figures.beta, figures.alpha, figures.max_drawdown) == pytest.approx((1, 0, -2 / 3))


@pytest.mark.parametrize(
    ("equity", "options", "message"),
    [
        (curve([0.01, -0.02]), {}, "-0.02 at 2021-01-02.*not its returns"),
        (curve([0, 1]), {}, "starts above 0"),
        (curve([1, np.nan, 1]), {}, "nan at 2021-01-02"),
        (curve([1, 0, 1]), {}, "stays at 0"),
        (pd.Series([1, 2]), {}, "not a time"),
        ([1, 2], {}, "one Series"),
        (curve([1, 2]), {"risk_free": 6.5}, "write 0.065"),
        (curve([1, 2]), {"periods_per_year": 0}, "periods_per_year"),
        (curve([1, 2]), {"benchmark": curve([1, 2])[1:]}, "covers"),
        (curve([1] * 60), {"benchmark": curve([1, 2])}, "covers"),
    ],
)
def test_bad_input_is_named(equity, options, message):
    with pytest.raises(QuantbagError, match=message):
        performance(equity, **options)
