"""Why a model has the verdict that it has, and what to try next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import wording
from quantbag.evidence.looks import FIRST_SHARE, Look
from quantbag.evidence.trial import Alpha, Trial, alpha, has_alpha, log_growth
from quantbag.evidence.verdict import MIN_DAYS, Case, bars_needed
from quantbag.timing import Floats
from quantbag.words import counted

NEUTRAL_BETA = 0.2
"""Above this beta, a book's break-even cost owes too much to the market to speak for its alpha."""
FORWARD_RECORD = "keep a forward record with `update`"


class Diagnosis(StrEnum):
    """Why a model is or is not an edge: the first of these that fits. Each equals its name as text.

    Attributes
    ----------
    too_short
        There are too few bars, or they span too few days.
    edge
        Its net alpha is significant after every try, and it passes every challenge.
    unproven
        It is significant, but fails a challenge.
    many_trials
        It is significant alone, but not after all the tries.
    costs
        Its alpha is significant before costs.
    untraded
        Its forecasts have skill that the book does not use.
    no_signal
        Nothing shows.
    """

    too_short = "too_short"
    edge = "edge"
    unproven = "unproven"
    many_trials = "many_trials"
    costs = "costs"
    untraded = "untraded"
    no_signal = "no_signal"


@dataclass(frozen=True)
class Profile:
    """What a study knows of a model, beyond its net returns."""

    gross: Trial | None = None
    """Its returns and its comparator's, before costs."""
    turnover: float = np.nan
    """The value traded in a year, as a multiple of equity."""
    break_even_bps: float = np.nan
    years: float | None = None
    """Those over which its CAGR is measured, from the close before its first return."""
    cheaper_book: str = "a slower book"
    better_use: str = "a rule that follows the forecasts more closely, or a longer horizon"
    """These two follow "try": a change that would cut costs, and one that would use the skill."""


class Skill(NamedTuple):
    """The strongest test of a model's forecasts."""

    p: float = 1.0
    words: str = ""


class Advice(NamedTuple):
    """Two sentences: what a model's figures show, and what to do about it."""

    finding: str
    remedy: str


@dataclass(frozen=True)
class Figures:
    """All that a diagnosis reads of one model."""

    case: Case
    profile: Profile
    skill: Skill
    n_trials: int

    @cached_property
    def gross(self) -> Alpha:
        return alpha(self.profile.gross) if self.profile.gross else Alpha(np.nan, np.nan)

    @property
    def has_gross_alpha(self) -> bool:
        return self.profile.gross is not None and has_alpha(self.profile.gross, FIRST_SHARE)


def skill_of(tests: pd.Series | Mapping[str, float]) -> Skill:
    """Pick the strongest test from a model's row of ``Evidence.forecasts``, allowing for
    the pick.
    """
    skills = []
    if pd.notna(tests["rank_ic_p"]):
        figures = f"IC {tests['rank_ic']:.3f}, t {tests['rank_ic_t']:.1f}"
        skills.append(Skill(tests["rank_ic_p"], f"The forecasts rank the tickers ({figures})"))
    if pd.notna(tests["clark_west_p"]):
        words = f"The forecasts carry information (Clark-West t {tests['clark_west_t']:.1f})"
        skills.append(Skill(tests["clark_west_p"], words))
    # The test of direction flatters slow contrarian calls, so it serves only where no other can.
    if not skills and pd.notna(tests["hit_rate_p"]):
        figures = f"{tests['hit_rate']:.1%} right, t {tests['hit_rate_t']:.1f}"
        skills.append(Skill(tests["hit_rate_p"], f"The forecasts call the direction ({figures})"))
    significant = [skill for skill in skills if skill.p * len(skills) <= FIRST_SHARE]
    return significant[0] if significant else Skill()


def _too_short(figures: Figures) -> Advice:
    case = figures.case
    n_bars = len(case.bars.net)
    needed = bars_needed(case.trial.horizon)
    finding = f"A verdict needs {needed:,} bars, over {MIN_DAYS} days or more."
    if n_bars < needed:
        missing = counted(needed - n_bars, "more bar")
    else:
        missing = counted(MIN_DAYS - case.bars.n_days, "more day")
    if case.hurdle.look.confirms_from:
        return Advice(finding, f"Wait for at least {missing}.")
    return Advice(finding, f"Add at least {missing}, or start the test earlier.")


def _edge(figures: Figures) -> Advice:
    case = figures.case
    bars = case.bars
    years = figures.profile.years or len(bars.net) / timing.bars_per_year(case.trial.returns.index)

    def yearly(returns: Floats) -> str:
        growth = min(log_growth(returns).sum() / years, 50)
        return wording.percent(float(np.expm1(growth)), "+")

    # Alpha is often read as the return above holding, so the two returns stand beside it.
    always_long = bars.comparator + bars.net - bars.excess
    finding = (
        f"In all it made {yearly(bars.net)} a year, and always being long {yearly(always_long)}."
    )
    look = case.hurdle.look
    if look.n_free_screened:
        tests = counted(look.n_free_screened, "screened test")
        step = f"confirm it {_once(look)}" if look.unseen_from else FORWARD_RECORD
        return Advice(finding, f"That bar leaves out {tests}, so {step}.")
    if look.is_exploring:
        return Advice(finding, _after_exploring(look))
    return Advice(finding, f"Before you trade it, {FORWARD_RECORD}.")


