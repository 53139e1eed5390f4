"""A small seeded version of benchmarks/calibration.py."""

import pytest

from benchmarks.calibration import finds_edge

pytestmark = pytest.mark.slow

QUICK = {"models": ["forest"], "n_estimators": 10, "refit_every": 750}


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"horizon": 20},
        {"series": {"n_tickers": 3}},
        {"sweep": {"lags": [1, 3], "horizon": [1, 5]}},
    ],
    ids=str,
)
def test_drifting_noise_is_seldom_an_edge(case):
    assert sum(finds_edge(seed, **QUICK | case) for seed in range(12)) <= 1


def test_a_planted_signal_is_an_edge():
    yearly = QUICK | {"refit_every": 252}  # as in the benchmark
    assert sum(finds_edge(seed, series={"planted": 0.2}, **yearly) for seed in range(12)) >= 10
