"""The tables of what the data lack, and of what is doubtful in them."""

from quantbag.report.figures import GAIN, SHARE, WHOLE, number, shortened
from quantbag.report.tables import TICKER, Column, Table, table_of
from quantbag.study import Result, views

MOST_LISTED = 300


def coverage(result: Result) -> Table:
    columns = [
        Column("column", "Column"),
        Column("table", "Table"),
        Column("coverage", "Bars with a value", SHARE),
        Column("n_tickers", "Tickers", WHOLE),
        Column("median_age_days", "Median age, days", WHOLE),
        Column("max_age_days", "Oldest", WHOLE),
    ]
    reading = (
        "How much of the panel each outside column reaches, and how long ago its values became "
        "known."
    )
    return table_of("Coverage of the outside tables", reading, result.coverage, columns)


def unmatched(result: Result) -> Table:
    columns = [TICKER, Column("table", "Named in"), Column("rows", "Rows", WHOLE)]
    reading = "They take no part. Look for other spellings, and for companies that failed."
    return table_of("Tickers with no prices", reading, result.unmatched, columns, MOST_LISTED)


def doubts(result: Result) -> Table:
    columns = [
        TICKER,
        Column("time", "Bar"),
        Column("move", "Move", GAIN),
        Column("pnl", f"PnL of {shortened(result.evidence.best, 20)}", number(0, sign=True)),
        Column("reason", "Why", prose=True),
    ]
    reading = (
        "Those that made or lost the most come first. Equity is the lower of its values with and "
        "without them all, and the challenges say what they were worth."
    )
    return table_of(
        "Price moves that may be faults", reading, views.doubts(result), columns, MOST_LISTED
    )
