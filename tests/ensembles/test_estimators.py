"""What every tree ensemble promises."""

import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from quantbag import ensembles as qe
from quantbag.ensembles import growing
from tests.ensembles.test_exact import awkward_rows

X, Y, WEIGHT = awkward_rows(0, 300)
FORESTS = [
    qe.BaggedTreesRegressor,
    qe.RandomForestRegressor,
    qe.BaggedTreesClassifier,
    qe.RandomForestClassifier,
]
KINDS = [*FORESTS, qe.AdaBoostRegressor, qe.AdaBoostClassifier, qe.GradientBoostingRegressor]
MODELS = [
    *(kind(12, random_state=0) for kind in KINDS),
    qe.RandomForestRegressor(
        12, resampling="stationary", output_noise=1.0, max_features=2, random_state=0
    ),
    qe.RandomForestClassifier(
        12, voting="hard", min_samples_leaf=9, bootstrap=False, max_samples=0.5, random_state=0
    ),
    qe.GradientBoostingRegressor(12, loss="huber", subsample=0.5, random_state=0),
    qe.RandomForestClassifier(12, max_bins=255, random_state=0),
    qe.GradientBoostingRegressor(12, loss="huber", subsample=0.5, max_bins=16, random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def fit(model, x=X, y=Y, weight=None, **options):
    return clone(model).set_params(**options).fit(x, y > 0 if is_classifier(model) else y, weight)


def forecast(model, x=X):
    return model.predict_proba(x)[:, -1] if is_classifier(model) else model.predict(x)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    declared_by_its_twin = {
        "check_sample_weight_equivalence_on_dense_data": "a weight is not a repeated row"
    }
    check_estimator(kind(10), expected_failed_checks=declared_by_its_twin)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_are_scikit_learns(kind):
    theirs = getattr(ensemble, kind.__name__.replace("BaggedTrees", "Bagging"))().get_params()
    if (
        theirs.get("max_samples") == 1.0
    ):  # how older releases of its bagging say "as many as there are rows"
        theirs["max_samples"] = None
    ours = kind().get_params()
    assert {name: ours[name] for name in ours if name in theirs} == {
        name: theirs[name] for name in ours if name in theirs
    }


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), qe.RandomForestRegressor(20, random_state=0))
    search = GridSearchCV(
        pipeline, {"randomforestregressor__min_samples_leaf": [0.45, 5]}, cv=3
    ).fit(X, Y)
    assert search.best_params_ == {"randomforestregressor__min_samples_leaf": 5}


@every_model
def test_a_stage_is_exactly_a_smaller_fit(model):
    whole, sizes = fit(model), [7, 1, 12, 7, 500]
    curve = whole.staged_curve(X, sizes)
    np.testing.assert_array_equal(
        curve, [forecast(fit(model, n_estimators=min(size, 12))) for size in sizes]
    )
    stages = (
        [p[:, 1] for p in whole.staged_predict_proba(X)]
        if is_classifier(model)
        else list(whole.staged_predict(X))
    )
    np.testing.assert_array_equal(stages, whole.staged_curve(X, range(1, whole.n_estimators_ + 1)))
    np.testing.assert_array_equal(list(whole.staged_predict(X))[-1], whole.predict(X))


@every_model
def test_a_row_is_predicted_the_same_in_any_company(model):
    fitted = fit(model)
    alone = [forecast(fitted, X[[row]])[0] for row in range(20)]
    np.testing.assert_array_equal(forecast(fitted, np.tile(X[:20], (5000, 1))), alone * 5000)


@every_model
def test_threads_change_nothing(model):
    jobs = [{"n_jobs": n} if "n_jobs" in model.get_params() else {} for n in (2, 5, -1)]
    with ThreadPoolExecutor(3) as pool:
        for other in pool.map(lambda options: fit(model, **options), jobs):
            np.testing.assert_equal(qe.to_arrays(other), qe.to_arrays(fit(model)))


@every_model
def test_pausing_inside_a_tree_and_enlarging_the_store_change_nothing(model, monkeypatch):
    expected = qe.to_arrays(fit(model))
    monkeypatch.setattr(growing, "_EFFORT_PER_CALL", 1)
    monkeypatch.setattr(growing, "_FIRST_VALUES", 1)
    np.testing.assert_equal(qe.to_arrays(fit(model)), expected)


@every_model
def test_a_row_without_weight_does_not_matter(model):
    weight = np.where(np.arange(300) % 5, WEIGHT, 0)
    changed = fit(
        model, np.where(weight[:, None] > 0, X, 0.123), np.where(weight > 0, Y, 1e6), weight
    )
    np.testing.assert_array_equal(forecast(changed), forecast(fit(model, X, Y, weight)))


