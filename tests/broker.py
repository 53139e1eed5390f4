"""A broker that keeps its own books in plain loops, and an account that follows a study there."""

from collections import Counter

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag import clock
from tests.scheduled import NEW_YORK, daily_bars, in_new_york

CAPITAL = 250_000
BAND = 0.05
MONTHLY = qb.Study(
    models={"rotation": {"kind": "reversal", "window": 20}},
    positions={"rule": "top_k", "n_long": 2, "n_short": 1, "rebalance_every": "month"},
    cash=CAPITAL,
)
FIRST_NIGHT = 54
"""23 March 2015."""
LEVELS = ["open", "high", "low", "close"]


class Market:
    """Five shares as they are quoted. Each splits on one bar, and pays a dividend on another."""

    def __init__(self, n_bars, split_row, dividend_row):
        self.adjusted = {f"T{seed}": daily_bars(n_bars, seed) for seed in range(5)}
        self.days = self.adjusted["T0"].index
        self.split_row = split_row
        self.dividend_row = dividend_row
        self.splits = dict(zip(self.adjusted, [2, 4, 1.5, 0.1, 3], strict=True))
        self.quoted = {}
        self.dividends = {}
        for ticker, bars in self.adjusted.items():
            factor = np.ones(n_bars)
            factor[split_row:] /= self.splits[ticker]
            self.dividends[ticker] = 0.01 * (bars["close"] * factor).iloc[dividend_row - 1]
            factor[dividend_row:] *= 0.99
            self.quoted[ticker] = bars[LEVELS].mul(factor, axis=0)

    def prices(self, row, restated):
        """A vendor may divide the closes before a split by it, once it has happened."""
        bars = {}
        for ticker, adjusted in self.adjusted.items():
            closes = self.quoted[ticker]["close"].copy()
            if restated and row >= self.split_row:
                closes.iloc[: self.split_row] /= self.splits[ticker]
            bars[ticker] = adjusted.assign(quoted_close=closes)[: row + 1]
        return in_new_york(**bars)


class Broker:
    def __init__(self, market, seed):
        self.market = market
        self.rng = np.random.default_rng(seed)
        self.cash = CAPITAL
        self.shares = Counter()
        self.fills = []
        self.slippage = 0.0
        self.fees = 0.0
        self.short_orders = 0

    def trade(self, row, orders):
        """Open the day, and fill last night's orders: one in three only in part."""
        market = self.market
        for ticker in market.quoted:
            if row == market.dividend_row:
                self.cash += self.shares[ticker] * market.dividends[ticker]
            if row == market.split_row:
                self.shares[ticker] *= market.splits[ticker]
        for order in orders:
            assert order.date == str(market.days[row].date())
            quantity = order.quantity * (
                market.splits[order.ticker] if row == market.split_row else 1
            )
            if self.rng.random() < 1 / 3:
                quantity = int(quantity * self.rng.uniform(0, 0.9))
                self.short_orders += 1
            if not quantity:
                continue
            sign = 1 if order.side == "buy" else -1
            opening = market.quoted[order.ticker]["open"].iloc[row]
            price = round(opening * (1 + sign * self.rng.normal(0.001, 0.0005)), 4)
            self.cash -= sign * quantity * price + 1
            self.shares[order.ticker] += sign * quantity
            self.slippage += sign * quantity * (price - opening)
            self.fees += 1
            self.fills.append((market.days[row], order.ticker, order.side, quantity, price, 1))

    def close(self, ticker, row):
        return self.market.quoted[ticker]["close"].iloc[row]

    def value(self, row):
        return self.cash + sum(n * self.close(ticker, row) for ticker, n in self.shares.items())

    def export(self):
        columns = ["Date", "Symbol", "Side", "Quantity", "Price", "Commission"]
        return pd.DataFrame(self.fills, columns=columns)


def follow_account(patch, root, n_nights, *, restated=False, seed=0):
    """Start in mid-month, and miss every other rebalancing and one night in six.

    Each night the account must be the broker's to the cent, the gap must add up, and the orders
    must bring each holding within the band of the model's book. Gives the last step and what was
    seen.
    """
    last = FIRST_NIGHT + n_nights - 1
    market = Market(last + 2, FIRST_NIGHT + n_nights // 4, FIRST_NIGHT + n_nights // 3)
    broker = Broker(market, seed)
    orders = []
    seen = Counter()
    for row in range(FIRST_NIGHT, last + 1):
        day = market.days[row]
        broker.trade(row, orders)
        orders = []
        misses_rebalancing = day.month != market.days[row - 1].month and day.month % 2 == 0
        if row != last and (misses_rebalancing or (row - FIRST_NIGHT) % 6 == 5):
            seen["missed nights"] += 1
            continue
        evening = (day + pd.Timedelta(hours=18)).tz_localize(NEW_YORK).tz_convert("UTC")
        patch.setattr(clock, "now", lambda evening=evening: evening)
        step = MONTHLY.update(market.prices(row, restated), fills=broker.export(), workspace=root)
        orders = list(step.orders().sheet.itertuples())
        seen["nights with orders"] += bool(orders)

        account = step.account
        value = broker.value(row)
        paper = CAPITAL * (1 + step.forward.standing["forward"].item())
        errors = [
            account.values["account"].iloc[-1] - value,
            account.gap.sum() - (value - paper),
            account.gap["slippage"] + broker.slippage,
            account.gap["fees"] + broker.fees,
        ]
        seen["largest error"] = max(seen["largest error"], *map(abs, errors))
        assert seen["largest error"] < 0.005, (day, errors)

        book = step.result.books["rotation"]
        weights = book.positions.iloc[-1] * book.prices.close.iloc[-1] / book.equity.iloc[-1]
        weights = book.weights.iloc[-1].fillna(weights)
        ordered = {
            order.ticker: order.quantity * (1 if order.side == "buy" else -1) for order in orders
        }
        for ticker, weight in weights.items():
            shares = broker.shares[ticker] + ordered.get(ticker, 0)
            distance = abs(shares * broker.close(ticker, row) / value - weight)
            # The paper record paid costs of its own to catch up, and so is a hair off the backtest.
            assert distance <= (BAND + 0.002) * abs(weight) + 1e-12, (day, ticker)
            seen["farthest"] = max(seen["farthest"], distance / (abs(weight) or 1))
    assert (step.forward.record, len(account.fills)) == (1, len(broker.fills))
    assert len(account.unfilled) == broker.short_orders
    seen["orders cut short"] = broker.short_orders
    return step, seen
