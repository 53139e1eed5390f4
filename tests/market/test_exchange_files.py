"""Exchanges' files of one day each: missing days, other series, and the unit of volume."""

import re

import numpy as np
import pandas as pd
import pytest

from quantbag.errors import DataError
from quantbag.market import load_prices
from tests.market.files import load_text, quotes, returns

DAYS = pd.bdate_range("2024-03-04", periods=30)


def market(n_tickers, days=DAYS, fall=0.0):
    """Closes that all fall by ``fall`` on the fourth day, beside their own moves."""
    moves = np.random.default_rng(n_tickers).normal(0, 0.01, (len(days), n_tickers))
    moves[3] -= fall
    names = [f"S{n:02}" for n in range(n_tickers)]
    return pd.DataFrame(500 * np.exp(moves.cumsum(axis=0)), days, names).round(2)


def rows_of(closes, stated="PREVCLOSE", paid=0.0):
    before = closes.shift() * (1 - paid)
    column = before.round(2) if stated == "PREVCLOSE" else (closes / before - 1).round(6)
    table = pd.DataFrame({"CLOSE": closes.stack(), stated: column.stack()})
    return table.rename_axis(["TIMESTAMP", "SYMBOL"]).reset_index()


def without(table, day):
    return table[table["TIMESTAMP"] != day]


def assert_returns(prices, true):
    seen = prices.close.pct_change(fill_method=None)[1:]
    assert seen.to_numpy() == pytest.approx(true[1:].to_numpy(), abs=2e-5)


@pytest.mark.parametrize("stated", ["PREVCLOSE", "Total Return"])
@pytest.mark.parametrize(("n_tickers", "fall"), [(2, 0.05), (25, 0), (25, 0.05), (25, 0.2)])
def test_a_missing_day_is_no_payout(stated, n_tickers, fall):
    closes = market(n_tickers, fall=fall)
    prices = load_prices(without(rows_of(closes, stated), DAYS[3]))
    assert_returns(prices, closes.drop(DAYS[3]).pct_change())
    assert "1 date (2024-03-08)" in str(prices.notes)


def test_a_missing_saturday_session_is_no_payout():
    days = DAYS.insert(5, pd.Timestamp("2024-03-09"))
    closes = market(25, days)
    prices = load_prices(without(rows_of(closes), days[5]))
    assert_returns(prices, closes.drop(days[5]).pct_change())


@pytest.mark.parametrize(("payers", "ex_dates"), [(1, [3]), (5, [3, 12, 21])], ids=["one", "all"])
def test_a_payout_after_a_holiday_is_paid(payers, ex_dates):
    closes = market(5, DAYS.delete(3))
    paid = closes * 0
    paid.iloc[ex_dates, :payers] = 0.02
    prices = load_prices(rows_of(closes, paid=paid))
    assert_returns(prices, closes / closes.shift() / (1 - paid) - 1)


def test_a_column_of_tomorrows_returns_shows_no_missing_day():
    closes = market(5)
    table = rows_of(closes, "Return")
    prices = load_prices(table.assign(Return=table.groupby("SYMBOL")["Return"].shift(-1)))
    assert_returns(prices, closes.pct_change())
    assert "missing" not in str(prices.notes)


def test_one_ticker_cannot_tell_a_missing_day_from_a_payout_and_asks():
    closes = market(1, fall=0.05)
    table = without(rows_of(closes), DAYS[3])
    with pytest.raises(DataError, match="a day whose row is missing") as refusal:
        load_prices(table)
    move = re.search(r'false_moves="(.*?)"', str(refusal.value))[1]
    assert_returns(load_prices(table, false_moves=move), closes.drop(DAYS[3]).pct_change())
    assert_returns(load_prices(table, real_moves=move), closes.pct_change().drop(DAYS[3]))


