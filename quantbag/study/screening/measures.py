"""What a screen sets the features against, and what it measures of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from quantbag import forecast as fc
from quantbag import timing
from quantbag.forecast.features.matrix import Singles
from quantbag.market import Prices
from quantbag.timing import Floats, Ints


class Outcomes(NamedTuple):
    """The returns that follow each row's decision. A row is one ticker on one bar."""

    horizons: Ints
    returns: Singles
    """Horizon x row: from the fill to the fill a horizon later; NaN until that has come."""
    without_doubts: Singles
    """The same with the doubtful moves taken out, and 0 for NaN."""
    next_bar: Singles
    bar_after: Singles
    """What a position that is held for one bar earns on each of the two bars that it touches."""

    @classmethod
    def of(
        cls, prices: Prices, data: fc.Dataset, horizons: Sequence[int], fill: timing.Fill
    ) -> Self:
        def by_row(panel: Floats) -> Singles:
            return panel[data.row, data.column].astype(np.float32)

        def returns_on(bars: Prices) -> Singles:
            labels = (fc.make_labels(bars, "return", horizon, fill) for horizon in horizons)
            return np.array([by_row(label.outcome) for label in labels])

        returns = returns_on(prices)
        sound_returns = returns
        if len(prices.doubts):
            prices = prices.without_doubts()
            sound_returns = returns_on(prices)
        next_bar, bar_after = _two_legs(prices, fill)
        return cls(
            np.array(horizons, np.int64),
            returns,
            np.nan_to_num(sound_returns),
            np.nan_to_num(by_row(next_bar)),
            np.nan_to_num(by_row(bar_after)),
        )


def _two_legs(prices: Prices, fill: timing.Fill) -> tuple[Floats, Floats]:
    """Time x ticker: the returns from a decision's fill to the next close, and on to the exit."""
    fill_prices = np.pad(prices.fill_prices(fill), ((0, 2), (0, 0)), constant_values=np.nan)
    next_close = prices.close.shift(-1).to_numpy()
    lag = timing.fill_lag(fill)
    entry_price = fill_prices[lag:][: len(prices)]
    exit_price = fill_prices[lag + 1 :][: len(prices)]
    return next_close / entry_price - 1, exit_price / next_close - 1


class Measures(NamedTuple):
    """Arrays of feature x horizon x one more axis. Sums go with the counts that divide them."""

    ic: Singles
    """By date: the rank IC; NaN where there is none."""
    comparable_ic: Singles
    """By date: the IC in the form in which one feature's can be taken from another's."""
    earned: Singles
    """By date: what a book in proportion to the ranks earned, smoothed over the horizon."""
    quantile_sums: Floats
    quantile_counts: Floats
    """By quantile: its return above the mean of all quantiles."""
    spread_sums: Floats
    """The top quantile's return less the bottom's, that without doubtful moves, and the count."""
    turnover_sums: Floats
    """The share of the two outer quantiles that was not there a horizon before, and the count."""

    @classmethod
    def empty(cls, n_features: int, n_horizons: int, n_dates: int, n_quantiles: int) -> Self:
        tests = (n_features, n_horizons)
        return cls(
            ic=np.full((*tests, n_dates), np.nan, np.float32),
            comparable_ic=np.zeros((*tests, n_dates), np.float32),
            earned=np.zeros((*tests, n_dates), np.float32),
            quantile_sums=np.zeros((*tests, n_quantiles)),
            quantile_counts=np.zeros((*tests, n_quantiles)),
            spread_sums=np.zeros((*tests, 3)),
            turnover_sums=np.zeros((*tests, 2)),
        )
