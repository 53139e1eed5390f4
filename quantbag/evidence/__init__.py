"""Is it luck? Tests of forecasts and returns, challenges, the verdict and the diagnosis."""

from quantbag.evidence.assessment import Evidence, assess, judge
from quantbag.evidence.challenges import Doubt
from quantbag.evidence.diagnosis import Diagnosis
from quantbag.evidence.forward import ForwardTest, forward_test
from quantbag.evidence.looks import Look
from quantbag.evidence.ranges import expected_range, intervals
from quantbag.evidence.trial import Alpha, Trial, alpha
from quantbag.evidence.verdict import Verdict

__all__ = [
    "Alpha",
    "Diagnosis",
    "Doubt",
    "Evidence",
    "ForwardTest",
    "Look",
    "Trial",
    "Verdict",
    "alpha",
    "assess",
    "expected_range",
    "forward_test",
    "intervals",
    "judge",
]
