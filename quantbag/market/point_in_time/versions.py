"""Several versions of one figure in a table, such as restated rows beside reported ones."""

import re

import numpy as np
import pandas as pd

from quantbag.market.point_in_time.keys import Keys, is_headed_as_ends
from quantbag.market.point_in_time.periods import micros, months_a_row
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.sheet import Sheet
from quantbag.settings import plain
from quantbag.timing import Bools, Ints

_AS_REPORTED = re.compile(
    r"(?i)ar[qyt]?|.*(as.?(first.?)?reported|original|first).*|std|0|false|no?"
)
_RESTATED = re.compile(r"(?i)mr[qyt]?|.*(restat|revis|latest|recent).*")
_MOST_VERSIONS = 12


def backdated_rows(
    sheet: Sheet, keys: Keys, series: Ints, time: Times, known: Times
) -> tuple[Bools, list[str]]:
    """Flag restated rows that stand beside the reported ones, and say so.

    A vendor marks them in a column such as ``dimension``, and dates them by their period, as if
    they had been known on its last day. Restatements with later dates of their own are revisions.
    """
    none = np.zeros(len(sheet), bool)
    on_own_date = np.asarray(known.wall.normalize() == time.wall.normalize())
    if keys.known_at in (None, keys.date) or not on_own_date.any():
        return none, []
    periods = pd.MultiIndex.from_arrays([series, time.wall])
    for column in _version_columns(sheet, keys):
        codes, names = sheet.words(column)
        share = pd.Series(on_own_date).groupby(codes).transform("mean").to_numpy()
        backdated = share > 0.8
        if backdated.any() and periods[backdated].isin(periods[~backdated]).mean() > 0.3:
            versions = ", ".join(names[code] for code in np.unique(codes[backdated]))
            note = (
                f"{sheet.place}: {backdated.sum():,} rows with {versions} under "
                f"{sheet.names[column]!r} were left out. They repeat other rows' periods, and are "
                "dated as if known on the period's last day, as restated figures are."
            )
            return backdated, [note]
    if on_own_date.mean() > 0.9 and months_a_row(*_by_series(time, series)):
        note = (
            f"{sheet.place}: its rows are known on their period's last day. "
            "Accounts come out weeks later, so these may be "
            "restated figures that no one had at the time."
        )
        return none, [note]
    return none, []


def version_remedy(sheet: Sheet, keys: Keys, clashing: Ints) -> str | None:
    """Suggest a setting, if some column tells apart the ``clashing`` rows, which share a key."""
    for column in _version_columns(sheet, keys):
        texts = sheet.texts(column)
        if texts.iloc[clashing].nunique() < len(clashing):
            continue
        header = sheet.names[column]
        versions = list(texts.value_counts().index)
        quarters = sorted(text for text in versions if re.fullmatch("(?i)Q[1-4]", text))
        if quarters and len(quarters) < len(versions):
            return f"Keep the quarters alone, with where={{{header!r}: {quarters!r}}}."
        versions.sort(key=lambda text: bool(_RESTATED.fullmatch(text)))
        versions.sort(key=lambda text: not _AS_REPORTED.fullmatch(text))
        return (
            f"They differ under {header!r}, which has {', '.join(versions)}. Keep one kind, as "
            f"first reported, with where={{{header!r}: {versions[0]!r}}}."
        )
    if keys.known_at is not None:
        return None
    for column in sheet.date_columns:
        header = sheet.names[column]
        differs = sheet.texts(column).iloc[clashing].nunique() == len(clashing)
        if differs and not is_headed_as_ends(header):
            return (
                f"If {header!r} says when each was published, replace lag by known_at={header!r}."
            )
    return None


def _by_series(time: Times, series: Ints) -> tuple[Ints, Ints]:
    times = micros(time.wall)
    order = np.lexsort((times, series))
    return times[order], series[order]


def _version_columns(sheet: Sheet, keys: Keys) -> list[int]:
    """List the columns with a few codes, one of which may mark a row's version."""
    columns = []
    for column, name in sheet.names.items():
        if column in (keys.date, keys.known_at, keys.ticker, *sheet.date_columns):
            continue
        is_code = sheet.is_text(column) or re.search(
            "restat|revis|version|amend|update", plain(name)
        )
        if is_code and 1 < sheet.table.body[column].nunique() <= _MOST_VERSIONS:
            columns.append(column)
    return columns
