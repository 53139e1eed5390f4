"""How often quantbag says "edge" on prices that have none, and on prices that have one.

python benchmarks/calibration.py [PART ...] [SERIES_A_CASE]

The parts are tries, planted, forward, pipeline and intervals; by default, all.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import binomtest
from sklearn.dummy import DummyRegressor

import quantbag as qb
from quantbag.evidence import Look, Trial, alpha, forward_test, judge
from quantbag.evidence.looks import Hurdle, alpha_spent
from quantbag.evidence.trial import bars_of

DRIFT, VOLATILITY, BARS = 6e-4, 0.012, 3000
DATES = pd.bdate_range("2000-01-03", periods=BARS)
ROOT_YEAR = np.sqrt(365.25 * 5 / 7)
STUDY = {"n_estimators": 30, "refit_every": 252, "folds": 0, "jobs": 1}
SWEEP = {
    "lags": [1, 2, 3, 5, 10],
    "horizon": [1, 5, 20],
    "positions__rule": ["default", "long_only"],
}


def garch_returns(rng, n_bars, n_tickers=1, planted=0.0, shared=True):
    """GARCH(1,1) returns with Student-t shocks that drift 6 bp a bar, correlated 0.5 across tickers
    if ``shared``.

    ``planted`` adds that many standard deviations times the sign of the return two bars before.
    """
    common = rng.standard_t(6, (n_bars, 1 if shared else n_tickers))
    shocks = (common + rng.standard_t(6, (n_bars, n_tickers))) / np.sqrt(3)
    returns, variance = np.zeros_like(shocks), np.full(n_tickers, VOLATILITY**2)
    for t in range(n_bars):
        noise = np.sqrt(variance) * shocks[t]
        returns[t] = DRIFT + noise + (planted and planted * VOLATILITY * np.sign(returns[t - 2]))
        variance = 0.02 * VOLATILITY**2 + 0.08 * noise**2 + 0.90 * variance
    return returns


def garch_prices(seed, n_bars=BARS, n_tickers=1, planted=0.0):
    returns = garch_returns(np.random.default_rng(seed), n_bars, n_tickers, planted)
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), DATES[:n_bars])
    return qb.Prices.from_bars({f"S{i}": close.to_frame("close") for i, close in closes.items()})


def trading(positions, market):
    """With no costs, which would only make a false edge rarer."""
    returns = np.column_stack([positions * market, positions * market, market])
    return Trial(
        "made up", pd.DataFrame(returns, DATES[: len(market)], ["net", "excess", "comparator"])
    )


def guesses(rng, n_bars):
    """Long three times in five and else short, at random, for 1 to 20 bars at a time."""
    return np.repeat(np.where(rng.random(n_bars) < 0.6, 1.0, -1.0), rng.integers(1, 21))[:n_bars]


def plain_t(positions, market):
    left = positions * market - np.cov(positions * market, market)[0, 1] / market.var() * market
    return left.mean() / left.std() * len(left) ** 0.5


def false_edge_within(way, seed, tries=100, n_bars=1500):
    """Whether someone with no skill, who tries other tickers, other rules or newer bars, ever meets
    an edge.
    """
    rng = np.random.default_rng([seed, tries])
    markets = garch_returns(rng, n_bars, tries if way == "tickers" else 1, shared=False).T
    if way == "newer bars":
        held = guesses(rng, n_bars)
        made = [
            (held[:end], markets[0, :end]) for end in np.linspace(250, n_bars, tries).astype(int)
        ]
    else:
        made = [(guesses(rng, n_bars), markets[number % len(markets)]) for number in range(tries)]
    for look, each in enumerate(made, 1):
        # To save time: an edge needs a t of 1.9 or more, and no allowance for other trials lowers a
        # p-value.
        if plain_t(*each) < 1 or (p := alpha(trial := trading(*each)).p) > alpha_spent(look):
            continue
        if way == "newer bars":  # A study's reruns are looks at one trial.
            if Hurdle([bars_of(trial)], [], Look(look, look), seed=0).clears(np.array([p]))[0]:
                return True
        elif (
            judge({"try": trial}, [trading(*earlier) for earlier in made[: look - 1]]).verdict
            == "edge"
        ):
            return True
    return False


def planted_edge_at(seed, looks=(1, 10, 100)):
    """Whether a default study of a planted signal is an edge when it follows so many tries without
    skill.
    """
    result = qb.Study(**STUDY).run(garch_prices(seed, planted=0.2), workspace=None)
    own, rng = result.backtest.trials, np.random.default_rng(seed)
    market = next(iter(own.values())).returns["comparator"]
    guessed = (trading(guesses(rng, len(market)), market.to_numpy()) for _ in range(max(looks)))
    others = [Trial("earlier", each.returns.set_axis(market.index)) for each in guessed]
    return {look: judge(own, others[: look - 1]).verdict == "edge" for look in looks}


def forward_edge(seed, n_bars, planted=0.0):
    """Whether a forward record, read after every bar, ever shows an edge."""
    rng = np.random.default_rng(seed)
    market = garch_returns(rng, n_bars, planted=planted)[:, 0]
    positions = np.r_[0, 0, np.sign(market[:-2])] if planted else guesses(rng, n_bars)
    return bool(forward_test({"model": trading(positions, market)}).edge)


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
}


def sharpe_intervals(seed):
    """``true`` is the Sharpe ratio that the positions held could expect, given the generator's
    drift and volatility.
    """
    models = {"long": DummyRegressor(strategy="constant", constant=1), "forest": "forest"}
    result = qb.Study(models=models, **STUDY).run(garch_prices(seed), workspace=None)
    table = result.summary.loc[
        list(models), ["sharpe_low", "sharpe_high", "mean", "volatility"]
    ].astype(float)
    for model in models:
        book = result.books[model]
        held, paid = book.exposure["net"].shift(), book.costs.sum(axis=1) / book.equity.shift()
        table.loc[model, "true"] = (
            (held * DRIFT - paid).mean() / (VOLATILITY * np.sqrt((held**2).mean())) * ROOT_YEAR
        )
    return table


def coverage(tables):
    """The last truth is the mean over all the series, each of which taught its forest something
    else.
    """
    long, forest = (
        pd.DataFrame([table.loc[model] for table in tables]) for model in ("long", "forest")
    )
    truths = {
        "always long": (long, DRIFT / VOLATILITY * ROOT_YEAR),
        "forest, its own": (forest, forest["true"]),
        "forest, all series'": (
            forest,
            forest["mean"].mean() / np.sqrt((forest["volatility"] ** 2).mean()),
        ),
    }
    return {
        name: (rows["sharpe_low"] <= truth) & (truth <= rows["sharpe_high"])
        for name, (rows, truth) in truths.items()
    }


def show(name, hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    print(
        f"{name:<48} {sum(hits):>4} of {len(hits)}  {np.mean(hits):6.1%}  ({low:.1%} to "
        f"{high:.1%})",
        flush=True,
    )


def tries(repeat, count):
    for way in ("tickers", "rules", "newer bars"):
        show(
            f"false edge in 100 tries: {way}",
            repeat(partial(false_edge_within, way), range(2 * count)),
        )


def planted(repeat, count):
    found = pd.DataFrame(repeat(planted_edge_at, range(count // 2)))
    for look, hits in found.items():
        show(f"planted signal found at look {look}", hits)


def forward(repeat, count):
    show(
        "forward: noise, 2,500 daily readings",
        repeat(partial(forward_edge, n_bars=2500), range(2 * count)),
    )
    for n_bars in (250, 500, 1000):
        signal = partial(forward_edge, n_bars=n_bars, planted=0.2)
        show(f"forward: planted signal by bar {n_bars:,}", repeat(signal, range(count)))


def pipeline(repeat, count):
    for number, (name, case) in enumerate(CASES.items()):
        seeds = [[number, seed] for seed in range(count // (10 if "sweep" in case else 1))]
        show(f"edge: {name}", repeat(partial(finds_edge, **case), seeds))


def intervals(repeat, count):
    for name, hits in coverage(
        repeat(sharpe_intervals, [[7, seed] for seed in range(2 * count)])
    ).items():
        show(f"95% Sharpe interval covers: {name}", hits)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tries, planted, forward, pipeline, intervals)}
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 200)
    with Parallel(-1) as parallel:
        for name in [word for word in sys.argv[1:] if not word.isdigit()] or parts:
            parts[name](lambda function, seeds: parallel(map(delayed(function), seeds)), count)
