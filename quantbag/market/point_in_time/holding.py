"""The compiled passes of a join. Rows are sorted by series, then by when they became known."""

import numpy as np

from quantbag.jit import kernel
from quantbag.market.point_in_time.periods import DAY
from quantbag.timing import Bools, Floats, Ints


@kernel
def gaps_by_bar(
    series: Ints, dated: Ints, bar: Ints, given: Bools, n_bars: int, edges: Ints
) -> Ints:
    """Bar x length: how many gaps of that length, between a series' periods, come to light on that
    bar.
    """
    counts = np.zeros((n_bars, len(edges) + 1), np.int64)
    current = -1
    newest = 0
    length = 0
    for row in range(len(series)):
        if not given[row] or bar[row] >= n_bars:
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
def hold(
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
    """Walk each ticker's bars beside its rows, holding the last word on the newest period.

    An empty cell changes nothing, nor does a revision of an older period. Where ``now`` has the
    bars' times, a value's age in days is written in its place. A ticker reads the rows from
    ``first`` to ``end`` of its ``line`` of ``values``. ``dated`` is a row's period and ``bar`` the
    first bar that sees it; it is too old for bar t once ``born`` is below ``oldest[t]``.
    """
    for column in columns:
        row = first[column]
        held = -1
        own = values[line[column]]
        for t in range(out.shape[1]):
            while row < end[column] and bar[row] <= t:
                if np.isfinite(own[row]) and (held < 0 or dated[row] >= dated[held]):
                    held = row
                row += 1
            if held < 0 or born[held] < oldest[t]:
                out[column, t] = np.nan
            else:
                out[column, t] = max(now[t] - known[held], 0) / DAY if len(now) else own[held]
