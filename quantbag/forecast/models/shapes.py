"""The shapes of tree among which the default models choose, by past validation error.

Past errors tell shapes and strengths apart only slowly, and their best is often luck. So each list
ends with a cautious shape, which is taken until another has beaten both it and the training mean.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

SHARE = "min_weight_fraction_leaf"
"""Leaf sizes are shares of the rows, to suit a panel of any size."""
SMALL_SHARE = 0.01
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
    least_for_a_bar: float = 0
    """The least shrinkage for each training bar, since a lucky run of errors would lift it all.

    It is small beside the rows of a panel, whose errors say more.
    """


def _simple(**params: Any) -> Shape:
    return Shape(params, penalty=0.25)


def _stump(**params: Any) -> Shape:
    return Shape(params, penalty=0.5, handicap=1)


def _complex(**params: Any) -> Shape:
    return Shape(params, penalty=1.0, handicap=2, most_for_a_row=10)


_CENTRAL = {"max_depth": 1, SHARE: 0.3}
"""One split near the middle: an effect of a feature's sign, or one that grows with it."""
_OFF_CENTRE = {"max_depth": 1, SHARE: 0.05}
"""One split that may lie well to one side: an effect of large moves."""
_RARE = {"max_depth": 1, SHARE: 0.02}
"""One split anywhere: a flag, or an effect in a tail."""
_TWO_LEVELS = {"max_depth": 2, SHARE: 0.04}
"""Up to four steps: both tails of a feature, or two features."""
_DEEP = {"max_depth": 6, SHARE: SMALL_SHARE}
"""Several effects, or interactions."""
_FINE = {"max_depth": 16, SHARE: 0.0002}
"""Many small effects, which only a large panel can show."""

# The default models end on different shapes, so that between them they suit more effects.
OF_BAGGING = (
    _complex(**_DEEP),
    _stump(**_RARE),
    Shape(_CENTRAL, penalty=0.5, handicap=1, least_for_a_bar=0.3),
    Shape(_TWO_LEVELS, penalty=0, most_for_a_row=4, least_for_a_bar=0.6),
)
OF_A_FOREST = (
    _complex(**_FINE, max_features="sqrt"),
    Shape(_DEEP | {"max_features": 1 / 3}, penalty=0.5, most_for_a_row=10),
    _stump(**_RARE, max_features=MOST_FEATURES),
    Shape(_OFF_CENTRE | {"max_features": MOST_FEATURES}, penalty=0, least_for_a_bar=0.3),
)
# AdaBoost turns to the largest errors, which in returns are noise, so it mostly learns slowly.
_SLOW_STUMP = {"max_depth": 1, "learning_rate": 0.001}
OF_ADABOOST = (
    _complex(max_depth=3, min_samples_leaf=SMALL_SHARE, learning_rate=0.01),
    Shape(_SLOW_STUMP | {"min_samples_leaf": 0.02}, penalty=1.0, handicap=2),
    Shape(_SLOW_STUMP | {"min_samples_leaf": 0.3}, penalty=0, least_for_a_bar=0.3),
)
OF_GRADIENT_BOOSTING = (
    _complex(**_DEEP, learning_rate=0.05),
    _complex(**_DEEP | {"max_depth": 3}, learning_rate=0.01),
    _simple(**_RARE, learning_rate=0.01),
    _simple(**_RARE | {SHARE: 0.15}, learning_rate=0.01),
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
