"""An event study: the mean cumulative abnormal return around events, with a 95% band.

Events on one date share that date's surprises, and those on nearby dates share part of them. So the
errors are summed by date, and the variance of those sums allows for the overlap of their windows.

References
----------
Brown and Warner (1985), "Using daily stock returns: the case of event studies".
Driscoll and Kraay (1998), "Consistent covariance matrix estimation with spatially dependent panel
data".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d
from scipy.special import stdtrit

from quantbag.errors import DataError
from quantbag.evidence.looks import LEVEL
from quantbag.evidence.means import MeanTest, mean_test
from quantbag.market import Eligibility, MarketData, Prices
from quantbag.study.market_data import equal_weight_returns
from quantbag.study.screening.findings import notes_on_data, what_picking_costs
from quantbag.timing import Floats, Ints
from quantbag.words import counted
from quantbag.workspace.screens import Screened, record_screen

FEWEST_PEERS = 4
FEWEST_EPISODES = 3
"""Separate stretches of events, without which there is no band."""
BETA_BARS = 250
FEWEST_BETA_BARS = 60
Normal = Callable[[Ints], Floats]
"""Gives the return that each event's ticker would have had anyway, on one row for each event."""


@dataclass(frozen=True, eq=False, repr=False)
class EventFindings:
    """The tables of an event study. ``quantbag.EventStudy`` describes them."""

    summary: pd.DataFrame
    curve: pd.DataFrame
    events: pd.DataFrame
    sentence: str
    notes: tuple[str, ...]


class _Setting(NamedTuple):
    """What a model of normal returns may read."""

    returns: Floats
    """Time x ticker; NaN where there is no bar."""
    members: Floats
    """The same, for the universe's members alone."""
    benchmark: Floats | None
    before: int


def _bar_returns(prices: Prices) -> Floats:
    """Time x ticker: each bar's return since the ticker's last, and its final return on leaving."""
    close = prices.close
    returns: Floats = (close / close.ffill().shift() - 1).to_numpy(copy=True)
    returns[Eligibility(prices).resumed] = np.nan
    for ticker, final_return in prices.final_returns.items():
        column = prices.tickers.index(ticker)
        row = np.flatnonzero(close[ticker].notna())[-1] + 1
        if row < len(close):
            returns[row, column] = final_return
    return returns


def _market(setting: _Setting, events: pd.DataFrame) -> Normal:
    """The benchmark; or else the mean of the members that have no event on the same date."""
    benchmark = setting.benchmark
    if benchmark is not None:
        return lambda rows: np.nan_to_num(benchmark[rows])
    totals = np.nansum(setting.members, axis=1)
    counts = np.isfinite(setting.members).sum(axis=1)
    dates = pd.factorize(events["row"])[0]
    columns = events["column"].to_numpy()

    def of_peers(rows: Ints) -> Floats:
        own = setting.members[rows, columns]
        n_peers = counts[rows] - np.bincount(dates, np.isfinite(own))[dates]
        total = totals[rows] - np.bincount(dates, np.nan_to_num(own))[dates]
        means: Floats = total / np.where(n_peers > 0, n_peers, np.nan)
        return means

    return of_peers


def _market_model(setting: _Setting, events: pd.DataFrame) -> Normal:
    """The market times a beta from the bars before the window, or 1 where those are too few.

    No intercept is fitted: it would turn any event that follows a rise into a fall.
    """
    index = setting.benchmark
    if index is None:
        index = pd.DataFrame(setting.members).mean(axis=1).to_numpy()
    columns, places = np.unique(events["column"], return_inverse=True)
    returns = pd.DataFrame(setting.returns[:, columns])
    market = (0 * returns).add(index, axis=0)
    returns += 0 * market

    def trailing_mean(panel: pd.DataFrame) -> pd.DataFrame:
        return panel.rolling(BETA_BARS, FEWEST_BETA_BARS).mean()

    market_mean = trailing_mean(market)
    covariance = trailing_mean(returns * market) - trailing_mean(returns) * market_mean
    betas = (covariance / (trailing_mean(market**2) - market_mean**2)).to_numpy()
    beta = betas[events["row"] - setting.before - 1, places]
    beta = np.where(np.isfinite(beta), beta, 1.0)
    market_return = _market(setting, events)
    return lambda rows: beta * market_return(rows)


def _own_mean(setting: _Setting, events: pd.DataFrame) -> Normal:
    """The ticker's mean over all its bars: what it makes after a date picked at random."""
    means = pd.DataFrame(setting.returns).mean().to_numpy()[events["column"]]
    return lambda rows: means


class Model(NamedTuple):
    normal: Callable[[_Setting, pd.DataFrame], Normal]
    words: str
    """What an abnormal return is over. ``{}`` is the market."""


