"""Round places on an axis, with their labels. templates/ticks.js does the same once zoomed."""

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.timing import Floats

MOST = 7
MINUTE = 60
HOUR = 3600
DAY = 86_400
_STEPS_IN_SECONDS = (
    *(1, 2, 5, 15, 30),
    *(MINUTE * count for count in (1, 2, 5, 15, 30)),
    *(HOUR * count for count in (1, 2, 3, 6, 12)),
    *(DAY * count for count in (1, 2, 7, 14)),
)
_STEPS_IN_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000)


def linear(low: float, high: float, kind: str) -> dict[float, str]:
    """Place ticks at multiples of 1, 2 or 5 times a power of ten."""
    least_step = max((high - low) / MOST, 1 if kind == "count" else 0)
    power = 10 ** np.floor(np.log10(least_step))
    step = next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least_step)
    decimals = int(np.ceil(-np.log10(step) - 1e-6))
    if kind == "percent":
        form = figures.percent(max(decimals - 2, 0))
    else:
        form = brief if step >= 1000 else figures.number(max(decimals, 0))
    return {float(place): form(place) for place in _multiples(step, low, high)}


def _multiples(step: float, low: float, high: float) -> Floats:
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


def logarithmic(low: float, high: float) -> dict[float, str]:
    """Place ticks at powers of ten, and between them where there are few."""
    decades = np.log10(high / low)
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1, np.ceil(decades / 6))
    leads = [1]
    if decades < 3.1:
        leads = [1, 2, 5] if decades < 2.1 else [1, 3]
    places = np.outer(powers, leads).ravel()
    return {float(place): brief(place) for place in places if low * 0.999 <= place <= high * 1.001}


def brief(value: float) -> str:
    """Write a large round number with k, M or B."""
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1000:
            return f"{value / size:g}{letter}".replace("-", figures.MINUS)
    return f"{value:z,g}".replace("-", figures.MINUS)


def times(low: float, high: float) -> tuple[dict[float, str], str]:
    """Place ticks among days since 1970. Where they lack the year, also write the span's dates."""
    start, end = (pd.Timestamp(np.datetime64(round(day * DAY), "s")) for day in (low, high))
    least_days = (high - low) / (MOST - 1)
    span = " to ".join(dict.fromkeys([str(start.date()), str(end.date())]))
    step = next((step for step in _STEPS_IN_SECONDS if step >= least_days * DAY), None)
    if step:
        seconds = _multiples(step, low * DAY, high * DAY)
        labels = [_clock_label(time, step) for time in _as_times(seconds)]
    else:
        long_enough = (months for months in _STEPS_IN_MONTHS if months * 30.5 >= least_days)
        months = next(long_enough, _STEPS_IN_MONTHS[-1])
        counts = _multiples(months, start.year * 12, end.year * 12 + 11).astype(int) - 1970 * 12
        seconds = counts.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        seconds = seconds[(low * DAY <= seconds) & (seconds <= high * DAY)]
        labels = [f"{time:%Y}" if time.month == 1 else f"{time:%b}" for time in _as_times(seconds)]
        span = "" if months >= 12 else span
    return dict(zip((seconds / DAY).tolist(), labels, strict=True)), span


def _as_times(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))


def _clock_label(time: pd.Timestamp, step: int) -> str:
    if step < MINUTE:
        return f"{time:%M:%S}"
    return f"{time:%b %d}" if time == time.normalize() else f"{time:%H:%M}"
