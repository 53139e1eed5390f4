"""Columns are known by their kind, under headers that no vendor's list holds."""

import numpy as np
import pandas as pd
import pytest

from quantbag.market import load_prices
from tests.market.files import quotes

TRUE = quotes(120, scale=1)["Close"]
HELD = pd.Series(
    np.repeat([1, 1 / 0.98, 2 / 0.98], 40), TRUE.index
)  # a dividend of 2%, then a split
QUOTED = (TRUE / HELD).round(2)
WEALTH = QUOTED * HELD
SOURCES = {
    **dict.fromkeys(
        ("TR", "Daily Total Return", "return_with_dividends", "Dretwd"),
        WEALTH.pct_change().round(6),
    ),
    "total_return_pct": 100 * WEALTH.pct_change().round(6),
    "TRI": WEALTH,
    **dict.fromkeys(("backAdjustFactor", "qfq_factor", "Cumulative Factor"), HELD),
    **dict.fromkeys(
        ("Previous Day Close", "LClose", "Reference Price"), (WEALTH.shift() / HELD).round(2)
    ),
}


@pytest.mark.parametrize("header", SOURCES)
def test_a_source_of_adjustment_is_known_by_its_words(header):
    table = pd.DataFrame({"Close": QUOTED, "Return": QUOTED.pct_change(), header: SOURCES[header]})
    assert load_prices(table).close.iloc[:, 0].tolist() == pytest.approx(WEALTH.tolist(), rel=2e-4)


@pytest.mark.parametrize(
    "header", ["next_total_return", "TR", "last_close", "factor", "price_momentum_factor"]
)
def test_a_users_own_column_of_such_a_name_changes_nothing(header):
    for values in (TRUE.pct_change().shift(-1), TRUE, TRUE.rolling(60, 1).mean() / 100):
        assert (
            load_prices(pd.DataFrame({"Close": TRUE, header: values})).close.iloc[:, 0].tolist()
            == TRUE.tolist()
        )


def test_a_wide_file_may_have_tickers_of_such_names():
    assert load_prices(pd.DataFrame({"TR": TRUE, "TRI": TRUE, "Nestle": TRUE})).tickers == [
        "TR",
        "TRI",
        "Nestle",
    ]


@pytest.mark.parametrize("header", ["security_id", "PermID", "FIGI"])
def test_a_permanent_identifier_names_securities_once_a_ticker_changes(header):
    table = pd.DataFrame({header: 7, "Ticker": ["OLD"] * 60 + ["NEW"] * 60, "Close": TRUE})
    assert load_prices(table[:60]).tickers == ["OLD"]
    assert load_prices(table).close["7"].tolist() == TRUE.tolist()
    assert load_prices(table.assign(Ticker="A", **{header: np.repeat([7, 8], 60)})).tickers == [
        "7",
        "8",
    ]
