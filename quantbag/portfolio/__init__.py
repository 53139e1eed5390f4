"""From forecasts to money: position rules, sizing, costs, the ledger and performance."""

from quantbag.portfolio.book import Book, simulate
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.measures import Performance, excess_returns, performance
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.signals import Rule, Signals
from quantbag.portfolio.sizing import always_long_weights, buy_and_hold_weights, target_weights

__all__ = [
    "Book",
    "Costs",
    "Performance",
    "Positions",
    "Rule",
    "Signals",
    "always_long_weights",
    "buy_and_hold_weights",
    "excess_returns",
    "performance",
    "simulate",
    "target_weights",
]
