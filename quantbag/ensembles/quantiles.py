"""Quantiles of weighted rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def weighted_quantiles(
    values: NDArray[np.float64], weight: NDArray[np.float64], shares: ArrayLike
) -> NDArray[np.float64]:
    """Find the smallest value with at least each share of the weight at or below it.

    The shares must be above 0.
    """
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weight[order], dtype=float)
    return np.asarray(values[order[np.searchsorted(below / below[-1], np.asarray(shares))]])
