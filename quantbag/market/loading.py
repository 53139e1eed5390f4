"""From files or frames to ``Prices``."""

import importlib.util
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from quantbag.errors import DataError
from quantbag.market import limits
from quantbag.market.checks.adjustment import AS_QUOTED
from quantbag.market.checks.quality import Checked, examine
from quantbag.market.doubts import Doubt
from quantbag.market.files import tables
from quantbag.market.files.reading import RawBars, Reading, read_bars
from quantbag.market.listings import NEW_YORK, listing_for
from quantbag.market.options import ReadOptions, option
from quantbag.market.prices import Listing, Prices, When, rows_between
from quantbag.market.sessions import check_intervals, interval_of, panel_zone
from quantbag.storage import MANIFEST

Item: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series
Source: TypeAlias = Item | Sequence[Item]
_DOCUMENT = re.compile(r"(?i)(readme|licen[cs]e|changelog|requirements|notes|sources)\b")


def sample_prices() -> Prices:
    """The NASDAQ Composite, daily from 1999 to 2018, from the file that ships with ``arch``."""
    spec = importlib.util.find_spec("arch")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "data" / "nasdaq" / "nasdaq.csv.gz"
    prices = load_prices(path, ticker="NASDAQ", timezone=NEW_YORK, date_order="mdy")
    return replace(prices, source="the NASDAQ Composite sample in arch")


def load_prices(source: Source, *, start: When | None = None, end: When | None = None, **options: Any) -> Prices:
    """Adjusted, checked prices from a file, a folder, a DataFrame or Series, or a list of them.

    ``start`` and ``end`` are inclusive, and only the bars between them are checked. ``options`` are the fields of
    ``ReadOptions``. Repairs are listed in ``notes``; what would make a result wrong is a ``DataError``.
    """
    load = _Load(ReadOptions.of(options), start, end)
    load.run(source)
    names = (_describe(item) for item in _items(source))
    return Prices.from_bars(
        {ticker: checked.bars for ticker, checked in load.checked.items()},
        listings=load.listings,
        notes=[*load.notes, *(note for checked in load.checked.values() for note in checked.notes)],
        source=", ".join(names),
        doubts=load.doubts or (),
    )


def inspect_prices(
    source: Source, *, start: When | None = None, end: When | None = None, **options: Any
) -> dict[str, Any]:
    """What ``load_prices`` reads and finds, as plain values, going on past each file or ticker that it would refuse.

    ``files`` says how each source was read, ``tickers`` describes each ticker's bars, ``notes`` holds what concerns no
    one ticker, and ``problems`` holds every refusal: the source loads if and only if it is empty.
    """
    load = _Load(ReadOptions.of(options), start, end, problems=[])
    with load.attempt():
        load.run(source)
    tickers = {}
    for ticker, raw in load.raw.items():
        checked, listing = load.checked.get(ticker), load.listings[ticker]
        closes = (
            checked.bars["quoted_close"] if checked else raw.filter(["close", "adj_close"]).bfill(axis=1).iloc[:, 0]
        )
        closes = closes.dropna()
        times = closes.index.date if closes.index.is_normalized else closes.index
        tickers[ticker] = {
            "bars": len(closes),
            "first": str(times[0]) if len(closes) else None,
            "last": str(times[-1]) if len(closes) else None,
            "first_close": float(closes.iloc[0]) if len(closes) else None,
            "last_close": float(closes.iloc[-1]) if len(closes) else None,
            "interval": checked.interval if checked else interval_of(closes.index),
            "timezone": listing.timezone,
            "round_the_clock": listing.round_the_clock,
            "adjustment": checked.adjustment if checked else None,
            "notes": checked.notes if checked else [],
        }
    return {"files": load.files, "tickers": tickers, "notes": load.notes, "problems": load.problems}


