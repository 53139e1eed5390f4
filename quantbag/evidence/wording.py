"""The verdict in words. The bar is always stated one way: as the t that the alpha needs."""

from quantbag.evidence.challenges import Outcome
from quantbag.evidence.verdict import Case
from quantbag.words import counted


def verdict(case: Case, n_models: int, n_trials: int) -> str:
    """One sentence: the verdict on the best of ``n_models``, its alpha, and the bar."""
    look = case.hurdle.look
    where = ""
    if look.confirms_from:
        where = f" on the sealed bars from {look.confirms_from}"
    elif look.shown_until:
        where = f" as one more try, on bars already shown up to {look.shown_until}"
    if case.short:
        bars = counted(len(case.bars.net), "out-of-sample bar")
        return f"Too short to judge{where}: {bars}, over {counted(case.bars.n_days, 'day')}."
    opening = f"Edge{where}" if case.edge else f"No edge{where}"
    model = f"the best model, {case.model}," if n_models > 1 else case.model
    if case.bars.ruined:
        return f"{opening}: {model} lost all or nearly all of its capital."
    if case.fit.obstacle:
        return f"{opening}: {model} {case.fit.obstacle}."
    t, t_needed = _told_apart(case.fit.t, case.t_needed)
    return (
        f"{opening}: {model} has a net alpha of {percent(case.fit.alpha, '+')} a year at t {t}, "
        f"and the bar is t {t_needed} after {_tries(case, n_trials)}."
    )


def _tries(case: Case, n_trials: int) -> str:
    """What the bar allows for."""
    look = case.hurdle.look
    tries = counted(n_trials, "trial")
    if look.confirms_from:
        return f"{tries} on them"
    if look.screened:
        return f"{tries} and {counted(len(look.screened), 'screened test')}"
    return tries


def _told_apart(t: float, t_needed: float) -> tuple[str, str]:
    """Write both to one decimal, or to two where they would otherwise read the same."""
    decimals = 2 if f"{t:.1f}" == f"{t_needed:.1f}" else 1
    return f"{t:z.{decimals}f}", f"{t_needed:.{decimals}f}"


def next_try(case: Case) -> str:
    """The bar that one model must clear in the next look, on returns like these."""
    look = case.hurdle.look
    bar = f"t {case.fit.t_needed(case.hurdle.p_needed_next):.1f}"
    if look.confirms_from:
        return f"Another confirmation would be number {look.latest + 1:,}, and need about {bar}."
    words = f"The next try is look {look.latest + 1:,}, and needs about {bar}."
    if look.unseen_from:
        words += (
            f" The bars from {look.unseen_from} on are sealed: tries cost a confirmation nothing."
        )
    return words


def failure(outcome: Outcome) -> str:
    """Words that follow "fails"."""
    why = outcome.doubt
    if outcome.rerun:
        why = f"without {why}, its alpha is {percent(outcome.alpha, '+')} a year"
    return f"the challenge '{outcome.challenge}': {why}"


def is_said(outcome: Outcome) -> bool:
    """Whether the sentence of ``verdict`` already gives this failure."""
    return outcome.challenge in ("nothing to test", "ruin")


def percent(fraction: float, sign: str = "") -> str:
    decimals = 1 if abs(fraction) >= 0.01 else 2
    return f"{fraction:{sign}z,.{decimals}%}"
