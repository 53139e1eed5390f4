import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import DataError
from quantbag.market import limits, load_prices
from tests.market.files import assert_same_bars, dates, load_text, quotes

BARS = quotes()
OTHER = quotes(seed=1).iloc[5:]
CLEAN = BARS.to_csv(lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()


def spelled(number, sep=","):
    return BARS.map(number).to_csv(sep=sep)


def with_header(header):
    return "\n".join([header, *LINES])


SAME = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quoted cells": re.sub(r',"', ', "', spelled("{:,}".format)),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Prices; daily\nExported,2024-05-01\nPrice,USD\n\n" + CLEAN,
    "units": "\n".join([HEADER, ",USD,USD,USD,USD,shares", *LINES]),
    "group names": ",Prices,,,,Trading\n" + CLEAN,
    "blank rows and footer": "\n".join(
        [HEADER, *LINES[:3], "", "  ", ",,,,,", *LINES[3:], "Source: us, 2024"]
    ),
    "repeated header": "\n".join([HEADER, *LINES[:9], HEADER, *LINES[9:]]),
    "labels below": CLEAN + ",High,Low\n",
    "total": CLEAN + "Total,1,2,3,4,5\n",
    "trailing commas": "\n".join([HEADER, *(line + "," * (n % 2) for n, line in enumerate(LINES))]),
    "newest first": "\n".join([HEADER, *LINES[::-1]]),
    "shuffled": BARS.sample(frac=1, random_state=0).to_csv(),
    "row numbers": BARS.reset_index().to_csv(),
    "columns reversed": BARS.reset_index().iloc[:, ::-1].to_csv(index=False),
    "decimal comma": BARS.to_csv(sep=";", decimal=","),
    "quoted decimal comma": BARS.to_csv(decimal=","),
    "thousands commas and dollars": spelled("${:,}".format),
    "thousands points and euros": spelled(
        lambda x: f"{x:,} €".translate(str.maketrans(",.", ".,")), ";"
    ),
    "thousands spaces": spelled(lambda x: f"{x:,}".replace(",", "\u202f").replace(".", ","), ";"),
    "swiss": spelled(lambda x: f"CHF {x:,}".replace(",", "'"), ";"),
    "exponents": spelled("{:.8E}".format),
    "unnamed dates": with_header(",Open,High,Low,Close,Volume"),
    "numbered headers": with_header("timestamp,1. open,2. high,3. low,4. close,5. volume"),
    "headers with units": with_header("Trade Date,Open Price,High (USD),Low USD,Close*,Volume BTC"),
    "letters": with_header("t,o,h,l,c,v"),
    "headers on two lines": with_header('"Date \n","Open \n",High,Low,Close,Volume'),
    "money traded first": BARS.assign(X=BARS["Volume"], Volume=1)
    .to_csv()
    .replace("Volume,X", "Volume USD,Volume BTC"),
    "remarks on two lines": BARS.assign(**{"Margin 10": "one\ntwo"}).to_csv(),
    "capitals": with_header(HEADER.upper()),
    "french": with_header("Date,Ouv.,Plus Haut,Plus Bas,Dernier,Vol."),
    "polish": with_header("Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen"),
    "japanese": with_header("日付,始値,高値,安値,終値,出来高"),
    "ticker in headers": with_header("Index,IBM.Open,IBM.High,IBM.Low,IBM.Close,IBM.Volume"),
    "look-alike columns": BARS.assign(
        **{"Prev Close": 1, "LTP": 2, "52W High": 3, "Change %": "1%"}
    ).to_csv(),
    "metastock": with_header("<DTYYYYMMDD>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>").replace("-", ""),
    "serial days": BARS.set_axis((BARS.index - pd.Timestamp("1899-12-30")).days).to_csv(),
    "epoch seconds": BARS.set_axis(BARS.index.as_unit("s").asi8).to_csv(index_label="time"),
    "epoch milliseconds": BARS.set_axis(BARS.index.as_unit("ms").asi8).to_csv(index_label="time"),
    **{
        pattern: BARS.to_csv(date_format=pattern)
        for pattern in (
            *(
                "%d/%m/%Y",
                "%m/%d/%y",
                "%d.%m.%y",
                "%Y.%m.%d",
                "%Y%m%d",
                "%d-%b-%y",
                "%a, %B %d, %Y",
                "%Y年%m月%d日",
            ),
            *("%m/%d/%Y 4:00:00 PM", "%Y-%m-%dT00:00:00.000Z", "%y/%m/%d"),
        )
    },
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_prices_saved_another_way(tmp_path, name):
    assert_same_bars(load_text(tmp_path, SAME[name]), BARS)


REFUSED = {
    "empty": ("", "is empty"),
    "header only": (HEADER, "no rows"),
    "web page": ("<html>\n<body>Too many requests</body>\n</html>", "no table"),
    "no header": ("\n".join(LINES), 'columns="date,open,high,low,close,volume"'),
    "no close": (BARS.drop(columns="Close").to_csv(), "close:HEADER"),
    "unknown language": (with_header("Dagur,Opnun,Hæst,Lægst,Lokun,Magn"), "close:HEADER"),
    "two closes": (with_header("Date,Open,High,Close,Close,Volume"), "both hold the close"),
    "no dates": (BARS.to_csv(index=False), "holds dates"),
    "word in a number": (
        CLEAN.replace(LINES[2], "2015-01-05,1,1,1,about 12,1"),
        "line 4, column 'Close'.*'about 12'",
    ),
    "infinity": (CLEAN.replace(LINES[2], "2015-01-05,1,1,1,inf,1"), "line 4.*'inf'"),
    "cut short": (CLEAN + "2015-02-26,1200,12", "line 42 has 3 cells"),
    "unquoted thousands": (spelled("{:,}".format).replace('"', ""), "line 2 has .* put quotes"),
    "unclosed quote": (CLEAN.replace(LINES[2], '"' + LINES[2]), "line 4: a quotation mark"),
    "unclosed quote in a remark": (
        BARS.assign(Remark="x").to_csv().replace(",x", ',"x', 1),
        "line 2: a quotation",
    ),
    "volumes that look like times": ("Volume,Close\n1500000000,10\n1500086400,11", "holds dates"),
    "placeholder date": (CLEAN.replace("2015-01-01", "0001-01-01"), "line 2"),
    "bid and ask": ("Date,Bid,Ask\n2024-01-02,10,10.1", "close:HEADER"),
    "bars of bids and asks": ("Date,BidClose,AskClose\n2024-01-02,10,10.1", "close:HEADER"),
    "a fund's size": ("Date,Unit Worth,Shares Outstanding\n2024-01-02,10,5000", "close:HEADER"),
    "header repeated in another order": (
        "\n".join([HEADER, *LINES[:9], "Date,Close,High,Low,Open,Volume", *LINES[9:]]),
        "line 11 repeats the header in another order",
    ),
    "dividends beside the prices": (
        "Date,Close,Date,Dividend\n2024-01-02,10,2024-01-03,1\n2024-01-03,9,,",
        "line 2: columns 1 and 3 hold different dates",
    ),
    "rounded epoch times": ("Date,Close\n1.70407E+12,10\n1.70415E+12,11", "lost their last digits"),
    "month first with no marks": (BARS.to_csv(date_format="%m%d%Y"), "'01012015'.*date_format"),
    "days since 1970": ("Date,Close\n19724,10\n19725,11", "cannot read '19724'"),
    "mistyped year": (CLEAN.replace("2015-01-05", "2051-01-05"), "dated 2051-01-05"),
    "mistyped ticker": ("Date,Symbol,Close\n2024-01-02,IBM,1\n2024-01-03,ibm,1", "line 3.*'ibm'"),
    "impossible date": (
        CLEAN.replace("2015-01-05", "2015-02-30"),
        "line 4: cannot read '2015-02-30'",
    ),
    "price with no date": (CLEAN.replace("2015-01-05", ""), "line 4: cannot read ''"),
    "day or month": ("Date,Close\n01/02/2024,10\n01/03/2024,11\n01/04/2024,12", 'date_order="dmy"'),
    "both orders": ("Date,Close\n13/02/2024,10\n14/02/2024,11\n02/15/2024,12", "line 4"),
    "decimal or thousands": ("Date;Close\n2024-01-02;1,234\n2024-01-03;1,250", "'1,234'.*decimal="),
    "points beside semicolons": ("Date;Close\n2024-01-02;1.234\n2024-01-03;1.250", "decimal="),
    "two number formats": (
        "Date;Close\n2024-01-02;12,5\n2024-01-03;12,6\n2024-01-04;12.7",
        "line 4",
    ),
    "returns by name": ("Date,Return\n2024-01-02,0.01\n2024-01-03,0.02", "returns"),
    "nameless ticker": (
        "Date,Symbol,Close\n2024-01-02,A,1\n2024-01-03,,1",
        "line 3 has a price but no ticker",
    ),
    "swapped days": (
        BARS.rename(
            index=lambda day: day.replace(month=day.day, day=day.month) if day.day <= 12 else day
        ).to_csv(),
        "day and month are swapped",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(tmp_path, name):
    text, cause = REFUSED[name]
    with pytest.raises(DataError, match=cause):
        load_text(tmp_path, text)


def test_options_settle_what_was_refused(tmp_path):
    def load(name, **options):
        return load_text(tmp_path, REFUSED[name][0], **options)

    assert dates(load("day or month", date_order="dmy"))[-1] == "2024-04-01"
    assert dates(load("day or month", date_order="mdy"))[-1] == "2024-01-04"
    assert dates(load("day or month", date_format="%d/%m/%Y"))[-1] == "2024-04-01"
    assert load("decimal or thousands", decimal=",").close["X"].tolist() == [1.234, 1.25]
    assert load("decimal or thousands", decimal=".").close["X"].tolist() == [1234, 1250]
    assert_same_bars(load("no header", columns="date,open,high,low,close,volume"), BARS)
    assert_same_bars(
        load("unknown language", columns="close:Lokun,open:Opnun"), BARS[["Open", "Close"]]
    )
    assert_same_bars(load("unknown language", columns={"Lokun": "close"}), BARS[["Close"]])
    assert len(load("word in a number", start="2015-01-06")) == 37
    assert len(load("cut short", end="2015-02-25")) == 40


def test_one_late_date_decides_the_order_for_the_whole_file(tmp_path):
    prices = load_text(tmp_path, "Date,Close\n11/02/2024,10\n12/02/2024,11\n13/02/2024,12")
    assert dates(prices) == ["2024-02-11", "2024-02-12", "2024-02-13"]


@pytest.mark.parametrize(
    "months", ["Dez. 2023|März 2024", "déc. 2023|mars 2024", "2023-12|2024-03", "202312|202403"]
)
def test_months(tmp_path, months):
    text = "Date;Close\n" + "".join(f"{month};10\n" for month in months.split("|"))
    assert dates(load_text(tmp_path, text)) == ["2023-12-01", "2024-03-01"]


@pytest.mark.parametrize("quarter", ["2023Q{}", "Q{} 2023"])
def test_quarters(tmp_path, quarter):
    text = "Date,Close\n" + "".join(f"{quarter.format(n)},10\n" for n in (1, 2, 4))
    assert dates(load_text(tmp_path, text)) == ["2023-01-01", "2023-04-01", "2023-10-01"]


def test_months_with_short_years_are_told_from_days_with_no_year(tmp_path):
    assert (
        dates(load_text(tmp_path, "Date,Close\nDec-19,1\nJan-20,1\nFeb-20,1"))[-1] == "2020-02-01"
    )
    with pytest.raises(DataError, match="date_format"):
        load_text(tmp_path, "Date,Close\nJan-19,1\nJan-20,1\nJan-21,1")


def test_a_zone_named_in_the_stamps(tmp_path):
    prices = load_text(
        tmp_path, "date,close\n20240102 09:30:00 US/Eastern,1\n20240102 09:31:00 US/Eastern,1"
    )
    assert dates(prices)[-1] == "2024-01-02 09:31:00-05:00"


def test_volumes_with_suffixes_and_lakhs(tmp_path):
    volumes = ["1.5K", "2.25M", "1B", "-", '"20,53,847"']
    text = "Date,Price,Vol.\n" + "".join(
        f"2024-01-0{n + 1},10.5,{volume}\n" for n, volume in enumerate(volumes)
    )
    np.testing.assert_array_equal(
        load_text(tmp_path, text).volume["X"], [1500, 2.25e6, 1e9, np.nan, 2053847]
    )


@pytest.mark.parametrize("stamp", ["2024.01.02,09:3{}", "20240102,93{}00", "01/02/2024,9:3{} AM"])
def test_time_in_its_own_column(tmp_path, stamp):
    text = "Date,Time,Close\n" + "".join(f"{stamp.format(n)},10\n" for n in range(3))
    assert dates(load_text(tmp_path, text, date_order="mdy"))[-1] == "2024-01-02 09:32:00"


def test_a_time_column_of_whole_hours(tmp_path):
    prices = load_text(tmp_path, "Date,Time,Close\n2024-01-02,9,10\n2024-01-02,10,10")
    assert dates(prices) == ["2024-01-02 09:00:00", "2024-01-02 10:00:00"]


@pytest.mark.parametrize(
    "header", ["Date,A,Date,B", "Date,A,Date.1,B", ",A,,B", "A,,B,\nDate,Close,Date,Close"]
)
def test_tables_side_by_side_must_share_their_dates(tmp_path, header):
    text = header + "\n2024-01-02,10,2024-01-02,20\n2024-01-03,11,{},21\n"
    assert load_text(tmp_path, text.format("2024-01-03")).close.to_dict("list") == {
        "A": [10, 11],
        "B": [20, 21],
    }
    with pytest.raises(DataError, match="columns 1 and 3 hold different dates"):
        load_text(tmp_path, text.format("2024-01-04"))


def test_tables_side_by_side_with_an_empty_column_between(tmp_path):
    prices = load_text(
        tmp_path, "A,,,B,\nDate,PX_LAST,,Date,PX_LAST\n2024-01-02,10,,2024-01-02,20\n"
    )
    assert prices.close.to_dict("list") == {"A": [10], "B": [20]}


def test_tickers_named_like_fields(tmp_path):
    text = "Date,Growth,{}\n2024-01-02,10,20\n"
    assert (
        "'Value' was taken as the close, and not Growth"
        in load_text(tmp_path, text.format("Value")).notes[0]
    )
    assert load_text(tmp_path, text.format("Stock Exchange")).tickers == [
        "Growth",
        "Stock Exchange",
    ]


def test_a_lone_series_with_holidays(tmp_path):
    prices = load_text(tmp_path, "DATE,SP500\n2024-01-02,10.5\n2024-01-03,.\n2024-01-04,10.7\n")
    assert prices.close["X"].tolist() == [10.5, 10.7]
    assert "'SP500'" in prices.notes[0]


PANEL = pd.concat({"NA": BARS, "LOW": OTHER}, axis=1, names=["Ticker", "Price"], sort=True)
LONG = pd.concat({"NA": BARS, "LOW": OTHER}, names=["Symbol"])
SHAPES = {
    "ticker first": PANEL,
    "field first": PANEL.swaplevel(axis=1).sort_index(axis=1),
    "unnamed levels": PANEL.swaplevel(axis=1).rename_axis(columns=[None, None]),
    "flattened": PANEL.set_axis([f"{field}_{ticker}" for ticker, field in PANEL], axis=1),
    "long": LONG,
    "long by date": LONG.swaplevel().sort_index(),
    "wide": PANEL.xs("Close", axis=1, level=1).rename_axis(columns=None),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "excel"])
def test_several_tickers(tmp_path, shape, form):
    source = SHAPES[shape]
    if form != "frame":
        source = tmp_path / f"panel.{form.replace('excel', 'xlsx')}"
        extra = {"merge_cells": False} if form == "excel" and "long" in shape else {}
        getattr(SHAPES[shape], f"to_{form}")(source, **extra)
    prices = load_prices(source)
    assert sorted(prices.tickers) == ["LOW", "NA"]
    fields = ["Close"] if shape == "wide" else list(BARS)
    assert_same_bars(prices, BARS[fields], "NA")
    assert_same_bars(prices, OTHER[fields], "LOW")


def test_frames_and_series_are_named_and_left_untouched():
    frame = BARS.copy()
    assert load_prices(frame).tickers == ["PRICES"]
    assert load_prices(frame["Close"].rename("IBM")).tickers == ["IBM"]
    assert load_prices(frame["Close"].rename(None), ticker="IBM").tickers == ["IBM"]
    assert_same_bars(load_prices(frame.reset_index().iloc[::-1]), BARS)
    assert_same_bars(load_prices(frame.astype("Float64").to_period("D")), BARS)
    pd.testing.assert_frame_equal(frame, BARS)


def test_compressed_and_encoded_text(tmp_path):
    BARS.to_csv(tmp_path / "IBM.CSV.gz")
    assert_same_bars(load_prices(tmp_path / "IBM.CSV.gz"), BARS, "IBM")
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        (tmp_path / "X.csv").write_text(
            with_header("Datum,Eröffnung,Hoch,Tief,Schluss,Volumen"), encoding=encoding
        )
        with pytest.raises(DataError, match="encoding="):
            load_prices(tmp_path / "X.csv")
        assert_same_bars(load_prices(tmp_path / "X.csv", encoding=encoding), BARS)


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["prices"]}).to_excel(book, sheet_name="About")
        BARS.to_excel(book, sheet_name="A", startrow=2, startcol=1)
    assert_same_bars(load_prices(path), BARS)
    with pd.ExcelWriter(path, mode="a") as book:
        OTHER.to_excel(book, sheet_name="B")
    with pytest.raises(DataError, match='sheet="A"'):
        load_prices(path)
    assert_same_bars(load_prices(path, sheet="B"), OTHER)
    with pytest.raises(DataError, match="no sheet 'C'"):
        load_prices(path, sheet="C")


