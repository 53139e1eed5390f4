"""The verdict, and the sentence that states it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from quantbag import timing
from quantbag.evidence.family import Family
from quantbag.evidence.trial import Alpha, Bars, Trial, alpha, bars_of

LEVEL = 0.05
POWER = 0.8
MIN_BARS, MIN_LABELS = 250, 30
_P_GRID = np.geomspace(1e-10, LEVEL, 1000)


class Verdict(StrEnum):
    edge = "edge"
    no_edge = "no_edge"
    too_short = "too_short"


@dataclass(frozen=True, eq=False)
class Judgement:
    """The verdict on a run's models, after allowing for ``trials`` trials. ``best`` is the model it speaks of.

    ``returns`` is by model: ``alpha`` and ``detectable_alpha`` as fractions a year, ``beta``, ``alpha_t``, the
    one-sided ``alpha_p`` and ``alpha_p_adjusted``, ``ruined`` and ``edge``.
    """

    verdict: Verdict
    sentence: str
    trials: int
    best: str
    returns: pd.DataFrame


@dataclass(frozen=True)
class _Case:
    """All that decides one model's verdict."""

    model: str
    trial: Trial
    bars: Bars
    fit: Alpha
    p_adjusted: float
    p_needed: float

    @property
    def short(self) -> bool:
        return len(self.bars.net) < max(MIN_BARS, MIN_LABELS * self.trial.horizon)

    @property
    def edge(self) -> bool:
        return self.p_adjusted <= LEVEL and self.trial.tradable and not (self.short or self.bars.ruined)

    @property
    def detectable(self) -> float:
        """The alpha a year that this test would find four times in five."""
        return float(self.fit.error * (stdtrit(self.fit.freedom, POWER) - stdtrit(self.fit.freedom, self.p_needed)))


def judge(
    trials: Mapping[str, Trial], others: Sequence[Trial] = (), *, seed: int = 0, n_trials: int | None = None
) -> Judgement:
    """Whether any of ``trials``, by model name, has a net alpha significant at 5% after allowing for ``others`` too.

    ``n_trials`` is the count to state, where two of the models are one trial; it does not change the test.
    """
    return judge_bars(trials, map(bars_of, others), seed, n_trials or len(trials) + len(others))


def judge_bars(trials: Mapping[str, Trial], others: Iterable[Bars], seed: int, n_trials: int) -> Judgement:
    """``judge``, reading the other trials once and keeping none of them."""
    bars = {model: bars_of(trial) for model, trial in trials.items()}
    fits = {model: alpha(trial) for model, trial in trials.items()}
    family = Family()
    for source in (bars.values(), others):
        for member in source:
            family.add(member)
    adjusted = family.adjust(np.concatenate([[fit.p for fit in fits.values()], _P_GRID]), seed)
    p_needed = float(_P_GRID[adjusted[len(fits) :] <= LEVEL].max(initial=_P_GRID[0]))
    cases = [
        _Case(model, trials[model], bars[model], fits[model], float(p), p_needed)
        for model, p in zip(trials, adjusted, strict=False)
    ]
    best = max(cases, key=lambda case: (case.edge, not case.short, not case.bars.ruined, case.fit.t))
    verdict = Verdict.edge if best.edge else Verdict.too_short if best.short else Verdict.no_edge
    rows = [
        {
            "alpha": case.fit.alpha,
            "beta": case.fit.beta,
            "alpha_t": case.fit.t,
            "alpha_p": case.fit.p,
            "alpha_p_adjusted": case.p_adjusted,
            "detectable_alpha": case.detectable,
            "ruined": case.bars.ruined,
            "edge": case.edge,
        }
        for case in cases
    ]
    table = pd.DataFrame(rows, index=pd.Index(list(trials), name="model"))
    return Judgement(verdict, _sentence(best, len(cases), n_trials), n_trials, best.model, table)


def _sentence(best: _Case, n_models: int, n_trials: int) -> str:
    trials = counted(n_trials, "trial")
    if best.short:
        n_bars = len(best.bars.net)
        return (
            f"Too short to judge: {counted(n_bars, 'out-of-sample bar')} and "
            f"{counted(n_bars // best.trial.horizon, 'non-overlapping label')}, where a verdict needs {MIN_BARS} and "
            f"{MIN_LABELS} ({trials} so far)."
        )
    model = f"the best model, {best.model}," if n_models > 1 else best.model
    earns = f"{model} has a net alpha of {_percent(best.fit.alpha, '+')} a year against always being long"
    p = "p < 0.001" if best.p_adjusted < 0.001 else f"p = {p_digits(best.p_adjusted)}"
    if best.edge:
        return f"Edge: {earns}, which luck is unlikely to explain ({p} after allowing for {trials})."
    if not best.trial.tradable:
        reason = f"{earns}, but on same-close fills, which cannot be traded ({trials} so far)"
    elif best.bars.ruined:
        reason = f"{model} lost all or nearly all of its capital ({trials} so far)"
    elif best.fit.obstacle:
        reason = f"{model} {best.fit.obstacle} ({trials} so far)"
    else:
        reading = "which luck could explain" if best.fit.alpha > 0 else "which is no gain"
        reason = f"{earns}, {reading} ({p} after allowing for {trials})"
    missed = _missed(best)
    limit = f"; this much data could have missed an alpha of up to {_percent(missed)} a year" if missed > 0 else ""
    return f"No edge: {reason}{limit}."


def _missed(case: _Case) -> float:
    """The detectable alpha; for a model with nothing to test, that of one as volatile as the comparator."""
    if not case.fit.obstacle:
        return case.detectable
    error = case.bars.comparator.std() / len(case.bars.net) ** 0.5 * timing.bars_per_year(case.trial.returns.index)
    return float(error * (ndtri(POWER) - ndtri(case.p_needed)))


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _percent(fraction: float, sign: str = "") -> str:
    return f"{fraction:{sign},.{1 if abs(fraction) >= 0.01 else 2}%}"


def p_digits(p: float) -> str:
    """A small p-value is rounded up, so that one just over the level never reads as on it."""
    return f"{p:.2f}" if p >= 0.1 else f"{np.ceil(round(p * 1000, 9)) / 1000:.3f}"
