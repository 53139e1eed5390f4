"""An edit in place stays with whoever made it, whether or not pandas copies on write."""

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from tests.studies import small_study
from tests.synthetic import random_bars, random_prices


def momentum(prices):
    return prices.close / prices.close.shift(3) - 1


def next_move(prices):
    return prices.open.shift(-2) / prices.open.shift(-1) - 1


def wrecking(function):
    """The same function, but it overwrites its argument once it has its answer."""

    def wrecker(prices):
        answer = function(prices)
        for frame in (prices.open, prices.close, prices.volume, prices.tables["size"]):
            frame.iloc[::2] = np.nan
        return answer

    return wrecker


def of_signals(function):
    return lambda signals: signals.share_out(function(signals.prices).loc[signals.index] > 0)


PLACES = {
    "feature": lambda wrap: {"features": [wrap(momentum)]},
    "formula": lambda wrap: {"models": {"mine": qb.Formula(wrap(momentum))}},
    "label": lambda wrap: {"target": qb.Label(wrap(next_move))},
    "label at the close": lambda wrap: {
        "target": qb.Label(wrap(lambda prices: prices.close.shift(-1) / prices.close - 1)),
        "fill": "same_close",
    },
    "universe": lambda wrap: {"universe": wrap(lambda prices: momentum(prices) > -0.02)},
    "rule": lambda wrap: {"positions": {"rule": of_signals(wrap(momentum))}},
}


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_a_function_that_edits_its_argument_changes_nothing_else(place):
    prices, untouched = random_prices(150, 2), random_prices(150, 2)

    def equity(wrap):
        table = qb.Table(untouched.volume, lag=0, name="size")
        study = small_study(
            **{"models": ["linear"], "folds": 0, "tables": [table]} | PLACES[place](wrap)
        )
        return study.run(prices, workspace=None).equity

    expected = equity(lambda function: function)
    pd.testing.assert_frame_equal(equity(wrecking), expected, check_exact=True)
    assert prices.fingerprint() == untouched.fingerprint()


def test_loading_neither_edits_a_frame_nor_follows_its_edits():
    given = random_bars(60)
    given.iloc[10, :2] = 0.0  # an open and a high that the loader repairs
    before = given.copy()
    prices = qb.load_prices(given)
    pd.testing.assert_frame_equal(given, before)
    loaded = prices.fingerprint()
    given.iloc[:] = 1.0
    assert prices.fingerprint() == loaded
