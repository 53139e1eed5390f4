import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from benchmarks.calibration import false_edge_within, forward_edge
from quantbag.evidence import Evidence, Trial, alpha, forward_test, judge
from quantbag.evidence.looks import alpha_spent
from tests.evidence.made_up import garch, positions, trial, with_t

pytestmark = pytest.mark.filterwarnings("error")


def test_the_shares_never_add_up_to_5_percent_and_the_first_has_most():
    shares = np.array([alpha_spent(look) for look in range(1, 100_000)])
    assert shares[0] == 0.03 and (np.diff(shares) < 0).all() and 0.0499 < shares.sum() < 0.05


def test_a_result_that_passes_at_first_sight_does_not_after_many_tries():
    own, others = {"a": with_t(3.3)}, [with_t(0, seed=seed) for seed in range(1, 20)]
    first, late = judge(own), judge(own, others)
    assert (first.verdict, first.look, late.verdict, late.look) == ("edge", 1, "no_edge", 20)
    assert late.level < late.returns.loc["a", "alpha_p_adjusted"] < 0.05
    bar = late.returns.loc["a", "t_needed"]
    assert bar > 3.7  # The normal quantile of look 20's share; few degrees of freedom raise it.
    assert f"the bar is t {bar:.1f} after 20 trials" in late.sentence and "look 21" in late.next_try
    assert late.diagnosis["a"] == "many_trials" and "Seal" in late.advice["a"]


def test_models_judged_together_are_one_look_and_a_repeat_is_none():
    own, other = with_t(3.3), with_t(0, seed=1)
    assert judge({"a": own, "b": other, "c": with_t(0, seed=2)}).verdict == "edge"
    assert [judge({"a": own}, others).look for others in ([own], [other] * 9, [own, other])] == [
        1,
        2,
        2,
    ]


def test_the_bar_that_is_announced_is_the_bar_that_the_next_try_meets():
    earlier = [with_t(0, seed=seed) for seed in range(1, 5)]
    next_try = judge({"a": earlier[-1]}, earlier[:-1]).next_try
    announced = float(next_try.split(" t ")[1].split(". ")[0])
    tries = [with_t(t) for t in np.arange(2.5, 4.5, 0.1)]
    clear = [each for each in tries if abs(alpha(each).t - announced) > 0.07]
    verdicts = [judge({"a": each}, earlier).verdict == "edge" for each in clear]
    assert verdicts == [alpha(each).t > announced for each in clear]
    assert 0 < sum(verdicts) < len(verdicts)


def test_the_stated_t_decides_the_verdict_even_where_losses_are_rare_and_large():
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, 600)
    skewed = -0.003 * rng.lognormal(size=600)
    skewed -= skewed.mean()
    rows = pd.concat(
        judge({"a": trial(skewed + gain, market)}).returns for gain in np.linspace(3e-4, 9e-4, 40)
    )
    assert rows["edge"].equals(rows["alpha_t"] >= rows["t_needed"]) and rows["edge"].nunique() == 2
    assert rows["t_needed"].min() > 2.1  # Symmetric returns need 1.95.


@pytest.mark.parametrize("way", ["tickers", "rules", "newer bars"])
def test_trying_until_the_first_edge_seldom_finds_one(way):
    assert sum(
        false_edge_within(way, seed, tries=15, n_bars=400) for seed in range(40)
    ) <= binom.ppf(0.95, 40, 0.05)


def test_judge_gives_evidence_and_says_that_it_saw_no_workspace():
    found = judge({"a": with_t(1)})
    assert isinstance(found, Evidence) and found.forecasts.empty
    assert "no workspace" in str(found) and "qb.Forecasts" in str(found)


def test_a_verdict_gives_every_reason_and_sets_the_returns_beside_the_alpha():
    unlucky = judge({"a": with_t(1, tradable=False)}).sentence
    assert "the bar is t" in unlucky and "also fails the challenge 'same-close fills'" in unlucky
    strong = judge({"a": with_t(9, tradable=False)})
    assert strong.diagnosis["a"] == "unproven" and "next_open" in strong.sentence
    market, noise = np.random.default_rng(0).normal(0, 0.01, (2, 2610))
    market += 0.001 - market.mean()
    trailing = judge({"a": trial(0.1 * market + 0.1 * (noise - noise.mean()) + 0.0001, market)})
    yearly = [np.prod(1 + each) ** 0.1 - 1 for each in (0.1 * market + 0.0001, market)]
    assert trailing.verdict == "edge"
    assert (
        f"In all it made {yearly[0]:+.1%} a year, and always being long {yearly[1]:+.0%}"[:-2]
        in trailing.sentence
    )


def test_a_guard_on_a_model_other_than_the_best_is_listed():
    market = np.random.default_rng(0).normal(0, 0.01, 1000)
    short = -market * np.where(np.arange(1000) % 200, 1, -1)
    found = judge({"fair": with_t(1), "stuck": trial(short, market)})
    assert found.challenges["doubt"].item().startswith("it departs from the always-long comparator")
    assert found.challenges[["model", "passed"]].to_numpy().tolist() == [["stuck", False]]


@pytest.mark.slow
def test_a_forward_record_read_every_day_seldom_shows_a_false_edge_and_finds_a_true_one():
    assert sum(forward_edge(seed, 1000) for seed in range(200)) <= 10
    assert sum(forward_edge(seed, 1000, planted=0.2) for seed in range(30)) >= 27


def test_the_forward_p_uses_only_the_past_and_being_long_earns_nothing():
    rng = np.random.default_rng(0)
    market = garch(rng, 600, 1, drift=0.003)[0]
    trials = {"long": trial(market, market), "cash": trial(0 * market, market)}
    trials["good"] = trial(positions(rng, 600) * market + 0.003, market)
    whole = forward_test(trials)
    cut = forward_test({name: Trial(name, each.returns[:300]) for name, each in trials.items()})
    pd.testing.assert_frame_equal(cut.p, whole.p[:300])
    assert whole.edge == ["good"] and (whole.p[["long", "cash"]] == 1).all(axis=None)
    assert (whole.p.diff().dropna() <= 0).all(axis=None)
    assert (
        "nothing has traded"
        in forward_test({"new": Trial("new", trials["long"].returns[:0])}).sentence
    )
