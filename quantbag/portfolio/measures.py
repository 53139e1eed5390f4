"""Performance figures of an equity curve."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError, StudyError
from quantbag.portfolio.costs import Costs, Rate
from quantbag.portfolio.curves import NAN, ROUNDING, Curve, bar_returns, deviation, mean, ratio
from quantbag.portfolio.frames import as_times
from quantbag.timing import Floats

TAIL = 0.05


@dataclass(frozen=True, eq=False)
class Performance:
    """The return and risk of an equity curve, as fractions, and annual unless said otherwise.

    A figure that means nothing for a curve is NaN.

    ``performance`` makes one. docs/timing-and-costs.md defines each figure.

    Attributes
    ----------
    total_return, cagr
        The growth over the whole curve, and a year.
    volatility, sharpe, sortino, calmar
        Risk, and the return for it.
    alpha, beta, active_return, tracking_error, information_ratio
        Against the benchmark; NaN without one. The last three are the mean of the returns less
        its, their standard deviation, and the ratio of the two.
    bars_per_year
        What the annual figures assume.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> equity = pd.Series([100.0, 125.0, 100.0, 150.0], pd.bdate_range("2024-01-01", periods=4))
    >>> qb.performance(equity).drawdowns["depth"].round(2).tolist()
    [-0.2]
    """

    total_return: float
    cagr: float
    volatility: float
    sharpe: float
    sortino: float
    calmar: float
    max_drawdown: float
    """The deepest fall from a peak; negative."""
    downside_deviation: float
    """The root mean square of the returns' shortfalls from the risk-free rate."""
    var: float
    """The 5% quantile of one bar's return; negative for a loss."""
    expected_shortfall: float
    """The mean of the worst 5% of one bar's returns."""
    hit_rate: float
    """The share of bars that beat the risk-free rate, among those that differ from it."""
    alpha: float
    beta: float
    active_return: float
    tracking_error: float
    information_ratio: float
    bars_per_year: float
    _curve: Curve = field(repr=False)
    _benchmark: Floats | None = field(repr=False)

    def to_dict(self) -> dict[str, float]:
        """The single figures.

        Returns
        -------
        Each by its name.
        """
        return {figure.name: getattr(self, figure.name) for figure in fields(self) if figure.repr}

    @cached_property
    def drawdowns(self) -> pd.DataFrame:
        """Every fall from a peak, in order of time: the times of its ``peak``, ``trough`` and
        ``recovery`` (NaT while open), its ``depth``, and its ``bars`` under water.
        """
        times = self._curve.times
        depth = self._curve.under_water
        under = depth < -ROUNDING
        edges = np.diff(under.astype(np.int8), prepend=0, append=0)
        starts = np.flatnonzero(edges == 1)
        ends = np.flatnonzero(edges == -1)
        drawdown_start = np.repeat(starts, ends - starts)
        troughs = pd.Series(depth)[under].groupby(drawdown_start).idxmin().to_numpy(dtype=int)
        table = {
            "peak": times[starts - 1],
            "trough": times[troughs],
            "recovery": times[np.minimum(ends, len(times) - 1)].where(ends < len(times)),
            "depth": depth[troughs],
            "bars": ends - starts,
        }
        return pd.DataFrame(table)

    @cached_property
    def monthly(self) -> pd.DataFrame:
        """One row a calendar month, on a ``PeriodIndex``; see ``yearly``."""
        return self._by_period("M").rename_axis("month")

    @cached_property
    def yearly(self) -> pd.DataFrame:
        """One row a calendar year, on a ``PeriodIndex``: the figures from the last close before it,
        its number of ``bars``, and ``benchmark_return``. The total returns compound to the whole
        curve's.
        """
        return self._by_period("Y").rename_axis("year")

    def _by_period(self, unit: str) -> pd.DataFrame:
        whole = self._curve
        times = whole.times
        periods = times[1:].tz_localize(None).to_period(unit)
        starts = np.flatnonzero(~periods.duplicated())
        # Where the calendar changes, each period has bars a year of its own, unless the caller gave
        # a number.
        pace_was_measured = self.bars_per_year == timing.bars_per_year(times)
        pace_varies = pace_was_measured and timing.calendar_changes(times)
        rows = []
        for start, end in zip(starts, [*starts[1:], len(periods)], strict=False):
            bars = slice(start, end + 1)
            if whole.equity[start] == 0:
                break
            benchmark = None if self._benchmark is None else self._benchmark[bars]
            per_year = timing.bars_per_year(times[bars]) if pace_varies else self.bars_per_year
            curve = Curve(whole.equity[bars], times[bars], whole.risk_free, per_year)
            figures = measured(curve, benchmark).to_dict()
            benchmark_return = NAN
            if benchmark is not None and benchmark[0] != 0:
                benchmark_return = benchmark[-1] / benchmark[0] - 1
            rows.append(figures | {"bars": end - start, "benchmark_return": benchmark_return})
        whole_curve_only = ("cagr", "calmar", "bars_per_year")
        columns = [name for name in self.to_dict() if name not in whole_curve_only]
        return pd.DataFrame(
            rows, index=periods[starts[: len(rows)]], columns=[*columns, "bars", "benchmark_return"]
        )


