"""Spreadsheets as a ``RawTable``."""

import re
import warnings
import zipfile
from pathlib import Path

import pandas as pd

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.options import option
from quantbag.market.tabular.header_row import HEAD_ROWS, Expected, find_header
from quantbag.market.tabular.raw_table import RawTable, no_table

_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(path: Path, place: str, sheet: str | None, expected: Expected) -> RawTable:
    """Read the named sheet, or the only one that holds a table."""
    sheets = _read_sheets(path, place, sheet)
    heads = {}
    for name, cells in sheets.items():
        head = find_header(cells.head(HEAD_ROWS).fillna("").to_numpy().tolist(), expected)
        if head:
            heads[name] = head
    # A sheet of remarks may mention a date, but has no column beside it.
    names = [name for name in heads if sheets[name].shape[1] > 1] or list(heads)
    if not names:
        raise no_table(place, of_prices=expected.prices)
    name = names[0]
    if len(names) > 1:
        raise DataError(
            f"{place} has tables on the sheets {', '.join(names)}. Pick one with "
            f"{option('sheet', name)}."
        )
    header, neighbours, first_data_row = heads[name]
    body = sheets[name].iloc[first_data_row:]
    body = body.set_axis(body.index + 1)
    return RawTable(f"{place}, sheet {name}", header, body, neighbours, form="workbook")


def _read_sheets(path: Path, place: str, sheet: str | None) -> dict[str, pd.DataFrame]:
    from python_calamine import CalamineError

    faults = (KeyError, ValueError, TypeError, OverflowError, RuntimeError)
    try:
        if zipfile.is_zipfile(path):
            _check_size(path, place)
        with pd.ExcelFile(path, engine="calamine") as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise DataError(f"{place} has no sheet {sheet!r}. It has {', '.join(names)}.")
            wanted = None if sheet is None else [sheet]
            sheets = pd.read_excel(book, wanted, header=None, dtype=object, na_filter=False)
            if path.suffix.lower() != ".ods":
                for name, cells in sheets.items():
                    _fill_merged_cells(cells, book, name)
            return dict(sheets)
    except (CalamineError, zipfile.BadZipFile, *faults) as error:
        raise DataError(
            f"{place} is not a readable workbook ({error}). Save it again, or as CSV. If it is "
            "text, rename it to .csv."
        ) from error


def _fill_merged_cells(cells: pd.DataFrame, book: pd.ExcelFile, name: str) -> None:
    """Repeat a value down the rows over which it is merged, as pandas merges an index's."""
    if (cells.iloc[:, :3] == "").sum().sum() < 2:  # Finding the merges reads the sheet again.
        return
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        merges = book.book.get_sheet_by_name(name).merged_cell_ranges or []
    merged_down = [(top, bottom, left) for (top, left), (bottom, right) in merges if left == right]
    for column in {column for _, _, column in merged_down if column < cells.shape[1]}:
        values = cells[column].to_numpy(object, copy=True)
        for top, bottom, left in merged_down:
            if left == column and top < len(values):
                values[top : bottom + 1] = values[top]
        cells[column] = pd.Series(values, dtype=object)


def _check_size(path: Path, place: str) -> None:
    """Refuse a sheet that would not fit in memory.

    A sheet is held whole up to its last cell, so one stray cell far from the table is enough.
    """
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(place, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            with archive.open(name) as sheet:
                last_cell = _LAST_CELL.search(sheet.read(4096))
            if last_cell:
                letters = last_cell[1].decode()
                n_rows = int(last_cell[2])
                limits.check_sheet(place, f"{letters}{n_rows}", _column_number(letters) * n_rows)


def _column_number(letters: str) -> int:
    """Return 1 for column A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
