"""The books, the next orders and the breakdown of PnL, against paper and the ledger's panels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.report.sections.signals import signals
from quantbag.study import views
from quantbag.study.result import breakdown, closes
from tests.report.conftest import afresh, result_of, run
from tests.synthetic import random_prices

DAYS = pd.bdate_range("2020-01-01", periods=130)


def steady(forecasts, last_closes=(), positions=()):
    """One ticker at 100 until its last ``last_closes``, whose forecast is the first given until the
    last few.
    """
    close = pd.DataFrame({"A": 100 + np.arange(130) % 2 * 1e-9}, DAYS)
    close.iloc[130 - len(last_closes) :, 0] = last_closes
    values = close * 0 + forecasts[0]
    values.iloc[-len(forecasts) :, 0] = forecasts
    result = run(
        close,
        models={"m": qb.Forecasts(values)},
        fill="next_close",
        costs={"borrow_bps": 0},
        positions={"rule": "absolute", **dict(positions)},
    )
    return result.table("next_orders").iloc[0]


def test_a_small_forecast_against_the_position_is_said_not_to_pay_for_the_switch():
    order = steady([-0.01, 0.0003])
    assert (order["target"], order["forecast"]) == (-1, 0.0003)
    assert (
        order["reason"]
        == "The forecast does not pay for the switch, at 5 bp a trade, so the old side is kept."
    )


def test_a_large_one_orders_the_whole_switch():
    order = steady([-0.01, 0.01])
    assert list(order[["held", "target", "order"]]) == pytest.approx([-1, 1, 2], abs=1e-4)
    assert order["order_value"] == pytest.approx(2 * 99_950, rel=1e-4)
    assert "worth more than the cost" in order["reason"]


def test_between_rebalances_the_position_and_its_target_are_shown():
    order = steady([0.01, -0.01], positions={"rebalance_every": 50})
    assert list(order[["held", "target", "order"]]) == pytest.approx([1, 1, 0], abs=1e-3)
    assert order["decided_at"] == DAYS[100]
    assert order["reason"].startswith("Between rebalances")


@pytest.mark.parametrize(
    ("last", "held", "words"), [([90], 1, "stop loss was reached"), ([90] * 3, 0, "stays flat")]
)
def test_an_exit_overrules_the_target(last, held, words):
    order = steady([0.01], last, positions={"exits": {"stop_loss": 0.05}})
    assert list(order[["held", "target", "order"]]) == pytest.approx([held, 0, -held], abs=1e-3)
    assert words in order["reason"]


def test_the_order_is_the_next_bars_fill():
    prices, settings = random_prices(140, 5), {"models": "reversal", "positions": {"rule": "top_k"}}
    today, tomorrow = run(prices.head(139), **settings), run(prices, **settings)
    orders = today.table("next_orders").set_index("ticker")
    fills = tomorrow.trades[tomorrow.trades["time"] == prices.index[-1]].set_index("ticker")[
        "shares"
    ]
    assert dict(orders["order_value"] / prices.close.iloc[-2]) == pytest.approx(
        dict(fills.reindex(orders.index).fillna(0))
    )
    assert orders.loc[orders["target"].idxmax(), "reason"] == "Ranks 1 of 5 from the top."


def test_of_many_signals_the_largest_come_first_and_the_idle_are_counted():
    result = run(
        random_prices(110, 50),
        models="reversal",
        positions={"rule": "top_k", "k": 3, "rebalance_every": 50},
    )
    table = signals(result, result.table("next_orders"))
    assert [row[0][0] for row in table.rows][:1] == list(views.holdings(result).index[:1])
    assert len(table.rows) == 6
    assert "44" in table.reading


@pytest.mark.parametrize("name", ["stops", "plain", "ruined"])
def test_the_holdings_on_any_date_are_the_ledgers(name):
    result = result_of(name)
    book = result.books[result.evidence.best]
    for time in book.equity.index[::23]:
        held, shares = (
            views.holdings(result, at=time),
            book.positions.loc[time] * (book.equity[time] > 0),
        )
        assert dict(held["shares"]) == dict(shares[shares != 0])
        assert held["weight"].sum() == pytest.approx(book.exposure.loc[time, "net"])
    assert views.holdings(result, at="1999").empty


@pytest.mark.parametrize("most", [1, 300, 10**6])
@pytest.mark.parametrize("name", ["stops", "plain"])
def test_a_history_of_any_size_gives_every_book_that_it_covers(name, most, monkeypatch):
    monkeypatch.setattr(closes, "MOST_HELD", 3 * most)
    monkeypatch.setattr(closes, "MOST_SAMPLED", most)
    result = afresh(result_of(name))
    history = views.history(result, result.models, most)
    times = result.times[result.times >= history.start]
    assert len(times) == len(result.times) or most < 10**6
    assert len(times) == 1 or sum(map(len, history.fills.values())) <= most

    def panel(table, values):
        last = table.drop_duplicates(["time", "ticker"], keep="last")
        grid = last.pivot(index="time", columns="ticker", values=values).astype(float)
        return (
            grid.reindex(index=result.prices.index, columns=result.prices.tickers)
            .ffill()
            .loc[times]
        )

    marks = panel(result.table("closes"), "close").to_numpy()
    true_marks = result.prices.close.ffill().loc[times].to_numpy()
    for model, fills in history.fills.items():
        shares = panel(fills, "position").fillna(history.opening[model]).fillna(0).to_numpy()
        np.testing.assert_allclose(shares, result.books[model].positions.loc[times], rtol=1e-12)
        np.testing.assert_array_equal(marks[shares != 0], true_marks[shares != 0])


@pytest.mark.parametrize("most", [10**6, 400, 1], ids=["bars", "months", "years"])
@pytest.mark.parametrize("name", ["stops", "plain"])
def test_every_period_sums_to_its_change_of_equity(name, most, monkeypatch):
    monkeypatch.setattr(breakdown, "MOST_CELLS", most)
    result = afresh(result_of(name))
    for model in result.models:
        costs = result.rows_of("period_costs", model).set_index("time").drop(columns="model")
        cells = result.rows_of("period_pnl", model)
        gains = cells.groupby("time")["pnl"].sum().reindex(costs.index, fill_value=0)
        equity = result.by_time("equity").loc[[result.times[0], *costs.index], model]
        np.testing.assert_allclose(gains - costs.sum(axis=1), equity.diff()[1:], atol=1e-6)
        trades = result.rows_of("trades", model)
        by_year = cells.groupby([cells["time"].dt.year, "ticker"])[["fills", "cost"]].sum()
        truth = trades.groupby([trades["time"].dt.year, "ticker"])["cost"].agg(["size", "sum"])
        np.testing.assert_allclose(by_year[by_year["fills"] > 0], truth)


def test_a_bar_on_which_a_position_changes_side_is_split_between_the_legs():
    """Long 1,000 shares at 100, it turns short at an open of 104, and the bar closes at 101."""
    bars = pd.DataFrame({"open": 100.0, "close": 100.0}, DAYS[:6])
    bars.iloc[4:] = [[104.0, 101.0], [101.0, 101.0]]
    bars = bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))
    sides = qb.Formula(
        lambda prices: prices.close * 0 + np.where(prices.index < DAYS[3], 1, -1)[:, None]
    )
    costs = {"trade_bps": 0, "spread_bps": 0, "borrow_bps": 0, "financing_bps": 0}
    result = run(qb.Prices.from_bars({"A": bars}), models={"m": sides}, costs=costs)
    legs = result.table("legs").set_index("time")
    assert list(legs.loc[DAYS[4], ["long", "short"]]) == pytest.approx([4000, 3000])


@pytest.mark.parametrize("name", ["stops", "plain"])
def test_each_leg_made_what_its_round_trips_did(name):
    result = result_of(name)
    for model in result.models:
        trips = result.rows_of("round_trips", model)
        by_side = (trips["pnl"] + trips["cost"]).groupby(trips["side"]).sum()
        legs = result.rows_of("legs", model)[by_side.index].sum()
        assert dict(legs) == pytest.approx(dict(by_side))


def test_of_too_many_round_trips_the_extremes_and_the_latest_are_kept():
    trips = result_of("plain").rows_of("round_trips", "forest")
    kept = views.notable_trips(trips, 20)
    assert len(kept) == 20 < len(trips)
    for figure in ("pnl", "return", "largest_loss"):
        assert (kept[figure].min(), kept[figure].max()) == (
            trips[figure].min(),
            trips[figure].max(),
        )
    assert kept["entry_time"].max() == trips["entry_time"].max()


def test_a_doubtful_move_is_shown_with_what_it_made():
    prices = random_prices(140, 2)
    moves = pd.DataFrame(
        {"time": prices.index[[5, 120]], "ticker": "T1", "move": 0.01, "reason": "Made up."}
    )
    result = run(
        replace(prices, doubts=moves),
        models={"long": qb.Formula(lambda prices: prices.close.shift(50) * 0 + 1)},
    )
    found, close = result.table("doubts")[::-1], prices.close["T1"]
    shares = views.holdings(result, at=prices.index[119]).loc["T1", "shares"]
    assert list(found["time"]) == list(prices.index[[120, 5]])
    assert list(found["pnl"]) == pytest.approx(
        [shares * (close.iloc[120] - close.iloc[119]), 0], rel=0.05
    )
