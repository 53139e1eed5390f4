"""Checking a whole load, from files or from Yahoo, and choosing whether to refuse it.

A person can mend a few tickers, so a small load is refused, with all its problems at once. In a
whole market some ticker is always at fault, so a large load keeps every ticker that has usable bars
and lists what is doubtful.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.bars import GOOD_START, Bars, Note, stamp
from quantbag.market.checks.decisions import Decisions
from quantbag.market.checks.opens import stray_opens
from quantbag.market.checks.quality import Checked, examine
from quantbag.market.doubts import DoubtfulMove
from quantbag.market.options import ReadOptions
from quantbag.market.prices import Listing, Prices
from quantbag.market.sessions import on_shared_dates
from quantbag.words import listed

log = logging.getLogger(__name__)

SMALL_LOAD = 20
_NOTES_OF_A_KIND = 3
_PROBLEMS_SHOWN = 100


class Intake:
    """The checked tickers of one load, with every note and problem."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self._decisions = Decisions(options)
        self.checked: dict[str, Checked] = {}
        self.unusable: dict[str, str] = {}
        """Why each file or ticker that gave no bars gave none."""
        self.notes: list[tuple[str, Note]] = []
        self.objections: list[tuple[str, Note]] = []
        """``notes`` and ``objections`` come from reading, and are paired with their file's name."""
        self._failed: dict[str, Bars] = {}
        self.n_outside = 0
        """Tickers with no bars between start and end.

        They count, so that the dates do not decide a load's size.
        """

    def check(self, ticker: str, bars: pd.DataFrame | Bars) -> Checked:
        """Check and keep one ticker. It raises ``DataError`` only if no bar is usable."""
        unchecked = bars if isinstance(bars, Bars) else Bars.of(ticker, bars)
        try:
            self.checked[ticker] = examine(unchecked.copy(), self.options, self._decisions)
        except DataError:
            self._failed[ticker] = unchecked
            raise
        return self.checked[ticker]

    def keep_good_starts(self) -> None:
        """In a load that goes on, keep each unusable ticker up to the rows that made it so.

        To leave one out for what happens to it later would see ahead.
        """
        if not self.goes_on:
            return
        for ticker, bars in self._failed.items():
            start = self._longest_usable_start(bars)
            if start:
                why = (
                    f"{self.unusable.pop(ticker)} It was kept up to {stamp(start.bars.index[-1])}."
                )
                kind = "Tickers were cut short where their rows become unusable"
                start.objections.append(Note(kind, why))
                self.checked[ticker] = start

    def _longest_usable_start(self, bars: Bars) -> Checked | None:
        """Bisect for the most leading rows that pass the checks: ``GOOD_START`` or more."""
        order = np.argsort(bars.times, kind="stable")
        longest = None
        low = GOOD_START
        high = len(bars)
        while low < high:
            n_rows = (low + high) // 2 if longest else low
            start = bars.copy()
            start.keep(order[:n_rows])
            try:
                longest = examine(start, self.options, self._decisions)
                low = n_rows + 1
            except DataError:
                high = n_rows
        return longest

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Go on without this file or ticker if it turns out unusable."""
        try:
            yield
        except DataError as error:
            self.unusable[name] = str(error)

    @property
    def goes_on(self) -> bool:
        """Whether the load is large enough to go on past its faults.

        Where most of a source is unusable, it is being misread, and the rest is not to be trusted
        either.
        """
        usable = len(self.checked) + self.n_outside
        return usable + len(self.unusable) > SMALL_LOAD and usable > len(self.unusable)

    def problems(self) -> list[str]:
        """List everything that the load is refused for."""
        if self.goes_on:
            return []
        problems = [note.text for _, note in self.objections]
        problems += self.unusable.values()
        for checked in self.checked.values():
            problems += checked.problems()
        return list(dict.fromkeys(problems))

    def doubts(self) -> list[DoubtfulMove]:
        return [
            DoubtfulMove(time, ticker, float(np.expm1(doubt.size)), doubt.reason)
            for ticker, checked in self.checked.items()
            for time, doubt in sorted(checked.doubts.items())
        ]

    def load_notes(self) -> list[tuple[str, Note]]:
        """List the notes that are about no usable ticker, each with its file or ticker."""
        if not self.goes_on:
            return self.notes
        left_out = [
            (name, Note("Left out as unusable", f"Left out: {why}"))
            for name, why in self.unusable.items()
        ]
        return [
            *left_out,
            *((name, _gone_past(note)) for name, note in self.objections),
            *self.notes,
        ]

    def ticker_notes(self, ticker: str) -> list[Note]:
        checked = self.checked[ticker]
        overruled = checked.objections if self.goes_on else []
        return [*map(_gone_past, overruled), *checked.notes]

    def summary(self) -> list[str]:
        """List all the notes, grouped by kind."""
        of_tickers = (
            (ticker, note) for ticker in self.checked for note in self.ticker_notes(ticker)
        )
        return summarised([*self.load_notes(), *of_tickers])

    def refuse_if_need_be(self) -> None:
        """Raise one ``DataError`` that names every problem, if there are any."""
        problems = self.problems()
        if not problems:
            return
        if len(problems) == 1:
            raise DataError(problems[0])
        lines = [f"The prices have {len(problems):,} problems:"]
        lines += [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
        n_hidden = len(problems) - _PROBLEMS_SHOWN
        if n_hidden > 0:
            lines.append(f"- and {n_hidden:,} more, which `quantbag inspect` lists.")
        if sum(len(checked.doubts) for checked in self.checked.values()) > 2:
            lines.append(
                "`quantbag inspect PATH --draft decisions.csv` lists the moves in a file for you "
                "to decide."
            )
        raise DataError("\n".join(lines))

    def prices(
        self,
        bars: Mapping[str, pd.DataFrame],
        *,
        listings: Mapping[str, Listing],
        notes: Iterable[str] = (),
        source: str,
    ) -> Prices:
        """Join ``bars`` into a panel, or refuse the load.

        They are the checked bars, or longer bars made of them.
        """
        self.refuse_if_need_be()
        indexes = {ticker: frame.index for ticker, frame in bars.items()}
        shared = on_shared_dates(indexes)
        bars = {
            ticker: frame.set_axis(shared[ticker]) if ticker in shared else frame
            for ticker, frame in bars.items()
        }
        doubts = []
        for doubt in self.doubts():
            row = max(indexes[doubt.ticker].searchsorted(doubt.time, "right") - 1, 0)
            doubts.append(doubt._replace(time=bars[doubt.ticker].index[row]))
        notes = [*_doubts_note(doubts), *notes, *self.summary()]
        opens = self._stray_opens(bars)
        if opens:
            notes.append(
                f"Opens that may be misprints are listed in prices.doubts: {len(opens):,}, in "
                f"{listed(dict.fromkeys(doubt.ticker for doubt in opens))}."
            )
        if self.unusable:
            log.warning("Left out as unusable: %s. The notes say why.", listed(self.unusable))
        final_returns = {
            name: checked.final_return
            for name, checked in self.checked.items()
            if checked.final_return is not None
        }
        return Prices.from_bars(
            bars,
            listings=listings,
            notes=notes,
            source=source,
            doubts=[*doubts, *opens],
            final_returns=final_returns,
        )

    def _stray_opens(self, bars: Mapping[str, pd.DataFrame]) -> list[DoubtfulMove]:
        """List the doubtful opens. They leave the closes sound, so they refuse no load."""
        return [
            doubt
            for ticker, frame in bars.items()
            for doubt in stray_opens(ticker, frame)
            if not self._decisions.about(ticker).is_real(doubt.time.date())
        ]


def summarised(notes: Iterable[tuple[str, Note]]) -> list[str]:
    """List the notes' texts, with one line for a kind that concerns many tickers or files."""
    by_kind: dict[str, list[tuple[str, str]]] = {}
    for name, note in notes:
        by_kind.setdefault(note.kind, []).append((name, note.text))
    lines = []
    for kind, named_texts in by_kind.items():
        names = list(dict.fromkeys(name for name, _ in named_texts))
        texts = [text for _, text in named_texts]
        if len(names) > _NOTES_OF_A_KIND:
            example = texts[0].removeprefix(f"{kind}. ")
            lines.append(f"{kind}: {listed(names)}. For example, {example}")
        else:
            lines += texts
    return lines


def _gone_past(objection: Note) -> Note:
    """Word an objection as a note, for a load that went on in spite of it."""
    return Note(objection.kind, f"{objection.kind}. {objection.text}")


def _doubts_note(doubts: list[DoubtfulMove]) -> list[str]:
    if not doubts:
        return []
    tickers = list(dict.fromkeys(doubt.ticker for doubt in doubts))
    return [
        (
            "Moves that may be faults in the data were kept, and are listed in prices.doubts: "
            f"{len(doubts):,}, in {listed(tickers)}. `quantbag inspect PATH --draft "
            "decisions.csv` lists them for you to decide."
        )
    ]
