"""scikit-learn estimators on a compiled tree core. Nothing here knows of finance.

Names load on first use, since each estimator needs other parts of scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_HOMES = {
    "arrays": ("from_arrays", "to_arrays"),
    "bagging": ("BaggingClassifier", "BaggingRegressor"),
    "binning": ("Binned", "bin_rows"),
    "boosting": ("AdaBoostClassifier", "AdaBoostRegressor", "GradientBoostingRegressor"),
    "convert": ("to_sklearn",),
    "forests": (
        "BaggedTreesClassifier",
        "BaggedTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ),
    "iterated": ("IteratedBaggingRegressor",),
    "learners": (
        "BinaryQuantileRegressor",
        "LinearQuantileRegressor",
        "LoessRegressor",
        "NetworkRegressor",
        "PretestRegressor",
    ),
}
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


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
