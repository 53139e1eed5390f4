"""The specification of a study, its run, and what it found."""

from quantbag.study.backtest import Backtest
from quantbag.study.findings import HEADLINE, Findings
from quantbag.study.fitting import Progress
from quantbag.study.run import conclude, run_backtest
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.study.stress import Stress, run_stress
from quantbag.study.sweep import variants
from quantbag.study.universe import Universe, find_universe

__all__ = [
    "BENCHMARK",
    "HEADLINE",
    "Backtest",
    "Findings",
    "Progress",
    "Spec",
    "Stress",
    "Universe",
    "conclude",
    "find_universe",
    "run_backtest",
    "run_stress",
    "variants",
]
