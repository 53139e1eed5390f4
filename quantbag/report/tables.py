"""The page's tables, as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from quantbag.evidence.verdict import counted
from quantbag.live.forward import Forward
from quantbag.report import figures
from quantbag.report.figures import GAIN, MISSING, RATIO, SHARE, WHOLE, forecast_unit, p_value, percent, squared_error
from quantbag.study import BENCHMARK, Result, views

MOST_ROWS, MOST_DRAWDOWNS = 1000, 5
FINE = percent(2, sign=True)


class Column(NamedTuple):
    key: str
    heading: str
    form: Any = None
    """Turns a number into text; a column without one holds words."""
    interval: bool = False
    """Show ``key_low`` to ``key_high`` under the figure."""
    always: bool = False
    """Show it even if it is all NaN."""


@dataclass(frozen=True)
class Table:
    title: str
    reading: str
    columns: list[Column]
    rows: list[list[tuple[str, str]]]
    """Each cell's text, and the smaller text under it."""

    @property
    def empty(self) -> bool:
        return not self.rows or len(self.columns) < 2


MODEL, TICKER = Column("model", "Model"), Column("ticker", "Ticker")


def _table(title: str, reading: str, table: pd.DataFrame, columns: Sequence[Column]) -> Table:
    """A column that the study has no figures for is left out."""
    if len(table) > MOST_ROWS:
        reading += f" These are the first {MOST_ROWS:,} of {len(table):,} rows."
    table = table.head(MOST_ROWS).reset_index()
    shown = [c for c in columns if c.key in table and (c.always or table[c.key].notna().any())]
    return Table(title, reading, shown, [list(row) for row in zip(*(_cells(table, c) for c in shown), strict=True)])


def _cells(table: pd.DataFrame, column: Column) -> list[tuple[str, str]]:
    key, form, interval = column.key, column.form, column.interval
    if form is None:
        return [(MISSING if pd.isna(word) else word, "") for word in table[key].astype(str)]
    values = table[key].astype(float).tolist()
    if not interval:
        return [(form(value), "") for value in values]
    bounds = zip(values, table[f"{key}_low"].astype(float), table[f"{key}_high"].astype(float), strict=True)
    return [(form(value), "" if pd.isna(low) else f"{form(low)} to\xa0{form(high)}") for value, low, high in bounds]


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
    reading = (
        "Net of costs, with 95% intervals beneath. Alpha is the return that exposure to the market does not explain, "
        "not the return above holding, and p allows for every trial. R² is against the training mean."
    )
    return _table("The models compared", reading, result.summary, columns)


def curve_ends(result: Result) -> Table:
    what, form, ends = squared_error(result), figures.number(4), views.curve_ends(result)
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
            f" Out-of-bag {score} is only a diagnostic. It is unavailable without bagging, or where the blocks are too "
            "short to leave out a row with all its overlapping labels."
        )
    return _table("Where the curves end", reading, ends, columns)


def risk(result: Result) -> Table:
    columns = [
        MODEL,
        Column("volatility", "Volatility a year", SHARE),
        Column("sortino", "Sortino", RATIO),
        Column("calmar", "Calmar", RATIO),
        Column("var", "Value at risk", percent(2)),
        Column("expected_shortfall", "Expected shortfall", percent(2)),
        Column("hit_rate", "Winning bars", SHARE),
        Column("benchmark_beta", "Beta to buy-and-hold", RATIO),
        Column("information_ratio", "Information ratio", RATIO),
    ]
    reading = "One bar in twenty does worse than the value at risk; the expected shortfall is the mean of those bars."
    return _table("Risk", reading, result.summary, columns)


def trading(result: Result) -> Table:
    columns = [
        MODEL,
        Column("gross_return", "Return before costs", GAIN),
        Column("total_return", "After costs", GAIN),
        Column("total_cost", "Costs paid", WHOLE),
        Column("fills", "Fills", WHOLE),
        Column("turnover", "Turnover a year", figures.number(1, "×")),
        Column("gross_exposure", "Mean exposure", percent(0)),
        Column("break_even_bps", "Break-even cost, bp", figures.number(1)),
    ]
    reading = "At the break-even cost a trade, the same weights earn just what cash would."
    return _table("Trading", reading, result.summary.join(views.trading(result)), columns)


def drawdowns(result: Result, model: str) -> Table:
    columns = [
        Column("peak", "Peak"),
        Column("trough", "Trough"),
        Column("recovery", "Recovered"),
        Column("depth", "Depth", SHARE),
        Column("bars", "Bars", WHOLE),
    ]
    deepest = result.performance[model].drawdowns.nsmallest(MOST_DRAWDOWNS, "depth")
    deepest["recovery"] = deepest["recovery"].astype(str).where(deepest["recovery"].notna(), "not yet")
    return _table("Deepest drawdowns", "From a peak until equity is back at it.", deepest, columns)


