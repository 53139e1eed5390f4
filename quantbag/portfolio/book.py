"""``simulate``, and the ``Book`` that it returns."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.portfolio import ledger
from quantbag.portfolio.costs import BASIS_POINT, Costs, accrual, illiquidity, years_between
from quantbag.portfolio.frames import aligned
from quantbag.portfolio.trips import round_trips
from quantbag.settings import unknown


def simulate(
    prices: Prices,
    weights: pd.DataFrame | pd.Series,
    *,
    costs: Costs = Costs(),  # noqa: B008 (frozen)
    cash: float = 100_000,
    fill: timing.Fill = "next_open",
) -> "Book":
    """Trade target weights, and keep the accounts from their first row to the last bar.

    ``weights`` is time x ticker: the share of equity wanted in each ticker, decided at that bar's close, negative for a
    short. NaN or a missing row means hold.
    """
    if fill not in get_args(timing.Fill):
        raise StudyError(unknown("fill", fill, get_args(timing.Fill)))
    if not (isinstance(cash, Real) and 0 < cash < np.inf):
        raise StudyError(f"cash = {cash!r}: it should be a positive number, such as 100_000.")
    if not isinstance(costs, Costs):
        raise StudyError(f"costs = {costs!r}: it should be a Costs, such as Costs(trade_bps=5).")
    weights = aligned(prices, weights, "weights")
    prices = prices.map(lambda frame: frame.copy(deep=False))  # A later edit by the caller then copies first.
    book = Book(prices, weights, costs, float(cash), fill, _market(prices, costs, fill))
    if not np.isfinite(book.shortfall):
        raise _unvalued(book)
    return book


def _unvalued(book: "Book") -> StudyError:
    """Why the ledger stopped at a trade whose cost is not a number."""
    trade = book.trades.loc[book.trades["cost"].fillna(np.inf).idxmax()]
    cause = (
        "market impact needs a volume and a price move by then. Start later, use prices with volume, or set impact = 0"
        if book.terms.impact and np.isfinite(trade["shares"])
        else "its size overflows. Give weights as fractions of equity, such as 0.25"
    )
    return StudyError(f"The trade in {trade['ticker']} on {book.prices.stamp(trade['time'])} has no value: {cause}.")


def _by_ticker(panel: NDArray[Any]) -> NDArray[Any]:
    """A time x ticker array in the one form for which the ledger is compiled."""
    view = np.ascontiguousarray(panel.T).view()
    view.flags.writeable = False
    return view


def _market(prices: Prices, costs: Costs, fill: timing.Fill) -> ledger.Market:
    close = prices.close.to_numpy(dtype=float)
    at_open = fill == "next_open"
    missing = np.isnan(close)
    written_off = np.zeros_like(missing)
    gappy = missing.any(axis=0)
    written_off[:, gappy] = timing.written_off(prices.index, ~missing[:, gappy])
    together, unseen = map(np.array, zip(*prices.closing_groups(), strict=True))
    return ledger.Market(
        close=_by_ticker(close),
        open=_by_ticker(prices.open.to_numpy(dtype=float) if at_open else close),
        at_close=_by_ticker(prices.unusable_opens() if at_open else np.zeros_like(missing)),
        written_off=_by_ticker(written_off),
        illiquidity=_by_ticker(illiquidity(prices) if costs.impact else np.empty((0, 0))),
        years=years_between(prices.index),
        accrual=accrual(prices.index, costs.risk_free),
        group=together.argmax(axis=0),
        unseen=unseen,
        same_close=fill == "same_close",
    )


@dataclass(frozen=True, eq=False, repr=False)
class Book:
    """The accounts of one simulation, in money unless said otherwise, at each close from the first row of the weights.

    Each bar's change of ``equity`` is ``pnl`` summed over tickers less ``costs`` summed over kinds, and on the bar of
    ruin, plus ``shortfall``. Tables are worked out when first asked for. Shares and prices are adjusted ones.
    """

    prices: Prices
    weights: pd.DataFrame
    terms: Costs
    cash: float
    fill: timing.Fill
    _market: ledger.Market = field(repr=False)

    def __repr__(self) -> str:
        return f"Book({len(self.equity):,} bars: {self.cash:,.2f} to {self.equity.iloc[-1]:,.2f})"

    @cached_property
    def _rates(self) -> ledger.Rates:
        terms = self.terms
        return ledger.Rates(
            commission=terms.trade_bps * BASIS_POINT,
            spread=terms.spread_bps / 2 * BASIS_POINT,
            impact=float(terms.impact),
            borrow=terms.borrow_bps * BASIS_POINT,
            financing=terms.financing_bps * BASIS_POINT,
        )

    def _run(self, rates: ledger.Rates, *, detailed: bool = False) -> ledger.Entries:
        return ledger.run(self._market, _by_ticker(self.weights.to_numpy()), rates, self.cash, detailed=detailed)

    @cached_property
    def _entries(self) -> ledger.Entries:
        """With the costs summed over time, as a study keeps many books and seldom needs more."""
        entries = self._run(self._rates)
        return entries._replace(costs=entries.costs.sum(axis=0))

    def _detail(self) -> timing.Floats:
        """Four panels, too large to keep and quick to make again."""
        return self._run(self._rates, detailed=True).detail

    def _series(self, values: timing.Floats, name: str) -> pd.Series:
        return pd.Series(values, index=self.weights.index, name=name)

    def _panel(self, values: timing.Floats) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.weights.index, columns=self.weights.columns)

    @cached_property
    def equity(self) -> pd.Series:
        """Net of all costs. The first value is the starting cash; from ruin on it is 0."""
        return self._series(self._entries.totals[:, ledger.EQUITY], "equity")

    @cached_property
    def gross_equity(self) -> pd.Series:
        """The same weights with no costs. Cash still earns, and debt pays, the risk-free rate."""
        return self._series(self._run(ledger.Rates(0.0, 0.0, 0.0, 0.0, 0.0)).totals[:, ledger.EQUITY], "gross_equity")

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Time x kind. ``interest`` is the risk-free rate on the cash balance, and is negative where cash earned it."""
        return pd.DataFrame(self._run(self._rates).costs, self.weights.index, ledger.COST_KINDS, copy=False)

    @property
    def costs_by_kind(self) -> pd.Series:
        """``costs`` summed over time."""
        return pd.Series(self._entries.costs, ledger.COST_KINDS)

    @property
    def total_cost(self) -> float:
        """Everything paid, the risk-free interest aside."""
        return float(self.costs_by_kind.drop("interest").sum())

    @cached_property
    def positions(self) -> pd.DataFrame:
        """Time x ticker: the shares held."""
        return self._panel(self._detail()[ledger.SHARES])

    @cached_property
    def pnl(self) -> pd.DataFrame:
        """Time x ticker: each bar's gain before costs."""
        return self._panel(self._detail()[ledger.PNL])

    @property
    def turnover(self) -> pd.Series:
        """The value bought and sold on each bar, over the equity at the close before."""
        before = self.equity.shift(fill_value=self.cash)
        return (self._entries.totals[:, ledger.TRADED] / before.where(before > 0)).fillna(0).rename("turnover")

    @property
    def exposure(self) -> pd.DataFrame:
        """``long``, ``short`` (positive), ``gross`` and ``net``, as shares of equity."""
        equity = self.equity.where(self.equity > 0)
        long, short = (self._entries.totals[:, side] / equity for side in (ledger.LONG, ledger.SHORT))
        return pd.DataFrame({"long": long, "short": short, "gross": long + short, "net": long - short}).fillna(0)

    @property
    def _last_row(self) -> int:
        """The last row on which the account was open."""
        return int(self._entries.counts[ledger.ROWS]) - 1

    @cached_property
    def trades(self) -> pd.DataFrame:
        """One row a fill: ``time``, ``ticker``, ``shares`` (negative if sold), ``price``, ``cost``, the ``position``
        in shares after it, and ``write_off``, true where a ticker that had stopped trading was closed."""
        detail = self._detail()[:, : self._last_row + 1]
        traded = np.diff(detail[ledger.SHARES], axis=0, prepend=0)
        filled = traded != 0
        rows, columns = np.nonzero(filled)
        table = {
            "time": self.weights.index[rows],
            "ticker": self.weights.columns[columns],
            "shares": traded[filled],
            "price": detail[ledger.FILL_PRICE][filled],
            "cost": detail[ledger.FILL_COST][filled],
            "position": detail[ledger.SHARES][filled],
            "write_off": self._market.written_off[columns, rows + len(self.prices) - len(self.weights)],
        }
        return pd.DataFrame(table, copy=False)

    @cached_property
    def round_trips(self) -> pd.DataFrame:
        """One row a position, from flat to flat or to the other side: ``ticker``, ``side``, ``entry_time``,
        ``exit_time`` (NaT while open), ``bars``, ``cost`` of its trades, ``pnl`` after that cost, and ``return`` on
        the largest value that it had after a trade."""
        end = self.weights.index[self._last_row]
        return round_trips(self.trades, self.prices.close.loc[:end], self.ruined_at)

    @cached_property
    def break_even_bps(self) -> float:
        """The one-way cost, in place of commission and spread, at which the weights earn just what cash would.

        Other costs stay as set. It is 0 if they trail cash even when trading is free, and NaN if they never trade.
        """
        from scipy.optimize import brentq

        if not self._entries.counts[ledger.FILLS]:
            return float("nan")
        all_cash = self.cash * np.prod(1 + accrual(self.weights.index, self.terms.risk_free))

        @cache
        def lead(cost: float) -> float:
            """The log of final equity over all cash. It is nearly straight in the cost, so few passes are needed."""
            final = self._run(self._rates._replace(commission=cost, spread=0.0)).totals[-1, ledger.EQUITY]
            return float(np.log(max(final / all_cash, 1e-300)))

        if lead(0.0) <= 0:
            return 0.0
        low, high = 0.0, 1.25 * lead(0.0) / float(self.turnover.sum())
        while lead(high) > 0:
            low, high = high, 2 * high
        return float(brentq(lead, low, high, xtol=1e-12, rtol=1e-7)) / BASIS_POINT

    @property
    def ruined_at(self) -> pd.Timestamp | None:
        """The first close at which equity was gone. Nothing is traded afterwards."""
        return self.weights.index[self._last_row] if self.shortfall or self.equity.iloc[-1] == 0 else None

    @property
    def shortfall(self) -> float:
        """The debt left at ruin, which ``equity`` does not show; otherwise 0."""
        return self._entries.shortfall

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the figures should know."""
        _, fills, at_close, write_offs, ignored = self._entries.counts
        notes = []
        if self.fill == "same_close":
            notes.append("Orders filled at the close that decided them (same_close). That is not tradable.")
        if at_close:
            notes.append(
                f"{at_close:,} of {fills:,} fills ({at_close / fills:.0%}) were at the bar's close, "
                "because its open was absent, zero or copied."
            )
        if write_offs:
            notes.append(
                f"Positions closed at their last price after {timing.WRITE_OFF.days} days with no bar: {write_offs:,}. "
                "A real delisting may have paid less."
            )
        if ignored:
            notes.append(f"Weights left in cash, as their ticker had not listed or was written off: {ignored:,}.")
        if self.ruined_at is not None:
            notes.append(
                f"Ruined on {self.prices.stamp(self.ruined_at)}, owing {self.shortfall:,.2f}. Equity is 0 from then on."
            )
        return tuple(notes)
