"""Fills from bars against the ticks that made them: a small seeded form of benchmarks/ticks.py."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from benchmarks.ticks import ORDERS, bars_of, gaps, tick_paths


@pytest.fixture(scope="module")
def market():
    paths = tick_paths(1201, 40, 50, seed=0)
    return paths, bars_of(paths)


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, -1])
def test_every_order_gains_what_it_does_tick_by_tick(market, side):
    for name, order in ORDERS.items():
        gap = gaps(*market, side, order)
        assert abs(gap.mean()) < 3 + 2 * gap.std() / np.sqrt(len(gap)), name


def test_simple_fills_flatter_a_stop_and_punish_a_trailing_one(market):
    assert gaps(*market, 1, ORDERS["stop 1%"], "simple").mean() > 15
    assert gaps(*market, 1, ORDERS["trailing 5%"], "simple").mean() < -50


def test_a_stop_fills_between_its_level_and_the_low_and_a_target_at_its_level(market):
    prices = market[1].head(300)
    exits = qb.Exits(stop_loss=0.01, take_profit=0.02, max_bars=1, reenter_after=0)
    trades = qb.simulate(prices, prices.close * 0 + 0.01, exits=exits).trades
    cells = pd.MultiIndex.from_frame(trades[["time", "ticker"]])
    opens, lows = (frame.stack()[cells].to_numpy() for frame in (prices.open, prices.low))
    trades = trades.assign(move=trades["price"] / opens - 1, low=lows).query("move != 0")
    stops = trades.query("reason == 'stop_loss'")
    assert len(stops) > 1000
    assert (stops["move"] < -0.01).all()
    assert (stops["price"] >= stops["low"]).all()
    np.testing.assert_allclose(trades.query("reason == 'take_profit'")["move"], 0.02)
