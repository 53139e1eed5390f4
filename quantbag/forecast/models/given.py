"""A formula's values, or forecasts made elsewhere, as a ``Prediction``."""

from dataclasses import replace

import numpy as np

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.labels.outcomes import Labels
from quantbag.forecast.models.adapter import check_size
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.forecast.prediction import Prediction
from quantbag.market import MarketData
from quantbag.timing import Bools, Floats

LEAST_LABELS = 250
"""A mean of fewer labels is so noisy that any forecast beats it, so zero stands in for it."""
SILENT_PERIODS = 3


def predict_unfitted(
    model: Formula | Forecasts,
    market: MarketData,
    labels: Labels,
    *,
    scored: bool,
    held: bool,
    pooled: bool,
) -> Prediction:
    """``scored`` says that the values forecast ``labels``; ``held`` that they are positions, which
    never lapse.
    """
    values = model.values(market).to_numpy(float)
    given = np.isfinite(values) & market.eligibility.forecastable()
    try:
        check_size(values[given & model.returns])
    except ValueError as error:
        raise StudyError(f"In the {type(model).__name__.lower()}, {error}") from None
    lapsed = None if held else _lapsed(given, market.eligibility.has_bar, labels.horizon)
    made = Prediction.of_values(
        market.traded, labels, values, given, scores=not model.returns, lapsed=lapsed
    )
    return replace(made, baseline=_mean_so_far(labels, pooled)[given]) if scored else made


def _mean_so_far(labels: Labels, pooled: bool) -> Floats:
    """Time x ticker: the mean of the labels known at each close."""
    counted = (labels.known < len(labels.known)) & ~np.isnan(labels.value)
    sums, counts = timing.totals_so_far(labels.value, labels.known, counted)
    enough = counts >= LEAST_LABELS
    if pooled:
        sums = sums.sum(axis=1, keepdims=True)
        counts = counts.sum(axis=1, keepdims=True)
        enough = np.asarray(enough.any(axis=1, keepdims=True))
    return np.broadcast_to(np.where(enough, sums / np.maximum(counts, 1), 0.0), labels.known.shape)


def _lapsed(given: Bools, has_bar: Bools, horizon: int) -> Bools:
    """A value holds until a newer one, so that monthly forecasts serve daily bars.

    Once past its horizon, it lapses when the source leaves its ticker out, or has been silent for
    three of its own longest gaps so far.
    """
    rows = np.arange(len(given))[:, None]
    spoke = given.any(axis=1, keepdims=True)
    own, left_out, last = (
        np.maximum.accumulate(np.where(flags, rows, -1))
        for flags in (given, spoke & has_bar & ~given, spoke)
    )
    gaps = np.where(np.roll(last, 1) >= 0, np.diff(last, axis=0, prepend=-1), 0)
    longest = np.maximum.accumulate(np.where(rows > 0, gaps, 0))
    silent = (longest > 0) & (rows - last > SILENT_PERIODS * longest)
    return np.asarray((own >= 0) & (rows - own >= horizon) & ((left_out > own) | silent))
