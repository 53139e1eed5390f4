"""All the evidence on one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.evidence import challenges, wording
from quantbag.evidence.challenges import Doubts, Outcome
from quantbag.evidence.contest import Contest
from quantbag.evidence.diagnosis import (
    Advice,
    Diagnosis,
    Figures,
    Profile,
    Skill,
    diagnose,
    skill_of,
)
from quantbag.evidence.forecasts import PAIR_COLUMNS, Scored, compare_forecasts, scored_by_model
from quantbag.evidence.looks import Hurdle, Look
from quantbag.evidence.ranges import intervals
from quantbag.evidence.sharpe import Rivals
from quantbag.evidence.trial import Trial, alpha, bars_of
from quantbag.evidence.verdict import Case, Verdict

NO_WORKSPACE = (
    " With no workspace, only the trials given are counted: run forecasts as qb.Forecasts in a "
    "study to have every try counted."
)
_FROM_FIGURES_ALONE = (Diagnosis.costs, Diagnosis.untraded, Diagnosis.no_signal)


def challenge_table(rows: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
    figures = ("alpha", "alpha_p_adjusted", "total_return", "worth")
    kinds = {"passed": bool} | dict.fromkeys(figures, float)
    return pd.DataFrame(list(rows), columns=challenges.COLUMNS).astype(kinds)


def by_model(name: str, texts: Mapping[str, str | None]) -> pd.Series:
    return pd.Series(texts, name=name, dtype=object).rename_axis("model")


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The verdict, with the figures behind it. docs/statistics.md has the columns.

    Attributes
    ----------
    verdict, sentence
        The verdict, and two or three sentences on the best model.
    diagnosis, advice, remedy
        By model: why it is or is not an edge, what its figures show and suggest doing next, and
        the last part of that alone.
    trials
        How many trials it allows for.
    best
        The model that it speaks of: the one with the strongest evidence of alpha, not the highest
        return.
    returns, forecasts
        The tests, by model; NaN where one is undefined. ``judge`` leaves ``forecasts`` empty.
    pairs, pbo
        A row for each two models, and the probability of backtest overfitting.
    challenges
        A row for each doubt about each model.
    look, level
        Which look this is, and the most that ``alpha_p_adjusted`` may be in it for an edge.
    next_try
        The bar that the next look must clear, in words.
    sealed_from, confirms_from
        The date of the workspace's seal; and for a confirmation, the first date that it is judged
        on. Otherwise None.

    Examples
    --------
    >>> import quantbag as qb
    >>> evidence = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None).evidence
    >>> evidence.look, evidence.level
    (1, 0.03)
    """

    verdict: Verdict
    sentence: str
    trials: int
    best: str
    returns: pd.DataFrame
    diagnosis: pd.Series
    advice: pd.Series
    remedy: pd.Series
    forecasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    pairs: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=PAIR_COLUMNS))
    pbo: float = np.nan
    challenges: pd.DataFrame = field(default_factory=challenge_table)
    look: int = 1
    level: float = np.nan
    next_try: str = ""
    sealed_from: str | None = None
    confirms_from: str | None = None

    def __repr__(self) -> str:
        return f"{self.sentence}\n{self.next_try}".rstrip()

    def frozen(
        self, *, verdict: Verdict, sentence: str, trials: int, best: str, tests: pd.DataFrame
    ) -> Self:
        """Today's figures under an earlier day's verdict and ``tests``, columns of ``returns``.

        Newer bars cannot give an edge in this way, but a challenge that fails today takes one away.

        :meta private:
        """
        failures: dict[str, Outcome] = {}
        for row in self.challenges[~self.challenges["passed"]].to_dict("records"):
            failures.setdefault(row["model"], Outcome(**row))
        returns = self.returns.assign(**tests, t_needed=np.nan)
        diagnosis = {}
        advice = {}
        for model, had_edge in returns["edge"].items():
            failure = failures.get(model)
            diagnosis[model], advice[model] = self._as_of_then(model, verdict, had_edge, failure)
        returns["edge"] &= ~returns.index.isin(list(failures))
        if verdict == Verdict.edge and not returns.loc[best, "edge"]:
            why = wording.failure(failures[best])
            lost = f"{best} had one when the record began, but now fails {why}."
            if returns["edge"].any():
                best = returns["alpha_t"][returns["edge"]].idxmax()
                sentence = f"Edge: {best} had one when the record began. Also {lost}"
            else:
                verdict = Verdict.no_edge
                sentence = f"No edge: {lost}"
        return replace(
            self,
            verdict=verdict,
            sentence=sentence,
            trials=trials,
            best=best,
            returns=returns,
            diagnosis=by_model("diagnosis", diagnosis),
            **_advice_fields(advice),
            challenges=self.challenges.assign(alpha_p_adjusted=np.nan),
            level=np.nan,
        )

    def _as_of_then(
        self, model: str, verdict: Verdict, had_edge: bool, failure: Outcome | None
    ) -> tuple[str, Advice]:
        """Diagnose a model under an earlier verdict, which newer bars cannot better."""
        if verdict == Verdict.too_short:
            advice = Advice("There were too few bars when the record began.", "")
            return Diagnosis.too_short.value, advice
        if had_edge and not failure:
            advice = Advice("It had an edge when the record began.", "Watch the record.")
            return Diagnosis.edge.value, advice
        if failure and (had_edge or self.diagnosis[model] == Diagnosis.unproven):
            advice = Advice(f"It fails {wording.failure(failure)}.", failure.remedy)
            return Diagnosis.unproven.value, advice
        if self.diagnosis[model] in _FROM_FIGURES_ALONE:
            return self.diagnosis[model], self.advice_on(model)
        remedy = "Only the forward test judges newer bars."
        return Diagnosis.many_trials.value, Advice("It had no edge when the record began.", remedy)

    @cached_property
    def ranking(self) -> tuple[str, ...]:
        """The best model, then the others by their evidence of alpha.

        :meta private:
        """
        tests = self.returns
        t, edge, ruined = (tests[name].to_numpy(float) for name in ("alpha_t", "edge", "ruined"))
        ranked = tests.index[np.lexsort([-t, ruined, -edge])]
        return (self.best, *ranked.drop(self.best))

    def advice_on(self, model: str) -> Advice:
        """A model's advice in its two parts.

        :meta private:
        """
        remedy = self.remedy[model]
        return Advice(self.advice[model].removesuffix(remedy).rstrip(), remedy)


