"""``Universe``: which tickers a study may learn from and hold, on each date."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.market.own_function import checked_frames
from quantbag.market.point_in_time.members import read_members
from quantbag.market.point_in_time.source import SOURCE_KEYS, Sourced
from quantbag.market.prices import Prices
from quantbag.market.symptoms import shows_splits
from quantbag.market.tickers import NO_MATCH, match_tickers, no_match
from quantbag.market.untraded import with_untraded_apart
from quantbag.settings import BarCount, plain

_SCREENS = ("most_traded", "min_price", "min_traded_value", "min_history")


class Universe(Sourced):
    """The tickers that count on each date: a list of members, a screen on past prices, or a screen
    of a list.

    Parameters
    ----------
    source
        Spells (ticker, start, end), with both dates inclusive and an empty end for a present
        member; a time x ticker mask; dated lists of members; a list of changes (date, added,
        removed); a plain list of tickers; or a function of ``Prices`` that returns a mask.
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
        """Say whether a mapping holds settings, and not the members themselves.

        :meta private:
        """
        keys = {plain(key) for key in given if str(key).islower()}
        names_a_setting = not keys.isdisjoint((*cls.model_fields, *SOURCE_KEYS))
        return names_a_setting or not all(isinstance(row, list | tuple) for row in given.values())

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
    how: Mapping[str, Any] = {}
    """What ``quantbag inspect`` shows of it."""
    renewed_on: timing.Ints | None = None
    """The first bar of each whole list, where the source has one for each date."""
    n_listed: timing.Ints | None = None
    """On each bar, how many members the source has."""


def find_members(universe: Universe, prices: Prices, traded: list[str]) -> Membership:
    """Find each bar's members. Only the ``traded`` tickers can be among them."""
    close = prices.close
    handed = with_untraded_apart(prices, traded)

    def on_loaded(mask: pd.DataFrame) -> pd.DataFrame:
        newest = mask.astype(float).reindex(close.index, method="ffill")
        return newest.reindex(columns=close.columns).fillna(0) != 0

    source = universe.source and universe.source.given
    membership = Membership(pd.DataFrame(True, close.index, close.columns))
    if callable(source):
        frames = checked_frames("universe", source, handed, hold=True)
        if len(frames) != 1:
            raise StudyError(
                f"A universe's function gives one mask, and this gave {list(frames)}. Combine them."
            )
        membership = Membership(on_loaded(next(iter(frames.values()))))
    elif source is not None:
        membership = _listed(universe, prices)
    members = membership.members & close.columns.isin(traded)
    if universe.screens:
        members = on_loaded(_screened(universe, handed, members.reindex_like(handed.close)))
    if universe.min_price:
        membership = membership._replace(notes=membership.notes + _on_prices_of_the_day(prices))
    if not (members & close.notna()).any(axis=None):
        raise DataError(
            f"The universe has no member on any bar of {prices!r}. Check its dates, or loosen its "
            "screens."
        )
    return membership._replace(members=members)


def _listed(universe: Universe, prices: Prices) -> Membership:
    assert universe.source
    names, flags, notes, how, renewed_on = read_members(
        universe.source.given, universe.read, prices
    )
    places = match_tickers(names, prices.tickers)
    if (places == NO_MATCH).all():
        raise no_match(how["source"], names, prices.tickers)
    members = np.zeros(prices.close.shape, bool, order="F")
    n_priced_bars = np.zeros(len(names), int)
    has_bar = np.asfortranarray(prices.close.notna())
    for n in np.flatnonzero(places != NO_MATCH):
        members[:, places[n]] |= flags[:, n]
        n_priced_bars[n] = (flags[:, n] & has_bar[:, places[n]]).sum()
    n_bars = flags.sum(axis=0)
    unpriced = np.flatnonzero((n_bars > 0) & (n_priced_bars == 0))
    return Membership(
        pd.DataFrame(members, prices.index, prices.close.columns),
        listed=int((n_bars > 0).sum()),
        unpriced={names[n]: int(n_bars[n]) for n in unpriced},
        priced_share=n_priced_bars.sum() / max(n_bars.sum(), 1),
        has_leavers=bool((flags[:-1] & ~flags[1:]).any()),
        notes=notes,
        how=how,
        renewed_on=renewed_on,
        n_listed=flags.sum(axis=1),
    )


def _screened(universe: Universe, prices: Prices, members: pd.DataFrame) -> pd.DataFrame:
    """Apply the screens. A ticker keeps its standing over its holidays, until it is written off."""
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
            candidates = traded.where(passes)
            for together, hidden in prices.closing_groups():
                by_name = timing.delayed(candidates, hidden).sort_index(axis=1)  # Names break ties.
                places = by_name.rank(axis=1, ascending=False, method="first")
                passes.loc[:, together] = places[passes.columns[together]] <= universe.most_traded
    if universe.review == "bar":
        return passes
    period = prices.index.tz_localize(None).to_period(universe.review[0].upper()).asi8
    return passes.iloc[period.searchsorted(period)].set_axis(prices.index) & members


def _on_prices_of_the_day(prices: Prices) -> tuple[str, ...]:
    """Warn where the vendor seems to have taken the splits out of the quoted closes."""
    if shows_splits(prices):
        return ()
    return (
        "min_price reads each close as it was quoted, and few or none of these show a split. If "
        "the vendor divided earlier prices by later splits, as Yahoo does, the price of the day "
        "cannot be known: the screen then drops future winners and keeps penny stocks that were "
        "later consolidated. Use unadjusted closes, or most_traded.",
    )
