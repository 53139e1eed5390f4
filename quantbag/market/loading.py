"""From files or frames to ``Prices``."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from quantbag.errors import DataError
from quantbag.market import limits, sessions
from quantbag.market.checks.adjustment import AS_QUOTED
from quantbag.market.checks.bars import GOOD_START, Bars, Note, stamp
from quantbag.market.checks.intake import Intake
from quantbag.market.checks.missing_days import mark_missing_days
from quantbag.market.exchanges import NEW_YORK
from quantbag.market.files.faults import ROWS_NAMED
from quantbag.market.files.finding import PriceSource, describe, expand, items_of, read_item
from quantbag.market.files.reading import RawBars
from quantbag.market.files.series import rows_of_share
from quantbag.market.futures import gathering, roots
from quantbag.market.instrument_table import Facts, facts_by_ticker, read_instruments, with_facts
from quantbag.market.instruments import UNSEEN_ROLLS, by_name, currency_pair
from quantbag.market.listings import listing_for
from quantbag.market.options import ReadOptions, option, parse_event
from quantbag.market.prices import Listing, Prices, When, rows_between
from quantbag.market.tabular.raw_table import NoTableError, OwnFileError
from quantbag.market.tickers import one_form
from quantbag.words import listed

LEFT_OUT = "Left out for having no bars between start and end"
_UNREADABLE = "Cells that are not numbers were left out"


class NoBarsError(DataError):
    """The source has bars, but none between the dates asked for."""


def sample_prices() -> Prices:
    """Load the NASDAQ Composite, daily from 1999 to 2018.

    The file comes from Kevin Sheppard's ``arch`` package, whose licence is kept beside it.

    Returns
    -------
    ``Prices`` of the one ticker ``NASDAQ``.

    Examples
    --------
    >>> import quantbag as qb
    >>> qb.sample_prices()
    Prices(NASDAQ: 5,031 bars, 1999-01-04 to 2018-12-31)
    """
    path = Path(__file__).parent / "sample" / "nasdaq.csv.gz"
    prices = load_prices(path, ticker="NASDAQ", timezone=NEW_YORK, date_order="mdy")
    return replace(prices, source="the NASDAQ Composite sample")


def load_prices(
    source: PriceSource, *, start: When | None = None, end: When | None = None, **options: Any
) -> Prices:
    """Load adjusted, checked prices.

    Repairs are listed in ``notes``. What could make a result wrong refuses a load of up to 20
    tickers, with a ``DataError`` that names every problem. A larger load goes on, and lists the
    doubtful moves in ``doubts``.

    Parameters
    ----------
    source
        A file, a folder, a pandas DataFrame or Series, a Polars or Arrow table, or a list of them.
    start, end
        Both inclusive. Only the bars between them are checked.
    **options
        The fields of ``ReadOptions``.

    Returns
    -------
    Prices

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> days = ["2024-01-02", "2024-01-03"]
    >>> table = pd.DataFrame({"Date": days, "Close": [100, 99], "Dividend": [0, 1]})
    >>> qb.load_prices(table, ticker="A").close["A"].tolist()
    [100.0, 100.0]
    """
    load = _Load(Intake(ReadOptions.of(options)), start, end)
    load.run(source)
    bars = {ticker: checked.bars for ticker, checked in load.intake.checked.items()}
    return load.intake.prices(
        bars, listings=load.listings, source=", ".join(map(describe, items_of(source)))
    )


def inspect_prices(
    source: PriceSource, *, start: When | None = None, end: When | None = None, **options: Any
) -> dict[str, Any]:
    """Report what ``load_prices`` reads and finds, in full and as plain values.

    Parameters
    ----------
    source, start, end, **options
        As in ``load_prices``.

    Returns
    -------
    dict
        ``files`` says how each source was read, and ``tickers`` describes each ticker's bars.
        ``notes`` holds what concerns no one ticker, ``summary`` all the notes by kind, ``doubts``
        the doubtful moves, and ``problems`` every refusal: the source loads only if it is empty.

    Examples
    --------
    >>> import pandas as pd
    >>> closes = pd.Series([100.0, 101.0, 25.25, 25.5], pd.bdate_range("2024", periods=4), name="A")
    >>> len(inspect_prices(closes)["problems"])
    1
    >>> inspect_prices(closes, splits="2024-01-03:4")["problems"]
    []
    """
    intake = Intake(ReadOptions.of(options))
    load = _Load(intake, start, end)
    stopped = []
    try:
        load.run(source)
    except DataError as error:
        stopped.append(str(error))
    tickers = {}
    for ticker, checked in intake.checked.items():
        closes = checked.bars["quoted_close"]
        listing = load.listings[ticker]
        times = closes.index.date if closes.index.is_normalized else closes.index
        tickers[ticker] = {
            "bars": len(closes),
            "first": str(times[0]),
            "last": str(times[-1]),
            "first_close": float(closes.iloc[0]),
            "last_close": float(closes.iloc[-1]),
            "interval": checked.interval,
            "timezone": listing.timezone,
            "round_the_clock": listing.round_the_clock,
            "adjustment": checked.adjustment,
            "final_return": checked.final_return,
            "notes": [note.text for note in intake.ticker_notes(ticker)],
        }
    return {
        "files": load.files,
        "tickers": tickers,
        "notes": [note.text for _, note in intake.load_notes()],
        "summary": intake.summary(),
        "doubts": [doubt._asdict() | {"time": stamp(doubt.time)} for doubt in intake.doubts()],
        "problems": [*intake.problems(), *stopped],
    }


@dataclass
class _Load:
    """One load in progress.

    It raises ``DataError`` only for what concerns the whole; the rest goes to the intake.
    """

    intake: Intake
    start: When | None
    end: When | None
    files: list[dict[str, Any]] = field(default_factory=list)
    listings: dict[str, Listing] = field(default_factory=dict)
    futures: dict[str, gathering.Future] = field(default_factory=dict)
    """Those whose closes were replaced by a return index."""

    def run(self, source: PriceSource) -> None:
        intake = self.intake
        parts = self._read(source)
        if not parts:
            if intake.unusable:
                return
            raise DataError(
                f"No price files in {source}. They are CSV, TSV or Parquet files, or workbooks."
            )
        self._keep_shares(parts)
        instruments = read_instruments(intake.options)
        parts = _apply_names(roots.regrouped(parts, instruments), intake.options)
        facts = facts_by_ticker(instruments, list(parts))
        self._make_futures(parts, facts)
        if not parts:
            return
        indexes = {
            ticker: [part.bars.index for part in ticker_parts]
            for ticker, ticker_parts in parts.items()
        }
        zone = sessions.panel_zone(indexes)
        first = next(iter(indexes))
        some_index = indexes[first][0]
        # An unreadable start or end is no one ticker's fault, so it is refused here.
        rows_between(some_index[:0], self.start, self.end)
        outside = []
        origins = {ticker: (part.zone, part.tick_volume) for ticker, (part, *_) in parts.items()}
        gathered = {}
        for ticker in list(parts):
            with intake.attempt(ticker):
                bars = self._gather(ticker, parts.pop(ticker), zone)
                if bars is None:
                    outside.append(ticker)
                else:
                    gathered[ticker] = bars
        intake.notes += [("", note) for note in mark_missing_days(gathered.values())]
        for ticker in list(gathered):
            with intake.attempt(ticker):
                self._check(gathered.pop(ticker))
        intake.n_outside = len(outside)
        if outside and not intake.checked:
            intake.n_outside = 0
            raise NoBarsError(
                f"No bars from {self.start or 'the start'} to {self.end or 'the end'}: {first} "
                f"runs from {some_index.min().date()} to {some_index.max().date()}. Change start "
                "or end."
            )
        intake.keep_good_starts()
        for ticker, checked in intake.checked.items():
            ticker_zone, tick_volume = origins[ticker]
            listing = listing_for(ticker, ticker_zone, checked.bars.index.tz_localize(None))
            listing = replace(listing, tick_volume=tick_volume)
            self.listings[ticker] = with_facts(listing, facts[ticker])
            if ticker in self.futures:
                future = self.futures[ticker]
                frame = gathering.with_contract_bars(checked.bars, future.contract_bars)
                intake.checked[ticker] = replace(checked, bars=frame, adjustment=future.method)
        if outside:
            self._note(f"{LEFT_OUT}: {listed(outside)}.")
        self._keep_one_kind()
        self._note_omissions()

    def _keep_shares(self, parts: dict[str, list[RawBars]]) -> None:
        """Leave out the rows of other securities that have a share's symbol."""
        labels = {
            ticker: [part.series for part in own if part.series is not None]
            for ticker, own in parts.items()
        }
        counts = {ticker: Counter(np.concatenate(own)) for ticker, own in labels.items() if own}
        n_rows: Counter[str] = Counter()
        for own_counts in counts.values():
            n_rows.update(own_counts)
        for ticker, own_counts in counts.items():
            if len(own_counts) < 2 or len(labels[ticker]) < len(parts[ticker]):
                continue
            all_bars = [part.bars for part in parts[ticker]]
            kept, left_out = rows_of_share(all_bars, labels[ticker], n_rows)
            for bars, rows in zip(all_bars, kept, strict=True):
                bars.keep(rows)
            parts[ticker] = [replace(part, series=None) for part in parts[ticker] if len(part.bars)]
            if left_out:
                text = (
                    f"{ticker}: left out the rows of {listed(left_out)}, which are not the share."
                )
                kind = "Other securities under a share's symbol were left out"
                self.intake.notes.append((ticker, Note(kind, text)))

    def _make_futures(self, parts: dict[str, list[RawBars]], facts: dict[str, Facts]) -> None:
        """Replace each future's ``parts`` by its return index, and note its kind in ``facts``."""
        for ticker, ticker_parts in parts.items():
            if roots.has_contracts(ticker_parts):
                facts[ticker] = {"kind": "future"} | facts[ticker]
        futures = [
            ticker
            for ticker in parts
            if facts[ticker].get("kind", by_name(ticker).kind) == "future"
            and gathering.needs_index(parts[ticker])
        ]
        daily = any(gathering.mixes_days_and_hours(parts[ticker]) for ticker in futures)
        roll = self.intake.options.roll
        for ticker in futures:
            with self.intake.attempt(ticker):
                future = gathering.make_future(ticker, parts[ticker], roll, daily=daily)
                self.futures[ticker] = future
                parts[ticker] = [future.raw]
            if ticker not in self.futures:
                del parts[ticker]
        is_used = self.intake.unusable or any(future.is_listed for future in self.futures.values())
        if roll is not None and not is_used:
            raise DataError(
                "The read option roll chooses among a future's contracts, and no ticker has "
                "several on one date. Remove it, or name the column of contracts with "
                f"{option('columns', 'contract:HEADER')}."
            )
        # A folder of futures often holds the exchange rates for them too.
        rates = [name for name in parts if name.lower().endswith("fx") and currency_pair(name)]
        if futures and rates:
            self._note(f"Left out as exchange rates, which a study takes as fx: {listed(rates)}.")
            for name in rates:
                del parts[name]

    def _note_omissions(self) -> None:
        """Note the tickers whose closes may lack dividends, or hide rolls."""
        without_dividends = []
        for ticker, checked in self.intake.checked.items():
            listing = self.listings[ticker]
            if (listing.kind or by_name(ticker).kind) == "future":
                if "contract" not in checked.bars:
                    checked.notes.append(Note(UNSEEN_ROLLS, f"{ticker}: {UNSEEN_ROLLS.lower()}."))
            elif checked.adjustment == AS_QUOTED and not listing.round_the_clock:
                without_dividends.append(ticker)
        if without_dividends:
            self._note(
                f"{listed(without_dividends)}: the source lists no dividends, so returns omit any "
                "that its closes leave out."
            )

    def _note(self, text: str) -> None:
        self.intake.notes.append(("", Note(text, text)))

    def _read(self, source: PriceSource) -> dict[str, list[RawBars]]:
        intake = self.intake
        parts = defaultdict(list)
        n_bars = 0
        for n, (item, in_folder) in enumerate(expand(source), 1):
            name = str(item) if isinstance(item, Path) else f"table {n}"
            with intake.attempt(name):
                try:
                    reading = read_item(item, intake.options)
                except (NoTableError, OwnFileError) as error:
                    if not in_folder:
                        raise
                    if isinstance(error, NoTableError):
                        text = f"{item} holds no table of prices and was passed over."
                        intake.notes.append(
                            (name, Note("Files with no table of prices were passed over", text))
                        )
                    continue
                self.files.append(reading.how)
                intake.notes += [(name, note) for note in reading.notes]
                intake.objections += [(name, note) for note in reading.objections]
                intake.unusable |= reading.unusable
                for part in reading.tickers:
                    parts[part.bars.ticker].append(part)
                    n_bars += len(part.bars)
            limits.check_bars("The load", n_bars)
        return parts

    def _gather(self, ticker: str, parts: list[RawBars], zone: str | None) -> Bars | None:
        """Join one ticker's bars between start and end; None if it has none there."""
        joinable = (
            part.named and not part.bars.perhaps_adjusted and "adj_close" not in part.bars
            for part in parts
        )
        if len(parts) > 1 and not all(joinable):
            raise DataError(
                f"{ticker} comes from both {parts[0].place} and {parts[1].place}, which may be "
                "different series or adjusted on different days. Keep one, or rename one."
            )
        faults = [fault for part in parts for fault in self._cut(part, zone)]
        bars = _joined([part.bars for part in parts]) if len(parts) > 1 else parts[0].bars
        closes = [bars[name] for name in ("close", "adj_close", "total_return") if name in bars]
        if (self.start or self.end) and not faults and np.isnan(closes).all():
            return None
        bars.ticker = ticker
        bars.objections += [Note(_UNREADABLE, fault) for fault in faults]
        return bars

    def _check(self, bars: Bars) -> None:
        """Check and keep one ticker's bars. If that fails, an unreadable cell is the cause."""
        try:
            self.intake.check(bars.ticker, bars)
        except DataError as error:
            faults = (note.text for note in bars.objections if note.kind == _UNREADABLE)
            raise DataError(next(faults, str(error))) from None

    def _cut(self, part: RawBars, zone: str | None) -> list[str]:
        """Keep the rows from start to end, in order, and say what is unreadable in them."""
        bars = part.bars
        if zone:
            bars.index = bars.index.tz_convert(zone)
        if not bars.index.is_monotonic_increasing:
            bars.keep(np.argsort(bars.times, kind="stable"))
        if self.start or self.end:
            bars.keep(rows_between(bars.index, self.start, self.end))
        if part.describe_fault is None:
            return []
        positions = bars.columns.pop("fault")
        rows = positions[~np.isnan(positions)].astype(int)
        faults = [part.describe_fault(row) for row in rows[:ROWS_NAMED]]
        faulty = ~np.isnan(positions)
        misread = len(rows) and min(faulty.mean(), faulty[:GOOD_START].mean()) > 0.2
        if misread:
            raise DataError(faults[0])
        return faults

    def _keep_one_kind(self) -> None:
        """Leave out the tickers whose bars are unlike most others'."""
        checked = self.intake.checked
        kinds = {
            ticker: sessions.kind_of_bars(kept.bars.index, kept.interval)
            for ticker, kept in checked.items()
        }
        counts = Counter(filter(None, kinds.values()))
        if len(counts) < 2:
            return
        usual = counts.most_common(1)[0][0]
        example = next(ticker for ticker, kind in kinds.items() if kind == usual)
        for ticker, kind in kinds.items():
            kept = checked[ticker]
            thin = usual == "daily bars" and sessions.seldom_trades(kept.bars.index, kept.interval)
            if kind and kind != usual and not (thin and self.intake.goes_on):
                self.intake.unusable[ticker] = str(
                    sessions.unlike_bars({example: usual, ticker: kind})
                )
                del checked[ticker], self.listings[ticker]


