"""The limits are on the book that is held, which includes what cannot be sold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quantbag.market import Listing
from quantbag.portfolio import Costs, Positions, simulate, target_weights
from quantbag.portfolio.ledger.walk import LEAST_TRADE
from tests.portfolio.panels import FREE, NAN, after_close, noise, paper, rewritten, table, world


def flat(n_tickers, halts, n_bars=40):
    """Prices of 1, so that weights never drift. ``halts`` are slices of rows, by column."""
    close = np.ones((n_bars, n_tickers))
    for column, rows in halts.items():
        close[rows, column] = NAN
    return paper({f"T{n}": close[:, n] for n in range(n_tickers)})


def held(book):
    return book.positions.div(book.equity, axis=0)


def test_a_halted_holding_keeps_its_place_under_max_gross():
    prices = flat(3, {0: slice(25, 32)})
    positions = Positions(rule="top_k", n_long=1, max_gross=1)
    weights = target_weights(prices, prices.close * [3, 2, 1], positions, FREE)
    book = simulate(prices, weights, costs=FREE)
    assert book.exposure["gross"].max() == pytest.approx(1)
    assert not book.positions["T1"].any()


def test_a_sale_that_meets_a_halt_is_answered_between_rebalancings():
    prices = flat(2, {0: slice(21, 26)})
    forecast = table(prices, [[2, 1]] * 20 + [[1, 2]] * 20)
    positions = Positions(rule="top_k", n_long=1, max_gross=1, rebalance_every=20)
    weights = target_weights(prices, forecast, positions, FREE)
    assert weights["T1"].reset_index(drop=True).dropna().to_dict() == {0: 0, 20: 1, 21: 0, 26: 1}
    book = simulate(prices, weights, costs=FREE, max_gross=1)
    assert book.exposure["gross"].max() == pytest.approx(1)
    assert_allclose(held(book).iloc[-1], [0, 1])


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(["next_close", "same_close"]))
@example(160, "next_close")
def test_the_book_that_is_held_keeps_every_limit_through_a_halt(seed, fill):
    prices = flat(12, {0: slice(24, 36), 7: slice(26, 36)})
    groups = table(prices, [[0] * 6 + [1] * 6] * 40)
    prices = replace(prices, groups=groups, group_names=("a", "b"))
    positions = Positions(rule="rank", neutral="group", max_gross=0.8, max_group=0.45)
    weights = target_weights(prices, noise(prices, seed, 1), positions, FREE, fill=fill)
    # The bar on which a halt first shows is too late for orders that were decided before it.
    during = held(simulate(prices, weights, costs=FREE, fill=fill)).iloc[27:36]
    unplaced = 2 * LEAST_TRADE  # The ledger places no order of less than that constant.
    assert during.abs().sum(axis=1).max() < 0.8 + unplaced
    for group in (during.iloc[:, :6], during.iloc[:, 6:]):
        assert group.abs().sum(axis=1).max() < 0.45 + unplaced
        assert group.sum(axis=1).abs().max() < unplaced


@pytest.mark.parametrize(("max_gross", "bought"), [(1, 0), (1.25, 0.25), (2, 1), (None, 1)])
def test_a_purchase_waits_for_the_sale_that_pays_for_it(max_gross, bought):
    prices = flat(2, {0: slice(3, 5)}, n_bars=7)
    weights = table(prices, [[1, 0], [NAN, NAN], [0, 1]])
    book = simulate(prices, weights, costs=FREE, max_gross=max_gross)
    assert_allclose(held(book)["T1"], [0, 0, 0, bought, bought, 1, 1])
    assert any("waited" in note for note in book.notes) == (bought < 1)


def test_a_sale_that_is_cut_by_volume_pays_for_only_so_much():
    prices = paper({"thin": [1.0] * 12, "deep": [1.0] * 12}, volume=250)
    prices = replace(prices, volume=prices.volume * [1, 1000])
    weights = table(prices, [[1, 0], *[[NAN, NAN]] * 4, [0, 1]])
    costs = Costs(trade_bps=0, spread_bps=0, financing_bps=0)
    book = simulate(prices, weights, costs=costs, cash=100, max_gross=1)
    assert_allclose(book.positions["deep"].iloc[5:10], [0, 25, 50, 75, 100])


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(25, 118), st.sampled_from([6, 16.5]))
def test_no_purchase_waits_on_what_a_later_market_does(seed, row, hour):
    prices = world(seed)
    weights = noise(prices, seed, 0.3)
    unknown = after_close(prices, row, hour)
    one, other = (
        simulate(market, weights, costs=FREE, max_gross=1).positions.mask(unknown)
        for market in (prices, rewritten(prices, unknown))
    )
    pd.testing.assert_frame_equal(one, other)


def test_markets_that_cannot_see_each_other_never_take_more_than_the_account():
    zones = {"Tokyo": Listing(closes_utc=6), "York": Listing(closes_utc=21)}
    together = paper({"Tokyo": [1] * 4, "York": [1] * 4}, listings=zones)
    assert_allclose(target_weights(together, together.close, Positions(), FREE), 0.5)
    later = paper({"Tokyo": [1] * 4, "York": [NAN, NAN, 1, 1]}, listings=zones)
    weights = target_weights(later, later.close, Positions(), FREE)
    assert_allclose(weights, [[0.5, 0], [1, 0], [1, 0], [0.5, 0.5]])
