"""What each ticker costs on each bar, from the settings, their tables and the estimates."""

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.market.derived import derived
from quantbag.portfolio.borrowing import estimated_fees
from quantbag.portfolio.cost_tables import CostTable
from quantbag.portfolio.costs import BASIS_POINT, Costs
from quantbag.portfolio.ledger.layout import Charge
from quantbag.portfolio.spreads import BLOCK, estimated_spreads
from quantbag.portfolio.tickets import per_share_rate


@derived
def charges(prices: Prices, costs: Costs) -> tuple[Charge, Charge, Charge]:
    """Return the commission and the half-spread that a trade pays, and the yearly borrow fee."""
    commission = _setting(prices, costs, "trade_bps")
    borrow = _setting(prices, costs, "borrow_bps")
    blocks = np.arange(len(prices)) // BLOCK
    if np.isnan(borrow.values).any():
        estimate = _compact(Charge(estimated_fees(prices) * costs.scale, blocks))
        (stated, estimated), column = _side_by_side(borrow, estimate)
        borrow = Charge(np.where(np.isnan(stated), estimated, stated), column)
    whole_spread = _setting(prices, costs, "spread_bps")
    spread = Charge(whole_spread.values / 2, whole_spread.column)
    if np.isnan(spread.values).any():
        spreads = estimated_spreads(prices, needs_volume=costs.spread_needs_volume)
        estimate = _compact(Charge(spreads * costs.scale / 2, blocks))
        (commissions, stated, estimated), column = _side_by_side(commission, spread, estimate)
        # trade_bps stands for slippage too, so only the estimate's excess over it is charged.
        excess = np.maximum(estimated - commissions, 0)
        spread = Charge(np.where(np.isnan(stated), excess, stated), column)
    return _compact(commission), _compact(spread), _compact(borrow)


@derived
def one_way_cost(prices: Prices, costs: Costs) -> float | pd.DataFrame:
    """What a trade pays in commission and spread, as a fraction of its value.

    Parameters
    ----------
    prices, costs
        As for ``simulate``.

    Returns
    -------
    One number if it is the same throughout, and otherwise a time x ticker frame. An estimated
    spread in a row rests only on the bars before it.

    Examples
    --------
    >>> import quantbag as qb
    >>> one_way_cost(qb.sample_prices(), qb.Costs(trade_bps=5, spread_bps=10))
    0.001
    """
    (commission, spread), column = _side_by_side(*charges(prices, costs)[:2])
    total = commission + spread
    if costs.per_share:
        return per_share_rate(prices, costs) + total[:, column].T
    if (total == total[0, 0]).all():
        return float(total[0, 0])
    return pd.DataFrame(total[:, column].T, prices.index, prices.close.columns, copy=False)


def _setting(prices: Prices, costs: Costs, name: str) -> Charge:
    """Return a setting as fractions, with its default (NaN for an estimate) where it is silent."""
    setting = getattr(costs, name)
    if isinstance(setting, CostTable):
        bps, column = setting.on(prices, name)
        default = Costs.model_fields[name].default or np.nan
        bps = np.where(np.isnan(bps), default, bps) * costs.scale
        if name != "borrow_bps" and (bps >= 10_000).any():
            raise StudyError(
                f"{name} reaches {np.nanmax(bps):g}, which is the whole value. A basis point is "
                "0.01%."
            )
    else:
        bps = np.full((prices.close.shape[1], 1), setting, float)
        column = np.zeros(len(prices), np.int64)
    return Charge(bps * BASIS_POINT, column)


def _side_by_side(*rates: Charge) -> tuple[list[np.ndarray], np.ndarray]:
    """Align rates that change on different bars, so that their values can be added or compared.

    Each becomes ticker x stretch, where a new stretch of bars begins whenever any rate changes.
    Also return the stretch of each bar.
    """
    begins_stretch = np.any([np.diff(rate.column, prepend=-1) for rate in rates], axis=0)
    aligned = [rate.values[:, rate.column[begins_stretch]] for rate in rates]
    return aligned, np.cumsum(begins_stretch) - 1


def _compact(rate: Charge) -> Charge:
    """Put a rate in the layout that the ledger is compiled for, in one column if that will do."""
    if (rate.values == rate.values[:, :1]).all():
        rate = Charge(rate.values[:, :1], np.zeros_like(rate.column))
    return Charge(np.array(rate.values, order="C"), rate.column.astype(np.int64))