def _after_exploring(look: Look) -> str:
    """Say what is left to test a lead on."""
    if look.unseen_from:
        return f"Confirm it {_once(look)}."
    return f"The sealed bars have been seen, so {FORWARD_RECORD}."


def _once(look: Look) -> str:
    """Any other model in a confirmation raises its bar, and there is only one first."""
    return f"once, as the study's only model, on the bars sealed from {look.unseen_from}"


def _unproven(figures: Figures) -> Advice:
    failure = figures.case.failures[0]
    return Advice(f"It fails {wording.failure(failure)}.", failure.remedy)


def _many_trials(figures: Figures) -> Advice:
    case = figures.case
    look = case.hurdle.look
    alone = case.fit.t_needed(FIRST_SHARE)
    finding = f"It would pass as a first and only try, which needs t {alone:.1f}."
    if look.sealed_from:
        remedy = _after_exploring(look)
    else:
        remedy = "Seal bars that no try has seen, and confirm it there once."
    return Advice(finding, remedy)


def _costs(figures: Figures) -> Advice:
    profile = figures.profile
    gross = figures.gross
    before_costs = f"{wording.percent(gross.alpha, '+')} a year, t {gross.t:.1f}"
    opening = figures.skill.words or f"It has an alpha before costs ({before_costs})"
    share_taken = 1 - figures.case.fit.alpha / gross.alpha
    taken = f"{max(share_taken, 0):.0%}" if share_taken < 1 else "all"
    finding = f"{opening}, but costs take {taken} of the gain."
    if abs(gross.beta) > NEUTRAL_BETA and profile.turnover > 0:
        limit = f" and loses its alpha at {_figure(gross.alpha / profile.turnover * 1e4)} bp"
    elif profile.break_even_bps > 0:
        limit = f" and breaks even at {_figure(profile.break_even_bps)} bp"
    else:
        limit = ""
    turnover = f"It trades {_figure(profile.turnover)} times its equity a year"
    return Advice(finding, f"{turnover}{limit}; try {profile.cheaper_book}.")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def _untraded(figures: Figures) -> Advice:
    finding = f"{figures.skill.words}, but the book shows no gain from it, even before costs."
    return Advice(finding, f"Try {figures.profile.better_use}.")


def _no_signal(figures: Figures) -> Advice:
    finding = "Nothing shows in its returns."
    if figures.profile.gross:
        finding = "Nothing shows before costs or in the forecasts either."
    missable = figures.case.missable
    if not missable > 0 or figures.case.bars.ruined:
        return Advice(finding, "")
    size = wording.percent(missable)
    return Advice(finding, f"This much data could have missed an alpha of up to {size} a year.")


class Condition(NamedTuple):
    fits: Callable[[Figures], bool]
    advise: Callable[[Figures], Advice]


CONDITIONS = {
    Diagnosis.too_short: Condition(lambda figures: figures.case.short, _too_short),
    Diagnosis.edge: Condition(lambda figures: figures.case.edge, _edge),
    Diagnosis.unproven: Condition(lambda figures: figures.case.significant, _unproven),
    Diagnosis.many_trials: Condition(
        lambda figures: figures.case.fit.p <= FIRST_SHARE, _many_trials
    ),
    Diagnosis.costs: Condition(lambda figures: figures.has_gross_alpha, _costs),
    Diagnosis.untraded: Condition(lambda figures: figures.skill.p <= FIRST_SHARE, _untraded),
    Diagnosis.no_signal: Condition(lambda figures: True, _no_signal),
}


def diagnosis_of(figures: Figures) -> Diagnosis:
    """Find the first diagnosis that fits a model."""
    return next(name for name, condition in CONDITIONS.items() if condition.fits(figures))


def diagnose(figures: Figures) -> tuple[Diagnosis, Advice]:
    """Give a model's diagnosis, and the advice that follows from its figures."""
    diagnosis = diagnosis_of(figures)
    advice = CONDITIONS[diagnosis].advise(figures)
    # Advice on costs or rules would mislead while the model could not be an edge in any case.
    blocking = [outcome for outcome in figures.case.failures if not wording.is_said(outcome)]
    if blocking and diagnosis != Diagnosis.unproven:
        advice = advice._replace(remedy=f"It also fails {wording.failure(blocking[0])}.")
    elif figures.case.bars.ruined and diagnosis in (Diagnosis.untraded, Diagnosis.no_signal):
        advice = _ruined(figures)
    return diagnosis, advice


def _ruined(figures: Figures) -> Advice:
    """No change of rule or horizon would tell anything while one loss can end the book."""
    net = figures.case.trial.returns["net"]
    worst = net.idxmin()
    loss = f"its worst bar, {worst:%Y-%m-%d}, lost {min(-net[worst], 1):.0%}"
    finding = (
        f"{figures.skill.words}, but {loss}." if figures.skill.words else f"{loss.capitalize()}."
    )
    return Advice(finding, "Hold smaller positions, with max_position or a volatility_target.")
