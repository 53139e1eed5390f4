"""``simulate``: from weights to a ``Book``."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market import Prices
from quantbag.market.currencies import with_exchange_rates, with_interest
from quantbag.market.data import settled
from quantbag.market.derived import is_settled
from quantbag.portfolio.book import Book
from quantbag.portfolio.costs import Costs
from quantbag.portfolio.execution import checked_cash
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.frames import aligned
from quantbag.portfolio.venue import market_of, terms_of, with_baskets
from quantbag.settings import unknown


def simulate(
    prices: Prices,
    weights: pd.DataFrame | pd.Series,
    *,
    costs: Costs = Costs(),  # noqa: B008 (frozen)
    cash: float = 100_000,
    fill: timing.Fill = "next_open",
    exits: Exits | Mapping[str, Any] | None = None,
    limit_bps: float | None = None,
    write_off_loss: float = 0.0,
    currency: str | None = None,
    fx: Any = None,
    interest_rates: Any = None,
    max_gross: float | None = None,
) -> Book:
    """Trade target weights, and keep the accounts from their first row to the last bar.

    Parameters
    ----------
    prices
        From ``load_prices`` or ``download``.
    weights
        Time x ticker: the share of equity wanted in each ticker, decided at that bar's close,
        negative for a short. NaN or a missing row means hold.
    costs, cash
        What trading costs, and the starting capital.
    fill
        Where an order fills: ``"next_open"``, ``"next_close"`` or ``"same_close"``.
    exits
        Stops and other exits.
    limit_bps
        Open each position by a limit order, this far better than the decision's close and good for
        one bar.
    write_off_loss
        The fraction lost on a long position that is written off with no final return: 0.3 is 30%.
    currency
        The account's currency, such as ``"USD"``. Prices in several currencies need one.
    fx
        Exchange rates: a table, files or a mapping, named as pairs such as ``EURUSD``. ``"none"``
        takes every price for the account's own money.
    interest_rates
        Yearly rates by currency, as numbers or by date. A currency pair earns their difference.
    max_gross
        When a sale cannot fill, purchases that would take gross exposure past this wait for it.

    Returns
    -------
    The ``Book``: equity, costs, fills and round trips.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices()
    >>> trend = (prices.close > prices.close.rolling(200).mean()) * 1.0
    >>> book = qb.simulate(prices, trend, exits=qb.Exits(trailing_stop=0.1))
    >>> sorted(set(book.trades["reason"]))
    ['target', 'trailing_stop']
    """
    if fill not in get_args(timing.Fill):
        raise StudyError(unknown("fill", fill, get_args(timing.Fill)))
    if not isinstance(costs, Costs):
        raise StudyError(f"costs = {costs!r}: it should be a Costs, such as Costs(trade_bps=5).")
    exits = Exits(**exits) if isinstance(exits, Mapping) else exits
    if not isinstance(exits, Exits | None):
        raise StudyError(
            f"exits = {exits!r}: it should be an Exits, such as Exits(stop_loss=0.05)."
        )
    if limit_bps is not None and not (isinstance(limit_bps, Real) and 0 <= limit_bps < 10_000):
        raise StudyError(
            f"limit_bps = {limit_bps!r}: it should be basis points from 0 to under 10,000, such "
            "as 20."
        )
    if limit_bps is not None and fill == "same_close":
        raise StudyError(
            'limit_bps needs a later bar to fill on. Use fill = "next_open", or remove limit_bps.'
        )
    if not (isinstance(write_off_loss, Real) and 0 <= write_off_loss <= 1):
        raise StudyError(
            f"write_off_loss = {write_off_loss!r}: it should be a fraction from 0 to 1, such as "
            "0.3."
        )
    if max_gross is not None and not (isinstance(max_gross, Real) and max_gross > 0):
        raise StudyError(f"max_gross = {max_gross!r}: it should be a positive number, such as 1.")
    cash = checked_cash(cash)
    weights = aligned(prices, weights, "weights")
    prices = _converted(prices, weights, currency, fx, interest_rates)
    # The book reads the prices again later, by when the caller may have edited theirs.
    prices = settled(prices)
    market = market_of(prices, costs, reads_opens=fill == "next_open" or exits is not None)
    terms = terms_of(costs, fill, exits, limit_bps, write_off_loss, max_gross)
    market, terms = with_baskets(market, terms, prices, exits)
    book = Book(prices, weights, costs, cash, fill, market, terms)
    if not np.isfinite(book.shortfall):
        raise _unvalued(book)
    return book


def _converted(
    prices: Prices, weights: pd.DataFrame, currency: str | None, fx: Any, interest_rates: Any
) -> Prices:
    """Ready the prices for the account, and refuse a weight that has no exchange rate yet."""
    if is_settled(prices) and currency is None and fx is None and interest_rates is None:
        return prices  # A study has readied them.
    converted = with_interest(with_exchange_rates(prices, currency, fx), interest_rates)
    if converted.rates is None or converted.rates is prices.rates:
        return converted
    too_early = converted.rates.loc[weights.index].isna() & (weights.abs() > 0)
    for row, column in np.argwhere(too_early.to_numpy())[:1]:
        raise DataError(
            f"{weights.columns[column]} has a weight on {prices.stamp(weights.index[row])}, and no "
            "exchange rate by then. Give earlier rates, or start later."
        )
    return converted


def _unvalued(book: Book) -> StudyError:
    """Explain why the ledger stopped at a trade whose cost is not a number."""
    trade = book.trades.loc[book.trades["cost"].fillna(np.inf).idxmax()]
    if book.terms.impact and np.isfinite(trade["shares"]):
        cause = (
            "market impact needs a volume and a price move by then. Start later, use prices with "
            "volume, or set impact = 0"
        )
    else:
        cause = "its size overflows. Give weights as fractions of equity, such as 0.25"
    return StudyError(
        f"The trade in {trade['ticker']} on {book.prices.stamp(trade['time'])} has no value: "
        f"{cause}."
    )
