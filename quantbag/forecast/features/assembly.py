"""From features to their ``Matrix``.

Built-in ones go straight from each ticker's bars to its rows.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from quantbag.errors import StorageError, StudyError
from quantbag.forecast.features.matrix import FileBlocks, Matrix, Singles
from quantbag.forecast.features.resolution import Column
from quantbag.forecast.features.spells import Spells
from quantbag.jit import kernel
from quantbag.market import Prices
from quantbag.storage import writing
from quantbag.timing import Bools, Ints

Named = tuple[str, Any, bool]
"""A feature's name, its ``Column`` or time x ticker array, and whether it may be empty."""
SPILL_BYTES = 2**29
"""A larger matrix goes to a file."""
BATCH_BYTES = 2**28
"""Of a matrix on its way to a file, this much is in memory at once."""
log = logging.getLogger(__name__)


def assemble(
    columns: Iterable[Named], usable: Bools, prices: Prices, folder: Path | None
) -> tuple[tuple[str, ...], Matrix]:
    """The features' names, and their values in the ``usable`` cells, by time and then by ticker.

    A file goes in ``folder``, or among the system's.
    """
    folder = folder or Path(tempfile.gettempdir())
    with writing(folder), ExitStack() as stack:
        waiting = stack.enter_context(
            tempfile.SpooledTemporaryFile(BATCH_BYTES, dir=str(_nearest(folder)))
        )
        source = _Source(columns, usable, prices, waiting)
        n_rows = int(usable.sum())
        n_features = len(source.columns)
        size = 4 * n_rows * n_features
        if size <= SPILL_BYTES:
            matrix = Matrix({0: source.rows(slice(0, usable.shape[1]))}, max(n_rows, 1), n_features)
        else:
            file = _new_file(folder, size)
            blocks = FileBlocks(file, n_rows, n_features)
            _write(source, usable, file, max(usable.shape[1] * BATCH_BYTES // size, 1))
            matrix = Matrix(blocks, blocks.step, n_features)
    if n_rows:
        source.check_for_values()
    return tuple(source.columns), matrix


def _nearest(folder: Path) -> Path:
    """A file with no name needs only a place on the right disk, so no folder is made for it."""
    return next(each for each in (folder, *folder.parents) if each.is_dir())


def _new_file(folder: Path, size: int) -> IO[bytes]:
    free = shutil.disk_usage(_nearest(folder)).free
    if free < size:
        raise StorageError(
            f"The features need {size / 1e9:.1f} GB of disk while the study runs, and {folder} "
            f"has {free / 1e9:.1f} GB free. Free some space, use a workspace on another disk, or "
            "use fewer features, tickers or years."
        )
    return tempfile.TemporaryFile(dir=_nearest(folder))


def _write(source: "_Source", usable: Bools, file: IO[bytes], n_tickers: int) -> None:
    """A batch of tickers has one run of rows at each time."""
    counts = usable.sum(axis=1)
    places = counts.cumsum() - counts
    for first in range(0, usable.shape[1], n_tickers):
        batch = slice(first, min(first + n_tickers, usable.shape[1]))
        counts = usable[:, batch].sum(axis=1)
        for place, run in zip(
            places, np.split(source.rows(batch), counts.cumsum()[:-1]), strict=True
        ):
            if len(run):
                file.seek(int(place) * run[0].nbytes)
                file.write(run.data)
        places += counts
        del run
    file.flush()


class _Source:
    """The features by name.

    Whole panels wait in a file, as float32 and by ticker, until their rows are asked for.
    """

    def __init__(
        self, columns: Iterable[Named], usable: Bools, prices: Prices, file: IO[bytes]
    ) -> None:
        self._usable = np.ascontiguousarray(usable.T)
        self._spells = Spells(prices)
        self._file = file
        self._before = np.r_[0, self._usable.sum(axis=1).cumsum()]
        self.columns: dict[str, Column | int] = {}
        self._optional: dict[str, bool] = {}
        for name, column, optional in columns:
            while name in self.columns:
                name += "'"
            self._optional[name] = optional
            self.columns[name] = column if isinstance(column, Column) else file.tell()
            if not isinstance(column, Column):
                with np.errstate(over="ignore"):
                    file.write(np.asarray(column).T[self._usable].astype(np.float32).data)
        self._has_value = np.zeros(len(self.columns), bool)

    def rows(self, tickers: slice) -> Singles:
        usable = self._usable[tickers]
        counts = usable.sum(axis=0)
        next_row = counts.cumsum() - counts
        out = np.empty((counts.sum(), len(self.columns)), np.float32)
        done = int(self._before[tickers.start])
        for spell in self._spells.of(range(tickers.start, tickers.stop)):
            kept = self._usable[spell.column, spell.rows]
            times = spell.rows[kept]
            if not len(times):
                continue
            first = int(kept.argmax())
            picks = slice(first, None) if first + len(times) == len(kept) else kept
            values = np.empty((len(self.columns), len(times)), np.float32)
            with np.errstate(all="ignore"):
                for line, column in zip(values, self.columns.values(), strict=True):
                    if isinstance(column, Column):
                        line[:] = column.of(spell)[picks]
                    else:
                        self._file.seek(column + 4 * done)
                        line[:] = np.frombuffer(self._file.read(line.nbytes), np.float32)
            if not self._has_value.all():
                self._has_value[~self._has_value] = np.isfinite(values[~self._has_value]).any(
                    axis=1
                )
            _place(values, next_row[times], out)
            next_row[times] += 1
            done += len(times)
        return out

    def check_for_values(self) -> None:
        """A standard set may have empty columns, as on prices with no volume.

        Any other is a mistake.
        """
        empty = [
            name
            for name, has_value in zip(self.columns, self._has_value, strict=True)
            if not has_value
        ]
        for name in empty:
            if not self._optional[name]:
                raise StudyError(
                    f"The feature {name!r} has no value on any bar of {self._spells.prices!r}. "
                    "Check that the prices have the columns that it reads, such as volume, or "
                    "the dates and max_age of its table; or remove it."
                )
        if empty:
            log.warning(
                "%d of the standard features, such as %s, have no value: the prices lack opens, "
                "highs, lows or volume.",
                len(empty),
                empty[0],
            )


@kernel
def _place(values: Singles, rows: Ints, out: Singles) -> None:
    """Copy feature x bar into these rows of ``out``, with NaN for what is infinite."""
    for bar in range(len(rows)):
        row = out[rows[bar]]
        for feature in range(len(values)):
            value = values[feature, bar]
            row[feature] = value if np.isfinite(value) else np.float32(np.nan)
