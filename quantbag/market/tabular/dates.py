"""Cells to times. The order of day and month is decided once for a whole file."""

import datetime as dt
import re
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quantbag.errors import DataError
from quantbag.market.files.headers import folded
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular.cells import as_text
from quantbag.timing import zone_name

# How each month's name begins in English, German, French, Spanish, Portuguese, Italian, Dutch and
# the Nordic languages.
_MONTHS = (
    "jan|ene|gen feb|fev mar|mrz|maa|mrt apr|avr|abr may|mai|mag|mei|maj jun|juin|giu "
    "jul|juil|lug aug|aou|ago "
)
_MONTHS += "sep|set oct|okt|out|ott nov dec|dez|dic|des"
_MONTH = re.compile("|".join(f"({starts})" for starts in _MONTHS.split()))
_QUARTER = re.compile(r"[Qq]([1-4])")
_STAMP = (
    r"(?i)^(?P<day>.*?)(?:[T\s,_]+(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\.?)?|\d{6})"
    r"\s*(?P<zone>[a-z]+/[a-z_]+|[a-z]{0,4}\s*(?:[+-]\d\d?(?::?\d\d)?)?))?$"
)
_CLOCK = re.compile(r"(\d\d?):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_ZONE = re.compile(r"([A-Z]*)\s*(?:([+-])(\d\d?):?(\d\d)?)?")
_ZONE_HOURS = {
    "": 0,
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_LOOKS_DATED = re.compile(
    r"(?<![\d.,])\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}(?![\d.])|^\d{4}[-/]\d\d$|^\d\d?/\d{4}$|\d{4}[年년]"
    r"|^(19|20)\d\d[01]\d[0-3]\d(\D|$)|^(18|19|20)\d\d[mM]?(0[1-9]|1[0-2])$|^\d{4}[mM]\d$|^\d{9,19}(\.0*)?$"
)
_US = "datetime64[us]"
_EARLIEST, _LATEST = np.array(["1700-01-01", "2200-01-01"], _US).view(np.int64)


@dataclass(frozen=True)
class Stamps:
    """The time of each row, and how it was read."""

    wall: pd.DatetimeIndex
    """The clock as written; NaT where a cell is not a time."""
    how: str
    offsets: pd.TimedeltaIndex | None = None
    """How far that clock is ahead of UTC, where the source says."""
    zone: str | None = None

    def take(self, rows: np.typing.NDArray[np.int64] | slice) -> "Stamps":
        return Stamps(
            self.wall[rows],
            self.how,
            None if self.offsets is None else self.offsets[rows],
            self.zone,
        )


def looks_dated(cell: object) -> bool:
    """Whether a cell is probably a date; enough to tell data rows from titles."""
    if isinstance(cell, dt.date | pd.Period):
        return True
    text = str(cell).strip()
    return len(text) < 50 and bool(
        _LOOKS_DATED.search(text) or (_month(text) and re.search(r"\b\d\d(\d\d)?\b", text))
    )


def looks_like_clock(cell: object) -> bool:
    return bool(re.fullmatch(r"\d{1,6}", str(cell).strip()) or _CLOCK.fullmatch(str(cell).strip()))


def parse_times(
    column: pd.Series, clock: pd.Series | None, place: str, options: ReadOptions
) -> Stamps:
    """The times in ``column``, with the time of day from ``clock`` where that has a column of its
    own.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        stamps = _from_index(pd.DatetimeIndex(column.array), "dates")
    elif not options.date_format and (iso := _from_iso(column)):
        stamps = iso
    else:
        stamps = _from_text(
            as_text(column).str.strip(" \t\"'\xa0"), clock is not None, place, options
        )
    if clock is None:
        return stamps
    codes, texts = pd.factorize(as_text(clock).str.strip())
    # Digits alone are hours, then minutes, then seconds, and may have lost their leading zeros.
    width = max((len(text) + len(text) % 2 for text in texts if text.isdigit()), default=0)
    times = _durations(
        [_seconds(text.zfill(width).ljust(4, "0") if text.isdigit() else text) for text in texts]
    )
    return Stamps(stamps.wall.normalize() + times[codes], stamps.how, stamps.offsets, stamps.zone)


def _from_index(index: pd.DatetimeIndex, how: str) -> Stamps:
    if index.tz is None:
        return Stamps(index if index.unit == "us" else index.as_unit("us"), how)
    wall = index.tz_localize(None).as_unit("us")
    return Stamps(wall, how, wall - index.tz_convert(None).as_unit("us"), zone_name(index))


def _from_iso(cells: pd.Series) -> Stamps | None:
    """The quick way, for text that is all ISO dates or times with no offset."""
    with suppress(pa.ArrowException, OverflowError):
        texts = pa.array(cells.array)
        if pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type):
            return Stamps(_plausible(np.asarray(texts.cast(pa.timestamp("us")))), "ymd")
    return None


def _from_text(cells: pd.Series, has_clock: bool, place: str, options: ReadOptions) -> Stamps:
    pattern = options.date_format
    if pattern:
        try:
            parsed = pd.to_datetime(cells, format=pattern, errors="coerce", utc="%z" in pattern)
        except (ValueError, re.error) as error:
            raise DataError(f"Cannot use {option('date_format', pattern)}: {error}.") from error
        return _from_index(pd.DatetimeIndex(parsed), pattern)
    iso = _from_iso(cells)
    if iso:
        return iso
    counts = cells.str.fullmatch(
        r"(?:-?\d{5,19}(?:[.,]\d+)?(?:[eE]\+?\d\d)?|-?\d\.\d+[eE]\+?\d\d|0)"
    )
    if counts.sum() > cells.str.contains(r"\d").sum() / 2:
        rounded = cells[cells.str.fullmatch(r"\d[.,]\d{1,5}[eE]\+?\d\d")]
        if rounded.size > counts.sum() / 2:
            raise DataError(
                f"{place}: times such as {rounded.iloc[0]!r} have lost their last digits, as "
                "happens when a spreadsheet saves long numbers. Export the file again from its "
                "source."
            )
        return _from_counts(
            pd.to_numeric(cells.where(counts).str.replace(",", ".")).to_numpy(
                float, na_value=np.nan
            )
        )

    parts = pc.extract_regex(pa.array(cells.str.normalize("NFKC").str.replace("\n", " ")), _STAMP)
    (day, days), (clock, clocks), (zone, zones) = (
        pd.factorize(pc.struct_field(parts, name).to_pandas()) for name in ("day", "clock", "zone")
    )
    intraday = has_clock or len(clocks) > 2
    dates, how = _dates(list(days), intraday, place, options.date_order)
    wall = dates[day] + _durations([_seconds(text or "0:00") for text in clocks])[clock]
    if not any(zones):
        return Stamps(wall, how)
    named = zones[zones != ""]
    if len(named) == 1 and "/" in named[0] and named[0] in zoneinfo.available_timezones():
        return Stamps(wall, how, zone=named[0])
    offsets = _durations([_offset_seconds(text) for text in zones])[zone]
    unzoned = np.asarray(zones == "")[zone] & (wall != wall.normalize())
    return Stamps(wall.where(offsets.notna() & ~unzoned), how, offsets)


def _plausible(times: np.typing.NDArray[np.datetime64]) -> pd.DatetimeIndex:
    ticks = times.view(np.int64)
    inside = (ticks > _EARLIEST) & (ticks < _LATEST)
    return pd.DatetimeIndex(
        times if inside.all() else np.where(inside, times, np.array("NaT", _US))
    )


def _from_counts(values: np.typing.NDArray[np.float64]) -> Stamps:
    """Times written as one number: compact dates, a spreadsheet's serial days, or time
    since 1970.
    """
    size = np.abs(values)
    typical = np.nanmedian(size)
    if typical < 80_000:
        days = np.where(size < 80_000, values, np.nan) - 25_569
        # Serial days that all fall before 1970 are some other count, such as R's days since 1970.
        seconds = np.round(days * (86_400 if np.nanmax(days) >= 0 else np.nan))
        return Stamps(
            pd.DatetimeIndex(seconds.astype("datetime64[s]").astype(_US)), "spreadsheet serial days"
        )
    digits = len(str(int(typical)))
    # Under nine digits they are never time since 1970, though they may be dates in an order that is
    # not read here.
    pattern = (
        "%Y%m" if digits < 8 else {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}.get(digits)
    )
    if pattern:
        texts = pd.Series(np.where(size < 1e15, values, 0).astype(np.int64)).astype("str")
        compact = _plausible(pd.to_datetime(texts, format=pattern, errors="coerce").to_numpy(_US))
        if digits < 12 or compact.notna().mean() > 0.9:
            return _from_index(compact, pattern)
    # Some files change unit part-way. Rows are judged singly unless milliseconds run back into the
    # early 1970s.
    if ((size > 5e9) & (size < 1e11)).any():
        size = np.nanmax(size)
    micros = values * np.select(
        [size < 1e10, size < 1e13, size < 1e16, size < 1e19], [1e6, 1e3, 1, 1e-3], np.nan
    )
    wall = pd.DatetimeIndex(np.round(micros, -3).astype(_US))
    return Stamps(wall, "time since 1970", wall - wall)


def _dates(
    texts: list[str], intraday: bool, place: str, order: str | None
) -> tuple[pd.DatetimeIndex, str]:
    """Distinct dates in the order they appear, read in the one order of day, month and year that
    fits them.
    """
    spelled = (_QUARTER.sub(lambda match: f" {3 * int(match[1]) - 2} ", text) for text in texts)
    parts = [
        (re.findall(r"\d+", text), _month(text)) if len(text) < 50 else ([], None)
        for text in spelled
    ]
    months = [month for numbers, month in parts if month and len(numbers) == 1]
    if len(months) > 2 and all(
        np.diff(months)
    ):  # "Jan-20" is a month of 2020 if no two rows in turn share a month
        parts = [
            ([str(_year(numbers[0]))] if month and len(numbers) == 1 else numbers, month)
            for numbers, month in parts
        ]
    readings = {
        name: pd.DatetimeIndex(
            np.array([_date(numbers, month, name) for numbers, month in parts], dtype=_US)
        )
        for name in ([order] if order else ["dmy", "mdy", "ymd"])
    }
    most = max(dates.notna().sum() for dates in readings.values())
    fitting = {name: dates for name, dates in readings.items() if dates.notna().sum() == most}
    # Minute bars do not come one day a month, nor daily bars one a year.
    longest = pd.Timedelta(days=20 if intraday else 300)
    dense = {
        name: dates
        for name, dates in fitting.items()
        if not abs(dates.dropna().diff()).median() > longest
    }
    (name, dates), *others = (dense or fitting).items()
    for other_name, other in others:
        rows = np.flatnonzero(dates.notna() & (dates != other))
        if len(rows):
            raise DataError(
                f"{place}: every date fits two readings, so {texts[rows[0]]!r} could be {dates[rows[0]].date()} or "
                f'{other[rows[0]].date()}. Set {option("date_order", name)} or date_order="{other_name}".'
            )
    return dates, "unambiguous dates" if others else name


def _date(numbers: list[str], month: int | None, order: str) -> dt.date | None:
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    year_first = bool(numbers) and len(numbers[0]) == 4
    has_year = year_first or (bool(numbers) and len(numbers[-1]) == 4)
    if len(numbers) + bool(month) == 2 and has_year:  # a month alone stands for its first day
        numbers = [*numbers, "1"] if year_first else ["1", *numbers]
        order = "dmy"
    if month:
        numbers = [*numbers[:1], str(month), *numbers[1:]]
        order = "ymd" if order == "ymd" and not has_year else "dmy"
    if len(numbers) != 3:
        return None
    part = dict(zip("ymd" if year_first else order, numbers, strict=True))
    year = _year(part["y"])
    try:
        return dt.date(year, int(part["m"]), int(part["d"])) if 1700 < year < 2200 else None
    except (ValueError, OverflowError):
        return None


def _year(digits: str) -> int:
    """Two digits are the latest such year that is not far in the future."""
    if len(digits) != 2:
        return int(digits)
    return int(digits) + (2000 if int(digits) + 2000 <= dt.date.today().year + 1 else 1900)


def _month(text: str) -> int | None:
    """The last word that names a month; a weekday that looks like one comes before it."""
    found = [
        match for word in re.findall(r"[^\W\d_]{3,}", text) if (match := _MONTH.match(folded(word)))
    ]
    return found[-1].lastindex if found else None


def _seconds(clock: str) -> float:
    match = _CLOCK.fullmatch(clock)
    if not match:
        return np.nan
    hour = int(match[1])
    minute = int(match[2])
    second = float((match[3] or "0").replace(",", "."))
    if match[4]:
        hour = hour % 12 + 12 * (match[4].lower() == "p")
    return (
        hour * 3600 + minute * 60 + second if hour <= 24 and minute < 60 and second < 61 else np.nan
    )


def _offset_seconds(zone: str) -> float:
    match = _ZONE.fullmatch(zone.upper())
    if not match or match[1] not in _ZONE_HOURS:
        return np.nan
    east = int(match[3] or 0) * 3600 + int(match[4] or 0) * 60
    return _ZONE_HOURS[match[1]] * 3600 + (-east if match[2] == "-" else east)


def _durations(seconds: list[float]) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex(
        np.round(np.array(seconds, dtype=float) * 1e6).astype("timedelta64[us]")
    )
