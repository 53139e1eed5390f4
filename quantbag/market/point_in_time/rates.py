"""``Rates``: a rate of interest that changes through time."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import model_validator

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import TableRows, read_rows
from quantbag.market.point_in_time.table import Table
from quantbag.market.prices import FIELDS, Prices
from quantbag.settings import plain

PLACE = "The risk-free rate"
_A_YEAR = {"year": 1, "month": 12, "day": 252}


class Rates(Table):
    """A ``Table`` of one shared series.

    By default a rate is in force from its own date until the next.
    """

    per: Literal["year", "month", "day"] = "year"
    """The time over which each figure is earned. A day is a trading day."""

    @model_validator(mode="before")
    @classmethod
    def _in_force_from_its_date(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        keys = {plain(key): value for key, value in given.items() if value is not None}
        when = {} if {"known_at", "lag"} & set(keys) else {"lag": 0, "period": "day"}
        return when | {"max_age": "100 years", "layout": "shared"} | keys

    @classmethod
    def of(cls, given: Any) -> Any:
        if isinstance(given, Table) and not isinstance(given, cls):
            given = {name: getattr(given, name) for name in given.model_fields_set}
        return super().of(given)

    def on(self, index: pd.DatetimeIndex) -> timing.Floats:
        """The annual rate, as a fraction, that was known at each close; NaN before the first."""
        assert self.source
        given = self.source.given
        if isinstance(given, pd.Series | pd.DataFrame):
            version = int(pd.util.hash_pandas_object(given).sum())
        else:
            version = given.stat().st_mtime_ns if isinstance(given, Path) and given.exists() else 0
        rows = _annual_rows(self, version)
        calendar: dict[str, Any] = dict.fromkeys(FIELDS, pd.DataFrame(1.0, index, [""]))
        return np.asarray(Joined(self, rows, Prices(**calendar)).numbers(PLACE).iloc[:, 0])


@lru_cache(maxsize=8)
def _annual_rows(rates: Rates, version: int) -> TableRows:
    rows = read_rows(rates, [], PLACE)
    names = {plain(name): name for name in rows.cells}
    if {"mkt_rf", "rf"} <= set(
        names
    ):  # Kenneth French's files give each row's own return, in percent.
        scale = 100 if rows.cells[names["mkt_rf"]].min() < -1 else 1
        rate = rows.cells[names["rf"]] / scale
        a_year = timing.bars_per_year(rows.time.wall.unique().sort_values())
    elif len(names) == 1 and pd.api.types.is_float_dtype(rate := next(iter(rows.cells.values()))):
        a_year = _A_YEAR[rates.per]
    else:
        raise DataError(
            f"{rows.place} has the columns {', '.join(rows.cells)}. Name the one rate, with "
            "column=."
        )
    annual = rate if a_year == 1 else (1 + rate) ** a_year - 1
    odd = (annual <= -0.1) | (annual >= 0.5)
    if odd.any():
        raise DataError(
            f"{rows.place} has {rate[odd].iloc[0]:g}, which would be {annual[odd].iloc[0]:.0%} a year. If its figures "
            "are in percent, say so: risk_free={'table': ..., 'percent': True}."
        )
    return replace(rows, cells={PLACE: annual})
