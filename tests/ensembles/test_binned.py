"""The binned kernel grows scikit-learn's trees on the bins' numbers, whatever way it
takes to them.
"""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from quantbag import ensembles as qe
from quantbag.ensembles import base, binning, growing, trees
from quantbag.ensembles.resampling import member_seeds, plan_sampling, row_counts
from tests.ensembles.test_exact import LIMITS, SEEDS, awkward_rows, oracle_rows


def wide_rows(seed, n_rows, missing=0.15, rows=oracle_rows):
    """More features than are summed at once."""
    X, y, weight = rows(seed, n_rows, missing)
    return np.hstack([X, np.random.default_rng(seed + 1).normal(size=(n_rows, 6))]), y, weight


def bin_numbers(X, max_bins):
    """Each value's bin, by NumPy's search."""
    columns = X.astype(np.float32).T
    found = [
        edges.searchsorted(column)
        for edges, column in zip(qe.bin_rows(X, max_bins).edges, columns, strict=True)
    ]
    return np.where(np.isnan(X), np.nan, np.transpose(found))


X, Y, WEIGHT = wide_rows(0, 3000, rows=awkward_rows)
ORACLE_X = wide_rows(0, 3000)[0]
MODELS = [
    qe.RandomForestRegressor(3, max_features=4, oob_score=True, min_samples_leaf=3),
    qe.RandomForestRegressor(1, max_features=1, output_noise=0.5, max_depth=9),
    qe.BaggedTreesClassifier(1, max_features=9, resampling="stationary", shrinkage=10),
    qe.IteratedBaggingRegressor(8, max_depth=2, max_stages=2),
    qe.GradientBoostingRegressor(4, subsample=0.7, loss="huber"),
    qe.AdaBoostRegressor(4),
    qe.AdaBoostClassifier(4, max_depth=2),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def fit(model, x=X, weight=None, **options):
    y = np.digitize(Y, [-1, 1]) if is_classifier(model) else Y
    return (
        clone(model).set_params(**{"max_bins": 40, "random_state": 0} | options).fit(x, y, weight)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "max_bins"), [(40, 255), (700, 255), (2500, 30)])
@given(seed=SEEDS, limits=LIMITS, missing=st.sampled_from([0, 0.3]))
def test_a_regression_tree_is_scikit_learns_on_the_bins(seed, limits, missing, n_rows, max_bins):
    x, y, weight = wide_rows(seed, n_rows, missing)
    ours = qe.RandomForestRegressor(1, bootstrap=False, max_bins=max_bins, **limits).fit(
        x, y, weight
    )
    numbers = bin_numbers(x, max_bins)
    theirs = tree.DecisionTreeRegressor(**limits).fit(numbers, y, weight)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(numbers), atol=1e-5)
    assert len(ours.trees_.nodes) == theirs.tree_.node_count


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
@given(seed=SEEDS)
def test_a_gini_tree_is_scikit_learns_on_the_bins(seed, n_classes):
    x, y, weight = wide_rows(seed, 3500)
    labels, numbers = np.digitize(y, [0, 1][: n_classes - 1]), bin_numbers(x, 20)
    limits = {"min_samples_leaf": 60, "max_features": None, "min_impurity_decrease": 1e-4}
    ours = qe.RandomForestClassifier(1, bootstrap=False, max_bins=20, **limits).fit(
        x, labels, weight
    )
    theirs = tree.DecisionTreeClassifier(**limits).fit(numbers, labels, weight)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(numbers), atol=1e-6)
    assert 0 <= ours.trees_.values.min() <= ours.trees_.values.max() <= 1


def test_a_member_is_scikit_learns_tree_on_its_sample():
    forest = qe.BaggedTreesRegressor(3, min_samples_leaf=40, max_bins=50, random_state=0).fit(
        ORACLE_X, Y
    )
    numbers = bin_numbers(ORACLE_X, 50)
    counts = [row_counts(plan_sampling(len(Y)), each) for each in member_seeds(0, 3)]
    twins = [
        tree.DecisionTreeRegressor(min_samples_leaf=40).fit(numbers, Y, each) for each in counts
    ]
    np.testing.assert_allclose(
        forest.member_predictions(ORACLE_X), [t.predict(numbers) for t in twins], atol=1e-6
    )
    importances = np.mean([twin.feature_importances_ for twin in twins], axis=0)
    np.testing.assert_allclose(forest.feature_importances_, importances, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_gradient_boosting_is_scikit_learns_on_the_bins(loss):
    x, options = np.nan_to_num(X), {"n_estimators": 10, "loss": loss, "min_samples_leaf": 30}
    theirs = ensemble.GradientBoostingRegressor(**options).fit(bin_numbers(x, 60), Y, WEIGHT)
    ours = qe.GradientBoostingRegressor(max_bins=60, **options).fit(x, Y, WEIGHT)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(bin_numbers(x, 60)), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS[-3:], ids=lambda model: type(model).__name__)
def test_with_a_bin_for_each_value_boosting_is_exact_missing_values_and_all(model):
    binned, exact = (
        fit(model, X.round(), WEIGHT, max_bins=n, min_samples_leaf=50) for n in (255, None)
    )
    np.testing.assert_allclose(
        binned.staged_curve(X.round(), [1, 4]), exact.staged_curve(X.round(), [1, 4]), atol=1e-6
    )


