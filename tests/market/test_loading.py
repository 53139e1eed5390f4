import datetime as dt
import json
import tomllib

import pandas as pd
import pytest

from quantbag.errors import DataError
from quantbag.market import ReadOptions, inspect_prices, load_prices, sample_prices
from quantbag.market.checks.decisions import Decisions
from quantbag.market.listings import listing_for
from tests.market.files import assert_same_bars, daily, dates, load_text, quotes

BARS = quotes()
NEW_YORK = "America/New_York"


def test_the_sample_is_archs_nasdaq():
    prices = sample_prices()
    close = prices.close["NASDAQ"]
    assert (len(prices), dates(prices)[0], dates(prices)[-1], prices.notes) == (
        5031,
        "1999-01-04",
        "2018-12-31",
        (),
    )
    assert close["2000-03-10"] == pytest.approx(5048.62, abs=0.005)


def test_a_folder_passes_over_what_is_not_prices(tmp_path):
    for name in ("A.csv", "deep/B.txt", ".git/C.csv", "._A.csv", "D.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        BARS.to_csv(tmp_path / name)
    (tmp_path / "README.txt").write_text("Downloaded,2024-01-01\n")
    (tmp_path / "members.csv").write_text("Symbol,Sector\nA,Health\n")
    prices = load_prices([tmp_path, str(tmp_path / "A.csv")])
    assert prices.tickers == ["A", "B"]
    assert "members.csv" in prices.notes[0]
    BARS.to_parquet(tmp_path / "A.parquet")
    with pytest.raises(DataError, match="A comes from both"):
        load_prices(tmp_path)


def test_files_that_name_one_ticker_are_joined():
    named = BARS.assign(Symbol="IBM")
    assert_same_bars(load_prices([named[20:], named[:21]]), BARS, "IBM")


def test_start_and_end_are_inclusive_and_drop_tickers_outside_them():
    both = pd.DataFrame({"A": BARS["Close"], "B": BARS["Close"][20:]})
    prices = load_prices(both, start="2015-01-02", end=dt.date(2015, 1, 5))
    assert (prices.tickers, dates(prices)) == (["A"], ["2015-01-02", "2015-01-05"])


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("absent.csv", {}, "No such file"),
        (3, {}, "Give a path"),
        ([], {}, "No price files"),
        (pd.DataFrame(), {}, "no rows"),
        (BARS, {"start": "2030-01-01"}, "runs from 2015-01-01"),
        (BARS, {"start": "01/02/2015"}, "Cannot read start"),
        (BARS, {"dateorder": "dmy"}, "Use date_order"),
        (BARS, {"decimal": ";"}, "decimal=';'"),
        (BARS, {"timezone": "Mars"}, "not a time zone"),
        (BARS, {"encoding": "zip"}, "text encoding"),
        (BARS, {"splits": "2015-01-05"}, "new shares per old"),
        (BARS, {"splits": "2015-01-05:1/0"}, "Cannot read"),
        (BARS, {"splits": "IBM:2015-01-05:2"}, "names the ticker 'IBM'"),
        (BARS, {"columns": "close:Last"}, "no column 'Last'"),
        (BARS, {"columns": "shut:Last"}, "must be a field"),
        (daily(A=[1, 1], B=[2, 2]), {"ticker": "C"}, "one ticker"),
        (daily(A=[1, 1], B=[2, 2]), {"splits": "2024-01-02:2"}, "Say which"),
    ],
)
def test_bad_sources_and_options(source, options, cause):
    with pytest.raises(DataError, match=cause):
        load_prices(source, **options)


def test_flags_a_study_table_and_keywords_agree():
    flags = [
        "date-order=dmy",
        "splits=A:2022-06-06:20",
        "splits=2020-01-02:1/10",
        'timezone="X:B:Asia/Tokyo"',
    ]
    table = (
        'date_order="dmy"\nsplits=["A:2022-06-06:20", "2020-01-02:1/10"]\n'
        'timezone={"X:B"="Asia/Tokyo"}'
    )
    splits = {"A": {dt.date(2022, 6, 6): 20}, "2020-01-02": "1/10"}
    options = ReadOptions(date_order="dmy", splits=splits, timezone={"X:B": "Asia/Tokyo"})
    assert options == ReadOptions.from_flags(flags) == ReadOptions.of(tomllib.loads(table))
    assert options == ReadOptions.of(json.loads(options.model_dump_json()))
    assert Decisions(options).about("A").splits == {
        dt.date(2022, 6, 6): 20,
        dt.date(2020, 1, 2): 0.1,
    }
    with pytest.raises(DataError, match="KEY=VALUE"):
        ReadOptions.from_flags(["dmy"])


