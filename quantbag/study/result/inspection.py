"""The inside of a run: its features and fitted models.

They are large, so they are made again when asked for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag.errors import StudyError
from quantbag.forecast.fitting import explain
from quantbag.market.prices import When, rows_between
from quantbag.settings import unknown
from quantbag.study.forecasting import POOL, make_labels
from quantbag.study.run import Run


@dataclass(frozen=True, eq=False)
class Refit:
    """The model that made a recorded forecast, with the rows that it knew."""

    model: fc.FittedModel
    data: fc.Dataset
    """All the rows of its ticker, or of the pool."""
    train: fc.Dataset
    entry: fc.Dataset
    """The one row of the forecast."""

    @property
    def estimator(self) -> Any:
        return self.model.for_frames(self.data)

    def explain(self) -> pd.Series:
        return explain.contributions(self.model, self.train, self.entry.X[0])

    def partial_dependence(self, feature: str, points: int) -> pd.Series:
        if feature not in self.train.names:
            raise StudyError(unknown("feature", feature, self.train.names))
        return explain.partial_dependence(self.model, self.train, feature, points)


def features(run: Run) -> pd.DataFrame:
    """Every fitted model's columns side by side."""
    spec = run.spec
    labels = make_labels(spec, run.market)
    feature_sets = [spec.features_of(model) for model in spec.models if model.is_fitted]
    table = None
    for feature_set in dict.fromkeys(feature_sets):
        data = fc.build_dataset(feature_set, labels, run.market)
        frame = pd.DataFrame(
            data.X.astype(float), _keys(run, data.row, data.column), data.names, copy=False
        )
        if table is None:
            table = frame
        else:
            table = table.combine_first(frame)[table.columns.union(frame.columns, sort=False)]
    return pd.DataFrame(index=_keys(run, [], [])) if table is None else table


def _keys(run: Run, row: Any, column: Any) -> pd.MultiIndex:
    return pd.MultiIndex(
        [run.prices.index, run.prices.tickers], [row, column], names=["time", "ticker"]
    )


def refit(
    run: Run, name: str, ticker: str | None, at: When | None, *, of_one_ticker: bool = False
) -> Refit:
    """The fit behind the newest forecast at or before ``at``."""
    spec = run.spec
    prices = run.prices
    models = {model.name: model for model in spec.models}
    if name not in models:
        raise StudyError(unknown("model", name, models))
    if not models[name].is_fitted:
        raise StudyError(
            f"{name!r} is not fitted, so it has no estimator. Open one of: "
            f"{[*run.forecasting.learners]}."
        )
    if ticker is None and len(prices.tickers) > 1 and (of_one_ticker or not spec.pooled):
        raise StudyError(
            f"Each ticker has forecasts of its own. Name one, such as ticker={prices.tickers[0]!r}."
        )
    recorded = run.backtest.predictions[name]
    wanted = recorded.row < rows_between(prices.index, None, at).stop
    if ticker is not None:
        wanted &= recorded.column == prices.tickers.index(prices.find(ticker))
    if not wanted.any():
        raise StudyError(
            f"{name!r} made no forecast for {ticker or 'any ticker'} by {at or 'the last bar'}. "
            f"The study's first is on {prices.stamp(run.backtest.index[0])}."
        )
    last = np.flatnonzero(wanted)[-1]
    row = recorded.row[last]
    column = recorded.column[last]
    group = POOL if spec.pooled else prices.tickers[column]
    job, block = next(
        (job, fit.block)
        for job, fit in reversed(run.forecasting.training.fits)
        if fit.block and (job.model, job.group) == (name, group) and job.split.first_test_row <= row
    )
    data = fc.build_dataset(
        spec.features_of(models[name]), make_labels(spec, run.market), run.market
    )
    data = data if spec.pooled else data[data.column == column]
    model = fc.refit(job, data, block.choice)
    entry = data[(data.row == row) & (data.column == column)]
    scale = np.abs(recorded.forecast).mean()
    if not np.allclose(model.predict(entry.X), recorded.forecast[last], rtol=0, atol=1e-5 * scale):
        raise StudyError(
            f"Fitted again, {name!r} does not give the forecast that it gave. Its features or its "
            "estimator read something that has changed since the run, or use unseeded "
            "randomness. Run the study again."
        )
    return Refit(model, data, job.train(data), entry)
