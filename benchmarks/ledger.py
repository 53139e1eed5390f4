"""The ledger beside a plain NumPy loop over bars, and the cost of a million bars.

CPU time, best of five.

    python benchmarks/ledger.py [--quick]
"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from command_line import parser_of

from quantbag.market import Prices
from quantbag.portfolio import Costs, Positions, performance, simulate, target_weights

COSTS = Costs(trade_bps=5, borrow_bps=0, financing_bps=0)
EXITS = {
    "stop_loss": 0.05,
    "take_profit": 0.1,
    "trailing_stop": 0.08,
    "max_bars": 63,
    "reenter_after": 0,
}


def random_panel(n_bars: int, n_tickers: int, freq: str) -> tuple[Prices, pd.DataFrame]:
    """Liquid random walks with whole bars, and weights that trade every ticker on every bar."""
    rng = np.random.default_rng(0)
    index = pd.date_range("2000-01-03", periods=n_bars, freq=freq)
    bars = {}
    for ticker in range(n_tickers):
        open_, close = (
            100 * np.exp(rng.normal(0, 0.5 / np.sqrt(n_bars), 2 * n_bars).cumsum()).reshape(-1, 2).T
        )
        up, down = 1 + rng.uniform(0, 0.5 / np.sqrt(n_bars), (2, n_bars))
        ranges = {"high": np.maximum(open_, close) * up, "low": np.minimum(open_, close) / down}
        volume = rng.uniform(5e5, 2e6, n_bars)
        bars[f"T{ticker}"] = pd.DataFrame(
            {"open": open_, "close": close, "volume": volume} | ranges, index
        )
    prices = Prices.from_bars(bars)
    return prices, pd.DataFrame(
        rng.uniform(0.49, 0.51, (n_bars, n_tickers)) / n_tickers, prices.index, prices.tickers
    )


def numpy_loop(prices: Prices, weights: pd.DataFrame) -> np.ndarray:
    """Equity alone, with one cost and no checks, gaps, interest, cap on volume or fallback from a
    bad open.
    """
    open_, close, wanted = (
        np.ascontiguousarray(frame) for frame in (prices.open, prices.close, weights)
    )
    cash, shares = 100_000.0, np.zeros(close.shape[1])
    equity = np.full(len(close), cash)
    for t in range(1, len(close)):
        target = np.where(
            np.isnan(wanted[t - 1]), shares, wanted[t - 1] * equity[t - 1] / close[t - 1]
        )
        change = np.abs(target - shares)
        is_dust = (change * close[t - 1] < 1) & (change < 1e-3 * np.abs(shares))
        target = np.where(is_dust, shares, target)
        traded = (target - shares) * open_[t]
        cash -= traded.sum() + 5e-4 * np.abs(traded).sum()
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
    np.testing.assert_allclose(
        simulate(prices, weights, costs=COSTS).equity, numpy_loop(prices, weights), rtol=1e-9
    )
    ours, loop = best_ms(
        lambda: simulate(prices, weights, costs=COSTS).equity, lambda: numpy_loop(prices, weights)
    )
    print(
        f"{n_tickers} x {n_bars:,} bars: simulate {ours:.1f} ms, NumPy loop {loop:.1f} ms, "
        f"{loop / ours:.1f}x as fast"
    )


def stages(n_bars: int, n_tickers: int, freq: str) -> None:
    prices, weights = random_panel(n_bars, n_tickers, freq)
    forecast = (weights * n_tickers - 0.5) / 10
    equity = simulate(prices, weights).equity
    jobs = {
        "default rule": lambda: target_weights(prices, forecast, Positions(), COSTS),
        "with a volatility target": lambda: target_weights(
            prices, forecast, Positions(volatility_target=0.1), COSTS
        ),
        "simulate": lambda: simulate(prices, weights).equity,
        "with exits": lambda: simulate(prices, weights, exits=EXITS).equity,
        "with trades": lambda: simulate(prices, weights).trades,
        "performance": lambda: performance(equity),
    }
    figures = (
        f"{name} {ms:.0f} ms" for name, ms in zip(jobs, best_ms(*jobs.values()), strict=True)
    )
    print(f"{n_tickers} x {n_bars:,} bars: {', '.join(figures)}")


def main() -> None:
    quick = parser_of(__doc__).parse_args().quick
    n_days = 100 if quick else 5_000
    n_tickers = 3 if quick else 500
    for width in (1, 26, n_tickers):
        beside_the_loop(n_days, width)
    stages(n_days, n_tickers, "B")
    stages(1_000 if quick else 1_000_000, 1, "min")


if __name__ == "__main__":
    main()
