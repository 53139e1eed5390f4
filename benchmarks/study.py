"""Whole studies, timed side by side: against scikit-learn, over cores and tickers, and for memory.

python benchmarks/study.py [PART]...    Parts that need ../shared/data are skipped without it.
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor

import quantbag as qb

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
PEAK = "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def run_seconds(study, prices, repeats=3):
    return seconds(lambda: study.run(prices, workspace=None).summary, repeats)


def scikit_learn():
    """The default study on the NASDAQ sample, on all cores."""
    twins = {
        "bagging": {"kind": ensemble.RandomForestRegressor, "min_samples_leaf": 0.1},
        "forest": {
            "kind": ensemble.RandomForestRegressor,
            "min_samples_leaf": 0.1,
            "max_features": 1 / 3,
        },
        "adaboost": {"kind": ensemble.AdaBoostRegressor, "learning_rate": 0.01},
    }
    prices = qb.sample_prices()
    ours, theirs = run_seconds(qb.Study(), prices), run_seconds(qb.Study(models=twins), prices, 1)
    print(
        f"default study: {ours:.1f} s; with scikit-learn's estimators {theirs:.0f} s: "
        f"{theirs / ours:.0f}x"
    )


def classic():
    """Our whole study against scikit-learn's fit and predict at each size, timed at three sizes and
    scaled by trees.
    """
    study = qb.Study.from_file(ROOT / "strategies" / "classic_amzn.toml").replace(jobs=1)
    prices = qb.load_prices(SHARED / "prices" / "AMZN.csv", start=study.start, end=study.end)
    returns = prices.close["AMZN"].pct_change()
    rows = pd.concat([returns.shift(lag) for lag in (-1, 0, 1, 2)], axis=1).dropna()
    train, test = rows.loc[:"2012"].to_numpy(), rows.loc["2013":].to_numpy()
    sample = (10, 100, 300)
    models = [
        model
        for size in sample
        for model in (
            ensemble.BaggingRegressor(n_estimators=size),
            ensemble.RandomForestRegressor(size, max_features=1),
            ensemble.AdaBoostRegressor(
                DecisionTreeRegressor(), n_estimators=size, learning_rate=0.01
            ),
        )
    ]
    theirs = seconds(
        lambda: [model.fit(train[:, 1:], train[:, 0]).predict(test[:, 1:]) for model in models]
    )
    theirs *= sum(range(10, 1001, 10)) / sum(sample)
    ours = run_seconds(study, prices)
    print(
        f"classic experiment, one core: {ours:.1f} s; refitting at every size {theirs:.0f} s: "
        f"{theirs / ours:.0f}x"
    )


def cores():
    """Medians of 15 rounds.

    Two separate one-core runs at once show what the machine itself can give.
    """
    prices = qb.sample_prices()
    with Parallel(2) as parallel:
        rounds = [
            [
                *(run_seconds(qb.Study(jobs=jobs), prices, 1) for jobs in (1, 2)),
                np.mean(
                    parallel(delayed(run_seconds)(qb.Study(jobs=1), prices, 1) for _ in range(2))
                ),
            ]
            for _ in range(16)
        ]
    one, two, apart = np.transpose(rounds[1:])
    print(
        f"default study: one core {np.median(one):.2f} s, two {np.median(two):.2f} s: "
        f"{np.median(one / two):.2f}x"
    )
    print(
        f"  rounds from {min(one / two):.2f}x to {max(one / two):.2f}x; best against best "
        f"{min(one) / min(two):.2f}x; separate runs {np.median(2 * one / apart):.2f}x"
    )


def tickers():
    """Ten stocks that all have the whole span, against the mean of each alone."""
    names = ["AAPL", "ADBE", "AIG", "AMD", "AMGN", "BA", "BAC", "BBY", "C", "CAT"]
    prices = qb.load_prices(
        [SHARED / "universe" / "stocks" / f"{name}.csv" for name in names], start="2003-01-01"
    )
    one = np.mean([run_seconds(qb.Study(), prices.select([name]), 1) for name in names])
    ten = run_seconds(qb.Study(), prices, 1)
    print(f"one ticker {one:.1f} s, ten {ten:.1f} s: {ten / one:.1f}x")


def command(name, folder, *arguments):
    words = [
        sys.executable,
        "-c",
        PEAK,
        sys.executable,
        "-m",
        "quantbag",
        *arguments,
        "--workspace",
        folder,
    ]
    started = time.perf_counter()
    peak = int(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout) * 1024 / 1e9
    (page,) = Path(folder).glob("reports/*/report.html")
    print(
        f"{name}: {time.perf_counter() - started:.0f} s, peak {peak:.2f} GB, report "
        f"{page.stat().st_size / 1e6:.1f} MB"
    )


def universe():
    with tempfile.TemporaryDirectory() as folder:
        command(
            "37 tickers from 1998",
            folder,
            "run",
            "--prices",
            SHARED / "universe",
            "--start",
            "1998-01-01",
        )


def minutes():
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 3e-4, 1_000_001).cumsum())
    times = pd.date_range("2020-01-01", periods=1_000_000, freq="min", name="time")
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"open": close[:-1], "close": close[1:]}, times).to_csv(
            Path(folder, "minutes.csv")
        )
        settings = (
            'prices = "minutes.csv"\nmin_train = 50_000\nwindow = 50_000\nrefit_every = 20_000\n'
        )
        Path(folder, "study.toml").write_text(settings)
        command("a million minute bars", folder, "run")


def interrupt():
    """From Ctrl-C to the exit of a run, at several moments."""
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job ignores it, and so would its children
    waits = []
    for pause in (1, 3, 5, 8, 12):
        with tempfile.TemporaryDirectory() as folder:
            words = [
                sys.executable,
                "-m",
                "quantbag",
                "run",
                "--prices",
                SHARED / "universe",
                "--workspace",
                folder,
            ]
            with subprocess.Popen(words) as run:
                time.sleep(pause)
                run.send_signal(signal.SIGINT)
                waits.append(seconds(run.wait))
    print(f"Ctrl-C: {min(waits):.2f} to {max(waits):.2f} s")


if __name__ == "__main__":
    every = (scikit_learn, classic, cores, tickers, universe, minutes, interrupt)
    parts = {part.__name__: part for part in every}
    qb.Study(n_estimators=2, curve_estimators=2).run(
        qb.sample_prices().head(900), workspace=None
    )  # compile
    for name in sys.argv[1:] or parts:
        if name in ("classic", "tickers", "universe", "interrupt") and not SHARED.is_dir():
            print(f"{name}: skipped, as ../shared/data is absent")
        else:
            parts[name]()
