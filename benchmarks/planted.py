"""Markets with one planted signal each, and the forecasts of an oracle who knows it.

The noise is GARCH(1,1) with Student-t shocks, and drifts 6 bp a bar. A signal that is known at one
close adds to the return between the next two, which is what a decision earns on bars with no opens.
Only public names that 0.2.0 had are used, so that any release can be measured.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import quantbag as qb

DRIFT = 6e-4
VOLATILITY = 0.012
N_BARS = 3000
VOLUME = 1e9
SLOW_DECAY = 0.98


class Shape(NamedTuple):
    """``signal`` gives each ticker's expected excess return, in standard deviations.

    It takes the last five returns (bar x ticker, the newest last), also in standard deviations, and
    a slow state with a variance of 1 that the volume shows.
    """

    signal: Callable[[np.ndarray, np.ndarray], np.ndarray]
    n_tickers: int = 1
    n_bars: int = N_BARS
    reads_volume: bool = False


def _against_the_others(returns, state):
    week = returns.sum(axis=0)
    return -0.02 * (week - week.mean())


SHAPES = {
    "noise": Shape(lambda returns, state: 0 * state),
    "sign": Shape(lambda returns, state: 0.1 * np.sign(returns[-1])),
    "linear": Shape(lambda returns, state: -0.11 * returns[-1]),
    "tails": Shape(lambda returns, state: 0.33 * np.sign(returns[-1]) * (abs(returns[-1]) > 1.5)),
    "spread": Shape(lambda returns, state: 0.04 * returns.sum(axis=0)),
    "one_sided": Shape(lambda returns, state: 0.3 * (returns[-1] < -1)),
    "slow": Shape(lambda returns, state: 0.07 * state, reads_volume=True),
    "cross_sectional": Shape(_against_the_others, n_tickers=30, n_bars=1500),
    "panel_noise": Shape(lambda returns, state: 0 * state, n_tickers=30, n_bars=1500),
}
NULLS = ("noise", "panel_noise")


class Market(NamedTuple):
    prices: qb.Prices
    expected: pd.DataFrame
    """Time x ticker: the true expected return of each decision."""
    settings: dict
    """What a study needs to be shown the signal's source."""


def slow_state(prices):
    return np.log(prices.volume / VOLUME)


def planted_market(shape, seed):
    """Draw a market of one of ``SHAPES``. Tickers' shocks have a correlation of 0.5."""
    signal, n_tickers, n_bars, reads_volume = SHAPES[shape]
    rng = np.random.default_rng(seed)
    common = rng.standard_t(6, (n_bars, 1))
    shocks = (common + rng.standard_t(6, (n_bars, n_tickers))) / np.sqrt(3)
    state = rng.normal(size=shocks.shape)
    returns = np.zeros(shocks.shape)
    expected = np.full(shocks.shape, DRIFT)
    variance = np.full(n_tickers, VOLATILITY**2)
    for bar in range(n_bars):
        noise = np.sqrt(variance) * shocks[bar]
        returns[bar] = expected[bar - 2] + noise
        variance = 0.02 * VOLATILITY**2 + 0.08 * noise**2 + 0.90 * variance
        if bar:
            state[bar] = SLOW_DECAY * state[bar - 1] + np.sqrt(1 - SLOW_DECAY**2) * state[bar]
        latest = returns[max(bar - 4, 0) : bar + 1] / VOLATILITY
        expected[bar] += VOLATILITY * signal(latest, state[bar])
    index = pd.bdate_range("2000-01-03", periods=n_bars)
    tickers = [f"S{number}" for number in range(n_tickers)]
    close = 100 * np.cumprod(1 + returns, axis=0)
    volume = VOLUME * np.exp(state / 10)
    bars = {}
    for column, ticker in enumerate(tickers):
        bars[ticker] = pd.DataFrame({"close": close[:, column]}, index)
        if reads_volume:
            bars[ticker]["volume"] = volume[:, column]
    settings = {"features": [slow_state]} if reads_volume else {}
    return Market(qb.Prices.from_bars(bars), pd.DataFrame(expected, index, tickers), settings)


def flagged_prices(seed, n_bars, n_tickers, effect, share=0.03):
    """Noise, but that doubled volume adds ``effect`` deviations to the next decision's return."""
    rng = np.random.default_rng(seed)
    flags = rng.random((n_bars, n_tickers)) < share
    signal = effect * (np.roll(flags, 2, axis=0) - share)
    returns = VOLATILITY * (rng.normal(size=flags.shape) + signal)
    close = 100 * np.cumprod(1 + returns, axis=0)
    index = pd.bdate_range("2010-01-04", periods=n_bars)
    bars = {}
    for column in range(n_tickers):
        values = {"close": close[:, column], "volume": 1e7 * (1 + flags[:, column])}
        bars[f"S{column}"] = pd.DataFrame(values, index)
    return qb.Prices.from_bars(bars)


def flag(prices):
    return prices.volume > 1.5e7
