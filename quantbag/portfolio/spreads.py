"""Each ticker's bid-ask spread, estimated from its past bars.

There are two readings, and each misleads alone. Volume gives 6 x (variance / traded value)^(1/3),
the form of Kyle and Obizhaeva (2016), which is far too wide where volume counts lots or ticks.
Prices show the spread as a bounce, measured much as by Ardia, Guidotti and Kroencke (2024), which
finds tens of basis points even in the most liquid shares. So a ticker has a spread only where both
say that it is thin, and then it has the smaller of the two.
"""

import re

import numpy as np
import pandas as pd

from quantbag.jit import kernel
from quantbag.market import Prices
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
LEAST_BARS = 15
_MONEY = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|CNH|CNY|HKD|SGD|INR|MXN|ZAR|TRY|BRL|KRW|PLN|HUF|CZK|XAU|XAG"
_NOT_SHARES = re.compile(rf"^\^|=[XF]$|(?<![A-Z])({_MONEY})[-/_]?({_MONEY})")


def counts_shares(prices: Prices) -> Bools:
    """By ticker, whether volume says how much can be traded.

    A count of ticks does not, nor does the volume of an index, a future or a currency pair.
    """
    tickers = prices.close.columns.tolist()
    return np.array(
        [
            not (prices.listing(each).tick_volume or _NOT_SHARES.search(each.upper()))
            for each in tickers
        ]
    )


def by_ticker(panel: pd.DataFrame | Floats) -> Floats:
    """A time x ticker panel as ticker x time, in the one form for which kernels are compiled."""
    view = np.ascontiguousarray(np.asarray(panel, float).T).view()
    view.flags.writeable = False
    return view


