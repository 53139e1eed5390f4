"""What several tables of a result are made from, worked out once."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from quantbag.evidence.ranks import Sorted
from quantbag.forecast import Prediction
from quantbag.portfolio import Book
from quantbag.timing import Ints

Stage = TypeVar("Stage")
Value = TypeVar("Value")


def _once_for_each(function: Callable[[Stage], Value]) -> Callable[[Stage], Value]:
    """Keep a function's value for as long as its argument lives. Callers must not edit it."""
    values: WeakKeyDictionary[Stage, Value] = WeakKeyDictionary()

    @wraps(function)
    def remembering(stage: Stage) -> Value:
        if stage not in values:
            values[stage] = function(stage)
        return values[stage]

    return remembering


@_once_for_each
def trade_cells(book: Book) -> tuple[Ints, Ints]:
    """Return the row and the column of each of a book's trades among its weights."""
    trades = book.trades
    # The trades are in order of time, and far more than the bars and tickers.
    n_so_far = trades["time"].searchsorted(book.weights.index, side="right")
    rows = np.repeat(np.arange(len(n_so_far)), np.diff(n_so_far, prepend=0))
    codes, tickers = pd.factorize(trades["ticker"])
    return rows, book.weights.columns.get_indexer(tickers)[codes]


@_once_for_each
def sorted_forecasts(prediction: Prediction) -> tuple[Ints, Sorted]:
    """Return the rows on which a model forecasts, and its forecasts on those."""
    counts = np.bincount(prediction.row)
    rows = np.flatnonzero(counts)
    values = np.full((len(rows), len(prediction.prices.tickers)), np.nan)
    values[np.repeat(np.arange(len(rows)), counts[rows]), prediction.column] = prediction.forecast
    return rows, Sorted.of(values)
