"""Whether the forecasts beat their rivals, and what the models learnt."""

from collections.abc import Iterator, Mapping
from math import isnan

import numpy as np
import pandas as pd

from quantbag.report import figures, model_plots
from quantbag.report.figures import FINE, GAIN, SHARE, T_VALUE, WHOLE, p_value, shortened, yes_no
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section, Text, each_model
from quantbag.report.tables import MODEL, Column, Table, in_units, table_of
from quantbag.study import Result, views
from quantbag.study.profiles import CLEAR_T
from quantbag.words import counted

_ERROR_CURVES = ("mse_vs_estimators", "train_mse", "error_vs_estimators", "train_error")


def answer(page: Page, model: str) -> str:
    name = shortened(model)
    r2 = page.figure(model, "r2_oos")
    if not isnan(page.figure(model, "r2_har")):
        sentences = [_against_volatility_rivals(page, model)]
    elif isnan(r2):
        sentences = [f"{name} gives scores, which have no error to set against a rival's."]
    else:
        outcome = "beats" if r2 > 0 else "does not beat"
        p = page.figure(model, "clark_west_p")
        signal = "some" if page.is_skilled(model, "clark_west_p") else "no significant"
        sentences = [f"{name} {outcome} the training mean, with an out-of-sample R² of {FINE(r2)}."]
        if not isnan(p):
            sentences.append(f"Its forecasts hold {signal} signal (Clark-West p {p_value(p)}).")
    hit_rate = page.figure(model, "direction_hit_rate")
    if not isnan(page.figure(model, "direction_hit_rate_p")):
        by_chance = page.figure(model, "direction_hit_rate_by_chance")
        sentences.append(
            f"It calls the direction right {SHARE(hit_rate)} of the time, against "
            f"{SHARE(by_chance)} by chance (p "
            f"{p_value(page.figure(model, 'direction_hit_rate_p'))})."
        )
    importances = page.once(_permutation_importances)
    if model in importances and importances[model].max() > 0:
        sentences.append(
            f"Shuffling {shortened(importances[model].idxmax())} raises its error most "
            f"({FINE(importances[model].max())})."
        )
    summary = page.result.summary
    rival, column = ("HAR", "r2_har") if "r2_har" in summary else ("the mean", "r2_oos")
    form = GAIN if rival == "HAR" else FINE
    scores = summary[column].dropna()
    if len(scores.drop(model, errors="ignore")):
        sentences.append(
            f"Models ahead of {rival}: {(scores > 0).sum()} of {len(scores)}; the most accurate "
            f"is {shortened(scores.idxmax())} (R² {form(scores.max())})."
        )
    return " ".join(sentences)


def _permutation_importances(result: Result) -> pd.DataFrame:
    return views.importances(result, "permutation")


def _against_volatility_rivals(page: Page, model: str) -> str:
    scores = page.result.rows_of("volatility", model).iloc[0]
    if scores["har_t"] <= -CLEAR_T:
        outcome = "loses to HAR"
    elif scores["har_t"] >= CLEAR_T:
        outcome = "beats HAR"
    else:
        outcome = "cannot be told from HAR"
    return (
        f"{shortened(model)} {outcome}, the usual forecast of volatility (R² against it "
        f"{GAIN(scores['r2_har'])}, t {T_VALUE(scores['har_t'])}). Against EWMA its R² is "
        f"{GAIN(scores['r2_ewma'])}."
    )


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Figure(_volatility(result), "wide", "volatility")
    for name in _ERROR_CURVES:
        if not page.plots[name].level:
            yield Figure(page.plots[name], "tall", "curves")
    yield Figure(page.plots["cumulative_error"])
    yield Figure(model_plots.importances(result, "permutation"), saved="importances")
    yield Figure(model_plots.explanations(result, page.explanations), saved="explanations")
    correlation, variance = model_plots.member_spread(result)
    tests: list[Part] = [
        Figure(_tests(result), "wide", "predictions"),
        Figure(_curve_ends(result), "wide"),
        Figure(model_plots.folds(result), saved="folds"),
        Text(_why_no_curves(page)),
    ]
    yield Fold("The tests of accuracy, and the folds", tests)
    importances = [
        Figure(model_plots.importances(result, method), saved="importances")
        for method in model_plots.METHODS
        if method != "permutation"
    ]
    inside: list[Part] = [each_model(page, "Inside", _inside), *importances]
    inside += [Figure(correlation), Figure(variance)]
    if page.explanations.empty and len(result.importances):
        inside.append(Text("`result.explain(model, ticker)` says what made a forecast."))
    yield Fold("Inside the models", inside)


def _why_no_curves(page: Page) -> str:
    if not page.plots["mse_vs_estimators"].level:
        return ""
    if not page.plots["mse_vs_estimators"].empty:
        cause = "No model is an ensemble"
    elif page.result.fits.computed or page.result.fits.reused:
        cause = "This study has no folds"
    else:
        cause = "Nothing is fitted in this study"
    return f"{cause}, so there are no curves of error against estimators."


