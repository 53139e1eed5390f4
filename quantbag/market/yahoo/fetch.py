"""Downloading: bring the cache up to date, then serve checked bars from it."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from quantbag import clock, storage
from quantbag.errors import DataError, QuantbagError, TryAgainError
from quantbag.market.checks.intake import SMALL_LOAD, Intake
from quantbag.market.futures.gathering import return_index, with_contract_bars
from quantbag.market.instrument_table import KINDS, facts_by_ticker, read_instruments, with_facts
from quantbag.market.instruments import UNSEEN_ROLLS
from quantbag.market.listings import listing_for
from quantbag.market.options import ReadOptions
from quantbag.market.prices import Prices, When
from quantbag.market.yahoo import cache
from quantbag.market.yahoo.cache import Entry
from quantbag.market.yahoo.calendar import DAY, HOUR, Freshness
from quantbag.market.yahoo.chart import Client
from quantbag.market.yahoo.range import BUILT_FROM, Range
from quantbag.market.yahoo.refresh import refresh
from quantbag.settings import plain

log = logging.getLogger(__name__)

Workspace = str | os.PathLike[str] | None
SOURCE = "Yahoo Finance"
LONGEST_TICKER = 64


@dataclass(frozen=True)
class Pulled:
    """What ``pull`` did for one ticker.

    The counts and times are of the finished bars in the range asked for.
    """

    ticker: str
    bars: int = 0
    new_bars: int = 0
    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None
    notes: tuple[str, ...] = ()
    error: QuantbagError | None = None


def download(
    tickers: str | Iterable[str],
    start: When | None = None,
    end: When | None = None,
    *,
    interval: str = "1d",
    workspace: Workspace = None,
    require_current: bool = False,
    **read_options: Any,
) -> Prices:
    """Load finished bars from Yahoo, which is asked only if the cache lacks some.

    If a ticker fails, the others are cached all the same.

    Parameters
    ----------
    tickers
        One or several, as Yahoo writes them. They come back in capitals.
    start, end
        Both inclusive, on the exchange's clock. By default the last 99 years.
    interval
        The length of a bar, such as ``"5m"``, ``"1d"`` or ``"1wk"``.
    workspace
        The folder that holds ``data/prices/``: by default ``QUANTBAG_WORKSPACE``, else the current
        one.
    require_current
        Raise ``TryAgainError`` for bars that stop short of the last session, which otherwise get a
        note. A ticker that has long stopped trading still passes beside one that is current.
    **read_options
        Those of ``load_prices`` that settle a doubtful move, such as ``splits`` and ``real_moves``,
        and ``instruments``.

    Returns
    -------
    Prices
        Adjusted forward from the first bar, so that later splits and dividends never change
        earlier bars. ``quoted_close`` is the price of the day.

    Examples
    --------
    >>> import quantbag as qb
    >>> qb.download("spy", start="2020-01-01", end="2020-12-31").tickers  # doctest: +SKIP
    ['SPY']
    """
    wanted = Range.of(interval, start, end)
    options = ReadOptions.of(read_options)
    root = storage.workspace_root(workspace)
    client = Client()
    intake = Intake(options)
    bars = {}
    listings = {}
    notes = []
    errors: list[QuantbagError] = []
    freshness: dict[str, Freshness] = {}
    entries: dict[str, Entry] = {}
    names = _names(tickers)
    facts = facts_by_ticker(read_instruments(options), names)
    for ticker in names:
        try:
            entry, _ = refresh(root, ticker, wanted, client, insist=require_current)
            entries[ticker] = entry
            bars[ticker] = _serve(entry, wanted, intake)
        except QuantbagError as error:
            errors.append(error)
            continue
        market = entry.header.market
        zone = options.zone_of(ticker) or market.timezone
        listing = listing_for(ticker, zone, bars[ticker].index, market.currency)
        listing = replace(listing, kind=KINDS.get(plain(market.kind)))
        listings[ticker] = with_facts(listing, facts[ticker])
        if listings[ticker].kind == "future":
            notes.append(f"{ticker}: {UNSEEN_ROLLS.lower()}.")
        freshness[ticker] = _freshness(entry, wanted)
        notes += _notes(entry, wanted)

    alive = any(state in ("current", "unsure") for state in freshness.values())
    # In a whole market some ticker is always halted. That is no fault of Yahoo's, and waiting would
    # not mend it.
    few_are_stale = list(freshness.values()).count("stale") * SMALL_LOAD < len(freshness)
    for ticker, state in freshness.items():
        if state == "stale" or (state == "ended" and not alive):
            if require_current and not (alive and few_are_stale):
                errors.append(
                    TryAgainError(f"{_lateness(entries[ticker], wanted)} Try again later.")
                )
            else:
                log.warning("%s", _lateness(entries[ticker], wanted))
    if errors:
        errors += map(DataError, intake.problems())
        # Waiting cannot mend the whole if any part needs a person.
        worst = next((error for error in errors if not isinstance(error, TryAgainError)), errors[0])
        kind = DataError if isinstance(worst, DataError) else type(worst)
        raise kind("\n".join(dict.fromkeys(map(str, errors)))) from worst
    zones = {entry.header.market.timezone for entry in entries.values()}
    if wanted.feed.step < DAY and len(zones) > 1:
        bars = {ticker: frame.tz_convert("UTC") for ticker, frame in bars.items()}
    return intake.prices(bars, listings=listings, notes=notes, source=SOURCE)


def pull(
    tickers: str | Iterable[str],
    start: When | None = None,
    end: When | None = None,
    *,
    interval: str = "1d",
    workspace: Workspace = None,
) -> list[Pulled]:
    """Fill or refresh the cache.

    A ticker's failure is returned, not raised; a fault in its prices is a note.
    """
    wanted = Range.of(interval, start, end)
    root = storage.workspace_root(workspace)
    client = Client()
    outcomes = []
    for ticker in _names(tickers):
        try:
            entry, before = refresh(root, ticker, wanted, client, insist=True)
            times = _times(entry, wanted)
            if times.empty:
                raise _no_bars(entry, wanted)
        except QuantbagError as error:
            outcomes.append(Pulled(ticker, error=error))
            continue
        intake = Intake(ReadOptions.of({}))
        notes = _notes(entry, wanted)
        with intake.attempt(ticker):
            _serve(entry, wanted, intake)
            notes += [note.text for note in intake.ticker_notes(ticker)]
        notes += intake.problems()
        new = times.difference(_times(before, wanted)) if before else times
        outcomes.append(Pulled(ticker, len(times), len(new), times[0], times[-1], tuple(notes)))
    return outcomes


def next_open(
    ticker: str, after_bar: When, *, interval: str = "1d", workspace: Workspace = None
) -> pd.Timestamp | None:
    """Return the earliest time at which a ticker's next bar can open.

    A signal that is published later is late.

    It makes no request. Where the exchange has no calendar, a holiday is known only once a later
    bar is cached.

    Parameters
    ----------
    ticker, interval, workspace
        As in ``download``.
    after_bar
        The time of the bar before.

    Returns
    -------
    The time in UTC, or None if the ticker is not cached.

    Examples
    --------
    >>> next_open("NEVER-DOWNLOADED", "2024-01-02") is None
    True
    """
    wanted = Range.of(interval)
    entry = _cached(ticker, wanted, workspace)
    if entry is None:
        return None
    market = entry.header.market
    step = wanted.feed.step
    bar_before = pd.Timestamp(after_bar).to_pydatetime()
    boundary = wanted.after(
        bar_before.replace(tzinfo=None) if step == DAY else market.local(bar_before), market
    )
    later = entry.bars.index[entry.bars.index >= boundary]
    if len(later) and entry.bars.index[0] < boundary:
        bar = later[0].to_pydatetime()
    else:
        bar = market.first_bar_from(boundary, step, skip_holidays=not market.round_the_clock)
    opens = market.bar_opens(bar, step)
    if step == DAY and market.kind == "FUTURE" and market.round_the_clock:
        # Yahoo's day begins at midnight, but the contract's began the evening before.
        opens -= 6 * HOUR
    return pd.Timestamp(market.utc(opens))


def is_awaited(ticker: str, *, interval: str = "1d", workspace: Workspace = None) -> bool:
    """Tell whether a cached ticker is a mutual fund whose next price is not late yet.

    It makes no request.
    """
    entry = _cached(ticker, Range.of(interval), workspace)
    return entry is not None and _awaits_fund_price(entry)


def _awaits_fund_price(entry: Entry) -> bool:
    market = entry.header.market
    return market.awaits_fund_price(
        entry.bars.index[-1].to_pydatetime(), market.local(clock.now().to_pydatetime())
    )


def _cached(ticker: str, wanted: Range, workspace: Workspace) -> Entry | None:
    try:
        return cache.load(
            cache.path_of(storage.workspace_root(workspace), _names([ticker])[0], wanted.feed.name)
        )
    except cache.DamagedError:
        return None


def _names(tickers: str | Iterable[str]) -> list[str]:
    """List the tickers in capitals, each once. As in yfinance, one text may hold several."""
    names = tickers.replace(",", " ").split() if isinstance(tickers, str) else list(tickers)
    if not names:
        raise DataError("No ticker was given. Name at least one, such as 'AAPL'.")
    for name in names:
        usable = isinstance(name, str) and name.isprintable() and len(name) <= LONGEST_TICKER
        if not (usable and any(map(str.isalnum, name))):
            raise DataError(
                f"Cannot use {name!r:.80} as a ticker. Write it as Yahoo does, such as 'AAPL' or "
                "'7203.T'."
            )
    return list(dict.fromkeys(name.strip().upper() for name in names))


def _stop(entry: Entry, wanted: Range) -> datetime:
    market = entry.header.market
    return wanted.stop(market, market.local(clock.now().to_pydatetime()))


def _rows(entry: Entry, wanted: Range) -> pd.DataFrame:
    """Select the cached bars that make up the finished bars of the range."""
    header = entry.header
    market = header.market
    known_until = header.until
    if header.freshness == "ended":
        known_until = max(known_until, market.local(header.checked))
    starts = wanted.bars_of(entry.bars.index, market)
    inside = starts >= (wanted.first(market) or datetime.min)
    inside &= starts < wanted.bar_of(known_until, market)
    if wanted.end is not None:
        inside &= starts <= market.local(wanted.end)
    return entry.bars[inside]


def _stamped(times: pd.DatetimeIndex, entry: Entry, wanted: Range) -> pd.DatetimeIndex:
    """Stamp times as ``Prices`` does: dates with no zone, and intraday bars in the exchange's."""
    if wanted.feed.step == DAY:
        return times
    return times.tz_localize(
        entry.header.market.timezone, ambiguous=np.ones(len(times), dtype=bool)
    )


