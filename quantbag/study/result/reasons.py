"""Why each ticker's target is what it is after the last close, in words."""

from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast import signal_of
from quantbag.portfolio import Book
from quantbag.portfolio.rules import AS_POSITIONS, Decision, kind_of
from quantbag.study.backtest import Backtest
from quantbag.timing import Floats

EXITS = {
    "stop_loss": "stop loss",
    "trailing_stop": "trailing stop",
    "take_profit": "profit target",
    "max_bars": "longest holding time",
}


def reasons(
    backtest: Backtest, model: str, book: Book, standing: pd.DataFrame, cost: Floats
) -> list[str]:
    """Explain each ticker's target in a sentence.

    ``standing`` is the book's, with the weight that the rule last ``asked`` for.
    """
    if book.ruined_at is not None:
        return ["The account was ruined, and trades no more."] * len(standing)
    decided = book.weights.iloc[-1].notna()
    has_bar = book.prices.close.iloc[-1].notna()
    table = standing.assign(decided=decided, idle=~has_bar & decided.any(), why="")
    if decided.any():
        table["why"] = _rule_reasons(backtest, model, standing["asked"].to_numpy(), cost)
    holds = "Your rule holds" if callable(backtest.positions[model].rule) else "Between rebalances"
    return [_sentence(row, holds) for row in table.itertuples()]


def _sentence(row: Any, holds: str) -> str:
    if row.exit:
        return f"Its {EXITS.get(row.exit, 'exit')} was reached, so it is being closed."
    if row.weight == 0 and abs(row.asked) > 0:
        return "An exit closed it, and it stays flat until it may enter again."
    if row.decided:
        at_limit = "; it enters only at a limit price" if row.limit > 0 else ""
        return f"{row.why}{at_limit}."
    cause = "It has no new bar" if row.idle else holds
    waiting = ", and part of its order is still to fill" if row.order != 0 else ""
    return f"{cause}: the last target stands{waiting}."


def _rule_reasons(backtest: Backtest, model: str, asked: Floats, cost: Floats) -> list[str]:
    """Why the rule asked for each ticker's weight at the last close."""
    prediction = backtest.predictions[model]
    positions = backtest.positions[model]
    signal = signal_of(prediction, positions, cost)
    kind = kind_of(positions, scores=signal.scores)
    values = pd.Series(signal.values[-1])
    costs = np.broadcast_to(cost[-1] if cost.ndim else cost, len(asked))
    ranks = values.rank(ascending=False, method="min")
    n_ranked = values.count()
    median = values.median() if n_ranked else np.nan

    def reason(decision: Decision) -> str:
        if np.isnan(decision.forecast) and not callable(positions.rule):
            if decision.side:
                return "It has no new forecast, so the last one stands"
            return "It has no forecast now"
        if kind is AS_POSITIONS and prediction.labels.trades:
            return (
                "A bet stands until it meets a barrier" if decision.forecast else "No bet is open"
            )
        if kind is AS_POSITIONS and not prediction.scores:
            return prediction.labels.units.reason or kind.explain(decision)
        return kind.explain(decision)

    is_shaped = positions.neutral or positions.max_turnover or positions.tranches > 1
    ending = "; then the limits and tranches shape the book" if is_shaped else ""
    return [
        reason(Decision(value, median, rank, n_ranked, one_way, side)) + ending
        for value, rank, one_way, side in zip(values, ranks, costs, np.sign(asked), strict=True)
    ]
