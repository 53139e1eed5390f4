"""The ledger's rules as a plain loop.

It keeps cash, not equity, and tests exits by walking each path through a bar.
"""

import math
import statistics
from dataclasses import dataclass, field

import numpy as np


def sign(number):
    return int(number > 0) - int(number < 0)


@dataclass
class Holding:
    bars: list = field(default_factory=list)
    shares: float = 0.0
    order: float | None = None
    limit: float | None = None
    target: float = 0.0
    entry: float = 0.0
    peak: float = 0.0
    unit: float = 1.0
    since: int = 0
    barred: int = 0
    leaving: bool = False
    room: float = math.inf
    lock: int = 0
    rate: float = 0.0


class PlainLedger:
    """``locks`` is time x ticker: 1 on a locked rise, -1 on a locked fall.

    ``rates`` are one-way costs, likewise.
    """

    def __init__(self, prices, weights, *, rates, locks, cap, borrow, fill, exits, limit, cash):
        self.cash, self.cap, self.fill, self.exits, self.limit = cash, cap, fill, exits, limit
        self.equity, self.fills = [], 0
        self.dust = cash / 100_000
        bars = np.stack(
            [prices.open, prices.high, prices.low, prices.close, prices.volume], axis=2
        ).tolist()
        held = [Holding() for _ in prices.tickers]
        for t, row in enumerate(weights.reindex(prices.index).to_numpy().tolist()):
            if t:
                short = sum(-each.shares * each.bars[-1][3] for each in held if each.shares < 0)
                self.cash -= short * borrow * (prices.index[t] - prices.index[t - 1]).days / 365.25
            trading = [
                (each, bars[t][n], n)
                for n, each in enumerate(held)
                if not math.isnan(bars[t][n][3])
            ]
            for each, bar, n in trading:
                each.rate, each.lock, each.since = rates[t, n], locks[t, n], each.since + 1
                self.through(each, bar)
            equity = self.value(held)
            for each, weight in zip(held, row, strict=True):
                self.decide(each, weight, equity)
            if fill == "same_close":
                for each, bar, _ in trading:
                    self.fill_order(each, bar[3], bar[3], bar[3])
            self.equity.append(self.value(held))

    def value(self, held):
        return self.cash + sum(each.shares * each.bars[-1][3] for each in held if each.shares)

    def allowance(self, bars):
        return (
            self.cap * statistics.median(bar[4] for bar in bars[-21:])
            if self.cap and bars
            else 1e300
        )

    def trade(self, each, goal, price):
        size = goal - each.shares
        if abs(size) <= 1e-12 * abs(each.shares):
            return True
        room = 0 if each.lock == sign(size) else each.room
        done, before = abs(size) <= room, sign(each.shares)
        size = size if done else sign(size) * room
        each.room = room - abs(size)
        each.shares = goal if done else each.shares + size
        self.cash -= size * price + abs(size) * price * each.rate
        self.fills += size != 0
        if sign(each.shares) != before:
            each.entry, each.peak, each.since, each.leaving = price, price, 0, False
            if self.exits.units == "volatility":
                closes = np.array(
                    [bar[3] for bar in each.bars[-self.exits.volatility_window - 1 :]]
                )
                each.unit = math.sqrt(np.mean((closes[1:] / closes[:-1] - 1) ** 2))
        return done

    def fill_order(self, each, price, low, high):
        """True if a limit filled after ``price``, on the way to the low or the high."""
        order, limit, each.limit = each.order, each.limit, None
        if order is None:
            return False
        each.order = order if limit is None else 0.0
        if not self.trade(each, each.order, price):
            return False
        each.order = None
        if limit is None or not (low < limit if order > 0 else high > limit):
            return False
        paid = min(price, limit) if order > 0 else max(price, limit)
        self.trade(each, order, paid)
        return paid != price

    def walk(self, each, path):
        """The price at which a path of prices ends the position, or None; and its peak."""
        side, exits, peak = sign(each.shares), self.exits, each.peak
        for price in path:
            starts = ((each.entry, exits.stop_loss), (peak, exits.trailing_stop))
            stops = [start * (1 - side * away * each.unit) for start, away in starts if away]
            if stops and side * price <= side * (stop := max(stops) if side > 0 else min(stops)):
                return stop, peak
            profit = exits.take_profit and each.entry * (1 + side * exits.take_profit * each.unit)
            if profit and side * price > side * profit:
                return profit, peak
            peak = max(peak, price) if side > 0 else min(peak, price)
        return None, peak

    def leave(self, each, price=None):
        side = sign(each.shares)
        if not each.leaving and sign(each.target) == side:
            each.barred = side
        each.leaving = True
        if each.order is None or sign(each.order) != -side:
            each.order, each.limit = 0.0, None
        if price:
            self.trade(each, 0.0, price)

    def through(self, each, bar):
        open_, high, low, close, _ = bar
        each.room = self.allowance(each.bars)
        if each.shares:
            level, each.peak = self.walk(each, [open_])
            if level:
                self.leave(each, open_)
        entered_within = self.fill == "next_open" and self.fill_order(each, open_, low, high)
        if side := sign(each.shares):
            worst, best = (low, high)[::side]
            paths = [[worst, close] if entered_within else [worst, best, close]]
            if not entered_within and worst != open_ and best != close:
                paths.append([best, worst, close])
            level, each.peak = min(
                (self.walk(each, path) for path in paths), key=lambda end: side * (end[0] or close)
            )
            if level:
                each.peak = side * max(side * each.peak, side * paths[0][1])
                self.leave(each, level)
        if self.fill == "next_close":
            self.fill_order(each, close, close, close)
        each.bars.append(bar)
        due = (
            self.exits.max_bars and each.since + (self.fill != "same_close") >= self.exits.max_bars
        )
        if each.shares and due and not each.leaving:
            self.leave(each)

    def decide(self, each, weight, equity):
        fresh = not math.isnan(weight)
        each.target = weight if fresh else each.target
        if each.barred:
            rested = (
                not each.leaving
                and self.exits.reenter_after is not None
                and each.since >= self.exits.reenter_after
            )
            fresh = rested or sign(each.target) != each.barred
            each.barred = 0 if fresh else each.barred
        if fresh and each.bars:
            close, staying = each.bars[-1][3], sign(each.target) == sign(each.shares)
            each.order = 0.0 if each.leaving and staying else each.target * equity / close
            if abs(each.order - each.shares) < min(self.dust / close, abs(each.shares) / 1000):
                each.order = each.shares
            opens = self.limit is not None and each.order and not staying
            each.limit = close * (1 - sign(each.order) * self.limit) if opens else None
