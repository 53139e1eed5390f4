"""How much each training row counts.

Weights are worked out from a fit's own rows, so from what is known at the fit.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from quantbag.settings import BarCount, Importable, Settings, plain, unknown
from quantbag.timing import Floats, Ints

if TYPE_CHECKING:
    from quantbag.forecast.dataset import Dataset

Kind = Literal["uniqueness", "decay", "size", "volatility", "equal"]
HALF_LIFE = 756
MOST_OVER_MEDIAN = 4
"""Caps the weight of a calm row, so that a stale price or a cash fund cannot take over a pool."""


class Weight(Settings):
    """A built-in weight or a user's function. A bare name, path or function is short for it."""

    kind: Kind | None = None
    function: Importable | None = None
    """Takes ``Prices``; returns a time x ticker frame, or a series.

    It may read as far as the label's horizon.
    """
    half_life: BarCount | None = None
    """decay: the bars over which a row loses half its weight. Unset, 756."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str) and ":" not in given:
            kind = plain(given)
            if kind not in get_args(Kind):
                raise ValueError(
                    unknown("weight", given, get_args(Kind))
                    + " Your own is written 'module:function'."
                )
            return {"kind": kind}
        if isinstance(given, dict):
            return {"kind": "decay", **given} if list(map(plain, given)) == ["half_life"] else given
        if not (isinstance(given, str | Weight) or callable(given)):
            raise ValueError(
                f"a weight is a name or a function of Prices, not a {type(given).__name__}: fixed "
                "numbers could not be checked for looking ahead."
            )
        return given if isinstance(given, Weight) else {"function": given}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.kind is None) == (self.function is None):
            raise ValueError("give either kind or function.")
        if self.half_life and self.kind != "decay":
            raise ValueError('half_life is read only by kind = "decay". Remove it.')
        return self


def row_weights(weights: Sequence[Weight], train: "Dataset") -> Floats | None:
    """Multiply the weights, and scale them to a mean of 1. None if all rows count alike."""
    factors = [] if train.weight is None else [train.weight]
    for weight in weights:
        compute = weight.kind and _FACTORS[weight.kind]
        if compute:
            factors.append(compute(train, weight))
    product = np.prod(factors, axis=0)
    return np.asarray(product / product.mean()) if factors and product.any() else None


def _by_age(train: "Dataset", weight: Weight) -> Floats:
    age = train.row[-1] - train.row
    return np.asarray(0.5 ** (age / (weight.half_life or HALF_LIFE)))


def _by_volatility(train: "Dataset", weight: Weight) -> Floats:
    """One over the volatility known at the decision.

    One over the variance is best if that is known exactly. An estimate's errors make it no better.
    """
    is_known = ~np.isnan(train.volatility)
    if not is_known.any():
        return np.ones(len(train))
    median = float(np.median(train.volatility[is_known]))
    volatility = np.where(is_known, train.volatility, median).astype(float)
    return np.asarray(np.minimum(median / volatility, MOST_OVER_MEDIAN))


_FACTORS: dict[Kind, Callable[["Dataset", Weight], Floats] | None] = {
    "uniqueness": lambda train, _: uniqueness(train.column, train.bar, train.held),
    "decay": _by_age,
    "size": lambda train, _: np.abs(train.outcome),
    "volatility": _by_volatility,
    "equal": None,
}


def uniqueness(
    column: Ints, bar: NDArray[np.integer[Any]], held: NDArray[np.integer[Any]]
) -> Floats:
    """For each label, the mean over its bars of one over the number of its ticker's labels that
    cover that bar.

    A label covers ``held`` of its ticker's own bars, from number ``bar`` on (López de Prado 2018,
    chapter 4).
    """
    span = int((bar + held).max()) + 1
    first = (column - column.min()) * span + bar  # the tickers' bars, end to end
    end = first + held
    size = (column.max() - column.min() + 1) * span
    covering = np.cumsum(np.bincount(first, minlength=size) - np.bincount(end, minlength=size))
    shares = np.where(covering > 0, 1 / np.maximum(covering, 1), 0).reshape(-1, span)
    # Each ticker has a sum of its own, so that no other ticker moves even its last bit.
    before = np.pad(shares[:, :-1], ((0, 0), (1, 0))).cumsum(axis=1).ravel()
    return np.asarray((before[end] - before[first]) / held)


def drawn_by_weight(weight: Floats, seed: int) -> Ints:
    """Row numbers in order, each as often as its weight says, to within one: for an estimator that
    takes no weights.
    """
    marks = np.floor(np.cumsum(weight / weight.mean()) + np.random.default_rng(seed).random())
    return np.repeat(np.arange(len(weight)), np.diff(marks, prepend=0).astype(np.int64))
