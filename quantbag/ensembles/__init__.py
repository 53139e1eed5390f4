"""scikit-learn estimators on a compiled, exact tree core. Nothing here knows of finance."""

from quantbag.ensembles.arrays import from_arrays, to_arrays
from quantbag.ensembles.boosting import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingRegressor
from quantbag.ensembles.forests import (
    BaggedTreesClassifier,
    BaggedTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggedTreesClassifier",
    "BaggedTreesRegressor",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "from_arrays",
    "to_arrays",
]
