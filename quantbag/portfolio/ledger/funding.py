"""Keeping to a limit on gross exposure when a sale cannot fill.

A sale that meets a halt, a locked bar or the cap on volume frees no money. The bar's purchases are
then cut in proportion, and the rest of them waits as any unfilled order does.
"""

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import inline, routine
from quantbag.portfolio.ledger import layout, valuation
from quantbag.portfolio.ledger.bars import usual_volume
from quantbag.portfolio.ledger.fills import Pass
from quantbag.portfolio.ledger.layout import Bar, Position, Quote


@routine
def ration(run: Pass, bar: Bar, quotes: NDArray[np.void], equity: float) -> None:
    """Set the most shares that each position may reach on this bar. Call it before any fill.

    The limit is ``max_gross``, or the orders' own gross exposure if that is larger.
    """
    market = run.market
    positions = run.entries.positions
    for group in range(len(market.unseen)):
        stuck = 0.0
        for ticker, position in enumerate(positions):
            if market.group[ticker] == group:
                position.most_shares = np.inf
            if position.shares and not np.isnan(position.order):
                is_unseen = market.unseen[group, ticker]
                shares = _unsold(run, bar, ticker, quotes[ticker], is_unseen)
                stuck += shares * _unit_value(position)
        if not stuck:
            continue
        planned = 0.0
        purchases = 0.0
        for ticker, position in enumerate(positions):
            if np.isnan(position.order):
                planned += abs(position.shares) * _unit_value(position)
            elif market.unseen[group, ticker] or not np.isnan(quotes[ticker].close):
                planned += abs(position.order) * _unit_value(position)
                purchases += (abs(position.order) - _kept(position)) * _unit_value(position)
            else:
                planned += _kept(position) * _unit_value(position)
        excess = stuck - max(run.terms.max_gross * equity - planned, 0.0)
        if excess <= 0 or not purchases:
            continue
        share = max(1 - excess / purchases, 0.0)
        for ticker, position in enumerate(positions):
            if market.group[ticker] == group and not np.isnan(position.order):
                kept = _kept(position)
                position.most_shares = kept + share * (abs(position.order) - kept)


@inline
def _unit_value(position: Position) -> float:
    return valuation.unit_value(position, position.mark, layout.CLOSE)


@inline
def _kept(position: Position) -> float:
    """Return the number of the shares held that the waiting order keeps."""
    if position.order * position.shares <= 0:
        return 0.0
    kept: float = min(abs(position.order), abs(position.shares))
    return kept


@inline
def _unsold(run: Pass, bar: Bar, ticker: int, quote: Quote, is_unseen: bool) -> float:
    """Return the number of shares that an order would close, and that this bar will not take.

    Of a market that closes later, it is only known whether the bar before took its order.
    """
    position = run.entries.positions[ticker]
    wanted: float = abs(position.shares) - _kept(position)
    if is_unseen:
        was_stuck = np.isnan(run.market.close[ticker, bar.t - 1]) or position.traded == np.inf
        return wanted if was_stuck else 0.0
    if quote.flags & layout.GONE:
        return 0.0
    lock = layout.LOCKED_DOWN if position.shares > 0 else layout.LOCKED_UP
    if np.isnan(quote.close) or quote.flags & lock:
        return wanted
    if wanted <= position.sure_room:
        return 0.0
    room = run.terms.participation * usual_volume(run.market.volume, ticker, bar.t - 1, run.scratch)
    return wanted - room if wanted > room else 0.0
