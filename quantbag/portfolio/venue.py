"""Prices, costs and orders in the form that the ledger reads."""

from typing import get_args

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.market import Prices
from quantbag.portfolio.charges import charges
from quantbag.portfolio.costs import BASIS_POINT, Costs, accrual, illiquidity, years_between
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.ledger import bars, layout
from quantbag.portfolio.spreads import by_ticker, counts_shares


def market_of(prices: Prices, costs: Costs, *, reads_opens: bool) -> layout.MarketArrays:
    open_, high, low, close, volume = map(
        by_ticker, (prices.open, prices.high, prices.low, prices.close, prices.traded_shares)
    )
    flags, write_off_return = _gaps(prices)
    if reads_opens:
        flags |= prices.unusable_opens().T  # BAD_OPEN is the lowest bit.
    least_volume = np.full(len(close), np.inf)
    bars.survey(high, low, close, volume, flags, least_volume)
    least_volume[~counts_shares(prices)] = np.inf
    together, unseen = map(np.array, zip(*prices.closing_groups(), strict=True))
    return layout.MarketArrays(
        *(open_, high, low, close, volume, flags, least_volume, write_off_return),
        by_ticker(illiquidity(prices) if costs.impact else np.empty((0, 0))),
        *charges(prices, costs),
        years=years_between(prices.index),
        accrual=accrual(prices.index, costs.risk_free, len(prices)),
        group=together.argmax(axis=0),
        unseen=unseen,
    )


def _gaps(prices: Prices) -> tuple[np.ndarray, timing.Floats]:
    """Ticker x time, the flags that follow from missing bars; and each ticker's final return."""
    has_bar = prices.close.notna().to_numpy()
    flags = np.zeros(has_bar.T.shape, np.uint8)
    flags[timing.resumed(prices.index, has_bar, timing.LONGEST_HALT).T] = layout.RELISTED
    gappy = ~has_bar.all(axis=0)
    flags[gappy] |= timing.written_off(prices.index, has_bar[:, gappy]).T * np.uint8(layout.GONE)
    final = (
        pd.Series(prices.final_returns, dtype=float)
        .reindex(prices.close.columns)
        .to_numpy(copy=True)
    )
    for ticker in np.flatnonzero(~np.isnan(final)):
        flags[ticker, len(has_bar) - has_bar[::-1, ticker].argmax() :] |= layout.GONE | layout.FINAL
    return flags, final


def terms_of(
    costs: Costs,
    fill: timing.Fill,
    exits: Exits | None,
    limit_bps: float | None,
    write_off_loss: float,
) -> layout.Terms:
    given = exits or Exits()
    return layout.Terms(
        fill=get_args(timing.Fill).index(fill),
        participation=float(costs.max_participation or np.inf),
        write_off_loss=float(write_off_loss),
        impact=float(costs.impact),
        financing=costs.financing_bps * BASIS_POINT,
        limit=np.nan if limit_bps is None else limit_bps * BASIS_POINT,
        has_exits=exits is not None,
        stop_loss=float(given.stop_loss or np.inf),
        take_profit=float(given.take_profit or np.inf),
        trailing_stop=float(given.trailing_stop or np.inf),
        max_bars=float(given.max_bars or np.inf),
        reenter_after=np.inf if given.reenter_after is None else float(given.reenter_after),
        volatility_window=given.volatility_window if given.units == "volatility" else 0,
    )
