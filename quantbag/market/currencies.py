"""Prices in several currencies, held in one account.

Prices stay in their own currencies. ``Prices.rates`` says what each is worth to the account.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market import rate_tables
from quantbag.market.exchanges import exchange_by_name
from quantbag.market.instruments import as_currency, currency_pair, in_whole_units
from quantbag.market.prices import FIELDS, Prices
from quantbag.market.rate_tables import Pair, Quotes
from quantbag.market.yahoo.fetch import SOURCE, Workspace, download
from quantbag.timing import Floats
from quantbag.words import listed

UNCONVERTED = "none"
"""As ``fx``: take every price for the account's own money."""
YAHOO = "yahoo"
DOLLAR = "USD"
_US_TICKER = re.compile(r"[A-Z]{1,5}([.-][A-Z])?")
Leg = tuple[Pair, int]
"""A pair, and the power of its rate in a conversion: 1 or -1."""


def with_exchange_rates(
    prices: Prices,
    currency: str | None,
    fx: Any,
    *,
    traded: Sequence[str] | None = None,
    benchmark: Sequence[str] = (),
    workspace: Workspace = None,
) -> Prices:
    """Give the prices their ``rates`` into the account's ``currency``, or refuse to mix them.

    Only the ``traded`` tickers and the ``benchmark`` need rates, and they lose their bars from
    before the first. Pairs among the prices serve beside those of ``fx``, and Yahoo is asked for
    any others if ``fx`` says so, or if it is None and the prices are Yahoo's.
    """
    if isinstance(fx, str) and fx == UNCONVERTED:
        return replace(prices, currency=currency or "", rates=None)
    if prices.currency is not None and currency is None and fx is None:
        return prices
    asks_yahoo = fx == YAHOO if isinstance(fx, str) else fx is None and prices.source == SOURCE
    is_meant_to_convert = fx is not None
    fx = None if asks_yahoo else fx
    traded = prices.tickers if traded is None else traded
    units = _units(prices, traded)
    held = [*traded, *benchmark]
    base = _checked(currency) if currency else _evident_currency(prices, units, traded, held, fx)
    if base is None:
        return prices
    unknown = [ticker for ticker in traded if ticker not in units]
    if set(units.values()) <= {base}:
        if unknown and is_meant_to_convert:
            raise DataError(
                f"fx would convert nothing, as the currency of {listed(unknown)} is not known. "
                'Give it in the read option instruments, as in {"default": {"currency": "USD"}}, '
                f"or leave fx out if the prices are in {base}."
            )
        return replace(prices, currency=base, rates=None)

    sources = _pairs_among(prices) | ({} if fx is None else rate_tables.read_fx(fx))
    account, account_size = in_whole_units(base)
    foreign = {ticker: in_whole_units(unit)[0] for ticker, unit in units.items()}
    needed = {foreign[ticker] for ticker in held if ticker in foreign}
    lacking = sorted(code for code in needed if _route(code, account, sources) is None)
    if lacking and asks_yahoo:
        pairs = [f"{code}{account}=X" for code in lacking]
        start = (prices.index[0] - timing.LONGEST_HOLIDAY).date()
        quotes = download(pairs, start, prices.index[-1].date(), workspace=workspace)
        sources |= rate_tables.read_fx(quotes)

    rates = pd.DataFrame(1.0, prices.index, prices.close.columns)
    for unit in dict.fromkeys(units.values()):
        tickers = [ticker for ticker in units if units[ticker] == unit]
        must_convert = sorted(set(tickers) & set(held))
        rate = _rate(prices, must_convert, unit, account, sources) / account_size
        rates[tickers] = np.repeat(rate[:, None], len(tickers), axis=1)
    only_read = rates.columns.difference(held)
    rates[only_read] = rates[only_read].bfill().fillna(1.0)
    notes = (
        [f"Taken to be in {base}, as nothing says otherwise: {listed(unknown)}."] if unknown else []
    )
    converted = replace(prices, currency=base, rates=rates, notes=(*prices.notes, *notes))
    return _from_first_rates(converted)


