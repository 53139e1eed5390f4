"""Does a column predict returns better than anything real does?

A table of future returns can be joined on by date, and no check of the code can tell. But real
predictors correlate with the return that follows by a few hundredths, and a leak under as much
noise again by 0.7. So each column is set against the returns of many spans: for each ticker, across
tickers, and for the market as a whole.

Over months, a real drift can correlate as strongly. But a drift adds to the variance of long
returns, where a leak explains the noise of the bars themselves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from quantbag import timing
from quantbag.timing import Bools, Floats, Ints

STRONG = 0.5
"""The correlation from which a column is a likely leak."""
STRONG_IN_EACH = 0.27
"""Averaging over tickers makes a weak signal that they share look strong, so it must reach this in
them too.
"""
CHANCE = 1e-4
"""How seldom chance may give such a correlation, at one span."""
SPANS = (1, 2, 5, 10, 21, 42, 63, 126, 252)
PERIODS = {"W": "week", "M": "month", "Q": "quarter"}
SLOW_BARS = 10
"""From this span on, a drift is told from a leak."""
LEAST_DATES = 20
YEARLY_CHANGES = 2
"""A column that changes no more often than this in a year has too few dates for those spans."""
STRONG_YEARLY = 0.7
CHANCE_YEARLY = 1e-3
"""For such a column, these take the place of ``STRONG`` and ``CHANCE``."""
LEAST_YEARS = 4
LEAST_YEARS_ALONE = 7
"""The years that a leak needs to show among many tickers, and in one."""
FEW_DATES = 150
MOST_DATES = 2000
CELLS = 100_000
"""Dates are thinned evenly to about ``CELLS`` values, so that a whole market costs little more than
one ticker.
"""

_Test = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Leak:
    correlation: float
    span: str
    ticker: int | None = None
    """The column of the one ticker in which it shows, if it does not in most."""
    averaged: bool = False
    """It shows between the means over tickers, from which noise has dropped out."""


@dataclass(frozen=True)
class _Span:
    """Returns on ``prices`` over ``bars`` bars that begin ``delay`` bars after a row; one from each
    block of rows.
    """

    name: str
    prices: Floats
    delay: int
    bars: Ints | int
    starts: Ints
    ends: Ints
    at_changes: bool = False
    """A monthly table is held for a month, and tells most on the bar when it changes."""


class Screen:
    """Looks for leaks of time x ticker prices: the closes, and where orders fill ``lag`` bars after
    a decision.
    """

    def __init__(self, close: pd.DataFrame, fills: Floats, lag: int, horizon: int) -> None:
        self._n_rows, n_tickers = close.shape
        self._most_dates = int(np.clip(CELLS // n_tickers, FEW_DATES, MOST_DATES))
        closes = close.ffill().to_numpy()
        fills = pd.DataFrame(fills).bfill().to_numpy()
        spans = [self._of_bars(closes, 0, bars) for bars in SPANS]
        spans += [self._of_bars(fills, lag, bars) for bars in sorted({1, horizon})]
        spans += [self._of_bars(closes, 1, 1), *self._of_calendar(closes, close.index, PERIODS)]
        self._spans = [span for span in spans if len(span.starts) >= LEAST_DATES]
        self._closes = closes
        self._index = close.index
        self._log_closes = np.log(closes)

    def leak(self, values: Floats, among: int = 1) -> Leak | None:
        """The strongest sign of a leak in time x ticker ``values``, which are one ``among`` so many
        columns.
        """
        known = np.isfinite(values)
        changed = known & np.vstack([known[:1], values[1:] != values[:-1]])
        next_rows = {False: _next_row(known), True: _next_row(changed)}
        searches: list[tuple[_Span, _Test, float]] = [(span, _test, CHANCE) for span in self._spans]
        searches += [(span, _test_of_years, CHANCE_YEARLY) for span in self._of_years(changed)]
        found = []
        for span, test, chance in searches:
            next_row = next_rows[span.at_changes]
            leaks = _leaks(*self._pairs(values, next_row, span), span.name, test, chance / among)
            found += [leak for leak in leaks if not self._may_be_drift(leak, span, next_row)]
        return max(
            found,
            key=lambda leak: (leak.ticker is None, not leak.averaged, abs(leak.correlation)),
            default=None,
        )

    def _may_be_drift(self, leak: Leak, span: _Span, next_row: Ints) -> bool:
        """Test whether long returns vary as much as a real drift of this strength would make them.

        Their variance ratio (Lo and MacKinlay 1988) is 1 / (1 - correlation²) with a drift, and 1
        with a leak. The line is drawn halfway, in logarithms. It is measured on the returns that
        gave the correlation, since others straddle the changes of a drift.
        """
        n_bars = int(np.median(span.bars))
        if n_bars < SLOW_BARS:
            return False
        columns = slice(None) if leak.ticker is None else [leak.ticker]
        rows = next_row[span.starts][:, columns].min(axis=1)
        starts = rows[rows < span.ends] + span.delay
        moves = np.diff(self._log_closes[:, columns], axis=0)
        market = _mean(moves, 1)
        parts = [moves, market if leak.averaged else moves - market]
        ratio = max(_variance_ratio(part, starts, n_bars) for part in parts)
        return bool(ratio**2 * (1 - leak.correlation**2) > 1)

    def _of_bars(self, prices: Floats, delay: int, bars: int) -> _Span:
        step = max(bars, -(-self._n_rows // self._most_dates))
        starts = np.arange(0, self._n_rows, step)
        name = "next bar" if bars == 1 else f"next {bars} bars"
        return _Span(name, prices, delay, bars, starts, starts + step, at_changes=bars > 2)

    def _of_years(self, changed: Bools) -> list[_Span]:
        """Return the spans for a yearly table, if a column changes as seldom as one."""
        n_years = (self._index[-1] - self._index[0]) / timing.YEAR
        if n_years < LEAST_YEARS or changed.sum(axis=0).max() > YEARLY_CHANGES * n_years:
            return []
        from_changes = self._of_bars(self._closes, 0, round(self._n_rows / n_years))
        return [from_changes, *self._of_calendar(self._closes, self._index, {"Y": "year"})]

    def _of_calendar(
        self, closes: Floats, index: pd.DatetimeIndex, periods: dict[str, str]
    ) -> Iterator[_Span]:
        """From each period's first bar, for a table of periods that has had noise added to it bar
        by bar.
        """
        for unit, name in periods.items():
            first = np.flatnonzero(~index.tz_localize(None).to_period(unit).duplicated())
            every = -(-len(first) // self._most_dates)
            starts = first[:-1:every]
            lengths = np.diff(first)[::every]
            if len(lengths) and np.median(lengths) > 2 and not timing.is_intraday(index):
                yield _Span(
                    f"rest of the {name}", closes, 0, lengths[:, None] - 1, starts, starts + 1
                )

    def _pairs(self, values: Floats, next_row: Ints, span: _Span) -> tuple[Floats, Floats]:
        """Block x ticker: the block's first value, and the return that followed it."""
        rows = next_row[span.starts]
        columns = np.arange(values.shape[1])
        last = self._n_rows - 1
        entry = rows + span.delay
        end = rows + span.delay + span.bars
        with np.errstate(all="ignore"):
            returns = (
                span.prices[np.minimum(end, last), columns]
                / span.prices[np.minimum(entry, last), columns]
                - 1
            )
        usable = (rows < span.ends[:, None]) & (end <= last) & np.isfinite(returns)
        first = values[np.minimum(rows, last), columns].astype(float)
        return np.where(usable, first, np.nan), np.where(usable, returns, np.nan)


