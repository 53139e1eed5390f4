"""``Rates``: a rate of interest that changes through time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import model_validator

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.point_in_time import rate_units
from quantbag.market.point_in_time.inspection import describe_table
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import ParsedTable, TableRows, parse_table
from quantbag.market.point_in_time.table import Length, Table
from quantbag.market.prices import FIELDS, Prices
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import squeezed
from quantbag.settings import plain

PLACE = "The risk-free rate"
_A_YEAR = {"year": 1, "quarter": 4, "month": 12, "week": 52, "day": 252}
_LEAST_GRACE = pd.Timedelta(days=93)
"""Any series' last rate holds this long, since files of rates come out late."""


class Rates(Table):
    """A ``Table`` of one shared series.

    By default a rate is in force from its own date until the next. The last one holds for three
    months, or three of the series' own periods if those are longer, unless ``max_age`` is set.
    """

    per: Literal["year", "quarter", "month", "week", "day"] = "year"
    """The time over which each figure is earned. A day is a trading day."""
    max_age: Length | None = "100 years"

    @model_validator(mode="before")
    @classmethod
    def _in_force_from_its_date(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        settings = {plain(key): value for key, value in given.items() if value is not None}
        if "column" in settings:  # There is only one.
            settings["columns"] = settings.pop("column")
        when = {} if {"known_at", "lag"} & set(settings) else {"lag": 0, "period": "day"}
        return when | {"layout": "shared"} | settings

    @classmethod
    def of(cls, given: Any) -> Any:
        if isinstance(given, Table) and not isinstance(given, cls):
            given = {name: getattr(given, name) for name in given.model_fields_set}
        return super().of(given)

    def on(self, index: pd.DatetimeIndex) -> timing.Floats:
        """Return the yearly rate, as a fraction, known at each close; NaN before the first."""
        rows = self._read().rows
        if "max_age" not in self.model_fields_set:
            _check_not_ended(rows, index)
        return np.asarray(self._joined(rows, index).numbers(PLACE).iloc[:, 0])

    def note(self, index: pd.DatetimeIndex) -> str:
        """State the mean rate over ``index``, and what the source's figures were taken for."""
        annual = self._read()
        mean = pd.Series(self.on(index)).mean()
        return (
            f"The risk-free rate averaged {mean:.2%} a year; the figures under {annual.header!r} "
            f"were read as {annual.units}."
        )

    def describe(self, index: pd.DatetimeIndex) -> dict[str, Any]:
        """Describe how the rates were read, for ``quantbag inspect``."""
        annual = self._read()
        facts = describe_table(annual.parsed, self._joined(annual.rows, index))
        mean_rate = f"{pd.Series(self.on(index)).mean():.2%} a year"
        return facts | {"columns": [annual.header], "units": annual.units, "mean_rate": mean_rate}

    def _read(self) -> "_AnnualRates":
        assert self.source
        source = self.source.given
        version = 0
        if isinstance(source, pd.Series | pd.DataFrame):
            version = int(pd.util.hash_pandas_object(source).sum())
        elif isinstance(source, Path) and source.exists():
            version = source.stat().st_mtime_ns
        return _annual_rates(self, frozenset(self.model_fields_set), version)

    def _joined(self, rows: TableRows, index: pd.DatetimeIndex) -> Joined:
        calendar: dict[str, Any] = dict.fromkeys(FIELDS, pd.DataFrame(1.0, index, [""]))
        return Joined(self, rows, Prices(**calendar))


@dataclass(frozen=True, eq=False)
class _AnnualRates:
    rows: TableRows
    """With one column, of yearly fractions."""
    parsed: ParsedTable
    header: str
    units: str
    """What the figures were taken for, in words."""


@lru_cache(maxsize=8)
def _annual_rates(rates: Rates, stated: frozenset[str], version: int) -> _AnnualRates:
    """Read the rates as yearly fractions. ``stated`` names the settings that the user gave."""
    parsed = parse_table(rates, [], PLACE)
    rows = parsed.rows
    sheet = parsed.sheet
    column = _rate_column(rates, parsed)
    header = sheet.names[column]
    if not sheet.sample(column):
        raise DataError(f"{sheet.place} has no rates under {header!r}. Name another column.")
    dates = rows.time.wall.unique().sort_values()
    rows_a_year = timing.bars_per_year(dates) if len(dates) > 1 else 1.0

    factor = _factor_beside(sheet, column, rows_a_year)
    in_basis_points = bool(rate_units.BASIS_POINTS_HEADER.search(header))
    if factor is not None:
        percent = rate_units.is_factor_in_percent(sheet.numbers(factor).to_numpy(), rows_a_year)
        figures = sheet.numbers(column) / (100 if percent else 1)
        a_year = rows_a_year
        per = f"row ({rows_a_year:.0f} a year), as they stand beside {sheet.names[factor]}"
    else:
        has_signs = any("%" in str(cell) for cell in sheet.sample(column))
        percent = bool(rates.percent) or has_signs or in_basis_points
        figures = sheet.numbers(column, percent=percent) / (100 if in_basis_points else 1)
        a_year = _A_YEAR[rates.per]
        per = rates.per
        by_date = pd.Series(figures.to_numpy()[rows.order], rows.time.wall).dropna()
        if "per" not in stated:
            _check_period(rows.place, header, by_date, rows_a_year, percent=percent)
        if not percent and "percent" not in stated:
            _check_unit(sheet, header, by_date, a_year)
    with np.errstate(over="ignore"):
        annual = figures if a_year == 1 else (1 + figures) ** a_year - 1
    _check_possible(rows.place, figures, annual, percent=percent, per=per)
    unit = "percent" if percent else "fractions"
    units = f"{'basis points' if in_basis_points else unit} a {per}"
    shown = replace(parsed, rows=replace(rows, cells={"a yearly fraction of": annual}))
    return _AnnualRates(replace(rows, cells={PLACE: annual}), shown, header, units)


def _factor(sheet: Sheet) -> int | None:
    columns = {squeezed(name): n for n, name in sheet.names.items() if not sheet.is_text(n)}
    return next((columns[key] for key in rate_units.FACTOR_HEADERS if key in columns), None)


def _is_factors_rate(header: str) -> bool:
    return bool(rate_units.FACTORS_RATE_HEADER.fullmatch(squeezed(header)))


def _factor_beside(sheet: Sheet, column: int, rows_a_year: float) -> int | None:
    """Return a column of a factor's returns, if it shows the rate to be each row's return too.

    So it is in Kenneth French's files. A yearly rate put beside them is far too large for that.
    """
    factor = _factor(sheet) if _is_factors_rate(sheet.names[column]) else None
    if factor is None:
        return None
    returns = sheet.numbers(factor)
    if returns.abs().max() > 100 or not returns.any():  # an index's level, or a column of nothing
        return None
    percent = rate_units.is_factor_in_percent(returns.to_numpy(), rows_a_year)
    highest = sheet.numbers(column).max() * rows_a_year / (100 if percent else 1)
    return factor if highest < 0.25 else None


def _rate_column(rates: Rates, parsed: ParsedTable) -> int:
    sheet = parsed.sheet
    if len(rates.columns) == 1:
        return sheet.find(rates.columns[0], "column")
    french = next((n for n, name in sheet.names.items() if _is_factors_rate(name)), None)
    if french is not None and _factor(sheet) is not None:
        return french
    keys = {parsed.keys.date, parsed.keys.known_at, *sheet.parts_of_time(parsed.keys.date)}
    others = [
        n for n, name in sheet.names.items() if name and n not in (*keys, *sheet.date_columns)
    ]
    numeric = [n for n in others if sheet.sample(n) and not sheet.is_text(n)]
    if len(numeric) != 1:
        raise DataError(
            f"{sheet.place} has the columns {', '.join(sheet.names[n] for n in others)}. Name the "
            "one rate, with column=."
        )
    return numeric[0]


def _check_period(
    place: str, header: str, rates: pd.Series, rows_a_year: float, *, percent: bool
) -> None:
    if not rate_units.may_be_returns(header, rates, rows_a_year, in_percent=percent):
        return
    per = min(_A_YEAR, key=lambda period: abs(np.log(_A_YEAR[period] / rows_a_year)))
    unit = "" if percent else " Add percent=True if 1 means 1%."
    figure = rates.max() * (100 if percent else 1)
    raise DataError(
        f"{place}: figures such as {figure:g} under {header!r} could be yearly rates, or "
        f"each {per}'s return. Say which, with per='year' or per='{per}', as in "
        f"risk_free={{'table': ..., 'per': '{per}'}}.{unit}"
    )


def _check_unit(sheet: Sheet, header: str, rates: pd.Series, a_year: float) -> None:
    with np.errstate(over="ignore"):
        annual = rates if a_year == 1 else (1 + rates) ** a_year - 1
    if annual.max() >= 0.5 or annual.min() <= -0.1:
        return  # These cannot be fractions, and are refused as such.
    reason = rate_units.why_perhaps_percent(header, annual, is_file=sheet.table.form != "frame")
    if reason:
        raise DataError(
            f"{sheet.place}: its figures could be percent or fractions; {reason}. Say which, as "
            "risk_free={'table': ..., 'percent': True} if 0.2 means 0.2%, or with percent=False "
            "if it means 20%."
        )


def _check_possible(
    place: str, figures: pd.Series, annual: pd.Series, *, percent: bool, per: str
) -> None:
    impossible = (annual <= -0.1) | (annual >= 0.5)
    if not impossible.any():
        return
    figure = figures[impossible].iloc[0] * (100 if percent else 1)
    if not percent and figures.dropna().between(0.999, 1.02).all() and figures.nunique() > 3:
        remedy = "If each is 1 plus a return, subtract the 1, and say with per= over what time."
    elif not percent:
        remedy = "If its figures are in percent, say so: risk_free={'table': ..., 'percent': True}."
    elif per != "year":
        remedy = "If they are yearly rates, however often they are quoted, set per='year'."
    else:
        remedy = "Correct it. Rates from -10% to 50% are taken."
    rate = min(annual[impossible].iloc[0], 1e4)
    raise DataError(f"{place} has {figure:g}, which would be {rate:.0%} a year. {remedy}")


def _check_not_ended(rows: TableRows, index: pd.DatetimeIndex) -> None:
    """Refuse bars long after the last rate. One row alone is a rate that never changes."""
    dates = rows.published.wall.unique().sort_values()
    if len(dates) < 2 or len(index) < 2:
        return
    gaps = dates[1:] - dates[:-1]
    grace = max(_LEAST_GRACE, 3 * gaps.median())
    if gaps.median() > pd.Timedelta(days=7):  # A list of changes may be silent for years.
        grace = max(grace, gaps.max())
    last_needed = index[-2].tz_localize(None)
    if last_needed > dates[-1] + grace:
        n_years = (last_needed - dates[-1]).days // 365 + 1
        raise DataError(
            f"{rows.place} ends on {dates[-1].date()}, and the prices run to {index[-1].date()}. "
            "Give newer rates, or end the test sooner. If the last rate did stay in force, say "
            f"so with risk_free={{'table': ..., 'max_age': '{n_years} years'}}."
        )
