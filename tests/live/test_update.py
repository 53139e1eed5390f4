import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.errors import DataError, StudyError, TryAgainError
from quantbag.live.deadlines import Hours
from quantbag.live.index import index_entries
from quantbag.market import Listing, Prices
from quantbag.market.listings import NEW_YORK, listing_for
from quantbag.storage import job_lock, locked
from quantbag.workspace.registry import Registry
from tests.scheduled import BARS, DAYS, PRICES, SMALL, STUDY, daily_bars, in_new_york, live_through

pytestmark = pytest.mark.slow

FREE = qb.Costs(trade_bps=0, borrow_bps=0, financing_bps=0)


def flip(signals):
    """Long on even rows of the prices and short on odd ones."""
    sides = np.where(DAYS.get_indexer(signals.forecast.index) % 2, -1.0, 1.0)
    return signals.forecast.mul(0).add(sides, axis=0)


FLIPPING = STUDY.replace(positions={"rule": flip}, costs=FREE)


def test_daily_updates_end_as_one_run_does(yahoo, workspace):
    _, computed, in_one_run = live_through(yahoo, workspace, 16)
    assert computed == in_one_run


def test_stale_prices_fail_and_publish_nothing(yahoo, workspace):
    study = STUDY.replace(tickers="AAA")
    yahoo.add("AAA", BARS)
    yahoo.evening(DAYS[100])
    study.update()
    yahoo.freeze()
    yahoo.evening(DAYS[101])
    with pytest.raises(TryAgainError, match="STALE"):
        study.update()
    (entry,) = index_entries(workspace)
    assert entry.failed
    assert (entry.last_bar, entry.link) == (str(DAYS[100].date()), "study/report.html")
    yahoo.thaw()
    yahoo.at(DAYS[102] + pd.Timedelta(hours=11))
    forward = study.update().forward
    assert forward.signals["late"].tolist() == [False, True]
    assert not index_entries(workspace)[0].failed


@pytest.mark.parametrize("rebalance_every", [1, 2])
def test_forward_pnl_is_that_of_the_signals_when_all_are_on_time(step, rebalance_every):
    ragged = {
        "HALTS": daily_bars(130, 1).drop(DAYS[102]),
        "ENDS": daily_bars(80, 2),
        "NEW": BARS[103:],
    }
    prices = in_new_york(AAA=BARS, **ragged)
    for row in range(100, 104):
        done = step(
            row,
            STUDY.replace(refit_every=30, positions={"rebalance_every": rebalance_every}),
            prices,
        )
    assert (len(done.forward.missed), len(done.forward.late), len(done.forward.revisions)) == (
        0,
        0,
        0,
    )
    weights = done.result.weights.pivot(index="time", columns="ticker", values="weight").loc[
        DAYS[100] :
    ]
    equity = qb.simulate(prices.head(104), weights).equity
    np.testing.assert_allclose(done.forward.pnl["forward"], equity / 100_000 - 1)
    low, high = done.forward.pnl[["low", "high"]].to_numpy().T
    assert low[0] == high[0] == 0
    assert (low[1:] < high[1:]).all()


def test_a_missed_day_holds_and_is_not_filled_in(step):
    step(100, FLIPPING)
    forward = step(102, FLIPPING).forward
    assert forward.signals["time"].tolist() == [DAYS[100], DAYS[102]]
    assert list(forward.missed) == [DAYS[101]]
    long_all_through = (BARS["close"].iloc[102] - BARS["open"].iloc[101]) / BARS["close"].iloc[100]
    assert forward.standing.loc["forest", "forward"] == pytest.approx(long_all_through)


def test_a_late_signal_gets_the_first_fill_after_it_was_published(step):
    assert step(100, FLIPPING, hours=24 + 9.6).signals["late"].all()
    forward = step(102, FLIPPING).forward
    assert list(forward.late) == [DAYS[100]]
    from_the_open_after = (BARS["close"].iloc[102] - BARS["open"].iloc[102]) / BARS["close"].iloc[
        101
    ]
    np.testing.assert_allclose(forward.pnl["forward"], [0, 0, from_the_open_after])


