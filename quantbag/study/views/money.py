"""What the accounts made and paid."""

from typing import Literal

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.portfolio.measures import ROUNDING
from quantbag.study.result.result import Result
from quantbag.study.stress import Stress
from quantbag.timing import Floats

LEAST_WINDOW = 20
ACTIVITY_POINTS = 120


def equity(result: Result, column: str = "equity") -> pd.DataFrame:
    """Time x model, the benchmark last."""
    return result.by_time(column)


def drawdown(result: Result) -> pd.DataFrame:
    """Time x model: the fall from the highest equity so far."""
    curves = equity(result)
    return curves / curves.cummax() - 1


def rolling_sharpe(result: Result) -> tuple[pd.DataFrame, int]:
    """Time x model: the annual Sharpe ratio over a window, and its bars: a year's, or a quarter of
    a shorter run's.
    """
    curves = equity(result)
    per_year = _bars_per_year(result)
    window = max(LEAST_WINDOW, round(np.fmin(per_year, len(curves) / 4)))
    excess = curves.apply(portfolio.excess_returns, risk_free=result.risk_free).where(
        curves.iloc[1:] > 0
    )
    deviation = excess.rolling(window).std()
    return excess.rolling(window).mean() / deviation.where(
        deviation > ROUNDING**0.5
    ) * per_year**0.5, window


