"""Hierarchical shrinkage follows its formula, and one fit serves every strength."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from quantbag import ensembles as qe
from quantbag.ensembles import shrinkage
from quantbag.ensembles.resampling import member_seeds, plan_sampling, row_counts
from tests.ensembles.test_exact import SEEDS, awkward_rows, oracle_rows

X, Y, WEIGHT = awkward_rows(0, 300)
CLASSES = np.digitize(Y, [-1, 1])
MODELS = [
    qe.RandomForestRegressor(6, max_features=2, max_samples=0.5, random_state=0),
    qe.BaggedTreesClassifier(6, random_state=0),
    qe.RandomForestClassifier(6, voting="hard", random_state=0),
    qe.IteratedBaggingRegressor(6, max_depth=2, random_state=0),
    qe.AdaBoostRegressor(6, random_state=0),
    qe.GradientBoostingRegressor(6, loss="huber", subsample=0.5, random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
FIXTURES = Path(__file__).parents[1] / "fixtures"


def fit(model, **options):
    return clone(model).set_params(**options).fit(X, CLASSES if is_classifier(model) else Y)


def forecast(model):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def by_the_formula(twin, rows, strength):
    """The root's mean, plus each step on the row's path over 1 + strength / the parent's rows."""
    means, sizes = twin.tree_.value[:, 0], twin.tree_.weighted_n_node_samples
    paths = (np.flatnonzero(path) for path in twin.decision_path(rows.astype(np.float32)).toarray())
    return np.array(
        [
            means[0] + 1 / (1 + strength / sizes[path[:-1]]) @ np.diff(means[path], axis=0)
            for path in paths
        ]
    )


@pytest.mark.parametrize("classifies", [False, True])
@given(seed=SEEDS, strength=st.sampled_from([0.5, 30, 1e4]))
def test_a_forest_is_the_formula_on_scikit_learns_trees(classifies, seed, strength):
    x, y, weight = oracle_rows(seed, 400)
    ours, theirs = (
        qe.BaggedTreesRegressor(2, max_samples=300),
        tree.DecisionTreeRegressor(min_samples_leaf=25),
    )
    counts = [
        row_counts(plan_sampling(400, max_samples=300), each) for each in member_seeds(seed, 2)
    ]
    if classifies:  # Uneven weights part the cuts that would tie.
        ours, theirs = (
            qe.BaggedTreesClassifier(1, bootstrap=False),
            tree.DecisionTreeClassifier(min_samples_leaf=25),
        )
        y, counts = np.digitize(y, [-1, 1]), [weight / weight.mean()]
    ours.set_params(min_samples_leaf=25, shrinkage=strength, random_state=seed).fit(
        x, y, weight if classifies else None
    )
    expected = [by_the_formula(theirs.fit(x, y, each), x[:60], strength) for each in counts]
    np.testing.assert_allclose(
        ours.member_predictions(x[:60]).reshape(np.shape(expected)), expected, atol=1e-6
    )


def test_gradient_boosting_is_the_formula_on_scikit_learns_trees():
    x, y, _ = awkward_rows(1, 300, missing=0)
    theirs = ensemble.GradientBoostingRegressor(n_estimators=5, min_samples_leaf=20).fit(x, y)
    expected = y.mean() + 0.1 * sum(
        by_the_formula(twin, x, 80)[:, 0] for twin in theirs.estimators_[:, 0]
    )
    ours = qe.GradientBoostingRegressor(5, min_samples_leaf=20, shrinkage=80).fit(x, y)
    np.testing.assert_allclose(ours.predict(x), expected, atol=1e-6)


def test_adaboost_shrinks_to_the_training_mean():
    model = qe.AdaBoostRegressor(20, shrinkage=np.inf, random_state=0).fit(X, np.exp(Y), WEIGHT)
    np.testing.assert_allclose(model.predict(X), np.average(np.exp(Y), weights=WEIGHT))


