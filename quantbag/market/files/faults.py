"""The rows of a price table that cannot be read, and what to say of them."""

import numpy as np

from quantbag.errors import DataError
from quantbag.market.checks.bars import GOOD_START, Note
from quantbag.market.files.layout import Fields, Layout
from quantbag.market.files.values import Values
from quantbag.market.options import option
from quantbag.market.tabular.dates import Stamps
from quantbag.market.tabular.raw_table import RawTable
from quantbag.timing import Bools

ROWS_NAMED = 5
"""How many rows with one kind of fault are named, for each file or ticker."""


def check_repeated_headers(
    table: RawTable, layout: Layout, stamps: Stamps, used: list[int]
) -> None:
    """Refuse exports joined end to end whose repeated header has its columns in another order."""
    names = dict(enumerate(name.casefold() for name in table.header))
    dated = np.asarray(stamps.wall.notna())
    above_prices = np.logical_or.accumulate(dated[::-1])[::-1]
    for line, cells in table.body.loc[~dated & above_prices, used].drop_duplicates().iterrows():
        for column, cell in cells.items():
            text = str(cell).strip().casefold()
            if text and text != names.get(column) and text in names.values():
                raise DataError(
                    f"{table.at(line)} repeats the header in another order, with {cell!r} under "
                    f"{layout.header[column]!r}. Give every part of the file the same columns."
                )


def undated_rows(
    table: RawTable, layout: Layout, stamps: Stamps, priced: Bools
) -> tuple[list[Note], list[Note]]:
    """Return the notes and the objections on prices with no readable time.

    A labelled total at the foot of the table is only noted. Many such rows refuse the table.
    """
    dated = np.flatnonzero(stamps.wall.notna())
    lost = np.flatnonzero(stamps.wall.isna() & priced)
    ends = (stamps.wall[:GOOD_START], stamps.wall[-GOOD_START:])  # The newest row may come first.
    starts_well = layout.kind == "one ticker" and not all(end.hasnans for end in ends)
    objections = []
    for row in lost.tolist():
        if len(dated) and row > dated[-1] and _is_summary(table, layout, row):
            continue
        message = _describe_undated(table, layout, row, stamps.how if len(dated) else None)
        if len(lost) > len(dated) / 4 and not starts_well:
            raise DataError(message)
        objections.append(Note("Rows with no readable date were left out", message))
        if len(objections) == ROWS_NAMED:
            break
    if objections or not len(lost):
        return [], objections
    text = f"{table.at(table.body.index[lost[0]])}: a summary below the prices was left out."
    return [Note("Summaries below the prices were left out", text)], []


def unreadable_rows(table: RawTable, fields: Fields, values: Values, priced: Bools) -> Bools:
    """Flag the rows that cannot be read. They matter only between the start and the end."""
    faulty = np.zeros(len(priced), bool)
    if table.ragged:
        faulty = np.asarray(table.body.index.isin(list(table.ragged)))
    close = next(fields[name] for name in ("close", "adj_close", "total_return") if name in fields)
    for name, column in fields.items():
        if column in values.unreadable:
            matters_unpriced = column == close or name in ("dividend", "capital_gain", "split")
            faulty = faulty | (values.unreadable[column] & (matters_unpriced | priced))
    return faulty


def describe_unreadable(
    table: RawTable, layout: Layout, fields: Fields, values: Values, row: int
) -> str:
    """Say what is wrong with one of the ``unreadable_rows``, and the remedy."""
    line = table.body.index[row]
    if line in table.ragged:
        return (
            f"{table.at(line)} has {table.ragged[line]} cells where the header has "
            f"{len(layout.header)}. Complete or remove the line, and put quotes round any number "
            f"that holds a {table.separator!r}."
        )
    columns = [n for n in fields.values() if n in values.unreadable and values.unreadable[n][row]]
    column = columns[-1]
    return (
        f"{table.at(line)}, column {layout.header[column]!r}: cannot read "
        f"{str(table.body[column].iloc[row])[:40]!r} as a number with the decimal mark "
        f"{values.mark!r}. Correct the cell or leave it empty."
    )


def _is_summary(table: RawTable, layout: Layout, row: int) -> bool:
    label = str(table.body[layout.date].iloc[row]).strip()
    if not label:
        return "total" in " ".join(map(str, table.body.iloc[row])).lower()
    return label.replace(" ", "").rstrip(":").isalpha() and label != "NaT"


def _describe_undated(table: RawTable, layout: Layout, row: int, form: str | None) -> str:
    """Word the refusal of a row's date. ``form`` is how the others were read, if any were."""
    text = str(table.body[layout.date].iloc[row]).strip()
    if layout.clock is not None:
        text += f" {table.body[layout.clock].iloc[row]}"
    ending = f" like the others ({form}). Correct or remove the row." if form else "."
    return (
        f"{table.at(table.body.index[row])}: cannot read {text[:40]!r} as a date{ending} For "
        f"another form of date, set {option('date_format', '%d/%m/%Y')} to match it."
    )
