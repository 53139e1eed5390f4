"""Doubts about a result, and whether its edge survives them.

``study/challenges/table`` lists a study's own.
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
LEAST_ALPHA = 0.0025
"""A year: the default cost of five trades. However steady, less is not worth trading for."""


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
    remedy: str = ""
    """A sentence on what would settle it."""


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
    remedy: str = ""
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
    """Judge each doubt about a model.

    A rerun fails only where it takes away an alpha that would have been significant.
    """

    def is_significant(returns: TrialReturns, test: Alpha) -> bool:
        return bool(hurdle.clears(np.array([test.p]))[0]) and not returns.ruined

    raised = _guards(trial, bars, fit, is_significant(bars, fit))
    raised |= {name: by_model[model] for name, by_model in doubts.items() if model in by_model}
    for name, doubt in raised.items():
        if doubt.trial is None:
            yield Outcome(name, model, False, doubt.what, doubt.remedy)
            continue
        doubted = bars_of(doubt.trial)
        test = alpha(doubt.trial)
        undoubted = bars_of(doubt.undoubted) if doubt.undoubted else bars
        had_alpha = is_significant(bars, fit)
        if doubt.undoubted:
            had_alpha = had_alpha or is_significant(undoubted, alpha(doubt.undoubted))
        yield Outcome(
            name,
            model,
            passed=is_significant(doubted, test) or not had_alpha,
            doubt=doubt.what,
            remedy=doubt.remedy,
            alpha=test.alpha,
            alpha_p_adjusted=hurdle.adjusted(test.p),
            total_return=_total_return(doubted),
            worth=_total_return(undoubted) - _total_return(doubted),
        )


def _guards(trial: Trial, bars: TrialReturns, fit: Alpha, is_significant: bool) -> dict[str, Doubt]:
    """Return the doubts that the returns raise by themselves, wherever they come from."""
    doubts = {}
    if not trial.tradable:
        doubts["same-close fills"] = Doubt(
            "it uses same-close fills, which cannot be traded", remedy='Set fill = "next_open".'
        )
    if bars.ruined:
        doubts["ruin"] = Doubt(
            "it lost all or nearly all of its capital", remedy="Hold smaller positions."
        )
    elif is_significant and log_growth(bars.excess).sum() <= 0:
        doubts["a loss"] = Doubt(
            f"its book made {_total_return(bars):+.1%} in all, which is no more than cash",
            remedy="Its alpha pays only with the market hedged, or with smaller positions.",
        )
    elif is_significant and fit.alpha < LEAST_ALPHA:
        doubts["too small"] = Doubt(
            f"its alpha is under {LEAST_ALPHA:.2%} a year, which a small error in costs would undo",
            remedy="Hold larger positions, as by a lower full_sharpe, and see whether it grows.",
        )
    if fit.obstacle:
        doubts["nothing to test"] = Doubt(
            f"it {fit.obstacle}", remedy="Use a rule that follows the forecasts more closely."
        )
    return doubts


def _total_return(bars: TrialReturns) -> float:
    with np.errstate(over="ignore"):
        return float(np.expm1(log_growth(bars.net).sum()))