def estimated_spreads(prices: Prices) -> Floats:
    """Ticker x block of rows: the whole spread as a fraction, from the bars before the block; 0
    where none shows.
    """
    spreads = np.zeros((prices.close.shape[1], -(-len(prices) // BLOCK)))
    tickers = np.flatnonzero(counts_shares(prices))
    # A ticker that is liquid even at its wildest block and its dullest bar needs no closer look.
    count, squares, least = _activity(
        by_ticker(prices.close), by_ticker(prices.traded_shares), tickers, False
    )
    wildest = (squares / np.maximum(count, 1)).max(axis=1)
    dullest = np.where(least > 0, least, np.inf).min(axis=1)
    tickers = tickers[VOLUME_FACTOR * np.cbrt(wildest / dullest) > 0.99 * LIQUID]
    if len(tickers):
        by_volume = _by_volume(prices, tickers)
        (square, surely) = _by_prices(prices, tickers)
        thin = (by_volume >= LIQUID) & (surely > NOISE**2)
        spreads[tickers] = np.where(thin, np.fmin(np.sqrt(np.abs(square)), by_volume), 0.0)
    return spreads


def _before(sums: Floats) -> Floats:
    """For each block, the total of the ``BLOCKS`` before it."""
    total = np.zeros_like(sums)
    for back in range(1, BLOCKS + 1):
        total[..., back:] += sums[..., :-back]
    return total


def _by_volume(prices: Prices, tickers: Ints) -> Floats:
    """The spread that volume implies."""
    sums = _activity(by_ticker(prices.close), by_ticker(prices.traded_shares), tickers, True)
    count, squares = _before(sums[:2])
    # The newest block with any volume gives the traded value.
    newest = np.maximum.accumulate(np.where(sums[2] > 0, np.arange(sums.shape[2]), 0), axis=1)
    value = np.roll(np.take_along_axis(sums[2], newest, axis=1), 1, axis=1)
    variance = squares / np.where(count >= LEAST_BARS, count, np.nan)
    return np.asarray(VOLUME_FACTOR * np.cbrt(variance / np.where(value > 0, value, np.nan)))


def _by_prices(prices: Prices, tickers: Ints) -> tuple[Floats, Floats]:
    """The squared spread that the bounce implies, and the least that it surely is, as a share of a
    bar's variance.

    Each block counts in inverse proportion to its variance, or one wild month would drown the rest.
    """
    open_, high, low, close = map(by_ticker, (prices.open, prices.high, prices.low, prices.close))
    sums = _bounces(open_, high, low, close, tickers)
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = np.where(sums[1] > 0, sums[0] / sums[1], 0.0)
        count, opens, closes = _before(sums[[0, 2, 3]])
        weights, a, b, roll = _before(sums[[0, 4, 5, 6]] * weight)
        aa, ab, bb, roll_squares = _before(sums[7:] * weight**2)
        # An open or a close that is also the high or the low hides part of its bounce.
        u, v = (np.where(inside > 0, 2 * count / inside, 0.0) for inside in (opens, closes))
        total = np.where(closes > 0, u * a + v * b, roll)
        squares = np.where(closes > 0, u * u * aa + 2 * u * v * ab + v * v * bb, roll_squares)
        return total / weights, (
            total - SIGNIFICANT * np.sqrt(np.abs(squares - total**2 / count))
        ) / count


@kernel
def _activity(close: Floats, volume: Floats, tickers: Ints, typical: bool) -> Floats:
    """(Returns, the sum of their squares, the ``typical`` or else the least traded value) x ticker
    x block.
    """
    n_rows = close.shape[1]
    sums = np.zeros((3, len(tickers), (n_rows + BLOCK - 1) // BLOCK))
    values = np.empty(BLOCK)
    for place, ticker in enumerate(tickers):
        before = np.nan
        closes = close[ticker]
        volumes = volume[ticker]
        for block in range(sums.shape[2]):
            count = 0
            squares = 0.0
            n = 0
            least = np.inf
            for t in range(np.uint64(block * BLOCK), np.uint64(min((block + 1) * BLOCK, n_rows))):
                price = closes[t]
                if price > 0:
                    if before > 0:
                        count = count + 1
                        squares = squares + (price - before) ** 2 / (price * before)
                    if volumes[t] > 0:
                        values[n], least = price * volumes[t], min(least, price * volumes[t])
                        n += 1
                    before = price
            sums[0, place, block] = count
            sums[1, place, block] = squares
            if n:
                sums[2, place, block] = median(values, n) if typical else least
    return sums


@kernel
def _bounces(open_: Floats, high: Floats, low: Floats, close: Floats, tickers: Ints) -> Floats:
    """Sums x ticker x block, in the order in which ``_by_prices`` unpacks them.

    A trade at the bid or the ask moves an open or a close away from the middles of the ranges on
    both sides of it, so the moves into it and out of it have a negative product: ``a`` for opens
    and ``b`` for closes. For bars with no range there is only the product of successive returns
    (Roll 1984).
    """
    n_rows = close.shape[1]
    sums = np.zeros((11, len(tickers), (n_rows + BLOCK - 1) // BLOCK))
    for place, ticker in enumerate(tickers):
        last_close = last_middle = np.nan
        last_return = 0.0
        last_inside = 0
        for t in range(n_rows):
            if not close[ticker, t] > 0:
                continue
            c = np.log(close[ticker, t])
            o = np.log(open_[ticker, t])
            top = np.log(high[ticker, t])
            bottom = np.log(low[ticker, t])
            if not top >= bottom > -np.inf:
                top = bottom = o = c
            middle = (top + bottom) / 2
            if not np.isnan(last_close):
                moved = top != bottom or c != last_close
                step = c - last_close
                b = -(last_close - last_middle) * (
                    middle - last_close + (o if o > -np.inf else middle) - last_close
                )
                a = b
                inside = last_inside
                if o > -np.inf:
                    a = -(middle - o) * (2 * o - last_middle - last_close)
                    inside = (o < top) + (o > bottom)
                roll = -4 * step * last_return
                counts = (1.0, step * step, 1.0 * moved * inside, 1.0 * moved * last_inside)
                for kind, term in enumerate(
                    (*counts, a, b, roll, a * a, a * b, b * b, roll * roll)
                ):
                    sums[kind, place, t // BLOCK] += term
                last_return = step
            last_close = c
            last_middle = middle
            last_inside = (c < top) + (c > bottom)
    return sums
