"""What the default trees can learn, beside the blunt trees of 0.1.0, and how long they take.

python benchmarks/labels.py [PART]...    Parts that need ../shared/data are skipped without it.

A leaf size gives 0.1.0's models, so both run through the same pipeline. `speed` times 0.1.0 itself,
from git.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag.study import find_market_data, run_study

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))
from benchmarks.calibration import DRIFT, VOLATILITY, garch_prices  # noqa: E402

SHARED = ROOT.parent / "shared" / "data"
RELEASE = "3c24b35"
BLUNT = {
    "bagging": {"min_samples_leaf": 0.1},
    "forest": {"min_samples_leaf": 0.1},
    "adaboost": {"min_samples_leaf": 1},
}
MODELS = {"0.1.0": BLUNT, "now": {name: {} for name in BLUNT}}
QUICK = {"n_estimators": 50, "refit_every": 252, "folds": 0, "jobs": 1}
TIMING = """
import time, quantbag as qb
prices, times = qb.sample_prices(), []
qb.Study(jobs=1).run(prices.head(900), workspace=None)
for _ in range(2):
    started = time.process_time()
    qb.Study(jobs=1).run(prices, workspace=None).summary
    times.append(time.process_time() - started)
print(min(times))
"""


def flagged_prices(seed, n_bars, n_tickers, effect, share=0.03):
    """Noise, but that a bar of doubled volume adds ``effect`` deviations to the return between the
    next two fills.
    """
    rng = np.random.default_rng(seed)
    flags = rng.random((n_bars, n_tickers)) < share
    returns = VOLATILITY * (
        rng.normal(size=flags.shape) + effect * (np.roll(flags, 2, axis=0) - share)
    )
    close, index = (
        100 * np.cumprod(1 + returns, axis=0),
        pd.bdate_range("2010-01-04", periods=n_bars),
    )
    return qb.Prices.from_bars(
        {
            f"S{i}": pd.DataFrame({"close": close[:, i], "volume": 1e7 * (1 + flags[:, i])}, index)
            for i in range(n_tickers)
        }
    )


def flag(prices):
    return prices.volume > 1.5e7


def rare_flag():
    """A flag on 3% of 30 tickers' 2,000 bars that moves the next return by 0.8 deviations."""
    prices = flagged_prices(0, 2000, 30, 0.8)
    knowing = {
        "oracle": qb.Formula(lambda prices: 0.8 * VOLATILITY * (flag(prices) - 0.03), returns=True)
    }
    cases = [
        (f"{name}, pooled={pooled}", models, pooled)
        for pooled in (True, False)
        for name, models in MODELS.items()
    ]
    for name, models, pooled in [*cases, ("oracle", knowing, True)]:
        for rule in ("default", "threshold"):
            study = qb.Study(
                models=models,
                features=flag,
                pooled=pooled,
                positions={"rule": rule},
                **QUICK | {"refit_every": 420},
            )
            result = study.run(prices, workspace=None)
            rows = result.summary.drop("buy_and_hold").itertuples()
            figures = "; ".join(
                f"{row.Index} R² {row.r2_oos:.2%}, t {row.alpha_t:.1f}" for row in rows
            )
            print(f"{name}, {rule} rule: {result.verdict.value}; {figures}", flush=True)


def long_series():
    """Each series of 4,000 bars or more, whole, with 100 trees refitted every 504 bars."""
    files = sorted(SHARED.glob("universe/*/*.csv"))
    models = {
        f"{kind} {name}": {"kind": kind, **own[kind]}
        for kind in BLUNT
        for name, own in MODELS.items()
    }
    study, rows = qb.Study(models=models, **QUICK | {"n_estimators": 100, "refit_every": 504}), []
    for prices in map(qb.load_prices, files):
        if len(prices) >= 4000:
            found = run_study(
                study, find_market_data(study, prices, None), None
            ).backtest.predictions
            made = pd.concat(each.table(model) for model, each in found.items()).dropna(
                subset="actual"
            )
            errors = (
                made[["forecast", "baseline"]]
                .sub(made["actual"], axis=0)
                .pow(2)
                .groupby(made["model"])
                .sum()
            )
            lean = (made["forecast"] - made["baseline"]).groupby(made["model"]).mean().abs()
            rows.append(
                pd.DataFrame(
                    {
                        "R² %": 100 - 100 * errors["forecast"] / errors["baseline"],
                        "bias bp": 1e4 * lean,
                    }
                )
            )
    if rows:
        print(
            f"Medians over {len(rows)} "
            f"series:\n{pd.concat(rows).groupby('model').median().round(3)}"
        )


def oracle(prices):
    """The true expected return: the return two bars before the label's is the decision's own."""
    return DRIFT + 0.1 * VOLATILITY * np.sign(prices.close.pct_change())


def _edges(models, n_series, planted=0.0, **settings):
    study = qb.Study(models=models, **QUICK | {"n_estimators": 30} | settings)
    found = [
        study.run(garch_prices(seed, planted=planted), workspace=None).verdict
        for seed in range(n_series)
    ]
    return f"{found.count('edge')} of {n_series}"


def noise(n_series=60):
    """Edges that the three default models find in 3,000 bars of drifting GARCH noise."""
    print(_edges(MODELS["now"], n_series))


def power(n_series=60):
    """Edges found where 0.1 deviations times the sign of a past return are added to that noise."""
    knowing = {"oracle": qb.Formula(oracle, returns=True)}
    start = str(garch_prices(0).index[qb.Study().min_train].date())
    for name, models in MODELS.items():
        print(f"{name}: {_edges(models, n_series, 0.1)}", flush=True)
    print(
        f"oracle, on the same bars: {_edges(knowing, n_series, 0.1, holdout=start, refit_every=63)}"
    )


def volatility():
    """SPY's volatility over the next 21 bars, with the default settings."""
    if (file := SHARED / "prices" / "SPY.csv").exists():
        result = qb.Study(target="volatility", horizon=21, folds=0, jobs=1).run(
            file, workspace=None
        )
        print(
            result.prices,
            result.table("volatility").to_string(float_format="{:.3g}".format),
            sep="\n",
        )
        print(result.evidence.sentence)


def speed():
    """CPU seconds of the default study on the NASDAQ sample, on one thread, once compiled."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", RELEASE, "quantbag"], cwd=ROOT, check=True, capture_output=True
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        then, now = (
            float(
                subprocess.check_output(
                    [sys.executable, "-c", TIMING], cwd=code, env=os.environ | {"PYTHONPATH": code}
                )
            )
            for code in (folder, str(ROOT))
        )
    print(f"0.1.0 {then:.2f} s, now {now:.2f} s: {now / then:.2f} times")


PARTS = {part.__name__: part for part in (rare_flag, long_series, noise, power, volatility, speed)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name]()