def test_replaying_the_past_earns_nothing(step):
    for row in range(100, 103):
        forward = step(row, FLIPPING, hours=1000).forward
    assert len(forward.late) == 3
    assert not forward.pnl["forward"].any()


def test_a_same_close_signal_is_always_late_and_fills_a_close_later(step):
    study = FLIPPING.replace(fill="same_close")
    assert step(100, study).signals["late"].all()
    close = BARS["close"].iloc
    np.testing.assert_allclose(
        step(102, study).forward.pnl["forward"], [0, 0, (close[102] - close[101]) / close[100]]
    )


def test_a_revision_is_shown_and_changes_no_signal(step):
    def follow_the_forecast(signals):
        return signals.forecast * 100

    study = STUDY.replace(positions={"rule": follow_the_forecast})
    before = step(100, study).forward.signals
    revised = BARS.copy()
    revised.loc[DAYS[40] :, ["open", "high", "low", "close"]] *= 1.1
    again = step(100, study, in_new_york(AAA=revised))
    assert again.published == 0
    pd.testing.assert_frame_equal(again.signals, before)
    (revision,) = again.forward.revisions.itertuples()
    assert revision.weight == before["weight"][0]
    assert revision.revised_weight == again.result.weights["weight"].iloc[-1] != revision.weight


def test_an_edited_feature_starts_a_record_and_the_old_one_stays(step):
    def with_feature(body):
        return STUDY.replace(features=[eval(f"lambda prices: {body}", {"__name__": "mine"})])

    old = step(100, with_feature("prices.close.pct_change(2)")).forward
    new = step(101, with_feature("prices.close.pct_change(3)")).forward
    assert (new.record, new.first_bar, len(new.missed)) == (2, DAYS[101], 0)
    pd.testing.assert_frame_equal(new.signals[:1], old.signals)
    back = step(102, with_feature("prices.close.pct_change(2)").replace(cash=5, jobs=2)).forward
    assert back.signals["record"].tolist() == [1, 2, 1]
    assert (back.first_bar, list(back.missed)) == (old.first_bar, [DAYS[101]])


def test_the_verdict_stays_as_it_was(step, workspace):
    study, bars = STUDY.replace(refit_every=200), daily_bars(330)
    first = study.update(in_new_york(AAA=bars[:305]))
    later = study.update(in_new_york(AAA=bars))
    assert (
        first.result.verdict
        == later.result.verdict
        == index_entries(workspace)[0].verdict
        == "too_short"
    )
    assert later.to_dict()["sentence"] == later.report.read_text() == first.result.evidence.sentence
    assert later.result.summary["alpha_p_adjusted"].equals(first.result.summary["alpha_p_adjusted"])
    assert study.run(in_new_york(AAA=bars)).verdict == "no_edge"


def test_older_prices_are_refused(step, workspace):
    step(100)
    step(102)
    runs = len(Registry(workspace).runs())
    for study in (STUDY, STUDY.replace(seed=1)):
        with pytest.raises(DataError, match="Nothing can be published in the past"):
            step(101, study)
    assert len(Registry(workspace).runs()) == runs


def test_nothing_new_changes_nothing_but_repairs_the_report(step, saves, workspace):
    step(101)
    done = step(102)
    again = step(102, hours=40)
    assert (again.published, len(saves), len(Registry(workspace).runs())) == (0, 2, 2)
    pd.testing.assert_frame_equal(again.forward.signals, done.forward.signals)
    done.report.unlink()
    assert step(102).report.exists()


def test_rows_between_rebalances_hold(step):
    study = FLIPPING.replace(positions={"rule": flip, "rebalance_every": 5})
    bought = step(100, study).orders(10_000).table["shares"].item()
    assert bought > 0
    between = step(101, study)
    assert between.to_dict()["signals"][0]["weight"] is None
    assert between.orders(10_000, {"AAA": bought}).table["shares"].item() == 0
    assert between.orders(10_000, {"AAA": 7}).table["shares"].item() == pytest.approx(
        bought - 7, abs=2
    )


