"""Round places on an axis, with their labels. templates/ticks.js does the same for a chart that is
zoomed.
"""

import numpy as np
import pandas as pd

from quantbag.report import figures

MOST = 7
DAY = 86_400
_SECONDS = (
    1,
    2,
    5,
    15,
    30,
    60,
    120,
    300,
    900,
    1800,
    3600,
    7200,
    10_800,
    21_600,
    43_200,
    DAY,
    2 * DAY,
    7 * DAY,
    14 * DAY,
)
_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000)


def linear(low: float, high: float, kind: str) -> dict[float, str]:
    least = max((high - low) / MOST, kind == "count")
    step = next(
        size for each in (1, 2, 5, 10) if (size := each * 10 ** np.floor(np.log10(least))) >= least
    )
    scale, unit = (100, "%") if kind == "percent" else (1, "")
    form = figures.number(max(0, int(np.ceil(-np.log10(step * scale) - 1e-6))), unit, scale=scale)
    form = brief if step >= 1000 and not unit else form
    return {
        float(place): form(place)
        for place in np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    }


def logarithmic(low: float, high: float) -> dict[float, str]:
    decades = np.log10(high / low)
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1, np.ceil(decades / 6))
    places = np.outer(
        powers, [1, 2, 5] if decades < 2.1 else [1, 3] if decades < 3.1 else [1]
    ).ravel()
    return {float(place): brief(place) for place in places if low * 0.999 <= place <= high * 1.001}


def brief(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1000:
            return f"{value / size:g}{letter}".replace("-", "−")
    return f"{value:z,g}".replace("-", "−")


def times(low: float, high: float) -> tuple[dict[float, str], str]:
    """For days since 1970: the ticks, and the span's dates where their labels leave the
    year out.
    """
    start, end = (pd.Timestamp(np.datetime64(round(day * DAY), "s")) for day in (low, high))
    least = (high - low) / (MOST - 1)
    step = next((each for each in _SECONDS if each >= least * DAY), None)
    if step:
        seconds = np.arange(np.ceil(low * DAY / step), np.floor(high * DAY / step) + 1) * step
        form = "%b %d" if step >= DAY else "%H:%M" if step >= 60 else "%M:%S"
    else:
        months = next((each for each in _MONTHS if each * 30.5 >= least), _MONTHS[-1])
        counts = (
            np.arange(start.year * 12 // months * months, end.year * 12 + 12, months) - 1970 * 12
        )
        seconds = counts.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        seconds = seconds[(low * DAY <= seconds) & (seconds <= high * DAY)]
        form = "%Y" if months >= 12 else "%b"
    found = pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))
    # Midnight says its day, and January its year.
    wider = {"%H:%M": (found == found.normalize(), "%b %d"), "%b": (found.month == 1, "%Y")}.get(
        form, (False, form)
    )
    labels = np.where(wider[0], found.strftime(wider[1]), found.strftime(form)).tolist()
    span = " to ".join(dict.fromkeys(str(time.date()) for time in (start, end)))
    return dict(zip((seconds / DAY).tolist(), labels, strict=True)), "" if form == "%Y" else span
