"""A user's decisions on doubtful moves, from read options or a file."""

import csv
import datetime as dt
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from quantbag.errors import DataError
from quantbag.market.options import EVENTS, ReadOptions, parse_event, parse_ratio
from quantbag.market.tabular.dates import parse_times
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tabular.vocabulary import field_of
from quantbag.market.tickers import one_form

HEADER = ("ticker", "date", "decision", "move", "reason")
_DECISION = re.compile(r"(real|true|keep)|(false|remove)|(split|spin[ _-]?off)[\s:=]*(\d.*|\..*)")
_FORMULA_MARKS = ("=", "+", "-", "@", "'")
Decision = tuple[str, str | None, dt.date, float | None]
"""The option that it belongs to, the ticker or None for all, the date, and any ratio."""


@dataclass
class Decided:
    """The decisions about one ticker."""

    all_real: bool = False
    real: set[dt.date] = field(default_factory=set)
    false: set[dt.date] = field(default_factory=set)
    splits: dict[dt.date, float] = field(default_factory=dict)
    """New shares per old, by the first date at the new price.

    A spin-off counts as the split that has its effect.
    """

    def is_real(self, date: dt.date) -> bool:
        return (self.all_real or date in self.real) and date not in self.false


class Decisions:
    def __init__(self, options: ReadOptions) -> None:
        self._all_real = "all" in options.real_moves
        self._by_ticker: dict[str | None, list[Decision]] = defaultdict(list)
        decisions = list(_read(options)) if options.decisions else []
        for name in EVENTS:
            texts = [text for text in getattr(options, name) if text != "all"]
            decisions += [(name, *parse_event(text)) for text in texts]
        for decision in decisions:
            self._by_ticker[decision[1]].append(decision)

    def about(self, ticker: str) -> Decided:
        decided = Decided(self._all_real)
        decisions = self._by_ticker.get(None, []) + self._by_ticker.get(ticker, [])
        for name, _, date, ratio in decisions:
            if ratio is not None:
                decided.splits[date] = ratio if name == "splits" else 1 / (1 - ratio)
            elif name == "real_moves":
                decided.real.add(date)
            else:
                decided.false.add(date)
        return decided


def draft(doubts: Iterable[dict[str, Any]], options: ReadOptions) -> str:
    """Write a decisions file: those already made, then an undecided row for each doubt."""
    words = {
        "real_moves": "real",
        "false_moves": "false",
        "splits": "split {!r}",
        "spin_offs": "spin-off {!r}",
    }
    made = _read(options) if options.decisions else ()
    rows = [
        (ticker or "", str(date), words[name].format(ratio), "", "")
        for name, ticker, date, ratio in made
    ]
    rows += [
        (doubt["ticker"], doubt["time"][:10], "", f"{doubt['move']:.4f}", doubt["reason"])
        for doubt in doubts
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(HEADER)
    for ticker, *cells in sorted(rows):
        # A leading apostrophe keeps a spreadsheet from running a ticker as a formula.
        as_text = f"'{ticker}" if ticker.startswith(_FORMULA_MARKS) else ticker
        writer.writerow([as_text, *cells])
    return text.getvalue()


def is_decisions(header: Sequence[str]) -> bool:
    fields = set(map(field_of, header))
    return (
        "decision" in map(str.lower, header)
        and {"ticker", "date"} <= fields
        and "close" not in fields
    )


def _read(options: ReadOptions) -> Iterator[Decision]:
    sheet = Sheet.of(options.decisions, ReadOptions(), "", expect=HEADER, needs_rows=False)
    table = sheet.table
    if not is_decisions(table.header):
        raise DataError(
            "The file of decisions needs the columns ticker, date and decision. `quantbag inspect` "
            "drafts one."
        )
    if not len(sheet):
        return
    names = [field_of(name) or name.lower() for name in table.header]
    tickers, days, words = (sheet.texts(names.index(name)) for name in HEADER[:3])
    try:
        times = parse_times(days, None, table.place, ReadOptions()).wall
    except DataError as error:
        raise DataError(
            f"{table.place}: its dates can be read two ways. Write them as 2020-01-31."
        ) from error
    seen: dict[tuple[str, dt.date], Decision] = {}
    for line, ticker, day, time, word in zip(
        table.body.index, tickers, days, times, words, strict=True
    ):
        if not word:
            continue
        if time is pd.NaT or not ticker:
            raise DataError(
                f"{table.at(line)} needs a ticker and a date such as 2020-01-31, and has "
                f"{day[:40]!r}."
            )
        ticker = one_form(ticker.removeprefix("'"))
        try:
            name, ratio = _meaning(word)
        except ValueError:
            raise DataError(
                f"{table.at(line)}: cannot read the decision {word[:40]!r}. Write real, false, "
                "split 2 (new shares per old, so split 1/10 for a reverse split) or spin-off "
                "0.45 (the share of the value), or leave it empty."
            ) from None
        decision = name, ticker, time.date(), ratio
        if seen.setdefault((ticker, time.date()), decision) != decision:
            raise DataError(
                f"{table.at(line)} contradicts an earlier decision on {ticker} for {day}. Keep one."
            )
    yield from seen.values()


def _meaning(word: str) -> tuple[str, float | None]:
    match = _DECISION.fullmatch(word.lower())
    if not match:
        raise ValueError(word)
    if not match[3]:
        return "real_moves" if match[1] else "false_moves", None
    ratio = parse_ratio(match[4])
    if match[3] != "split" and ratio >= 1:
        raise ValueError(word)
    return "splits" if match[3] == "split" else "spin_offs", ratio
