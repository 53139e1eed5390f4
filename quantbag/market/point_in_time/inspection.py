"""What was taken for a table's dates, periods, tickers and units, in words.

No guess is right for every file, so ``quantbag inspect`` shows each beside a row of the file and
the first decision that sees that row.
"""

from typing import Any

import numpy as np
import pandas as pd

from quantbag.market.checks.bars import stamp
from quantbag.market.point_in_time.join import Joined
from quantbag.market.point_in_time.rows import ParsedTable
from quantbag.market.point_in_time.table import EVERY_COLUMN
from quantbag.market.tabular.sheet import Sheet
from quantbag.timing import Ints
from quantbag.words import listed

_PERIODS = {1: "a month", 3: "a quarter", 6: "half a year", 12: "a year"}
_CELLS_SHOWN = 10


def describe_table(parsed: ParsedTable, joined: Joined) -> dict[str, Any]:
    """Describe how a table was read, as plain values."""
    rows = parsed.rows
    sheet = parsed.sheet
    keys = parsed.keys
    months = joined.months_a_row(np.ones(len(rows.series), bool))
    bars = np.empty(len(sheet), np.int64)
    bars[rows.order] = joined.arrivals(joined.markets[0][0], months).bar
    if rows.series_of is not None and not rows.is_wide:
        # No decision sees the row of a ticker with no prices.
        bars[rows.order[~np.isin(rows.series, rows.series_of)]] = len(joined.prices)
    sample = int(np.flatnonzero(rows.order == _sample(bars, len(joined.prices)))[0])

    date_columns = [keys.date, *sheet.parts_of_time(keys.date)]
    date_headers = " and ".join(sheet.names[n] or "the first column" for n in date_columns)
    read_as = f"dated {stamp(rows.time.wall[sample])}"
    if rows.known:
        read_as += f", published {stamp(rows.known.wall[sample])}"
    elif months:
        end = pd.Timestamp(joined.period_ends(months)[sample], unit="us")
        read_as += f", for the period to {end.date()}"
    return {
        "source": rows.place,
        "layout": _layout(parsed),
        "rows": len(sheet),
        "dates": f"{date_headers}: {stamp(rows.time.wall.min())} to {stamp(rows.time.wall.max())}",
        "period": _period(parsed, months),
        "known": _known(parsed, joined, months),
        "tickers": _tickers(parsed),
        "columns": [name for name in rows.cells if name not in rows.codes],
        "not_features": sorted(rows.codes),
        "units": _units(joined),
        **sample_row(sheet, bars, joined.prices.index, f"{read_as}; {_values(parsed, sample)}"),
    }


def sample_row(
    sheet: Sheet, bars: Ints, index: pd.DatetimeIndex, read_as: str | None = None
) -> dict[str, Any]:
    """Show one row as it was written, and the first decision that sees it.

    ``bars`` has the first bar that sees each row.
    """
    row = _sample(bars, len(index))
    cells = sheet.table.body.iloc[row, :_CELLS_SHOWN].fillna("")
    written = [f"{sheet.names[n]}={_shown(cell)}".removeprefix("=") for n, cell in cells.items()]
    facts = {"sample_row": f"{sheet.at(row).rpartition(', ')[2]}: {', '.join(written)}"}
    if read_as:
        facts["read_as"] = read_as
    is_seen = bars[row] < len(index)
    return facts | {"first_decision": stamp(index[bars[row]]) if is_seen else "none"}


def _shown(cell: Any) -> str:
    if isinstance(cell, pd.Timestamp):
        return stamp(cell)
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell).strip()[:30]


def _sample(bars: Ints, n_bars: int) -> int:
    """Choose the first row that arrives after the first bar, as its timing then shows."""
    for candidates in ((bars > 0) & (bars < n_bars), bars < n_bars):
        if candidates.any():
            return int(candidates.argmax())
    return 0


def _layout(parsed: ParsedTable) -> str:
    if parsed.rows.series_of is None:
        return "shared by all tickers"
    return "wide" if parsed.rows.is_wide else "long"


def _period(parsed: ParsedTable, months: int) -> str:
    if months:
        return f"{_PERIODS[months]} a row"
    if parsed.keys.known_at in (None, parsed.keys.date):
        return "none: each date counts as written"
    return "by those dates; a revision never displaces a newer period"


def _known(parsed: ParsedTable, joined: Joined, months: int) -> str:
    if parsed.keys.known_at is not None:
        return f"as of {parsed.sheet.names[parsed.keys.known_at]}"
    lag = joined.table.lag
    start = "the period's end" if months else "the row's date"
    if not lag:
        return f"at {start}"
    return f"{lag} bars after {start}" if isinstance(lag, int) else f"{lag} after {start}"


def _tickers(parsed: ParsedTable) -> str:
    rows = parsed.rows
    if rows.series_of is None:
        return "none"
    ticker = parsed.keys.ticker
    header = "the headers" if ticker is None else parsed.sheet.names[ticker]
    text = f"{header}: {(rows.series_of >= 0).sum():,} with prices"
    return f"{text}, and without: {listed(rows.unmatched)}" if rows.unmatched else text


def _units(joined: Joined) -> str:
    percent = joined.table.percent
    if not percent:
        return "as written"
    return f"percent, divided by 100: {'all' if EVERY_COLUMN in percent else ', '.join(percent)}"


def _values(parsed: ParsedTable, sample: int) -> str:
    rows = parsed.rows
    cells = next(iter(rows.cells.values())) if rows.is_wide else rows.cells
    shown = [name for name in cells if name not in rows.codes][:5]
    values = {name: cells[name].iloc[rows.order[sample]] for name in shown}
    return ", ".join(
        f"{name} {value}" if isinstance(value, str) else f"{name} {value:g}"
        for name, value in values.items()
    )
