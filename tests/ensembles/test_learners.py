import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from quantbag.ensembles.bagging import BaggingRegressor
from quantbag.ensembles.learners import (
    BinaryQuantileRegressor,
    LinearQuantileRegressor,
    LoessRegressor,
    NetworkRegressor,
    PretestRegressor,
)

each_learner = pytest.mark.parametrize(
    "learner",
    [
        LoessRegressor(),
        PretestRegressor(),
        LinearQuantileRegressor(),
        BinaryQuantileRegressor(),
        NetworkRegressor(random_state=0),
    ],
    ids=repr,
)


def returns(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(5, (n_rows, 4)) * 0.01
    return X, 0.5 * X[:, 0] + rng.standard_t(5, n_rows) * 0.01


@pytest.mark.slow
@each_learner
def test_passes_scikit_learns_checks(learner):
    check_estimator(learner, on_skip=None)


@each_learner
def test_a_prediction_is_the_same_to_the_bit_whatever_is_predicted_with_it(learner):
    X, y = returns()
    model = clone(learner).fit(X, y)
    together = model.predict(np.asfortranarray(X))
    for rows in (slice(0, 1), slice(7, 10), slice(250, 263), slice(None, None, -1)):
        assert np.array_equal(model.predict(X[rows]), together[rows])


@each_learner
def test_units_and_constant_columns_do_not_matter(learner):
    X, y = returns()
    other = X * [1e-6, 1, 1e9, 3] + [0, 5, 0, 0]
    if not isinstance(learner, NetworkRegressor):  # One more column would change its random start.
        other = np.column_stack([other, np.full(len(X), 0.1)])
    factor = 1 if isinstance(learner, BinaryQuantileRegressor) else 1e-4
    expected = clone(learner).fit(X, y).predict(X) * factor
    assert clone(learner).fit(other, y * 1e-4).predict(other) == pytest.approx(
        expected, abs=1e-8 * factor
    )


@pytest.mark.parametrize(
    "learner", [LoessRegressor(), PretestRegressor(lags=0), LinearQuantileRegressor()], ids=repr
)
def test_weights_count_as_copies(learner):
    X, y = returns()
    counts = np.random.default_rng(1).poisson(1, len(y))
    copied = clone(learner).fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = clone(learner).fit(X, np.where(counts, y, 1e6), counts)
    assert weighted.predict(X) == pytest.approx(copied.predict(X), abs=1e-8)
    assert getattr(weighted, "t_values_", 0) == pytest.approx(getattr(copied, "t_values_", 0))


@each_learner
def test_flat_prices_are_forecast_flat(learner):
    assert not clone(learner).fit(np.zeros((20, 2)), np.zeros(20)).predict([[0, 0], [1, 1]]).any()


@pytest.mark.parametrize("span", [0.1, 0.75, 1.0])
def test_loess_of_one_feature_is_statsmodels_lowess(span):
    X, y = returns(200)
    expected = sm.nonparametric.lowess(y, X[:, 0], frac=span, it=0, return_sorted=False)
    assert LoessRegressor(span=span).fit(X[:, :1], y).predict(X[:, :1]) == pytest.approx(
        expected, abs=1e-8
    )


def test_loess_of_many_features_is_a_weighted_regression_at_each_row():
    X, y = returns()
    points = returns(5, seed=1)[0]
    for point, got in zip(points, LoessRegressor(span=0.3).fit(X, y).predict(points), strict=True):
        distance = np.linalg.norm((X - point) / X.std(axis=0), axis=1)
        tricube = np.clip(1 - (distance / np.sort(distance)[89]) ** 3, 0, None) ** 3
        assert got == pytest.approx(
            LinearRegression().fit(X, y, tricube).predict([point])[0], abs=1e-9
        )


def test_loess_averages_neighbours_that_are_tied():
    model = LoessRegressor(span=0.25).fit([[0], [0], [2], [2]], [1, 3, 10, 20])
    assert model.predict([[0], [1], [1.9]]) == pytest.approx([2, 8.5, 15])


def test_the_network_is_scikit_learns_and_finds_a_bend_in_small_values():
    X, _ = returns(1000)
    y = abs(X[:, 1]) + np.random.default_rng(1).normal(0, 0.003, 1000)
    model = NetworkRegressor(random_state=0).fit(X, y)
    assert model.predict(X) == pytest.approx(
        model.network_.predict((X - X.mean(0)) / X.std(0)) * y.std() + y.mean()
    )
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("lags", [0, 7])
def test_pretest_t_values_are_statsmodels(lags):
    X, y = returns()
    ols, dates = sm.OLS(y, sm.add_constant(X)), np.arange(len(y)) // 3
    series = ols.fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    panel = ols.fit(
        cov_type="hac-groupsum", cov_kwds={"maxlags": lags, "time": dates, "use_correction": False}
    )
    assert PretestRegressor(lags=lags).fit(X, y).t_values_ == pytest.approx(series.tvalues[1:])
    assert PretestRegressor(lags=lags).fit(X, y, groups=dates).t_values_ == pytest.approx(
        panel.tvalues[1:]
    )


def test_pretest_refits_on_the_features_that_pass():
    X, y = returns()
    model = PretestRegressor(critical_value=3).fit(X, y)
    assert model.support_.tolist() == [True, False, False, False]
    assert model.predict(X) == pytest.approx(LinearRegression().fit(X[:, :1], y).predict(X[:, :1]))
    assert PretestRegressor(critical_value=99).fit(X, y).predict(X) == pytest.approx(y.mean())


def test_pretest_by_default_is_not_fooled_by_overlapping_labels():
    passed = {None: [], 0: []}
    for seed in range(60):
        walks = np.random.default_rng(seed).normal(size=(2020, 5)).cumsum(axis=0)
        moves = walks[20:] - walks[:-20]
        for lags, supports in passed.items():
            supports.append(PretestRegressor(lags=lags).fit(moves[:, 1:], moves[:, 0]).support_)
    assert np.mean(passed[None]) < 0.12
    assert np.mean(passed[0]) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member", "resampling"),
    [(PretestRegressor(), "iid"), (make_pipeline(PretestRegressor(lags=3)), "stationary")],
    ids=["weights", "copies"],
)
def test_bagged_pretest_shrinks_as_inoue_and_kilian_publish(member, resampling):
    n_rows, t_values = 1000, np.array([0.5, 1, 1.96, 3])
    draws = np.random.default_rng(0).normal(size=(n_rows, 5))
    orthonormal = np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(n_rows)
    X = orthonormal[:, :4]
    y = X @ t_values + np.sqrt(n_rows) * orthonormal[:, 4]
    model = BaggingRegressor(member, 600, resampling=resampling, random_state=0).fit(X, y)
    slopes = model.predict(np.eye(4)) - model.predict(np.zeros((1, 4)))
    # Three standard errors of 600 members. Mistaking copies for serial correlation would halve the
    # middle two.
    assert slopes == pytest.approx([0.1576, 0.4167, 1.3788, 2.7848], abs=0.16)


