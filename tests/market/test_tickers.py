"""One ticker, spelled in several ways."""

import pandas as pd
import pytest

import quantbag as qb
from quantbag.errors import DataError
from quantbag.market.tickers import NO_MATCH, match_tickers
from tests.synthetic import random_bars

PRICES = qb.Prices.from_bars({"BRK-B": random_bars(30), "AAA": random_bars(30)})


@pytest.mark.parametrize("name", ["BRK-B", "BRK.B", "brk/b", "BRK B", " brk.b "])
def test_every_door_takes_every_spelling(name):
    assert PRICES.select(name).tickers == ["BRK-B"]
    weights = pd.DataFrame({name: 1.0}, PRICES.index[:1])
    costs = qb.Costs(trade_bps={name: 50, "default": 5})
    assert qb.simulate(PRICES, weights, costs=costs).execution["cost_bps"] == pytest.approx(50)


def test_the_closest_spelling_wins_and_a_tie_matches_nothing():
    positions = match_tickers(["A.B", "a-b", "A/B", "C"], ["A-B", "A.B"])
    assert positions.tolist() == [1, 0, NO_MATCH, NO_MATCH]


def test_two_costs_for_one_share_are_refused():
    costs = qb.Costs(trade_bps={"BRK.B": 50, "BRK/B": 5, "AAA": 5})
    with pytest.raises(DataError, match="BRK-B stands twice"):
        qb.simulate(PRICES, PRICES.close * 0, costs=costs)
