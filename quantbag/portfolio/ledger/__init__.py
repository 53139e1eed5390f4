"""The compiled ledger: one pass over the bars.

On each bar, interest and fees accrue on the last close's balances, positions are marked at the new
close, exits and waiting orders fill, and the bar's weights become orders. An order is a target
number of shares, and waits until its ticker's bars have taken all of it. Equity is carried forward
by each bar's gains and costs; cash is whatever of it is not in positions.
"""

import numpy as np

from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.bars import VOLUME_BARS
from quantbag.portfolio.ledger.fills import Pass, PlainPass
from quantbag.portfolio.ledger.layout import Entries, MarketArrays, Terms
from quantbag.portfolio.ledger.walk import ROWS_AT_ONCE, walk
from quantbag.timing import Floats


def run(
    market: MarketArrays,
    terms: Terms,
    weights: Floats,
    cash: float,
    *,
    n_fills: int = 0,
    panels: bool = False,
    costs_by_bar: bool = False,
) -> Entries:
    """Trade ``weights``, which cover the last rows of the market, from ``cash``.

    For a log of the fills, give their number, which an earlier pass on the same terms has counted.
    """
    n_tickers, n_rows = weights.shape
    entries = Entries(
        totals=np.zeros((n_rows, len(layout.TOTALS))),
        costs=np.zeros((n_rows if costs_by_bar else 1, len(layout.COST_KINDS))),
        counts=np.zeros(len(layout.COUNTS), dtype=np.int64),
        positions=np.zeros(n_tickers, layout.POSITION),
        baskets=np.zeros(terms.n_baskets, layout.BASKET),
        ticks=np.zeros(n_tickers if terms.has_exits else 0, layout.TICKS),
        fills=np.zeros(n_fills, layout.FILL),
        panels=np.zeros((2, n_rows if panels else 0, n_tickers)),
    )
    quotes = np.empty((ROWS_AT_ONCE, n_tickers), layout.QUOTE)
    capital_by_group = np.empty(len(market.unseen))
    kind = PlainPass if _is_plain(market, terms) else Pass
    one_pass = kind(market, terms, entries, np.empty(VOLUME_BARS))
    final_equity = walk(one_pass, weights, cash, capital_by_group, quotes)
    # Equity starts at the cash, so what a same-close fill costs on the first bar is shown on the
    # second.
    entries.totals[0, layout.EQUITY] = cash
    if costs_by_bar or n_rows == 1:
        entries.costs[1:2] += entries.costs[0]
        entries.costs[0] = 0
    is_solvent = 0 < final_equity < np.inf
    return entries._replace(shortfall=0.0 if is_solvent else abs(final_equity))


def _is_plain(market: MarketArrays, terms: Terms) -> bool:
    has_levels = terms.has_exits or terms.n_baskets or terms.limit >= 0
    fills_otherwise = terms.fill == layout.SAME_CLOSE or terms.max_gross < np.inf
    return not (has_levels or fills_otherwise or market.valuation.margined.any())
