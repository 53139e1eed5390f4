"""Prices, costs and orders in the form that the ledger reads."""

from typing import get_args

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Eligibility, Prices
from quantbag.market.derived import derived
from quantbag.portfolio.baskets import basket_codes
from quantbag.portfolio.charges import charges
from quantbag.portfolio.costs import BASIS_POINT, Costs, accrual, illiquidity, years_between
from quantbag.portfolio.exits import Exits
from quantbag.portfolio.ledger import bars, layout
from quantbag.portfolio.spreads import by_ticker, counts_shares
from quantbag.portfolio.tickets import tickets_of
from quantbag.portfolio.valuation import ledger_bars, roll_bars, valuation_of

_NO_EXITS = Exits()


@derived
def market_of(prices: Prices, costs: Costs, *, reads_opens: bool) -> layout.MarketArrays:
    """Lay out the prices and the costs by ticker, and flag the bars that need care."""
    high = by_ticker(prices.high)
    low = by_ticker(prices.low)
    close = by_ticker(prices.close)
    volume = by_ticker(prices.ledger_volume)
    flags, write_off_return = _gaps(prices)
    if reads_opens:
        flags |= prices.unusable_opens().T  # BAD_OPEN is the lowest bit.
    least_volume = np.full(len(close), np.inf)
    bars.survey(high, low, close, volume, flags, least_volume)
    if prices.contracts is not None:
        flags |= roll_bars(prices).T * np.uint8(layout.ROLLS)
    least_volume[~counts_shares(prices)] = np.inf
    commission, spread, borrow = charges(prices, costs)
    closes_together, unseen = zip(*prices.closing_groups(), strict=True)
    return layout.MarketArrays(
        *ledger_bars(prices),
        adjusted_close=close,
        valuation=valuation_of(prices),
        volume=volume,
        flags=flags,
        least_volume=least_volume,
        write_off_return=write_off_return,
        illiquidity=by_ticker(illiquidity(prices) if costs.impact else np.empty((0, 0))),
        commission=commission,
        spread=spread,
        borrow=borrow,
        years=years_between(prices.index),
        accrual=accrual(prices.index, costs.risk_free, len(prices)),
        group=np.argmax(closes_together, axis=0),
        unseen=np.array(unseen),
        tickets=tickets_of(prices, costs),
    )


def _gaps(prices: Prices) -> tuple[np.ndarray, timing.Floats]:
    """Return the flags that missing bars cause, ticker x time, and each ticker's final return."""
    eligibility = Eligibility(prices)
    has_bar = eligibility.has_bar
    flags = np.zeros(has_bar.T.shape, np.uint8)
    flags[timing.resumed(prices.index, has_bar, timing.LONGEST_HALT).T] = layout.RELISTED
    flags |= eligibility.written_off.T * np.uint8(layout.GONE)
    by_name = pd.Series(prices.final_returns, dtype=float)
    final_returns = by_name.reindex(prices.close.columns).to_numpy(copy=True)
    for ticker in np.flatnonzero(~np.isnan(final_returns)):
        after_last_bar = len(has_bar) - has_bar[::-1, ticker].argmax()
        flags[ticker, after_last_bar:] |= layout.GONE | layout.FINAL
    return flags, final_returns


def terms_of(
    costs: Costs,
    fill: timing.Fill,
    exits: Exits | None,
    limit_bps: float | None,
    write_off_loss: float,
    max_gross: float | None,
) -> layout.Terms:
    """Turn the settings into the plain numbers that the ledger is compiled for."""
    levels = exits or _NO_EXITS
    return layout.Terms(
        fill=get_args(timing.Fill).index(fill),
        participation=float(costs.max_participation or np.inf),
        write_off_loss=float(write_off_loss),
        impact=float(costs.impact),
        financing=costs.financing_bps * BASIS_POINT,
        limit=np.nan if limit_bps is None else limit_bps * BASIS_POINT,
        has_exits=exits is not None,
        stop_loss=float(levels.stop_loss or np.inf),
        take_profit=float(levels.take_profit or np.inf),
        trailing_stop=float(levels.trailing_stop or np.inf),
        max_bars=float(levels.max_bars or np.inf),
        reenter_after=np.inf if levels.reenter_after is None else float(levels.reenter_after),
        volatility_window=levels.volatility_window if levels.units == "volatility" else 0,
        simple_fills=levels.intrabar == "simple",
        min_commission=float(costs.min_commission),
        max_gross=float(max_gross or np.inf),
    )


def with_baskets(
    market: layout.MarketArrays, terms: layout.Terms, prices: Prices, exits: Exits | None
) -> tuple[layout.MarketArrays, layout.Terms]:
    """Move the exits from single positions to baskets, if that is their scope."""
    if exits is None or exits.scope == "position":
        return market, terms
    if terms.fill == layout.SAME_CLOSE and len(market.unseen) > 1:
        raise StudyError(
            f'With scope = "{exits.scope}", an exit is known only once all its markets have '
            'closed, and these close at different times. Use fill = "next_open".'
        )
    codes, names = basket_codes(prices, exits.scope)
    return (
        market._replace(basket=np.ascontiguousarray(codes.T)),
        terms._replace(has_exits=False, n_baskets=len(names)),
    )