def with_interest(prices: Prices, interest_rates: Any) -> Prices:
    """Let each currency pair earn the difference of its currencies' rates, as a share its
    dividends.

    A rate accrues from the close at which it is known.
    """
    if interest_rates is None:
        return prices
    rates = rate_tables.read_interest(interest_rates)
    pairs = [ticker for ticker in prices.tickers if prices.instrument(ticker).kind == "currency"]
    if not pairs:
        raise DataError(
            f"interest_rates are for currency pairs, and {prices!r} has none. For what cash earns, "
            "set risk_free among the costs."
        )
    carry = prices.close * np.nan if prices.carry is None else prices.carry.copy()
    log_growth = {}
    years = np.asarray((prices.index[1:] - prices.index[:-1]) / timing.YEAR)
    for ticker in pairs:
        if carry[ticker].notna().any():
            continue
        earned, paid = _interest_of(ticker, rates, prices.index)
        carry[ticker] = earned - paid
        log_rate = np.nan_to_num(np.log1p(earned) - np.log1p(paid))
        log_growth[ticker] = np.r_[0, np.cumsum(log_rate[:-1] * years)]
    accrued = accruing(prices, pd.DataFrame(log_growth, prices.index))
    return replace(accrued, carry=carry.where(prices.close.notna()))


def accruing(prices: Prices, log_growth: pd.DataFrame) -> Prices:
    """Let some tickers' holders earn ``log_growth`` so far, beside the moves of their quotes."""
    growth = np.exp(log_growth.reindex(columns=prices.close.columns, fill_value=0.0))
    bars: dict[str, Any] = {name: getattr(prices, name) * growth for name in FIELDS[:4]}
    return replace(prices, **bars)


def in_account_currency(prices: Prices) -> Prices:
    """Restate the bars so that their returns are the account's, as the ledger would book them.

    A price before the close takes the rate of the close before. A margined position has no money in
    its currency, so its returns stay as they are.
    """
    if prices.rates is None:
        return prices
    at_close = prices.rates.ffill().mask(np.broadcast_to(prices.margined, prices.rates.shape), 1.0)
    earlier = at_close.shift().fillna(at_close)
    close = prices.close * at_close
    return replace(
        prices,
        open=prices.open * earlier,
        high=np.maximum(prices.high * earlier, close),
        low=np.minimum(prices.low * earlier, close),
        close=close,
        quoted_close=prices.quoted_close * at_close,
        rates=None,
    )


def _checked(currency: object) -> str:
    try:
        return as_currency(currency)
    except ValueError as error:
        raise DataError(f"currency: {error}.") from None


def _units(prices: Prices, traded: Sequence[str]) -> dict[str, str]:
    """Return the unit of each ticker's prices, where it is known."""
    instruments = {ticker: prices.instrument(ticker) for ticker in prices.tickers}
    units = {ticker: row.currency for ticker, row in instruments.items() if row.currency}
    # Where other tickers carry Yahoo's suffixes, one with none is American.
    has_suffixes = any(
        "." in ticker and exchange_by_name(ticker) for ticker in units.keys() & traded
    )
    if has_suffixes:
        shares = [ticker for ticker, row in instruments.items() if row.kind == "share"]
        units = dict.fromkeys(filter(_US_TICKER.fullmatch, shares), DOLLAR) | units
    return units


def _evident_currency(
    prices: Prices, units: dict[str, str], traded: Sequence[str], held: Sequence[str], fx: Any
) -> str | None:
    """Return the account's currency where none was given; None if nothing needs converting.

    The ``held`` tickers are the traded ones and the benchmark's.
    """
    traded_units = {units[ticker] for ticker in traded if ticker in units}
    examples = {units[ticker]: ticker for ticker in held if ticker in units}
    currencies = {in_whole_units(unit)[0] for unit in examples}
    kinds = {prices.instrument(ticker).kind for ticker in traded if ticker in units}
    if fx is not None:
        raise DataError('fx needs the currency of the account. Set it too, as in currency="USD".')
    if not traded_units:
        return None
    if len(traded_units) > 1 and kinds == {"currency"}:
        return DOLLAR
    if len(currencies) > 1:
        mixture = ", ".join(f"{ticker} in {unit}" for unit, ticker in list(examples.items())[:5])
        raise DataError(
            f"The prices are in several currencies: {mixture}. Set the account's currency, as in "
            'currency="USD", and give exchange rates as fx, or fx="yahoo". If a ticker\'s currency '
            "is wrong, give it in the read option instruments."
        )
    # Shares that are all in pence can be held in an account of pence, but no future is.
    needs_whole_units = len(traded_units) > 1 or "future" in kinds
    return currencies.pop() if needs_whole_units else None