def _advice_fields(advice: Mapping[str, Advice]) -> dict[str, pd.Series]:
    return {
        "advice": by_model("advice", {model: _joined(*parts) for model, parts in advice.items()}),
        "remedy": by_model("remedy", {model: parts.remedy for model, parts in advice.items()}),
    }


def judge(
    trials: Mapping[str, Trial],
    others: Sequence[Trial] = (),
    *,
    seed: int = 0,
    n_trials: int | None = None,
) -> Evidence:
    """Test returns made elsewhere for a net alpha that luck is unlikely to explain.

    Parameters
    ----------
    trials
        By model name. They are one look.
    others
        Everything tried before. Each counts as an earlier look, unless it repeats another's
        returns.
    seed
        Of the resamples.
    n_trials
        The count to state, where two of the models are one trial. It does not change the test.

    Returns
    -------
    ``Evidence``, with the tests of alpha alone.
    """
    contest = _contest(trials, others, n_trials, seed)
    cases = cases_of(trials, contest.hurdle, {})
    evidence = _evidence([Figures(case, Profile(), Skill(), contest.n_trials) for case in cases])
    return replace(evidence, next_try=evidence.next_try + NO_WORKSPACE)


def assess(
    predictions: pd.DataFrame,
    trials: Mapping[str, Trial],
    others: Sequence[Trial] = (),
    *,
    horizon: int,
    probabilities: bool = False,
    seed: int = 0,
    n_trials: int | None = None,
) -> Evidence:
    """``judge``, with the intervals, the Sharpe ratio's statistics and the tests of forecasts.

    Parameters
    ----------
    predictions
        Long, with ``time``, ``model``, ``forecast``, ``baseline`` and ``actual`` (NaN until known).
    trials, others, seed, n_trials
        As in ``judge``.
    horizon
        The bars that a forecast covers.
    probabilities
        A forecast is the chance of a rise, and ``actual`` is 0 or 1.

    Returns
    -------
    ``Evidence``, with every figure.
    """
    contest = _contest(trials, others, n_trials, seed)
    scored = scored_by_model(predictions, list(trials))
    evidence = weigh(
        scored, trials, contest, horizon=horizon, probabilities=probabilities, seed=seed
    )
    return replace(evidence, next_try=evidence.next_try + NO_WORKSPACE)


def weigh(
    scored: Mapping[str, Scored],
    trials: Mapping[str, Trial],
    contest: Contest,
    *,
    horizon: int,
    probabilities: bool,
    seed: int = 0,
    doubts: Doubts | None = None,
    profiles: Mapping[str, Profile] | None = None,
    lead: str = "",
) -> Evidence:
    """Give all the evidence on some of a contest's trials.

    A study adds what its challenges raised, how each model traded, and a sentence to ``lead`` the
    verdict.
    """
    n_trials = contest.n_trials
    cases = cases_of(trials, contest.hurdle, doubts or {})
    forecasts, pairs = compare_forecasts(
        scored, horizon=horizon, probabilities=probabilities, seed=seed
    )
    figures = []
    for case in cases:
        profile = profiles[case.model] if profiles else Profile()
        figures.append(Figures(case, profile, skill_of(forecasts.loc[case.model]), n_trials))
    evidence = _evidence(figures, lead)
    rows = [_uncertainty(case, contest.rivals, n_trials, seed) for case in cases]
    table = evidence.returns.join(pd.DataFrame(rows, index=evidence.returns.index))
    # The flat bars after ruin would make a total loss read as an alpha.
    table.loc[table["ruined"], ["alpha", "alpha_low", "alpha_high", "beta"]] = np.nan
    pbo = contest.rivals.overfitting
    return replace(evidence, returns=table, forecasts=forecasts, pairs=pairs, pbo=pbo)


