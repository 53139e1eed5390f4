"""``Prices``: the adjusted panel that every later stage reads."""

import datetime as dt
import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.columns import changed, masked, own_copy
from quantbag.market.derived import derived, is_settled, recall, settle
from quantbag.market.doubts import DoubtfulMove, doubts_table, doubts_within, moves_taken_out
from quantbag.market.instruments import MARGINED, Instrument, Kind, by_name, described
from quantbag.market.joining import joined, joined_column
from quantbag.market.opens import unusable_opens
from quantbag.market.row_hashes import row_hashes
from quantbag.market.tickers import NO_MATCH, match_tickers
from quantbag.words import listed

FIELDS = ("open", "high", "low", "close", "volume", "quoted_close")
_OPTIONAL_FRAMES = ("groups", "money_factor", "contracts", "carry", "rates")
When: TypeAlias = str | dt.date | pd.Timestamp


def rows_between(index: pd.DatetimeIndex, start: When | None, end: When | None) -> slice:
    """Return the rows from ``start`` to ``end``, both inclusive.

    Only dates that begin with the year are taken, as others can be read two ways.
    """
    first, last = (None if when is None else str(when) for when in (start, end))
    if all(when is None or when[:4].isdigit() for when in (first, last)):
        with suppress(TypeError, ValueError, KeyError):
            return slice(*index.slice_locs(first, last))
    raise DataError(
        f"Cannot read start={first!r}, end={last!r} as dates. Write them as 2020-01-31."
    )


@dataclass(frozen=True)
class Listing:
    """What is known of the market that a ticker trades on."""

    timezone: str | None = None
    closes_utc: float | None = None
    """Hours from midnight UTC of a daily bar's date to its close, in standard time.

    It orders closes across zones.
    """
    round_the_clock: bool = False
    currency: str | None = None
    tick_volume: bool = False
    """Whether its volume counts changes of price, as MetaTrader's does, and not shares."""
    kind: Kind | None = None
    multiplier: float | None = None
    lot: float | None = None
    margin: float | None = None
    """These and ``currency`` are as in ``Instrument``, where the user or the source has said."""


_NO_LISTING = Listing()


