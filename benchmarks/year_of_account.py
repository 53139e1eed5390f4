"""A year of nights with a real account: a mid-month start, missed nights, partial fills, splits.

python benchmarks/year_of_account.py [--quick]

The broker of tests/broker.py keeps its own books, and checks every night. It needs the dev extra.
"""

import logging
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from quantbag import report
from tests.broker import follow_account
from tests.scheduled import save_briefly


def main():
    n_nights = 11 if "--quick" in sys.argv else 252
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "save", lambda result, folder, **_: save_briefly(result, folder))
        step, seen = follow_account(patch, Path(folder), n_nights)
    print(step.account.sentence)
    print(step.account.gap.round(2).to_string())
    for name, figure in seen.items():
        print(f"{name}: {figure:.4g}")


if __name__ == "__main__":
    main()
