"""What a night takes over from the night before never shows in its files."""

import pytest

import quantbag as qb
from quantbag.report import saving
from quantbag.study.result import cross_section
from quantbag.study.result.known_ics import KnownICs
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
REUSED = ["ic", *(name for name, kind in TABLES.items() if kind.is_long)]


def revised():
    bars = BARS["AAA"].copy()
    bars.iloc[110, :4] *= 1.02
    return in_new_york(**BARS | {"AAA": bars})


@pytest.fixture(autouse=True)
def saves(monkeypatch):
    """Only the tables that a night reuses are written, in small pieces."""
    monkeypatch.setattr(tables, "CSV_ROWS", 40)
    monkeypatch.setattr(saving, "TABLES", {name: TABLES[name] for name in REUSED})
    monkeypatch.setattr(saving, "report_html", lambda page: "")
    monkeypatch.setattr(saving, "add_pictures", lambda reuse, page: None)
    monkeypatch.setattr(saving, "_explanations", lambda *_: saving._no_explanations())


def test_a_nights_tables_are_those_of_a_run_from_scratch(step, tmp_path):
    folder = step(120, POOLED, PRICES).report.parent
    assert (folder / PIECES).exists()
    for row, prices in ((122, PRICES), (123, revised())):
        step(row, POOLED, prices)
        afresh = POOLED.run(prices.head(row + 1), workspace=None)
        afresh.save(tmp_path / str(row))
        assert len(afresh.trades) > tables.CSV_ROWS
        for file in (TABLES[name].file for name in REUSED):
            assert (folder / file).read_bytes() == (tmp_path / str(row) / file).read_bytes(), file


def test_only_the_ics_of_changed_dates_are_worked_out_again(monkeypatch):
    study = qb.Study(models=[{"kind": "momentum", "window": 30, "skip": 1}, "reversal"])
    yesterday = KnownICs()
    cross_section.ic(study.run(PRICES.head(120), workspace=None).run, [2], yesterday)
    run = study.run(revised().head(121), workspace=None).run
    afresh = cross_section.ic(run, [2])
    n_dates = []
    correlations = cross_section.correlations

    def counted(forecasts, returns):
        n_dates.append(len(forecasts.values))
        return correlations(forecasts, returns)

    monkeypatch.setattr(cross_section, "correlations", counted)
    assert cross_section.ic(run, [2], KnownICs(yesterday.to_bytes())).equals(afresh)
    assert 3 <= min(n_dates) <= max(n_dates) <= 7