def test_each_market_publishes_its_own_newest_bar(step, caplog):
    listings = {"AAA": listing_for("AAA", NEW_YORK), "7203.T": listing_for("7203.T")}
    study = STUDY.replace(positions={"max_gross": 1}, fx="none")

    def at_tokyos_evening(row):
        bars = {"AAA": BARS[:row], "7203.T": daily_bars(130, 1)[: row + 1]}
        return step(row, study, Prices.from_bars(bars, listings=listings), hours=5)

    at_tokyos_evening(101)
    done = at_tokyos_evening(102)
    assert dict(done.signals[["ticker", "time"]].values) == {"AAA": DAYS[101], "7203.T": DAYS[102]}
    assert not caplog.text
    assert (len(done.forward.missed), len(done.forward.late), len(done.forward.revisions)) == (
        0,
        0,
        0,
    )


def test_intraday_bars_keep_their_zone(step, monkeypatch):
    times = pd.DatetimeIndex(
        [day + pd.Timedelta(hours=9.5 + n) for day in DAYS[40:60] for n in range(6)], tz=NEW_YORK
    )
    monkeypatch.setattr(clock, "now", lambda: times[101].tz_convert("UTC") + pd.Timedelta(hours=2))
    for n_bars in (101, 102):
        forward = STUDY.update(in_new_york(AAA=BARS[:n_bars].set_axis(times[:n_bars]))).forward
    assert forward.signals[["time", "late"]].values.tolist() == [
        [times[100], True],
        [times[101], False],
    ]


@pytest.mark.parametrize(
    ("first_hour", "fill", "last_bar", "minutes_after", "late"),
    [
        (10, "next_open", "13:00", 1, True),  # stamped by their ends, so the next bar is under way
        (10, "next_close", "13:00", 1, False),
        (9.5, "next_close", "14:30", 85, False),
        (9.5, "next_close", "14:30", 95, True),  # the last bar is half an hour long
    ],
)
@pytest.mark.parametrize("first_day", [0, 60], ids=["winter", "summer"])
def test_when_an_hourly_signal_is_late(
    monkeypatch, first_day, first_hour, fill, last_bar, minutes_after, late
):
    hours = [
        day + pd.Timedelta(hours=first_hour + n) for day in DAYS[first_day:][:12] for n in range(7)
    ]
    times = pd.DatetimeIndex(hours, tz=NEW_YORK)
    times = times[: times.indexer_at_time(last_bar)[-1] + 1]
    monkeypatch.setattr(
        clock, "now", lambda: times[-1].tz_convert("UTC") + pd.Timedelta(minutes=minutes_after)
    )
    done = STUDY.replace(fill=fill).update(in_new_york(AAA=BARS[: len(times)].set_axis(times)))
    assert done.signals["late"].tolist() == [late]


def test_a_file_that_lags_is_named_and_its_decision_is_missed(step, caplog):
    other = daily_bars(130, 1)
    step(101, FLIPPING.replace(name="own rule"), in_new_york(AAA=BARS, BBB=other[:100]))
    step(101, STUDY, in_new_york(AAA=BARS, BBB=other[:101]))
    assert re.findall(r"prices of (.*) end early", caplog.text) == [
        "BBB (2015-05-27)",
        "BBB (2015-05-28)",
    ]
    caplog.clear()
    caught_up = step(101, STUDY, in_new_york(AAA=BARS, BBB=other))
    assert (caught_up.published, list(caught_up.forward.missed), caplog.text) == (
        0,
        [DAYS[101]],
        "",
    )


def test_targets_printed_again_after_their_fill_say_so(step, caplog):
    step(100)
    step(100, hours=24 + 9)
    assert not caplog.text
    assert not step(100, hours=24 + 10).signals["late"].any()
    assert "the fill time of its signal has passed" in caplog.text


def test_a_holdout_needs_a_date(step):
    settings = {key: value for key, value in SMALL.items() if key != "refit_every"}
    with pytest.raises(StudyError, match="Give the date"):
        step(100, qb.Study(**settings, holdout=0.3))
    dated = qb.Study(**settings, holdout=DAYS[70].date())
    step(100, dated)
    later = step(101, dated)
    assert (later.forward.record, later.result.fits.computed) == (1, 0)


