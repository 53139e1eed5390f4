"""The rows that models are fitted on: one for each ticker and bar, in order of time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantbag.forecast.features.assembly import LazyMatrix
from quantbag.forecast.features.compared import Compared
from quantbag.forecast.features.indicators import STANDARD
from quantbag.forecast.features.matrix import Matrix, Singles
from quantbag.forecast.features.resolution import Feature, feature_columns, warm_up
from quantbag.forecast.features.source import Named
from quantbag.forecast.labels.outcomes import Labels
from quantbag.market import MarketData
from quantbag.portfolio.risk import Risk
from quantbag.timing import Bools, Floats, Ints

FIELDS = ("row", "column", "y", "outcome", "end", "known", "weight", "volatility", "bar", "held")


class Dataset:
    """Features beside their labels.

    ``y`` is ``Labels.value``; ``outcome`` to ``weight`` are as in ``Labels``.

    Selecting rows, which stay in order, copies nothing: a field or ``X`` is gathered when it is
    first read.
    """

    X: Singles
    place: Ints
    """The row's number in ``matrix``."""
    row: Ints
    column: Ints
    y: Floats
    outcome: Floats
    end: Ints
    known: Ints
    weight: Floats | None
    volatility: Singles
    """That of one bar of the row's ticker, as known at the decision; NaN with too few bars."""
    bar: NDArray[np.int32]
    """The row's number among its ticker's own bars."""
    held: NDArray[np.int32]
    """How many of those bars its label covers."""

    def __init__(self, names: tuple[str, ...], matrix: Matrix | LazyMatrix, **fields: Any) -> None:
        self.names = names
        self.matrix = matrix
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        values: Any
        if name == "X":
            values = self.matrix.take(self.place)
        elif name in FIELDS or name == "place":
            whole, rows = self._selected
            values = getattr(whole, name)
            values = None if values is None else values[rows]
        else:
            raise AttributeError(name)
        setattr(self, name, values)
        return values

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Dataset":
        return Dataset(self.names, self.matrix, _selected=(self, rows))

    def between(self, first_row: int, end_row: int) -> "Dataset":
        first, end = self.row.searchsorted((first_row, end_row))
        return self[first:end]

    def thinned(self, most: int) -> "Dataset":
        """At most this many rows, evenly spread."""
        if len(self) <= most:
            return self
        return self[np.linspace(0, len(self) - 1, most).astype(np.int64)]

    def sampled(self, most: int) -> "Dataset":
        """At most this many rows, at random: even steps could fall on the same few tickers."""
        if len(self) <= most:
            return self
        starts = np.arange(most + 1) * len(self) // most
        return self[np.random.default_rng(0).integers(starts[:-1], starts[1:])]

    def pieces(self, n_rows: int) -> Iterator["Dataset"]:
        return (self[first : first + n_rows] for first in range(0, len(self), n_rows))

    def feature(self, name: str) -> Singles:
        return self.matrix.take(self.place, self.names.index(name))

    def arrays(self) -> dict[str, Any]:
        """These rows alone, to send to another process."""
        return {name: getattr(self, name) for name in ("X", *FIELDS)}

    @classmethod
    def joined(cls, names: tuple[str, ...], parts: Sequence[Mapping[str, Any]]) -> "Dataset":
        """From the ``arrays`` of consecutive ``pieces``. Their features are not copied."""
        blocks = [part["X"] for part in parts]
        matrix = Matrix(dict(enumerate(blocks)), len(blocks[0]), len(names))
        fields = {
            name: None if parts[0][name] is None else np.concatenate([part[name] for part in parts])
            for name in FIELDS
        }
        return cls(names, matrix, place=np.arange(sum(map(len, blocks))), **fields)


def usable_cells(features: Sequence[Feature], labels: Labels, market: MarketData) -> Bools:
    """Time x ticker: the cells that get a row, past the warm-up of the features and the label."""
    has_features = market.eligibility.forecastable(warm_up(features))
    label_is_defined = ~np.isnan(labels.unit)
    return has_features & label_is_defined


def build_dataset(
    features: Sequence[Feature], labels: Labels, market: MarketData, folder: Path | None = None
) -> Dataset:
    """Put the features beside the labels. A missing or infinite feature is NaN.

    Built-in features are computed when they are first read. Too many to keep in memory go to a
    file in ``folder``.
    """
    prices = market.traded
    usable = usable_cells(features, labels, market)
    matrix = LazyMatrix(_columns(features, labels, market), usable, prices, folder)
    row = np.repeat(np.arange(len(usable)), usable.sum(axis=1))
    column = np.broadcast_to(np.arange(usable.shape[1]), usable.shape)[usable]
    outcome = labels.outcome[usable]
    end = labels.end[usable]
    variance = Risk(prices, np.arange(len(prices))).recent_variance[usable]
    held = np.full(len(row), labels.horizon) if labels.held is None else labels.held[usable]
    return Dataset(
        matrix.names,
        matrix,
        place=np.arange(len(row)),
        row=row,
        column=column,
        y=outcome if labels.value is labels.outcome else labels.value[usable],
        outcome=outcome,
        end=end,
        known=end if labels.known is labels.end else labels.known[usable],
        weight=None if labels.weight is None else labels.weight[usable],
        volatility=np.sqrt(variance, dtype=np.float32),
        bar=market.eligibility.has_bar.cumsum(axis=0, dtype=np.int32)[usable],
        held=held.astype(np.int32),
    )


def _columns(features: Sequence[Feature], labels: Labels, market: MarketData) -> Iterator[Named]:
    """The study's features, then the label's own. Only a standard set's may be empty."""
    for feature in features:
        columns: Iterable[tuple[str, Any]]
        if feature.columns and feature.prefix:
            compared = [Compared(feature, column) for column in feature.columns]
            columns = [(column.name, column) for column in compared]
        else:
            columns = feature_columns([feature], market.traded, market.loaded, market.outside)
        for name, column in columns:
            yield name, column, feature.kind == STANDARD
    for name, values in labels.features.items():
        yield name, values, False
