"""Days of scheduled steps, for the tests and the benchmarks."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag.errors import TryAgainError
from quantbag.live.audit import audit
from quantbag.live.fills import logged_fills
from quantbag.live.log import open_log
from quantbag.market.listings import NEW_YORK, listing_for
from quantbag.market.yahoo import cache
from quantbag.workspace.registry import Registry
from tests.fake_yahoo import sessions
from tests.synthetic import random_bars

SMALL = {
    "models": ["forest"],
    "n_estimators": 5,
    "min_train": 60,
    "refit_every": 5,
    "folds": 0,
    "jobs": 1,
}


def daily_bars(n_bars, seed=0):
    """Made-up bars on New York's trading days."""
    return random_bars(n_bars, seed).set_axis(sessions("2015-01-02", n_bars)).rename_axis("date")


def in_new_york(**bars):
    return qb.Prices.from_bars(
        bars, listings={ticker: listing_for(ticker, NEW_YORK) for ticker in bars}
    )


BARS = daily_bars(130)
DAYS = BARS.index
PRICES = in_new_york(AAA=BARS)
STUDY = qb.Study(**SMALL)


def save_briefly(result, folder, forward=None):
    """Stands in for ``report.save``, with only what the index reads."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "summary.json").write_text(json.dumps(result.to_dict()))
    (folder / "report.html").write_text(result.evidence.sentence)
    return folder


def write_study(folder, bars, name="small", **settings):
    """A study file beside one ticker's price file."""
    folder.mkdir(parents=True, exist_ok=True)
    bars.to_csv(folder / "AAA.csv")
    lines = [
        f"{key} = {json.dumps(value)}\n"
        for key, value in (SMALL | {"prices": "AAA.csv"} | settings).items()
    ]
    (folder / f"{name}.toml").write_text("".join(lines))
    return folder / f"{name}.toml"


