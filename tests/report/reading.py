"""Reading a page in the browser, and the files saved beside it."""

import json
import re

import pandas as pd

WIDTHS = (1440, 390)
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim().split('\\n')[0]))"
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"(?<![\w.])[+−-]?\d+(?:,\d{3})*(?:\.\d+)?%?")


def each_width(page):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("new Promise(requestAnimationFrame)")
        yield width


def figure_of(page, title):
    return page.locator("figure:visible", has=page.locator("h3", has_text=re.compile(f"^{title}")))


def frame_of(page, title):
    return figure_of(page, title).locator(".frame")


def rows_of(figure):
    """A table's cells, by the first of each row."""
    return {name: cells for name, *cells in figure.locator("tbody tr").evaluate_all(CELLS)}


def reading(frame):
    """The readout's heading, and its cells by the name of their row."""
    return frame.locator(".readout b").inner_text(), rows_of(frame.locator(".readout"))


def answer(page, section):
    return page.locator(f"#{section} .answer:visible").inner_text()


def as_number(text):
    digits = float(text.replace("−", "-").replace(",", "").rstrip("%"))
    return digits / 100 if text.endswith("%") else digits


def agrees(text, value):
    """Whether a figure on the page is the value, to the last digit that it shows."""
    digits = text.replace("−", "-").replace(",", "").rstrip("%")
    scale = 100 if text.endswith("%") else 1
    decimals = len(digits.partition(".")[2])
    return abs(float(digits) - value * scale) <= 0.5001 * 10**-decimals


def assert_gives(text, *values):
    """Check that a text has these words and figures in this order, among others."""
    position = 0
    without_dates = _DATE.sub("#" * 10, text)
    for value in values:
        if isinstance(value, str):
            assert value in text[position:], (value, text)
            position = text.index(value, position) + len(value)
            continue
        numbers = _NUMBER.finditer(without_dates, position)
        found = next((number for number in numbers if agrees(number[0], value)), None)
        assert found, (value, text)
        position = found.end()


def table(folder, name, model=None):
    rows = pd.read_csv(folder / f"{name}.csv")
    return rows if model is None else rows[rows["model"] == model]


def summary(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))
