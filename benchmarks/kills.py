"""Kill 100 updates at random moments, and check the records after each. It needs the dev extra."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.scheduled import survive_kills

KILLS = 100


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        after_signal = survive_kills(Path(folder), KILLS)
    print(f"{KILLS} kills, {after_signal} of them after the signal was published.")
    print("No signal or run was lost or doubled, the report stayed whole, and every next step succeeded.")


if __name__ == "__main__":
    main()
