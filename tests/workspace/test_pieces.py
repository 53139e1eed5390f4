"""Long CSV files copy the pieces that have not changed, and come out as if written afresh."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from quantbag.workspace import tables
from quantbag.workspace.outputs import read_manifest, save_files, text_content
from quantbag.workspace.pieces import PIECES

DAYS = pd.bdate_range("2020-01-01", periods=3200)
TABLE = pd.DataFrame(
    {
        "time": DAYS,
        "ticker": ["AAA", "BBB"] * 1600,
        "weight": np.where(np.arange(3200) % 7, np.random.default_rng(0).normal(size=3200), np.nan),
    }
)


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Saves a table in pieces of 512 rows, checks the file, and counts the rows made into text."""
    monkeypatch.setattr(tables, "CSV_ROWS", 512)
    made = []
    text = tables._text
    monkeypatch.setattr(
        tables, "_text", lambda rows, how: made.append(len(rows)) or text(rows, how)
    )

    def save(*parts, calendar=DAYS):
        afresh = b"".join(tables.csv_content(parts, calendar)())
        made.clear()
        save_files(tmp_path, {"weights.csv": lambda: tables.csv_pieces(parts, calendar)})
        assert (tmp_path / "weights.csv").read_bytes() == afresh
        assert read_manifest(tmp_path)["weights.csv"] == [hashlib.sha256(afresh).hexdigest()]
        return sum(made)

    return save


def test_only_new_and_changed_rows_are_made_into_text(save):
    other = TABLE.assign(weight=-TABLE["weight"])
    assert save(TABLE[:2570], other[:2570]) == 2 * 2570
    assert save(TABLE[:2571], other[:2571]) == 2 * 11
    revised = TABLE.copy()
    revised.loc[20, "weight"] += 1e-12
    assert save(revised[:2571], other[:2571]) == 512 + 2 * 11
    assert save(revised[:2571].replace("BBB", "CCC")) == 2571


@pytest.mark.parametrize("text_type", [object, "string", "category"])
def test_a_changed_word_or_form_of_the_times_is_written_anew(save, text_type):
    table = TABLE[:1024].astype({"ticker": text_type})
    save(table)
    assert save(table) == 0
    table.loc[600, "ticker"] = "BBB"
    assert save(table) == 512
    assert save(table, calendar=DAYS + pd.Timedelta(hours=9)) == 1024


@pytest.mark.parametrize("listed", ["", "[]", '{"weights.csv": 3}', '{"format": 1, "files": 3}'])
def test_a_damaged_list_costs_only_time(save, tmp_path, listed):
    save(TABLE)
    (tmp_path / PIECES).write_text(listed)
    assert save(TABLE) == 3200


@pytest.mark.parametrize("shift", [1, -(10**9), 10**9])
def test_a_misplaced_piece_is_not_copied(save, tmp_path, shift):
    save(TABLE[:1024])
    listed = json.loads((tmp_path / PIECES).read_text())
    first, _ = listed["files"]["weights.csv"].values()
    first[1] += shift
    (tmp_path / PIECES).write_text(json.dumps(listed))
    assert save(TABLE[:1024]) == 512


def test_a_list_that_a_killed_save_left_behind_is_not_believed(save, tmp_path):
    save(TABLE)
    old_list = (tmp_path / PIECES).read_bytes()
    save(TABLE.replace("AAA", "ZZZ"))
    (tmp_path / PIECES).write_bytes(old_list)
    assert save(TABLE) == 3200
    (tmp_path / "weights.csv").unlink()
    assert save(TABLE) == 3200


def test_a_save_of_other_files_keeps_the_pieces(save, tmp_path):
    save(TABLE)
    save_files(tmp_path, {"summary.json": text_content("{}")})
    assert save(TABLE) == 3200 % 512


def test_short_tables_leave_no_list(save, tmp_path):
    save(TABLE)
    save(TABLE[:10])
    assert not (tmp_path / PIECES).exists()
