"""Each fill counts once, whatever else has told of it."""

import pandas as pd
import pytest

from quantbag import clock
from quantbag.errors import DataError
from quantbag.live.broker_files import read_fills, read_holdings
from quantbag.live.fills import log_fills, logged_fills
from quantbag.live.late_fills import sheets_at_their_closes
from quantbag.live.log import open_log
from quantbag.live.signals import OrderSheet
from quantbag.market import ReadOptions
from tests.live.test_account import LONG, PRICES
from tests.scheduled import DAYS, NEW_YORK


def at(hours):
    """Count from the midnight that begins the day of the fills."""
    return (DAYS[31] + pd.Timedelta(hours=hours)).tz_localize(NEW_YORK).tz_convert("UTC")


def bought(*shares, hour=0, **more):
    date = DAYS[31] + pd.Timedelta(hours=hour)
    return pd.DataFrame({"date": date, "ticker": "AAA", "shares": shares, "price": 100.2, **more})


@pytest.fixture
def log(workspace):
    return open_log(workspace, "study")


def give(log, table):
    log_fills(log, read_fills(table, ReadOptions()), PRICES)
    return sum(fill.shares for fill in logged_fills(log))


@pytest.mark.parametrize(
    ("statements", "fills", "at_close"),
    [
        ([(-6, 50, 60), (12, 110, 0)], bought(60), 50),
        ([(-6, 50, 60), (12, 70, 40)], bought(60), 50),
        ([(-6, 50, -50), (18, 0, 0)], bought(-50), 50),
        ([(-6, 50, 60), (18, 50, 60)], bought(60), 50),
        ([(-6, 0, 100), (8, 50, 50)], bought(30), 50),
        ([(-6, 0, 100), (12, 50, 50)], bought(50), 50),
        ([(12, 110, 0)], bought(60, hour=11), 50),
        ([(12, 110, 0)], bought(60, hour=13), 110),
        ([(12, 60, 40)], bought(60), 0),
        ([(12, 50, 50)], bought(50), 50),
        ([(999, 110, 0)], bought(60), 110),
    ],
    ids=[
        *("after", "half way", "sold out", "an old statement", "a transfer", "a transfer's order"),
        *("first, after", "first, before", "first, all of it", "first, its order", "a replay"),
    ],
)
def test_holdings_stated_before_a_fill_was_given(log, statements, fills, at_close):
    """Each statement has its hour, the shares held, and the order that came of them."""
    for hours, held, ordered in statements:
        account = {"capital": None, "holdings": {"AAA": held}, "orders": {"AAA": ordered}}
        bar = str(DAYS[30].date())
        log.append(OrderSheet(ordered_at=at(hours), bar=bar, model="m", quotes={}, **account))
    give(log, fills)
    assert sheets_at_their_closes(log, PRICES)[-1].holdings == {"AAA": at_close}


@pytest.mark.slow
def test_orders_after_holdings_at_noon_and_their_fills_at_night(monkeypatch):
    def step(hours, n_bars, **account):
        monkeypatch.setattr(clock, "now", lambda: at(hours))
        return LONG.update(PRICES.head(n_bars), **account).orders().holdings

    step(-6, 31, capital=10_000, holdings={"AAA": 10})
    step(12, 31, holdings={"AAA": 70})
    assert step(13, 31, fills=bought(20)) == {"AAA": 70}
    assert step(18, 32, fills=bought(20, 40, 25)) == {"AAA": 95}


def test_an_order_that_overlaps_logged_executions_is_refused(log):
    give(log, bought(60, exec_id="e"))
    with pytest.raises(DataError, match="whole day in the export that has execid"):
        give(log, bought(100, order_id="7"))
    assert give(log, bought(60, 40, exec_id=["e", "f"])) == 100
    assert give(log, bought(100, order_id="7")) == 100
    assert give(log, bought(30, execid="another broker's")) == 130


def test_an_order_is_not_timed_as_its_execution_is(log):
    give(log, bought(60, hour=9, order_id="7"))
    assert give(log, bought(60, 40, hour=10, exec_id=["e", "f"])) == 100


def test_other_executions_that_add_up_alike_are_new(log):
    give(log, bought(100, exec_id="e"))
    assert give(log, bought(50, 50, exec_id=["f", "g"])) == 200


@pytest.mark.parametrize(
    ("text", "time", "fee"),
    [
        ("Symbol,DateTime,Quantity,TradePrice\nAAA,20150218;093001,60,100.2", " 09:30:01", 0),
        ("Date,Symbol,Quantity,Price\n02/19/2015 as of 02/18/2015,AAA,60,100.2", "", 0),
        ("Date,Symbol,Quantity,Average Price\n2015-02-18,AAA,60,-100.2", "", 0),
        ("Date,Symbol,Qty,Price,Fee %,Fee,Net of fees\n2015-02-18,AAA,60,100.2,0.1,6,6018", "", 6),
    ],
    ids=["semicolon", "booked late", "signed price", "not fees"],
)
def test_brokers_ways_of_writing_one_fill(log, tmp_path, text, time, fee):
    (tmp_path / "fills.csv").write_text(text)
    give(log, tmp_path / "fills.csv")
    (fill,) = logged_fills(log)
    assert (fill.time, fill.shares, fill.price, fill.fee) == ("2015-02-18" + time, 60, 100.2, fee)


def test_sides_that_only_the_money_shows_are_asked_for(log):
    table = bought(60, 20, amount=[-6012, 2004])
    with pytest.raises(DataError, match="headed side, with buy or sell"):
        give(log, table)
    assert give(log, table.assign(side=["buy", "sell"])) == 40
    held = pd.DataFrame({"symbol": ["AAA"], "quantity": 5, "Market Value": -500})
    with pytest.raises(DataError, match="long or short"):
        read_holdings(held, ReadOptions())
    assert read_holdings(held.assign(side="short"), ReadOptions()) == {"AAA": -5}


def test_a_fill_in_pence_is_refused_before_its_bar_comes(log):
    with pytest.raises(DataError, match="Check the date, the currency"):
        log_fills(log, read_fills(bought(5, price=10_020), ReadOptions()), PRICES.head(31))


def test_a_contracts_month_may_have_its_own_column():
    held = pd.DataFrame({"symbol": ["ES", "ES", "NQH4"], "position": [2, -1, 1]})
    held["expiry"] = ["202403", "JUN 24", "202403"]
    assert read_holdings(held, ReadOptions()) == {"ES 202403": 2, "ES JUN24": -1, "NQH4": 1}
