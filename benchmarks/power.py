"""What the default study finds where there is something to find.

python benchmarks/power.py [PART ...] [--series N] [--first-seed N] [--quick]

Parts that need ../shared/data are skipped without it. To measure another release, put its checkout
first on PYTHONPATH.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))
from benchmarks.planted import NULLS, SHAPES, planted_market  # noqa: E402

SHARED = ROOT.parent / "shared" / "data"
KNOWN = SHARED / "known"
FEW_FITS = {"n_estimators": 30, "refit_every": 252, "folds": 0, "jobs": 1}
"""Fewer trees and refits than the default, which finds a little more."""
LONG_SERIES_BARS = 4000


def is_edge(study, prices):
    return study.run(prices, workspace=None).verdict == "edge"


def planted(options):
    """Edges found by the three default models, and by an oracle who knows the signal."""
    seeds = range(options.first_seed, options.first_seed + options.series)
    rows = {}
    for shape in options.shapes:
        rows[shape] = {"series": len(seeds), "default": 0, "oracle": 0}
        for seed in seeds:
            market = planted_market(shape, seed)
            study = qb.Study(**FEW_FITS, **market.settings)
            rows[shape]["default"] += is_edge(study, market.prices)
            if shape not in NULLS:
                knowing = qb.Forecasts(market.expected[study.min_train :])
                oracle = qb.Study(models={"oracle": knowing}, vouch="oracle")
                rows[shape]["oracle"] += is_edge(oracle, market.prices)
        print(shape, rows[shape], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    table.loc["all planted"] = table.drop(list(NULLS), errors="ignore").sum()
    print(table.to_string())


def show(result, columns):
    table = result.summary.loc[result.models].reindex(columns=columns)
    table["rank_ic"] = [rank_ic(result, model) for model in result.models]
    print(table.to_string(float_format="{:.4f}".format))
    print(result.evidence.sentence)


def rank_ic(result, model):
    """The mean over dates of Spearman's correlation between forecasts and outcomes."""
    rows = result.predictions.query("model == @model").dropna(subset="actual")
    ranks = rows.groupby("time")[["forecast", "actual"]].rank()
    return ranks.groupby(rows["time"]).corr().xs("forecast", level=1)["actual"].mean()


def csi300(options):
    """Qlib's benchmark: Alpha158 on the CSI300, one fit, tested from 2017 to July 2020."""
    from lightgbm import LGBMRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import RobustScaler

    # Qlib's published settings, but for its penalties, which suit labels in other units.
    lightgbm = LGBMRegressor(
        n_estimators=1000,
        early_stopping_rounds=50,
        learning_rate=0.2,
        max_depth=8,
        num_leaves=210,
        colsample_bytree=0.8879,
        reg_alpha=205.7 * 0.29,
        reg_lambda=581,
        verbose=-1,
    )
    study = qb.Study(
        universe=KNOWN / "csi300_members.csv",
        features="alpha158",
        holdout="2017-01-01",
        end="2020-08-01",
        fill="next_close",
        models={
            "forest": {},
            "lightgbm": lightgbm,
            "ridge": make_pipeline(RobustScaler(quantile_range=(1, 99)), Ridge(1000)),
        },
        folds=0,
        jobs=1,
    )
    result = study.run(KNOWN / "csi300_bars.parquet", workspace=None)
    show(result, ["sharpe", "cagr", "turnover", "alpha_t"])
    print(result.tuning.to_string())


def industries(options):
    """French's 49 industries by month: momentum in quintiles, and the default study."""
    prices = qb.load_prices(KNOWN / "french_49_industries.csv", returns="percent")
    momentum = qb.Study(models=["momentum"], positions={"rule": "quantile"})
    for study in (momentum, qb.Study(n_estimators=30, folds=0, jobs=1)):
        show(study.run(prices, workspace=None), ["alpha", "alpha_t", "sharpe"])


def long_series():
    files = sorted(SHARED.glob("universe/*/*.csv"))
    loaded = map(qb.load_prices, files)
    return [prices for prices in loaded if len(prices) >= LONG_SERIES_BARS]


def returns(options):
    """Out-of-sample R² in % on each long series, with 50 trees refitted every 504 bars."""
    study = qb.Study(**FEW_FITS | {"n_estimators": 50, "refit_every": 504})
    rows = [study.run(prices, workspace=None).summary["r2_oos"] for prices in long_series()]
    table = 100 * pd.DataFrame(rows).dropna(axis=1)
    print(table.agg(["count", "median", "mean"]).to_string(float_format="{:.3f}".format))


def volatility(options):
    """The forest's squared error for the next 21 bars' volatility, against HAR's, by series."""
    settings = FEW_FITS | {"refit_every": 504}
    study = qb.Study(target="volatility", horizon=21, models=["forest"], **settings)
    tables = [study.run(prices, workspace=None).table("volatility") for prices in long_series()]
    saved = np.array([table["r2_har"].iloc[0] for table in tables])
    print(f"Lower on {(saved > 0).sum()} of {len(saved)}; the median by {np.median(saved):.1%}")


def speed(options):
    """CPU seconds of the default study on the sample, on one thread, once compiled."""
    prices = qb.sample_prices()
    study = qb.Study(jobs=1)
    is_edge(study, prices.head(1000))
    started = time.process_time()
    is_edge(study, prices)
    print(f"{time.process_time() - started:.2f} s")


ON_SHARED_DATA = (csi300, industries, returns, volatility)
PARTS = {part.__name__: part for part in (planted, *ON_SHARED_DATA, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--series", type=int, default=60, help="of each planted shape")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--quick", action="store_true", help="one series of two shapes")
    options = parser.parse_args()
    if options.quick:
        options = parser.parse_args(["planted", "--series", "1", "--shapes", "noise", "slow"])
    for name in options.parts or PARTS:
        if PARTS[name] not in ON_SHARED_DATA or SHARED.exists():
            print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](options)