def _joined(parts: list[Bars]) -> Bars:
    """Join one ticker's rows from several sources."""
    index = parts[0].index.append([part.index for part in parts[1:]])
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {name: np.concatenate([part.get(name) for part in parts]) for name in names}
    bars = Bars(parts[0].ticker, index, columns, vouched=all(part.vouched for part in parts))
    bars.keep(np.argsort(bars.times, kind="stable"))
    bars.note("Tickers were joined from several sources", f"joined from {len(parts)} sources.")
    return bars


def _apply_names(parts: dict[str, list[RawBars]], options: ReadOptions) -> dict[str, list[RawBars]]:
    """Apply the ``ticker`` option, and refuse options that name no ticker or could mean several."""
    names = listed(parts, 8)
    if options.ticker:
        if len(parts) > 1:
            raise DataError(
                f"The read option ticker names a source with one ticker, and this has {names}. "
                "Remove it."
            )
        names = options.ticker
        parts = {one_form(options.ticker): next(iter(parts.values()))}
    unknown = sorted(options.named_tickers() - set(parts))
    if unknown:
        raise DataError(
            f"A read option names the ticker {unknown[0]!r}, but the source has {names}. Correct "
            "it."
        )
    if len(parts) == 1:
        return parts
    for name in ("splits", "spin_offs", "false_moves"):
        event = next((text for text in getattr(options, name) if not parse_event(text)[0]), None)
        if event:
            raise DataError(
                f"Say which of {names} is meant by {event}, with {option(name, f'TICKER:{event}')}."
            )
    return parts
