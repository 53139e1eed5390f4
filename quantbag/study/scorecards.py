"""A model's headline figures, worked out with none of a result's tables.

A sweep ranks thousands of variants by these, and builds the whole ``Result`` only of those that
somebody opens or that may be an edge.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from quantbag.evidence import Look, Trial
from quantbag.evidence.diagnosis import Diagnosis, Figures, Profile, diagnosis_of, skill_of
from quantbag.evidence.forecasts import figures_of
from quantbag.evidence.looks import Hurdle
from quantbag.evidence.trial import Alpha, alpha, bars_of
from quantbag.evidence.verdict import Case
from quantbag.study.conclusion import scored, scoring_terms
from quantbag.study.profiles import gross_trial
from quantbag.study.run import Run

_OF_FORECASTS = ("mse", "r2_oos", "rank_ic")
_OF_EQUITY = ("total_return", "cagr", "sharpe", "max_drawdown")


@dataclass(frozen=True, eq=False)
class Scorecard:
    """All of a model's figures that do not depend on the other trials."""

    model: str
    trial: Trial
    fit: Alpha
    figures: dict[str, float]
    """Under their names in ``result.summary``."""
    diagnosis_alone: Diagnosis
    """As a first and only try that is not challenged."""

    def case(self, hurdle: Hurdle) -> Case:
        """The model before a hurdle, with no challenges."""
        return Case(self.model, self.trial, bars_of(self.trial), self.fit, hurdle, ())

    @property
    def diagnosis_if_short_of_hurdle(self) -> Diagnosis:
        if self.diagnosis_alone == Diagnosis.edge:
            return Diagnosis.many_trials
        return self.diagnosis_alone


def scorecard(run: Run, model: str, *, with_trading: bool) -> Scorecard:
    """Score a model. The registry's table of tries also shows figures ``with_trading``."""
    backtest = run.backtest
    trial = backtest.trials[model]
    case = Case(model, trial, bars_of(trial), alpha(trial), _hurdle_of_one_try(), ())
    tests = figures_of(scored(run, model), **scoring_terms(run))
    profile = Profile(gross=gross_trial(backtest, model))
    diagnosis = diagnosis_of(Figures(case, profile, skill_of(tests), n_trials=1))

    book = backtest.books[model]
    figures = {name: tests[name] for name in _OF_FORECASTS}
    figures |= {name: getattr(book.curve, name) for name in _OF_EQUITY}
    figures["always_long_cagr"] = backtest.comparators[model].curve.cagr
    figures["alpha"] = np.nan if case.bars.ruined else case.fit.alpha
    figures["alpha_t"] = case.fit.t
    if with_trading:
        figures["gross_sharpe"] = book.gross_curve.sharpe
        figures["turnover"] = book.yearly_turnover
        figures["break_even_bps"] = book.break_even_bps
    return Scorecard(model, trial, case.fit, figures, diagnosis)


@cache
def _hurdle_of_one_try() -> Hurdle:
    return Hurdle((), (), Look(), seed=0)
