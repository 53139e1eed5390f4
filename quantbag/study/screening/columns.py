"""The feature columns that a screen reads, and the way to ask a study for one of them alone."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantbag.errors import DataError
from quantbag.forecast import Dataset, Feature
from quantbag.forecast.features.assembly import LazyMatrix
from quantbag.forecast.features.indicators import STANDARD
from quantbag.forecast.features.resolution import feature_columns
from quantbag.forecast.features.source import Named
from quantbag.market import MarketData, Prices


def feature_rows(
    features: tuple[Feature, ...], market: MarketData, folder: Path | None
) -> tuple[Dataset, dict[str, Feature]]:
    """Make a row for each member's bar, and give each column a feature that makes just it.

    No warm-up is cut off, so that one feature's figures do not depend on the others' windows.
    """
    usable = market.eligibility.forecastable()
    if not usable.any():
        raise DataError(f"The universe has no member on any bar of {market.traded!r}.")
    sources: dict[str, Feature] = {}

    def distinct_columns() -> Iterator[Named]:
        for feature in features:
            columns = feature_columns([feature], market.traded, market.loaded, market.outside)
            for place, (name, values) in enumerate(columns):
                source = _alone(feature, place, name, market)
                while sources.get(name, source) != source:
                    name += "'"
                if name not in sources:
                    sources[name] = source
                    yield name, values, feature.kind == STANDARD

    matrix = LazyMatrix(distinct_columns(), usable, market.traded, folder)
    row, column = map(np.ascontiguousarray, np.nonzero(usable))
    data = Dataset(matrix.names, matrix, place=np.arange(len(row)), row=row, column=column)
    return data, sources


def _alone(feature: Feature, place: int, name: str, market: MarketData) -> Feature:
    """Narrow a feature to one of its columns. The calendar and a text's categories stay whole."""
    if feature.columns:
        column = feature.columns[place]
        return feature.replace(kind=column.kind, windows=(column.length,))
    name = name.removeprefix(feature.prefix)
    if feature.function and name != getattr(feature.function, "__name__", None):
        return feature.replace(function=partial(one_column, feature.function, name))
    if feature.table and name in market.outside.columns:
        joined, header = market.outside.columns[name]
        if len(joined.rows.cells) > 1:
            header = header.removeprefix(f"{feature.table.name}_")
            table = feature.table.replace(columns=[header], name=name, categories=None)
            return feature.replace(table=table)
    return feature


def one_column(function: Callable[[Prices], Any], name: str, prices: Prices) -> dict[str, Any]:
    """Call a feature's function, and keep one of the columns that it gives."""
    values = function(prices)
    return {name: values[name] if isinstance(values, Mapping) else values}
