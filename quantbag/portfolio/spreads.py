"""Each ticker's bid-ask spread, estimated from its past bars.

There are two estimates, and each misleads alone. Volume gives 6 x (variance / traded value)^(1/3),
the form of Kyle and Obizhaeva, which is far too wide where volume counts lots or ticks. Prices show
the spread as a bounce, measured much as by Ardia, Guidotti and Kroencke, which finds tens of basis
points even in the most liquid shares. So a ticker has a spread only where both say that it is thin,
and then it has the smaller of the two. Where there is no volume, the bounce decides alone, and must
be clearer.

References
----------
Roll (1984), "A Simple Implicit Measure of the Effective Bid-Ask Spread in an Efficient Market".
Kyle and Obizhaeva (2016), "Market Microstructure Invariance: Empirical Hypotheses".
Ardia, Guidotti and Kroencke (2024), "Efficient Estimation of Bid-Ask Spreads from Open, High, Low,
and Close Prices".
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.jit import ZERO, folder_kernel, kernel
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.portfolio.ledger.bars import median
from quantbag.timing import Bools, Floats, Ints

BLOCK = 21
BLOCKS = 24
"""The estimate is renewed every ``BLOCK`` rows, from the ``BLOCKS`` blocks before."""
VOLUME_FACTOR = 6.0
LIQUID = 25e-4
"""A ticker whose spread by volume is under this is liquid: prices could not confirm so
small a one.
"""
NOISE = 0.4
"""Liquid shares often show a bounce of up to this share of a bar's volatility."""
SIGNIFICANT = 2.0
"""The standard errors by which a bounce must pass that."""
SIGNIFICANT_ALONE = 3.0
LEAST_BARS = 15
LEAST_BARS_ALONE = 60
"""These two take the place of the others where no volume confirms the bounce."""
LOUD = 0.6
"""Stray opens give liquid shares a squared bounce of up to this share of a bar's variance."""
COUNT, SQUARES, OPENS_INSIDE, CLOSES_INSIDE, OPEN, CLOSE, ROLL, PRODUCTS = range(8)
"""The moments of the bounce. From ``PRODUCTS`` on come the four that give its standard error."""


@derived
def counts_shares(prices: Prices) -> Bools:
    """Tell, by ticker, whether volume says how much can be traded.

    A count of ticks does not, nor does the volume of an index or a currency pair. That of a future
    does only where its contracts are named: a front-month series may count an expiring contract.
    """
    tickers = prices.tickers
    counts_ticks = np.array([prices.listing(ticker).tick_volume for ticker in tickers])
    kinds = np.array([prices.instrument(ticker).kind for ticker in tickers])
    is_other_volume = np.isin(kinds, ["index", "currency"]) | prices.hides_rolls
    return np.asarray(~(counts_ticks | is_other_volume))


def by_ticker(panel: pd.DataFrame | Floats) -> Floats:
    """Turn a time x ticker panel into ticker x time, in the form that kernels are compiled for."""
    view = np.ascontiguousarray(np.asarray(panel, float).T).view()
    view.flags.writeable = False
    return view


class Bounce(NamedTuple):
    """What prices show of the spread. Arrays are ticker x block."""

    spread: Floats
    share: Floats
    """The squared spread, as a share of a bar's variance."""
    error: Floats
    """The standard error of that share."""
    n_bars: Floats
    has_ranges: Bools

    def is_clear(self, seems_liquid: Bools | bool = False) -> Bools:
        """Flag where it shows a spread with no help from volume, or against it."""
        floor = np.where(self.has_ranges | seems_liquid, LOUD, NOISE**2)
        is_significant = self.share - SIGNIFICANT_ALONE * self.error > floor
        return np.asarray(is_significant & (self.n_bars >= LEAST_BARS_ALONE))


