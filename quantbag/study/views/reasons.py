"""Why each ticker's target is what it is after the last close, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast import signal_of
from quantbag.portfolio import Book
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.study.backtest import Backtest
from quantbag.timing import Floats

EXITS = {
    "stop_loss": "stop loss",
    "trailing_stop": "trailing stop",
    "take_profit": "profit target",
    "max_bars": "longest holding time",
}
_OF_RULES = {
    "threshold": "Held only while the forecast is beyond the threshold",
    "proportional": "In proportion to the forecast",
    "agreement": "Sized by how many members agree",
    "probability": "Sized by the chance of a rise",
    "optimiser": "The optimiser's balance of forecast, risk and cost",
    "weights": "The model gives the weight itself",
}
_OF_LABELS = {
    "volatility": "Always long, and sized by the forecast of volatility",
    "label": "On the side of the forecast less the training mean",
}


def reasons(
    backtest: Backtest, model: str, book: Book, standing: pd.DataFrame, cost: Floats
) -> list[str]:
    """A sentence a ticker.

    ``standing`` is the book's, with the weight that the rule last ``asked`` for.
    """
    if book.ruined_at is not None:
        return ["The account was ruined, and trades no more."] * len(standing)
    decided, has_bar = (frame.iloc[-1].notna() for frame in (book.weights, book.prices.close))
    fresh = (
        _of_the_rule(backtest, model, standing["asked"].to_numpy(), cost) if decided.any() else ()
    )
    holds = "Your rule holds" if callable(backtest.positions[model].rule) else "Between rebalances"
    table = standing.assign(decided=decided, idle=~has_bar & decided.any(), why=list(fresh) or "")
    return [_sentence(row, holds) for row in table.itertuples()]


def _sentence(row: Any, holds: str) -> str:
    if row.exit:
        return f"Its {EXITS.get(row.exit, 'exit')} was reached, so it is being closed."
    if row.weight == 0 and abs(row.asked) > 0:
        return "An exit closed it, and it stays flat until it may enter again."
    if row.decided:
        return f"{row.why}{'; it enters only at a limit price' * (row.limit > 0)}."
    waiting = ", and part of its order is still to fill" * (row.order != 0)
    return f"{'It has no new bar' if row.idle else holds}: the last target stands{waiting}."


def _of_the_rule(backtest: Backtest, model: str, asked: Floats, cost: Floats) -> Iterator[str]:
    own = backtest.predictions[model]
    positions = backtest.positions[model]
    signal = signal_of(own, positions, cost)
    rule = positions.rule
    values = pd.Series(signal.values[-1])
    costs = np.broadcast_to(cost[-1] if cost.ndim else cost, len(asked))
    ranks = values.rank(ascending=False, method="min")
    count = values.count()
    shaped = bool(positions.neutral or positions.max_turnover or positions.tranches > 1)
    if rule == "relative" and not signal.scores:
        values -= values.median()
    for value, rank, one_way, side in zip(values, ranks, costs, np.sign(asked), strict=True):
        if callable(rule):
            why = "Your rule's choice"
        elif np.isnan(value):
            why = (
                "It has no new forecast, so the last one stands"
                if side
                else "It has no forecast now"
            )
        elif rule in ("top_k", "quantile", "rank"):
            why = f"Ranks {rank:,.0f} of {count:,} from the top"
        elif own.labels.trades and signal.scores:
            why = "A bet stands until it meets a barrier" if value else "No bet is open"
        elif signal.scores and not positions.takes_any_scale:
            why = _OF_LABELS.get(
                "" if own.scores else own.labels.units, "The model's value is the position"
            )
        else:
            why = _OF_RULES.get(rule) or _against_cost(value, one_way, side, rule)
        yield why + "; then the limits and tranches shape the book" * shaped


def _against_cost(value: float, cost: float, side: float, rule: str) -> str:
    """The default rules change side only for a forecast that is larger than the cost of trading."""
    forecast = "The forecast's gap to the median" if rule == "relative" else "The forecast"
    price = f"{cost / BASIS_POINT:,.3g} bp a trade"
    if abs(value) > cost:
        return (
            "The forecast is of a fall, and the rule never shorts"
            if rule == "long_only" and value < 0
            else (f"{forecast} is worth more than the cost, {price}")
        )
    if value * side < 0:
        return f"{forecast} does not pay for the switch, at {price}, so the old side is kept"
    return f"{forecast} does not pay for a change, at {price}"
