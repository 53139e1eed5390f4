"""``Panels``: time x ticker features that wait in a file until their rows are asked for."""

import tempfile
import weakref
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from quantbag.forecast.features.matrix import Singles
from quantbag.timing import Bools, Ints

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

    def runs(self, columns: Ints, rows: Ints) -> list[range]:
        """Number some kept cells, among which each ticker's are consecutive, for ``read``."""
        if not self._starts:
            return []
        runs = []
        for start, end in pairwise([*np.flatnonzero(np.diff(columns, prepend=-1)), len(columns)]):
            column = columns[start]
            first = self._cells_before[column] + np.count_nonzero(self._kept[column, : rows[start]])
            runs.append(range(first, first + end - start))
        return runs

    def read(self, name: str, runs: Iterable[range]) -> Singles:
        parts = []
        for run in runs:
            self._file.seek(self._starts[name] + 4 * run.start)
            parts.append(self._file.read(4 * len(run)))
        return np.frombuffer(b"".join(parts), np.float32)

    def by_time(self, name: str) -> Singles:
        """Read all of a panel's kept cells, by time and then by ticker."""
        cells = np.empty(self._kept.shape, np.float32)
        cells[self._kept] = self.read(name, [range(self._cells_before[-1])])
        return cells.T[self._kept.T]
