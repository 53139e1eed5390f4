"""Small studies, and the check that nothing after T changes anything up to T."""

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag.study import find_market_data, run_study

SMALL = {
    "min_train": 100,
    "refit_every": 40,
    "n_estimators": 10,
    "curve_estimators": 20,
    "folds": 2,
    "jobs": 1,
}


def small_study(**settings):
    return qb.Study(**SMALL | settings)


def backtest_of(study, prices, root=None):
    return run_study(study, find_market_data(study, prices, root), root).backtest


def with_another_future(prices, last_row, seed=0):
    """Other prices and volumes after ``last_row``, and some of the later bars missing."""
    rng = np.random.default_rng(seed)
    factor = np.exp(rng.normal(0, 0.05, prices.close.shape))
    factor[:, 1:][rng.random(factor[:, 1:].shape) < 0.2] = np.nan
    factor[: last_row + 1] = 1
    return prices.map(lambda frame: frame * factor)


def assert_no_look_ahead(study, prices, last_row, *, exact=True):
    last = prices.index[last_row]
    whole = backtest_of(study, prices)
    for altered in (prices.head(last_row + 1), with_another_future(prices, last_row)):
        other = backtest_of(study, altered)
        for model, book in whole.books.items():
            pairs = [
                (whole.predictions[model].panel(), other.predictions[model].panel()),
                (
                    whole.predictions[model].panel("baseline"),
                    other.predictions[model].panel("baseline"),
                ),
                (book.weights, other.books[model].weights),
                (book.equity.to_frame(), other.books[model].equity.to_frame()),
                (
                    whole.comparators[model].equity.to_frame(),
                    other.comparators[model].equity.to_frame(),
                ),
            ]
            for ours, theirs in (
                pairs[:1] + pairs[1 + np.isnan(whole.predictions[model].baseline).all() :]
            ):
                assert ours.loc[:last].notna().any(axis=None)
                closeness = {"check_exact": True} if exact else {"rtol": 1e-9, "atol": 1e-14}
                pd.testing.assert_frame_equal(
                    ours.loc[:last], theirs.loc[:last], check_freq=False, **closeness
                )
