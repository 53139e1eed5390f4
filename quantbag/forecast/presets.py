"""The built-in models, by name. Their settings suit noisy returns; the estimator classes keep scikit-learn's.

Learners that are not trees are imported only when asked for, since that takes longer than a small study.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from quantbag import ensembles

LEAF = 0.1
"""The least share of the rows in a leaf. Smaller leaves fit the noise, and forecast worse than the mean."""
Maker = Callable[[], Any]


class Preset(NamedTuple):
    regressor: Maker | None
    classifier: Maker | None = None
    own_size: bool = False
    """It keeps its own number of members, whatever the study's."""
    fits_size: bool = False


def _new(path: str, *arguments: Any, **settings: Any) -> Maker:
    """A maker of the class at ``path``; each of ``arguments`` is a maker too."""
    return lambda: resolve_name(path)(*(make() for make in arguments), **settings)


def _trees(own_size: bool = False, **settings: Any) -> Preset:
    regressor = partial(ensembles.BaggedTreesRegressor, min_samples_leaf=LEAF, **settings)
    return Preset(regressor, partial(ensembles.BaggedTreesClassifier, min_samples_leaf=LEAF, **settings), own_size)


def _scaled(model: Maker) -> Maker:
    scaler = _new("sklearn.preprocessing:StandardScaler")
    return lambda: resolve_name("sklearn.pipeline:Pipeline")([("scale", scaler()), ("model", model())])


def _bag(regressor: Maker, classifier: Maker | None = None, **settings: Any) -> Preset:
    return Preset(
        _new("quantbag.ensembles.bagging:BaggingRegressor", regressor, **settings),
        classifier and _new("quantbag.ensembles.bagging:BaggingClassifier", classifier, **settings),
        own_size=True,
    )


def _bagged_learner(name: str, n_estimators: int, resampling: str = "iid") -> Preset:
    return _bag(_new(f"quantbag.ensembles.learners:{name}"), n_estimators=n_estimators, resampling=resampling)


_LINEAR = _new("sklearn.linear_model:LinearRegression"), _scaled(_new("sklearn.linear_model:LogisticRegression"))
_NEIGHBOURS = (
    _scaled(_new("sklearn.neighbors:KNeighborsRegressor", n_neighbors=50, algorithm="kd_tree")),
    _scaled(_new("sklearn.neighbors:KNeighborsClassifier", n_neighbors=50, algorithm="kd_tree")),
)

PRESETS = {
    "bagging": _trees(),
    "forest": Preset(
        partial(ensembles.RandomForestRegressor, min_samples_leaf=LEAF, max_features=1 / 3),
        partial(ensembles.RandomForestClassifier, min_samples_leaf=LEAF, max_features=1 / 3),
    ),
    "adaboost": Preset(
        partial(ensembles.AdaBoostRegressor, max_depth=3, learning_rate=0.01),
        partial(ensembles.AdaBoostClassifier, learning_rate=0.01),
    ),
    "gradient_boosting": Preset(
        partial(ensembles.GradientBoostingRegressor, min_samples_leaf=LEAF, learning_rate=0.01, subsample=0.5)
    ),
    "block_bagging": _trees(resampling="moving_block"),
    "stationary_bagging": _trees(resampling="stationary"),
    "subagging": _trees(bootstrap=False, max_samples=0.5),
    "iterated_bagging": Preset(
        _new("quantbag.ensembles.iterated:IteratedBaggingRegressor", min_samples_leaf=LEAF, resampling="stationary")
    ),
    "smearing": Preset(_trees(bootstrap=False, output_noise=1.0).regressor),
    "bagged": _bag(*_LINEAR, n_estimators=25),
    "neighbours": _bag(*_NEIGHBOURS, n_estimators=25, max_features=0.5),
    "network": _bagged_learner("NetworkRegressor", 10),
    "loess": _bagged_learner("LoessRegressor", 25),
    "pretest": _bagged_learner("PretestRegressor", 100, "stationary"),
    "quantile": _bagged_learner("LinearQuantileRegressor", 50, "stationary"),
    "binary": Preset(None, _bagged_learner("BinaryQuantileRegressor", 50, "stationary").regressor, True, True),
    "tree": _trees(own_size=True, bootstrap=False, n_estimators=1),
    "linear": Preset(*_LINEAR, own_size=True),
}
COMBINATIONS = ("average", "vote", "stack")
