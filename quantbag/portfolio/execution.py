"""How a book's orders fared, and where they stand after the last bar."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.ledger import bars, layout, stops
from quantbag.portfolio.ledger.layout import Entries, MarketArrays, Terms

COUNTED = ("fills", "cut", "locked", "expired", "exits", "ambiguous", "write_offs")
FIGURES = ("cost_bps", "unfilled", *COUNTED)


def checked_cash(cash: float) -> float:
    if not (isinstance(cash, Real) and 0 < cash < np.inf):
        raise StudyError(f"cash = {cash!r}: it should be a positive number, such as 100_000.")
    return float(cash)


def _bps_paid(entries: Entries, kind: int) -> float:
    """Return one kind of cost in basis points of the value traded, from costs summed over time."""
    traded = entries.totals[:, layout.TRADED].sum()
    return float(entries.costs[0, kind] / traded / BASIS_POINT) if traded else np.nan


def summary(entries: Entries) -> pd.Series:
    """Return the ``FIGURES`` of a pass."""
    equity = entries.totals[:, layout.EQUITY]
    unfilled = entries.totals[:, layout.UNFILLED]
    is_open = equity > 0
    figures = {
        "cost_bps": _bps_paid(entries, layout.COMMISSION) + _bps_paid(entries, layout.SPREAD),
        "unfilled": np.mean(unfilled[is_open] / equity[is_open]),
    }
    counts = {name: entries.counts[layout.COUNTS.index(name)] for name in COUNTED}
    return pd.Series(figures | counts, dtype=float)


def notes(terms: Terms, entries: Entries, *, spread_is_estimated: bool) -> Iterator[str]:
    """Yield a sentence for each way in which orders did not simply fill."""
    count = dict(zip(layout.COUNTS, entries.counts.tolist(), strict=True))
    if terms.fill == layout.SAME_CLOSE:
        yield "Orders filled at the close that decided them (same_close). That is not tradable."
    if count["at_close"]:
        yield (
            f"{count['at_close']:,} of {count['fills']:,} fills "
            f"({count['at_close'] / count['fills']:.0%}) were at the bar's close, because its "
            "open was absent, zero or copied."
        )
    spread_bps = _bps_paid(entries, layout.SPREAD)
    if spread_is_estimated and spread_bps >= 0.05:
        yield (
            f"Spreads estimated for thinly traded tickers added {spread_bps:,.1f} bp to the cost "
            "of the average trade."
        )
    if count["cut"]:
        yield (
            f"Orders cut to {terms.participation * 100:g}% of a bar's usual volume: "
            f"{count['cut']:,}. The rest waited for later bars; on average "
            f"{summary(entries)['unfilled']:.1%} of equity was waiting."
        )
    if count["locked"]:
        yield f"Orders that could not fill on a bar locked at a price limit: {count['locked']:,}."
    if count["held_back"]:
        yield (
            "Purchases that waited, wholly or in part, for a sale that could not fill: "
            f"{count['held_back']:,}."
        )
    if count["under_lot"]:
        yield f"Weights left in cash, as they came to less than one lot: {count['under_lot']:,}."
    if count["expired"]:
        yield f"Limit orders that expired unfilled: {count['expired']:,}."
    if count["ambiguous"]:
        settled = "the worse was assumed" if terms.simple_fills else "it was left to the odds"
        yield (
            f"Bars that could not tell which price came first, so that {settled}: "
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
    """Tabulate what is held after the last close, and what the next bar's orders must honour."""
    positions = entries.positions
    ahead = np.empty(len(positions), layout.STANDING)
    scratch = np.empty(bars.VOLUME_BARS)
    stops.next_bar(market.adjusted_close, market.volume, terms, positions, scratch, ahead)
    is_held = positions["shares"] != 0
    wants_same_side = positions["target"] * positions["side"] > 0
    kept_flat = (positions["barred"] != 0) | ((positions["leaving"] != 0) & wants_same_side)
    kept_flat |= positions["paused"]
    age = entries.baskets["age"][positions["basket"]] if terms.n_baskets else positions["age"]
    bars_left = np.maximum(terms.max_bars - age, 0)
    is_capped = market.least_volume < np.inf
    table = {
        "shares": positions["shares"],
        "weight": np.where(kept_flat, 0.0, positions["target"]),
        "order": np.nan_to_num(positions["order"] - positions["shares"]),
        "entry_price": np.where(is_held, positions["entry"], np.nan),
        "stop": ahead["stop"],
        "take_profit": ahead["take_profit"],
        "bars_left": np.where(is_held, bars_left, np.nan),
        "limit": positions["limit"],
        "stop_distance": ahead["unit"] * min(terms.stop_loss, terms.trailing_stop),
        "profit_distance": ahead["unit"] * terms.take_profit,
        "most_shares": np.where(is_capped, terms.participation * ahead["usual_volume"], np.nan),
    }
    if terms.n_baskets:  # A basket is judged at the close, so its legs have no levels.
        table |= dict.fromkeys(("stop", "take_profit", "stop_distance", "profit_distance"), np.nan)
    exit_due = np.array(("", *layout.REASONS[1:]))[positions["leaving"]]
    return pd.DataFrame(table).replace([np.inf, -np.inf], np.nan).assign(exit=exit_due)
