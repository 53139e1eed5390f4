"""The look-ahead check: a function's past values must survive any change to later inputs."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import LookAheadError
from quantbag.market.columns import own_copy
from quantbag.market.lazy_prices import mapped_when_read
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
    what: str, compute: Callable[[Input], Frames], panel: Input, *, shortest: float = 0.22
) -> Frames:
    """Return ``compute(panel)``, if cutting or changing later rows alters no early value.

    ``shortest`` is the least share of the rows that the function is asked to work on. Each call has
    frames of its own, so a function that edits its argument changes nothing else.
    """
    if isinstance(panel, Prices):
        panel = panel.without_hindsight()
    whole = compute(panel.map(own_copy))
    for last, altered in _other_futures(panel, _cuts(whole, len(panel.index), shortest)):
        part = compute(altered)
        differences = (
            _first_difference(frame.loc[:last], part.get(name)) for name, frame in whole.items()
        )
        earliest = min(filter(None, differences), default=None)
        if earliest:
            time, cut = (
                when if timing.is_intraday(panel.index) else when.date()
                for when in (earliest[0], last)
            )
            raise LookAheadError(
                f"{what} sees ahead: its value on {time} for {earliest[1]} changes when the bars "
                f"after {cut} are cut or changed. Use only bars up to each date: no shift(-1), "
                "centred window, back-fill, statistic of the whole sample or unseeded randomness."
            )
    return whole


def _cuts(whole: Frames, n_rows: int, shortest: float) -> list[int]:
    """Choose the rows at which to cut, spread through time.

    Values that seldom change are also cut on each side of a change: a rare peek shows only there.
    """
    cuts = (np.linspace(shortest, 0.97, SPREAD_CUTS) * (n_rows - 1)).astype(int).tolist()
    changes = [_changes(frame.to_numpy()) for frame in whole.values()]
    rare = np.flatnonzero(np.any([rows for rows in changes if rows.sum() < n_rows / 2], axis=0))
    for rows in np.array_split(rare[rare >= cuts[0]], CHANGE_CUTS):
        if len(rows):
            cuts += [int(rows[len(rows) // 2]) + after for after in (0, 1)]
    return sorted(set(cuts))


def _changes(values: timing.Floats) -> timing.Bools:
    """For each row but the last, whether the next differs from it. NaN counts as 0."""
    known = np.where(np.isnan(values), 0.0, values)
    return np.asarray((known[1:] != known[:-1]).any(axis=1))


def _other_futures(panel: Input, cuts: list[int]) -> Iterator[tuple[pd.Timestamp, Input]]:
    """Yield the panel cut at each row, then with a later boom and a later crash.

    A flag such as "tomorrow rises 5%" is false at most cuts either way.
    """
    for cut in cuts:
        yield panel.index[cut], _changed(panel, partial(_head, n_rows=cut + 1))
    for factor in (3.0, 1 / 3):
        scale = np.where(np.arange(len(panel.index)) > cuts[0], factor, 1.0)
        yield panel.index[cuts[0]], _changed(panel, partial(_scaled, scale=scale))


def _changed(panel: Input, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Input:
    if isinstance(panel, Prices):
        return cast(Input, mapped_when_read(panel, change))
    return panel.map(change)


def _head(frame: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    return own_copy(frame.iloc[:n_rows])


def _scaled(frame: pd.DataFrame, scale: timing.Floats) -> pd.DataFrame:
    values = frame.to_numpy()
    if values.dtype.kind == "f":
        return pd.DataFrame(values * scale[:, None], frame.index, frame.columns, copy=False)
    return own_copy(frame)


def _first_difference(
    whole: pd.DataFrame, part: pd.DataFrame | None
) -> tuple[pd.Timestamp, str] | None:
    """Compare by date, not by row: a function may have moved or dropped its argument's dates."""
    ours = whole.to_numpy()
    if part is None or whole.empty:
        theirs = np.broadcast_to(np.nan, ours.shape)
    else:
        theirs = part.loc[: whole.index[-1]].reindex_like(whole).to_numpy()
    # Nearly always they agree exactly, which is much quicker to see.
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if differs.any():
        differs[differs] = ~np.isclose(ours[differs], theirs[differs], rtol=1e-9, atol=1e-12)
    if not differs.any():
        return None
    row, column = divmod(int(differs.argmax()), differs.shape[1])
    return whole.index[row], whole.columns[column]
