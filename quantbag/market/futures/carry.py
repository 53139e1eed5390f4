"""Carry: what a future would earn if the curve of its contracts' prices stood still.

References
----------
Koijen, Moskowitz, Pedersen and Vrugt (2018), "Carry".
"""

import numpy as np

from quantbag.timing import Floats


def annual_carry(price: Floats, other_price: Floats, months_later: Floats) -> Floats:
    """Return the slope of the curve as a yearly return, positive where nearer contracts are dearer.

    The other contract is delivered ``months_later`` than the one held, or earlier if negative.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        carry = (price - other_price) / np.abs(price) * 12 / months_later
    return np.where(np.isfinite(carry), carry, np.nan)
