"""Whole lots, commissions by the share, and dust."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quantbag.market import Listing
from quantbag.portfolio import Costs, one_way_cost, simulate
from tests.portfolio.panels import FREE, noise, paper, table
from tests.synthetic import random_prices


def test_a_commission_by_the_share_has_a_minimum():
    prices = paper([10] * 4)
    costs = FREE.replace(per_share=0.005, min_commission=1)
    book = simulate(prices, table(prices, [1, 0.99, 0]), costs=costs, cash=10_000)
    assert_allclose(book.trades["shares"], [1000, -10.495, -989.505])
    assert_allclose(book.trades["cost"], [5, 1, 989.505 * 0.005])
    assert book.costs_by_kind["commission"] == pytest.approx(10_000 - book.equity.iloc[-1])
    assert book.gross_equity.iloc[-1] == 10_000
    assert_allclose(one_way_cost(prices, costs.scaled(2)), 0.001)


def test_lots_and_commissions_are_in_the_shares_that_were_quoted():
    prices = paper([15.0] * 3)
    prices = replace(prices, quoted_close=prices.close * 2)
    costs = FREE.replace(lot=100, per_share=0.01)
    book = simulate(prices, table(prices, [1]), costs=costs, cash=10_000)
    assert_allclose(book.trades[["shares", "cost"]], [[600, 3]])  # 300 shares at 30


def test_an_instruments_lot_comes_first_and_a_weight_under_one_lot_is_noted():
    prices = paper({"A": [7] * 2, "B": [7] * 2, "C": [700] * 2}, listings={"A": Listing(lot=10)})
    book = simulate(prices, table(prices, [[0.4, -0.4, 0.2]]), costs=FREE.replace(lot=1), cash=1000)
    assert book.positions.iloc[-1].tolist() == [50, -57, 0]
    assert "less than one lot: 1" in " ".join(book.notes)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([1, 100]), st.sampled_from([None, 0.001]))
def test_every_fill_is_whole_lots(seed, lot, cap):
    prices = random_prices(60, 3, seed)
    costs = Costs(lot=lot, max_participation=cap)
    book = simulate(prices, noise(prices, seed, 0.3), costs=costs, cash=1e6, max_gross=1)
    lots = book.trades["shares"] / lot
    assert len(lots) > 50
    assert_allclose(lots, lots.round(), atol=1e-6)


def test_rounding_dust_is_no_trade():
    prices = random_prices(300)
    sides = (noise(prices, 0, 1).rolling(20).mean() > 0) * 1.0
    trades = simulate(prices, sides).trades
    assert np.abs(trades["shares"] * trades["price"]).min() > 1
