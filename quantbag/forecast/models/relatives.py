"""The rarer relatives of bagging as a study's models: what each is made of, with settings for noisy
returns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from quantbag.ensembles import BaggingRegressor, relatives
from quantbag.ensembles.relatives.base import one_tree

Makers = tuple[Callable[[], Any] | None, Callable[[], Any] | None]


def relative_models(leaf: float) -> dict[str, Makers]:
    """By name, the makers of the regressor and of the classifier.

    ``leaf`` is the least share of the rows in a leaf.
    """

    def of_trees(regressor: Any, classifier: Any, **settings: Any) -> Makers:
        return (
            regressor and (lambda: regressor(one_tree(False, min_samples_leaf=leaf), **settings)),
            lambda: classifier(one_tree(True, min_samples_leaf=leaf), **settings),
        )

    return {
        "three_learners": of_trees(None, relatives.ThreeLearnerClassifier),
        "arcing": of_trees(None, relatives.ArcingClassifier),
        "random_splits": (
            partial(relatives.RandomSplitRegressor, 50, min_samples_leaf=leaf),
            partial(relatives.RandomSplitClassifier, 50, min_samples_leaf=leaf),
        ),
        "convex": of_trees(relatives.ConvexRegressor, relatives.ConvexClassifier, n_estimators=50),
        "flipping": of_trees(None, relatives.FlippingClassifier, n_estimators=50),
        "double_bagging": of_trees(
            relatives.DoubleBaggingRegressor,
            relatives.DoubleBaggingClassifier,
            resampling="stationary",
        ),
        "embeddings": of_trees(relatives.EmbeddingRegressor, relatives.EmbeddingClassifier),
        "subsets": (lambda: BaggingRegressor(relatives.ForwardSelectionRegressor(), 50), None),
        "mars": (
            lambda: BaggingRegressor(relatives.MarsRegressor(max_terms=7, n_knots=9), 25),
            None,
        ),
        "survival": (partial(relatives.SurvivalTreesRegressor, min_samples_leaf=leaf), None),
        "functional": of_trees(
            None, relatives.FunctionalClassifier, cumulative=True, voting="soft"
        ),
    }
