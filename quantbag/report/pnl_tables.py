"""The tables of risk, trading, signals and the forward record."""

import pandas as pd

from quantbag.live.forward import Forward
from quantbag.portfolio.measures import ROUNDING
from quantbag.report import figures
from quantbag.report.figures import GAIN, RATIO, SHARE, WHOLE, p_value, percent
from quantbag.report.tables import FINE, MODEL, MOST_ROWS, TICKER, Column, Table, in_units, table_of
from quantbag.study import Result, views

MOST_DRAWDOWNS = 5
FEW_SIGNALS = 40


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
    reading = (
        "One bar in twenty does worse than the value at risk; the expected shortfall is the mean "
        "of those bars."
    )
    return table_of("Risk", reading, result.summary, columns)


def drawdowns(result: Result, model: str) -> Table:
    columns = [
        Column("peak", "Peak"),
        Column("trough", "Trough"),
        Column("recovery", "Recovered"),
        Column("depth", "Depth", SHARE),
        Column("bars", "Bars", WHOLE),
    ]
    deepest = result.performance[model].drawdowns.nsmallest(MOST_DRAWDOWNS, "depth")
    deepest["recovery"] = (
        deepest["recovery"].astype(str).where(deepest["recovery"].notna(), "not yet")
    )
    return table_of(
        "Deepest drawdowns", "From a peak until equity is back at it.", deepest, columns
    )


def trading(result: Result) -> Table:
    columns = [
        MODEL,
        Column("gross_return", "Return before costs", GAIN),
        Column("total_return", "After costs", GAIN),
        Column("total_cost", "Costs paid", WHOLE),
        Column("turnover", "Turnover a year", figures.number(1, "×")),
        Column("gross_exposure", "Mean exposure", percent(0)),
        Column("break_even_bps", "Break-even cost, bp", figures.number(1)),
    ]
    reading = "At the break-even cost a trade, the same weights earn just what cash would."
    return table_of(
        "Turnover and costs", reading, result.summary.join(views.trading(result)), columns
    )


def execution(result: Result) -> Table:
    counts = {
        "cut": "Cut by volume",
        "locked": "Met a locked bar",
        "expired": "Limits expired",
        "exits": "Exits",
        "ambiguous": "Worse price assumed",
        "write_offs": "Written off",
    }
    columns = [
        MODEL,
        Column("cost_bps", "Cost a trade, bp", figures.number(1)),
        Column("fills", "Fills", WHOLE),
    ]
    columns += [
        Column(key, heading, WHOLE)
        for key, heading in counts.items()
        if result.execution[key].any()
    ]
    reading = (
        "The commission and spread paid on the value traded, and the orders that did not simply "
        "fill."
    )
    if result.execution["cut"].any():
        columns.append(Column("unfilled", "Equity left waiting", percent(2)))
        reading += " What volume cuts from an order waits for later bars."
    return table_of("How the orders fared", reading, result.execution, columns)


def round_trips(result: Result) -> Table:
    columns = [
        MODEL,
        Column("round_trips", "Round trips", WHOLE),
        Column("win_rate", "Won", SHARE),
        Column("payoff", "Mean win ÷ loss", RATIO),
        Column("profit_factor", "All wins ÷ losses", RATIO),
        Column("mean_return", "Mean return", FINE),
        Column("mean_bars", "Bars held", figures.number(1)),
        Column("mean_largest_gain", "At its best", GAIN),
        Column("mean_largest_loss", "At its worst", GAIN),
    ]
    reading = (
        "Closed positions, each from flat to flat or to the other side, after the cost of its "
        "trades."
    )
    return table_of(
        "Round trips", reading, result.trip_summary[result.trip_summary["round_trips"] > 0], columns
    )


