"""A log's publications sorted into records. A record is all that one strategy published."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from quantbag.live.log import LogEntry
from quantbag.live.signals import SIGNAL, Opening, Publication, Recovery, Strategy
from quantbag.market import Prices

PUBLISHED = ["time", "ticker", "model", "forecast", "weight", "published_at", "late", "record"]
RECENT = 5
"""This many of a record's newest publications show its tickers, as one may be of one market."""
SLACK = pd.Timedelta(days=3)
"""With the length of a bar, how far after its publication a signal's bar may honestly be dated."""


@dataclass
class Record:
    number: int
    opening: Opening | None
    """None only if the record's first file was lost."""
    publications: list[Publication] = field(default_factory=list)

    @property
    def strategy(self) -> Strategy | None:
        """Its newest settings; None if only earlier releases have published in it."""
        stored = (publication.strategy for publication in reversed(self.publications))
        return next(filter(None, stored), None)

    @property
    def tickers(self) -> set[str]:
        recent = self.publications[-RECENT:]
        return {signal[1] for publication in recent for signal in publication.signals}


class Records:
    """The records in a log. Times of bars are as in ``prices``.

    Attributes
    ----------
    signals
        Every signal, with the columns ``PUBLISHED``, its fill time ``due``, and the ``target`` that
        the record trades: its weight, or the weight with which it catches up.
    void
        Those for a bar that could not yet exist, which release 0.1.0 published from a mistyped
        date.
    counted
        The others, since the last recovery.
    open
        The records that a step may add to, from the one that published last.
    """

    def __init__(self, entries: Sequence[LogEntry], prices: Prices) -> None:
        self._prices = prices
        bar_lengths = prices.index[-50:].to_series().diff().fillna(pd.Timedelta(0))
        self._slack = SLACK + bar_lengths.median()
        self.recoveries: list[Recovery] = []
        self.all: list[Record] = []
        self._by_identity: dict[str, Record] = {}
        newest_last: dict[int, Record] = {}
        rows = []
        ended = 0
        for entry in entries:
            if isinstance(entry, Recovery):
                self.recoveries.append(entry)
                self._by_identity.clear()
                newest_last.clear()
                ended = len(self.all)
            elif isinstance(entry, Publication):
                record = self._add(entry)
                newest_last.pop(record.number, None)
                newest_last[record.number] = record
                catch_up = {(ticker, model): weight for ticker, model, weight in entry.catch_up}
                for signal in entry.signals:
                    target = catch_up.get(signal[1:3], signal[4])
                    rows.append((*signal, target, entry.published_at, record.number))
        self.open = [record for record in reversed(newest_last.values()) if record.opening]

        table = pd.DataFrame(rows, columns=[*SIGNAL, "target", "published_at", "record"])
        table = table.astype({"forecast": float, "weight": float, "target": float})
        self.signals = table.assign(
            time=self.as_bars(table["time"]),
            published_at=pd.to_datetime(table["published_at"], utc=True),
            due=pd.to_datetime(table["due"], utc=True),
        )
        bars = pd.to_datetime(self.signals["time"], utc=True)
        is_void = bars > self.signals["published_at"] + self._slack
        self.void = self.signals[is_void]
        self.counted = self.signals[~is_void & (self.signals["record"] > ended)]

    def of(self, record: Record | None) -> pd.DataFrame:
        """Give the signals that count in a record."""
        return self.counted[self.counted["record"] == (record.number if record else 0)]

    def first_bar(self, record: Record) -> pd.Timestamp:
        assert record.opening
        return self.as_bars([record.opening.first_bar])[0]

    def as_bars(self, texts: Sequence[str]) -> pd.DatetimeIndex:
        return as_bars(texts, self._prices)

    def _add(self, publication: Publication) -> Record:
        opening = publication.opening
        record = self._by_identity.get(publication.continues or publication.identity)
        if opening or record is None:
            latest_honest_bar = publication.published_at + self._slack
            if opening and pd.to_datetime(opening.first_bar, utc=True) > latest_honest_bar:
                opening = None
            record = Record(len(self.all) + 1, opening)
            self.all.append(record)
        record.publications.append(publication)
        self._by_identity[publication.identity] = record
        return record


def as_bars(texts: Sequence[str], prices: Prices) -> pd.DatetimeIndex:
    """Read logged times as the prices have theirs."""
    times = pd.DatetimeIndex(pd.to_datetime(texts, utc=True, format="ISO8601"))
    return times.tz_convert(prices.index.tz).as_unit("us")
