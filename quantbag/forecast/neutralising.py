"""Taking out of forecasts what a ticker's group, or some of its features, explain on each date.

References
----------
Grinold and Kahn (2000), "Active Portfolio Management", chapter 14.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from quantbag.errors import StudyError
from quantbag.forecast.features.indicators import INDICATORS
from quantbag.forecast.features.resolution import Column, Feature, feature_columns
from quantbag.forecast.features.spells import Spells
from quantbag.forecast.prediction import Prediction
from quantbag.market import MarketData
from quantbag.settings import plain
from quantbag.timing import Floats

ROUNDING = 1e-9
"""Relative to the forecasts, a remainder this small is zero."""


def _as_exposure(written: Any) -> Any:
    """Read "group", a feature, or the name of a built-in feature's column."""
    if not isinstance(written, str):
        return written
    if plain(written) == "group":
        return "group"
    column = re.fullmatch(r"(\w+)_(\d+)", plain(written))
    if column and column[1] in INDICATORS:
        return Feature(kind=column[1], windows=(int(column[2]),))
    return Feature.model_validate(written)


Exposure = Annotated[Feature | Literal["group"], BeforeValidator(_as_exposure)]


class Neutraliser:
    """Regresses each date's forecasts on the exposures, and keeps their mean and the residuals."""

    def __init__(self, exposures: Sequence[Exposure], market: MarketData) -> None:
        prices = market.traded
        if len(prices.tickers) < 2:
            raise StudyError("neutralise compares tickers, and there is one. Remove it.")
        self._groups = np.zeros(prices.close.shape)
        if "group" in exposures:
            if prices.groups is None:
                raise StudyError('neutralise = "group" needs each ticker\'s group. Give groups.')
            self._groups = np.nan_to_num(prices.groups.to_numpy(float), nan=-1)
        features = [exposure for exposure in exposures if isinstance(exposure, Feature)]
        self._panels = []
        for _, column in feature_columns(features, prices, market.loaded, market.outside):
            panel = column.panel(Spells(prices)) if isinstance(column, Column) else column
            self._panels.append(panel.to_numpy(float))
        # A market may not see the forecasts of one that closes later, so each is treated alone.
        self._markets = [together for together, _ in prices.closing_groups()]

    def neutralised(self, prediction: Prediction) -> Prediction:
        forecast = prediction.forecast.copy()
        for in_market in self._markets:
            entries = np.flatnonzero(in_market[prediction.column])
            forecast[entries] = self._of_a_market(prediction[entries])
        if prediction.labels.probabilities:
            forecast = np.clip(forecast, 0, 1)
        shift = forecast - prediction.forecast
        return replace(
            prediction,
            forecast=forecast,
            members_low=prediction.members_low + shift,
            members_high=prediction.members_high + shift,
        )

    def _of_a_market(self, prediction: Prediction) -> Floats:
        cells = (prediction.row, prediction.column)
        table = pd.DataFrame(np.transpose([prediction.forecast, *(p[cells] for p in self._panels)]))
        table = table.where(np.isfinite(table))
        group_means = table.groupby([prediction.row, self._groups[cells]]).transform("mean")
        centred = (table - group_means).fillna(0.0).to_numpy()  # A missing feature is average.
        residual = centred[:, 0].copy()
        if self._panels:
            date_starts = np.flatnonzero(np.diff(prediction.row, prepend=-1, append=-1))
            for first, end in pairwise(date_starts):
                residual[first:end] -= _explained(centred[first:end, 1:], residual[first:end])
        residual[np.abs(residual) < ROUNDING * np.abs(prediction.forecast)] = 0
        date_means = table[0].groupby(prediction.row).transform("mean").to_numpy()
        return np.asarray(date_means + residual)


def _explained(exposures: Floats, values: Floats) -> Floats:
    """The least-squares fit. Columns are scaled first, so that none is lost beside a larger one."""
    sizes = np.abs(exposures).max(axis=0)
    scaled = exposures / np.where(sizes > 0, sizes, 1.0)
    return np.asarray(scaled @ np.linalg.lstsq(scaled, values, rcond=None)[0])
