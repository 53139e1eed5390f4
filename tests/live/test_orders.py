from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import DataError, StudyError
from quantbag.live.orders import OrderRules, make_orders
from quantbag.market import Listing, Prices

BAR = pd.DataFrame({"close": 400.0, "quoted_close": 30.0}, index=pd.to_datetime(["2020-01-02"]))
PRICES = Prices.from_bars({"A": BAR, "B": BAR * 2, "C": BAR})


def orders(weights, capital, held, prices=PRICES, **rules):
    book = pd.DataFrame({"model": "m", "ticker": prices.tickers, "weight": weights})
    return make_orders(book, prices, capital, held, OrderRules(**rules))


def shares(*args, **rules):
    return orders(*args, **rules).table["shares"].tolist()


def test_orders_are_whole_quoted_shares():
    made = orders([0.5, -0.5, np.nan], 1000, {"a": 20, "B": 1.5, "C": 9, "TSLA": 3, "X": 0})
    assert made.table["shares"].tolist() == [16 - 20, -9, 0]
    assert made.table["price"].tolist() == [30, 60, 30]
    assert made.outside == {"TSLA": 3}


@pytest.mark.slow
@given(
    st.floats(-2, 2),
    st.floats(1, 1e9),
    st.integers(-1000, 1000),
    st.sampled_from([0, 0.05]),
    st.sampled_from([1, 100]),
)
def test_one_order_brings_a_position_within_the_band_and_none_follows(
    weight, capital, lots_held, band, lot
):
    held = lots_held * lot
    held += shares([weight, 0, 0], capital, {"A": held}, band=band, lot=lot)[0]
    exact = weight * capital / 30
    assert abs(held - exact) <= max(band * abs(exact), lot)
    assert held % lot == 0
    assert shares([weight, 0, 0], capital, {"A": held}, band=band, lot=lot)[0] == 0


def test_drift_within_the_band_is_left_alone_and_a_closed_position_goes_whole():
    assert shares([0.3, 0.6, 0], 100_000, {"A": 960, "B": 940, "C": 0.25}) == [0, 60, -0.25]
    assert shares([0.3, 0.6, 0], 100_000, {"A": 960, "B": 940}, band=0) == [40, 60, 0]


def test_a_cash_buffer_a_least_trade_and_lots():
    assert shares([0.6, -0.3, 0], 10_000, {}, cash_buffer="10%") == [180, -45, 0]
    assert shares([0.6, 0.03, 0], 10_000, {"C": 1}, min_trade=500) == [200, 0, -1]
    assert shares([0.5, 0.5, 0], 10_000, {"C": 150}, lot=100) == [100, 0, -150]
    assert shares([0.5, 0.5, 0], 100, {}, lot={"b": 0.01}) == [1, 0.83, 0]
    with pytest.raises(StudyError, match="band"):
        OrderRules(band=5)


def test_the_sheet_has_sales_first_and_each_reason_is_about_its_order():
    sheet = orders([0.3, -0.6, 0], 1000, {"B": 5, "C": 2}).sheet
    assert sheet[["ticker", "side", "quantity", "reason"]].values.tolist() == [
        [
            "B",
            "sell",
            15,
            "Reverses the position: the model's new target is -60.0%, and the account has 30.0%.",
        ],
        [
            "C",
            "sell",
            2,
            "Closes the position: the model's new target is 0.0%, and the account has 6.0%.",
        ],
        [
            "A",
            "buy",
            10,
            "Opens a long position: the model's new target is 30.0%, and the account has 0.0%.",
        ],
    ]


def test_what_would_size_an_order_wrongly_is_refused():
    mixed = replace(PRICES, listings={"A": Listing(currency="USD"), "B": Listing(currency="GBp")})
    for prices, capital, held, words in [
        (mixed, 1000, {}, "B in GBp"),
        (PRICES, float("nan"), {}, "capital"),
        (PRICES, 1000, {"A": 1, "a": 1}, "twice"),
        (PRICES, 1000, {"A": np.nan}, "holding of A"),
    ]:
        with pytest.raises(DataError, match=words):
            orders([1, 0, 0], capital, held, prices)


def test_a_holding_counts_however_the_broker_spells_its_ticker():
    prices = Prices.from_bars({"BRK-B": BAR, "NESTL\u00c9": BAR})
    made = orders(0.3, 1000, {"BRK.B": 10, "NESTLE\u0301": 4, "CORE**": np.nan}, prices)
    assert (made.table["shares"].tolist(), made.outside) == ([0, 6], {})
