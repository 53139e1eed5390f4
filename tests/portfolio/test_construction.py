"""Selecting, weighting, limiting and rebalancing."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.covariance import LedoitWolf

from quantbag.errors import LookAheadError, StudyError
from quantbag.market import Eligibility
from quantbag.portfolio import Costs, Positions, always_long_weights, target_weights
from quantbag.portfolio.risk import Risk
from tests.portfolio.panels import FREE, NAN, after_close, noise, paper, rewritten, table, world
from tests.portfolio.test_sizing import from_bps
from tests.synthetic import random_prices

LIMITS = {
    "neutral": ["group", "beta"],
    "max_position": 0.15,
    "max_group": 0.4,
    "max_gross": 0.9,
    "max_turnover": 0.5,
}
BOOKS = [
    {"rule": "relative", "rebalance_every": "week"},
    {"rule": "top_k", "k": 1, "buffer": 2, "tranches": 3},
    {"rule": "quantile", "quantiles": 2, "weighting": "inverse_volatility", "max_turnover": 0.3},
    {"rule": "rank", "weighting": "equal_risk", "rebalance_every": 6},
    {"rule": "rank", "volatility_target": 0.1, **LIMITS},
    {"rule": "proportional", "neutral": "money", "max_position": 0.1, "rebalance_every": "month"},
    {"rule": "optimiser", "rebalance_every": "month", **LIMITS},
    {"rule": "weights", "max_group": 0.001},
]


def grouped(prices, n_groups=3):
    codes = np.broadcast_to(np.arange(len(prices.tickers)) % n_groups, prices.close.shape)
    return replace(
        prices, groups=table(prices, codes).astype("float32"), group_names=tuple("xyz"[:n_groups])
    )


def market(n_bars, n_tickers, seed=0):
    """Tickers with betas from 0.5 to 1.5, and volatilities of their own from 0.5% to 2%."""
    rng = np.random.default_rng(seed)
    own = rng.normal(0, np.linspace(0.005, 0.02, n_tickers), (n_bars, n_tickers))
    returns = rng.normal(0, 0.01, (n_bars, 1)) * np.linspace(0.5, 1.5, n_tickers) + own
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0)).add_prefix("T")
    return grouped(
        paper(closes.to_dict("list"), times=pd.bdate_range("2020-01-01", periods=n_bars))
    )


def decided(prices, forecast, costs=FREE, **positions):
    return target_weights(prices, forecast, Positions(**positions), costs).dropna(how="all")


def betas(prices, time):
    returns = prices.close.pct_change().loc[:time].iloc[1:].tail(252)
    return np.polyfit(returns.mean(axis=1), returns, 1)[0]


@pytest.mark.parametrize(
    ("forecasts", "positions", "expected"),
    [
        ([5, 1, 4, 2, 3], {"rule": "quantile"}, [0.5, -0.5, 0, 0, 0]),
        ([5, 1, 4, 2, 3], {"rule": "quantile", "quantiles": 2}, [0.25, -0.25, 0.25, -0.25, 0]),
        (
            [5, 1, 4, 2, 3],
            {"rule": "quantile", "quantiles": 2, "long_only": True},
            [0.5, 0, 0.5, 0, 0],
        ),
        ([5, 1, 4, 2, 3], {"rule": "rank"}, [2 / 6, -2 / 6, 1 / 6, -1 / 6, 0]),
        ([5, 1, 4, NAN, 4], {"rule": "rank", "long_only": True}, [1, 0, 0, 0, 0]),
        ([2, 2, 2], {"rule": "rank"}, [0, 0, 0]),
        ([90, 80, 50, 48, 10], {"rule": "relative"}, [0.1, 0.1, 0, 0, -0.2]),
        ([9, 9, 9, -9], {"neutral": "money"}, [1 / 8, 1 / 8, 1 / 8, -3 / 8]),
    ],
)
def test_books_on_paper(forecasts, positions, expected):
    assert_allclose(from_bps([forecasts], **positions), expected)


def test_a_buffer_keeps_a_ticker_until_it_falls_well_out():
    forecasts = [[4, 3, 2, 1], [3, 4, 2, 1], [2, 4, 3, 1], [4, 3, 2, 1]]
    held = {
        buffer: from_bps(forecasts, rule="top_k", n_long=1, buffer=buffer).argmax(axis=1)
        for buffer in (0, 1, 2)
    }
    assert {buffer: list(each) for buffer, each in held.items()} == {
        0: [0, 1, 1, 0],
        1: [0, 0, 1, 1],
        2: [0] * 4,
    }


def test_tranches_hold_each_decision_for_their_number():
    assert_allclose(from_bps([9, 9, 9, -9, -9, -9], tranches=3), np.array([1, 2, 3, 1, -1, -3]) / 3)


@pytest.mark.parametrize(
    ("every", "dates"),
    [
        ("Month", ["01-01", "02-03", "03-02", "04-01"]),
        ("quarter", ["01-01", "04-01"]),
        (
            "week",
            ["01-01", *pd.date_range("2020-01-06", "2020-04-06", freq="7D").strftime("%m-%d")],
        ),
    ],
)
def test_the_calendar_decides_on_the_first_bar_of_each_period(every, dates):
    prices = market(70, 2)
    assert (
        decided(prices, prices.close, rebalance_every=every).index.strftime("%m-%d").tolist()
        == dates
    )


def test_a_horizons_cadence_does_not_keep_occasional_forecasts_waiting():
    prices = paper([1] * 12)
    forecast = table(prices, [1] + [NAN] * 6 + [-1])
    weights = target_weights(
        prices, forecast, Positions(rebalance_every="horizon"), FREE, horizon=5
    )["A"]
    assert_array_equal(weights, [1, NAN, NAN, NAN, NAN, 1, NAN, -1, NAN, NAN, -1, NAN])


def test_inverse_volatility_keeps_each_sides_money():
    prices = market(300, 4)
    forecast = table(prices, [[1, 1, -1, -1]] * 300)
    inverse = 1 / np.sqrt((prices.close.pct_change().tail(252) ** 2).mean().to_numpy())
    expected = np.r_[inverse[:2] / inverse[:2].sum(), -inverse[2:] / inverse[2:].sum()] / 2
    assert_allclose(decided(prices, forecast, weighting="inverse_volatility").iloc[-1], expected)


def shrunk(prices):
    returns = prices.close.pct_change().tail(252).to_numpy()
    size = np.sqrt((returns**2).mean(axis=0))
    return LedoitWolf(assume_centered=True).fit(returns / size).covariance_ * np.outer(size, size)


def test_equal_risk_gives_each_ticker_the_same_part_of_scikit_learns_shrunk_variance():
    prices = market(300, 12)
    weights = decided(prices, prices.close.tail(1), weighting="equal_risk").iloc[-1].to_numpy()
    parts = weights * (shrunk(prices) @ weights)
    assert_allclose(parts / parts.sum(), 1 / 12, rtol=1e-5)
    assert weights.sum() == pytest.approx(1)


def test_the_optimiser_agrees_with_another_solver():
    prices = market(300, 6)
    forecast, covariance = noise(prices, 1, 0.002).tail(1), shrunk(prices)
    wanted = forecast.to_numpy()[0]
    free = decided(prices, forecast, rule="optimiser", max_gross=100).iloc[0]
    assert_allclose(free, np.linalg.solve(10 * covariance, wanted), atol=1e-6)

    def loss(sides):
        weights = sides[:6] - sides[6:]
        return 1e3 * (5 * weights @ covariance @ weights - wanted @ weights + 5e-4 * sides.sum())

    rules = [
        {"type": "ineq", "fun": lambda x: 1 - x.sum()},
        {"type": "eq", "fun": lambda x: x[:6].sum() - x[6:].sum()},
    ]
    best = minimize(
        loss, np.zeros(12), method="SLSQP", bounds=[(0, 0.3)] * 12, constraints=rules, tol=1e-12
    ).x
    limited = decided(
        prices, forecast, Costs(spread_bps=0), rule="optimiser", neutral="money", max_position=0.3
    )
    assert_allclose(limited.iloc[0], best[:6] - best[6:], atol=1e-4)
    assert decided(prices, forecast, rule="optimiser", long_only=True).min(axis=None) == 0


def test_the_optimiser_makes_no_trade_that_costs_more_than_it_gains():
    prices = market(300, 6)
    forecast = table(prices, [[0.003, -0.003, 0, 0, 0, 0]] * 300).tail(3) + noise(
        prices, 0, 1e-5
    ).tail(3)
    weights = decided(prices, forecast, Costs(trade_bps=10), rule="optimiser", max_position=0.2)
    assert weights.iloc[0].tolist() == pytest.approx([0.2, -0.2, 0, 0, 0, 0])
    assert not weights.diff().iloc[1:].any(axis=None)


def test_the_optimisers_rounding_opens_no_positions():
    prices = market(300, 90)
    sizes = decided(
        prices, noise(prices, 0, 0.01).tail(4), Costs(), rule="optimiser", **LIMITS
    ).abs()
    assert sizes[sizes > 0].min(axis=None) > 1e-7
    assert (sizes == 0).mean(axis=None) > 0.5


def test_a_covariance_of_many_tickers_keeps_their_variances_and_most_of_the_rest():
    prices = market(300, 80)
    covariance, expected = (
        Risk(prices, np.array([299])).covariance(0, np.arange(80)),
        shrunk(prices),
    )
    found = np.array([covariance.times(unit) for unit in np.eye(80)])
    assert_allclose(np.diag(found), np.diag(expected))
    assert found.sum() == pytest.approx(expected.sum(), rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["default", "top_k", "quantile", "rank", "optimiser"])
@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_every_limit_holds_together_on_every_decision(rule, seed):
    prices = market(330, 15, seed)
    weights = decided(
        prices, noise(prices, seed, 0.01)[260:], rule=rule, rebalance_every=10, **LIMITS
    )
    groups = prices.groups.iloc[0]
    assert weights.T.groupby(groups).sum().abs().max(axis=None) < 1e-6
    assert max(abs(betas(prices, time) @ row) for time, row in weights.iterrows()) < 1e-6
    assert weights.abs().max(axis=None) < 0.15 + 1e-6
    assert weights.abs().T.groupby(groups).sum().max(axis=None) < 0.4 + 1e-6
    assert 0.3 < weights.abs().sum(axis=1).max() < 0.9 + 1e-6
    assert 0.499 < weights.diff().fillna(weights).abs().sum(axis=1).max() < 0.5 + 1e-6


def test_turnover_gives_way_to_the_trades_that_other_limits_force():
    prices = market(10, 3)
    members = table(prices, [[1, 1, 1]] * 9 + [[0, 1, 1]]).astype(bool)
    forecast, positions = (
        table(prices, [[3, 2, 1]] * 10),
        {"rule": "top_k", "neutral": "money", "max_turnover": 0.2},
    )
    weights = decided(replace(prices, members=members), forecast, **positions)
    assert_allclose(
        weights.iloc[[0, 1, 8, 9]],
        [[0.1, 0, -0.1], [0.2, 0, -0.2], [0.5, 0, -0.5], [0, 0.25, -0.25]],
    )


def test_a_leaver_is_sold_between_rebalancings_and_not_counted_again():
    prices = market(5, 2)
    members = table(prices, [[1, 1]] + [[0, 1]] * 4).astype(bool)
    weights = decided(
        replace(prices, members=members), prices.close, rebalance_every=4, max_turnover=0.4
    )
    assert_allclose(weights, [[0.2, 0.2], [0, NAN], [0, 0.6]])


def test_each_market_is_neutral_by_itself_and_they_share_the_limits():
    prices = world(3)
    weights = decided(prices, noise(prices, 3, 0.01), rule="rank", neutral="money", max_gross=0.2)
    none_halted = weights[prices.close.notna().eq(Eligibility(prices).trading).all(axis=1)]
    assert len(none_halted) > 30
    assert none_halted[["T0", "T3"]].sum(axis=1).abs().max() < 1e-6
    assert none_halted.sum(axis=1).abs().max() < 1e-6
    assert 0.1 < weights.abs().sum(axis=1).max() < 0.2 + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("positions", BOOKS)
@settings(max_examples=3)
@given(st.integers(0, 1000), st.integers(25, 118), st.sampled_from([6, 16.5, 21]))
def test_no_book_sees_past_its_own_close(positions, seed, row, hour):
    prices = grouped(world(seed), 1)
    forecast = noise(prices, seed, 0.003).where(np.arange(120)[:, None] >= [25, 25, 25, 40, 25])
    positions, unknown = Positions(**positions), after_close(prices, row, hour)
    whole = target_weights(prices, forecast, positions, Costs())
    cut = target_weights(prices.head(row + 1), forecast[: row + 1], positions, Costs())
    pd.testing.assert_frame_equal(cut, whole.loc[: prices.index[row]], check_exact=True)
    later = replace(rewritten(prices, unknown), groups=prices.groups)
    other = target_weights(later, forecast.mask(unknown, -3 * forecast), positions, Costs())
    assert_array_equal(*(each.reindex(prices.index).mask(unknown) for each in (whole, other)))


def test_the_comparator_is_sized_and_limited_alike_but_never_neutral():
    prices = market(80, 6)
    alike = {
        "weighting": "inverse_volatility",
        "max_turnover": 0.3,
        "max_group": 0.3,
        "rebalance_every": "week",
    }
    comparator = always_long_weights(
        prices, prices.close, Positions(rule="rank", neutral="beta", **alike), FREE
    )
    pd.testing.assert_frame_equal(comparator.dropna(), decided(prices, prices.close, **alike))
    assert comparator.dropna().iloc[-1].sum() > 0.7


def test_your_own_rule_reads_prices_groups_and_tables():
    prices = market(300, 3)
    prices = replace(prices, tables={"value": table(prices, [[1, 2, 3]] * 300)})

    def rule(signals):
        return (signals.prices.close.pct_change() * signals.tables["value"] * signals.beta).where(
            signals.groups != "y"
        )

    weights = decided(prices, prices.close, rule=rule, rebalance_every=13).iloc[-1]
    assert_allclose(
        weights, prices.close.pct_change().iloc[-1] * [1, NAN, 3] * betas(prices, prices.index[-1])
    )


@pytest.mark.parametrize("every", [1, 7])
@pytest.mark.parametrize(
    "rule",
    [
        lambda s: np.sign(s.prices.close.diff().shift(-1)).fillna(0),
        lambda s: s.prices.close / s.prices.close.max(),
        lambda s: s.prices.tables["value"].shift(-2).fillna(0),
        lambda s: (s.prices.close.shift(-1) > 2 * s.prices.close) + 0 * s.forecast,
    ],
)
def test_a_rule_that_reads_later_prices_or_tables_is_refused(rule, every):
    prices = random_prices(200, 2)
    with pytest.raises(LookAheadError):
        decided(
            replace(prices, tables={"value": prices.close}),
            prices.close,
            rule=rule,
            rebalance_every=every,
        )


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ({"neutral": "betas"}, "Did you mean 'beta'"),
        ({"rebalance_every": "fortnight"}, "Or give a number of bars"),
        ({"rule": "long_only", "neutral": "money"}, "one side cannot be neutral"),
        ({"rule": "top_k", "n_long": 1, "neutral": "beta"}, "one side cannot be neutral"),
        ({"rule": "optimiser", "tranches": 2}, "Remove tranches"),
        ({"buffer": 2}, '"top_k" or "quantile"'),
        ({"risk_window": 60}, "risk_window is read only"),
        ({"neutral": "group"}, "needs each ticker's group"),
        ({"rule": "top_k", "buffer": 2}, "a buffer of 2, from 3"),
        ({"rule": lambda signals: signals.groups}, "the study has none"),
    ],
)
def test_settings_that_cannot_work_say_why(positions, message):
    prices = random_prices(30, 3)
    with pytest.raises(StudyError, match=message):
        decided(prices, prices.close, **positions)


def test_the_optimiser_refuses_an_answer_that_the_solver_did_not_finish(monkeypatch):
    monkeypatch.setattr("quantbag.portfolio.construction.optimiser._TOLERANCES", {"max_iter": 1})
    prices = random_prices(60, 4)
    with pytest.raises(StudyError, match="the solver says 'user_limit'"):
        decided(prices, noise(prices, 0, 0.01).tail(1), rule="optimiser")


def test_the_optimiser_says_what_it_lacks(monkeypatch):
    prices = random_prices(30, 3)
    with pytest.raises(StudyError, match="returns=True"):
        target_weights(prices, prices.close, Positions(rule="optimiser"), FREE, scores=True)
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    with pytest.raises(StudyError, match=r"quantbag\[optimiser\]"):
        decided(prices, prices.close, rule="optimiser")


@pytest.mark.parametrize("positions", BOOKS)
def test_settings_survive_a_round_trip(positions):
    assert Positions(**Positions(**positions).model_dump(mode="json")) == Positions(**positions)


def test_no_hedge_is_put_on_in_a_ticker_whose_bars_have_stopped():
    prices = market(40, 4)
    prices = prices.map(lambda frame: frame.assign(T3=frame["T3"][:28]))
    weights = decided(prices, table(prices, [[1, 1, -1, 0]] * 40), neutral="money")
    assert weights["T3"].iloc[27] < 0
    # The short that it was left with still hedges, so that much less is needed in T2.
    stuck = weights["T3"].iloc[26]
    assert_allclose(weights.iloc[-1], [1 / 6, 1 / 6, -1 / 3 - stuck, 0])
