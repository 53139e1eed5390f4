"""Our tree ensembles as scikit-learn's own, for shap, ``plot_tree`` and exporters.

Each scikit-learn estimator is first fitted on a few made-up rows, and then given our trees. So it
has whatever private attributes its release needs.
"""

import copy
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED
from sklearn.utils.validation import check_is_fitted

from quantbag.ensembles.base import TreeClassifier, TreeEnsemble
from quantbag.ensembles.boosting import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingRegressor,
)
from quantbag.ensembles.core.grow import LEAF


def to_sklearn(fitted: Any) -> Any:
    """A scikit-learn ensemble of the same trees, which makes the same predictions.

    Parameters
    ----------
    fitted
        A fitted forest, bagged trees, iterated bagging, AdaBoost or gradient boosting of this
        package.

    Returns
    -------
    A fitted ``RandomForest``, ``AdaBoost`` or ``GradientBoosting`` estimator. A node's impurity is
    the part that the splits beneath it remove, so it is 0 at a leaf. scikit-learn's boosters take
    no missing values, and its AdaBoost has no ``log_odds``.

    Examples
    --------
    >>> from quantbag.ensembles import RandomForestRegressor, to_sklearn
    >>> forest = RandomForestRegressor(3, bootstrap=False).fit([[0.0], [1.0]], [2.0, 4.0])
    >>> to_sklearn(forest).predict([[0.9]])
    array([4.])
    """
    if not isinstance(fitted, TreeEnsemble):
        raise TypeError(
            f"A {type(fitted).__name__} is not one of quantbag's tree ensembles, so it needs no "
            "conversion."
        )
    check_is_fitted(fitted)
    classifies = isinstance(fitted, TreeClassifier)
    blank_tree = _primed(
        DecisionTreeClassifier() if classifies else DecisionTreeRegressor(), fitted
    )
    trees = [_tree(fitted, member, blank_tree) for member in range(len(fitted.trees_))]
    if isinstance(fitted, GradientBoostingRegressor):
        model = _gradient_boosting(fitted, trees)
    elif isinstance(fitted, AdaBoostRegressor | AdaBoostClassifier):
        model = _adaboost(fitted, trees)
    else:
        forest = ensemble.RandomForestClassifier if classifies else ensemble.RandomForestRegressor
        model = _primed(forest(n_estimators=1), fitted)
        model.estimators_ = trees
    model.set_params(n_estimators=len(trees))
    for name in ("feature_names_in_", "classes_"):
        if hasattr(fitted, name):
            setattr(model, name, getattr(fitted, name))
    return model


def _primed(estimator: Any, like: Any) -> Any:
    """Fit ``estimator`` on made-up rows with the features and classes of ``like``."""
    target = np.arange(like.n_classes_ if is_classifier(estimator) else 2).repeat(3)
    features = np.tile(target[:, None], like.n_features_in_)
    return estimator.set_params(random_state=0).fit(features, target)


def _gradient_boosting(fitted: GradientBoostingRegressor, trees: list[Any]) -> Any:
    # Our leaves already hold the learning rate.
    model = _primed(ensemble.GradientBoostingRegressor(n_estimators=1, learning_rate=1.0), fitted)
    model.estimators_ = np.array(trees)[:, None]
    model.n_estimators_ = len(trees)
    model.init_ = DummyRegressor().fit(np.zeros((1, fitted.n_features_in_)), [fitted.baseline_])
    del model.train_score_  # It is of the made-up rows.
    return model


def _adaboost(fitted: AdaBoostRegressor | AdaBoostClassifier, trees: list[Any]) -> Any:
    if isinstance(fitted, AdaBoostClassifier):
        model = _primed(ensemble.AdaBoostClassifier(n_estimators=1), fitted)
        for tree in trees:
            tree.classes_ = fitted.classes_
    else:
        model = _primed(ensemble.AdaBoostRegressor(n_estimators=1), fitted)
    model.estimators_ = trees
    model.estimator_weights_ = fitted.estimator_weights_
    model.estimator_errors_ = fitted.estimator_errors_
    return model


def _tree(fitted: TreeEnsemble, member: int, blank: Any) -> Any:
    """One of our trees, in a copy of the scikit-learn tree ``blank``."""
    span = slice(*fitted.trees_.offsets[member : member + 2])
    ours = fitted.trees_.nodes[span]
    # Iterated bagging sums its stages, where a forest takes the mean of all its trees.
    values = fitted.trees_.values[span] * getattr(fitted, "n_stages_", 1)
    if isinstance(fitted, TreeClassifier) and values.shape[1] == 1:
        values = np.hstack([1 - values, values])[:, : fitted.n_classes_]

    is_split = ours["feature"] != LEAF
    weight = ours["share"].astype(float)
    impurity_removed = np.zeros(len(ours))
    height = np.zeros(len(ours), int)
    for node in np.flatnonzero(is_split)[::-1]:  # Children come after their parent.
        children = slice(ours["left"][node], ours["left"][node] + 2)
        weight[node] = weight[children].sum()
        height[node] = 1 + height[children].max()
        centre = weight[children] @ values[children] / weight[node]
        squared_distance = ((values[children] - centre) ** 2).sum(axis=1)
        removed_here = weight[children] @ squared_distance
        impurity_removed[node] = impurity_removed[children].sum() + removed_here

    nodes = np.zeros(len(ours), NODE_DTYPE)
    nodes["left_child"] = np.where(is_split, ours["left"], TREE_LEAF)
    nodes["right_child"] = np.where(is_split, ours["left"] + 1, TREE_LEAF)
    for name in ("feature", "threshold"):
        nodes[name] = np.where(is_split, ours[name], TREE_UNDEFINED)
    nodes["missing_go_to_left"] = ours["missing_left"] & is_split
    nodes["impurity"] = impurity_removed / weight
    nodes["weighted_n_node_samples"] = weight * fitted.n_samples_fit_
    nodes["n_node_samples"] = np.round(nodes["weighted_n_node_samples"])
    state = {
        "max_depth": int(height[0]),
        "node_count": len(nodes),
        "nodes": nodes,
        "values": np.ascontiguousarray(values[:, None]),
    }
    tree_class, arguments, blank_state = blank.tree_.__reduce__()
    tree = copy.copy(blank)
    tree.tree_ = tree_class(*arguments)
    tree.tree_.__setstate__(blank_state | state)
    return tree
