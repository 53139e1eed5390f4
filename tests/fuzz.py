"""A seeded fuzzer of the readers.

``python -m tests.fuzz CASES [SEED [READER...]]`` prints each case that ends badly.

A case is a sound file, damaged at random. It must give a result or a ``QuantbagError``, within caps
on time and memory.
"""

import gzip
import io
import logging
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

import quantbag as qb
from quantbag.errors import QuantbagError
from quantbag.live.broker_files import read_holdings
from quantbag.live.orders import OrderRules, make_orders
from quantbag.market import ReadOptions
from quantbag.study.market_data import find_market_data
from tests.scheduled import daily_bars, in_new_york

CPU_SECONDS, SPARE_BYTES = 20, 2**30
BARS = daily_bars(70).round(2)
PRICES = in_new_york(AAA=BARS, BBB=daily_bars(70, 1))

CELLS = [
    *(
        "",
        " ",
        "-",
        "0",
        "-1",
        "1e308",
        "-1e308",
        "1e-320",
        "1e999",
        "nan",
        "inf",
        "NULL",
        "#N/A",
        "true",
        "9" * 30,
    ),
    *(
        "9" * 5000,
        "x" * 70_000,
        "0001-01-01",
        "9999-12-31",
        "2042-01-01",
        "1677-09-21",
        "2015-02-30",
        "31/12/69",
    ),
    *(
        "2015-03-08 02:30",
        "2015-01-05T00:00+25:00",
        "2015-01-05 09:30-05:00",
        "20150105",
        "201501",
        "1420416000",
    ),
    *(
        "2015Q5",
        "2015Q1",
        "1,5",
        "1.2.3",
        "5%",
        "(3)",
        "$",
        "2:1",
        "1/0",
        "0:0",
        "=1+1",
        "½",
        "٣",
        "−",
        "\0",
        "\ufeff",
    ),
    *(
        '"',
        "'",
        ",",
        ";",
        "\t",
        "\n",
        "\r",
        "[",
        "{",
        "date",
        "ticker",
        "close",
        "split",
        "shares",
        "AAA",
        "CON",
    ),
]
VALUES = [
    *(
        "0",
        "-1",
        "1",
        "2",
        "0.5",
        "1e308",
        "1e-320",
        "inf",
        "nan",
        "true",
        "9" * 19,
        "9" * 99,
        "9" * 5000,
        '""',
        '" "',
    ),
    *(
        '"0.05"',
        '"5%"',
        '"auto"',
        '"none"',
        '"month"',
        '"9999999999D"',
        '"-3D"',
        '"~nouser/x.csv"',
        '"a:b"',
        '"AAA"',
    ),
    *(
        '"\\u0000"',
        '"' + "x" * 5000 + '"',
        '"table.csv"',
        '"study.toml"',
        "0001-01-01",
        "9999-12-31",
        "2015-03-02",
    ),
    *(
        "12:00:00",
        "2015-03-02T00:00:00Z",
        "[]",
        "[[]]",
        "[1, 2]",
        '["a", 1]',
        "[{}]",
        "{}",
        "{a = 1}",
        "{kind = 1}",
    ),
    *(
        "{kind = {}}",
        "{name = []}",
        "{params = 1}",
        "{formula = 1}",
        "{forecasts = 1}",
        "[" * 3000 + "]" * 3000,
    ),
]
STUDY = """\
min_train = 30
refit_every = 30
folds = 0
jobs = 1
lags = 2
features = [
"volatility", {kind = "return", windows = [3, 5]}, {table = "table.csv", known_at = "reported"}]
[models.linear]
[models.forest]
n_estimators = 3
max_depth = [2, 3]
[models.reversal]
window = 5
[positions]
rule = "top_k"
k = 1
[positions.exits]
stop_loss = 0.05
[costs]
trade_bps = 5
[read]
date_order = "dmy"
"""
LONG = pd.concat({"AAA": BARS, "BBB": BARS[5:] * 2}, names=["ticker"]).reset_index()
TABLE = "ticker,period,reported,eps,rating\n" + "".join(
    (
        f"{ticker},2015-0{month}-01,2015-0{month}-2{month} "
        f"17:00,1.{month},{'buy' if month % 2 else 'hold'}\n"
    )
    for ticker in ("AAA", "BBB")
    for month in range(1, 5)
)


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def price_files():
    events = BARS.assign(**{"Adj Close": BARS["close"], "Dividends": 0.0, "Stock Splits": 0.0})
    hourly = BARS.set_axis(
        pd.date_range("2015-03-07", periods=len(BARS), freq="h", tz="America/New_York", name="time")
    )
    return [
        ("AAA.csv", events.to_csv().encode()),
        ("AAA.csv", BARS.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode()),
        ("AAA.csv", hourly.to_csv().encode()),
        ("long.csv", LONG.to_csv(index=False).encode()),
        ("wide.csv", PRICES.close.round(2).to_csv().encode()),
        ("AAA.csv.gz", gzip.compress(BARS.to_csv().encode(), mtime=0)),
        ("long.parquet", written(LONG.to_parquet)),
        ("AAA.xlsx", written(BARS.to_excel)),
    ]


