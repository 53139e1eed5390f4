"""Futures and foreign prices in the form that the ledger reads, and the accounts that they add."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.market import Prices
from quantbag.market.futures import index
from quantbag.market.instruments import in_whole_units
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.spreads import by_ticker
from quantbag.timing import Bools, Floats, Ints

ROUNDING = 1e-9
"""A gap this small, as a share of the price, is the index's rounding."""


class LedgerBars(NamedTuple):
    """Ticker x time: adjusted prices for shares, and the held contract's own for futures."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats


def ledger_bars(prices: Prices) -> LedgerBars:
    """Return the prices at which the ledger trades."""
    adjusted = LedgerBars(*(by_ticker(getattr(prices, name)) for name in LedgerBars._fields))
    if not prices.margined.any():
        return adjusted
    bars = LedgerBars(*(panel.copy() for panel in adjusted))
    quoted_closes = by_ticker(prices.quoted_close)
    for ticker in np.flatnonzero(prices.margined):
        rows = ~np.isnan(adjusted.close[ticker])
        quoted = quoted_closes[ticker, rows]
        closes = adjusted.close[ticker, rows]
        close = index.to_contract(closes, quoted, closes)
        has_gap = abs(close - quoted) > ROUNDING * index.notional(quoted)
        exact_close = np.where(has_gap, close, quoted)
        for panel, levels in zip(bars, adjusted, strict=True):
            price = index.to_contract(levels[ticker, rows], quoted, closes)
            panel[ticker, rows] = exact_close + (price - close)
    return LedgerBars(*map(by_ticker, (panel.T for panel in bars)))


def valuation_of(prices: Prices) -> layout.Valuation:
    """Lay out what turns prices into the account's money."""
    margined = prices.margined
    point_value = np.ones((0, 0))
    converted = margined.copy()
    if prices.point_values is not None or margined.any():
        given = 1.0 if prices.point_values is None else prices.point_values.ffill().fillna(1.0)
        point_value = np.broadcast_to(given, prices.close.shape)
        converted |= (point_value != 1).any(axis=0)
    return layout.Valuation(
        converted=converted,
        margined=margined.copy(),
        point_value=by_ticker(point_value),
        settlement=by_ticker(prices.quoted_close if margined.any() else np.ones((0, 0))),
    )


def settlement_gaps(prices: Prices) -> pd.DataFrame:
    """Time x ticker: the part of each change of a future's quoted close that no holder gains."""
    gaps = prices.quoted_close - ledger_bars(prices).close.T
    return gaps * prices.margined


def to_quoted(prices: Prices) -> pd.DataFrame:
    """Time x ticker: what turns the ledger's prices into quoted ones. A future's already are."""
    ratio = prices.quoted_close / prices.close
    return ratio.mask(prices.close.notna() & prices.margined, 1.0)


def roll_bars(prices: Prices) -> Bools:
    """Time x ticker: the bars at whose close a future moves to another contract."""
    assert prices.contracts is not None
    codes, _ = pd.factorize(prices.contracts.to_numpy(object).ravel())
    named = pd.DataFrame(codes.reshape(prices.close.shape))
    named = named.where((named >= 0) & prices.close.notna().to_numpy())
    return np.asarray((named - named.ffill().shift()).abs() > 0)


def at_adjusted_prices(fills: np.ndarray, market: layout.MarketArrays, n_rows: int) -> np.ndarray:
    """Restate the contracts' prices in a log of the last ``n_rows`` bars as index levels."""
    for ticker in np.flatnonzero(market.valuation.margined):
        has_bar = ~np.isnan(market.close[ticker])
        quoted = market.valuation.settlement[ticker, has_bar]
        closes = market.adjusted_close[ticker, has_bar]
        in_ticker = fills["ticker"] == ticker
        newest_bar = np.cumsum(has_bar)[-n_rows:][fills["row"][in_ticker]] - 1
        from_close = fills["price"][in_ticker] - market.close[ticker, has_bar][newest_bar]
        from_close[fills["moment"][in_ticker] == layout.CLOSE] = 0.0
        before = np.maximum(newest_bar - 1, 0)
        slope = closes[before] / index.notional(quoted)[before]
        level = closes[newest_bar] + from_close * slope
        fills["price"][in_ticker] = np.maximum(level, index.LEAST_GROWTH * closes[newest_bar])
    return fills


