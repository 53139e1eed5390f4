"""Features as frames, which the product never needs."""

from quantbag.forecast.features.resolution import Column, feature_columns
from quantbag.forecast.features.spells import Spells


def feature_frames(features, traded, loaded):
    for name, column in feature_columns(features, traded, loaded):
        yield name, column.panel(Spells(traded)) if isinstance(column, Column) else column