def _pairs_among(prices: Prices) -> dict[Pair, Quotes]:
    tickers = [ticker for ticker in prices.tickers if prices.instrument(ticker).kind == "currency"]
    pairs = {currency_pair(ticker): prices.quoted_close[ticker].dropna() for ticker in tickers}
    return {pair: quotes for pair, quotes in pairs.items() if pair and len(quotes)}


def _route(source: str, target: str, pairs: dict[Pair, Quotes]) -> list[Leg] | None:
    """Find the pairs that turn one currency into another, directly or through a third."""

    def leg(one: str, other: str) -> Leg | None:
        if (one, other) in pairs:
            return (one, other), 1
        return ((other, one), -1) if (other, one) in pairs else None

    if source == target:
        return []
    direct = leg(source, target)
    if direct:
        return [direct]
    for middle in (DOLLAR, *sorted({code for pair in pairs for code in pair})):
        first = leg(source, middle)
        second = leg(middle, target)
        if first and second:
            return [first, second]
    return None


def _rate(
    prices: Prices, tickers: list[str], unit: str, account: str, sources: dict[Pair, Quotes]
) -> Floats:
    """Return what ``unit`` was worth at each close. These ``tickers`` cannot do without it."""
    code, size = in_whole_units(unit)
    route = _route(code, account, sources)
    if route is None and tickers:
        raise DataError(
            f"{listed(tickers)}: prices are in {unit} and the account is in {account}, with no "
            f"rate between them. Give fx a column {code}{account} or {account}{code}, or "
            'fx="yahoo".'
        )
    rate = np.full(len(prices), np.nan if route is None else size)
    has_bar = prices.close[tickers].notna().any(axis=1).to_numpy()
    for pair, power in route or ():
        stale = rate_tables.first_stale(sources[pair], prices.index[has_bar])
        rate = rate * rate_tables.known_at(sources[pair], prices.index) ** power
        if stale is not None or (has_bar.any() and np.isnan(rate[has_bar][-1])):
            when = prices.index[has_bar][-1] if stale is None else stale
            raise DataError(
                f"fx has no recent rate for {''.join(pair)} on {when.date()}, which "
                f"{listed(tickers)} would need. Give rates that cover the prices, or change the "
                "start or end."
            )
    return rate


def _from_first_rates(prices: Prices) -> Prices:
    """Blank the bars that come before their currency's first rate."""
    assert prices.rates is not None
    too_early = prices.rates.isna() & prices.close.notna()
    tickers = list(prices.close.columns[too_early.any()])
    if not tickers:
        return prices
    first = prices.rates[tickers[0]].first_valid_index()
    note = (
        f"Bars from before the first exchange rate were left out: {listed(tickers)}. For example, "
        f"{tickers[0]} starts on {prices.stamp(first)}."
    )
    bars: dict[str, Any] = {name: getattr(prices, name).mask(too_early) for name in FIELDS}
    return replace(prices, **bars, notes=(*prices.notes, note))


def _interest_of(ticker: str, rates: dict[str, Quotes], index: pd.DatetimeIndex) -> list[Floats]:
    """Return the rates that a long position in a pair earns and pays."""
    pair = currency_pair(ticker)
    if pair is None or not set(pair) <= set(rates):
        needed = " and ".join(pair) if pair else "its currencies, named as in EURUSD"
        raise DataError(
            f"{ticker} needs interest_rates for {needed}, and they have {listed(rates)}. Add the "
            "other, as 0 if it pays none."
        )
    last_bar = index[-1].tz_localize(None)
    for code in pair:
        # A central bank's rate is listed only when it changes, so a long gap is no fault.
        quotes = rates[code]
        end = quotes.index[-1].tz_localize(None) if isinstance(quotes, pd.Series) else last_bar
        if last_bar - end > timing.YEAR:
            raise DataError(
                f"interest_rates for {code} end on {end.date()}, over a year before the prices do. "
                "Add a later row, even if the rate is the same."
            )
    return [rate_tables.known_at(rates[code], index) for code in pair]
