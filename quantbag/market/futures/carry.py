"""Carry: what a future would earn if the curve of its contracts' prices stood still.

References
----------
Koijen, Moskowitz, Pedersen and Vrugt (2018), "Carry".
"""

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.prices import Prices
from quantbag.timing import Floats

LASTS_BARS = 21
"""How long a carry stands in for later ones, while the second contract has no price."""


def annual_carry(price: Floats, other_price: Floats, months_later: Floats) -> Floats:
    """Return the slope of the curve as a yearly return, positive where nearer contracts are dearer.

    The other contract is delivered ``months_later`` than the one held, or earlier if negative.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        carry = (price - other_price) / np.abs(price) * 12 / months_later
    return np.where(np.isfinite(carry), carry, np.nan)


def known_carry(prices: Prices) -> pd.DataFrame:
    """Return each ticker's newest carry, time x ticker, or refuse prices that have none."""
    if prices.carry is None:
        raise DataError(
            f"{prices!r} has no carry. A future needs two contracts a day, with names or an expiry "
            "column that give their months, and a currency pair needs interest_rates."
        )
    return prices.carry.ffill(limit=LASTS_BARS)
