"""An update with one new bar and no refit due, beside the first run, as whole commands.

python benchmarks/update.py [FOLDER of price files] [--quick]

It runs the default study, by default on the ETFs of ../shared/data.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from command_line import SHARED, parser_of

import quantbag as qb

ETFS = SHARED / "universe" / "etfs"


def timed(workspace: str, command: str, end: str) -> tuple[float, float, int]:
    """Seconds on the clock, seconds of CPU, and fits computed."""
    words = [sys.executable, "-m", "quantbag", command, "--workspace", workspace, "--end", end]
    started = time.perf_counter()
    cpu_before = sum(os.times()[2:4])
    done = subprocess.run([*words, "--json"], capture_output=True, check=True)
    cpu = sum(os.times()[2:4]) - cpu_before
    return time.perf_counter() - started, cpu, json.loads(done.stdout)["fits"]["computed"]


def compare(folder: Path, workspace: str, quick: bool) -> None:
    prices = qb.load_prices(folder)
    print(prices)
    study = qb.Study()
    last = len(prices) - 1
    last -= (last - study.min_train) % study.refit_every == 0
    before, after = (prices.stamp(time) for time in prices.index[last - 1 : last + 1])
    settings = f"prices = {json.dumps(str(folder.resolve()))}\n"
    commands = {
        "first run": ("run", before),
        "first update": ("update", before),
        "one new bar": ("update", after),
        "nothing new": ("update", after),
    }
    if quick:
        settings += 'models = ["momentum"]\n'
        commands = {"first update": commands["first update"]}
    Path(workspace, "study.toml").write_text(settings)
    steps = {label: timed(workspace, *command) for label, command in commands.items()}
    first_wall, first_cpu, _ = next(iter(steps.values()))
    for label, (wall, cpu, fits) in steps.items():
        print(
            f"{label:<13}{wall:7.1f} s ({wall / first_wall:.3f}), CPU {cpu:6.1f} s "
            f"({cpu / first_cpu:.3f}), {fits:,} fits"
        )


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ETFS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as workspace:
        if options.quick:
            qb.sample_prices().head(800).bars("NASDAQ").to_csv(Path(scratch, "NASDAQ.csv"))
            compare(Path(scratch), workspace, quick=True)
        elif options.folder.is_dir():
            # Compile first, so that the first run's time is not flattered by it.
            qb.Study().run(qb.sample_prices(), workspace=None).save(scratch)
            compare(options.folder, workspace, quick=False)
        else:
            print(f"Skipped, as {options.folder} is absent.")


if __name__ == "__main__":
    main()
