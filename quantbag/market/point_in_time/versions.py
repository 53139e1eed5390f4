"""Several versions of one figure in a table: vintages, and restated rows beside reported ones."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.keys import Keys
from quantbag.market.point_in_time.periods import micros, months_a_row
from quantbag.market.point_in_time.table import Table
from quantbag.market.tabular.dates import Times
from quantbag.market.tabular.sheet import Sheet
from quantbag.settings import plain
from quantbag.timing import Bools, Ints

VINTAGE = "vintage"
"""The header of the publication dates, once vintages are stacked."""
_DAY_SUFFIX = re.compile(
    r"(.*?)[ _.@(-]*((?:19|20)\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)(?: 00:00:00)?\)?"
)
_PERIOD_SUFFIX = re.compile(r"(.*?)[ _.-]*((?:19|20)?\d\d):?([QM])(\d\d?)")
_AS_REPORTED = re.compile(
    r"(?i)ar[qyt]?|.*(as.?(first.?)?reported|original|first).*|std|0|false|no?"
)
_RESTATED = re.compile(r"(?i)mr[qyt]?|.*(restat|revis|latest|recent).*")
_MOST_VERSIONS = 12


def stack_vintages(table: Table, sheet: Sheet) -> tuple[Table, Sheet, list[str]]:
    """Turn a column for each vintage, as ALFRED writes, into rows known from the vintage's date.

    Return the settings and the sheet to go on with, and notes. Other tables pass unchanged.
    """
    vintages: dict[str, dict[int, pd.Timestamp]] = defaultdict(dict)
    for column, header in sheet.names.items():
        split = _split_header(header)
        if split:
            vintages[split[0]][column] = split[1]
    if all(len(columns) < 2 for columns in vintages.values()):
        dated = [sheet.names[n] for columns in vintages.values() for n in columns]
        note = (
            f"{sheet.place}: {', '.join(dated[:5])} seems to be one vintage, which holds every "
            "revision made by that date. Give all the vintages, to see what was known at the time."
        )
        return table, sheet, [note] if dated else []

    published = {n: day for columns in vintages.values() for n, day in columns.items()}
    date = sheet.time_column(table.time, besides=published)
    if date is None:
        raise DataError(
            f"{sheet.place} has a column for each date, and no column of dates. Give it a row for "
            "each date."
        )
    sheet = sheet.without_totals(date)
    others = [n for n in sheet.names if n not in (date, *published) and sheet.is_text(n)]
    ticker = sheet.find(table.ticker, "ticker") if table.ticker else next(iter(others), None)
    keys = {"date": sheet.times(date).wall}
    if ticker is not None:
        keys["ticker"] = sheet.texts(ticker).to_numpy()

    # Naming one vintage's column picks that vintage.
    for picked in map(sheet.named, table.columns):
        if picked in published:
            vintages[sheet.names[picked]] = {picked: published[picked]}
    parts = [
        _new_figures(sheet, pd.DataFrame(keys), name or "value", columns)
        for name, columns in vintages.items()
    ]
    stacked = pd.concat(parts, ignore_index=True)
    settings = {"known_at": VINTAGE, "lag": None, "time": "date", "ticker": None, "where": None}
    note = (
        f"{sheet.place} has a column for each of {len(published):,} vintages. Each is taken as "
        "known from its own date, whatever the lag."
    )
    return table.model_copy(update=settings), Sheet.of(stacked, table.read, sheet.place), [note]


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
    """Suggest a ``where``, if some column tells apart the ``clashing`` rows, which share a key."""
    for column in _version_columns(sheet, keys):
        texts = sheet.texts(column)
        if texts.iloc[clashing].nunique() < len(clashing):
            continue
        versions = list(texts.value_counts().index)
        versions.sort(key=lambda text: bool(_RESTATED.fullmatch(text)))
        versions.sort(key=lambda text: not _AS_REPORTED.fullmatch(text))
        header = sheet.names[column]
        return (
            f"They differ under {header!r}, which has {', '.join(versions)}. Keep one kind, as "
            f"first reported, with where={{{header!r}: {versions[0]!r}}}."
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
        is_code = sheet.is_text(column) or re.search("restat|revis|version", plain(name))
        if is_code and 1 < sheet.table.body[column].nunique() <= _MOST_VERSIONS:
            columns.append(column)
    return columns


def _split_header(header: str) -> tuple[str, pd.Timestamp] | None:
    """Split GDP_20210429 or ROUTPUT65Q4 into its series and the last day of its vintage."""
    day = _DAY_SUFFIX.fullmatch(header[:100])
    period = _PERIOD_SUFFIX.fullmatch(header[:100])
    try:
        if day:
            return day[1], pd.Timestamp(int(day[2]), int(day[3]), int(day[4]))
        if period:
            year = int(period[2])
            if year < 100:
                year += 1900 if year >= 60 else 2000
            month = int(period[4]) * (3 if period[3] == "Q" else 1)
            return period[1], pd.Timestamp(year, month, 1) + pd.offsets.MonthEnd()
    except ValueError:
        return None
    return None


def _new_figures(
    sheet: Sheet, keys: pd.DataFrame, name: str, vintages: dict[int, pd.Timestamp]
) -> pd.DataFrame:
    """Stack the figures that each vintage of one series adds or revises."""
    latest = np.full(len(sheet), np.nan)
    parts = []
    for column in sorted(vintages, key=vintages.__getitem__):
        figures = sheet.numbers(column).to_numpy(float)
        has_begun = (keys["date"] <= vintages[column]).to_numpy()  # The rest are projections.
        is_new = has_begun & ~np.isnan(figures) & (figures != latest)
        latest = np.where(is_new, figures, latest)
        parts.append(keys[is_new].assign(**{VINTAGE: vintages[column], name: figures[is_new]}))
    return pd.concat(parts)
