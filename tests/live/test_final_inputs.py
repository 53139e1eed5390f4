"""Nothing is published from a bar that is under way or from data that have stopped."""

import os

import exchange_calendars
import pandas as pd
import pytest

import quantbag as qb
from quantbag import clock
from quantbag.errors import TryAgainError
from quantbag.live.deadlines import Hours
from quantbag.live.inputs import refuse_stopped_inputs
from quantbag.market import exchanges
from quantbag.market.listings import listing_for
from quantbag.study.market_data import find_market_data
from tests.scheduled import BARS, DAYS, NEW_YORK, PRICES, daily_bars, in_new_york

REVERSAL = qb.Study(models={"r": {"kind": "reversal", "window": 1}})


@pytest.fixture
def at(monkeypatch):
    return lambda moment: monkeypatch.setattr(clock, "now", lambda: pd.Timestamp(moment, tz="UTC"))


def closes_ending(change):
    closes = BARS["close"][:101].rename("AAA").copy()
    closes.iloc[-1] = closes.iloc[-2] * change
    return closes


@pytest.mark.slow
@pytest.mark.parametrize("timezone", [NEW_YORK, None])
def test_an_unfinished_bar_waits_for_the_close(at, caplog, timezone):
    at("2015-05-28 15:00")
    early = REVERSAL.update(qb.load_prices(closes_ending(1.02), timezone=timezone))
    assert early.signals["time"].tolist() == [DAYS[99]]
    assert "AAA (2015-05-28) is unfinished" in caplog.text
    at("2015-05-28 22:30")
    final = REVERSAL.update(qb.load_prices(closes_ending(0.98), timezone=timezone))
    assert final.signals[["time", "weight"]].values.tolist() == [[DAYS[100], 1]]


@pytest.mark.slow
def test_a_file_written_before_the_close_is_unfinished_after_it_too(at, tmp_path):
    closes_ending(1.02).to_csv(tmp_path / "AAA.csv")
    study = REVERSAL.replace(prices=tmp_path / "AAA.csv", read={"timezone": NEW_YORK})
    at("2015-05-28 22:30")
    for written, bar in (("15:00", DAYS[99]), ("21:00", DAYS[100])):
        os.utime(tmp_path / "AAA.csv", (0, pd.Timestamp(f"2015-05-28 {written}Z").timestamp()))
        assert study.update().signals["time"].tolist() == [bar]


def test_each_tickers_file_is_judged_by_its_own_time(at, tmp_path):
    for ticker, written in (("AAA", "15:00"), ("BBB", "21:00")):
        path = tmp_path / "prices" / f"{ticker}.csv"
        path.parent.mkdir(exist_ok=True)
        closes_ending(1.02).rename("close").to_csv(path)
        os.utime(path, (0, pd.Timestamp(f"2015-05-28 {written}Z").timestamp()))
    at("2015-05-28 22:30")
    step = REVERSAL.replace(prices=path.parent, read={"timezone": NEW_YORK}).update()
    assert step.stale.to_dict() == {"AAA": DAYS[99]}


def test_one_outage_does_not_excuse_the_next(at):
    table = pd.Series(1.0, DAYS[:120].delete(range(20, 30)), name="x")
    at(f"{DAYS[129].date()} 22:30")
    with pytest.raises(TryAgainError, match="no new row"):
        REVERSAL.replace(tables=[qb.Table(table, lag=0)]).update(PRICES)


@pytest.mark.parametrize(
    ("ticker", "freq", "bar", "final_utc"),
    [
        ("A", "B", "2024-11-29", "2024-11-29 18:00"),  # a half-day
        ("A.T", "B", "2024-07-01", "2024-07-01 06:00"),
        ("BTC-USD", "D", "2024-01-13", "2024-01-14 00:00"),
        ("A", "W-MON", "2024-03-25", "2024-03-28 20:00"),  # before Good Friday
        ("A", "W-WED", "2024-03-20", "2024-03-20 20:00"),
        ("A", "MS", "2024-06-01", "2024-06-28 20:00"),
    ],
)
def test_when_a_bar_is_final(ticker, freq, bar, final_utc):
    times = pd.date_range(end=bar, periods=len(BARS), freq=freq)
    listing = listing_for(ticker, NEW_YORK if ticker == "A" else None)
    prices = qb.Prices.from_bars({ticker: BARS.set_axis(times)}, listings={ticker: listing})
    assert Hours(prices, ticker).span(times[-1])[1] == pd.Timestamp(final_utc, tz="UTC")


