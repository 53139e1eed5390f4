"""How often the whole pipeline says "edge" on prices that have none, and on prices that have one.

python benchmarks/calibration.py [SERIES_A_CASE]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import binomtest
from sklearn.dummy import DummyRegressor

import quantbag as qb

DRIFT, VOLATILITY, BARS = 6e-4, 0.012, 3000
ROOT_YEAR = np.sqrt(365.25 * 5 / 7)
STUDY = {"n_estimators": 30, "refit_every": 252, "folds": 0, "jobs": 1}
SWEEP = {"lags": [1, 2, 3, 5, 10], "horizon": [1, 5, 20], "positions__rule": ["default", "long_only"]}


def garch_prices(seed, n_bars=BARS, n_tickers=1, planted=0.0):
    """GARCH(1,1) closes with Student-t shocks, correlated 0.5 across tickers, that drift 6 bp a bar.

    ``planted`` adds that many standard deviations times the sign of the return two bars before.
    """
    rng = np.random.default_rng(seed)
    shocks = (rng.standard_t(6, (n_bars, 1)) + rng.standard_t(6, (n_bars, n_tickers))) / np.sqrt(3)
    returns, variance = np.zeros_like(shocks), np.full(n_tickers, VOLATILITY**2)
    for t in range(n_bars):
        noise = np.sqrt(variance) * shocks[t]
        returns[t] = DRIFT + noise + planted * VOLATILITY * np.sign(returns[t - 2])
        variance = 0.02 * VOLATILITY**2 + 0.08 * noise**2 + 0.90 * variance
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), pd.bdate_range("2000-01-03", periods=n_bars))
    return qb.Prices.from_bars({f"S{i}": close.to_frame("close") for i, close in closes.items()})


def finds_edge(seed, series=None, sweep=None, **settings):
    prices, study = garch_prices(seed, **series or {}), qb.Study(**STUDY | settings)
    return study.sweep(prices, sweep, workspace=None).best.verdict == "edge"


CASES = {
    "noise, three default models": {},
    "noise, one forest": {"models": ["forest"]},
    "noise, one forest, no costs": {
        "models": ["forest"],
        "costs": {"trade_bps": 0, "borrow_bps": 0, "financing_bps": 0},
    },
    "noise, horizon 20": {"horizon": 20},
    "noise, 5 correlated tickers": {"series": {"n_tickers": 5}},
    "noise, sweep of 30 forests": {"models": ["forest"], "sweep": SWEEP},
    "planted signal": {"series": {"planted": 0.2}},
}


def sharpe_intervals(seed):
    """``true`` is the Sharpe ratio that the positions held could expect, given the generator's drift and volatility."""
    models = {"long": DummyRegressor(strategy="constant", constant=1), "forest": "forest"}
    result = qb.Study(models=models, **STUDY).run(garch_prices(seed), workspace=None)
    table = result.summary.loc[list(models), ["sharpe_low", "sharpe_high", "mean", "volatility"]].astype(float)
    for model in models:
        book = result.books[model]
        held, paid = book.exposure["net"].shift(), book.costs.sum(axis=1) / book.equity.shift()
        table.loc[model, "true"] = (held * DRIFT - paid).mean() / (VOLATILITY * np.sqrt((held**2).mean())) * ROOT_YEAR
    return table


def coverage(tables):
    """The last truth is the mean over all the series, each of which taught its forest something else."""
    long, forest = (pd.DataFrame([table.loc[model] for table in tables]) for model in ("long", "forest"))
    truths = {
        "always long": (long, DRIFT / VOLATILITY * ROOT_YEAR),
        "forest, its own": (forest, forest["true"]),
        "forest, all series'": (forest, forest["mean"].mean() / np.sqrt((forest["volatility"] ** 2).mean())),
    }
    return {
        name: (rows["sharpe_low"] <= truth) & (truth <= rows["sharpe_high"]) for name, (rows, truth) in truths.items()
    }


def show(name, hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    print(f"{name:<48} {sum(hits):>4} of {len(hits)}  {np.mean(hits):6.1%}  ({low:.1%} to {high:.1%})", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with Parallel(-1) as parallel:
        for number, (name, case) in enumerate(CASES.items()):
            show(f"edge: {name}", parallel(delayed(finds_edge)([number, seed], **case) for seed in range(count)))
        tables = parallel(delayed(sharpe_intervals)([len(CASES), seed]) for seed in range(2 * count))
    for name, hits in coverage(tables).items():
        show(f"95% Sharpe interval covers: {name}", hits)
