"""The cache across splits, dividends, revisions, damage, kills and other writers."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantbag.errors import DataError, StorageError, TryAgainError
from quantbag.market.yahoo import cache, download, pull
from tests.fake_yahoo import OHLC
from tests.market.test_yahoo import BARS, DAYS, assert_same, closes, last, returns


@pytest.fixture
def cached(yahoo, workspace):
    """The file of a ticker that was pulled on 2024-06-04."""
    yahoo.add("AAA", BARS, splits={"2024-03-13": 3}, dividends={"2024-02-14": 1.0})
    yahoo.evening("2024-06-04")
    pull("AAA")
    return cache.path_of(workspace, "AAA", "1d")


@pytest.mark.parametrize("listed", [True, False])
def test_a_new_split_is_no_return(yahoo, listed):
    yahoo.add("X", closes(100, 100, 51), quoted=True, splits={"2024-03-06": 2}, lists_splits=listed)
    yahoo.evening("2024-03-05")
    download("X")
    yahoo.evening("2024-03-06")
    prices = download("X")
    assert list(prices.close["X"]) == [100, 100, 102]
    assert list(prices.quoted_close["X"]) == [100, 100, 51]
    assert bool(prices.notes) != listed


def test_a_new_dividend_is_no_return(yahoo):
    yahoo.add("X", closes(100, 98), dividends={"2024-03-05": 2})
    yahoo.evening("2024-03-04")
    download("X")
    yahoo.evening("2024-03-05")
    assert returns(download("X")) == pytest.approx([0], abs=1e-12)


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("hour", ["07:00", "10:00"])
def test_on_the_morning_of_a_split_yesterdays_quote_is_kept(yahoo, tmp_path, applied, hour):
    yahoo.add(
        "X",
        closes(100, 101, 102, 51.5),
        quoted=True,
        splits={"2024-03-07": 2},
        applies_splits=applied,
    )
    yahoo.evening("2024-03-05")
    download("X")
    yahoo.at(f"2024-03-07 {hour}")
    assert list(download("X").quoted_close["X"]) == [100, 101, 102]
    assert list(download("X", workspace=tmp_path / "cold").quoted_close["X"]) == [100, 101, 102]


def test_a_split_that_yahoo_applies_late_is_never_a_return(yahoo):
    stock = yahoo.add(
        "X", closes(100, 100, 51, 51), quoted=True, splits={"2024-03-06": 2}, applies_splits=False
    )
    for day, expected in (("05", [0]), ("06", [0, 0.02]), ("07", [0, 0.02, 0])):
        stock.applies_splits = day == "07"
        yahoo.evening(f"2024-03-{day}")
        prices = download("X")
        assert returns(prices) == pytest.approx(expected)
    assert list(prices.quoted_close["X"]) == [100, 100, 51, 51]


def test_a_split_that_yahoo_never_lists_is_refused_until_declared(yahoo):
    yahoo.add("X", BARS, splits={"2024-03-06": 20}, applies_splits=False, lists_splits=False)
    yahoo.evening("2024-03-20")
    with pytest.raises(DataError, match="2024-03-06"):
        download("X")
    assert "2024-03-06" in pull("X")[0].notes[0]
    np.testing.assert_allclose(
        download("X", splits="2024-03-06:20").close["X"], BARS["close"][:"2024-03-20"], 1e-6
    )


def test_neither_a_spin_off_nor_a_first_volume_changes_an_earlier_bar(yahoo):
    bars = closes(100, 100, 100, 60).assign(volume=[0, 1e6, 1e6, 9e6])
    yahoo.add("X", bars, dividends={"2024-03-07": 40})
    yahoo.evening("2024-03-07")
    for end in ("2024-03-04", "2024-03-06"):
        assert_same(download("X").between(end=end), download("X", end=end))


days = st.integers(6, 59)


@pytest.mark.slow
@settings(max_examples=8)
@given(
    splits=st.dictionaries(days, st.sampled_from([2, 3, 1.5, 0.1, 7, 1.05]), max_size=2),
    # Two dividends of a size within a few days are rightly doubted.
    dividends=st.dictionaries(days, st.floats(0.001, 0.025), max_size=3).filter(
        lambda paid: (np.diff(sorted(paid)) > 10).all()
    ),
    visits=st.lists(
        st.tuples(days, st.sampled_from([7, 11, 18]), st.booleans()), min_size=2, max_size=6
    ),
)
def test_no_sequence_of_refreshes_changes_an_earlier_bar(yahoo, splits, dividends, visits):
    bars = BARS[:60].copy()
    for row, share in dividends.items():
        bars.loc[bars.index[row] :, OHLC] /= 1 + share
    stock = yahoo.add("X", bars, splits={DAYS[row]: ratio for row, ratio in splits.items()})
    stock.dividends = {
        DAYS[row]: share * stock.bars["close"].iloc[row] for row, share in dividends.items()
    }
    with tempfile.TemporaryDirectory() as warm, tempfile.TemporaryDirectory() as cold:
        seen = []
        for row, hour, from_the_beginning in sorted(visits):
            yahoo.at(DAYS[row] + pd.Timedelta(hours=hour))
            if from_the_beginning:
                pull("X", workspace=warm)
            seen.append(download("X", DAYS[3], workspace=warm, require_current=True))
        for prices in seen:
            assert_same(seen[-1].head(len(prices)), prices)
        assert not any("revised" in note for note in seen[-1].notes)
        np.testing.assert_allclose(
            seen[-1].close, download("X", DAYS[3], workspace=cold).close, rtol=2e-6
        )
        np.testing.assert_allclose(
            seen[-1].quoted_close["X"], stock.bars["close"][seen[-1].index], rtol=1e-6
        )


def correct_a_price(stock):
    stock.bars.loc["2024-05-30", OHLC] *= 1.02


def add_a_late_dividend(stock):
    stock.dividends["2024-05-30"] = 0.5


def drop_a_bar(stock):
    stock.bars = stock.bars.drop(pd.Timestamp("2024-05-30"))


@pytest.mark.slow
@pytest.mark.parametrize("revise", [correct_a_price, add_a_late_dividend, drop_a_bar])
def test_a_revision_is_noticed_refetched_and_noted(yahoo, cached, tmp_path, revise):
    before = download("AAA")
    revise(yahoo.stocks["AAA"])
    yahoo.stocks["AAA"].bars.loc["2024-04-15", OHLC] *= 1.01
    yahoo.stocks["AAA"].splits["2024-06-05"] = 7
    yahoo.stocks["AAA"].bars.loc["2024-06-05":, OHLC] /= 7
    yahoo.evening("2024-06-05")
    pull("AAA")
    prices = download("AAA")
    assert "revised 2 of the cached bars, from 2024-04-15 to 2024-05-30" in prices.notes[0]
    np.testing.assert_allclose(
        prices.close, download("AAA", workspace=tmp_path / "cold").close, rtol=2e-6
    )
    assert_same(prices.between(end="2024-04-12"), before.between(end="2024-04-12"))


def test_a_revision_of_old_bars_is_found_within_a_month(yahoo, cached):
    yahoo.stocks["AAA"].bars.loc["2024-01-10", OHLC] *= 1.01
    yahoo.evening("2024-07-05")
    assert "revised 1 of the cached bars, from 2024-01-10" in download("AAA").notes[0]


def test_late_volume_and_a_blanked_bar_are_no_revision(yahoo, tmp_path):
    stock = yahoo.add("X", BARS, splits={"2024-06-04": 2})
    yahoo.evening("2024-06-04")
    before = download("X")
    stock.bars["volume"] += 1000
    stock.bars.loc["2024-06-04"] = np.nan
    yahoo.evening("2024-06-05")
    prices = download("X")
    assert_same(prices.head(len(before)), before)
    np.testing.assert_allclose(prices.close["X"], BARS["close"][:"2024-06-05"], rtol=1e-6)
    assert prices.notes == ()


def test_a_ticker_given_to_another_company_is_not_spliced(yahoo, cached):
    yahoo.add("AAA", BARS["2024-08-01":] * 1.3)
    yahoo.evening("2024-09-04")
    content, prices = cached.read_bytes(), download("AAA")
    assert prices.index[0] == pd.Timestamp("2024-08-01")
    assert "shares no bar" in prices.notes[0]
    assert [path.read_bytes() for path in cached.parent.glob("*.old")] == [content]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:2000] + bytes([b[2000] ^ 1]) + b[2001:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_file_is_downloaded_again(yahoo, cached, damage):
    before = download("AAA")
    cached.write_bytes(damage(cached.read_bytes()))
    yahoo.outage = "down"
    with pytest.raises(TryAgainError):
        download("AAA")
    yahoo.outage = None
    prices = download("AAA")
    assert_same(prices, before)
    assert "damaged" in prices.notes[0]


def test_a_newer_format_is_refused_untouched(cached):
    pq.write_table(
        pq.read_table(cached).replace_schema_metadata({"quantbag": json.dumps({"format": 2})}),
        cached,
    )
    content = cached.read_bytes()
    with pytest.raises(StorageError, match="format 2"):
        download("AAA")
    assert isinstance(pull("AAA")[0].error, StorageError)
    assert cached.read_bytes() == content


def test_a_full_disk_keeps_the_old_cache(yahoo, cached, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    content = cached.read_bytes()
    yahoo.evening("2024-06-05")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        download("AAA")
    assert cached.read_bytes() == content


def test_pulls_at_once_make_one_request(yahoo, cached):
    yahoo.evening("2024-06-05")
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda _: pull("AAA")[0], range(4)))
    assert sorted(outcome.new_bars for outcome in outcomes) == [0, 0, 0, 1]
    assert len(yahoo.requests) == 2


def test_a_busy_file_can_be_read_but_not_refreshed(yahoo, cached, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_WAIT_SECONDS", 0.05)
    with cache.locked(cached):
        assert last(download("AAA")) == "2024-06-04"
        yahoo.evening("2024-06-05")
        with pytest.raises(TryAgainError, match="Another process"):
            download("AAA")


WRITERS = """
import os, sys
from pathlib import Path
from quantbag.market.yahoo import cache

path = Path(sys.argv[1])
entry = cache.load(path)
for _ in sys.stdin:
    if os.fork() == 0:
        with cache.locked(path):
            print(os.getpid(), flush=True)
            for _ in range(2000):
                cache.save(path, entry)
        os._exit(0)
    os.wait()
    print("dead", flush=True)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_writer_killed_at_any_moment_leaves_a_cache_that_opens(yahoo, cached):
    """The child only rewrites the file, so it needs no network."""
    bars, pipe = cache.load(cached).bars, subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", WRITERS, cached], stdin=pipe, stdout=pipe, text=True
    ) as parent:
        for pause in np.random.default_rng(0).uniform(0, 0.03, 20):
            print(file=parent.stdin, flush=True)
            writer = int(parent.stdout.readline())
            time.sleep(pause)
            os.kill(writer, signal.SIGKILL)
            assert parent.stdout.readline() == "dead\n"
            pd.testing.assert_frame_equal(cache.load(cached).bars, bars)
    yahoo.evening("2024-06-05")
    assert pull("AAA")[0].new_bars == 1