def _times(entry: Entry, wanted: Range) -> pd.DatetimeIndex:
    return _stamped(
        wanted.bars_of(_rows(entry, wanted).index, entry.header.market).unique(), entry, wanted
    )


def _no_bars(entry: Entry, wanted: Range) -> QuantbagError:
    if _freshness(entry, wanted) == "stale":
        return TryAgainError(f"{_lateness(entry, wanted)} Try again later.")
    held = f"{wanted.show(entry.bars.index[0])} to {wanted.show(entry.bars.index[-1])}"
    return DataError(
        f"{entry.header.ticker}: Yahoo has no finished {wanted}; the cache has {held}. "
        f"{wanted.remedy()}"
    )


def _serve(entry: Entry, wanted: Range, intake: Intake) -> pd.DataFrame:
    """Return one ticker's adjusted bars, after the checks that a file gets."""
    rows = _rows(entry, wanted)
    if rows.empty:
        raise _no_bars(entry, wanted)
    rows = rows.set_axis(_stamped(rows.index, entry, wanted))
    if (rows[cache.OHLC] < 0).any(axis=None):
        bars = intake.check(entry.header.ticker, return_index(entry.header.ticker, rows)).bars
        bars = with_contract_bars(bars, rows["close"].to_frame("quoted_close"))
    else:
        bars = _adjusted(entry, rows, intake)
    if wanted.interval in BUILT_FROM:
        starts = wanted.bars_of(bars.index.tz_localize(None), entry.header.market)
        groups = bars.groupby(_stamped(starts, entry, wanted))
        lasts = dict.fromkeys(("close", "quoted_close", "money_factor"), "last")
        bars = groups.agg({"high": "max", "low": "min"} | lasts).assign(
            open=groups["open"].first(skipna=False), volume=groups["volume"].sum(min_count=1)
        )
    return bars