def test_inspect_goes_on_past_each_problem(tmp_path):
    BARS.to_csv(tmp_path / "GOOD.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    daily(Close=[100, 100, 25]).to_csv(tmp_path / "SPLIT.csv")
    (tmp_path / "EMPTY.csv").touch()
    found = json.loads(json.dumps(inspect_prices(tmp_path), allow_nan=False))
    assert {"separator": ";", "decimal": ",", "dates": "dmy"}.items() <= found["files"][0].items()
    assert {"bars": 40, "first": "2015-01-01", "interval": "daily"}.items() <= found["tickers"][
        "GOOD"
    ].items()
    assert found["tickers"]["SPLIT"]["last_close"] == 25
    assert ["is empty" in found["problems"][0], "2024-01-03:4" in found["problems"][1]] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        (NEW_YORK, 9.5),
        (NEW_YORK, 16),
        ("Asia/Tokyo", 0),
        ("Europe/London", 0),
        ("Australia/Sydney", 10),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_epoch_times_give_the_exchanges_date(tmp_path, zone, hour, named):
    bars = quotes(200)
    epoch = (bars.index + pd.Timedelta(hours=hour)).tz_localize(zone).as_unit("s").asi8
    options = {"timezone": zone} if named else {}
    assert_same_bars(
        load_text(tmp_path, bars.set_axis(epoch).to_csv(index_label="time"), **options), bars
    )


@pytest.mark.parametrize(
    ("zone", "hour"), [(NEW_YORK, 21), ("Europe/London", 16.5), ("Asia/Tokyo", 6.5), ("UTC", None)]
)
def test_offsets_give_the_date_and_the_hour_of_the_close(tmp_path, zone, hour):
    bars = quotes(200)
    prices = load_text(tmp_path, bars.tz_localize(zone).to_csv())
    assert_same_bars(prices, bars)
    assert prices.listing("X").closes_utc == hour


def test_a_midnight_that_never_existed(tmp_path):
    text = "Date,Close\n2004-11-02 01:00:00-02:00,10\n2004-11-03 00:00:00-02:00,11\n"
    assert dates(load_text(tmp_path, text, timezone="America/Sao_Paulo")) == [
        "2004-11-02",
        "2004-11-03",
    ]


def test_listings():
    hours = [
        listing_for(ticker).closes_utc
        for ticker in ("BHP.AX", "7203.T", "TCS.NS", "BP.L", "^GSPC", "BTC-USD")
    ]
    assert hours == sorted(set(hours))
    assert {
        listing_for("X", zone).closes_utc for zone in (NEW_YORK, "America/Chicago", "US/Eastern")
    } == {21}
    assert listing_for("BRK.B").closes_utc is None
    assert all(
        listing_for(name).round_the_clock for name in ("EURUSD=X", "BTC/USDT", "my_USDJPY60")
    )
    assert not any(listing_for(name).round_the_clock for name in ("BRK-B", "USD", "GC=F"))
    spans = [pd.date_range("2020", periods=99, freq=freq) for freq in ("D", "B", "MS")]
    assert [listing_for("X", index=index).round_the_clock for index in spans] == [
        True,
        False,
        False,
    ]


def test_an_intraday_panel_has_one_zone(tmp_path):
    bars = quotes(200, start="2023-11-01", freq="h", volatility=0.001).tz_localize("UTC")
    assert_same_bars(load_text(tmp_path, bars.tz_convert(NEW_YORK).to_csv(), "A.csv"), bars)
    bars.tz_convert(NEW_YORK).tz_localize(None).to_csv(tmp_path / "B.csv")
    with pytest.raises(DataError, match='timezone="B:'):
        load_prices(tmp_path)
    prices = load_prices(tmp_path, timezone=f"B:{NEW_YORK}")
    assert str(prices.index.tz) == NEW_YORK
    assert_same_bars(prices, bars, "B")
    assert str(load_prices(tmp_path, timezone={"A": "Asia/Tokyo", "B": NEW_YORK}).index.tz) == "UTC"


@pytest.mark.parametrize(
    ("one", "other"),
    [("B", "W-FRI"), ("B", "h"), ("min", "5min"), ("W-MON", "W-FRI"), ("MS", "ME")],
)
def test_a_panel_takes_one_kind_of_bar(one, other):
    with pytest.raises(DataError, match="one kind of bar"):
        load_prices([quotes(freq=one).assign(Symbol="A"), quotes(freq=other).assign(Symbol="B")])


@pytest.mark.parametrize(
    ("header", "gain"), [("split-adjusted", 0), ("adjusted for splits and dividends", -0.02)]
)
def test_a_close_adjusted_only_for_splits_still_gets_its_dividends(tmp_path, header, gain):
    prices = load_text(
        tmp_path, f"Date,Close ({header}),Dividend\n2024-01-02,100,0\n2024-01-03,98,2\n"
    )
    assert prices.close["X"].pct_change().iloc[-1] == pytest.approx(gain)


def test_two_dividends_on_one_date_count_once_if_equal_and_are_refused_if_not(tmp_path):
    text = "Date,Close,Dividend\n2024-01-02,100,0\n2024-01-03,98,2\n2024-01-03,98,{}\n"
    assert load_text(tmp_path, text.format(2)).close["X"].tolist() == [100, 100]
    with pytest.raises(DataError, match="dividend of 2 and one of 5 on 2024-01-03"):
        load_text(tmp_path, text.format(5))


def test_closes_that_seem_to_include_their_dividends_are_not_given_them_twice():
    quoted = [100.01, 100.52, 101.13, 100.74, 99.75, 100.06, 100.37]
    dividend = [0, 0, 0, 0, 1, 0, 0]
    adjusted = [close * (1 - 1 / 100.74) for close in quoted[:4]] + quoted[4:]
    with pytest.raises(DataError, match="seem to include"):
        load_prices(daily(Close=adjusted, Dividend=dividend))
    told = load_prices(daily(Close=adjusted, Dividend=dividend), adjusted=True).close.pct_change()
    plain = load_prices(daily(Close=quoted, Dividend=dividend)).close.pct_change()
    pd.testing.assert_frame_equal(told, plain, atol=1e-5)
