"""Daily and weekly bars, and what goes wrong on the way, through the real yfinance and a simulated
exchange.
"""

import time

import numpy as np
import pandas as pd
import pytest
import yfinance

from quantbag.errors import DataError, TryAgainError
from quantbag.market.prices import FIELDS
from quantbag.market.yahoo import download, next_open, pull
from tests.fake_yahoo import OHLC, sessions
from tests.synthetic import random_bars

DAYS = sessions("2024-01-02", 250)
BARS = random_bars(250).set_axis(DAYS)


def closes(*values, start="2024-03-04"):
    """Flat bars on consecutive weekdays."""
    columns = dict.fromkeys(OHLC, np.array(values, dtype=float))
    return pd.DataFrame({**columns, "volume": 1e6}, pd.bdate_range(start, periods=len(values)))


def returns(prices):
    return prices.close.iloc[:, 0].pct_change().to_numpy()[1:]


def last(prices):
    return prices.stamp(prices.index[-1])


def assert_same(one, other):
    for name in FIELDS:
        pd.testing.assert_frame_equal(
            getattr(one, name), getattr(other, name), check_exact=True, check_freq=False
        )


@pytest.fixture
def stock(yahoo):
    yahoo.evening("2024-06-04")
    return yahoo.add(
        "AAA", BARS, splits={"2024-03-13": 3}, dividends={"2024-02-14": 1.0, "2024-05-15": 0.4}
    )


def test_prices_are_a_holders_wealth_and_quotes_are_those_of_the_day(stock):
    prices = download("aaa")
    truth = BARS[:"2024-06-04"]
    wealth = truth["close"].copy()
    for day, cash in stock.dividends.items():
        wealth[day:] /= 1 - cash / stock.bars["close"].shift()[day]
    np.testing.assert_allclose(prices.close["AAA"], wealth, rtol=1e-6)
    np.testing.assert_allclose(
        prices.open["AAA"], truth["open"] * wealth / truth["close"], rtol=1e-6
    )
    np.testing.assert_allclose(prices.volume["AAA"], truth["volume"], rtol=1e-6)
    np.testing.assert_allclose(
        prices.quoted_close["AAA"], stock.bars["close"][truth.index], rtol=1e-6
    )
    assert prices.quoted_close["AAA"].iloc[-1] == np.float32(stock.bars["close"]["2024-06-04"])
    assert (prices.listing("AAA").timezone, prices.listing("AAA").currency) == (
        "America/New_York",
        "USD",
    )


def test_a_second_download_makes_no_request_until_a_bar_can_have_finished(yahoo, stock):
    yahoo.evening("2024-05-31")
    cold = download("AAA")
    for moment in ("2024-05-31 18:00", "2024-06-02 12:00", "2024-06-03 15:59"):
        yahoo.at(moment)
        assert_same(download("AAA", require_current=True), cold)
    assert len(yahoo.requests) == 1
    yahoo.evening("2024-06-03")
    assert last(download("AAA")) == "2024-06-03"
    assert yahoo.requests[-1].first > pd.Timestamp("2024-05-15", tz="UTC")


def test_a_covered_range_is_served_offline_and_an_uncovered_one_is_not(yahoo, stock):
    cold = download("AAA", "2024-03-01", "2024-05-04")
    assert (str(cold.index[0].date()), last(cold)) == ("2024-03-01", "2024-05-03")
    yahoo.evening("2024-09-04")
    yahoo.outage = "down"
    assert_same(download("AAA", "2024-03-01", "2024-05-04"), cold)
    assert last(download("AAA", "2024-04", "2024-05")) == "2024-05-31"
    assert len(yahoo.requests) == 1
    for start, end in (
        ("2024-03-01", None),
        ("2024-03-01", "2024-06-05"),
        ("2024-01-02", "2024-05-04"),
    ):
        with pytest.raises(TryAgainError, match=r"AAA: Yahoo cannot be reached.* to 2024-06-04"):
            download("AAA", start, end)


