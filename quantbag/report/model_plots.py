"""The charts of the forecasts and the models that make them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.report import figures
from quantbag.report.figures import forecast_unit, squared_error
from quantbag.report.palette import GREY, INK, pens
from quantbag.report.shapes import (
    TIME,
    Axis,
    Grid,
    Node,
    Plot,
    Series,
    Tree,
    across,
    along,
    band,
    line,
    plot,
)
from quantbag.settings import unknown
from quantbag.study import Result, views
from quantbag.workspace.tables import json_rows

SIZES = Axis("Estimators (log scale)", "count", log=True)
FEW_MODELS = 4
MOST_FEATURES = 40
MOST_FOLDS = 30
RECENT_BARS = 120
MOST_EXPLAINED = 10
METHODS = {
    "permutation": (
        "The rise in error on unseen rows when a feature is shuffled. Near or below zero, it is "
        "no help."
    ),
    "cluster": (
        "The same, when the features that are correlated with it are shuffled too, and so cannot "
        "stand in."
    ),
    "impurity": (
        "Each feature's share of the training error that the trees' splits removed. Noise earns "
        "a share too."
    ),
    "splits": "Each feature's share of the trees' splits.",
}
ERROR_READINGS = {
    "test": "On rows that the fit never saw. Only a line below the dashed one beats a constant.",
    "train": "On the rows of the fit. A gain here that the test rows lack is overfitting.",
}


def error_by_size(result: Result, rows: views.Rows = "test", loss: views.Loss = "mse") -> Plot:
    """Plot each model's error against the number of its estimators."""
    if rows not in ERROR_READINGS:
        raise StudyError(unknown("rows", rows, ERROR_READINGS))
    curves = {model: views.error_curve(result, model, rows, loss) for model in result.models}
    curves = {model: curve for model, curve in curves.items() if curve["pooled"].notna().any()}
    far = []
    if loss == "mse":
        what = squared_error(result)
        level = ("training mean", 1.0)
        axis = Axis(f"{what} ÷ the training mean's")
        far = _far_off({model: views.error_curve(result, model)["pooled"] - 1 for model in curves})
    else:
        what = "error rate"
        axis = Axis("Wrong directions", "percent")
        baseline = views.baseline_error(result) if rows == "test" else np.nan
        level = ("the commoner direction", baseline)

    has_bands = len(curves) <= FEW_MODELS
    pen = pens(result)
    series: list[Series] = []
    aside: list[Series] = []
    for model, curve in curves.items():
        beside = {}
        if loss == "mse":
            raw = views.raw_errors(result, model, rows)
            beside = {what: raw["mse"], f"mean's {what}": raw["baseline_mse"]}
        pooled = curve["pooled"]
        lines = aside if model in far else series
        lines.append(line(model, replace(pen[model], width=2), pooled, beside))
        if has_bands:
            spread = curve["standard_error"]
            series.append(band("", pen[model], pooled - spread, pooled + spread))

    reading = ERROR_READINGS[rows]
    if has_bands and len(result.folds) > 1:
        reading += " A band is the spread over folds: one standard error each way."
    if far:
        ends = {model: figures.general(curves[model]["pooled"].iloc[-1]) for model in far}
        named = ", ".join(f"{figures.shortened(model)} {end}" for model, end in ends.items())
        axis = replace(axis, label=f"{axis.label} ({len(far)} off the scale)")
        reading += f" Off the scale: {named}."
    title = f"{rows.capitalize()} {what} against estimators"
    drawn = plot(title, reading, series, SIZES, axis, level)
    return replace(drawn, aside=[across(far_line, drawn.x) for far_line in aside])


def _far_off(excess: dict[str, pd.Series]) -> list[str]:
    """Among many models, list those whose error ends so high that it would flatten the rest."""
    gaps = {model: values.iloc[-1] for model, values in excess.items() if len(values)}
    if len(gaps) <= FEW_MODELS:
        return []
    limit = max(0.05, 8 * np.median(np.abs(list(gaps.values()))))
    return [model for model, gap in gaps.items() if gap > limit]


def fold_curves(result: Result, model: str) -> Plot:
    curve = views.error_curve(result, model)
    what = squared_error(result)
    series = []
    for place, fold in enumerate(curve.columns[:-2][:MOST_FOLDS]):
        of_fold = line("" if place else "one fold", replace(GREY, width=1), curve[fold])
        series.append(replace(of_fold, name=f"fold {fold}"))
    series.append(line(model, replace(pens(result)[model], width=2), curve["pooled"]))
    reading = "A real gain shows in most folds, and not in one alone."
    axis = Axis(f"{what} ÷ the training mean's")
    return plot(f"Test {what} in each fold", reading, series, SIZES, axis, ("training mean", 1))


