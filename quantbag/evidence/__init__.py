"""Is it luck? Forecast tests, intervals for returns, and a verdict that allows for every trial."""

from quantbag.evidence.assessment import Evidence, assess
from quantbag.evidence.ranges import expected_range, intervals
from quantbag.evidence.trial import Alpha, Trial, alpha
from quantbag.evidence.verdict import Judgement, Verdict, judge

__all__ = [
    "Alpha",
    "Evidence",
    "Judgement",
    "Trial",
    "Verdict",
    "alpha",
    "assess",
    "expected_range",
    "intervals",
    "judge",
]
