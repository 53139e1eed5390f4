"""A future that comes as one contract at a time, with or without an adjusted close."""

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.futures.carry import annual_carry
from quantbag.market.futures.names import delivery_months
from quantbag.timing import Floats

OTHER_CONTRACTS = ("carry", "forward")
"""The prices of a second and a third contract. Each has its name under ``<field>_contract``."""
SMALLEST_GAP = 1e-4
"""Where no contract is named, a smaller step in the adjustment, as a share, is rounding."""


def with_carry(rows: pd.DataFrame) -> pd.DataFrame:
    """Add ``annual_carry``, from prices in one row: those of different hours would be noise."""
    carry = np.full(len(rows), np.nan)
    for field in OTHER_CONTRACTS:
        if rows[field].notna().any():
            held_month = delivery_months(rows["contract"], rows["time"])
            apart = delivery_months(rows[f"{field}_contract"], rows["time"]) - held_month
            slope = annual_carry(rows["close"].to_numpy(), rows[field].to_numpy(), apart)
            carry = np.where(np.isnan(carry), slope, carry)
    return rows.assign(annual_carry=carry)


def as_traded(rows: pd.DataFrame) -> pd.DataFrame:
    """Restore the contract's own bars, where an ``unadjusted`` close stands beside them."""
    if (
        "unadjusted" not in rows
        or rows["unadjusted"].isna().all()
        or rows["adj_close"].notna().any()
    ):
        return rows
    adjusted = rows["close"]
    traded = rows["unadjusted"]
    ratio = traded / adjusted
    from_close = rows[["open", "high", "low"]].sub(adjusted, axis=0)
    if (ratio.diff() * adjusted).abs().median() < (traded - adjusted).diff().abs().median():
        from_close = from_close.mul(ratio, axis=0)
    return rows.assign(**from_close.add(traded, axis=0), close=traded, adj_close=adjusted)


def continuous(ticker: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the bars of the contract held, and how its gains were found, in words.

    ``rows`` has one for each ``time``. The bars have the ``quoted`` close and the ``contract`` held
    after it, the ``gain`` in points since the close before (NaN where a roll hides it), the
    ``open``, ``high`` and ``low`` less the bar's close, the ``volume`` and the ``carry``.
    """
    rows = rows.set_index("time")
    close = rows["close"]
    contract = rows["contract"].ffill()
    is_roll = (contract != contract.shift()) & contract.shift().notna()
    gain = close.diff().mask(is_roll)
    for field in OTHER_CONTRACTS:
        was_quoted = is_roll & (rows[f"{field}_contract"].shift() == contract)
        gain = gain.fillna((close - rows[field].shift()).where(was_quoted))
    method = "the contracts' own prices"
    if (rows["adj_close"] - close).abs().max() > 0:
        adjusted_gain, method = _adjusted_gain(ticker, close, rows["adj_close"], is_roll)
        gain = adjusted_gain.fillna(gain)
        if contract.isna().all():
            contract = _named_by_first_bar(close, gain)
    bars = rows[["open", "high", "low"]].sub(close, axis=0)
    bars = bars.assign(
        quoted=close,
        gain=gain,
        volume=rows["volume"],
        contract=contract,
        carry=rows["annual_carry"],
    )
    return bars, method


def _adjusted_gain(
    ticker: str, close: pd.Series, adjusted: pd.Series, is_roll: pd.Series
) -> tuple[pd.Series, str]:
    """Read the adjusted close in the way that matches the contracts' moves between rolls."""
    gains = {"differences": adjusted.diff()}
    if not (adjusted <= 0).any() and (close > 0).all():
        gains["ratios"] = close.shift() * (adjusted / adjusted.shift() - 1)
    move = close.diff().mask(is_roll)
    errors = {name: _typical((gain - move).abs().to_numpy()) for name, gain in gains.items()}
    best = min(errors, key=errors.__getitem__)
    if errors[best] > 0.25 * _typical(move.abs().to_numpy()) + 1e-9 * close.abs().max():
        raise DataError(
            f"{ticker}: between rolls the adjusted close moves with the contract's price neither "
            "by the same points nor by the same ratio. Check that both are of one future, in one "
            "unit and on the same dates."
        )
    return gains[best], f"the source's close, adjusted by {best}"


def _typical(sizes: Floats) -> float:
    """Return the mean without the largest tenth, which may be misprints or unnamed rolls."""
    ordered = np.sort(sizes[~np.isnan(sizes)])
    kept = ordered[: len(ordered) - len(ordered) // 10]
    return float(kept.mean()) if len(kept) else 0.0


def _named_by_first_bar(close: pd.Series, gain: pd.Series) -> pd.Series:
    """Tell unnamed contracts apart by the steps of the adjustment, which are the rolls."""
    is_first = ~((close.diff() - gain).abs() <= SMALLEST_GAP * close.abs())
    names = pd.Series(close.index.strftime("from %Y-%m-%d"), close.index)
    return names.where(is_first).ffill()