def cases_of(trials: Mapping[str, Trial], hurdle: Hurdle, doubts: Doubts) -> list[Case]:
    """Test each model against the look's hurdle."""
    cases = []
    for model, trial in trials.items():
        returns = bars_of(trial)
        fit = alpha(trial)
        outcomes = list(challenges.outcomes(model, trial, returns, fit, doubts, hurdle))
        cases.append(Case(model, trial, returns, fit, hurdle, outcomes))
    return cases


def _contest(
    trials: Mapping[str, Trial], others: Sequence[Trial], n_trials: int | None, seed: int
) -> Contest:
    """The contest of trials that no workspace has counted."""
    if not trials:
        raise StudyError(
            "There is nothing to judge. Give at least one trial, as {'name': Trial(...)}."
        )
    n_trials = n_trials or len(trials) + len(others)
    return Contest.of(list(trials.values()), others, _look_after(trials, others), n_trials, seed)


def _look_after(trials: Mapping[str, Trial], others: Sequence[Trial]) -> Look:
    """The look that follows one for each of the distinct ``others``."""
    earlier = {other.digest() for other in others} - {trial.digest() for trial in trials.values()}
    return Look(number=len(earlier) + 1, latest=len(earlier) + 1)


def _uncertainty(case: Case, rivals: Rivals, n_trials: int, seed: int) -> dict[str, float]:
    """A model's mean return, its intervals, and the statistics of its Sharpe ratio."""
    per_year = timing.bars_per_year(case.trial.returns.index)
    mean = case.bars.net.mean() * per_year if len(case.bars.net) else np.nan
    sharpe_statistics = rivals.figures(case.bars, per_year, n_trials)
    return {"mean": mean} | intervals(case.trial, seed) | sharpe_statistics


def _evidence(models: Sequence[Figures], lead: str = "") -> Evidence:
    """Diagnose each model, and state the verdict on the best, after the ``lead`` sentence."""
    cases = [figures.case for figures in models]
    n_trials = models[0].n_trials
    best = strongest(cases)
    diagnosis: dict[str, Diagnosis] = {}
    advice: dict[str, Advice] = {}
    rows = []
    for figures in models:
        model = figures.case.model
        diagnosis[model], advice[model] = diagnose(figures)
        rows.append(_tests(figures))
    finding, remedy = advice[best.model]
    verdict = wording.verdict(best, len(cases), n_trials)
    sentences = (verdict, finding, remedy)
    if lead:  # There is room for only one part of the advice.
        is_unproven = diagnosis[best.model] == Diagnosis.unproven
        sentences = (lead, verdict, finding if is_unproven else remedy)
    look = best.hurdle.look
    return Evidence(
        verdict=best.verdict,
        sentence=_joined(*sentences),
        trials=n_trials,
        best=best.model,
        returns=pd.DataFrame(rows, index=pd.Index(list(diagnosis), name="model")),
        diagnosis=by_model("diagnosis", {model: name.value for model, name in diagnosis.items()}),
        **_advice_fields(advice),
        challenges=challenge_table(asdict(outcome) for case in cases for outcome in case.outcomes),
        look=look.number,
        level=best.hurdle.level,
        next_try=wording.next_try(best),
        sealed_from=look.sealed_from,
        confirms_from=look.confirms_from,
    )


def strongest(cases: Iterable[Case]) -> Case:
    """The model that a verdict speaks of."""
    return max(
        cases, key=lambda case: (case.edge, not case.short, not case.bars.ruined, case.fit.t)
    )


def _tests(figures: Figures) -> dict[str, float | bool]:
    """A model's row of ``Evidence.returns``."""
    case = figures.case
    return {
        "alpha": case.fit.alpha,
        "beta": case.fit.beta,
        "alpha_t": case.fit.t,
        "t_needed": case.t_needed,
        "alpha_p": case.fit.p,
        "alpha_p_adjusted": case.hurdle.adjusted(case.fit.p),
        "detectable_alpha": case.detectable,
        "gross_alpha": figures.gross.alpha,
        "gross_alpha_t": figures.gross.t if figures.profile.gross else np.nan,
        "ruined": case.bars.ruined,
        "edge": case.edge,
    }


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
