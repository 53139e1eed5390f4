"""Ranks across tickers, and the averages of squared returns, against pandas."""

import numpy as np
import pandas as pd

from quantbag.market.ranks import ranks
from quantbag.portfolio.risk import FEWEST_FOR_VARIANCE, HALF_LIVES, Risk
from tests.synthetic import random_prices


def by_pandas(values):
    frame = pd.DataFrame(values)
    return (frame.rank(axis=1) - 0.5).div(frame.count(axis=1), axis=0).to_numpy()


def test_ranks_have_the_bits_of_pandas_among_the_values_known_by_then():
    rng = np.random.default_rng(0)
    values = rng.choice([-1.5, 0.0, -0.0, 0.1, 2.0, 3.0, np.nan], (200, 9))
    values[0] = np.nan
    np.testing.assert_array_equal(ranks(values), by_pandas(values))
    known = rng.choice([3, 4, 9], values.shape)
    found = ranks(np.asfortranarray(values), np.asfortranarray(known))
    for time in (3, 4, 9):
        wanted = by_pandas(np.where(known <= time, values, np.nan))
        np.testing.assert_array_equal(found[known == time], wanted[known == time])


def test_recent_variance_mixes_pandas_exponential_averages():
    prices = random_prices(300, 5, ragged=True)
    risk = Risk(prices, np.arange(len(prices)))
    squares = pd.DataFrame(risk.returns**2)
    wanted = sum(
        weight * squares.ewm(halflife=bars, min_periods=FEWEST_FOR_VARIANCE, ignore_na=True).mean()
        for bars, weight in HALF_LIVES.items()
    )
    np.testing.assert_allclose(risk.recent_variance, wanted, rtol=1e-12)