def _inside(page: Page, model: str) -> Iterator[Part]:
    result = page.result
    yield Text(_blend_members(result, model))
    by_fold = model_plots.fold_curves(result, model)
    if not by_fold.level:
        yield Figure(by_fold)
    yield Figure(model_plots.disagreement(result, model), "wide low" if by_fold.level else "")
    yield Figure(model_plots.confusion(result, model))
    for parameter in result.rows_of("tuning", model)["parameter"].unique():
        yield Figure(model_plots.tuning(result, model, parameter), saved="tuning")
    yield Figure(model_plots.importance_drift(result, model))
    yield Figure(model_plots.tree(result, model), "wide")


def _blend_members(result: Result, model: str) -> str:
    kinds = {entry["name"]: entry["kind"] for entry in result.provenance["study"]["models"]}
    kind = kinds.get(model)
    if not isinstance(kind, Mapping) or "blend" not in kind:
        return ""
    members = []
    for member, share in zip(kind["blend"], kind["shares"], strict=True):
        name = member if isinstance(member, str) else ": ".join(member)
        members.append(f"{figures.ROUND_SHARE(share)} of {shortened(name, 80)}")
    return f"A blend of other models' books: {', '.join(members)}. Its forecasts are its weights."


def _volatility(result: Result) -> Table:
    table = result.table("volatility")
    table = table.assign(beats=(table["r2_har"] > 0).where(table["model"].isin(result.models)))
    columns = [
        MODEL,
        Column("beats", "Ahead of HAR", yes_no),
        Column("r2_har", "R² against HAR", GAIN),
        Column("har_t", "t against HAR", T_VALUE),
        Column("r2_ewma", "Against EWMA", GAIN),
        Column("r2_oos", "Against the mean", GAIN),
        Column("qlike", "QLIKE", figures.number(3)),
    ]
    reading = (
        "Volatility lasts, so the mean is easy to beat. The real rivals are a moving average "
        "(EWMA) and a regression on the last day, week and month (HAR). A lower QLIKE is better."
    )
    return table_of("Against the usual forecasts of volatility", reading, table, columns)


def _tests(result: Result) -> Table:
    table, unit = in_units(result, result.evidence.forecasts.reset_index(), "^bias$")
    has_errors = table["r2_oos"].notna()
    # The mean is no rival for volatility, and one model alone is always in the confidence set.
    if result.table("volatility").empty:
        table["beats"] = (table["r2_oos"] > 0).where(has_errors)
    if has_errors.sum() < 2:
        table["in_mcs"] = np.nan
    columns = [
        MODEL,
        Column("r2_oos", "R² against the mean", FINE),
        Column("beats", "Beats the mean", yes_no),
        Column("r2_zero", "R² against no view", FINE),
        Column("clark_west_p", "Clark-West p", p_value),
        Column("bias", f"Bias ({unit})", figures.general),
        Column("share_up", "Rises called", SHARE),
        Column("hit_rate", "Right direction", SHARE),
        Column("hit_rate_by_chance", "By chance", SHARE),
        Column("hit_rate_p", "Direction p", p_value),
        Column("in_mcs", "Among the most accurate", yes_no),
    ]
    reading = "Before costs, and with no allowance for other trials."
    if has_errors.any():
        reading += (
            " Only a positive R² beats the training mean. A small Clark-West p says less: that the "
            "forecasts hold some signal, which their noise may outweigh. Bias is the mean forecast "
            "less the mean outcome."
        )
    return table_of("Tests of the forecasts", reading, table, columns)


def _curve_ends(result: Result) -> Table:
    error = figures.squared_error(result)
    score = "R²" if error == "MSE" else "accuracy"
    n_folds = len(result.folds)
    columns = [
        MODEL,
        Column("n_estimators", "Estimators", WHOLE),
        Column("test", f"Test {error} ÷ mean's", figures.number(4), interval=n_folds > 1),
        Column("train", f"Train {error} ÷ mean's", figures.number(4)),
        Column("folds_won", "Folds under 1", WHOLE),
        Column("test_mse", f"Test {error}", figures.general),
        Column("oob_score", f"Out-of-bag {score}", figures.percent(2)),
    ]
    reading = f"At the largest ensemble, over {counted(n_folds, 'fold')}"
    reading += ", with the best and worst fold beneath." if n_folds > 1 else "."
    if "oob_score" in result.curves:
        reading += (
            f" Out-of-bag {score} is only a diagnostic. It is unavailable without bagging, or "
            "where the blocks are too short to leave out a row with all its overlapping labels."
        )
    return table_of("Where the curves end", reading, views.curve_ends(result), columns)


SECTION = Section("models", "Forecasts", 20, answer, parts)
