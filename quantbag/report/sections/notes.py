"""What the figures rest on: the data, the assumptions and the settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from quantbag.report import figures, pnl_plots
from quantbag.report.figures import GAIN, MONEY, SHARE, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Bullets, Facts, Figure, Fold, Part, Section, Widget
from quantbag.report.study_file import as_toml
from quantbag.report.tables import TICKER, Column, Table, table_of
from quantbag.study import BENCHMARK, Result
from quantbag.words import counted

FEW_NOTES = 8
MOST_LISTED = 300
_FILLS = {
    "next_open": "at the next open",
    "next_close": "at the next close",
    "same_close": "at that same close, which cannot be traded",
}


def answer(page: Page, model: str) -> str:
    result = page.result
    data = result.provenance["data"]
    tickers = counted(len(page.tickers), "ticker")
    if len(page.tickers) < len(data["tickers"]):
        tickers += f" that could be held, of {len(data['tickers']):,} loaded,"
    sentence = (
        f"It rests on {tickers} and {counted(data['bars'], 'bar')} from {data['first']} to "
        f"{data['last']}. Orders fill {_FILLS[result.provenance['study']['fill']]}."
    )
    doubts = result.rows_of("doubts", model)
    doubts = doubts[doubts["ticker"].isin(page.tickers)]
    if len(doubts):
        held = doubts[doubts["pnl"] != 0]
        sentence += (
            f" {counted(len(doubts), 'price move')} may be false; {shortened(model)} was in "
            f"{len(held):,} of them."
        )
    return sentence


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    notes = _sorted_notes(page)
    main = notes.general + notes.of_held
    yield _bullets(main[:FEW_NOTES])
    yield Fold(counted(len(main) - FEW_NOTES, "more note"), [_bullets(main[FEW_NOTES:])])
    title = f"{counted(len(notes.of_other_models), 'note')} on the other accounts"
    yield Fold(title, [_bullets(notes.of_other_models)])
    title = f"{counted(len(notes.of_unheld), 'note')} mostly on tickers that could not be held"
    yield Fold(title, [_bullets(notes.of_unheld)])
    yield Fold("Assumptions", [Facts(list(_assumptions(result)))])
    yield Fold("Price moves that may be faults", [Figure(_doubts(page), "wide", "doubts")])
    outside = [
        Figure(_coverage(result), "wide", "coverage"),
        Figure(pnl_plots.members(result), saved="members"),
        Figure(pnl_plots.rates(result), saved="rates"),
        Figure(_unmatched(result), saved="unmatched"),
    ]
    yield Fold("The universe, the rates and the outside tables", outside)
    settings = Widget("settings.html", {"settings": as_toml(result.provenance["study"])})
    yield Fold("The study, to run again", [Facts(list(_provenance(page))), settings])
    yield Widget("files.html", empty=not page.files)


class _Notes(NamedTuple):
    general: list[str]
    of_held: list[str]
    of_unheld: list[str]
    of_other_models: list[str]


def _sorted_notes(page: Page) -> _Notes:
    """Split the notes by the model or the tickers that they name."""
    loaded = set(page.result.provenance["data"]["tickers"])
    holdable = set(page.tickers)
    other_models = {*page.result.models, BENCHMARK} - {page.best}
    notes = _Notes([], [], [], [])
    for note in page.result.notes:
        named = loaded & {word.rstrip(".") for word in re.split(r"[\s,:;()]+", note)}
        if note.partition(": ")[0] in other_models:
            notes.of_other_models.append(note)
        elif not named:
            notes.general.append(note)
        elif 2 * len(named & holdable) >= len(named):
            notes.of_held.append(note)
        else:
            notes.of_unheld.append(note)
    # The notes on the run come after those on reading the files, and matter more.
    notes.general.reverse()
    return notes


def _bullets(notes: list[str]) -> Bullets:
    texts = [shortened(note, 1000) for note in notes[:MOST_LISTED]]
    if len(notes) > MOST_LISTED:
        texts.append(f"summary.json has the other {len(notes) - MOST_LISTED:,}.")
    return Bullets(texts)


def _assumptions(result: Result) -> Iterator[tuple[str, str]]:
    study = result.provenance["study"]
    chosen = "The tickers were chosen with hindsight. Those"
    if study.get("universe"):
        chosen = "The universe says who could be held when. Members"
    yield (
        "Survivorship",
        f"{chosen} that failed or were delisted are absent unless the prices include them, which "
        "flatters buy-and-hold and any strategy that leans long.",
    )
    yield (
        "Timing",
        f"A decision uses bars up to its close, and fills {_FILLS[study['fill']]}. Each fit uses "
        "only labels known by then.",
    )
    yield "Costs", _costs(study["costs"])
    yield "Fills", _volume_limit(study["costs"].get("max_participation"))
    for model in study["models"]:
        orders = _orders(model.get("positions") or study["positions"])
        yield f"Orders of {shortened(model['name'], 16)}", orders
    yield (
        "Money",
        f"The account starts at {WHOLE(study['cash'])}. Returns include dividends where the source "
        "adjusts for them.",
    )
    yield (
        "Other tries",
        "Ideas that were tried elsewhere, or suggested by knowing how these years went, are not "
        "among the trials. Each one makes the p-values too kind.",
    )


def _rate(bps: Any) -> str:
    if bps is None:
        return "an estimated rate"
    return f"{bps:g} bp" if isinstance(bps, int | float) else "each ticker’s given rate"


def _costs(costs: Mapping[str, Any]) -> str:
    spread = f"a spread of {_rate(costs['spread_bps'])}"
    if costs["spread_bps"] is None:
        spread = "a spread estimated from past bars for thinly traded tickers"
    impact = f"market impact of {costs['impact']:g}" if costs["impact"] else "no market impact"
    risk_free = "that changes through time"
    if not isinstance(costs["risk_free"], Mapping):
        risk_free = f"of {figures.percent(2)(costs['risk_free'] or 0)}"
    return (
        f"{_rate(costs['trade_bps'])} a trade, {spread}, {impact}, {_rate(costs['borrow_bps'])} a "
        f"year on shorts, and {_rate(costs['financing_bps'])} a year on borrowed cash over a "
        f"risk-free rate {risk_free}. Taxes are left out."
    )


def _volume_limit(participation: Any) -> str:
    limit = "Volume sets no limit on an order."
    if isinstance(participation, int | float):
        limit = (
            f"Where volume is known, an order takes at most {100 * participation:g}% of a bar’s "
            "usual volume, and the rest waits."
        )
    return f"{limit} Nothing fills against a locked bar. Any ticker can be borrowed to sell short."


def _orders(positions: Mapping[str, Any]) -> str:
    sentences = []
    exits = positions.get("exits")
    if exits:
        settings = [f"{key} = {value}" for key, value in exits.items() if value is not None]
        sentences.append(f"Exits: {', '.join(settings)}.")
    if positions.get("limit_bps") is not None:
        sentences.append(
            f"It enters by limit orders {_rate(positions['limit_bps'])} better than the close, "
            "which fill only where the price trades through them."
        )
    return " ".join(sentences)


def _provenance(page: Page) -> Iterator[tuple[str, str]]:
    result = page.result
    data = result.provenance["data"]
    versions = [f"{name}\xa0{version}" for name, version in result.provenance["versions"].items()]
    yield "Run", f"{result.run_id} in the workspace's registry" if result.run_id else ""
    yield "Source", shortened(data["source"] or "", 300)
    yield "Fingerprint", data["fingerprint"]
    yield "Tickers", ", ".join(shortened(ticker) for ticker in page.tickers)
    yield "Versions", ", ".join(versions)


def _coverage(result: Result) -> Table:
    columns = [
        Column("column", "Column"),
        Column("table", "Table"),
        Column("coverage", "Bars with a value", SHARE),
        Column("n_tickers", "Tickers", WHOLE),
        Column("median_age_days", "Median age, days", WHOLE),
        Column("max_age_days", "Oldest", WHOLE),
    ]
    reading = "How much of the panel each outside column reaches, and how old its values are."
    return table_of("Coverage of the outside tables", reading, result.coverage, columns)


def _unmatched(result: Result) -> Table:
    columns = [TICKER, Column("table", "Named in"), Column("rows", "Rows", WHOLE)]
    reading = "They take no part. Look for other spellings, and for companies that failed."
    return table_of("Tickers with no prices", reading, result.unmatched, columns, MOST_LISTED)


def _doubts(page: Page) -> Table:
    table = page.result.rows_of("doubts", page.best)
    table = table[table["ticker"].isin(page.tickers)]
    table = table.sort_values("pnl", key=abs, ascending=False, kind="stable")
    columns = [
        TICKER,
        Column("time", "Bar"),
        Column("move", "Move", GAIN),
        Column("pnl", f"PnL of {shortened(page.best, 20)}", MONEY),
        Column("reason", "Why", prose=True),
    ]
    reading = "The PnL is at the prices as loaded. The challenges say what the moves were worth."
    return table_of("Doubtful moves", reading, table, columns, MOST_LISTED)


SECTION = Section("notes", "Notes", 100, answer, parts)
