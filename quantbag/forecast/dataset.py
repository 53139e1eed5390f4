"""The rows that models are fitted on: one for each ticker and bar, in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.features import Feature, feature_frames, warm_up
from quantbag.forecast.labels import Labels
from quantbag.market import Prices
from quantbag.timing import Floats, Ints


@dataclass(frozen=True)
class Dataset:
    X: NDArray[np.float32]
    y: Floats
    size: Floats
    """The real-valued outcome, of which ``y`` may be only the direction."""
    row: Ints
    known: Ints
    column: Ints

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: slice | timing.Bools | Ints) -> "Dataset":
        return Dataset(*(getattr(self, field.name)[rows] for field in fields(self)))

    def between(self, first_row: int, end_row: int) -> "Dataset":
        first, end = self.row.searchsorted((first_row, end_row))
        return self[first:end]

    def training(self, fit_row: int, window: int | None) -> "Dataset":
        """The rows that a fit at the close of ``fit_row`` may learn from."""
        past = self.between(0 if window is None else fit_row - window, fit_row)
        usable = timing.trainable(past.row, past.known, fit_row, window)
        count = int(np.count_nonzero(usable))
        return past[:count] if usable[:count].all() else past[usable]


def build_dataset(
    features: Sequence[Feature], labels: Labels, traded: Prices, loaded: Prices
) -> tuple[Dataset, list[str]]:
    """The rows past each ticker's warm-up, and the names of their columns. A missing or infinite feature is NaN."""
    has_bar = traded.close.notna().to_numpy()
    usable = has_bar & (has_bar.cumsum(axis=0) > warm_up(features)) & ~np.isnan(labels.unit)
    columns: dict[str, NDArray[np.float32]] = {}
    for name, frame in feature_frames(features, traded, loaded):
        values = frame.to_numpy()[usable]
        values = np.where(np.abs(values) < np.finfo(np.float32).max, values, np.nan).astype(np.float32)
        if len(values) and np.isnan(values).all():
            raise StudyError(
                f"The feature {name!r} has no value on any bar of {traded!r}. Check that the prices have the columns "
                "that it reads, such as volume, or remove it."
            )
        while name in columns:
            name += "'"
        columns[name] = values
    row, column = np.nonzero(usable)
    X = np.column_stack(list(columns.values()))
    return Dataset(X, labels.value[usable], labels.size[usable], row, labels.known[usable], column), list(columns)