def test_an_hourly_bar_that_has_only_begun_is_left_out(at):
    hours = [day + pd.Timedelta(hours=9.5 + n) for day in DAYS[:10] for n in range(7)]
    times = pd.DatetimeIndex(hours[:-3], tz=NEW_YORK)
    at(times[-1].tz_convert(None) + pd.Timedelta(minutes=20))
    done = REVERSAL.update(qb.load_prices(BARS[: len(times)].set_axis(times)))
    assert done.signals["time"].tolist() == [times[-2]]


SIGNAL = BARS["volume"].pct_change().rename("AAA").to_frame() / 1000
INPUTS = {
    "table": lambda data: {"tables": [qb.Table(data, lag=0, name="vendor")]},
    "rate": lambda data: {"costs": {"risk_free": data["AAA"].abs().rename("rate")}},
    "forecasts": lambda data: {"models": {"reversal": {}, "vendor": qb.Forecasts(data)}},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", INPUTS)
def test_an_input_that_has_stopped_growing_publishes_nothing(step, kind):
    assert step(100, REVERSAL.replace(**INPUTS[kind](SIGNAL[:100]))).published
    with pytest.raises(TryAgainError, match=r"STALE DATA.*no new row since 2015-05-27"):
        step(115, REVERSAL.replace(**INPUTS[kind](SIGNAL[:100])))
    forward = step(115, REVERSAL.replace(**INPUTS[kind](SIGNAL))).forward
    assert (forward.record, set(forward.signals["time"])) == (1, {DAYS[100], DAYS[115]})


def test_a_slow_table_and_one_said_to_last_are_not_stale(step):
    weekly = qb.Table(SIGNAL[:100:5], lag=0, name="weekly")
    lasting = qb.Table(SIGNAL[:50], lag=0, name="lasting", max_age="1 year")
    assert step(100, REVERSAL.replace(tables=[weekly, lasting]), PRICES).published


@pytest.mark.slow
def test_a_calendar_that_has_run_out_is_named_and_not_trusted(at, monkeypatch):
    """Shanghai is shut on 1 January 2027, which its calendar may not know."""
    listed = exchanges._listed_sessions
    monkeypatch.setattr(
        exchanges, "_listed_sessions", lambda zone, year: listed(zone, year) if year < 2027 else {}
    )
    monkeypatch.setattr(exchanges, "has_run_out", exchanges.has_run_out.__wrapped__)
    days = pd.DatetimeIndex(sorted(exchanges.sessions("Asia/Shanghai", 2026)))
    prices = qb.load_prices(daily_bars(len(days))["close"].set_axis(days).rename("600000.SS"))
    at("2026-12-31 12:00")
    assert (
        "holidays of 2027 are not known for Asia/Shanghai"
        in REVERSAL.update(prices).forward.notes[0]
    )
    at("2027-01-03 12:00")
    assert REVERSAL.update(prices).published == 0
    at("2027-01-20 12:00")
    with pytest.raises(TryAgainError, match="STALE"):
        REVERSAL.update(prices)


def test_a_calendar_that_goes_on_without_its_holidays_has_run_out():
    assert exchanges.has_run_out("Asia/Jakarta", 2039)
    assert not exchanges.sessions("Asia/Jakarta", 2039)
    # Only later releases of the library know that year's decreed holidays, such as Eid.
    lacks_eid = exchange_calendars.get_calendar("XIDX", "2026-01-01", "2026-12-31").is_session(
        "2026-03-23"
    )
    assert exchanges.has_run_out("Asia/Jakarta", 2026) == lacks_eid
    assert not exchanges.has_run_out(NEW_YORK, 2027)


def stale_members(universe):
    prices = in_new_york(AAA=BARS, BBB=BARS)
    spec = REVERSAL.replace(universe=universe)
    try:
        refuse_stopped_inputs(spec, find_market_data(spec, prices, None))
    except TryAgainError as error:
        return str(error)
    return ""


def test_members_have_stopped_only_if_they_used_to_come_evenly():
    def lists(days):
        return pd.DataFrame({"date": days, "ticker": "AAA,BBB"})

    assert "universe has had no new row since 2015-05-21" in stale_members(lists(DAYS[1:100:5]))
    assert stale_members(pd.DataFrame(True, DAYS[:100], ["AAA", "BBB"]))
    assert not stale_members(lists(DAYS[1:125:5]))
    assert not stale_members(lists(DAYS[[1, 3, 20, 26, 27]]))


def test_spells_that_all_end_with_their_export_sell_nothing():
    spells = pd.DataFrame({"ticker": ["AAA", "BBB"], "start": DAYS[0], "end": DAYS[-2]})
    assert "leave the end of each present member empty" in stale_members(spells)
    assert not stale_members(spells.assign(end=[DAYS[-2], None]))
