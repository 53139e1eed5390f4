"""An update with one new bar and no refit due, beside the first run: whole commands, the default
study.

python benchmarks/update.py [FOLDER of price files | --quick]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import quantbag as qb

ETFS = Path(__file__).resolve().parents[2] / "shared" / "data" / "universe" / "etfs"


def timed(folder: Path, workspace: str, command: str, end: str) -> tuple[float, float, int]:
    """Seconds on the clock, seconds of CPU, and fits computed."""
    flags = [
        "--prices",
        str(folder),
        "--workspace",
        workspace,
        "--end",
        end,
        "--jobs",
        "-1",
        "--json",
    ]
    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, "-m", "quantbag", command, *flags], capture_output=True, check=True
    )
    return (
        time.perf_counter() - started,
        sum(os.times()[2:4]) - cpu,
        json.loads(done.stdout)["fits"]["computed"],
    )


def main() -> None:
    if "--quick" in sys.argv:
        with tempfile.TemporaryDirectory() as folder:
            bars = qb.sample_prices().head(qb.Study().min_train + 10)
            pd.DataFrame(
                {name: getattr(bars, name).iloc[:, 0] for name in ("open", "close")}
            ).to_csv(Path(folder, "NASDAQ.csv"))
            compare(Path(folder))
        return
    with tempfile.TemporaryDirectory() as warm:
        # Compile first, so that the first run's time is not flattered by it.
        demo = [sys.executable, "-m", "quantbag", "demo", "--workspace", warm]
        subprocess.run(demo, capture_output=True, check=True)
    compare(Path(sys.argv[1]) if sys.argv[1:] else ETFS)


def compare(folder: Path) -> None:
    prices = qb.load_prices(folder)
    study = qb.Study()
    last = len(prices) - 1
    last -= (last - study.min_train) % study.refit_every == 0
    before, after = (prices.stamp(time) for time in prices.index[last - 1 : last + 1])
    print(prices)
    with tempfile.TemporaryDirectory() as workspace:
        first = timed(folder, workspace, "run", before)
        steps = {"first run": first}
        for label, end in {
            "first update": before,
            "one new bar": after,
            "nothing new": after,
        }.items():
            steps[label] = timed(folder, workspace, "update", end)
    for label, (wall, cpu, fits) in steps.items():
        print(
            f"{label:<13}{wall:7.1f} s ({wall / first[0]:.3f}), CPU {cpu:6.1f} s "
            f"({cpu / first[1]:.3f}), {fits:,} fits"
        )


if __name__ == "__main__":
    main()
