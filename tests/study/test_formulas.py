"""Formulas trade as their authors meant."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import quantbag as qb
from quantbag.errors import DataError, LookAheadError, StudyError
from quantbag.market import Listing
from quantbag.study.former_defaults import with_former_defaults
from tests.studies import assert_no_look_ahead, backtest_of, small_study
from tests.synthetic import random_bars, random_prices

PRICES = random_prices(260, 4)
RAGGED = random_prices(260, 4, ragged=True)
WEIGHTS = {"rule": "weights"}


def backtest(function, prices=PRICES, **study):
    return backtest_of(qb.Study(models={"m": qb.Formula(function)}, **study), prices)


def typed(cells, prices=PRICES):
    """A formula that gives values by (row, ticker), and NaN elsewhere."""
    table = prices.close * np.nan
    for (row, ticker), value in cells.items():
        table.loc[prices.index[row], ticker] = value
    return lambda handed: table.reindex_like(handed.close)


def with_index(seed=9, freq="B", start="2014-06-02", hour=None):
    bars = {ticker: PRICES.bars(ticker) for ticker in PRICES.tickers}
    bars["IDX"] = random_bars(700, seed, start=start, freq=freq)
    return qb.Prices.from_bars(bars, listings={"IDX": Listing(closes_utc=hour)})


def top_two(prices):
    return (prices.close.pct_change(20, fill_method=None).rank(axis=1, ascending=False) <= 2) / 2


# The comparator


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.sampled_from([0.5, 0.03]),
    st.sampled_from(["default", "threshold", "top_k", "weights"]),
    st.booleans(),
)
def test_no_models_values_change_its_comparators_tickers(seed, density, rule, is_formula):
    rng = np.random.default_rng(seed)
    dense = RAGGED.close * 0 + rng.normal(0, 0.01, RAGGED.close.shape)
    is_kept = rng.random(dense.shape) < density
    is_kept[0] = True
    is_kept[:, rng.integers(1, 4)] = False
    sparse = dense.where(is_kept)

    def model(values):
        if is_formula:
            return qb.Formula(lambda prices: values.reindex_like(prices.close))
        return qb.Forecasts(values)

    study = qb.Study(
        models={"dense": model(dense), "sparse": model(sparse)}, positions={"rule": rule}
    )
    one, other = (book.weights for book in backtest_of(study, RAGGED).comparators.values())
    assert_frame_equal(one.ffill() != 0, other.ffill() != 0)
    if rule != "weights":  # Weights are traded when they come, and so is their comparator.
        assert_frame_equal(one, other)


@pytest.mark.slow
def test_a_planted_event_is_an_edge_with_nan_for_no_event():
    rng = np.random.default_rng(1)
    events = pd.DataFrame(rng.random((1000, 30)) < 0.01, pd.bdate_range("2012", periods=1000))
    is_on = events.add_prefix("S").rolling(10, min_periods=1).max() > 0
    noise = rng.normal(3e-4, 0.01, (1000, 1)) + rng.normal(0, 0.015, is_on.shape)
    prices = qb.load_prices(100 * (1 + noise + 0.003 * is_on.shift(2, fill_value=False)).cumprod())
    study = qb.Study(
        models={"m": qb.Forecasts((is_on * 0.01).where(is_on))},
        positions={"rule": "threshold"},
        fill="next_close",
    )
    result = study.run(prices, workspace=None)
    assert result.verdict == "edge"
    assert_allclose(result.backtest.comparators["m"].weights, 1 / 30)
    assert any("the others share the whole account" in note for note in result.notes)
    same = qb.Formula(lambda p: (is_on * 0.01).where(is_on).loc[p.index], returns=True)
    zeros = qb.Forecasts(is_on * 0.01)
    others = study.replace(models={"same": same, "zeros": zeros}).run(prices, workspace=None)
    assert_frame_equal(others.books["same"].weights, result.books["m"].weights)
    assert others.books["zeros"].weights.max(axis=None) == pytest.approx(1 / 30)
    assert not any("zeros" in note and "whole account" in note for note in others.notes)


@pytest.mark.slow
def test_the_dates_of_equal_forecasts_are_no_steady_exposure():
    rng = np.random.default_rng(1)
    events = pd.DataFrame(rng.random((700, 8)) < 0.02, pd.bdate_range("2012", periods=700))
    events = events.add_prefix("S")
    moves = rng.normal(0, 0.01, events.shape) + 0.02 * events.shift(2, fill_value=False)
    study = qb.Study(models={"m": qb.Forecasts((events * 0.02).where(events))}, fill="next_close")
    result = study.run(qb.load_prices(100 * (1 + moves).cumprod()), workspace=None)
    assert "steady exposure" in set(result.challenges["challenge"])
    assert result.verdict == "edge"


# NaN is hold


def test_one_tickers_weight_does_not_sell_the_others():
    cells = {(10, "T0"): 0.1, (20, "T1"): 0.2, (200, "T0"): 0.0}
    book = backtest(typed(cells), positions=WEIGHTS).books["m"]
    assert book.trades["ticker"].tolist() == ["T0", "T1", "T0"]
    assert book.trades["time"].tolist() == PRICES.index[[11, 21, 201]].tolist()


def test_the_first_event_takes_one_share_of_the_account():
    weights = backtest(typed({(10, "T0"): 1, (20, "T1"): -1, (30, "T0"): 0})).books["m"].weights
    assert weights.iloc[[0, 10, 20]].values.tolist() == [
        [0.25, 0, 0, 0],
        [0.25, -0.25, 0, 0],
        [0, -0.25, 0, 0],
    ]


def test_tickers_that_a_formula_has_no_column_for_take_no_share():
    weights = backtest(lambda prices: prices.close[["T0", "T1"]] * 0 + [1, -1]).books["m"].weights
    assert weights.iloc[-1].tolist() == [0.5, -0.5, 0, 0]


def test_a_sale_that_is_dated_on_a_holiday_is_made_after_it():
    prices = PRICES.map(lambda frame: frame.mask(typed({(50, "T0"): 1})(PRICES).notna()))
    book = backtest(typed({(10, "T0"): 1, (50, "T0"): 0}), prices, positions=WEIGHTS).books["m"]
    assert book.trades["position"].iloc[-1] == 0


def test_a_formula_that_never_closes_a_position_is_told_so():
    def notes(function):
        study = qb.Study(models={"m": qb.Formula(function)}, positions=WEIGHTS)
        return " ".join(study.run(PRICES, workspace=None).notes)

    assert "fillna(0)" in notes(lambda prices: top_two(prices).replace(0, np.nan))
    assert "fillna(0)" not in notes(top_two)


# Series that are not traded


def above_the_others(prices):
    return prices.close.pct_change(10).rank(axis=1, pct=True) * 1.5 - 0.5


@pytest.mark.slow
@settings(max_examples=6)
@given(
    st.integers(0, 999),
    st.sampled_from(["B", "D"]),
    st.sampled_from([None, 6, 21]),
    st.sampled_from(["IDX", {"IDX": 0.6, "T1": 0.4}]),
)
def test_naming_a_benchmark_changes_no_trade(seed, freq, hour, benchmark):
    study = small_study(
        models={"formula": qb.Formula(above_the_others), "linear": {}},
        features=[above_the_others],
        universe={"most_traded": 3},
        tickers=PRICES.tickers,
        folds=0,
    )
    alone = backtest_of(study, PRICES)
    beside = backtest_of(study.replace(benchmark=benchmark), with_index(seed, freq, hour=hour))
    for model, book in alone.books.items():
        assert_frame_equal(book.trades, beside.books[model].trades, check_exact=True)


def test_an_excluded_benchmark_takes_no_slot():
    run = backtest(top_two, with_index(), exclude=["IDX"], benchmark="IDX", positions=WEIGHTS)
    assert_allclose(run.books["m"].weights.sum(axis=1), 1)


@pytest.mark.parametrize(("hour", "lag"), [(None, 0), (21, 1)])
def test_a_function_asks_for_an_untraded_series_by_name(hour, lag):
    prices = with_index(hour=hour)
    index = prices.close["IDX"].dropna()
    rose = np.sign(index.diff()).shift(lag)

    def follow(prices):
        return np.sign(prices.series("idx").diff())

    def with_its_history(prices):
        return np.sign(prices.bars("IDX")["close"].diff())

    for function, first_row in ((follow, 1), (with_its_history, 0)):
        weights = backtest(function, prices, exclude=["IDX"]).books["m"].weights
        assert_allclose(weights["T0"], rose[PRICES.index[first_row:]] / 4)


def test_an_untraded_series_cannot_be_read_ahead():
    def peek(prices):
        return np.sign(prices.bars("IDX")["close"].diff().shift(-1))

    with pytest.raises(LookAheadError):
        backtest(peek, with_index(), exclude=["IDX"])


def test_an_untraded_series_is_never_read_or_weighted_in_silence():
    prices = with_index()
    with pytest.raises(StudyError, match=r"prices\.series\('IDX'\)"):
        backtest(lambda prices: prices.close["IDX"] > 0, prices, exclude=["IDX"])
    with pytest.raises(StudyError, match="values for IDX, which the study does not trade"):
        backtest(lambda prices: prices.close.assign(IDX=0.5), prices, exclude=["IDX"])
    study = qb.Study(
        models=[qb.Forecasts(prices.close * 0 + 0.2)], exclude="IDX", positions=WEIGHTS
    )
    with pytest.raises(DataError, match="weights hold IDX"):
        backtest_of(study, prices)


# When and how values are read


def test_a_formula_of_positions_is_read_on_every_bar():
    def fell(prices):
        return (prices.close.pct_change() < -0.015) * 1.0

    daily, slow = (backtest(fell, horizon=horizon).books["m"] for horizon in (1, 10))
    assert len(daily.trades) > 50
    assert_frame_equal(daily.trades, slow.trades)
    asked = backtest(fell, horizon=10, positions={"rebalance_every": "horizon"}).books["m"]
    assert len(asked.trades) < len(daily.trades) / 3


def test_an_earlier_releases_record_trades_its_formula_as_it_did():
    halves = qb.Formula(lambda prices: prices.close * 0 + [0.5, 0.5, 0, 0])
    study = with_former_defaults(qb.Study(models={"m": halves}, horizon=5), "0.2.0")
    weights = backtest_of(study, PRICES).books["m"].weights
    assert_allclose(weights["T0"].iloc[::5], 0.125)
    assert weights["T0"].count() == len(PRICES) / 5


def inverse_volatility(prices):
    inverse = 1 / prices.close.pct_change().rolling(20).std()
    return inverse.div(inverse.sum(axis=1), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        top_two,
        inverse_volatility,
        lambda prices: prices.close * 0 + [0.6, 0.4, 0, 0],
        lambda prices: top_two(prices) * (prices.close.pct_change(20) > 0),
        lambda prices: top_two(prices) * 2 - 0.5,
        lambda prices: (prices.close.pct_change(20).rank(axis=1) == 4) * 1.0,
    ],
)
def test_values_that_are_plainly_weights_are_asked_about(function):
    with pytest.raises(StudyError, match=r"look like weights.*divided among 4"):
        backtest(function)
    divided, whole = (
        backtest(function, positions={"rule": rule}).books["m"].weights
        for rule in ("positions", "weights")
    )
    assert_allclose(divided * 4, whole)


@pytest.mark.parametrize(
    "function",
    [
        lambda prices: (prices.close.pct_change(20) > 0) * 1.0,
        lambda prices: (prices.close.pct_change() < -0.02) * 1.0,
        lambda prices: np.tanh(prices.close.pct_change(20) * 10),
        lambda prices: prices.close.pct_change(20),
    ],
)
def test_positions_are_not_taken_for_weights(function):
    assert backtest(function).books["m"].weights.abs().max().max() <= 0.25


def far_above(prices):
    return (prices.close > 1.02 * prices.close.rolling(50).mean()) * 1.0


@pytest.mark.parametrize(
    ("function", "first_row"),
    [
        (far_above, 49),
        (lambda prices: far_above(prices) * 2 - 1, 49),
        (lambda prices: (prices.close.pct_change().rolling(30).std() < 0.008) * 1.0, 30),
        (lambda prices: (prices.close.pct_change(40) < -0.4) * 1.0, 40),
        (lambda prices: np.sign(prices.close.pct_change(60)), 60),
        (lambda prices: pd.Series(prices.index.month == 6, prices.index), 0),
        (lambda prices: prices.close / prices.close.cummax() > 0.9, 0),
        (lambda prices: prices.close * 0, 0),
    ],
)
def test_a_warm_up_is_not_scored_and_time_in_cash_by_choice_is(function, first_row):
    assert backtest(function, PRICES.select("T0")).index[0] == PRICES.index[first_row]


@pytest.mark.slow
@pytest.mark.parametrize("last_row", [60, 150])
def test_reading_a_formula_sees_nothing_ahead(last_row):
    def entries_and_exits(prices):
        move = prices.close.pct_change(5, fill_method=None)
        return (move > 0).astype(float).where(move.abs() > 0.04)

    models = {
        "sparse": qb.Formula(entries_and_exits),
        "warming": qb.Formula(far_above),
        "weights": {"kind": qb.Formula(top_two), "positions": WEIGHTS},
    }
    assert_no_look_ahead(qb.Study(models=models), RAGGED, last_row)


# Quantiles


@pytest.mark.parametrize("target", ["rank", "scaled_return", "direction", "over_median"])
def test_quantile_returns_are_returns_under_every_target(target):
    study = small_study(models=["linear"], pooled=True, target=target, horizon=3, folds=0)
    means = study.run(PRICES, workspace=None).quantiles(2).groupby("time")["return"].mean()
    returns = (PRICES.open.shift(-4) / PRICES.open.shift(-1) - 1).mean(axis=1)
    assert len(means) > 100
    assert_allclose(means, returns[means.index])


def test_a_signal_of_two_values_has_a_spread():
    prices = random_prices(60, 10)
    model = qb.Formula(lambda prices: prices.close * 0 + ([0] * 8 + [1] * 2))
    spread = qb.Study(models=[model]).run(prices, workspace=None).quantile_spread(5)["spread"]
    returns = (prices.open.shift(-2) / prices.open.shift(-1) - 1).dropna()
    assert_allclose(spread, returns.iloc[:, 8:].mean(axis=1) - returns.iloc[:, :8].mean(axis=1))


@pytest.mark.parametrize("period", ["B", "W-FRI"])
def test_a_rotation_holds_what_passes_its_filter_if_that_is_one_ticker_or_none(period):
    def above_zero(prices):
        rise = prices.close.resample(period).last().pct_change(4)
        return rise.where(rise > 0)

    weights = backtest(above_zero, positions={"rule": "top_k", "n_long": 2}).books["m"].weights
    rises = above_zero(PRICES).loc[weights.index[0] : weights.index[-1]]
    assert {0, 1, 2, 3} <= set(rises.count(axis=1))
    best = rises.rank(axis=1, ascending=False) <= 2
    assert_allclose(weights.ffill(), best.reindex(weights.index, method="ffill") / 2)


def test_scores_that_are_masked_between_their_dates_hold():
    def on_fridays(prices):
        return prices.close.pct_change(5).where(
            prices.close.mul(0).add(prices.index.day_of_week, axis=0) == 4
        )

    weights = backtest(on_fridays, positions={"rule": "top_k", "n_long": 2}).books["m"].weights
    assert_allclose(weights.ffill().sum(axis=1), 1)


def test_events_that_are_all_alike_cannot_be_ranked_without_their_zeros():
    def events(prices):
        return (prices.close * 0 + 1).where(prices.close.pct_change() > 0.01)

    with pytest.raises(StudyError, match="nothing to rank"):
        backtest(events, positions={"rule": "top_k", "n_long": 2})


def test_a_formula_that_moves_its_arguments_dates_is_seen_to_look_ahead():
    def early(prices):
        close = prices.close
        close.index = close.index - pd.offsets.BDay(2)
        return np.sign(close.diff())

    with pytest.raises(LookAheadError):
        qb.Study(models=[qb.Formula(early)]).run(PRICES, workspace=None)