def folds(result: Result) -> Plot:
    table = result.folds
    series = []
    points = []
    for part, pen in (("train", GREY), ("test", replace(GREY, colour=INK))):
        starts = pd.DatetimeIndex(table[f"{part}_start"])
        ends = pd.DatetimeIndex(table[f"{part}_end"])
        # Each fold is a stroke from its start to its end, and then a gap.
        x = np.column_stack([along(starts), along(ends), along(ends)]).ravel()
        y = np.outer(table["fold"].to_numpy(float), [1, 1, np.nan]).ravel()
        width = min(14, 90 / max(len(table), 1))
        series.append(Series(f"{part} rows", replace(pen, width=width), x, y))
        middles = (along(starts) + along(ends)) / 2
        for fold, middle, start, end in zip(table["fold"], middles, starts, ends, strict=True):
            span = f"from {figures.bar(start)} to {figures.bar(end)}"
            points.append((middle, fold, f"Fold {fold}: {part} rows {span}"))
    numbers = table["fold"].tolist()
    ticks = {float(fold): str(fold) for fold in numbers[:: len(numbers) // 10 + 1]}
    axis = Axis(
        "Fold", limits=(max(numbers, default=1) + 0.6, min(numbers, default=1) - 0.6), ticks=ticks
    )
    reading = "Each fold is tested on later bars, and trained only on labels known before them."
    return replace(plot("The folds", reading, series, TIME, axis), points=points)


def error_saved(result: Result) -> Plot:
    table = views.error_saved(result)
    pen = pens(result)
    far = _far_off(dict(-table.tail(1)))
    reading = (
        "A line rises while the model forecasts better than the training mean, and ends at its "
        "out-of-sample R²."
    )
    label = "Share of the mean's total squared error"
    if far:
        label = f"{label} ({len(far)} off the scale)"
        reading = f"{reading} Off the scale: {', '.join(far)}."
    series = [line(model, pen[model], table[model]) for model in table if model not in far]
    drawn = plot(
        "Cumulative squared error saved",
        reading,
        series,
        TIME,
        Axis(label, "percent"),
        ("training mean", 0),
    )
    return replace(drawn, aside=[line(model, pen[model], table[model]) for model in far])


def member_spread(result: Result) -> tuple[Plot, Plot]:
    """Plot the members' correlation, and the variance of their average."""
    pen = pens(result)
    spreads = {model: views.member_spread(result, model) for model in result.models}

    def plot_of(figure: str, title: str, label: str, reading: str) -> Plot:
        series = [
            line(model, replace(pen[model], width=2), table[figure])
            for model, table in spreads.items()
        ]
        return plot(title, reading, series, SIZES, Axis(label))

    alike = "The less alike the members' forecasts, the more is gained by averaging them."
    level = "It falls towards the members' correlation. Once it is level, more members do not help."
    return (
        plot_of(
            "correlation", "Correlation between members", "Mean correlation of two members", alike
        ),
        plot_of(
            "variance",
            "Variance left after averaging",
            "Variance of the average ÷ one member's",
            level,
        ),
    )


def disagreement(result: Result, model: str, ticker: str | None = None) -> Plot:
    unit, scale = forecast_unit(result, model)
    pen = pens(result)[model]
    recent = views.forecasts_of(result, model, ticker).tail(RECENT_BARS)
    table = recent[["forecast", "members_low", "members_high"]] * scale
    ticker = next(iter(recent["ticker"]), ticker)
    series = [
        line(model, pen, table["forecast"]),
        band("95% of its members", pen, table["members_low"], table["members_high"]),
    ]
    reading = (
        "A band is the members' disagreement, from 2.5% to 97.5% of them. It is not an interval "
        "for the return."
    )
    if table["members_low"].isna().all():
        reading = "What the model made of each bar, as known at its close."
    level = ("", 50 if unit == "% chance" else 0)
    title = f"Recent forecasts for {figures.shortened(str(ticker), 24)}"
    return plot(title, reading, series, TIME, Axis(f"Forecast ({unit})"), level)


def partial_dependence(result: Result, model: str, feature: str, ticker: str | None = None) -> Plot:
    unit, scale = forecast_unit(result, model)
    curve = result.partial_dependence(model, feature, ticker)
    reading = (
        "The newest fit's mean forecast over its training rows, with this one feature set to "
        "each of its quantiles."
    )
    series = [line(model, replace(pens(result)[model], width=2), curve * scale)]
    name = figures.shortened(feature, 40)
    return plot(
        f"Forecast against {name}", reading, series, Axis(name), Axis(f"Mean forecast ({unit})")
    )


def importances(result: Result, method: str) -> Grid:
    if method not in METHODS:
        raise StudyError(unknown("method", method, METHODS))
    form = figures.percent(2, sign=True) if method in ("permutation", "cluster") else figures.SHARE
    reading = METHODS[method]
    clusters = views.clusters(result) if method == "cluster" else []
    if clusters:
        together = "; ".join(", ".join(names) for names in clusters)
        reading += f" Together: {figures.shortened(together, 240)}."
    return _features(f"Importance by {method}", reading, views.importances(result, method), form)


def importance_drift(result: Result, model: str) -> Grid:
    reading = (
        "Shares of the impurity removed, by the date of the refit. Refits share most of their "
        "rows, so it moves slowly."
    )
    table = _dated(views.importance_drift(result, model))
    return _features(
        "Importance through time", reading, table, figures.percent(0), MOST_FEATURES // 3
    )


def _features(
    title: str, reading: str, table: pd.DataFrame, form: figures.Format, most: int = MOST_FEATURES
) -> Grid:
    if len(table) > most:
        reading += f" These are the first {most} of {len(table):,} features."
    return Grid(title, reading, "Feature", table.head(most), form)


def tuning(result: Result, model: str, parameter: str) -> Grid:
    reading = (
        "The share of fits that chose each value, by the date of the refit. A restless choice is "
        "mostly noise."
    )
    if parameter == "shrinkage":
        reading = (
            "How hard each fit pulled its leaves towards the mean, chosen on earlier errors: the "
            "share of fits, by the date of the refit. The larger the value, the less of what the "
            "trees found had held up."
        )
    table = _dated(views.tuning_shares(result, model, parameter))
    return Grid(
        f"Choice of {parameter}", reading, "Value", table.where(table > 0), figures.percent(0)
    )


def _dated(table: pd.DataFrame) -> pd.DataFrame:
    """Head the columns with as little of their times as tells them apart."""
    times = pd.DatetimeIndex(table.columns)
    forms = (times.strftime(form) for form in ("%Y-%m", "%Y-%m-%d", "%m-%d %H:%M"))
    return table.set_axis(
        next((names for names in forms if names.is_unique), times.astype(str)), axis=1
    )


def explanations(result: Result, table: pd.DataFrame) -> Grid:
    """Lay out the ``table`` of ``views.explanations``."""
    if table.empty:
        return Grid("", "", "", pd.DataFrame(), figures.RATIO)
    model = table["model"].iloc[0]
    time = figures.bar(table["time"].iloc[0])
    unit, scale = forecast_unit(result, model)
    shares = views.contributions(table, MOST_EXPLAINED)
    reading = (
        f"What each feature added to the usual forecast on {time}, in {unit}. It shows what the "
        "model leaned on, not what moves prices."
    )
    if shares.shape[1] > 3:
        reading += " These are its highest and lowest forecasts."
    title = f"Behind the latest forecast of {figures.shortened(model, 32)}"
    return Grid(
        title, reading, "Feature", shares * scale, figures.number(2 if scale > 1 else 4, sign=True)
    )


def confusion(result: Result, model: str) -> Grid:
    reading = (
        "Out-of-sample forecasts by the direction called and seen. Top left and bottom right are "
        "hits."
    )
    return Grid(
        "Confusion matrix", reading, "Forecasts", views.confusion(result, model), figures.WHOLE
    )


def tree(result: Result, model: str) -> Tree:
    unit, scale = forecast_unit(result, model)
    nodes = json_rows(result.rows_of("trees", model))
    group = nodes[0]["group"] if nodes else ""
    value = figures.number(
        2 if scale == 1 else 1, unit if unit[0] == "%" else f" {unit}", scale=scale
    )
    drawn: dict[int, Node] = {}
    rules: dict[int, list[str]] = {}
    for node in nodes:
        rule = "all rows" if node["parent"] is None else rules[node["parent"]].pop(0)
        drawn[node["id"]] = Node(rule, f"{value(node['value'])} · {figures.SHARE(node['share'])}")
        if node["parent"] is not None:
            drawn[node["parent"]].children.append(drawn[node["id"]])
        if node["feature"] is not None:
            feature = figures.shortened(node["feature"], 24)
            cut = node["threshold"]
            sides = ["is known", "is missing"]
            if cut is not None:
                sides = [f"≤ {figures.general(cut)}", f"> {figures.general(cut)}"]
            rules[node["id"]] = [f"{feature} {side}" for side in sides]
    reading = (
        f"The first tree of the newest fit on {figures.shortened(group, 24)}. A node shows its "
        "rule, its output and its share of the training rows. A boosted tree's output may be "
        "only a correction."
    )
    return Tree("The top of one tree", reading, drawn.get(0))
