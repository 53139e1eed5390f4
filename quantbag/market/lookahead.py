"""The check that a user's function does not see ahead: its past values must survive any change to
later inputs.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import LookAheadError
from quantbag.market.columns import own_copy
from quantbag.market.prices import Prices

SPREAD_CUTS = 8
CHANGE_CUTS = 5
Frames = Mapping[str, pd.DataFrame]


class Panel(Protocol):
    """Time x ticker frames on one calendar, such as ``Prices`` or ``Signals``."""

    @property
    def index(self) -> pd.DatetimeIndex: ...

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self: ...


Input = TypeVar("Input", bound=Panel)


def computed_from_the_past(
    what: str, compute: Callable[[Input], Frames], given: Input, *, shortest: float = 0.22
) -> Frames:
    """``compute(given)``, once it has given the same early values with the later rows cut off or
    changed.

    ``shortest`` is the least share of the rows that the function is asked to work on. Each call has
    frames of its own, so a function that edits its argument changes nothing else.
    """
    if isinstance(given, Prices):
        given = given.without_hindsight()
    whole = compute(given.map(own_copy))
    for last, altered in _other_futures(given, _cuts(whole, len(given.index), shortest)):
        part = compute(altered)
        differences = (
            _first_difference(frame.loc[:last], part.get(name)) for name, frame in whole.items()
        )
        found = min(filter(None, differences), default=None)
        if found:
            time, cut = (
                each if timing.is_intraday(given.index) else each.date()
                for each in (found[0], last)
            )
            raise LookAheadError(
                f"{what} sees ahead: its value on {time} for {found[1]} changes when the bars "
                f"after {cut} are cut or changed. Use only bars up to each date: no shift(-1), "
                "centred window, back-fill, statistic of the whole sample or unseeded randomness."
            )
    return whole


def _cuts(whole: Frames, n_rows: int, shortest: float) -> list[int]:
    """Rows spread through time. Values that seldom change are also cut on each side of a change,
    since a rare peek shows only there.
    """
    cuts = (np.linspace(shortest, 0.97, SPREAD_CUTS) * (n_rows - 1)).astype(int).tolist()
    changes = [
        np.diff(np.nan_to_num(frame.to_numpy()), axis=0).any(axis=1) for frame in whole.values()
    ]
    rare = np.flatnonzero(np.any([rows for rows in changes if rows.sum() < n_rows / 2], axis=0))
    for rows in np.array_split(rare[rare >= cuts[0]], CHANGE_CUTS):
        if len(rows):
            cuts += [int(rows[len(rows) // 2]) + after for after in (0, 1)]
    return sorted(set(cuts))


def _other_futures(given: Input, cuts: list[int]) -> Iterator[tuple[pd.Timestamp, Input]]:
    """Each cut, then a boom and a crash: a flag such as "tomorrow rises 5%" is false at most cuts
    either way.
    """
    for cut in cuts:
        yield given.index[cut], given.map(partial(_head, n_rows=cut + 1))
    for factor in (3.0, 1 / 3):
        scale = np.where(np.arange(len(given.index)) > cuts[0], factor, 1.0)
        yield given.index[cuts[0]], given.map(partial(_scaled, scale=scale))


def _head(frame: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    return own_copy(frame.iloc[:n_rows])


def _scaled(frame: pd.DataFrame, scale: timing.Floats) -> pd.DataFrame:
    return (
        frame.mul(scale, axis=0)
        if all(dtype.kind == "f" for dtype in frame.dtypes)
        else own_copy(frame)
    )


def _first_difference(
    whole: pd.DataFrame, part: pd.DataFrame | None
) -> tuple[pd.Timestamp, str] | None:
    theirs = np.nan if part is None else part.reindex_like(whole).to_numpy()
    differs = ~np.isclose(whole.to_numpy(), theirs, rtol=1e-9, atol=1e-12, equal_nan=True)
    if not differs.any():
        return None
    row, column = divmod(int(differs.argmax()), differs.shape[1])
    return whole.index[row], whole.columns[column]
