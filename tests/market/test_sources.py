"""What researchers bring: vendors' returns, factors and codes, odd stamps, and files of returns
alone.
"""

import unicodedata
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantbag import Forecasts, simulate
from quantbag.errors import DataError, QuantbagError
from quantbag.market import MarketData, inspect_prices, load_prices
from tests.market.files import assert_same_bars, daily, dates, load_text, quotes, returns

# A stock that pays 2% on bar 10 and splits 5 for 4 on bar 25. TRUE is what a holder made.
BARS = quotes(40)
SHARES, PAYOUTS = np.where(np.arange(40) >= 25, 1.25, 1), np.where(np.arange(40) >= 10, 1.02, 1)
CLOSE = (BARS["Close"] / SHARES / PAYOUTS).round(2)
HELD = CLOSE * SHARES * PAYOUTS
TRUE = HELD.pct_change()
DIVIDEND = (CLOSE * 0.02).where(np.arange(40) == 10, 0)
SOURCES = {
    "crsp": {"PRC": CLOSE, "RET": TRUE.round(6), "CFACPR": 1.25 / SHARES},
    "newer crsp": {"DlyPrc": CLOSE, "DlyRet": TRUE.round(6)},
    "a share factor and dividends": {"PRC": CLOSE, "CFACPR": 1.25 / SHARES, "DIVAMT": DIVIDEND},
    "compustat": {"prccd": CLOSE, "ajexdi": 1.25 / SHARES, "trfd": PAYOUTS * 1.3},
    "compustat's percent": {"prccm": CLOSE, "trt1m": (100 * TRUE).round(4)},
    "tushare": {
        "close": CLOSE,
        "adj_factor": 7 * SHARES * PAYOUTS,
        "pre_close": (CLOSE / (1 + TRUE)).round(2),
    },
    "a factor that divides": {"Close": CLOSE, "Adjustment Factor": 1 / SHARES / PAYOUTS},
    "a factor for single days": {
        "Close": CLOSE,
        "AdjustmentFactor": (1 + TRUE) ** -1 * CLOSE / CLOSE.shift(),
    },
    "previous closes": {"收盘价": CLOSE, "前收盘": (CLOSE / (1 + TRUE)).round(2)},
    "percent signs": {"Close": CLOSE, "Total Return (%)": TRUE.map("{:.4%}".format)},
    "accountants' negatives": {
        "Close": CLOSE,
        "Total Return": TRUE.map(lambda r: f"({-r:f})" if r < 0 else f"{r:f}"),
    },
    "log returns": {"Close": CLOSE, "Total Return": np.log1p(TRUE)},
    "an index": {"Close": CLOSE, "Total Return Index": HELD / 12},
    "closes that include their factor": {"close": HELD, "adj_factor": SHARES * PAYOUTS},
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_of_adjustment(tmp_path, name):
    table = pd.DataFrame(SOURCES[name], BARS.index).round(9)
    prices = load_text(tmp_path, table.to_csv())
    assert returns(prices).tolist() == pytest.approx(TRUE[1:].tolist(), abs=1e-5)
    assert prices.quoted_close["X"].tolist() == table.iloc[:, 0].tolist()
    earlier = load_text(tmp_path, table[:30].to_csv())
    assert earlier.close["X"].tolist() == pytest.approx(prices.close["X"][:30].tolist(), rel=1e-12)


CHANGE = BARS["Close"].pct_change()


@pytest.mark.parametrize(
    "column",
    [
        CHANGE,
        (100 * CHANGE).round(2),
        np.log1p(CHANGE),
        CHANGE.shift(-1),
        CHANGE.shift(),
        CHANGE - 0.0002,
        "n/a?",
    ],
    ids=["own", "rounded percent", "log", "tomorrow's", "yesterday's", "excess", "words"],
)
def test_a_users_own_column_of_returns_changes_nothing(column):
    assert_same_bars(load_prices(BARS.assign(Return=column)), BARS)


def test_previous_closes_do_not_erase_the_moves_of_missing_rows():
    some = BARS.assign(**{"Prev Close": BARS["Close"].shift()}).drop(BARS.index[3::5])
    assert_same_bars(load_prices(some), some[list(BARS)])


CRSP = """PERMNO,date,TICKER,PRC,VOL,RET,DLRET,OPENPRC
10001,20240102,OLD,10,500,C,,9.9
10001,20240103,NEW,-10.5,0,0.05,,
10001,20240104,NEW,0,-99,-99,,
10001,20240105,NEW,4.2,300,-0.6,,4.3
10001,20240108,,,,B,-0.3,
10002,20240102,NEW,20,100,-66,,20
10002,20240103,,21,100,0.05,S,A
"""


def test_crsp_names_midpoints_codes_and_delisting(tmp_path):
    prices = load_text(tmp_path, CRSP)
    assert prices.close["10001"].tolist() == pytest.approx([10, 10.5, 4.2])
    assert prices.open["10001"].dropna().tolist() == [9.9, 4.3]
    assert (prices.tickers, prices.final_returns) == (["10001", "10002"], {"10001": -0.3})
    assert load_text(tmp_path, CRSP, end="2024-01-05").final_returns == {}
    assert (
        load_prices(pd.read_csv(tmp_path / "X.csv").astype({"PERMNO": float})).tickers
        == prices.tickers
    )


def test_compustats_classes_of_shares_stay_apart(tmp_path):
    text = "gvkey,iid,datadate,tic,prccd\n001690,01,20240102,A,10\n001690,02,20240102,A.B,30\n"
    assert load_text(tmp_path, text).close.iloc[0].to_dict() == {"001690": 10, "001690-02": 30}


@pytest.mark.parametrize("header", ["yyyymm", "", "Period end"])
def test_months_written_as_one_number(tmp_path, header):
    prices = load_text(tmp_path, f"{header},Close\n198603,10\n198604,11\n198605,12\n")
    assert dates(prices) == ["1986-03-01", "1986-04-01", "1986-05-01"]


def with_weekends(bars):
    """Every day of the week, with flat bars at weekends."""
    days = bars.asfreq("D")
    close = days["Close"].ffill()
    return days.fillna(dict.fromkeys(["Open", "High", "Low", "Close"], close) | {"Volume": 0})


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("written_in", ["UTC", "Europe/Athens", "Europe/London"])
@pytest.mark.parametrize("weekends", [False, True])
def test_bars_stamped_the_evening_before(tmp_path, zone, written_in, weekends):
    """Sessions begin at 17:00 in New York, whose clocks change two weeks before Europe's."""
    bars = quotes(60, start="2021-02-15")
    rows = with_weekends(bars) if weekends else bars
    stamps = (
        (rows.index - pd.Timedelta(hours=7)).tz_localize("America/New_York").tz_convert(written_in)
    )
    pattern = "%d.%m.%Y %H:%M:%S.000" + " GMT%z" * (written_in != "UTC")
    text = rows.set_axis(stamps.strftime(pattern)).to_csv(index_label="Gmt time")
    assert_same_bars(load_text(tmp_path, text, timezone=zone), bars)


def test_closes_stamped_in_their_own_evening_keep_their_date():
    for rows in (BARS, with_weekends(BARS)):
        assert_same_bars(load_prices(rows.set_axis(rows.index + pd.Timedelta(hours=22))), BARS)


@pytest.mark.parametrize(
    ("freq", "today", "n_bars", "last"),
    [
        ("MS", 7, 12, 0),
        ("W-MON", 3, 12, 0),
        ("W-WED", 2, 12, 2),
        ("ME", 8, 13, 8),
        ("W-FRI", 4, 13, 4),
    ],
)
def test_a_row_for_today_joins_the_bar_of_its_period(freq, today, n_bars, last):
    bars = quotes(13, freq=freq)
    before = bars.index[-2]
    prices = load_prices(bars.set_axis([*bars.index[:-1], before + pd.Timedelta(days=today)]))
    parts = bars[n_bars - 1 :]
    whole = [
        parts["Open"].iloc[0],
        parts["High"].max(),
        parts["Low"].min(),
        parts["Close"].iloc[-1],
    ]
    assert prices.bars("PRICES").iloc[-1].tolist() == [*whole, parts["Volume"].sum()]
    assert (len(prices), (prices.index[-1] - before).days) == (n_bars, last)


@pytest.mark.parametrize(
    ("freq", "early"), [("BME", [3, 7]), ("W-FRI", [3, 7]), ("W-FRI", range(12))]
)
def test_long_bars_of_two_exchanges_share_their_periods(freq, early):
    east, west = quotes(12, freq=freq), quotes(12, seed=1, freq=freq)
    days = east.index - pd.to_timedelta(np.isin(range(12), early).astype(int), unit="D")
    prices = load_prices(
        [east.set_axis(days.rename("Date")).assign(Symbol="E"), west.assign(Symbol="W")]
    )
    assert_same_bars(prices, east, "E")
    assert_same_bars(prices, west, "W")


FRENCH = """This file was made from a database of 202312.

,Mkt-RF,SMB,Low,RF
202301,   6.00,  -2.00, -99.99,   0.30
202302,  -2.50,   1.00,   1.00,   0.30
202303,   2.00,  -5.00,   2.00,   0.40

 Annual Factors: January-December
,Mkt-RF,SMB,Low,RF
  2023,  21.00,  -3.00,   9.00,   5.00

Copyright 2024 Somebody
"""


@pytest.mark.parametrize(
    "text", [FRENCH, "\n".join(FRENCH.splitlines()[2:6])[1:]], ids=["whole", "no date header"]
)
@pytest.mark.parametrize("unit", ["percent", True])
def test_a_file_of_returns(tmp_path, text, unit):
    prices = load_text(tmp_path, text, returns=unit)
    assert prices.close["Mkt-RF"].tolist() == pytest.approx([106, 106 * 0.975, 106 * 0.975 * 1.02])
    assert prices.close["Low"].dropna().tolist() == pytest.approx([101, 103.02])
    with pytest.raises(DataError, match='returns="percent"'):
        load_text(tmp_path, text, returns="fraction")


def test_returns_must_be_declared(tmp_path):
    wide = pd.DataFrame({"A": CHANGE, "B": -CHANGE, "RF": 0.0001})[1:]
    long = wide.stack().rename("ret").rename_axis(["date", "permno"])
    for table in (wide, long):
        with pytest.raises(DataError, match='returns="fraction"'):
            load_text(tmp_path, table.to_csv())
        change = load_text(tmp_path, table.to_csv(), returns="fraction").close.pct_change()
        assert change[1:].to_numpy() == pytest.approx(wide[1:].to_numpy())
    with pytest.raises(DataError, match="too large to be returns"):
        load_prices(BARS, returns="percent")


def test_a_return_of_minus_one_is_final():
    prices = load_prices(daily(A=[0.1, 0.1, -1], B=[0, 0, 0]), returns="fraction")
    assert (prices.close["A"].count(), prices.final_returns) == (2, {"A": -1})


def test_polars_and_arrow_tables():
    polars = pytest.importorskip("polars")
    frame = BARS.assign(Symbol="IBM").reset_index()
    table = polars.from_pandas(frame).with_columns(polars.col("Date").cast(polars.Date))
    for source in (table, pa.Table.from_pandas(frame), [table[:20], table[20:]]):
        assert_same_bars(load_prices(source), BARS, "IBM")
    for wrong, cause in ((table.lazy(), "Collect"), (table["Close"], "named columns")):
        with pytest.raises(DataError, match=cause):
            load_prices(wrong)


def rewritten(path, change):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            book.writestr(name, change(text))
    return path


def test_workbooks(tmp_path):
    path = tmp_path / "X.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.Series(["Exported", "on 2015-03-28"]).to_excel(
            book, sheet_name="Read me", index=False, header=False
        )
        BARS.to_excel(book)
    usual, strict = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    rewritten(
        path, lambda text: text.replace(f"{usual}spreadsheetml/2006/", f"{strict}spreadsheetml/")
    )
    assert_same_bars(load_prices(path), BARS)
    (tmp_path / "X.csv").write_bytes(path.read_bytes())
    with pytest.raises(DataError, match="is a workbook"):
        load_prices(tmp_path / "X.csv")
    with pytest.raises(DataError, match="XFD900000"):
        load_prices(rewritten(path, lambda text: text.replace("A1:F41", "A1:XFD900000")))


