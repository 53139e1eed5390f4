"""Models that are not fitted: a formula of the prices, and forecasts made elsewhere."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import DataError, StudyError
from quantbag.forecast.models import formula_values
from quantbag.forecast.models.baselines import BASELINES
from quantbag.market import MarketData, Prices, ReadOptions
from quantbag.market.own_function import checked_frames
from quantbag.market.point_in_time.series import read_panel
from quantbag.market.tickers import match_tickers
from quantbag.market.untraded import with_untraded_apart
from quantbag.settings import short_name
from quantbag.timing import Bools
from quantbag.words import listed


@dataclass(frozen=True, eq=False)
class Formula:
    """A rule that needs no fit, to be traded, judged and reported as any other model is.

    Parameters
    ----------
    function
        Takes ``Prices`` and returns a time x ticker frame, or a series that all tickers share. It
        must not see ahead. Rules that rank, such as ``top_k``, take any scale. Otherwise values are
        positions from -1 to 1, or with ``rule="weights"`` shares of the account; NaN is hold.
    returns
        The values are expected returns over the study's horizon. They then get an MSE, and pass
        through the rule.

    Examples
    --------
    >>> import quantbag as qb
    >>> trend = qb.Formula(lambda prices: (prices.close > prices.close.rolling(200).mean()) * 1.0)
    >>> result = qb.Study(models={"trend": trend}).run(qb.sample_prices(), workspace=None)
    >>> list(result.summary.index)
    ['trend', 'buy_and_hold']
    """

    function: Callable[..., Any]
    _: KW_ONLY
    returns: bool = False

    def values(
        self, market: MarketData, *, after_warm_up: bool = False, shared_out: bool = False
    ) -> pd.DataFrame:
        """Time x ticker, on the traded tickers' calendar.

        With ``after_warm_up`` there are none until its windows are full. ``shared_out`` says that
        they are positions, among which the account is divided.

        :meta private:
        """
        if getattr(self.function, "func", self.function) in BASELINES.values():
            return self._of_built_in(market.traded)
        prices = with_untraded_apart(market.loaded, market.traded.tickers)
        frames = checked_frames("formula", self.function, prices)
        if len(frames) != 1:
            raise StudyError(
                f"A formula gives one frame, and this gave {list(frames)}. Make each a model of "
                "its own."
            )
        values = next(iter(frames.values())).reindex_like(prices.close).to_numpy(float)
        values = np.where(np.isfinite(values), values, np.nan)
        if after_warm_up:
            values[: formula_values.warm_up(self.function, prices, values)] = np.nan
        if shared_out:
            values = formula_values.flat_until_told(self.function, prices, values)
        table = pd.DataFrame(values, prices.index, prices.close.columns, copy=False)
        return table.reindex_like(market.traded.close)

    def empty_rows(self, market: MarketData, has_value: Bools) -> Bools:
        """Flag the rows on which it leaves out every ticker, as a filter that none passes does.

        Other rows with no value lie between its dates. A formula that mostly gives values on one
        bar after another has no such rows; one that resamples has them only where it gives no row.

        :meta private:
        """
        n_rows = has_value.cumsum()
        n_in_a_row = (has_value & np.r_[False, has_value[:-1]]).cumsum()
        is_gap = ~has_value & (n_rows > 0)
        is_empty = is_gap & (2 * n_in_a_row >= n_rows)
        if not (is_gap & ~is_empty).any():
            return np.asarray(is_empty)
        prices = with_untraded_apart(market.loaded, market.traded.tickers)
        [held] = checked_frames("formula", self.function, prices, hold=True).values()
        stands = np.isfinite(held.reindex_like(market.traded.close).to_numpy()).any(axis=1)
        resamples = np.logical_or.accumulate(stands & is_gap)
        is_new = np.diff(stands, prepend=False)
        return np.asarray(is_empty | (is_gap & resamples & is_new & ~stands))

    def _of_built_in(self, prices: Prices) -> pd.DataFrame:
        """Call a built-in formula. It reads only the past, as tests hold, so needs no check."""
        try:
            return self.function(prices)
        except ValueError as error:
            raise StudyError(f"The formula {short_name(self.function)!r}: {error}.") from None


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Expected returns made elsewhere, to be traded, judged and reported as any other model's are.

    Parameters
    ----------
    source
        A frame or a file: time x ticker, or long with the columns ``time``, ``ticker`` and
        ``forecast``. Each value is a fraction, dated by the bar at whose close it was known. One
        dated between bars waits for the next.
    model
        Where the table has a ``model`` column, as ``predictions.csv`` has, the one to take.
    read
        Options for reading a file, as for prices: ``{"date_order": "dmy"}``.

    Examples
    --------
    >>> import quantbag as qb
    >>> prices = qb.sample_prices()
    >>> vendor = qb.Forecasts(prices.close.pct_change(252) / 252)
    >>> result = qb.Study(models={"vendor": vendor}).run(prices, workspace=None)
    >>> result.evidence.trials
    1
    """

    source: pd.DataFrame | pd.Series | str | os.PathLike[str]
    _: KW_ONLY
    model: str | None = None
    read: dict[str, Any] | None = None

    @property
    def returns(self) -> bool:
        """Always true: the values are expected returns."""
        return True

    def values(self, market: MarketData, *, are_weights: bool = False) -> pd.DataFrame:
        """Time x ticker, on the traded tickers' calendar.

        :meta private:
        """
        prices = market.traded
        only = {"model": self.model} if self.model else {}
        table = read_panel(
            self.source, "forecast", ReadOptions.of(self.read or {}), only, prices.tickers
        )
        tickers = prices.tickers
        if len(tickers) == 1 and table.columns.str.lower().tolist() == ["forecast"]:
            table.columns = prices.tickers
        places = match_tickers(list(table.columns), tickers)
        names = [
            tickers[place] if place >= 0 else name
            for name, place in zip(table.columns, places, strict=True)
        ]
        if len(set(names)) < len(names) or not set(names) & set(prices.tickers):
            raise DataError(
                f"The forecasts are for {', '.join(names[:5]) or 'no ticker'}, and the study "
                f"trades {prices!r}. Spell each ticker once, as the prices do."
            )
        table = table.set_axis(names, axis=1)
        untraded = table.columns[(table.abs() > 0).any()].difference(tickers)
        if are_weights and len(untraded):
            raise DataError(
                f"The weights hold {listed(untraded)}, which the study does not trade. Trade "
                "them too, or leave them out of the weights."
            )
        table = table.reindex(columns=prices.close.columns)
        rows = prices.index.searchsorted(_on_the_clock_of(prices, table.index))
        table = table.groupby(rows).last().reindex(range(len(prices))).set_axis(prices.index)
        values = formula_values.on_own_bars(table.to_numpy(float), market.eligibility.has_bar)
        return pd.DataFrame(values, prices.index, prices.close.columns)


def _on_the_clock_of(prices: Prices, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    if prices.intraday and times.is_normalized and times.tz is None:
        raise DataError(
            "The bars have a time of day, and the forecasts only dates. Give the time at which "
            "each was made."
        )
    if times.tz is None or prices.index.tz is None:
        return times.tz_localize(prices.index.tz)
    return times.tz_convert(prices.index.tz)
