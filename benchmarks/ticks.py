"""Exits and limit entries filled from bars, against the ticks that made the bars.

    python benchmarks/ticks.py [--quick]

Prices are martingales that move 3% a bar. Each figure is the gain of the ledger's mean trade less
that of the same orders followed tick by tick, in basis points. A stop there fills at the tick that
sets it off, and a limit order at its limit, once a tick has passed it.
"""

import argparse

import numba
import numpy as np
import pandas as pd

import quantbag as qb

VOLATILITY = 0.03
HOLD = 5
"""A trade is decided every ``HOLD`` + 1 bars, and ends within ``HOLD``."""
ORDERS = {
    "stop 1%": {"stop_loss": 0.01},
    "stop 5%": {"stop_loss": 0.05},
    "target 2%": {"take_profit": 0.02},
    "trailing 2%": {"trailing_stop": 0.02},
    "trailing 5%": {"trailing_stop": 0.05},
    "stop 1%, target 3%": {"stop_loss": 0.01, "take_profit": 0.03},
    "stop 3%, target 1%": {"stop_loss": 0.03, "take_profit": 0.01},
    "trailing 4%, target 4%": {"trailing_stop": 0.04, "take_profit": 0.04},
    "limit 1%": {"limit": 0.01},
    "limit 1%, target 2%": {"limit": 0.01, "take_profit": 0.02},
    "limit 1%, stop 2%, target 2%": {"limit": 0.01, "stop_loss": 0.02, "take_profit": 0.02},
}


def tick_paths(n_bars, n_tickers, n_ticks, seed, *, wild=False):
    """Ticker x bar x tick. ``wild`` ticks have fat tails, and a volatility that drifts."""
    rng = np.random.default_rng(seed)
    shape = n_tickers, n_bars, n_ticks
    steps = rng.standard_t(4, shape) / np.sqrt(2) if wild else rng.standard_normal(shape)
    if wild:
        level = pd.DataFrame(rng.normal(size=(n_bars, n_tickers))).ewm(alpha=0.03).mean()
        steps *= np.exp(2.5 * level.clip(-0.3, 0.3).to_numpy().T)[:, :, None]
    growth = 1 + steps.reshape(n_tickers, -1) * VOLATILITY / np.sqrt(n_ticks)
    return 100 * np.cumprod(np.maximum(growth, 0.5), axis=1).reshape(shape)


def bars_of(paths):
    index = pd.bdate_range("2000-01-03", periods=paths.shape[1])
    bars = {}
    for number, ticks in enumerate(paths):
        fields = {"open": ticks[:, 0], "high": ticks.max(1), "low": ticks.min(1)}
        bars[f"T{number}"] = pd.DataFrame(fields | {"close": ticks[:, -1]}, index)
    return qb.Prices.from_bars(bars)


@numba.njit
def _follow(ticks, n_ticks, last_close, side, limit, stop_loss, trailing_stop, take_profit):
    """One trade's return, or NaN if its limit expired. ``ticks`` end with the open of its exit."""
    first = 0
    entry = ticks[0]
    if limit < np.inf:
        level = last_close * (1 - side * limit)
        while side * (ticks[first] - level) >= 0:
            first += 1
            if first == n_ticks:
                return np.nan
        entry = level if first else entry
    peak = entry
    target = entry * (1 + side * take_profit)
    for place in range(first, len(ticks)):
        price = ticks[place]
        peak = price if side * (price - peak) > 0 else peak
        if side * (price / entry - 1) <= -stop_loss or side * (price / peak - 1) <= -trailing_stop:
            break
        if side * (price - target) > 0:
            price = target if place % n_ticks else price
            break
    return side * (price / entry - 1)


def by_ticks(paths, decisions, side, order):
    """Each trade's return, by ticker and decision."""
    names = "limit", "stop_loss", "trailing_stop", "take_profit"
    levels = [order.get(name, np.inf) for name in names]
    n_ticks = paths.shape[2]
    returns = np.empty((len(paths), len(decisions)))
    for ticker, path in enumerate(paths):
        flat = path.ravel()
        for place, row in enumerate(decisions):
            ticks = flat[(row + 1) * n_ticks : (row + 1 + HOLD) * n_ticks + 1]
            returns[ticker, place] = _follow(ticks, n_ticks, path[row, -1], side, *levels)
    return returns[~np.isnan(returns)]


def by_bars(prices, decisions, side, order, intrabar):
    weights = np.full(prices.close.shape, np.nan)
    weights[decisions] = side * 1e-3 / len(prices.tickers)
    weights[decisions + HOLD] = 0
    levels = {name: distance for name, distance in order.items() if name != "limit"}
    book = qb.simulate(
        prices,
        pd.DataFrame(weights, prices.index, prices.tickers),
        costs=qb.Costs(trade_bps=0, spread_bps=0, borrow_bps=0),
        exits=qb.Exits(**levels, intrabar=intrabar),
        limit_bps=order["limit"] * 1e4 if "limit" in order else None,
    )
    trips = book.round_trips
    return trips.iloc[np.lexsort((trips["entry_time"], trips["ticker"].str[1:].astype(int)))]


def gaps(paths, prices, side, order, intrabar="unbiased"):
    """Each trade's return from bars less that from ticks, in basis points."""
    decisions = np.arange(0, paths.shape[1] - HOLD - 1, HOLD + 1)
    ours = by_bars(prices, decisions, side, order, intrabar)["return"].to_numpy()
    return 1e4 * (ours - by_ticks(paths, decisions, side, order))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--batches", type=int, default=6, help="of 10,000 trades each")
    options = parser.parse_args()
    n_batches = 1 if options.quick else options.batches
    n_tickers = 4 if options.quick else 40
    markets = {"20": (20, False), "78": (78, False), "390": (390, False), "78 wild": (78, True)}
    rows = []
    for market, (n_ticks, wild) in markets.items():
        for seed in range(n_batches):
            paths = tick_paths(1501, n_tickers, n_ticks, seed, wild=wild)
            prices = bars_of(paths)
            for name, order in ORDERS.items():
                for side, label in ((1, "long"), (-1, "short")):
                    gap = gaps(paths, prices, side, order)
                    rows.append((name, market, label, gap.mean(), gap.var() / len(gap)))
                if market == "78":
                    gap = gaps(paths, prices, 1, order, "simple")
                    rows.append((name, "78 simple", "long", gap.mean(), 0.0))
    table = pd.DataFrame(rows, columns=["order", "ticks", "side", "gap", "variance"])
    means = table.pivot_table("gap", "order", ["ticks", "side"], sort=False)
    worst_variance = table.groupby("order")["variance"].max()
    means["error", ""] = np.sqrt(worst_variance / n_batches)
    print(means.round(1).to_string())


if __name__ == "__main__":
    main()
