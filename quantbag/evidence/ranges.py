"""Block-bootstrap intervals for a trial's figures, and the range of its future returns.

References
----------
Künsch (1989), "The jackknife and the bootstrap for general stationary observations".
Hesterberg (2015), "What teachers should know about the bootstrap", for the expanded percentiles.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from quantbag import timing
from quantbag.evidence.resampling import (
    MAX_BLOCKS,
    MIN_BLOCKS,
    block_bars,
    block_starts,
    draws,
    resampled,
)
from quantbag.evidence.trial import STILL, Trial, TrialReturns, bars_of, log_growth, regress
from quantbag.timing import Floats, Ints

FIGURES = ("mean", "sharpe", "cagr", "max_drawdown", "alpha")
TAIL = 0.025
MAX_CHECKPOINTS = 500


def intervals(trial: Trial, seed: int = 0) -> dict[str, float]:
    """95% intervals of a trial's ``mean``, ``sharpe``, ``cagr``, ``max_drawdown`` and ``alpha``.

    Parameters
    ----------
    trial
        Its returns, which are resampled in blocks.
    seed
        Of the resamples.

    Returns
    -------
    ``<figure>_low`` and ``<figure>_high``. All but the drawdown are a year. They are NaN with fewer
    than five blocks, or once all capital is lost.
    """
    bars = bars_of(trial)
    starts = block_starts(len(bars.net), 2 * trial.horizon)
    bounds = np.full((len(FIGURES), 2), np.nan)
    if len(starts) >= MIN_BLOCKS and bars.net.min() > -1:
        # Plain percentiles are too narrow when blocks are few, as a normal interval is beside
        # Student's.
        tail = ndtr(stdtrit(len(starts) - 1, TAIL) * np.sqrt(len(starts) / (len(starts) - 1)))
        with np.errstate(all="ignore"):
            figures = _resample(bars, starts, timing.bars_per_year(trial.returns.index), seed)
            for row, values in enumerate(figures):
                defined = values[np.isfinite(values)]
                if defined.size > len(values) / 2:
                    bounds[row] = np.quantile(defined, [tail, 1 - tail])
    names = [f"{figure}_{side}" for figure in FIGURES for side in ("low", "high")]
    return dict(zip(names, bounds.ravel().tolist(), strict=True))


def _resample(bars: TrialReturns, starts: Ints, per_year: float, seed: int) -> list[Floats]:
    """Each of ``FIGURES`` in every resample. Beta is fitted afresh in each."""
    growth = log_growth(bars.net)
    regression = regress(bars)
    y_centre = bars.excess.mean()
    x_centre = bars.comparator.mean()
    y = bars.excess - y_centre
    x = bars.comparator - x_centre
    terms = (np.ones(len(y)), bars.net, growth, y, x, y * y, x * x, x * y)
    sums = resampled(np.array([np.add.reduceat(term, starts) for term in terms]), seed)
    n = sums[0]
    net, log_mean, mean_y, mean_x, mean_yy, mean_xx, mean_xy = sums[1:] / n
    deviation = np.sqrt((mean_yy - mean_y**2) * n / (n - 1))
    sharpe = (y_centre + mean_y) / np.where((deviation < STILL) | bars.flat, np.nan, deviation)
    beta = 1.0
    if not np.isnan(regression.beta):
        beta = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2)
    alpha = np.zeros(len(n))
    if regression.alpha:
        alpha = y_centre + mean_y - beta * (x_centre + mean_x)
    drawdown = _drawdowns(growth, starts, draws(len(starts), seed))
    return [
        net * per_year,
        sharpe * per_year**0.5,
        np.expm1(log_mean * per_year),
        drawdown,
        alpha * per_year,
    ]


def _drawdowns(growth: Floats, starts: Ints, order: NDArray[np.int16]) -> Floats:
    """The deepest drawdown of each path of blocks.

    It follows exactly from each block's change, peak, trough and inner drawdown.
    """
    lengths = np.diff(starts, append=len(growth))
    steps = np.zeros((len(starts), lengths.max() + 1))
    steps[:, 1:][np.arange(lengths.max()) < lengths[:, None]] = growth
    paths = steps.cumsum(axis=1)
    change = paths[:, -1]
    peak = paths.max(axis=1)
    trough = paths.min(axis=1)
    inner_drawdown = (paths - np.maximum.accumulate(paths, axis=1)).min(axis=1)
    under_water = np.zeros(len(order))
    deepest = np.zeros(len(order))
    for block in order.T.astype(np.intp, order="C"):
        in_block = np.minimum(inner_drawdown[block], under_water + trough[block])
        deepest = np.minimum(deepest, in_block)
        under_water = change[block] + np.minimum(under_water, -peak[block])
    drawdowns: Floats = np.expm1(deepest)
    return drawdowns


def expected_range(net_returns: ArrayLike, n_bars: int, seed: int = 0) -> pd.DataFrame:
    """Where the cumulative return should lie on each bar ahead, if the future is like the past.

    Parameters
    ----------
    net_returns
        The past, as fractions a bar.
    n_bars
        How far ahead to look.
    seed
        Of the resamples.

    Returns
    -------
    A row a bar: the ``median``, and the ``low`` and ``high`` that bound 95% of outcomes, allowing
    for the error in the past mean. All are NaN with fewer than 30 returns, or once all capital is
    lost.
    """
    returns = np.asarray(net_returns, dtype=float)
    returns = returns[np.isfinite(returns)]
    ahead = np.arange(1, n_bars + 1)
    index = pd.Index(ahead, name="bars_ahead")
    table = pd.DataFrame(np.nan, index, columns=["low", "median", "high"])
    n = len(returns)
    if n < 30 or n_bars < 1 or returns.min() <= -1:
        return table
    growth = log_growth(returns)
    level = np.cumsum(growth - growth.mean())  # It ends where it began, so blocks may wrap round.
    length = int(np.ceil(max(np.cbrt(n), block_bars(n_bars, 1))))
    possible_starts = np.arange(2 * MAX_BLOCKS) * n // (2 * MAX_BLOCKS)
    starts = possible_starts[draws(2 * MAX_BLOCKS, seed)[:, : n_bars // length + 1]]
    block_change = level[(starts + length) % n] - level[starts]
    before_block = block_change.cumsum(axis=1) - block_change
    checkpoints = np.unique(np.geomspace(1, n_bars, MAX_CHECKPOINTS).round().astype(int))
    block, offset = np.divmod(checkpoints, length)
    block_start = starts[:, block]
    paths = before_block[:, block] + level[(block_start + offset) % n] - level[block_start]
    # The past mean is an estimate too, whose error grows with the distance ahead.
    spread = np.quantile(paths, [TAIL, 0.5, 1 - TAIL], axis=0) * np.sqrt(1 + checkpoints / n)
    with np.errstate(over="ignore"):
        for column, values in zip(table.columns, spread, strict=True):
            table[column] = np.expm1(ahead * growth.mean() + np.interp(ahead, checkpoints, values))
    return table
