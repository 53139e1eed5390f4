import numpy as np
import pytest
import statsmodels.api as sm
from arch.bootstrap import SPA, StepM
from scipy.stats import binom

from quantbag import timing
from quantbag.evidence import Verdict, alpha, judge
from quantbag.evidence.trial import bars_of, has_alpha
from tests.evidence.made_up import garch, positions, trial, with_t

pytestmark = pytest.mark.filterwarnings("error")
MARKET = np.random.default_rng(0).normal(0.0005, 0.01, 1000)


def at_most_5_percent(hits):
    return sum(hits) <= binom.ppf(0.975, len(hits), 0.05)


def adjusted(own, others=()):
    return judge({"a": own}, others).returns.loc["a", "alpha_p_adjusted"]


def test_alpha_and_its_error_match_statsmodels_where_beta_is_most_of_the_doubt():
    rng = np.random.default_rng(1)
    market = rng.normal(0.02, 0.01, 20_000)
    made = trial(0.001 + 0.7 * market + rng.normal(0, 0.01, len(market)), market)
    oracle = sm.OLS(made.returns["excess"].to_numpy(), sm.add_constant(market)).fit(cov_type="HC0")
    found, per_year = alpha(made), timing.bars_per_year(made.returns.index)
    assert [found.alpha / per_year, found.beta] == pytest.approx(oracle.params)
    assert found.error / per_year == pytest.approx(oracle.bse[0], rel=0.12)
    assert oracle.bse[0] > 2 * 0.01 / np.sqrt(len(market))


@pytest.mark.parametrize("risk_free", [0.0, 0.04 / 252])
@pytest.mark.parametrize(
    "make",
    [
        lambda rate: MARKET,
        lambda rate: MARKET + 1e-16,
        lambda rate: MARKET + np.random.default_rng(1).normal(1e-6, 1e-6, 1000),
        lambda rate: rate + 0.5 * (MARKET - rate),
        lambda rate: np.zeros(1000),
        lambda rate: np.full(1000, rate),
        lambda rate: rate + np.random.default_rng(1).uniform(0, 1e-10, 1000),
    ],
    ids=["same", "rounded", "nearly", "half", "flat", "cash", "dust"],
)
def test_a_model_that_is_the_comparator_or_cash_has_no_alpha(make, risk_free):
    judged = judge({"a": trial(make(risk_free), MARKET, risk_free=risk_free)})
    assert judged.verdict is Verdict.no_edge
    assert judged.returns.loc["a", ["alpha", "alpha_t", "alpha_p_adjusted"]].tolist() == [0, 0, 1]
    assert "could have missed an alpha of up to" in judged.sentence


def test_a_handful_of_lucky_bars_is_no_edge():
    net = MARKET.copy()
    net[np.flatnonzero(MARKET < -0.01)[::6]] *= -1
    judged = judge({"a": trial(net, MARKET)})
    assert judged.verdict == "no_edge"
    assert judged.returns.loc["a", "alpha"] > 0.1
    assert "too few bars" in judged.sentence


@pytest.mark.parametrize(
    ("n", "horizon", "verdict"),
    [(249, 1, "too_short"), (250, 1, "edge"), (599, 20, "too_short"), (600, 20, "edge")],
)
def test_the_limits_of_too_short(n, horizon, verdict):
    assert judge({"a": with_t(12, n, horizon=horizon)}).verdict == verdict


def test_same_close_fills_and_ruin_are_never_an_edge():
    assert judge({"a": with_t(20)}).verdict == "edge"
    same_close = judge({"a": with_t(20, tradable=False)})
    assert same_close.verdict == "no_edge" and "same-close" in same_close.sentence
    net = with_t(60).returns["net"].to_numpy().copy()
    net[-1] = -1.0
    ruined = judge({"a": trial(net, MARKET)})
    assert ruined.returns.loc["a", "alpha_p"] < 0.01
    assert ruined.verdict == "no_edge" and "capital" in ruined.sentence
    assert bars_of(trial(np.r_[-0.99, net[:-1] * 0 + 0.001], MARKET)).ruined


def test_the_verdict_is_about_this_runs_models():
    judged = judge({"poor": with_t(-1, seed=1), "fair": with_t(1, seed=2)}, [with_t(10)])
    assert (judged.verdict, judged.best, judged.trials) == ("no_edge", "fair", 3)
    assert judged.sentence.startswith("No edge: the best model, fair, has a net alpha of +")
    assert "after 3 trials" in judged.sentence and "(" not in judged.sentence


def test_copies_count_once_and_strangers_in_full_wherever_their_dates_lie():
    own = with_t(2.7)
    p = adjusted(own)
    assert p == alpha(own).p < 0.02
    assert adjusted(own, [own] * 30) == pytest.approx(p, abs=0.003)
    shorter = type(own)("older", own.returns.iloc[:-5])
    assert adjusted(own, [shorter] * 30) < 1.5 * p
    together = [with_t(0, seed=seed) for seed in range(1, 20)]
    apart = [with_t(0, 300, seed, start=f"{1800 + 2 * seed}-01-01") for seed in range(1, 71)]
    assert adjusted(own, together) == pytest.approx(1 - (1 - p) ** 20, rel=0.2)
    assert adjusted(own, apart) == pytest.approx(71 * p)
    assert adjusted(own, together + apart[:10]) == pytest.approx(adjusted(own, together) + 10 * p)
    assert adjusted(own, [apart[0]] * 30) == pytest.approx(2 * p, abs=0.003)


