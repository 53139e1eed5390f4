"""``Intake``: the checks of one whole load, from files or from Yahoo, and the choice to refuse it
or go on.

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
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self._decisions = Decisions(options)
        self.checked: dict[str, Checked] = {}
        self.unusable: dict[str, str] = {}
        """Why each file or ticker that gave no bars gave none."""
        self.notes: list[tuple[str, Note]] = []
        self.objections: list[tuple[str, Note]] = []
        """With ``notes``, what was found before there were tickers to check, each with the name of
        its file.
        """
        self._failed: dict[str, Bars] = {}
        self.n_outside = 0
        """Tickers with no bars between start and end.

        They count, so that the dates do not decide a load's size.
        """

    def check(self, ticker: str, bars: pd.DataFrame | Bars) -> Checked:
        """Check and keep one ticker. It raises ``DataError`` only if no bar is usable."""
        given = bars if isinstance(bars, Bars) else Bars.of(ticker, bars)
        try:
            self.checked[ticker] = examine(given.copy(), self.options, self._decisions)
        except DataError:
            self._failed[ticker] = given
            raise
        return self.checked[ticker]

    def keep_good_starts(self) -> None:
        """In a load that goes on, keep each unusable ticker up to the rows that made it so.

        To leave one out for what happens to it later would see ahead.
        """
        for ticker, bars in self._failed.items() if self.goes_on else ():
            order = np.argsort(bars.times, kind="stable")
            good = None
            low = GOOD_START
            high = len(bars)
            while low < high:
                n_rows = (low + high) // 2 if good else low
                start = bars.copy()
                start.keep(order[:n_rows])
                try:
                    good = examine(start, self.options, self._decisions)
                    low = n_rows + 1
                except DataError:
                    high = n_rows
            if good:
                why = f"{self.unusable.pop(ticker)} It was kept up to {stamp(good.bars.index[-1])}."
                good.objections.append(
                    Note("Tickers were cut short where their rows become unusable", why)
                )
                self.checked[ticker] = good

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Go on without this file or ticker if it turns out unusable."""
        try:
            yield
        except DataError as error:
            self.unusable[name] = str(error)

    @property
    def goes_on(self) -> bool:
        """Where most of a source is unusable, it is being misread, and the rest is not to be
        trusted either.
        """
        usable = len(self.checked) + self.n_outside
        return usable + len(self.unusable) > SMALL_LOAD and usable > len(self.unusable)

    def problems(self) -> list[str]:
        """Everything that the load is refused for."""
        if self.goes_on:
            return []
        of_tickers = (
            problem for checked in self.checked.values() for problem in checked.problems()
        )
        return list(
            dict.fromkeys(
                [*(note.text for _, note in self.objections), *self.unusable.values(), *of_tickers]
            )
        )

    def doubts(self) -> list[DoubtfulMove]:
        return [
            DoubtfulMove(time, ticker, float(np.expm1(doubt.size)), doubt.reason)
            for ticker, checked in self.checked.items()
            for time, doubt in sorted(checked.doubts.items())
        ]

    def load_notes(self) -> list[tuple[str, Note]]:
        """The notes that are about no usable ticker, each with the name of what it is about."""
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
        return [*map(_gone_past, checked.objections if self.goes_on else ()), *checked.notes]

    def summary(self) -> list[str]:
        """All the notes, by kind."""
        of_tickers = (
            (ticker, note) for ticker in self.checked for note in self.ticker_notes(ticker)
        )
        return summarised([*self.load_notes(), *of_tickers])

    def refuse_if_need_be(self) -> None:
        problems = self.problems()
        if len(problems) == 1:
            raise DataError(problems[0])
        if problems:
            lines = [
                f"The prices have {len(problems):,} problems:",
                *(f"- {p}" for p in problems[:_PROBLEMS_SHOWN]),
            ]
            if len(problems) > _PROBLEMS_SHOWN:
                lines.append(
                    f"- and {len(problems) - _PROBLEMS_SHOWN:,} more, which `quantbag inspect` "
                    "lists."
                )
            if sum(len(checked.doubts) for checked in self.checked.values()) > 2:
                lines.append(
                    "`quantbag inspect PATH --draft decisions.csv` lists the moves in a file for "
                    "you to decide."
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
        """The panel of ``bars``, which are the checked ones or longer bars made of them; or else
        the refusal.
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
        if self.unusable:
            log.warning("Left out as unusable: %s. The notes say why.", listed(self.unusable))
        finals = {
            name: each.final_return
            for name, each in self.checked.items()
            if each.final_return is not None
        }
        notes = [*_doubts_note(doubts), *notes, *self.summary()]
        return Prices.from_bars(
            bars, listings=listings, notes=notes, source=source, doubts=doubts, final_returns=finals
        )


def summarised(notes: Iterable[tuple[str, Note]]) -> list[str]:
    """The texts of the notes, with one line for each kind that concerns many tickers or files."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for name, note in notes:
        kinds.setdefault(note.kind, []).append((name, note.text))
    lines = []
    for kind, found in kinds.items():
        names = list(dict.fromkeys(name for name, _ in found))
        if len(names) > _NOTES_OF_A_KIND:
            lines.append(
                f"{kind}: {listed(names)}. For example, {found[0][1].removeprefix(f'{kind}. ')}"
            )
        else:
            lines += [text for _, text in found]
    return lines


def _gone_past(objection: Note) -> Note:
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