@given(
    st.integers(0, 10**6),
    st.integers(2, 120),
    st.sampled_from([0.01, 0.25, 0.5, 0.9]),
    st.booleans(),
)
def test_quantile_loss_is_as_low_as_scikit_learns(seed, n_rows, quantile, tied):
    X, y = (values * 100 for values in returns(n_rows, seed))
    if tied:
        X, y = X.round()[:, [0, 1, 1]], y.round()
    weight = np.random.default_rng(seed).integers(1, 4, n_rows)
    ours, theirs = (
        mean_pinball_loss(
            y, model.fit(X, y, weight).predict(X), alpha=quantile, sample_weight=weight
        )
        for model in (
            LinearQuantileRegressor(quantile=quantile),
            QuantileRegressor(quantile=quantile, alpha=0),
        )
    )
    assert ours == pytest.approx(theirs, abs=1e-8)


def test_bagged_binary_predictor_is_the_share_of_positive_quantiles():
    X, y = returns()
    votes, quantiles = (
        BaggingRegressor(member(quantile=0.4), resampling="moving_block", random_state=0).fit(X, y)
        for member in (BinaryQuantileRegressor, LinearQuantileRegressor)
    )
    share = votes.predict(X)
    assert share == pytest.approx((quantiles.member_predictions(X) > 0).mean(axis=0))
    assert ((share > 0) & (share < 1)).any()


def test_a_median_of_exactly_zero_is_no_vote_for_a_rise():
    X, y = returns()
    y[np.arange(len(y)) % 3 > 0] = 0
    assert not BinaryQuantileRegressor().fit(X, y).predict(X).any()


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (LoessRegressor(span=0), "span"),
        (PretestRegressor(lags=-1), "lags"),
        (BinaryQuantileRegressor(quantile=1), "quantile"),
    ],
)
def test_a_bad_setting_is_named(learner, name):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        learner.fit(*returns())
