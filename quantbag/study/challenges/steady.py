"""The challenge to a sized book: is its alpha more than that of holding the market steadily?

Its comparator follows the training mean, which is noisy and may be near zero. Forecasts that are
merely hopeful can beat that by the market's drift, with no timing at all.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Doubt, Trial
from quantbag.evidence.trial import alpha
from quantbag.forecast.prediction import ARRAYS, Prediction
from quantbag.portfolio import Positions
from quantbag.portfolio.rules import always_long
from quantbag.study.backtest import Backtest
from quantbag.study.run import Run

LEAST_T = 1.0
"""A weaker alpha is no edge under any doubt, so its books are not simulated."""
USUAL_RETURN = 0.05
"""A year. It stands in for the average forecast of a blend, whose values are weights."""


def steady_exposure(run: Run) -> dict[str, Doubt]:
    """Hedge each sized model with the books that never change their mind."""
    backtest = run.backtest
    what = "what it earns by being long, or by a forecast that never changes"
    remedy = "Its gain is the market's, which a plain holding earns too."
    doubts = {}
    for model, trial in backtest.trials.items():
        if _follows_a_mean(backtest, model) and alpha(trial).t > LEAST_T:
            hedged = _hedged(trial, _steady_returns(backtest, model))
            doubts[model] = Doubt(what, hedged, remedy=remedy)
    return doubts


def _follows_a_mean(backtest: Backtest, model: str) -> bool:
    """Whether the model's comparator may be sized by a training mean, as a blend's may."""
    prediction = backtest.predictions[model]
    if prediction.comparator is not None:
        return True
    labels = prediction.labels
    is_return = labels.units.gives_returns and not (prediction.scores or labels.trades)
    return is_return and backtest.positions[model].kind.comparator is not always_long


def _steady_returns(backtest: Backtest, model: str) -> pd.DataFrame:
    """The excess returns of the model's rule fed its average forecast, and of always being long."""
    prediction = backtest.predictions[model]
    positions = backtest.positions[model]
    level = float(np.nanmean(prediction.forecast))
    if prediction.comparator is not None:
        level = USUAL_RETURN * prediction.labels.horizon / timing.bars_per_year(backtest.index)
        positions = Positions(rule="sized")
        prediction = replace(prediction, scores=False, comparator=None)
    if prediction.is_selective:
        prediction = _without_gaps(prediction, backtest)
    constant = {model: replace(prediction, forecast=np.full(len(prediction), level))}
    steady = replace(backtest, predictions=constant, positions={model: positions})
    whole = positions.replace(rule="absolute", full_sharpe=None)
    long = replace(steady, positions={model: whole})
    returns = {
        "steady": steady.trials[model].returns["excess"],
        "long": long.trials[model].returns["comparator"],
    }
    return pd.DataFrame(returns)


def _without_gaps(prediction: Prediction, backtest: Backtest) -> Prediction:
    """Give a value on every bar to each ticker that ever has one, as the gaps are the timing."""
    cells = backtest.market.eligibility.forecastable()
    cells[: prediction.row[0]] = False
    cells &= np.isin(np.arange(cells.shape[1]), prediction.column)
    values = np.zeros(cells.shape)
    filled = Prediction.of_values(prediction.prices, prediction.labels, values, cells)
    return replace(prediction, **{name: getattr(filled, name) for name in ARRAYS}, lapsed=None)


def _hedged(trial: Trial, hedges: pd.DataFrame) -> Trial:
    """Take off a trial's returns the part that the hedges explain beside its comparator."""
    returns = trial.returns.fillna(0.0)
    moves = hedges.reindex(returns.index).fillna(0.0).to_numpy()
    design = np.column_stack([moves, returns["comparator"], np.ones(len(returns))])
    slopes = np.linalg.lstsq(design, returns["excess"].to_numpy(), rcond=None)[0]
    explained = moves @ slopes[: moves.shape[1]]
    rest = {name: trial.returns[name] - explained for name in ("net", "excess")}
    return replace(trial, returns=trial.returns.assign(**rest))
