"""Cells as text, for the readers of prices and of tables."""

import pandas as pd

TEXT = pd.StringDtype("pyarrow")
"""Text held by Arrow, whose patterns know classes such as ``\\pL`` and never take long."""
TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
"""The labels of a summary below a table, as ``settings.plain`` spells them."""


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell as it prints, and empty where it is missing."""
    return cells.astype(TEXT).fillna("")
