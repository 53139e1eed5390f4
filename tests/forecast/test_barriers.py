"""The triple barrier: on paper, against the ledger, and in a study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag import timing
from quantbag.forecast import make_labels
from quantbag.forecast.labels.barriers import LOSS, PROFIT, TIME
from tests.studies import assert_no_look_ahead, small_study
from tests.synthetic import random_prices

FREE = {
    "trade_bps": 0,
    "borrow_bps": 0,
    "financing_bps": 0,
    "spread_bps": 0,
    "max_participation": None,
}
QUIET = (100.5, 101, 99, 100)
DECISION = 12


def on_paper(*later):
    """Returns of +1% and -1%, so that the volatility is 1%; then a fill at 100, and bars of open,
    high, low, close.
    """
    close = 90 * np.cumprod([1, *[1.01, 0.99] * (DECISION // 2)])
    bars = [(each * 1.001, each * 1.02, each * 0.98, each) for each in close] + [
        (100, 101, 99, 100),
        *later,
    ]
    index = pd.bdate_range("2020-01-01", periods=len(bars))
    return qb.Prices.from_bars(
        {"A": pd.DataFrame(bars, index, ["open", "high", "low", "close"], dtype=float)}
    )


def short(prices):
    return -prices.close


@pytest.mark.parametrize(
    ("later", "side", "gain", "touch", "bars_after_entry", "wait"),
    [
        ([(100.5, 103.5, 99, 101)], None, 0.03, PROFIT, 1, 2),
        ([QUIET, (100.5, 101, 97.5, 99)], None, -0.02, LOSS, 2, 3),
        ([(100.5, 104, 97, 101)], None, -0.02, LOSS, 1, 2),  # both, so the stop is first
        ([(95, 96, 94, 95)], None, -0.05, LOSS, 1, 1),  # a gap
        ([(105, 106, 90, 95)], None, 0.05, PROFIT, 1, 1),  # the open comes first
        (
            [QUIET, QUIET, (101.5, 110, 90, 100)],
            None,
            0.015,
            TIME,
            3,
            4,
        ),  # out at the open, before the range
        ([(100.5, 102.5, 99, 101)], short, -0.02, LOSS, 1, 2),
        ([(99.5, 101, 96.5, 99)], short, 0.03, PROFIT, 1, 2),
    ],
)
def test_on_paper(later, side, gain, touch, bars_after_entry, wait):
    labels = make_labels(
        on_paper(*later), qb.TripleBarrier(profit=3, loss=2, side=side), 3, "next_open"
    )
    assert labels.outcome[DECISION, 0] == pytest.approx(gain)
    assert labels.value[DECISION, 0] == (gain > 0)
    assert (labels.trades.touch[DECISION, 0], labels.known[DECISION, 0]) == (
        touch,
        DECISION + 1 + bars_after_entry,
    )
    timed = make_labels(
        on_paper(*later), qb.TripleBarrier(profit=3, loss=2, predict="time"), 3, "next_open"
    )
    assert side or timed.value[DECISION, 0] == wait


def test_a_trade_that_is_still_open_has_no_label():
    labels = make_labels(on_paper(QUIET), qb.TripleBarrier(3, 2), 3, "next_open")
    assert (np.isnan(labels.value[DECISION, 0]), labels.known[DECISION, 0]) == (True, timing.NEVER)


def test_without_highs_and_lows_a_level_is_tested_at_the_close_and_left_at_the_next_open():
    prices = on_paper((100.5, 0, 0, 97), (96, 0, 0, 99))
    prices = replace(prices, high=prices.high * np.nan, low=prices.low * np.nan)
    labels = make_labels(prices, qb.TripleBarrier(3, 2), 5, "next_open")
    assert (labels.outcome[DECISION, 0], labels.end[DECISION, 0]) == (
        pytest.approx(-0.04),
        DECISION + 3,
    )


@pytest.mark.slow
@pytest.mark.parametrize("fill", ["next_open", "next_close"])
@pytest.mark.parametrize(
    "missing", [(), ("high", "low"), ("open",), ("open", "high", "low")], ids=str
)
def test_each_trade_ends_when_and_where_its_label_does(fill, missing):
    prices = random_prices(260, 2, 3, ragged=True, volatility=0.02)
    prices = replace(prices, **dict.fromkeys(missing, prices.close * np.nan))
    target = qb.TripleBarrier(1.5, 1, 4, side={"kind": "reversal", "window": 3}, intrabar="simple")
    result = small_study(target=target, fill=fill, costs=FREE, models=["linear"], folds=0).run(
        prices, workspace=None
    )
    trades = result.backtest.predictions["side"].labels.trades
    for model, least in (("side", 40), ("linear", 8)):
        trips = result.books[model].round_trips.dropna(subset="exit_time")
        assert len(trips) > least
        for trip in trips.itertuples():
            column, bars = prices.tickers.index(trip.ticker), prices.bars(trip.ticker).index
            row = prices.index.get_loc(bars[bars.get_loc(trip.entry_time) - 1])
            assert prices.index[trades.end[row, column]] == trip.exit_time
            fills = (
                result.books[model].trades.query("ticker == @trip.ticker").groupby("time")["price"]
            )
            moved = fills.last()[trip.exit_time] / fills.first()[trip.entry_time] - 1
            assert moved * trades.side[row, column] == pytest.approx(trades.gain[row, column])


def test_the_model_keeps_the_formulas_side_and_learns_when_to_bet():
    """The formula is right after a bar of high volume, and wrong after any other."""
    rng = np.random.default_rng(0)
    side, busy = rng.choice([-1, 1], 900), rng.random(900) < 0.5
    returns = rng.normal(0, 0.01, 900) + 0.004 * np.roll(side * np.where(busy, 1, -1), 2)
    bars = {
        "close": 100 * np.cumprod(1 + returns),
        "volume": 1e9 * (1 + busy),
        "quoted_close": 100.0 + side,
    }
    prices = qb.Prices.from_bars({"A": pd.DataFrame(bars, pd.bdate_range("2015", periods=900))})
    target = qb.TripleBarrier(horizon=1, side=lambda prices: prices.quoted_close - 100)
    study = small_study(
        target=target,
        features=lambda prices: prices.volume,
        lags=0,
        models=["forest"],
        min_train=300,
    )
    result = study.replace(refit_every=300, costs=FREE).run(prices, workspace=None)
    assert (result.models, result.evidence.trials, list(result.features)[-1]) == (
        ["forest", "side"],
        2,
        "side",
    )
    weights = result.books["forest"].weights["A"].to_numpy()
    opening = np.flatnonzero((weights != 0) & (np.r_[0, weights[:-1]] == 0))
    assert len(opening) > 50
    assert (np.sign(weights[opening]) == side[300 + opening]).all()
    assert 0 < np.abs(weights).max() < 1
    assert result.summary.loc["forest", "alpha_t"] > 3 > result.summary.loc["side", "alpha_t"]


def test_with_no_side_equal_barriers_bet_both_ways_and_unequal_ones_only_long():
    def least(profit):
        study = small_study(
            target=qb.TripleBarrier(profit, 2, 5), models=["linear"], costs=FREE, folds=0
        )
        return study.run(random_prices(300), workspace=None).weights["weight"].min()

    assert least(2) < 0 == least(3)


@pytest.mark.slow
@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    last_row=st.integers(125, 190),
    side=st.sampled_from([None, {"kind": "reversal", "window": 3}]),
    fill=st.sampled_from(["next_open", "next_close", "same_close"]),
    pooled=st.booleans(),
)
def test_the_invariant_holds(seed, last_row, side, **choices):
    target, weights = qb.TripleBarrier(2, 2, 7, side=side), ["uniqueness", "size"]
    models = {"forest": {"max_samples": "uniqueness"}}
    study = small_study(target=target, sample_weight=weights, models=models, folds=0, **choices)
    assert_no_look_ahead(study, random_prices(200, 4, seed, ragged=True), last_row)


def test_survival_trees_forecast_the_time_to_a_barrier_and_no_other_target():
    target, prices = qb.TripleBarrier(2, 2, 5, predict="time"), random_prices(200)
    study = small_study(target=target, models={"survival": {"n_estimators": 4}})
    result = study.run(prices, workspace=None)
    assert result.predictions["forecast"].between(1, 6).all()
    assert set(result.curves["fold"]) == {1, 2}
    assert (result.curves["test_mse"] / result.curves["baseline_mse"]).between(0.7, 2).all()
    assert_no_look_ahead(study.replace(folds=0), prices, 150, exact=False)
    with pytest.raises(qb.QuantbagError, match="time to a barrier"):
        study.replace(target="return")


def test_the_formula_and_the_horizon_follow_the_target():
    study = qb.Study(target=qb.TripleBarrier(horizon=21, side="momentum"), models=["forest"])
    assert (study.horizon, [model.name for model in study.models]) == (21, ["forest", "side"])
    assert study.replace(seed=1).models == study.models
    plain = study.replace(target="return")
    assert (plain.horizon, len(plain.models)) == (1, 1)
    for wrong, message in [
        ({"horizon": 5}, "Give only one"),
        ({"positions": {"exits": {"stop_loss": 0.1}}}, "own barriers"),
        ({"target": {"side": "forest"}}, "side is a formula"),
        ({"target": {"side": "momentum", "predict": "time"}}, "no side"),
        ({"target": {"proft": 2}}, "Did you mean 'profit'"),
    ]:
        with pytest.raises(qb.QuantbagError, match=message):
            study.replace(**wrong)
