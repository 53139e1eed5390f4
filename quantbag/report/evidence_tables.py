"""The tables of the verdict and of the tests behind it."""

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import GAIN, RATIO, SHARE, WHOLE, p_value, percent, squared_error
from quantbag.report.palette import is_crowded
from quantbag.report.tables import FINE, MODEL, Column, Table, in_units, table_of
from quantbag.study import BENCHMARK, Result, views
from quantbag.words import counted


def comparison(result: Result) -> Table:
    columns = [
        MODEL,
        Column("alpha", "Alpha a year", GAIN, interval=True),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("sharpe", "Sharpe", RATIO, interval=True),
        Column("cagr", "CAGR", GAIN, interval=True),
        Column("always_long_cagr", "CAGR, always long", GAIN),
        Column("total_return", "Total return", GAIN),
        Column("max_drawdown", "Max drawdown", SHARE, interval=True),
        Column("r2_oos", "R² out of sample", FINE),
    ]
    table = result.summary
    reading = (
        (
            "Net, with 95% intervals. Alpha is the return that market exposure does not explain, "
            "not the return above holding: a model can have alpha and lose money. "
        )
        + "Best has the strongest evidence of alpha, not the highest return. "
        * (len(result.models) > 1)
        + "p is the chance of such an alpha by luck, in any trial."
        + " R² is against the training mean, the past average."
        * bool(table["r2_oos"].notna().any())
    )
    return table_of("The models compared", reading, table, columns)


def alphas(result: Result) -> Table:
    columns = [
        MODEL,
        Column("alpha", "Alpha a year", GAIN, interval=True),
        Column("beta", "Beta", RATIO),
        Column("alpha_t", "t", RATIO),
        Column("alpha_p", "p, alone", p_value),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("detectable_alpha", "Detectable alpha", SHARE),
        Column("edge", "Edge", figures.yes_no),
    ]
    reading = (
        "The verdict's test: net return less beta times that of an always-long account with the "
        "same tickers, sizing and costs. The verdict gives the p that an edge needs. A true "
        "alpha of the detectable size is found four times in five."
    )
    return table_of("Is the alpha luck?", reading, result.evidence.returns, columns)


def challenges(result: Result) -> Table:
    columns = [
        MODEL,
        Column("challenge", "Challenge"),
        Column("passed", "Passed", figures.yes_no),
        Column("alpha", "Alpha without it", GAIN),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("total_return", "Total return without it", GAIN),
        Column("worth", "Return that rests on it", GAIN),
        Column("doubt", "In doubt", prose=True),
    ]
    reading = (
        "Each is a doubt about the inputs, and the figures are of the same weights without what "
        "is in doubt. A model that fails one has no edge. Passing is no praise: a model with no "
        "edge to lose passes a rerun."
    )
    return table_of("Challenges", reading, result.challenges, columns)


def sharpes(result: Result) -> Table:
    columns = [
        MODEL,
        Column("mean", "Mean return a year", GAIN, interval=True),
        Column("sharpe", "Sharpe", RATIO, interval=True),
        Column("psr", "Probabilistic Sharpe", SHARE),
        Column("dsr", "Deflated Sharpe", SHARE),
        Column("min_track_years", "Track record needed, years", figures.number(1)),
    ]
    reading = (
        "The confidence that the true ratio is above zero (probabilistic), and above the "
        "luckiest trial's (deflated). Holding a rising market can pass both, so the verdict uses "
        "neither."
    )
    return table_of("Is the Sharpe ratio luck?", reading, result.summary.drop(BENCHMARK), columns)


def reruns(result: Result) -> Table:
    columns = [
        MODEL,
        Column("variant", "Rerun"),
        Column("total_return", "Total return", GAIN),
        Column("sharpe", "Sharpe", RATIO),
        Column("max_drawdown", "Max drawdown", SHARE),
        Column("alpha", "Alpha a year", GAIN),
        Column("alpha_t", "t", RATIO),
    ]
    table = views.reruns(result)
    reading = "None of them counts as a trial."
    if (table["test"] == "paths").any():
        reading += (
            " A path trades forecasts from fits on other parts of the history, later ones included."
        )
    return table_of("Every rerun", reading, table, columns)


