"""False edges: every probe on every null market, under default settings.

    python benchmarks/nulls.py [--quick] [--seeds N] [--markets NAME...] [--probes NAME...]

A probe is a strategy that might feed on an artefact. Each cell counts the seeds on which it is an
edge, and in brackets those on which it was significant and only a challenge stopped it.
"""

import argparse
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

import quantbag as qb

sys.path.append(str(Path(__file__).resolve().parents[1]))
from benchmarks.null_markets import MARKETS

MONTHLY = {"rule": "quantile", "rebalance_every": "month"}
ONE_BAR = {"max_bars": 1, "reenter_after": 0}
N_SIGNALS = 30
N_CHOSEN = 10
BY_RANK = {"rule": "rank", "rebalance_every": "quarter"}


def _run(market, model, workspace=None, **settings):
    study = qb.Study(models={"probe": model}, folds=0, jobs=1, **settings)
    return study.run(market.prices, workspace=workspace)


def _formula(function, positions, market, rng):
    return _run(market, qb.Formula(function), positions=positions)


def _fall(prices):
    return -prices.close.pct_change(2, fill_method=None)


def _rise(prices):
    return prices.close.pct_change(126, fill_method=None)


def _lag_behind_market(prices):
    returns = prices.close.pct_change(fill_method=None)
    return np.sign(returns.mean(axis=1))


def _low_price(prices):
    return -prices.quoted_close


def _high_price(prices):
    return prices.quoted_close


def _fallen(prices):
    return -prices.close / prices.close.cummax()


def _last_move(prices):
    return np.sign(prices.close.pct_change(fill_method=None))


def _large_move(side, prices):
    return side * _last_move(prices) * (prices.close.pct_change(fill_method=None).abs() > 0.049)


def _follow_the_first(prices):
    return _last_move(prices).iloc[:, 0]


def _youth(prices):
    return -prices.close.notna().cumsum()


def _volume(prices):
    return prices.volume.fillna(0)


def _fell_each_quarter(prices):
    """Short the bar on which the last four quarters fell."""
    returns = prices.close.pct_change(fill_method=None).fillna(0)
    same_days = sum(returns.shift(63 * quarters - 2, fill_value=0) for quarters in range(1, 5))
    return -1.0 * (same_days < -0.05)


def _hold(prices):
    return prices.close * 0 + 1


def fixed_weights(market, rng):
    favourites = market.favourites
    if favourites is None:
        close = market.prices.close
        favourites = (close.ffill().iloc[-1] / close.bfill().iloc[0]).to_numpy()
    else:
        favourites = favourites[[int(ticker[1:]) for ticker in market.prices.tickers]]
    weights = favourites / abs(favourites).sum()
    formula = qb.Formula(lambda prices: prices.close * 0 + weights)
    return _run(market, formula, positions={"rule": "weights", "rebalance_every": "month"})


def _fitted(model, market, rng):
    settings = {"min_train": 378, "refit_every": 504, "n_estimators": 20} | market.settings
    if market.settings:
        settings |= {"horizon": 21, "positions": MONTHLY}
    return _run(market, model, **settings)


def best_mixed(market, rng):
    """Try many signals of noise, then average the forecasts of those that did best."""
    close = market.prices.close
    signals = {}
    for number in range(N_SIGNALS):
        values = rng.normal(0, 1e-3, (len(close) // 63, close.shape[1])).repeat(63, axis=0)
        signals[f"noise{number}"] = pd.DataFrame(values, close.index, close.columns)
    models = {name: qb.Forecasts(values) for name, values in signals.items()}
    with tempfile.TemporaryDirectory() as folder:
        tried = qb.Study(models=models, positions=BY_RANK).run(market.prices, workspace=folder)
        best = tried.evidence.returns["alpha_t"].nlargest(N_CHOSEN).index
        mixed = qb.Forecasts(sum(signals[name] for name in best) / N_CHOSEN)
        return _run(market, mixed, folder, positions=BY_RANK)


PROBES = {
    "reversal": partial(_formula, _fall, {"rule": "quantile"}),
    "trend": partial(_formula, _rise, MONTHLY),
    "market": partial(_formula, _lag_behind_market, {}),
    "cheap": partial(_formula, _low_price, MONTHLY),
    "dear": partial(_formula, _high_price, MONTHLY),
    "fallen": partial(_formula, _fallen, MONTHLY),
    "fixed": fixed_weights,
    "stop": partial(_formula, _hold, {"exits": ONE_BAR | {"stop_loss": 0.01}}),
    "trailing": partial(_formula, _hold, {"exits": {"trailing_stop": 0.02, "reenter_after": 0}}),
    "target": partial(_formula, _hold, {"exits": ONE_BAR | {"take_profit": 0.04}}),
    "limit": partial(_formula, _hold, {"limit_bps": 400, "exits": ONE_BAR}),
    "linear": partial(_fitted, "linear"),
    "forest": partial(_fitted, "forest"),
    "mixed": best_mixed,
    "repeat": partial(_formula, _last_move, {}),
    "chase": partial(_formula, partial(_large_move, 1), {"rule": "positions"}),
    "fade": partial(_formula, partial(_large_move, -1), {"rule": "positions"}),
    "leader": partial(_formula, _follow_the_first, {}),
    "young": partial(_formula, _youth, MONTHLY),
    "busy": partial(_formula, _volume, MONTHLY),
    "quarterly": partial(_formula, _fell_each_quarter, {"rule": "positions"}),
    "scalp": partial(_formula, _hold, {"limit_bps": 100, "exits": ONE_BAR}),
}


def diagnoses(market_name, probes, seed):
    """Give each probe's diagnosis on one draw of a market."""
    rng = np.random.default_rng([seed, list(MARKETS).index(market_name)])
    market = MARKETS[market_name](rng)
    return {probe: PROBES[probe](market, rng).diagnosis["probe"] for probe in probes}


def _cell(counts):
    return f"{counts['edge']} ({counts['unproven']})" if counts["unproven"] else str(counts["edge"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument("--probes", nargs="+", choices=PROBES, default=list(PROBES))
    options = parser.parse_args()
    n_seeds = 1 if options.quick else options.seeds
    probes = ["cheap", "limit"] if options.quick else options.probes
    print(f"| market | {' | '.join(probes)} |\n|{'---|' * (len(probes) + 1)}")
    edges = []
    for market in options.markets:
        draws = [diagnoses(market, probes, seed) for seed in range(n_seeds)]
        cells = [Counter(draw[probe] for draw in draws) for probe in probes]
        edges += [counts["edge"] for counts in cells]
        print(f"| `{market}` | {' | '.join(map(_cell, cells))} |", flush=True)
    too_many = int(binom.isf(0.05, n_seeds, 0.05)) + 1
    print(
        f"\n{sum(edges)} edges in {len(edges) * n_seeds:,} runs. A cell is significantly over 5% "
        f"from {too_many} of {n_seeds}; {sum(n >= too_many for n in edges)} of {len(edges)} are."
    )


if __name__ == "__main__":
    main()
