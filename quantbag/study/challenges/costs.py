"""The challenges to costs and rates that the user did not give, and the data cannot show."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.evidence import Doubt
from quantbag.evidence.trial import STILL, bars_of, regress
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.portfolio import Book
from quantbag.portfolio.borrowing import EASY_FEE, estimated_fees
from quantbag.portfolio.costs import BASIS_POINT, accrual
from quantbag.portfolio.spreads import (
    BLOCK,
    LIQUID,
    SIGNIFICANT_ALONE,
    VOLUME_FACTOR,
    counts_shares,
    spreads_in_hindsight,
)
from quantbag.study.challenges.active_weights import ActiveWeights
from quantbag.study.challenges.suspects import LEAST_GAIN, Suspects
from quantbag.study.run import Run
from quantbag.words import listed

UNKNOWN_RATE = 0.05
"""What cash may have earned where no rate is given. American bills have often paid that much."""
CASH_VOLATILITY = 0.015
"""A fund that moves less than this in a year holds bills, and its return shows their rate."""
HARD_TO_BORROW = 2 * EASY_FEE
SLOW_BOUNCE_BARS = 5
LEAST_SAVING = 0.1
"""The share of its comparator's costs that a model must save before that is doubted."""


def cash_rate(run: Suspects) -> dict[str, Doubt]:
    """Money at work earns the cash rate as part of its return, which passes for alpha.

    A rate that is left out changes alpha by that rate times the exposure that beta does not
    account for.
    """
    costs = run.backtest.costs
    index = run.backtest.index
    per_year = timing.bars_per_year(index)
    returns = run.prices.close.loc[index, ~run.prices.margined].pct_change(fill_method=None)
    is_cash = returns.std() * np.sqrt(per_year) < CASH_VOLATILITY
    rates = [0.0, *(returns.mean()[is_cash] * per_year)]
    if "risk_free" not in costs.model_fields_set:
        rates.append(UNKNOWN_RATE)
    left_out = max(rates) - accrual(index, costs.risk_free).mean() * per_year
    doubts = {}
    for model, active in run.active_weights.items():
        gain = max(left_out, 0.0) * active.money_at_work
        if gain > LEAST_GAIN:
            what = f"the {gain:.2%} a year that is only interest if cash earned {max(rates):.1%}"
            remedy = "Give what cash earned as risk_free, under costs."
            doubts[model] = Doubt(what, active.less(gain), remedy=remedy)
    return doubts


def hard_to_borrow(run: Suspects) -> dict[str, Doubt]:
    """A cheap or thin share may cost far more to borrow than its estimate, or not be lent."""
    backtest = run.backtest
    if backtest.costs.borrow_bps is not None:
        return {}
    prices = run.prices
    fees = estimated_fees(prices)[:, np.arange(len(prices)) // BLOCK].T
    is_hard = pd.DataFrame(fees > HARD_TO_BORROW, prices.index, prices.close.columns)

    def hard_shorts(weights: pd.DataFrame) -> pd.DataFrame:
        return (weights < 0) & is_hard.loc[weights.index]

    if not is_hard.loc[backtest.index].any(axis=None):
        return {}
    rerun = backtest.under(reweigh=lambda weights: weights.mask(hard_shorts(weights), 0))
    doubts = {}
    for model, book in backtest.books.items():
        has_shorts = hard_shorts(book.weights).any(axis=None)
        active = ActiveWeights(rerun, model) if has_shorts else run.active_weights[model]
        gain = _gain_by_avoiding(active, is_hard.loc[backtest.index].to_numpy()[:-1])
        if has_shorts or gain > LEAST_GAIN:
            doubts[model] = Doubt(
                "its bets against cheap or thin shares, which may be dear to borrow",
                active.less(gain),
                remedy="Give their fees as borrow_bps, under costs.",
            )
    return doubts


def _gain_by_avoiding(active: ActiveWeights, is_hard: timing.Bools) -> float:
    """Return what a model gains in a year by holding less of these shares than its comparator.

    They lag by their fee, which a holder earns by lending them, and the comparator does not.
    """
    returns = pd.DataFrame(active.returns).where(active.returns != 0)
    lag = (returns.mask(is_hard).mean(axis=1) - returns.where(is_hard).mean(axis=1)).mean()
    underweight = -(active.weights * is_hard).sum(axis=1).mean()
    if not (lag > 0 and underweight > 0):
        return 0.0
    return float(lag * underweight * active.bars_per_year)


def spreads(run: Suspects) -> dict[str, Doubt]:
    """The spread that a book paid rests on past bars, and needs strong evidence from them."""
    backtest = run.backtest
    if backtest.costs.spread_bps is not None:
        return {}
    widest = np.fmax(spreads_in_hindsight(run.prices), _spreads_of_slow_bounces(run.prices))
    bps = pd.Series(widest / BASIS_POINT, run.prices.tickers)
    bps = bps[bps > 0].clip(upper=5000).sort_values(ascending=False)
    if bps.empty:
        return {}
    trials = backtest.under(costs=backtest.costs.replace(spread_bps=bps.to_dict())).trials
    what = f"the spreads that the bounce of {listed(bps.index, 3)} shows over the whole sample"
    remedy = "Give the quoted spreads as spread_bps, under costs."
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in trials.items()}


@derived
def _spreads_of_slow_bounces(prices: Prices) -> timing.Floats:
    """Estimate the spreads of thin shares whose trades stay at the bid or the ask for days.

    It is Roll's estimate on returns of several bars, up to what volume implies; 0 where none shows.
    One ticker has too few such returns, so the thin ones must show the bounce together.
    """
    log_close: pd.DataFrame = prices.close.transform(np.log)
    traded_value = prices.traded_value[prices.traded_value > 0].median()
    by_volume = VOLUME_FACTOR * np.cbrt(log_close.diff().var() / traded_value)
    is_thin = (by_volume >= LIQUID) & counts_shares(prices)
    returns = log_close.loc[:, is_thin].iloc[::SLOW_BOUNCE_BARS].diff()
    returns -= returns.mean()
    reversals = -returns * returns.shift()
    together = (reversals / returns.var()).mean(axis=1).dropna()
    if not together.mean() > SIGNIFICANT_ALONE * together.sem():
        return np.zeros(len(is_thin))
    by_prices = 2 * reversals.mean().clip(lower=0) ** 0.5
    return np.asarray(by_prices.reindex(is_thin.index).clip(upper=by_volume).fillna(0.0))


def saved_costs(run: Run) -> dict[str, Doubt]:
    """Take from each model what it saves on its comparator's costs.

    One that only holds the market, but rebalances less often or borrows less, needs no forecast for
    that. The saving is small, but so steady that it tests as an alpha.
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
