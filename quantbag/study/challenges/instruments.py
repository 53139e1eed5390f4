"""The challenges to studies of futures, currency pairs and foreign shares."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.evidence import Doubt
from quantbag.evidence.trial import bars_of, regress
from quantbag.market.currencies import accruing
from quantbag.portfolio import Book
from quantbag.study.run import Run
from quantbag.words import listed


def unseen_rolls(run: Run) -> dict[str, Doubt]:
    """Take out the bars on which a front-month series may have rolled.

    A future rolls about once a month at most. Which bars those were is not known, so each year
    loses as many as it could have had: the ones on which the model gained most on its comparator.
    """
    tickers = run.prices.close.columns[run.prices.hides_rolls]
    if tickers.empty:
        return {}
    backtest = run.backtest
    what = f"its best bars in {listed(tickers, 3)}, which may be the gaps of rolls"
    remedy = "Load each contract's prices, or the traded contract's with an adjusted close."
    doubts = {}
    for model, trial in backtest.trials.items():
        beta = regress(bars_of(trial)).beta
        comparator_gains = _gains(backtest.comparators[model])
        active = (_gains(backtest.books[model]) - beta * comparator_gains)[tickers]
        doubtful = _best_bars(active).sum(axis=1).reindex(trial.returns.index, fill_value=0.0)
        returns = trial.returns.assign(
            net=trial.returns["net"] - doubtful, excess=trial.returns["excess"] - doubtful
        )
        doubts[model] = Doubt(what, replace(trial, returns=returns), remedy=remedy)
    return doubts


def _gains(book: Book) -> pd.DataFrame:
    """Time x ticker: each bar's gain as a share of the equity before it."""
    before = book.equity.shift()
    return book.pnl.div(before.where(before > 0), axis=0).fillna(0.0)


def _best_bars(gains: pd.DataFrame) -> pd.DataFrame:
    """Keep each ticker's largest gains of a year, one more than its months; the rest are 0."""
    years = gains.index.year
    n_months = pd.Series(gains.index.month, gains.index).groupby(years).transform("nunique")
    ranks = gains.groupby(years).rank(method="first", ascending=False)
    return gains.clip(lower=0).where(ranks.le(n_months + 1, axis=0), 0.0)


def unpaid_interest(run: Run) -> dict[str, Doubt]:
    """Charge the drift of each currency pair that has no rates of interest.

    A currency that keeps falling pays a high rate, which a short position owes. Under uncovered
    interest parity the two are equal (Fama 1984).
    """
    prices = run.prices
    is_pair = prices.instruments["kind"] == "currency"
    has_rates = False if prices.carry is None else prices.carry.notna().any()
    pairs = prices.close.columns[is_pair & ~pd.Series(has_rates, is_pair.index)]
    if pairs.empty:
        return {}
    tested = np.log(prices.close.loc[run.backtest.index, pairs])
    drift = tested.ffill().diff().mean().fillna(0.0)
    log_growth = pd.DataFrame(-np.outer(np.arange(len(prices)), drift), prices.index, pairs)
    trials = run.backtest.under(accruing(prices, log_growth)).trials
    what = f"the steady drift of {listed(pairs, 3)}, which interest may have taken back"
    remedy = "Give each currency's interest_rates."
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in trials.items()}


def stale_exchange_rates(run: Run) -> dict[str, Doubt]:
    """Convert each bar at the next bar's rate.

    A day's rate is often fixed hours before the close. What it does next is then partly known, and
    foreign shares would be bought at a rate that no one could have had.
    """
    prices = run.prices
    if prices.rates is None:
        return {}
    rates = prices.rates.loc[:, ~prices.margined]
    if not (rates.max() > rates.min()).any():
        return {}
    later = prices.rates.shift(-1).fillna(prices.rates)
    trials = run.backtest.under(replace(prices, rates=later)).trials
    what = "the first bar's move of the exchange rate after each trade, which may have been known"
    remedy = 'Set label_currency = "local", or give rates as of each close.'
    return {model: Doubt(what, trial, remedy=remedy) for model, trial in trials.items()}
