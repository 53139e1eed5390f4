"""Dates written as text. The order of day, month and year is decided once for a whole file."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import option
from quantbag.market.tabular.vocabulary import folded

# How each month's name begins in English, German, French, Spanish, Portuguese, Italian, Dutch and
# the Nordic languages.
_MONTH_STARTS = (
    *("jan|ene|gen", "feb|fev", "mar|mrz|maa|mrt", "apr|avr|abr", "may|mai|mag|mei|maj"),
    *("jun|juin|giu", "jul|juil|lug", "aug|aou|ago", "sep|set", "oct|okt|out|ott", "nov"),
    "dec|dez|dic|des",
)
_MONTH = re.compile("|".join(f"({starts})" for starts in _MONTH_STARTS))
_QUARTER = re.compile(r"[Qq]([1-4])")
_YEAR_DOT_MONTH = re.compile(r"\d{4}\.(0[1-9]|1[0-2]?)")


class _Parts(NamedTuple):
    numbers: list[str]
    month: int | None
    """Where it is written as a word."""


def parse_days(
    texts: list[str], place: str, order: str | None, *, intraday: bool, may_be_sparse: bool = False
) -> tuple[pd.DatetimeIndex, str]:
    """Read distinct dates in the one order of day, month and year that fits them.

    Return them with the name of that order. Dates that fit two orders are refused.
    ``may_be_sparse`` says that rows are often months or years apart, as prices seldom are.
    """
    parts = _split(texts)
    readings = {}
    for name in [order] if order else ["dmy", "mdy", "ymd"]:
        days = (_date(numbers, month, name) for numbers, month in parts)
        ordinals = np.array([day.toordinal() if day else np.nan for day in days], float)
        since_1970 = (ordinals - dt.date(1970, 1, 1).toordinal()).astype("datetime64[D]")
        readings[name] = pd.DatetimeIndex(since_1970.astype("datetime64[us]"))
    most_read = max(dates.notna().sum() for dates in readings.values())
    fitting = {name: dates for name, dates in readings.items() if dates.notna().sum() == most_read}

    # Minute bars do not come one day a month, nor daily bars one a year.
    longest_step = pd.Timedelta(days=20 if intraday else 300)
    dense = {
        name: dates
        for name, dates in fitting.items()
        if not abs(dates.dropna().diff()).median() > longest_step
    }
    dense = {
        name: dates
        for name, dates in dense.items()
        if not _are_months_misread(dates, may_be_sparse)
    }
    if may_be_sparse and list(dense) == ["ymd"] and _may_be_years_misread(dense["ymd"]):
        dense = {}
    (name, dates), *rivals = (dense or fitting).items()
    for rival_name, rival in rivals:
        differing = np.flatnonzero(dates.notna() & (dates != rival))
        if len(differing):
            row = differing[0]
            raise DataError(
                f"{place}: every date fits two readings, so {texts[row]!r} could be "
                f"{dates[row].date()} or {rival[row].date()}. Set {option('date_order', name)} or "
                f'date_order="{rival_name}".'
            )
    return dates, "unambiguous dates" if rivals else name


def _are_months_misread(dates: pd.DatetimeIndex, may_be_sparse: bool) -> bool:
    """Say whether these are the first days of January, as the firsts of months would be."""
    if len(dates) < 4 or dates[-1].day_of_year > 12:
        return False
    days = dates.dropna().unique()
    if len(days) < 4 or days.day_of_year.max() > 12:
        return False
    n_years = days.year.nunique()
    if n_years > 1:
        return bool(len(days) >= 2 * n_years)
    has_every_day = days.day.max() == len(days) and (days.day_of_week >= 5).any()
    return bool(may_be_sparse and has_every_day)


def _may_be_years_misread(dates: pd.DatetimeIndex) -> bool:
    """Say whether days read year first may be years: 31/12/19 and 31/12/20 are not in 1931."""
    days = dates.dropna().unique().sort_values()
    is_daily = len(days) > 1 and (days[1:] - days[:-1]).median() < pd.Timedelta(days=5)
    return bool(len(days) < 6 or (is_daily and (days.day_of_week >= 5).any()))


def month_in(text: str) -> int | None:
    """Return the last month that a word names; a weekday that looks like one comes before it."""
    for word in reversed(re.findall(r"[^\W\d_]{3,}", text)):
        match = _MONTH.match(folded(word))
        if match:
            return match.lastindex
    return None


def _split(texts: list[str]) -> list[_Parts]:
    """Split each text into its numbers and any month's name."""
    # Among 2011.09 and 2011.11, a spreadsheet saves October as 2011.1.
    are_dotted_months = all(map(_YEAR_DOT_MONTH.fullmatch, filter(None, texts)))
    if are_dotted_months and any(len(text) == 7 for text in texts):
        texts = [text and text.ljust(7, "0") for text in texts]
    parts = []
    for text in texts:
        spelled = _QUARTER.sub(_first_month_of_quarter, text)
        if len(spelled) < 50:
            parts.append(_Parts(re.findall(r"\d+", spelled), month_in(spelled)))
        else:
            parts.append(_Parts([], None))

    # "Jan-20" is a month of 2020 if no two rows in turn share a month.
    bare_months = [n for n, (numbers, month) in enumerate(parts) if month and len(numbers) == 1]
    if len(bare_months) > 2 and all(np.diff([parts[n].month or 0 for n in bare_months])):
        for n in bare_months:
            parts[n] = _Parts([str(_year(parts[n].numbers[0]))], parts[n].month)
    return parts


def _first_month_of_quarter(match: re.Match[str]) -> str:
    return f" {3 * int(match[1]) - 2} "


def _date(numbers: list[str], month: int | None, order: str) -> dt.date | None:
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    year_first = bool(numbers) and len(numbers[0]) == 4
    has_year = year_first or (bool(numbers) and len(numbers[-1]) == 4)
    if len(numbers) + bool(month) == 2 and has_year:  # A month alone stands for its first day.
        numbers = [*numbers, "1"] if year_first else ["1", *numbers]
        order = "dmy"
    if month:
        numbers = [*numbers[:1], str(month), *numbers[1:]]
        order = "ymd" if order == "ymd" and not has_year else "dmy"
    if len(numbers) != 3:
        return None
    part = dict(zip("ymd" if year_first else order, numbers, strict=True))
    year = _year(part["y"])
    if not 1700 < year < 2200:
        return None
    try:
        return dt.date(year, int(part["m"]), int(part["d"]))
    except (ValueError, OverflowError):
        return None


def _year(digits: str) -> int:
    """Read two digits as the latest such year that is not far in the future."""
    if len(digits) != 2:
        return int(digits)
    year = 2000 + int(digits)
    return year if year <= dt.date.today().year + 1 else year - 100
