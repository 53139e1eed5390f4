"""``Fit``: what one job gives back.

Its parts hold only arrays and numbers, so the cache needs no pickle.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quantbag.timing import Floats, Ints


@dataclass(frozen=True)
class Block:
    """The forecasts for a job's test rows, and what the fit learned of the features."""

    forecast: Floats
    baseline: float
    """The mean of the training labels."""
    choice: Ints
    """The number of the tuned candidate, and the tuned number of members (0 if that is
    not tuned).
    """
    impurity: Floats | None = None
    splits: Floats | None = None
    """Each feature's share of the impurity removed, and of the splits made."""


@dataclass(frozen=True)
class Disagreement:
    """By test row: the 2.5% and 97.5% points of the members' forecasts, and their share on the
    ensemble's side.
    """

    members_low: Floats
    members_high: Floats
    agreement: Floats


@dataclass(frozen=True)
class Curve:
    """One fold's errors by ensemble size, beside those of the training mean."""

    n_estimators: Ints
    train_mse: Floats
    test_mse: Floats
    baseline_mse: float
    train_baseline_mse: float
    train_rows: int
    test_rows: int
    train_span: Ints
    """The calendar rows of the first and the last training row."""
    permutation: Floats
    """By feature, the relative rise of the test error when it is shuffled."""
    cluster: Ints
    cluster_permutation: Floats
    """By feature, the first feature of its cluster, and that rise when the whole cluster is
    shuffled.
    """
    oob_score: float | None = None
    train_error: Floats | None = None
    test_error: Floats | None = None
    baseline_error: float | None = None
    """These three are shares of wrong directions, for a direction target."""


@dataclass(frozen=True)
class MemberSpread:
    """By ensemble size B, over the test rows: the members' mean variance v and correlation ρ, and
    the variance of their average, which is ρv + (1 - ρ)v / B.
    """

    member_variance: Floats
    member_correlation: Floats
    ensemble_variance: Floats


@dataclass(frozen=True)
class Errors:
    """A pilot's sums of squared errors, by the period in which their labels became known."""

    first_period: int
    squared: Floats
    """Period x candidate x leaf size x strength of shrinkage."""
    of_mean: Floats
    """Those of the training mean."""


@dataclass(frozen=True)
class Drawing:
    nodes: bytes
    """The top levels of the first tree, as JSON."""


@dataclass(frozen=True)
class Fit:
    block: Block | None = None
    disagreement: Disagreement | None = None
    curve: Curve | None = None
    spread: MemberSpread | None = None
    drawing: Drawing | None = None
    errors: Errors | None = None
    trees: dict[str, NDArray[Any]] | None = None
    """As ``ensembles.to_arrays`` gives them.

    They are kept only while the block of forecasts may grow.
    """

    def without_forecasts(self) -> Self:
        """What is worth keeping once the forecasts are in a ``Prediction``."""
        return replace(
            self, block=self.block and replace(self.block, forecast=np.empty(0)), disagreement=None
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Flat, with names such as ``block/forecast``."""
        parts = {
            name: part if isinstance(part, dict) else vars(part)
            for name, part in vars(self).items()
            if part
        }
        return {
            f"{name}/{key}": np.asarray(value)
            for name, part in parts.items()
            for key, value in part.items()
            if value is not None
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        parts: dict[str, dict[str, Any]] = {}
        for path, array in arrays.items():
            name, _, key = path.partition("/")
            parts.setdefault(name, {})[key] = (
                array if array.ndim or name == "trees" else array.item()
            )
        return cls(**{name: kind(**parts[name]) for name, kind in _PARTS.items() if name in parts})


_PARTS: dict[str, type] = {
    "block": Block,
    "disagreement": Disagreement,
    "curve": Curve,
    "spread": MemberSpread,
    "drawing": Drawing,
    "errors": Errors,
    "trees": dict,
}
