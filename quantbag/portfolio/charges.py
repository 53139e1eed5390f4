"""What each ticker costs on each bar: the settings, their tables and the estimated spread, put
together.
"""

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.portfolio.cost_tables import CostTable
from quantbag.portfolio.costs import BASIS_POINT, Costs
from quantbag.portfolio.ledger.layout import Charge
from quantbag.portfolio.spreads import BLOCK, estimated_spreads


def charges(prices: Prices, costs: Costs) -> tuple[Charge, Charge, Charge]:
    """The commission and the spread that a trade pays, and the yearly fee on a short."""
    commission, whole, borrow = (
        _given(prices, costs, name) for name in ("trade_bps", "spread_bps", "borrow_bps")
    )
    spread = Charge(whole.values / 2, whole.column)
    if np.isnan(spread.values).any():
        # trade_bps stands for slippage too, so an estimated spread is charged only as far as it
        # exceeds that.
        estimate = Charge(
            estimated_spreads(prices) * costs.scale / 2, np.arange(len(prices)) // BLOCK
        )
        (paid, given, half), column = _side_by_side(commission, spread, _compact(estimate))
        spread = Charge(np.where(np.isnan(given), np.maximum(half - paid, 0), given), column)
    return _compact(commission), _compact(spread), _compact(borrow)


def one_way_cost(prices: Prices, costs: Costs) -> float | pd.DataFrame:
    """What a trade pays in commission and spread, as a fraction of its value.

    Parameters
    ----------
    prices, costs
        As for ``simulate``.

    Returns
    -------
    One number if it is the same throughout, and otherwise a time x ticker frame. An estimated spread in a row rests
    only on the bars before it.

    Examples
    --------
    >>> import quantbag as qb
    >>> one_way_cost(qb.sample_prices(), qb.Costs(trade_bps=5, spread_bps=10))
    0.001
    """
    (commission, spread), column = _side_by_side(*charges(prices, costs)[:2])
    total = commission + spread
    if (total == total[0, 0]).all():
        return float(total[0, 0])
    return pd.DataFrame(total[:, column].T, prices.index, prices.close.columns, copy=False)


def _given(prices: Prices, costs: Costs, name: str) -> Charge:
    """A setting as fractions. Where it is silent its default holds, which for the spread is NaN."""
    given = getattr(costs, name)
    if isinstance(given, CostTable):
        bps, column = given.on(prices, name)
        bps = np.where(np.isnan(bps), Costs.model_fields[name].default or np.nan, bps) * costs.scale
        if name != "borrow_bps" and (bps >= 10_000).any():
            raise StudyError(
                f"{name} reaches {np.nanmax(bps):g}, which is the whole value. A basis point is "
                "0.01%."
            )
    else:
        bps = np.full((prices.close.shape[1], 1), given, float)
        column = np.zeros(len(prices), np.int64)
    return Charge(bps * BASIS_POINT, column)


def _side_by_side(*rates: Charge) -> tuple[list[np.ndarray], np.ndarray]:
    """The values of each on columns that they all share, and the column of each bar."""
    changes = np.any([np.diff(rate.column, prepend=-1) for rate in rates], axis=0)
    return [rate.values[:, rate.column[changes]] for rate in rates], np.cumsum(changes) - 1


def _compact(rate: Charge) -> Charge:
    """In the one layout for which the ledger is compiled, and with one column if that will do."""
    if (rate.values == rate.values[:, :1]).all():
        rate = Charge(rate.values[:, :1], np.zeros_like(rate.column))
    return Charge(np.array(rate.values, order="C"), rate.column.astype(np.int64))
