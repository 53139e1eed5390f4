import numpy as np
import pandas as pd
import pytest

from quantbag.errors import TryAgainError
from quantbag.market.yahoo import download, next_open
from tests.fake_yahoo import sessions
from tests.market.test_yahoo import assert_same, last, returns
from tests.synthetic import random_bars


def intraday_bars(minutes, days, start="2024-01-02"):
    offsets = pd.timedelta_range("09:30:00", "15:59:00", freq=f"{minutes}min").to_numpy()
    times = (sessions(start, days).to_numpy()[:, None] + offsets).ravel()
    return random_bars(len(times), volatility=0.001).set_axis(pd.DatetimeIndex(times))


def test_minute_bars_come_in_chunks_from_as_far_back_as_yahoo_has_them(yahoo):
    bars = intraday_bars(1, 30, "2024-02-12")
    yahoo.add("X", bars, splits={"2024-03-13": 2})
    yahoo.at("2024-03-20 11:00:30")
    prices = download("X", "2024-01-01", interval="1m")
    assert len(yahoo.requests) == 5
    assert last(prices) == "2024-03-20 10:59:00-04:00"
    truth = bars["close"]["2024-02-20 10:01":"2024-03-20 10:59"]
    assert list(prices.index.tz_localize(None)) == list(truth.index)
    np.testing.assert_allclose(prices.close["X"], truth, rtol=1e-6)
    assert "begin only on 2024-02-20" in prices.notes[0]
    assert_same(download("X", "2023-01-01", interval="1m"), prices)
    assert len(yahoo.requests) == 5


def test_refreshes_across_a_split_and_a_dividend(yahoo):
    bars = intraday_bars(60, 12)
    stock = yahoo.add("X", bars, splits={"2024-01-09": 7}, dividends={"2024-01-11": 0.2})
    seen = []
    for moment in ("05 12:00", "08 16:01", "09 09:45", "09 10:31", "11 09:31", "12 18:00"):
        yahoo.at(f"2024-01-{moment}")
        seen.append(download("X", interval="60m", require_current=True))
    assert [last(prices)[8:16] for prices in seen] == [
        "05 10:30",
        "08 15:30",
        "08 15:30",
        "09 09:30",
        "10 15:30",
        "12 15:30",
    ]
    for prices in seen:
        assert_same(seen[-1].head(len(prices)), prices)
    wealth = bars["close"][:"2024-01-12"].copy()
    wealth["2024-01-11":] /= 1 - 0.2 / stock.bars["close"]["2024-01-10 15:30"]
    np.testing.assert_allclose(seen[-1].close["X"], wealth, rtol=1e-6)


def test_bars_that_yahoo_no_longer_serves_survive_a_revision(yahoo):
    stock = yahoo.add("X", intraday_bars(15, 80), splits={"2024-03-27": 2})
    yahoo.evening("2024-02-20")
    old = download("X", interval="15m")
    yahoo.evening("2024-03-26")
    download("X", interval="15m")
    stock.bars.loc["2024-03-25 12:00"] *= 1.01
    yahoo.evening("2024-04-05")
    prices = download("X", interval="15m")
    assert_same(prices.head(len(old)), old)
    np.testing.assert_allclose(
        prices.quoted_close["X"], stock.bars["close"][:"2024-04-05"], rtol=1e-6
    )
    assert np.abs(returns(prices)).max() < 0.02
    assert "revised 1 of the cached bars" in prices.notes[0]


def test_a_split_in_a_gap_that_yahoo_no_longer_serves_is_no_return(yahoo):
    bars = intraday_bars(15, 90)
    yahoo.add("X", bars, splits={"2024-01-25": 4})
    yahoo.evening("2024-01-10")
    old = download("X", interval="15m")
    yahoo.evening("2024-05-01")
    prices = download("X", interval="15m")
    assert_same(prices.head(len(old)), old)
    np.testing.assert_allclose(
        prices.close["X"], bars["close"][prices.index.tz_localize(None)], rtol=1e-6
    )


def test_half_hours_and_bounds_with_a_time(yahoo):
    bars = intraday_bars(15, 5)
    yahoo.add("X", bars)
    yahoo.at("2024-01-05 10:20")
    prices = download("X", "2024-01-03", interval="30m")
    assert (len(prices), last(prices)) == (27, "2024-01-05 09:30:00-05:00")
    assert prices.close["X"].iloc[-1] == np.float32(bars["close"]["2024-01-05 09:45"])
    assert len(download("X", "2024-01-03 15:00", "2024-01-04 15:00Z", interval="15m")) == 4 + 3
    assert len(download("X", "2024-01-03", "2024-01-03", interval="15m")) == 26
    assert next_open("X", prices.index[-1], interval="30m") == pd.Timestamp("2024-01-05 15:00Z")
    assert next_open("X", "2024-01-05 15:45", interval="15m") == pd.Timestamp("2024-01-08 14:30Z")


def test_a_lagging_feed_holds_back_its_open_bar_and_then_goes_stale(yahoo):
    yahoo.add("X", intraday_bars(5, 5))
    yahoo.at("2024-01-04 11:02")
    yahoo.freeze()
    yahoo.at("2024-01-04 11:17")
    assert last(download("X", interval="5m", require_current=True)) == "2024-01-04 10:55:00-05:00"
    for moment in ("2024-01-04 13:00", "2024-01-04 18:00"):
        yahoo.at(moment)
        with pytest.raises(TryAgainError, match="last finished bar is 2024-01-04 10:55"):
            download("X", interval="5m", require_current=True)


def test_the_live_row_and_trades_after_an_early_close_are_dropped(yahoo):
    opens = int(pd.Timestamp("2024-07-03 13:30Z").timestamp())
    session = {"start": opens, "end": opens + 12_600}
    seconds = [0, 3600, 7200, 10_800, 12_599, 14_400]
    meta = {
        "exchangeTimezoneName": "America/New_York",
        "currentTradingPeriod": {"regular": session},
    }
    chart = {
        "meta": {**meta, "regularMarketTime": opens + 12_599, "tradingPeriods": [[session]]},
        "timestamp": [opens + second for second in seconds],
        "indicators": {"quote": [{"close": [10, 10.1, 10.2, 10.3, 10.3, 10.9]}]},
    }
    yahoo.replay("X", {"chart": {"result": [chart], "error": None}})
    yahoo.evening("2024-07-04")
    assert list(download("X", interval="1h", require_current=True).close["X"]) == [
        10,
        10.1,
        10.2,
        10.3,
    ]


def test_exchanges_in_different_zones_meet_in_utc(yahoo):
    yahoo.add("A", intraday_bars(60, 3))
    yahoo.add("B.L", intraday_bars(60, 3), zone="Europe/London")
    yahoo.evening("2024-01-04")
    prices = download(["A", "B.L"], interval="1h")
    assert str(prices.close["A"].first_valid_index()) == "2024-01-02 14:30:00+00:00"
    assert prices.listing("B.L").timezone == "Europe/London"
