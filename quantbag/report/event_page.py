"""The chart and the page of an event study."""

from pathlib import Path

from quantbag.report import figures
from quantbag.report.figures import FINE, ROUND_SHARE, WHOLE
from quantbag.report.palette import nth_pen
from quantbag.report.parts import Bullets, Figure, Part
from quantbag.report.plain_page import save_page
from quantbag.report.shapes import ZERO, Axis, Plot, band, line, plot
from quantbag.report.tables import Column, table_of
from quantbag.study.screening.abnormal_returns import EventFindings

COLUMNS = [
    Column("kind", "Kind"),
    Column("window", "Window"),
    Column("first", "From bar", WHOLE),
    Column("last", "To bar", WHOLE),
    Column("car", "Mean", FINE, interval=True),
    Column("t", "t", figures.number(1, sign=True)),
    Column("p", "p", figures.p_value),
    Column("car_without_doubts", "Without doubtful moves", FINE),
    Column("median", "Median", FINE),
    Column("positive", "Above 0", ROUND_SHARE),
    Column("events", "Events", WHOLE),
    Column("dates", "Dates", WHOLE),
]


def curve(study: EventFindings) -> Plot:
    series = []
    for place, (kind, rows) in enumerate(study.curve.set_index("bar").groupby("kind", sort=False)):
        series.append(band("", nth_pen(place), rows["low"], rows["high"]))
        series.append(line(str(kind), nth_pen(place), rows["car"]))
    reading = (
        "The mean from the window's start, with a 95% band. Only what comes after bar 0 could be "
        "traded."
    )
    x = Axis("Bars after the event", "count")
    y = Axis("Abnormal return", "percent")
    return plot("Cumulative abnormal return", reading, series, x, y, ZERO)


def save(study: EventFindings, folder: Path) -> Path:
    windows = table_of(
        "Abnormal return by window",
        "Before costs. The bands allow for events that share dates, or whose windows overlap.",
        study.summary.rename(columns={"low": "car_low", "high": "car_high"}),
        COLUMNS,
    )
    sections: dict[str, list[Part]] = {
        "Around the events": [
            Figure(curve(study), "wide", "curve"),
            Figure(windows, "wide", "summary"),
        ],
        "Notes": [Bullets(study.notes)],
    }
    tables = {"summary": study.summary, "curve": study.curve, "list": study.events}
    return save_page(folder / "events.html", "Event study", study.sentence, sections, tables)
