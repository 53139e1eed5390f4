"""The specification of a study, its run, and what it found."""

from quantbag.study.backtest import Backtest
from quantbag.study.batch import Batch
from quantbag.study.conclusion import conclude
from quantbag.study.execution.fitting import Progress
from quantbag.study.market_data import find_market_data
from quantbag.study.result.result import Result
from quantbag.study.result.summary import HEADLINE
from quantbag.study.run import Run, run_study
from quantbag.study.sealing import confirm
from quantbag.study.spec import BENCHMARK, Spec
from quantbag.study.stress import Stress, run_stress
from quantbag.study.sweep import variants

__all__ = [
    "BENCHMARK",
    "HEADLINE",
    "Backtest",
    "Batch",
    "Progress",
    "Result",
    "Run",
    "Spec",
    "Stress",
    "conclude",
    "confirm",
    "find_market_data",
    "run_stress",
    "run_study",
    "variants",
]
