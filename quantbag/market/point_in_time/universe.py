"""``Universe``: which tickers a study may learn from and hold, on each date."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market.own_function import checked_frames
from quantbag.market.point_in_time.closes import Closes
from quantbag.market.point_in_time.periods import micros
from quantbag.market.point_in_time.source import SOURCE_KEYS, Sourced
from quantbag.market.point_in_time.spells import ListedSpells, as_frame, span_column
from quantbag.market.prices import Prices
from quantbag.market.tabular.sheet import Sheet
from quantbag.market.tickers import match_tickers, no_match
from quantbag.settings import BarCount, plain
from quantbag.timing import Bools

_SCREENS = ("most_traded", "min_price", "min_traded_value", "min_history")
_FLAGS = ("member", "is_member", "in_index", "in_universe", "included", "weight", "value")


class Universe(Sourced):
    """The tickers that count on each date: a list of members, a screen on past prices, or a screen
    of a list.

    Parameters
    ----------
    source
        Spells (ticker, start, end), with both dates inclusive and an empty end for a present
        member; a time x ticker mask; dated lists of members; a plain list of tickers; or a function
        of ``Prices`` that returns a mask.
    most_traded, window
        Keep this many, by the mean money traded over ``window`` bars, of those that pass the other
        screens.
    min_price, min_traded_value, min_history
        The least close as it was quoted, mean money traded a bar, and number of bars.
    review
        Screen on every ``"bar"``, or on the first of each ``"week"``, ``"month"``, ``"quarter"`` or
        ``"year"``.
    read
        Options for reading a file, as for prices.

    Examples
    --------
    >>> import quantbag as qb
    >>> study = qb.Study(models=["momentum"], universe=[("NASDAQ", "2005-01-03", "2010-12-31")])
    >>> str(study.run(qb.sample_prices(), workspace=None).predictions["time"].max().date())
    '2010-12-31'
    >>> qb.Study(universe=qb.Universe(most_traded=500, min_price=5)).universe.most_traded
    500
    """

    most_traded: BarCount | None = None
    min_price: Annotated[float, Field(gt=0)] | None = None
    min_traded_value: Annotated[float, Field(gt=0)] | None = None
    min_history: BarCount | None = None
    window: BarCount = 63
    review: Literal["bar", "week", "month", "quarter", "year"] = "bar"

    @classmethod
    def are_settings(cls, given: Mapping[Any, Any]) -> bool:
        """A mapping may also be the members themselves.

        :meta private:
        """
        named = any(
            plain(key) in (*cls.model_fields, *SOURCE_KEYS) for key in given if str(key).islower()
        )
        return named or not all(isinstance(each, list | tuple) for each in given.values())

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.source is None and not self.screens:
            raise ValueError(f"give the members, or a screen: {', '.join(_SCREENS)}.")
        if self.review != "bar" and not self.screens:
            raise ValueError("review says how often to screen, and there is no screen. Remove it.")
        return self

    @property
    def screens(self) -> bool:
        """Whether any screen is set."""
        return any(getattr(self, name) for name in _SCREENS)


class Membership(NamedTuple):
    members: pd.DataFrame
    """Time x ticker."""
    listed: int = 0
    """How many tickers the source has as members at some time during the prices."""
    unpriced: Mapping[str, int] = {}
    """Those of them with no price while they were members, with their number of bars as one."""
    priced_share: float = 1.0
    """The share of the members' bars that have a price."""
    has_leavers: bool = True
    notes: tuple[str, ...] = ()