MODELS = {
    "market_model": Model(_market_model, "its beta times {}"),
    "market_adjusted": Model(_market, "{}"),
    "mean_adjusted": Model(_own_mean, "its own mean return"),
}


def study_events(
    events: pd.DataFrame,
    market: MarketData,
    before: int,
    after: int,
    model: str | None,
    root: Path | None,
    notes: list[str],
) -> EventFindings:
    """Measure the returns around ``events``, as ``read_events`` gives them, by kind."""
    prices = market.traded
    events, left_out = _with_whole_windows(events, market, before, after)
    setting = _setting(market, prices, before)
    model = _choose_model(model, setting, events)
    windows = {"before": (-before, -1), "event": (0, 0), "after": (1, after)}
    windows = {name: span for name, span in windows.items() if span[0] <= span[1]}
    sound = _setting(market, prices.without_doubts(), before) if len(prices.doubts) else None
    rows = []
    curves = []
    tables = []
    screened = []
    for kind, of_kind in events.groupby("kind", sort=False):
        abnormal = _Abnormal(setting, MODELS[model], of_kind)
        sound_abnormal = _Abnormal(sound, MODELS[model], of_kind) if sound else abnormal
        table = of_kind.copy()
        for name, (first, last) in windows.items():
            table[name] = abnormal.total(first, last)
            sound_totals = sound_abnormal.total(first, last)
            figures = _window_figures(table[name].to_numpy(), sound_totals, abnormal, last - first)
            rows.append({"kind": kind, "window": name, "first": first, "last": last} | figures)
        tables.append(table)
        curves.append(pd.DataFrame(_curve(abnormal, before, after)).assign(kind=kind))
        screened.append(Screened(f"events: {kind}", max(after, 1), abnormal.earned(after)))
    if root:
        record_screen(root, equal_weight_returns(prices), screened)
    summary = pd.DataFrame(rows)
    table = pd.concat(tables, ignore_index=True)
    table.insert(0, "time", prices.index[table.pop("row")])
    table.insert(1, "ticker", prices.close.columns[table.pop("column")])
    over = MODELS[model].words.format(" and ".join(market.benchmark) or "the other tickers' mean")
    notes = [f"An abnormal return is a ticker's return less {over}.", *left_out, *notes]
    return EventFindings(
        summary=summary,
        curve=pd.concat(curves).set_index("kind").reset_index(),
        events=table,
        sentence=" ".join([*_findings(summary), what_picking_costs(root)]),
        notes=(*notes, *notes_on_data(market)),
    )


def _with_whole_windows(
    events: pd.DataFrame, market: MarketData, before: int, after: int
) -> tuple[pd.DataFrame, list[str]]:
    """Keep the events of members whose windows lie within the prices. One that leaves is kept."""
    prices = market.traded
    is_inside = events["row"].between(before + 1, len(prices) - 1 - after).to_numpy()
    is_member = market.eligibility.trading[events["row"], events["column"]]
    causes = {
        "a window that passes an end of the prices": ~is_inside,
        "a ticker that was not listed or not a member then": is_inside & ~is_member,
    }
    notes = [
        f"Left out for {cause}: {counted(int(flags.sum()), 'event')}."
        for cause, flags in causes.items()
        if flags.any()
    ]
    if not (is_inside & is_member).any():
        raise DataError(
            f"No event has {before:,} bars before it and {after:,} after it in {prices!r}. "
            f"Check the events' dates and tickers, or shorten the window. {' '.join(notes)}".strip()
        )
    return events[is_inside & is_member], notes


def _setting(market: MarketData, prices: Prices, before: int) -> _Setting:
    returns = _bar_returns(prices)
    # A ticker counts on a bar if it was a member at the close before, so a leaver's loss counts.
    was_member = np.roll(market.eligibility.member, 1, axis=0)
    benchmark = None
    if market.benchmark:
        close = market.loaded.close[list(market.benchmark)].ffill().reindex(prices.index)
        benchmark = close.pct_change(fill_method=None).to_numpy() @ list(market.benchmark.values())
    return _Setting(returns, np.where(was_member, returns, np.nan), benchmark, before)


def _choose_model(model: str | None, setting: _Setting, events: pd.DataFrame) -> str:
    """Unless told, take out the market where the events have one that is apart from them."""
    n_sharing = events.groupby(["kind", "row"])["column"].transform("size").to_numpy()
    n_peers = np.isfinite(setting.members).sum(axis=1)[events["row"]] - n_sharing
    if setting.benchmark is not None:
        own_returns = setting.returns[events["row"], events["column"]]
        has_market = not np.allclose(own_returns, setting.benchmark[events["row"]], equal_nan=True)
    else:
        has_market = np.median(n_peers) >= (1 if model else FEWEST_PEERS)
    if model not in (None, "mean_adjusted") and not has_market:
        raise DataError(
            f"model = {model!r} needs a market: a benchmark, or tickers with no event on the same "
            "dates. Add one, or use 'mean_adjusted'."
        )
    return model or ("market_model" if has_market else "mean_adjusted")


