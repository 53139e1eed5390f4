"""Each fill counts once, whatever else has told of it."""

import pandas as pd
import pytest

from quantbag import clock
from quantbag.errors import DataError
from quantbag.live.broker_files import read_fills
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