@pytest.mark.parametrize("name", ["X.csv.gz", "X.parquet", "X.xlsx", "X.xls", "X.csv"])
def test_a_damaged_file(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:200])
    with pytest.raises(DataError, match=name):
        load_prices(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_BYTES", 1500), ("MAX_BARS", 39), ("MAX_CELLS", 39)]
)
@pytest.mark.parametrize("name", ["X.csv.gz", "X.parquet", "X.xlsx"])
def test_limits(tmp_path, monkeypatch, limit, value, name):
    {"X.csv.gz": BARS.to_csv, "X.parquet": BARS.to_parquet, "X.xlsx": BARS.to_excel}[name](
        tmp_path / name
    )
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match="over the limit"):
        load_prices(tmp_path / name)


@given(st.floats(1e-8, 1e12), st.sampled_from(".,"))
def test_any_price_survives_a_round_trip(tmp_path_factory, price, mark):
    frame = pd.DataFrame({"Close": price, "Change": 0.5}, BARS.index[:2])
    prices = load_text(
        tmp_path_factory.mktemp("trip"), frame.to_csv(sep=";", decimal=mark), decimal=mark
    )
    assert prices.close["X"].tolist() == [price, price]


@given(st.integers(0, 400), st.integers(0, 30), st.text('0123456789,.;"\n-:e /', max_size=6))
def test_a_damaged_line_never_gives_a_traceback(tmp_path_factory, at, cut, junk):
    try:
        prices = load_text(tmp_path_factory.mktemp("junk"), CLEAN[:at] + junk + CLEAN[at + cut :])
    except DataError as error:
        assert "X" in str(error)
    else:
        assert (prices.close.stack().dropna() > 0).all()