@every_model
def test_arrays_and_pickles_round_trip(model):
    frame = pd.DataFrame(X, columns=list("abcde"))
    fitted, file = fit(model, frame), io.BytesIO()
    np.savez(file, allow_pickle=False, **qe.to_arrays(fitted))
    file.seek(0)
    for copy in (qe.from_arrays(model, np.load(file)), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict(frame), fitted.predict(frame))
        np.testing.assert_array_equal(
            copy.staged_curve(frame, [1, 5]), fitted.staged_curve(frame, [1, 5])
        )
        np.testing.assert_array_equal(copy.feature_importances_, fitted.feature_importances_)
        assert copy.top_levels() == fitted.top_levels()
        if hasattr(fitted, "member_predictions"):
            np.testing.assert_array_equal(
                copy.member_predictions(frame), fitted.member_predictions(frame)
            )
    assert not hasattr(model, "trees_")


def test_only_our_estimators_become_arrays():
    class Mine(qe.RandomForestRegressor):
        pass

    assert qe.to_arrays(ensemble.RandomForestRegressor()) is None
    assert qe.to_arrays(Mine(1).fit(X, Y)) is None


@pytest.mark.parametrize(
    "name", ["format", "offsets", "feature", "left", "values", "estimator_weights_"]
)
def test_damaged_arrays_are_refused(name):
    model = qe.AdaBoostRegressor(5, random_state=0)
    stored = qe.to_arrays(fit(model))
    damaged = stored[name][:-1] if stored[name].dtype.kind == "f" else stored[name] + 20
    for broken in ({**stored, name: damaged}, {key: stored[key] for key in stored if key != name}):
        with pytest.raises(ValueError, match="Fit it again"):
            qe.from_arrays(model, broken)


def test_top_levels_by_hand():
    x, y = np.array([[0.0], [1], [2], [3]]), np.array([0.0, 0, 8, 10])
    model = qe.RandomForestRegressor(1, bootstrap=False).fit(x, y, [1, 1, 1, 5])
    fields = ("id", "parent", "depth", "feature", "threshold", "value", "share")
    assert [
        tuple(node[name] for name in fields) for node in json.loads(json.dumps(model.top_levels(1)))
    ] == [
        (0, None, 0, 0, 1.5, 58 / 8, 1),
        (1, 0, 1, None, None, 0, 0.25),
        (2, 0, 1, 0, 2.5, 58 / 6, 0.75),
    ]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_hard_votes_are_the_members_likeliest_classes(n_classes):
    labels = np.array(["down", "flat", "up"], dtype=object)[np.digitize(Y, [0, 1][: n_classes - 1])]
    soft, hard = (
        qe.BaggedTreesClassifier(min_samples_leaf=20, voting=voting, random_state=0).fit(X, labels)
        for voting in ("soft", "hard")
    )
    members = soft.member_predictions(X)
    votes = members > 0.5 if n_classes == 2 else np.eye(3)[members.argmax(axis=2)]
    np.testing.assert_allclose(hard.staged_curve(X, [10])[0], votes.mean(axis=0))
    np.testing.assert_allclose(soft.staged_curve(X, [10])[0], members.mean(axis=0))
    np.testing.assert_array_equal(
        qe.from_arrays(clone(hard), qe.to_arrays(hard)).predict(X), hard.predict(X)
    )


def test_bagging_draws_features_for_a_tree_and_a_forest_for_a_split():
    for kind, n_used in ((qe.BaggedTreesRegressor, 1), (qe.RandomForestRegressor, 3)):
        assert np.count_nonzero(kind(1, max_features=1).fit(X[:, :3], Y).split_counts_) == n_used


def test_output_noise_is_in_target_sds():
    model = qe.BaggedTreesRegressor(100, bootstrap=False, output_noise=0.5, random_state=0).fit(
        X, Y
    )
    noise = model.member_predictions(X) - Y
    assert noise.std(axis=0).mean() == pytest.approx(0.5 * Y.std(), rel=0.03)
    assert abs(noise.mean()) < 0.02


def test_a_bootstrap_draws_by_weight():
    model = qe.BaggedTreesRegressor(200, random_state=0).fit(
        np.zeros((100, 1)), np.arange(100) % 2, [1, 3] * 50
    )
    assert model.predict([[0]]) == pytest.approx(0.75, abs=0.01)


def test_a_row_never_out_of_bag_has_no_estimate():
    model = qe.BaggedTreesRegressor(2, oob_score=True, random_state=0).fit(X, np.full(300, 5.0))
    np.testing.assert_array_equal(np.unique(model.oob_prediction_), [5, np.nan])


def test_out_of_bag_scores_agree_with_scikit_learns():
    for name, y in (
        ("RandomForestRegressor", Y),
        ("RandomForestClassifier", np.digitize(Y, [-1, 1])),
    ):
        ours, theirs = (
            getattr(home, name)(150, oob_score=True, random_state=0).fit(X, y)
            for home in (qe, ensemble)
        )
        assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.04)


