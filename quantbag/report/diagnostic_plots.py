"""The charts of how the forecasts order the tickers, and of what factors explain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.report import figures
from quantbag.report.palette import COLOURS, DASHES, INK, Pen, pens
from quantbag.report.pnl_plots import ZERO
from quantbag.report.shapes import TIME, Axis, Grid, Plot, Series, line, plot
from quantbag.study import Result
from quantbag.study.result.cross_section import spreads
from quantbag.study.result.factors import ALPHA, CASH

SMOOTHING = 12
"""A line by date is a moving mean over one in this many of its dates."""
MOST_GROUPS = 40


def _smoothed(result: Result, table: pd.DataFrame, column: str) -> tuple[list[Series], str]:
    """A line a model, and the words for how it was averaged."""
    window = max(table["time"].nunique() // SMOOTHING, 1)
    pen = pens(result)
    dated = {
        model: own.set_index("time")[column] for model, own in table.groupby("model", sort=False)
    }
    series = [
        line(
            model,
            pen[model],
            values.rolling(window).mean(),
            {"that date alone": values} if window > 1 else None,
        )
        for model, values in dated.items()
    ]
    return series, f", mean of {window:,} dates" * (window > 1)


def _dotted(label: str, pen: Pen, values: pd.Series) -> list[Series]:
    x = values.index.to_numpy(float)
    y = values.to_numpy(float)
    return [Series(label, pen, x, y), Series("", replace(pen, width=7), x, y, dots=True)]


def _whole_numbers(label: str, values: pd.Series) -> Axis:
    places = np.unique(values.to_numpy(float))
    if not len(places):
        return Axis(label, "count")
    pad = 0.04 * np.ptp(places) or 1.0
    ticks = {place: f"{place:g}" for place in places}
    return Axis(label, "count", limits=(places[0] - pad, places[-1] + pad), ticks=ticks)


def ic(result: Result) -> Plot:
    table = result.table("ic")
    horizon = result.provenance["study"]["horizon"]
    series, averaged = _smoothed(result, table[table["horizon"] == horizon], "ic")
    reading = (
        "How well the forecasts ordered the tickers' returns. A lasting skill stays above zero."
    )
    return plot(
        f"Rank IC at a horizon of {horizon:,}", reading, series, TIME, Axis(f"IC{averaged}"), ZERO
    )


def ic_decay(result: Result) -> Plot:
    series = []
    pen = pens(result)
    for model, own in result.table("ic").groupby("model", sort=False):
        series += _dotted(model, pen[model], own.groupby("horizon")["ic"].mean())
    reading = (
        "The mean IC against returns over longer spans. Skill that fades at once is dear to trade."
    )
    axes = _whole_numbers("Horizon (bars)", result.table("ic")["horizon"]), Axis("Mean rank IC")
    return plot("IC against horizon", reading, series, *axes, ZERO)


def _outcome_unit(result: Result) -> tuple[str, float]:
    """Quantiles hold the label, which is a return unless the models forecast in some other unit."""
    others = set(result.provenance["units"].values()) - {"return", "probability", "score"}
    return (others.pop(), 1) if others else ("bp", 1e4)


def _quantiles(result: Result, n: int) -> pd.DataFrame:
    enough = len(result.provenance["data"]["tickers"]) >= n
    return result.cautious_quantiles(n) if enough else result.table("quantiles")[:0]


def quantile_returns(result: Result, n: int) -> Plot:
    table = _quantiles(result, n)
    series = []
    (unit, scale) = _outcome_unit(result)
    for model, own in table.groupby("model", sort=False):
        lead = own["return"] - own.groupby("time")["return"].transform("mean")
        series += _dotted(model, pens(result)[model], lead.groupby(own["quantile"]).mean() * scale)
    reading = (
        "Before costs, over the study's horizon. Good forecasts rise steadily from left to right."
    )
    axes = (
        _whole_numbers("Quantile of the forecast (1 is lowest)", table["quantile"]),
        Axis(f"Over the mean ({unit})"),
    )
    return plot("Return by quantile", reading, series, *axes, ZERO)


def quantile_spread(result: Result, n: int) -> Plot:
    series: list[Series] = []
    averaged = ""
    (unit, scale) = _outcome_unit(result)
    table = _quantiles(result, n)
    if len(table):
        table = spreads(table, n)
        series, averaged = _smoothed(result, table.assign(spread=table["spread"] * scale), "spread")
    reading = "Before costs, over the study's horizon. It has to pay for trading both sides."
    return plot(
        f"Quantile {n} less quantile 1",
        reading,
        series,
        TIME,
        Axis(f"Spread ({unit}){averaged}"),
        ZERO,
    )


def ic_by_group(result: Result) -> Grid:
    table = result.ic_by_group
    means = table.astype({"ic": float}).pivot_table("ic", "group", "model", sort=False)
    largest = table["group"].value_counts().index[:MOST_GROUPS]
    reading = (
        "The mean IC among each group's own tickers. Skill in picking groups does not show here."
    )
    return Grid(
        "IC by group", reading, "Group", means.loc[sorted(largest)], figures.number(3, sign=True)
    )


def autocorrelation(result: Result) -> Plot:
    series, averaged = _smoothed(result, result.autocorrelation, "autocorrelation")
    reading = (
        "How alike the order of the forecasts is from one date to the next. The lower, the more "
        "there is to trade."
    )
    return plot(
        "Autocorrelation of the forecasts",
        reading,
        series,
        TIME,
        Axis(f"Rank correlation{averaged}"),
    )


def factor_betas(result: Result) -> Grid:
    table = result.factors.astype({"beta": float}).pivot_table(
        "beta", "factor", "model", sort=False
    )
    reading = "What each model's net return moved by, for each unit of a factor's return."
    return Grid("Factor betas", reading, "Factor", table, figures.number(2, sign=True))


def factor_pnl(result: Result, model: str) -> Plot:
    table = result.factor_pnl
    series = []
    for place, (factor, own) in enumerate(
        table[table["model"] == model].groupby("factor", sort=False)
    ):
        pen = Pen(COLOURS[place % len(COLOURS)], DASHES[place // len(COLOURS) % len(DASHES)], 1.1)
        if factor != CASH or own["pnl"].any():
            money = own.set_index("time")["pnl"].cumsum()
            series.append(line(factor, Pen(INK, width=2) if factor == ALPHA else pen, money))
    reading = (
        "The lines sum to the net PnL. Alpha is what the factors leave unexplained, after costs."
    )
    return plot(
        f"PnL of {model} by factor", reading, series, TIME, Axis("Cumulative PnL", decimals=2), ZERO
    )
