"""Each refusal of a file's format, and its remedy followed to the right prices."""

import shutil
import zipfile

import openpyxl
import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market import limits

CLOSES = [10.0, 10.1, 10.2]
TABLE = pd.DataFrame({"date": ["2024-01-02", "2024-01-03", "2024-01-04"], "close": CLOSES})


def refused(source, words, **options):
    with pytest.raises(DataError, match=words):
        qb.load_prices(source, **options)


def loads(source, **options):
    return qb.load_prices(source, **options).close["A"].tolist() == CLOSES


def saved(path, table=TABLE):
    write = {".xlsx": table.to_excel, ".parquet": table.to_parquet}.get(path.suffix, table.to_csv)
    write(path, index=False)
    return path


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("A.csv.gz", "export the file again"),
        ("A.zip", "export the file again"),
        ("A.parquet", "export the file again"),
        ("A.xlsx", "Save it again"),
    ],
)
def test_a_file_cut_short(tmp_path, name, words):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-20])
    refused(path, words)
    assert loads(saved(path))


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("A.xlsx", "A.csv", "Rename it to end in .xlsx"),
        ("A.zip", "A.csv", "Rename it to end in .*zip"),
        ("A.parquet", "A.csv", "Rename it to end in .parquet"),
        ("A.csv.gz", "A.csv", "Rename it to end in .*gz"),
        ("A.csv", "A.xls", "rename it to .csv"),
        ("A.csv", "A.numbers", "Save it as CSV"),
    ],
)
def test_a_file_under_another_formats_name(tmp_path, right, wrong, words):
    path = saved(tmp_path / right).rename(tmp_path / wrong)
    refused(path, words)
    assert loads(path.rename(tmp_path / right))


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "clôture"),
        ("utf-16", "close"),
        ("gbk", "收盘"),
        ("cp932", "終値"),
        ("cp949", "종가"),
        ("cp1251", "закрытие"),
    ],
)
def test_each_encoding_that_is_offered(tmp_path, encoding, header):
    path = tmp_path / "A.csv"
    TABLE.rename(columns={"close": header}).to_csv(path, index=False, encoding=encoding)
    refused(path, f'"{encoding}"')
    assert loads(path, encoding=encoding)


def test_a_zip_of_several_tables_or_with_a_password(tmp_path):
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("A.csv", TABLE.to_csv(index=False))
        archive.writestr("B.csv", TABLE.to_csv(index=False))
    refused(path, "Unpack it, and name the file or the folder")
    shutil.unpack_archive(path, tmp_path / "all")
    assert loads(tmp_path / "all")
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(tmp_path / "all" / "A.csv", "A.csv")
        archive.infolist()[0].flag_bits |= 1
    refused(path, "password. Unpack it, and name the file")
    assert loads(tmp_path / "all" / "A.csv")


def test_a_workbook_of_several_tables(tmp_path):
    path = tmp_path / "A.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="bid", index=False)
        TABLE.assign(close=11.0).to_excel(book, sheet_name="ask", index=False)
    refused(path, 'sheet="bid"')
    refused(path, "It has bid, ask", sheet="Bid prices")
    assert loads(path, sheet="bid")


def test_a_workbook_with_a_stray_cell(tmp_path):
    path = saved(tmp_path / "A.xlsx")
    book = openpyxl.load_workbook(path)
    book.active["ZZZ3000"] = "x"
    book.save(path)
    refused(path, "ZZZ3000.*Delete the rows and columns beyond")
    del book.active["ZZZ3000"]
    book.save(path)
    assert loads(path)


def test_a_file_that_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    both = pd.concat([TABLE.assign(ticker="A"), TABLE.assign(ticker="B")])
    refused(saved(tmp_path / "all.csv", both), "Split it by ticker")
    assert loads([saved(tmp_path / "A.csv"), saved(tmp_path / "B.csv")])
