"""A model's equity beside its comparator's, where the prices can be read in more than one way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Trial
from quantbag.evidence.means import ROUNDING
from quantbag.evidence.trial import COLUMN_INDEX
from quantbag.market.derived import settle
from quantbag.portfolio import Book
from quantbag.portfolio.curves import Curve


@dataclass(frozen=True, eq=False)
class Reading:
    """The accounts on one reading of the prices, by model."""

    books: Mapping[str, Book]
    comparators: Mapping[str, Book]

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        return {
            model: _curves_of(book, self.comparators[model]) for model, book in self.books.items()
        }

    def only(self, models: Collection[str]) -> "Reading":
        return Reading(
            {model: self.books[model] for model in models},
            {model: self.comparators[model] for model in models},
        )


def _curves_of(book: Book, comparator: Book) -> pd.DataFrame:
    curves = {"equity": book.equity, "gross_equity": book.gross_equity}
    return pd.DataFrame(curves | {"always_long": comparator.equity}, copy=False)


def worse(readings: Sequence[Reading], model: str) -> Reading:
    """Choose the reading in which a model ends with less: as loaded, or without doubtful moves.

    The choice reads the last bar, as doubts themselves do. No forecast or weight depends on it.
    Where the moves make no difference to the model, they are left out.
    """
    as_loaded = readings[0]
    taken_out = readings[-1]
    if as_loaded is taken_out:
        return as_loaded
    with_them, without = (reading.books[model].curve.equity[-1] for reading in readings)
    return as_loaded if with_them < without * (1 - ROUNDING) else taken_out


def trial_of(label: str, curve: Curve, comparator: Curve, horizon: int, fill: timing.Fill) -> Trial:
    """The trial of two equity curves on the same bars."""
    returns = np.array([curve.returns, curve.excess, comparator.excess])
    frame = pd.DataFrame(returns.T, timing.after_the_first(curve.times), COLUMN_INDEX, copy=False)
    return settle(Trial(label, frame, horizon, tradable=fill != "same_close"))
