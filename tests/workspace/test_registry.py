import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from quantbag.errors import QuantbagError, StorageError, TryAgainError
from quantbag.evidence import Trial
from quantbag.study.tries import compare_runs
from quantbag.workspace import registry as module
from quantbag.workspace import registry_file
from quantbag.workspace.registry import Entry, Registry

MARKET = pd.Series(
    np.random.default_rng(0).normal(0, 0.01, 2000),
    pd.date_range("2010-01-01", periods=2000, unit="us"),
)
MARKET.iloc[0] = np.nan


@pytest.fixture
def registry(workspace):
    return Registry(workspace)


def returns_of(market):
    return pd.DataFrame({"net": market / 2, "excess": market / 3, "comparator": market / 4}).iloc[
        100:
    ]


def record(registry, market=MARKET, identities=None, **options):
    identities = identities or {"forest": "f"}
    trials = {model: Trial(model, returns_of(market), 5, False) for model in identities}
    given = {
        "name": "study",
        "spec": {"lags": 5},
        "fingerprint": str(market.sum()),
        "versions": {"quantbag": "1"},
    }
    given |= {key: options.pop(key) for key in list(options) if key in given}
    entry = Entry(identities=identities, trials=trials, market=market, **given)
    return registry.record(entry, **options)


def in_a_process(registry, code):
    start = (
        "from tests.workspace.test_registry import *; registry = "
        f"Registry({str(registry.path.parents[1])!r})"
    )
    return subprocess.Popen(
        [sys.executable, "-c", f"{start}\n{code}"], cwd=Path(__file__).parents[2]
    )


def test_reading_creates_nothing(registry, workspace):
    assert registry.count_trials() == 0
    assert registry.runs().empty and "verdict" in registry.runs()
    with pytest.raises(QuantbagError, match="no run 1"):
        registry.run(1)
    assert not workspace.exists()


def test_other_trials_come_back_as_they_went_in(registry, monkeypatch):
    monkeypatch.setattr(module, "BATCH_BYTES", 100_000)
    assert not record(registry, identities={name: name for name in "abc"}).others
    recorded = record(registry, identities={"c": "c", "d": "d", "twin": "d", "e": "e"})
    assert (recorded.run_id, recorded.n_trials, [other.label for other in recorded.others]) == (
        2,
        5,
        ["a", "b"],
    )
    assert [other.label for other in record(registry).others[1:]] == ["b", "c", "twin", "e"]
    other = recorded.others[-1]
    assert (other.horizon, other.tradable) == (5, False)
    pd.testing.assert_frame_equal(
        other.returns, returns_of(MARKET).rename_axis("time"), check_freq=False
    )


def test_repeats_and_newer_bars_are_one_trial_and_each_new_earlier_end_is_another(registry):
    ends = [1000, 1000, 1200, 1000, 800, 800, 900, 1100, 1300, 1200, 900]
    assert [record(registry, MARKET[:end]).n_trials for end in ends] == [
        1,
        1,
        1,
        1,
        2,
        2,
        3,
        4,
        4,
        4,
        4,
    ]
    others = record(registry, identities={"other": "o"}).others
    assert [len(other.returns) + 100 for other in others] == [1300, 800, 900, 1100]
    assert len(registry.runs()) == 12


@pytest.mark.parametrize(
    ("change", "trials"),
    [
        (lambda market: market.round(4), 1),
        (lambda market: market.mask(market.index == market.index[1499], 0.03), 1),
        (lambda market: market.drop(market.index[[50, 700]]), 1),
        (lambda market: market.set_axis(market.index.as_unit("ns")), 1),
        (lambda market: market + np.random.default_rng(1).normal(0, 0.001, 2000), 2),
        (lambda market: market.mask(market < -0.026, 0.05), 2),
        (lambda market: -market, 2),
        (lambda market: market[::5], 2),
        (lambda market: market.shift(5000, freq="D"), 2),
    ],
    ids=[
        "rounded",
        "revised",
        "dropped",
        "unit",
        "similar",
        "doctored",
        "different",
        "weekly",
        "disjoint",
    ],
)
def test_one_name_is_one_trial_only_on_the_same_data(registry, change, trials):
    record(registry, MARKET[:1500])
    assert record(registry, change(MARKET)).n_trials == trials
    assert record(registry, MARKET[:1500]).n_trials == trials


