"""The charts of how the forecasts order the tickers, and of what factors explain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.report.palette import GREY, INK, Pen, is_crowded, nth_pen, pens
from quantbag.report.shapes import TIME, ZERO, Axis, Grid, Plot, Series, line, plot
from quantbag.study import Result
from quantbag.study.result.cross_section import spreads
from quantbag.study.result.factors import ALPHA, CASH

SMOOTHING = 12
"""A line by date is a moving mean over one in this many of its dates."""
MOST_GROUPS = 40
LEAST_FILLED = 0.25
"""The share of dates on which a quantile must have tickers. A mean of a few dates is noise."""


def _moving_means(
    result: Result, table: pd.DataFrame, column: str, label: str
) -> tuple[list[Series], Axis]:
    """Make a smoothed line for each model, and an axis that says how it was smoothed."""
    window = max(table["time"].nunique() // SMOOTHING, 1)
    pen = pens(result)
    series = []
    for model, rows in table.groupby("model", sort=False):
        values = rows.set_index("time")[column]
        beside = {"that date alone": values} if window > 1 and not is_crowded(result) else None
        series.append(line(model, pen[model], values.rolling(window).mean(), beside))
    return series, Axis(f"{label}, mean of {window:,} dates" if window > 1 else label)


def _dotted(label: str, pen: Pen, values: pd.Series) -> list[Series]:
    x = values.index.to_numpy(float)
    y = values.to_numpy(float)
    return [Series(label, pen, x, y), Series("", replace(pen, width=7), x, y, dots=True)]


def _whole_numbers(label: str, values: pd.Series) -> Axis:
    """Make an axis with a tick at each of these values."""
    places = np.unique(values.to_numpy(float))
    if not len(places):
        return Axis(label, "count")
    pad = 0.04 * np.ptp(places) or 1.0
    ticks = {place: f"{place:g}" for place in places}
    return Axis(label, "count", limits=(places[0] - pad, places[-1] + pad), ticks=ticks)


def ic(result: Result) -> Plot:
    table = result.table("ic")
    horizon = result.provenance["study"]["horizon"]
    series, axis = _moving_means(result, table[table["horizon"] == horizon], "ic", "IC")
    reading = "How well the forecasts ordered the tickers' returns. Skill stays above zero."
    return plot(f"Rank IC at a horizon of {horizon:,}", reading, series, TIME, axis, ZERO)


def ic_decay(result: Result) -> Plot:
    table = result.table("ic")
    pen = pens(result)
    series = []
    for model, rows in table.groupby("model", sort=False):
        series += _dotted(model, pen[model], rows.groupby("horizon")["ic"].mean())
    reading = "The mean IC against returns over longer spans. Skill that fades is dear to trade."
    x = _whole_numbers("Horizon (bars)", table["horizon"])
    return plot("IC against horizon", reading, series, x, Axis("Mean rank IC"), ZERO)


def outcome_unit(result: Result) -> tuple[str, float]:
    """Return the unit of the quantiles' outcomes, and what they are multiplied by."""
    if "horizons" in result.provenance:
        return "bp", 1e4
    # Releases that saved no horizons gave the quantiles in the units of the label.
    others = set(result.provenance["units"].values()) - {"return", "probability", "score"}
    return (others.pop(), 1) if others else ("bp", 1e4)


def quantiles(result: Result, n: int) -> pd.DataFrame:
    """Return the table of ``n`` quantiles, which is empty with fewer tickers than that."""
    if len(result.provenance["data"]["tickers"]) < n:
        return result.table("quantiles")[:0]
    return result.quantiles(n)


def quantile_spreads(result: Result, n: int) -> pd.DataFrame:
    """Return the top quantile less the bottom, of the models that fill both on most dates.

    Tied forecasts share a bin, so a model that says only yes or no seldom does.
    """
    table = quantiles(result, n)
    both = spreads(table, n)
    share = both["model"].value_counts() / table.groupby("model")["time"].nunique()
    return both[both["model"].isin(share.index[share > 0.5])]


