"""Damage thousands of price, table, study and holdings files, and read each.

It needs the dev extra and Linux.

``python benchmarks/fuzz.py [CASES [SEED [READER...]] | --quick]``
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fuzz import main

CASES = 2000
QUICK_CASES = 2

if __name__ == "__main__":
    main(*([QUICK_CASES] if "--quick" in sys.argv else sys.argv[1:] or [CASES]))