def performance(
    equity: pd.Series,
    *,
    risk_free: Rate = 0.0,
    benchmark: pd.Series | None = None,
    periods_per_year: float | None = None,
) -> Performance:
    """Measure an equity curve.

    Parameters
    ----------
    equity
        The account's value by time. The first is the starting capital.
    risk_free
        An annual fraction, or a dated series of them.
    benchmark
        An equity curve or a series of prices, over at least the same span.
    periods_per_year
        Bars a year; by default measured from the times.

    Returns
    -------
    ``Performance``: return, risk, drawdowns, and the figures of each month and year.

    Examples
    --------
    >>> import pandas as pd, quantbag as qb
    >>> equity = pd.Series([100.0, 125.0, 100.0, 150.0], pd.bdate_range("2024-01-01", periods=4))
    >>> figures = qb.performance(equity)
    >>> figures.total_return, round(figures.max_drawdown, 2)
    (0.5, -0.2)
    """
    equity = _checked(equity, "equity")
    if periods_per_year is not None and not 0 < periods_per_year < np.inf:
        raise StudyError(
            f"periods_per_year = {periods_per_year!r}: it should be a positive number, such as 252."
        )
    beside = None if benchmark is None else _alongside(benchmark, equity.index).to_numpy()
    rate = Costs(risk_free=risk_free).risk_free
    return measured(Curve(equity.to_numpy(), equity.index, rate, periods_per_year), beside)


def excess_returns(equity: pd.Series, risk_free: Rate = 0.0) -> pd.Series:
    """Each bar's return over what cash earned.

    Parameters
    ----------
    equity, risk_free
        As in ``performance``.

    Returns
    -------
    Fractions by time, from the second bar on. They are exactly 0 in cash, and after ruin.
    """
    equity = _checked(equity, "equity")
    curve = Curve(equity.to_numpy(), equity.index, Costs(risk_free=risk_free).risk_free)
    return pd.Series(curve.excess, index=equity.index[1:], name=equity.name)


