"""What a contract's name says: its root, and the month in which it is delivered."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.timing import Floats

MONTH_CODES = "FGHJKMNQUVXZ"
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
YEARS_AHEAD = 15
"""No contract is listed further ahead than this."""

HAS_DIGIT = re.compile(r"\d")
"""A quick test that every name of a contract passes."""
_AROUND_NAME = re.compile(
    rf"^[{MONTH_CODES}] \(|\)$|\.[A-Z]+$| (INDEX|COMDTY|CURNCY|[CP]S)$"
    r"|[ _,]+(DAILY|INTRADAY|PRICE-HISTORY|\d+(D|DAY|HOUR|MIN))(?![A-Z]).*"
)
"""What vendors add, as in ``H (Mar 24)``, ``ESH24.CME``, ``ESH4 Index`` and ``ES_H24_1day``."""
_SPREAD = re.compile(rf"(?i)[{MONTH_CODES}]\d\d? ?[-:/] ?[A-Z0-9]*[{MONTH_CODES}]\d\d?$")
_ROOT = r"(?P<root>.*?)[ _/-]?"
_YEAR = r"(?P<year>(?:19|20)\d\d|\d\d?)"
_ROOT_APART = r"(?P<root>.*?)(?:^|[ _-])"
_LONG_YEAR = r"(?P<year>(?:19|20)?\d\d)"
_CODE = rf"(?P<month>[{MONTH_CODES}])"
_NAME = rf"(?P<month>{'|'.join(MONTHS)})"
_NUMBER = r"(?P<month>0[1-9]|1[0-2])"
_FORMS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_ROOT_APART}\d\d?{_NAME}{_LONG_YEAR}",  # BTC-29MAR24
        rf"{_ROOT}{_NAME}[A-Z]*[ '-]?{_YEAR}",  # ES Mar24
        rf"{_ROOT}{_CODE}[ _-]?{_YEAR}",  # ESH24
        rf"{_ROOT}{_LONG_YEAR}{_CODE}",  # ES-2024H
        # ES 2024-03, or 20240300
        rf"{_ROOT}(?P<year>(?:19|20)\d\d)[-/]?{_NUMBER}(?:[-/]?\d\d(?: [\d:]+)?)?",
        rf"{_ROOT_APART}(?P<month>0?[1-9]|1[0-2])[-./]{_LONG_YEAR}",  # ES 03-24
        rf"{_ROOT}(?P<year>\d\d){_NUMBER}",  # RB2403
        rf"(?P<root>[A-Z]{{2}})(?P<year>\d){_NUMBER}",  # TA403
    )
)


class Contract(NamedTuple):
    root: str
    """Empty where the name is only a date."""
    month: int
    """The delivery month, counted from January 1970."""


@lru_cache(maxsize=1 << 14)
def parse_contract(name: str, traded_in: int) -> Contract | None:
    """Read a name such as ``ESH24``, or return None. The year ``traded_in`` settles its decade."""
    text = _AROUND_NAME.sub("", name.strip().upper())
    for form in _FORMS:
        match = form.fullmatch(text)
        if not match:
            continue
        span = 10 ** len(match["year"])
        earliest = traded_in - 1
        year = earliest + (int(match["year"]) - earliest) % span
        if year <= traded_in + YEARS_AHEAD:
            return Contract(match["root"], 12 * (year - 1970) + _month_number(match["month"]))
    return None


def is_spread(name: str) -> bool:
    """Tell whether a name is that of the difference of two contracts, such as ``ESH4-ESM4``."""
    return bool(_SPREAD.search(name))


def month_of(time: pd.Timestamp) -> int:
    """Count the months from January 1970."""
    return int(12 * (time.year - 1970) + time.month - 1)


def delivery_months(names: pd.Series, times: pd.Series) -> Floats:
    """Return each row's delivery month, counted from January 1970; NaN where it cannot be read."""
    codes, pairs = pd.factorize(pd.MultiIndex.from_arrays([names.fillna(""), times.dt.year]))
    contracts = [parse_contract(name, year) for name, year in pairs]
    months = np.array([contract.month if contract else np.nan for contract in contracts], float)
    return np.asarray(months[codes])


def same_contract(one: str, other: str, year: int) -> bool:
    """Tell whether two names of one future's contracts, such as 202403 and ESH4, mean the same."""
    first = parse_contract(one, year)
    second = parse_contract(other, year)
    if first and second:
        return first.month == second.month
    return one.strip().upper() == other.strip().upper()


def _month_number(text: str) -> int:
    if text.isdigit():
        return int(text) - 1
    return MONTH_CODES.index(text) if len(text) == 1 else MONTHS.index(text)
