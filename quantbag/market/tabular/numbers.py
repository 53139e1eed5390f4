"""Cells to numbers. The decimal mark is decided once for a whole file."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quantbag.errors import DataError
from quantbag.market.options import option
from quantbag.market.tabular.cells import FLAGS, MISSING, TEXT, as_text
from quantbag.market.tabular.vocabulary import RETURNS
from quantbag.timing import Bools, Floats

SCALES = {
    **dict.fromkeys(("k", "tsd"), 1e3),
    **dict.fromkeys(("m", "mio", "mn"), 1e6),
    **dict.fromkeys(("b", "bn", "mrd"), 1e9),
    "万": 1e4,
    "亿": 1e8,
}
"""The suffixes of a volume, such as the K of 12.5K."""
_SCALE = rf"(?i)\s*({'|'.join(SCALES)})\.?$"
_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|GBX|CHF|JPY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
    r"|Rs\.?|kr\.?|zł|円|元)"
)
_BLANK = pa.array(["", "null"])
_SAMPLE_SIZE = 500
_FIRST_CELLS = 20


def decimal_mark(
    columns: Iterable[pd.Series], place: str, *, semicolons: bool, counts: bool = False
) -> str:
    """Return the mark under which the most cells, from all through the file, are well formed.

    Where every mark has three digits after it, a point is a decimal point unless the file has
    semicolons, the sign of a locale that groups thousands with points. A comma is then ambiguous,
    and refused, except in ``counts`` such as shares, where 1,500 is fifteen hundred.
    """
    samples = [
        column.iloc[:: len(column) // _SAMPLE_SIZE + 1]
        for column in columns
        if not _is_numeric(column)
    ]
    cells = _texts(pd.concat(samples)) if samples else pd.Series(dtype=TEXT)
    if not semicolons and not cells.str.contains(r"[,']|\..*\.").any():
        return "."
    _refuse_32nds(cells, place)
    cells = _bare(_without_percent(cells)).str.replace(_SCALE, "", regex=True)
    fits_point = cells.str.fullmatch(_pattern("."))
    fits_comma = cells.str.fullmatch(_pattern(","))
    if fits_point.sum() != fits_comma.sum():
        return "." if fits_point.sum() > fits_comma.sum() else ","
    if counts and not semicolons:
        return "."
    points_may_group = semicolons and not cells.str.fullmatch(r"\d{4,}").any()
    has_mark = cells.str.contains("[.,]" if points_may_group else ",")
    ambiguous = cells[(fits_point | fits_comma) & has_mark]
    if len(ambiguous):
        raise DataError(
            f"{place}: the mark in {ambiguous.iloc[0]!r} could be a decimal mark or a thousands "
            f'mark. Set {option("decimal", ".")} or decimal=",".'
        )
    return "."


def _refuse_32nds(cells: pd.Series, place: str) -> None:
    """Bonds are quoted as 110'165. Thousands are marked so too, but would pass 319."""
    marked = cells[cells.str.fullmatch(r"\d{2,3}'\d{3}")]
    ticks = marked.str[-3:].astype(int)
    if ticks.nunique() >= 10 and ticks.max() < 320:
        raise DataError(
            f"{place}: prices such as {marked.iloc[0]} seem to be in 32nds. Export them as "
            "decimals: 110'165 is 110.515625."
        )


def plain_numbers(column: pd.Series) -> Floats | None:
    """Parse the quick way a column of blanks and finite numbers with no mark but a point."""
    values = _cast(column, ".")
    return None if values is None or np.isinf(values).any() else values


def parse_numbers(column: pd.Series, mark: str, field: str | None = None) -> tuple[Floats, Bools]:
    """Return the values, NaN where a cell is empty or unreadable, and which cells are unreadable.

    Currency signs and thousands marks are dropped, and ``(5)`` is -5. A price file's ``field`` says
    what else a cell may hold. With no field, ``5%`` is 0.05 and ``true`` is 1.
    """
    values = _cast(column, mark)
    if values is not None:
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)

    texts = _texts(column)
    divisor = np.ones(len(texts))
    if field is None or field in RETURNS:
        divisor[texts.str.contains("%").to_numpy(bool)] = 100
        texts = _without_percent(texts)
    cells = _bare(texts)
    missing = cells.str.lower().isin(MISSING).to_numpy(bool)
    if field is not None:  # CRSP and SAS write a letter that says why a number is missing.
        missing = missing | cells.str.fullmatch(r"\.?[A-Z]").to_numpy(bool)

    if field == "volume":
        values = _read_scaled(cells, mark)
    elif field == "split":
        values = _read_ratios(cells, mark)
    else:
        values = _read(cells, mark) / divisor
    if field is None:
        unread = np.isnan(values) & ~missing
        values[unread] = cells[unread].str.lower().map(FLAGS).to_numpy(float)
    if column.dtype == object:  # A spreadsheet's column mixes numbers with text.
        is_native = ~column.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
        native = column[is_native].astype("str")
        if field is None:
            native = native.replace({"True": "1", "False": "0"})
        values[is_native] = pd.to_numeric(native, errors="coerce")
        missing = np.where(is_native, column.isna(), missing)
    return np.where(np.isfinite(values), values, np.nan), ~np.isfinite(values) & ~missing


