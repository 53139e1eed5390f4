"""Cells to numbers. The decimal mark is decided once for a whole file."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quantbag.errors import DataError
from quantbag.market.files.headers import NUMERIC, RETURNS
from quantbag.market.options import option
from quantbag.market.tabular.cells import TEXT, as_text
from quantbag.timing import Bools, Floats

MISSING = (
    "",
    "-",
    "--",
    "–",
    "—",
    ".",
    "null",
    "nan",
    "na",
    "n/a",
    "#n/a",
    "#n/a n/a",
    "n.a.",
    "none",
    "<na>",
    "nd",
)
SCALES = {
    "k": 1e3,
    "tsd": 1e3,
    "m": 1e6,
    "mio": 1e6,
    "mn": 1e6,
    "b": 1e9,
    "bn": 1e9,
    "mrd": 1e9,
    "万": 1e4,
    "亿": 1e8,
}
_SCALE = rf"(?i)\s*({'|'.join(SCALES)})\.?$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|GBX|CHF|JPY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?|zł|円|元)"
_BLANK = pa.array(["", "null"])
_SAMPLE = 500


def decimal_mark(columns: Iterable[pd.Series], place: str, *, semicolons: bool) -> str:
    """The mark under which the most cells are well formed, judged on cells from all through the
    file.

    Where every mark has three digits after it, a point is a decimal point unless the file has
    semicolons, the sign of a locale that groups thousands with points.
    """
    samples = [
        column.iloc[:: len(column) // _SAMPLE + 1] for column in columns if not _is_numeric(column)
    ]
    cells = _texts(pd.concat(samples)) if samples else pd.Series(dtype=TEXT)
    if not semicolons and not cells.str.contains(r",|\..*\.").any():
        return "."
    cells = _bare(cells).str.replace(_SCALE, "", regex=True)
    point, comma = (cells.str.fullmatch(_pattern(mark)) for mark in ".,")
    if point.sum() != comma.sum():
        return "." if point.sum() > comma.sum() else ","
    points_group = semicolons and not cells.str.fullmatch(r"\d{4,}").any()
    doubtful = cells[(point | comma) & cells.str.contains("[.,]" if points_group else ",")]
    if len(doubtful):
        raise DataError(
            f"{place}: the mark in {doubtful.iloc[0]!r} could be a decimal mark or a thousands mark. "
            f'Set {option("decimal", ".")} or decimal=",".'
        )
    return "."


def plain_numbers(column: pd.Series) -> Floats | None:
    """The quick way: the values of a column of finite numbers with no mark but a decimal point, or
    of blanks.
    """
    values = _cast(column, ".")
    return None if values is None or np.isinf(values).any() else values


def _cast(column: pd.Series, mark: str) -> Floats | None:
    if column.dtype == float:
        return np.asarray(column.array)
    if _is_numeric(column):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column.array, from_pandas=True)
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            if mark == ",":
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
            with suppress(pa.ArrowInvalid):
                return _floats(cells)
            return _floats(pc.if_else(pc.is_in(cells, _BLANK), None, cells))
    return None


def parse_numbers(column: pd.Series, mark: str, field: str) -> tuple[Floats, Bools]:
    """The values, NaN where a cell is empty or unreadable, and which cells are unreadable."""
    values = _cast(column, mark)
    if values is not None:
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)

    cells = _bare(_texts(column))
    missing = cells.str.lower().isin(MISSING).to_numpy(bool)
    scale = np.ones(len(cells))
    if field == "volume" and cells.str.match(r".*\pL\.?$").any():
        scale = (
            cells.str.replace(r"^[^\pL]*|\.$", "", regex=True)
            .str.lower()
            .map(SCALES)
            .fillna(1)
            .to_numpy(float)
        )
        cells = cells.str.replace(_SCALE, "", regex=True)
    if field in RETURNS:
        scale = np.where(cells.str.endswith("%"), 0.01, 1)
        cells = cells.str.rstrip("% ")
    if field in NUMERIC:  # CRSP and SAS write a letter that says why a number is missing
        missing = missing | cells.str.fullmatch(r"\.?[A-Z]").to_numpy(bool)
    if field == "split":
        scale = 1 / _read(
            cells.str.replace(r"^.*?([:/]|-?for-?|$)", "", n=1, regex=True).replace("", "1"), mark
        )
        cells = cells.str.replace(r"([:/]|-?for).*", "", regex=True)
    values = _read(cells, mark) * scale
    if column.dtype == object:
        native = ~column.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
        values[native] = pd.to_numeric(column[native].astype("str"), errors="coerce")
        missing = np.where(native, column.isna(), missing)
    return np.where(np.isfinite(values), values, np.nan), ~np.isfinite(values) & ~missing


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(column))


def _texts(column: pd.Series) -> pd.Series:
    """The cells that are text; those that a spreadsheet or a frame holds as numbers count
    as empty.
    """
    if column.dtype == object:
        column = column.map(lambda cell: cell if isinstance(cell, str) else "")
    return as_text(column)


def _bare(cells: pd.Series) -> pd.Series:
    """Cells without quotes, currency signs, or spaces and apostrophes between thousands, and with
    any minus first.
    """
    cells = cells.str.normalize("NFKC").str.strip(" \t\"'").str.replace("−", "-")
    cells = cells.str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True).str.replace(
        r"^([\d.,]*\d)-$", r"-\1", regex=True
    )
    cells = cells.str.replace(rf"^(-?){_CURRENCY}\s*|\s*{_CURRENCY}$", r"\1", regex=True)
    return cells.str.replace(r"[ '’](\d{3})", r"\1", regex=True)


def _pattern(mark: str) -> str:
    group = "," if mark == "." else "."
    whole = (
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    )
    number = rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return number.replace(r"\d", "[0-9]")  # other scripts have digits too


def _read(cells: pd.Series, mark: str) -> Floats:
    formed = cells.where(cells.str.fullmatch(_pattern(mark)))
    return _floats(
        pa.array(formed.str.replace("," if mark == "." else ".", "").str.replace(",", "."))
    )


def _floats(cells: pa.Array) -> Floats:
    """Correctly rounded, so that a price survives being written and read again."""
    return np.asarray(cells.cast(pa.float64()), dtype=float)
