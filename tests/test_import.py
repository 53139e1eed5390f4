import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CHECK = """
import gc, logging, warnings, matplotlib, numpy, pandas, numba, scipy.stats, sklearn.ensemble

def settings():
    logs = logging.root.level, list(logging.root.handlers)
    return dict(matplotlib.rcParams), list(warnings.filters), logs, gc.isenabled()

before = settings()
import quantbag, quantbag.report.charts
for name in quantbag.__all__:
    getattr(quantbag, name)
assert settings() == before
"""
FORMULAS = """
import sys
import quantbag as qb

def loaded(*names):
    return [name for name in names if name in sys.modules]

own = qb.Formula(lambda prices: prices.close.diff() / prices.close)
study = qb.Study(models={"rule": "momentum", "own": own})
print(loaded("sklearn", "scipy.stats", "scipy.optimize", "matplotlib", "jinja2", "yfinance"))
study.run(qb.sample_prices().head(1200)).summary
print(loaded("sklearn", "scipy.stats", "matplotlib", "yfinance"))
"""


def test_a_study_of_formulas_imports_no_library_that_it_does_not_use():
    run = subprocess.run([sys.executable, "-c", FORMULAS], capture_output=True, text=True)
    assert run.stdout.split() == ["[]", "[]"], run.stderr


def test_importing_changes_no_global_setting():
    run = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
