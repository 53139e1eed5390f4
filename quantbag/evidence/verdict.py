"""The verdict on each model, and all that decides it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from quantbag import timing
from quantbag.evidence.challenges import Outcome
from quantbag.evidence.looks import Hurdle
from quantbag.evidence.trial import Alpha, Trial, TrialReturns

POWER = 0.8
MIN_BARS = 250
MIN_LABELS = 30
MIN_DAYS = 20
"""However many bars a few days hold, they show one state of the market, and say nothing
of a year.
"""


class Verdict(StrEnum):
    """A study's answer. Each equals its own name as text.

    Attributes
    ----------
    edge
        A model's net alpha is significant after every try, and it passes every challenge.
    no_edge
        No model has shown that.
    too_short
        There are fewer than 250 out-of-sample bars, 30 labels that do not overlap, or 20 days.
    """

    edge = "edge"
    no_edge = "no_edge"
    too_short = "too_short"


def bars_needed(horizon: int) -> int:
    """The fewest out-of-sample bars that get a verdict."""
    return max(MIN_BARS, MIN_LABELS * horizon)


@dataclass(frozen=True)
class Case:
    """All that decides one model's verdict."""

    model: str
    trial: Trial
    bars: TrialReturns
    fit: Alpha
    hurdle: Hurdle
    outcomes: Sequence[Outcome]

    @property
    def short(self) -> bool:
        return len(self.bars.net) < bars_needed(self.trial.horizon) or self.bars.n_days < MIN_DAYS

    @cached_property
    def significant(self) -> bool:
        return bool(self.hurdle.clears(np.array([self.fit.p]))[0])

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def edge(self) -> bool:
        return self.significant and not self.short and not self.failures

    @property
    def verdict(self) -> Verdict:
        if self.short:
            return Verdict.too_short
        return Verdict.edge if self.edge else Verdict.no_edge

    @property
    def t_needed(self) -> float:
        """The bar of this look, as the t of this model's alpha."""
        t = self.fit.t_needed(self.hurdle.p_needed)
        # The p-value needed comes from a grid, and may be a hair stricter than the test itself.
        return min(t, self.fit.t) if self.significant else t

    @property
    def detectable(self) -> float:
        """The alpha a year that this test would find four times in five."""
        freedom = self.fit.degrees_of_freedom
        t = stdtrit(freedom, POWER) - stdtrit(freedom, self.hurdle.p_needed)
        return float(self.fit.error * t)

    @property
    def missable(self) -> float:
        """``detectable``; with nothing to test, that of a model as volatile as the comparator."""
        if not self.fit.obstacle:
            return self.detectable
        per_year = timing.bars_per_year(self.trial.returns.index)
        error = self.bars.comparator.std() / len(self.bars.net) ** 0.5 * per_year
        return float(error * (ndtri(POWER) - ndtri(self.hurdle.p_needed)))


def p_digits(p: float) -> str:
    """Write a p-value. A small one is rounded up, so that it never seems to meet a level."""
    return f"{p:.2f}" if p >= 0.1 else f"{np.ceil(round(p * 1000, 9)) / 1000:.3f}"