def find_members(universe: Universe, prices: Prices, traded: list[str]) -> Membership:
    """Only the ``traded`` tickers can be members."""
    close = prices.close
    source = universe.source and universe.source.given
    found = Membership(pd.DataFrame(True, close.index, close.columns))
    if callable(source):
        frames = checked_frames("universe", source, prices, hold=True)
        if len(frames) != 1:
            raise StudyError(
                f"A universe's function gives one mask, and this gave {list(frames)}. Combine them."
            )
        found = Membership(next(iter(frames.values()))[close.columns].fillna(0) != 0)
    elif source is not None:
        found = _listed(
            Sheet.of(as_frame(source, ["ticker", "start", "end"]), universe.read, "The universe"),
            prices,
        )
    members = found.members & close.columns.isin(traded)
    if universe.screens:
        members = _screened(universe, prices, members)
        found = found._replace(notes=_on_prices_of_the_day(prices) if universe.min_price else ())
    if not (members & close.notna()).any(axis=None):
        raise DataError(
            f"The universe has no member on any bar of {prices!r}. Check its dates, or loosen its "
            "screens."
        )
    return found._replace(members=members)


def _listed(sheet: Sheet, prices: Prices) -> Membership:
    names, flags = _flags(sheet, Closes(prices.index), prices.tickers)
    places = match_tickers(names, prices.tickers)
    if (places < 0).all():
        raise no_match(sheet.place, names, prices.tickers)
    members = np.zeros(prices.close.shape, bool, order="F")
    priced = np.zeros(len(names), int)
    has_bar = np.asfortranarray(prices.close.notna())
    for n in np.flatnonzero(places >= 0):
        members[:, places[n]] |= flags[:, n]
        priced[n] = (flags[:, n] & has_bar[:, places[n]]).sum()
    bars = flags.sum(axis=0)
    unpriced = {names[n]: int(bars[n]) for n in np.flatnonzero((bars > 0) & (priced == 0))}
    frame = pd.DataFrame(members, prices.index, prices.close.columns)
    return Membership(
        frame,
        int((bars > 0).sum()),
        unpriced,
        priced.sum() / max(bars.sum(), 1),
        bool((flags[:-1] & ~flags[1:]).any()),
    )


def _flags(sheet: Sheet, closes: Closes, tickers: list[str]) -> tuple[list[str], Bools]:
    """The source's own tickers, and time x those tickers."""
    ticker = sheet.ticker_column(tickers)
    n_bars = len(closes.times)
    spells = None if ticker is None else ListedSpells.read(sheet, closes, any_headers=True)
    date = None if spells else sheet.time_column()
    if ticker is None:
        if date is None:
            raise DataError(
                f"{sheet.place} has the columns {', '.join(sheet.names.values())}. It needs "
                "ticker, start and end; or dates, and a column of flags for each ticker."
            )
        columns = [n for n, name in sheet.names.items() if name and n not in sheet.date_columns]
        mask = np.column_stack([_is_set(sheet, n) for n in columns] or [np.zeros(len(sheet), bool)])
        return [sheet.names[n] for n in columns], _as_of(sheet, date, closes, mask)
    codes, names = sheet.words(ticker)
    if (codes < 0).any():
        raise DataError(
            f"{sheet.at(int(codes.argmin()))} has no ticker. Fill it in, or remove the row."
        )
    if spells or date is None or date == span_column(sheet):
        if not spells:  # A list of today's members, perhaps with the day on which each joined.
            if date is not None and (twice := pd.Index(codes).duplicated()).any():
                raise DataError(
                    f"{sheet.at(int(twice.argmax()))} starts a second spell of "
                    f"{names[codes[twice.argmax()]]}, and no column says when the first ended. "
                    "Add one headed end."
                )
            joined = (
                pd.DatetimeIndex([pd.NaT] * len(sheet))
                if date is None
                else sheet.times(date, empty=()).wall
            )
            first = closes.from_day(micros(joined.fillna(pd.Timestamp("1700"))))
            spells = ListedSpells(first, np.full(len(sheet), n_bars), ())
        changes = np.zeros((n_bars + 1, len(names)), np.int32)
        np.add.at(changes, (spells.first, codes), 1)
        np.add.at(changes, (np.maximum(spells.end, spells.first), codes), -1)
        return names, changes.cumsum(axis=0, dtype=np.int32)[:-1] > 0
    # Each date has the whole list of members: a row for each, or all of them in one cell.
    texts = [
        name
        for n, name in sheet.names.items()
        if plain(name) in ("action", "event", "change", "type")
    ]
    if texts:
        raise DataError(
            f"{sheet.place} seems to list changes, under {texts[0]!r}. Give spells (ticker, "
            "start, end), or the whole list of members on each date."
        )
    flag = sheet.named(*_FLAGS)
    rows = pd.DataFrame({"day": micros(sheet.times(date).wall), "code": codes})
    days = np.unique(rows["day"])
    parts = pd.Series(names).str.split(r"\s*[,;]\s*", regex=True).explode().rename("name")
    rows = (rows if flag is None else rows[_is_set(sheet, flag)]).join(parts, on="code")
    codes, distinct = pd.factorize(rows["name"])
    lists = np.zeros((len(days) + 1, len(distinct)), bool)
    lists[days.searchsorted(rows["day"]) + 1, codes] = True
    return list(distinct), lists[closes.from_day(days).searchsorted(np.arange(n_bars), "right")]


