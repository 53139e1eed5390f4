"""A pooled forest on a simulated market: a first run with its report, another book, and two nights.

python benchmarks/market.py [TICKERS] [--absolute] [--no-step] [--quick]

Each ticker has 5,000 bars and the 158 standard features. The default book finds nothing worth
trading in them. With --absolute the forest forecasts returns, and the book trades on every bar.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag.market import Prices


def market(n_tickers: int, n_bars: int) -> Prices:
    """Random walks with a common factor.

    One ticker in 50 is delisted, so that training rows are not adjacent.
    """
    rng, shape = np.random.default_rng(0), (n_tickers, n_bars)
    close = 100 * np.exp((rng.normal(0, 0.015, shape) + rng.normal(0, 0.01, n_bars)).cumsum(axis=1))
    for ticker in range(0, n_tickers, 50):
        close[ticker, rng.integers(n_bars * 9 // 10, n_bars - 50) :] = np.nan
    open_ = np.c_[close[:, :1], close[:, :-1]] * np.exp(rng.normal(0, 0.005, shape)) + 0 * close
    reach = 1 + rng.uniform(0, 0.01, shape)
    volume = np.round(np.exp(rng.normal(14, 0.5, shape))) + 0 * close
    fields = (
        open_,
        np.maximum(open_, close) * reach,
        np.minimum(open_, close) / reach,
        close,
        volume,
        close.copy(),
    )
    index, names = (
        pd.bdate_range(end="2024-12-31", periods=n_bars, name="time"),
        [f"T{number:04}" for number in range(n_tickers)],
    )
    return Prices(*(pd.DataFrame(values.T, index, names, copy=False) for values in fields))


def measured(what: str, work):
    wall, cpu = time.perf_counter(), time.process_time()
    answer = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{what}: {wall:.1f} s by the clock, {cpu:.1f} s of CPU, peak so far {peak:.2f} GB",
        flush=True,
    )
    return answer, cpu


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tickers", type=int, nargs="?", default=500)
    parser.add_argument("--bars", type=int, default=5000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--save-as", default="csv")
    parser.add_argument("--absolute", action="store_true")
    parser.add_argument("--no-step", action="store_true")
    parser.add_argument("--quick", action="store_true")
    asked = parser.parse_args()
    if asked.quick:
        vars(asked).update(tickers=5, bars=800, trees=2)
    prices = market(asked.tickers, asked.bars + 1)
    study = qb.Study(
        models=["forest"],
        features=["alpha158"],
        lags=0,
        pooled=True,
        n_estimators=asked.trees,
        curve_estimators=asked.trees,
        refit_every=252,
        save_as=asked.save_as,
    )
    if asked.absolute:
        study = study.replace(target="return", positions={"rule": "absolute"})
    with tempfile.TemporaryDirectory() as root:

        def first_run() -> None:
            result, _ = measured(
                "  the study", lambda: study.run(prices.head(asked.bars), workspace=root)
            )
            measured("  its report", lambda: result.save(Path(root) / "reports" / study.name))

        _, first = measured(f"{asked.tickers} tickers x {asked.bars} bars", first_run)
        print(
            "Saved "
            f"{sum(file.stat().st_size for file in Path(root).glob('reports/**/*.*')) / 1e6:.0f} "
            "MB"
        )
        monthly = study.replace(positions={"rule": "quantile", "rebalance_every": "month"})
        measured(
            "Another book, to its summary",
            lambda: monthly.run(prices.head(asked.bars), workspace=root).summary,
        )
        if not asked.no_step:
            measured("A first step", lambda: study.update(prices.head(asked.bars), workspace=root))
            step, night = measured(
                "The next night's step", lambda: study.update(prices, workspace=root)
            )
            print(
                f"It made {step.result.fits.computed} fits, in {night / first:.3f} of the first "
                "run's CPU time"
            )


if __name__ == "__main__":
    main()