class _Abnormal:
    """The abnormal returns of some events. A bar that a ticker lacks has none."""

    def __init__(self, setting: _Setting, model: Model, events: pd.DataFrame) -> None:
        self.rows = events["row"].to_numpy()
        self._columns = events["column"].to_numpy()
        self._returns = setting.returns
        self._normal = model.normal(setting, events)

    def at(self, offset: int) -> Floats:
        """Each event's abnormal return, so many bars after it."""
        rows = self.rows + offset
        abnormal: Floats = self._returns[rows, self._columns] - self._normal(rows)
        return np.nan_to_num(abnormal)

    def total(self, first: int, last: int) -> Floats:
        return np.asarray(sum(map(self.at, range(first, last + 1))))

    def earned(self, after: int) -> Floats:
        """What holding every event for the bars after it earned on each bar."""
        earned = np.zeros(len(self._returns))
        for offset in range(1, after + 1):
            earned += np.bincount(self.rows + offset, self.at(offset), len(earned))
        return earned

    def test(self, totals: Floats, n_bars: int) -> MeanTest:
        """Test the mean of each event's total over a window of ``n_bars``."""
        mean = float(totals.mean())
        n_dates = len(self._returns)
        counts = np.bincount(self.rows, minlength=n_dates).astype(float)
        overlap = 1 - np.abs(np.arange(1 - n_bars, n_bars)) / n_bars
        n_episodes = len(totals) ** 2 / (counts @ convolve1d(counts, overlap, mode="constant"))
        if n_episodes < FEWEST_EPISODES:
            return MeanTest(mean)
        errors = np.bincount(self.rows, totals - mean, n_dates) * n_dates / len(totals)
        test = mean_test(mean + errors, n_bars)
        # Errors about their own mean are too small, as a sample's variance is without Bessel's n-1.
        error = test.error * np.sqrt(n_episodes / (n_episodes - 1))
        return MeanTest(mean, error, min(test.degrees_of_freedom, n_episodes - 1), test.skew)


def _band(test: MeanTest) -> dict[str, float]:
    reach = stdtrit(test.degrees_of_freedom, 1 - LEVEL / 2) * test.error
    return {"car": test.mean, "low": test.mean - reach, "high": test.mean + reach}


def _window_figures(
    totals: Floats, sound_totals: Floats, abnormal: _Abnormal, span: int
) -> dict[str, float]:
    test = abnormal.test(totals, span + 1)
    sound_test = abnormal.test(sound_totals, span + 1)
    # Doubtful moves never help: the weaker test counts, and none if the two differ in sign.
    p = np.maximum(test.p_two_sided, sound_test.p_two_sided)
    if test.mean * sound_test.mean < 0 and np.isfinite(p):
        p = 1.0
    return _band(test) | {
        "t": test.t,
        "p": p,
        "car_without_doubts": sound_test.mean,
        "median": float(np.median(totals)),
        "positive": float((totals > 0).mean()),
        "events": len(totals),
        "dates": len(np.unique(abnormal.rows)),
    }


def _curve(abnormal: _Abnormal, before: int, after: int) -> Iterator[dict[str, float]]:
    totals = np.zeros(len(abnormal.rows))
    for n_bars, offset in enumerate(range(-before, after + 1), 1):
        returns = abnormal.at(offset)
        totals += returns
        yield {"bar": offset, "abnormal": returns.mean()} | _band(abnormal.test(totals, n_bars))


def _findings(summary: pd.DataFrame) -> Iterator[str]:
    """A sentence for each kind, on its last window. Significance allows for the number of kinds."""
    last_windows = summary.drop_duplicates("kind", keep="last")
    for row in last_windows.to_dict("records"):
        events = f"{counted(row['events'], 'event')} on {counted(row['dates'], 'date')}"
        if len(last_windows) > 1:
            events += f" ({row['kind']})"
        when = f"In the {counted(row['last'], 'bar')} after" if row["last"] else "On the bar of"
        opening = f"{when} {events}, the mean abnormal return is {row['car']:+.2%}"
        if np.isnan(row["p"]):
            yield f"{opening}; they are too few or too close together to test."
            continue
        is_significant = row["p"] * len(last_windows) <= LEVEL
        outcome = "which is significant" if is_significant else "which luck could explain"
        if row["car_without_doubts"] != row["car"]:
            outcome = f"or {row['car_without_doubts']:+.2%} without doubtful moves, {outcome}"
        yield f"{opening} (95% band {row['low']:+.2%} to {row['high']:+.2%}), {outcome}."
