"""Bringing one ticker's cache up to date: whether to ask Yahoo, for what, and how to join it."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from quantbag import clock, timing
from quantbag.errors import DataError, TryAgainError
from quantbag.market.yahoo import cache
from quantbag.market.yahoo.cache import EVENTS, OHLC, Entry, Header
from quantbag.market.yahoo.calendar import DAY, MINUTE
from quantbag.market.yahoo.chart import (
    FEEDS,
    LONGEST_SPAN,
    Client,
    Feed,
    NotAskedError,
    Reply,
    UnknownTickerError,
)
from quantbag.market.yahoo.range import Range

OVERLAP = 14 * DAY
"""How much of the cache each refresh downloads again, to notice a revision."""
INTRADAY_OVERLAP = 4 * DAY
AUDIT_EVERY = 30 * DAY
RECHECK_AFTER = 15 * MINUTE
KEEP_NOTES = 30 * DAY


def refresh(
    root: Path, ticker: str, wanted: Range, client: Client, *, insist: bool
) -> tuple[Entry, Entry | None]:
    """Return the entry after any download that ``wanted`` needs, and the entry before.

    After a stale answer Yahoo is left alone for a while, unless the caller ``insist``s.
    """
    path = cache.path_of(root, ticker, wanted.feed.name)
    seen, _ = _load(path)
    if seen and not _is_due(seen, wanted, insist):
        return seen, seen
    with cache.locked(path):
        before, damaged = _load(path)
        if before and not _is_due(before, wanted, insist):
            return before, before
        entry = _download(path, ticker, before, damaged, wanted, client)
        cache.save(path, entry)
    return entry, before


def _load(path: Path) -> tuple[Entry | None, bool]:
    try:
        return cache.load(path), False
    except cache.DamagedError:
        return None, True


def _starts_earlier(entry: Entry, wanted: Range) -> bool:
    """Tell whether ``wanted`` starts before the cache does.

    No start stands for 99 years, which is the whole history of all but a few indices.
    """
    header = entry.header
    start = wanted.first(header.market)
    furthest = header.checked.replace(tzinfo=None) - LONGEST_SPAN
    if header.start is None:
        return (
            start is not None
            and start < furthest
            and start < entry.bars.index[0] < furthest + 365 * DAY
        )
    return (start or furthest) < header.start


def _is_due(entry: Entry, wanted: Range, insist: bool) -> bool:
    header = entry.header
    market = header.market
    step = wanted.feed.step
    if _starts_earlier(entry, wanted):
        return True
    moment = clock.now().to_pydatetime()
    now = market.local(moment)
    stop = wanted.stop(market, now)
    if stop <= header.until:
        return False
    if stop <= now - timing.WRITE_OFF:
        return True
    may_ask_again = insist or moment - header.checked >= RECHECK_AFTER
    if header.freshness in ("unsure", "stale") and may_ask_again:
        return True
    unfinished_when_checked = market.first_unfinished(market.local(header.checked), step)
    return market.first_unfinished(now, step) != unfinished_when_checked


def _download(
    path: Path, ticker: str, old: Entry | None, damaged: bool, wanted: Range, client: Client
) -> Entry:
    feed = wanted.feed
    moment = clock.now().to_pydatetime()
    notes = []
    if old is None:
        too_old = (
            feed.reach and wanted.end and wanted.end.date() < (moment - feed.reach - DAY).date()
        )
        reply = None if too_old else client.fetch(ticker, feed, _before(wanted.start, feed), moment)
        if reply is None:
            raise DataError(f"{ticker}: Yahoo has no finished {wanted}. {wanted.remedy()}")
        bars = reply.bars
        market = reply.market
        start = wanted.first(market)
        audited = moment
        if damaged:
            notes.append(
                "the cache was damaged, and was downloaded again (the old file is "
                f"{cache.set_aside(path).name})"
            )
    else:
        longer = _starts_earlier(old, wanted)
        start = wanted.first(old.header.market) if longer else old.header.start
        whole = longer or (feed.step == DAY and moment - old.header.audited >= AUDIT_EVERY)
        try:
            reply = client.fetch(
                ticker, feed, _before(start if whole else old.bars.index[-1], feed), moment
            )
            if reply and not whole and not _continues(old.bars, reply):
                reply = client.fetch(ticker, feed, _before(start, feed), moment)
                whole = True
        except UnknownTickerError:
            reply = None
        except NotAskedError:
            raise
        except TryAgainError as error:
            held = f"{wanted.show(old.bars.index[0])} to {wanted.show(old.bars.index[-1])}"
            raise TryAgainError(
                f"{error} The cache has {held}; a start and an end within that work offline."
            ) from error
        if reply is None and longer:
            raise DataError(
                f"{ticker}: Yahoo no longer serves it. Start on {old.header.start:%Y-%m-%d} or "
                "later."
            )
        bars = old.bars
        audited = moment if whole else old.header.audited
        if reply and not whole and bars.index[-1] in reply.bars.index:
            bars = pd.concat([bars, reply.bars[reply.bars.index > bars.index[-1]]])
        elif reply:
            bars, notes = _join(path, ticker, bars, reply, wanted, client, moment)
        market = reply.market if reply else old.header.market

    now = market.local(moment)
    last = bars.index[-1].to_pydatetime()
    freshness = market.freshness(last, now, feed.step, resumed=bool(reply and reply.resumed))
    until = [
        market.first_bar_from(last + feed.step, feed.step),
        old.header.until if old else datetime.min,
    ]
    if freshness == "current":
        until.append(market.first_unfinished(now, feed.step))
    if wanted.stop(market, now) <= now - timing.WRITE_OFF:
        until.append(wanted.stop(market, now))
    if feed.reach and start is not None and start <= now - feed.reach:
        start = None
    recent = [
        (when, note)
        for when, note in (old.header.notes if old else ())
        if moment - when < KEEP_NOTES
    ]
    header = Header(
        ticker=ticker,
        market=market,
        start=start,
        until=max(until),
        checked=moment,
        audited=audited,
        freshness=freshness,
        listed=cache.relisted(old.header.listed if old else None, reply.listed if reply else None),
        notes=(*recent, *((moment, note) for note in notes))[-5:],
    )
    return Entry(header, bars)


def _before(moment: datetime | None, feed: Feed) -> datetime | None:
    """Return where a request for bars from ``moment`` begins, with a margin wider than any zone."""
    margin = OVERLAP if feed.step == DAY else INTRADAY_OVERLAP
    return None if moment is None else moment.replace(tzinfo=UTC) - margin


def _continues(stored: pd.DataFrame, reply: Reply) -> bool:
    shared = stored.index.intersection(reply.bars.index)
    return len(shared) > 0 and cache.differences(stored, reply.bars, reply.blanks).empty


def _join(
    path: Path,
    ticker: str,
    stored: pd.DataFrame,
    reply: Reply,
    wanted: Range,
    client: Client,
    moment: datetime,
) -> tuple[pd.DataFrame, list[str]]:
    """Join a reply's bars to the stored ones, with notes on anything but a plain continuation."""
    fresh = reply.bars
    daily = wanted.feed.step == DAY
    shared = stored.index.intersection(fresh.index)
    if shared.empty:
        if not daily and fresh.index[0] > stored.index[-1]:
            return _bridge(ticker, stored, fresh, client, moment), []
        kept = cache.set_aside(path).name
        note = "Yahoo's history shares no bar with the cached one, and replaced it"
        return fresh, [f"{note} (the old file is {kept})"]

    units = stored["close"][shared[-1]] / fresh["close"][shared[-1]]
    for factor in {reply.coming_split, 1 / reply.coming_split} - {1}:
        # The cache settles whether today's split is applied yet.
        if np.isclose(units, factor, rtol=cache.NOISE):
            fresh = fresh.assign(**fresh[OHLC] * factor, volume=fresh["volume"] / factor)
    changed = cache.differences(stored, fresh, reply.blanks)
    if changed.empty:
        return cache.merge(stored, fresh, revised=False), []

    new = fresh[fresh.index > stored.index[-1]]
    reshaped = not changed.isin(shared).all()
    if (
        len(new)
        and (new["split"] == 1).all()
        and not reshaped
        and cache.only_rescaled(stored, fresh)
    ):
        note = (
            "Yahoo revised its earlier prices by one factor and listed no split; "
            f"{wanted.show(new.index[0])} is taken as a split of {units:.4g} for 1"
        )
        return cache.merge(stored, fresh, revised=False), [note]
    merged = cache.merge(stored, fresh, revised=True)
    if daily:
        merged = cache.only(merged, merged.index.difference(changed.difference(fresh.index)))
    elif changed.intersection(fresh.index).empty:
        return merged, []
    span = f"from {wanted.show(changed[0])} to {wanted.show(changed[-1])}"
    return merged, [
        f"Yahoo revised {len(changed):,} of the cached bars, {span}; they were downloaded again"
    ]


def _bridge(
    ticker: str, stored: pd.DataFrame, fresh: pd.DataFrame, client: Client, moment: datetime
) -> pd.DataFrame:
    """Join intraday bars across a gap that Yahoo no longer serves, with its events from
    daily bars.
    """
    days = client.fetch(ticker, FEEDS["1d"], _before(stored.index[-1], FEEDS["1d"]), moment)
    if days is None:
        raise TryAgainError(
            f"{ticker}: Yahoo sent no daily bars to join the cache to the new bars. Try again "
            "later."
        )
    events = days.bars[EVENTS][stored.index[-1].normalize() + DAY : fresh.index[0].normalize()]
    return pd.concat([stored, fresh.fillna(events.prod().to_dict())])