def _is_set(sheet: Sheet, column: int) -> Bools:
    return np.asarray(sheet.numbers(column) > 0)


def _as_of(sheet: Sheet, date: int, closes: Closes, mask: Bools) -> Bools:
    """Each row of a mask holds from its date until the next row's.

    Before the first there are no members.
    """
    times = sheet.times(date)
    twice = times.wall.duplicated()
    if twice.any() and times.utc is None:
        raise DataError(
            f"{sheet.at(int(twice.argmax()))} repeats the time of an earlier row. Keep one."
        )
    if closes.intraday and not times.wall.is_normalized:
        bars = closes.first_to_see(times, np.zeros(len(sheet), bool))[0]
    else:
        bars = closes.from_day(micros(times.wall))
    order = np.lexsort((micros(times.wall), bars))
    rows = bars[order].searchsorted(np.arange(len(closes.times)), "right")
    return np.asarray(np.vstack([np.zeros_like(mask[:1]), mask[order]])[rows])


def _screened(universe: Universe, prices: Prices, members: pd.DataFrame) -> pd.DataFrame:
    """A ticker keeps its standing over its holidays, until it is written off."""
    has_bar = prices.close.notna()
    passes = members & (has_bar.cumsum() >= (universe.min_history or 1))
    passes &= ~timing.written_off(prices.index, has_bar.to_numpy())
    if universe.min_price:
        passes &= prices.quoted_close.ffill() >= universe.min_price
    if universe.most_traded or universe.min_traded_value:
        if not (prices.volume > 0).any(axis=None):
            raise DataError(
                f"The universe screens on the money traded, and {prices!r} has no volume. Remove "
                "that screen."
            )
        # A bar without a trade counts as nothing traded, so one busy day does not make a new
        # listing liquid.
        traded = prices.traded_value.fillna(0).rolling(universe.window, min_periods=1).mean()
        passes &= (traded > 0) & (traded >= (universe.min_traded_value or 0))
        if universe.most_traded:
            by_name = traded.where(passes)
            for together, hidden in prices.closing_groups():
                places = (
                    timing.delayed(by_name, hidden)
                    .sort_index(axis=1)
                    .rank(axis=1, ascending=False, method="first")
                )
                passes.loc[:, together] = places[passes.columns[together]] <= universe.most_traded
    if universe.review == "bar":
        return passes
    period = prices.index.tz_localize(None).to_period(universe.review[0].upper()).asi8
    return passes.iloc[period.searchsorted(period)].set_axis(prices.index) & members


def _on_prices_of_the_day(prices: Prices) -> tuple[str, ...]:
    """A quoted close that never jumps against the adjusted one has had its splits taken out by the
    vendor.
    """
    jumps = np.log(prices.close / prices.quoted_close).ffill().diff().abs()
    if (jumps > np.log(1.4)).any().mean() > 0.1:
        return ()
    return (
        "min_price reads each close as it was quoted, and few or none of these show a split. If "
        "the vendor divided earlier prices by later splits, as Yahoo does, the price of the day "
        "cannot be known: the screen then drops future winners and keeps penny stocks that were "
        "later consolidated. Use unadjusted closes, or most_traded.",
    )
