"""A future's return index, and the way back from it to the contract's own prices.

A contract's price may be zero or negative, and jumps at each roll. Features, labels and risk need
a positive series that moves only by what a holder gains, so ``Prices.close`` holds an index: each
bar's return is the gain in points over the notional price at the close before. The ledger undoes
that, and keeps its accounts in points.
"""

import numpy as np
import pandas as pd

from quantbag.timing import Floats

LEAST_NOTIONAL = 0.1
"""A contract is valued at no less than this share of its last price, so that zero can be held."""
LEAST_GROWTH = 0.1
"""A bar that loses more than all but this of the notional is compressed, to keep the index
positive.
"""


def notional(quoted: Floats) -> Floats:
    """Return the price at which one ticker's contract counts towards a weight, on each bar."""
    size = np.abs(quoted)
    last_size = pd.Series(np.where(size > 0, size, np.nan)).ffill().shift().to_numpy()
    return np.asarray(np.fmax(size, LEAST_NOTIONAL * last_size))


def growth(returns: Floats) -> Floats:
    """Return 1 + ``returns``, bent smoothly towards zero below ``LEAST_GROWTH``."""
    linear = 1 + returns
    beyond = np.maximum(LEAST_GROWTH - linear, 0)
    return np.where(beyond > 0, LEAST_GROWTH**2 / (LEAST_GROWTH + beyond), linear)


def returns_of(grown: Floats) -> Floats:
    """Invert ``growth``."""
    with np.errstate(divide="ignore"):
        bent = 2 * LEAST_GROWTH - LEAST_GROWTH**2 / grown
    return np.where(grown < LEAST_GROWTH, bent, grown) - 1


def index_closes(quoted: Floats, gain: Floats) -> Floats:
    """Compound each bar's ``gain`` in points into an index that starts at the first price."""
    size = notional(quoted)
    steps = growth(gain[1:] / size[:-1])
    return np.asarray(np.cumprod(np.r_[size[0], steps]))


def to_index(points: Floats, quoted: Floats, closes: Floats) -> Floats:
    """Turn prices within each bar, as ``points`` above the close before, into index levels.

    On the first bar the points count from its own close.
    """
    return np.asarray(_before(closes) * growth(points / _before(notional(quoted))))


def to_contract(levels: Floats, quoted: Floats, closes: Floats) -> Floats:
    """Turn index levels within each bar into prices of the contract held into that bar."""
    points = returns_of(levels / _before(closes)) * _before(notional(quoted))
    return np.asarray(_before(quoted) + points)


def _before(values: Floats) -> Floats:
    return np.concatenate([values[:1], values[:-1]])
