"""Many tickers' bars as one time x ticker frame for each field."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from quantbag.market import limits


def joined(bars: Mapping[str, pd.DataFrame], fields: tuple[str, ...]) -> dict[str, pd.DataFrame]:
    """On the union of their times.

    A field that a ticker lacks is NaN, but for ``quoted_close``, which is its close.

    ``money_factor`` is joined too, where every ticker has one.
    """
    if all("money_factor" in frame for frame in bars.values()):
        fields = (*fields, "money_factor")
    indexes = [frame.index for frame in bars.values()]
    times = [each.to_numpy("datetime64[us]") for each in indexes]
    distinct = [own for before, own in pairwise(times) if not np.array_equal(before, own)]
    union = np.sort(pd.unique(np.concatenate([times[0], *distinct])))
    limits.check_cells(len(union), len(bars))
    index = pd.DatetimeIndex(union, name="time")
    zones = {str(each.tz): each.tz for each in indexes if each.tz}
    if zones:
        index = index.tz_localize("UTC").tz_convert(
            next(iter(zones.values())) if len(zones) == 1 else "UTC"
        )
    if indexes[0].freq and index.equals(indexes[0]):
        index.freq = indexes[0].freq

    panels = [np.full((len(bars), len(index)), np.nan) for _ in fields]
    for column, (frame, own) in enumerate(zip(bars.values(), times, strict=True)):
        if tuple(frame.columns) != fields:
            frame = frame.reindex(columns=fields).assign(
                quoted_close=frame.get("quoted_close", frame["close"])
            )
        first = union.searchsorted(own[:1]).sum()
        span = slice(
            first, first + len(own)
        )  # most tickers have a bar at every time from their first to their last
        rows = span if np.array_equal(union[span], own) else union.searchsorted(own)
        for panel, values in zip(panels, frame.to_numpy(float).T, strict=True):
            panel[column, rows] = values
    tickers = pd.Index(list(bars), name="ticker")
    return {
        name: pd.DataFrame(panel.T, index, tickers, copy=False)
        for name, panel in zip(fields, panels, strict=True)
    }
