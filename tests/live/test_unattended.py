"""What goes wrong when nobody is watching: bad dates, stopped files, and data that grow
or change.
"""

import os
import sys

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.errors import DataError, StudyError, TryAgainError
from quantbag.live.audit import recover
from quantbag.live.deadlines import Hours
from quantbag.live.index import index_entries
from quantbag.live.log import open_log
from quantbag.live.signals import Publication
from quantbag.market import Prices
from quantbag.market.listings import NEW_YORK, listing_for
from quantbag.workspace.registry import Registry
from tests.scheduled import BARS, DAYS, PRICES, STUDY, daily_bars, in_new_york

pytestmark = pytest.mark.slow


def always_long(signals):
    return signals.forecast * 0 + 0.3


LONG = STUDY.replace(positions={"rule": always_long}, refit_every=50)


def dated(bars, last):
    return bars.rename(index={bars.index[-1]: pd.Timestamp(last)})


@pytest.mark.parametrize("typed", ["2042-05-29", DAYS[102]])
def test_a_bar_from_the_future_publishes_nothing(step, workspace, typed):
    step(100)
    with pytest.raises(DataError, match=r"from the future: AAA"):
        step(101, prices=in_new_york(AAA=dated(BARS[:102], typed)), cut=False)
    assert (index_entries(workspace)[0].failed, len(Registry(workspace).runs())) == (True, 1)
    assert step(101).forward.signals["time"].tolist() == list(DAYS[100:102])


def test_tokyos_monday_and_a_finished_weeks_sunday_are_not_the_future(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: pd.Timestamp("2015-06-05 21:00Z"))
    weekly = BARS[:100].set_axis(pd.date_range(end="2015-06-07", periods=100, freq="W"))
    assert STUDY.replace(name="weekly").update(in_new_york(AAA=weekly)).published
    monkeypatch.setattr(clock, "now", lambda: DAYS[100].tz_localize("UTC") - pd.Timedelta(hours=1))
    assert STUDY.update(
        Prices.from_bars({"A.T": BARS[:101]}, listings={"A.T": listing_for("A.T")})
    ).published


def test_a_mistyped_date_in_a_replay_stops_the_steps_until_a_recovery(workspace):
    STUDY.update(in_new_york(AAA=dated(BARS[:101], "2015-06-20")))
    with pytest.raises(DataError, match="quantbag recover"):
        STUDY.update(PRICES.head(102))
    recover(workspace, "study")
    forward = STUDY.update(PRICES.head(102)).forward
    assert forward.signals[["time", "record"]].values.tolist() == [
        [pd.Timestamp("2015-06-20"), 1],
        [DAYS[101], 2],
    ]


def test_a_file_that_has_stopped_growing_is_stale(step, workspace, saves):
    friday = DAYS.get_loc("2015-05-22")  # Monday is a holiday
    stopped = PRICES.head(friday + 1)
    step(friday, prices=stopped, cut=False)
    assert step(friday + 1, prices=stopped, cut=False).published == 0
    (workspace / "reports" / "study" / "report.html").unlink()
    saves.clear()
    with pytest.raises(TryAgainError, match=r"STALE.*2015-05-22"):
        step(friday + 3, prices=stopped, cut=False)
    assert (len(saves), index_entries(workspace)[0].failed) == (1, True)
    assert step(friday + 3).published == 1
    assert not index_entries(workspace)[0].failed


def test_old_days_can_be_replayed_and_a_day_repeated():
    assert [STUDY.update(PRICES.head(n_bars)).published for n_bars in (101, 102)] == [1, 1]
    assert STUDY.replace(end=DAYS[101].date()).update(PRICES).published == 0
    with pytest.raises(TryAgainError, match="STALE"):
        STUDY.update(PRICES.head(102))


def test_a_stale_ticker_gets_no_order_and_one_on_holiday_does(step):
    row = DAYS.get_loc("2015-05-05")  # Children's Day in Tokyo
    bars = {"AAA": BARS, "OLD": daily_bars(row, 1), "A.T": daily_bars(row - 1, 2)}
    listings = {ticker: listing_for(ticker, None if "." in ticker else NEW_YORK) for ticker in bars}
    done = step(row, LONG.replace(fx="none"), Prices.from_bars(bars, listings=listings))
    orders = done.orders(100_000)
    assert (done.to_dict()["stale"], orders.withheld) == ({"OLD": "2015-05-04"}, ["OLD"])
    assert dict(orders.table.set_index("ticker")["shares"] > 0) == {
        "A.T": True,
        "AAA": True,
        "OLD": False,
    }


def test_a_market_that_is_half_refreshed_publishes_nothing_until_it_is_whole(step):
    study = qb.Study(models={"kind": "reversal", "window": 3}, positions={"rule": "quantile"})
    bars = {f"T{number}": daily_bars(101, number) for number in range(40)}
    half = in_new_york(
        **{ticker: own[: 101 if ticker < "T14" else 100] for ticker, own in bars.items()}
    )
    with pytest.raises(TryAgainError, match="Most tickers lack the bar of"):
        step(100, study, half)
    assert step(100, study, in_new_york(**bars)).published == 40
    assert "Only 6 tickers have the last bar, against 40" in " ".join(
        study.run(half, workspace=None).notes
    )