@every_model
@pytest.mark.parametrize(
    "settings",
    [
        {"_KEEP_FROM": 10**9},
        {"_KEEP_FROM": 1, "_COLUMN_BYTES": 0},
        {"_KEEP_FROM": 64, "_SHARE_FROM": 2000, "_EFFORT_PER_CALL": 10_000},
    ],
    ids=["no subtraction", "always subtraction, no columns", "threads in a node"],
)
def test_the_way_to_a_tree_changes_no_bit(model, settings, monkeypatch):
    usual = fit(model, weight=WEIGHT)
    expected = qe.to_arrays(usual), usual.staged_curve(X, [1, 3])
    for name, value in settings.items():
        monkeypatch.setattr(growing, name, value)
    monkeypatch.setattr(base, "_COPIED_CELLS", 0)
    monkeypatch.setattr(binning, "_CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(trees, "_BLOCK_ROWS", 999)
    other = fit(model, weight=WEIGHT, n_jobs=3)
    np.testing.assert_equal((qe.to_arrays(other), other.staged_curve(X, [1, 3])), expected)


@every_model
def test_binned_rows_stand_for_the_floats(model, tmp_path):
    rows, expected = qe.bin_rows(X, 40), fit(model)
    np.save(tmp_path / "codes.npy", rows.codes)
    for same in (
        pickle.loads(pickle.dumps(rows)),
        qe.Binned(np.load(tmp_path / "codes.npy", "r"), rows.edges),
    ):
        np.testing.assert_equal(qe.to_arrays(fit(model, same)), qe.to_arrays(expected))
    later = 2 * wide_rows(1, 500)[0]
    np.testing.assert_array_equal(
        expected.predict(qe.bin_rows(later, like=rows)), expected.predict(later)
    )
    with pytest.raises(ValueError, match="bins that this model was fitted on"):
        expected.predict(qe.bin_rows(later))


def test_later_rows_change_no_earlier_fit():
    model, first = (
        qe.RandomForestRegressor(3, min_samples_leaf=20, random_state=0),
        qe.bin_rows(X[:1000]),
    )
    changed = np.vstack([X[:2000], 100 * X[2000:]])
    one, other = (
        qe.to_arrays(model.fit(qe.bin_rows(x, like=first)[500:2000], Y[500:2000]))
        for x in (X, changed)
    )
    np.testing.assert_equal(one, other)


@given(
    x=arrays(
        np.float32,
        (60, 2),
        elements=st.floats(width=32, allow_infinity=False) | st.sampled_from([0, 1, np.nan]),
    ),
    max_bins=st.sampled_from([2, 3, 7, 255]),
)
def test_a_bin_is_the_number_of_edges_below(x, max_bins):
    rows = qe.bin_rows(x, max_bins)
    np.testing.assert_array_equal(rows.codes, np.nan_to_num(bin_numbers(x, max_bins), nan=255))
    for column, codes in zip(x.T, rows.codes.T, strict=True):
        n_values, n_bins = len(np.unique(column[codes < 255])), len(np.unique(codes[codes < 255]))
        assert n_bins == n_values if n_values <= max_bins else 2 <= n_bins <= max_bins


def test_bins_are_even_across_a_panel_and_a_common_value_has_its_own(monkeypatch):
    monkeypatch.setattr(binning, "_EDGE_ROWS", 2000)
    noise = np.random.default_rng(0).normal(size=40_000)
    x = np.column_stack(
        [np.arange(40_000) % 20 + noise, np.where(abs(noise) < 1, 0, noise)]
    )  # 20 tickers; mostly 0
    codes = qe.bin_rows(x, 10).codes
    np.testing.assert_allclose(np.bincount(codes[:, 0]), 4000, rtol=0.1)
    assert not np.isin(codes[x[:, 1] != 0, 1], codes[x[:, 1] == 0, 1]).any()


def test_a_large_offset_or_an_outlier_in_the_target_costs_no_accuracy():
    model = qe.RandomForestRegressor(1, bootstrap=False, min_samples_leaf=50, max_bins=255)
    np.testing.assert_allclose(
        model.fit(X, Y + 1e8).predict(X) - 1e8, model.fit(X, Y).predict(X), atol=1e-5
    )
    y, numbers = np.r_[1e6, Y[1:]], bin_numbers(ORACLE_X, 255)
    theirs = tree.DecisionTreeRegressor(min_samples_leaf=50).fit(numbers, y).predict(numbers)
    np.testing.assert_allclose(
        model.fit(ORACLE_X, y).predict(ORACLE_X), theirs, rtol=1e-6, atol=1e-5
    )


def test_large_features_are_never_copied_whole(monkeypatch):
    monkeypatch.setattr(binning, "_CELLS_AT_ONCE", 2**17)
    monkeypatch.setattr(growing, "_COLUMN_BYTES", 0)
    x = np.random.default_rng(0).random((60_000, 100), np.float32)
    model = qe.RandomForestRegressor(1, max_depth=2, max_features=10, max_bins=255, oob_score=True)
    model.fit(x[:99], x[:99, 0])  # compile
    for job, most in ((lambda: model.fit(x, x[:, 0]), 1.0), (lambda: model.predict(x), 0.4)):
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most * x.nbytes
    np.testing.assert_array_equal(model.predict(x)[-50:], model.predict(x[-50:]))
    x[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(x)


def test_bad_bins_are_refused():
    rows, model = qe.bin_rows(pd.DataFrame(X)), MODELS[0]
    for message, attempt in {
        "max_bins": lambda: fit(model, max_bins=256),
        "from 2 to 255": lambda: qe.bin_rows(X, 1),
        "infinity": lambda: qe.bin_rows(X * 1e300, like=rows),
        "3 features": lambda: qe.bin_rows(X[:, :3], like=rows),
        "255 bins": lambda: fit(model, rows),
        "inconsistent": lambda: fit(model, rows[1:], max_bins=None),
        "selected whole": lambda: rows[:, :2],
        "uint8": lambda: qe.Binned(X, rows.edges),
        "edges must": lambda: qe.Binned(rows.codes, -rows.edges),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()
