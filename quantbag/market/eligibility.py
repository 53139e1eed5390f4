"""Which tickers count on which bars.

Training rows, refits and positions all take the answer from here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.market.derived import recall
from quantbag.market.prices import Prices
from quantbag.timing import Bools, Ints


def _mask(method: Callable[["Eligibility"], Bools]) -> "cached_property[Bools]":
    """Make a property that is worked out once for the same settled prices."""

    def remembered(self: "Eligibility") -> Bools:
        return recall(self.prices, method.__qualname__, (), partial(method, self))

    remembered.__doc__ = method.__doc__
    return cached_property(remembered)


@dataclass(frozen=True, eq=False)
class Eligibility:
    """Masks, time x ticker, in which a row depends only on the bars up to it."""

    prices: Prices

    @_mask
    def has_bar(self) -> Bools:
        return np.asarray(self.prices.close.notna())

    @_mask
    def member(self) -> Bools:
        """Where a ticker is in the universe.

        Anything taken across tickers, such as a rank, counts only these.
        """
        members = self.prices.members
        return (
            np.broadcast_to(True, self.has_bar.shape) if members is None else members.to_numpy(bool)
        )

    @_mask
    def trading(self) -> Bools:
        """Where a position may be held: the ticker is listed, a member, and not written off."""
        listed = np.logical_or.accumulate(self.has_bar)
        return np.asarray(listed & ~self.written_off & self.member)

    @_mask
    def written_off(self) -> Bools:
        """Where a ticker has had no bar for so long that its positions are closed."""
        return timing.written_off(self.prices.index, self.has_bar)

    @_mask
    def stopped(self) -> Bools:
        """Where a ticker's bars have stopped, for more than a holiday.

        No rule that ranks tickers picks these.
        """
        flags = np.zeros_like(self.has_bar)
        for together, _ in self.prices.closing_groups():
            if not self.has_bar[:, together].all():
                flags[:, together] = timing.stopped(self.prices.index, self.has_bar[:, together])
        return flags

    @_mask
    def resumed(self) -> Bools:
        """Each ticker's first bar after a break, which no label or feature spans."""
        return timing.resumed(self.prices.index, self.has_bar)

    def forecastable(self, warm_up: int = 0) -> Bools:
        """Flag where a forecast may be made: a member's own bars, after its first ``warm_up``.

        Bars from before it joined count towards those.
        """
        has_bar = self.has_bar
        if warm_up:
            has_bar = has_bar & (has_bar.cumsum(axis=0, dtype=np.int32) > warm_up)
        return np.asarray(has_bar & self.member)

    def confined(self, weights: pd.DataFrame) -> pd.DataFrame:
        """Zero the ``weights`` outside the universe.

        A leaver is sold at once, even between rebalancings.
        """
        if self.prices.members is None:
            return weights
        outside = ~self.prices.members.loc[weights.index, weights.columns]
        has_left = outside & ~outside.shift(fill_value=True)
        return weights.mask(has_left | (outside & weights.notna()), 0.0)

    def first_row_after(self, n_bars: int) -> Ints:
        """Return, by ticker, the first row that follows ``n_bars`` of its own bars."""
        return np.asarray((self.has_bar.cumsum(axis=0) < n_bars).sum(axis=0) + 1)
