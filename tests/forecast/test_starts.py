"""The simple models that trees start from, against scikit-learn's."""

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge

from quantbag import forecast as fc
from quantbag.forecast.models import starts
from quantbag.study import find_market_data
from quantbag.study.forecasting import make_labels
from tests.studies import small_study
from tests.synthetic import random_prices


def rows_of(**settings):
    study = small_study(**settings)
    market = find_market_data(study, random_prices(600, 2), None)
    data = fc.build_dataset(study.features_of(study.models[0]), make_labels(study, market), market)
    return data[np.flatnonzero(~np.isnan(data.y) & ~np.isnan(data.X).any(axis=1))]


def test_ridge_is_scikit_learns_on_bounded_features_and_shrinks_noise_more():
    rows = rows_of()
    noise_slopes = starts.ridge(rows, None).slopes
    rows.y = rows.y + 0.5 * rows.X[:, 1]
    start = starts.ridge(rows, None)
    bounded = np.clip(rows.X, start.low, start.high)
    scores = (bounded - bounded.mean(axis=0)) / bounded.std(axis=0)
    fits = [Ridge(penalty * len(rows)).fit(scores, rows.y) for penalty in starts.PENALTIES]
    assert min(np.abs(fit.predict(scores) - start.predict(rows.X)).max() for fit in fits) < 1e-7
    assert 0.4 < start.slopes[1] < 0.6
    assert np.abs(noise_slopes).max() < 0.03


def test_har_is_least_squares_and_trees_learn_the_ratio_to_it():
    rows = rows_of(target="volatility", horizon=5)
    start = starts.har(rows)
    past = rows.X[:, start.slopes != 0].astype(float)
    assert past.shape[1] == 3
    linear = LinearRegression().fit(past, rows.y).predict(past)
    np.testing.assert_allclose(start.predict(rows.X), linear, rtol=1e-6)
    np.testing.assert_allclose(start.remainder(rows, rows.y), rows.y / linear - 1, atol=1e-5)
