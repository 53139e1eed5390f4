"""Features and a fully cached run, beside another release.

git worktree add ../old 3c24b35
python benchmarks/against_release.py ../old [features] [rerun]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parents[1]
FEATURES = """
import sys, time, numpy as np, pandas as pd
from quantbag import forecast as fc, market
rng, n_tickers = np.random.default_rng(0), 100
times = pd.bdate_range("2005-01-03", periods=5000, name="time")
def bars():
    close = 100 * np.exp(rng.normal(0, 0.015, 5000).cumsum())
    fields = {"open": close * 1.001, "high": close * 1.01, "low": close * 0.98, "close": close}
    return pd.DataFrame(fields | {"volume": rng.integers(0, 1000, 5000) * 1e3}, times)[rng.random(5000) > 0.01]
prices = market.Prices.from_bars({f"T{number}": bars() for number in range(n_tickers)})
kinds = "lag", "volume_lag", "return", "volatility", "range", "gap", "average_distance", "rsi", "relative_volume"
features = [fc.Feature(kind=kind, windows=(2, 3, 5, 10, 21, 42, 63, 126)) for kind in kinds]
labels = fc.make_labels(prices, "return", 1, "next_open")
given = (market.MarketData(prices, prices),) if hasattr(market, "MarketData") else (prices, prices)
seconds = []
for _ in range(2):
    started = time.process_time()
    data = fc.build_dataset(features, labels, *given)
    X = (data[0] if isinstance(data, tuple) else data).X
    seconds.append(time.process_time() - started)
np.savez(sys.argv[1], X=X, seconds=min(seconds))
"""


def python(code: Path, folder: str, *arguments: str) -> tuple[float, float]:
    """Seconds on the clock and of CPU."""
    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    environment = os.environ | {"PYTHONPATH": str(code)}
    subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - started, sum(os.times()[2:4]) - cpu


def features(old: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for code, name in ((old, "old"), (HERE, "new")):
            python(code, folder, "-c", FEATURES, name)
        then, now = (dict(np.load(Path(folder, f"{name}.npz"))) for name in ("old", "new"))
    differing = np.count_nonzero(
        (then["X"] != now["X"]) & ~(np.isnan(then["X"]) & np.isnan(now["X"]))
    )
    print(
        f"features, {now['X'].shape[0]:,} x {now['X'].shape[1]}: {now['seconds']:.2f} s against "
        f"{then['seconds']:.2f} s: {then['seconds'] / now['seconds']:.1f}x, and {differing} "
        "values differ"
    )


def rerun(old: Path) -> None:
    """The study that `quantbag init` writes, in turns; the best of three."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        both = ((old, first), (HERE, second))
        for code, folder in both:
            for command in ("init", "run"):
                python(code, folder, "-m", "quantbag", command)
        then, now = np.min(
            [[python(*each, "-m", "quantbag", "run") for each in both] for _ in range(3)], axis=0
        )
    for what, before, after in zip(("clock", "CPU"), then, now, strict=True):
        print(
            f"a fully cached run, {what}: {after:.2f} s against {before:.2f} s: "
            f"{after / before:.2f}"
        )


if __name__ == "__main__":
    for part in sys.argv[2:] or ("features", "rerun"):
        {"features": features, "rerun": rerun}[part](Path(sys.argv[1]).resolve())
