"""scikit-learn estimators on a compiled, exact tree core. Nothing here knows of finance."""

from quantbag.ensembles.arrays import from_arrays, to_arrays
from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor
from quantbag.ensembles.boosting import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingRegressor
from quantbag.ensembles.convert import to_sklearn
from quantbag.ensembles.forests import (
    BaggedTreesClassifier,
    BaggedTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from quantbag.ensembles.iterated import IteratedBaggingRegressor
from quantbag.ensembles.learners import (
    BinaryQuantileRegressor,
    LinearQuantileRegressor,
    LoessRegressor,
    NetworkRegressor,
    PretestRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggedTreesClassifier",
    "BaggedTreesRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BinaryQuantileRegressor",
    "GradientBoostingRegressor",
    "IteratedBaggingRegressor",
    "LinearQuantileRegressor",
    "LoessRegressor",
    "NetworkRegressor",
    "PretestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "from_arrays",
    "to_arrays",
    "to_sklearn",
]
