"""Several securities under one symbol: a share, and the company's bonds, warrants or block deals.

An exchange's files tell them apart in a column such as ``SERIES``. A share may itself move from
one series to another, so series are rivals only if they have rows for the same time.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag.market.checks.bars import Bars
from quantbag.market.files.layout import Layout
from quantbag.market.tabular.cells import as_words
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import squeezed
from quantbag.timing import Bools

Labels = NDArray[np.object_]
_HEADERS = tuple(
    re.compile(pattern)
    for pattern in (
        r".*series(code|name)?|.*srs",
        r"(sec(urity)?|instrument|asset|issue|share|sc|market)?(type|class|kind)|tpmerc",
        r"(market)?(segment|board|boardid)|market|exchange|venue",
    )
)
"""The likeliest first."""
_SHARES = re.compile(r"(?i)eq|equit(y|ies)|cs|common.*|ord(inary.*)?|stocks?|stk|shares?")
_OTHER_PRICE = 0.05
"""Closes for one time that differ by more are two securities' and no revision."""


def series_column(layout: Layout) -> int | None:
    """Return the column that says to which series each row belongs, if there is one."""
    if list(layout.fields) != [""]:
        return None
    used = {layout.date, layout.clock, layout.ticker, *layout.fields[""].values()}
    unused = {n: squeezed(name) for n, name in enumerate(layout.header) if n not in used}
    return next((n for header in _HEADERS for n in unused if header.fullmatch(unused[n])), None)


def read_series(table: RawTable, column: int) -> Labels:
    """Return each row's series."""
    codes, cells = pd.factorize(table.body[column])
    labels: Labels = np.array([*as_words(pd.Series(cells)), ""], object)[codes]
    return labels


def rows_of_share(
    parts: Sequence[Bars], labels: Sequence[Labels], n_rows: Mapping[str, int]
) -> tuple[list[Bools], list[str]]:
    """Flag the share's rows in each of a ticker's ``parts``, and name the series left out.

    The share's series is one that is called so, or else by far the commonest in the whole load,
    whose ``n_rows`` are given. Where neither holds, every row stays, and clashes are refused later.
    """
    series = np.concatenate(labels)
    times = np.concatenate([bars.times for bars in parts])
    closes = np.concatenate([bars.get("close") for bars in parts])
    ranked = sorted(
        Counter(series), key=lambda name: (not _SHARES.fullmatch(name), -n_rows[name], name)
    )
    main = ranked[0]
    kept = series == main
    left_out = []
    for name in ranked[1:]:
        is_own = series == name
        shared, at_kept, at_own = np.intersect1d(times[kept], times[is_own], return_indices=True)
        is_called_share = _SHARES.fullmatch(main) and not _SHARES.fullmatch(name)
        if not len(shared) or not (is_called_share or n_rows[main] >= 2 * n_rows[name]):
            kept |= is_own
            continue
        with np.errstate(divide="ignore", invalid="ignore"):
            is_apart = abs(closes[is_own][at_own] / closes[kept][at_kept] - 1) > _OTHER_PRICE
        if is_apart.any() or 2 * len(shared) > is_own.sum():
            left_out.append(name)
        else:  # The share changed series, and is listed under both for a day.
            kept |= is_own & ~np.isin(times, shared)
    return np.split(kept, np.cumsum([len(bars) for bars in parts])[:-1]), left_out
