"""Doubts about a result, and whether its edge survives them.

``study/challenges.py`` lists a study's own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from quantbag.evidence.looks import Hurdle
from quantbag.evidence.trial import Alpha, Trial, TrialReturns, alpha, bars_of, log_growth

COLUMNS = (
    "challenge",
    "model",
    "passed",
    "doubt",
    "alpha",
    "alpha_p_adjusted",
    "total_return",
    "worth",
)


@dataclass(frozen=True, eq=False)
class Doubt:
    """One reason to doubt one model.

    With a ``trial``, which holds the model's returns under the doubt, an edge must be significant
    there too, and ``what`` completes "without ...". With none, the doubt rules out an edge, and
    ``what`` is a clause that says why.
    """

    what: str
    trial: Trial | None = None
    undoubted: Trial | None = None
    """The returns with no such doubt, where the headline figures already allow for it."""


Doubts = Mapping[str, Mapping[str, Doubt]]
"""By the challenge's name, then by model."""


@dataclass(frozen=True)
class Outcome:
    """A row of the table of challenges.

    The figures are those under the doubt, and NaN where nothing was rerun.
    """

    challenge: str
    model: str
    passed: bool
    doubt: str
    alpha: float = np.nan
    alpha_p_adjusted: float = np.nan
    total_return: float = np.nan
    worth: float = np.nan
    """The total return that rests on what is doubted."""

    @property
    def rerun(self) -> bool:
        return not np.isnan(self.total_return)


def outcomes(
    model: str, trial: Trial, bars: TrialReturns, fit: Alpha, doubts: Doubts, hurdle: Hurdle
) -> Iterator[Outcome]:
    """A rerun fails only where it takes away an alpha that would have been significant."""

    def significant(returns: TrialReturns, test: Alpha) -> bool:
        return bool(hurdle.clears(np.array([test.p]))[0]) and not returns.ruined

    for name, by_model in (_guards(model, trial, bars, fit) | dict(doubts)).items():
        doubt = by_model.get(model)
        if doubt is None:
            continue
        if doubt.trial is None:
            yield Outcome(name, model, False, doubt.what)
            continue
        under = bars_of(doubt.trial)
        test = alpha(doubt.trial)
        before = (
            (bars_of(doubt.undoubted), alpha(doubt.undoubted)) if doubt.undoubted else (bars, fit)
        )
        passed = significant(under, test) or not (significant(*before) or significant(bars, fit))
        total = _total_return(under)
        figures = (test.alpha, hurdle.adjusted(test.p), total, _total_return(before[0]) - total)
        yield Outcome(name, model, passed, doubt.what, *figures)


def _guards(
    model: str, trial: Trial, bars: TrialReturns, fit: Alpha
) -> dict[str, Mapping[str, Doubt]]:
    """The doubts that the returns raise by themselves, wherever they come from."""
    raised = {
        "same-close fills": not trial.tradable
        and "it uses same-close fills, which cannot be traded",
        "ruin": bars.ruined and "it lost all or nearly all of its capital",
        "nothing to test": fit.obstacle and f"it {fit.obstacle}",
    }
    return {name: {model: Doubt(what)} for name, what in raised.items() if what}


def _total_return(bars: TrialReturns) -> float:
    with np.errstate(over="ignore"):
        return float(np.expm1(log_growth(bars.net).sum()))
