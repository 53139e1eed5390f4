"""One ticker's bars: repair what is certain, refuse what would make a result wrong, and never invent a price."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.adjustment import adjust
from quantbag.market.jumps import check_jumps, unit_factors
from quantbag.market.listings import listing_for
from quantbag.market.options import ReadOptions, option
from quantbag.market.sessions import DAY, interval_of

PRICES = ["open", "high", "low", "close"]
_REVISION = 0.02
_GAP_DAYS = {"weekly": 22, "monthly": 70, "quarterly": 200, "yearly": 800}


@dataclass(frozen=True)
class Checked:
    bars: pd.DataFrame
    notes: list[str]
    interval: str
    adjustment: str


def check_bars(ticker: str, bars: pd.DataFrame, options: ReadOptions | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The adjusted bars for ``Prices.from_bars``, and notes on what was done; ``DataError`` if they cannot be used.

    ``bars`` is indexed by time, with columns among open, high, low, close, adj_close, volume, dividend (cash a share,
    on its ex-date) and split (new shares per old; 0 or 1 for none). Of two rows for one time, the lower is the later.
    """
    checked = examine(ticker, bars, options or ReadOptions())
    return checked.bars, checked.notes


def examine(ticker: str, raw: pd.DataFrame, options: ReadOptions, *, perhaps_adjusted: bool = False) -> Checked:
    """``check_bars``, and what it learned. ``perhaps_adjusted``: the closes may already include the listed dividends."""
    notes: list[str] = []
    raw = raw.astype(float).sort_index(kind="stable")
    bars = _priced_rows(ticker, raw, options, notes)
    bars = _one_row_a_time(ticker, bars, notes)
    bars = _with_events(ticker, bars, raw)
    interval = interval_of(bars.index)
    _check_gaps(ticker, bars, interval, notes)
    _check_ranges(ticker, bars, options, notes)

    printed = bars["close"].to_numpy()
    for column in bars.columns.intersection(["close", "adj_close"]):
        units, rescaled = unit_factors(ticker, bars[column], options)
        if rescaled:
            columns = PRICES if column == "close" else [column]
            bars[columns] = bars[columns].mul(units, axis=0)
            notes += [note for note in rescaled if note not in notes]
    adjustment = adjust(ticker, bars, options, perhaps_adjusted=perhaps_adjusted)
    quoted = bars["close"].to_numpy()
    adjusted = bars[PRICES].mul(adjustment.close / quoted, axis=0)
    adjusted = adjusted.assign(
        close=adjustment.close, volume=bars["volume"] * adjustment.volume_factor, quoted_close=printed
    )
    notes += adjustment.notes + check_jumps(ticker, adjusted, quoted, interval, options)
    _note_copied_opens(ticker, bars, notes)
    return Checked(adjusted, notes, interval, adjustment.method)


def _some(times: pd.DatetimeIndex, noun: str) -> str:
    """A count with its first date, for a note."""
    first = _stamp(times[0])
    return f"1 {noun} ({first})" if len(times) == 1 else f"{len(times):,} {noun}s (the first on {first})"


def _stamp(time: pd.Timestamp) -> str:
    return str(time.date() if time == time.normalize() else time)