def read_table(path):
    """As a table of features, a universe or groups, whichever the file was before its damage."""
    settings = {
        "table": lambda: {"features": [qb.Table(path, known_at="reported")]},
        "series": lambda: {"features": [qb.Table(path, lag="15D")]},
        "members": lambda: {"universe": path},
        "sectors": lambda: {"groups": path},
    }[path.stem]()
    return dict(find_market_data(qb.Study(**settings), PRICES, None).loaded.tables)


def run_study(path):
    """It is given its prices and no scheduler, so it reaches no host."""
    study = qb.Study.from_file(path)
    return study.replace(scheduler=None, jobs=1).run(PRICES, workspace=None).to_dict()


def order(path):
    signals = pd.DataFrame({"model": "m", "ticker": PRICES.tickers, "weight": 0.5})
    return make_orders(signals, PRICES, 1e4, read_holdings(path, ReadOptions()), OrderRules())


READERS = {
    "prices": (qb.load_prices, price_files),
    "tables": (
        read_table,
        lambda: [
            ("table.csv", TABLE.encode()),
            (
                "series.csv",
                b"DATE,CPI\n2014-11-01,236.9\n2014-12-01,236.2\n2015-01-01,234.7\n2015-02-01,235.3\n",
            ),
            ("series.csv", PRICES.volume[:20].to_csv().encode()),
            (
                "members.csv",
                b"ticker,start,end\nAAA,2014-01-02,\nBBB,2015-01-20,2015-03-02\nBBB,2015-03-20,\n",
            ),
            ("sectors.csv", b"ticker,sector\nAAA,Energy\nBBB,Health Care\n"),
        ],
    ),
    "study": (qb.Study.from_file, lambda: [("study.toml", STUDY.encode())]),
    "settings": (run_study, lambda: [("study.toml", STUDY.encode())]),
    "holdings": (
        order,
        lambda: [
            ("held.csv", b"ticker,shares\nAAA,120\nBBB,-40\nTSLA,0.5\n"),
            (
                "held.csv",
                b"My account\r\n\r\nSymbol;Name;Quantity\r\nAAA;A, Inc;10\r\nBBB;B;-2,5\r\n",
            ),
        ],
    ),
}


def damage_bytes(rng, content):
    first = rng.randrange(len(content) + 1)
    last = first + rng.choice([0, 1, 1, 4, 50, len(content)])
    return (
        content[:first]
        + rng.choice([b"", rng.randbytes(1), rng.randbytes(4), content[first:last] * 3])
        + content[last:]
    )


