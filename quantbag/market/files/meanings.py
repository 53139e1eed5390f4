"""What each column of a price table means, by its header and by the ``columns`` option."""

import re
from dataclasses import dataclass

from quantbag.errors import DataError
from quantbag.market.options import ReadOptions, option
from quantbag.market.tabular import time_columns
from quantbag.market.tabular.raw_table import RawTable
from quantbag.market.tabular.vocabulary import (
    ALIASES,
    CONTRACT_ALIASES,
    LETTERS,
    Meaning,
    field_of,
    meaning,
)


@dataclass(frozen=True)
class Headed:
    """A price table's columns, by position."""

    header: list[str]
    meanings: dict[int, Meaning]
    """Of the columns whose headers are known."""
    date: int
    clock: int | None
    """The column of times of day, where they stand apart from the dates."""

    @property
    def others(self) -> list[int]:
        """The columns that give no time."""
        return [n for n in range(len(self.header)) if n not in (self.date, self.clock)]

    @property
    def canonical_names(self) -> dict[int, str]:
        """The headers, with any that an option or its neighbours overrule spelled as they mean."""
        names = {}
        for column, name in enumerate(self.header):
            known = self.meanings.get(column)
            if known == meaning(name):
                names[column] = name
            else:
                names[column] = ALIASES[known.field].split()[0] if known else "?"
        return names


def read_header(table: RawTable, options: ReadOptions) -> Headed:
    """Find what the columns mean, and which of them give the time."""
    header = _header(table, options)
    chosen = _chosen(table, header, options)
    meanings = {n: known for n, known in _meanings(header).items() if known.field not in chosen}
    meanings |= {n: Meaning(field, 0) for field, n in chosen.items()}
    names = Headed(header, meanings, 0, None).canonical_names
    timed = [n for n, known in meanings.items() if known.field in ("date", "time")]
    if len(timed) == 1 and meanings[timed[0]].field == "date":
        return Headed(header, meanings, timed[0], None)

    top = table.body.head(100)
    clock = time_columns.clock_column(names, top)
    headed = [n for n in timed if n != clock]
    headed.sort(key=meanings.__getitem__)
    if "date" in chosen:
        date: int | None = chosen["date"]
    elif headed:
        dated = list(time_columns.date_columns({n: names[n] for n in headed}, top))
        date = time_columns.time_column(table.place, names, top, dated or headed[:1], finest=True)
    else:
        # Whatever the first column is called, its numbers may be dates.
        unknown = {n: name if n else "" for n, name in names.items() if n not in meanings}
        date = next(time_columns.date_columns(unknown, top), None)
    if date is None:
        raise DataError(
            f"{table.place}: none of the columns {quoted(header)} holds dates. Add them, or "
            f"name their column with {option('columns', 'date:HEADER')}."
        )
    return Headed(header, meanings, date, clock)


def quoted(names: list[str]) -> str:
    """List some headers, for a message."""
    shown = [repr(name[:30]) for name in names[:12]]
    return ", ".join([*shown, "..."] if len(names) > 12 else shown)


def _header(table: RawTable, options: ReadOptions) -> list[str]:
    """Return a name for every column."""
    width = table.body.shape[1]
    header = table.header
    if isinstance(options.columns, tuple):
        header = list(options.columns)
        if len(header) > width:
            raise DataError(
                f"{table.place} has {width} columns, but the read option columns names "
                f"{len(header)}."
            )
    elif not header and width == 2:
        header = ["date", "close"]
    elif not header:
        row = [str(cell) for cell in table.body.iloc[0]]
        times = ["date", "time"] if ":" in "".join(row[1:2]) else ["date"]
        guess = [*times, "open", "high", "low", "close", "volume"][:width]
        raise DataError(
            f"{table.place} has no header; it begins {quoted(row)}. Name the columns in their "
            f"order, for example with {option('columns', ','.join(guess))}."
        )
    return (header + [""] * width)[:width]


def _chosen(table: RawTable, header: list[str], options: ReadOptions) -> dict[str, int]:
    """Return the columns that the ``columns`` option maps, as field: header or header: field."""
    if not isinstance(options.columns, dict):
        return {}
    chosen = {}
    fields = [*ALIASES, *CONTRACT_ALIASES]
    lower_header = [name.casefold() for name in header]
    for key, value in options.columns.items():
        both_ways = [(key.lower(), value), (value.lower(), key)]
        readings = [(field, label) for field, label in both_ways if field in fields]
        if not readings:
            raise DataError(
                f"The read option columns maps {key!r} to {value!r}. One must be a field: "
                f"{', '.join(fields)}."
            )
        present = [pair for pair in readings if pair[1].strip().casefold() in lower_header]
        if not present:
            raise DataError(
                f"{table.place} has no column {readings[0][1]!r}, which the read option columns "
                f"names. It has {quoted(header)}."
            )
        field, label = present[0]
        if field == "close" and field_of(label) == "adj_close":
            field = "adj_close"  # As a close, it would have the dividends added again.
        if field in ALIASES:
            chosen[field] = lower_header.index(label.strip().casefold())
    return chosen


def _meanings(header: list[str]) -> dict[int, Meaning]:
    """Return the meaning of each known header. Among tickers, LOW and OPEN are tickers too."""
    meanings = {n: known for n, known in enumerate(map(meaning, header)) if known}
    lower_header = [name.lower() for name in header]
    if {"o", "h", "l", "c"} <= set(lower_header) and len(header) < 15:
        letters = {n: name for n, name in enumerate(lower_header) if name in LETTERS}
        return meanings | {n: Meaning(LETTERS[name], 0) for n, name in letters.items()}

    like_tickers = {n for n in meanings if re.fullmatch("(?!DATE|TIME)[A-Z]{1,4}", header[n])}
    plain_meanings = {n: known for n, known in meanings.items() if n not in like_tickers}
    has_fields = any(known.field not in ("date", "time") for known in plain_meanings.values())
    n_capitals = sum(name.isupper() for n, name in enumerate(header) if n not in meanings)
    return plain_meanings if not has_fields and n_capitals >= len(like_tickers) else meanings
