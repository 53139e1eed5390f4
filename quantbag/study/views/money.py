"""What the accounts made and paid."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quantbag import portfolio
from quantbag.portfolio.costs import BASIS_POINT, accrual
from quantbag.portfolio.curves import ROUNDING, ratio
from quantbag.study.result.result import Result
from quantbag.study.stress import Stress
from quantbag.timing import Floats

LEAST_WINDOW = 20
ACTIVITY_POINTS = 120
LEAST_COST_RANGE_BPS = 20.0
COST_POINTS = 21


def drawdown(result: Result) -> pd.DataFrame:
    """Return time x model: the fall from the highest equity so far."""
    equity = result.by_time("equity")
    return equity / equity.cummax() - 1


def rolling_sharpe(result: Result) -> tuple[pd.DataFrame, int]:
    """Return the annual Sharpe ratio over a moving window, as time x model, and its bars.

    The window is a year, or a quarter of a shorter run.
    """
    equity = result.by_time("equity")
    per_year = bars_per_year(result)
    window = max(LEAST_WINDOW, round(np.fmin(per_year, len(equity) / 4)))
    excess = equity.apply(portfolio.excess_returns, risk_free=result.risk_free)
    windows = excess.where(equity.iloc[1:] > 0).rolling(window)
    deviation = windows.std()
    sharpe = windows.mean() / deviation.where(deviation > ROUNDING**0.5)
    return sharpe * per_year**0.5, window


def sharpe_by_cost(result: Result, bps: ArrayLike | None = None) -> pd.DataFrame:
    """The Sharpe ratio of the same weights at other costs.

    Each bar's return moves by its turnover times the change of cost, which spares a simulation for
    each point. Where costs differ by ticker, the cost is their mean over the value traded.

    Parameters
    ----------
    result
        Fresh or loaded.
    bps
        The costs to try. By default, from 0 to four times what was paid, or to 20.

    Returns
    -------
    One-way cost in basis points x model; NaN after ruin.

    Examples
    --------
    >>> import quantbag as qb
    >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
    >>> sharpe_by_cost(result)["momentum"].is_monotonic_decreasing
    True
    """
    if bps is None:
        bps = np.linspace(0, max(LEAST_COST_RANGE_BPS, 4 * one_way_bps(result).max()), COST_POINTS)
    bps = np.asarray(bps, float)
    cash = _cash_returns(result)
    ratios = {}
    for model in _solvent_models(result):
        excesses = (returns - cash for returns in _returns_at_costs(result, model, bps))
        ratios[model] = [ratio(excess.mean(), excess.std(ddof=1)) for excess in excesses]
    return pd.DataFrame(ratios, bps) * bars_per_year(result) ** 0.5


def return_by_cost(result: Result) -> pd.DataFrame:
    """Return one-way cost in bp x model: the compound return a year, over that of cash.

    It is zero at the break-even cost. The Sharpe ratio is not, as it rests on the mean return.
    """
    paid = one_way_bps(result)
    break_even = result.summary.loc[result.models, "break_even_bps"]
    of_best = break_even[result.evidence.best]
    highest = np.nanmax([LEAST_COST_RANGE_BPS, 4 * paid.max(), 1.25 * of_best])
    bps = np.union1d(np.linspace(0, highest, 2 * COST_POINTS - 1), break_even[break_even < highest])
    cash_growth = np.log1p(_cash_returns(result)).mean()
    gains = {}
    for model in _solvent_models(result):
        growth = np.array([_mean_growth(one) for one in _returns_at_costs(result, model, bps)])
        gains[model] = np.expm1(np.minimum((growth - cash_growth) * bars_per_year(result), 700))
    return pd.DataFrame(gains, bps)


def _mean_growth(returns: Floats) -> float:
    """Return the mean of the log returns; NaN where all is lost."""
    return float(np.log1p(returns).mean()) if returns.min() > -1 else np.nan


def _solvent_models(result: Result) -> list[str]:
    equity = result.by_time("equity")
    if len(equity) < 3:
        return []
    traded = result.by_time("turnover", "activity")
    return [model for model in traded if equity[model].iloc[-1] > 0]


def _returns_at_costs(result: Result, model: str, bps: Floats) -> Iterator[Floats]:
    """Yield the model's net returns, had it paid each of these one-way costs."""
    equity = result.rows_of("equity", model)["equity"].to_numpy()
    turnover = result.rows_of("activity", model)["turnover"].to_numpy()[1:]
    returns = equity[1:] / equity[:-1] - 1
    for saving in (one_way_bps(result)[model] - bps) * BASIS_POINT:
        yield returns + saving * turnover


def _cash_returns(result: Result) -> Floats:
    return np.asarray(accrual(result.times, result.risk_free))[1:]


def cash_growth(result: Result) -> float:
    """Return what cash earned a year, compounded."""
    return float(np.expm1(np.log1p(_cash_returns(result)).mean() * bars_per_year(result)))


def one_way_bps(result: Result) -> pd.Series:
    """Return each model's commission and spread, in bp of the value traded; 0 with no trade."""
    if len(result.execution):
        return result.execution.set_index("model")["cost_bps"].fillna(0.0)
    # A result saved without that table paid one rate throughout.
    costs = result.provenance["study"]["costs"]
    rates = pd.to_numeric(pd.Series([costs["trade_bps"], costs["spread_bps"]]), errors="coerce")
    return pd.Series(rates.fillna(0) @ [1, 0.5], result.models)


