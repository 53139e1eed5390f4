"""What a night takes over from the night before never shows in its files."""

from dataclasses import replace

import pytest

from quantbag.report import saving
from quantbag.study.result.tables import TABLES
from quantbag.workspace import tables
from quantbag.workspace.pieces import PIECES
from tests.scheduled import DAYS, STUDY, daily_bars, in_new_york

BARS = {ticker: daily_bars(len(DAYS), seed) for seed, ticker in enumerate(["AAA", "BBB", "CCC"])}
PRICES = in_new_york(**BARS)
POOLED = STUDY.replace(
    features=["volatility", "rsi"],
    pooled=True,
    min_train=90,
    refit_every=100,
    target="return",
    positions={"rule": "absolute"},
)
LONG_TABLES = [name for name, kind in TABLES.items() if kind.is_long]


def revised():
    close = PRICES.close.copy()
    close.iloc[110, 0] = PRICES.open.iloc[110, 0]
    return replace(PRICES, close=close)


@pytest.fixture(autouse=True)
def saves(monkeypatch):
    """Only the long tables are written, in small pieces."""
    monkeypatch.setattr(tables, "CSV_ROWS", 40)
    monkeypatch.setattr(saving, "TABLES", {name: TABLES[name] for name in LONG_TABLES})
    monkeypatch.setattr(saving, "report_html", lambda page: "")
    monkeypatch.setattr(saving, "add_pictures", lambda reuse, page: None)
    monkeypatch.setattr(saving, "_explanations", lambda *_: saving._no_explanations())


def test_a_nights_tables_are_those_of_a_run_from_scratch(step, tmp_path):
    folder = step(120, POOLED, PRICES).report.parent
    assert (folder / PIECES).exists()
    for row, prices in ((122, PRICES), (123, revised())):
        step(row, POOLED, prices)
        afresh = POOLED.run(prices.head(row + 1), workspace=None)
        afresh.save(tmp_path / "afresh")
        assert len(afresh.trades) > tables.CSV_ROWS
        for file in (TABLES[name].file for name in LONG_TABLES):
            assert (folder / file).read_bytes() == (tmp_path / "afresh" / file).read_bytes(), file
