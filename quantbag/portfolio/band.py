"""Positions in proportion to the forecast over its variance, inside a no-trade band.

Think of a position as a stack of thin layers. A layer earns, each bar, in proportion to how far the
aim lies beyond it, and costs a round trip. So it is worth adding once that gap, times the bars for
which the aim usually stays beyond the layer, exceeds the round trip; and likewise for removing it.
Those stays are counted from the forecasts so far. Forecasts that flip at random give a band of one
trade's cost on either side, which is the optimum for them. Forecasts that last give almost none,
and a rare spike is bought only if it pays for the round trip, and is sold as soon as it is over.

References
----------
Gârleanu and Pedersen (2013), "Dynamic trading with predictable returns and transaction costs".
de Lataillade, Deremble, Potters and Bouchaud (2012), "Optimal trading with linear costs".
"""

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.jit import folder_kernel, routine
from quantbag.portfolio.risk import Risk
from quantbag.portfolio.signals import Signals
from quantbag.timing import Bools, Floats, Ints

_RISING = np.geomspace(0.01, 2, 14)
EDGES = np.r_[-_RISING[::-1], 0, _RISING]
"""The layers' bounds. They are thin near zero, where weak forecasts stay."""
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
MEMORY = 500
"""The forecasts over which the counts of stays fade."""
FIRST_STAY = 2.0
"""Until there is a record, forecasts are taken to flip at random, and so to stay for two."""


class Band:
    """Turns forecasts into positions from -1 to 1, for the decisions of some signals.

    A forecast whose annual Sharpe ratio is ``full_sharpe``, at the ticker's usual volatility, aims
    at a full position.
    """

    def __init__(self, signals: Signals, full_sharpe: float) -> None:
        prices = signals.prices
        self._signals = signals
        self._rows = prices.index.get_indexer(signals.index)
        risk = Risk(prices, self._rows)
        bars_a_year = timing.bars_per_year_so_far(prices.index)[self._rows, None]
        risk_aversion = full_sharpe / np.sqrt(bars_a_year * risk.usual_variance)
        self._full_return = risk_aversion * risk.recent_variance
        """Decision x ticker: the expected return a bar that aims at a full position."""

    def positions(self, forecast: pd.DataFrame, usual: pd.DataFrame | None = None) -> pd.DataFrame:
        """Follow ``forecast``. ``usual`` is what the model would forecast with no skill.

        That part lasts while the rest may not, so each has a band of its own. The first is then
        exactly the comparator's position, and sizing by risk neither earns alpha nor loses it.
        """
        aim = self._aim(forecast)
        if usual is None:
            held = self._follow(aim)
        else:
            usual_aim = np.clip(self._aim(usual.fillna(0.0).where(forecast.notna())), -1, 1)
            held = self._follow(usual_aim) + self._follow(aim - usual_aim)
        return pd.DataFrame(np.clip(held, -1, 1), forecast.index, forecast.columns)

    def _aim(self, forecast: pd.DataFrame) -> Floats:
        """The position that would be held if trading were free."""
        return np.asarray(forecast.to_numpy(float) / self._signals.horizon / self._full_return)

    def _follow(self, aim: Floats) -> Floats:
        signals = self._signals
        round_trip = 2 * np.asarray(signals.cost, float) / self._full_return
        aims, round_trips, eligible = (
            np.ascontiguousarray(values.T)
            for values in (aim, round_trip, signals.eligible.to_numpy(bool))
        )
        rows = self._rows.astype(np.int64)
        counts = np.zeros((len(aims), 3, len(MIDDLES)))
        held = np.empty(aims.shape)
        _follow_aims(aims, round_trips, eligible, rows, signals.horizon, counts, held)
        return held.T


@folder_kernel
def _follow_aims(
    aims: Floats,
    round_trips: Floats,
    eligible: Bools,
    rows: Ints,
    horizon: int,
    counts: Floats,
    held: Floats,
) -> None:
    """Fill ``held``, ticker x decision, with the positions. An aim of NaN keeps the position.

    ``counts`` starts as zeros, ticker x 3 x layer.
    """
    for ticker in range(len(aims)):
        bars_above = counts[ticker, 0]
        bars_below = counts[ticker, 1]
        stays = counts[ticker, 2]
        position = 0.0
        last_aim = np.nan
        last_row = rows[0] - horizon
        for decision in range(len(rows)):
            aim = aims[ticker, decision]
            if not eligible[ticker, decision]:
                position = 0.0
            elif not np.isnan(aim):
                # A forecast earns until the next replaces it, but not beyond its horizon.
                bars = min(rows[decision] - last_row, horizon)
                _count_stays(aim, last_aim, bars, bars_above, bars_below, stays)
                round_trip = round_trips[ticker, decision]
                side = 1 if aim > position else -1
                bars_beyond = bars_above if side > 0 else bars_below
                raised = _add_layers(
                    side * position, side * aim, round_trip, bars, side, bars_beyond, stays
                )
                position = 0.0 + side * raised
                last_aim = aim
                last_row = rows[decision]
            held[ticker, decision] = position


@routine
def _count_stays(
    aim: float,
    last_aim: float,
    bars: int,
    bars_above: Floats,
    bars_below: Floats,
    stays: Floats,
) -> None:
    """Update, by layer, the bars that the aim has spent on each side, and its stays on either."""
    fade = 1 - 1 / MEMORY
    has_last = not np.isnan(last_aim)
    for layer in range(len(MIDDLES)):
        is_above = aim > MIDDLES[layer]
        has_crossed = has_last and is_above != (last_aim > MIDDLES[layer])
        bars_above[layer] = fade * bars_above[layer] + (bars if is_above else 0)
        bars_below[layer] = fade * bars_below[layer] + (0 if is_above else bars)
        stays[layer] = fade * stays[layer] + (0.5 if has_crossed else 0.0)


@routine
def _add_layers(
    position: float,
    aim: float,
    round_trip: float,
    bars: int,
    side: int,
    bars_beyond: Floats,
    stays: Floats,
) -> float:
    """Raise a position towards a higher aim, for as long as the next layer pays for itself.

    For a ``side`` of -1 the position and the aim are mirrored, and so the layers are.
    """
    for step in range(len(stays)):
        layer = step if side > 0 else len(stays) - 1 - step
        top = EDGES[step + 1]
        if top <= position:
            continue
        usual_stay = (bars_beyond[layer] + FIRST_STAY * bars) / (stays[layer] + 1)
        worth_holding = aim - round_trip / max(usual_stay, bars)
        if worth_holding < top:
            return max(position, worth_holding)
        position = top
    return position
