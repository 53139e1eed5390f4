"""The ledger beside a plain NumPy loop over bars, and the cost of a million bars. CPU time, best of five."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.portfolio import Costs, Positions, performance, simulate, target_weights

COSTS = Costs(trade_bps=5, borrow_bps=0, financing_bps=0)


def random_panel(n_bars: int, n_tickers: int, freq: str) -> tuple[Prices, pd.DataFrame]:
    """Random walks, and weights that trade every ticker on every bar."""
    rng = np.random.default_rng(0)
    index = pd.date_range("2000-01-03", periods=n_bars, freq=freq)
    walks = 100 * np.exp(rng.normal(0, 0.5 / np.sqrt(n_bars), (n_tickers, 2 * n_bars)).cumsum(axis=1))
    bars = {f"T{i}": pd.DataFrame({"open": walk[::2], "close": walk[1::2]}, index) for i, walk in enumerate(walks)}
    prices = Prices.from_bars(bars)
    return prices, pd.DataFrame(rng.uniform(0.49, 0.51, (n_bars, n_tickers)) / n_tickers, prices.index, prices.tickers)


def numpy_loop(prices: Prices, weights: pd.DataFrame) -> np.ndarray:
    """Equity alone, with one cost and no checks, gaps, interest or fallback from a bad open."""
    open_, close, wanted = (np.ascontiguousarray(frame) for frame in (prices.open, prices.close, weights))
    cash, shares = 100_000.0, np.zeros(close.shape[1])
    equity = np.full(len(close), cash)
    for t in range(1, len(close)):
        target = np.where(np.isnan(wanted[t - 1]), shares, wanted[t - 1] * equity[t - 1] / close[t - 1])
        traded = (target - shares) * open_[t]
        cash -= traded.sum() + COSTS.trade_bps / 1e4 * np.abs(traded).sum()
        shares = target
        equity[t] = cash + shares @ close[t]
    return equity


def best_ms(*jobs: Callable[[], object]) -> np.ndarray:
    """Jobs take turns, so that a busy machine slows them alike."""
    times = np.empty((5, len(jobs)))
    for repeat, job in np.ndindex(times.shape):
        start = time.process_time()
        jobs[job]()
        times[repeat, job] = time.process_time() - start
    return 1000 * times.min(axis=0)


def beside_the_loop(n_bars: int, n_tickers: int) -> None:
    prices, weights = random_panel(n_bars, n_tickers, "B")
    np.testing.assert_allclose(simulate(prices, weights, costs=COSTS).equity, numpy_loop(prices, weights), rtol=1e-9)
    ours, loop = best_ms(lambda: simulate(prices, weights, costs=COSTS).equity, lambda: numpy_loop(prices, weights))
    print(
        f"{n_tickers} x {n_bars:,} bars: simulate {ours:.1f} ms, NumPy loop {loop:.1f} ms, {loop / ours:.1f}x as fast"
    )


def stages(n_bars: int, n_tickers: int, freq: str) -> None:
    prices, weights = random_panel(n_bars, n_tickers, freq)
    forecast = (weights * n_tickers - 0.5) / 10
    equity = simulate(prices, weights).equity
    jobs = {
        "default rule": lambda: target_weights(prices, forecast, Positions(), COSTS),
        "with a volatility target": lambda: target_weights(prices, forecast, Positions(volatility_target=0.1), COSTS),
        "simulate": lambda: simulate(prices, weights).equity,
        "with trades": lambda: simulate(prices, weights).trades,
        "performance": lambda: performance(equity),
    }
    figures = (f"{name} {ms:.0f} ms" for name, ms in zip(jobs, best_ms(*jobs.values()), strict=True))
    print(f"{n_tickers} x {n_bars:,} bars: {', '.join(figures)}")


if __name__ == "__main__":
    for tickers in (1, 26, 500):
        beside_the_loop(5_000, tickers)
    stages(5_000, 500, "B")
    stages(1_000_000, 1, "min")
