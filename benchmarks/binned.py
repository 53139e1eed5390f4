"""The binned kernel beside LightGBM and XGBoost, and what a cap on each tree's sample costs.

    python benchmarks/binned.py [PART...] [--prices FILE] [--quick]

The parts are forest, boosting, threads, cap, sizes and memory.

A time is the CPU time of a whole fit on one core, binning included. Each contestant is timed once.
Beside each time is the MSE on later rows over that of the training mean. The rows are simulated, or
with ``--prices`` are 50 features of the daily bars in that file, which should hold several hundred
tickers.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
from command_line import is_installed, parser_of
from threadpoolctl import threadpool_limits
from trees import best_seconds

import quantbag as qb
from quantbag import ensembles as qe

ROWS = 1_000_000
QUICK_ROWS = 2000
LATER = 250_000
FEATURES = 50
TREES = 50
LEAF = 500
DISTINCT = 0.632  # the share of the rows that a bootstrap draws at least once
FOREST = {"n_estimators": TREES, "max_depth": 8, "random_state": 0, "n_jobs": 1}
BOOSTER = FOREST | {"max_depth": 5, "learning_rate": 0.1}


def simulated(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + min(n_rows, LATER), FEATURES), np.float32)
    y = 0.1 * X[:, 0] * (X[:, 1] > 0) + 0.1 * np.sin(X[:, 2]) + rng.normal(size=len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def real(file, n_rows):
    """Five kinds of feature over ten windows, in order of date.

    The target is the next return, clipped at 10%.
    """
    prices = qb.load_prices(file)
    close, volume = prices.close, prices.volume
    returns = close.pct_change(fill_method=None)
    target = returns.shift(-1).clip(-0.1, 0.1).to_numpy()
    known = np.isfinite(target) & returns.notna().to_numpy()
    X = np.empty((known.sum(), FEATURES), np.float32)
    for i, window in enumerate((2, 3, 5, 10, 20, 30, 60, 90, 120, 250)):
        kinds = (
            close / close.shift(window - 1),
            returns.rolling(window).std(),
            close / close.rolling(window).max(),
            close / close.rolling(window).mean(),
            volume / volume.rolling(window).mean(),
        )
        X[:, 5 * i : 5 * i + 5] = np.column_stack([kind.to_numpy()[known] for kind in kinds])
    X[np.isinf(X)] = np.nan
    train, y = slice(-LATER - n_rows, -LATER), target[known]
    return X[train], y[train], X[-LATER:], y[-LATER:]


def forest():
    return qe.RandomForestRegressor(
        min_samples_leaf=LEAF, max_features=1 / 3, max_bins=255, **FOREST
    )


def other_forests():
    if is_installed("lightgbm"):
        from lightgbm import LGBMRegressor

        sampling = {"subsample": DISTINCT, "subsample_freq": 1, "feature_fraction_bynode": 1 / 3}
        size = {"num_leaves": 2**8, "min_child_samples": LEAF}
        yield (
            "LightGBM",
            LGBMRegressor(boosting_type="rf", verbose=-1, **size, **sampling, **FOREST),
        )
    if is_installed("xgboost"):
        from xgboost import XGBRFRegressor

        sampling = {"subsample": DISTINCT, "colsample_bynode": 1 / 3}
        yield "XGBoost", XGBRFRegressor(min_child_weight=LEAF, **sampling, **FOREST)


def booster():
    return qe.GradientBoostingRegressor(min_samples_leaf=LEAF, max_bins=255, **BOOSTER)


def other_boosters():
    if is_installed("lightgbm"):
        from lightgbm import LGBMRegressor

        size = {"num_leaves": 2**5, "min_child_samples": LEAF}
        yield "LightGBM", LGBMRegressor(verbose=-1, **size, **BOOSTER)
    if is_installed("xgboost"):
        from xgboost import XGBRegressor

        yield "XGBoost", XGBRegressor(min_child_weight=LEAF, reg_lambda=0, **BOOSTER)


def error(model, data):
    _, y, later_x, later_y = data
    return np.mean((model.predict(later_x) - later_y) ** 2) / np.mean((y.mean() - later_y) ** 2)


def race(ours, peers, load, n_rows):
    data = load(n_rows)
    models = {"quantbag": ours()} | dict(peers())
    models["quantbag"].fit(data[0][:2000], data[1][:2000])  # compile, or load the compiled code
    seconds = best_seconds(
        {name: partial(model.fit, *data[:2]) for name, model in models.items()}, rounds=1
    )
    for name, model in models.items():
        print(
            f"  {name:9} {seconds[name]:6.2f} s ({error(model, data):.5f}) "
            f"{seconds[name] / seconds['quantbag']:.2f}x"
        )


def run_threads(load, n_rows):
    """By the clock, so it needs two idle cores."""
    X, y, *_ = load(n_rows)
    for model in (forest(), booster()):
        model.set_params(n_jobs=2).fit(X[: n_rows // 10], y[: n_rows // 10])
        seconds = {1: np.inf, 2: np.inf}
        for n_jobs in (1, 2, 1, 2):
            start = time.perf_counter()
            model.set_params(n_jobs=n_jobs).fit(X, y)
            seconds[n_jobs] = min(seconds[n_jobs], time.perf_counter() - start)
        print(f"  {type(model).__name__:26} two threads are {seconds[1] / seconds[2]:.2f}x one")


def run_cap(load, n_rows):
    """The leaf keeps its share of the sample."""
    data = load(2 * n_rows)
    rows, y = qe.bin_rows(data[0]), data[1]
    for cap in (len(y), n_rows, n_rows // 2, n_rows // 4, n_rows // 10):
        model = forest().set_params(max_samples=cap, min_samples_leaf=LEAF * cap // len(y))
        seconds = best_seconds({"fit": partial(model.fit, rows, y)}, rounds=1)["fit"]
        print(f"  {cap:9,} of {len(y):,} rows a tree {seconds:6.2f} s ({error(model, data):.5f})")


def run_sizes(load, most_rows):
    X, y, *_ = load(most_rows)
    for n_rows in (most_rows * per_mille // 1000 for per_mille in (3, 10, 30, 100)):
        rows = np.linspace(0, len(y) - 1, n_rows).astype(int)
        shape = {"min_samples_leaf": 0.005, "max_features": 1 / 3, "random_state": 0}
        jobs = {
            n: partial(qe.RandomForestRegressor(20, max_bins=n, **shape).fit, X[rows], y[rows])
            for n in (None, 255)
        }
        seconds = best_seconds(jobs, rounds=2)
        print(f"  {n_rows:7,} rows: binned is {seconds[None] / seconds[255]:.1f}x exact")


def run_memory(load, n_rows):
    X, y, *_ = load(n_rows)
    model = forest().set_params(n_estimators=2).fit(X[:2000], y[:2000])
    for name, job in {
        "fit": partial(model.fit, X, y),
        "predict": partial(model.predict, X),
    }.items():
        tracemalloc.start()
        job()
        print(
            f"  {name:8} allocates at most {tracemalloc.get_traced_memory()[1] / X.nbytes:.2f} of "
            "the features' size"
        )
        tracemalloc.stop()


PARTS = {
    "forest": partial(race, forest, other_forests),
    "boosting": partial(race, booster, other_boosters),
    "threads": run_threads,
    "cap": run_cap,
    "sizes": run_sizes,
    "memory": run_memory,
}

if __name__ == "__main__":
    parser = parser_of(__doc__, PARTS)
    parser.add_argument("--prices")
    options = parser.parse_args()
    load = partial(real, options.prices) if options.prices else simulated
    with threadpool_limits(1):
        for part in options.parts:
            print(part, flush=True)
            PARTS[part](load, QUICK_ROWS if options.quick else ROWS)