def live_through(yahoo, root, n_updates, **settings):
    """Update every weekday evening across a split, a dividend, holidays and a week's outage, then
    check the end against one run with no cached fit. Returns the last step, and the fits computed
    by the steps and by that run.
    """
    bars = {"AAA": daily_bars(100 + n_updates, 1), "BBB": daily_bars(100 + n_updates, 2)}
    days = bars["AAA"].index
    evenings = pd.bdate_range(days[97], periods=n_updates)
    split, dividend, down = (
        days.searchsorted(evenings[n_updates * share // 8]) for share in (1, 2, 4)
    )
    outage = pd.bdate_range(days[down], periods=5)
    assert len(evenings.difference(days)), "no holiday"
    yahoo.add("AAA", bars["AAA"], splits={days[split]: 4})
    yahoo.add("BBB", bars["BBB"], dividends={days[dividend]: 0.8, outage[2]: 0.5})
    study = qb.Study(**SMALL | {"tickers": list(bars)} | settings)
    computed, failed, published, seen = 0, [], [], set()
    for evening in evenings:
        yahoo.evening(evening)
        yahoo.outage = "down" if evening in outage else None
        try:
            step = study.update(workspace=root)
        except TryAgainError:
            failed.append(evening)
            continue
        computed += step.result.fits.computed
        newest = days[days <= evening][-1]
        assert step.published == (0 if newest in seen else len(bars) * len(study.models)), evening
        seen.add(newest)
        assert step.forward.signals[: len(published)].values.tolist() == published
        published = step.forward.signals.values.tolist()

    batch = study.replace(cache_mb=0).run(workspace=root)
    for table in ("predictions", "weights", "equity"):
        pd.testing.assert_frame_equal(
            getattr(step.result, table), getattr(batch, table), check_exact=True
        )
    as_published = step.forward.signals.merge(
        batch.predictions, on=["time", "ticker", "model"], how="left"
    )
    assert as_published["forecast_x"].equals(as_published["forecast_y"])
    assert failed == list(outage)
    assert list(step.forward.missed) == sorted(set(outage.intersection(days)) - seen)
    assert (len(step.forward.late), len(step.forward.revisions), step.forward.record) == (0, 0, 1)
    assert batch.evidence.trials == len(study.models)
    return step, computed, batch.fits.computed


def command(study_file, *flags):
    return [
        sys.executable,
        "-m",
        "quantbag",
        "update",
        str(study_file),
        "--workspace",
        str(study_file.parent),
        *flags,
    ]


def check_records(root, days, name="small"):
    """Each of ``days`` has one signal in the report and one concluded run, and the report is of the
    last.
    """
    expected = list(days.astype(str))
    assert pd.read_csv(root / "reports" / name / "signals.csv")["time"].tolist() == expected
    runs = Registry(root).runs()
    assert runs["last_bar"].tolist() == expected
    assert runs["trials"].notna().all()  # Only the first step of a record has a verdict.
    summary = json.loads((root / "reports" / name / "summary.json").read_text())
    assert summary["provenance"]["data"]["last"] == expected[-1]
    assert (root / "reports" / name / "report.html").read_text().rstrip().endswith("</html>")
    assert expected[-1] in (root / "reports" / "index.html").read_text()


KILLED_TICKERS = ["AAA", "BBB", "CCC", "DDD"]
_WAITING = """
import os, sys, time, curl_cffi, pytest, quantbag as qb, quantbag.cli, quantbag.report
from tests.fake_yahoo import FakeYahoo
from tests.scheduled import KILLED_TICKERS, daily_bars

curl_cffi.Curl.perform = lambda *_: os._exit(1)  # Nothing may get past the simulated Yahoo.
n_bars, scratch = int(sys.argv.pop(1)), sys.argv.pop(1)
yahoo = FakeYahoo().install(pytest.MonkeyPatch(), scratch)
for seed, ticker in enumerate(KILLED_TICKERS):
    yahoo.add(ticker, daily_bars(n_bars, seed), splits={"2015-02-02": 2})
yahoo.evening("2015-05-27")
qb.Study.from_file(sys.argv[2]).run(workspace=None).to_dict()
qb.download(KILLED_TICKERS[0], workspace=scratch + "/first")
started = time.monotonic()
qb.download(KILLED_TICKERS, workspace=scratch)
print(time.monotonic() - started, flush=True)
for line in sys.stdin:
    if (child := os.fork()) == 0:
        yahoo.evening(line.strip())
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            quantbag.cli.main([*sys.argv[1:], "--end", line.strip()])
        except SystemExit as end:
            os._exit(end.code or 0)
        os._exit(1)
    print(child, flush=True)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    print("ended", flush=True)
    sys.stdin.readline()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def survive_kills(root, n_kills, seed=0):
    """Each day, SIGKILL the step at a random moment and take it again.

    Returns how many kills came at each stage.

    Steps are forked from a process that has done its imports, so that every kill lands in the step
    itself. On every other day the price cache is gone, and the kill is aimed at the download of the
    whole history.
    """
    bars, rng = daily_bars(100 + 3 * n_kills + 5), random.Random(seed)
    study = write_study(
        root, bars, prices=[], tickers=KILLED_TICKERS[0], exclude=KILLED_TICKERS[1:]
    )
    arguments = [str(len(bars)), str(root / "scratch"), *command(study)[3:]]
    arguments += ["--fills", str(root / "fills.csv")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    project = Path(__file__).parents[1]
    with subprocess.Popen(
        [sys.executable, "-c", _WAITING, *arguments], text=True, cwd=project, **pipes
    ) as parent:
        download_seconds = float(parent.stdout.readline())

        def step(day, kill_after=None):
            # The broker's export grows by a share a day, at the price quoted since the split.
            fills = (bars["close"][bars.index[100] : day] / 2).rename("price").to_frame()
            fills.assign(ticker=KILLED_TICKERS[0], shares=1).to_csv(root / "fills.csv")
            print(day.date(), file=parent.stdin, flush=True)
            child, started = int(parent.stdout.readline()), time.monotonic()
            if kill_after is not None:
                time.sleep(kill_after)
                os.kill(child, signal.SIGKILL)
            parent.stdout.readline()
            print(file=parent.stdin, flush=True)
            return int(parent.stdout.readline()), time.monotonic() - started

        def cached():
            """Each ticker's closes. A file that is not whole raises."""
            entries = (cache.load(cache.path_of(root, ticker, "1d")) for ticker in KILLED_TICKERS)
            return [cache.adjusted_forward(entry.bars)["close"] for entry in entries if entry]

        kills = Counter()
        status, seconds = step(bars.index[100])
        for row in range(101, len(bars)):
            if whole := row % 2:
                shutil.rmtree(root / "data" / "prices")
            status, _ = step(
                bars.index[row], rng.uniform(0, 1.2 * download_seconds if whole else seconds)
            )
            assert status in (0, -signal.SIGKILL)
            assert (
                (root / "reports" / "small" / "report.html")
                .read_text()
                .rstrip()
                .endswith("</html>")
            )
            if status:
                (log,) = audit(root)
                assert not log.faults
                stage = "after the signal" if log.signals == row - 99 else "before the signal"
                if len(logged_fills(open_log(root, "small"))) < row - 99:
                    stage = "before the fills"
                kills["in a whole download" if len(cached()) < len(KILLED_TICKERS) else stage] += 1
                status, again = step(bars.index[row])
                seconds = 0.8 * seconds + 0.2 * again
            assert status == 0
            check_records(root, bars.index[100 : row + 1])
            logged = [fill.time for fill in logged_fills(open_log(root, "small"))]
            assert logged == list(bars.index[100 : row + 1].astype(str))
            truth = [
                daily_bars(len(bars), number)["close"][: row + 1]
                for number in range(len(KILLED_TICKERS))
            ]
            np.testing.assert_allclose(cached(), truth, rtol=1e-6)
            if kills.total() == n_kills:
                return kills
    raise AssertionError(f"only {kills} steps were killed before they ended")
