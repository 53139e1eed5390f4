"""``Panels``: time x ticker features that wait in a file until their rows are asked for."""

import tempfile
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from quantbag.forecast.features.matrix import Singles
from quantbag.timing import Bools

MEMORY_BYTES = 2**28
"""Up to this much, the file is held in memory."""


class Panels:
    """The ``kept`` cells of each panel, as float32 and by ticker. ``kept`` is ticker x time."""

    def __init__(self, kept: Bools, folder: Path) -> None:
        self._kept = kept
        self._cells_before = np.r_[0, kept.sum(axis=1).cumsum()]
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._starts: dict[str, int] = {}
        self.close = weakref.finalize(self, self._file.close)

    def __contains__(self, name: str) -> bool:
        return name in self._starts

    def add(self, name: str, panel: ArrayLike) -> Singles:
        """Keep a time x ticker panel, with NaN for what is infinite, and return what was kept."""
        with np.errstate(over="ignore"):
            values: Singles = np.asarray(panel).T[self._kept].astype(np.float32)
        values[~np.isfinite(values)] = np.nan
        self._starts[name] = self._file.tell()
        self._file.write(values.data)
        return values

    def first_cell(self, column: int, row: int) -> int:
        """Count the kept cells before a ticker's cell in this row."""
        return int(self._cells_before[column] + np.count_nonzero(self._kept[column, :row]))

    def read(self, name: str, first_cell: int, n_cells: int) -> Singles:
        self._file.seek(self._starts[name] + 4 * first_cell)
        return np.frombuffer(self._file.read(4 * n_cells), np.float32)

    def by_time(self, name: str) -> Singles:
        """Read all of a panel's kept cells, by time and then by ticker."""
        cells = np.empty(self._kept.shape, np.float32)
        cells[self._kept] = self.read(name, 0, self._cells_before[-1])
        return cells.T[self._kept.T]
