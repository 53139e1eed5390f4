"""Making one series of a future from what was read of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantbag.errors import DataError
from quantbag.market.checks.bars import PRICES, Bars, moves, some, stamp, usual_moves
from quantbag.market.files.reading import RawBars
from quantbag.market.futures import index
from quantbag.market.futures.continuous import as_traded, continuous, with_carry
from quantbag.market.futures.rolling import Roll, rolled
from quantbag.market.futures.roots import has_contracts

LONGEST_BELOW_ZERO = 20
"""A series with no contracts that is negative on more bars than this is a back-adjusted one."""
WILD_ROLL = 8
"""A move across a roll is doubtful beyond this many standard deviations."""
_NAMES = ("contract", "carry_contract", "forward_contract")
_NUMBERS = (*PRICES, "adj_close", "volume", "open_interest", "carry", "forward")
_OF_A_DAY = {"open": "first", "high": "max", "low": "min"}


class Future(NamedTuple):
    """One future, ready for the checks."""

    raw: RawBars
    """Its return index as bars."""
    contract_bars: pd.DataFrame
    """By time: the ``quoted_close``, and any ``contract`` and ``carry``."""
    method: str
    is_listed: bool
    """Whether its contracts were chosen here, from several a day."""


def needs_index(parts: list[RawBars]) -> bool:
    """Tell whether a future's closes cannot serve as they are."""
    if has_contracts(parts):
        return True
    if any(part.contracts is not None and "unadjusted" in part.contracts for part in parts):
        return True
    return any("adj_close" in part.bars or (part.bars.get("close") < 0).any() for part in parts)


def mixes_days_and_hours(parts: list[RawBars]) -> bool:
    """Tell whether some of these rows are daily ones, so that all must be made daily."""
    for part in parts:
        times = part.bars.index.tz_localize(None).unique()
        rows_a_day = times.normalize().value_counts().sort_index()
        is_alone = (rows_a_day[rows_a_day.index.day_of_week < 5] == 1).to_numpy()
        if times.is_normalized or (is_alone[1:] & is_alone[:-1]).any():
            return True
    return False


def make_future(ticker: str, parts: list[RawBars], roll: Roll | None, *, daily: bool) -> Future:
    """Join a future's parts, choose its contracts, and compound their gains into an index."""
    traded = [part for part in parts if has_contracts([part])] or parts[:1]
    adjusted = [part for part in parts if not any(part is other for other in traded)]
    rows = pd.concat([_rows(part, daily) for part in traded]).sort_values("time", kind="stable")
    rows = _priced(ticker, rows)
    n_contracts = rows.groupby("time")["contract"].nunique()
    has_more = adjusted or rows[["adj_close", "carry", "forward"]].notna().any(axis=None)
    # Rows of one contract at a time show two contracts only on the day of a roll.
    is_listed = (n_contracts > 1).mean() > (0.4 if has_more else 0) and not adjusted
    conflict = _two_closes(ticker, rows)
    if is_listed and conflict:
        raise DataError(f"{conflict}. Keep one row for each date and contract, and no options.")
    if is_listed:
        bars, rule = rolled(ticker, _one_row_each(rows.dropna(subset="contract")), roll)
        method = f"its contracts, rolled {rule}"
    else:
        rows = _one_row_each(with_carry(rows)).drop_duplicates("time", keep="last")
        if adjusted:
            rows["adj_close"] = (
                _adjusted_closes(ticker, adjusted, daily).reindex(rows["time"]).array
            )
        bars, method = continuous(ticker, rows)
    checked = _as_index(ticker, bars)
    if conflict:
        text = conflict.removeprefix(ticker).strip()
        checked.note("Of two closes on one date, the last was kept", f"{text}; the last was kept.")
    if not is_listed:
        _doubt_wild_rolls(checked, bars["contract"])
    if daily and not all(part.bars.index.is_normalized for part in parts):
        text = "daily and intraday rows were mixed, and each day's last price is its close."
        checked.note("Daily and intraday rows were made into daily bars", text)
    known = bars[["contract", "carry"]].dropna(axis=1, how="all")
    raw = replace(traded[0], bars=checked, describe_fault=None, contracts=None)
    return Future(raw, known.assign(quoted_close=bars["quoted"]), method, bool(is_listed))


def return_index(ticker: str, bars: pd.DataFrame) -> Bars:
    """Compound the gains of one series of bars, whose prices may go through zero."""
    close = bars["close"]
    held = bars[list(PRICES[:3])].sub(close, axis=0)
    return _as_index(ticker, held.assign(quoted=close, gain=close.diff(), volume=bars["volume"]))


def with_contract_bars(checked: pd.DataFrame, contract_bars: pd.DataFrame) -> pd.DataFrame:
    """Put the contracts' own prices, names and carry beside the checked index."""
    known = contract_bars.reindex(checked.index, method="ffill")
    notional = index.notional(known["quoted_close"].to_numpy())
    return checked.assign(**known, money_factor=notional / checked["close"])