def test_a_busy_study_is_left_alone(step, workspace):
    with locked(job_lock(workspace, "the update of study"), "testing"):
        with pytest.raises(TryAgainError, match="busy"):
            step(100)
        assert step(100, STUDY.replace(name="other")).published
    assert [entry.name for entry in index_entries(workspace)] == ["other"]


def test_a_corrupt_fit_is_made_again(step, workspace):
    n_fits = step(100).result.fits.computed
    with closing(sqlite3.connect(workspace / "data" / "fits.sqlite")) as db, db:
        db.execute("UPDATE fits SET arrays = randomblob(length(arrays))")
    done = step(101)
    assert (done.result.fits.computed, len(done.forward.signals), len(done.forward.revisions)) == (
        n_fits,
        2,
        0,
    )


def test_the_index_has_every_report_and_every_failure(workspace, tmp_path):
    STUDY.replace(name="elsewhere").update(PRICES, out=tmp_path / "a #b%")
    STUDY.replace(name="script").run(PRICES).save(workspace / "reports" / "deep" / "er")
    (workspace / "reports" / "summary.json").write_text("[1]")
    with pytest.raises(StudyError):
        STUDY.replace(name="broken").update(PRICES.head(30))
    assert [(entry.name, entry.failed, entry.link) for entry in index_entries(workspace)] == [
        ("broken", True, None),
        ("elsewhere", False, "../../a%20%23b%25/report.html"),
        ("script", False, "deep/er/report.html"),
    ]


@pytest.mark.parametrize(
    ("listing", "freq", "bar", "opens_utc"),
    [
        (
            listing_for("A", NEW_YORK),
            "B",
            "2024-03-08",
            "2024-03-11 13:30",
        ),  # a weekend, and summer time
        (listing_for("A", NEW_YORK), "B", "2024-12-24", "2024-12-26 14:30"),
        (listing_for("A.L"), "B", "2024-07-01", "2024-07-02 07:00"),
        (listing_for("A.AX"), "B", "2024-01-09", "2024-01-09 23:00"),
        (listing_for("A", NEW_YORK), "B", "2025-01-08", "2025-01-10 14:30"),  # a day of mourning
        (listing_for("A.SS"), "B", "2025-01-27", "2025-02-05 01:30"),  # Chinese New Year
        (
            listing_for("A", "Europe/Berlin"),
            "B",
            "2024-12-23",
            "2024-12-24 07:00",
        ),  # it traded on German holidays
        (
            listing_for("A", "Africa/Casablanca"),
            "B",
            "2025-01-08",
            "2025-01-09 07:00",
        ),  # no calendar
        (Listing(), "B", "2024-01-12", "2024-01-15 00:00"),
        (listing_for("BTC-USD"), "D", "2024-01-12", "2024-01-13 00:00"),
        (listing_for("A", NEW_YORK), "W-MON", "2024-01-22", "2024-01-29 14:30"),
        (listing_for("A", NEW_YORK), "W-FRI", "2024-01-26", "2024-01-29 14:30"),
        (listing_for("A", NEW_YORK), "MS", "2024-01-01", "2024-02-01 14:30"),
        (Listing(), "h", "2024-01-10 12:00", "2024-01-09 23:00"),  # in the earliest zone
    ],
)
def test_when_the_next_bar_of_a_file_opens(listing, freq, bar, opens_utc):
    times = pd.date_range(end=bar, periods=2 * len(BARS), freq=freq)
    ticker = {"Asia/Shanghai": "A.SS", "Europe/London": "A.L", "Australia/Sydney": "A.AX"}.get(
        listing.timezone, "A"
    )
    prices = replace(
        Prices.from_bars({ticker: daily_bars(260).set_axis(times)}), listings={ticker: listing}
    )
    assert Hours(prices, ticker).next_open(times[-1]) == pd.Timestamp(opens_utc, tz="UTC")
