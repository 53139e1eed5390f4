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
LEAST_FAILURE_RATE = 0.005
"""Of those, a third or more fail."""
WORST_SHARE = 0.1
"""A ticker fails if it ends among this share of them that have fallen furthest from their peaks."""
FINAL_LOSS = -0.2
"""It fails too with a final return as low as this."""
CHANCE = 0.01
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
    if not (membership and membership.listed):
        return endings(prices).are_rare or not _shows_failures(prices)
    if not membership.has_leavers or membership.priced_share < LEAST_PRICED:
        return True
    # However few bars they had, the members with no prices may be just those that failed.
    return len(membership.unpriced) >= LEAST_FAILURE_RATE * _member_years(prices)


def _member_years(prices: Prices) -> float:
    return float(Eligibility(prices).forecastable().sum() / timing.bars_per_year(prices.index))


@derived
def _shows_failures(prices: Prices) -> bool:
    """Whether enough tickers end badly, and more than if all were takeovers, which come at random.

    A source that drops the failures may keep the takeovers, and so a normal rate of endings.
    """
    from scipy.stats import binom

    close = prices.close.loc[:, are_shares(prices)]
    last_bars = close.iloc[::-1].notna().idxmax()
    last_bars = last_bars[close.index[-1] - last_bars >= timing.WRITE_OFF]
    places = (close / close.cummax()).loc[last_bars].rank(axis=1, pct=True)
    is_worst = np.diag(places[last_bars.index]) <= WORST_SHARE
    final_returns = np.array([prices.final_returns.get(ticker, 0.0) for ticker in last_bars.index])
    n_failed = np.count_nonzero(is_worst | (final_returns <= FINAL_LOSS))
    chance = binom.sf(n_failed - 1, len(last_bars), WORST_SHARE)
    return bool(chance <= CHANCE and n_failed >= LEAST_FAILURE_RATE * endings(prices).ticker_years)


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
