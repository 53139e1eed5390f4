"""The built-in models, by name.

Their settings suit noisy returns; the estimator classes keep scikit-learn's.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from quantbag.forecast import lazy
from quantbag.forecast.lazy import Maker
from quantbag.forecast.models import shapes
from quantbag.forecast.models.relatives import relative_models
from quantbag.forecast.models.shapes import SHARE, SMALL_SHARE, Shape

LEAF = 0.1
"""The least share of the rows in a leaf of a tree that is not shrunk.

Smaller leaves fit the noise.
"""
SHRUNK = {"min_samples_leaf": 10, SHARE: "auto", "shrinkage": "auto"}
DEEP = SHRUNK | {"max_depth": 6}
LEAF_SIZES = ("min_samples_leaf", SHARE)


class Preset(NamedTuple):
    regressor: Maker | None
    classifier: Maker | None = None
    own_size: bool = False
    """It keeps its own number of members, whatever the study's."""
    fits_outcome: bool = False
    """It learns from the real-valued outcome even though it forecasts a direction."""
    shrunk: Mapping[str, Any] = {}
    """Its settings, unless a user gives one of ``sized_by``."""
    sized_by: tuple[str, ...] = LEAF_SIZES
    shapes: tuple[Shape, ...] = ()
    """Those that it chooses among, unless a user gives a depth or a leaf size."""
    needs_duration: bool = False
    """It learns the time until an event, and no other label."""
    is_quick: bool = False
    """It is fitted about as fast as our compiled trees, so a report may fit it again."""

    def tree_settings(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The settings of its trees, for what a user's ``params`` leave unsaid."""
        if any(name in params for name in self.sized_by):
            return {}
        settings = dict(self.shrunk)
        if params.get("shrinkage", "auto") != "auto":
            return settings | {SHARE: SMALL_SHARE} if SHARE in settings else settings
        return settings | {"max_depth": "auto"} if self.shapes else settings


def _ours(name: str, *members: Maker, **settings: Any) -> Maker:
    return lazy.maker(f"ensembles:{name}", *members, **settings)


def _trees(own_size: bool = False, **settings: Any) -> Preset:
    regressor = _ours("BaggedTreesRegressor", min_samples_leaf=LEAF, **settings)
    classifier = _ours("BaggedTreesClassifier", min_samples_leaf=LEAF, **settings)
    return Preset(regressor, classifier, own_size, shrunk=DEEP, shapes=shapes.OF_BAGGING)


def _scaled(model: Maker) -> Maker:
    return lambda: lazy.Pipeline([("scale", lazy.StandardScaler()), ("model", model())])


def _bag(regressor: Maker, classifier: Maker | None = None, **settings: Any) -> Preset:
    return Preset(
        _ours("BaggingRegressor", regressor, **settings),
        classifier and _ours("BaggingClassifier", classifier, **settings),
        own_size=True,
    )


_LINEAR = (lambda: lazy.LinearRegression(), _scaled(lambda: lazy.LogisticRegression()))
_NEIGHBOURS = (
    _scaled(lambda: lazy.KNeighborsRegressor(n_neighbors=50, algorithm="kd_tree")),
    _scaled(lambda: lazy.KNeighborsClassifier(n_neighbors=50, algorithm="kd_tree")),
)

PRESETS = {
    "bagging": _trees(),
    "forest": Preset(
        _ours("RandomForestRegressor", min_samples_leaf=LEAF, max_features=1 / 3),
        _ours("RandomForestClassifier", min_samples_leaf=LEAF, max_features=1 / 3),
        shrunk=DEEP,
        shapes=shapes.OF_A_FOREST,
    ),
    "adaboost": Preset(
        _ours("AdaBoostRegressor", max_depth=3, learning_rate=0.01),
        _ours("AdaBoostClassifier", learning_rate=0.01, log_odds=True),
        shrunk={"shrinkage": "auto"},
        sized_by=(*LEAF_SIZES, "max_depth"),
        shapes=shapes.OF_ADABOOST,
    ),
    "gradient_boosting": Preset(
        _ours(
            "GradientBoostingRegressor",
            min_samples_leaf=LEAF,
            learning_rate=0.01,
            subsample=0.5,
        ),
        shrunk=SHRUNK,
        shapes=shapes.OF_GRADIENT_BOOSTING,
    ),
    "block_bagging": _trees(resampling="moving_block"),
    "stationary_bagging": _trees(resampling="stationary"),
    "subagging": _trees(bootstrap=False, max_samples=0.5),
    "iterated_bagging": Preset(
        _ours("IteratedBaggingRegressor", min_samples_leaf=LEAF, resampling="stationary")
    ),
    "smearing": _trees(bootstrap=False, output_noise=1.0)._replace(classifier=None),
    "bagged": _bag(*_LINEAR, n_estimators=25),
    "neighbours": _bag(*_NEIGHBOURS, n_estimators=25, max_features=0.5),
    "network": _bag(_ours("NetworkRegressor"), n_estimators=10),
    "loess": _bag(_ours("LoessRegressor"), n_estimators=25),
    "pretest": _bag(_ours("PretestRegressor"), n_estimators=100, resampling="stationary"),
    "quantile": _bag(_ours("LinearQuantileRegressor"), n_estimators=50, resampling="stationary"),
    "binary": Preset(
        None,
        _bag(_ours("BinaryQuantileRegressor"), n_estimators=50, resampling="stationary").regressor,
        own_size=True,
        fits_outcome=True,
    ),
    "tree": _trees(own_size=True, bootstrap=False, n_estimators=1),
    "linear": Preset(*_LINEAR, own_size=True, is_quick=True),
    **{name: Preset(*makers, own_size=True) for name, makers in relative_models(LEAF).items()},
}
PRESETS["survival"] = PRESETS["survival"]._replace(needs_duration=True)
