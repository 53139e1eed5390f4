"""Holdings that were stated after a fill, but before that fill was given.

The log keeps holdings as they were at a bar's close, and adds each later fill. So a fill that they
already included is taken out of them once it is known.
"""

import numpy as np
import pandas as pd

from quantbag.live.deadlines import Hours, PanelHours
from quantbag.live.fills import last_of_each_bar, rows_of
from quantbag.live.log import SignalLog
from quantbag.live.records import as_bars
from quantbag.live.signals import Fills, OrderSheet
from quantbag.market import Prices
from quantbag.market.exchanges import NEW_YORK


def sheets_at_their_closes(signal_log: SignalLog, prices: Prices) -> list[OrderSheet]:
    """Give the last order sheet of each bar, oldest first, with no later fill in its holdings."""
    fills = _changes(signal_log, prices)
    hours = PanelHours(prices)
    sheets = []
    last_stated = None
    for number, sheet in enumerate(signal_log.entries):
        if not isinstance(sheet, OrderSheet):
            continue
        if sheet.holdings is None:
            sheets.append(sheet)
            last_stated = last_stated or sheet  # Its orders were for an account with no shares.
            continue
        holdings = dict(sheet.holdings)
        row = _row(sheet, prices)
        is_late = (fills["entry"] > number) & (fills["row"] > row)
        is_late &= fills["time"] < pd.Timestamp(sheet.ordered_at.date()) + pd.Timedelta(days=2)
        for name, late in fills[is_late].groupby("ticker"):
            ticker = name if name in prices.close else name.rpartition(" ")[0]
            # In a replay the clock says nothing of what the holdings include.
            if ticker not in prices.close or hours[ticker].is_overdue(
                prices.index[row], pd.Timestamp(sheet.ordered_at)
            ):
                continue
            expected = None
            if last_stated:
                between = fills["row"].between(_row(last_stated, prices) + 1, row)
                expected = (last_stated.holdings or {}).get(name, 0.0)
                expected += fills["shares"][between & (fills["ticker"] == name)].sum()
            zone = prices.index.tz or prices.listing(ticker).timezone or NEW_YORK
            made = _made_before(late, sheet, hours[ticker], str(zone))
            included = _included(sheet, name, expected, *made)
            holdings[name] = holdings.get(name, 0.0) - included
        last_stated = sheet.model_copy(update={"holdings": holdings})
        sheets.append(last_stated)
    return last_of_each_bar(sheets)


def _changes(signal_log: SignalLog, prices: Prices) -> pd.DataFrame:
    """Tabulate the fills by their ``entry`` of the log. A withdrawn one stands as its opposite."""
    changes = [
        (number, fill.time, fill.ticker, sign * fill.shares)
        for number, entry in enumerate(signal_log.entries)
        if isinstance(entry, Fills)
        for sign, fills in ((1, entry.fills), (-1, entry.withdrawn))
        for fill in fills
    ]
    table = pd.DataFrame(changes, columns=["entry", "time", "ticker", "shares"])
    times = pd.DatetimeIndex(pd.to_datetime(table["time"], format="ISO8601")).as_unit("us")
    return table.assign(time=times, row=rows_of(times, prices))


def _row(sheet: OrderSheet, prices: Prices) -> int:
    bar = as_bars([sheet.bar], prices)[0]
    return max(int(prices.index.searchsorted(bar, side="right")) - 1, 0)


def _made_before(
    fills: pd.DataFrame, sheet: OrderSheet, hours: Hours, zone: str
) -> tuple[float, float]:
    """Add up the shares that were surely filled before a sheet was made, and perhaps were.

    A fill with only a date came between that day's open and its close.
    """
    local = pd.Timestamp(sheet.ordered_at).tz_convert(zone).tz_localize(None)
    is_before = fills["time"] <= local
    is_today = fills["time"] == local.normalize()
    if not is_today.any():
        return (fills["shares"][is_before].sum(),) * 2
    opens, closes = hours.session(local.normalize())
    surely = is_before & (~is_today | (sheet.ordered_at >= closes))
    perhaps = is_before & (~is_today | (sheet.ordered_at >= opens))
    return fills["shares"][surely].sum(), fills["shares"][perhaps].sum()


def _included(
    sheet: OrderSheet, name: str, expected: float | None, surely: float, perhaps: float
) -> float:
    """Find how many of the shares filled before a sheet are in its holdings.

    They may come from an older statement of the broker's, so only their excess over the
    ``expected`` shares counts. With no earlier account to go by, the clock decides.
    """
    stated = (sheet.holdings or {}).get(name, 0.0)
    is_its_order = np.isclose(perhaps, sheet.orders.get(name, 0.0))
    if expected is not None:
        most = surely if is_its_order else perhaps
        return float(np.clip(stated - expected, min(most, 0), max(most, 0)))
    if is_its_order:
        return 0.0
    return float(perhaps if np.isclose(perhaps, stated) else surely)