def _variance_ratio(moves: Floats, starts: Ints, n_bars: int) -> float:
    """The variance of the sums of ``n_bars`` moves, over that of as many independent ones."""
    centred = np.nan_to_num(_scores(moves, 0))
    firsts = starts[starts + n_bars < len(moves)]
    totals, squares = (np.cumsum(values, axis=0) for values in (centred, centred**2))
    independent = (squares[firsts + n_bars] - squares[firsts]).sum()
    return float(
        np.square(totals[firsts + n_bars] - totals[firsts]).sum() / (independent or np.inf)
    )


def _next_row(flags: Bools) -> Ints:
    """For each cell, the first row from there on that is flagged; the number of rows if there is
    none.
    """
    rows = np.where(flags, np.arange(len(flags), dtype=np.int32)[:, None], np.int32(len(flags)))
    following: Ints = np.minimum.accumulate(rows[::-1])[::-1]
    return following


def _leaks(x: Floats, y: Floats, span: str, test: _Test, chance: float) -> Iterator[Leak]:
    """Ranks see a leak through any rising or falling change of it.

    Plain values see one among wild returns.
    """
    n_tickers = x.shape[1]
    for prepare in (lambda values, axis: values, _ranks):
        products = _products(prepare(x, 0), prepare(y, 0), axis=0)
        each, p = test(products)
        strong = (abs(each) >= STRONG) & (p <= chance / n_tickers)
        most = 2 * strong.sum() > np.isfinite(each).sum()
        if strong.any() and not most:
            strong &= (
                _chance_beside_others(each, np.isfinite(products).sum(0)) <= chance / n_tickers
            )
        if strong.any():
            worst = int(np.argmax(np.where(strong, abs(each), 0)))
            yield (
                Leak(float(np.median(each[strong])), span)
                if most
                else Leak(float(each[worst]), span, worst)
            )
        if n_tickers == 1:
            continue
        pooled = _mean(products, 1)
        # Across tickers, only what changes through time counts: a standing preference for one
        # ticker is no leak.
        views = [pooled, _mean(_products(prepare(_scores(x, 0), 1), prepare(y, 1), axis=1), 1)]
        if abs(_mean(pooled, 0).item()) >= STRONG_IN_EACH:
            views.append(_products(prepare(_mean(x, 1), 0), prepare(_mean(y, 1), 0), axis=0))
        for view, (correlation, p_value) in enumerate(zip(*test(np.hstack(views)), strict=True)):
            if abs(correlation) >= STRONG and p_value <= chance:
                yield Leak(float(correlation), span, averaged=view == 2)