def test_bars_depend_neither_on_the_end_nor_on_what_else_is_cached(stock, tmp_path):
    short = download("AAA", "2024-02-01", "2024-03-01")
    assert_same(
        download("AAA", "2024-02-01", workspace=tmp_path / "b").between(end="2024-03-01"), short
    )
    late = download("AAA", "2024-04-01", workspace=tmp_path / "c")
    whole = download("AAA", workspace=tmp_path / "c")
    assert_same(whole, download("AAA", workspace=tmp_path / "d"))
    assert_same(download("AAA", "2024-04-01", workspace=tmp_path / "c"), late)
    assert whole.notes == ()


@pytest.mark.parametrize(
    ("hour", "day"), [("11:00", "2024-06-03"), ("16:05", "2024-06-03"), ("18:00", "2024-06-04")]
)
def test_the_unfinished_bar_is_never_stored(yahoo, stock, hour, day):
    yahoo.at(f"2024-06-04 {hour}")
    assert last(download("AAA", end="2024-06-30", require_current=True)) == day
    yahoo.evening("2024-06-04")
    prices = download("AAA")
    assert prices.quoted_close["AAA"].iloc[-1] == np.float32(stock.bars["close"]["2024-06-04"])
    assert prices.notes == ()


def test_a_reply_frozen_at_midday_is_not_a_close(yahoo, stock):
    yahoo.at("2024-06-04 11:00")
    yahoo.freeze()
    yahoo.evening("2024-06-04")
    prices = download("AAA")
    assert last(prices) == "2024-06-03"
    assert "STALE" in prices.notes[0]


