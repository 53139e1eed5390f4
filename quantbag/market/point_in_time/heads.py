"""Finding a table's header, and telling its dates, tickers and numbers apart."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.files.headers import field_of, meaning
from quantbag.market.tabular import grid as tables
from quantbag.market.tabular.dates import looks_dated
from quantbag.market.tabular.header_row import Head, Row, label_of
from quantbag.settings import plain

YEAR_OR_MONTH = re.compile(
    r"(1[7-9]|2[01])\d\d(\.0|0[1-9](\.0)?|1[0-2](\.0)?|[-_ ]?[QqMm]\d\d?)?|[Qq][1-4]\W?\d{4}"
)
IDS = ("permno", "gvkey", "id", "sid", "secid", "security_id", "figi", "cusip", "sedol")
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def find_head(rows: Sequence[Row]) -> Head | None:
    """The header is the fullest row of those above the dates or, where there are no dates, the
    first full row.

    One that names a column of dates or tickers comes before any other.
    """
    texts = [list(map(label_of, row)) for row in rows]
    written = [n for n, row in enumerate(texts) if any(row)]
    counts = {n: sum(map(bool, texts[n])) for n in written}
    for n in written[:1]:  # pandas gives its index no header
        counts[n] += not texts[n][0] and all(texts[n][1:]) and not any(map(is_number, texts[n]))
    dated = {
        n: {column for column, cell in enumerate(rows[n][:12]) if is_date(cell)} for n in written
    }
    column, n_dated = (
        Counter(each for n in written for each in sorted(dated[n])).most_common(1) or [(0, 0)]
    )[0]
    first = None
    if n_dated and 2 * n_dated >= len(written) - 20:
        pairs = zip(written[1:], [*written[2:], written[-1]], strict=False)
        first = next((n for n, after in pairs if column in dated[n] & dated[after]), None)
    above = (
        written[:30]
        if first is None
        else [n for n in written if n < first and column not in dated[n]][-30:]
    )
    if not above:
        return None

    def merit(n: int) -> tuple[bool, int, int]:
        keyed = any(field_of(cell) in ("date", "ticker") for cell in texts[n][:12])
        full = counts[n] >= (np.median(list(counts.values())) if first is None else 2)
        return full and keyed, counts[n], -n if first is None else n

    top = max(above, key=merit)
    header = texts[top]
    below = [n for n in written if n > top]
    if first is not None and not any(map(is_id, header)):  # A row of units may stand between.
        below = [n for n in below if dated[n] or any(map(is_number, texts[n]))]
    if (
        first is not None
        and column == 0
        and len(texts[first]) == len(header) + 1
        and texts[first][-1]
    ):
        header = ["", *header]  # R and Kenneth French's library give the dates no header.
    return header, [], next(iter(below), len(rows))


def as_table(source: Any, place: str) -> tables.RawTable:
    """A frame with its index as columns, under their own names.

    Columns by field and ticker become a long table.
    """
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if not (isinstance(source, dict) or tables.is_frame(source)):
        raise DataError(
            f"{place} must be a DataFrame or the path of a file, not a {type(source).__name__}."
        )
    source = tables.as_pandas(source, place)
    if source.columns.nlevels == 2:
        level = next((n for n, name in enumerate(source.columns.names) if is_id(str(name))), 1)
        source = source.rename_axis(columns=["ticker" if n == level else None for n in range(2)])
        source = source.stack(level, future_stack=True)
    levels = source.index.names
    if len(levels) > 1 or (levels[0] is not None and not isinstance(source.index, pd.RangeIndex)):
        twice = [name for name in levels if name is not None and name in source.columns]
        source = source.drop(columns=twice).reset_index(
            names=["" if n is None else n for n in levels], allow_duplicates=True
        )
    return tables.frame_table(source, place)


def header_rank(header: str) -> int:
    """Lower for a plainer header: "ticker" before "name"."""
    return (meaning(header) or ("", 5))[1]


def is_id(header: str) -> bool:
    return field_of(header) == "ticker" or plain(header) in IDS


def is_date(cell: Any) -> bool:
    text = str(cell).strip()
    if (
        re.search(r"[^\W\d_]{10}|^#", text) or len(re.findall(r"[^\W\d_]{3,}", text)) > 3
    ):  # a title that holds a date
        return False
    return cell is not pd.NaT and (looks_dated(cell) or bool(YEAR_OR_MONTH.fullmatch(text)))


def is_number(cell: Any) -> bool:
    if not isinstance(cell, str):
        return (
            isinstance(cell, int | float | np.number | np.bool_) or type(cell).__name__ == "Decimal"
        )
    text = cell.strip()
    number = r"[^\w]{0,3}(?:[A-Z]{3} ?)?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?(?: [A-Z]{3})?[^\w]{0,3}"
    return text.lower() in FLAGS or bool(
        re.fullmatch(number, text)
        and not re.search(r"\d([./])\d+\1\d{4}|^\d{4}\.\d\d\.\d\d|^\d\d\.\d\d\.\d\d$", text)
    )
