"""Spreads from prices alone, and borrow fees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.portfolio import one_way_cost

DAYS = pd.bdate_range("2015-01-01", periods=1000)


def closes_only(half_spread, traded_share, seed=0):
    rng = np.random.default_rng(seed)
    shape = len(DAYS), 10
    middle = 50 * np.cumprod(1 + rng.normal(0, 0.015, shape), axis=0)
    close = pd.DataFrame(middle * (1 + half_spread * rng.choice([-1, 1], shape)), DAYS)
    close = close.where(rng.random(shape) < traded_share).ffill().add_prefix("S")
    return qb.Prices.from_bars({name: close[name].dropna().to_frame("close") for name in close})


@pytest.mark.parametrize("traded_share", [1, 0.7])
def test_closes_alone_show_their_spread(traded_share):
    prices = closes_only(0.015, traded_share)
    assert one_way_cost(prices, qb.Costs()).iloc[-1].median() == pytest.approx(0.015, rel=0.15)
    assert one_way_cost(prices, qb.Costs(spread_needs_volume=True)) == 0.0005


def test_closes_with_no_bounce_pay_no_spread():
    assert one_way_cost(closes_only(0, 1), qb.Costs()) == 0.0005


def test_spy_and_the_sector_funds_pay_5_bp_with_or_without_volume(shared):
    for source in ("prices/SPY.csv", "universe/etfs"):
        prices = qb.load_prices(shared / source)
        missing = prices.close * np.nan
        no_volume = replace(prices, volume=missing)
        closes = replace(no_volume, open=missing, high=missing, low=missing)
        for form in (prices, no_volume, closes):
            # Some of the funds were thin in their first years.
            cost = pd.DataFrame(one_way_cost(form, qb.Costs()), prices.index, prices.tickers)
            assert (cost["2005":] == 0.0005).all(axis=None)


@pytest.mark.parametrize(
    ("ticker", "price", "value", "fee"),
    [
        ("DEAR", 50, np.nan, 0.005),
        ("CHEAP", 2, np.nan, 0.125),
        ("PENNY", 0.5, 1e6, 0.3),
        ("SPLIT", 0.5, 1e8, 0.005),
        ("THIN", 50, 2e5, 0.05),
        ("BTC-USD", 0.5, 1e3, 0.005),
    ],
)
def test_cheap_or_thin_shares_cost_more_to_borrow(ticker, price, value, fee):
    bars = pd.DataFrame({"close": float(price), "volume": value / price}, DAYS[:400])
    prices = qb.Prices.from_bars({ticker: bars})
    weights = prices.close[100:101] * 0 - 0.01

    def yearly_fee(**costs):
        book = qb.simulate(prices, weights, costs=qb.Costs(**costs))
        return book.costs["borrow"][-261:].sum() / 1000

    assert yearly_fee() == pytest.approx(fee, rel=0.05)
    assert yearly_fee(borrow_bps=50) == pytest.approx(0.005, rel=0.01)
