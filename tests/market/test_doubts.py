from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from quantbag.market import load_prices
from quantbag.market.own_function import checked_frames
from tests.market.files import quotes

PRICES = ["Open", "High", "Low", "Close"]
DAYS = quotes(60).index


def market(**changed):
    """A long table of 21 tickers: one more than a load that refuses."""
    bars = {f"T{n}": quotes(60, seed=n).astype(float) for n in range(21 - len(changed))} | changed
    return pd.concat(bars, names=["Ticker"]).reset_index()


def split():
    bars = quotes(60).astype(float)
    bars.loc[DAYS[30] :, PRICES] /= 4
    return bars


@pytest.fixture(scope="module")
def prices():
    return replace(load_prices(market(SPLIT=split(), GONE=quotes(40))), final_returns={"GONE": -0.4})


def test_a_large_load_lists_a_doubtful_move_and_can_take_it_out(prices):
    (doubt,) = prices.doubts.itertuples(index=False)
    change = prices.close.pct_change()
    assert doubt[:3] == (DAYS[30], "SPLIT", pytest.approx(change.at[DAYS[30], "SPLIT"]))
    clean = prices.without_doubts()
    change.loc[DAYS[30], "SPLIT"] = 0
    pd.testing.assert_frame_equal(clean.close.pct_change(), change)
    pd.testing.assert_frame_equal(clean.open / clean.close, prices.open / prices.close)
    pd.testing.assert_frame_equal(clean.volume * clean.close, prices.volume * prices.close)
    assert clean.doubts.empty


def test_hindsight_follows_the_bars_that_it_is_about(prices):
    assert [len(prices.head(n).doubts) for n in (30, 31)] == [0, 1]
    assert [prices.head(n).final_returns for n in (39, 40)] == [{}, {"GONE": -0.4}]
    assert [len(prices.select(name).doubts) for name in ("GONE", "SPLIT")] == [0, 1]
    assert [len(prices.select(name).final_returns) for name in ("GONE", "SPLIT")] == [1, 0]


def test_a_users_function_gets_no_hindsight(prices):
    def peek(given):
        return given.close * 0 + len(given.doubts) + len(given.final_returns) + len(given.notes)

    assert np.nanmax(checked_frames("feature", peek, prices)["peek"]) == 0
