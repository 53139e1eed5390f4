"""``Prediction``: one model's forecasts. It is all that a backtest knows of the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitting.jobs import Job
from quantbag.forecast.fitting.output import Fit
from quantbag.forecast.labels import volatility
from quantbag.forecast.labels.outcomes import Labels
from quantbag.market import Prices
from quantbag.timing import Bools, Floats, Ints

VALUES = ("forecast", "baseline", "members_low", "members_high", "agreement")
ARRAYS = ("row", "column", *VALUES)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The arrays have an entry for each bar (``row``) and ticker (``column``) with a forecast, in
    order of time.
    """

    prices: Prices
    labels: Labels
    """What the forecasts are scored against."""
    row: Ints
    column: Ints
    forecast: Floats
    baseline: Floats
    """The mean of the labels known by then, which a forecast has to beat.

    NaN where forecasts have no MSE.
    """
    members_low: Floats
    members_high: Floats
    agreement: Floats
    """These three are NaN for a model that has no members."""
    scores: bool = False
    """The values are a formula's ranks or positions, and not forecasts of the label."""
    lapsed: Bools | None = None
    """Time x ticker: where a ticker's last forecast is too old to act on.

    None where that never happens.
    """
    comparator: pd.DataFrame | None = None
    """Where the values are weights made of other models': the weights made likewise of those
    models' comparators.
    """
    volatility: pd.DataFrame | None = None
    """Another model's forecasts of volatility, which size both its positions and its
    comparator's.
    """
    is_selective: bool = False
    """The model itself chooses which cells get a value, so its gaps are part of its signal."""
    every_baseline: Floats | None = None
    """Time x ticker: such a model's ``baseline``, on the cells that it left out too."""

    @classmethod
    def of_values(
        cls, prices: Prices, labels: Labels, values: Floats, given: Bools, **more: Any
    ) -> Self:
        """From the ``given`` cells of time x ticker ``values``, for a model with no members and no
        baseline.
        """
        cells = np.flatnonzero(given)
        row = cells // given.shape[1]
        column = cells - row * given.shape[1]
        missing: dict[str, Any] = dict.fromkeys(VALUES[1:], np.broadcast_to(np.nan, len(row)))
        return cls(prices, labels, row, column, values[given], **missing | more)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, entries: slice | Bools | Ints) -> Self:
        return replace(self, **{name: getattr(self, name)[entries] for name in ARRAYS})

    @property
    def cells(self) -> Ints:
        """One rising number for each row and column."""
        return self.row * len(self.prices.tickers) + self.column

    @property
    def actual(self) -> Floats:
        return self.labels.value[self.row, self.column]

    def since(self, start: int) -> Self:
        """The entries from row ``start`` on.

        A ticker's last earlier value, if it still holds, is dated ``start``.
        """
        if not len(self) or self.row[0] >= start:
            return self
        later = self.row.searchsorted(start, "right")
        columns, back = np.unique(self.column[:later][::-1], return_index=True)
        holds = self.prices.close.iloc[start].notna().to_numpy() & (
            self.lapsed is None or ~self.lapsed[start]
        )
        kept = self[np.r_[(later - 1 - back)[holds[columns]], later : len(self)]]
        return replace(kept, row=np.maximum(kept.row, start))

    def panel(self, name: str = "forecast") -> pd.DataFrame:
        """One of the arrays as time x ticker."""
        close = self.prices.close
        return pd.DataFrame(self.by_bar(name), close.index, close.columns, copy=False)

    def by_bar(self, name: str = "forecast") -> Floats:
        """``panel``, as an array."""
        values = np.full(self.prices.close.shape, np.nan, order="F")
        values[self.row, self.column] = getattr(self, name)
        return values

    def sizing(self) -> pd.DataFrame:
        """Forecasts of volatility as time x ticker, kept above zero so that they can size a
        position.
        """
        return replace(self, forecast=volatility.floored(self.forecast, self.baseline)).panel()

    def table(self, model: str) -> pd.DataFrame:
        """This model's rows of ``Result.predictions``."""
        keys = {
            "time": self.prices.index[self.row],
            "ticker": self.prices.close.columns[self.column],
            "model": model,
        }
        names = (*VALUES[:2], "actual", *VALUES[2:])
        return pd.DataFrame(keys | {name: getattr(self, name) for name in names}, copy=False)


def gather(
    prices: Prices,
    labels: Labels,
    data: Dataset,
    places: Mapping[str, Ints],
    fits: Iterable[tuple[Job, Fit]],
) -> Prediction:
    """One model's blocks, end to end. ``places`` says where in ``data`` each group's rows are."""
    values: dict[str, Any] = {name: np.full(len(data), np.nan) for name in VALUES}
    rows = {group: data.row[own] for group, own in places.items()}
    for job, fit in fits:
        if not fit.block:
            continue
        bounds = [rows[job.group].searchsorted(span) for span in job.split.test]
        tested = np.concatenate([places[job.group][start:stop] for start, stop in bounds])
        values["forecast"][tested] = fit.block.forecast
        values["baseline"][tested] = fit.block.baseline
        if fit.disagreement:
            for name, array in vars(fit.disagreement).items():
                values[name][tested] = array
    whole = Prediction(prices, labels, data.row, data.column, **values)
    is_made = ~np.isnan(whole.forecast)
    first = int(is_made.argmax())
    return whole[first:] if is_made[first:].all() else whole[is_made]