def _checked(equity: pd.Series, what: str) -> pd.Series:
    """Validate a user's equity curve, and return it as floats in order of time."""
    if isinstance(equity, pd.DataFrame) and equity.shape[1] == 1:
        equity = equity.iloc[:, 0]
    if (
        not isinstance(equity, pd.Series)
        or equity.empty
        or not pd.api.types.is_numeric_dtype(equity)
    ):
        raise DataError(
            f"The {what} must be one Series of numbers indexed by time, such as book.equity."
        )
    times = as_times(equity.index, what)
    equity = pd.Series(equity.to_numpy(float, copy=True), times, name=equity.name, copy=False)
    if not times.is_monotonic_increasing:
        equity = equity.sort_index()
    values = equity.to_numpy()
    back_from_ruin = np.logical_or.accumulate(values == 0) & (values > 0)
    wrong = ~np.isfinite(values) | (values < 0) | back_from_ruin
    wrong[0] |= values[0] == 0
    if wrong.any():
        raise DataError(
            f"The {what} is {values[wrong.argmax()]:g} at {equity.index[wrong.argmax()]}. Give "
            "the account's value, not its returns or profit: it starts above 0, has no gaps, and "
            "stays at 0 once it gets there."
        )
    return equity


def _alongside(benchmark: pd.Series, times: pd.DatetimeIndex) -> pd.Series:
    """The benchmark's last value by each of ``times``."""
    if isinstance(benchmark, pd.Series | pd.DataFrame):
        benchmark = benchmark.dropna()
    curve = _checked(benchmark, "benchmark")
    start, end = curve.index[[0, -1]]
    if (
        (start.tz is None) != (times.tz is None)
        or start > times[0]
        or end + timing.WRITE_OFF < times[-1]
    ):
        raise DataError(
            f"The benchmark runs from {start} to {end}, and the equity from {times[0]} to "
            f"{times[-1]}. Give a benchmark that covers it, or cut the equity."
        )
    return curve.reindex(times, method="ffill")


def _tail_risk(returns: Floats) -> tuple[float, float]:
    """The historical value at risk and expected shortfall of one bar."""
    if not len(returns):
        return NAN, NAN
    last_in_tail = int((len(returns) - 1) * TAIL)
    ordered = np.partition(returns, last_in_tail)
    tail = ordered[: last_in_tail + 1]
    below = ordered[last_in_tail]
    above = ordered[last_in_tail + 1 :].min() if len(returns) > 1 else below
    fraction = (len(returns) - 1) * TAIL - last_in_tail
    return float(below + fraction * (above - below)), mean(tail)


def measured(curve: Curve, benchmark: Floats | None = None) -> Performance:
    """Compute every figure of a curve. ``benchmark`` is a sound one on the same bars."""
    alive = curve.until_ruin()
    excess = alive.excess
    bars_per_year = curve.bars_per_year
    root = bars_per_year**0.5
    max_drawdown = curve.max_drawdown
    downside = mean(np.minimum(excess, 0) ** 2) ** 0.5
    var, shortfall = _tail_risk(alive.returns)
    alpha = beta = active_return = tracking_error = information_ratio = NAN
    if benchmark is not None and not curve.is_ruined:
        market = bar_returns(benchmark, curve.earned)
        if deviation(bar_returns(benchmark)) > ROUNDING and deviation(market) > ROUNDING:
            beta = mean((market - market.mean()) * (excess - excess.mean())) / float(market.var())
            alpha = mean(excess - beta * market) * bars_per_year
        active = excess - market
        active_return = mean(active) * bars_per_year
        tracking_error = deviation(active) * root
        information_ratio = ratio(mean(active), deviation(active)) * root
    return Performance(
        total_return=curve.total_return,
        cagr=curve.cagr,
        volatility=alive.deviation * root,
        sharpe=curve.sharpe,
        sortino=ratio(curve.reward, downside) * root,
        calmar=NAN if curve.is_ruined else ratio(curve.cagr, -max_drawdown),
        max_drawdown=max_drawdown,
        downside_deviation=downside * root,
        var=var,
        expected_shortfall=shortfall,
        hit_rate=mean(excess[np.abs(excess) > ROUNDING] > 0),
        alpha=alpha,
        beta=beta,
        active_return=active_return,
        tracking_error=tracking_error,
        information_ratio=information_ratio,
        bars_per_year=bars_per_year,
        _curve=replace(curve),  # without the returns that it has kept
        _benchmark=benchmark,
    )
