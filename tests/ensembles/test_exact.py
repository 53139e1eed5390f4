"""The trees are scikit-learn's."""

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from sklearn import ensemble, tree
from sklearn.datasets import make_classification, make_friedman1

from quantbag import ensembles as qe
from quantbag.ensembles.resampling import member_seeds, plan_sampling, row_counts

SEEDS = st.integers(0, 2**31)
LIMITS = st.fixed_dictionaries(
    {
        "max_depth": st.sampled_from([None, 1, 4]),
        "min_samples_leaf": st.sampled_from([1, 3, 20, 0.1]),
        "min_samples_split": st.sampled_from([2, 9, 0.2]),
        "min_weight_fraction_leaf": st.sampled_from([0.0, 0.03]),
        "min_impurity_decrease": st.sampled_from([0.0, 0.003]),
    }
)


def awkward_rows(seed, n_rows, missing=0.15):
    """A smooth column, one of few values, one with holes, a constant and one with a few ties."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    y = X[:, 0] + np.sin(3 * X[:, 2]) + X[:, 1] * X[:, 4] + rng.normal(size=n_rows)
    X[:, 1], X[:, 3], X[:, 4] = X[:, 1].round(), 7, X[:, 4].round(2)
    X[rng.random(n_rows) < missing, 2] = np.nan
    return X, y, rng.uniform(0.1, 3, n_rows)


def oracle_rows(seed, n_rows, missing=0.15):
    """Rows on which to compare with scikit-learn.

    Its older trees can miss the best split among missing values.
    """
    return awkward_rows(
        seed, n_rows, missing if Version(sklearn.__version__).release >= (1, 9) else 0
    )


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("n_rows", [17, 100, 700])
@given(seed=SEEDS, limits=LIMITS)
def test_a_regression_tree_is_scikit_learns(seed, limits, n_rows, missing):
    X, y, weight = oracle_rows(seed, n_rows, missing)
    ours = qe.RandomForestRegressor(1, bootstrap=False, **limits).fit(X, y, weight)
    theirs = tree.DecisionTreeRegressor(**limits).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert len(ours.trees_.nodes) == theirs.tree_.node_count


@pytest.mark.parametrize("n_classes", [2, 5])
@given(seed=SEEDS, decrease=st.sampled_from([0.0, 0.008]))
def test_a_gini_tree_is_scikit_learns(seed, n_classes, decrease):
    X, y, weight = oracle_rows(seed, 600)
    labels = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    limits = {"min_samples_leaf": 25, "max_features": None, "min_impurity_decrease": decrease}
    ours = qe.RandomForestClassifier(1, bootstrap=False, **limits).fit(X, labels, weight)
    theirs = tree.DecisionTreeClassifier(**limits).fit(X, labels, weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)


@given(seed=SEEDS, missing=st.sampled_from([0, 0.2]))
def test_a_member_is_scikit_learns_tree_on_its_sample_even_for_new_rows(seed, missing):
    X, y, _ = oracle_rows(seed, 900, missing)
    new = awkward_rows(seed + 1, 300)[0]
    new[::7, 0] = np.nan
    forest = qe.BaggedTreesRegressor(2, min_samples_leaf=30, random_state=seed).fit(X, y)
    counts = [row_counts(plan_sampling(900), each) for each in member_seeds(seed, 2)]
    twins = [tree.DecisionTreeRegressor(min_samples_leaf=30).fit(X, y, each) for each in counts]
    np.testing.assert_allclose(
        forest.member_predictions(new), [twin.predict(new) for twin in twins], atol=1e-10
    )
    importances = np.mean([twin.feature_importances_ for twin in twins], axis=0)
    np.testing.assert_allclose(forest.feature_importances_, importances, atol=1e-10)
    features = np.concatenate([twin.tree_.feature for twin in twins])
    np.testing.assert_array_equal(
        forest.split_counts_, np.bincount(features[features >= 0], minlength=5)
    )


@pytest.mark.parametrize("n_rows", [4095, 4096, 8191, 8192])
def test_each_way_to_look_up_a_rows_side_gives_scikit_learns_tree(n_rows):
    X, y, _ = oracle_rows(0, n_rows)
    ours = qe.BaggedTreesRegressor(1, min_samples_leaf=30, random_state=0).fit(X, y)
    counts = row_counts(plan_sampling(n_rows), member_seeds(0, 1)[0])
    theirs = tree.DecisionTreeRegressor(min_samples_leaf=30).fit(X, y, counts)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)


@pytest.mark.parametrize("sign", [1, -1])
def test_neighbouring_floats_are_told_apart(sign):
    X = sign * (np.float32(1) + np.arange(40, dtype=np.float32) * np.finfo(np.float32).eps)[:, None]
    y = np.arange(40.0) % 3
    np.testing.assert_array_equal(
        qe.RandomForestRegressor(1, bootstrap=False).fit(X, y).predict(X), y
    )


def test_a_large_offset_in_the_target_moves_no_split():
    X, y, _ = awkward_rows(0, 500)
    model = qe.RandomForestRegressor(3, min_samples_leaf=10, random_state=0)
    np.testing.assert_allclose(
        model.fit(X, y + 1e8).predict(X) - 1e8, model.fit(X, y).predict(X), atol=1e-6
    )


def test_equal_features_share_the_splits():
    X, y, _ = awkward_rows(0, 200)
    counts = qe.BaggedTreesRegressor(20, random_state=0).fit(X[:, [0, 0, 0]], y).split_counts_
    assert counts.min() > 0.85 * counts.max()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_gradient_boosting_is_scikit_learns(loss, weighted):
    X, y, weight = awkward_rows(1, 500, missing=0)
    weight = weight if weighted else None
    # The absolute loss's gradient is all ties unless weights part them.
    options = {
        "loss": loss,
        "n_estimators": 25 if weighted or loss != "absolute_error" else 1,
        "min_samples_leaf": 20,
    }
    options["max_depth"] = 3 if options["n_estimators"] > 1 else 1
    ours = qe.GradientBoostingRegressor(**options).fit(X, y, weight)
    theirs = ensemble.GradientBoostingRegressor(**options).fit(X, y, weight)
    np.testing.assert_allclose(
        list(ours.staged_predict(X)), list(theirs.staged_predict(X)), atol=1e-9
    )
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_samme_is_scikit_learns(n_classes):
    X, y = make_classification(400, 8, n_informative=5, n_classes=n_classes, random_state=0)
    weight = np.random.default_rng(0).uniform(0.5, 2, 400)
    ours = qe.AdaBoostClassifier(30, learning_rate=0.7).fit(X, y, weight)
    theirs = ensemble.AdaBoostClassifier(n_estimators=30, learning_rate=0.7).fit(X, y, weight)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    np.testing.assert_allclose(
        list(ours.staged_predict_proba(X)), list(theirs.staged_predict_proba(X)), atol=1e-9
    )


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_adaboost_r2_follows_druckers_rules(loss):
    X, y = make_friedman1(301, noise=1, random_state=0)
    model = qe.AdaBoostRegressor(40, loss=loss, learning_rate=0.5, random_state=0).fit(X, y)
    members, weight = model.member_predictions(X), np.full(301, 1 / 301)
    assert len(members) == 40
    for member, error, say in zip(
        members, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        linear = abs(member - y) / abs(member - y).max()
        losses = {"linear": linear, "square": linear**2, "exponential": 1 - np.exp(-linear)}[loss]
        beta = weight @ losses / (1 - weight @ losses)
        assert (error, say) == pytest.approx((weight @ losses, 0.5 * np.log(1 / beta)), rel=1e-9)
        weight *= beta ** (0.5 * (1 - losses))
        weight /= weight.sum()
    for size, stage in enumerate(model.staged_predict(X), 1):
        says = model.estimator_weights_[:size]
        # The weighted median: a member's forecast, with under half of the say below it and at most
        # half above it.
        assert (members[:size] == stage).any(axis=0).all()
        assert (says @ (members[:size] < stage) < says.sum() / 2).all()
        assert (says @ (members[:size] > stage) <= says.sum() / 2).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (qe.AdaBoostRegressor(), ensemble.AdaBoostRegressor()),
        (
            qe.AdaBoostRegressor(25, max_depth=None, min_samples_leaf=30),
            ensemble.AdaBoostRegressor(
                tree.DecisionTreeRegressor(min_samples_leaf=30), n_estimators=25
            ),
        ),
        (
            qe.RandomForestRegressor(30, max_features=3),
            ensemble.RandomForestRegressor(30, max_features=3),
        ),
        (
            qe.GradientBoostingRegressor(50, subsample=0.5, loss="huber"),
            ensemble.GradientBoostingRegressor(n_estimators=50, subsample=0.5, loss="huber"),
        ),
    ],
)
def test_random_ensembles_err_as_scikit_learns_do(ours, theirs):
    X, y = make_friedman1(1300, noise=1, random_state=0)

    def error(model):
        fits = (model.set_params(random_state=seed).fit(X[:300], y[:300]) for seed in range(6))
        return np.mean([(fit.predict(X[300:]) - y[300:]) ** 2 for fit in fits])

    assert error(ours) == pytest.approx(error(theirs), rel=0.08)