def signals(result: Result, forward: Forward | None) -> Table:
    table, unit = _in_units(result, forward.latest if forward else views.latest_signals(result))
    table = table.rename(columns={"members_low": "forecast_low", "members_high": "forecast_high"})
    table = table.sort_values("model", key=lambda names: names != result.evidence.best, kind="stable")
    columns = [
        MODEL,
        TICKER,
        Column("weight", "Target weight", _weight, always=True),
        Column("forecast", f"Forecast ({unit})", RATIO, interval=not forward),
        Column("time", "Decided"),
    ]
    reading = "The share of equity wanted at the next fill, negative for a short. " + (
        "These are the signals as published."
        if forward
        else "Under a forecast is the range of 95% of its members: their disagreement, not an interval for the return."
    )
    return _table("Latest signals", reading, table, columns)


def _in_units(result: Result, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The forecasts as they are shown, and the name of their unit: the first model's, then any that differ."""
    units = {model: forecast_unit(result, model) for model in result.models}
    scale = table["model"].map({model: scale for model, (_, scale) in units.items()}).astype(float)
    (usual, _), *_ = units.values()
    others = "".join(f"; {figures.shortened(model, 16)}: {unit}" for model, (unit, _) in units.items() if unit != usual)
    return table.assign(**table.filter(regex="forecast|members").mul(scale, axis=0)), usual + others


def _weight(weight: float) -> str:
    return "hold" if pd.isna(weight) else FINE(weight)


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
        "The verdict's test: net return less beta times that of an always-long account with the same tickers, sizing "
        "and costs. The verdict gives the p that an edge needs. A true alpha of the detectable size is found four "
        "times in five."
    )
    return _table("Is the alpha luck?", reading, result.evidence.returns, columns)


def challenges(result: Result) -> Table:
    columns = [
        MODEL,
        Column("challenge", "Challenge"),
        Column("passed", "Passed", figures.yes_no),
        Column("alpha", "Alpha under it", GAIN),
        Column("total_return", "Total return under it", GAIN),
        Column("worth", "Return that rests on it", GAIN),
        Column("doubt", "In doubt"),
    ]
    reading = "Doubts about the inputs. A model that fails one is no edge, whatever its returns."
    return _table("Challenges", reading, result.challenges, columns)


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
        "The confidence that the true ratio is above zero (probabilistic), and above the luckiest trial's (deflated). "
        "Holding a rising market can pass both, so the verdict uses neither."
    )
    return _table("Is the Sharpe ratio luck?", reading, result.summary.drop(BENCHMARK), columns)


def forecast_tests(result: Result) -> Table:
    columns = [
        MODEL,
        Column("r2_oos", "R² against the mean", FINE),
        Column("r2_zero", "R² against no view", FINE),
        Column("clark_west_p", "Clark-West p", p_value),
        Column("bias", "Bias", figures.general),
        Column("share_up", "Rises called", SHARE),
        Column("hit_rate", "Right direction", SHARE),
        Column("hit_rate_by_chance", "By chance", SHARE),
        Column("hit_rate_p", "Direction p", p_value),
        Column("rank_ic", "Rank IC", figures.number(3)),
        Column("rank_ic_p", "Rank IC p", p_value),
        Column("in_mcs", "In the confidence set", figures.yes_no),
    ]
    reading = (
        "Before costs, and with no allowance for other trials. A small Clark-West p says that the forecasts hold "
        "something that the training mean does not, though they may still be less accurate. Bias is the mean forecast "
        "less the mean outcome. Models in the confidence set cannot be told from the most accurate."
    )
    return _table("Are the forecasts any good?", reading, result.evidence.forecasts, columns)


def pairs(result: Result) -> Table:
    columns = [MODEL, Column("rival", "Against"), Column("dm_t", "t", RATIO), Column("dm_p", "p", p_value)]
    reading = "Diebold-Mariano tests of squared error. A negative t favours the first model."
    return _table("Model against model", reading, result.evidence.pairs, columns)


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
    table = result.stress.variants if result.stress else pd.DataFrame(columns=["test", "variant"])
    table = table.assign(variant=table["variant"].mask(table["test"] == "costs", "costs " + table["variant"]))
    reading = "None of them counts as a trial."
    if result.stress and len(paths := result.stress.paths):
        table = pd.concat([table, paths.assign(variant="path " + paths["path"].astype(str))], ignore_index=True)
        reading += " A path trades forecasts from fits on other parts of the history, later ones included."
    return _table("Every rerun", reading, table, columns)


def standing(forward: Forward) -> Table:
    table = forward.standing.rename(columns={"low": "median_low", "high": "median_high"})
    columns = [MODEL, Column("forward", "Earned", FINE), Column("median", "Expected", FINE, interval=True)]
    reading = "Net return of the published signals, and the backtest's median and 95% range over as many bars."
    return _table("Since the record began", reading, table, columns)


def revisions(result: Result, forward: Forward) -> Table:
    table, unit = _in_units(result, forward.revisions[::-1])
    columns = [
        MODEL,
        TICKER,
        Column("time", "Decided"),
        Column("forecast", f"Forecast ({unit})", RATIO),
        Column("revised_forecast", "Would now be", RATIO),
        Column("weight", "Weight", _weight),
        Column("revised_weight", "Would now be", _weight),
    ]
    reading = "Signals that today's prices would have changed, newest first. The record keeps them as published."
    return _table("Revisions", reading, table, columns)
