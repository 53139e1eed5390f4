import subprocess
import sys

CHECK = """
import logging, warnings, matplotlib, numpy, pandas, numba, scipy.stats, sklearn.ensemble

def settings():
    return dict(matplotlib.rcParams), list(warnings.filters), logging.root.level, list(logging.root.handlers)

before = settings()
import quantbag, quantbag.report.charts
for name in quantbag.__all__:
    getattr(quantbag, name)
assert settings() == before
"""


def test_importing_changes_no_global_setting():
    run = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
