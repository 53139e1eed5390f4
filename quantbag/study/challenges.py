"""The challenges: every reasonable doubt about a study's inputs. An edge must survive them all."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantbag import timing
from quantbag.evidence import Doubt
from quantbag.evidence.challenges import Doubts
from quantbag.evidence.trial import STILL, bars_of, regress
from quantbag.portfolio import Book
from quantbag.study import instrument_challenges
from quantbag.study.blending import inherited_leaks
from quantbag.study.leaks import Leaks
from quantbag.study.run import Run
from quantbag.words import counted, listed

COPIED_SHARE = 0.05
COPIED_BARS = 250
WRITE_OFF_LOSS = 0.3
"""About what the holders of a stock lose when it is delisted for poor performance
(Shumway 1997).
"""
SPIKE_RANGES = 4
SPIKE_BARS = 63
"""A spike reaches this many usual ranges beyond its bar's open and close.

The usual is the median over these bars.
"""
LEAST_SAVING = 0.1
"""The share of its comparator's costs that a model must save before that is doubted."""


class Challenge(NamedTuple):
    name: str
    doubts: Callable[[Run], Mapping[str, Doubt]]
    """By model. It leaves out those to which the challenge does not apply."""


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
    return {model: Doubt(what, trial) for model, trial in strict.trials.items()}


def doubtful_moves(run: Run) -> dict[str, Doubt]:
    if run.prices.doubts.empty:
        return {}
    as_loaded, taken_out = (
        run.backtest.trials_of(reading.curves) for reading in run.backtest.readings
    )
    what = f"the {counted(len(run.prices.doubts), 'price move')} that may be faults in the data"
    return {model: Doubt(what, trial, as_loaded[model]) for model, trial in taken_out.items()}


def spikes(run: Run) -> dict[str, Doubt]:
    """A limit order far from the market fills at every stray print, and the close then shows a
    profit.
    """
    backtest = run.backtest
    prices = run.prices
    models = [
        model
        for model, own in backtest.positions.items()
        if own.limit_bps is not None or (own.exits and own.exits.take_profit)
    ]
    if not models:
        return {}
    opens = prices.open.where(prices.open > 0)
    top = np.fmax(opens, prices.close)
    bottom = np.fmin(opens, prices.close)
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
    trials = backtest.under(
        replace(prices, high=prices.high.mask(up, top), low=prices.low.mask(down, bottom))
    ).trials
    what = f"the {counted(count, 'spike')} in highs and lows that may be stray prints"
    changed = [
        model
        for model in models
        if not trials[model].returns.equals(backtest.trials[model].returns)
    ]
    return {model: Doubt(what, trials[model]) for model in changed}


def write_offs(run: Run) -> dict[str, Doubt]:
    counts = {
        model: int(book.execution["write_offs"]) for model, book in run.backtest.books.items()
    }
    if not any(counts.values()):
        return {}
    trials = run.backtest.under(write_off_loss=WRITE_OFF_LOSS).trials
    loss = f"the last {WRITE_OFF_LOSS:.0%} of the price of the longs among its"
    return {
        model: Doubt(f"{loss} {counted(n, 'write-off')}", trials[model])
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
            found[model] = Doubt(f"{what} than the comparator's", replace(trial, returns=returns))
    return found


def _drag(book: Book) -> float:
    """What costs take from the mean return of a bar."""
    return float((book.gross_equity.pct_change() - book.equity.pct_change()).mean())


def likely_leaks(run: Run) -> dict[str, Doubt]:
    """Features and forecasts were screened as they were made. A user's rule is screened here."""
    backtest = run.backtest
    found = dict(run.forecasting.leaks)
    screen = Leaks(run.spec, run.prices)
    for model, book in backtest.books.items():
        own_rule = callable(backtest.positions[model].rule) and model not in found
        if own_rule and (why := screen.of_weights(model, book.weights)):
            found[model] = why
    return {model: Doubt(why) for model, why in (inherited_leaks(run.spec, found) | found).items()}


def factors(run: Run) -> dict[str, Doubt]:
    found = run.attribution
    if not found:
        return {}
    what = f"its exposure to the factors ({listed(found.factors.columns, 3)}; {found.span})"
    return {model: Doubt(what, *found.trials(model)) for model in run.backtest.books}


CHALLENGES = [
    Challenge("likely leak", likely_leaks),
    Challenge("copied opens", copied_opens),
    Challenge("doubtful moves", doubtful_moves),
    Challenge("spikes", spikes),
    Challenge("write-offs", write_offs),
    Challenge("saved costs", saved_costs),
    Challenge("unseen rolls", instrument_challenges.unseen_rolls),
    Challenge("unpaid interest", instrument_challenges.unpaid_interest),
    Challenge("stale exchange rates", instrument_challenges.stale_exchange_rates),
    Challenge("factors", factors),
]


def raise_doubts(run: Run) -> Doubts:
    return {challenge.name: challenge.doubts(run) for challenge in CHALLENGES}
