"""``Book``: the accounts of one simulation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.market import Prices
from quantbag.market.point_in_time.rates import Rates
from quantbag.portfolio import baskets, execution, ledger, trips, valuation
from quantbag.portfolio.costs import BASIS_POINT, Costs
from quantbag.portfolio.curves import Curve
from quantbag.portfolio.ledger import layout
from quantbag.portfolio.measures import Performance, measured
from quantbag.portfolio.roots import falling_root
from quantbag.portfolio.spreads import by_ticker

ACCOUNT_MULTIPLES = (0.1, 1, 10, 100, 1000)


@dataclass(frozen=True, eq=False, repr=False)
class Book:
    """The accounts of one simulation, in money unless said otherwise, at each close from the first
    row of the weights.

    Each bar's change of ``equity`` is ``pnl`` summed over tickers less ``costs`` summed over kinds,
    and on the bar of ruin, plus ``shortfall``. Tables are worked out when first asked for. Shares
    and prices are adjusted ones.

    ``simulate`` makes one, and ``result.books`` has one for each model.

    Attributes
    ----------
    prices, weights, terms, cash, fill
        What was simulated. ``terms`` is the ``Costs``.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices().between("2008", "2008")
    >>> book = qb.simulate(prices, prices.close.head(1) * 0 + 1)  # buy once, and hold
    >>> len(book.trades), round(book.total_cost)
    (1, 52)
    """

    prices: Prices
    weights: pd.DataFrame
    terms: Costs
    cash: float
    fill: timing.Fill
    _market: layout.MarketArrays = field(repr=False)
    _terms: layout.Terms = field(repr=False)

    def __repr__(self) -> str:
        return f"Book({len(self.equity):,} bars: {self.cash:,.2f} to {self.equity.iloc[-1]:,.2f})"

    def _run(self, **details: Any) -> layout.Entries:
        """Run the ledger once, keeping the ``details`` that ``ledger.run`` offers."""
        return ledger.run(self._market, self._terms, self._weights_by_ticker, self.cash, **details)

    def _equity_under(self, **changes: float) -> timing.Floats:
        """Run the ledger once, with ``changes`` to the terms."""
        terms = self._terms._replace(**changes)  # type: ignore[arg-type]
        entries = ledger.run(self._market, terms, self._weights_by_ticker, self.cash)
        return entries.totals[:, layout.EQUITY]

    @cached_property
    def _weights_by_ticker(self) -> timing.Floats:
        return by_ticker(self.weights.to_numpy())

    @cached_property
    def _entries(self) -> layout.Entries:
        return self._run()

    def _log(self) -> np.ndarray:
        """List every fill. The log is too large to keep, and quick to make again."""
        n_fills = int(self._entries.counts[layout.FILLS])
        return self._run(n_fills=n_fills).fills if n_fills else self._entries.fills

    def _series(self, values: timing.Floats, name: str) -> pd.Series:
        return pd.Series(values, index=self.weights.index, name=name, copy=True)

    def _panel(self, values: timing.Floats) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.weights.index, columns=self.weights.columns)

    @cached_property
    def equity(self) -> pd.Series:
        """Net of all costs. The first value is the starting cash; from ruin on it is 0."""
        return self._series(self.curve.equity, "equity")

    @cached_property
    def gross_equity(self) -> pd.Series:
        """The same weights with no costs. Cash still earns, and debt pays, the risk-free rate."""
        return self._series(self.gross_curve.equity, "gross_equity")

    @cached_property
    def curve(self) -> Curve:
        """``equity``, with its returns and figures.

        :meta private:
        """
        return self._curve_of(self._entries.totals[:, layout.EQUITY])

    @cached_property
    def gross_curve(self) -> Curve:
        """``gross_equity``, likewise.

        :meta private:
        """
        free = self._equity_under(trading=0.0, borrowing=0.0, impact=0.0, financing=0.0)
        return self._curve_of(free)

    def _curve_of(self, equity: timing.Floats) -> Curve:
        return Curve(equity.copy(), self.weights.index, self.terms.risk_free)

    @property
    def costs(self) -> pd.DataFrame:
        """Time x kind.

        ``interest`` is the risk-free rate on the cash balance, and is negative where cash earned
        it.
        """
        by_bar = self._run(costs_by_bar=True).costs
        return pd.DataFrame(by_bar, self.weights.index, layout.COST_KINDS, copy=False)

    @property
    def costs_by_kind(self) -> pd.Series:
        """``costs`` summed over time."""
        return pd.Series(self._entries.costs[0], layout.COST_KINDS)

    @property
    def total_cost(self) -> float:
        """Everything paid, the risk-free interest aside."""
        return float(self.costs_by_kind.drop("interest").sum())

    @cached_property
    def _positions_and_pnl(self) -> list[pd.DataFrame]:
        return [self._panel(values) for values in self._run(panels=True).panels]

    @property
    def positions(self) -> pd.DataFrame:
        """Time x ticker: the shares held."""
        return self._positions_and_pnl[0]

    @property
    def pnl(self) -> pd.DataFrame:
        """Time x ticker: each bar's gain before costs."""
        return self._positions_and_pnl[1]

    @property
    def turnover(self) -> pd.Series:
        """The value bought and sold on each bar, over the equity at the close before."""
        return self._series(self._turnover, "turnover")

    @property
    def _turnover(self) -> timing.Floats:
        totals = self._entries.totals
        before = np.concatenate(([self.cash], totals[:-1, layout.EQUITY]))
        turnover = np.zeros(len(before))
        return np.divide(totals[:, layout.TRADED], before, out=turnover, where=before > 0)

    @property
    def yearly_turnover(self) -> float:
        """``turnover`` summed over a year.

        :meta private:
        """
        years = (len(self.weights) - 1) / self.curve.bars_per_year
        return float(self._turnover.sum() / years)

    @cached_property
    def performance(self) -> Performance:
        """The figures of ``equity``.

        :meta private:
        """
        return measured(self.curve)

    @property
    def exposure(self) -> pd.DataFrame:
        """``long``, ``short`` (positive), ``gross`` and ``net``, as shares of equity."""
        equity = self.equity.where(self.equity > 0)
        long = self._entries.totals[:, layout.LONG] / equity
        short = self._entries.totals[:, layout.SHORT] / equity
        table = {"long": long, "short": short, "gross": long + short, "net": long - short}
        return pd.DataFrame(table).fillna(0)

    @property
    def margin(self) -> pd.DataFrame:
        """The ``notional`` value of futures and pairs, and the ``margin`` that they need.

        Both are shares of equity. The margin is NaN while a ticker is held whose own is not known.
        """
        held = self.positions.abs().loc[:, self.prices.margined]
        held = held.where(held > 0)
        notional = held * valuation.unit_values(self.prices).reindex_like(held)
        margin = (held * valuation.margin_per_unit(self.prices).reindex_like(held)).mask(
            held.isna(), 0.0
        )
        money = pd.DataFrame(
            {"notional": notional.sum(axis=1), "margin": margin.sum(axis=1, skipna=False)}
        )
        return money.div(self.equity.where(self.equity > 0), axis=0)

    @property
    def rolls(self) -> pd.DataFrame:
        """One row a roll: ``time``, ``ticker``, ``from_contract``, ``to_contract``, the number of
        ``contracts``, the ``gap`` between their prices, and the ``cost`` of both trades.
        """
        return valuation.rolls_table(self.trades, self.prices)

    @property
    def currency_pnl(self) -> pd.DataFrame:
        """Time x ticker: the part of ``pnl`` that exchange rates made. The rest is the asset's."""
        gains = valuation.currency_pnl(self._market, self.positions.to_numpy(), self._log())
        return self._panel(gains)

    @property
    def _last_row(self) -> int:
        """The last row on which the account was open."""
        return int(self._entries.counts[layout.ROWS]) - 1

    @cached_property
    def trades(self) -> pd.DataFrame:
        """One row a fill: ``time``, ``ticker``, ``shares`` (negative if sold), ``price``, ``cost``,
        the ``position`` in shares after it, its ``reason``, a ``write_off`` flag, the order's
        shares left ``unfilled``, and its ``value`` in the account's money, negative if sold.

        For a future, shares are contracts, the price is the contract's own, and a roll is two
        fills.
        """
        log = self._log()
        table = {
            "time": self.weights.index[log["row"]],
            "ticker": self.weights.columns[log["ticker"]],
            **{name: log[name].copy() for name in ("shares", "price", "cost", "position")},
            "write_off": log["reason"] == layout.WRITE_OFF,
            "reason": pd.Index(layout.REASONS)[log["reason"]],
            "unfilled": log["unfilled"].copy(),
            "value": log["shares"] * log["unit_value"],
        }
        return pd.DataFrame(table, copy=False)

    @cached_property
    def round_trips(self) -> pd.DataFrame:
        """One row a position, from flat to flat or to the other side: ``ticker``, ``side``,
        ``entry_time``, ``exit_time`` (NaT while open), ``bars``, ``cost`` of its trades, ``pnl``
        after that cost, ``return`` on the largest value that it had after a trade, ``exit_reason``,
        and the ``largest_gain`` and ``largest_loss`` of the price from the entry's while it was
        open.
        """
        return self.list_round_trips()

    def round_trips_by(self, scope: baskets.Scope) -> pd.DataFrame:
        """Round trips of positions taken together, such as the two legs of a pair.

        Parameters
        ----------
        scope
            ``"book"`` or ``"group"``. With ``"position"``, they are ``round_trips``.

        Returns
        -------
        One row for each run of positions that overlap in time: ``basket``, the number of ``legs``,
        ``entry_time``, ``exit_time``, ``bars``, ``cost``, ``pnl``, ``return`` on the largest gross
        value, and the ``exit_reason`` of the last leg.
        """
        legs, sizes = self._trips_and_sizes()
        if scope == "position":
            return legs
        last_time = self.weights.index[self._last_row]
        return baskets.joined_trips(legs, sizes, self.prices, scope, last_time)

    def list_round_trips(self) -> pd.DataFrame:
        """``round_trips``, made afresh and not kept.

        :meta private:
        """
        return self._trips_and_sizes()[0]

    def _trips_and_sizes(self) -> tuple[pd.DataFrame, timing.Floats]:
        times = self.weights.index[: self._last_row + 1]
        bars = (
            frame.loc[times[0] : times[-1]]
            for frame in (self.prices.high, self.prices.low, self.prices.close)
        )
        log = valuation.at_adjusted_prices(self._log(), self._market, len(self.weights))
        ends = self._entries.positions
        last_worth = np.where(ends["margined"], ends["accrued"], ends["mark"] * ends["point_value"])
        return trips.round_trips(log, *bars, last_worth=last_worth, ruined_at=self.ruined_at)

    @property
    def trip_summary(self) -> pd.Series:
        """Of the closed round trips: their number, ``win_rate``, ``payoff`` (the mean win over the
        mean loss), ``profit_factor``, and the means of ``return``, ``bars``, ``largest_gain`` and
        ``largest_loss``.
        """
        return trips.summary(self.list_round_trips())

    @property
    def execution(self) -> pd.Series:
        """How the orders fared: the ``cost_bps`` of commission and spread on the value traded, the
        mean share of equity left ``unfilled``, and counts of ``fills``, orders ``cut`` by the cap
        on volume, orders that met a ``locked`` bar, limits that ``expired``, ``exits``,
        ``ambiguous`` bars, and ``write_offs`` at an assumed price.
        """
        return execution.summary(self._entries)

    @property
    def standing(self) -> pd.DataFrame:
        """By ticker, after the last close: what is held, and what the next bar's orders must
        honour.

        ``shares`` held; ``weight``, the newest target, or 0 while an exit keeps the ticker flat;
        the ``order``, in shares, that waits for a fill; the reason for an ``exit`` that is due; the
        ``entry_price``, ``stop``, ``take_profit`` and ``bars_left`` of an open position; the
        ``limit`` of a waiting entry, and its ``stop_distance`` and ``profit_distance`` as fractions
        of its fill; and ``most_shares``, which the cap on volume allows. What does not apply is
        NaN.
        """
        table = execution.standing(self._market, self._terms, self._entries)
        return table.set_axis(self.weights.columns)

    def capacity(self, sizes: Iterable[float] | None = None) -> pd.DataFrame:
        """Net return against the size of the account, which the cap on volume and market impact
        make matter.

        Parameters
        ----------
        sizes
            Amounts of starting cash. By default, from a tenth of this book's to a thousand times
            it.

        Returns
        -------
        By ``cash``: ``total_return``, ``cagr`` and ``sharpe`` of the same weights, with the mean
        ``gross_exposure`` and the mean share of equity in orders left ``unfilled``.

        Examples
        --------
        >>> import quantbag as qb
        >>> prices = qb.sample_prices()
        >>> book = qb.simulate(prices, prices.close * 0 + 1)
        >>> book.capacity([1e6, 1e14])["unfilled"].gt(0).tolist()
        [False, True]
        """
        if sizes is None:
            sizes = [self.cash * multiple for multiple in ACCOUNT_MULTIPLES]
        rows = {}
        for cash in sizes:
            book = self if cash == self.cash else replace(self, cash=execution.checked_cash(cash))
            figures = book.performance
            rows[book.cash] = {
                "total_return": figures.total_return,
                "cagr": figures.cagr,
                "sharpe": figures.sharpe,
                "gross_exposure": book.exposure["gross"].mean(),
                "unfilled": book.execution["unfilled"],
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cash")

    @cached_property
    def break_even_bps(self) -> float:
        """The one-way cost, in place of commission and spread, at which the weights earn just what
        cash would.

        Other costs stay as set. It is 0 if they trail cash even when trading is free, and NaN if
        they never trade.
        """
        if not self._entries.counts[layout.FILLS]:
            return float("nan")
        all_cash = self.cash * np.prod(1 + self.curve.earned)

        def lead(cost: float) -> float:
            """Return the log of final equity over that of an account left in cash.

            It is nearly straight in the cost, so few passes are needed.
            """
            final = self._equity_under(trading=0.0, flat=float(cost))[-1]
            return float(np.log(final / all_cash)) if final > 0 else -np.inf

        free_lead = lead(0.0)
        if free_lead <= 0:
            return 0.0
        guess = free_lead / float(self._turnover.sum())
        return falling_root(lead, free_lead, guess) / BASIS_POINT

    @property
    def ruined_at(self) -> pd.Timestamp | None:
        """The first close at which equity was gone. Nothing is traded afterwards."""
        if self.shortfall or self.equity.iloc[-1] == 0:
            return self.weights.index[self._last_row]
        return None

    @property
    def shortfall(self) -> float:
        """The debt left at ruin, which ``equity`` does not show; otherwise 0."""
        return self._entries.shortfall

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the figures should know."""
        estimated = self.terms.spread_bps is None
        notes = list(execution.notes(self._terms, self._entries, spread_is_estimated=estimated))
        if isinstance(self.terms.risk_free, Rates):
            notes.append(self.terms.risk_free.note(self.weights.index))
        if self.prices.margined.any():
            notes += valuation.margin_notes(self.margin, self.prices)
        if self.ruined_at is not None:
            notes.append(
                f"Ruined on {self.prices.stamp(self.ruined_at)}, owing {self.shortfall:,.2f}. "
                "Equity is 0 from then on."
            )
        return tuple(notes)
