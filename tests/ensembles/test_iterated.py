import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from quantbag.ensembles import BaggedTreesRegressor, from_arrays, to_arrays
from quantbag.ensembles.iterated import IteratedBaggingRegressor
from tests.ensembles.test_bagging import RANDOM_DRAWS

X, y = make_friedman1(200, noise=1, random_state=0)


@pytest.fixture(scope="module")
def model():
    return IteratedBaggingRegressor(random_state=0).fit(X, y)


def test_passes_scikit_learns_checks():
    check_estimator(IteratedBaggingRegressor(10), expected_failed_checks=RANDOM_DRAWS, on_skip=None)


def test_friedman_1_is_within_a_tenth_of_breimans_figure():
    errors = []
    for seed in range(20):
        features, target = make_friedman1(2200, noise=1, random_state=seed)
        fitted = IteratedBaggingRegressor(random_state=seed).fit(features[:200], target[:200])
        errors.append(np.mean((fitted.predict(features[200:]) - target[200:]) ** 2))
    assert np.mean(errors) == pytest.approx(4.1, rel=0.1)


def test_stages_fit_the_out_of_bag_residuals_while_these_fall(model):
    draws, residual, total, errors = np.random.RandomState(0), y, 0, []
    for _ in range(model.n_stages_ + 1):
        stage = BaggedTreesRegressor(100, oob_score=True, random_state=draws).fit(X, residual)
        residual = residual - stage.oob_prediction_
        kept, total = total, total + stage.predict(X)
        errors.append(np.mean(residual**2))
    assert model.n_stages_ > 1
    assert model.predict(X) == pytest.approx(kept)
    assert model.oob_errors_ == pytest.approx(errors[:-1])
    assert errors[-1] >= errors[-2]
    assert clone(model).set_params(max_stages=1).fit(X, y).oob_errors_ == pytest.approx(errors[:1])


def test_curves_count_the_members_of_a_stage(model):
    means = model.member_predictions(X).cumsum(axis=0) / np.arange(1, 101)[:, None]
    assert np.array(list(model.staged_predict(X))) == pytest.approx(means)
    curve = model.staged_curve(X, [7, 1, 100, 150])
    assert curve == pytest.approx(means[[6, 0, 99, 99]])
    assert np.array_equal(curve[-1], model.predict(X))


def test_survives_storage_as_arrays(model):
    assert np.array_equal(from_arrays(clone(model), to_arrays(model)).predict(X), model.predict(X))


def test_a_row_without_weight_does_not_matter(model):
    weight = np.arange(200) % 5 > 0
    clean, spoiled = (
        clone(model).fit(X, target, weight) for target in (y, np.where(weight, y, 1e6))
    )
    assert np.array_equal(clean.predict(X), spoiled.predict(X))


def test_rows_never_out_of_bag_leave_the_later_stages():
    shifted = IteratedBaggingRegressor(4, max_depth=1, random_state=0).fit(X, y + 1000)
    assert shifted.n_stages_ > 1
    assert shifted.predict(X).mean() == pytest.approx(y.mean() + 1000, abs=1)


def test_overlapping_labels_earn_no_second_stage():
    walk = np.random.default_rng(0).normal(size=1500).cumsum()
    now = np.arange(250, 1480)
    momentum, label = (
        np.column_stack([walk[now] - walk[now - k] for k in (20, 60, 120, 250)]),
        walk[now + 20] - walk[now],
    )

    def fit(**options):
        return IteratedBaggingRegressor(50, min_samples_leaf=0.05, random_state=0, **options).fit(
            momentum, label
        )

    fooled, honest, blind = (
        fit(),
        fit(resampling="moving_block", block_length=100, label_span=20),
        fit(label_span=20),
    )
    assert fooled.n_stages_ > 1
    assert fooled.oob_errors_[-1] < 0.8 * label.var()
    assert honest.n_stages_ == blind.n_stages_ == 1
    assert honest.oob_errors_[0] > 0.9 * label.var()
    assert np.isnan(blind.oob_errors_).all()


@pytest.mark.parametrize("name", ["max_stages", "n_estimators", "label_span"])
def test_a_bad_setting_is_named(name):
    with pytest.raises(ValueError, match=name):
        IteratedBaggingRegressor(**{name: 0}).fit(X, y)


@pytest.mark.slow
def test_on_boston_the_second_stage_helps_although_its_out_of_bag_residual_rises(shared):
    table = np.loadtxt(shared / "breiman" / "boston.csv", delimiter=",", skiprows=1, quotechar='"')
    errors = []
    for seed in range(20):
        train, test = np.split(np.random.default_rng(seed).permutation(table), [455])
        models = (
            IteratedBaggingRegressor(50, tolerance=each, random_state=seed) for each in (0, 0.15)
        )
        fits = (model.fit(train[:, :-1], train[:, -1]) for model in models)
        errors.append([np.mean((fit.predict(test[:, :-1]) - test[:, -1]) ** 2) for fit in fits])
    strict, tolerant = np.mean(errors, axis=0)
    assert tolerant < 0.95 * strict