def exits(result: Result) -> Table:
    columns = [
        MODEL,
        Column("exit_reason", "Ended by"),
        Column("trips", "Round trips", WHOLE),
        Column("win_rate", "Won", SHARE),
        Column("return", "Mean return", FINE),
        Column("bars", "Bars held", figures.number(1)),
        Column("pnl", "PnL", figures.number(0, sign=True)),
    ]
    table = views.exits(result)
    if len(table):
        table["exit_reason"] = table["exit_reason"].map(figures.reason)
    reading = (
        "Stops collect the losers and profit targets the winners, so only a run without them "
        "says if they helped."
    )
    return table_of("How positions ended", reading, table, columns)


def signals(
    result: Result, table: pd.DataFrame, forward: Forward | None, most: int = MOST_ROWS
) -> Table:
    """``table`` holds rows of ``views.next_orders``.

    Of many, those with no position and no order are left out.
    """
    reading = "Shares of equity, negative for a short. "
    if forward:
        published = forward.latest[["model", "ticker", "time", "forecast", "published_at", "late"]]
        table = table.drop(columns="forecast").merge(published, on=["model", "ticker"])
        table["timing"] = table["late"].map({True: "late", False: "in time"})
        table["published"] = table["published_at"].dt.strftime("%Y-%m-%d %H:%M UTC")
        reading += (
            "They are of the account that trades the published signals. A late one came after "
            "its fill time, and trades at the next."
        )
    else:
        reading += (
            "They are the backtest's: nothing was published, and the fill may be long past. "
            "Under a forecast is the range of 95% of its members, which is no interval for the "
            "return."
        )
    if len(table) > FEW_SIGNALS:
        size = table[["held", "target"]].abs().max(axis=1)
        table = table.loc[size[size > 0].sort_values(ascending=False, kind="stable").index]
        reading += f" Left out, with no position or target: {len(size) - len(table):,}." * (
            len(table) < len(size)
        )
    table, unit = in_units(
        result,
        table.rename(columns={"members_low": "forecast_low", "members_high": "forecast_high"}),
    )
    table = table.assign(
        held_value=table["held_value"].map(_money), order_value=table["order_value"].map(_money)
    )
    columns = [
        *[MODEL] * (table["model"].nunique() > 1),
        TICKER,
        Column("held", "Held", FINE, under="held_value"),
        Column("target", "Target", FINE, always=True),
        Column("order", "Order", _order, under="order_value"),
        Column(
            "forecast",
            f"Forecast ({unit})",
            figures.general if "score" in unit else RATIO,
            interval=not forward,
        ),
        Column("decided", "Target set"),
        Column("timing", "Published", under="published"),
        Column("reason", "Why", prose=True),
    ]
    return table_of("Latest signals", reading, table, columns, most)


def _money(value: float) -> str:
    return WHOLE(abs(value)) if round(value) else ""


def _order(share: float) -> str:
    size = percent(2)(abs(share)) if abs(share) >= 5e-5 else "<0.01%"
    return "none" if abs(share) < ROUNDING else f"{'buy' if share > 0 else 'sell'} {size}"


def standing(forward: Forward) -> Table:
    table = forward.standing.rename(columns={"low": "median_low", "high": "median_high"})
    columns = [
        MODEL,
        Column("forward", "Earned", FINE),
        Column("median", "Expected", FINE, interval=True),
    ]
    columns.append(Column("p", "p of its alpha", p_value))
    reading = (
        "Net return of the published signals, and the backtest's median and 95% range over as "
        "many bars."
    )
    return table_of(
        "Since the record began",
        reading,
        table if forward.pnl["time"].nunique() > 1 else table[:0],
        columns,
    )


def revisions(result: Result, forward: Forward) -> Table:
    table, unit = in_units(result, forward.revisions[::-1])
    columns = [
        MODEL,
        TICKER,
        Column("time", "Decided"),
        Column("forecast", f"Forecast ({unit})", RATIO),
        Column("revised_forecast", "Would now be", RATIO),
        Column("weight", "Weight", _weight),
        Column("revised_weight", "Would now be", _weight),
    ]
    reading = (
        "Signals that today's prices would have changed, newest first. The record keeps them as "
        "published."
    )
    return table_of("Revisions", reading, table, columns)


def _weight(weight: float) -> str:
    return "hold" if pd.isna(weight) else FINE(weight)