def _chance_beside_others(correlations: Floats, n_dates: Ints) -> Floats:
    """Return the p-value of each ticker's lead over the median one, by Fisher's transformation.

    A real signal with a few events in each of many tickers is strong in one of them by chance.
    """
    fisher = np.arctanh(np.clip(correlations, -0.999999, 0.999999))
    others = np.nanmedian(np.append(fisher, 0.0))
    lead = abs(fisher) - np.maximum(np.sign(fisher) * others, 0)
    return np.asarray(2 * ndtr(-lead * np.sqrt(np.maximum(n_dates - 3, 0))))


def _ranks(values: Floats, axis: int) -> Floats:
    ranks: Floats = pd.DataFrame(values).rank(axis=axis).to_numpy()
    return ranks


def _products(x: Floats, y: Floats, axis: int) -> Floats:
    """Their mean along ``axis`` is the correlation."""
    return _scores(x, axis) * _scores(y, axis)


def _scores(values: Floats, axis: int) -> Floats:
    """Z-scores, which are NaN where the values do not vary."""
    centred = values - _mean(values, axis)
    spread = np.sqrt(_mean(centred**2, axis))
    return centred / np.where(spread > 1e-9 * _mean(abs(values), axis), spread, np.nan)


def _test(products: Floats, least_dates: int = LEAST_DATES) -> tuple[Floats, Floats]:
    """By column, the mean and its two-sided p-value.

    A correlation that rests on one crash is not significant.
    """
    n = np.isfinite(products).sum(axis=0)
    mean = _mean(products, 0)
    error = np.sqrt(_mean((products - mean) ** 2, 0)[0] / np.maximum(n - 1, 1))
    p = 2 * stdtr(np.maximum(n - 1, 1), -abs(mean[0]) / np.maximum(error, 1e-12))
    return np.where(n >= least_dates, mean[0], np.nan), p


def _test_of_years(products: Floats) -> tuple[Floats, Floats]:
    """The same for a few years. Their returns are near normal, so Student's test holds too."""
    correlation, p = _test(products, LEAST_YEARS)
    n = np.isfinite(products).sum(axis=0)
    freedom = np.maximum(n - 2, 1)
    t = abs(correlation) * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-12))
    p = np.where(n >= LEAST_YEARS_ALONE, np.fmin(p, 2 * stdtr(freedom, -t)), p)
    return correlation, np.where(abs(correlation) >= STRONG_YEARLY, p, 1.0)


def _mean(values: Floats, axis: int) -> Floats:
    """``nanmean`` without its warning, keeping the axis."""
    known = ~np.isnan(values)
    count = known.sum(axis=axis, keepdims=True)
    means: Floats = values.sum(axis=axis, keepdims=True, where=known) / np.where(
        count > 0, count, np.nan
    )
    return means
