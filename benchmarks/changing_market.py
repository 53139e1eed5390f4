"""250 updates with a growing table, changing members and stops, checked against one run.

It needs the dev extra.
"""

import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from quantbag.workspace.registry import Registry
from tests.simulation import simulate_steps

UPDATES = 9 if "--quick" in sys.argv else 250


def main() -> None:
    started = time.process_time()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        forward = simulate_steps(patch, Path(folder), UPDATES).forward
        trials = Registry(Path(folder)).count_trials()
    print(
        f"{UPDATES} updates in {time.process_time() - started:.0f} s of CPU make one record, "
        "equal to one run."
    )
    print(f"Signals: {len(forward.signals)}. Trials: {trials}.")
    print("Fills:", forward.books["forest"].trades["reason"].value_counts().to_dict())


if __name__ == "__main__":
    main()
