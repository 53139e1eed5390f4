"""A model's equity beside its comparator's, where the prices can be read in more than one way."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import portfolio, timing
from quantbag.evidence import Trial
from quantbag.portfolio import Book, Costs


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


def _curves_of(book: Book, comparator: Book) -> pd.DataFrame:
    return pd.DataFrame(
        {"equity": book.equity, "gross_equity": book.gross_equity, "always_long": comparator.equity}
    )


def worse(as_loaded: pd.DataFrame, taken_out: pd.DataFrame | None = None) -> pd.DataFrame:
    """At each bar, the reading in which the model has less.

    Choosing one by how it ends would look ahead.

    The comparator earns each bar's return of the reading that the model is then on.
    """
    if taken_out is None:
        return as_loaded
    lower = taken_out["equity"] < as_loaded["equity"]
    growth = [
        (each["always_long"] / each["always_long"].shift()).fillna(1.0)
        for each in (taken_out, as_loaded)
    ]
    always_long = as_loaded["always_long"].iloc[0] * np.cumprod(np.where(lower, *growth))
    return as_loaded.mask(lower, taken_out, axis=0).assign(always_long=always_long)


def trial_of(
    label: str, curves: pd.DataFrame, costs: Costs, horizon: int, fill: timing.Fill
) -> Trial:
    returns = {
        "net": portfolio.excess_returns(curves["equity"], 0.0),
        "excess": portfolio.excess_returns(curves["equity"], costs.risk_free),
        "comparator": portfolio.excess_returns(curves["always_long"], costs.risk_free),
    }
    return Trial(label, pd.DataFrame(returns), horizon, tradable=fill != "same_close")
