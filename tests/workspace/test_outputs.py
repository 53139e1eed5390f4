import csv
import errno
import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import StorageError, TryAgainError
from quantbag.study.result import saved
from quantbag.workspace import outputs
from quantbag.workspace.outputs import LOCK, MANIFEST, text_content
from quantbag.workspace.tables import csv_content

OLD = {
    "a.csv": "old a",
    "charts/gone.png": "old chart",
    "signals.csv": "signals",
    "report.html": "old page",
}
NEW = {"a.csv": "new a", "charts/new.png": "new chart", "report.html": "new page"}


def save(folder, texts):
    outputs.save_files(
        folder, {name: text_content(text) for name, text in texts.items()}, stale=["charts/*"]
    )


def contents(folder, leave_out=(MANIFEST, LOCK)):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in leave_out)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_our_stale_charts_go_and_everything_else_stays(tmp_path):
    save(tmp_path, OLD | {"charts/edited.png": "ours"})
    theirs = {"notes.txt": "mine", "charts/mine.png": "mine", "charts/edited.png": "with my arrows"}
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    save(tmp_path, NEW)
    assert contents(tmp_path) == NEW | theirs | {"signals.csv": "signals"}
    save(tmp_path, {"signals.csv": "still ours to replace"})


@pytest.mark.parametrize(
    "make", [lambda p: p.write_text("mine"), Path.mkdir, lambda p: p.symlink_to("nowhere")]
)
def test_a_users_file_is_refused_before_anything_is_touched(tmp_path, make):
    make(tmp_path / "report.html")
    with pytest.raises(StorageError, match=r"report\.html, which quantbag did not write"):
        save(tmp_path, NEW)
    assert os.listdir(tmp_path) == ["report.html"]


def test_a_file_edited_since_is_the_users(tmp_path):
    save(tmp_path, OLD)
    (tmp_path / "a.csv").write_text("with my column")
    before = contents(tmp_path, [LOCK])
    with pytest.raises(StorageError, match=r"a\.csv"):
        save(tmp_path, NEW)
    assert contents(tmp_path, [LOCK]) == before
    (tmp_path / "a.csv").unlink()
    save(tmp_path, NEW)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"format": 99, "files": 7}', "upgrade"),
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": "1"}', "damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused_untouched(tmp_path, manifest, message):
    (tmp_path / MANIFEST).write_text(manifest)
    with pytest.raises(StorageError, match=message):
        save(tmp_path, NEW)
    assert contents(tmp_path, []) == {MANIFEST: manifest}


def test_a_newer_summary_means_a_newer_folder():
    assert saved.FORMAT <= outputs.FORMAT


def test_a_manifest_reaches_nothing_outside_its_folder(tmp_path):
    save(tmp_path, {"kept.png": "mine"})
    save(tmp_path / "out", NEW)
    hashes = json.loads((tmp_path / MANIFEST).read_text())["files"]["kept.png"]
    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    manifest["files"]["charts/../../kept.png"] = hashes
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(manifest))
    save(tmp_path / "out", NEW)
    assert (tmp_path / "kept.png").read_text() == "mine"


@pytest.mark.parametrize("room", range(len(NEW) + 1))
def test_a_full_disk_leaves_the_last_report_whole(tmp_path, monkeypatch, room):
    save(tmp_path, OLD)
    before, writes = contents(tmp_path, [LOCK]), iter(range(room))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match="No space left"):
        save(tmp_path, NEW)
    assert contents(tmp_path, [LOCK]) == before


def test_the_next_save_takes_over_from_a_kill_at_any_moment(tmp_path, monkeypatch):
    """A kill leaves the folder as it was just then, so copy it before every rename and deletion."""
    folder, moments = tmp_path / "out", []
    save(folder, OLD)

    def after_a_copy(act):
        def copy_then_act(*args, **kwargs):
            moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
            return act(*args, **kwargs)

        return copy_then_act

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_copy(Path.replace))
        patch.setattr(Path, "unlink", after_a_copy(Path.unlink))
        save(folder, NEW)
    assert {contents(moment)["report.html"] for moment in moments} == {"old page", "new page"}
    for moment in moments:
        save(moment, {"a.csv": "third", "report.html": "third"})
        assert contents(moment) == {
            "a.csv": "third",
            "report.html": "third",
            "signals.csv": "signals",
        }


def test_saves_at_once_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run: save(tmp_path, dict.fromkeys(NEW, str(run))), range(8)))
    assert set(contents(tmp_path)) == set(NEW)
    assert len(set(contents(tmp_path).values())) == 1


def test_a_busy_folder_is_worth_trying_again(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "WAIT_SECONDS", 0)
    with FileLock(tmp_path / LOCK), pytest.raises(TryAgainError):
        save(tmp_path, NEW)


def test_a_file_in_place_of_the_folder_gets_a_message(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(StorageError, match="out"):
        save(tmp_path / "out", NEW)
    assert contents(tmp_path) == {"out": "mine"}


def rows_of(**columns):
    text = b"".join(csv_content([pd.DataFrame(columns)])()).decode()
    return list(csv.reader(io.StringIO(text, newline="")))


@given(st.lists(st.floats(), max_size=20))
def test_floats_read_back_exactly(values):
    cells = [row[0] for row in rows_of(x=np.array(values), y=1)[1:]]
    np.testing.assert_array_equal([float(cell or "nan") for cell in cells], values)
    assert "nan" not in cells


@given(st.lists(st.text(" \t\r\n=+-@\"',;a1日", min_size=1), min_size=1, max_size=5))
def test_text_stays_whole_and_never_starts_a_formula(words):
    for word, (cell, _) in zip(words, rows_of(word=words, y=-1)[1:], strict=True):
        assert cell in (word, f"'{word}")
        assert not cell.lstrip().startswith(tuple("=+-@"))


def test_ordinary_cells_are_plain(monkeypatch):
    monkeypatch.setattr("quantbag.workspace.tables.CSV_ROWS", 2)
    days = pd.to_datetime(["2020-01-02", None, "1960-01-04"])
    table = pd.DataFrame(
        {
            "time": days,
            "ticker": ["BRK-B", "^GSPC", None],
            "weight": [-0.5, np.nan, 1],
            "late": False,
        }
    )
    assert b"".join(csv_content([table[:1], table[1:]])()) == (
        b"time,ticker,weight,late\n2020-01-02,BRK-B,-0.5,false\n,^GSPC,,false\n1960-01-04,,1,false\n"
    )
    assert b"".join(csv_content([table[:0]])()) == b"time,ticker,weight,late\n"


@pytest.mark.parametrize("step", ["30min", "250ms"])
def test_intraday_times_keep_their_instant_through_a_change_of_clocks(step):
    times = pd.date_range("2024-11-03 00:30", periods=6, freq=step, tz="America/New_York")
    cells = [row[0] for row in rows_of(time=times)[1:]]
    assert list(pd.to_datetime(cells, utc=True)) == list(times)
    assert cells[0].startswith("2024-11-03 00:30:00")


def test_an_intraday_part_that_is_all_at_midnight_is_written_like_the_rest():
    table = pd.DataFrame({"time": (hours := pd.date_range("2024-01-02", periods=2, freq="h"))})
    text = b"".join(csv_content([table[:1], table[1:]], hours)())
    assert text == b"time\n2024-01-02 00:00:00\n2024-01-02 01:00:00\n"
