"""A table of the page, as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import MISSING, Format
from quantbag.study import Result
from quantbag.timing import Floats

MOST_ROWS = 1000


class Column(NamedTuple):
    key: str
    heading: str
    form: Format | None = None
    """Turns a number into text. A column without one holds words or times."""
    interval: bool = False
    """Show ``key_low`` to ``key_high`` under the figure."""
    always: bool = False
    """Show it even if it is all NaN."""
    under: str = ""
    """The column whose text goes under each cell."""
    prose: bool = False
    """It holds sentences, which may wrap and are not shortened as names are."""


class Cell(NamedTuple):
    text: str
    under: str = ""
    """Smaller text beneath."""
    rank: int = 0
    """A number's place in its column, from 1, so that sorting does not depend on its rounding."""


@dataclass(frozen=True)
class Table:
    title: str
    reading: str
    """A line on how to read it."""
    columns: list[Column]
    rows: list[tuple[Cell, ...]]

    @property
    def empty(self) -> bool:
        return not self.rows or len(self.columns) < 2

    def in_order(self, names: Sequence[str]) -> list[tuple[Cell, ...]]:
        """Sort the rows by the place of their first cell among ``names``."""
        places = {name: place for place, name in enumerate(names)}
        return sorted(self.rows, key=lambda row: places.get(row[0].text, len(places)))


MODEL = Column("model", "Model")
TICKER = Column("ticker", "Ticker")


def table_of(
    title: str, reading: str, table: pd.DataFrame, columns: Sequence[Column], most: int = MOST_ROWS
) -> Table:
    """Format a table's first rows. A column that the study has no figures for is left out."""
    if len(table) > most:
        reading += f" These are the first {most:,} of {len(table):,} rows."
    table = table.head(most).reset_index()
    present = [column for column in columns if column.key in table]
    shown = [column for column in present if column.always or table[column.key].notna().any()]
    cells = [_cells(table, column) for column in shown]
    return Table(title, reading, shown, list(zip(*cells, strict=True)))


def _cells(table: pd.DataFrame, column: Column) -> list[Cell]:
    under = _words(table[column.under], "") if column.under in table else [""] * len(table)
    if column.form is None:
        return list(map(Cell, _words(table[column.key], MISSING), under))
    values = table[column.key].to_numpy(float, na_value=np.nan)
    if column.interval and f"{column.key}_low" in table:
        lows = table[f"{column.key}_low"].to_numpy(float)
        highs = table[f"{column.key}_high"].to_numpy(float)
        under = [
            "" if np.isnan(low) else f"{column.form(low)} to\xa0{column.form(high)}"
            for low, high in zip(lows, highs, strict=True)
        ]
    return list(map(Cell, map(column.form, values.tolist()), under, ranks(values).tolist()))


def _words(cells: pd.Series, missing: str) -> list[str]:
    write = figures.bar if cells.dtype.kind == "M" else str
    return [missing if pd.isna(cell) else write(cell) for cell in cells.tolist()]


def ranks(values: Floats) -> np.ndarray:
    """Number the values in rising order, from 1. A missing one gets 0."""
    places = np.unique(values, return_inverse=True)[1].reshape(values.shape) + 1
    return np.where(np.isnan(values), 0, places)


def in_units(
    result: Result, table: pd.DataFrame, pattern: str = "forecast|members"
) -> tuple[pd.DataFrame, str]:
    """Scale the columns that match ``pattern`` to each model's unit, and name the units.

    The name gives the first model's unit, then any that differ.
    """
    forecasts = table.filter(regex=pattern).astype(float)
    models = table.loc[forecasts.notna().any(axis=1), "model"].unique().tolist() or result.models
    units = {model: figures.forecast_unit(result, model) for model in models}
    scales = table["model"].map({model: scale for model, (_, scale) in units.items()})
    usual = units[models[0]][0]
    others = [
        f"{figures.shortened(model, 16)}: {unit}"
        for model, (unit, _) in units.items()
        if unit != usual
    ]
    scaled = table.assign(**forecasts.mul(scales.astype(float), axis=0))
    return scaled, "; ".join([usual, *others])
