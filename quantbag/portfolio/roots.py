"""Finding where a nearly straight, falling function is zero, in very few calls."""

from collections.abc import Callable
from math import inf

TOLERANCE = 1e-4
"""The last step, as a share of the root. The error that it leaves is far smaller."""
MOST_CALLS = 100


def falling_root(function: Callable[[float], float], at_zero: float, guess: float) -> float:
    """Find the positive root of a function that is ``at_zero`` at 0, by the secant method.

    Each call is a pass of the ledger, and two or three will usually do. SciPy's bracketing methods
    spend as many again on proving the bracket. A step that leaves the bracket so far bisects it,
    as does a value of minus infinity.
    """
    low = 0.0
    high = inf
    last = 0.0
    last_value = at_zero
    for _ in range(MOST_CALLS):
        value = function(guess)
        if value > 0:
            low = guess
        else:
            high = guess
        slope = (value - last_value) / (guess - last)
        better = guess - value / slope if -inf < slope < 0 else inf
        if not low <= better <= min(high, 10 * guess):
            better = min((low + high) / 2, 2 * guess)
        if abs(better - guess) <= TOLERANCE * guess:
            return better
        last = guess
        last_value = value
        guess = better
    return guess
