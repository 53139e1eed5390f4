"""The arithmetic of exits: where the levels lie, which one a bar reaches, and at what price.

The ledger, the levels printed for the next bar and the triple-barrier labels all use it. A side is
1 for a long position and -1 for a short one. A stop needs only a touch. A profit is taken by a
limit order, which needs the price to trade through it. A future's price may be negative, so
distances are fractions of its size.
"""

import numpy as np

from quantbag.jit import inline
from quantbag.portfolio.ledger.layout import NO_EXIT, STOP_LOSS, TAKE_PROFIT

DUST = 1e-12
"""A difference this small, relative to a position or a price, is rounding."""


@inline
def stop_level(side: float, anchor: float, unit: float, distance: float) -> float:
    """Return the price ``distance`` units against a position, from its entry or its peak."""
    return anchor * (1 - side * float(np.copysign(unit, anchor)) * distance)


@inline
def profit_level(side: float, entry: float, unit: float, distance: float) -> float:
    """Return the price ``distance`` units in favour of a position, from its entry."""
    return entry * (1 + side * float(np.copysign(unit, entry)) * distance)


@inline
def better(price: float, other: float, side: float) -> float:
    """Return the higher price for a side of 1, and the lower for -1."""
    return side * max(side * price, side * other)


@inline
def beyond(price: float, level: float, side: float) -> bool:
    """Test whether ``price`` is above ``level`` for a side of 1, or below it for -1."""
    return side * (price - level) > DUST * abs(price)


@inline
def touches(price: float, stop: float, side: float) -> bool:
    """Test whether ``price`` sets off a stop."""
    return side * (price - stop) <= DUST * abs(price)


@inline
def exit_at(price: float, stop: float, profit: float, side: float) -> int:
    """Return the exit that one price sets off: ``STOP_LOSS``, ``TAKE_PROFIT`` or ``NO_EXIT``."""
    if touches(price, stop, side):
        return STOP_LOSS
    if beyond(price, profit, side):
        return TAKE_PROFIT
    return NO_EXIT


@inline
def exit_within(
    worst: float, best: float, close: float, has_open: bool, stop: float, profit: float, side: float
) -> tuple[int, float]:
    """Return the exit that a bar's range sets off, and its price.

    ``worst`` and ``best`` are the bar's extremes, as the position sees them. Where both levels
    were reached, the stop is taken to come first.
    """
    if touches(worst, stop, side):
        # An open that is not known may have gapped past the stop.
        return STOP_LOSS, stop if has_open else better(stop, close, -side)
    if beyond(best, profit, side):
        return TAKE_PROFIT, better(profit, worst, side)
    return NO_EXIT, np.nan
