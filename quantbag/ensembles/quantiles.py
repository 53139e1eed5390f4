"""Quantiles of weighted rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def weighted_quantiles(
    values: NDArray[np.float64], weight: NDArray[np.float64], shares: ArrayLike
) -> NDArray[np.float64]:
    """For each share above 0, the smallest value that has at least that share of the weight at or
    below it.
    """
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weight[order], dtype=float)
    return np.asarray(values[order[np.searchsorted(below / below[-1], np.asarray(shares))]])
