"""What the published signals have earned."""

from collections.abc import Iterator

import pandas as pd

from quantbag.report import figures, pnl_plots
from quantbag.report.figures import FINE, RATIO, p_value, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Facts, Figure, Fold, Part, Section, each_model
from quantbag.report.record import Record
from quantbag.report.sections.signals import signal_parts
from quantbag.report.tables import MODEL, TICKER, Column, Table, in_units, table_of
from quantbag.words import counted

MOST_DAYS = 30


def answer(page: Page, model: str) -> str:
    record = _record(page)
    facts = record.facts
    pnl = facts["pnl"].get(model, {})
    sentences = []
    if _has_traded(page) and pnl.get("forward") is not None:
        earned = (
            f"Since {facts['first_bar']}, the published signals of {shortened(model)} have earned "
            f"{FINE(pnl['forward'])}"
        )
        if pnl.get("low") is not None:
            earned += f", where the backtest implied {FINE(pnl['low'])} to {FINE(pnl['high'])}"
        sentences.append(f"{earned}.")
    sentences.append(record.sentence)
    if facts["missed"] or facts["late"]:
        missed = counted(len(facts["missed"]), "bar")
        sentences.append(f"It missed {missed} and was late on {len(facts['late']):,}.")
    else:
        sentences.append("Every signal was published in time.")
    return " ".join(filter(None, sentences))


def parts(page: Page) -> Iterator[Part]:
    record = _record(page)
    yield from signal_parts(page, record.table("forward_targets"))
    if _has_traded(page):
        yield each_model(page, "The record of", _model_parts)
        yield Figure(_standing(record), "wide narrow")
    yield Facts(_facts(record))
    yield Fold("Signals that today's prices would change", [Figure(_revisions(page), "wide")])


def _record(page: Page) -> Record:
    assert page.record is not None
    return page.record


def _has_traded(page: Page) -> bool:
    return bool(_record(page).facts["first_bar"] != page.result.provenance["data"]["last"])


def _model_parts(page: Page, model: str) -> Iterator[Part]:
    pnl = _record(page).table("forward_pnl")
    yield Figure(pnl_plots.forward_pnl(page.result, pnl, model), "wide", "forward_pnl")


def _facts(record: Record) -> list[tuple[str, str]]:
    facts = record.facts
    began = figures.moment(record.began_at)
    revised = counted(len(facts["revisions"]), "signal")
    return [
        ("Record", f"Number {facts['record']}, begun {began}. A new strategy starts another."),
        ("Missed", _bars(facts["missed"], "with no signal published, and never filled in later")),
        ("Late", _bars(facts["late"], "with a signal that came after its fill, and took the next")),
        ("Revised", f"{revised} would differ on today's prices." if facts["revisions"] else ""),
        *(("Note", note) for note in facts.get("notes", ())),
    ]


def _bars(stamps: list[str], meaning: str) -> str:
    if not stamps:
        return ""
    earlier = "… " if len(stamps) > MOST_DAYS else ""
    return f"{counted(len(stamps), 'bar')} {meaning}: {earlier}{', '.join(stamps[-MOST_DAYS:])}."


def _standing(record: Record) -> Table:
    table = pd.DataFrame.from_dict(record.facts["pnl"], orient="index").rename_axis("model")
    table = table.rename(columns={"low": "median_low", "high": "median_high"})
    columns = [
        MODEL,
        Column("forward", "Earned", FINE),
        Column("median", "Expected", FINE, interval=True),
        Column("p", "p of its alpha", p_value),
    ]
    reading = "Net return, and the backtest's median and 95% range over as many bars."
    return table_of("Since the record began", reading, table, columns)


def _revisions(page: Page) -> Table:
    rows = _record(page).facts["revisions"][::-1]
    table, unit = in_units(page.result, pd.DataFrame(rows or {"model": []}))
    columns = [
        MODEL,
        TICKER,
        Column("time", "Decided"),
        Column("forecast", f"Forecast ({unit})", RATIO),
        Column("revised_forecast", "Would now be", RATIO),
        Column("weight", "Weight", _weight),
        Column("revised_weight", "Would now be", _weight),
    ]
    reading = "Newest first. The record keeps them as they were published."
    return table_of("Revisions", reading, table, columns)


def _weight(weight: float) -> str:
    return "hold" if pd.isna(weight) else FINE(weight)


SECTION = Section("forward", "Forward", 10, answer, parts, lambda page: page.record is not None)
