"""Many tickers' bars as one time x ticker frame for each field."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from quantbag.market import limits


def joined(bars: Mapping[str, pd.DataFrame], fields: tuple[str, ...]) -> dict[str, pd.DataFrame]:
    """Join the tickers' bars on the union of their times.

    A field that a ticker lacks is NaN, but for ``quoted_close``, which is its close.
    ``money_factor`` is joined too, where every ticker has one.
    """
    if all("money_factor" in frame for frame in bars.values()):
        fields = (*fields, "money_factor")
    indexes = [frame.index for frame in bars.values()]
    times = [index.to_numpy("datetime64[us]") for index in indexes]
    distinct = [later for earlier, later in pairwise(times) if not np.array_equal(earlier, later)]
    union = np.sort(pd.unique(np.concatenate([times[0], *distinct])))
    limits.check_cells(len(union), len(bars))
    index = _as_index(union, indexes)

    panels = [np.full((len(bars), len(index)), np.nan) for _ in fields]
    for column, (frame, ticker_times) in enumerate(zip(bars.values(), times, strict=True)):
        if tuple(frame.columns) != fields:
            quoted_close = frame.get("quoted_close", frame["close"])
            frame = frame.reindex(columns=fields).assign(quoted_close=quoted_close)
        # Most tickers have a bar at every time from their first to their last.
        first = union.searchsorted(ticker_times[:1]).sum()
        span = slice(first, first + len(ticker_times))
        unbroken = np.array_equal(union[span], ticker_times)
        rows = span if unbroken else union.searchsorted(ticker_times)
        for panel, values in zip(panels, frame.to_numpy(float).T, strict=True):
            panel[column, rows] = values
    tickers = pd.Index(list(bars), name="ticker")
    return {
        name: pd.DataFrame(panel.T, index, tickers, copy=False)
        for name, panel in zip(fields, panels, strict=True)
    }


def joined_column(
    bars: Mapping[str, pd.DataFrame], name: str, close: pd.DataFrame
) -> pd.DataFrame | None:
    """Lay out a column that few tickers have in the shape of ``close``; None if none has it."""
    columns = {ticker: frame[name] for ticker, frame in bars.items() if name in frame.columns}
    if not columns:
        return None
    on_calendar = {ticker: column.reindex(close.index) for ticker, column in columns.items()}
    return pd.DataFrame(on_calendar).reindex(columns=close.columns)


def _as_index(union: np.ndarray, indexes: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    """Give the joined times the zone that the tickers share, or UTC if their zones differ."""
    joint = pd.DatetimeIndex(union, name="time")
    zones = {str(index.tz): index.tz for index in indexes if index.tz}
    if zones:
        zone = next(iter(zones.values())) if len(zones) == 1 else "UTC"
        joint = joint.tz_localize("UTC").tz_convert(zone)
    if indexes[0].freq and joint.equals(indexes[0]):
        joint.freq = indexes[0].freq
    return joint