def test_a_folder_of_days_with_a_bond_under_a_shares_symbol(tmp_path):
    closes = market(3, DAYS[:6], fall=0.05)
    shares = rows_of(closes).assign(SERIES="EQ", TOTTRDQTY=5000)
    is_late = (shares["SYMBOL"] == "S01") & (shares["TIMESTAMP"] > DAYS[1])
    shares.loc[is_late, "SERIES"] = "BE"  # The same share, moved to another series.
    bond = shares[shares["SYMBOL"] == "S00"].assign(SERIES="N1", CLOSE=1000, PREVCLOSE=1000)
    table = without(pd.concat([shares.drop(3), bond]), DAYS[3])  # One day has only the bond.
    for day, rows in table.groupby("TIMESTAMP"):
        rows.to_csv(tmp_path / f"cm{day:%d%b%Y}.csv", index=False)
    prices = load_prices(tmp_path, false_moves="S00:2024-03-06")
    closes.iloc[1, 0] = np.nan
    pd.testing.assert_frame_equal(
        prices.quoted_close, closes.drop(DAYS[3]), check_names=False, check_index_type=False
    )
    assert returns(prices.select(["S01"])).tolist() == pytest.approx(
        closes["S01"].drop(DAYS[3]).pct_change()[1:].tolist()
    )
    assert (prices.volume.iloc[0] == 5000).all()
    assert "S00: left out the rows of N1" in str(prices.notes)


def test_the_commonest_series_is_the_share_and_a_tie_is_refused():
    shares = rows_of(market(3)).assign(BoardID="TQBR")
    odd_lots = shares[shares["SYMBOL"] == "S00"].assign(BoardID="SMAL", CLOSE=1.0)
    assert_returns(load_prices(pd.concat([shares, odd_lots])), market(3).pct_change())
    with pytest.raises(DataError, match="two rows"):
        load_prices(pd.concat([shares[shares["SYMBOL"] == "S00"], odd_lots]))


def test_abbreviated_headers(tmp_path):
    text = (
        "TradDt,BizDt,FinInstrmTp,ISIN,TckrSymb,SctySrs,OpnPric,HghPric,LwPric,ClsPric,LastPric,"
        "TtlTradgVol\n2024-07-08,2024-07-08,STK,IN01,AB,EQ,10,12,9,11,11.5,700\n"
        "2024-07-08,2024-07-08,STK,IN02,AB,N1,99,99,99,99,99,3\n"
    )
    assert load_text(tmp_path, text).bars("AB").iloc[0].tolist() == [10, 12, 9, 11, 700]


BARS = quotes(40)[["Close", "Volume"]]
LOTS = BARS["Volume"] // 100
MONEY = BARS["Close"] * LOTS * 100 * 1.004
MONTH_ENDS = pd.date_range("1990-01-31", periods=40, freq="BME")
UNITS = {
    "crsp monthly": ({"PERMNO": 1, "PRC": BARS["Close"], "VOL": LOTS, "date": MONTH_ENDS}, 100),
    "crsp daily": ({"PERMNO": 1, "PRC": BARS["Close"], "VOL": LOTS}, 1),
    "tushare": ({"close": BARS["Close"], "vol": LOTS, "amount": MONEY / 1000}, 100),
    "tushare with no amount": ({"ts_code": "600000.SH", "close": BARS["Close"], "vol": LOTS}, 100),
    "tushare in shares": (
        {"ts_code": "600000.SH", "close": BARS["Close"], "vol": LOTS, "amount": MONEY / 100},
        1,
    ),
    "lots and yuan": ({"收盘": BARS["Close"], "成交量": LOTS, "成交额": MONEY}, 100),
    "a future's multiplier": ({"close": BARS["Close"], "vol": LOTS, "money": MONEY, "oi": 9}, 1),
    "thousands": ({"Close": BARS["Close"], "Volume ('000)": LOTS}, 1000),
    "an unknown header": ({"Close": BARS["Close"], "NO_OF_SHRS": LOTS}, 1),
}


@pytest.mark.parametrize(("columns", "unit"), UNITS.values(), ids=UNITS)
def test_volume_is_counted_in_shares(columns, unit):
    table = pd.DataFrame({"date": BARS.index} | columns, BARS.index).reset_index(drop=True)
    prices = load_prices(table)
    assert prices.volume.iloc[:, 0].tolist() == (LOTS * unit).tolist()
    assert ('volume_unit="1"' in str(prices.notes)) == (unit != 1)
    assert load_prices(table, volume_unit="1").volume.iloc[:, 0].tolist() == LOTS.tolist()


def test_volume_that_is_not_found_is_pointed_out():
    table = BARS.rename(columns={"Volume": "Omsatt"}).assign(Remark="none", PE=15.5)
    remedy = re.search(r'columns="(.*?)"', " ".join(load_prices(table).notes))[1]
    assert load_prices(table, columns=remedy).volume.iloc[:, 0].tolist() == BARS["Volume"].tolist()
