"""scikit-learn and our own estimators, imported on first use, as in ``lazy.clone(estimator)``.

They take as long to import as all the rest, and a study of formulas needs neither.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

Maker = Callable[[], Any]

_HOMES = {
    "sklearn.base": ("clone", "is_classifier"),
    "sklearn.dummy": ("DummyRegressor",),
    "sklearn.linear_model": ("LinearRegression", "LogisticRegression"),
    "sklearn.neighbors": ("KNeighborsClassifier", "KNeighborsRegressor"),
    "sklearn.pipeline": ("Pipeline", "make_pipeline"),
    "sklearn.preprocessing": ("FunctionTransformer", "StandardScaler"),
    "sklearn.utils": ("get_tags",),
    "sklearn.utils._param_validation": ("validate_parameter_constraints",),
    "sklearn.utils.validation": ("has_fit_parameter",),
    "quantbag.ensembles": ("from_arrays", "to_arrays"),
    "quantbag.ensembles.base": ("COMMON_PARAMETERS", "TreeEnsemble"),
    "quantbag.ensembles.binning": ("MAX_BINS", "Binned", "encode", "find_edges"),
    "quantbag.ensembles.relatives.base": ("one_tree",),
    "quantbag.forecast.fitting.combinatorial": ("CombinatorialSplit",),
    "quantbag.forecast.models.started": ("Started",),
}
_PATHS = {name: f"{module}:{name}" for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _PATHS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_PATHS[name])


def maker(path: str, *members: Maker, **settings: Any) -> Maker:
    """Give a function that makes the estimator ``quantbag.<path>``, of new ``members``."""
    return lambda: resolve_name(f"quantbag.{path}")(*(make() for make in members), **settings)
