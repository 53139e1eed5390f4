"""The built-in models, by name. Their settings suit noisy returns; the estimator classes keep scikit-learn's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from quantbag import ensembles as e
from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor

LEAF = {"min_samples_leaf": 0.1}
"""A leaf holds at least a tenth of the rows. Smaller leaves fit the noise, and forecast worse than the mean."""
Maker = Callable[[], Any]


class Preset(NamedTuple):
    regressor: Maker | None
    classifier: Maker | None = None
    own_size: bool = False
    """It keeps its own number of members, whatever the study's."""
    fits_size: bool = False


def _trees(own_size: bool = False, **settings: Any) -> Preset:
    kinds = (e.BaggedTreesRegressor, e.BaggedTreesClassifier)
    return Preset(*(partial(kind, **LEAF, **settings) for kind in kinds), own_size)


def _scaled(model: Any) -> Pipeline:
    return Pipeline([("scale", StandardScaler()), ("model", model)])


PRESETS = {
    "bagging": _trees(),
    "forest": Preset(
        partial(e.RandomForestRegressor, **LEAF, max_features=1 / 3),
        partial(e.RandomForestClassifier, **LEAF, max_features=1 / 3),
    ),
    "adaboost": Preset(
        partial(e.AdaBoostRegressor, max_depth=3, learning_rate=0.01), partial(e.AdaBoostClassifier, learning_rate=0.01)
    ),
    "gradient_boosting": Preset(partial(e.GradientBoostingRegressor, **LEAF, learning_rate=0.01, subsample=0.5)),
    "block_bagging": _trees(resampling="moving_block"),
    "stationary_bagging": _trees(resampling="stationary"),
    "subagging": _trees(bootstrap=False, max_samples=0.5),
    "smearing": Preset(partial(e.BaggedTreesRegressor, **LEAF, bootstrap=False, output_noise=1.0)),
    "bagged": Preset(
        lambda: BaggingRegressor(LinearRegression(), 25),
        lambda: BaggingClassifier(_scaled(LogisticRegression()), 25),
        own_size=True,
    ),
    "tree": _trees(own_size=True, bootstrap=False, n_estimators=1),
    "linear": Preset(LinearRegression, lambda: _scaled(LogisticRegression()), own_size=True),
}
COMBINATIONS = ("average", "vote", "stack")
