import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_files_give_a_result_or_a_message():
    root = Path(__file__).parents[1]
    run = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", "60"], cwd=root, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(re.findall(r"(?m)^\w+: \d+ read, [1-9]\d* refused, 0 failed$", run.stdout)) == 5