def test_enough_evidence_outweighs_any_number_of_trials():
    others = [with_t(0, 300, seed, start=f"{1900 + 2 * (seed % 40)}-01-01") for seed in range(400)]
    assert judge({"a": with_t(3)}, others).verdict == "no_edge"
    judged = judge({"a": with_t(9)}, others)
    assert judged.verdict == "edge" and "after 401 trials" in judged.sentence


def test_the_joint_test_agrees_with_archs_spa_and_stepm():
    rng = np.random.default_rng(3)
    noise = rng.normal(0, 0.01, (10, 2000)) + rng.normal(0, 0.01, 2000)
    market = rng.normal(0, 0.01, 2000)
    noise -= noise.mean(axis=1, keepdims=True)
    noise[0] += 2 * noise[0].std() / np.sqrt(2000)

    def ours():
        return judge({i: trial(net, market - market.mean()) for i, net in enumerate(noise)}).returns

    options = {"block_size": 1, "bootstrap": "circular", "reps": 500, "seed": 0}
    spa = SPA(np.zeros(2000), -noise.T, **options)
    spa.compute()
    assert ours()["alpha_p_adjusted"].min() == pytest.approx(spa.pvalues["upper"], abs=0.07)
    noise[[3, 4]] += 0.0015
    step = StepM(np.zeros(2000), -noise.T, **options)
    step.compute()
    assert list(np.flatnonzero(ours()["edge"])) == step.superior_models == [3, 4]


def buy_dips(rng, market):
    level = np.cumsum(market - 0.0004)
    return -np.sign(level[249:-1] - level[:-250]) * market[250:], market[250:], 1


def rare_losses(rng, market):
    return -0.003 * (np.exp(rng.normal(size=len(market))) - np.exp(0.5)), market, 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy",
    [
        lambda rng, market: (positions(rng, len(market)) * market, market, 1),
        lambda rng, market: (positions(rng, len(market), 20) * market, market, 20),
        lambda rng, market: (positions(rng, len(market), long_share=0.93) * market, market, 1),
        buy_dips,
        rare_losses,
    ],
    ids=["daily", "horizon 20", "rare shorts", "buys dips", "rare losses"],
)
def test_noise_is_rarely_significant(strategy):
    rng = np.random.default_rng(4)
    runs = (strategy(rng, market) for market in garch(rng, 750, 400))
    assert at_most_5_percent(
        [alpha(trial(net, market, horizon=h)).p <= 0.05 for net, market, h in runs]
    )


@pytest.mark.slow
def test_the_best_of_many_noise_trials_is_rarely_an_edge():
    rng = np.random.default_rng(5)
    hits = []
    for markets in garch(rng, 400, 200).reshape(100, 2, -1):
        family = {
            f"{start}/{i}": trial(positions(rng, 400) * market, market, start=start)
            for market, start in zip(markets, ("2000-01-03", "2010-01-04"), strict=True)
            for i in range(4)
        }
        hits.append(judge(family).verdict == "edge")
    assert at_most_5_percent(hits)


def test_a_planted_signal_is_found():
    rng = np.random.default_rng(6)
    hits = []
    for noise in garch(rng, 2000, 30):
        signal = positions(rng, 2000, long_share=0.5)
        market = noise + 0.002 * signal
        hits.append(judge({"a": trial(signal * market - 0.0005, market)}).verdict == "edge")
    assert np.mean(hits) >= 0.9


def test_the_detectable_alpha_is_found_four_times_in_five():
    rng = np.random.default_rng(7)
    noise = [trial(rng.normal(0, 0.01, 1000), MARKET) for _ in range(200)]
    size = np.mean([judge({"a": each}).returns.loc["a", "detectable_alpha"] for each in noise[:30]])
    a_bar = size / timing.bars_per_year(noise[0].returns.index)
    found = [
        alpha(trial(each.returns["net"].to_numpy() + a_bar, MARKET)).p <= 0.05 for each in noise
    ]
    assert 0.7 < np.mean(found) < 0.88


@pytest.mark.parametrize("level", [0.001, 0.03, 0.4])
def test_the_quick_test_of_alpha_agrees_with_its_p_value(level):
    rare = MARKET.copy()
    rare[::40] += 0.02  # Significant, but on too few bars.
    trials = [with_t(t, seed=seed) for seed in range(8) for t in (-1, 1, 2, 3)]
    trials += [trial(rare, MARKET), trial(MARKET, MARKET), trial(MARKET[:2], MARKET[:2] / 2)]
    expected = [alpha(one).p <= level for one in trials]
    assert [has_alpha(one, level) for one in trials] == expected
    assert any(expected)
