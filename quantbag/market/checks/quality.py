"""One ticker's bars: repair what is certain, refuse what would make a result wrong, and never invent a price."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.market.checks.adjustment import adjust
from quantbag.market.checks.jumps import Jumps, unit_factors
from quantbag.market.doubts import Doubt
from quantbag.market.listings import listing_for
from quantbag.market.options import ReadOptions, option
from quantbag.market.sessions import DAY, LONG_BARS, interval_of, is_intraday
from quantbag.timing import Floats

PRICES = ["open", "high", "low", "close"]
_COLUMNS = [*PRICES, "adj_close", "volume"]
_REVISION = 0.02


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


def examine(
    ticker: str,
    raw: pd.DataFrame,
    options: ReadOptions,
    *,
    perhaps_adjusted: bool = False,
    doubts: list[Doubt] | None = None,
) -> Checked:
    """``check_bars``, and what it learned. ``perhaps_adjusted``: the closes may include the listed dividends."""
    notes: list[str] = []
    raw = raw.astype(float).sort_index(kind="stable")
    bars = _priced_rows(ticker, raw, options, notes)
    bars = _one_row_a_time(ticker, bars, notes)
    interval = interval_of(bars.index)
    if interval == "daily":
        bars = _without_filler(ticker, bars, notes)
    bars = _with_events(ticker, bars, raw)
    _check_gaps(ticker, bars, interval, notes)
    _check_ranges(ticker, bars, options, notes)

    printed = bars["close"].to_numpy()
    for column in bars.columns.intersection(["close", "adj_close"]):
        units, rescaled = unit_factors(ticker, bars[column], options)
        if rescaled:
            flipped = PRICES if column == "close" else [column]
            bars[flipped] = bars[flipped].mul(units, axis=0)
            notes += [note for note in rescaled if note not in notes]
    adjustment = adjust(ticker, bars, options, perhaps_adjusted=perhaps_adjusted)
    quoted = bars["close"].to_numpy()
    columns = {name: bars[name].to_numpy() * (adjustment.close / quoted) for name in ("open", "high", "low")}
    volume = bars["volume"].to_numpy() * adjustment.volume_factor
    adjusted = pd.DataFrame(
        columns | {"close": adjustment.close, "volume": volume, "quoted_close": printed}, bars.index
    )
    jumps = Jumps(ticker, adjusted, quoted, interval, vendor_adjusted="adj_close" in bars)
    notes += adjustment.notes + jumps.check(options, doubts)
    _note_copied_opens(ticker, bars, notes)
    return Checked(adjusted, notes, interval, adjustment.method)


def _some(times: pd.DatetimeIndex, noun: str) -> str:
    """A count with its first date, for a note."""
    first = _stamp(times[0])
    return f"1 {noun} ({first})" if len(times) == 1 else f"{len(times):,} {noun}s (the first on {first})"


def _stamp(time: pd.Timestamp) -> str:
    return str(time.date() if time == time.normalize() else time)


def _priced_rows(ticker: str, raw: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """The rows with a close. Any other price that is not positive becomes unknown."""
    values = raw.reindex(columns=_COLUMNS).to_numpy(copy=True)
    open_, _, _, close, adj_close, volume = values.T
    if np.isnan(close).all():
        if not np.isnan(open_).all():
            notes.append(f"{ticker}: with no quoted close to adjust them by, the opens, highs and lows were left out.")
        values[:, :3], close[:] = np.nan, adj_close
    _check_closes(ticker, raw.index, close, adj_close, options)
    priced = close > 0
    if not priced.all() and len(blank := raw.index[~priced].difference(raw.index[priced])):
        notes.append(f"{ticker}: left out {_some(blank, 'row')} with an empty or zero close.")
    if not np.isnan(open_).all() and (unopened := priced & ~(open_ > 0)).any():
        notes.append(f"{ticker}: no open on {_some(raw.index[unopened], 'bar')}; orders there fill at the close.")
    idle = (volume == 0) & (volume > 0).any()
    values[~((values > 0) & np.isfinite(values))] = np.nan
    volume[idle] = 0

    bars = pd.DataFrame(values, raw.index, _COLUMNS, copy=False)[priced]
    unadjusted = np.isnan(adj_close[priced])
    if unadjusted.all():
        return bars.drop(columns="adj_close")
    if unadjusted.any():
        some = _some(bars.index[unadjusted], "bar")
        notes.append(f"{ticker}: no adjusted close on {some}; adjusted like the bar before.")
        carried = (bars["adj_close"] / bars["close"]).ffill().bfill() * bars["close"]
        bars["adj_close"] = np.where(unadjusted, carried, bars["adj_close"])
    return bars


def _check_closes(ticker: str, index: pd.DatetimeIndex, close: Floats, adj_close: Floats, options: ReadOptions) -> None:
    rows = np.flatnonzero(~np.isnan(close))
    if not len(rows):
        raise DataError(f"{ticker} has no prices. Check the source, or leave the ticker out.")
    given = close[rows]
    for label, values in (("a close", close), ("an adjusted close", adj_close)):
        if len(wrong := np.flatnonzero((values < 0) | np.isinf(values))) and np.sum(given < 0) <= max(1, len(rows) / 5):
            raise DataError(
                f"{ticker} has {label} of {values[wrong[0]]:g} on {_stamp(index[wrong[0]])}, from which no return "
                "can be worked out. Correct it, or choose a start or end that leaves it out."
            )
    if (given < 0).any() or (_like_gross_returns(given) and "all" not in options.real_moves):
        raise DataError(
            f"{ticker}: values such as {given[-1]:g} and {given.min():g} look like returns, and prices are needed. "
            "Compound them first, as in 100 * (1 + returns).cumprod()."
        )
    if given[-1] == 0:
        raise DataError(
            f"{ticker} ends with a close of 0 on {_stamp(index[rows[-1]])}, and dropping it could hide a total loss. "
            "Enter the last real price, or remove the row if it is a placeholder."
        )


def _like_gross_returns(values: Floats) -> bool:
    """Values that scatter round 1 with no memory. Read as prices they would revert perfectly."""
    if len(values) < 60 or abs(np.median(values) - 1) > 0.02 or values.std() < 0.004:
        return False
    return bool(np.diff(values).var() > 1.6 * values.var())


def _one_row_a_time(ticker: str, bars: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Keep the later of two rows for one time, if it is a copy, a small revision or an unfinished bar completed."""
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
            f"{earlier[column].iloc[row]:g} and {later[column].iloc[row]:g}. Remove the wrong one. If they are "
            f"different tickers or times, name that column with {option('columns', 'ticker:HEADER')} or time:HEADER."
        )
    notes.append(f"{ticker}: {_some(earlier.index.unique(), 'bar')} came twice; the later row was kept.")
    return kept