def test_the_machines_time_zone_does_not_matter(stock, tmp_path):
    results = []
    for zone in ("UTC", "Asia/Tokyo"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            results.append(download("AAA", "2024-02-01", workspace=tmp_path / zone))
        time.tzset()
    assert_same(*results)


@pytest.mark.parametrize(
    ("zone", "hours"),
    [
        ("America/Sao_Paulo", ("10:00", "17:00")),
        ("America/Sao_Paulo", ("00:00", "23:59")),
        ("Pacific/Auckland", ("10:00", "16:45")),
        ("Europe/London", ("00:00", "23:59")),
    ],
)
def test_bars_carry_the_exchanges_date_even_where_midnight_never_existed(yahoo, zone, hours):
    bars = closes(10, 11, 12, start="2004-11-02")
    yahoo.add("X", bars, zone=zone, hours=hours)
    yahoo.at("2004-11-05 08:00", zone)
    assert list(download("X", "2004-11-02").index) == list(bars.index)


def test_an_event_row_without_prices_is_no_bar(yahoo):
    yahoo.add("X", closes(100, 101, np.nan), dividends={"2024-03-06": 1})
    yahoo.evening("2024-03-06")
    assert list(download("X").quoted_close["X"]) == [100, 101]


def test_weekly_bars_are_whole_weeks_of_adjusted_days(yahoo, stock):
    weekly, daily = download("AAA", "2024-01-08", interval="1wk"), download("AAA", "2024-01-08")
    assert last(weekly) == "2024-05-27"  # a holiday Monday still names its week
    week = daily.between("2024-03-11", "2024-03-15")  # the split is on its Wednesday
    assert [getattr(weekly, name)["AAA"]["2024-03-11"] for name in FIELDS] == [
        week.open["AAA"].iloc[0],
        week.high["AAA"].max(),
        week.low["AAA"].min(),
        week.close["AAA"].iloc[-1],
        pytest.approx(week.volume["AAA"].sum()),
        week.quoted_close["AAA"].iloc[-1],
    ]
    assert_same(
        download("AAA", "2024-01-08", "2024-03-12", interval="1wk"),
        weekly.between(end="2024-03-12"),
    )
    yahoo.at("2024-06-07 15:00")
    assert_same(download("AAA", "2024-01-08", interval="1wk", require_current=True), weekly)
    assert len(yahoo.requests) == 1
    yahoo.evening("2024-06-07")
    assert last(download("AAA", "2024-01-08", interval="1wk")) == "2024-06-03"
    assert last(download("AAA", "2024-01-08", interval="1mo")) == "2024-05-01"


def test_a_weeks_traded_value_is_in_the_money_of_the_day(stock):
    daily, weekly = (download("AAA", interval=interval) for interval in ("1d", "1wk"))
    week = weekly.index[-2]
    shares = (daily.traded_value / daily.quoted_close)["AAA"][
        week : week + pd.Timedelta(days=6)
    ].sum()
    assert weekly.traded_value.at[week, "AAA"] == pytest.approx(
        shares * weekly.quoted_close.at[week, "AAA"]
    )


def test_a_week_that_ends_on_a_holiday_is_finished(yahoo, stock):
    yahoo.evening("2024-03-29")
    assert last(download("AAA", interval="1wk", require_current=True)) == "2024-03-25"


def test_a_week_with_missing_days_is_not(yahoo, stock):
    yahoo.freeze()
    yahoo.evening("2024-06-08")
    assert last(download("AAA", interval="1wk")) == "2024-05-27"


@pytest.mark.parametrize("fault", [429, 500, 503, "down", "maintenance"])
def test_faults_are_retried_with_longer_pauses(yahoo, stock, fault):
    yahoo.faults["AAA"] = [fault] * 3
    assert last(download("AAA")) == "2024-06-04"
    yahoo.evening("2024-06-05")
    yahoo.outage, yahoo.sleeps[:] = fault, []
    with pytest.raises(TryAgainError, match=r"(?s)AAA: .*(BBB: .*CCC: |remaining tickers)"):
        download(["AAA", "BBB", "CCC"])
    assert yahoo.sleeps == [1, 2, 4]


def test_one_failure_loses_no_other_ticker(yahoo, stock):
    yahoo.add("BBB", BARS)
    yahoo.faults["BBB"] = 500
    with pytest.raises(TryAgainError, match=r"^BBB: "):
        download(["BBB", "AAA"])
    with pytest.raises(DataError, match=r"(?s)BBB: .*NOPE: Yahoo has no such ticker"):
        download(["BBB", "NOPE"])
    yahoo.outage = "down"
    assert last(download("AAA")) == "2024-06-04"


def test_pull_reports_each_ticker(yahoo, stock):
    pull("AAA", "2024-05-28")
    yahoo.evening("2024-06-06")
    good, bad = pull(["AAA", "NOPE"], "2024-05-28")
    assert (good.bars, good.new_bars, good.first, good.last, good.error) == (
        8,
        2,
        DAYS[101],
        DAYS[108],
        None,
    )
    assert (bad.ticker, bad.bars, bad.error.exit_status) == ("NOPE", 0, 2)
    assert pull("AAA", "2024-05-28")[0].new_bars == 0


@pytest.mark.parametrize(
    "ticker", ["^GSPC", "EURUSD=X", "BTC/USDT", "../X", "M&M.NS", "A?B#C", "CON"]
)
def test_any_ticker_is_safe_in_a_path_and_an_address(yahoo, workspace, ticker):
    yahoo.add(ticker, closes(10, 11))
    yahoo.evening("2024-03-05")
    assert download(ticker).tickers == [ticker]
    assert "/" not in yahoo.requests[0].url.partition("/chart/")[2]
    assert [path.parent for path in workspace.parent.rglob("*.parquet")] == [
        workspace / "data" / "prices" / "1d"
    ]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"tickers": []}, "No ticker"),
        ({"tickers": ".."}, "as a ticker"),
        ({"tickers": [7203]}, "7203"),
        ({"start": "01/02/2024"}, "start='01/02/2024'"),
        ({"end": "2024-02-30"}, "end="),
        ({"interval": "2d"}, "1wk"),
        ({"start": "2024-03-01", "end": "2024-02-01"}, "after the end"),
        ({"split": "x"}, "splits"),
        ({"interval": "1m", "end": "2024-01-31"}, "30 days"),
    ],
)
def test_bad_requests_are_refused_before_asking(yahoo, stock, asked, message):
    with pytest.raises(DataError, match=message):
        download(**{"tickers": "AAA", **asked})
    assert yahoo.requests == []


