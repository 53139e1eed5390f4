import numpy as np
import pytest
import statsmodels.api as sm
from arch.bootstrap import CircularBlockBootstrap

from quantbag import timing
from quantbag.evidence import expected_range, intervals
from quantbag.evidence.ranges import FIGURES, _drawdowns
from quantbag.evidence.resampling import block_starts, draws
from tests.evidence.made_up import dates, garch, trial

pytestmark = pytest.mark.filterwarnings("error")


def drawdown(returns):
    equity = np.cumprod(np.r_[1, 1 + returns])
    return (equity / np.maximum.accumulate(equity)).min() - 1


def test_drawdowns_from_block_summaries_are_those_of_the_whole_paths():
    returns = np.random.default_rng(0).normal(0, 0.02, 203)
    starts = block_starts(203, 1)
    blocks, order = np.split(returns, starts[1:]), draws(len(starts), 0)[:50]
    expected = [drawdown(np.concatenate([blocks[i] for i in path])) for path in order]
    assert _drawdowns(np.log1p(returns), starts, order) == pytest.approx(expected)


def test_intervals_agree_with_a_plain_block_bootstrap():
    rng = np.random.default_rng(1)
    market = rng.normal(0.002, 0.01, 2000)
    net, rate, per_year = (
        0.6 * market + rng.normal(-0.0005, 0.01, 2000),
        0.0003,
        timing.bars_per_year(dates(2000)),
    )

    def figures(net, market):
        excess = net - rate
        intercept = np.linalg.lstsq(sm.add_constant(market - rate), excess, rcond=None)[0][0]
        ratio, cagr = (
            excess.mean() / excess.std() * per_year**0.5,
            np.prod(1 + net) ** (per_year / len(net)) - 1,
        )
        return np.array([net.mean() * per_year, ratio, cagr, drawdown(net), intercept * per_year])

    low, high = CircularBlockBootstrap(12, net, market, seed=0).conf_int(
        figures, 800, method="percentile"
    )
    found = intervals(trial(net, market, risk_free=rate))
    for figure, a, b in zip(FIGURES, low, high, strict=True):
        assert [found[f"{figure}_low"], found[f"{figure}_high"]] == pytest.approx(
            [a, b], abs=0.12 * (b - a)
        )


@pytest.mark.slow
@pytest.mark.parametrize(("n", "horizon"), [(250, 1), (600, 20)])
def test_the_sharpe_interval_covers_the_truth(n, horizon):
    truth = 0.04 * np.sqrt(timing.bars_per_year(dates(n)))
    found = [
        intervals(trial(net, net, horizon=horizon))
        for net in garch(np.random.default_rng(2), n, 500)
    ]
    assert (
        0.92
        <= np.mean([each["sharpe_low"] <= truth <= each["sharpe_high"] for each in found])
        <= 0.98
    )
    assert {(each["alpha_low"], each["alpha_high"]) for each in found} == {(0, 0)}


@pytest.mark.parametrize("ahead", [1, 60, 2000])
def test_the_expected_range_matches_the_normal_prediction_interval(ahead):
    growth = np.random.default_rng(3).normal(0.0005, 0.01, 4000)
    table = expected_range(np.expm1(growth), 2000, 0)
    half = 1.96 * 0.01 * np.sqrt(ahead * (1 + ahead / 4000))
    expected = ahead * growth.mean() + np.array([-half, 0, half])
    assert list(table.index) == list(range(1, 2001))
    assert np.log1p(table.loc[ahead]).tolist() == pytest.approx(expected, abs=0.15 * half)


def test_the_expected_range_of_awkward_records():
    assert expected_range(np.zeros(100), 0).empty
    assert (expected_range(np.zeros(100), 5000) == 0).all(axis=None)
    assert expected_range([0.01] * 5, 3).isna().all(axis=None)
    assert expected_range([0.01] * 50 + [-1, np.nan], 3).isna().all(axis=None)
