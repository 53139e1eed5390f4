"""Fitted tree ensembles as plain arrays, which can be stored without pickling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from quantbag.ensembles.base import TreeClassifier, TreeEnsemble
from quantbag.ensembles.core.grow import NODE
from quantbag.ensembles.shrinkage import Shrinkable
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array

FORMAT = 2
_FIELDS = NODE.names or ()


def to_arrays(fitted: Any) -> dict[str, Array] | None:
    """What a tree ensemble learned, in a form that ``numpy.savez`` can store.

    Parameters
    ----------
    fitted
        The estimator.

    Returns
    -------
    Arrays by name; None for any other estimator, subclasses from elsewhere included.

    Examples
    --------
    >>> from quantbag.ensembles import RandomForestRegressor
    >>> str(to_arrays(RandomForestRegressor().fit([[0.0], [1.0]], [0.0, 4.0]))["estimator"])
    'RandomForestRegressor'
    """
    if not (
        isinstance(fitted, TreeEnsemble) and type(fitted).__module__.startswith(f"{__package__}.")
    ):
        return None
    check_is_fitted(fitted)
    trees = fitted.grown_ if isinstance(fitted, Shrinkable) else fitted.trees_
    arrays = {
        "format": np.array(FORMAT),
        "estimator": np.array(type(fitted).__name__),
        "values": trees.values,
    }
    columns = {"offsets": trees.offsets} | {name: trees.nodes[name] for name in _FIELDS}
    for name, column in columns.items():
        if column.dtype.kind == "i":  # the smallest signed type that holds it
            arrays[name] = column.astype(np.min_scalar_type(-2 - int(column.max())))
        else:
            arrays[name] = column.copy()
    for name in _attributes(fitted):
        if hasattr(fitted, name):
            value = np.asarray(getattr(fitted, name))
            arrays[name] = np.array(value.tolist()) if value.dtype == object else value
    return arrays


def from_arrays(unfitted: Any, arrays: Mapping[str, Array]) -> Any:
    """Restore a fit from ``to_arrays``.

    It raises ``ValueError`` for arrays of another class, or damaged ones.

    Parameters
    ----------
    unfitted
        An estimator of the same class and parameters.
    arrays
        The stored fit.

    Returns
    -------
    A fitted copy of ``unfitted``, which predicts the same bits as the original.

    Examples
    --------
    >>> from quantbag.ensembles import RandomForestRegressor
    >>> tree = RandomForestRegressor(1, bootstrap=False)
    >>> from_arrays(tree, to_arrays(tree.fit([[0.0], [1.0]], [0.0, 4.0]))).predict([[1.0]])
    array([4.])
    """
    name = type(unfitted).__name__
    try:
        if int(arrays["format"]) not in range(1, FORMAT + 1):
            raise ValueError(
                f"they have format {arrays['format']}, and this release reads 1 to {FORMAT}"
            )
        if str(arrays["estimator"]) != name or not isinstance(unfitted, TreeEnsemble):
            raise ValueError(f"they come from quantbag's {arrays['estimator']}")
        fitted = clone(unfitted)
        for attribute in _attributes(fitted):
            if attribute in arrays:
                value = np.array(
                    arrays[attribute], dtype=object if attribute == "feature_names_in_" else None
                )
                setattr(fitted, attribute, value if value.ndim else value.item())
        nodes = np.empty(len(arrays["feature"]), NODE)
        for field in _FIELDS:
            nodes[field] = arrays[field]
        trees = Trees(
            np.array(arrays["offsets"], np.int64),
            nodes,
            np.array(arrays["values"], np.float64, order="C"),
        )
        fitted.trees_ = trees
        shapes_agree = trees.values.shape[1:] == (fitted._n_outputs(),) and trees.offsets.ndim == 1
        if not (
            shapes_agree
            and trees.is_sound(fitted.n_features_in_)
            and fitted._scales().shape == (len(trees),)
        ):
            raise ValueError("their trees are damaged")
        if isinstance(fitted, Shrinkable):
            fitted.grown_ = trees
            if int(arrays["format"]) == 1:
                fitted.shrinkage_ = 0.0
            if fitted.shrinkage != fitted.shrinkage_:
                fitted.shrinkage = fitted.shrinkage_
            fitted._shrink()
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"These arrays do not hold a fitted {name}: {error}. Fit it again."
        ) from error
    return fitted


def _attributes(estimator: TreeEnsemble) -> tuple[str, ...]:
    classes = ("classes_",) if isinstance(estimator, TreeClassifier) else ()
    return ("n_features_in_", "n_samples_fit_", "feature_names_in_", *classes, *estimator._learned)
