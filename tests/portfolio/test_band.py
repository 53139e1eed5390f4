"""The default rule: positions by forecast over risk, inside a no-trade band."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.portfolio import always_long_weights, target_weights

N_BARS = 1500
INDEX = pd.bdate_range("2010-01-04", periods=N_BARS)
SIZED = qb.Positions(rule="sized")
FREE = qb.Costs(trade_bps=0, spread_bps=0)
FIVE_BP = qb.Costs(trade_bps=5, spread_bps=0)
FULL_BP = 1e4 * 3 * 0.01 / np.sqrt(365.25 * 5 / 7)
"""The forecast with an annual Sharpe ratio of 3, at 1% a bar."""


def steady_prices(volatility=0.01, n_tickers=1):
    """Every return is the same size, so the variance is known exactly."""
    returns = np.resize([1.0, -1.0], N_BARS) * volatility
    close = pd.DataFrame({"close": 100 * np.cumprod(1 + returns)}, INDEX)
    return qb.Prices.from_bars({f"T{number}": close for number in range(n_tickers)})


def held(forecast_bp, costs=FIVE_BP, prices=None, positions=SIZED, **more):
    prices = prices or steady_prices()
    values = np.broadcast_to(np.transpose([forecast_bp]), prices.close.shape) / 1e4
    forecast = pd.DataFrame(values, INDEX, prices.tickers)
    return target_weights(prices, forecast, positions, costs, **more)["T0"].to_numpy()


def test_with_free_trading_the_position_is_the_forecasts_sharpe_ratio_over_three():
    forecast = np.random.default_rng(0).normal(0, 15, N_BARS)
    expected = np.clip(forecast / FULL_BP, -1, 1)
    np.testing.assert_allclose(held(forecast, FREE)[500:], expected[500:], rtol=0.01)
    doubled = held(forecast, FREE, positions=SIZED.replace(full_sharpe=1.5))
    np.testing.assert_allclose(doubled[500:], np.clip(2 * expected, -1, 1)[500:], rtol=0.01)
    over_five_bars = held(5 * forecast, FREE, horizon=5)
    np.testing.assert_allclose(over_five_bars[500:], expected[500:], rtol=0.01)


def test_a_storm_cuts_the_position():
    volatility = np.where(np.arange(N_BARS) < 1000, 0.01, 0.02)
    weights = held(np.full(N_BARS, 8.0), prices=steady_prices(volatility))
    assert 0.25 < weights[1050] / weights[999] < 0.4


def test_forecasts_that_flip_at_random_get_a_band_of_one_trades_cost():
    sides = np.random.default_rng(0).choice([-1.0, 1.0], N_BARS)
    assert np.ptp(held(4.5 * sides)[-500:]) == 0
    expected = (12 - 5) / FULL_BP * sides
    np.testing.assert_allclose(held(12 * sides)[-500:], expected[-500:], atol=0.04)


def test_a_lasting_forecast_is_traded_though_it_is_under_the_cost():
    forecast = np.repeat(np.resize([4.9, -4.9], 6), 250)
    late_in_each_run = np.arange(200, N_BARS, 250)
    expected = forecast[late_in_each_run] / FULL_BP
    np.testing.assert_allclose(held(forecast)[late_in_each_run], expected, rtol=0.05)


@pytest.mark.parametrize(("spike_bp", "size"), [(80, 1), (9, 0)])
def test_a_spike_is_bought_if_it_pays_for_the_round_trip_and_is_sold_at_once(spike_bp, size):
    is_spike = np.arange(N_BARS) % 30 == 0
    np.testing.assert_allclose(held(spike_bp * is_spike)[600:], size * is_spike[600:], atol=0.03)


def test_a_model_that_forecasts_the_training_mean_is_its_own_comparator():
    prices = steady_prices(np.random.default_rng(0).uniform(0.002, 0.02, N_BARS))
    mean = pd.DataFrame({"T0": np.linspace(-3e-4, 3e-3, N_BARS)}, INDEX)
    comparator = always_long_weights(prices, mean, SIZED, FIVE_BP, baseline=mean)
    weights = target_weights(prices, mean, SIZED, FIVE_BP, baseline=mean)
    pd.testing.assert_frame_equal(weights, comparator)
    assert comparator["T0"].min() < 0 < comparator["T0"].max() == 1
    assert not target_weights(prices, mean * 0, SIZED, FIVE_BP, baseline=mean)[:500].any(axis=None)


@settings(max_examples=10)
@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-4, 1e-3, 1.0]))
def test_it_never_borrows_and_the_relative_book_has_equal_money_a_side(seed, scale):
    prices = steady_prices(n_tickers=5)
    forecast = prices.close * 0 + np.random.default_rng(seed).normal(scale, scale, (N_BARS, 5))
    weights = target_weights(prices, forecast, SIZED, FIVE_BP, baseline=forecast * 0 + scale)
    relative = target_weights(prices, forecast, qb.Positions(rule="sized_relative"), FIVE_BP)
    assert max(weights.abs().max(axis=None), relative.abs().max(axis=None)) <= 1 / 5
    np.testing.assert_allclose(relative.sum(axis=1), 0, atol=1e-15)


def test_smoothing_shows_any_rule_the_exponential_average():
    positions = qb.Positions(rule="proportional", scale_bps=100, smoothing=1)
    forecast = np.r_[70.0, 0, np.nan, 0, np.zeros(N_BARS - 4)]
    np.testing.assert_allclose(
        held(forecast, positions=positions)[:4], [0.7, 0.7 / 3, 0.7 / 3, 0.1]
    )
