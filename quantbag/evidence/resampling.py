"""The non-overlapping block bootstrap, with draws that all series share.

Every figure is a function of sums over blocks, so a resample costs the number of blocks, whatever
the number of bars.

References
----------
Carlstein (1986), "The use of subseries values for estimating the variance of a general statistic
from a stationary sequence".
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from quantbag.timing import Floats, Ints

RESAMPLES = 2000
MAX_BLOCKS = 256
MIN_BLOCKS = 5


def block_bars(n_bars: int, memory: int) -> float:
    """The block length: the cube root of ``n_bars``, at least ``memory``, for 256 blocks
    at most.
    """
    return max(float(np.cbrt(n_bars)), memory, n_bars / MAX_BLOCKS, 1)


@lru_cache
def block_starts(n_bars: int, memory: int) -> Ints:
    """The first row of each of the adjacent, nearly equal blocks that cover the bars. Read-only."""
    n_blocks = max(1, int(n_bars / block_bars(n_bars, memory)))
    starts = np.arange(n_blocks) * n_bars // n_blocks
    starts.flags.writeable = False
    return starts


@lru_cache(maxsize=4)
def draws(n_blocks: int, seed: int) -> NDArray[np.int16]:
    """Resample x position: the blocks that each resample strings together. Cached, so read-only."""
    picks = np.random.default_rng(seed).integers(RESAMPLES * n_blocks, size=(RESAMPLES, n_blocks))
    drawn: NDArray[np.int16] = (picks % n_blocks).astype(np.int16)
    drawn.flags.writeable = False
    return drawn


def resampled(sums: Floats, seed: int) -> Floats:
    """Series x resample totals, from series x block sums.

    Every series is resampled by the same draws.
    """
    counts = _counts(sums.shape[1], seed)
    if len(sums) <= 16:  # Waking BLAS's threads on a busy machine costs more than the product.
        return np.asarray(np.einsum("sb,rb->sr", sums, counts))
    used = np.flatnonzero(sums.any(axis=0))
    span = slice(used.min(initial=sums.shape[1]), used.max(initial=0) + 1)
    return np.asarray(sums[:, span] @ counts[:, span].T)


@lru_cache(maxsize=2)
def _counts(n_blocks: int, seed: int) -> Floats:
    """Resample x block: how often each block is drawn."""
    cells = draws(n_blocks, seed) + n_blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)
