"""Doubtful moves and delistings: every table of a result tells one story."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.market.doubts import STRAY_OPEN, DoubtfulMove
from tests.synthetic import random_bars, random_prices

EXITS = {"stop_loss": 0.02, "take_profit": 0.03, "trailing_stop": 0.03, "reenter_after": 0}


def with_faults(seed, n_faults):
    """Ragged prices with false moves, some of which are undone two bars later, and stray opens."""
    rng = np.random.default_rng(seed)
    clean = random_prices(120, 4, seed, ragged=True)
    bars = {ticker: clean.bars(ticker) for ticker in clean.tickers}
    doubts = []
    for row in 5 + 6 * rng.choice(12, n_faults, replace=False):
        ticker = clean.tickers[rng.integers(4)]
        frame = bars[ticker]
        factor = rng.choice([0.6, 1.5])
        kind = rng.integers(3)
        if kind == 0:
            frame.iloc[row, [0, 1 if factor > 1 else 2]] = frame["open"].iloc[row] * factor
            doubts.append(DoubtfulMove(frame.index[row], ticker, factor - 1, STRAY_OPEN))
            continue
        for start, step in [(row, factor), (row + 2, 1 / factor)][:kind]:
            frame.iloc[start:, :4] *= step
            doubts.append(DoubtfulMove(frame.index[start], ticker, step - 1, "made up"))
    return qb.Prices.from_bars(bars, doubts=doubts)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(0, 1000), st.integers(0, 6), st.sampled_from([None, EXITS]))
def test_trades_pnl_costs_and_equity_reconcile(seed, n_faults, exits):
    prices = with_faults(seed, n_faults)
    models = {
        "reversal": qb.Formula(lambda prices: -np.sign(prices.close.diff())),
        "trend": qb.Formula(lambda prices: np.sign(prices.close.diff())),
    }
    study = qb.Study(models=models, positions={"exits": exits}, costs={"risk_free": 0.03})
    result = study.run(prices, workspace=None)
    readings = result.backtest.readings
    for model in models:
        equity = result.by_time("equity")[model]
        gain = pytest.approx(equity.iloc[-1] - equity.iloc[0], abs=1e-4)
        trades = result.rows_of("trades", model)
        paid = result.rows_of("costs", model).set_index("kind")["paid"]
        carrying = paid[["borrow", "financing", "interest"]].sum()
        assert trades["cost"].sum() == pytest.approx(paid.sum() - carrying)
        assert result.rows_of("ticker_pnl", model)["pnl"].sum() - carrying == gain
        assert result.rows_of("round_trips", model)["pnl"].sum() - carrying == gain
        last_close = result.books[model].prices.close.ffill().iloc[-1]
        held = (trades.groupby("ticker")["shares"].sum() * last_close).sum()
        assert held - (trades["shares"] * trades["price"]).sum() - paid.sum() == gain
        assert result.summary.loc[model, "total_return"] * equity.iloc[0] == gain

        ends = [reading.books[model].equity.iloc[-1] for reading in readings]
        assert equity.iloc[-1] == pytest.approx(min(ends))
        reading = readings[0] if ends[0] < ends[-1] - 1e-3 else readings[-1]
        np.testing.assert_allclose(
            result.by_time("always_long")[model], reading.comparators[model].equity
        )


@pytest.mark.slow
def test_misprints_are_neither_learnt_nor_scored():
    clean = random_prices(900, 24, 3).close
    misprinted = clean.copy()
    for number, row in enumerate(range(30, 890, 12)):
        misprinted.iloc[row : row + 2, number % 24] /= 4
    study = qb.Study(models=["linear"], target="return", min_train=400, refit_every=500, folds=0)
    prices = qb.load_prices(misprinted)

    def r2(study, prices):
        return study.run(prices, workspace=None).summary.loc["linear", "r2_oos"]

    assert r2(study, prices) == pytest.approx(r2(study, qb.load_prices(clean)), abs=0.003)
    assert r2(study.replace(learn_from_doubts=True), prices) < -0.01


def test_a_stray_open_is_doubtful_but_refuses_no_load_and_a_gap_that_holds_is_real():
    bars = random_bars(300)
    bars.iloc[100, [0, 2]] = bars["open"].iloc[100] * 0.8
    bars.iloc[200:, :4] *= 0.8
    prices = qb.load_prices(bars)
    assert prices.doubts["time"].tolist() == [bars.index[100]]
    sound = prices.without_doubts()
    assert np.isnan(sound.open.iloc[100, 0])
    assert sound.low.iloc[100, 0] == bars["close"].iloc[99:101].min()
    pd.testing.assert_frame_equal(sound.close, prices.close)
    assert qb.load_prices(bars, real_moves="all").doubts.empty


@pytest.mark.parametrize("target", ["return", qb.TripleBarrier(50, 50, 3, volatility_window=10)])
def test_labels_end_with_a_delistings_return(target):
    bars = {"GONE": random_bars(60, 1), "STAYS": random_bars(80, 2)}
    prices = qb.Prices.from_bars(bars, final_returns={"GONE": -0.9})
    labels = qb.forecast.make_labels(prices, target, 3, "next_open")
    proceeds = 0.1 * bars["GONE"]["close"].iloc[-1]
    np.testing.assert_allclose(labels.outcome[56:59, 0], proceeds / bars["GONE"]["open"][57:] - 1)
    assert labels.known[56:59, 0].tolist() == [60] * 3
    assert labels.outcome[55, 0] > -0.2
    assert np.isnan(labels.outcome[59:, 0]).all()


def test_quantiles_and_ic_include_a_delistings_return():
    bars = {f"T{n}": random_bars(40 if n == 4 else 60, n) for n in range(5)}
    prices = qb.Prices.from_bars(bars, final_returns={"T4": -0.9})
    last_is_best = qb.Formula(lambda prices: prices.close * 0 + np.arange(5))
    result = qb.Study(models={"m": last_is_best}, positions={"rule": "rank"}).run(prices)
    day = prices.index[38]
    top = result.quantiles(5).query("quantile == 5").set_index("time")["return"]
    assert top[day] == pytest.approx(-0.9, abs=0.01)
    ic = result.table("ic").query("horizon == 1").set_index("time")["ic"]
    assert ic[day] <= 0