def test_an_open_document_sheet(tmp_path):
    kind, urn = (
        "application/vnd.oasis.opendocument.spreadsheet",
        "urn:oasis:names:tc:opendocument:xmlns",
    )
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = [cell("string", "string-value", "Date") + cell("string", "string-value", "Close")]
    rows += [
        cell("date", "date-value", f"2024-01-0{n}") + cell("float", "value", n + 80) for n in (2, 3)
    ]
    with zipfile.ZipFile(tmp_path / "X.ods", "w") as book:
        book.writestr("mimetype", kind)
        book.writestr(
            "META-INF/manifest.xml", f'<manifest:manifest xmlns:manifest="{urn}:manifest:1.0"/>'
        )
        book.writestr(
            "content.xml",
            f'<office:document-content xmlns:office="{urn}:office:1.0" '
            f'xmlns:table="{urn}:table:1.0"><office:body>'
            f'<office:spreadsheet><table:table table:name="S"><table:table-row>'
            f"{'</table:table-row><table:table-row>'.join(rows)}"
            "</table:table-row></table:table></office:spreadsheet>"
            "</office:body></office:document-content>",
        )
    assert load_prices(tmp_path).close["X"].tolist() == [82, 83]


def test_any_encoding_can_be_named(tmp_path):
    (tmp_path / "X.csv").write_text("日期,收盘价\n2024/01/02,10\n", encoding="gbk")
    with pytest.raises(DataError, match=r"Any encoding.*gbk"):
        load_prices(tmp_path / "X.csv")
    assert load_prices(tmp_path / "X.csv", encoding="gbk").close["X"].tolist() == [10]


