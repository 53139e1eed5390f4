"""The compiled passes of an as-of join.

Rows are sorted by series, then by when they became known.
"""

import numpy as np

from quantbag.jit import kernel
from quantbag.market.point_in_time.periods import DAY
from quantbag.timing import Bools, Floats, Ints


@kernel
def gaps_by_bar(
    series: Ints, dated: Ints, bar: Ints, filled: Bools, n_bars: int, edges: Ints
) -> Ints:
    """Count the gaps between a series' periods, by the bar that reveals them and by length.

    ``edges`` divide the lengths. Only the rows that are ``filled`` count.
    """
    counts = np.zeros((n_bars, len(edges) + 1), np.int64)
    current = -1
    newest = 0
    length = 0
    for row in range(len(series)):
        if not filled[row] or bar[row] >= n_bars:
            continue
        if series[row] != current:
            current = series[row]
            newest = dated[row]
        elif dated[row] > newest:
            gap = dated[row] - newest
            newest = dated[row]
            while length < len(edges) and gap > edges[length]:
                length += 1
            while length > 0 and gap <= edges[length - 1]:
                length -= 1
            counts[bar[row], length] += 1
    return counts


@kernel
def join_as_of(
    out: Floats,
    columns: Ints,
    first: Ints,
    end: Ints,
    line: Ints,
    values: Floats,
    dated: Ints,
    bar: Ints,
    born: Ints,
    oldest: Ints,
    known: Ints,
    now: Ints,
) -> None:
    """Walk each ticker's bars beside its rows, keeping the newest period's latest value.

    An empty cell changes nothing, nor does a revision of an older period. Where ``now`` has the
    bars' times, a value's age in days is written in its place. A ticker reads the rows from
    ``first`` to ``end`` of its ``line`` of ``values``. ``dated`` is a row's period and ``bar`` the
    first bar that sees it; it is too old for bar t once ``born`` is below ``oldest[t]``.
    """
    for column in columns:
        row = first[column]
        held = -1
        series_values = values[line[column]]
        for t in range(out.shape[1]):
            while row < end[column] and bar[row] <= t:
                if np.isfinite(series_values[row]) and (held < 0 or dated[row] >= dated[held]):
                    held = row
                row += 1
            if held < 0 or born[held] < oldest[t]:
                out[column, t] = np.nan
            else:
                out[column, t] = (
                    max(now[t] - known[held], 0) / DAY if len(now) else series_values[held]
                )
