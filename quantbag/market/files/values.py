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
    used = {n: field for fields in layout.fields.values() for field, n in fields.items()}
    cells = {n: table.body[n] for n in used}
    semicolons = table.separator == ";"
    quick = (
        {}
        if semicolons or options.decimal == ","
        else {n: plain_numbers(column) for n, column in cells.items()}
    )
    needed = [n for n in used if options.returns or used[n] not in SOURCES]
    if options.decimal or all(quick.get(n) is not None for n in needed):
        mark: str = options.decimal or "."
    else:
        mark = decimal_mark((cells[n] for n in needed), table.place, semicolons=semicolons)
    numbers = {}
    unreadable = {}
    for n, field in used.items():
        if mark == "." and (values := quick.get(n)) is not None:
            numbers[n] = values
            continue
        numbers[n], bad = parse_numbers(cells[n], mark, field)
        if bad.any() and (field not in SOURCES or options.returns):
            unreadable[n] = bad

    by_permno = layout.ticker is not None and "permno" in layout.header[layout.ticker].lower()
    for n, field in used.items():
        if field == "close" and (by_permno or _CRSP_PRICE.fullmatch(layout.header[n])):
            # A minus marks the midpoint of bid and ask on a day with no trade, and zero a day with
            # neither.
            numbers[n] = np.where(numbers[n] == 0, np.nan, abs(numbers[n]))
        elif field in RETURNS:
            codes = FRENCH_CODES + _CRSP_CODES * (
                field == "final_return" or layout.header[n].lower() == "ret"
            )
            numbers[n] = np.where(np.isin(numbers[n], codes), np.nan, numbers[n])
    if options.returns:
        signed = {n for n in used if as_text(cells[n].head(200)).str.contains("%").any()}
        _to_fractions(
            table, {n: layout.header[n] for n in used if n not in signed}, numbers, options.returns
        )
    elif layout.kind == "wide":
        _check_wide(table, layout, numbers)
    return Values(numbers, unreadable, mark)


def is_vouched(layout: Layout, fields: dict[str, int]) -> bool:
    """Whether the returns are CRSP's or Compustat's own."""
    if not {"close", "total_return"} <= fields.keys():
        return False
    close, returns = (layout.header[fields[name]] for name in ("close", "total_return"))
    return bool(_VENDORS_PRICE.fullmatch(close) and _VENDORS_RETURN.fullmatch(returns))


def _to_fractions(
    table: RawTable, names: dict[int, str], numbers: dict[int, Floats], unit: str | bool
) -> None:
    """Returns declared with no unit are in percent only where some could not be fractions."""
    given = {n: values for n in names if len(values := numbers[n][~np.isnan(numbers[n])])}
    percent = unit == "percent" or (
        unit is True and any(np.mean(values < -1) > 0.01 for values in given.values())
    )
    typical = {n: np.median(abs(values)) for n, values in given.items() if len(values) >= 5}
    if typical and np.median(list(typical.values())) > (
        30 if percent else 0.15 if unit is True else 0.3
    ):
        raise DataError(
            f"{table.place}: values such as {np.median(list(typical.values())):g} are too large "
            f"to be returns in {'percent' if percent else 'fractions'}. Set "
            f"{option('returns', 'percent')} if 1 means 1%, or remove the option if they are "
            "prices."
        )
    if percent:
        numbers |= {n: numbers[n] / 100 for n in names}


def _check_wide(table: RawTable, layout: Layout, numbers: dict[int, Floats]) -> None:
    """Refuse columns under unknown headers that are returns, or one ticker's open, high, low and
    close.
    """
    negative = [
        n for n, values in numbers.items() if np.sum(values < 0) > max(1, np.sum(values > 0) / 4)
    ]
    if len(negative) > len(numbers) / 2:
        raise not_prices(table, layout.header[negative[0]])
    full = [values for values in numbers.values() if np.isfinite(values).mean() > 0.9]
    if not 4 <= len(full) <= 12 or len(full[0]) < 10:
        return
    values = np.column_stack(full)
    values = values[~np.isnan(values).any(axis=1)][:1000]
    values = values[:, np.argsort(values.sum(axis=0))].T
    for low, one, other, high in zip(values, values[1:], values[2:], values[3:], strict=False):
        inside = (
            (low <= np.minimum(one, other)) & (np.maximum(one, other) <= high) & (high < low * 1.3)
        )
        if inside.sum() > 0.9 * len(inside) and min(
            (one > other).sum(), (one < other).sum()
        ) > 0.2 * len(inside):
            raise no_close(table, layout.header)
