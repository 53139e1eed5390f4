"""A broker's executions: kept in the signal log once each, and set on the prices' calendar."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import DataError
from quantbag.live.contracts import identify, in_held_contracts
from quantbag.live.log import SignalLog
from quantbag.live.quotes import Quotes, split_ratio
from quantbag.live.records import as_bars
from quantbag.live.signals import Fill, Fills, OrderSheet
from quantbag.market import Prices
from quantbag.market.tabular.dates import Times
from quantbag.timing import Floats, Ints

FARTHEST = 1.4
"""A fill at more than this many times its bar's high, or as far under its low, is a mistake."""
LARGEST_SPLIT = 50
SAME_MONEY = 5e-4
"""An average price is rounded by up to this share of it."""


def log_fills(
    signal_log: SignalLog, files: Sequence[tuple[pd.DataFrame, Times]], prices: Prices
) -> None:
    """Add the fills that the log lacks, all in one file of it, or none."""
    logged = logged_fills(signal_log)
    outdated = [fill for entry in signal_log.of_kind(Fills) for fill in entry.withdrawn]
    added: list[Fill] = []
    withdrawn: list[Fill] = []
    for table, times in files:
        rows = zip(_as_fills(table, times, prices), table["place"], strict=True)
        # A file from before a correction does not undo it.
        stale = {fill for fill in (*outdated, *withdrawn) if fill.id} - set(logged)
        given = [(fill, place) for fill, place in rows if fill not in stale]
        new, corrected = _not_yet_logged(given, logged, table["names"][0])
        _refuse_far_prices(new, signal_log, prices)
        logged = [*_without(logged, corrected), *(fill for fill, _ in new)]
        added += [fill for fill, _ in new]
        withdrawn += corrected
    if added:
        now = clock.now().floor("s")
        signal_log.append(Fills(received_at=now, fills=added, withdrawn=withdrawn))


def logged_fills(signal_log: SignalLog) -> list[Fill]:
    entries = signal_log.of_kind(Fills)
    fills = [fill for entry in entries for fill in entry.fills]
    return _without(fills, [fill for entry in entries for fill in entry.withdrawn])


def on_calendar(
    fills: Sequence[Fill], sheets: Sequence[OrderSheet], quotes: Quotes, prices: Prices
) -> pd.DataFrame:
    """Tabulate fills with their ``row`` and ``column``, in the shares and prices of today's quotes.

    A fill after the last bar has the row after it.
    """
    table = pd.DataFrame([dict(fill) for fill in fills], columns=list(Fill.model_fields))
    table = table.astype({"shares": float, "price": float, "fee": float})
    times = pd.DatetimeIndex(pd.to_datetime(table["time"], format="ISO8601")).as_unit("us")
    rows = rows_of(times, prices)
    columns = quotes.tickers.get_indexer(table["ticker"])
    closes = quotes.close[np.minimum(rows, len(prices) - 1), columns]

    # A vendor may restate its closes after a split. The order sheets show by how much, and the
    # fill's own price shows on which side of the split it was.
    sheet_rows, factors = restatements(sheets, quotes, prices)
    padded = np.vstack(
        [np.ones((1, len(quotes.tickers))), factors, np.ones((1, len(quotes.tickers)))]
    )
    after = sheet_rows.searchsorted(rows) + 1
    choices = np.stack([padded[after, columns], padded[after - 1, columns], np.ones(len(rows))])
    with np.errstate(divide="ignore", invalid="ignore"):
        misfit = np.abs(np.log(table["price"].to_numpy() / split_ratio(choices) / closes))
    factor = choices[np.nan_to_num(misfit, nan=np.inf).argmin(axis=0), np.arange(len(rows))]
    return table.assign(
        time=times,
        row=rows,
        column=columns,
        shares=table["shares"] * split_ratio(factor),
        price=table["price"] / factor,
    )


def bought_since_last_bar(fills: Sequence[Fill], prices: Prices) -> dict[str, float]:
    """Add up, by ticker or contract, the fills that no bar covers yet."""
    times = pd.to_datetime([fill.time for fill in fills], format="ISO8601").as_unit("us")
    bought: dict[str, float] = defaultdict(float)
    for fill, row in zip(fills, rows_of(times, prices), strict=True):
        if row == len(prices):
            bought[fill.ticker] += fill.shares
    return bought


def restatements(
    sheets: Sequence[OrderSheet], quotes: Quotes, prices: Prices
) -> tuple[Ints, Floats]:
    """Give each sheet's row, and each close as it was quoted then over the same close today."""
    rows = quotes.rows_of_bars(as_bars([sheet.bar for sheet in sheets], prices))
    then = pd.DataFrame([sheet.quotes for sheet in sheets], columns=quotes.tickers, dtype=float)
    factors = then / quotes.close[rows]
    return rows, factors.where(factors > 0).bfill().fillna(1.0).to_numpy()