def quantile_returns(result: Result, n: int) -> Plot:
    table = quantiles(result, n)
    unit, scale = outcome_unit(result)
    pen = pens(result)
    series = []
    for model, rows in table.groupby("model", sort=False):
        lead = rows["return"] - rows.groupby("time")["return"].transform("mean")
        by_quantile = lead.groupby(rows["quantile"])
        is_filled = by_quantile.size() >= LEAST_FILLED * rows["time"].nunique()
        series += _dotted(model, pen[model], by_quantile.mean()[is_filled] * scale)
    reading = (
        "Before costs, over the study's horizon. Good forecasts rise from left to right. Tied ones "
        "share a bin, and one that is seldom filled is left out."
    )
    x = _whole_numbers("Quantile of the forecast (1 is lowest)", table["quantile"])
    return plot("Return by quantile", reading, series, x, Axis(f"Over the mean ({unit})"), ZERO)


def quantile_spread(result: Result, n: int) -> Plot:
    unit, scale = outcome_unit(result)
    table = quantile_spreads(result, n)
    table = table.assign(spread=table["spread"] * scale)
    series, axis = _moving_means(result, table, "spread", f"Spread ({unit})")
    reading = "Before costs, over the study's horizon. It has to pay for trading both sides."
    return plot(f"Quantile {n} less quantile 1", reading, series, TIME, axis, ZERO)


def ic_by_group(result: Result) -> Grid:
    table = result.ic_by_group
    means = table.astype({"ic": float}).pivot_table("ic", "group", "model", sort=False)
    largest = sorted(table["group"].value_counts().index[:MOST_GROUPS])
    reading = "The mean IC among each group's own tickers. Skill in picking groups does not show."
    return Grid("IC by group", reading, "Group", means.loc[largest], figures.number(3, sign=True))


def autocorrelation(result: Result) -> Plot:
    table = result.autocorrelation
    series, axis = _moving_means(result, table, "autocorrelation", "Rank correlation")
    reading = (
        "How alike the order of the forecasts is from one date to the next. The lower, the more "
        "there is to trade."
    )
    return plot("Autocorrelation of the forecasts", reading, series, TIME, axis)


def factor_betas(result: Result) -> Grid:
    table = result.factors.astype({"beta": float})
    betas = table.pivot_table("beta", "factor", "model", sort=False)
    reading = "What each model's net return moved by, for each unit of a factor's return."
    return Grid("Factor betas", reading, "Factor", betas, figures.number(2, sign=True))


def factor_pnl(result: Result, model: str) -> Plot:
    table = result.rows_of("factor_pnl", model)
    reading = "The lines sum to the net PnL. Alpha is what the factors leave, after costs."
    series = []
    if len(table):
        equity = result.by_time("equity")[model]
        # The lines go on to the run's last bar, though the factors may stop years before it.
        times = pd.DatetimeIndex(table["time"].unique())
        times = times.union(equity.index[equity.index > times[-1]])
        by_factor = table.pivot(index="time", columns="factor", values="pnl")
        totals = by_factor[table["factor"].unique()].reindex(times, fill_value=0).cumsum()
        for place, (factor, money) in enumerate(totals.items()):
            pen = Pen(INK, width=2) if factor == ALPHA else nth_pen(place, 1.1)
            if factor != CASH or money.any():
                series.append(line(factor, pen, money))
        uncovered = equity[times] - equity.iloc[0] - totals.sum(axis=1)
        if uncovered.abs().max() >= 0.005:
            series.append(line("no factor data", replace(GREY, dashes=(4, 3)), uncovered))
            reading += " Dashed is what was made on dates that the factors do not cover."
    axis = Axis("Cumulative PnL", decimals=2)
    return plot(f"PnL of {figures.shortened(model)} by factor", reading, series, TIME, axis, ZERO)