@derived
def estimated_spreads(prices: Prices, *, needs_volume: bool = False) -> Floats:
    """Estimate the whole spread, as a fraction, ticker x block of rows; 0 where none shows.

    A block's estimate rests on the bars before it.
    """
    spreads = np.zeros((prices.close.shape[1], -(-len(prices) // BLOCK)))
    tickers = _may_be_thin(prices, np.flatnonzero(counts_shares(prices)))
    if len(tickers):
        by_volume = _by_volume(prices, tickers)
        bounce = _by_prices(prices, tickers, _trailing)
        is_thin = (by_volume >= LIQUID) & (bounce.share - SIGNIFICANT * bounce.error > NOISE**2)
        if not needs_volume:
            is_thin |= np.isnan(by_volume) & bounce.is_clear()
        spreads[tickers] = np.where(is_thin, np.fmin(bounce.spread, by_volume), 0.0)
    return spreads


@derived
def spreads_in_hindsight(prices: Prices) -> Floats:
    """Estimate each ticker's whole spread from the bounce of all its bars; 0 where none shows.

    It finds spreads that are too faint for two years of bars, and those of shares whose traded
    value only looks large because their currency is small.
    """
    tickers = np.arange(len(prices.tickers))
    bounce = _by_prices(prices, tickers, partial(np.sum, axis=-1))
    has_volume = (prices.volume > 0).any().to_numpy() & counts_shares(prices)
    return np.where(bounce.is_clear(has_volume), bounce.spread, 0.0)


def _may_be_thin(prices: Prices, tickers: Ints) -> Ints:
    """Drop the tickers that are liquid even at their wildest block and their dullest bar."""
    count, squares, least_value = _activity(prices, tickers, takes_median=False)
    wildest = (squares / np.maximum(count, 1)).max(axis=1)
    dullest = np.where(least_value > 0, least_value, np.inf).min(axis=1)
    widest = VOLUME_FACTOR * np.cbrt(wildest / dullest)
    lacks_volume = ((count > 0) & ~(least_value > 0)).any(axis=1)
    return np.asarray(tickers[(widest > 0.99 * LIQUID) | lacks_volume])


def _trailing(sums: Floats) -> Floats:
    """Return, for each block, the total of the ``BLOCKS`` before it."""
    total = np.zeros_like(sums)
    for back in range(1, BLOCKS + 1):
        total[..., back:] += sums[..., :-back]
    return total


def _by_volume(prices: Prices, tickers: Ints) -> Floats:
    """Return the spread that volume implies; NaN where there has been none."""
    sums = _activity(prices, tickers, takes_median=True)
    count, squares = _trailing(sums[:2])
    variance = squares / np.where(count >= LEAST_BARS, count, np.nan)
    # The newest block with any volume gives the traded value.
    median_value = sums[2]
    blocks = np.arange(median_value.shape[1])
    newest = np.maximum.accumulate(np.where(median_value > 0, blocks, 0), axis=1)
    value = np.roll(np.take_along_axis(median_value, newest, axis=1), 1, axis=1)
    return np.asarray(VOLUME_FACTOR * np.cbrt(variance / np.where(value > 0, value, np.nan)))


def _by_prices(prices: Prices, tickers: Ints, over: Callable[[Floats], Floats]) -> Bounce:
    """Measure the bounce, in the blocks that ``over`` adds up.

    Each block counts in inverse proportion to its variance, or one wild month would drown the rest.
    """
    open_, high, low, close = map(by_ticker, (prices.open, prices.high, prices.low, prices.close))
    sums = _bounces(open_, high, low, close, by_ticker(prices.volume), tickers)
    with np.errstate(divide="ignore", invalid="ignore"):
        precision = np.where(sums[SQUARES] > 0, sums[COUNT] / sums[SQUARES], 0.0)
        count, opens_inside, closes_inside = over(sums[[COUNT, OPENS_INSIDE, CLOSES_INSIDE]])
        weight, at_open, at_close, roll = over(sums[[COUNT, OPEN, CLOSE, ROLL]] * precision)
        open_squares, cross, close_squares, roll_squares = over(sums[PRODUCTS:] * precision**2)
        # An open or a close that is also the high or the low hides part of its bounce.
        open_scale = np.where(opens_inside > 0, 2 * count / opens_inside, 0.0)
        close_scale = np.where(closes_inside > 0, 2 * count / closes_inside, 0.0)
        range_total = open_scale * at_open + close_scale * at_close
        range_squares = (
            open_scale**2 * open_squares
            + 2 * open_scale * close_scale * cross
            + close_scale**2 * close_squares
        )
        has_ranges = closes_inside > 0
        total = np.where(has_ranges, range_total, roll)
        squares = np.where(has_ranges, range_squares, roll_squares)
        error = np.sqrt(np.abs(squares - total**2 / count))
        return Bounce(
            np.sqrt(np.abs(total / weight)), total / count, error / count, count, has_ranges
        )


def _activity(prices: Prices, tickers: Ints, *, takes_median: bool) -> Floats:
    """Sum up each block: its returns, their squares, and its median or else least traded value.

    The result is those three x ticker x block.
    """
    sums = np.zeros((3, len(tickers), -(-len(prices) // BLOCK)))
    close = by_ticker(prices.close)
    volume = by_ticker(prices.traded_shares)
    _add_activity(close, volume, tickers, takes_median, np.empty(BLOCK), sums)
    return sums


@folder_kernel
def _add_activity(
    close: Floats, volume: Floats, tickers: Ints, takes_median: bool, values: Floats, sums: Floats
) -> None:
    """Fill in the ``sums`` of ``_activity``. ``values`` is room to work in."""
    n_rows = close.shape[1]
    for place, ticker in enumerate(tickers):
        last_close = np.nan
        closes = close[ticker]
        volumes = volume[ticker]
        for block in range(sums.shape[2]):
            n_returns = 0
            squares = 0.0
            n_values = ZERO
            least = np.inf
            for t in range(np.uint64(block * BLOCK), np.uint64(min((block + 1) * BLOCK, n_rows))):
                price = closes[t]
                if price > 0:
                    if last_close > 0:
                        n_returns += 1
                        squares += (price - last_close) ** 2 / (price * last_close)
                    if volumes[t] > 0:
                        values[n_values] = price * volumes[t]
                        least = min(least, values[n_values])
                        n_values += 1
                    last_close = price
            sums[0, place, block] = n_returns
            sums[1, place, block] = squares
            if n_values:
                sums[2, place, block] = median(values, n_values) if takes_median else least


@kernel
def _bounces(
    opens: Floats, highs: Floats, lows: Floats, closes: Floats, volumes: Floats, tickers: Ints
) -> Floats:
    """Sum the moments of the bounce, in logarithms of prices: moment x ticker x block.

    A trade at the bid or the ask moves an open or a close away from the middles of the ranges on
    both sides of it, so the moves into it and out of it have a negative product. For bars with no
    range there is only Roll's product of successive returns.
    """
    n_rows = closes.shape[1]
    sums = np.zeros((PRODUCTS + 4, len(tickers), (n_rows + BLOCK - 1) // BLOCK))
    for place, ticker in enumerate(tickers):
        last_close = np.nan
        last_middle = np.nan
        last_return = 0.0
        last_close_inside = 0
        for t in range(n_rows):
            if not closes[ticker, t] > 0:
                continue
            close = np.log(closes[ticker, t])
            open_ = high = low = close
            if highs[ticker, t] >= lows[ticker, t] > 0:
                open_ = np.log(opens[ticker, t])
                high = np.log(highs[ticker, t])
                low = np.log(lows[ticker, t])
            if high == low and close == last_close and np.isnan(volumes[ticker, t]):
                continue  # With no volume to say otherwise, nothing traded.
            middle = (high + low) / 2
            if not np.isnan(last_close):
                has_open = open_ > -np.inf
                first_price = open_ if has_open else middle
                after_close = middle - last_close + first_price - last_close
                at_close = -(last_close - last_middle) * after_close
                at_open = at_close
                open_inside = last_close_inside
                if has_open:
                    at_open = -(middle - open_) * (2 * open_ - last_middle - last_close)
                    open_inside = (open_ < high) + (open_ > low)
                move = close - last_close
                roll = -4 * move * last_return
                block = sums[:, place, t // BLOCK]
                block[COUNT] += 1
                block[SQUARES] += move * move
                if high != low or close != last_close:
                    block[OPENS_INSIDE] += open_inside
                    block[CLOSES_INSIDE] += last_close_inside
                block[OPEN] += at_open
                block[CLOSE] += at_close
                block[ROLL] += roll
                block[PRODUCTS] += at_open * at_open
                block[PRODUCTS + 1] += at_open * at_close
                block[PRODUCTS + 2] += at_close * at_close
                block[PRODUCTS + 3] += roll * roll
                last_return = move
            last_close = close
            last_middle = middle
            last_close_inside = (close < high) + (close > low)
    return sums
