"""The rarer relatives of bagging as a study's models: what each is made of, with settings for noisy
returns.
"""

from typing import Any

from quantbag.forecast import lazy
from quantbag.forecast.lazy import Maker

Makers = tuple[Maker | None, Maker | None]


def _relative(name: str, *members: Maker, **settings: Any) -> Maker:
    return lazy.maker(f"ensembles.relatives:{name}", *members, **settings)


def _bagged(member: Maker, n_estimators: int) -> Makers:
    return lazy.maker("ensembles:BaggingRegressor", member, n_estimators=n_estimators), None


def relative_models(leaf: float) -> dict[str, Makers]:
    """By name, the makers of the regressor and of the classifier.

    ``leaf`` is the least share of the rows in a leaf.
    """

    def of_trees(name: str, **settings: Any) -> Maker:
        classifies = name.endswith("Classifier")
        return _relative(name, lambda: lazy.one_tree(classifies, min_samples_leaf=leaf), **settings)

    def both(family: str, **settings: Any) -> Makers:
        regressor = of_trees(f"{family}Regressor", **settings)
        return regressor, of_trees(f"{family}Classifier", **settings)

    return {
        "three_learners": (None, of_trees("ThreeLearnerClassifier")),
        "arcing": (None, of_trees("ArcingClassifier")),
        "random_splits": (
            _relative("RandomSplitRegressor", n_estimators=50, min_samples_leaf=leaf),
            _relative("RandomSplitClassifier", n_estimators=50, min_samples_leaf=leaf),
        ),
        "convex": both("Convex", n_estimators=50),
        "flipping": (None, of_trees("FlippingClassifier", n_estimators=50)),
        "double_bagging": both("DoubleBagging", resampling="stationary"),
        "embeddings": both("Embedding"),
        "subsets": _bagged(_relative("ForwardSelectionRegressor"), 50),
        "mars": _bagged(_relative("MarsRegressor", max_terms=7, n_knots=9), 25),
        "survival": (_relative("SurvivalTreesRegressor", min_samples_leaf=leaf), None),
        "functional": (None, of_trees("FunctionalClassifier", cumulative=True, voting="soft")),
    }
