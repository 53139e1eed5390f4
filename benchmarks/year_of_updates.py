"""300 daily updates through the simulated Yahoo, checked against one run.

It needs the dev extra.
"""

import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fake_yahoo import FakeYahoo
from tests.scheduled import live_through

UPDATES = 16 if "--quick" in sys.argv else 300


def main() -> None:
    started = time.process_time()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        yahoo = FakeYahoo().install(patch, Path(folder) / "yfinance")
        step, computed, in_one_run = live_through(yahoo, Path(folder), UPDATES, refit_every=21)
    print(
        f"{UPDATES} updates in {time.process_time() - started:.0f} s of CPU: forecasts and equity "
        "equal one run's."
    )
    print(f"Signals: {len(step.forward.signals)}. Missed bars: {len(step.forward.missed)}.")
    print(f"Fits: {computed} in all the updates, {in_one_run} in one run.")
    assert computed == in_one_run


if __name__ == "__main__":
    main()