def period_returns(equity: pd.DataFrame, unit: Literal["M", "Y"]) -> pd.DataFrame:
    """Return month or year x model, from time x model equity; NaN after ruin."""
    periods = equity.index[1:].tz_localize(None).to_period(unit)
    last_rows = np.flatnonzero(~periods.duplicated(keep="last"))
    values = equity.to_numpy()[[0, *(last_rows + 1)]]
    opening = np.where(values[:-1] > 0, values[:-1], np.nan)
    return pd.DataFrame(values[1:] / opening - 1, periods[last_rows], equity.columns)


def monthly_returns(result: Result, model: str) -> pd.DataFrame:
    """Return one model's net returns as year x month, from 1 to 12."""
    returns = period_returns(result.by_time("equity")[[model]], "M")[model]
    years, rows = np.unique(returns.index.year, return_inverse=True)
    grid = np.full((len(years), 12), np.nan)
    grid[rows, returns.index.month - 1] = returns
    return pd.DataFrame(grid, years, range(1, 13))


def activity(result: Result, model: str) -> pd.DataFrame:
    """Return ``long``, ``short``, ``net`` and ``turnover`` (a year) by bar, over equity."""
    table = result.rows_of("activity", model).set_index("time")[["long", "short", "turnover"]]
    return table.assign(
        net=table["long"] - table["short"], turnover=table["turnover"] * bars_per_year(result)
    )


def block_means(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Average the rows in blocks, each dated by its first, and say how many a block has."""
    size = int(np.ceil(len(table) / ACTIVITY_POINTS))
    if size <= 1:
        return table, 1
    means = table.groupby(np.arange(len(table)) // size).mean()
    return means.set_axis(table.index[::size]), size


def costs_by_kind(result: Result) -> pd.DataFrame:
    """Return model x kind: the money paid. ``interest`` is negative where cash earned it."""
    return _wide(result.table("costs"), "model", "kind", "paid")


def _wide(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """Turn a long table into a grid, in its own order."""
    grid = table.pivot(index=rows, columns=columns, values=values).astype(float)
    grid = grid.reindex(index=table[rows].unique(), columns=table[columns].unique())
    return grid.rename_axis(index=None, columns=None)


def gross_returns(result: Result) -> pd.Series:
    """Return each model's total return before costs."""
    gross = result.by_time("gross_equity")
    return gross.iloc[-1] / gross.iloc[0] - 1


def exits(result: Result) -> pd.DataFrame:
    """Sum up the round trips of each ``model`` by their ``exit_reason``.

    It is empty unless an exit or a write-off closed a position.
    """
    if not result.execution.filter(["exits", "write_offs"]).to_numpy().any():
        return pd.DataFrame()
    trips = result.round_trips
    by_reason = trips.assign(won=trips["pnl"] > 0).groupby(["model", "exit_reason"], sort=False)
    table = by_reason.agg(
        trips=("pnl", "size"),
        win_rate=("won", "mean"),
        mean_return=("return", "mean"),
        worst_return=("return", "min"),
        bars=("bars", "mean"),
        pnl=("pnl", "sum"),
    )
    return table.reset_index()


def capacity(result: Result) -> pd.DataFrame:
    """Return starting cash x model: the net return a year. It is empty if size changes nothing."""
    table = _wide(result.capacity, "cash", "model", "cagr")
    size_matters = (table.max() - table.min()).max() > ROUNDING**0.5
    return table if size_matters else table.iloc[:0]


def pnl_by_ticker(result: Result) -> pd.DataFrame:
    """Return ticker x model: the gain in money after the cost of its trades, the best first.

    Borrow fees, financing and interest are left out, and so are tickers that no model traded.
    """
    gains = _wide(result.table("ticker_pnl"), "ticker", "model", "pnl").rename_axis("ticker")
    gains = gains[gains.any(axis=1)]
    if gains.empty:
        return gains
    return gains.sort_values(result.evidence.best, ascending=False, kind="stable")


def reruns(result: Result) -> pd.DataFrame:
    """Return the rows of ``Stress.variants`` and ``Stress.paths``, each named in full."""
    if not result.stress:
        return pd.DataFrame(columns=["test", "variant", "model", "sharpe"])
    table = result.stress.variants
    names = table["variant"].mask(table["test"] == "costs", "costs " + table["variant"])
    table = table.assign(variant=names)
    paths = result.stress.paths
    if paths.empty:
        return table
    paths = paths.assign(test="paths", variant="path " + paths["path"].astype(str))
    return pd.concat([table, paths], ignore_index=True)


def best_alpha_t(stress: Stress) -> tuple[Floats, float]:
    """Return the best model's t of net alpha in each shuffle, sorted, and on the real prices."""
    shuffled = np.sort(stress.shuffled.fillna(0).max(axis=1))
    return shuffled, float(stress.observed.fillna(0).max())


def bars_per_year(result: Result) -> float:
    return float(result.performance[result.evidence.best].bars_per_year)
