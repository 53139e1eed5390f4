"""Evidence on a rate's unit, percent or fraction, and on the time over which it is earned.

A mistake here is a factor of 100 or of 252, so what the figures leave open is asked for.
"""

import re

import numpy as np
import pandas as pd

from quantbag.market.checks.bars import on_grid
from quantbag.settings import plain
from quantbag.timing import Floats

_PERCENT_HEADER = re.compile(r"%|percent|pct")
_QUOTED_IN_PERCENT = re.compile(
    r"(?i)\^?(d?tb\d\w*|d?gs\d\w*|dff|effr|fedfunds|irx|sofr|sonia|eonia|estr|ir3tib\w*|\w*ibor\w*)"
)
_QUOTED_FINELY = re.compile(r"(?i)sonia|iudsoia|saron")
"""These are published in percent with four decimals or more."""
_YEARLY_HEADER = re.compile(r"(?i)yield|annual|yearly")
_RETURN_HEADER = re.compile(r"r_?f(_.*)?|rfree|risk_?free.*|.*ret(urn)?s?|.*(daily|monthly).*")
BASIS_POINTS_HEADER = re.compile(r"(?i)(\b|_)bps?(\b|_)|basis.?points")
FACTORS_RATE_HEADER = re.compile(r"rf|rfree|riskfree")
FACTOR_HEADERS = ("mktrf", "rmrf", "rmkt", "mktexcess", "mkt", "smb", "hml")
"""Factors' returns, as ``squeezed`` spells them. The riskless rate beside them is a return too."""
_FIRST_NEAR_ZERO = pd.Timestamp("1995-01-01")
"""Since then, some large economy's rate has often been under 0.2%, and none has been 10%."""
_ZERO_YEARS = range(2009, 2017)


def is_factor_in_percent(excess_returns: Floats, rows_a_year: float) -> bool:
    """Say whether a factor's returns are in percent: it moves about 15% a year, not 0.15%."""
    return bool(np.nanmean(np.abs(excess_returns)) * np.sqrt(rows_a_year) > 1.2)


def why_perhaps_percent(header: str, rates: pd.Series, *, is_file: bool) -> str | None:
    """Give a reason to think that yearly ``rates``, by date, are in percent and not fractions.

    Round figures are such a reason only in a file. In a program they are what its author typed.
    """
    values = rates.to_numpy()
    if _PERCENT_HEADER.search(header.lower()):
        return "its header says percent"
    # Rates are quoted to a basis point or less, so fractions have four decimals or more.
    is_coarse = on_grid(np.abs(values), 0.001).all()
    is_recent = rates.index.min() >= _FIRST_NEAR_ZERO
    highest_usual = 0.1 if is_coarse and is_recent else 0.2
    if values.max() >= highest_usual or np.median(values) >= 0.12 or values.min() < -0.015:
        extreme = values[np.abs(values).argmax()]
        return f"as a fraction, {extreme:g} would be {extreme:.0%} a year"
    is_published = _QUOTED_IN_PERCENT.fullmatch(header) and is_coarse
    is_finely_published = _QUOTED_FINELY.fullmatch(header) and on_grid(np.abs(values), 1e-4).all()
    if (is_published or is_finely_published) and values.any():
        return f"{header} is published in percent"
    if is_file and is_coarse and rates.index.max() >= _FIRST_NEAR_ZERO and values.any():
        usual = values[np.abs(values).argmax()]
        return f"rates have been both {usual:g}% and {100 * usual:g}%"

    days_apart = np.diff(rates.index.to_numpy()) / np.timedelta64(1, "D")
    leaps = np.abs(np.diff(values)) >= 0.005 - 1e-9
    close = days_apart <= (35 if is_coarse else 4)
    leaps_often = leaps[close].sum() >= (3 if is_coarse else 10) and leaps[close].mean() > 0.1
    is_quoted = on_grid(np.abs(values), 1e-5).all()
    # Monthly means are off the grid of quotes, but drift as quotes do.
    is_monthly = is_recent and len(values) >= 12 and 25 < np.median(days_apart) <= 35
    drifts = is_monthly and leaps.mean() > 0.3 and np.diff(values).var() < values.var()
    if (leaps_often and is_quoted) or drifts:
        return "as fractions, they would often leap by half a percentage point or more"
    return None


def may_be_returns(
    header: str, by_date: pd.Series, rows_a_year: float, *, in_percent: bool
) -> bool:
    """Say whether rates, as fractions, could each be the return of its own row's period."""
    rates = by_date.to_numpy()
    if rows_a_year < 3.5 or rates.max() <= 0:
        return False
    is_small = rates.max() * rows_a_year < 0.2
    if _RETURN_HEADER.fullmatch(plain(header)):
        # French's daily RF, in percent, looks like a yearly fraction with three decimals.
        is_french = plain(header) == "rf" and rows_a_year > 200 and rates.max() < 0.062
        has_three_decimals = (
            on_grid(abs(rates), 0.001).all() and not on_grid(abs(rates), 0.005).all()
        )
        return bool(is_small or (is_french and (has_three_decimals or header == "RF")))
    if _YEARLY_HEADER.search(header):
        return False
    # Yields are quoted in basis points or tenths of one. A day's return would be lost in that
    # rounding, but a month's is often rounded so.
    is_quoted = on_grid(abs(rates), 1e-5 if in_percent else 1e-4).all()
    is_of_zero_years = by_date.index.year.isin(_ZERO_YEARS).all() and rates.min() < 0.001
    is_more_than_bills_paid = is_of_zero_years and rates.max() * rows_a_year > 0.01
    if is_quoted and (rows_a_year > 14 or is_more_than_bills_paid):
        return False
    # A yield keeps its name when it is divided by 12 or 252.
    is_published = _QUOTED_IN_PERCENT.fullmatch(header) or _QUOTED_FINELY.fullmatch(header)
    is_finely_quoted = on_grid(abs(rates), 1e-6 if in_percent else 1e-5).all()
    if is_published and (is_finely_quoted or is_more_than_bills_paid):
        return False
    return bool(is_small and rates.max() < 0.2 / 12)
