"""The optimiser beside the same problem on a whole covariance matrix, and the IC beside pandas.

CPU time.

python benchmarks/portfolios.py [--quick]
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from command_line import is_installed, parser_of
from sklearn.covariance import LedoitWolf
from threadpoolctl import threadpool_limits

from quantbag.evidence import ranks
from quantbag.market import Prices
from quantbag.portfolio import Costs, Positions, target_weights

LIMITS = {"neutral": ["group", "beta"], "max_position": 0.02, "max_group": 0.2, "max_turnover": 0.3}
COSTS, GROUPS, REBALANCES = Costs(spread_bps=0), 11, 10


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def market(n_bars: int, n_tickers: int) -> tuple[Prices, pd.DataFrame]:
    """Returns with a market and group factors, and random forecasts."""
    rng, group = np.random.default_rng(0), np.arange(n_tickers) % GROUPS
    returns = rng.normal(0, 0.01, (n_bars, 1)) * rng.uniform(0.5, 1.5, n_tickers)
    returns += rng.normal(0, 0.005, (n_bars, GROUPS))[:, group] + rng.normal(
        0, 0.015, (n_bars, n_tickers)
    )
    close = pd.DataFrame(
        np.exp(returns.cumsum(axis=0)), pd.bdate_range("2000-01-03", periods=n_bars)
    ).add_prefix("T")
    prices = Prices(close, close, close, close, close * np.nan, close)
    prices = replace(
        prices,
        groups=(close * 0 + group).astype("float32"),
        group_names=tuple(map(str, range(GROUPS))),
    )
    return prices, close * 0 + rng.normal(0, 0.002, close.shape)


def whole_matrix(prices: Prices, forecast: pd.DataFrame) -> None:
    """One decision from cash, as it is usually written."""
    import cvxpy as cp

    returns = prices.close.pct_change().tail(252).to_numpy()
    groups, weights = (
        np.arange(GROUPS)[:, None] == prices.groups.to_numpy()[-1],
        cp.Variable(returns.shape[1]),
    )
    risk = cp.quad_form(weights, cp.psd_wrap(LedoitWolf().fit(returns).covariance_))
    gain = forecast.to_numpy()[-1] @ weights - 5 * risk - 5e-4 * cp.norm1(weights)
    limits = [groups @ weights == 0, np.polyfit(returns.mean(axis=1), returns, 1)[0] @ weights == 0]
    limits += [cp.abs(weights) <= 0.02, groups @ cp.abs(weights) <= 0.2, cp.norm1(weights) <= 0.3]
    cp.Problem(cp.Maximize(1e3 * gain), limits).solve(solver=cp.CLARABEL)


def optimiser(n_tickers: int, *, compare: bool) -> None:
    prices, forecast = market(300, n_tickers)
    positions = Positions(rule="optimiser", **LIMITS)
    target_weights(prices, forecast.tail(1), positions, COSTS)
    ours = (
        seconds(lambda: target_weights(prices, forecast.tail(REBALANCES), positions, COSTS))
        / REBALANCES
    )
    usual = (
        f", on the whole matrix {seconds(lambda: whole_matrix(prices, forecast)):.2f} s"
        if compare
        else ""
    )
    print(f"optimiser, {n_tickers:,} tickers: {ours:.3f} s a rebalance{usual}")


def limits(n_bars: int, n_tickers: int) -> None:
    prices, forecast = market(n_bars, n_tickers)
    plain, limited = (
        seconds(
            lambda more=more: target_weights(
                prices, forecast, Positions(rule="quantile", **more), COSTS
            )
        )
        for more in ({}, LIMITS)
    )
    print(
        f"quantile book, {n_tickers:,} x {n_bars:,} decisions: {plain:.1f} s, under every limit "
        f"{limited:.1f} s"
    )


def ic(n_bars: int, n_tickers: int) -> None:
    one, other = (
        pd.DataFrame(each) for each in np.random.default_rng(0).normal(size=(2, n_bars, n_tickers))
    )
    ranks.correlations(*(ranks.Sorted.of(each[:2].to_numpy()) for each in (one, other)))
    ours = seconds(
        lambda: ranks.correlations(
            ranks.Sorted.of(one.to_numpy()), ranks.Sorted.of(other.to_numpy())
        )
    )
    theirs = seconds(lambda: one.corrwith(other, axis=1, method="spearman"))
    print(
        f"IC, {n_tickers:,} x {n_bars:,} dates: {ours:.1f} s, pandas {theirs:.1f} s, "
        f"{theirs / ours:.1f}x as fast"
    )


def main() -> None:
    shrink = 15 if parser_of(__doc__).parse_args().quick else 1
    if is_installed("cvxpy"):
        optimiser(500 // shrink, compare=True)
        optimiser(3000 // shrink, compare=False)
    limits(5000 // shrink, 500 // shrink)
    ic(5000 // shrink, 3000 // shrink)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
