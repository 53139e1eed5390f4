"""The books, the next orders and their reasons, against paper and against the ledger's
own panels.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.report import pnl_tables
from quantbag.study import views
from tests.report.conftest import result_of, run
from tests.synthetic import random_prices

DAYS = pd.bdate_range("2020-01-01", periods=130)


def steady(forecasts, closes=(), **settings):
    """One ticker at 100 until its last ``closes``, whose forecast is the first given until the last
    few.
    """
    close = pd.DataFrame({"A": 100 + np.arange(130) % 2 * 1e-9}, DAYS)
    close.iloc[130 - len(closes) :, 0] = closes
    values = close * 0 + forecasts[0]
    values.iloc[-len(forecasts) :, 0] = forecasts
    result = run(
        close,
        models={"m": qb.Forecasts(values)},
        fill="next_close",
        **{"costs": {"borrow_bps": 0}} | settings,
    )
    return views.next_orders(result, {"m": result.books["m"]}).iloc[0]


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
    assert order["decided"] == DAYS[100]
    assert order["reason"].startswith("Between rebalances")


@pytest.mark.parametrize(
    ("closes", "held", "words"), [([90], 1, "stop loss was reached"), ([90] * 3, 0, "stays flat")]
)
def test_an_exit_overrules_the_target(closes, held, words):
    order = steady([0.01], closes, positions={"exits": {"stop_loss": 0.05}})
    assert list(order[["held", "target", "order"]]) == pytest.approx([held, 0, -held], abs=1e-3)
    assert words in order["reason"]


def test_the_order_is_the_next_bars_fill():
    prices, settings = random_prices(140, 5), {"models": "reversal", "positions": {"rule": "top_k"}}
    today, tomorrow = run(prices.head(139), **settings), run(prices, **settings)
    orders = views.next_orders(today, {"reversal": today.books["reversal"]}).set_index("ticker")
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
    table = pnl_tables.signals(
        result, views.next_orders(result, {"reversal": result.books["reversal"]}), None
    )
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


@pytest.mark.parametrize("most", [1, 300, 2000, 10**6])
@pytest.mark.parametrize("name", ["stops", "plain"])
def test_a_history_of_any_size_gives_every_book_that_it_covers(name, most):
    result = result_of(name)
    found = views.history(result, result.models, most, 10**6)
    assert found.times[-1] == result.backtest.index[-1]
    assert (len(found.times) == len(result.backtest.index)) == (most == 10**6) or name == "stops"
    assert len(found.times) == 1 or 4 * sum(map(len, found.fills.values())) <= most

    def panel(table, values):
        grid = table.drop_duplicates(["row", "column"], keep="last").pivot(
            index="row", columns="column", values=values
        )
        return (
            grid.reindex(index=range(len(found.times)), columns=range(len(found.tickers)))
            .astype(float)
            .ffill()
        )

    closes = panel(found.closes, "close").to_numpy()
    for model, fills in found.fills.items():
        truth = result.books[model].positions.loc[found.times]
        shares = panel(fills, "position").fillna(pd.Series(found.opening[model])).to_numpy()
        np.testing.assert_allclose(shares, truth[found.tickers], rtol=1e-12)
        assert not truth.drop(columns=found.tickers).any(axis=None)
        marks = result.prices.close.ffill().loc[found.times, found.tickers].to_numpy()
        np.testing.assert_array_equal(closes[shares != 0], marks[shares != 0])


def test_a_doubtful_move_is_shown_with_what_it_made():
    prices = random_prices(140, 2)
    moves = pd.DataFrame(
        {"time": prices.index[[5, 120]], "ticker": "T1", "move": 0.01, "reason": "Made up."}
    )
    result = run(
        replace(prices, doubts=moves),
        models={"long": qb.Formula(lambda prices: prices.close.shift(50) * 0 + 1)},
    )
    found, close = views.doubts(result), prices.close["T1"]
    shares = views.holdings(result, at=prices.index[119]).loc["T1", "shares"]
    assert list(found["time"]) == list(prices.index[[120, 5]])
    assert list(found["pnl"]) == pytest.approx(
        [shares * (close.iloc[120] - close.iloc[119]), 0], rel=0.05
    )