@pytest.mark.parametrize(
    "asked",
    [{"end": "2020-01-01"}, {"start": "2030-01-01"}, {"start": "2024-06-01", "end": "2024-06-02"}],
)
def test_a_range_without_bars_is_bad_input(stock, asked):
    with pytest.raises(DataError, match="AAA: Yahoo has no finished 1d bars"):
        download("AAA", **asked)


def test_a_garbled_reply_is_a_message(yahoo):
    yahoo.replay("X", {"chart": {"result": [{"timestamp": [1], "meta": {}}], "error": None}})
    with pytest.raises(TryAgainError, match="X: Yahoo's reply cannot be read"):
        download("X")


def test_yfinances_configuration_is_left_alone(stock):
    before = repr(yfinance.config)
    download("AAA")
    assert repr(yfinance.config) == before


def test_stale_prices_are_noted_or_refused_and_asked_for_again(yahoo, stock):
    yahoo.freeze()
    yahoo.evening("2024-06-05")
    assert "STALE" in download("AAA").notes[0]
    assert "STALE" in download("AAA", end="2024-06-05").notes[0]
    assert download("AAA", end="2024-06-04", require_current=True).notes == ()
    assert len(yahoo.requests) == 1
    with pytest.raises(TryAgainError, match="last finished bar is 2024-06-04"):
        download("AAA", require_current=True)
    yahoo.thaw()
    assert last(download("AAA", end="2024-06-05", require_current=True)) == "2024-06-05"


@pytest.mark.parametrize("moment", ["2024-05-27 18:00", "2024-05-28 08:00", "2024-05-28 12:00"])
def test_a_us_holiday_is_not_stale(yahoo, stock, moment):
    yahoo.at(moment)
    prices = download("AAA", require_current=True)
    assert (last(prices), prices.notes) == ("2024-05-24", ())


def test_with_no_calendar_a_short_silence_is_a_holiday_unless_yahoo_lists_the_session(yahoo):
    stock = yahoo.add(
        "X", BARS, holidays=["2024-05-01"], zone="Africa/Casablanca", hours=("09:00", "17:30")
    )
    for moment in ("2024-05-01 20:00", "2024-05-02 07:00", "2024-05-02 12:00"):
        yahoo.at(moment, "Africa/Casablanca")
        assert "taken for a holiday" in download("X", require_current=True).notes[0]
    stock.bars.loc["2024-05-02"] = np.nan
    yahoo.at("2024-05-02 20:00", "Africa/Casablanca")
    with pytest.raises(TryAgainError, match="STALE"):
        download("X", require_current=True)
    yahoo.at("2024-05-03 20:00", "Africa/Casablanca")
    yahoo.freeze()
    yahoo.at("2024-05-09 20:00", "Africa/Casablanca")
    with pytest.raises(TryAgainError, match="STALE"):
        download("X", require_current=True)


