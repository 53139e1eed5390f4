"""Long CSV files copy the pieces that have not changed, and come out as if written afresh."""

import numpy as np
import pandas as pd
import pytest

from quantbag.report.pieces import PIECES, Pieces
from quantbag.workspace import tables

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

    def save(*parts):
        afresh = b"".join(tables.csv_content(parts, DAYS)())
        made.clear()
        pieces = Pieces(tmp_path)
        written = b"".join(pieces.csv("weights.csv", parts, DAYS))
        (tmp_path / "weights.csv").write_bytes(written)
        pieces.save()
        assert written == afresh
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


@pytest.mark.parametrize("listed", [None, "", "[]", '{"weights.csv": 3}'])
def test_a_changed_file_or_a_damaged_list_costs_only_time(save, tmp_path, listed):
    save(TABLE)
    if listed is None:
        file = tmp_path / "weights.csv"
        file.write_bytes(file.read_bytes().replace(b"AAA", b"ZZZ"))
    else:
        (tmp_path / PIECES).write_text(listed)
    assert save(TABLE) == 3200


def test_short_tables_leave_no_list(save, tmp_path):
    save(TABLE)
    save(TABLE[:10])
    assert not (tmp_path / PIECES).exists()
