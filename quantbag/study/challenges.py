"""The challenges: every reasonable doubt about a study's inputs. An edge must survive them all."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from quantbag import timing
from quantbag.evidence import Doubt, alpha
from quantbag.evidence.challenges import Doubts
from quantbag.evidence.looks import Hurdle
from quantbag.evidence.trial import STILL, bars_of, regress
from quantbag.portfolio import Book
from quantbag.study import (
    cost_challenges,
    hindsight_challenges,
    input_challenges,
    instrument_challenges,
    price_challenges,
)
from quantbag.study.blending import inherited_leaks
from quantbag.study.leaks import OF_THE_DATA, Leaks, clause
from quantbag.study.profiles import gross_trial
from quantbag.study.run import Run
from quantbag.study.steady import steady_exposure
from quantbag.study.suspects import Suspects
from quantbag.words import counted, listed

COPIED_SHARE = 0.05
COPIED_BARS = 250
WRITE_OFF_LOSS = 0.3
"""About what the holders of a stock lose when it is delisted for poor performance
(Shumway 1997).
"""
SPIKE_RANGES = 1.5
SPIKE_BARS = 63
"""A spike reaches this many usual ranges beyond its bar's close and the close before.

The usual is the median over these bars.
"""
LEAST_SAVING = 0.1
"""The share of its comparator's costs that a model must save before that is doubted."""
CHECK_THE_PRICES = "Check those prices against another source, and correct the false ones."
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


