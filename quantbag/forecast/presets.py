"""The built-in models, by name. Their settings suit noisy returns; the estimator classes keep scikit-learn's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from quantbag import ensembles as e

LEAF = 0.1
"""The least share of the rows in a leaf. Smaller leaves fit the noise, and forecast worse than the mean."""


class Preset(NamedTuple):
    regressor: Callable[[], Any] | None
    classifier: Callable[[], Any] | None = None
    own_size: bool = False
    """It keeps its own number of members, whatever the study's."""
    fits_size: bool = False


PRESETS = {
    "bagging": Preset(partial(e.BaggedTreesRegressor, min_samples_leaf=LEAF)),
    "forest": Preset(partial(e.RandomForestRegressor, min_samples_leaf=LEAF, max_features=1 / 3)),
    "adaboost": Preset(partial(e.AdaBoostRegressor, max_depth=3, learning_rate=0.01)),
}
COMBINATIONS = ("average", "vote", "stack")
