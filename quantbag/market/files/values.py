"""A table's columns of numbers, with what their vendors mean by a sign, a code or a unit."""

import re
from dataclasses import dataclass

import numpy as np

from quantbag.errors import DataError
from quantbag.market.files.layout import Layout, no_close, not_prices
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.cells import as_text
from quantbag.market.tabular.numbers import decimal_mark, parse_numbers, plain_numbers
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import RETURNS, SOURCES
from quantbag.timing import Bools, Floats

_CRSP_PRICE = re.compile(r"(?i)(dly|mth)?prc")
_VENDORS_PRICE = re.compile(r"(?i)(dly|mth)?prc|dlyclose|prcc[dm]")
_VENDORS_RETURN = re.compile(r"(?i)(dly|mth)?ret|trt1m")
_CRSP_CODES = (-44, -55, -66, -77, -88, -99)
FRENCH_CODES = (-99.99, -999)
"""Numbers that stand for a missing return."""


@dataclass(frozen=True)
class Values:
    """By the position of each column that is used."""

    numbers: dict[int, Floats]
    unreadable: dict[int, Bools]
    """The cells that are not numbers, in the columns that have some."""
    mark: str


def read_values(table: RawTable, layout: Layout, options: ReadOptions) -> Values:
    """Parse every column that the layout uses."""
    used = {n: field for fields in layout.fields.values() for field, n in fields.items()}
    values = _parse(table, used, options)
    numbers = values.numbers
    by_permno = layout.ticker is not None and "permno" in layout.header[layout.ticker].lower()
    for column, field in used.items():
        header = layout.header[column]
        if field == "close" and (by_permno or _CRSP_PRICE.fullmatch(header)):
            # A minus marks the midpoint of bid and ask on a day with no trade, and zero a day with
            # neither.
            numbers[column] = np.where(numbers[column] == 0, np.nan, abs(numbers[column]))
        elif field in RETURNS:
            is_crsp = field == "final_return" or header.lower() == "ret"
            codes = FRENCH_CODES + _CRSP_CODES if is_crsp else FRENCH_CODES
            numbers[column] = np.where(np.isin(numbers[column], codes), np.nan, numbers[column])
    if options.returns:
        bare = [n for n in used if not as_text(table.body[n].head(200)).str.contains("%").any()]
        if _are_percent(table, [numbers[n] for n in bare], options.returns):
            numbers |= {n: numbers[n] / 100 for n in bare}
    elif layout.kind == "wide":
        _check_not_returns(table, layout, numbers)
        _check_not_one_ticker(table, layout, numbers)
    return values


def is_vouched(layout: Layout, fields: dict[str, int]) -> bool:
    """Say whether the returns are CRSP's or Compustat's own."""
    if not {"close", "total_return"} <= fields.keys():
        return False
    close, returns = (layout.header[fields[name]] for name in ("close", "total_return"))
    return bool(_VENDORS_PRICE.fullmatch(close) and _VENDORS_RETURN.fullmatch(returns))


def _parse(table: RawTable, used: dict[int, str], options: ReadOptions) -> Values:
    cells = {n: table.body[n] for n in used}
    semicolons = table.separator == ";"
    quick = {}
    if not semicolons and options.decimal != ",":
        quick = {n: plain_numbers(column) for n, column in cells.items()}
    needed = {n for n, field in used.items() if options.returns or field not in SOURCES}
    mark: str = options.decimal or "."
    if not options.decimal and any(quick.get(n) is None for n in needed):
        mark = decimal_mark((cells[n] for n in sorted(needed)), table.place, semicolons=semicolons)
    values = Values({}, {}, mark)
    for column, field in used.items():
        numbers = quick.get(column) if mark == "." else None
        if numbers is None:
            numbers, unreadable = parse_numbers(cells[column], mark, field)
            if column in needed and unreadable.any():
                values.unreadable[column] = unreadable
        values.numbers[column] = numbers
    return values


def _are_percent(table: RawTable, columns: list[Floats], unit: str | bool) -> bool:
    """Say whether returns are in percent, and refuse any that are too large for their unit.

    Returns declared with no unit are in percent only where some could not be fractions.
    """
    returns = [column[~np.isnan(column)] for column in columns]
    percent = unit == "percent"
    largest_typical = 0.3
    if unit is True:
        percent = any(np.mean(column < -1) > 0.01 for column in returns if len(column))
        largest_typical = 0.15
    sizes = [np.median(abs(column)) for column in returns if len(column) >= 5]
    if sizes and np.median(sizes) > (30 if percent else largest_typical):
        raise DataError(
            f"{table.place}: values such as {np.median(sizes):g} are too large to be returns in "
            f"{'percent' if percent else 'fractions'}. Set {option('returns', 'percent')} if 1 "
            "means 1%, or remove the option if they are prices."
        )
    return percent


def _check_not_returns(table: RawTable, layout: Layout, numbers: dict[int, Floats]) -> None:
    """Refuse a wide table most of whose columns are often negative."""
    often_negative = [
        n for n, values in numbers.items() if np.sum(values < 0) > max(1, np.sum(values > 0) / 4)
    ]
    if len(often_negative) > len(numbers) / 2:
        error = not_prices(table, layout.header[often_negative[0]])
        raise DataError(f"{error} A back-adjusted future needs its traded contract's price too.")


def _check_not_one_ticker(table: RawTable, layout: Layout, numbers: dict[int, Floats]) -> None:
    """Refuse a wide table whose unknown headers hide one ticker's open, high, low and close."""
    full = [values for values in numbers.values() if np.isfinite(values).mean() > 0.9]
    if not 4 <= len(full) <= 12 or len(full[0]) < 10:
        return
    rows = np.column_stack(full)
    rows = rows[~np.isnan(rows).any(axis=1)][:1000]
    by_size = rows[:, np.argsort(rows.sum(axis=0))].T
    for first in range(len(by_size) - 3):
        low, one, other, high = by_size[first : first + 4]
        inside = (low <= np.minimum(one, other)) & (np.maximum(one, other) <= high)
        is_bar = inside & (high < low * 1.3)
        n_crossings = min((one > other).sum(), (one < other).sum())
        if is_bar.sum() > 0.9 * len(rows) and n_crossings > 0.2 * len(rows):
            raise no_close(table, layout.header)
