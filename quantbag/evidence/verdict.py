"""The verdict on each model, and the words that state it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import ndtri, stdtrit

from quantbag import timing
from quantbag.evidence.challenges import Outcome
from quantbag.evidence.looks import Hurdle
from quantbag.evidence.trial import Alpha, Trial, TrialReturns, log_growth
from quantbag.timing import Floats
from quantbag.words import counted

POWER = 0.8
MIN_BARS = 250
MIN_LABELS = 30
MOST_NAMED = 3


class Verdict(StrEnum):
    """A study's answer. Each equals its own name as text.

    Attributes
    ----------
    edge
        A model's net alpha is significant after every try, and it passes every challenge.
    no_edge
        No model has shown that.
    too_short
        There are fewer than 250 out-of-sample bars, or 30 labels that do not overlap.

    Examples
    --------
    >>> import quantbag as qb
    >>> qb.Study(models=["momentum"]).run(qb.sample_prices().head(400), workspace=None).verdict == "too_short"
    True
    """

    edge = "edge"
    no_edge = "no_edge"
    too_short = "too_short"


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
        return len(self.bars.net) < max(MIN_BARS, MIN_LABELS * self.trial.horizon)

    @property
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
        return Verdict.edge if self.edge else Verdict.too_short if self.short else Verdict.no_edge

    @property
    def detectable(self) -> float:
        """The alpha a year that this test would find four times in five."""
        freedom = self.fit.degrees_of_freedom
        return float(
            self.fit.error * (stdtrit(freedom, POWER) - stdtrit(freedom, self.hurdle.p_needed))
        )


def sentence(best: Case, cases: Sequence[Case], n_trials: int) -> str:
    """Every reason for the verdict on ``best``, then any guard that overrode or prevented another
    model's test.
    """
    trials = counted(n_trials, "trial")
    if best.short:
        n_bars = len(best.bars.net)
        opening = (
            f"Too short to judge: {counted(n_bars, 'out-of-sample bar')} and "
            f"{counted(n_bars // best.trial.horizon, 'non-overlapping label')}, where a verdict "
            f"needs {MIN_BARS} and {MIN_LABELS} ({trials} so far)"
        )
        clauses = [
            f"besides, {best.model} fails {failure(each)}"
            for each in best.failures
            if not _of_test(each)
        ]
        return "; ".join([opening, *clauses]) + "."

    model = f"the best model, {best.model}," if len(cases) > 1 else best.model
    clauses = [f"it fails {failure(each)}" for each in best.failures if not _of_test(each)]
    if best.fit.obstacle:
        opening = f"{model} {best.fit.obstacle} ({trials} so far)"
    elif best.bars.ruined:
        opening = f"{model} has no alpha to speak of ({trials} so far)"
    else:
        opening = f"{model} {_earnings(best)}, {_luck(best, trials)}"
        if best.significant and clauses:
            clauses[0] = f"but that is overridden, as {clauses[0]}"
    if not best.significant and (missed := _missed(best)) > 0:
        clauses.append(
            f"this much data could have missed an alpha of up to {_percent(missed)} a year"
        )
    guarded = [case for case in cases if case is not best and case.failures and not case.short]
    for case in guarded[:MOST_NAMED]:
        overridden = " passes the test of luck, but" * case.significant
        clauses.append(f"{case.model}{overridden} fails {failure(case.failures[0])}")
    if len(guarded) > MOST_NAMED:
        clauses.append(f"{len(guarded) - MOST_NAMED} more fail a challenge")
    return "; ".join([f"{'Edge' if best.edge else 'No edge'}: {opening}", *clauses]) + "."


def failure(outcome: Outcome) -> str:
    """Words that follow "fails"."""
    why = outcome.doubt
    if outcome.rerun:
        why = (
            f"without {why}, its alpha is {_percent(outcome.alpha, '+')} a year, at "
            f"{_p(outcome.alpha_p_adjusted)}"
        )
    return f"the challenge '{outcome.challenge}' ({why})"


def next_try(best: Case) -> str:
    """The bar for the next look, as a p-value, and as the t and alpha that would reach it on
    returns like these.
    """
    p = best.hurdle.p_needed_next
    look = best.hurdle.look.latest + 1
    fit = best.fit
    t = -ndtri(p) if fit.obstacle else -stdtrit(fit.degrees_of_freedom, p)
    size = (
        ""
        if fit.obstacle or best.bars.ruined
        else f", or here an alpha of {_percent(t * fit.error, '+')} a year"
    )
    return (
        f"The next try, with other settings or on newer bars, is look {look:,}: one model would "
        f"need its own p to be {_small(p)} or less, which is a t of about {t:.1f}{size}."
    )


def _of_test(outcome: Outcome) -> bool:
    return outcome.challenge == "nothing to test"


def _earnings(case: Case) -> str:
    """Alpha is often read as the return above holding, so the two returns stand beside it."""
    bars = case.bars
    per_year = timing.bars_per_year(case.trial.returns.index)

    def yearly(returns: Floats) -> str:
        return _percent(float(np.expm1(min(log_growth(returns).mean() * per_year, 50))), "+")

    return (
        f"has a net alpha of {_percent(case.fit.alpha, '+')} a year (the return that its exposure "
        f"to the market does not explain: in all it made {yearly(bars.net)} a year, and always "
        f"being long {yearly(bars.comparator + bars.net - bars.excess)})"
    )


def _luck(case: Case, trials: str) -> str:
    adjusted = case.hurdle.adjusted(case.fit.p)
    level = case.hurdle.level
    look = f"look {case.hurdle.look.number:,}"
    p = _p(adjusted)
    bar = f"where {look} needs {_small(level)} or less"
    if case.significant and adjusted < 0.001:
        p = "p < 0.001"
        bar = bar if level >= 0.001 else f"and under the {_small(level)} that {look} needs"
    reading = "luck is unlikely to explain" if case.significant else "luck could explain"
    return (
        f"which {reading if case.fit.alpha > 0 else 'is no gain'} ({p} after allowing for "
        f"{trials}, {bar})"
    )


def _missed(case: Case) -> float:
    """The detectable alpha; for a model with nothing to test, that of one as volatile as the
    comparator.
    """
    if not case.fit.obstacle:
        return case.detectable
    error = (
        case.bars.comparator.std()
        / len(case.bars.net) ** 0.5
        * timing.bars_per_year(case.trial.returns.index)
    )
    return float(error * (ndtri(POWER) - ndtri(case.hurdle.p_needed)))


def _percent(fraction: float, sign: str = "") -> str:
    return f"{fraction:{sign},.{1 if abs(fraction) >= 0.01 else 2}%}"


def _p(p: float) -> str:
    return "p < 0.00000001" if p < 1e-8 else f"p = {p_digits(p) if p >= 0.01 else _small(p)}"


def _small(p: float) -> str:
    return np.format_float_positional(p, precision=2, fractional=False, trim="-")


def p_digits(p: float) -> str:
    """A small p-value is rounded up, so that one just over the level never reads as on it."""
    return f"{p:.2f}" if p >= 0.1 else f"{np.ceil(round(p * 1000, 9)) / 1000:.3f}"
