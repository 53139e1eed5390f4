"""A log's publications sorted into records. A record is all that one strategy published."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from quantbag.live.log import LogEntry
from quantbag.live.signals import SIGNAL, Opening, Publication, Recovery
from quantbag.market import Prices

PUBLISHED = ["time", "ticker", "model", "forecast", "weight", "published_at", "late", "record"]
RECENT = 5
"""This many of a record's newest publications show its tickers.

One alone may be of a single market.
"""
SLACK = pd.Timedelta(days=3)
"""With the length of a bar, how far after its publication a signal's bar may honestly be dated."""


@dataclass
class Record:
    number: int
    opening: Opening | None
    """None only if the record's first file was lost."""
    publications: list[Publication] = field(default_factory=list)


class Records:
    """Times of bars are as in ``prices``."""

    def __init__(self, entries: Sequence[LogEntry], prices: Prices) -> None:
        self._prices = prices
        self._slack = SLACK + prices.index[-50:].to_series().diff().fillna(pd.Timedelta(0)).median()
        self.recoveries = [entry for entry in entries if isinstance(entry, Recovery)]
        self.all: list[Record] = []
        self._open: dict[str, Record] = {}
        rows = []
        ended = 0
        for entry in entries:
            if isinstance(entry, Recovery):
                self._open, ended = {}, len(self.all)
            else:
                record = self._add(entry)
                rows += [(*signal, entry.published_at, record.number) for signal in entry.signals]
        table = pd.DataFrame(rows, columns=[*SIGNAL, "published_at", "record"])
        times = {name: pd.to_datetime(table[name], utc=True) for name in ("published_at", "due")}
        self.signals = table.assign(time=self.as_bars(table["time"]), **times).astype(
            {"forecast": float, "weight": float}
        )
        """Every signal, with the columns ``PUBLISHED`` and ``due``."""
        future = (
            pd.to_datetime(self.signals["time"], utc=True)
            > self.signals["published_at"] + self._slack
        )
        self.void = self.signals[future]
        """Those for a bar that could not yet exist, which release 0.1.0 published from a mistyped
        date.
        """
        self.counted = self.signals[~future & (self.signals["record"] > ended)]
        """The others, since the last recovery."""

    def find(self, identities: Iterable[str]) -> Record | None:
        """The record that a study of any of these identities would add to.

        An identity need not name the tickers, since members come and go. But if most are gone, it
        is another study.
        """
        record = next(filter(None, map(self._open.get, identities)), None)
        if record is None or record.opening is None:
            return None
        tickers = {signal[1] for each in record.publications[-RECENT:] for signal in each.signals}
        return record if 2 * len(tickers & set(self._prices.tickers)) >= len(tickers) else None

    def of(self, record: Record | None) -> pd.DataFrame:
        """The signals that count in a record."""
        return self.counted[self.counted["record"] == (record.number if record else 0)]

    def first_bar(self, record: Record) -> pd.Timestamp:
        assert record.opening
        return self.as_bars([record.opening.first_bar])[0]

    def as_bars(self, texts: Sequence[str]) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(pd.to_datetime(texts, utc=True, format="ISO8601"))
        return times.tz_convert(self._prices.index.tz).as_unit("us")

    def _add(self, publication: Publication) -> Record:
        opening = publication.opening
        record = self._open.get(publication.identity) or self._open.get(publication.continues or "")
        if opening or record is None:
            void = (
                opening
                and pd.to_datetime(opening.first_bar, utc=True)
                > publication.published_at + self._slack
            )
            record = Record(len(self.all) + 1, None if void else opening)
            self.all.append(record)
        record.publications.append(publication)
        self._open[publication.identity] = record
        return record
