"""What a model holds beyond the part of its comparator that its beta accounts for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Trial
from quantbag.evidence.trial import bars_of, regress
from quantbag.market import Eligibility, Prices
from quantbag.portfolio import Book
from quantbag.study.backtest import Backtest
from quantbag.timing import Bools, Floats


@dataclass(frozen=True, eq=False)
class ActiveWeights:
    """The holdings from which a model's alpha comes.

    A return that the prices overstate, or leave out, changes alpha by that return times these. So
    most doubts about the data can be priced with no rerun.
    """

    backtest: Backtest
    model: str

    @property
    def prices(self) -> Prices:
        """The prices in the model's own reading of any doubtful moves."""
        return self.backtest.books[self.model].prices

    @cached_property
    def held(self) -> Floats:
        """Time x ticker: the model's shares of equity at each close of the test, but the last."""
        return _held(self.backtest.books[self.model])[:-1]

    @cached_property
    def weights(self) -> Floats:
        """The same, less beta times the comparator's."""
        beta = regress(bars_of(self.backtest.trials[self.model])).beta
        hedge = _held(self.backtest.comparators[self.model])[:-1]
        return np.asarray(self.held - np.nan_to_num(beta, nan=1.0) * hedge)

    @cached_property
    def returns(self) -> Floats:
        """Time x ticker: the return of the bar after each of those closes; 0 with no bar."""
        close = self.prices.close.ffill().to_numpy()[-len(self.weights) - 1 :]
        return np.asarray(np.nan_to_num(close[1:] / close[:-1] - 1))

    @cached_property
    def trading(self) -> Bools:
        """Time x ticker: whether a position could be held at each of those closes."""
        return Eligibility(self.prices).trading[-len(self.weights) - 1 : -1]

    @cached_property
    def bars_per_year(self) -> float:
        return timing.bars_per_year(self.backtest.index)

    @property
    def money_at_work(self) -> float:
        """The mean net weight of the positions that take cash."""
        return float(self.weights[:, ~self.prices.margined].sum(axis=1).mean())

    def less(self, yearly_gain: float) -> Trial:
        """The model's trial, with a steady gain taken off its returns."""
        trial = self.backtest.trials[self.model]
        gain = yearly_gain / self.bars_per_year
        returns = trial.returns.sub({"net": gain, "excess": gain, "comparator": 0.0})
        return replace(trial, returns=returns)


def _held(book: Book) -> Floats:
    """Time x ticker: the value held over equity. A contract counts at its target."""
    prices = book.prices
    close: pd.DataFrame = prices.close.ffill()
    if prices.point_values is not None:
        close = close * prices.point_values
    values = book.positions * close.loc[book.positions.index]
    weights = values.div(book.equity.where(book.equity > 0), axis=0)
    return np.asarray(np.nan_to_num(np.where(prices.margined, book.weights.ffill(), weights)))
