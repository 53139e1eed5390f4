"""Returns beside those of the other tickers on the same date.

A label is compared only with those that are known no later than it is. To wait for them all would
be to wait on a halted ticker, and so reveal whether it ever trades again.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Eligibility, Prices
from quantbag.market.point_in_time.groups import ranks
from quantbag.portfolio.risk import Risk
from quantbag.timing import Floats, Ints


def against_peers(prices: Prices, target: str, returns: Floats, end: Ints) -> Floats:
    """Only that date's members count, and only they get a label."""
    if len(prices.tickers) < 2:
        raise StudyError(
            f"target = {target!r} compares tickers, and there is one. Add tickers or use 'return'."
        )
    returns = np.where(Eligibility(prices).member, returns, np.nan)
    if target == "rank":
        return _as_known(_centred_rank, returns, end)
    if target == "over_beta":
        return returns - Risk(prices, np.arange(len(prices))).beta * _as_known(_mean, returns, end)
    if "group" not in target:
        return returns - _as_known(_median, returns, end)
    if prices.groups is None:
        raise StudyError(
            f"target = {target!r} compares tickers within groups, and the study has none. Give it "
            "groups."
        )
    groups = prices.groups.to_numpy()
    answer = np.full(returns.shape, np.nan)
    for code in range(len(prices.group_names)):
        columns = (groups == code).any(axis=0)
        inside = groups[:, columns] == code
        own = np.where(inside, returns[:, columns], np.nan)
        answer[:, columns] = np.where(
            inside, own - _as_known(_median, own, end[:, columns]), answer[:, columns]
        )
    return answer


def _as_known(compute: Callable[[Floats], Floats], returns: Floats, known: Ints) -> Floats:
    """For each label, ``compute`` on its date's row, with the labels that are known later
    left out.
    """
    wait = np.where(np.isnan(returns), timing.NEVER, known - np.arange(len(known))[:, None])
    answer = np.full(returns.shape, np.nan)
    for bars in np.unique(wait[wait < timing.NEVER]):
        rows = (wait == bars).any(axis=1)
        so_far = compute(np.ascontiguousarray(np.where(wait[rows] <= bars, returns[rows], np.nan)))
        answer[rows] = np.where(wait[rows] == bars, so_far, answer[rows])
    return answer


def _median(returns: Floats) -> Floats:
    return np.asarray(np.nanmedian(returns, axis=1, keepdims=True))


def _mean(returns: Floats) -> Floats:
    return np.asarray(np.nanmean(returns, axis=1, keepdims=True))


def _centred_rank(returns: Floats) -> Floats:
    """From -0.5 to 0.5."""
    return ranks(pd.DataFrame(returns)) - 0.5