def test_two_unicode_forms_are_one_ticker(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "Nestlé") for form in ("NFC", "NFD"))
    prices = load_prices(
        BARS.assign(Symbol=[composed, decomposed] * 20), timezone={decomposed: "Europe/Zurich"}
    )
    assert_same_bars(prices, BARS, decomposed)
    assert prices.listing(composed).timezone == "Europe/Zurich"
    assert (
        load_text(tmp_path, BARS.to_csv(), f"{decomposed}.csv").tickers
        == prices.tickers
        == [composed]
    )


@pytest.mark.slow
def test_the_price_cache_is_no_ticker(yahoo, workspace):
    from quantbag.market import download

    yahoo.add("AAA", BARS.rename(columns=str.lower))
    yahoo.evening(BARS.index[-1])
    download("AAA")
    BARS.to_csv(workspace / "data" / "MINE.csv")
    assert load_prices(workspace / "data").tickers == ["MINE"]
    with pytest.raises(DataError, match="price cache"):
        load_prices(next(workspace.rglob("*.parquet")))


@pytest.mark.parametrize("options", [{}, {"decisions": "~nouser/d.csv"}])
def test_a_home_folder_that_does_not_exist(options):
    with pytest.raises(QuantbagError, match="~nouser"):
        load_prices(BARS if options else "~nouser/x.csv", **options)


