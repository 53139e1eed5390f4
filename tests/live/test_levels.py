"""Exits, limit entries and the cap on volume, in the orders and in the forward record."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from tests.scheduled import DAYS, PRICES, STUDY, in_new_york
from tests.simulation import simulate_steps

pytestmark = pytest.mark.slow

FREE = {"trade_bps": 0, "spread_bps": 0, "max_participation": None}
LONG = qb.Study(
    models={"long": qb.Formula(lambda prices: prices.close * 0 + 1)}, costs=FREE, cash=10_000
)


def prices_with(*later):
    """Bars that close at 100 up to row 100, then these opens, highs, lows and closes.

    Quotes are half of that.
    """
    rows = [(99.9, 100.5, 99.5, 100.0)] * 101 + list(later)
    bars = pd.DataFrame(rows, DAYS[: len(rows)], ["open", "high", "low", "close"]).assign(
        volume=1000.0
    )
    return in_new_york(AAA=bars.assign(quoted_close=bars["close"] / 2))


def test_levels_are_those_of_the_published_position_and_a_stop_keeps_it_flat(step):
    study = LONG.replace(
        positions={"exits": {"stop_loss": 0.05, "take_profit": 0.10, "max_bars": 9}}
    )
    prices = prices_with((100, 103, 99, 102), (101, 104, 94, 99), (99, 120, 98, 120))
    entry = step(100, study, prices).orders(10_000).table.iloc[0]
    assert entry[["shares", "stop_distance", "profit_distance"]].tolist() == [200, 0.05, 0.10]
    held = step(101, study, prices).targets.iloc[0]
    assert held[["entry_price", "stop", "take_profit"]].tolist() == pytest.approx([50, 47.5, 55])
    assert np.isnan(held["stop_distance"])
    for row in (102, 103):
        done = step(row, study, prices)
        assert (done.signals["weight"].item(), done.forward.standing["forward"].item()) == (
            1,
            pytest.approx(-0.05, abs=1e-4),
        )
        order = done.orders(9_500, {"AAA": 200}).table.iloc[0]
        assert order[["weight", "shares", "exit"]].tolist() == [0, -200, "stay_flat"]


def test_a_holding_time_that_is_up_is_an_order_to_sell(step):
    study, prices = (
        LONG.replace(positions={"exits": {"max_bars": 1}}),
        prices_with((100, 103, 99, 102)),
    )
    step(100, study, prices)
    order = step(101, study, prices).orders(10_000, {"AAA": 200}).table.iloc[0]
    assert order[["shares", "exit"]].tolist() == [-200, "max_bars"]


def test_a_limit_entry_has_its_price_and_earns_nothing_unless_it_fills(step):
    study, prices = LONG.replace(positions={"limit_bps": 100}), prices_with((100.1, 105, 99.5, 105))
    assert step(100, study, prices).targets["limit"].item() == pytest.approx(49.5)
    assert step(101, study, prices).forward.standing["forward"].item() == 0


def test_an_order_respects_the_cap_on_volume(step):
    done = step(100, LONG.replace(costs=FREE | {"max_participation": 0.01}), prices_with())
    assert done.orders(10_000).table[["shares", "unfilled"]].values.tolist() == [[20, 180]]
    assert done.orders(10_000, {"AAA": 500}).table[["shares", "unfilled"]].values.tolist() == [
        [-20, -280]
    ]


def test_a_users_own_source_of_prices(step):
    def vendor():
        return PRICES.head(len(asked) + 101)

    asked = []
    for row in (100, 101):
        forward = step(row, STUDY.replace(prices=vendor), None, cut=False).forward
        asked.append(row)
    assert forward.signals[["time", "record", "late"]].values.tolist() == [
        [DAYS[100], 1, False],
        [DAYS[101], 1, False],
    ]
    with pytest.raises(qb.errors.DataError, match="from the future"):
        step(101, STUDY.replace(prices=vendor), None, cut=False)


def test_a_growing_table_changing_members_and_stops_make_one_record(monkeypatch, workspace):
    simulate_steps(monkeypatch, workspace, 9)
