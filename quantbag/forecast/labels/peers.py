"""Returns beside those of the other tickers on the same date.

A label is compared only with those that are known no later than it is. To wait for them all would
be to wait on a halted ticker, and so reveal whether it ever trades again.
"""

from collections.abc import Callable

import numpy as np

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Eligibility, Prices
from quantbag.market.ranks import ranks
from quantbag.portfolio.risk import Risk
from quantbag.timing import Floats, Ints

Comparison = Callable[[Prices, Floats, Ints], Floats]
"""Takes the prices, the members' returns and the rows at which those end; gives the labels."""


def against_peers(
    compare: Comparison, prices: Prices, target: str, returns: Floats, end: Ints
) -> Floats:
    """Compare each date's members. Other tickers neither count nor get a label."""
    if len(prices.tickers) < 2:
        raise StudyError(
            f"target = {target!r} compares tickers, and there is one. Add tickers or use 'return'."
        )
    return compare(prices, np.where(Eligibility(prices).member, returns, np.nan), end)


def centred_rank(prices: Prices, returns: Floats, end: Ints) -> Floats:
    """Rank each return within its date, from -0.5 to 0.5."""
    return ranks(returns, end) - 0.5


def over_median(prices: Prices, returns: Floats, end: Ints) -> Floats:
    """Subtract the date's median return."""
    return returns - _as_known(_median, returns, end)


def over_beta(prices: Prices, returns: Floats, end: Ints) -> Floats:
    """Subtract the ticker's trailing beta times the date's mean return."""
    beta = Risk(prices, np.arange(len(prices))).beta
    return returns - beta * _as_known(_mean, returns, end)


def over_group_median(prices: Prices, returns: Floats, end: Ints) -> Floats:
    """Subtract the median return of the ticker's group on that date."""
    if prices.groups is None:
        raise StudyError(
            "The target compares tickers within groups, and the study has none. Give it groups."
        )
    groups = prices.groups.to_numpy()
    excess = np.full(returns.shape, np.nan)
    for code in range(len(prices.group_names)):
        columns = (groups == code).any(axis=0)
        in_group = groups[:, columns] == code
        group_returns = np.where(in_group, returns[:, columns], np.nan)
        group_excess = over_median(prices, group_returns, end[:, columns])
        excess[:, columns] = np.where(in_group, group_excess, excess[:, columns])
    return excess


def _as_known(statistic: Callable[[Floats], Floats], returns: Floats, known: Ints) -> Floats:
    """Give each label a statistic of its date's row, less the labels that are known later."""
    bars_until_known = known - np.arange(len(known))[:, None]
    wait = np.where(np.isnan(returns), timing.NEVER, bars_until_known)
    values = np.full(returns.shape, np.nan)
    for bars in np.unique(wait[wait < timing.NEVER]):
        rows = (wait == bars).any(axis=1)
        known_by_then = np.where(wait[rows] <= bars, returns[rows], np.nan)
        so_far = statistic(np.ascontiguousarray(known_by_then))
        values[rows] = np.where(wait[rows] == bars, so_far, values[rows])
    return values


def _median(returns: Floats) -> Floats:
    return np.asarray(np.nanmedian(returns, axis=1, keepdims=True))


def _mean(returns: Floats) -> Floats:
    return np.asarray(np.nanmean(returns, axis=1, keepdims=True))