def test_rows_from_the_future():
    mistyped = BARS.rename(index={BARS.index[-1]: BARS.index[-1].replace(year=2142)})
    with pytest.raises(DataError, match="2142-02-25, in the future"):
        load_prices(mistyped)
    assert len(load_prices(mistyped, end="2100")) == 39
    simulated = quotes(start="2142-01-01")
    assert "the future holds 40 bars" in str(load_prices(simulated).notes)


def test_volume_that_counts_ticks_is_marked():
    assert load_prices(BARS.rename(columns={"Volume": "<TICKVOL>"})).listing("PRICES").tick_volume
    assert not load_prices(BARS).listing("PRICES").tick_volume


def test_inspect_names_the_source_of_adjustment():
    found = inspect_prices(pd.DataFrame(SOURCES["tushare"], BARS.index))
    assert found["tickers"]["PRICES"]["adjustment"] == "the source's adjustment factor"


CELLS = st.sampled_from([np.nan, 0, 1, 1.0, 2, 0.5, 0.01, -0.5, -1, -99, 50, 100, 101, 1e-15, 1e15])
HEADERS = (
    "Open High Low Volume Adj_Close Dividends Capital_Gains Splits RET DLRET pre_close "
    "adj_factor CFACPR"
)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.data(),
    st.integers(1, 8),
    st.sets(st.sampled_from(HEADERS.split())),
    st.sampled_from(["B", "MS", "h"]),
)
def test_any_numbers_give_sound_closes_or_a_message(data, n_rows, headers, freq):
    names = [data.draw(st.sampled_from(["Close", "PRC"])), *sorted(headers)]
    table = pd.DataFrame(
        {name: data.draw(st.lists(CELLS, min_size=n_rows, max_size=n_rows)) for name in names}
    )
    table = table.set_axis(pd.date_range("2020-01-01", periods=n_rows, freq=freq)).assign(
        Ticker="X"
    )
    others = pd.DataFrame(100.0, table.index, [f"T{n}" for n in range(20)])
    with suppress(DataError), np.errstate(all="ignore"):
        prices = load_prices([table, others] if data.draw(st.booleans()) else table)
        for close in (prices.close, prices.without_doubts().close):
            assert ((close > 0) & (close < np.inf)).equals(prices.quoted_close.notna())


