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

ENDS_IN_A_YEAR = re.compile(r"\d(\.[A-Za-z]+)?\s*$")
"""A quick test that every name of a contract passes."""
_SPREAD = re.compile(rf"(?i)[{MONTH_CODES}]\d\d? ?[-:/] ?[A-Z0-9]*[{MONTH_CODES}]\d\d?$")
_ROOT = r"(?P<root>.*?)[ _/-]?"
_YEAR = r"(?P<year>(?:19|20)\d\d|\d\d?)"
_FORMS = tuple(
    re.compile(pattern)
    for pattern in (
        # ES Mar24, then ESH24, ES 2024-03 or 20240300, and RB2403
        rf"{_ROOT}(?P<month>{'|'.join(MONTHS)})[A-Z]*[ '-]?{_YEAR}",
        rf"{_ROOT}(?P<month>[{MONTH_CODES}])[ _-]?{_YEAR}",
        rf"{_ROOT}(?P<year>(?:19|20)\d\d)[-/]?(?P<month>0[1-9]|1[0-2])(?:[-/]?\d\d(?: [\d:]+)?)?",
        rf"{_ROOT}(?P<year>\d\d)(?P<month>0[1-9]|1[0-2])",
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
    text = re.sub(r"\.[A-Z]+$", "", name.strip().upper())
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