@dataclass
class _Load:
    """One load in progress. With a list for ``problems``, refusals are collected there instead of raised."""

    options: ReadOptions
    start: When | None
    end: When | None
    problems: list[str] | None = None
    doubts: list[Doubt] | None = None
    files: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    raw: dict[str, pd.DataFrame] = field(default_factory=dict)
    checked: dict[str, Checked] = field(default_factory=dict)
    listings: dict[str, Listing] = field(default_factory=dict)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if self.problems is None:
                raise
            self.problems.append(str(error))

    def run(self, source: Source) -> None:
        parts = self._read(source)
        if not parts:
            if self.problems:
                return
            raise DataError(f"No price files in {source}. They are CSV, TSV, Parquet or .xlsx files.")
        parts = _apply_names(parts, self.options)
        zone = panel_zone({ticker: [part.bars.index for part in own] for ticker, own in parts.items()})
        outside = []
        self.doubts = [] if len(parts) > 20 else None
        for ticker, own in parts.items():
            with self.attempt():
                try:
                    if not self._check(ticker, own, zone):
                        outside.append(ticker)
                except DataError as error:
                    if self.doubts is None:
                        raise
                    self.notes.append(f"Left out: {error}")
        if len(outside) == len(parts):
            index = parts[outside[0]][0].bars.index
            raise DataError(
                f"No bars from {self.start or 'the start'} to {self.end or 'the end'}: {outside[0]} runs from "
                f"{index.min().date()} to {index.max().date()}. Change start or end."
            )
        if outside:
            self.notes.append(f"Left out for having no bars between start and end: {', '.join(outside)}.")
        indexes = {ticker: checked.bars.index for ticker, checked in self.checked.items()}
        check_intervals(indexes)
        if len(indexes) * sum(map(len, indexes.values())) > limits.MAX_CELLS:
            limits.check_cells(len(reduce(pd.Index.union, indexes.values())), len(indexes))
        bare = [
            t for t, c in self.checked.items() if c.adjustment == AS_QUOTED and not self.listings[t].round_the_clock
        ]
        if bare:
            names = ", ".join(bare[:5]) + f" and {len(bare) - 5} more" * (len(bare) > 5)
            self.notes.append(f"{names}: the source lists no dividends, so returns omit any that its closes leave out.")

    def _read(self, source: Source) -> dict[str, list[RawBars]]:
        parts = defaultdict(list)
        n_bars = 0
        for item, in_folder in _expand(source):
            with self.attempt():
                try:
                    reading = _read_one(item, self.options)
                except tables.NoTableError:
                    if not in_folder:
                        raise
                    self.notes.append(f"{item} holds no table of prices and was passed over.")
                    continue
                self.files.append(reading.how)
                self.notes += reading.notes
                for part in reading.tickers:
                    parts[part.ticker].append(part)
                    n_bars += len(part.bars)
            limits.check_bars("The load", n_bars)
        return parts

    def _check(self, ticker: str, parts: list[RawBars], zone: str | None) -> bool:
        """Check and keep one ticker's bars between start and end; False if it has none there."""
        if len(parts) > 1:
            if not all(part.named and not part.perhaps_adjusted and "adj_close" not in part.bars for part in parts):
                raise DataError(
                    f"{ticker} comes from both {parts[0].place} and {parts[1].place}, which may be different series or "
                    "adjusted on different days. Keep one, or rename one."
                )
            self.notes.append(f"{ticker}: joined from {len(parts)} sources.")
        bars = pd.concat([part.bars.tz_convert(zone) if zone else part.bars for part in parts]).sort_index(
            kind="stable"
        )
        bars = bars.iloc[rows_between(bars.index, self.start, self.end)]
        faults = bars.pop("fault").dropna() if "fault" in bars else []
        if (self.start or self.end) and not len(faults) and bars.filter(["close", "adj_close"]).isna().all(axis=None):
            return False
        self.raw[ticker] = bars
        self.listings[ticker] = listing_for(ticker, parts[0].zone)
        if len(faults):
            raise DataError(next(iter(faults)))
        self.checked[ticker] = examine(
            ticker, bars, self.options, perhaps_adjusted=parts[0].perhaps_adjusted, doubts=self.doubts
        )
        self.listings[ticker] = listing_for(ticker, parts[0].zone, self.checked[ticker].bars.index.tz_localize(None))
        return True


def _apply_names(parts: dict[str, list[RawBars]], options: ReadOptions) -> dict[str, list[RawBars]]:
    """Apply the ``ticker`` option, and refuse options that name no loaded ticker or could mean several."""
    names = ", ".join(list(parts)[:8]) + ", ..." * (len(parts) > 8)
    if options.ticker:
        if len(parts) > 1:
            raise DataError(f"The read option ticker names a source with one ticker, and this has {names}. Remove it.")
        names, parts = options.ticker, {options.ticker: next(iter(parts.values()))}
    if unknown := sorted(options.named_tickers() - set(parts)):
        raise DataError(f"A read option names the ticker {unknown[0]!r}, but the source has {names}. Correct it.")
    if len(parts) > 1 and (splits := options.splits_of("")):
        date, ratio = next(iter(splits.items()))
        raise DataError(f"Say which of {names} split on {date}, with {option('splits', f'TICKER:{date}:{ratio:g}')}.")
    return parts


def _items(source: Source) -> list[Item]:
    return list(source) if isinstance(source, Sequence) and not isinstance(source, str | bytes) else [source]


def _describe(item: Item) -> str:
    return f"a {type(item).__name__}" if isinstance(item, pd.DataFrame | pd.Series) else os.fspath(item)


def _expand(source: Source) -> Iterator[tuple[Item, bool]]:
    """Each file or frame once, and whether it was found in a folder."""
    seen = set()
    for item in _items(source):
        if isinstance(item, pd.DataFrame | pd.Series):
            yield item, False
            continue
        if not isinstance(item, str | os.PathLike) or not item or "\0" in os.fspath(item):
            raise DataError(f"Cannot load prices from {item!r:.60}. Give a path, a DataFrame, or a list of them.")
        place = Path(os.path.expanduser(item))
        folder = os.path.isdir(place)
        for path in sorted(path for path in place.rglob("*") if _is_price_file(path, place)) if folder else [place]:
            if os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))
                yield path, folder


def _is_price_file(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__")) for part in path.relative_to(folder).parts)
    known = _unpacked(path).suffix.lower() in (*tables.TEXT, *tables.PARQUET, *tables.WORKBOOKS, ".xls")
    return known and not hidden and not _DOCUMENT.match(path.name) and path.is_file() and not _is_our_output(path)


def _is_our_output(path: Path) -> bool:
    listed = ((folder / MANIFEST, path.relative_to(folder).as_posix()) for folder in path.parents[:2])
    return any(file.is_file() and f'"{name}"' in file.read_text(errors="replace") for file, name in listed)


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in tables.OPENERS else path


def _read_one(item: Item, options: ReadOptions) -> Reading:
    if isinstance(item, Path):
        return read_bars(tables.read_table(item, options), _unpacked(item).stem, options)
    assert isinstance(item, pd.DataFrame | pd.Series)
    frame = item.to_frame("close" if item.name is None else item.name) if isinstance(item, pd.Series) else item
    return read_bars(tables.frame_table(frame, f"The {type(item).__name__}"), "PRICES", options)
