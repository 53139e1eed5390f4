"""The challenges to prices that follow the market late, and so tell of their next return.

An average, an open that repeats the last close and a bar under the wrong date all do.

References
----------
Geltner (1993), "Estimating market values from appraised values without assuming an efficient
market".
Getmansky, Lo and Makarov (2004), "An econometric model of serial correlation and illiquidity in
hedge fund returns".
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Doubt
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.market.prices import FIELDS
from quantbag.study.challenges.prices import shows_a_trade
from quantbag.study.challenges.suspects import Suspects
from quantbag.study.run import Run
from quantbag.words import listed

HIGHEST_CORRELATION = 0.3
"""No traded price leaves more of its next return to be read from the last bar."""
HIGHEST_UNTRADED = 0.1
"""The same for closes with no volume or range, which are often those of an index or a fund."""
HIGHEST_AFTER_GAP = 0.15
"""The same for the rest of a bar, read from its opening gap. Liquid shares show under 0.1."""
MARGIN = 3.0
"""The standard errors by which a correlation must pass those."""
LARGEST_LEAN = 0.15
"""How far true opens may lie from the closes around them, on average, in mean moves."""
WIDEST_MOVE = 3.0
COPIED_SHARE = 0.05
COPIED_BARS = 250
NEAR_GAPS = (0.01, 0.03, 0.15)
"""Distances from the close before, in median moves, at which opens are counted."""
NATURAL_DENSITY = 5.0
"""The share of true opens within such a distance is under this times it. Shares show 1 to 2."""


def smoothed_prices(run: Suspects) -> dict[str, Doubt]:
    """An average or an appraisal follows the market late, so its returns repeat.

    Light smoothing is undone. Where it is heavy, or of unknown form, nothing is held.
    """
    prices = run.prices
    is_smooth = _repetition(prices, fill=run.backtest.fill) > 0
    weights_of_past = _smoothing_of_closes(prices).mask(is_smooth, 0.0)
    is_doubted = is_smooth | (weights_of_past > 0)
    if not is_doubted.any():
        return {}
    rerun = run.backtest.under(
        _unsmoothed(prices, weights_of_past), reweigh=lambda weights: weights.mul(~is_smooth)
    )
    tickers = listed(is_doubted.index[is_doubted], 3)
    what = f"its gains in {tickers}, whose returns repeat as those of an average do"
    remedy = "Load the prices of real trades; or if these are, set vouch = ['smoothed prices']."
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in rerun.trials.items()}


@derived
def _repetition(prices: Prices, *, fill: timing.Fill) -> pd.Series:
    returns = _returns_between_fills(prices, fill)
    return _too_high(returns, returns.shift(-1), HIGHEST_CORRELATION)


@derived
def _smoothing_of_closes(prices: Prices) -> pd.Series:
    """Return the weight of the last close in the next, for tickers that mostly show no trade."""
    is_untraded = 2 * shows_a_trade(prices).sum() < prices.close.count()
    close = prices.close.loc[:, is_untraded & ~prices.margined]
    returns = _tamed(close.pct_change(fill_method=None))
    weights = _too_high(returns, returns.shift(-1), HIGHEST_UNTRADED)
    return weights.reindex(prices.close.columns, fill_value=0.0)


def _unsmoothed(prices: Prices, weights_of_past: pd.Series) -> Prices:
    """Move each bar to the value that its close was on the way to."""
    growth = (prices.close / prices.close.shift()).fillna(1.0)
    scale = growth ** (weights_of_past / (1 - weights_of_past))
    frames: dict[str, Any] = {
        name: getattr(prices, name) * scale for name in FIELDS if name != "volume"
    }
    return replace(prices, **frames)


def misdated_bars(run: Suspects) -> dict[str, Doubt]:
    """A ticker whose bars are dated early foretells the others, and they foretell a late one."""
    is_misdated = _are_out_of_step(run.prices, fill=run.backtest.fill)
    if not is_misdated.any():
        return {}
    tickers = listed(is_misdated.index[is_misdated], 3)
    rerun = run.backtest.under(reweigh=lambda weights: weights.shift())
    what = f"the first bar of each position, as the bars of {tickers} may be out of step"
    remedy = "Check their dates and time zones; or if those hold, set vouch = ['misdated bars']."
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in rerun.trials.items()}


@derived
def _are_out_of_step(prices: Prices, *, fill: timing.Fill) -> pd.Series:
    known = _tamed(prices.close.pct_change(fill_method=None))
    earned = _returns_between_fills(prices, fill).shift(-1 - timing.fill_lag(fill))
    leads = _too_high(known, _mean_of_others(earned), HIGHEST_CORRELATION)
    follows = _too_high(_mean_of_others(known), earned, HIGHEST_CORRELATION)
    return leads + follows > 0


def copied_opens(run: Run) -> dict[str, Doubt]:
    """Trade again with no fills at opens that repeat the close before, wholly or in part.

    Even a few let a model harvest the bid-ask bounce of the closes, and hide the gaps past a stop.
    """
    prices = run.prices
    positions = run.backtest.positions.values()
    has_orders = any(own.exits or own.limit_bps is not None for own in positions)
    if run.backtest.fill != "next_open" and not has_orders:
        return {}
    is_copied = _are_copied(prices)
    counts = is_copied.sum()
    if not counts.any():
        return {}
    strict = run.backtest.under(replace(prices, open=prices.open.mask(is_copied)))
    tickers = listed(counts[counts > 0].sort_values(ascending=False, kind="stable").index, 3)
    what = f"the fills at opens of {tickers} that may be copies of earlier prices, or quotes"
    remedy = (
        'Load true opens, or set fill = "next_close"; or if these are true, set '
        "vouch = ['copied opens']."
    )
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in strict.trials.items()}


@derived
def _are_copied(prices: Prices) -> pd.DataFrame:
    """Flag the opens that equal the close before, crowd around it, lag, stray or lean one way.

    Each ticker is judged on its own worst stretch, so that clean tickers and years hide nothing.
    """
    stretches = np.arange(len(prices)) // COPIED_BARS
    n_bars = prices.close.count().clip(1, COPIED_BARS)

    def are_common(flags: pd.DataFrame, share: float) -> pd.Series:
        return flags.groupby(stretches).sum().max() >= share * n_bars

    gaps = prices.opening_gaps()
    is_equal = gaps.abs() <= timing.SAME_PRICE
    is_copied = is_equal & are_common(is_equal, COPIED_SHARE)

    moves = prices.close.pct_change(fill_method=None).abs()
    distances = gaps.abs() / moves[moves > 0].groupby(stretches).transform("median")
    for near in NEAR_GAPS:
        is_near = (distances <= near) & ~is_equal
        is_crowded = are_common(is_near, COPIED_SHARE + NATURAL_DENSITY * near)
        is_copied |= (distances <= 2 * near) & is_crowded

    rest_of_bar = prices.close / prices.open - 1
    tamed_gaps = _tamed(gaps)
    tamed_rest = _tamed(rest_of_bar)
    is_late = _too_high(tamed_gaps, tamed_rest, HIGHEST_AFTER_GAP) > 0
    # A bar takes back the gap of an open that is a quote, or that belongs to an earlier bar.
    is_stray = _too_high(tamed_gaps, -tamed_rest, HIGHEST_CORRELATION) > 0
    is_false = is_late | is_stray | _lean_one_way(gaps, rest_of_bar)
    return is_copied | (gaps.notna() & is_false)


def _lean_one_way(gaps: pd.DataFrame, rest_of_bar: pd.DataFrame) -> pd.Series:
    """Flag the tickers whose opens mostly lie on one side of both closes, as a bid or ask does."""
    moves = gaps + rest_of_bar
    up_to_open, on_to_close = (
        (part / moves.abs().mean()).clip(-WIDEST_MOVE, WIDEST_MOVE).mean()
        for part in (gaps, rest_of_bar)
    )
    lean = (up_to_open - on_to_close).abs() / 2
    is_clear = lean - MARGIN / moves.count() ** 0.5 > LARGEST_LEAN
    return (lean > LARGEST_LEAN / 2) & is_clear.any()


def _returns_between_fills(prices: Prices, fill: timing.Fill) -> pd.DataFrame:
    fills = pd.DataFrame(prices.fill_prices(fill), prices.index, prices.close.columns)
    return _tamed(fills.pct_change(fill_method=None))


def _tamed(returns: pd.DataFrame) -> pd.DataFrame:
    """Give each return in its ticker's mean moves, and cut it off so that no crash decides."""
    return (returns / returns.abs().mean()).clip(-WIDEST_MOVE, WIDEST_MOVE)


def _mean_of_others(returns: pd.DataFrame) -> pd.DataFrame:
    total = returns.fillna(0.0).rsub(returns.sum(axis=1), axis=0)
    count = returns.notna().astype(int).rsub(returns.count(axis=1), axis=0)
    return total / count.where(count > 0)


def _too_high(earlier: pd.DataFrame, later: pd.DataFrame, highest: float) -> pd.Series:
    """Return each ticker's correlation where it is too high, and 0 elsewhere.

    A source does the same to many tickers. So once it is clear in one, half as much counts.
    """
    is_pair = earlier.notna() & later.notna()
    first, second = (frame - frame.mean() for frame in (earlier[is_pair], later[is_pair]))
    correlation = (first * second).sum() / ((first**2).sum() * (second**2).sum()) ** 0.5
    is_clear = correlation - MARGIN / is_pair.sum() ** 0.5 > highest
    return correlation.where((correlation > highest / 2) & is_clear.any(), 0.0)
