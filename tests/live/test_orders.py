from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import DataError
from quantbag.live.orders import make_orders, read_holdings
from quantbag.market import Listing, Prices

BAR = pd.DataFrame({"close": 400.0, "quoted_close": 30.0}, index=pd.to_datetime(["2020-01-02"]))
PRICES = Prices.from_bars({"A": BAR, "B": BAR * 2, "C": BAR})


def signals(*weights):
    return pd.DataFrame({"model": "m", "ticker": PRICES.tickers, "weight": weights})


def test_orders_are_whole_quoted_shares():
    orders = make_orders(
        signals(0.5, -0.5, np.nan), PRICES, 1000, {"a": 20, "B": 1.5, "C": 9, "TSLA": 3, "X": 0}
    )
    assert orders.table["shares"].tolist() == [16 - 20, -9, 0]
    assert orders.table["price"].tolist() == [30, 60, 30]
    assert orders.outside == {"TSLA": 3}


@given(st.floats(-2, 2), st.floats(1, 1e9), st.integers(-1000, 1000))
def test_a_position_comes_within_a_share_of_its_weight_and_never_passes_it(weight, capital, held):
    shares = (
        held + make_orders(signals(weight, 0, 0), PRICES, capital, {"A": held}).table["shares"][0]
    )
    assert -1e-6 <= abs(weight) * capital / 30 - abs(shares) < 1
    assert shares * weight >= 0


def test_what_would_size_an_order_wrongly_is_refused():
    mixed = replace(PRICES, listings={"A": Listing(currency="USD"), "B": Listing(currency="GBp")})
    for prices, capital, held, words in [
        (mixed, 1000, {}, "B in GBp"),
        (PRICES, float("nan"), {}, "capital"),
        (PRICES, 1000, {"A": 1, "a": 1}, "twice"),
        (PRICES, 1000, {"A": np.nan}, "holding of A"),
    ]:
        with pytest.raises(DataError, match=words):
            make_orders(signals(1, 0, 0), prices, capital, held)


@pytest.mark.parametrize(
    "text",
    [
        "ticker,shares\nNA,10\n0700,-2.5\n",
        "\ufeffSymbol;Name;Quantity\r\nNA;A, Inc;10\r\n0700;B;-2.5\r\n;;\r\n",
        '\n Shares , Ticker\n10, "NA"\n-2.50,0700,',
        "My account\n\nTicker;Qty\nNA;10\n0700;-2,5\n",
        "ticker,shares\nNA,1.0E+01\n0700,(2.5)\nTotal,7.5",
        "ticker,shares\nNA,10\n0700,\u22122.5",
        "ticker,shares\nNA,10\n0700,2.5-",
        "ticker\tshares\nNA\t+10\n0700\t-2.5",
    ],
)
def test_holdings_as_people_save_them(tmp_path, text):
    (tmp_path / "h=1.csv").write_bytes(text.encode())
    assert read_holdings([str(tmp_path / "h=1.csv"), "EURUSD=X=5"]) == {
        "NA": 10,
        "0700": -2.5,
        "EURUSD=X": 5,
    }


def test_holdings_with_thousands_marks_and_another_encoding(tmp_path):
    (tmp_path / "h.csv").write_text(
        'name,ticker,shares\nNestlé,A,1\xa0200\n,B,"1,200.5"\n,C,"1,200,000"', "cp1252"
    )
    assert read_holdings([str(tmp_path / "h.csv")], "cp1252") == {
        "A": 1200,
        "B": 1200.5,
        "C": 1_200_000,
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"A,10\n", "needs a header"),
        (b"ticker,shares\nA,1,200\n", "line 2 has 3 cells"),
        (b"ticker;shares\nA;1.200\n", "decimal mark or a thousands mark"),
        (b"ticker,shares\nA,\n", "no number of shares"),
        (b"ticker,shares\nA,1\nA,2\n", "line 3: A stands twice"),
        ("ticker,shares".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_holdings_are_refused(tmp_path, content, words):
    (tmp_path / "h.csv").write_bytes(content)
    with pytest.raises(DataError, match=words):
        read_holdings([str(tmp_path / "h.csv")])


@pytest.mark.parametrize("item", ["A=1,B=2", "A=1 B=2", "=3", "A=nan", "A:5"])
def test_doubtful_flags_are_refused(item):
    with pytest.raises(DataError):
        read_holdings([item])


def test_a_holding_counts_however_the_broker_spells_its_ticker():
    prices = Prices.from_bars({"BRK-B": BAR, "NESTL\u00c9": BAR})
    wanted = pd.DataFrame({"model": "m", "ticker": prices.tickers, "weight": 0.3})
    orders = make_orders(wanted, prices, 1000, {"BRK.B": 10, "NESTLE\u0301": 4})
    assert (orders.table["shares"].tolist(), orders.outside) == ([0, 6], {})
