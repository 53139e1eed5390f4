"""``Run``: one study carried through every stage on one set of prices, before any verdict."""

import platform
from contextlib import closing
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag.forecast import Prediction
from quantbag.market import MarketData, Prices
from quantbag.study import volatility
from quantbag.study.backtest import Backtest
from quantbag.study.execution.fitting import Progress
from quantbag.study.forecasting import Forecasting, forecast
from quantbag.study.identity import identities
from quantbag.study.notes import notes_on
from quantbag.study.resolve import resolve, resolved_settings
from quantbag.study.result.factors import Attribution, read_factors
from quantbag.study.spec import Spec
from quantbag.timing import zone_name
from quantbag.workspace.fits import FitCache

_LIBRARIES = ("quantbag", "numpy", "pandas", "scikit-learn", "numba")


@dataclass(frozen=True, eq=False)
class Run:
    """A study's settings, its forecasts, and the books that traded them."""

    spec: Spec
    forecasting: Forecasting
    backtest: Backtest
    resolved: dict[str, Any]
    """The defaults that followed from the data, which ``spec`` holds as settings."""

    @property
    def market(self) -> MarketData:
        return self.backtest.market

    @property
    def prices(self) -> Prices:
        """The traded tickers' bars."""
        return self.market.traded

    @cached_property
    def identities(self) -> dict[str, str]:
        return identities(self.spec, self.forecasting.learners)

    @cached_property
    def attribution(self) -> Attribution | None:
        """The models' returns explained by the study's factors, if it has any."""
        if self.spec.factors is None:
            return None
        return Attribution(self.backtest, read_factors(self.spec.factors))

    @cached_property
    def volatility_scores(self) -> pd.DataFrame:
        return volatility.scores(self.spec, self.backtest)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        prices = self.prices
        data = {
            "source": prices.source,
            "tickers": prices.tickers,
            "bars": len(prices),
            "first": prices.stamp(prices.index[0]),
            "last": prices.stamp(prices.index[-1]),
            "timezone": zone_name(prices.index),
            "fingerprint": self.market.fingerprint,
        }
        units = {
            model: _unit(prediction) for model, prediction in self.backtest.predictions.items()
        }
        horizons = {
            model: prediction.labels.horizon
            for model, prediction in self.backtest.predictions.items()
        }
        return {
            "study": self.spec.model_dump(mode="json"),
            "resolved": self.resolved,
            "data": data,
            "units": units,
            "horizons": horizons,
            "as_loaded": self.backtest.models_that_keep_doubts,
            "versions": versions(),
        }

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return notes_on(self)

    @cached_property
    def survivorship(self) -> tuple[str, ...]:
        return tuple(self.market.outside.survivorship(self.prices))


def run_study(
    spec: Spec,
    market: MarketData,
    root: Path | None,
    progress: Progress | None = None,
    *,
    first_row: int = 0,
) -> Run:
    """Forecast and trade. Fits are cached in the workspace at ``root``, if there is one.

    No book starts before ``first_row``.
    """
    written = spec
    spec = resolve(written, market)
    with closing(FitCache(root, spec.cache_mb * 10**6)) as cache:
        sizing = volatility.sizing_forecast(spec, market, cache)
        forecasting = forecast(spec, market, cache, progress, sizing, first_row)
    positions = {model.name: spec.positions_of(model) for model in spec.models}
    backtest = Backtest(
        spec.name, market, forecasting.predictions, positions, spec.costs, spec.cash, spec.fill
    )
    return Run(spec, forecasting, backtest, resolved_settings(written, spec))


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _unit(prediction: Prediction) -> str:
    """What a model's forecasts are in."""
    if prediction.scores:
        return "score"
    return prediction.labels.units.name