def currency_pnl(market: layout.MarketArrays, positions: Floats, fills: np.ndarray) -> Floats:
    """Return the part of each bar's gain that exchange rates made, time x ticker.

    It is the move of the rate on the money in shares: those held at the close before, and those
    traded before this close. ``positions`` and ``fills`` cover the last rows of the market.
    """
    if not market.valuation.point_value.size:
        return np.zeros(positions.shape)
    rows = slice(-len(positions), None)
    closes = pd.DataFrame(market.close.T).ffill().fillna(0.0).to_numpy()[rows]
    invested = np.zeros(positions.shape)
    invested[1:] = (positions * closes)[:-1]
    early = fills[fills["moment"] != layout.CLOSE]
    np.add.at(invested, (early["row"], early["ticker"]), early["shares"] * early["price"])
    point_value = market.valuation.point_value.T[rows]
    change = np.diff(point_value, axis=0, prepend=point_value[:1])
    return np.where(market.valuation.margined, 0.0, invested * change)


def margin_per_unit(prices: Prices) -> pd.DataFrame:
    """Time x ticker: the initial margin of one contract in the account's money; NaN if unknown."""
    margin = prices.instruments["margin"].to_numpy(float)
    rates = 1.0 if prices.rates is None else prices.rates.ffill().to_numpy()
    amounts = margin * np.where(margin < 1, unit_values(prices), rates * units_in_money(prices))
    return pd.DataFrame(amounts, prices.index, prices.close.columns)


def units_in_money(prices: Prices) -> Floats:
    """By ticker: the units of its price in one of the money that its fees and margin are given in.

    Corn is quoted in cents, and its commission and margin in dollars.
    """
    sizes = [in_whole_units(unit)[1] for unit in prices.instruments["currency"]]
    return np.where(prices.margined, np.reciprocal(sizes), 1.0)


def margin_notes(margin: pd.DataFrame, prices: Prices) -> list[str]:
    """Say how far a book's futures and pairs went beyond its equity."""
    notional = margin["notional"]
    if not notional.max() > 0:
        return []
    notes = [
        "Futures and currency pairs take no cash and pay no borrow fee. Their notional value was "
        f"{notional.mean():.1f} times the equity on average, and {notional.max():.1f} at most."
    ]
    beyond = margin.index[margin["margin"] > 1]
    if len(beyond):
        notes.append(
            f"The margin was more than the equity on {len(beyond):,} bars, from "
            f"{prices.stamp(beyond[0])}. A broker would have cut the positions."
        )
    return notes


def unit_values(prices: Prices) -> pd.DataFrame:
    """Time x ticker: the value of one of the ledger's shares or contracts at each close."""
    values = _unit_sizes(prices).ffill()
    return values if prices.point_values is None else values * prices.point_values.ffill()


def last_unit_values(prices: Prices) -> pd.Series:
    """The last row of ``unit_values``."""
    values = last_values(_unit_sizes(prices))
    return values if prices.point_values is None else values * last_values(prices.point_values)


def _unit_sizes(prices: Prices) -> pd.DataFrame:
    """Time x ticker: the closes, with each future's notional in points."""
    if not prices.margined.any():
        return prices.close
    sizes = prices.close.to_numpy(copy=True)
    for ticker in np.flatnonzero(prices.margined):
        rows = ~np.isnan(sizes[:, ticker])
        sizes[rows, ticker] = index.notional(prices.quoted_close.to_numpy()[rows, ticker])
    return pd.DataFrame(sizes, prices.index, prices.close.columns)


def last_values(frame: pd.DataFrame) -> pd.Series:
    """Give each column's last value that is not NaN."""
    values = frame.to_numpy(float)
    newest = values[last_rows(~np.isnan(values)), np.arange(frame.shape[1])]
    return pd.Series(newest, frame.columns, name=frame.index[-1])


def last_rows(flags: Bools) -> Ints:
    """Return each column's last flagged row, or the last of all where none is flagged."""
    rows: Ints = len(flags) - 1 - flags[::-1].argmax(axis=0)
    return rows


def rolls_table(trades: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    """Pair the two legs of each roll among a book's ``trades``."""
    legs = trades[trades["reason"] == "roll"]
    closing = legs.iloc[::2].reset_index(drop=True)
    opening = legs.iloc[1::2].reset_index(drop=True)
    names = prices.close * np.nan if prices.contracts is None else prices.contracts
    names = names.where(prices.close.notna()).ffill().to_numpy(object)
    rows = prices.index.get_indexer(opening["time"])
    columns = prices.close.columns.get_indexer(opening["ticker"])
    return opening[["time", "ticker"]].assign(
        from_contract=pd.array(names[rows - 1, columns], dtype="str"),
        to_contract=pd.array(names[rows, columns], dtype="str"),
        contracts=opening["shares"],
        gap=opening["price"] - closing["price"],
        cost=opening["cost"] + closing["cost"],
    )
