"""All the evidence on one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.evidence import challenges, verdict
from quantbag.evidence.challenges import Doubts, Outcome
from quantbag.evidence.forecasts import PAIR_COLUMNS, compare_forecasts
from quantbag.evidence.looks import Hurdle, Look
from quantbag.evidence.ranges import intervals
from quantbag.evidence.sharpe import Rivals
from quantbag.evidence.trial import Trial, TrialReturns, alpha, bars_of
from quantbag.evidence.verdict import Case, Verdict

NO_WORKSPACE = (
    "; this saw no workspace, so it counts only the trials that it was given (run forecasts as "
    "qb.Forecasts in a study to have every try counted)."
)


def challenge_table(rows: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
    kinds = {"passed": bool} | dict.fromkeys(challenges.COLUMNS[4:], float)
    return pd.DataFrame(list(rows), columns=challenges.COLUMNS).astype(kinds)


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The verdict, with the figures behind it; NaN where one is undefined. docs/statistics.md has
    the columns.

    Attributes
    ----------
    verdict, sentence
        The verdict, and all its reasons in words.
    trials
        How many trials it allows for.
    best
        The model that it speaks of: the one with the strongest evidence of alpha, not the highest
        return.
    returns, forecasts
        The tests, by model. ``judge`` sees no forecasts, and leaves that table empty.
    pairs, pbo
        A row for each two models, and the probability of backtest overfitting.
    challenges
        A row for each doubt about each model.
    look, level
        Which look this is, and the most that ``alpha_p_adjusted`` may be in it for an edge.
    next_try
        The bar that the next look must clear, in words.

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
    forecasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    pairs: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=PAIR_COLUMNS))
    pbo: float = np.nan
    challenges: pd.DataFrame = field(default_factory=challenge_table)
    look: int = 1
    level: float = np.nan
    next_try: str = ""

    def __repr__(self) -> str:
        return f"{self.sentence}\n{self.next_try}".rstrip()

    def frozen(
        self, *, verdict: Verdict, sentence: str, trials: int, best: str, tests: pd.DataFrame
    ) -> Self:
        """Today's figures under an earlier day's verdict and ``tests``, which are columns of
        ``returns``.

        Newer bars cannot give an edge in this way, but a challenge that fails today takes one away.

        :meta private:
        """
        failed = self.challenges[~self.challenges["passed"]]
        returns = self.returns.assign(**tests)
        returns["edge"] &= ~returns.index.isin(failed["model"])
        if verdict == Verdict.edge and not returns.loc[best, "edge"]:
            lost = _lost(Outcome(**failed[failed["model"] == best].iloc[0].to_dict()))
            if returns["edge"].any():
                best = returns["alpha_t"][returns["edge"]].idxmax()
                sentence = f"Edge: {best} had one when the record began; {lost}."
            else:
                verdict = Verdict.no_edge
                sentence = f"No edge: {lost}."
        hidden = self.challenges.assign(alpha_p_adjusted=np.nan)
        then = replace(
            self, verdict=verdict, sentence=sentence, trials=trials, best=best, returns=returns
        )
        return replace(then, challenges=hidden, level=np.nan)


def _lost(outcome: Outcome) -> str:
    return (
        f"{outcome.model} had one when the record began, but now fails {verdict.failure(outcome)}"
    )


def judge(
    trials: Mapping[str, Trial],
    others: Sequence[Trial] = (),
    *,
    seed: int = 0,
    n_trials: int | None = None,
) -> Evidence:
    """Whether any of some returns made elsewhere has a net alpha that luck is unlikely to explain.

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

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> market = qb.sample_prices().close.iloc[:, 0].pct_change()
    >>> half = Trial("half", pd.DataFrame({"net": market / 2, "excess": market / 2, "comparator": market}))
    >>> judge({"half": half}).verdict.value
    'no_edge'
    """
    found = _of_alpha(
        trials, map(bars_of, others), _look_after(trials, others), {}, seed, n_trials, len(others)
    )
    return replace(found, sentence=found.sentence[:-1] + NO_WORKSPACE)


def assess(
    predictions: pd.DataFrame,
    trials: Mapping[str, Trial],
    others: Sequence[Trial] = (),
    *,
    horizon: int,
    probabilities: bool = False,
    seed: int = 0,
    n_trials: int | None = None,
    look: Look | None = None,
    doubts: Doubts | None = None,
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
    look, doubts
        A study gives these: the look that its registry counted, and what its challenges raised.

    Returns
    -------
    ``Evidence``, with every figure.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> market = qb.sample_prices().close["NASDAQ"].pct_change()
    >>> half = Trial("half", pd.DataFrame({"net": market / 2, "excess": market / 2, "comparator": market}))
    >>> rows = pd.DataFrame({"time": market.index, "actual": market.shift(-1).to_numpy()})
    >>> rows = rows.assign(model="half", forecast=0.0, baseline=0.0)
    >>> float(assess(rows, {"half": half}, horizon=1).forecasts.loc["half", "r2_oos"])
    0.0
    """
    bars = {model: bars_of(trial) for model, trial in trials.items()}
    rivals = Rivals(next(iter(bars.values())))
    for own in bars.values():
        rivals.add(own)
    rest = rivals.noting(map(bars_of, others))
    found = _of_alpha(
        trials, rest, look or _look_after(trials, others), doubts or {}, seed, n_trials, len(others)
    )
    rows = []
    for model, trial in trials.items():
        own = bars[model]
        per_year = timing.bars_per_year(trial.returns.index)
        mean = own.net.mean() * per_year if len(own.net) else np.nan
        rows.append(
            {"mean": mean} | intervals(trial, seed) | rivals.figures(own, per_year, found.trials)
        )
    returns = found.returns.join(pd.DataFrame(rows, index=found.returns.index))
    # The flat bars after ruin would make a total loss read as an alpha.
    returns.loc[returns["ruined"], ["alpha", "alpha_low", "alpha_high", "beta"]] = np.nan
    forecasts, pairs = compare_forecasts(
        predictions, list(trials), horizon=horizon, probabilities=probabilities, seed=seed
    )
    sentence = found.sentence if look else found.sentence[:-1] + NO_WORKSPACE
    return replace(
        found,
        sentence=sentence,
        returns=returns,
        forecasts=forecasts,
        pairs=pairs,
        pbo=rivals.overfitting(),
    )


