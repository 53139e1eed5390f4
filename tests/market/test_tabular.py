"""One reader lies under price files, tables, cost files and holdings, so they read alike."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import DataError
from quantbag.live.broker_files import read_holdings
from quantbag.market import ReadOptions
from quantbag.market.tabular.numbers import parse_count
from quantbag.market.tabular.sheet import Sheet

DAYS = pd.bdate_range("2021-01-04", periods=6)
CLOSES = pd.DataFrame({"AAA": np.arange(10.0, 16), "BBB": np.arange(20.0, 26)}, DAYS)
LONG = CLOSES.rename_axis(index="date", columns="ticker").stack().to_frame("close")


def written(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def sheet_of(tmp_path, text, **keywords):
    return Sheet.of(written(tmp_path, text), ReadOptions(), "", **keywords)


@pytest.mark.parametrize("cell", ['"1,500"', "1 500", "1'500", "1.5E+03", '"1,500.00"', " 1500 "])
def test_every_reader_parses_a_number_alike(tmp_path, cell):
    prices = qb.load_prices(
        written(tmp_path, f"date,close\n2021-01-04,{cell}\n2021-01-05,1501.5\n")
    )
    table = sheet_of(tmp_path, f"date,x\n2021-01-04,{cell}\n2021-01-05,1501.5\n")
    holdings = read_holdings(
        [str(written(tmp_path, f"ticker,shares\nAAA,{cell}\n"))], ReadOptions()
    )
    assert prices.close.iloc[0, 0] == table.numbers(1)[0] == holdings["AAA"] == 1500


def test_a_comma_in_a_count_is_a_decimal_mark_where_other_cells_show_it(tmp_path):
    path = written(tmp_path, 'ticker,shares,price\nAAA,"1,500","10,25"\n')
    assert read_holdings([str(path)], ReadOptions()) == {"AAA": 1.5}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(-(10**12), 10**12))
def test_a_typed_count_survives_its_thousands_marks(count):
    assert parse_count(f"{count:,}") == count


@pytest.mark.parametrize(
    "text",
    [
        "code,bps\nAAA,30\nBBB,10\n",
        "Our costs\n\nbps;Instrument\n30,0;aaa\n10,0;BBB\n",
        "name,symbol,trade_bps,lot\nA Inc,AAA,30,100\nB Inc,BBB,10,100\n",
        "whatever,cost\nAAA,30\ndefault,10\n",
    ],
)
def test_a_cost_file_needs_no_dates(tmp_path, text):
    prices = qb.load_prices(CLOSES)
    costs = qb.Costs(trade_bps=written(tmp_path, text))
    assert costs.trade_bps.on(prices, "trade_bps")[0].ravel().tolist() == [30, 10]


@pytest.mark.parametrize(
    ("text", "header", "n_rows"),
    [
        ("ticker,name,style\nLOW,Lowes,Value\nCL,Colgate,Stock\n", "ticker", 2),
        ("ticker,roll\nCL,month\nES,quarter\n", "ticker", 2),
        ("Period,Monthly\nDate,x\n2021-01-31,1\n2021-02-28,2\n", "Date", 2),
        ("when,a,b\nTransform:,5,2\n1/1/2021,1,2\n2/1/2021,1,2\n", "when", 2),
        ("when,a,b\nUnits,USD,USD\n2021-01-31,1,2\n2021-02-28,1,2\n", "when", 2),
        (
            'A fund\nAs of,"Dec 31, 2020"\nInception,"May 15, 2000"\nStock,"-"\n\n'
            'Ticker,Name,Sector\nAAA,A,Energy\nBBB,B,Energy\n \n"This is a long notice.\n'
            'It names shares, bonds, cash, and more.\nThe end."\n',
            "Ticker",
            2,
        ),
    ],
)
def test_the_header_is_told_from_preambles_codes_and_values(tmp_path, text, header, n_rows):
    sheet = sheet_of(tmp_path, text)
    assert (sheet.names[0], len(sheet)) == (header, n_rows)


def test_an_unclosed_quotation_is_no_footer(tmp_path):
    with pytest.raises(DataError, match="never closed"):
        sheet_of(tmp_path, 'name,ticker\nA,AAA\n"The Very Big Company,BBB\nC,CCC\nD,DDD\n')


def test_october_may_be_written_with_one_digit(tmp_path):
    sheet = sheet_of(tmp_path, "Date,x\n2011.09,1\n2011.1,2\n2011.11,3\n")
    assert sheet.times(sheet.time_column()).wall.month.tolist() == [9, 10, 11]


def test_a_zip_that_holds_one_table_is_that_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "AAA.csv.zip", "w") as archive:
        archive.writestr("export/bars.csv", CLOSES["AAA"].rename("Close").to_csv())
        archive.writestr("README.txt", "About these bars")
    for source in (tmp_path / "AAA.csv.zip", tmp_path):
        assert qb.load_prices(source).close["AAA"].tolist() == CLOSES["AAA"].tolist()
    with zipfile.ZipFile(tmp_path / "AAA.csv.zip", "a") as archive:
        archive.writestr("more.csv", "a,b")
    with pytest.raises(DataError, match="holds 2 tables"):
        qb.load_prices(tmp_path / "AAA.csv.zip")


@pytest.mark.parametrize("levels", [["date", "ticker"], ["ticker", "date"]])
def test_the_index_cells_that_pandas_merges_are_filled(tmp_path, levels):
    LONG.reorder_levels(levels).sort_index().to_excel(tmp_path / "long.xlsx")
    assert qb.load_prices(tmp_path / "long.xlsx").close.to_dict() == CLOSES.to_dict()
