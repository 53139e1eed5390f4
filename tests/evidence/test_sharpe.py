from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from quantbag import timing
from quantbag.evidence import assess, sharpe
from tests.evidence.made_up import predictions, with_t


def moments(returns, n_slices=12):
    slices = returns.reshape(len(returns), n_slices, -1)
    return np.stack(
        [np.ones_like(slices).sum(axis=2), slices.sum(axis=2), (slices**2).sum(axis=2)], axis=2
    )


def test_published_figures():
    assert sharpe.probabilistic_sharpe(0.458, 24, 0, 3) == pytest.approx(0.982, abs=5e-4)
    assert sharpe.probabilistic_sharpe(0.458, 24, -2.448, 10.164) == pytest.approx(0.913, abs=5e-4)
    assert sharpe.minimum_track_record(2 / 252**0.5, 0, 3, 1 / 252**0.5) / 252 == pytest.approx(
        2.73, abs=5e-3
    )
    hurdle = sharpe.expected_maximum_sharpe(np.sqrt(0.5 / 250), 100)
    assert hurdle == pytest.approx(0.1132, abs=5e-5)
    assert sharpe.probabilistic_sharpe(2.5 / 250**0.5, 1250, -3, 10, hurdle) == pytest.approx(
        0.9004, abs=5e-5
    )


def test_overfitting_probability_matches_its_definition():
    returns = np.random.default_rng(0).normal(size=(7, 120))
    slices, low = np.arange(120).reshape(6, -1), []
    for half in combinations(range(6), 3):
        inside = np.isin(np.arange(120), slices[list(half)])
        first, second = (
            part.mean(axis=1) / part.std(axis=1)
            for part in (returns[:, inside], returns[:, ~inside])
        )
        low.append(stats.rankdata(second)[first.argmax()] <= 4)
    assert sharpe.overfitting_probability(moments(returns, 6)) == pytest.approx(np.mean(low))


def test_overfitting_is_a_half_on_noise_and_nil_with_skill():
    noise = np.random.default_rng(1).normal(size=(100, 20, 240))
    assert np.mean(
        [sharpe.overfitting_probability(moments(run)) for run in noise]
    ) == pytest.approx(0.49, abs=0.05)
    noise[0, 0] += 1
    assert sharpe.overfitting_probability(moments(noise[0])) == 0
    assert np.isnan(sharpe.overfitting_probability(moments(noise[0, [0, 0]])))


def test_a_runs_ratios_allow_for_the_other_trials():
    trials = [with_t(t, seed=seed) for seed, t in enumerate([3, 1, -1, 0])]
    found = assess(predictions(np.zeros(5), a=np.zeros(5)), {"a": trials[0]}, trials[1:], horizon=1)
    excess = trials[0].returns["excess"]
    ratios = [each.returns["excess"].mean() / each.returns["excess"].std() for each in trials]
    shape = stats.skew(excess), stats.kurtosis(excess, fisher=False)
    hurdle = sharpe.expected_maximum_sharpe(np.std(ratios, ddof=1), 4)
    row = found.returns.loc["a"]
    assert row["psr"] == pytest.approx(sharpe.probabilistic_sharpe(ratios[0], 1000, *shape))
    assert row["dsr"] == pytest.approx(
        sharpe.probabilistic_sharpe(ratios[0], 1000, *shape, hurdle), abs=1e-3
    )
    years = sharpe.minimum_track_record(ratios[0], *shape) / timing.bars_per_year(excess.index)
    assert row["min_track_years"] == pytest.approx(years)
    assert found.pbo < 0.3
