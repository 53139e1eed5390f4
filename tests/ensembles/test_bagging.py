import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor

X, y = make_friedman1(120, noise=1, random_state=0)
ROWS = np.arange(120.0)[:, None]
RANDOM_DRAWS = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "As in scikit-learn's bagging, weights and copies lead to different draws.",
)


class Recorder(RegressorMixin, BaseEstimator):
    """Takes no weights, and remembers its rows."""

    def fit(self, X, y, groups=None):
        self.rows_, self.groups_ = X[:, 0].astype(int), groups
        return self

    def predict(self, X):
        return np.full(len(X), self.rows_.mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [BaggingRegressor(n_estimators=3), BaggingClassifier(n_estimators=3)], ids=repr
)
def test_passes_scikit_learns_checks(model):
    check_estimator(model, expected_failed_checks=RANDOM_DRAWS, on_skip=None)


@pytest.mark.parametrize("member", [None, KNeighborsRegressor()], ids=repr)
def test_agrees_with_scikit_learns_bagging(member):
    options = {"n_estimators": 80, "oob_score": True, "random_state": 0}
    ours, theirs = (
        kind(member, **options).fit(X, y) for kind in (BaggingRegressor, ensemble.BaggingRegressor)
    )
    new = make_friedman1(200, random_state=1)[0]
    luck_of_the_draw = 2 * ours.member_predictions(new).var(axis=0).mean() / 80
    assert np.mean((ours.predict(new) - theirs.predict(new)) ** 2) < 2 * luck_of_the_draw
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.05)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from(["iid", "moving_block", "stationary"]), st.booleans())
def test_first_members_depend_on_neither_the_size_nor_the_threads(seed, resampling, bootstrap):
    options = {
        "resampling": resampling,
        "bootstrap": bootstrap,
        "max_samples": 0.5,
        "max_features": 3,
    }
    small = BaggingRegressor(
        make_pipeline(ExtraTreeRegressor()), 2, random_state=seed, **options
    ).fit(X, y)
    large = clone(small).set_params(n_estimators=4, n_jobs=2).fit(X, y)
    assert np.array_equal(large.staged_curve(X, [2, 4]), [small.predict(X), large.predict(X)])


def test_stages_are_running_means_of_the_members():
    model = BaggingRegressor(n_estimators=5, random_state=0).fit(X, y)
    means = model.member_predictions(X).cumsum(axis=0) / np.arange(1, 6)[:, None]
    assert np.array(list(model.staged_predict(X))) == pytest.approx(means)
    assert model.staged_curve(X, np.array([3, 1, 3, 9])) == pytest.approx(means[[2, 0, 2, 4]])
    for sizes in ([0], [], [1.5]):
        with pytest.raises(ValueError, match="sizes"):
            model.staged_curve(X, sizes)


def test_weights_and_copies_give_the_same_members():
    weighted, copied = (
        BaggingRegressor(member, max_features=4, random_state=0).fit(X, y)
        for member in (LinearRegression(), make_pipeline(LinearRegression()))
    )
    assert weighted.member_predictions(X) == pytest.approx(copied.member_predictions(X))


def test_each_member_has_its_own_subspace():
    model = BaggingRegressor(
        LinearRegression(), 8, max_features=0.3, bootstrap=False, random_state=0
    ).fit(X, y)
    assert len({tuple(columns) for columns in model.estimators_features_}) > 5
    for columns, got in zip(model.estimators_features_, model.member_predictions(X), strict=True):
        assert len(set(columns)) == 3
        assert got == pytest.approx(LinearRegression().fit(X[:, columns], y).predict(X[:, columns]))
    model.set_params(max_features=10, bootstrap_features=True).fit(X, y)
    assert all(len(set(columns)) < 10 for columns in model.estimators_features_)


@pytest.mark.parametrize("member", [LinearRegression(), KNeighborsRegressor()], ids=repr)
def test_a_row_without_weight_does_not_matter(member):
    weight = np.arange(120) % 3
    model = BaggingRegressor(member, oob_score=True, random_state=0)
    clean, spoiled = (
        clone(model).fit(X, y, weight),
        clone(model).fit(X, np.where(weight, y, 1e6), weight),
    )
    assert np.array_equal(clean.predict(X), spoiled.predict(X))
    assert clean.oob_score_ == spoiled.oob_score_


@pytest.mark.parametrize("member", [DummyRegressor(), Recorder()], ids=repr)
def test_weights_reach_every_kind_of_member(member):
    weight = np.where(ROWS[:, 0] < 60, 1e-3, 9e-3)
    model = BaggingRegressor(member, 50, random_state=0).fit(ROWS, ROWS[:, 0], weight)
    assert model.predict([[0]]) == pytest.approx([0.1 * 29.5 + 0.9 * 89.5], abs=1)


