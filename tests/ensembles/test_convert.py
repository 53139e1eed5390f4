import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1
from sklearn.tree import plot_tree

from quantbag import ensembles

X, Y = make_friedman1(150, random_state=0)
FORESTS = [
    "RandomForestRegressor",
    "BaggedTreesRegressor",
    "IteratedBaggingRegressor",
    "RandomForestClassifier",
]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", [*FORESTS, "AdaBoostRegressor", "AdaBoostClassifier", "GradientBoostingRegressor"]
)
def test_a_converted_ensemble_is_scikit_learns_and_predicts_the_same(name, classes):
    ours, x = getattr(ensembles, name)(12, random_state=0), X.copy()
    if name in FORESTS:
        x[::7, 3] = np.nan
    ours.fit(x, np.array(list("abc"))[(Y // 7).astype(int) % classes] if is_classifier(ours) else Y)
    theirs, way = ensembles.to_sklearn(ours), "predict_proba" if is_classifier(ours) else "predict"
    assert type(theirs).__module__.startswith("sklearn.ensemble")
    np.testing.assert_allclose(
        getattr(theirs, way)(x * 1.03), getattr(ours, way)(x * 1.03), atol=1e-12
    )


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_shap_and_plot_tree_read_it(name):
    ours = getattr(ensembles, name)(8, max_depth=4, random_state=0).fit(X, Y)
    theirs = ensembles.to_sklearn(ours)
    explainer = shap.TreeExplainer(theirs)
    np.testing.assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, ours.predict(X)
    )
    np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-5)
    assert (
        "samples = 150"
        in plot_tree(np.ravel(theirs.estimators_)[0], ax=plt.subplots()[1])[0].get_text()
    )
    plt.close()