def _without_filler(ticker: str, bars: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop weekends copied from Friday, and the open of any other copied bar: a fill there would be at a past price."""
    open_, high, low, close, volume = (bars[name].to_numpy() for name in (*PRICES, "volume"))
    same = [np.r_[False, values[1:] == values[:-1]] for values in (close, open_, high, low, volume)]
    if len(bars) < 20 or same[0].mean() > 0.5:
        return bars
    weekend = np.asarray(bars.index.day_of_week >= 5)
    filler = weekend & same[0]
    if filler.sum() < max(4, 0.9 * weekend.sum()):
        filler[:] = False
    else:
        notes.append(f"{ticker}: left out {_some(bars.index[filler], 'weekend row')} copied from the day before.")
    if (copied := np.all(same, axis=0) & (open_ != close) & ~filler).any():
        notes.append(f"{ticker}: dropped the open of {_some(bars.index[copied], 'bar')} copied from the day before.")
        bars = bars.assign(open=np.where(copied, np.nan, open_))
    return bars[~filler]


def _with_events(ticker: str, bars: pd.DataFrame, raw: pd.DataFrame) -> pd.DataFrame:
    """Put each dividend and split on the first bar at or after its row, which may have no prices of its own."""
    for name, nothing, combine in (("dividend", 0.0, np.add), ("split", 1.0, np.multiply)):
        if name not in raw:
            continue
        events = raw[name][raw[name].notna() & ~raw[name].isin([0, nothing])]
        if len(wrong := events[(events < 0) | np.isinf(events)]):
            raise DataError(f"{ticker} has a {name} of {wrong.iloc[0]:g} on {_stamp(wrong.index[0])}. Correct it.")
        events, given = events[~events.index.duplicated(keep="last")], events
        if len(other := given[~np.isclose(given, events.loc[given.index], rtol=0.01)]):
            raise DataError(
                f"{ticker} has a {name} of {other.iloc[0]:g} and one of {events[other.index[0]]:g} on "
                f"{_stamp(other.index[0])}. Give their {'sum' if name == 'dividend' else 'product'} in one row, or "
                "remove the wrong one."
            )
        values = np.full(len(bars) + 1, nothing)
        combine.at(values, bars.index.searchsorted(events.index), events.to_numpy())
        bars = bars.assign(**{name: values[:-1]})
    return bars


def _check_gaps(ticker: str, bars: pd.DataFrame, interval: str, notes: list[str]) -> None:
    days = np.diff(bars.index.to_numpy("datetime64[us]")) / DAY.to_timedelta64()
    sparse = days >= (0.9 if is_intraday(interval) else 5 if interval == "daily" else LONG_BARS[interval])
    dense = days < (5 if interval == "weekly" else 20 if interval in LONG_BARS else 0)
    for unlike in (sparse, dense):
        if unlike.sum() >= 20 and len(runs := np.flatnonzero(np.convolve(unlike, np.ones(20), "valid") == 20)):
            raise DataError(
                f"{ticker} has mostly {interval} bars, but another spacing from {bars.index[runs[0]].date()} to "
                f"{bars.index[runs[-1] + 20].date()}. Choose a start or end that leaves one kind."
            )
    if len(gaps := np.flatnonzero(days > LONG_BARS.get(interval, 12))):
        longest = gaps[np.argmax(days[gaps])]
        notes.append(
            f"{ticker}: {len(gaps)} gap{'s' * (len(gaps) > 1)} in the bars, the longest from "
            f"{bars.index[longest].date()} to {bars.index[longest + 1].date()}; nothing was filled in."
        )
    changes = np.flatnonzero(np.diff(bars["close"].to_numpy(), prepend=np.nan, append=np.nan) != 0)
    if not is_intraday(interval) and (lengths := np.diff(changes)).max() >= 10:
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
    open_, close = (bars[name].to_numpy()[:, None] for name in ("open", "close"))
    copied = (timing.unusable_opens(open_, close, close, np.array([timing.is_intraday(bars.index)])) & (open_ > 0))[
        :, 0
    ]
    if copied.any() and not listing_for(ticker, index=bars.index).round_the_clock:
        notes.append(
            f"{ticker}: the opens copy the previous close on {_some(bars.index[copied], 'bar')}; "
            "orders there fill at the close."
        )
