"""Single round trips, each on its ticker's price. See templates/trades.js."""

from collections.abc import Iterator

import pandas as pd

from quantbag.report import figures
from quantbag.report.books import books_data
from quantbag.report.figures import FINE, GAIN, MONEY, RATIO, SHARE, TENTHS, WHOLE, shortened
from quantbag.report.page import Page
from quantbag.report.parts import Figure, Fold, Part, Section, Widget, each_model
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import Result, views
from quantbag.words import counted


def answer(page: Page, model: str) -> str:
    name = shortened(model)
    trips = page.result.rows_of("round_trips", model)
    closed = trips[trips["exit_time"].notna()]
    if closed.empty:
        return f"{name} closed no position, and has {len(trips):,} open."
    best = closed.loc[closed["pnl"].idxmax()]
    worst = closed.loc[closed["pnl"].idxmin()]
    return (
        f"{name} closed {counted(len(closed), 'round trip')}, of {TENTHS(closed['bars'].mean())} "
        f"bars on average, and won {SHARE((closed['pnl'] > 0).mean())}. The best made "
        f"{_described(best)}, and the worst {_described(worst)}. The furthest that a price went "
        f"against one was {GAIN(closed['largest_loss'].min())}."
    )


def _described(trip: pd.Series) -> str:
    position = f"{trip['side']} {shortened(trip['ticker'])}"
    return f"{MONEY(trip['pnl'])} ({position} from {figures.bar(trip['entry_time'])})"


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    if result.store.has_rows("closes"):
        yield Widget("trades.html", {"since": books_data(page)["since"]})
    if len(page.once(views.exits)):
        yield each_model(page, "The exits of", _exits)
    yield Fold("Every model's round trips", [Figure(_summary(result), "wide", "round_trips")])


def _summary(result: Result) -> Table:
    table = result.trip_summary[result.trip_summary["round_trips"] > 0].set_index("model")
    for model in table.index:
        trips = result.rows_of("round_trips", model)
        table.loc[model, "worst"] = trips["largest_loss"][trips["exit_time"].notna()].min()
    columns = [
        MODEL,
        Column("round_trips", "Round trips", WHOLE),
        Column("win_rate", "Won", SHARE),
        Column("payoff", "Mean win ÷ loss", RATIO),
        Column("profit_factor", "All wins ÷ losses", RATIO),
        Column("mean_return", "Mean return", FINE),
        Column("mean_bars", "Mean bars held", TENTHS),
        Column("mean_largest_gain", "Mean run-up", GAIN),
        Column("mean_largest_loss", "Mean drawdown", GAIN),
        Column("worst", "Worst drawdown", GAIN),
    ]
    reading = (
        "Closed positions, after the cost of their trades. Run-up and drawdown are how far the "
        "price went for and against a position from its entry."
    )
    return table_of("Round trips by model", reading, table, columns)


def _exits(page: Page, model: str) -> Iterator[Part]:
    table = page.once(views.exits)
    table = table[table["model"] == model].sort_values("trips", ascending=False)
    table["exit_reason"] = table["exit_reason"].map(figures.reason)
    columns = [
        Column("exit_reason", "Ended by"),
        Column("trips", "Round trips", WHOLE),
        Column("win_rate", "Won", SHARE),
        Column("mean_return", "Mean return", FINE),
        Column("worst_return", "Worst return", FINE),
        Column("bars", "Mean bars held", TENTHS),
        Column("pnl", "PnL", MONEY),
    ]
    reading = (
        "Stops collect the losers and profit targets the winners, so only a run without them says "
        "if they helped."
    )
    yield Figure(table_of("How positions ended", reading, table, columns), "wide")


def _has_trips(page: Page) -> bool:
    return page.result.store.has_rows("round_trips")


SECTION = Section("trades", "Trades", 80, answer, parts, _has_trips)