def damage_cells(rng, content):
    """Change one cell, most often near the top, or a whole column."""
    rows = [re.split(rb"([,;])", line) for line in content.split(b"\n")]
    chosen = rng.choice([rows[:1], rows[1:], rows[-2:-1], rng.sample(rows, 1), rng.sample(rows, 1)])
    column, cell = 2 * rng.randrange(len(max(rows, key=len)) // 2 + 1), rng.choice(CELLS).encode()
    for row in chosen:
        row[column : column + 1] = [cell]
    return b"\n".join(map(b"".join, rows))


def damage_lines(rng, content):
    lines = content.split(b"\n")
    place = rng.randrange(len(lines))
    lines[place : place + 1] = rng.choice(
        [[], [lines[place]] * 2, [b""], rng.choices(lines, k=3), lines[::-1]]
    )
    return b"\n".join(lines[: rng.choice([None, None, 1, 2, 3])])


def damage_setting(rng, content):
    """Give any key of any table an odd value."""
    heading, keys = rng.choice(
        [
            *[("", qb.Study.model_fields)] * 3,
            *[("[positions]\n", qb.Study().positions.model_dump())] * 2,
            ("[positions.exits]\n", qb.Exits.model_fields),
            ("[costs]\n", qb.Costs.model_fields),
            ("[read]\n", qb.Study().read.model_dump()),
            (
                "[models.forest]\n",
                ["kind", "name", "params", "features", "max_depth", "max_features", "shrinkage"],
            ),
            ("[models.reversal]\n", ["window", "positions", "formula"]),
        ]
    )
    key, value = rng.choice(list(keys)), rng.choice(VALUES)
    if rng.random() < 0.15:
        inner = rng.choice(["kind", "windows", "ticker", *qb.Table.model_fields])
        base = (
            {"table": '"table.csv"', "lag": "0"}
            if inner in qb.Table.model_fields
            else {"kind": '"return"'}
        )
        heading, key = "", "features"
        value = (
            "[{"
            + ", ".join(f"{name} = {each}" for name, each in (base | {inner: value}).items())
            + "}]"
        )
    rest = re.sub(rf"(?m)^{key} = .*\n".encode(), b"", content)
    return rest.replace(heading.encode(), f"{heading}{key} = {value}\n".encode(), 1)


def damaged(reader, seed, number, samples):
    rng = random.Random(f"{reader} {seed} {number}")
    name, content = rng.choice(samples)
    while reader == "settings":  # These are to reach the run, so they must get past the reader.
        Path(name).write_bytes(changed := damage_setting(rng, content))
        with suppress(QuantbagError):
            qb.Study.from_file(name)
            return name, changed
    ways = (
        [damage_bytes]
        + [damage_cells] * 4 * name.endswith(".csv")
        + [damage_setting] * 3 * name.endswith(".toml")
    )
    for _ in range(rng.choice([1, 1, 2, 3])):
        content = rng.choice(ways + [damage_lines] * name.endswith((".csv", ".toml")))(rng, content)
    return name, content


class OutOfTime(BaseException):
    """No handler in the product may take it for bad input."""


def out_of_time(*_):
    raise OutOfTime


def fuzz(reader, n_cases, seed, folder):
    """How many cases ended in each way.

    Those that ended badly are printed, and their files kept in ``folder``.
    """
    read, make_samples = READERS[reader]
    samples, outcomes, seen = make_samples(), Counter(), set()
    (folder / "table.csv").write_text(TABLE)
    for name, content in samples:  # Unless these read, the cases would prove nothing.
        (folder / name).write_bytes(content)
        read(folder / name)
    # The cap counts from here, once libraries are loaded and kernels compiled.
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES, limits[1]))
    for number in range(n_cases):
        name, content = damaged(reader, seed, number, samples)
        (folder / name).write_bytes(content)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            read(folder / name)
            outcomes["read"] += 1
        except QuantbagError as error:
            outcomes["failed" if "MemoryError" in str(error) else "refused"] += 1
            if "MemoryError" in str(error):
                print(f"{reader} case {number}: {error!s:.200}")
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            outcomes["failed"] += 1
            ours = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "quantbag" in frame.filename
            ]
            if (
                place := f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
            ) not in seen:
                seen.add(place)
                (folder / f"{reader}-{number}-{name}").write_bytes(content)
                print(f"{reader} case {number}: {place}: {error!r:.200}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    return outcomes


def main(n_cases, seed=0, *readers):
    """A whole study runs in each case of ``settings``, so it gets a tenth of the cases."""
    signal.signal(signal.SIGPROF, out_of_time)
    warnings.simplefilter("ignore")
    logging.disable()
    os.chdir(folder := Path(tempfile.mkdtemp(prefix="fuzz")))
    failed = 0
    for reader in readers or READERS:
        outcomes = fuzz(
            reader, int(n_cases) // (10 if reader == "settings" else 1), int(seed), folder
        )
        print(
            f"{reader}: {outcomes['read']} read, {outcomes['refused']} refused, "
            f"{outcomes['failed']} failed"
        )
        failed += outcomes["failed"]
    if failed:
        sys.exit(f"The files of the failed cases are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