def test_a_robust_leaf_shrinks_towards_the_mean_of_the_leaves():
    x, y = [[0], [0], [0], [1]], [0, 0, 0, 8]
    model = qe.GradientBoostingRegressor(1, loss="absolute_error", learning_rate=1, shrinkage=4)
    np.testing.assert_allclose(model.fit(x, np.negative(y)).predict([[0], [1]]), [-1, -5])


@every_model
def test_one_fit_gives_the_bits_of_a_fit_at_each_strength(model, monkeypatch):
    strengths, fitted = [40, 0, 3.5, np.inf], fit(model, shrinkage=7)
    restored, before = qe.from_arrays(model, qe.to_arrays(fitted)), forecast(fitted)
    curve = fitted.shrinkage_curve(X, strengths)
    for strength, expected in zip(strengths, curve, strict=True):
        direct = fit(model, shrinkage=strength)
        for other in (direct, fitted.with_shrinkage(strength), restored.with_shrinkage(strength)):
            np.testing.assert_array_equal(forecast(other), expected)
            np.testing.assert_array_equal(
                other.staged_curve(X, [2, 5]), direct.staged_curve(X, [2, 5])
            )
            assert other.get_params() == direct.get_params()
    assert np.ptp(curve[3], axis=0).max() == 0 < np.ptp(curve[0], axis=0).min()
    np.testing.assert_array_equal([forecast(fitted), forecast(restored)], [before, before])
    monkeypatch.setattr(shrinkage, "_VALUES_AT_ONCE", 1)
    np.testing.assert_array_equal(fitted.shrinkage_curve(X, strengths), curve)


@every_model
def test_scikit_learn_gets_the_shrunk_trees(model):
    fitted, rows = fit(model, shrinkage=50), np.nan_to_num(X)
    way = "predict_proba" if is_classifier(model) else "predict"
    np.testing.assert_allclose(
        getattr(qe.to_sklearn(fitted), way)(rows), getattr(fitted, way)(rows), atol=1e-12
    )


def test_out_of_bag_forecasts_follow_the_strength_or_go():
    model = qe.RandomForestRegressor(20, oob_score=True, resampling="stationary", random_state=0)
    training = X, Y, np.where(np.arange(300) % 7, WEIGHT, 0), np.arange(300) // 3
    plain, direct = (
        clone(model).fit(*training),
        clone(model).set_params(shrinkage=20).fit(*training),
    )
    assert plain.oob_score_ != direct.oob_score_
    assert not hasattr(plain.with_shrinkage(20), "oob_score_")
    again = qe.from_arrays(model, qe.to_arrays(plain)).with_shrinkage(20, *training)
    np.testing.assert_array_equal(again.oob_prediction_, direct.oob_prediction_)
    assert again.oob_score_ == direct.oob_score_
    with pytest.raises(ValueError, match="was fitted on"):
        plain.with_shrinkage(20, X[1:], Y[1:])


@pytest.mark.parametrize("strength", [-1, np.nan, "10", None])
def test_a_bad_strength_is_refused(strength):
    fitted = fit(MODELS[0])
    for attempt in (
        fitted.with_shrinkage,
        lambda s: fitted.shrinkage_curve(X, [s]),
        lambda s: fit(fitted, shrinkage=s),
    ):
        with pytest.raises(ValueError, match="shrinkage"):
            attempt(strength)


@every_model
@pytest.mark.parametrize("version", [1, 2])
def test_stored_arrays_still_load_and_shrink(model, version):
    with np.load(FIXTURES / f"arrays-v{version}" / f"{type(model).__name__}.npz") as arrays:
        restored = qe.from_arrays(model, arrays)
        np.testing.assert_array_equal(forecast(restored), arrays["expected"])
    if version == 1:
        with pytest.raises(ValueError, match="cannot shrink"):
            restored.with_shrinkage(9)
    else:
        np.testing.assert_array_equal(
            forecast(restored.with_shrinkage(9)), forecast(fit(model, shrinkage=9))
        )
