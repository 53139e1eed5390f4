"""Which tickers count on which bars. Training rows, refits and positions all take the answer from here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag import timing
from quantbag.market.prices import Prices
from quantbag.timing import Bools, Ints


@dataclass(frozen=True, eq=False)
class Eligibility:
    """Arrays are time x ticker, and a row depends only on the bars up to it."""

    prices: Prices

    @cached_property
    def has_bar(self) -> Bools:
        return np.asarray(self.prices.close.notna())

    @cached_property
    def trading(self) -> Bools:
        """Where a position may be held: the ticker has listed, and is not written off."""
        return np.asarray(np.logical_or.accumulate(self.has_bar) & ~timing.written_off(self.prices.index, self.has_bar))

    def forecastable(self, warm_up: int = 0) -> Bools:
        """Where a forecast may be made: on a ticker's own bars, after the first ``warm_up`` of them."""
        return np.asarray(self.has_bar & (self.has_bar.cumsum(axis=0) > warm_up))

    def first_row_after(self, n_bars: int) -> Ints:
        """By ticker, the first row that follows ``n_bars`` of its own bars."""
        return np.asarray((self.has_bar.cumsum(axis=0) < n_bars).sum(axis=0) + 1)