def _look_after(trials: Mapping[str, Trial], others: Sequence[Trial]) -> Look:
    number = 1 + len(
        {other.digest() for other in others} - {trial.digest() for trial in trials.values()}
    )
    return Look(number, number)


def _of_alpha(
    trials: Mapping[str, Trial],
    others: Iterable[TrialReturns],
    look: Look,
    doubts: Doubts,
    seed: int,
    n_trials: int | None,
    n_others: int,
) -> Evidence:
    """The other trials are read once, and none of them is kept."""
    if not trials:
        raise StudyError(
            "There is nothing to judge. Give at least one trial, as {'name': Trial(...)}."
        )
    bars = {model: bars_of(trial) for model, trial in trials.items()}
    hurdle = Hurdle(list(bars.values()), others, look, seed)
    cases = []
    for model, trial in trials.items():
        facts = (model, trial, bars[model], alpha(trial))
        cases.append(Case(*facts, hurdle, list(challenges.outcomes(*facts, doubts, hurdle))))
    best = max(
        cases, key=lambda case: (case.edge, not case.short, not case.bars.ruined, case.fit.t)
    )
    rows = [
        {
            "alpha": case.fit.alpha,
            "beta": case.fit.beta,
            "alpha_t": case.fit.t,
            "alpha_p": case.fit.p,
            "alpha_p_adjusted": hurdle.adjusted(case.fit.p),
            "detectable_alpha": case.detectable,
            "ruined": case.bars.ruined,
            "edge": case.edge,
        }
        for case in cases
    ]
    n_trials = n_trials or len(trials) + n_others
    return Evidence(
        best.verdict,
        verdict.sentence(best, cases, n_trials),
        n_trials,
        best.model,
        pd.DataFrame(rows, index=pd.Index(list(trials), name="model")),
        challenges=challenge_table(asdict(outcome) for case in cases for outcome in case.outcomes),
        look=look.number,
        level=hurdle.level,
        next_try=verdict.next_try(best),
    )
