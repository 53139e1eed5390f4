"""What a single cell looks like, and columns of cells as text."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

TEXT = pd.StringDtype("pyarrow")
"""Text held by Arrow, whose patterns know classes such as ``\\pL`` and never take long."""
TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
"""The labels of a summary below a table, as ``settings.plain`` spells them."""
MISSING = (
    *("", "-", "--", "–", "—", "."),
    *("null", "nan", "na", "n/a", "#n/a", "#n/a n/a", "n.a.", "none", "<na>", "nd"),
)
"""The marks of a missing value, in lower case."""
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
SAMPLE_SIZE = 200
_NUMBER = re.compile(
    r"[^\w]{0,3}(?:[A-Z]{3} ?)?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?(?: [A-Z]{3})?[^\w]{0,3}"
)
_DOTTED_DATE = re.compile(r"\d([./])\d+\1\d{4}|^\d{4}\.\d\d\.\d\d|^\d\d\.\d\d\.\d\d$")


def label_of(cell: object) -> str:
    """Return a header's cell as text, without padding."""
    return "" if cell is None else str(cell).strip().strip("\ufeff")


def is_number(cell: Any) -> bool:
    """Say whether a cell is probably a number or a flag. ``numbers`` decides for certain."""
    if not isinstance(cell, str):
        return isinstance(cell, int | float | np.number | np.bool_ | Decimal)
    text = cell.strip()
    if text.lower() in FLAGS:
        return True
    return len(text) < 100 and bool(_NUMBER.fullmatch(text)) and not _DOTTED_DATE.search(text)


def as_text(cells: pd.Series) -> pd.Series:
    """Return each cell as it prints, and empty where it is missing."""
    return cells.astype(TEXT).fillna("")


def as_words(cells: pd.Series) -> pd.Series:
    """Return each cell as trimmed text. A whole number held as a float loses its ".0"."""
    return as_text(cells).str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def sample(cells: pd.Series) -> list[Any]:
    """Return some cells that are not empty, from all through the column."""
    thinned = _thinned(cells)
    present = [
        cell
        for cell in thinned[thinned.notna().to_numpy()].to_numpy(object).tolist()
        if not (isinstance(cell, str) and cell.strip().lower() in MISSING)
    ]
    if present or len(thinned) == len(cells):
        return present
    return list(_thinned(_present(cells)))  # A sparse column may have none on the sampled rows.


def _thinned(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // SAMPLE_SIZE + 1]


def _present(cells: pd.Series) -> pd.Series:
    cells = cells.dropna()
    if pd.api.types.is_numeric_dtype(cells) or cells.dtype.kind == "M":
        return cells
    return cells[~as_text(cells).str.strip().str.lower().isin(MISSING)]
