"""Each relative of bagging, on the property that it is known for."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.datasets import make_friedman1, make_hastie_10_2
from sklearn.decomposition import PCA
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator
from statsmodels.duration.survfunc import SurvfuncRight

from quantbag import ensembles as qe
from quantbag.ensembles import relatives as qr
from quantbag.ensembles.relatives.base import one_tree
from tests.ensembles.test_bagging import RANDOM_DRAWS

KINDS = [getattr(qr, name) for name in qr.__all__ if name[0].isupper()]
ENSEMBLES = [kind for kind in KINDS if "n_estimators" in kind().get_params()]


def error(model, X, y, n_train):
    predicted = model.fit(X[:n_train], y[:n_train]).predict(X[n_train:])
    return np.mean(
        predicted != y[n_train:] if is_classifier(model) else (predicted - y[n_train:]) ** 2
    )


class Recorder(ClassifierMixin, BaseEstimator):
    """Remembers what it was fitted to, and always says 0."""

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weight_, self.classes_ = X, y, sample_weight, np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    model = kind(n_estimators=5) if kind in ENSEMBLES else kind()
    draws = RANDOM_DRAWS if "random_state" in model.get_params() else {}
    check_estimator(model, expected_failed_checks=draws, on_skip=None)


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_a_stage_is_exactly_a_smaller_fit(kind):
    X, y = make_friedman1(80, random_state=0)
    y = y > 14 if is_classifier(kind()) else y
    small, large = (kind(n_estimators=size, random_state=0).fit(X[:50], y[:50]) for size in (4, 9))
    wanted = [
        fit.predict_proba(X)[:, 1] if is_classifier(fit) else fit.predict(X)
        for fit in (small, large)
    ]
    np.testing.assert_array_equal(large.staged_curve(X, [4, 9]), wanted)
    assert (wanted[0] != wanted[1]).any()


def test_three_learners_meet_schapires_bound():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.sign(X).sum(axis=1) > 0  # The best stump errs on a quarter, and their majority on none.
    stump = one_tree(True, max_depth=1)
    model = qr.ThreeLearnerClassifier(stump).fit(X, y)
    first = 1 - model.estimators_[0].score(X, y)
    assert first == pytest.approx(0.25, abs=0.02)
    assert 1 - model.score(X, y) <= 3 * first**2 - 2 * first**3


def test_arcing_draws_by_the_fourth_power_of_misses_and_beats_bagging_on_a_hard_border():
    y = np.arange(20_000) % 2
    members = qr.ArcingClassifier(Recorder(), 4, random_state=0).fit(y[:, None], y).estimators_
    shares = [member.weight_[member.y_ == 1].sum() / len(y) for member in members]
    np.testing.assert_allclose(shares, [1 / 2, 2 / 3, 17 / 18, 82 / 83], atol=0.01)
    X, y = make_hastie_10_2(2500, random_state=0)
    arced, bagged = (
        qr.ArcingClassifier(random_state=0),
        qe.BaggedTreesClassifier(50, random_state=0),
    )
    assert error(arced, X, y, 500) < 0.9 * error(bagged, X, y, 500)


def test_random_splits_with_one_choice_are_scikit_learns_tree_and_otherwise_choose_among_the_best():
    X, y = make_friedman1(200, random_state=0)
    ours = qr.RandomSplitRegressor(1, n_best=1, min_samples_leaf=8).fit(X, y)
    np.testing.assert_allclose(
        ours.predict(X), DecisionTreeRegressor(min_samples_leaf=8).fit(X, y).predict(X)
    )
    cuts = [
        (column, X[:, column] <= value)
        for column in range(10)
        for value in np.sort(X[:, column])[:-1]
    ]
    cuts.sort(key=lambda cut: y[cut[1]].var() * cut[1].sum() + y[~cut[1]].var() * (~cut[1]).sum())
    roots = qr.RandomSplitRegressor(300, max_depth=1, random_state=0).fit(X, y).trees_.nodes[::3]
    taken = {
        (root["feature"], (X[:, root["feature"]] <= root["threshold"]).sum()) for root in roots
    }
    assert taken == {(column, left.sum()) for column, left in cuts[:20]}


def test_random_splits_bear_a_fifth_of_wrong_labels_better_than_adaboost():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 4, (1400, 6)).astype(float)
        y = X[:, 0] + X[:, 1] > 3
        y[:400] ^= rng.random(400) < 0.2
        models = (
            qr.RandomSplitClassifier(50, min_samples_leaf=5),
            qe.AdaBoostClassifier(50, max_depth=None, min_samples_leaf=5),
        )
        errors.append([error(model.set_params(random_state=seed), X, y, 400) for model in models])
    randomised, boosted = np.mean(errors, axis=0)
    assert randomised < 0.6 * boosted


def test_convex_rows_lie_within_reach_of_their_first_parent_and_help_on_a_smooth_function():
    y = np.arange(4000) % 2
    member = (
        qr.ConvexClassifier(Recorder(), 1, reach=0.3, random_state=0)
        .fit(y[:, None], y)
        .estimators_[0]
    )
    moved = np.abs(member.X_[:, 0] - member.y_)
    assert (moved.max(), moved[moved > 0].mean()) == pytest.approx((0.3, 0.15), abs=0.005)
    X = np.random.default_rng(0).normal(size=(1100, 2))
    convex, bagged = (
        qr.ConvexRegressor(reach=0.5, random_state=0),
        qe.BaggedTreesRegressor(100, random_state=0),
    )
    inside = np.abs(X).max(axis=1) < 1
    errors = [
        np.mean((m.fit(X[:40], X[:40].sum(axis=1)).predict(X[inside]) - X[inside].sum(axis=1)) ** 2)
        for m in (convex, bagged)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_flipping_changes_the_stated_share_of_labels_and_keeps_the_classes_shares():
    y = np.repeat([0, 1, 2], [21_000, 6000, 3000])
    member = (
        qr.FlippingClassifier(Recorder(), 1, flip_rate=0.2, random_state=0)
        .fit(y[:, None], y)
        .estimators_[0]
    )
    assert np.mean(member.y_ != y) == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(np.bincount(member.y_) / len(y), [0.7, 0.2, 0.1], atol=0.01)


def test_double_bagging_follows_a_slanting_border_that_bagging_cannot_and_learns_no_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 10))
    double, bagged = (
        qr.DoubleBaggingClassifier(random_state=0),
        qe.BaggedTreesClassifier(50, random_state=0),
    )
    assert error(double, X, X.sum(axis=1) > 0, 300) < 0.4 * error(bagged, X, X.sum(axis=1) > 0, 300)
    # Fitted in bag, the linear column would fit the noise, and be the first choice of most stumps.
    stumps = qr.DoubleBaggingRegressor(one_tree(False, max_depth=1), 60, random_state=0).fit(
        X[:60], rng.normal(size=60)
    )
    assert np.mean([each.member.split_counts_[-1] for each in stumps.estimators_]) < 0.3


def test_embeddings_give_members_the_newest_lags_and_gain_where_the_recent_mean_matters():
    X = np.random.default_rng(0).normal(size=(1500, 9))
    members = (
        qr.EmbeddingClassifier(Recorder(), 6, n_lags=8, random_state=0)
        .fit(X, X[:, 0] > 0)
        .estimators_
    )
    assert sorted(each.member.X_.shape[1] - 1 for each in members) == [2, 4, 4, 6, 8, 10]
    y = X[:, :2].mean(axis=1)
    embedded, bagged = (
        qr.EmbeddingRegressor(n_lags=8, random_state=0),
        qe.BaggedTreesRegressor(60, random_state=0),
    )
    assert error(embedded, X, y, 100) < 0.8 * error(bagged, X, y, 100)


def test_forward_selection_is_scikit_learns_and_bagging_helps_it_when_few_features_are_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2060, 30)) + rng.normal(size=(2060, 1))
    y = X[:, :20].mean(axis=1) * 3 + rng.normal(size=2060)
    ours, all_rows = qr.ForwardSelectionRegressor(n_features=3), [(np.arange(60), np.arange(60))]
    theirs = SequentialFeatureSelector(LinearRegression(), n_features_to_select=3, cv=all_rows).fit(
        X[:60], y[:60]
    )
    kept = ours.fit(X[:60], y[:60]).support_
    np.testing.assert_array_equal(kept, theirs.support_)
    np.testing.assert_allclose(ours.coef_[kept], LinearRegression().fit(X[:60, kept], y[:60]).coef_)
    assert error(qe.BaggingRegressor(ours, 50, random_state=0), X, y, 60) < 0.8 * error(
        clone(ours), X, y, 60
    )


def test_mars_recovers_a_known_hinge_function_and_keeps_nothing_of_noise():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 11, (600, 4)).astype(float)
    y = 1 + 2 * np.maximum(X[:, 0] - 4, 0) - 3 * np.maximum(7 - X[:, 2], 0)
    model = qr.MarsRegressor().fit(X, y)
    assert dict(zip(model.terms_, model.coef_.round(9), strict=True)) == {
        (): 1,
        ((0, 4, 1),): 2,
        ((2, 7, -1),): -3,
    }
    product = np.maximum(X[:, 0] - 4, 0) * np.maximum(X[:, 1] - 5, 0)
    assert error(qr.MarsRegressor(max_degree=2), X, product, 400) < 0.01 * error(
        model, X, product, 400
    )
    assert model.fit(X, rng.normal(size=600)).predict(X).std() < 0.15


@pytest.mark.parametrize(("max_degree", "earths", "other"), [(1, 2, 3), (2, 3, 2)])
def test_the_penalty_of_mars_is_earths(max_degree, earths, other):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(900, 4)), [3])
    y += 0.25 * np.abs(X).sum(axis=1, keepdims=True)

    def sizes(**penalty):
        model = qr.MarsRegressor(max_degree=max_degree, max_terms=11, n_knots=5, **penalty)
        return [len(model.fit(X[n::9], y[n::9, 0]).terms_) for n in range(9)]

    assert sizes() == sizes(penalty=earths) != sizes(penalty=other)


def test_a_one_leaf_survival_tree_is_the_kaplan_meier_curve_worked_on_paper():
    waits, ended = [1, 2, 2, 3, 4, 5], [1, 1, 0, 1, 0, 1]
    model = qr.SurvivalTreesRegressor(1, bootstrap=False).fit(np.zeros((6, 1)), waits, event=ended)
    curve = [5 / 6, 5 / 6 * 4 / 5, 5 / 6 * 4 / 5 * 2 / 3, 5 / 6 * 4 / 5 * 2 / 3, 0]
    np.testing.assert_allclose(model.predict_survival([[0]]), [curve])
    np.testing.assert_allclose(model.predict([[0]]), 1 + sum(curve))


def test_bagged_survival_trees_find_each_groups_own_curve():
    rng = np.random.default_rng(0)
    fast = rng.random(3000) < 0.5
    wait, cut = rng.geometric(np.where(fast, 0.3, 0.05)), rng.integers(5, 15, 3000)
    X = np.column_stack([fast, rng.normal(size=3000)])
    model = qr.SurvivalTreesRegressor(30, min_samples_leaf=0.3, random_state=0)
    curves = model.fit(X, np.minimum(wait, cut), event=wait <= cut).predict_survival(
        [[0, 0], [1, 0]]
    )
    for curve, own in zip(curves, (~fast, fast), strict=True):
        theirs = SurvfuncRight(np.minimum(wait, cut)[own], (wait <= cut)[own]).surv_prob
        np.testing.assert_allclose(curve[:10], theirs[:10], atol=0.01)


def test_functional_bagging_scores_the_paths_on_their_principal_components_and_sees_through_noise():
    rng = np.random.default_rng(0)
    y = np.arange(1100) % 2
    curves = np.outer(y - 0.5, np.sin(np.linspace(0, np.pi, 60))) + rng.normal(0, 1, (1100, 60))
    functional, bagged = (
        qr.FunctionalClassifier(random_state=0),
        qe.BaggedTreesClassifier(50, random_state=0),
    )
    assert error(functional, curves, y, 100) < 0.5 * error(bagged, curves, y, 100)
    member = (
        qr.FunctionalClassifier(Recorder(), 1, cumulative=True, random_state=0)
        .fit(curves, y)
        .estimators_[0]
    )
    ours, theirs = member.derive(curves)[:, 0], PCA(1).fit_transform(curves.cumsum(axis=1))[:, 0]
    assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999


@pytest.mark.slow
def test_the_jackknife_of_bagged_least_squares_is_its_robust_standard_error():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(80, 2)), np.array([[0.0, 0.0], [2.0, -1.0]])
    y = X[:, 0] + rng.normal(size=80)
    bagged = qe.BaggingRegressor(qr.ForwardSelectionRegressor(), 1500, random_state=0)
    theirs = (
        sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3").get_prediction(np.c_[[1, 1], new]).se_mean
    )
    np.testing.assert_allclose(qr.jackknife_standard_error(bagged, X, y, new), theirs, rtol=0.12)
    one_leaf = qe.RandomForestRegressor(3000, min_samples_leaf=80)
    np.testing.assert_allclose(
        qr.jackknife_standard_error(one_leaf, X, y, new), y.std(ddof=1) / 80**0.5, rtol=0.12
    )
    with pytest.raises(ValueError, match="resampling"):
        qr.jackknife_standard_error(bagged.set_params(resampling="stationary"), X, y, new)
