"""The PnL of the long and the short side."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from tests.futures import listed_contracts
from tests.synthetic import random_bars


def turns_every_bar(prices):
    return (prices.close * 0 + 0.4).mul((-1.0) ** np.arange(len(prices.index)), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("exits", [{}, {"stop_loss": 0.005}], ids=["held", "stopped"])
def test_each_side_makes_what_its_round_trips_do_through_rolls_and_moving_rates(exits):
    share = random_bars(100, start="2023-01-02").assign(ticker="A")
    instruments = {
        "CL": {"multiplier": 10, "margin": 0.1, "currency": "USD"},
        "A": {"currency": "EUR"},
    }
    prices = qb.load_prices([listed_contracts(n_days=100), share], instruments=instruments)
    study = qb.Study(
        models={"turns": qb.Formula(turns_every_bar)},
        positions={"rule": "weights", "exits": exits},
        currency="USD",
        fx=pd.DataFrame({"EURUSD": np.linspace(1.0, 1.2, 100)}, share.index),
    )
    result = study.run(prices, workspace=None)
    book = result.books["turns"]
    trips = book.round_trips
    assert len(book.rolls) > 1
    assert (trips["exit_reason"] == "stop_loss").any() == bool(exits)
    expected = (trips["pnl"] + trips["cost"]).groupby(trips["side"]).sum()
    legs = result.rows_of("legs", "turns")[["long", "short"]].sum()
    assert legs.to_dict() == pytest.approx(expected.to_dict())
