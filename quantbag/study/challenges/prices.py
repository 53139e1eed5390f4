"""The challenges to prices at which no one could have traded: false, filled in or locked."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Doubt
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.market.prices import FIELDS
from quantbag.portfolio.ledger.bars import LEAST_LIMIT
from quantbag.study.challenges.suspects import Suspects
from quantbag.study.run import Run
from quantbag.words import counted, listed

STALE_SHARE = 0.05
STALE_BARS = 250
SAME_STEP = 1e-3
"""Steps along a line differ by less than this share of themselves."""
STRAY_MOVES = 7
STRAY_BARS = 9
"""A stray close is that many median moves from the median of this many around it."""
SAME_LIMIT = 0.03
LEAST_AT_LIMIT = 10
"""A ticker has a limit if this many of its largest moves are within that share of each other."""
WICK_QUANTILE = 0.01
LEAST_PADDING = 5e-4
"""Trades alone leave some bars with no wick. Ranges are padded if nearly all have this much."""
WRITE_OFF_LOSS = 0.3
"""About what the holders of a stock lose when it is delisted for poor performance
(Shumway 1997).
"""
SPIKE_RANGES = 1.5
SPIKE_BARS = 63
"""A spike reaches this many usual ranges beyond its bar's close and the close before.

The usual is the median over these bars.
"""
CHECK_THE_PRICES = "Check those prices against another source, and correct the false ones."


def stale_closes(run: Suspects) -> dict[str, Doubt]:
    """A close that fills a gap, with nothing to show a trade, is known not to be the market's."""
    prices = run.prices
    is_stale = (_repeats(prices.close) | _lies_on_a_line(prices.close)) & ~shows_a_trade(prices)
    counts = is_stale.groupby(np.arange(len(prices)) // STALE_BARS).sum()
    is_stale &= counts.max() >= STALE_SHARE * prices.close.count().clip(1, STALE_BARS)
    how = "only repeat the one before, or lie on a line"
    remedy = "Load the bars with their gaps left empty, and the volumes, which show what traded."
    return _with_no_fills(run, is_stale, how, remedy)


def stray_closes(run: Suspects) -> dict[str, Doubt]:
    """A misprint may be too small to be a doubtful move, and still pay whoever trades on it."""
    how = "lie far from those just before and after"
    return _with_no_fills(run, _are_stray(run.prices), how, CHECK_THE_PRICES)


@derived
def _are_stray(prices: Prices) -> pd.DataFrame:
    close = prices.close
    moves = close.pct_change(fill_method=None).abs()
    usual_move = moves[moves > 0].groupby(np.arange(len(close)) // SPIKE_BARS).transform("median")
    level = close.rolling(STRAY_BARS, center=True).median()
    return (close / level - 1).abs() > STRAY_MOVES * usual_move


def price_limits(run: Suspects) -> dict[str, Doubt]:
    """With no range to show a locked bar, a limit shows in many equal largest moves."""
    prices = run.prices
    moves = prices.close.pct_change(fill_method=None).abs()
    rising = np.sort(moves.fillna(0.0).to_numpy(), axis=0)
    limits = rising[-min(LEAST_AT_LIMIT // 2, len(rising))]
    at_limit = ((moves / limits - 1).abs() < SAME_LIMIT) & (moves > LEAST_LIMIT)
    is_locked = at_limit & (at_limit.sum() >= LEAST_AT_LIMIT) & ~(prices.high > 0)
    remedy = "Load the highs and lows, which show the bars that were locked."
    return _with_no_fills(run, is_locked, "seem to be at a price limit", remedy)


def _with_no_fills(run: Suspects, cells: pd.DataFrame, how: str, remedy: str) -> dict[str, Doubt]:
    """Trade again without the flagged bars. ``how`` completes "closes that ..."."""
    if not cells.any(axis=None):
        return {}
    frames: dict[str, Any] = {name: getattr(run.prices, name).mask(cells) for name in FIELDS}
    trials = run.backtest.under(replace(run.prices, **frames)).trials
    counts = cells.sum()
    tickers = listed(counts[counts > 0].sort_values(ascending=False, kind="stable").index, 3)
    what = f"the fills at closes of {tickers} that {how}"
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in trials.items()}


def _repeats(values: pd.DataFrame) -> pd.DataFrame:
    return (values / values.ffill().shift() - 1).abs() <= timing.SAME_PRICE


def _lies_on_a_line(values: pd.DataFrame) -> pd.DataFrame:
    """Flag the values within three equal steps. A coarse tick often gives two."""
    steps = values.diff()
    is_straight = (steps.shift(-1) / steps - 1).abs() < SAME_STEP
    has_neighbour = is_straight.shift(fill_value=False) | is_straight.shift(-1, fill_value=False)
    return is_straight & has_neighbour


def shows_a_trade(prices: Prices) -> pd.DataFrame:
    """Flag the bars with a volume or a range that was not filled in along with the close."""

    def is_own(values: pd.DataFrame) -> pd.DataFrame:
        return (values > 0) & ~_repeats(values) & ~_lies_on_a_line(values)

    return is_own(prices.volume) | is_own(prices.high - prices.low)


def padded_ranges(run: Suspects) -> dict[str, Doubt]:
    """Highs of the ask and lows of the bid reach limits that no trade did."""
    prices = run.prices
    models = run.models_with_limits
    if not models:
        return {}
    has_range = prices.high > prices.low
    above = (prices.high / np.fmax(prices.open, prices.close) - 1).where(has_range)
    below = (1 - prices.low / np.fmin(prices.open, prices.close)).where(has_range)
    up = above.quantile(WICK_QUANTILE).clip(lower=0).fillna(0.0)
    down = below.quantile(WICK_QUANTILE).clip(lower=0).fillna(0.0)
    is_padded = up + down > LEAST_PADDING
    if not is_padded.any():
        return {}
    cut_back = replace(
        prices,
        high=prices.high / (1 + above.clip(0, up * is_padded, axis=1).fillna(0.0)),
        low=prices.low / (1 - below.clip(0, down * is_padded, axis=1).fillna(0.0)),
    )
    trials = run.backtest.only(models).under(cut_back).trials
    tickers = listed(prices.close.columns[is_padded], 3)
    what = f"the margin by which the highs and lows of {tickers} always pass the open and the close"
    remedy = "Load highs and lows of trades, from the same source as the closes."
    return {model: Doubt(what, trials[model], remedy=remedy) for model in models}


def doubtful_moves(run: Run) -> dict[str, Doubt]:
    """Compare each book with and without the moves that may be faults in the data."""
    if run.prices.doubts.empty:
        return {}
    as_loaded, taken_out = (run.backtest.trials_of(reading) for reading in run.backtest.readings)
    what = f"the {counted(len(run.prices.doubts), 'price move')} that may be faults in the data"
    return {
        model: Doubt(what, trial, as_loaded[model], CHECK_THE_PRICES)
        for model, trial in taken_out.items()
    }


def spikes(run: Suspects) -> dict[str, Doubt]:
    """Trade again with stray highs and lows cut back.

    A limit order far from the market fills at every stray print, and the close then shows a profit.
    """
    backtest = run.backtest
    prices = run.prices
    models = run.models_with_limits
    if not models:
        return {}
    close_before = prices.close.ffill().shift()
    top = np.fmax(close_before, prices.close)
    bottom = np.fmin(close_before, prices.close)
    ranges = ((prices.high - prices.low) / prices.close).where(prices.high > prices.low)
    far = (
        SPIKE_RANGES
        * ranges.rolling(SPIKE_BARS, min_periods=1, center=True).median()
        * prices.close
    )
    up = prices.high - top > far
    down = bottom - prices.low > far
    count = int(up.sum().sum() + down.sum().sum())
    if not count:
        return {}
    is_stray_open = (up & (prices.open > top)) | (down & (prices.open < bottom))
    cut_back = replace(
        prices,
        open=prices.open.mask(is_stray_open),
        high=prices.high.mask(up, top),
        low=prices.low.mask(down, bottom),
    )
    trials = backtest.only(models).under(cut_back).trials
    what = f"the {counted(count, 'spike')} in opens, highs and lows that may be stray prints"
    changed = [
        model
        for model in models
        if not trials[model].returns.equals(backtest.trials[model].returns)
    ]
    return {model: Doubt(what, trials[model], remedy=CHECK_THE_PRICES) for model in changed}


def write_offs(run: Run) -> dict[str, Doubt]:
    """Trade again with a loss on each long whose ticker ends with no final return."""
    counts = {
        model: int(book.execution["write_offs"]) for model, book in run.backtest.books.items()
    }
    if not any(counts.values()):
        return {}
    trials = run.backtest.under(write_off_loss=WRITE_OFF_LOSS).trials
    remedy = "Load each delisting's final return."
    loss = f"the last {WRITE_OFF_LOSS:.0%} of the price of the longs among its"
    return {
        model: Doubt(f"{loss} {counted(n, 'write-off')}", trials[model], remedy=remedy)
        for model, n in counts.items()
        if n
    }