def rows_of(times: pd.DatetimeIndex, prices: Prices) -> Ints:
    """Find the bar in which each moment falls. Both are on the exchange's clock."""
    bars = prices.index.tz_localize(None)
    if not prices.intraday:
        # A week's or a month's bar may bear its first date, and then holds the days after it.
        gaps = np.diff(bars[-50:])
        is_long = len(gaps) > 0 and np.median(gaps) >= np.timedelta64(5, "D")
        if not (is_long and ((bars.day_of_week == 0).mean() > 0.8 or (bars.day <= 4).all())):
            return np.asarray(bars.searchsorted(times.normalize()))
    length = pd.Series(bars[-50:]).diff().median()
    rows = np.maximum(bars.searchsorted(times, side="right") - 1, 0)
    return np.where(times >= bars[-1] + length, len(bars), rows)


def _as_fills(table: pd.DataFrame, times: Times, prices: Prices) -> list[Fill]:
    identities = identify(table["ticker"], prices)
    if prices.intraday and times.wall.is_normalized:
        raise DataError(
            f"{table['place'][0]}: the bars have a time of day, and the fills only dates. Export "
            "them with their times."
        )
    # The earliest clock on Earth is 14 hours ahead of UTC.
    latest = clock.now().tz_localize(None) + pd.Timedelta(hours=14)
    fills = []
    for row, held in enumerate(identities):
        time = times.wall[row]
        zone = prices.index.tz or prices.listing(held.ticker).timezone
        if times.utc is not None and zone and not times.wall.is_normalized:
            utc = times.utc[row]
            time = (utc if utc.tz else utc.tz_localize("UTC")).tz_convert(zone).tz_localize(None)
        if time > latest:
            raise DataError(
                f"{table['place'][row]} is dated {time.date()}, which is in the future. Correct "
                "the date, or set date_order under the study's [read]."
            )
        numbers = {name: table[name][row] for name in ("shares", "price", "fee")}
        if held.ticker in prices.close and prices.instrument(held.ticker).kind != "future":
            numbers["price"] = abs(numbers["price"])  # Some brokers sign it as the cash flows.
        text = str(time.date()) if time == time.normalize() else str(time)
        fills.append(Fill(time=text, ticker=str(held), id=table["id"][row], **numbers))
    return fills


def _not_yet_logged(
    given: list[tuple[Fill, str]], logged: list[Fill], ids_name: str
) -> tuple[list[tuple[Fill, str]], list[Fill]]:
    """Find a file's new fills, each with its place, and the logged ones that they correct.

    Two equal rows of one file are two fills. So each logged fill answers for one row only.
    """
    unmatched: dict[tuple[str, str, float], list[Fill]] = defaultdict(list)
    for fill in logged:
        unmatched[_key(fill)].append(fill)
    strangers = []
    for fill, place in given:
        alike = unmatched[_key(fill)]
        twins = [old for old in alike if old.price == fill.price and not _are_told_apart(old, fill)]
        # A fee may be added or mended later. A file with no fees takes none away.
        same = [old for old in twins if fill.fee in (old.fee, 0)]
        if same:
            alike.remove(same[0])
        else:
            strangers.append((fill, place))
    left = [old for alike in unmatched.values() for old in alike]
    by_id = _corrections_by_id([fill for fill, _ in given], left, ids_name)
    corrected = [by_id[fill] for fill, _ in strangers if fill in by_id]
    for old in corrected:
        unmatched[_key(old)].remove(old)
    unnamed = [fill for fill, _ in strangers if fill not in by_id]
    left = _without(left, corrected)
    regrouped = _regrouped(unnamed, left)
    strangers = [(fill, place) for fill, place in strangers if fill not in regrouped]
    _refuse_overlaps([(fill, place) for fill, place in strangers if fill not in by_id], left)
    for fill, place in strangers:
        alike = [] if fill in by_id else unmatched[_key(fill)]
        rivals = [old for old in alike if not _are_told_apart(old, fill)]
        earlier = [
            old for old in rivals if old.price == fill.price or (old.id and old.id == fill.id)
        ]
        if earlier:
            alike.remove(earlier[0])
            corrected.append(earlier[0])
        elif rivals:
            raise DataError(
                f"{place}: the log has {fill.shares:g} {fill.ticker} on {fill.time[:10]} at "
                f"{rivals[0].price:g}, and this file has them at {fill.price:g}. Nothing was "
                "logged. If these are two fills, give both in one file. To correct the first, "
                "give it, its opposite and the right one."
            )
    return strangers, corrected


def _corrections_by_id(given: list[Fill], logged: list[Fill], ids_name: str) -> dict[Fill, Fill]:
    """Pair each row with the logged fill of its id, where both are the only ones that have it."""

    def key(fill: Fill) -> tuple[object, ...]:
        day, *rest = _side_on_day(fill)
        return fill.id, *rest, None if ids_name == "order" else day  # An order may fill for days.

    rows = _grouped(given, key)
    earlier = _grouped(logged, key)
    return {
        fill: earlier[key(fill)][0]
        for fill in given
        if ids_name and fill.id and len(rows[key(fill)]) == len(earlier[key(fill)]) == 1
    }


