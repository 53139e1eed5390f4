"""``RawTable``: a file or a frame as a header and unparsed cells."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from quantbag.errors import DataError


class NoTableError(DataError):
    """A file with neither a price header nor dated rows. In a folder it is passed over."""


class OwnFileError(DataError):
    """A file that quantbag keeps for itself. In a folder it is ignored."""


@dataclass(frozen=True)
class RawTable:
    """A table whose columns go by position."""

    place: str
    """The source, as messages name it."""
    header: list[str]
    """Empty where the source has none."""
    body: pd.DataFrame
    """Columns by position, indexed by line or row number."""
    neighbours: list[list[str]] = field(default_factory=list)
    """The rows just below and above the header, one of which may name each column's ticker."""
    ragged: Mapping[int, int] = field(default_factory=dict)
    """The number of cells on each line that has too few or too many."""
    form: Literal["frame", "parquet", "workbook", "text"] = "frame"
    separator: str | None = None

    @property
    def is_typed(self) -> bool:
        """Whether each column has one type, so that the table has no titles or footers."""
        return self.form in ("frame", "parquet")

    def at(self, line: int) -> str:
        """Name a line of the source, for a message."""
        return f"{self.place}, {'line' if self.separator else 'row'} {line}"


def no_table(place: str, *, of_prices: bool) -> NoTableError:
    """Build the error for a file in which no header or data were found."""
    needs = "a header above its rows"
    if of_prices:
        needs = "a column of dates and a column of numbers, separated by commas, semicolons or tabs"
    return NoTableError(f"{place} holds no table. It needs {needs}.")
