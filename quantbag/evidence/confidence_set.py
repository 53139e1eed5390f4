"""Which models' losses cannot be told from the best's: the model confidence set.

References
----------
Hansen, Lunde and Nason (2011), "The model confidence set".
"""

import numpy as np

from quantbag.evidence.means import ROUNDING, rms
from quantbag.evidence.resampling import MIN_BLOCKS, block_starts
from quantbag.timing import Floats

MCS_SIZE = 0.05
MCS_RESAMPLES = 1000


def same_losses(loss: Floats, rival: Floats) -> bool:
    return rms(loss - rival) <= ROUNDING * rms(loss)


def confidence_set(losses: Floats, horizon: int, seed: int) -> Floats:
    """Each model's p-value for being among the best, from model x date losses.

    Identical models share theirs.
    """
    losses = losses[:, ~np.isnan(losses).any(axis=0)]
    starts = block_starts(losses.shape[1], 5 * horizon)
    if len(starts) < MIN_BLOCKS:
        return np.full(len(losses), np.nan)
    block_losses = np.add.reduceat(losses, starts, axis=1)
    first_twins = [_first_twin(loss, block_losses) for loss in block_losses]
    distinct, position = np.unique(first_twins, return_inverse=True)
    if len(distinct) == 1:
        return np.ones(len(losses))
    p: Floats = eliminate(block_losses[distinct], seed)[position]
    return p


def _first_twin(loss: Floats, losses: Floats) -> int:
    return next(row for row, rival in enumerate(losses) if same_losses(loss, rival))


def eliminate(losses: Floats, seed: int) -> Floats:
    """Run the range test on model x block losses, and again without each worst model in turn.

    A model's p-value is the largest up to the test that removed it.
    """
    n_models, n_blocks = losses.shape
    picks = np.random.default_rng(seed).integers(n_blocks, size=(MCS_RESAMPLES, n_blocks))
    means = losses.mean(axis=1)
    errors = np.column_stack([loss[picks].mean(axis=1) for loss in losses]) - means
    pair_errors = errors[:, :, None] - errors[:, None, :]
    # Two models' losses may be a constant apart, which leaves no error to divide by.
    standard_errors = np.maximum(np.sqrt((pair_errors**2).mean(axis=0)), ROUNDING * rms(means))
    observed_t = (means[:, None] - means) / standard_errors
    resampled_t = pair_errors / standard_errors
    p = np.ones(n_models)
    remaining = list(range(n_models))
    largest_p = 0.0
    while len(remaining) > 1:
        observed = observed_t[remaining][:, remaining]
        null_ranges = resampled_t[:, remaining][:, :, remaining].max(axis=(1, 2))
        largest_p = max(largest_p, float((null_ranges > observed.max()).mean()))
        worst = remaining.pop(int(observed.max(axis=1).argmax()))
        p[worst] = largest_p
    return p
