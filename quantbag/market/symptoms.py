"""Signs that prices were put together with hindsight, or leave something out.

They read the whole sample, so no decision may see them.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quantbag import timing
from quantbag.market.derived import derived
from quantbag.market.eligibility import Eligibility
from quantbag.market.prices import Prices
from quantbag.timing import Bools, Floats

if TYPE_CHECKING:
    from quantbag.market.point_in_time.universe import Membership

LEAST_ENDING_RATE = 0.02
"""Several per cent of listed companies fail or are bought each year, even among the largest."""
LEAST_TICKERS = 8
"""Among fewer, it is no surprise that none ends."""
LEAST_PRICED = 0.9
"""A universe with leavers is whole if its members have prices on this share of their bars."""
SPLIT = np.log(1.4)
PAYOUT = 1e-4
LEAST_WITH_SPLITS = 0.1


class Endings(NamedTuple):
    """How many of the shares that a study trades stop before its last bar."""

    n_tickers: int
    n_ended: int
    ticker_years: float

    @property
    def are_rare(self) -> bool:
        return self.n_ended < LEAST_ENDING_RATE * self.ticker_years


@derived
def are_shares(prices: Prices) -> Bools:
    """Flag the shares and coins: those that can fail, split or pay out."""
    return np.asarray(prices.instruments["kind"].isin(["share", "coin"]))


@derived
def endings(prices: Prices) -> Endings:
    eligibility = Eligibility(prices)
    has_bar = eligibility.has_bar[:, eligibility.forecastable().any(axis=0) & are_shares(prices)]
    times = prices.index
    first = times[has_bar.argmax(axis=0)]
    last = times[len(times) - 1 - has_bar[::-1].argmax(axis=0)]
    n_ended = np.count_nonzero(times[-1] - last >= timing.WRITE_OFF)
    return Endings(
        len(first), int(n_ended), float(np.sum(np.asarray((last - first) / timing.YEAR)))
    )


def has_only_survivors(prices: Prices, membership: "Membership | None") -> bool:
    """Whether the tickers seem to have been picked for having lasted."""
    if are_shares(prices).sum() < LEAST_TICKERS:
        return False
    if membership and membership.listed:
        return not membership.has_leavers or membership.priced_share < LEAST_PRICED
    return endings(prices).are_rare


@derived
def _adjustments(prices: Prices) -> Floats:
    """Time x ticker: the size of each step in the log of the adjusted over the quoted close."""
    return np.asarray(np.log(prices.close / prices.quoted_close).ffill().diff().abs())


def shows_splits(prices: Prices) -> bool:
    """Whether the quoted closes still have their splits. A vendor may have divided them out."""
    return bool((_adjustments(prices) > SPLIT).any(axis=0).mean() > LEAST_WITH_SPLITS)


def is_adjusted_backwards(prices: Prices) -> bool:
    """Whether adjusted closes begin away from the quoted ones, and so tell of later splits."""
    first = (prices.close / prices.quoted_close).bfill().iloc[0]
    return bool((abs(np.log(first)) > SPLIT).any())


def shows_dividends(prices: Prices) -> bool:
    """Whether the source lists dividends: many shares pay none, so a tenth of them will do."""
    steps = _adjustments(prices)[:, are_shares(prices)]
    return bool(((steps > PAYOUT) & (steps < SPLIT)).any(axis=0).sum() > 0.1 * steps.shape[1])
