"""Valuing positions in futures and foreign currencies.

Prices stay in the ticker's own unit. ``position.point_value`` turns them into the account's money.
A share is paid for, so the money in it moves with the exchange rate. A margined position takes no
cash: only its gains are converted, at the rate of the close on which they are settled.
"""

from quantbag.jit import inline
from quantbag.market.futures.index import LEAST_NOTIONAL
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.ledger.layout import Position, Valuation


@inline
def start(valuation: Valuation, position: Position, ticker: int, t: int) -> None:
    """Give a new position its ticker's terms, as of row ``t``."""
    position.point_value = 1.0
    position.converted = valuation.converted[ticker]
    position.margined = valuation.margined[ticker]
    if position.converted:
        position.point_value = valuation.point_value[ticker, t]
    position.earlier_point_value = position.point_value


@inline
def take_exchange_rate(valuation: Valuation, position: Position, ticker: int, t: int) -> None:
    """Move to this close's exchange rate, and book what that does to money that is in shares."""
    position.earlier_point_value = position.point_value
    position.point_value = valuation.point_value[ticker, t]
    if not position.margined:
        change = position.point_value - position.earlier_point_value
        position.pnl += position.shares * position.mark * change


@inline
def follow_contract(position: Position, close: float) -> None:
    """Note what one contract gains by ``close``, and the least that it may then be valued at."""
    position.accrued += (close - position.mark) * position.point_value
    if position.mark:
        position.least_price = LEAST_NOTIONAL * abs(position.mark)


@inline
def point_value_at(position: Position, moment: int) -> float:
    """Return the point value known at a moment of the bar: before the close, the last bar's."""
    value: float = position.point_value if moment == layout.CLOSE else position.earlier_point_value
    return value


@inline
def unit_value(position: Position, price: float, moment: int) -> float:
    """Return the value of one share, or the notional value of one contract, at ``price``."""
    size: float = max(abs(price), position.least_price)
    return size * point_value_at(position, moment)


@inline
def gain_to_close(position: Position, price: float, moment: int) -> float:
    """Return what one share or contract that is bought at ``price`` gains by the close."""
    gain: float = (position.mark - price) * position.point_value
    if not position.margined:
        gain += price * (position.point_value - point_value_at(position, moment))
    return gain


@inline
def worth(position: Position, price: float, moment: int) -> float:
    """Return a running value whose change between two moments is what one unit gained."""
    if position.margined:
        accrued: float = position.accrued
        return accrued - gain_to_close(position, price, moment)
    return price * point_value_at(position, moment)


@inline
def shift(position: Position, settlement: float) -> None:
    """Restate a position's prices in terms of the contract that it holds after the close."""
    gap = settlement - position.mark
    position.mark = settlement
    position.entry += gap
    position.peak += gap
    position.floor += gap
    position.ceiling += gap