def _regrouped(new: list[Fill], logged: list[Fill]) -> set[Fill]:
    """Find the rows that are logged fills over again, added up or split into their executions."""
    earlier = _grouped(logged, _side_on_day)
    regrouped = set()
    for key, fills in _grouped(new, _side_on_day).items():
        others = [old for old in earlier[key] if not all(_ids_differ(old, new) for new in fills)]
        shares, money = _totals(fills)
        logged_shares, logged_money = _totals(others)
        is_same = np.isclose(shares, logged_shares) and np.isclose(money, logged_money, SAME_MONEY)
        if is_same and (len(fills) != len(others) or _are_of_two_exports(fills[0], others[0])):
            regrouped.update(fills)
    return regrouped


def _refuse_overlaps(new: list[tuple[Fill, str]], logged: list[Fill]) -> None:
    """Refuse rows that may hold some of a logged fill under another kind of id."""
    earlier = _grouped(logged, _side_on_day)
    for fill, place in new:
        others = [old for old in earlier[_side_on_day(fill)] if _are_of_two_exports(old, fill)]
        if others:
            header = _id_header(others[0])
            raise DataError(
                f"{place}: the log has {_totals(others)[0]:g} {fill.ticker} on {fill.time[:10]} "
                f"by their {header}, which this file's {_id_header(fill)} cannot be matched with. "
                f"Nothing was logged. Give that whole day in the export that has {header}. If "
                f"these are other trades, head their ids {header} too."
            )


def _totals(fills: list[Fill]) -> tuple[float, float]:
    return sum(fill.shares for fill in fills), sum(fill.shares * fill.price for fill in fills)


def _grouped(fills: list[Fill], key: Callable[[Fill], Hashable]) -> dict[Hashable, list[Fill]]:
    groups = defaultdict(list)
    for fill in fills:
        groups[key(fill)].append(fill)
    return groups


def _side_on_day(fill: Fill) -> tuple[str, str, bool]:
    return fill.time[:10], fill.ticker, fill.shares > 0


def _key(fill: Fill) -> tuple[str, str, float]:
    return fill.time[:10], fill.ticker, fill.shares


def _are_told_apart(one: Fill, other: Fill) -> bool:
    """Whether ids, or else times of day, show two fills of one day to be different ones."""
    if _are_of_two_exports(one, other):  # An order's time is not its execution's.
        return False
    times_differ = len(one.time) > 10 and len(other.time) > 10 and one.time != other.time
    return times_differ or _ids_differ(one, other)


def _ids_differ(one: Fill, other: Fill) -> bool:
    return bool(one.id and other.id and one.id != other.id and not _are_of_two_exports(one, other))


def _are_of_two_exports(one: Fill, other: Fill) -> bool:
    """Whether two fills have ids of different kinds, such as an order's and an execution's."""
    return bool(one.id and other.id) and _id_header(one) != _id_header(other)


def _id_header(fill: Fill) -> str:
    return fill.id.partition(":")[0]


def _without(fills: list[Fill], withdrawn: list[Fill]) -> list[Fill]:
    to_drop = Counter(withdrawn)
    kept = []
    for fill in fills:
        if to_drop[fill]:
            to_drop[fill] -= 1
        else:
            kept.append(fill)
    return kept


def _refuse_far_prices(new: list[tuple[Fill, str]], signal_log: SignalLog, prices: Prices) -> None:
    """A wrong date, ticker or unit would stay in the log for good."""
    restated = in_held_contracts([fill for fill, _ in new], prices)
    places = [place for _, place in new]
    known = [
        (fill, place)
        for fill, place in zip(restated, places, strict=True)
        if fill.ticker in prices.close
    ]
    if not known:
        return
    quotes = Quotes.of(prices, sorted({fill.ticker for fill, _ in known}))
    sheets = last_of_each_bar(signal_log.of_kind(OrderSheet))
    table = on_calendar([fill for fill, _ in known], sheets, quotes, prices)
    for (fill, place), row, column, price in zip(
        known, table["row"], table["column"], table["price"], strict=True
    ):
        # A split may have come since the last bar.
        farthest = FARTHEST * LARGEST_SPLIT if row == len(prices) else FARTHEST
        if row == len(prices) and price <= 0:
            continue  # A future may have gone through zero.
        row = min(row, len(prices) - 1)
        bar = [frame[fill.ticker].iloc[row] for frame in (prices.open, prices.high, prices.low)]
        traded = [quotes.close[row, column], *(np.array(bar) * quotes.to_quoted[row, column])]
        if np.nanmin(traded) > 0 and not (
            np.nanmin(traded) / farthest < price < np.nanmax(traded) * farthest
        ):
            raise DataError(
                f"{place} has {fill.ticker} at {fill.price:g}, and its close of "
                f"{prices.stamp(prices.index[row])} is {traded[0]:g}. Nothing was logged. Check "
                "the date, the currency, and whether the prices allow for a later split."
            )


def last_of_each_bar(sheets: Sequence[OrderSheet]) -> list[OrderSheet]:
    """Keep the last order sheet of each bar, oldest first."""
    last = {sheet.bar: sheet for sheet in sheets}
    return sorted(last.values(), key=lambda sheet: pd.to_datetime(sheet.bar, utc=True))
