"""Whole studies, timed side by side: against scikit-learn, over cores and tickers, and for memory.

python benchmarks/study.py [PART...] [--quick]

The parts are scikit_learn, classic, cores, tickers, universe, minutes and interrupt. Those that
need ../shared/data are skipped without it.
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from command_line import SHARED, parser_of
from joblib import Parallel, delayed
from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor

import quantbag as qb

ROOT = Path(__file__).resolve().parents[1]
TINY = {"n_estimators": 2, "curve_estimators": 2, "folds": 0}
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


def default_study(quick, **settings):
    return qb.Study(**settings, **(TINY if quick else {}))


def sample(quick):
    return qb.sample_prices().head(800) if quick else qb.sample_prices()


def scikit_learn(quick):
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
    prices = sample(quick)
    ours = run_seconds(default_study(quick), prices, 1 if quick else 3)
    theirs = run_seconds(default_study(quick, models=twins), prices, 1)
    print(
        f"default study: {ours:.1f} s; with scikit-learn's estimators {theirs:.0f} s: "
        f"{theirs / ours:.0f}x"
    )


def classic(quick):
    """Our whole study against scikit-learn's fit and predict at each size, timed at three sizes and
    scaled by trees.
    """
    study = qb.Study.from_file(ROOT / "strategies" / "classic_amzn.toml").replace(jobs=1)
    prices = qb.load_prices(SHARED / "prices" / "AMZN.csv", start=study.start, end=study.end)
    returns = prices.close["AMZN"].pct_change()
    rows = pd.concat([returns.shift(lag) for lag in (-1, 0, 1, 2)], axis=1).dropna()
    train, test = rows.loc[:"2012"].to_numpy(), rows.loc["2013":].to_numpy()
    sizes = (2,) if quick else (10, 100, 300)
    models = [
        model
        for size in sizes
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
    theirs *= sum(range(10, 1001, 10)) / sum(sizes)
    ours = run_seconds(study.replace(**TINY), prices, 1) if quick else run_seconds(study, prices)
    print(
        f"classic experiment, one core: {ours:.1f} s; refitting at every size {theirs:.0f} s: "
        f"{theirs / ours:.0f}x"
    )


def cores(quick):
    """Medians of 15 rounds.

    Two separate one-core runs at once show what the machine itself can give.
    """
    prices = sample(quick)
    alone = default_study(quick, jobs=1)
    shared = default_study(quick, jobs=2)
    rounds = []
    with Parallel(1 if quick else 2) as parallel:
        for _ in range(1 if quick else 16):
            times = [run_seconds(study, prices, 1) for study in (alone, shared)]
            at_once = parallel(delayed(run_seconds)(alone, prices, 1) for _ in range(2))
            rounds.append([*times, np.mean(at_once)])
    one, two, apart = np.transpose(rounds[-15:])
    print(
        f"default study: one core {np.median(one):.2f} s, two {np.median(two):.2f} s: "
        f"{np.median(one / two):.2f}x"
    )
    print(
        f"  rounds from {min(one / two):.2f}x to {max(one / two):.2f}x; best against best "
        f"{min(one) / min(two):.2f}x; separate runs {np.median(2 * one / apart):.2f}x"
    )


def tickers(quick):
    """Ten stocks that all have the whole span, against the mean of each alone."""
    names = ["AAPL", "ADBE", "AIG", "AMD", "AMGN", "BA", "BAC", "BBY", "C", "CAT"]
    if quick:
        del names[2:]
    study = default_study(quick)
    prices = qb.load_prices(
        [SHARED / "universe" / "stocks" / f"{name}.csv" for name in names],
        start="2020-01-01" if quick else "2003-01-01",
    )
    one = np.mean([run_seconds(study, prices.select([name]), 1) for name in names])
    ten = run_seconds(study, prices, 1)
    print(f"one ticker {one:.1f} s, {len(names)} in {ten:.1f} s: {ten / one:.1f}x")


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


def universe(quick):
    if quick:
        print("universe: skipped, as minutes runs the same command")
        return
    with tempfile.TemporaryDirectory() as folder:
        prices = ("--prices", SHARED / "universe", "--start", "1998-01-01")
        command("37 tickers from 1998", folder, "run", *prices)


def minutes(quick):
    n_bars = 2000 if quick else 1_000_000
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 3e-4, n_bars + 1).cumsum())
    times = pd.date_range("2020-01-01", periods=n_bars, freq="min", name="time")
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"open": close[:-1], "close": close[1:]}, times).to_csv(
            Path(folder, "minutes.csv")
        )
        window = n_bars // 20
        settings = {"min_train": window, "window": window, "refit_every": n_bars // 50}
        if quick:
            settings |= TINY | {"refit_every": n_bars}
        lines = [f"{name} = {value}" for name, value in settings.items()]
        Path(folder, "study.toml").write_text("\n".join(['prices = "minutes.csv"', *lines]))
        command(f"{n_bars:,} minute bars", folder, "run")


def interrupt(quick):
    """From Ctrl-C to the exit of a run, at several moments."""
    # A background job ignores it, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    waits = []
    for pause in (1,) if quick else (1, 3, 5, 8, 12):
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


EVERY = (scikit_learn, classic, cores, tickers, universe, minutes, interrupt)
PARTS = {part.__name__: part for part in EVERY}
ON_SHARED_DATA = (classic, tickers, universe, interrupt)

if __name__ == "__main__":
    options = parser_of(__doc__, PARTS).parse_args()
    qb.Study(**TINY).run(sample(quick=True), workspace=None)  # Compiles.
    for name in options.parts:
        if PARTS[name] in ON_SHARED_DATA and not SHARED.is_dir():
            print(f"{name}: skipped, as ../shared/data is absent")
        else:
            PARTS[name](options.quick)
