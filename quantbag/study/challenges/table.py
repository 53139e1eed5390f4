"""The table of challenges, and which models face them. An edge must survive them all."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from quantbag.evidence import Doubt, alpha
from quantbag.evidence.challenges import Doubts
from quantbag.evidence.looks import Hurdle
from quantbag.forecast import label_kind
from quantbag.study.challenges import costs, hindsight, inputs, instruments, lags, prices, steady
from quantbag.study.challenges.suspects import Suspects
from quantbag.study.leaks import OF_THE_DATA
from quantbag.study.profiles import gross_trial
from quantbag.study.run import Run

STRIKING_T = 3
"""A model whose alpha before costs has this t may hold a leak, though it is no edge."""


class Whom(IntEnum):
    """The models that face a challenge. Most need a rerun, which only a possible edge is worth."""

    significant = 1
    striking = 2
    all = 3


class Challenge(NamedTuple):
    name: str
    doubts: Callable[[Suspects], Mapping[str, Doubt]]
    """By model. It leaves out those to which the challenge does not apply."""
    whom: Whom = Whom.significant


CHALLENGES = [
    Challenge("likely leak", inputs.likely_leaks, Whom.striking),
    Challenge("mixture", inputs.mixture),
    Challenge("early accounts", inputs.early_accounts),
    Challenge("survivors", hindsight.survivors),
    Challenge("price levels", hindsight.price_levels),
    Challenge("cash rate", costs.cash_rate),
    Challenge("fixed tilt", hindsight.fixed_tilt),
    Challenge("missing dividends", hindsight.missing_dividends),
    Challenge("undated groups", hindsight.undated_groups),
    Challenge("hard to borrow", costs.hard_to_borrow),
    Challenge("spreads", costs.spreads),
    Challenge("stale closes", prices.stale_closes),
    Challenge("stray closes", prices.stray_closes),
    Challenge("price limits", prices.price_limits),
    Challenge("smoothed prices", lags.smoothed_prices),
    Challenge("misdated bars", lags.misdated_bars),
    Challenge("copied opens", lags.copied_opens),
    Challenge("doubtful moves", prices.doubtful_moves, Whom.all),
    Challenge("spikes", prices.spikes),
    Challenge("padded ranges", prices.padded_ranges),
    Challenge("write-offs", prices.write_offs),
    Challenge("steady exposure", steady.steady_exposure),
    Challenge("saved costs", costs.saved_costs),
    Challenge("unseen rolls", instruments.unseen_rolls),
    Challenge("unpaid interest", instruments.unpaid_interest),
    Challenge("stale exchange rates", instruments.stale_exchange_rates),
    Challenge("factors", inputs.factors, Whom.all),
]


def raise_doubts(run: Run, hurdle: Hurdle) -> Doubts:
    """Put each model to the challenges that it has to face."""
    standing = {model: _standing(run, model, hurdle) for model in run.backtest.predictions}
    suspects = {}
    for whom in Whom:
        models = [model for model in standing if standing[model] <= whom]
        if models:
            suspects[whom] = Suspects.of(run, models, hurdle.look)
    waived = set(OF_THE_DATA).intersection(run.spec.vouch)
    return {
        challenge.name: challenge.doubts(suspects[challenge.whom])
        for challenge in CHALLENGES
        if challenge.whom in suspects and challenge.name not in waived
    }


def _standing(run: Run, model: str, hurdle: Hurdle) -> Whom:
    """Return the narrowest class of models to which one belongs."""
    if hurdle.clears(np.array([alpha(run.backtest.trials[model]).p]))[0]:
        return Whom.significant
    screened = run.forecasting.leaks.get(model)
    # A label that leaks flatters the figures of the forecasts, whatever the book makes.
    may_leak = (screened and screened.leaks) or label_kind(run.spec.target).is_users
    if may_leak or alpha(gross_trial(run.backtest, model)).t > STRIKING_T:
        return Whom.striking
    return Whom.all
