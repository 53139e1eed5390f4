"""An account's shares and value at each close, worked out from its fills."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from quantbag.live.contracts import by_ticker, in_held_contracts
from quantbag.live.fills import on_calendar, restatements
from quantbag.live.quotes import Quotes, split_ratio
from quantbag.live.signals import Fill, OrderSheet
from quantbag.market import Prices
from quantbag.timing import Bools, Floats


class Statement:
    """An account that starts with the orders before its first fill.

    It has the value and the shares that the user stated then or soonest after, or else ``cash`` and
    no shares. Shares are counted in units, the shares of the first bar, which no split changes.

    Attributes
    ----------
    bought, units
        Time x ticker, with one more row for the fills since the last bar.
    unit_value, dividends, value
        In money, at each close.
    holdings, present_value
        What tonight's orders start from: the newest that the user stated, and the changes since.
        They allow for deposits and transfers, which ``value`` does not.
    outside
        The tickers of fills that are left out, since they have no prices.
    """

    def __init__(
        self, fills: Sequence[Fill], sheets: Sequence[OrderSheet], prices: Prices, cash: float
    ) -> None:
        self.prices = prices
        self.sheets = sheets
        fills = in_held_contracts(fills, prices)
        traded = {fill.ticker for fill in fills}
        quoted = {ticker for sheet in sheets for ticker in sheet.quotes}
        self.outside = sorted(traded - set(prices.tickers))
        self.quotes = Quotes.of(prices, sorted((traded | quoted) & set(prices.tickers)))
        inside = [fill for fill in fills if fill.ticker not in self.outside]
        self.fills = on_calendar(inside, sheets, self.quotes, prices)
        self.sheet_rows, factors = restatements(sheets, self.quotes, prices)
        self._sheet_units = split_ratio(factors) / self.quotes.shares[self.sheet_rows]
        self.unit_value = self.quotes.close * self.quotes.shares * self.quotes.point_value

        first_fill = int(self.fills["row"].to_numpy().min(initial=len(prices)))
        first = _first_sheet(sheets, self.sheet_rows < min(first_fill, len(prices) - 1))
        self.start = max(first_fill - 1, 0) if first is None else int(self.sheet_rows[first])
        n_until = 0 if first is None else first + 1
        nearest_first = [*reversed(range(n_until)), *range(n_until, len(sheets))]
        with_shares = [place for place in nearest_first if sheets[place].holdings is not None]
        with_capital = [place for place in nearest_first if sheets[place].capital is not None]

        self.bought = self._bought()
        self.units = self._units_from(with_shares[0] if with_shares else None)
        self.dividends = self._dividends()
        self.value = self._value_from(with_capital[0] if with_capital else None, cash)

        newest_units = self._units_from(max(with_shares, default=None))
        shares = (newest_units[-1] * self.quotes.shares[-1]).round(6)
        held = zip(self.quotes.tickers, shares.tolist(), strict=True)
        self.holdings = {ticker: number for ticker, number in held if number}
        newest_capital = max(with_capital, default=None)
        self.present_value = float(self._value_from(newest_capital, cash)[-1])

    def in_units(self, shares: dict[str, float], sheet: int) -> Floats:
        """Turn the shares of one of the order sheets into units."""
        totals = by_ticker(shares, self.prices)
        quoted = pd.Series(totals, dtype=float).reindex(self.quotes.tickers, fill_value=0.0)
        return np.asarray(quoted.to_numpy() * self._sheet_units[sheet])

    def _at_fills(self, array: Floats) -> Floats:
        rows = np.minimum(self.fills["row"].to_numpy(), len(array) - 1)
        return np.asarray(array[rows, self.fills["column"].to_numpy()])

    def _bought(self) -> Floats:
        bought = np.zeros((len(self.prices) + 1, len(self.quotes.tickers)))
        units = self.fills["shares"].to_numpy() / self._at_fills(self.quotes.shares)
        np.add.at(bought, (self.fills["row"].to_numpy(), self.fills["column"].to_numpy()), units)
        return bought

    def _units_from(self, sheet: int | None) -> Floats:
        """Add up the fills, so that they agree with the holdings that a sheet states."""
        units = self.bought.cumsum(axis=0)
        if sheet is None:
            return units
        stated = self.in_units(self.sheets[sheet].holdings or {}, sheet)
        return np.asarray(units + stated - units[self.sheet_rows[sheet]])

    def _dividends(self) -> Floats:
        quotes = self.quotes
        per_unit = quotes.dividend[1:] * quotes.shares[:-1] * quotes.point_value[1:]
        return np.append(0.0, (self.units[:-2] * per_unit).sum(axis=1))

    def _value_from(self, sheet: int | None, cash: float) -> Floats:
        """Keep the cash account, so that the value agrees with the capital that a sheet states."""
        points = self._at_fills(self.quotes.point_value)
        paid = self.fills["shares"] * self.fills["price"] * points + self.fills["fee"]
        flows = self.dividends - np.bincount(self.fills["row"], paid, len(self.prices) + 1)[:-1]
        value = flows.cumsum() + (self.units[:-1] * self.unit_value).sum(axis=1)
        if sheet is None:
            return np.asarray(value - value[self.start] + cash)
        return np.asarray(value - value[self.sheet_rows[sheet]] + self.sheets[sheet].capital)


def _first_sheet(sheets: Sequence[OrderSheet], is_before_fills: Bools) -> int | None:
    """Find the last sheet before any fill that states the account, or else the earliest."""
    places = np.flatnonzero(is_before_fills).tolist()
    stating = [place for place in places if sheets[place].capital or sheets[place].holdings]
    return max(stating, default=min(places, default=None))
