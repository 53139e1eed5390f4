"""The jobs that a researcher waits for, beside vectorbt where it can do them. CPU time.

    python benchmarks/research.py [rule] [sweep] [book] [commands] [--quick]

vectorbt gives no verdict, and trades the same signals with a commission alone. Without it, only our
times are printed. The wide panel is that of ../shared/data, or else a simulated one.
"""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from command_line import SHARED, is_installed, parser_of
from threadpoolctl import threadpool_limits

import quantbag as qb

WIDE = SHARED / "wide/us_stocks_a.parquet"
MONTHLY_QUINTILES = {"rule": "quantile", "rebalance_every": "month"}
FEE = 5e-4


def seconds(job, rounds):
    """The least CPU time of some rounds."""
    times = []
    for _ in range(rounds):
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)


def race(name, ours, theirs, quick):
    """Print both times, as the best of three rounds, since the first may compile."""
    rounds = 1 if quick else 3
    our_time = seconds(ours, rounds)
    line = f"{name}: {our_time:.2f} s"
    if theirs and not quick and is_installed("vectorbt"):
        their_time = seconds(theirs, rounds)
        line += f"; vectorbt {their_time:.2f} s; {our_time / their_time:.2f} of its time"
    print(line, flush=True)


def wide_panel(quick):
    if WIDE.exists() and not quick:
        return qb.load_prices(WIDE)
    n_bars, n_tickers = (900, 20) if quick else (3800, 400)
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2008-01-02", periods=n_bars)
    bars = {}
    for ticker in range(n_tickers):
        path = 100 * np.exp(rng.normal(0, 0.012, (n_bars, 2)).cumsum()).reshape(-1, 2)
        bars[f"S{ticker}"] = pd.DataFrame(path, days, ["open", "close"]).assign(volume=1e6)
    return qb.Prices.from_bars(bars)


def last_year(prices):
    return prices.close.shift(21) / prices.close.shift(252) - 1


def quintile_weights(prices):
    """Long the top fifth by momentum and short the bottom, on each month's first bar."""
    is_first = ~prices.index.to_period("M").duplicated()
    ranks = last_year(prices)[is_first].rank(axis=1, pct=True)
    long = ranks > 0.8
    short = ranks <= 0.2
    sides = long.div(long.sum(axis=1), axis=0) - short.div(short.sum(axis=1), axis=0)
    return (sides / 2).reindex(prices.index)


def vectorbt_figures(portfolio):
    return portfolio.total_return(), portfolio.sharpe_ratio(), portfolio.max_drawdown()


def vectorbt_book(prices, weights):
    import vectorbt as vbt

    portfolio = vbt.Portfolio.from_orders(
        prices.close,
        weights.shift(),
        size_type="targetpercent",
        price=prices.open.where(prices.open > 0),
        fees=FEE,
        group_by=True,
        cash_sharing=True,
        call_seq="auto",
        freq="1D",
    )
    return vectorbt_figures(portfolio)


def vectorbt_sweep(prices, fast, slow):
    import vectorbt as vbt

    close = prices.close.iloc[:, 0]
    fast_windows, slow_windows = map(list, zip(*itertools.product(fast, slow), strict=True))
    fast_mean = vbt.MA.run(close, fast_windows, short_name="fast")
    slow_mean = vbt.MA.run(close, slow_windows, short_name="slow")
    portfolio = vbt.Portfolio.from_signals(
        close,
        fast_mean.ma_above(slow_mean).shift(fill_value=False),
        fast_mean.ma_below(slow_mean).shift(fill_value=False),
        direction="both",
        price=prices.open.iloc[:, 0],
        fees=FEE,
        freq="1D",
    )
    return vectorbt_figures(portfolio)


def rule(quick):
    """Momentum in monthly quintiles on the wide panel."""
    prices = wide_panel(quick)
    weights = quintile_weights(prices)

    def study(models):
        settings = qb.Study(models=models, positions=MONTHLY_QUINTILES)
        return lambda: settings.run(prices, workspace=None).summary

    def theirs():
        return vectorbt_book(prices, quintile_weights(prices))

    race("built-in rule, with its verdict", study(["momentum"]), theirs, quick)
    race("your own formula, likewise", study({"own": qb.Formula(last_year)}), theirs, quick)
    race(
        "simulate and performance",
        lambda: qb.performance(qb.simulate(prices, weights).equity),
        lambda: vectorbt_book(prices, weights),
        quick,
    )


def sweep(quick):
    """Crossovers on the NASDAQ sample."""
    prices = qb.sample_prices()
    study = qb.Study(models=["crossover"])
    slow = range(210, 310, 10)

    def ours(fast, workspace):
        grid = {"models.crossover.fast": fast, "models.crossover.slow": slow}
        return study.sweep(prices, grid, workspace=workspace).summary

    def recorded(fast):
        with tempfile.TemporaryDirectory() as folder:
            return ours(fast, folder)

    for n_variants in [10] if quick else [200, 2000]:
        fast = range(2, 2 + n_variants // len(slow))

        def theirs(fast=fast):
            return vectorbt_sweep(prices, fast, slow)

        race(f"sweep of {n_variants:,}", lambda fast=fast: ours(fast, None), theirs, quick)
        race("  recorded in a workspace", lambda fast=fast: recorded(fast), theirs, quick)


def book(quick):
    """A pooled forest on the wide panel, and then other books on its cached fits."""
    prices = wide_panel(quick)
    study = qb.Study(
        models=["forest"], pooled=True, n_estimators=5 if quick else 50, refit_every=504, folds=0
    )
    bins = itertools.count(3)
    with tempfile.TemporaryDirectory() as folder:

        def run():
            positions = MONTHLY_QUINTILES | {"quantiles": next(bins)}
            return study.replace(positions=positions).run(prices, workspace=folder).summary

        print(f"pooled forest: {seconds(run, 1):.2f} s", flush=True)
        race("  with only the book changed", run, None, quick)


def commands(quick):
    """Whole processes, with their imports."""
    with tempfile.TemporaryDirectory() as folder:

        def timed(name, *arguments, **environment):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments],
                cwd=folder,
                env=os.environ | environment,
                check=True,
                capture_output=True,
            )
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            print(f"{name}: {used:.1f} s; by the clock {time.perf_counter() - started:.1f} s")

        timed("importing Study", "-c", "from quantbag import Study")
        if quick:
            return
        qb.sample_prices().bars("NASDAQ").to_csv(Path(folder, "NASDAQ.csv"))
        run = ("-m", "quantbag", "run", "--prices", "NASDAQ.csv")
        compiled = str(Path(folder, "compiled"))
        timed("a first run after installing", *run, NUMBA_CACHE_DIR=compiled)
        timed("the same again, with its report", *run, NUMBA_CACHE_DIR=compiled)


PARTS = {part.__name__: part for part in (rule, sweep, book, commands)}

if __name__ == "__main__":
    options = parser_of(__doc__, PARTS).parse_args()
    with threadpool_limits(1):
        for part in options.parts:
            PARTS[part](options.quick)
