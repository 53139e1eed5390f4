"""A table of the page, as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import MISSING, forecast_unit, percent
from quantbag.study import Result

MOST_ROWS = 1000
FINE = percent(2, sign=True)


class Column(NamedTuple):
    key: str
    heading: str
    form: Any = None
    """Turns a number into text; a column without one holds words."""
    interval: bool = False
    """Show ``key_low`` to ``key_high`` under the figure."""
    always: bool = False
    """Show it even if it is all NaN."""
    under: str = ""
    """The column whose text goes under each cell."""
    prose: bool = False
    """It holds sentences, which may wrap and are not shortened as names are."""


@dataclass(frozen=True)
class Table:
    title: str
    reading: str
    columns: list[Column]
    rows: list[list[tuple[str, str]]]
    """Each cell's text, and the smaller text under it."""

    @property
    def empty(self) -> bool:
        return not self.rows or len(self.columns) < 2

    def in_order(self, names: Sequence[str]) -> list[list[tuple[str, str]]]:
        """The rows, by the place of their first cell among ``names``."""
        places = {name: place for place, name in enumerate(names)}
        return sorted(self.rows, key=lambda row: places.get(row[0][0], len(places)))


MODEL = Column("model", "Model")
TICKER = Column("ticker", "Ticker")


def table_of(
    title: str, reading: str, table: pd.DataFrame, columns: Sequence[Column], most: int = MOST_ROWS
) -> Table:
    """A column that the study has no figures for is left out."""
    if len(table) > most:
        reading += f" These are the first {most:,} of {len(table):,} rows."
    table = table.head(most).reset_index()
    shown = [c for c in columns if c.key in table and (c.always or table[c.key].notna().any())]
    return Table(
        title,
        reading,
        shown,
        [list(row) for row in zip(*(_cells(table, c) for c in shown), strict=True)],
    )


def _cells(table: pd.DataFrame, column: Column) -> list[tuple[str, str]]:
    key = column.key
    form = column.form
    interval = column.interval
    under = table[column.under].tolist() if column.under else [""] * len(table)
    if form is None:
        return list(
            zip(table[key].astype(str).where(table[key].notna(), MISSING), under, strict=True)
        )
    values = table[key].to_numpy(float).tolist()
    if not interval:
        return list(zip(map(form, values), under, strict=True))
    bounds = zip(
        values, table[f"{key}_low"].astype(float), table[f"{key}_high"].astype(float), strict=True
    )
    return [
        (form(value), "" if pd.isna(low) else f"{form(low)} to\xa0{form(high)}")
        for value, low, high in bounds
    ]


def in_units(
    result: Result, table: pd.DataFrame, columns: str = "forecast|members"
) -> tuple[pd.DataFrame, str]:
    """The ``columns`` that match in the units shown, and those units: the first model's, then any
    that differ.
    """
    models = (
        list(table.loc[table.filter(regex=columns).notna().any(axis=1), "model"].unique())
        or result.models
    )
    units = {model: forecast_unit(result, model) for model in models}
    scale = table["model"].map({model: scale for model, (_, scale) in units.items()}).astype(float)
    (usual, _), *_ = units.values()
    others = "".join(
        f"; {figures.shortened(model, 16)}: {unit}"
        for model, (unit, _) in units.items()
        if unit != usual
    )
    return table.assign(**table.filter(regex=columns).mul(scale, axis=0)), usual + others
