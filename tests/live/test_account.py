"""A real account beside the paper record."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.errors import DataError
from quantbag.live.audit import audit
from quantbag.live.fills import logged_fills
from quantbag.live.log import open_log
from tests.broker import FIRST_NIGHT, MONTHLY, Market, follow_account
from tests.scheduled import DAYS, NEW_YORK, in_new_york

pytestmark = pytest.mark.slow

LONG = qb.Study(
    models={"long": qb.Formula(lambda prices: prices.close * 0 + 1)},
    costs={"trade_bps": 5, "spread_bps": 0, "max_participation": None, "financing_bps": 0},
    cash=10_000,
)
ROWS = [(99.9, 100.5, 99.5, 100.0)] * 31 + [(100.1, 103, 99, 102), (103, 106, 102, 105)]
PRICES = in_new_york(AAA=pd.DataFrame(ROWS, DAYS[:33], ["open", "high", "low", "close"]))


def fills(*rows, columns=("date", "ticker", "shares", "price", "fee")):
    return pd.DataFrame([(DAYS[row], *rest) for row, *rest in rows], columns=list(columns))


@pytest.fixture
def night(monkeypatch):
    def night(row, study=LONG, prices=PRICES, **account):
        now = (DAYS[row] + pd.Timedelta(hours=18)).tz_localize(NEW_YORK).tz_convert("UTC")
        monkeypatch.setattr(clock, "now", lambda: now)
        return study.update(prices.head(row + 1), **account)

    return night


@pytest.mark.parametrize("restated", [False, True], ids=["as quoted", "restated after the split"])
def test_an_account_stays_in_the_band_and_reconciles_to_the_cent(monkeypatch, workspace, restated):
    step, seen = follow_account(monkeypatch, workspace, 11, restated=restated)
    assert min(seen["missed nights"], seen["orders cut short"]) >= 2
    assert step.account.costs_are_higher


def test_a_monthly_strategy_begun_in_mid_month_buys_the_models_book(night):
    prices = Market(60, 10, 20).prices(59, restated=False)
    step = night(FIRST_NIGHT, MONTHLY, prices)
    held = step.result.books["rotation"].positions.iloc[-1]
    sides = held[held != 0].map(lambda shares: "buy" if shares > 0 else "sell")
    sheet = step.orders(1e6, {}).sheet
    assert step.signals["weight"].isna().all()
    assert dict(sheet[["ticker", "side"]].values) == sides.to_dict()
    assert sheet["reason"].str.match(r"Opens a .* the model's book holds").all()
    assert night(FIRST_NIGHT + 1, MONTHLY, prices).orders().sheet.empty


def test_the_gap_worked_on_paper(night):
    """Of 100 shares ordered, 60 fill at 100.30 where the paper record has 100.10."""
    assert night(30, capital=10_000).orders().sheet[["date", "quantity"]].values.tolist() == [
        [str(DAYS[31].date()), 100]
    ]
    step = night(31, fills=fills((31, "aaa", 60, 100.3, 2)))
    account = step.account
    assert account.values["account"].tolist() == pytest.approx([10_000, 10_100])
    gap = account.gap
    assert gap[["slippage", "fees", "orders not carried out"]].tolist() == pytest.approx(
        [-12, -2, -76]
    )
    assert gap["assumed costs"] == pytest.approx(5, abs=0.02)
    assert abs(gap["other differences of holdings"]) < 0.5  # The paper record holds fractions.
    assert account.unfilled[["ordered", "filled"]].values.tolist() == [[100, 60]]
    assert (account.real_cost_bps, account.assumed_cost_bps) == pytest.approx((14 / 0.6006, 5))
    assert "Real costs are above the backtest's: 23.3 bp" in account.sentence
    assert step.orders().sheet[["side", "quantity"]].values.tolist() == [["buy", 39]]


def test_cheap_fills_raise_no_alarm_and_missing_ones_do(night, caplog):
    night(30, capital=10_000)
    night(31, fills=[])
    assert "orders in AAA have no fill" in caplog.text
    step = night(31, fills=fills((31, "AAA", 100, 100.1, 0)))
    assert (step.account.costs_are_higher, len(step.account.unfilled)) == (False, 0)
    assert step.orders().sheet.empty


def test_stated_holdings_and_capital_overrule_the_fills_from_then_on(night, caplog):
    night(30, capital=20_000, holdings={"AAA": 50})
    step = night(31, fills=fills((31, "AAA", 150, 100.1, 0)), holdings={"AAA": 190}, capital=40_000)
    assert "not what the fills add up to" in caplog.text
    assert step.account.values["account"].iloc[-1] == pytest.approx(20_000 + 50 * 2 + 150 * 1.9)
    orders = night(32).orders()
    assert (orders.table["held"].item(), orders.capital) == (190, pytest.approx(40_600))


def test_a_fill_counts_once_however_often_it_is_given(night, workspace):
    def logged():
        return [(fill.shares, fill.price) for fill in logged_fills(open_log(workspace, "study"))]

    twice = [(31, "AAA", 50, 100.2, 1)] * 2
    night(31, fills=fills(*twice))
    files = audit(workspace)[0].files
    night(31, fills=fills(*twice))
    night(31, fills=fills(twice[0]))
    assert (audit(workspace)[0].files, logged()) == (files, [(50, 100.2)] * 2)
    night(32, fills=[fills(*twice, (32, "AAA", -5, 103, 1)), fills((32, "AAA", -5, 103, 1))])
    assert logged() == [(50, 100.2), (50, 100.2), (-5, 103)]

    for wrong, words in [
        ((32, "AAA", -5, 104, 1), "the log has -5 AAA"),
        ((32, "AAA", 7, 10_300, 1), "its close of .* is 105"),
        ((40, "AAA", 7, 103, 1), "in the future"),
    ]:
        with pytest.raises(DataError, match=words):
            night(32, fills=fills((32, "AAA", 1, 103, 0), wrong))
    with_id = ("date", "ticker", "shares", "price", "trade id")
    for price in (103.5, 103.6):
        night(32, fills=fills((32, "AAA", 9, price, "x"), columns=with_id))
    assert logged()[3:] == [(9, 103.6)]


ONE = [(31, "AAA", 100, 100.2, 0)]
TWO = [(31, "AAA", 75, 100.1, 0), (31, "AAA", 25, 100.5, 0)]
PART = fills((31, "AAA", 60, 100.3, 0))


@pytest.mark.parametrize(
    "files",
    [
        [PART.assign(exec_id="e"), fills(*ONE).assign(exec_id="e"), PART.assign(exec_id="e")],
        [part.assign(id="7", filled=part["shares"], shares=100) for part in (PART, fills(*ONE))],
        [fills(*ONE, *ONE).assign(exec_id="e")],
        [fills(*TWO), fills(*ONE)],
        [fills(*ONE), fills(*TWO)],
        [fills(row).assign(order_id="7") for row in TWO],
        [fills(*ONE).assign(order_id="7"), fills(*ONE).assign(exec_id="e")],
        [fills(*TWO).assign(exec_id=["e", "f"]), fills(*ONE).assign(order_id="7")],
    ],
    ids=[
        *("corrected", "order grows", "pasted twice", "added up", "split up", "one order's parts"),
        *("order, then execution", "executions, then order"),
    ],
)
def test_the_same_trade_in_another_export_counts_once(night, files):
    night(30, capital=10_000)
    for given in files:
        account = night(31, fills=given).account
    assert account.fills["shares"].sum() == 100
    assert account.values["account"].iloc[-1] == pytest.approx(10_000 + 100 * (102 - 100.2))


def test_fills_that_no_bar_covers_yet_count_once(night):
    """The prices are a day behind the broker."""
    behind = PRICES.head(31)
    night(30, capital=10_000, holdings={"AAA": 0})
    assert night(31, prices=behind, fills=PART).orders().holdings == {"AAA": 60}
    assert night(31, prices=behind, holdings={"AAA": 60}).orders().holdings == {"AAA": 60}
    assert night(31).orders().holdings == {"AAA": 60}


def write_version_3(night, root):
    """How tests/fixtures/signals-v3 was made."""
    night(30, capital=10_000, workspace=root)
    night(31, fills=fills((31, "AAA", 60, 100.3, 2)), workspace=root)


def test_a_version_3_log_goes_on_with_its_record_and_its_account(night, workspace):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "signals-v3", workspace)
    step = night(32)
    assert (step.forward.record, len(step.forward.signals)) == (1, 3)
    assert step.account.values["account"].tolist() == pytest.approx([10_000, 10_100, 10_280])
    assert step.account.unfilled["ordered"].tolist() == [100, 39]


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_loses_no_fill_and_doubles_none(night, tmp_path, monkeypatch):
    """Every stored file appears by a rename. benchmarks/kills.py sends real signals."""
    given = fills((31, "AAA", 60, 100.3, 2))
    renames = 0

    def dying_replace(source, target, replace=os.replace):
        nonlocal renames
        renames += 1
        if renames == fatal:
            raise Killed
        replace(source, target)

    night(30, capital=10_000, workspace=tmp_path / "start")
    for fatal in range(1, 100):
        root = shutil.copytree(tmp_path / "start", tmp_path / str(fatal))
        renames = 0
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying_replace)
            try:
                night(31, fills=given, workspace=root)
            except Killed:
                assert not audit(root)[0].faults
            else:
                break
        step = night(31, fills=given, workspace=root)
        assert step.account.fills["shares"].tolist() == [60]
        assert (len(step.forward.signals), step.orders().sheet["quantity"].item()) == (2, 39)
    assert fatal > 6
