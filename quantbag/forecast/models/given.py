"""A formula's values, or forecasts made elsewhere, as a ``Prediction``."""

from dataclasses import replace

import numpy as np

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast.labels.outcomes import Labels
from quantbag.forecast.models import formula_values
from quantbag.forecast.models.adapter import check_size
from quantbag.forecast.models.description import Model
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.forecast.prediction import Prediction
from quantbag.market import MarketData
from quantbag.portfolio import Positions
from quantbag.timing import Bools, Floats

LEAST_LABELS = 250
"""A mean of fewer labels is so noisy that any forecast beats it, so zero stands in for it."""
SILENT_PERIODS = 3
OF_POSITIONS = ("positions", "absolute", "relative")
"""Choosing one of these rules says that each value is its own ticker's position."""


def predict_unfitted(
    model: Model,
    positions: Positions,
    market: MarketData,
    labels: Labels,
    *,
    are_labels: bool,
    pooled: bool,
) -> Prediction:
    """Take a model's values as ``positions`` will read them.

    ``labels`` are returns. Expected returns are scored if those ``are_labels`` of the study.
    """
    source = model.unfitted
    assert source
    rule = positions.kind
    are_positions = not (source.returns or rule.any_scale)
    never_lapse = are_positions or (rule.values_are_weights and not source.returns)
    is_users = not model.traits.is_built_in
    if isinstance(source, Forecasts):
        frame = source.values(market, are_weights=rule.values_are_weights)
    else:
        frame = source.values(market, after_warm_up=is_users, shared_out=is_users and are_positions)
    values = frame.to_numpy(float)
    has_bar = market.eligibility.has_bar
    if never_lapse and is_users:
        values = formula_values.on_own_bars(values, has_bar)
    if are_positions and not is_users:
        values = np.sign(values)
    elif are_positions and positions.rule not in OF_POSITIONS:
        _refuse_weights(model.name, values)

    given = np.isfinite(values) & market.eligibility.forecastable()
    if source.returns:
        try:
            check_size(values[given])
        except ValueError as error:
            raise StudyError(f"In the {type(source).__name__.lower()}, {error}") from None
    are_ranked = rule.any_scale and not (rule.values_are_weights or callable(positions.rule))
    spoke = np.asarray(given.any(axis=1))
    if are_ranked and is_users and isinstance(source, Formula):
        spoke |= source.empty_rows(market, spoke)
    lapsed = None if never_lapse else _lapsed(given, spoke[:, None], has_bar, labels.horizon)
    if are_ranked:
        _refuse_bare_flags(model.name, values[given], lapsed)
    made = Prediction.of_values(
        market.traded, labels, values, given, scores=not source.returns, lapsed=lapsed
    )
    if not (source.returns and are_labels):
        return replace(made, is_selective=True)
    means = _mean_so_far(labels, pooled)
    return replace(made, baseline=means[given], is_selective=True, every_baseline=means)


def _refuse_weights(name: str, values: Floats) -> None:
    """Refuse to divide by the number of tickers values that are already shares of the account."""
    if formula_values.look_like_weights(values):
        raise StudyError(
            f"The values of {name!r} look like weights, and would be read as positions from -1 to "
            f"1 and divided among {values.shape[1]} tickers. Say which they are: "
            'positions = {"rule": "weights"} holds them as they are, and {"rule": "positions"} '
            "divides them."
        )


def _refuse_bare_flags(name: str, values: Floats, lapsed: Bools | None) -> None:
    """Refuse to rank events that are all alike, with nothing for the tickers that have none."""
    if lapsed is not None and lapsed.any() and values.min() == values.max() != 0:
        raise StudyError(
            f"The values of {name!r} are all {values[0]:g} or missing, and a missing one is left "
            "out, so there is nothing to rank. Give 0 where there is no event, as by .fillna(0)."
        )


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


def _lapsed(given: Bools, spoke: Bools, has_bar: Bools, horizon: int) -> Bools:
    """A value holds until a newer one, so that monthly forecasts serve daily bars.

    Once past its horizon, it lapses when the source leaves its ticker out, or has been silent for
    three of its own longest gaps so far. ``spoke`` is a column that flags the source's dates.
    """
    rows = np.arange(len(given), dtype=np.int32)[:, None]

    def last_row_of(flags: Bools) -> np.ndarray:
        return np.maximum.accumulate(np.where(flags, rows, np.int32(-1)))

    last = last_row_of(spoke)
    gaps = np.where(np.roll(last, 1) >= 0, np.diff(last, axis=0, prepend=-1), 0)
    longest = np.maximum.accumulate(np.where(rows > 0, gaps, 0))
    silent = (longest > 0) & (rows - last > SILENT_PERIODS * longest)
    own = last_row_of(given)
    is_left_out = last_row_of(spoke & has_bar & ~given) > own
    return np.asarray((own >= 0) & (own <= rows - horizon) & (is_left_out | silent))