def test_coins_trade_at_weekends(yahoo):
    bars = random_bars(60, start="2024-01-01", freq="D")
    yahoo.add("BTC-USD", bars, zone="UTC", hours=("00:00", "23:59"), kind="CRYPTOCURRENCY")
    yahoo.at("2024-02-04 00:05", "UTC")
    prices = download("BTC-USD", require_current=True)
    assert (last(prices), prices.listing("BTC-USD").round_the_clock) == ("2024-02-03", True)
    assert next_open("BTC-USD", "2024-02-03") == pd.Timestamp("2024-02-04", tz="UTC")
    yahoo.freeze()
    yahoo.at("2024-02-05 06:00", "UTC")
    with pytest.raises(TryAgainError, match="STALE"):
        download("BTC-USD", require_current=True)


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_delisted_ticker_stays_usable_beside_a_live_one(yahoo, stock, forgotten):
    yahoo.add("GONE", BARS[:"2024-03-01"])
    download("GONE")
    if forgotten:
        del yahoo.stocks["GONE"]
    yahoo.evening("2024-06-05")
    prices = download(["AAA", "GONE"], require_current=True)
    assert prices.close["GONE"].last_valid_index() == pd.Timestamp("2024-03-01")
    assert "GONE: prices END on 2024-03-01" in prices.notes[0]
    with pytest.raises(TryAgainError, match="GONE"):
        download("GONE", require_current=True)


@pytest.mark.parametrize(
    ("bar", "interval", "opens"),
    [
        ("2024-06-04", "1d", "2024-06-05 13:30"),
        ("2024-03-08", "1d", "2024-03-11 13:30"),
        ("2024-01-12", "1d", "2024-01-16 14:30"),
        ("2024-08-30", "1d", "2024-09-03 13:30"),
        ("2024-06-03", "1wk", "2024-06-10 13:30"),
        ("2024-05-01", "1mo", "2024-06-03 13:30"),
    ],
)
def test_next_open(stock, bar, interval, opens):
    assert next_open("AAA", bar, interval=interval) is None
    download("AAA")
    assert next_open("AAA", bar, interval=interval) == pd.Timestamp(opens, tz="UTC")


@pytest.mark.parametrize(
    ("name", "first", "final"),
    [
        ("raw_chart_AAPL", "2025-04-30", "2025-10-29"),
        ("raw_chart_MSFT", "2025-04-30", "2025-10-29"),
        ("raw_chart_GS2C.DE", "2025-10-23", "2025-10-29"),
        ("recorded_AAPL_split_dividend", "2020-08-31", "2020-11-06"),
        ("recorded_EURUSD", "2020-01-01", "2020-01-03"),
        ("recorded_MSFT_dividends", "2021-02-01", "2022-01-28"),
        ("recorded_NVDA_split", "2021-02-01", "2022-01-28"),
        ("recorded_WSU.DE", "2023-08-04", "2023-08-08"),
    ],
)
def test_real_replies_give_yahoos_own_returns(yahoo, shared, name, first, final):
    chart = yahoo.replay("X", shared / "yahoo" / f"{name}.json")["chart"]["result"][0]
    prices = download("X", first, final, require_current=True)
    adjusted = np.array(chart["indicators"]["adjclose"][0]["adjclose"])
    assert (str(prices.index[0].date()), last(prices)) == (first, final)
    np.testing.assert_allclose(returns(prices), adjusted[1:] / adjusted[:-1] - 1, atol=1e-12)
    assert prices.quoted_close["X"].iloc[-1] == chart["indicators"]["quote"][0]["close"][-1]
    assert_same(download("X", first, final), prices)
    assert f"END on {final}" in download("X", first).notes[0]
    assert len(yahoo.requests) == 1


def test_real_replies_that_cannot_be_used(yahoo, shared):
    yahoo.replay("AAPL", shared / "yahoo" / "recorded_AAPL_no_bars.json")
    yahoo.replay("VFINX", shared / "yahoo" / "raw_chart_VFINX.json")
    with pytest.raises(DataError, match="no finished 1m bars"):
        download("AAPL", interval="1m")
    with pytest.raises(DataError, match="sent 3mo bars when asked for 1d"):
        download("VFINX")


def test_a_real_reply_is_current_on_its_own_evening(yahoo, shared):
    yahoo.replay("AAPL", shared / "yahoo" / "raw_chart_AAPL.json")
    yahoo.evening("2025-10-29")
    assert last(download("AAPL", require_current=True)) == "2025-10-29"
    yahoo.evening("2025-10-30")
    with pytest.raises(TryAgainError, match="STALE"):
        download("AAPL", require_current=True)
