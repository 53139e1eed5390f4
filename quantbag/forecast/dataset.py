"""The rows that models are fitted on: one for each ticker and bar, in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantbag.errors import StudyError
from quantbag.forecast.features import Feature, feature_frames, warm_up
from quantbag.forecast.labels import Labels
from quantbag.market import MarketData
from quantbag.timing import Bools, Floats, Ints


@dataclass(frozen=True)
class Dataset:
    """Features beside their labels. ``y`` is ``Labels.value``; ``outcome`` to ``weight`` are as in ``Labels``."""

    names: tuple[str, ...]
    X: NDArray[np.float32]
    row: Ints
    column: Ints
    y: Floats
    outcome: Floats
    end: Ints
    known: Ints
    weight: Floats | None
    bar: NDArray[np.int32]
    """The row's number among its ticker's own bars."""
    held: NDArray[np.int32]
    """How many of those bars its label covers."""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Dataset":
        arrays: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays)

    def between(self, first_row: int, end_row: int) -> "Dataset":
        first, end = self.row.searchsorted((first_row, end_row))
        return self[first:end]

    def thinned(self, most: int) -> "Dataset":
        """At most this many rows, evenly spread."""
        return self if len(self) <= most else self[np.linspace(0, len(self) - 1, most).astype(np.int64)]


def build_dataset(features: Sequence[Feature], labels: Labels, market: MarketData) -> Dataset:
    """The rows past each ticker's warm-up. A missing or infinite feature is NaN."""
    usable = market.eligibility.forecastable(warm_up(features)) & ~np.isnan(labels.unit)
    columns: dict[str, NDArray[np.float32]] = {}
    for name, frame in chain(
        feature_frames(features, market.traded, market.loaded, market.outside), labels.features.items()
    ):
        values = np.asarray(frame)[usable]
        values = np.where(np.abs(values) < np.finfo(np.float32).max, values, np.nan).astype(np.float32)
        if len(values) and np.isnan(values).all():
            raise StudyError(
                f"The feature {name!r} has no value on any bar of {market.traded!r}. Check that the prices have the "
                "columns that it reads, such as volume, or the dates and max_age of its table; or remove it."
            )
        while name in columns:
            name += "'"
        columns[name] = values
    row, column = np.nonzero(usable)
    return Dataset(
        names=tuple(columns),
        X=np.column_stack(list(columns.values())),
        row=row,
        column=column,
        y=labels.value[usable],
        outcome=labels.outcome[usable],
        end=labels.end[usable],
        known=labels.known[usable],
        weight=None if labels.weight is None else labels.weight[usable],
        bar=market.eligibility.has_bar.cumsum(axis=0, dtype=np.int32)[usable],
        held=(np.full(len(row), labels.horizon) if labels.held is None else labels.held[usable]).astype(np.int32),
    )
