"""Kill 100 updates at random moments, and check the records after each.

python benchmarks/kills.py [KILLS | --quick]

It needs the dev extra.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.scheduled import survive_kills

KILLS = 100


def main() -> None:
    asked = sys.argv[1] if sys.argv[1:] else KILLS
    with tempfile.TemporaryDirectory() as folder:
        kills = survive_kills(Path(folder), 1 if asked == "--quick" else int(asked))
    print(
        f"{kills.total()} kills:",
        ", ".join(f"{count} {stage}" for stage, count in kills.items()) + ".",
    )
    print(
        "No bar, fill, signal or run was lost or doubled, the report stayed whole, and every next "
        "step succeeded."
    )


if __name__ == "__main__":
    main()