def sharpe_by_cost(result: Result) -> pd.DataFrame:
    """The Sharpe ratio of the same weights at other costs.

    Each bar's return moves by its turnover times the change of cost, which spares a simulation for
    each point. Where costs differ by ticker, the cost is their mean over the value traded.

    Parameters
    ----------
    result
        Fresh or loaded.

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
    paid = one_way_bps(result)
    curves = equity(result)
    per_year = _bars_per_year(result)
    bps = np.linspace(0, max(20.0, 4 * paid.max()), 21)
    ratios = {}
    for name, turnover in result.by_time("turnover", "activity").items():
        if len(curves) > 2 and curves[name].iloc[-1] > 0:
            saving = (paid[name] - bps) * BASIS_POINT
            excess = portfolio.excess_returns(curves[name], result.risk_free).to_numpy()
            traded = turnover.to_numpy()[1:]
            (own, shared), (_, theirs) = np.cov(excess, traded)
            deviation = np.sqrt(np.maximum(own + 2 * saving * shared + saving**2 * theirs, 0))
            ratios[name] = (excess.mean() + saving * traded.mean()) / np.where(
                deviation > ROUNDING, deviation, np.nan
            )
    return pd.DataFrame(ratios, bps) * per_year**0.5


def one_way_bps(result: Result) -> pd.Series:
    """By model, what it paid in commission and spread, in basis points of the value traded; 0 if it
    never traded.
    """
    if len(result.execution):
        return result.execution.set_index("model")["cost_bps"].fillna(0.0)
    costs = result.provenance["study"][
        "costs"
    ]  # A result saved without that table paid one rate throughout.
    return pd.Series(costs["trade_bps"] + costs["spread_bps"] / 2, result.models)


def period_returns(curves: pd.DataFrame, unit: Literal["M", "Y"]) -> pd.DataFrame:
    """Month or year x model, from time x model equity; NaN after ruin."""
    periods = curves.index[1:].tz_localize(None).to_period(unit)
    last = np.flatnonzero(~periods.duplicated(keep="last"))
    ends = curves.to_numpy()[[0, *(last + 1)]]
    return pd.DataFrame(
        ends[1:] / np.where(ends[:-1] > 0, ends[:-1], np.nan) - 1, periods[last], curves.columns
    )


def monthly_returns(result: Result, model: str) -> pd.DataFrame:
    """Year x month, from 1 to 12."""
    returns = period_returns(equity(result)[[model]], "M").iloc[:, 0]
    return (
        returns.set_axis([returns.index.year, returns.index.month])
        .unstack()
        .reindex(columns=range(1, 13))
    )


def activity(result: Result, model: str, points: int = ACTIVITY_POINTS) -> tuple[pd.DataFrame, int]:
    """``long``, ``short``, ``net`` and ``turnover`` (a year) as multiples of equity, averaged over
    blocks of bars and dated by their first; and the bars in a block.
    """
    long, short, turnover = (
        result.by_time(name, "activity").get(model) for name in ("long", "short", "turnover")
    )
    table = pd.DataFrame(columns=["long", "short", "net", "turnover"], dtype=float)
    if long is not None:
        table = pd.DataFrame(
            {
                "long": long,
                "short": short,
                "net": long - short,
                "turnover": turnover * _bars_per_year(result),
            }
        )
    bars = -(-len(table) // points) or 1
    if bars > 1:
        table = table.groupby(np.arange(len(table)) // bars).mean().set_axis(table.index[::bars])
    return table, bars


def costs_by_kind(result: Result) -> pd.DataFrame:
    """Model x kind: the money paid over the run. ``interest`` is negative where cash earned it."""
    return _wide(result.table("costs"), "model", "kind", "paid")


def _wide(table: pd.DataFrame, rows: str, columns: str, values: str) -> pd.DataFrame:
    """A long table as a grid, in its own order."""
    grid = table.pivot(index=rows, columns=columns, values=values).astype(float)
    return grid.reindex(index=table[rows].unique(), columns=table[columns].unique()).rename_axis(
        index=None, columns=None
    )


def trading(result: Result) -> pd.DataFrame:
    """By model: the number of ``fills`` and the ``gross_return``, before costs, over the
    whole run.
    """
    gross = equity(result, "gross_equity")
    if len(result.execution):
        counts = result.execution.set_index("model")["fills"]
    else:
        counts = pd.concat(part["model"].value_counts() for part in result.parts("trades"))
    fills = counts.reindex(result.models, fill_value=0)
    return pd.DataFrame({"gross_return": gross.iloc[-1] / gross.iloc[0] - 1}).assign(fills=fills)


def exits(result: Result) -> pd.DataFrame:
    """For each ``model`` and ``exit_reason``: its round ``trips``, their ``win_rate``, mean
    ``return`` and ``bars``, and their ``pnl``. Empty unless an exit or a write-off closed a
    position.
    """
    if not result.execution[["exits", "write_offs"]].to_numpy().any():
        return pd.DataFrame()
    means = {name: (name, "mean") for name in ("win_rate", "return", "bars")}
    parts = (part.assign(win_rate=part["pnl"] > 0) for part in result.parts("round_trips"))
    groups = (part.groupby(["model", "exit_reason"]) for part in parts)
    return pd.concat(
        each.agg(trips=("pnl", "size"), **means, pnl=("pnl", "sum")) for each in groups
    ).reset_index()


def capacity(result: Result) -> pd.DataFrame:
    """Starting cash x model: the net return a year.

    Empty where the size of the account changes nothing.
    """
    table = _wide(result.capacity, "cash", "model", "cagr")
    return table if (table.max() - table.min()).max() > ROUNDING**0.5 else table.iloc[:0]


def pnl_by_ticker(result: Result) -> pd.DataFrame:
    """Ticker x model: the gain in money after the cost of its trades, before borrow fees, financing
    and interest. The best ticker of the verdict's model comes first.
    """
    gains = _wide(result.table("ticker_pnl"), "ticker", "model", "pnl").rename_axis("ticker")
    return (
        gains.sort_values(result.evidence.best, ascending=False, kind="stable")
        if len(gains)
        else gains
    )


def reruns(result: Result) -> pd.DataFrame:
    """The rows of ``Stress.variants`` and then of ``Stress.paths``, each ``variant``
    named in full.
    """
    if not result.stress:
        return pd.DataFrame(columns=["test", "variant", "model", "sharpe"])
    table = result.stress.variants
    paths = result.stress.paths
    table = table.assign(
        variant=table["variant"].mask(table["test"] == "costs", "costs " + table["variant"])
    )
    paths = paths.assign(test="paths", variant="path " + paths["path"].astype(str))
    return pd.concat([table, paths], ignore_index=True) if len(paths) else table


def best_alpha_t(stress: Stress) -> tuple[Floats, float]:
    """The best model's t-statistic of net alpha in each shuffle, in rising order, and on the real
    prices.
    """
    return np.sort(stress.shuffled.fillna(0).max(axis=1)), float(stress.observed.fillna(0).max())


def _bars_per_year(result: Result) -> float:
    return float(result.performance[result.evidence.best].bars_per_year)
