"""scikit-learn estimators on a compiled tree core. Nothing here knows of finance."""

from quantbag.ensembles.arrays import from_arrays, to_arrays
from quantbag.ensembles.bagging import BaggingClassifier, BaggingRegressor
from quantbag.ensembles.binning import Binned, bin_rows
from quantbag.ensembles.boosting import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingRegressor,
)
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
    "Binned",
    "GradientBoostingRegressor",
    "IteratedBaggingRegressor",
    "LinearQuantileRegressor",
    "LoessRegressor",
    "NetworkRegressor",
    "PretestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "bin_rows",
    "from_arrays",
    "to_arrays",
    "to_sklearn",
]
