"""What trading, shorting and borrowing cost, and what cash earns."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    FieldSerializationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market import Prices
from quantbag.market.point_in_time.rates import Rates
from quantbag.portfolio.cost_tables import CostTable, as_cost
from quantbag.portfolio.exits import from_percent
from quantbag.settings import Settings, plain

BASIS_POINT = 1e-4
IMPACT_WINDOW = 20


def _as_rate(setting: Any) -> float | Rates:
    """Validate ``risk_free``: a yearly fraction, or a series, file or table of them."""
    if isinstance(setting, str) and not Path(setting).suffix[1:2].isalpha():
        try:
            setting = float(setting)
        except ValueError:
            raise ValueError(
                f"{setting!r} is not a rate. Write 0.04 for 4% a year, or name a file of rates."
            ) from None
    if not isinstance(setting, Real):
        rates: Rates | None = Rates.of(setting)
        return rates or 0.0
    rate = float(setting)
    if not -0.1 < rate < 0.5:
        raise ValueError(
            f"{rate:g} would be {rate:.0%} a year. For {rate:g}%, write {rate / 100:g}."
        )
    return rate


if TYPE_CHECKING:
    Cost = float | CostTable
    Rate = float | Rates
else:
    Rate = Annotated[Any, BeforeValidator(_as_rate)]
    Cost = Annotated[Any, BeforeValidator(as_cost)]


class Costs(Settings):
    """The ``[costs]`` table. Annual rates accrue by elapsed time, so a weekend costs three nights.

    ``trade_bps``, ``spread_bps`` and ``borrow_bps`` may each be a number, a mapping by ticker, a
    time x ticker frame, or the path of a file of either kind.

    Parameters
    ----------
    {fields}

    Examples
    --------
    >>> import quantbag as qb
    >>> costs = qb.Costs(trade_bps=2, risk_free=0.04)
    >>> qb.Study(costs=costs).costs.financing_bps
    150.0
    """

    trade_bps: Cost = 5.0
    """Commission and slippage, in basis points of the value bought or sold."""
    per_share: Cost = 0.0
    """A further cost on each share, in the unit of its price, or on each contract, in its currency.

    A number, or a mapping or a file by ticker.
    """
    min_commission: float = Field(default=0.0, ge=0)
    """The least that ``per_share`` comes to on a fill, in the account's money.

    Alone, a flat fee.
    """
    lot: float | None = Field(default=None, gt=0)
    """Trades are whole multiples of this many shares: 1 for whole shares. Unset, any fraction. A
    lot in the instruments table comes first."""
    borrow_bps: Cost | None = None
    """The fee on short positions, in basis points of their value a year.

    Unset, it is 50, and up to 3,000 for shares that are cheap or thinly traded.
    """
    financing_bps: float = Field(150.0, ge=0)
    """What borrowed cash costs over the risk-free rate, in basis points a year."""
    risk_free: Rate = 0.0
    """What cash earns in a year, as a fraction: 0.04 is 4%. Or a dated series of such rates, a file
    or a ``Table``.
    """
    spread_bps: Cost | None = None
    """The whole bid-ask spread, in basis points.

    Each trade pays half of it. Unset, it is estimated.
    """
    spread_needs_volume: bool = False
    """Estimate no spread for a ticker that has no volume."""
    impact: float = Field(0.0, ge=0)
    """Market impact: a trade pays this x a bar's volatility x the square root of its share of a
    bar's traded value.
    """
    max_participation: Annotated[float | None, BeforeValidator(from_percent)] = 0.1
    """The most of a bar's usual volume that an order takes; the rest waits.

    In a study file, "none" lifts the cap.
    """
    scale: float = Field(1.0, ge=0)
    """Multiplies the costs that are no single number: tables, and the estimates."""

    @model_validator(mode="before")
    @classmethod
    def _no_cap_on_volume(cls, setting: Any) -> Any:
        """Read ``max_participation = "none"``, since TOML has no None."""
        if not isinstance(setting, Mapping):
            return setting
        return {
            key: None if plain(key) == "max_participation" and plain(value) == "none" else value
            for key, value in setting.items()
        }

    @field_validator("trade_bps", "spread_bps")
    @classmethod
    def _under_the_whole_value(cls, bps: Any) -> Any:
        if isinstance(bps, float) and bps >= 10_000:
            raise ValueError(
                f"{bps:g} basis points would be the whole value traded. A basis point is 0.01%."
            )
        return bps

    @field_validator("max_participation")
    @classmethod
    def _a_share_of_volume(cls, share: float | None) -> float | None:
        if share is not None and not 0 < share <= 1:
            raise ValueError(
                f'{share:g} is not a share of volume. Write 0.1 for a tenth, or "none" for no cap.'
            )
        return share

    @field_serializer(
        "trade_bps", "spread_bps", "borrow_bps", "per_share", "max_participation", when_used="json"
    )
    def _as_in_a_file(self, value: Any, info: FieldSerializationInfo) -> Any:
        if isinstance(value, CostTable):
            return value.described()
        return "none" if value is None and info.field_name == "max_participation" else value

    def scaled(self, factor: float) -> Self:
        """Every cost times ``factor``.

        The risk-free rate and the cap on volume are no costs, and stay.

        Parameters
        ----------
        factor
            2 doubles them.

        Returns
        -------
        New ``Costs``.

        Examples
        --------
        >>> Costs(trade_bps=5).scaled(2).trade_bps
        10.0
        """
        if factor == 1:
            return self
        rates = ("trade_bps", "spread_bps", "borrow_bps", "financing_bps", "impact")
        changes = {}
        for name in (*rates, "per_share", "min_commission"):
            value = getattr(self, name)
            if isinstance(value, int | float):
                changes[name] = value * factor
            else:
                changes["scale"] = self.scale * factor
        return self.replace(**changes)

    def for_other_tickers(self) -> Self:
        """The same costs, with no complaint about a ticker that their tables leave out.

        :meta private:
        """
        tables = {name: value for name, value in self if isinstance(value, CostTable)}
        lenient = {name: CostTable(table.source, strict=False) for name, table in tables.items()}
        return self.replace(**lenient)


def years_between(index: pd.DatetimeIndex) -> timing.Floats:
    """Return the time from the bar before to each bar, in years; 0 at the first."""
    ticks_per_year = timing.DAYS_A_YEAR * timing.TICKS_A_DAY[index.unit]
    ticks = index.asi8
    years = np.zeros(len(ticks))
    years[1:] = (ticks[1:] - ticks[:-1]) / ticks_per_year
    return years


def accrual(index: pd.DatetimeIndex, risk_free: Rate, first: int = 0) -> timing.Floats:
    """Return what a unit of cash earns from the bar before to each bar.

    It compounds to ``risk_free`` over a year.

    A rate that changes is taken as it was known at the bar before, and must be known from row
    ``first`` on.
    """
    rate: timing.Floats | float
    if isinstance(risk_free, Rates):
        known = risk_free.on(index)
        if np.isnan(known[first:-1]).any():
            missing = index[first:-1][np.isnan(known[first:-1])][0]
            raise DataError(
                f"risk_free has no rate on {missing.date()}. Give a series that covers the whole "
                "test."
            )
        rate = np.nan_to_num(np.roll(known, 1))
    elif risk_free:
        rate = risk_free
    else:
        return np.zeros(len(index))
    earned: timing.Floats = np.expm1(np.log1p(rate) * years_between(index))
    return earned


def illiquidity(prices: Prices) -> timing.Floats:
    """Return volatility over the square root of traded value, both a bar, from each ticker's last
    20 bars up to each close.

    A stretch with no volume keeps the last known figure. On a ticker's first bar, the range stands
    in for the return.
    """
    columns = {}
    for ticker in prices.tickers:
        close = prices.close[ticker].dropna()
        reach = prices.high[ticker] / prices.low[ticker] - 1
        returns = close.pct_change().fillna(reach.where(reach > 0))
        variance = (returns**2).rolling(IMPACT_WINDOW, min_periods=1).mean()
        traded = close * prices.traded_shares[ticker].loc[close.index]
        value = traded.rolling(IMPACT_WINDOW, min_periods=1).mean()
        columns[ticker] = np.sqrt(variance / value.where(value > 0))
    figures: timing.Floats = pd.DataFrame(columns, index=prices.index).ffill().to_numpy()
    return figures
