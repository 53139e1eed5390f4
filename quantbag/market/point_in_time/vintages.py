"""Tables with a column for each vintage: a series as it stood on one date of publication."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.point_in_time.table import Table
from quantbag.market.tabular.day_order import month_in, parse_days
from quantbag.market.tabular.sheet import Sheet
from quantbag.settings import plain

VINTAGE = "vintage"
"""The header of the publication dates, once vintages are stacked."""
_YEAR = r"(?:19|20)\d\d"
_DAY_SUFFIX = re.compile(
    rf"(.*?)[ _.@(-]*(?:[Aa]s[ _]?of[ _]*)?"
    rf"({_YEAR}[-_./]?[01]\d[-_./]?[0-3]\d|\d\d?[-./]\d\d?[-./]{_YEAR}"
    rf"|\d\d?[- ][A-Za-z]{{3,9}}[- ]{_YEAR})(?: 00:00:00)?\)?"
)
_PERIOD_SUFFIXES = tuple(
    re.compile(r"(?P<name>.*?)[ _.-]*" + period)
    for period in (
        r"(?P<year>(?:19|20)?\d\d)[ :_-]?Q(?P<quarter>[1-4])",
        r"(?P<year>(?:19|20)?\d\d):?M(?P<month>\d\d?)",
        rf"(?P<year>{_YEAR})q(?P<quarter>[1-4])",
        rf"(?P<year>{_YEAR})m(?P<month>\d\d?)",  # With two digits, ret_12m1 would be one.
        rf"(?P<year>{_YEAR})[-_./]?(?P<month>\d\d)",
        rf"(?<![A-Za-z])(?P<month>[A-Za-z]{{3,9}})[- _]?(?P<year>{_YEAR}|(?<=-)\d\d)",
        r"(?<=[ _.-])(?P<month>[A-Za-z]{3})(?P<year>\d\d)",
    )
)
_FIRST_RELEASE = re.compile(r"(.*_)?(first|initial|advance|flash)(_(release|estimate|print))?")
_LATER_RELEASE = re.compile(
    r"(.*_)?(second|third|final|revised|latest|most_recent)(_(release|estimate|print))?"
)
Vintages = dict[int, pd.Timestamp]
"""The day on which each column was published."""


def stack_vintages(table: Table, sheet: Sheet) -> tuple[Table, Sheet, list[str]]:
    """Turn a column for each vintage, as ALFRED writes, into rows known from the vintage's date.

    Return the settings and the sheet to go on with, and notes. Other tables pass unchanged.
    """
    if not table.columns:
        _refuse_later_releases(sheet)
    by_series = _dated_headers(sheet) if table.layout != "wide" else {}
    published = {n: day for vintages in by_series.values() for n, day in vintages.items()}
    picked = [sheet.named(name) for name in table.columns]
    if not published or (picked and None not in picked and published.keys().isdisjoint(picked)):
        return table, sheet, []
    has_several = any(len(vintages) > 1 for vintages in by_series.values())
    if not has_several:
        dated = ", ".join(sheet.names[n] for n in list(published)[:5])
        note = (
            f"{sheet.place}: {dated} seems to be one vintage, which holds every revision made by "
            "that date. Give all the vintages, to see what was known at the time."
        )
        return table, sheet, [note]

    date = sheet.time_column(table.time, besides=published)
    if date is None:
        raise DataError(
            f"{sheet.place} has a column for each date, and no column of dates. Give it a row for "
            "each date."
        )
    sheet = sheet.without_totals(date)
    keys = {"date": sheet.times(date).wall}
    if not _are_vintages(sheet, keys["date"], max(by_series.values(), key=len)):
        return table, sheet, []
    others = [n for n in sheet.names if n not in (date, *sheet.parts_of_time(date), *published)]
    ticker = None if table.layout else sheet.ticker_column([], table.ticker)
    if ticker is not None:
        keys["ticker"] = sheet.texts(ticker).to_numpy()

    for column in picked:  # Naming one vintage's column picks that vintage.
        if column in published:
            by_series[sheet.names[column]] = {column: published[column]}
    parts = [
        _new_figures(sheet, pd.DataFrame(keys), name or "value", vintages)
        for name, vintages in by_series.items()
    ]
    stacked = pd.concat(parts, ignore_index=True)
    settings = {"known_at": VINTAGE, "lag": None, "time": "date", "ticker": None, "where": None}
    note = (
        f"{sheet.place} has a column for each of {len(published):,} vintages. Each is taken as "
        "known from its own date, whatever the lag."
    )
    undated = [sheet.names[n] for n in others if n != ticker and sheet.names[n]]
    if undated:
        note += f" To take {', '.join(undated[:5])}, name them under columns in another Table."
    return table.model_copy(update=settings), Sheet.of(stacked, table.read, sheet.place), [note]


def _refuse_later_releases(sheet: Sheet) -> None:
    """Refuse revisions that stand beside a first release, with no dates of their own."""
    headers = sheet.names.values()
    first = [name for name in headers if _FIRST_RELEASE.fullmatch(plain(name))]
    later = [name for name in headers if _LATER_RELEASE.fullmatch(plain(name))]
    if first and later:
        raise DataError(
            f"{sheet.place}: {later[0]!r} seems to be a later release of {first[0]!r}, which would "
            f"be seen as early as that. Take the first alone, with columns={first!r}. Each later "
            "one needs a Table with a lag of its own."
        )


def _dated_headers(sheet: Sheet) -> dict[str, Vintages]:
    """Group the headers that end in a date by the series that they name."""
    by_series: dict[str, Vintages] = defaultdict(dict)
    with_days = {}
    for column, header in sheet.names.items():
        match = _DAY_SUFFIX.fullmatch(header[:100])
        split = None if match else _series_and_period_end(header[:100])
        if match:
            with_days[column] = match
        elif split:
            by_series[split[0]][column] = split[1]
    if with_days:
        texts = [match[2] for match in with_days.values()]
        order = sheet.options.date_order
        days, _ = parse_days(texts, sheet.place, order, intraday=False, may_be_sparse=True)
        for (column, match), day in zip(with_days.items(), days, strict=True):
            if day is not pd.NaT:
                by_series[match[1]][column] = day
    return by_series


def _series_and_period_end(header: str) -> tuple[str, pd.Timestamp] | None:
    """Split ROUTPUT65Q4 or GDP_2021-04 into its series and the last day of its vintage."""
    for pattern in _PERIOD_SUFFIXES:
        match = pattern.fullmatch(header)
        if not match:
            continue
        parts = match.groupdict()
        year = int(parts["year"])
        if year < 100:
            year += 1900 if year >= 60 else 2000
        if "quarter" in parts:
            month = 3 * int(parts["quarter"])
        else:
            month = (
                int(parts["month"]) if parts["month"].isdigit() else month_in(parts["month"]) or 0
            )
        if 1 <= month <= 12:
            return parts["name"], pd.Timestamp(year, month, 1) + pd.offsets.MonthEnd()
    return None


def _are_vintages(sheet: Sheet, dates: pd.DatetimeIndex, vintages: Vintages) -> bool:
    """Tell vintages from other columns with dates in their names, such as futures by expiry.

    A vintage is mostly of periods that had begun. In a daily series, the next one either repeats
    most of its figures, or starts when it does and goes on longer.
    """
    last_two = sorted(vintages, key=vintages.__getitem__)[-2:]
    if any(map(sheet.is_text, last_two)):
        return False
    earlier, later = (sheet.numbers(column).to_numpy(float) for column in last_two)
    filled = dates[~np.isnan(later)]
    if len(filled) and np.mean(filled <= vintages[last_two[1]]) < 0.2:
        return False
    days = dates.unique().sort_values()
    is_daily = len(days) > 1 and (days[1:] - days[:-1]).median() < pd.Timedelta(days=5)
    in_both = ~np.isnan(earlier) & ~np.isnan(later)
    if not is_daily or not in_both.any() or np.mean(earlier[in_both] == later[in_both]) >= 0.2:
        return True
    filled_earlier = dates[~np.isnan(earlier)]
    return bool(filled_earlier.min() == filled.min() and filled_earlier.max() < filled.max())


def _new_figures(sheet: Sheet, keys: pd.DataFrame, name: str, vintages: Vintages) -> pd.DataFrame:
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
