"""The ledger beside a plain NumPy loop over bars, and the cost of a million bars.

CPU time, best of five.

    python benchmarks/ledger.py [FOLDER]

With the folder of another checkout, such as one of release 0.1.0, it times only `simulate` there
and here, in turns.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb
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


def serve() -> None:
    """Answer each line with one timing of whichever quantbag was imported: default costs, and exits
    if it has them.
    """
    prices, weights = random_panel(5_000, 500, "B")
    options = {"exits": EXITS} if "Exits" in dir(qb) else {}
    for _ in sys.stdin:
        start = time.process_time()
        _ = simulate(prices, weights, **options).equity
        print(1000 * (time.process_time() - start), flush=True)


def beside_a_checkout(folder: str) -> None:
    def start(root: str | Path) -> subprocess.Popen[str]:
        command, env = [sys.executable, __file__, "--serve"], os.environ | {"PYTHONPATH": str(root)}
        return subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(server: subprocess.Popen[str]) -> float:
        assert server.stdin and server.stdout
        print(file=server.stdin, flush=True)
        return float(server.stdout.readline())

    with start(folder) as theirs, start(Path(__file__).parents[1]) as ours:
        there, here = np.min([[ask(theirs), ask(ours)] for _ in range(10)], axis=0)
    print(
        f"500 x 5,000 bars: {there:.0f} ms there, {here:.0f} ms here with exits, "
        f"{here / there:.2f}x the time"
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    elif sys.argv[1:]:
        beside_a_checkout(sys.argv[1])
    else:
        for tickers in (1, 26, 500):
            beside_the_loop(5_000, tickers)
        stages(5_000, 500, "B")
        stages(1_000_000, 1, "min")
