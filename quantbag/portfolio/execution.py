"""How a book's orders fared, and where they stand after the last bar."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.ledger import bars, layout
from quantbag.portfolio.ledger.layout import Entries, MarketArrays, Terms

COUNTED = ("fills", "cut", "locked", "expired", "exits", "ambiguous", "write_offs")
FIGURES = ("cost_bps", "unfilled", *COUNTED)


def checked_cash(cash: float) -> float:
    if not (isinstance(cash, Real) and 0 < cash < np.inf):
        raise StudyError(f"cash = {cash!r}: it should be a positive number, such as 100_000.")
    return float(cash)


def _bps_paid(entries: Entries, kind: int) -> float:
    """``entries`` has its costs summed over time."""
    traded = entries.totals[:, layout.TRADED].sum()
    return float(entries.costs[kind] / traded / BASIS_POINT) if traded else np.nan


def summary(entries: Entries) -> pd.Series:
    equity, unfilled = (entries.totals[:, column] for column in (layout.EQUITY, layout.UNFILLED))
    figures = {
        "cost_bps": _bps_paid(entries, layout.COMMISSION) + _bps_paid(entries, layout.SPREAD),
        "unfilled": np.mean(unfilled[equity > 0] / equity[equity > 0]),
    }
    return pd.Series(
        figures | {name: entries.counts[layout.COUNTS.index(name)] for name in COUNTED}, dtype=float
    )


def notes(terms: Terms, entries: Entries, *, estimated: bool) -> Iterator[str]:
    """``estimated`` says that the spread was."""
    count = dict(zip(layout.COUNTS, entries.counts.tolist(), strict=True))
    if terms.fill == layout.SAME_CLOSE:
        yield "Orders filled at the close that decided them (same_close). That is not tradable."
    if count["at_close"]:
        yield (
            f"{count['at_close']:,} of {count['fills']:,} fills "
            f"({count['at_close'] / count['fills']:.0%}) were at the bar's close, because its "
            "open was absent, zero or copied."
        )
    if estimated and (added := _bps_paid(entries, layout.SPREAD)) >= 0.05:
        yield (
            f"Spreads estimated for thinly traded tickers added {added:,.1f} bp to the cost of "
            "the average trade."
        )
    if count["cut"]:
        yield (
            f"Orders cut to {terms.participation * 100:g}% of a bar's usual volume: "
            f"{count['cut']:,}. The rest waited for later bars; on average "
            f"{summary(entries)['unfilled']:.1%} of equity was waiting."
        )
    if count["locked"]:
        yield f"Orders that could not fill on a bar locked at a price limit: {count['locked']:,}."
    if count["expired"]:
        yield f"Limit orders that expired unfilled: {count['expired']:,}."
    if count["ambiguous"]:
        yield (
            "Bars that could not tell which price came first, so that the worse was assumed: "
            f"{count['ambiguous']:,}, beside {count['exits']:,} exits."
        )
    if count["write_offs"]:
        less = f", less {terms.write_off_loss:.0%} on longs," if terms.write_off_loss else ""
        yield (
            f"Positions closed at their last price{less} after {timing.WRITE_OFF.days} days with "
            f"no bar: {count['write_offs']:,}. A real delisting may have paid less."
        )
    if count["ignored"]:
        yield (
            "Weights left in cash, as their ticker had not listed or was written off: "
            f"{count['ignored']:,}."
        )


def standing(market: MarketArrays, terms: Terms, entries: Entries) -> pd.DataFrame:
    now = entries.positions
    figures = np.empty((len(entries.positions), 2))
    bars.next_bar(
        market.close, market.volume, terms.volatility_window, np.empty(bars.VOLUME_BARS), figures
    )
    usual_volume, unit = figures.T
    side = np.where(now["shares"] != 0, now["side"], np.nan)
    step = side * now["unit"]
    fixed = now["entry"] * (1 - step * terms.stop_loss)
    trailing = now["peak"] * (1 - step * terms.trailing_stop)
    kept_flat = (now["barred"] != 0) | ((now["leaving"] != 0) & (now["target"] * now["side"] > 0))
    table = {
        "shares": now["shares"],
        "weight": np.where(kept_flat, 0.0, now["target"]),
        "order": np.nan_to_num(now["order"] - now["shares"]),
        "entry_price": now["entry"] * np.abs(side),
        "stop": side * np.maximum(side * fixed, side * trailing),
        "take_profit": now["entry"] * (1 + step * terms.take_profit),
        "bars_left": np.maximum(terms.max_bars - now["age"], 0) * np.abs(side),
        "limit": now["limit"],
        "stop_distance": unit * min(terms.stop_loss, terms.trailing_stop),
        "profit_distance": unit * terms.take_profit,
        "most_shares": np.where(
            market.least_volume < np.inf, terms.participation * usual_volume, np.nan
        ),
    }
    due = np.array(("", *layout.REASONS[1:]))[now["leaving"]]
    return pd.DataFrame(table).replace([np.inf, -np.inf], np.nan).assign(exit=due)
