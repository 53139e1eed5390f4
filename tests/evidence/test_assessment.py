import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantbag.evidence import Trial, assess, judge
from tests.evidence.made_up import predictions, trial, with_t

pytestmark = pytest.mark.filterwarnings("error")
KINDS = {
    "noise": lambda rng, n: rng.normal(0, 0.01, n),
    "flat": lambda rng, n: np.zeros(n),
    "constant": lambda rng, n: np.full(n, 0.001),
    "spike": lambda rng, n: np.where(np.arange(n) == n // 2, 50.0, 0.0),
    "seesaw": lambda rng, n: 0.01 * (-1.0) ** np.arange(n),
    "ruined": lambda rng, n: np.r_[rng.normal(0, 0.01, n // 2), -1.5, np.full(n, np.nan)][:n],
    "unknown": lambda rng, n: np.full(n, np.nan),
}


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.sampled_from([0, 1, 2, 3, 11, 30, 260, 700]),
    st.lists(st.sampled_from(list(KINDS)), min_size=3, max_size=3),
    st.sampled_from([1, 20]),
    st.booleans(),
)
def test_degenerate_input_gives_a_sentence_and_never_a_warning_or_an_edge(
    n, kinds, horizon, probabilities
):
    rng = np.random.default_rng(0)
    market, a, b = (KINDS[kind](rng, n) for kind in kinds)
    trials = {
        name: trial(net, market, horizon=horizon)
        for name, net in {"a": a, "twin": a, "b": b}.items()
    }
    table = predictions(market, a=a, twin=a, b=b)
    found = assess(table, trials, [trial(b, a)], horizon=horizon, probabilities=probabilities)
    assert found.verdict != "edge"
    assert found.trials == 4 and "nan" not in " ".join([found.sentence, *found.advice])
    assert list(found.returns.index) == list(found.forecasts.index) == list(trials)
    assert not np.isinf(found.returns.join(found.forecasts).to_numpy(float)).any()
    assert found.returns["alpha_p_adjusted"].between(found.returns["alpha_p"], 1).all()


@settings(max_examples=10)
@given(
    st.integers(0, 1000),
    st.floats(-1, 5),
    st.sampled_from(["2000-01-03", "2001-01-03", "2020-01-03"]),
)
def test_another_trial_never_helps(seed, t, start):
    own, others = {"a": with_t(t, seed=seed)}, [with_t(0, seed=seed + 1)]
    before, after = (
        judge(own, rest).returns
        for rest in (others, [*others, with_t(0, seed=seed + 2, start=start)])
    )
    assert after.loc["a", "alpha_p_adjusted"] >= before.loc["a", "alpha_p_adjusted"]
    assert after.loc["a", "detectable_alpha"] >= before.loc["a", "detectable_alpha"]


def test_assess_repeats_and_agrees_with_judge_on_zoned_intraday_bars():
    index = pd.date_range(
        "2024-03-01 09:30", periods=1000, freq="45min", tz="America/New_York", unit="ns"
    )
    trials = {
        name: Trial(name, with_t(t, seed=t).returns.set_axis(index))
        for name, t in {"a": 1, "b": 6}.items()
    }
    actual = trials["a"].returns["comparator"].to_numpy()
    table = predictions(actual, a=actual[::-1], b=actual / 2).assign(time=index.append(index))
    first, second = (
        assess(table, trials, [with_t(0)], horizon=1, seed=3, n_trials=2) for _ in range(2)
    )
    judged = judge(trials, [with_t(0)], seed=3, n_trials=2)
    assert (first.verdict, first.best, first.trials, first.sentence) == (
        "edge",
        "b",
        2,
        judged.sentence,
    )
    pd.testing.assert_frame_equal(first.returns, second.returns)
    pd.testing.assert_frame_equal(first.forecasts, second.forecasts)