@pytest.mark.parametrize(
    "columns", [{"Adj Close": HELD / 1.275}, {"Dividend": DIVIDEND}, SOURCES["crsp"]]
)
def test_the_money_traded_is_as_it_was_on_the_day(columns):
    volume = BARS["Volume"] * SHARES
    table = pd.DataFrame(
        {"PRC": CLOSE, "Volume": volume, "Split": SHARES / np.roll(SHARES, 1).clip(max=SHARES)}
        | columns
    )
    prices = load_prices(table).between("2015-01-05")
    assert prices.traded_value["PRICES"].tolist() == pytest.approx((CLOSE * volume)[2:].tolist())


@pytest.mark.parametrize(
    "text", ["Date,Close\n2024-01-02,٣\n", "2024-01-02\n2024-01-03\n2024-01-04\n"]
)
def test_odd_digits_and_a_lone_column_get_a_message(tmp_path, text):
    with pytest.raises(DataError):
        load_text(tmp_path, text)


def test_later_dividends_do_not_make_a_stock_look_thinner():
    thin = BARS.assign(Volume=BARS["Volume"] / 1e5)
    weights = pd.DataFrame({"PRICES": 1.0}, BARS.index[20:21])
    books = [
        simulate(load_prices(thin.assign(Adjusted=thin["Close"] * later)), weights)
        for later in (1, 0.5)
    ]
    assert books[0].equity.tolist() == pytest.approx(books[1].equity.tolist(), rel=1e-9)
    assert books[0].equity.nunique() > 5


@pytest.mark.parametrize("slip", ["A.", "\N{FULLWIDTH LATIN CAPITAL LETTER A}"])
def test_a_forecast_under_a_mistyped_ticker_is_not_lost_silently(slip):
    prices = load_prices(BARS, ticker="A")
    table = pd.DataFrame({"time": BARS.index[:2], "ticker": [slip, "A"], "forecast": 0.01})
    with pytest.raises(DataError, match="each ticker once"):
        Forecasts(table).values(MarketData(prices, prices))