def copied_opens(run: Run) -> dict[str, Doubt]:
    """Opens copied on too few days to be refused still let a model harvest the bid-ask bounce of
    the closes.

    They also hide the gaps past a stop, whatever the fill. Each ticker is judged on its own worst
    stretch, so that clean tickers and clean years hide nothing.
    """
    prices = run.prices
    if run.backtest.fill != "next_open" and not any(
        own.exits for own in run.backtest.positions.values()
    ):
        return {}
    repeated = prices.repeated_opens()
    counts = repeated.groupby(np.arange(len(prices)) // COPIED_BARS).sum()
    doubtful = counts.max() >= COPIED_SHARE * np.maximum(
        prices.close.count().clip(upper=COPIED_BARS), 1
    )
    if not doubtful.any():
        return {}
    strict = run.backtest.under(replace(prices, open=prices.open.mask(repeated & doubtful)))
    tickers = listed(counts.sum()[doubtful].sort_values(ascending=False, kind="stable").index, 3)
    what = f"the fills at opens of {tickers} that equal the close before and may be copied"
    return {
        model: Doubt(what, trial, remedy='Load true opens, or set fill = "next_close".')
        for model, trial in strict.trials.items()
    }


def doubtful_moves(run: Run) -> dict[str, Doubt]:
    if run.prices.doubts.empty:
        return {}
    as_loaded, taken_out = (run.backtest.trials_of(reading) for reading in run.backtest.readings)
    what = f"the {counted(len(run.prices.doubts), 'price move')} that may be faults in the data"
    return {
        model: Doubt(what, trial, as_loaded[model], CHECK_THE_PRICES)
        for model, trial in taken_out.items()
    }


def spikes(run: Suspects) -> dict[str, Doubt]:
    """A limit order far from the market fills at every stray print, and the close then shows a
    profit.
    """
    backtest = run.backtest
    prices = run.prices
    models = run.models_with_limits
    if not models:
        return {}
    close_before = prices.close.ffill().shift()
    top = np.fmax(close_before, prices.close)
    bottom = np.fmin(close_before, prices.close)
    ranges = ((prices.high - prices.low) / prices.close).where(prices.high > prices.low)
    far = (
        SPIKE_RANGES
        * ranges.rolling(SPIKE_BARS, min_periods=1, center=True).median()
        * prices.close
    )
    up = prices.high - top > far
    down = bottom - prices.low > far
    count = int(up.sum().sum() + down.sum().sum())
    if not count:
        return {}
    is_stray_open = (up & (prices.open > top)) | (down & (prices.open < bottom))
    cut_back = replace(
        prices,
        open=prices.open.mask(is_stray_open),
        high=prices.high.mask(up, top),
        low=prices.low.mask(down, bottom),
    )
    trials = backtest.only(models).under(cut_back).trials
    what = f"the {counted(count, 'spike')} in opens, highs and lows that may be stray prints"
    changed = [
        model
        for model in models
        if not trials[model].returns.equals(backtest.trials[model].returns)
    ]
    return {model: Doubt(what, trials[model], remedy=CHECK_THE_PRICES) for model in changed}


def write_offs(run: Run) -> dict[str, Doubt]:
    counts = {
        model: int(book.execution["write_offs"]) for model, book in run.backtest.books.items()
    }
    if not any(counts.values()):
        return {}
    trials = run.backtest.under(write_off_loss=WRITE_OFF_LOSS).trials
    remedy = "Load each delisting's final return."
    loss = f"the last {WRITE_OFF_LOSS:.0%} of the price of the longs among its"
    return {
        model: Doubt(f"{loss} {counted(n, 'write-off')}", trials[model], remedy=remedy)
        for model, n in counts.items()
        if n
    }


def saved_costs(run: Run) -> dict[str, Doubt]:
    """A model that only holds the market beats a comparator that pays more to hold it, with no
    forecast at all.

    It may rebalance less often, or borrow less. The saving is small, but so steady that it tests as
    an alpha.
    """
    backtest = run.backtest
    found = {}
    for model, trial in backtest.trials.items():
        theirs = regress(bars_of(trial)).beta * _drag(backtest.comparators[model])
        saving = theirs - max(_drag(backtest.books[model]), 0.0)
        if saving > max(LEAST_SAVING * theirs, STILL):
            what = (
                f"the {saving * timing.bars_per_year(trial.returns.index):.2%} a year by which "
                "its costs are lower"
            )
            returns = trial.returns.sub({"net": saving, "excess": saving, "comparator": 0.0})
            found[model] = Doubt(
                f"{what} than the comparator's",
                replace(trial, returns=returns),
                remedy="Rebalance less often, so that the comparator does too.",
            )
    return found


def _drag(book: Book) -> float:
    """What costs take from the mean return of a bar."""
    return float((book.gross_equity.pct_change() - book.equity.pct_change()).mean())


def likely_leaks(run: Suspects) -> dict[str, Doubt]:
    """Features were screened as they were made. Forecasts, rules and costs are screened here."""
    screen = Leaks(run.spec, run.market, run.inputs)
    backtest = run.whole.backtest
    suspects = run.backtest.predictions
    has_blend = any(model.blends for model in run.spec.models if model.name in suspects)
    why = input_challenges.too_good(run)
    for model in run.spec.models:
        name = model.name
        if name not in suspects and not has_blend:
            continue
        leaks = screen.of_model(model, backtest.predictions, run.forecasting.leaks)
        if not leaks and callable(backtest.positions[name].rule):
            leaks = screen.of_weights(name, backtest.books[name].weights)
        if leaks or screen.of_costs:
            why[name] = clause(leaks | screen.of_costs)
    return {model: Doubt(words) for model, words in (inherited_leaks(run.spec, why) | why).items()}


def factors(run: Suspects) -> dict[str, Doubt]:
    found = run.whole.attribution
    if not found:
        return {}
    what = f"its exposure to the factors ({listed(found.factors.columns, 3)}; {found.span})"
    return {model: Doubt(what, *found.trials(model)) for model in run.backtest.books}


CHALLENGES = [
    Challenge("likely leak", likely_leaks, Whom.striking),
    Challenge("mixture", input_challenges.mixture),
    Challenge("early accounts", input_challenges.early_accounts),
    Challenge("survivors", hindsight_challenges.survivors),
    Challenge("price levels", hindsight_challenges.price_levels),
    Challenge("cash rate", cost_challenges.cash_rate),
    Challenge("fixed tilt", hindsight_challenges.fixed_tilt),
    Challenge("missing dividends", hindsight_challenges.missing_dividends),
    Challenge("undated groups", hindsight_challenges.undated_groups),
    Challenge("hard to borrow", cost_challenges.hard_to_borrow),
    Challenge("spreads", cost_challenges.spreads),
    Challenge("stale closes", price_challenges.stale_closes),
    Challenge("smoothed prices", price_challenges.smoothed_prices),
    Challenge("misdated bars", price_challenges.misdated_bars),
    Challenge("copied opens", copied_opens),
    Challenge("doubtful moves", doubtful_moves, Whom.all),
    Challenge("spikes", spikes),
    Challenge("padded ranges", price_challenges.padded_ranges),
    Challenge("write-offs", write_offs),
    Challenge("steady exposure", steady_exposure),
    Challenge("saved costs", saved_costs),
    Challenge("unseen rolls", instrument_challenges.unseen_rolls),
    Challenge("unpaid interest", instrument_challenges.unpaid_interest),
    Challenge("stale exchange rates", instrument_challenges.stale_exchange_rates),
    Challenge("factors", factors, Whom.all),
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
    if (screened and screened.leaks) or alpha(gross_trial(run.backtest, model)).t > STRIKING_T:
        return Whom.striking
    return Whom.all
