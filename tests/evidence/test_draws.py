"""The bootstrap's draws and the model confidence set, against arch's."""

import numpy as np
import pytest
from arch.bootstrap import MCS, IIDBootstrap

from quantbag.evidence.confidence_set import MCS_RESAMPLES, MCS_SIZE, eliminate
from quantbag.evidence.resampling import RESAMPLES, draws


def test_the_draws_are_archs():
    blocks = np.tile(np.arange(37), RESAMPLES)
    np.testing.assert_array_equal(
        draws(37, 5).ravel(), blocks[IIDBootstrap(blocks, seed=5).update_indices()]
    )


@pytest.mark.parametrize("n_models", [2, 3, 7])
def test_the_confidence_set_has_archs_p_values(n_models):
    losses = np.random.default_rng(n_models).normal(
        np.linspace(0, 0.3, n_models), 1, (101, n_models)
    )
    theirs = MCS(losses, MCS_SIZE, MCS_RESAMPLES, block_size=1, bootstrap="circular", seed=3)
    theirs.compute()
    np.testing.assert_array_equal(eliminate(losses.T, 3), theirs.pvalues["Pvalue"].sort_index())
