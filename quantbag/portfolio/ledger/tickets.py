"""What a broker does to each order: whole lots, and a commission by the share.

The ledger holds adjusted shares. Lots and commissions are in the shares that were quoted.
"""

import numpy as np

from quantbag.jit import inline
from quantbag.portfolio.ledger import valuation
from quantbag.portfolio.ledger.layout import Position, Terms, Tickets

ALMOST = 1e-9
"""A number of lots this near to a whole one is that one."""


@inline
def lot_size(tickets: Tickets, position: Position, ticker: int, t: int) -> float:
    """Return one lot in the ledger's shares on bar ``t``, or 0 if any fraction may be traded."""
    if not position.lot:
        return 0.0
    size: float = position.lot * tickets.share_size[ticker, t]
    return size


@inline
def rounded_down(shares: float, lot: float) -> float:
    """Return ``shares`` cut towards zero to whole lots."""
    return float(np.copysign(np.floor(abs(shares) / lot + ALMOST) * lot, shares))


@inline
def reachable(goal: float, held: float, lot: float) -> float:
    """Return the position nearest to ``goal`` that a trade of whole lots gives.

    Reinvested dividends and splits leave odd shares, which go when the position is closed.
    """
    kept = held if goal * held > 0 else 0.0
    reached = kept + float(np.rint((goal - kept) / lot)) * lot
    return reached if reached * goal > 0 else 0.0


@inline
def fee(
    tickets: Tickets,
    terms: Terms,
    position: Position,
    ticker: int,
    t: int,
    shares: float,
    moment: int,
) -> float:
    """Return a fill's commission by the share, and at least the minimum, in the account's money."""
    quoted_shares = abs(shares) / tickets.share_size[ticker, t]
    per_share = tickets.fee[ticker] * valuation.point_value_at(position, moment)
    amount: float = terms.trading * max(quoted_shares * per_share, terms.min_commission)
    return amount