def _adjusted(entry: Entry, rows: pd.DataFrame, intake: Intake) -> pd.DataFrame:
    forward = cache.with_listed(cache.adjusted_forward(rows), entry.header.listed)
    bars = intake.check(entry.header.ticker, forward).bars
    if bars["close"].equals(forward["adj_close"]):
        # Nothing was repaired. The checks guess a file's share count from all its bars, and here it
        # is known.
        bars = bars.assign(
            volume=forward["volume"].where((rows["volume"] > 0).cummax()),
            money_factor=forward["close"] / forward["adj_close"],
        )
    return bars.assign(quoted_close=rows["close"])


def _freshness(entry: Entry, wanted: Range) -> Freshness:
    """Say how the cache stood at its last check. A range that ends before a gap is current."""
    return "current" if _stop(entry, wanted) <= entry.header.until else entry.header.freshness


def _lateness(entry: Entry, wanted: Range) -> str:
    ticker = entry.header.ticker
    last = wanted.show(entry.bars.index[-1])
    if _awaits_fund_price(entry):
        return f"{ticker}: no price since {last}. A mutual fund's comes some hours after the close."
    if entry.header.freshness == "stale":
        return (
            f"{ticker}: STALE PRICES. Yahoo's last finished bar is {last}, and a later one should "
            "exist."
        )
    if entry.header.freshness == "ended":
        return f"{ticker}: prices END on {last}. It is delisted or halted, or Yahoo is stale."
    return f"{ticker}: no bar since {last}, which is taken for a holiday or a delay."


def _notes(entry: Entry, wanted: Range) -> list[str]:
    header = entry.header
    market = header.market
    step = wanted.feed.step
    notes = []
    awaited = market.first_bar_from(
        entry.bars.index[-1].to_pydatetime() + step, step, skip_holidays=True
    )
    if header.freshness != "current" and awaited < _stop(entry, wanted):
        notes.append(_lateness(entry, wanted))
    start = wanted.first(market)
    first = entry.bars.index[0]
    if start is not None and first - start > 5 * DAY:
        limit = f" {wanted.remedy()}" if wanted.feed.reach else ""
        notes.append(
            f"{header.ticker}: Yahoo's {wanted.interval} bars begin only on "
            f"{wanted.show(first)}.{limit}"
        )
    return notes + [f"{header.ticker}: on {when:%Y-%m-%d}, {note}." for when, note in header.notes]
