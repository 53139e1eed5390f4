"""Holidays, half-days, mutual funds, and the limits that Yahoo sets."""

from pathlib import PureWindowsPath

import pandas as pd
import pytest
import yfinance

from quantbag.errors import QuantbagError, TryAgainError
from quantbag.market.exchanges import EXCHANGES
from quantbag.market.listings import listing_for
from quantbag.market.yahoo import download, next_open
from tests.market.test_yahoo import BARS, closes, last
from tests.market.test_yahoo_intraday import intraday_bars
from tests.synthetic import random_bars

WINTER = random_bars(60).set_axis(pd.bdate_range("2024-12-02", periods=60))
NEW_YORK_2025 = {"holidays": ["2024-12-25", "2025-01-01", "2025-01-09"]}
SHANGHAI_2025 = {
    "holidays": pd.bdate_range("2025-01-28", "2025-02-04"),
    "zone": "Asia/Shanghai",
    "hours": ("09:30", "15:00"),
}


def test_every_calendar_named_exists():
    import exchange_calendars

    named = {exchange.calendar for exchange in EXCHANGES}
    assert named <= set(exchange_calendars.get_calendar_names())


@pytest.mark.parametrize("city", ["Amsterdam", "Brussels", "Rome", "Madrid", "Vienna", "Stockholm"])
def test_copenhagen_closes_half_an_hour_before_its_neighbours(city):
    assert listing_for("A", f"Europe/{city}").closes_utc == listing_for("B.CO").closes_utc + 0.5


@pytest.mark.parametrize(
    ("market", "evening", "last_bar", "opens"),
    [
        (
            NEW_YORK_2025,
            "2025-01-09",
            "2025-01-08",
            "2025-01-10 14:30",
        ),  # the mourning for President Carter
        (SHANGHAI_2025, "2025-01-28", "2025-01-27", "2025-02-05 01:30"),  # Chinese New Year
        (SHANGHAI_2025, "2025-02-04", "2025-01-27", "2025-02-05 01:30"),
    ],
)
def test_a_closed_exchange_is_not_stale_and_an_open_one_is(yahoo, market, evening, last_bar, opens):
    zone = yahoo.add("X", WINTER, **market).zone
    yahoo.at(f"{evening} 20:00", zone)
    prices = download("X", require_current=True)
    assert (last(prices), prices.notes) == (last_bar, ())
    assert next_open("X", last_bar) == pd.Timestamp(opens, tz="UTC")
    yahoo.freeze()
    yahoo.at(f"{opens[:10]} 20:00", zone)
    with pytest.raises(TryAgainError, match="STALE"):
        download("X", require_current=True)


def test_a_half_day_ends_early_and_the_next_day_does_not(yahoo):
    stock = yahoo.add("X", BARS, hours=("09:30", "13:00"))
    yahoo.at("2024-11-29 13:45")
    assert last(download("X", require_current=True)) == "2024-11-29"
    stock.hours = ("09:30", "16:00")
    yahoo.at("2024-12-02 14:00")
    assert last(download("X", require_current=True)) == "2024-11-29"
    assert len(yahoo.requests) == 1


def test_a_half_day_is_whole_though_yahoo_gives_the_usual_hours(yahoo):
    yahoo.add("X", intraday_bars(15, 4, "2024-11-25")[:"2024-11-29 12:45"])
    yahoo.evening("2024-11-29")
    prices = download("X", interval="15m", require_current=True)
    assert (last(prices), prices.notes) == ("2024-11-29 12:45:00-05:00", ())
    assert next_open("X", prices.index[-1], interval="15m") == pd.Timestamp("2024-12-02 14:30Z")


def test_a_mutual_funds_price_is_awaited_until_the_morning(yahoo):
    yahoo.add("FUNDX", BARS, kind="MUTUALFUND", posted="20:05")
    yahoo.at("2024-06-04 18:30")
    early = download("FUNDX", require_current=True)
    assert last(early) == "2024-06-03"
    assert "some hours after the close" in early.notes[0]
    yahoo.at("2024-06-04 21:00")
    assert last(download("FUNDX", require_current=True)) == "2024-06-04"
    yahoo.freeze()
    yahoo.at("2024-06-06 10:00")
    with pytest.raises(TryAgainError, match="STALE"):
        download("FUNDX", require_current=True)


def test_no_request_spans_a_century(yahoo):
    yahoo.add(
        "OLD",
        pd.concat(
            [closes(10, 11, start="1920-01-05"), closes(11, start="1925-06-01"), closes(12, 13)]
        ),
    )
    yahoo.evening("2024-03-05")
    assert len(download("OLD")) == 3
    assert (yahoo.requests[0].stop - yahoo.requests[0].first).days // 365 == 99
    assert len(download("OLD", "1900")) == 5
    download("OLD")
    assert len(yahoo.requests) == 3


def test_after_a_429_the_remaining_tickers_are_not_asked_for(yahoo):
    for ticker in "ABCD":
        yahoo.add(ticker, BARS)
    yahoo.evening("2024-06-04")
    yahoo.faults["B"] = 429
    with pytest.raises(
        TryAgainError, match=r"^B: .*429.*\nThe remaining tickers were not asked for[^\n]*$"
    ):
        download(list("ABCD"))
    assert {request.ticker for request in yahoo.requests} == {"A", "B"}


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.delattr(yfinance.data, "YfData"),
        lambda patch: patch.setattr(yfinance.data.YfData, "get", lambda self, address: None),
        lambda patch: patch.setattr(yfinance.data.YfData, "get", lambda *given, **named: {}),
    ],
)
def test_a_changed_yfinance_is_no_outage(yahoo, monkeypatch, change):
    change(monkeypatch)
    with pytest.raises(QuantbagError, match="yfinance did not work") as raised:
        download("A")
    assert (raised.value.exit_status, yahoo.sleeps) == (2, [])


@pytest.mark.parametrize("ticker", ["CON", "PRN", "AUX.L", "NUL", "COM1"])
def test_no_ticker_gets_the_name_of_a_windows_device(yahoo, workspace, ticker):
    yahoo.add(ticker, closes(10, 11))
    yahoo.evening("2024-03-05")
    download(ticker)
    assert not any(PureWindowsPath(path.name).is_reserved() for path in workspace.rglob("*"))
    (file,) = workspace.rglob("*.parquet")
    file.rename(file.with_name(file.name.lstrip("_")))  # as release 0.1.0 named it
    yahoo.outage = "down"
    assert len(download(ticker)) == 2