def test_once_reuses_only_the_very_same_run(registry):
    record(registry)
    record(registry, identities={"other": "o"})
    again = record(registry, once=True)
    assert (again.run_id, len(again.others)) == (1, 1)
    assert record(registry, once=True, spec={"lags": 6}).run_id == 3
    assert record(registry, once=True, fingerprint="revised").run_id == 4


def test_daily_updates_keep_one_copy_of_the_returns(registry):
    record(registry, MARKET[:1940])
    first = registry.path.stat().st_size
    for end in range(1941, 2000):
        record(registry, MARKET[:end], once=True)
    assert registry.count_trials() == 1
    assert registry.path.stat().st_size < 2 * first


def test_runs_are_listed_shown_and_compared(registry):
    name = "x'); DROP TABLE runs; --é"
    record(registry, name=name, spec={"lags": 5, "costs": {"trade_bps": 5}})
    record(
        registry,
        name=name,
        spec={"lags": 5, "costs": {"trade_bps": 9}, "start": pd.Timestamp("2010-01-01").date()},
    )
    figures = {"forest": {"sharpe": 0.5}}
    registry.conclude({1: {"verdict": "no_edge", "trials": np.int64(1), "figures": figures}})
    runs = registry.runs()
    assert runs.loc[1, ["name", "last_bar", "models", "trials"]].tolist() == [
        name,
        "2015-06-23",
        "forest",
        1,
    ]
    assert runs["verdict"].isna().tolist() == [False, True]
    assert registry.run(runs.index[1])["trials"] == {"forest": 1}
    assert compare_runs(registry.path.parents[1], [1, 2]).T.to_dict("list") == {
        "costs.trade_bps": [5, 9],
        "start": [None, "2010-01-01"],
        "figures.forest.sharpe": [0.5, None],
        "trials": [1, None],
        "verdict": ["no_edge", None],
    }
    with pytest.raises(QuantbagError, match="no run"):
        registry.run(10**30)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: b"not a database" * 100, "damaged"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content.replace(MARKET.to_numpy()[500].tobytes(), bytes(8)), "checksum"),
        (lambda content: content[:60] + (99).to_bytes(4) + content[64:], "format 99"),
    ],
    ids=["emptied", "foreign", "cut", "altered", "newer"],
)
def test_a_damaged_or_newer_file_is_refused_untouched(registry, damage, message):
    record(registry)
    content = damage(registry.path.read_bytes())
    registry.path.write_bytes(content)
    with pytest.raises(StorageError, match=message):
        record(registry)
    assert registry.path.read_bytes() == content


def test_a_full_disk_loses_nothing(registry, monkeypatch):
    def connect(*args, connect=sqlite3.connect, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA max_page_count = 1")
        return db

    record(registry)
    monkeypatch.setattr(sqlite3, "connect", connect)
    with pytest.raises(StorageError, match="Free some space"):
        record(registry, -MARKET)
    assert (len(registry.runs()), registry.count_trials()) == (1, 1)


def test_a_busy_registry_says_to_try_again(registry, monkeypatch):
    record(registry)
    monkeypatch.setattr(registry_file, "WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(registry.path)) as holder, pytest.raises(TryAgainError):
        holder.execute("BEGIN IMMEDIATE")
        record(registry)


@pytest.mark.slow
def test_processes_share_a_new_registry_and_one_that_dies_leaves_nothing(registry):
    code = """
import os
from quantbag.workspace.trials import IDENTITY_PREFIX
for i in range(15):
    shared = f'{IDENTITY_PREFIX}{i}'
    record(registry, identities={'shared': shared, 'own': f'{shared}/{os.getpid()}'})
module._count_trials = lambda *_: os._exit(9)
record(registry, pd.concat([MARKET] * 200))
"""
    processes = [in_a_process(registry, code) for _ in range(2)]
    assert [process.wait() for process in processes] == [9, 9]
    assert (len(registry.runs()), registry.count_trials()) == (30, 45)
    assert len(list(record(registry).others)) == 45