def test_overlapping_labels_do_not_flatter_the_out_of_bag_score():
    walk = pd.Series(np.random.default_rng(0).normal(size=3000).cumsum())
    rows = (
        pd.concat([*(walk.diff(lag) for lag in (20, 40, 60, 120, 250)), -walk.diff(-20)], axis=1)
        .dropna()
        .to_numpy()
    )

    def score(**options):
        forest = qe.RandomForestRegressor(100, oob_score=True, random_state=0, **options)
        return forest.fit(rows[:, :-1], rows[:, -1]).oob_score_

    assert score() > 0.5
    assert score(label_span=20, resampling="moving_block", block_length=200) < 0.05
    assert np.isnan(score(label_span=20))


def test_adaboost_stops_at_a_perfect_tree_and_at_a_useless_one():
    x = np.repeat([[0.0], [1.0]], 50, axis=0)
    assert qe.AdaBoostRegressor().fit(x, x[:, 0]).n_estimators_ == 1
    noise = qe.AdaBoostRegressor(1000, random_state=0).fit(
        x, np.random.default_rng(0).random(100) ** 2
    )
    assert 1 < noise.n_estimators_ < 1000
    assert noise.estimator_errors_.max() < 0.5
    assert (
        qe.AdaBoostClassifier().fit(x, [0, 1] * 50).predict_proba(x).tolist() == [[0.5, 0.5]] * 100
    )


@every_model
@given(data=st.data(), n_rows=st.integers(1, 40))
def test_degenerate_rows_give_finite_forecasts(model, data, n_rows):
    x = data.draw(
        arrays(
            float, (n_rows, 2), elements=st.sampled_from([np.nan, 0.0, -0.0, 1e-45, 1, 3e38, -3e38])
        )
    )
    y = data.draw(arrays(float, n_rows, elements=st.sampled_from([0, 1e-300, -1, 0.1, 1e100])))
    weight = data.draw(
        arrays(float, n_rows, elements=st.sampled_from([0, 5e-324, 1e-200, 1, 1e300]))
    )
    weight[0] = weight[0] or 1
    fitted = fit(model, x, y, weight)
    assert np.isfinite(forecast(fitted, x)).all()
    assert np.isfinite(fitted.feature_importances_).all()
    assert fitted.trees_.is_sound(2)


def test_a_tree_thousands_of_levels_deep():
    x, y = np.arange(6000.0)[:, None], np.arange(6000.0) % 2
    model = qe.RandomForestRegressor(1, bootstrap=False).fit(x, y)
    np.testing.assert_array_equal(model.predict(x), y)
    assert model.top_levels(10**6)[-1]["depth"] > 3000


@every_model
def test_bad_input_is_refused(model):
    for x, weight in (
        (X[:0], None),
        (X + np.inf, None),
        (X * 1e300, None),
        (X, -WEIGHT),
        (X, 0 * WEIGHT),
        (X, [1]),
    ):
        with pytest.raises(ValueError):
            fit(model, x, Y[: len(x)], weight)
    fitted = fit(model)
    for x, sizes in (
        (X[:, :4], [1]),
        (X[:0], [1]),
        (X + np.inf, [1]),
        (X, [0]),
        (X, []),
        (X, [1.5]),
    ):
        with pytest.raises(ValueError):
            fitted.staged_curve(x, sizes)


def test_a_failed_refit_leaves_no_old_trees():
    model = qe.RandomForestRegressor(2).fit(X, Y)
    with pytest.raises(ValueError, match="Rescale"):
        model.fit(X[:, :1], Y * 1e200)
    with pytest.raises(NotFittedError):
        model.predict(X[:, :1])


def test_diverging_gradient_boosting_is_refused():
    with pytest.raises(ValueError, match="learning_rate=1000"):
        qe.GradientBoostingRegressor(learning_rate=1000).fit(X, Y)


def _write(field, value):
    return lambda trees: trees.nodes[field].__setitem__(0, value) or trees


DAMAGE = {
    "a child far away": _write("left", 2**30),
    "a child that is its parent": _write("left", 0),
    "a feature past the last": _write("feature", 10**6),
    "a negative feature": _write("feature", -(10**6)),
    "roots far away": lambda trees: replace(trees, offsets=trees.offsets * 10**7),
    "roots before the start": lambda trees: replace(trees, offsets=trees.offsets - 10**9),
    "too few values": lambda trees: replace(trees, values=trees.values[:1]),
    "too few nodes": lambda trees: replace(trees, nodes=trees.nodes[:1], values=trees.values[:1]),
    "nodes of another type": lambda trees: replace(trees, nodes=trees.nodes["left"].copy()),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))
@pytest.mark.parametrize(
    "kind", [qe.RandomForestRegressor, qe.AdaBoostRegressor, qe.GradientBoostingRegressor]
)
def test_damaged_trees_raise_and_do_not_crash(kind, damage):
    model = fit(kind(3, random_state=0))
    model.predict(X)
    model.trees_ = model.grown_ = damage(model.trees_)
    for damaged in (model, pickle.loads(pickle.dumps(model))):
        for use in (damaged.predict, partial(damaged.shrinkage_curve, strengths=[1, 2])):
            with pytest.raises(ValueError, match="damaged"):
                use(X)
