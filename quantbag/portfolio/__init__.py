"""From forecasts to money: position rules, sizing, costs, the ledger and performance."""

from quantbag.portfolio.book import Book
from quantbag.portfolio.charges import one_way_cost
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.measures import Performance, excess_returns, performance
from quantbag.portfolio.positions import Positions
from quantbag.portfolio.signals import Rule, Signals
from quantbag.portfolio.simulation import simulate
from quantbag.portfolio.sizing import always_long_weights, buy_and_hold_weights, target_weights

__all__ = [
    "Book",
    "Costs",
    "Exits",
    "Performance",
    "Positions",
    "Rule",
    "Signals",
    "always_long_weights",
    "buy_and_hold_weights",
    "excess_returns",
    "one_way_cost",
    "performance",
    "simulate",
    "target_weights",
]
