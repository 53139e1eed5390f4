"""How often quantbag says "edge" on prices that have none, and on prices that have one.

python benchmarks/calibration.py [--quick] [PART ...] [SERIES_A_CASE]

The parts are tries, seal, screen, planted, forward, pipeline and intervals; by default, all.
"""

import sys
import tempfile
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
from quantbag.workspace.registry import Entry, Registry

DRIFT, VOLATILITY, BARS = 6e-4, 0.012, 3000
DATES = pd.bdate_range("2000-01-03", periods=BARS)
ROOT_YEAR = np.sqrt(365.25 * 5 / 7)
STUDY = {"n_estimators": 30, "refit_every": 252, "folds": 0, "jobs": 1}
FREE = {"trade_bps": 0, "spread_bps": 0, "borrow_bps": 0, "financing_bps": 0}
OPEN_BARS = 1500
SEALED_BARS = 1000
SEAL = DATES[OPEN_BARS]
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


def study_of(forecasts, prices, rule="absolute", **settings):
    """Trade time x ticker forecasts with no costs, on bars where they are known."""
    frame = pd.DataFrame(1e-3 * forecasts, prices.index, prices.tickers)
    models = {"mine": qb.Forecasts(frame)}
    return qb.Study(models=models, positions={"rule": rule}, costs=FREE, **settings)


def record_tries(workspace, positions, market):
    """Enter each try in the registry as a look of its own, as a run would but with no verdict."""
    registry = Registry(workspace)
    returns = pd.Series(market, DATES[: len(market)])
    for number, held in enumerate(positions):
        trials = {"try": trading(held, market)}
        registry.record(Entry("try", {}, "", {}, {"try": f"v3-{number}"}, trials, returns))


def climb_and_confirm(seed, tries=100):
    """Whether noise is an edge to someone who keeps each change that helps: on the bars that were
    climbed on with no tries counted, and on confirming.
    """
    rng = np.random.default_rng([seed, 1])
    prices = garch_prices([seed, 2], OPEN_BARS + SEALED_BARS)
    market = prices.close["S0"].pct_change().fillna(0).to_numpy()[:OPEN_BARS]
    kept = np.zeros(len(prices))
    best_t = -np.inf
    tried = []
    for _ in range(tries - 1):
        lasting = rng.integers(1, 21)
        candidate = kept + np.repeat(rng.normal(size=len(prices)), lasting)[: len(prices)]
        # With closes alone, a decision fills at the next close and earns from the bar after.
        tried.append(np.r_[0, 0, np.sign(candidate[: OPEN_BARS - 2])])
        t = plain_t(tried[-1], market)
        if t > best_t:
            kept = candidate
            best_t = t
    study = study_of(kept, prices)
    with tempfile.TemporaryDirectory() as workspace:
        qb.seal(SEAL, workspace=workspace)
        record_tries(workspace, tried, market)
        explored = study.run(prices, workspace=workspace)
        confirmed = study.confirm(prices, workspace=workspace)
    return {
        "climbed to a t that one try would need": explored.summary["alpha_t"]["mine"] > 2,
        "edge on the bars climbed on": explored.verdict == "edge",
        "edge on confirming": confirmed.verdict == "edge",
    }


def confirm_after_fruitless_tries(seed, tries=100):
    """Whether a weak real signal is an edge on the last bars, in three ways of coming to it."""
    rng = np.random.default_rng([seed, 3])
    prices = garch_prices([seed, 4], OPEN_BARS + SEALED_BARS, planted=0.08)
    returns = prices.close["S0"].pct_change().fillna(0).to_numpy()
    tried = [guesses(rng, OPEN_BARS) for _ in range(tries)]
    study = study_of(np.sign(returns), prices)
    first_look = study.replace(holdout=SEAL).run(prices, workspace=None)
    with tempfile.TemporaryDirectory() as workspace:
        qb.seal(SEAL, workspace=workspace)
        record_tries(workspace, tried, returns[:OPEN_BARS])
        confirmed = study.confirm(prices, workspace=workspace)
    earlier = [trading(held, returns[:OPEN_BARS]) for held in tried]
    return {
        "at a first look": first_look.verdict == "edge",
        "confirmed after 100 tries": confirmed.verdict == "edge",
        "after 100 tries with no seal": judge(first_look.backtest.trials, earlier).verdict
        == "edge",
    }


def screen_and_study(seed, n_features=158):
    """Whether noise is an edge to someone with no seal who trades what a screen liked best.

    The features are lagged returns of random walks, so each is fresh noise.
    """
    prices = garch_prices([seed, 5], 1200, n_tickers=10)
    returns = prices.close.pct_change()
    found = {}
    for n_picked in (1, 10):
        with tempfile.TemporaryDirectory() as workspace:
            lags = {"kind": "lag", "windows": range(1, n_features + 1)}
            screen = qb.screen(prices, [lags], horizons=[1], workspace=workspace)
            forecasts = sum(
                np.sign(row.rank_ic) * returns.shift(int(row.feature.removeprefix("lag_")) - 1)
                for row in screen.summary.head(n_picked).itertuples()
            )
            result = study_of(forecasts, prices, "rank").run(prices, workspace=workspace)
        found[f"edge from the best {n_picked}"] = result.verdict == "edge"
        found[f"the best {n_picked}, had the screen not counted"] = result.summary["alpha_p"][
            "mine"
        ] <= alpha_spent(1)
    return found | {"a significant feature": screen.summary["significant"].any()}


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


def seal(repeat, count):
    for name, hits in pd.DataFrame(repeat(climb_and_confirm, range(count))).items():
        show(f"noise: {name}", hits)
    signal = repeat(confirm_after_fruitless_tries, range(max(count // 2, 1)))
    for name, hits in pd.DataFrame(signal).items():
        show(f"real signal found {name}", hits)


def screen(repeat, count):
    for name, hits in pd.DataFrame(repeat(screen_and_study, range(count))).items():
        show(f"158 of noise: {name}", hits)


def planted(repeat, count):
    found = pd.DataFrame(repeat(planted_edge_at, range(max(count // 2, 1))))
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
        seeds = [[number, seed] for seed in range(max(count // (10 if "sweep" in case else 1), 1))]
        show(f"edge: {name}", repeat(partial(finds_edge, **case), seeds))


def intervals(repeat, count):
    for name, hits in coverage(
        repeat(sharpe_intervals, [[7, seed] for seed in range(2 * count)])
    ).items():
        show(f"95% Sharpe interval covers: {name}", hits)


def main(arguments):
    everything = (tries, seal, screen, planted, forward, pipeline, intervals)
    parts = {part.__name__: part for part in everything}
    is_quick = "--quick" in arguments
    count = next((int(word) for word in arguments if word.isdigit()), 1 if is_quick else 200)
    names = [word for word in arguments if not word.isdigit() and word != "--quick"]
    if is_quick:
        STUDY.update(n_estimators=2, refit_every=BARS)
        SWEEP.update(lags=[1], horizon=[1])
    with Parallel(1 if is_quick else -1) as parallel:
        for name in names or parts:
            parts[name](lambda function, seeds: parallel(map(delayed(function), seeds)), count)


if __name__ == "__main__":
    main(sys.argv[1:])