def parse_count(text: str) -> float:
    """Parse one count as a person types it, such as ``1,500`` or ``(40)``; NaN if it is none."""
    values, _ = parse_numbers(pd.Series([text], dtype=TEXT), ".", "close")
    return float(values[0])


def _cast(column: pd.Series, mark: str) -> Floats | None:
    """Return the values if Arrow can parse every cell, but for spaces around it."""
    if column.dtype == float:
        return np.asarray(column.array)
    if _is_numeric(column):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column.array, from_pandas=True)
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            if mark == ",":  # A point is then a thousands mark, and must fail the cast.
                cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
            # Arrow is slow to fail, so the first cells show which way is worth trying.
            with suppress(pa.ArrowInvalid):
                _floats(cells[:_FIRST_CELLS])
                return _floats(cells)
            _floats(_unpadded(cells[:_FIRST_CELLS]))
            return _floats(_unpadded(cells))
    return None


def _unpadded(cells: pa.Array) -> pa.Array:
    """Trim the spaces that align a column, and mark its blanks as missing."""
    trimmed = pc.ascii_trim(cells, " ")
    return pc.if_else(pc.is_in(trimmed, _BLANK), None, trimmed)


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(column))


def _texts(column: pd.Series) -> pd.Series:
    """Return the cells that are text. Those held as numbers count as empty."""
    if column.dtype == object:
        column = column.map(lambda cell: cell if isinstance(cell, str) else "")
    return as_text(column)


def _without_percent(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"[\s\pZ]*%", "", regex=True)


def _bare(cells: pd.Series) -> pd.Series:
    """Drop quotes, currency signs and spaces between thousands, and put any minus first."""
    cells = cells.str.normalize("NFKC").str.strip(" \t\"'").str.replace("−", "-")
    cells = cells.str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(r"^([\d.,]*\d)-$", r"-\1", regex=True)
    cells = cells.str.replace(rf"^([-+]?){_CURRENCY}\s*|\s*{_CURRENCY}$", r"\1", regex=True)
    return cells.str.replace(r"[ '’](\d{3})", r"\1", regex=True)


def _pattern(mark: str) -> str:
    """Return the pattern of a number whose thousands are grouped by threes, or as in India."""
    group = "[,]" if mark == "." else "[.]"
    by_threes = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    by_lakhs = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    whole = rf"(?:\d+|{by_threes}|{by_lakhs})"
    number = rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return number.replace(r"\d", "[0-9]")  # Other scripts have digits too.


def _read(cells: pd.Series, mark: str) -> Floats:
    well_formed = cells.where(cells.str.fullmatch(_pattern(mark)))
    ungrouped = well_formed.str.replace("," if mark == "." else ".", "")
    return _floats(pa.array(ungrouped.str.replace(",", ".")))


def _read_scaled(cells: pd.Series, mark: str) -> Floats:
    """Read volumes such as 12.5K."""
    if not cells.str.match(r".*\pL\.?$").any():
        return _read(cells, mark).copy()
    suffixes = cells.str.replace(r"^[^\pL]*|\.$", "", regex=True).str.lower()
    scales = suffixes.map(SCALES).fillna(1).to_numpy(float)
    return np.asarray(_read(cells.str.replace(_SCALE, "", regex=True), mark) * scales)


def _read_ratios(cells: pd.Series, mark: str) -> Floats:
    """Read splits such as 2, 3:2 or 1-for-10."""
    new_shares = cells.str.replace(r"([:/]|-?for).*", "", regex=True)
    old_shares = cells.str.replace(r"^.*?([:/]|-?for-?|$)", "", n=1, regex=True).replace("", "1")
    return _read(new_shares, mark) * (1 / _read(old_shares, mark))


def _floats(cells: pa.Array) -> Floats:
    """Cast with correct rounding, so that a price survives being written and read again."""
    return np.asarray(cells.cast(pa.float64()), dtype=float)