def _rows(part: RawBars, daily: bool) -> pd.DataFrame:
    """Lay a part out with every column that a future may have."""
    bars = part.bars
    if part.describe_fault is not None and not np.isnan(bars["fault"]).all():
        raise DataError(part.describe_fault(int(np.nanmin(bars["fault"]))))
    rows = pd.DataFrame({name: bars.get(name) for name in _NUMBERS})
    rows[list(_NAMES)] = np.full((len(rows), len(_NAMES)), None)
    rows["expiry"] = pd.NaT
    if part.contracts is not None:
        rows = rows.assign(**{name: column.to_numpy() for name, column in part.contracts.items()})
    order = np.argsort(bars.times, kind="stable")
    times = bars.index.tz_localize(None).normalize() if daily else bars.index
    return as_traded(rows.assign(time=times, stamp=bars.index).iloc[order])


def _priced(ticker: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows with a close. A zero is a price only in a future that also goes below it."""
    prices = [*PRICES, "carry", "forward"]
    rows[prices] = rows[prices].where(np.isfinite(rows[prices]))
    n_negative = (rows["close"] < 0).sum()
    if not n_negative:
        rows[prices] = rows[prices].mask(rows[prices] == 0)
    is_only_adjusted = rows["close"].isna().all() and rows["adj_close"].notna().any()
    is_unnamed = rows["contract"].isna().all() and rows["adj_close"].isna().all()
    if is_only_adjusted or (is_unnamed and n_negative > LONGEST_BELOW_ZERO):
        raise DataError(
            f"{ticker} seems to have only back-adjusted prices, whose percentage changes are not "
            "returns. Give the traded contract's close and name too, in the same file or a second."
        )
    rows = rows.dropna(subset="close").reset_index(drop=True)
    started = (rows["close"] != 0).cummax()
    if not started.any():
        raise DataError(f"{ticker} has no prices. Check the source, or leave the ticker out.")
    return rows[started]


def _two_closes(ticker: str, rows: pd.DataFrame) -> str:
    """Word the first date on which a contract has two closes, if any. A time may have several."""
    closes = rows.drop_duplicates(["stamp", "contract", "close"])
    for row in closes[closes.duplicated(["stamp", "contract"])].itertuples():
        if row.stamp == row.stamp.normalize():
            name = f"{ticker} {row.contract}" if isinstance(row.contract, str) else ticker
            return f"{name} has two different closes on {stamp(row.stamp)}"
    return ""


def _one_row_each(rows: pd.DataFrame) -> pd.DataFrame:
    """Gather the rows of each time and contract into one bar, in the order of their last rows."""
    keys = ["time", "contract"]
    if not rows.duplicated(keys).any():
        return rows
    rows = rows.drop_duplicates(keep="last").reset_index(drop=True).rename_axis("row").reset_index()
    groups = rows.groupby(keys, sort=False, dropna=False)
    how = {name: _OF_A_DAY.get(name, "last") for name in rows.columns.drop(keys)}
    bars = groups.agg(how).assign(volume=groups["volume"].sum(min_count=1))
    return bars.reset_index().sort_values("row", ignore_index=True)


def _adjusted_closes(ticker: str, parts: list[RawBars], daily: bool) -> pd.Series:
    if len(parts) > 1:
        raise DataError(
            f"{ticker} has an adjusted close in both {parts[0].place} and {parts[1].place}. Keep "
            "one."
        )
    rows = _rows(parts[0], daily)
    return rows["adj_close"].fillna(rows["close"]).groupby(rows["time"]).last()


def _as_index(ticker: str, held: pd.DataFrame) -> Bars:
    quoted = held["quoted"].to_numpy()
    is_hidden = held["gain"].isna().to_numpy() & (np.arange(len(held)) > 0)
    # The gap of a roll is no gain. Where its size is not known, only the move from the open is.
    gain = held["gain"].fillna(-held["open"]).fillna(0.0).to_numpy(copy=True)
    gain[0] = 0.0
    closes = index.index_closes(quoted, gain)
    columns = {"close": closes, "volume": held["volume"].to_numpy()}
    for name in PRICES[:3]:
        if held[name].notna().any():
            columns[name] = index.to_index(gain + held[name].to_numpy(), quoted, closes)
    bars = Bars(ticker, held.index.rename(None), columns, is_future=True)
    if is_hidden.any():
        bars.note(
            "The gaps of rolls are not known, and the moves across them were left out",
            f"the gap is not known at {some(held.index[is_hidden], 'roll')}, so the move across "
            "each was left out. An adjusted close, or each contract's prices, would show it.",
        )
    return bars


def _doubt_wild_rolls(bars: Bars, contract: pd.Series) -> None:
    """Doubt the moves across rolls that are so large that the source's adjustment seems wrong."""
    move = moves(bars["close"])
    names = contract.to_numpy(object)
    rolls = np.flatnonzero((names[1:] != names[:-1]) & contract.notna().to_numpy()[:-1]) + 1
    rolls = rolls[rolls > 20]  # Before that, the usual move is not known.
    reason = "It comes at a roll, whose gap the source may have adjusted wrongly."
    for row in rolls[abs(move[rolls]) > WILD_ROLL * usual_moves(move, rolls)].tolist():
        size = f"{np.expm1(move[row]):+.1%}"
        message = f"{bars.ticker} moves {size} on {stamp(bars.index[row])}. {reason}"
        bars.doubt(row, move[row], reason, message)
