"""Targets other than the triple barrier."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.errors import LookAheadError
from quantbag.forecast import make_labels
from quantbag.report.study_file import as_toml
from tests.studies import SMALL, assert_no_look_ahead, small_study
from tests.synthetic import random_bars, random_prices


def five_returns(members=None):
    """A's to E's first returns are 1%, 2%, 4%, 8% and 50%. A and B are one group, and the rest
    another.
    """
    index = pd.bdate_range("2020-01-01", periods=2)
    closes = dict(zip("ABCDE", [101, 102, 104, 108, 150], strict=True))
    prices = qb.Prices.from_bars(
        {name: pd.DataFrame({"close": [100, end]}, index) for name, end in closes.items()}
    )
    flags = None if members is None else prices.close.notna() & np.array(members)
    groups = (prices.close * 0 + [0, 0, 1, 1, 1]).astype(np.float32)
    return replace(prices, members=flags, groups=groups, group_names=("x", "y"))


@pytest.mark.parametrize(
    ("target", "of_all", "without_e"),
    [
        ("over_median", [-0.03, -0.02, 0, 0.04, 0.46], [-0.02, -0.01, 0.01, 0.05]),
        ("over_group_median", [-0.005, 0.005, -0.04, 0, 0.42], [-0.005, 0.005, -0.02, 0.02]),
        ("beats_group_median", [0, 1, 0, 0, 1], [0, 1, 0, 1]),
        ("rank", [-0.4, -0.2, 0, 0.2, 0.4], [-0.375, -0.125, 0.125, 0.375]),
        (
            "over_beta",
            [-0.12, -0.11, -0.09, -0.05, 0.37],
            [-0.0275, -0.0175, 0.0025, 0.0425],
        ),  # beta starts at 1
    ],
)
def test_relative_targets_on_paper_count_only_that_dates_members(target, of_all, without_e):
    for members, expected in ((None, of_all), ([True] * 4 + [False], [*without_e, np.nan])):
        found = make_labels(five_returns(members), target, 1, "same_close").value[0]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_returns_net_of_beta_have_none():
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, 700)
    returns = market[:, None] * [0.5, 1, 1.5] + rng.normal(0, 0.002, (700, 3))
    closes = pd.DataFrame(
        np.cumprod(1 + returns, axis=0), pd.bdate_range("2015", periods=700), list("ABC")
    )
    prices = qb.Prices.from_bars({name: close.to_frame("close") for name, close in closes.items()})
    net = make_labels(prices, "over_beta", 1, "same_close").value[100:-1]
    assert np.abs(np.polyfit(market[101:], net, 1)[0]).max() < 0.03


@pytest.mark.parametrize(
    "target", ["return", "scaled_return", "volatility", qb.TripleBarrier(50, 50)], ids=repr
)
def test_no_label_spans_a_break_after_which_the_name_is_another_company(target):
    bars = pd.concat([random_bars(60), random_bars(60, 1, start="2016-01-01") * 20])
    labels = make_labels(qb.Prices.from_bars({"A": bars}), target, 3, "next_open")
    assert np.isnan(labels.value[57:60]).all()
    assert (
        np.nanmax(np.abs(labels.outcome * (labels.unit if target == "scaled_return" else 1))) < 0.1
    )


def ahead(prices):
    return prices.close.shift(-5) / prices.close - 1


def between_fills(prices):
    return prices.open.shift(-6) / prices.open.shift(-1) - 1


def test_a_label_of_your_own_gives_what_the_built_in_one_does():
    prices, study = random_prices(220, 2), small_study(models=["forest"], folds=0)
    own = study.replace(target=qb.Label(between_fills, horizon=5, returns=True)).run(
        prices, workspace=None
    )
    built_in = study.replace(horizon=5).run(prices, workspace=None)
    for table in ("predictions", "equity"):
        pd.testing.assert_frame_equal(own.table(table), built_in.table(table))


@pytest.mark.parametrize(
    "function",
    [
        lambda prices: prices.close.shift(-6) / prices.close,
        lambda prices: prices.close.shift(-6) > prices.close,
        lambda prices: prices.high.rolling(6).max().shift(-6),
        lambda prices: prices.open.shift(-7) / prices.open,
        lambda prices: ahead(prices) - ahead(prices).mean(),
        lambda prices: prices.close.shift(-20) > 1.5 * prices.close,  # never true on these prices
    ],
)
def test_a_label_or_a_weight_that_reads_past_its_horizon_is_refused(function):
    for setting in ("target", "sample_weight"):
        with pytest.raises(LookAheadError, match="reads past its horizon of 5"):
            small_study(horizon=5, **{setting: function}).run(random_prices(200, 2), workspace=None)


def test_it_is_scored_as_itself_and_trades_through_top_k():
    prices = random_prices(220, 4)
    target = qb.Label(lambda prices: 7 + 100 * ahead(prices), horizon=5)
    study = small_study(
        target=target, models=["linear"], positions={"rule": "top_k", "rebalance_every": 1}
    )
    result = study.run(prices, workspace=None)
    forecast, actual = (
        result.predictions.pivot(index="time", columns="ticker")[each]
        for each in ("forecast", "actual")
    )
    np.testing.assert_allclose(actual.iloc[:-6], (7 + 100 * ahead(prices)).iloc[100:-6])
    assert result.summary.loc["linear", "mse"] == pytest.approx(
        ((forecast - actual) ** 2).mean(axis=None)
    )
    assert (result.books["linear"].weights.idxmax(axis=1) == forecast.idxmax(axis=1)).all()
    unranked = study.replace(positions={}).run(prices, workspace=None)
    assert set(np.sign(unranked.weights["weight"])) == {-1, 1}
    assert any("above the training mean" in note for note in unranked.notes)
    with pytest.raises(qb.QuantbagError, match="needs expected returns"):
        study.replace(positions={"rule": "threshold"})


def test_a_true_or_false_label_takes_classifiers():
    target = qb.Label(lambda prices: ahead(prices) > 0.01, horizon=5, probabilities=True)
    result = small_study(target=target, models=["forest"]).run(random_prices(200), workspace=None)
    assert set(result.predictions["actual"].dropna()) == {0, 1}
    assert result.model("forest").classes_.tolist() == [0, 1]


def size_of_move(prices):
    return ahead(prices).abs()


@pytest.mark.slow
@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    last_row=st.integers(130, 190),
    target=st.sampled_from([qb.Label(ahead), qb.TripleBarrier(1, 1), "volatility", "return"]),
    sample_weight=st.sampled_from([size_of_move, "uniqueness", ["size", {"half_life": 30}]]),
    pooled=st.booleans(),
)
def test_the_invariant_holds_for_every_label_and_weight(seed, last_row, **choices):
    study = small_study(models=["forest"], horizon=5, folds=0, **choices)
    assert_no_look_ahead(study, random_prices(200, 4, seed, ragged=True), last_row)


@pytest.mark.parametrize(
    "text",
    [
        'horizon = 5\ntarget = "own_labels:ahead"\n'
        'sample_weight = ["Uniqueness", "own_labels:size"]',
        '[target]\nfunction = "own_labels:ahead"\nhorizon = 5',
        'target = "Triple barrier"\nhorizon = 3\n'
        'sample_weight = { kind = "decay", half_life = 50 }',
        '[target]\nprofit = 0\nloss = 3\nhorizon = 4\nside = "own_labels:trend"',
        '[target]\nkind = "triple_barrier"\nside = { kind = "crossover", fast = 5, slow = 20 }',
        'volatility_model = "linear"',
    ],
)
def test_a_study_file_gives_them_and_the_reports_own_runs_again(tmp_path, text):
    (tmp_path / "own_labels.py").write_text(
        "ahead = lambda p: p.close.shift(-5) / p.close - 1\nahead.__qualname__ = 'ahead'\n"
        "def size(p):\n    return ahead(p).abs()\ndef trend(p):\n    return p.close.diff(3)\n"
    )
    (tmp_path / "s.toml").write_text(f'models = ["linear"]\n{text}')
    prices = random_prices(170)
    result = (
        qb.Study.from_file(tmp_path / "s.toml")
        .replace(**SMALL | {"folds": 0})
        .run(prices, workspace=None)
    )
    (tmp_path / "s.toml").write_text(as_toml(result.provenance["study"]))
    again = qb.Study.from_file(tmp_path / "s.toml").run(prices, workspace=None)
    pd.testing.assert_frame_equal(again.equity, result.equity)
    assert again.run.identities == result.run.identities


def test_a_sweep_reaches_inside_a_target():
    study = small_study(target=qb.TripleBarrier(side="reversal"), models=["linear"], folds=0)
    sweep = study.sweep(random_prices(160), target__horizon=[2, 5], workspace=None)
    assert [result.study.horizon for result in sweep.results] == [2, 5]
    assert sweep.best.evidence.trials == 4
