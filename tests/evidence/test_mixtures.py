"""Mixtures of earlier trials, on returns made up to order."""

import numpy as np
import pytest
from scipy.special import ndtr

from quantbag.evidence.mixtures import LEVEL, EarlierTrials
from quantbag.evidence.trial import TrialReturns, regress

N_BARS = 1000
TIMES = np.arange(N_BARS)
pytestmark = pytest.mark.slow


def t_of(returns):
    return returns.mean(axis=-1) / returns.std(axis=-1) * np.sqrt(N_BARS)


def passes(looks, new, rng):
    """Whether the new returns clear a t of 2.5, and are no lucky mixture of the looks' trials."""
    market = rng.normal(size=N_BARS)

    def trial(returns):
        return TrialReturns(TIMES, returns, returns, market)

    earlier = EarlierTrials([map(trial, look) for look in looks], TIMES)
    found = earlier.mixture(regress(trial(new)).influence, ndtr(-t_of(new)))
    return t_of(new) > 2.5 and (found is None or found.p <= LEVEL)


def best_in_one_look(noise):
    return [noise], noise[np.argsort(t_of(noise))[-12:]].sum(axis=0)


def each_turned_to_its_better_side(noise):
    return noise[:, None], np.sign(t_of(noise)) @ noise


def weighted_by_past_results(noise):
    return [noise], t_of(noise).clip(0) @ noise


def keeping_each_change_that_helps(noise):
    kept = noise[0]
    looks = [[kept]]
    for change in noise[1:]:
        looks.append([kept + change])
        kept = max(kept, kept + change, key=t_of)
    return looks[:-1], kept


@pytest.mark.parametrize(
    "mix",
    [
        best_in_one_look,
        each_turned_to_its_better_side,
        weighted_by_past_results,
        keeping_each_change_that_helps,
    ],
)
def test_noise_mixed_with_hindsight_seldom_passes(mix):
    rng = np.random.default_rng(0)
    mixtures = [mix(rng.normal(size=(40, N_BARS))) for _ in range(30)]
    assert np.mean([t_of(new) for _, new in mixtures]) > 3
    assert sum(passes(looks, new, rng) for looks, new in mixtures) <= 2


def test_real_signals_pass_when_mixed_and_so_does_a_new_one():
    rng = np.random.default_rng(0)
    n_mixed = 0
    n_new = 0
    for _ in range(20):
        tried = rng.normal(size=(20, N_BARS))
        tried[:4] += 3 / np.sqrt(N_BARS)
        n_mixed += passes([tried], tried[:4].sum(axis=0), rng)
        n_new += passes([tried], rng.normal(4.5 / np.sqrt(N_BARS), size=N_BARS), rng)
    assert min(n_mixed, n_new) >= 17
