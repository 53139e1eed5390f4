"""``Columns``: outside data on the calendar of some prices, laid out only when it is read."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError

KEPT = 4
"""How many of the frames that were last read stay in memory."""


class NoColumnError(DataError, KeyError):
    """A name that no table has. It is a ``KeyError`` too, as a mapping's must be."""

    def __str__(self) -> str:
        return str(self.args[0])


def own_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy a frame so that it shares no later edit with the original.

    It takes no memory until then, if pandas copies on write.
    """
    return frame.set_axis(frame.index)


def masked(frame: pd.DataFrame, cells: np.ndarray) -> pd.DataFrame:
    """Copy a frame, with NaN in some cells. It is ``frame.mask``, but quicker on floats."""
    values = frame.to_numpy()
    if values.dtype.kind != "f":
        return frame.mask(cells)
    return pd.DataFrame(np.where(cells, np.nan, values), frame.index, frame.columns, copy=False)


class Columns(Mapping[str, pd.DataFrame]):
    """Time x ticker frames by name.

    Fifty of them on a whole market would not fit in memory together.
    """

    def __init__(self, makers: Mapping[str, Callable[[], pd.DataFrame]]) -> None:
        self._makers = dict(makers)
        self._recent: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._makers:
            hint = "give it some with Study(tables=[qb.Table(...)])"
            if self:
                hint = f"it has {', '.join(self)}"
            raise NoColumnError(f"the study has no table column {name!r}: {hint}")
        frame = self._recent[name] if name in self._recent else self._makers[name]()
        self._recent = dict(list((self._recent | {name: frame}).items())[-KEPT:])
        return frame.copy(deep=False)

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return f"Columns({', '.join(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def changed(
    frames: Mapping[str, pd.DataFrame], change: Callable[[pd.DataFrame], pd.DataFrame]
) -> Columns:
    """Apply ``change`` to each frame when that frame is read.

    It must not depend on anything that moves meanwhile.
    """

    def make(name: str) -> pd.DataFrame:
        return change(frames[name])

    return Columns({name: partial(make, name) for name in frames})