@dataclass(frozen=True, eq=False, repr=False)
class Prices:
    """Bars of one or more tickers.

    Every frame is time x ticker, with NaN where a ticker has no bar.

    ``open``, ``high``, ``low`` and ``close`` are adjusted for splits and dividends;
    ``quoted_close`` is as the source printed it. A ticker has a bar wherever it has a close; the
    other fields may be missing there. Daily and longer bars carry the exchange's calendar date,
    with no zone.

    ``load_prices``, ``download`` and ``sample_prices`` make one.

    Attributes
    ----------
    open, high, low, close, volume, quoted_close
        The bars.
    notes
        What was repaired or assumed in loading them.
    listings
        What is known of each ticker's market: its ``timezone`` and ``currency``.
    source
        Where they came from, in words.
    group_names
        The names of the study's groups.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices()
    >>> prices
    Prices(NASDAQ: 5,031 bars, 1999-01-04 to 2018-12-31)
    >>> prices.close.shape
    (5031, 1)
    """

    open: pd.DataFrame
    high: pd.DataFrame
    low: pd.DataFrame
    close: pd.DataFrame
    volume: pd.DataFrame
    quoted_close: pd.DataFrame
    listings: Mapping[str, Listing] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: str = ""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Each column of a study's outside tables, time x ticker, as it was known at each close."""
    members: pd.DataFrame | None = None
    """Whether each ticker is in the study's universe at each close. None where all always are."""
    groups: pd.DataFrame | None = None
    """Each ticker's group at each close, as a place in ``group_names``; NaN where it has none."""
    group_names: tuple[str, ...] = ()
    doubts: pd.DataFrame = field(default_factory=doubts_table)
    """Moves that may be faults in the data: ``time``, ``ticker``, ``move`` (a fraction) and
    ``reason``.
    """
    final_returns: Mapping[str, float] = field(default_factory=dict)
    """What a holder made after a delisted ticker's last close, as a fraction, where the source
    says.
    """
    money_factor: pd.DataFrame | None = None
    """What turns the adjusted close times the adjusted volume into ``traded_value``.

    None where they are the same.
    """
    contracts: pd.DataFrame | None = None
    """The name of the contract that each future holds after each close, where that is known."""
    carry: pd.DataFrame | None = None
    """What a future or a currency pair would earn in a year if no price moved, as a fraction."""
    currency: str | None = None
    """The account's currency, where prices have to be converted to it."""
    rates: pd.DataFrame | None = None
    """What one unit of each ticker's prices was worth in ``currency`` at each close."""
    untraded: "Prices | None" = None
    """In what a user's function is handed, the series that ``series`` and ``bars`` find by name.

    :meta private:
    """

    @classmethod
    def from_bars(
        cls,
        bars: Mapping[str, pd.DataFrame],
        *,
        listings: Mapping[str, Listing] | None = None,
        notes: Iterable[str] = (),
        source: str = "",
        doubts: Iterable[DoubtfulMove] = (),
        final_returns: Mapping[str, float] | None = None,
    ) -> Self:
        """Join bars that are already clean and adjusted, on the union of their times.

        ``load_prices`` checks them too.

        Parameters
        ----------
        bars
            By ticker, a frame indexed by time, with ``close`` and any of ``open``, ``high``,
            ``low``, ``volume``, ``quoted_close``, ``contract`` and ``carry``.
        listings, notes, source, doubts, final_returns
            What is known of them, as in the attributes.

        Returns
        -------
        ``Prices``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.Prices.from_bars({"COPY": qb.sample_prices().bars("NASDAQ")}).tickers
        ['COPY']
        """
        frames: dict[str, Any] = joined(bars, FIELDS)
        return cls(
            **frames,
            contracts=joined_column(bars, "contract", frames["close"]),
            carry=joined_column(bars, "carry", frames["close"]),
            listings=dict(listings or {}),
            notes=tuple(notes),
            source=source,
            doubts=doubts_table(doubts),
            final_returns=dict(final_returns or {}),
        )

    @property
    def index(self) -> pd.DatetimeIndex:
        """The times at which any ticker has a bar."""
        return self.close.index

    @property
    def tickers(self) -> list[str]:
        """The frames' columns."""
        return list(recall(self, "tickers", (), self.close.columns.tolist))

    @property
    def traded_value(self) -> pd.DataFrame:
        """The money traded on each bar, time x ticker: the quoted close times the quoted volume.

        ``close * volume`` differs from it by dividends, and with a vendor's adjusted close by those
        that came later.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.sample_prices().traded_value.shape
        (5031, 1)
        """
        return self.close * self.traded_shares

    @cached_property
    def traded_shares(self) -> pd.DataFrame:
        """``traded_value`` over the adjusted close."""
        if self.point_values is None:
            return self.ledger_volume
        return self._adjusted_volume * self.point_values

    @cached_property
    def ledger_volume(self) -> pd.DataFrame:
        """Volume in the units that the ledger holds: adjusted shares, or contracts.

        :meta private:
        """
        if not self.margined.any():
            return self._adjusted_volume
        volume = np.where(self.margined, self.volume, self._adjusted_volume)
        return pd.DataFrame(volume, self.index, self.close.columns)

    @property
    def _adjusted_volume(self) -> pd.DataFrame:
        if self.money_factor is None:
            return self.volume
        return self.volume * self.money_factor.reindex_like(self.volume).fillna(1)

    @cached_property
    def instruments(self) -> pd.DataFrame:
        """By ticker: its ``kind``, ``currency``, ``multiplier``, ``lot`` and ``margin``.

        The kind is ``share``, ``future``, ``currency``, ``coin`` or ``index``. What is not known is
        missing.
        """
        rows = [self.instrument(ticker) for ticker in self.tickers]
        return pd.DataFrame(rows, self.close.columns, list(Instrument._fields))

    def instrument(self, ticker: str) -> Instrument:
        """Return one row of ``instruments``.

        :meta private:
        """
        listing = self.listings.get(ticker)
        if listing is None:
            return by_name(ticker)
        return described(
            ticker, listing.kind, listing.currency, listing.multiplier, listing.lot, listing.margin
        )

    @cached_property
    def margined(self) -> timing.Bools:
        """By ticker, whether a position takes no cash, as in a future or a currency pair.

        :meta private:
        """
        return np.array([self.instrument(ticker).kind in MARGINED for ticker in self.tickers], bool)

    @cached_property
    def hides_rolls(self) -> timing.Bools:
        """By ticker, whether it is a future with no named contracts, so its rolls cannot be seen.

        :meta private:
        """
        is_future = [self.instrument(ticker).kind == "future" for ticker in self.tickers]
        is_named = False if self.contracts is None else self.contracts.notna().any().to_numpy()
        return np.asarray(np.array(is_future, bool) & np.logical_not(is_named))

    @cached_property
    def point_values(self) -> pd.DataFrame | None:
        """What a rise of 1 in the price of one share or contract is worth to the account.

        It is time x ticker, or None if that is always 1. An unknown multiplier counts as 1.

        :meta private:
        """
        multipliers = np.array([self.instrument(ticker).multiplier for ticker in self.tickers])
        multipliers = np.nan_to_num(multipliers, nan=1.0)
        if self.rates is not None:
            return self.rates * multipliers
        if (multipliers == 1).all():
            return None
        values = np.broadcast_to(multipliers, self.close.shape)
        return pd.DataFrame(values, self.index, self.close.columns)

    @property
    def intraday(self) -> bool:
        """Whether the bars are shorter than a day."""
        return timing.is_intraday(self.index)

    def __len__(self) -> int:
        return len(self.close)

    def __repr__(self) -> str:
        span = f", {self.stamp(self.index[0])} to {self.stamp(self.index[-1])}" if len(self) else ""
        return f"Prices({listed(self.tickers)}: {len(self):,} bars{span})"

    def stamp(self, time: pd.Timestamp) -> str:
        """Word a bar's time as a person would write it.

        :meta private:
        """
        return str(time if self.intraday else time.date())

    def listing(self, ticker: str) -> Listing:
        """Return the ticker's entry in ``listings``, or an empty one.

        :meta private:
        """
        return self.listings.get(ticker, _NO_LISTING)

    def find(self, name: str) -> str:
        """Return the ticker that ``name`` stands for, however it is spelled.

        :meta private:
        """
        if name in self.close:
            return name
        position = match_tickers([name], self.tickers)[0]
        if position == NO_MATCH:
            raise DataError(
                f"No prices for {name} in {self!r}. Check the spelling, or load it too."
            )
        return str(self.close.columns[position])

    def bars(self, ticker: str) -> pd.DataFrame:
        """Return one ticker's bars, without the times at which it has none.

        Parameters
        ----------
        ticker
            As ``tickers`` spells it; or in your own function, a series that is not traded.

        Returns
        -------
        Time x adjusted ``open``, ``high``, ``low``, ``close`` and ``volume``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.sample_prices().bars("NASDAQ").columns.tolist()
        ['open', 'high', 'low', 'close', 'volume']
        """
        if self.untraded is not None and ticker not in self.close:
            return self.untraded.bars(ticker).loc[: self.index[-1]]
        fields = {name: getattr(self, name)[ticker] for name in FIELDS[:-1]}
        return pd.DataFrame(fields).dropna(subset="close")

    def series(self, ticker: str, field: str = "close") -> pd.Series:
        """Return one ticker's newest value at each time of ``index``.

        In a formula, feature, label or universe of your own, it also finds the series that the
        study loads and does not trade: its ``exclude``, its benchmark, and those that features
        read.

        Parameters
        ----------
        ticker
            In any letter case.
        field
            ``open``, ``high``, ``low``, ``close`` or ``volume``.

        Returns
        -------
        A series that is carried over the ticker's holidays, and NaN before its first bar.

        Examples
        --------
        >>> import quantbag as qb
        >>> len(qb.sample_prices().series("nasdaq"))
        5031
        """
        if field not in FIELDS[:-1]:
            raise DataError(f"field = {field!r}: it should be one of {', '.join(FIELDS[:-1])}.")
        others = self.untraded
        is_traded = others is None or match_tickers([ticker], self.tickers)[0] != NO_MATCH
        name = self.find(ticker) if is_traded or others is None else others.find(ticker)
        return self.bars(name)[field].reindex(self.index, method="ffill").rename(name)

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """Make the same change to every field, and to the tables, members and groups.

        Parameters
        ----------
        change
            A function from one time x ticker frame to another.

        Returns
        -------
        New ``Prices``, which are not checked.

        Examples
        --------
        >>> import quantbag as qb
        >>> len(qb.sample_prices().map(lambda frame: frame.tail(10)))
        10
        """
        frames: dict[str, Any] = {name: change(getattr(self, name)) for name in FIELDS}
        if self.tables:
            frames["tables"] = changed(self.tables, change)
        if self.members is not None:
            frames["members"] = change(self.members).eq(True)
        for name in _OPTIONAL_FRAMES:
            if getattr(self, name) is not None:
                frames[name] = change(getattr(self, name))
        close = frames["close"]
        doubts = doubts_within(self.doubts, close)
        return replace(self, **frames, doubts=doubts, final_returns=self._ended_within(close))

    def _ended_within(self, close: pd.DataFrame) -> dict[str, float]:
        """Keep the final returns of the tickers whose last bar is in ``close``."""
        tickers = [ticker for ticker in self.final_returns if ticker in close]
        if not (tickers and len(self)):
            return {}
        last_bars = self.close[tickers].notna()[::-1].idxmax()
        return {
            ticker: self.final_returns[ticker]
            for ticker, time in last_bars.items()
            if time in close.index
        }

    @derived
    def without_doubts(self) -> Self:
        """Take out each doubtful move, so that later prices go on from the close before it.

        Returns
        -------
        Prices
            With no ``doubts``. Quoted closes, all other returns and the money traded are unchanged.

        Examples
        --------
        >>> import quantbag as qb
        >>> len(qb.sample_prices().without_doubts().doubts)
        0
        """
        if self.doubts.empty:
            return self
        frames: dict[str, Any] = moves_taken_out(
            self.doubts, {name: getattr(self, name) for name in FIELDS}
        )
        clean = replace(self, **frames, doubts=self.doubts.iloc[:0])
        return settle(clean) if is_settled(self) else clean

    def without_hindsight(self) -> Self:
        """Drop the doubts, final returns and notes, which all tell of later bars.

        :meta private:
        """
        return replace(self, doubts=self.doubts.iloc[:0], final_returns={}, notes=())

    def select(self, tickers: Iterable[str]) -> Self:
        """Keep these tickers alone, on the times at which any of them has a bar.

        Parameters
        ----------
        tickers
            One or several, in any letter case.

        Returns
        -------
        New ``Prices``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.sample_prices().select("nasdaq").tickers
        ['NASDAQ']
        """
        names = [tickers] if isinstance(tickers, str) else tickers
        wanted = list(dict.fromkeys(map(self.find, names)))
        traded = self.close[wanted].notna().to_numpy().any(axis=1)
        if wanted == self.tickers and traded.all():
            return self.map(own_copy)
        return self.map(lambda frame: frame.loc[traded, wanted])

    def between(self, start: When | None = None, end: When | None = None) -> Self:
        """Keep the bars of a period.

        Parameters
        ----------
        start, end
            Both inclusive and year first, as ``"2020-01-31"`` or ``"2020"``. A date covers its
            whole day.

        Returns
        -------
        New ``Prices``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.sample_prices().between("2008", "2008")
        Prices(NASDAQ: 253 bars, 2008-01-02 to 2008-12-31)
        """
        rows = rows_between(self.index, start, end)
        return self.map(lambda frame: frame.iloc[rows])

    def head(self, n_bars: int) -> Self:
        """Keep the first bars.

        Parameters
        ----------
        n_bars
            How many.

        Returns
        -------
        New ``Prices``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.sample_prices().head(2)
        Prices(NASDAQ: 2 bars, 1999-01-04 to 1999-01-05)
        """
        return self.map(lambda frame: frame.iloc[:n_bars])

    def without_idle_bars(self) -> Self:
        """Drop bars that repeat the last close with no volume, in a ticker that has had volume.

        Vendors fill days without a trade in this way. A fill on one would buy at a price known to
        be stale.

        Returns
        -------
        ``Prices`` with NaN on those bars, and a note that counts them. A study does this by itself.

        Examples
        --------
        >>> import pandas as pd, quantbag as qb
        >>> days = pd.bdate_range("2024", periods=3)
        >>> bars = pd.DataFrame({"close": [9.0, 9.0, 9.5], "volume": [70, 0, 80]}, days)
        >>> qb.Prices.from_bars({"A": bars}).without_idle_bars().close["A"].tolist()
        [9.0, nan, 9.5]
        """
        idle = _idle_bars(self)
        if not idle.any():
            return self
        counts = pd.Series(idle.sum(axis=0), self.close.columns)
        most_idle = ", ".join(
            f"{ticker} {count:,}" for ticker, count in counts[counts > 0].nlargest(10).items()
        )
        note = (
            "Bars with no volume and no move count as no bar, and nothing fills on them: "
            f"{most_idle}."
        )
        return replace(self.map(partial(masked, cells=idle)), notes=(*self.notes, note))

    @derived
    def opening_gaps(self) -> pd.DataFrame:
        """Return the move from the close before to each open that orders fill at after a break.

        :meta private:
        """
        gaps = self.open / self.close.ffill().shift() - 1
        return gaps.mask(self.unusable_opens() | self._opens_at_last_close())

    def _opens_at_last_close(self) -> timing.Bools:
        """Flag the tickers that naturally open at their last close."""
        intraday = self.intraday
        return np.array(
            [intraday or self.listing(ticker).round_the_clock for ticker in self.tickers]
        )

    @derived
    def unusable_opens(self) -> timing.Bools:
        """Flag the bars whose open is absent, zero or copied: an order there fills at the close.

        :meta private:
        """
        exempt = self._opens_at_last_close()
        return unusable_opens(
            self.open.to_numpy(), self.close.to_numpy(), self.quoted_close.to_numpy(), exempt
        )

    @derived
    def fill_prices(self, fill: timing.Fill) -> timing.Floats:
        """Return the price at which an order fills on each bar; NaN where there is no bar.

        :meta private:
        """
        close: timing.Floats = self.close.to_numpy()
        if fill != "next_open":
            return close
        return np.where(self.unusable_opens() | np.isnan(close), close, self.open.to_numpy())

    @derived
    def closing_groups(self) -> list[tuple[timing.Bools, timing.Bools]]:
        """List each set of tickers that close together, with those that close later that day.

        :meta private:
        """
        intraday = self.intraday
        hours = [None if intraday else self.listing(ticker).closes_utc for ticker in self.tickers]
        return list(timing.closing_groups(np.array(hours, dtype=float)))

    @derived
    def fingerprint(self) -> str:
        """Digest the tickers, times and values.

        :meta private:
        """
        digest = hashlib.sha256(repr(self.tickers).encode())
        for name in FIELDS:
            digest.update(row_hashes(getattr(self, name)).tobytes())
        for frame in (self.carry, self.point_values):
            if frame is not None:
                digest.update(row_hashes(frame).tobytes())
        if self.final_returns:
            digest.update(repr(sorted(self.final_returns.items())).encode())
        return digest.hexdigest()[:16]


def _idle_bars(prices: Prices) -> timing.Bools:
    """Time x ticker: bars with no volume, range or move, after the ticker's first volume."""
    volume = prices.volume.to_numpy()
    idle: timing.Bools = volume == 0
    tickers = idle.any(axis=0)
    close = prices.close.to_numpy()[:, tickers]
    close_before = np.full_like(close, np.nan)
    close_before[1:] = timing.carried_forward(close)[:-1]
    unmoved = np.abs(close / close_before - 1) <= timing.SAME_PRICE
    has_range = prices.high.to_numpy()[:, tickers] > prices.low.to_numpy()[:, tickers]
    idle[:, tickers] &= unmoved & ~has_range & np.logical_or.accumulate(volume[:, tickers] > 0)
    return idle