def test_a_funds_decision_waits_for_its_price(yahoo):
    yahoo.add("AAA", BARS)
    yahoo.add("FUNDX", daily_bars(130, 1), kind="MUTUALFUND", posted="20:05")
    study = STUDY.replace(tickers=["AAA", "FUNDX"])
    for moment in (DAYS[100] + pd.Timedelta(hours=21), DAYS[101] + pd.Timedelta(hours=18.5)):
        yahoo.at(moment)
        done = study.update()
    assert (done.published, list(done.stale)) == (1, [])
    yahoo.at(DAYS[101] + pd.Timedelta(hours=23))
    done = study.update()
    assert (done.published, len(done.forward.missed), len(done.forward.late)) == (1, 0, 0)


@pytest.mark.parametrize("role", ["feature", "rule"])
def test_an_exit_in_a_users_function_is_a_failure(workspace, role):
    def quits(_):
        sys.exit()

    study = STUDY.replace(
        **{"features": [quits]} if role == "feature" else {"positions": {"rule": quits}}
    )
    with pytest.raises(StudyError, match=r"quits called sys\.exit\(\)"):
        study.update(PRICES)
    assert index_entries(workspace)[0].failed


def test_a_growing_table_a_new_ticker_and_a_new_python_keep_the_record(step, workspace):
    source = "def sentiment(prices):\n    return TABLE.reindex(prices.index)\n"
    table, later = (
        BARS["volume"].pct_change(),
        {"BBB": daily_bars(130, 1), "CCC": daily_bars(130, 2)},
    )
    (file := workspace.parent / "mine.py").write_text(source)
    for row, optimize in ((100, 0), (101, 2), (102, 0)):
        module = {"__name__": "mine", "TABLE": table[: row + 1]}
        exec(compile(source, file, "exec", optimize=optimize), module)
        if row == 101:  # Another release compiles the same text to other instructions.
            code = module["sentiment"].__code__
            module["sentiment"].__code__ = code.replace(co_code=code.co_code + bytes([9, 0]))
        prices = in_new_york(AAA=BARS, **dict(list(later.items())[: 1 + (row == 102)]))
        forward = step(row, STUDY.replace(features=[module["sentiment"]]), prices).forward
        assert (forward.record, len(forward.missed)) == (1, 0)
        assert row == 102 or Registry(workspace).count_trials() == 1


def test_other_tickers_altogether_start_a_record(step):
    step(100)
    assert step(101, prices=in_new_york(BBB=daily_bars(130, 1))).forward.record == 2


def test_removing_a_tickers_prices_does_not_remove_its_loss(step):
    falls = daily_bars(130, 1)
    falls.loc[DAYS[102] :, ["open", "high", "low", "close"]] *= 0.7
    for row in (100, 101, 102):
        before = step(row, LONG, in_new_york(AAA=BARS, FALLS=falls)).forward
    after = step(103, LONG, PRICES).forward
    assert before.pnl["forward"].iloc[-1] < -0.05
    np.testing.assert_allclose(after.pnl["forward"][:3], before.pnl["forward"], atol=1e-12)
    assert (after.record, after.pnl["forward"].iloc[-1] < -0.05) == (1, True)
    assert "FALLS" in after.notes[0]


def test_the_forward_test_finds_foresight_only_once_it_is_published(step, workspace):
    sides = np.where(np.arange(len(BARS)) % 2, -1.0, 1.0)
    close = 100 * np.cumprod(
        1 + np.roll(sides, 1) * np.random.default_rng(0).uniform(0.005, 0.02, len(BARS))
    )
    prices = in_new_york(
        AAA=pd.DataFrame({"open": np.roll(close, 1) * 1.00001, "close": close}, DAYS)
    )
    knows = qb.Formula(lambda prices: prices.close.mul(0).add(sides[: len(prices)], axis=0))
    study = qb.Study(
        models={"knows": knows}, vouch=["knows"], costs={"trade_bps": 0, "spread_bps": 0}
    )
    first = step(60, study, prices).forward
    assert (first.test.edge, first.standing["p"].item()) == ([], 1)
    log = open_log(workspace, "study")
    for row in range(61, 104):  # as the steps of these days would, without their cost
        evening = DAYS[row].tz_localize("UTC") + pd.Timedelta(hours=23)
        signal = (
            str(DAYS[row].date()),
            "AAA",
            "knows",
            sides[row],
            sides[row],
            evening + pd.Timedelta(hours=9),
            False,
        )
        log.append(
            Publication(
                identity=log.entries[0].identity,
                published_at=evening,
                opening=None,
                signals=[signal],
            )
        )
    done = step(104, study, prices)
    assert done.to_dict()["forward"]["test"]["edge"] == ["knows"]
    assert done.forward.pnl["p"].is_monotonic_decreasing


def test_a_report_on_another_drive(workspace, tmp_path, monkeypatch):
    def on_windows(path, start, relpath=os.path.relpath):
        if ("drive D" in str(path)) != ("drive D" in str(start)):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", on_windows)
    done = STUDY.update(PRICES, out=tmp_path / "drive D")
    assert [entry.link for entry in index_entries(workspace)] == [done.report.as_uri()]
    assert f'href="{done.report.as_uri()}"' in (workspace / "reports" / "index.html").read_text()


def test_a_ticker_with_two_bars_keeps_the_markets_week():
    prices = in_new_york(AAA=BARS[:101], NEW=BARS[99:101])
    assert Hours(prices, "NEW").next_open(DAYS[100]) == Hours(prices, "AAA").next_open(DAYS[100])