def curve_ends(result: Result) -> Table:
    what = squared_error(result)
    form = figures.number(4)
    ends = views.curve_ends(result)
    score = "R²" if what == "MSE" else "accuracy"
    columns = [
        MODEL,
        Column("n_estimators", "Estimators", WHOLE),
        Column("test", f"Test {what} ÷ mean's", form, interval=len(result.folds) > 1),
        Column("train", f"Train {what} ÷ mean's", form),
        Column("folds_won", "Folds under 1", WHOLE),
        Column("test_mse", f"Test {what}", figures.general),
        Column("oob_score", f"Out-of-bag {score}", percent(2)),
    ]
    reading = f"At the largest ensemble, over {counted(len(result.folds), 'fold')}"
    reading += ", with the best and worst fold beneath." if len(result.folds) > 1 else "."
    if "oob_score" in result.curves:
        reading += (
            f" Out-of-bag {score} is only a diagnostic. It is unavailable without bagging, or "
            "where the blocks are too short to leave out a row with all its overlapping labels."
        )
    return table_of("Where the curves end", reading, ends, columns)


def forecast_tests(result: Result) -> Table:
    table, unit = in_units(result, result.evidence.forecasts.reset_index(), "^bias$")
    table["beats"] = (table["r2_oos"] > 0).astype(float).where(table["r2_oos"].notna())
    columns = [
        MODEL,
        Column("r2_oos", "R² against the mean", FINE),
        Column("beats", "Beats the mean", figures.yes_no),
        Column("r2_zero", "R² against no view", FINE),
        Column("clark_west_p", "Clark-West p", p_value),
        Column("bias", f"Bias ({unit})", figures.general),
        Column("share_up", "Rises called", SHARE),
        Column("hit_rate", "Right direction", SHARE),
        Column("hit_rate_by_chance", "By chance", SHARE),
        Column("hit_rate_p", "Direction p", p_value),
        Column("rank_ic", "Rank IC", figures.number(3)),
        Column("rank_ic_p", "Rank IC p", p_value),
        Column("in_mcs", "In the confidence set", figures.yes_no),
    ]
    reading = "Before costs, and with no allowance for other trials." + bool(
        table["r2_oos"].notna().any()
    ) * (
        " Only a positive R² beats the training mean. A small Clark-West p says less: that the "
        "forecasts hold some signal, which their noise may outweigh. Bias is the mean forecast "
        "less the mean outcome. Models in the confidence set cannot be told from the most "
        "accurate."
    )
    return table_of("Are the forecasts any good?", reading, table, columns)


def volatility(result: Result) -> Table:
    columns = [
        MODEL,
        Column("r2_oos", "R² against the mean", FINE),
        Column("r2_ewma", "Against EWMA", FINE),
        Column("r2_har", "Against HAR", FINE),
        Column("har_t", "t against HAR", RATIO),
        Column("qlike", "QLIKE", figures.number(3)),
    ]
    reading = (
        "Volatility lasts, so the mean is easy to beat. The real rivals are a moving average "
        "(EWMA) and a regression on the last day, week and month (HAR). A t above 2 beats HAR; a "
        "lower QLIKE is better."
    )
    return table_of(
        "Against the usual forecasts of volatility", reading, result.table("volatility"), columns
    )


def pairs(result: Result) -> Table:
    """Among many models, only the best one's pairs."""
    columns = [
        MODEL,
        Column("rival", "Against"),
        Column("dm_t", "t", RATIO),
        Column("dm_p", "p", p_value),
    ]
    reading = "Diebold-Mariano tests of squared error. A negative t favours the first model."
    table = result.evidence.pairs
    if is_crowded(result):
        table = table[(table[["model", "rival"]] == result.evidence.best).any(axis=1)]
        reading += " These are the best model's; summary.json has every pair."
    return table_of("Model against model", reading, table, columns)


def ic_decay(result: Result) -> Table:
    columns = [
        MODEL,
        Column("horizon", "Bars ahead", WHOLE),
        Column("ic", "Mean IC", figures.number(3, sign=True)),
        Column("positive", "Dates above 0", percent(0)),
        Column("t", "t", RATIO),
    ]
    reading = (
        "A t within 2 of zero is what chance gives. It allows for overlapping returns, but not "
        "for other trials."
    )
    return table_of(
        "Is the IC luck?",
        reading,
        result.ic_decay() if len(result.table("ic")) else pd.DataFrame(),
        columns,
    )


def factors(result: Result, model: str) -> Table:
    columns = [
        Column("factor", "Factor"),
        Column("beta", "Beta", figures.number(2, sign=True)),
        Column("t", "t", RATIO),
        Column("return", "Return a year", GAIN),
        Column("variance_share", "Share of risk", percent(0)),
    ]
    reading = (
        "The net return, split among the factors. Only the row alpha is more than holding them "
        "would have made."
    )
    return table_of(
        "What the factors explain",
        reading,
        result.factors[result.factors["model"] == model],
        columns,
    )
