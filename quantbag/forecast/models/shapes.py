"""The shapes of tree among which the default models choose, by past validation error.

A weak effect is measured best by the simplest tree that can hold it, and past errors tell shapes
apart only slowly. So each list ends with its simplest shape, which is taken until another has
beaten both it and the training mean.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

SHARE = "min_weight_fraction_leaf"
"""Leaf sizes are shares of the rows, to suit a panel of any size."""
SMALL_SHARE = 0.01
BROAD_SHARE = 0.2
MOST_FEATURES = 0.8
"""A forest that tried them all would be bagging."""
WITHIN_DATES = "within_dates"
"""A shape's one setting that is no parameter of the estimator: each date's mean is taken off the
labels, so that no split is spent on a panel's common move."""


class Shape(NamedTuple):
    params: Mapping[str, Any]
    penalty: float
    """The standard errors added to its validation error, against a lucky start."""
    handicap: float = 0
    """Added likewise, in rows' worth of squared error."""
    most_for_a_row: float = 2
    """The most shrinkage for each training row, so that forecasts still differ."""


def _simplest(**params: Any) -> Shape:
    return Shape(params, penalty=0.25, most_for_a_row=1)


def _other(handicap: float, **params: Any) -> Shape:
    return Shape(params, penalty=0.5, handicap=handicap)


_BROAD = {"max_depth": 1, SHARE: BROAD_SHARE}
"""One split near the middle: an effect that grows with a feature."""
_RARE = {"max_depth": 1, SHARE: SMALL_SHARE}
"""One split anywhere: a flag, or an effect in a tail."""
_DEEP = {"max_depth": 6, SHARE: SMALL_SHARE}
"""Several effects, or interactions."""
_FINE = {"max_depth": 16, SHARE: 0.0002}
"""Many small effects, which only a large panel can show."""

OF_BAGGING = (_other(2, **_DEEP), _other(1, **_RARE), _simplest(**_BROAD))
OF_A_FOREST = (
    _other(2, **_FINE, max_features="sqrt"),
    _other(0, **_DEEP, max_features=1 / 3),
    _other(1, **_RARE, max_features=MOST_FEATURES),
    _simplest(**_BROAD, max_features=MOST_FEATURES),
)
OF_ADABOOST = (
    _other(2, max_depth=3, min_samples_leaf=SMALL_SHARE, learning_rate=0.01),
    _other(1, max_depth=1, min_samples_leaf=SMALL_SHARE, learning_rate=0.001),
    _simplest(max_depth=1, min_samples_leaf=0.3, learning_rate=0.001),
)
OF_GRADIENT_BOOSTING = (
    _other(3, **_DEEP, learning_rate=0.05),
    _other(1, **_RARE | {"max_depth": 3}, learning_rate=0.01),
    _other(1, **_RARE, learning_rate=0.01),
    _simplest(**_BROAD, learning_rate=0.01),
)
OF_A_SET_DEPTH = (
    Shape({SHARE: SMALL_SHARE}, penalty=1.0, most_for_a_row=10),
    Shape({SHARE: 0.15}, penalty=0.5),
)
OF_A_SET_SIZE = (Shape({}, penalty=1.0, most_for_a_row=10),)
"""Only the strength of shrinkage is left to choose."""


def left_open(shapes: Sequence[Shape], fixed: Collection[str]) -> tuple[Shape, ...]:
    """Drop the parameters that a user has set, and the shapes that are then repeated."""
    distinct = {}
    for shape in shapes:
        params = {name: value for name, value in shape.params.items() if name not in fixed}
        distinct[repr(params)] = shape._replace(params=params)
    return tuple(distinct.values())


def also_within_dates(shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Offer each shape a second time, fitted to the labels less their date's mean."""
    within = [shape._replace(params={**shape.params, WITHIN_DATES: True}) for shape in shapes]
    plain = [shape._replace(params={**shape.params, WITHIN_DATES: False}) for shape in shapes]
    return (*within, *plain)
