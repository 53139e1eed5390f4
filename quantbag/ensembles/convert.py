"""Our tree ensembles as scikit-learn's own, for the tools that read those: shap, ``plot_tree``,
exporters.
"""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree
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
    A fitted ``RandomForest``, ``AdaBoost`` or ``GradientBoosting`` estimator. A node's impurity is the part that the
    splits beneath it remove, so it is 0 at a leaf. scikit-learn's boosters take no missing values, and its AdaBoost
    has no ``log_odds``.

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
    n_trees = len(fitted.trees_)
    classifies = isinstance(fitted, TreeClassifier)
    trees = [
        _tree(fitted, member, scale=getattr(fitted, "n_stages_", 1)) for member in range(n_trees)
    ]
    learned: dict[str, Any] = {"estimators_": trees}
    if isinstance(fitted, GradientBoostingRegressor):
        model = ensemble.GradientBoostingRegressor(
            n_estimators=n_trees, learning_rate=1.0
        )  # The leaves are shrunk.
        start = DummyRegressor().fit(np.zeros((1, fitted.n_features_in_)), [fitted.baseline_])
        learned = {
            "estimators_": np.array(trees)[:, None],
            "init_": start,
            "_loss": model._get_loss(None),
        }
        learned |= {"n_estimators_": n_trees, "n_trees_per_iteration_": 1}
    elif isinstance(fitted, AdaBoostRegressor | AdaBoostClassifier):
        model = (ensemble.AdaBoostClassifier if classifies else ensemble.AdaBoostRegressor)(
            n_estimators=n_trees
        )
        learned |= {
            name: getattr(fitted, name) for name in ("estimator_weights_", "estimator_errors_")
        }
        for tree in trees if classifies else ():
            tree.classes_ = fitted.classes_
    else:
        model = (ensemble.RandomForestClassifier if classifies else ensemble.RandomForestRegressor)(
            n_trees
        )
        learned |= {"n_outputs_": 1, "estimator_": model.estimator}
    shared = ("n_features_in_", "feature_names_in_", "classes_", "n_classes_")
    vars(model).update(
        learned | {name: getattr(fitted, name) for name in shared if hasattr(fitted, name)}
    )
    return model


def _tree(fitted: TreeEnsemble, member: int, scale: float) -> Any:
    own = slice(*fitted.trees_.offsets[member : member + 2])
    ours = fitted.trees_.nodes[own]
    values = fitted.trees_.values[own] * scale
    model = DecisionTreeRegressor()
    if isinstance(fitted, TreeClassifier):
        values = (
            np.hstack([1 - values, values])[:, : fitted.n_classes_]
            if values.shape[1] == 1
            else values
        )
        model = DecisionTreeClassifier()
        model.classes_ = np.arange(fitted.n_classes_)
        model.n_classes_ = fitted.n_classes_
    splits = ours["feature"] != LEAF
    weight = ours["share"].astype(float)
    removed = np.zeros(len(ours))
    depth = np.zeros(len(ours), int)
    for node in np.flatnonzero(splits)[::-1]:  # Children come after their parent.
        children = slice(ours["left"][node], ours["left"][node] + 2)
        weight[node], depth[node] = weight[children].sum(), 1 + depth[children].max()
        centre = weight[children] @ values[children] / weight[node]
        removed[node] = removed[children].sum() + weight[children] @ (
            (values[children] - centre) ** 2
        ).sum(axis=1)
    nodes = np.zeros(len(ours), NODE_DTYPE)
    nodes["left_child"] = np.where(splits, ours["left"], TREE_LEAF)
    nodes["right_child"] = np.where(splits, ours["left"] + 1, TREE_LEAF)
    for name in ("feature", "threshold"):
        nodes[name] = np.where(splits, ours[name], TREE_UNDEFINED)
    nodes["missing_go_to_left"] = ours["missing_left"] & splits
    nodes["impurity"] = removed / weight
    nodes["weighted_n_node_samples"] = weight * fitted.n_samples_fit_
    nodes["n_node_samples"] = np.round(nodes["weighted_n_node_samples"])
    tree = Tree(fitted.n_features_in_, np.array([values.shape[1]], np.intp), 1)
    values = np.ascontiguousarray(values[:, None])
    tree.__setstate__(
        {"max_depth": int(depth[0]), "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    model.tree_ = tree
    model.n_features_in_ = fitted.n_features_in_
    model.n_outputs_ = 1
    return model
