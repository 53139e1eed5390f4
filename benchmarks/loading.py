"""How long ``load_prices`` takes, with all its checks, against ``pandas.read_csv``.

python benchmarks/loading.py [market] [minutes] [--quick]

``market`` is a folder of 2,000 daily files, against read_csv with no options. ``minutes`` is a
million minute bars, against read_csv with date parsing. The two readers take turns, and the best
CPU time counts.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from command_line import parser_of

import quantbag as qb

N_DAYS = 3000


def minute_bars(n_bars: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    open_, close = (100 * np.exp(np.cumsum(rng.normal(0, 2e-4, 2 * n_bars)))).reshape(-1, 2).T
    columns = {
        "Open": open_,
        "High": np.maximum(open_, close) + 0.01,
        "Low": np.minimum(open_, close) - 0.01,
        "Close": close,
        "Volume": rng.integers(100, 50_000, n_bars),
    }
    return pd.DataFrame(
        columns, pd.date_range("2020-01-01", periods=n_bars, freq="min", name="Date")
    ).round(4)


def daily_bars(seed: int) -> pd.DataFrame:
    """A stock as Yahoo's site exports it: fat-tailed moves, and an adjusted close with quarterly
    dividends.
    """
    rng = np.random.default_rng(seed)
    open_, close = (50 * np.exp(np.cumsum(0.01 * rng.standard_t(4, 2 * N_DAYS)))).reshape(-1, 2).T
    reach = 1 + rng.uniform(0, 0.01, N_DAYS)
    columns = {
        "Open": open_,
        "High": np.maximum(open_, close) * reach,
        "Low": np.minimum(open_, close) / reach,
        "Close": close,
        "Adj Close": close * 0.995 ** (np.arange(N_DAYS)[::-1] // 63),
        "Volume": rng.integers(100_000, 5_000_000, N_DAYS),
    }
    return pd.DataFrame(columns, pd.bdate_range("2010-01-04", periods=N_DAYS, name="Date")).round(6)


def cpu_seconds(job, length: int) -> float:
    start = time.process_time()
    assert len(job()) == length
    return time.process_time() - start


def compare(name: str, jobs, length: int, repeats: int) -> None:
    ours, theirs = np.min(
        [[cpu_seconds(job, length) for job in jobs] for _ in range(repeats)], axis=0
    )
    print(
        f"{name:30} load_prices {ours:.2f} s   read_csv {theirs:.2f} s   ratio {ours / theirs:.2f}"
    )


def market(quick: bool) -> None:
    n_files = 2 if quick else 2000
    texts = [daily_bars(seed).to_csv() for seed in range(min(n_files, 50))]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"T{n:04}.csv" for n in range(n_files)]
        for n, path in enumerate(paths):
            path.write_text(texts[n % len(texts)])
        jobs = (
            (lambda: qb.load_prices(folder).tickers),
            (lambda: [pd.read_csv(path) for path in paths]),
        )
        compare(f"{n_files:,} files of {N_DAYS:,} bars", jobs, n_files, repeats=2)


def minutes(quick: bool) -> None:
    n_bars = 500 if quick else 1_000_000
    bars = minute_bars(n_bars)
    iso = bars.index.astype(str)
    month_first = iso.str.replace(r"(\d+)-(\d+)-(\d+)", r"\2/\3/\1", regex=True)
    files = {
        "ISO times": (iso, {}),
        "ISO times with an offset": (iso + "+00:00", {}),
        "month-first times": (month_first, {}),
        "semicolons and decimal commas": (iso, {"sep": ";", "decimal": ","}),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bars.csv"
        for name, (stamps, form) in files.items():
            bars.set_axis(stamps).to_csv(path, **form)
            jobs = (
                partial(qb.load_prices, path),
                partial(pd.read_csv, path, index_col=0, parse_dates=True, **form),
            )
            compare(name, jobs, n_bars, repeats=3)


PARTS = {"market": market, "minutes": minutes}

if __name__ == "__main__":
    options = parser_of(__doc__, PARTS).parse_args()
    for part in options.parts:
        PARTS[part](options.quick)