def _priced_rows(ticker: str, raw: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """The rows with a close. Any other field that is not positive becomes unknown."""
    bars = raw.reindex(columns=[*PRICES, "adj_close", "volume"])
    if bars["close"].isna().all() and bars["adj_close"].notna().any():
        if bars["open"].notna().any():
            notes.append(f"{ticker}: with no quoted close to adjust them by, the opens, highs and lows were left out.")
        bars = bars.assign(close=bars["adj_close"], open=np.nan, high=np.nan, low=np.nan)
    close = bars["close"].dropna()
    if close.empty:
        raise DataError(f"{ticker} has no prices. Check the source, or leave the ticker out.")
    if (close < 0).mean() > 0.2 or (_like_gross_returns(close.to_numpy()) and "all" not in options.real_moves):
        raise DataError(
            f"{ticker}: values such as {close.iloc[-1]:g} and {close.min():g} look like returns, and prices are needed. "
            "Compound them first, as in 100 * (1 + returns).cumprod()."
        )
    for name, label in (("close", "close"), ("adj_close", "adjusted close")):
        if len(negative := bars[name][(bars[name] < 0) | np.isinf(bars[name])]):
            raise DataError(
                f"{ticker} has a {label} of {negative.iloc[0]:g} on {_stamp(negative.index[0])}, from which no return "
                "can be worked out. Correct it, or choose a start or end that leaves it out."
            )
    if close.iloc[-1] == 0:
        raise DataError(
            f"{ticker} ends with a close of 0 on {_stamp(close.index[-1])}, and dropping it could hide a total loss. "
            "Enter the last real price, or remove the row if it is a placeholder."
        )
    priced = bars["close"] > 0
    if len(blank := bars.index[~priced].difference(bars.index[priced])):
        notes.append(f"{ticker}: left out {_some(blank, 'row')} with an empty or zero close.")
    bars = bars[priced]
    if bars["open"].notna().any() and len(unopened := bars.index[~(bars["open"] > 0)]):
        notes.append(f"{ticker}: no open on {_some(unopened, 'bar')}; orders there fill at the close.")
    traded = bars["volume"].where((bars["volume"] >= 0) & (bars["volume"] > 0).any())
    bars = bars.where((bars > 0) & np.isfinite(bars)).assign(volume=traded)

    unadjusted = bars["adj_close"].isna()
    if unadjusted.all():
        return bars.drop(columns="adj_close")
    if unadjusted.any():
        notes.append(
            f"{ticker}: no adjusted close on {_some(bars.index[unadjusted], 'bar')}; adjusted as the bar before."
        )
        carried = (bars["adj_close"] / bars["close"]).ffill().bfill() * bars["close"]
        bars["adj_close"] = np.where(unadjusted, carried, bars["adj_close"])
    return bars


def _like_gross_returns(values: timing.Floats) -> bool:
    """Values that scatter round 1 with no memory. Read as prices they would revert perfectly."""
    if len(values) < 60 or abs(np.median(values) - 1) > 0.02 or values.std() < 0.004:
        return False
    return bool(np.diff(values).var() > 1.6 * values.var())


def _one_row_a_time(ticker: str, bars: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Keep the later of two rows for one time, where it is a copy, a small revision or the rest of an unfinished bar."""
    if bars.index.is_unique:
        return bars
    superseded = bars.index.duplicated(keep="last")
    kept, earlier = bars[~superseded], bars[superseded]
    later = kept.loc[earlier.index]
    change = abs(np.log(later / earlier.to_numpy()).drop(columns="volume"))
    finished = (change["open"] < 1e-3) & (later["volume"].to_numpy() > earlier["volume"]) & (change["close"] < 0.2)
    conflict = (change["close"] > _REVISION) & ~finished
    column = "close"
    revised = change["close"] > 1e-6
    if revised.sum() > max(3, len(kept) / 5):  # too many for revisions: two series, or intraday bars with no times
        conflict = revised
    if "adj_close" in bars and not conflict.any():  # two downloads, adjusted on different days
        conflict, column = abs(change["adj_close"] - change["close"]) > 1e-3, "adj_close"
    if conflict.any():
        row = np.flatnonzero(conflict)[0]
        raise DataError(
            f"{ticker} has two rows for {_stamp(earlier.index[row])} whose {column} differs: "
            f"{earlier[column].iloc[row]:g} and {later[column].iloc[row]:g}. Remove the wrong one. If they are different "
            f"tickers or times of day, name that column with {option('columns', 'ticker:HEADER')} or time:HEADER."
        )
    notes.append(f"{ticker}: {_some(earlier.index.unique(), 'bar')} came twice; the later row was kept.")
    return kept


def _with_events(ticker: str, bars: pd.DataFrame, raw: pd.DataFrame) -> pd.DataFrame:
    """Put each dividend and split on the first bar at or after its row, which may have no prices of its own."""
    for name, nothing, combine in (("dividend", 0.0, np.add), ("split", 1.0, np.multiply)):
        if name not in raw:
            continue
        events = raw[name][raw[name].notna() & ~raw[name].isin([0, nothing])]
        if len(wrong := events[(events < 0) | np.isinf(events)]):
            raise DataError(f"{ticker} has a {name} of {wrong.iloc[0]:g} on {_stamp(wrong.index[0])}. Correct it.")
        events = events[~events.index.duplicated(keep="last")]
        values = np.full(len(bars) + 1, nothing)
        combine.at(values, bars.index.searchsorted(events.index), events.to_numpy())
        bars = bars.assign(**{name: values[:-1]})
    return bars


def _check_gaps(ticker: str, bars: pd.DataFrame, interval: str, notes: list[str]) -> None:
    days = np.diff(bars.index.to_numpy("datetime64[us]")) / DAY.to_timedelta64()
    sparse = days >= (0.9 if "-" in interval else 5 if interval == "daily" else _GAP_DAYS[interval])
    dense = days < (5 if interval == "weekly" else 20 if interval in _GAP_DAYS else 0)
    for unlike in (sparse, dense):
        if unlike.sum() >= 20 and len(runs := np.flatnonzero(np.convolve(unlike, np.ones(20), "valid") == 20)):
            raise DataError(
                f"{ticker} has mostly {interval} bars, but another spacing from {bars.index[runs[0]].date()} to "
                f"{bars.index[runs[-1] + 20].date()}. Choose a start or end that leaves one kind."
            )
    if len(gaps := np.flatnonzero(days > _GAP_DAYS.get(interval, 12))):
        longest = gaps[np.argmax(days[gaps])]
        notes.append(
            f"{ticker}: {len(gaps)} gap{'s' * (len(gaps) > 1)} in the bars, the longest from "
            f"{bars.index[longest].date()} to {bars.index[longest + 1].date()}; nothing was filled in."
        )
    changes = np.flatnonzero(np.diff(bars["close"].to_numpy(), prepend=np.nan, append=np.nan) != 0)
    if "-" not in interval and (lengths := np.diff(changes)).max() >= 10:
        start = bars.index[changes[np.argmax(lengths)]].date()
        notes.append(f"{ticker}: the close stays the same for {lengths.max()} bars from {start}; it may be stale.")


def _check_ranges(ticker: str, bars: pd.DataFrame, options: ReadOptions, notes: list[str]) -> None:
    """Blank any open, high or low that the rest of its bar contradicts, and refuse a close that is contradicted."""
    open_, high, low, close = (np.log(bars[name].to_numpy()) for name in PRICES)
    previous = np.r_[np.nan, close[:-1]]
    close_out, open_out = (np.fmax(price - high, low - price) for price in (close, open_))
    wrong = (close_out > 0.2) & ~(abs(close - open_) < 0.2) & ~(abs(close - previous) < 0.2)
    if np.sum(close_out > 0.005) > max(3, 0.4 * len(bars)):  # such as adjusted closes beside unadjusted opens
        wrong = close_out > 0.005
    for row in np.flatnonzero(wrong):
        bar, date = bars.iloc[row], bars.index[row].date()
        if not options.is_real(ticker, date):
            raise DataError(
                f"{ticker} closes at {bar['close']:g} on {_stamp(bars.index[row])}, outside that bar's low of "
                f"{bar['low']:g} and high of {bar['high']:g}, as {wrong.sum():,} of its {len(bars):,} bars do. Check "
                f"the columns and that they are adjusted alike. If it is right, set "
                f"{option('real_moves', f'{ticker}:{date}')}."
            )
    far = np.fmin(abs(open_ - close), abs(open_ - previous))
    bad_open = ((open_out > 0.02) & ~(close_out > 0.02) & (far > 1e-9)) | (far > np.where(open_out <= 0, 1.5, 0.4))
    stretch = np.fmax(high - np.fmax(np.where(bad_open, np.nan, open_), close), np.fmin(open_, close) - low)
    bad_range = (close_out > 0.02) | (high < low) | (stretch > 1.5)
    for columns, bad, what in ((["open"], bad_open, "the open"), (["high", "low"], bad_range, "the high and low")):
        if bad.any():
            bars.loc[bad, columns] = np.nan
            notes.append(f"{ticker}: dropped {what} of {_some(bars.index[bad], 'bar')}, at odds with the other prices.")


def _note_copied_opens(ticker: str, bars: pd.DataFrame, notes: list[str]) -> None:
    if timing.is_intraday(bars.index) or listing_for(ticker, index=bars.index).round_the_clock:
        return
    open_, close = bars[["open"]].to_numpy(), bars[["close"]].to_numpy()
    copied = (timing.unusable_opens(open_, close, close, np.array([False])) & (open_ > 0))[:, 0]
    if copied.any():
        notes.append(
            f"{ticker}: the opens copy the previous close on {_some(bars.index[copied], 'bar')}; "
            "orders there fill at the close."
        )
