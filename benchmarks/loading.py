"""How long ``load_prices`` takes on a million minute bars, against ``pandas.read_csv`` with date parsing.

Both run in this process, in turn, and the best of three CPU times counts.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb

N_BARS = 1_000_000


def minute_bars() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    open_, close = (100 * np.exp(np.cumsum(rng.normal(0, 2e-4, 2 * N_BARS)))).reshape(-1, 2).T
    columns = {
        "Open": open_,
        "High": np.maximum(open_, close) + 0.01,
        "Low": np.minimum(open_, close) - 0.01,
        "Close": close,
        "Volume": rng.integers(100, 50_000, N_BARS),
    }
    return pd.DataFrame(columns, pd.date_range("2020-01-01", periods=N_BARS, freq="min", name="Date")).round(4)


def cpu_seconds(job) -> float:
    start = time.process_time()
    assert len(job()) == N_BARS
    return time.process_time() - start


def main() -> None:
    bars = minute_bars()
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
            jobs = partial(qb.load_prices, path), partial(pd.read_csv, path, index_col=0, parse_dates=True, **form)
            ours, theirs = np.min([[cpu_seconds(job) for job in jobs] for _ in range(3)], axis=0)
            print(f"{name:30} load_prices {ours:.2f} s   read_csv {theirs:.2f} s   ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