def test_blocks_are_of_whole_dates_even_when_nested():
    dates = np.arange(120) // 3
    inner = BaggingRegressor(
        Recorder(), 3, resampling="stationary", bootstrap=False, max_samples=0.5
    )
    model = BaggingRegressor(
        inner, 3, resampling="moving_block", bootstrap=False, max_samples=0.5, random_state=0
    )
    leaves = [
        leaf
        for member in model.fit(ROWS, y, groups=dates).estimators_
        for leaf in member.estimators_
    ]
    assert len({tuple(leaf.rows_) for leaf in leaves}) == 9
    for leaf in leaves:
        assert np.array_equal(leaf.groups_, dates[leaf.rows_])
        assert np.unique(leaf.groups_, return_counts=True)[1].tolist() == [3] * 10


def test_a_row_is_scored_only_by_members_that_saw_no_overlapping_label():
    dates = np.arange(120) // 2
    model = BaggingRegressor(
        Recorder(),
        4,
        resampling="moving_block",
        block_length=10,
        oob_score=True,
        label_span=4,
        random_state=0,
    ).fit(ROWS, y, groups=dates)
    expected = [
        np.mean(
            [m.rows_.mean() for m in model.estimators_ if abs(m.groups_ - date).min() >= 4]
            or np.nan
        )
        for date in dates
    ]
    assert 0 < np.isnan(expected).mean() < 1
    assert model.oob_prediction_ == pytest.approx(expected, nan_ok=True)


def test_the_score_is_unavailable_where_no_row_is_clear_of_the_sample():
    model = BaggingRegressor(oob_score=True, label_span=20, random_state=0).fit(X, y)
    assert np.isnan(model.oob_score_)
    assert np.isnan(model.oob_prediction_).all()


def test_members_that_miss_a_class_give_it_no_chance():
    labels = np.array(["b"] * 60 + ["a"] + ["c"] * 59)
    model = BaggingClassifier(DummyClassifier(), 20, random_state=0).fit(X, labels)
    missed = np.array(["a" not in member.classes_ for member in model.estimators_])
    chances = model.member_predictions(X[:1])[:, 0]
    assert 0 < missed.sum() < 20
    assert np.array_equal(chances[:, 0] == 0, missed)
    assert model.predict_proba(X[:1])[0] == pytest.approx([1 / 120, 60 / 120, 59 / 120], abs=0.03)


def test_a_sample_of_one_class_votes_for_it():
    model = BaggingClassifier(LogisticRegression(), 12, max_samples=1, random_state=0).fit(
        X, y > np.median(y)
    )
    assert set(model.member_predictions(X).ravel()) == {0, 1}


def test_hard_voting_counts_what_soft_voting_averages():
    labels = np.where(y > np.median(y), "up", "down")
    soft = BaggingClassifier(LogisticRegression(), 7, random_state=0).fit(X, labels)
    hard = clone(soft).set_params(voting="hard").fit(X, labels)
    chances = np.array([member.predict_proba(X)[:, 1] for member in soft.estimators_])
    assert soft.member_predictions(X) == pytest.approx(chances)
    assert soft.staged_curve(X, [7])[0] == pytest.approx(chances.mean(axis=0))
    assert hard.predict_proba(X)[:, 1] == pytest.approx((chances > 0.5).mean(axis=0))
    assert np.array_equal(list(hard.staged_predict(X))[-1] == "up", (chances > 0.5).sum(axis=0) > 3)
    assert next(soft.staged_predict_proba(X))[:, 1] == pytest.approx(chances[0])


def test_many_classes_without_probabilities_match_scikit_learn():
    points, labels = make_blobs(300, n_features=5, centers=4, cluster_std=5, random_state=0)
    ours, theirs = (
        kind(RidgeClassifier(), 30, oob_score=True, random_state=0).fit(points, labels * 10)
        for kind in (BaggingClassifier, ensemble.BaggingClassifier)
    )
    assert np.mean(ours.predict(points) == theirs.predict(points)) > 0.95
    assert ours.oob_decision_function_.sum(axis=1) == pytest.approx(1)
    assert ours.oob_score_ == pytest.approx(
        np.mean(theirs.oob_decision_function_.argmax(axis=1) == labels), abs=0.03
    )


def test_gaps_are_allowed_where_the_member_allows_them():
    gappy = np.where(X < 0.1, np.nan, X)
    assert get_tags(BaggingRegressor()).input_tags.allow_nan
    assert np.isfinite(BaggingRegressor().fit(gappy, y).predict(gappy)).all()
    assert not get_tags(BaggingRegressor(LinearRegression())).input_tags.allow_nan
    with pytest.raises(ValueError, match="NaN"):
        BaggingRegressor(LinearRegression()).fit(gappy, y)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_estimators": 0},
        {"max_features": 11},
        {"voting": "loud"},
        {"resampling": "blocks"},
        {"label_span": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        BaggingClassifier(**setting).fit(X, y > 14)
