"""From features to their ``Matrix``.

Built-in ones go straight from each ticker's bars to its rows.
"""

import logging
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from quantbag.errors import StorageError, StudyError
from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.forecast.features.matrix import FileBlocks, Matrix, Singles
from quantbag.forecast.features.resolution import Column
from quantbag.forecast.features.spells import Spell, Spells, Tail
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


class LazyMatrix:
    """The features in the ``usable`` cells, by time and then by ticker.

    The built-in ones are computed only once a fit needs them, and only as far back as it does. So a
    study whose fits are all cached computes none, and a nightly step only the latest. A matrix too
    large for memory goes to a file in ``folder``, or among the system's.
    """

    def __init__(
        self, columns: Iterable[Named], usable: Bools, prices: Prices, folder: Path | None
    ) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        self._rows_before = np.r_[0, usable.sum(axis=1).cumsum()]
        self._built: Matrix | None = None
        self._building = threading.Lock()
        with writing(self._folder):
            self._source = _Source(columns, usable, prices, _nearest(self._folder))
        self.names = tuple(self._source.columns)
        self.of_thread = threading.local()
        """What each thread keeps from one fit for its next."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the rows that were prepared."""
        return (self._built or self._from(0)).__reduce__()

    def hashes(self) -> Hashes:
        """For each row, a hash of all that its features are made from."""
        return self._source.hashes()

    def prepare(self, first_row: int) -> None:
        """Compute the features from this row of the calendar on, unless that is done."""
        self._from(first_row)

    def take(self, rows: Ints, feature: int | slice = slice(None)) -> Singles:
        """These rows, which are in order. If they were not prepared, all rows are computed."""
        built = self._built
        if built and (not len(rows) or rows[0] >= built.first):
            return built.take(rows, feature)
        if isinstance(feature, int) and self._source.has_panel(feature):
            return self._source.panel(feature)[rows]
        return self._from(0).take(rows, feature)

    def _from(self, first_row: int) -> Matrix:
        with self._building, writing(self._folder):
            if self._built is None or self._built.first > self._rows_before[first_row]:
                self._built = None  # Free it first.
                built = self._build(first_row)
                if built.first and self._source.lacks_values():  # Earlier rows may have them.
                    built = self._build(0)
                if self._rows_before[-1]:
                    self._source.check_for_values()
                if not built.first:
                    self._source.close()
                self._built = built
            return self._built

    def _build(self, first_row: int) -> Matrix:
        source = self._source
        n_tickers = source.usable.shape[1]
        n_features = len(self.names)
        first = int(self._rows_before[first_row])
        n_rows = int(self._rows_before[-1]) - first
        size = 4 * n_rows * n_features
        if size <= SPILL_BYTES:
            values = source.rows(slice(0, n_tickers), first_row)
            return Matrix({0: values}, max(n_rows, 1), n_features, first)
        file = _new_file(self._folder, size)
        blocks = FileBlocks(file, n_rows, n_features)
        _write(source, first_row, file, max(n_tickers * BATCH_BYTES // size, 1))
        return Matrix(blocks, blocks.step, n_features, first)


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


def _write(source: "_Source", first_row: int, file: IO[bytes], n_tickers: int) -> None:
    """Write the rows in batches of tickers. A batch has one run of rows at each time."""
    usable = source.usable[first_row:]
    counts = usable.sum(axis=1)
    places = counts.cumsum() - counts
    for first in range(0, usable.shape[1], n_tickers):
        batch = slice(first, min(first + n_tickers, usable.shape[1]))
        counts = usable[:, batch].sum(axis=1)
        runs = np.split(source.rows(batch, first_row), counts.cumsum()[:-1])
        for place, run in zip(places, runs, strict=True):
            if len(run):
                file.seek(int(place) * run[0].nbytes)
                file.write(run.data)
        places += counts
        del run, runs
    file.flush()


class _Source:
    """The features by name.

    Whole panels wait in a file, as float32 and by ticker, until their rows are asked for.
    """

    def __init__(
        self, columns: Iterable[Named], usable: Bools, prices: Prices, folder: Path
    ) -> None:
        self.usable = usable
        self._by_ticker = np.ascontiguousarray(usable.T)
        self._spells = Spells(prices)
        self._file = tempfile.SpooledTemporaryFile(BATCH_BYTES, dir=str(folder))  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._cells_before = np.r_[0, self._by_ticker.sum(axis=1).cumsum()]
        self._panel_hashes = np.zeros(self._cells_before[-1], np.uint64)
        self.columns: dict[str, Column | int] = {}
        """A built-in feature, or where in the file a panel starts."""
        self._optional: dict[str, bool] = {}
        self._empty: set[str] = set()
        """The features that have had no value so far."""
        for name, column, optional in columns:
            while name in self.columns:
                name += "'"
            self._optional[name] = optional
            self._empty.add(name)
            self.columns[name] = column if isinstance(column, Column) else self._keep(name, column)
        self._built_in = [column for column in self.columns.values() if isinstance(column, Column)]

    def _keep(self, name: str, panel: Any) -> int:
        """Write a time x ticker panel to the file, and say where it starts."""
        start = self._file.tell()
        with np.errstate(over="ignore"):
            values = np.asarray(panel).T[self._by_ticker].astype(np.float32)
        values[~np.isfinite(values)] = np.nan
        if not np.isnan(values).all():
            self._empty.remove(name)
        mix(self._panel_hashes, len(self.columns), values)
        self._file.write(values.data)
        return start

    def _read(self, start: int, first_cell: int, n_cells: int) -> Singles:
        self._file.seek(start + 4 * first_cell)
        return np.frombuffer(self._file.read(4 * n_cells), np.float32)

    def hashes(self) -> Hashes:
        hashes = self._spells.history_hashes(column.of for column in self._built_in)
        if len(self._built_in) < len(self.columns):
            hashes[self._by_ticker] += self._panel_hashes
        return hashes.T[self.usable]

    def has_panel(self, feature: int) -> bool:
        return not isinstance([*self.columns.values()][feature], Column)

    def panel(self, feature: int) -> Singles:
        """Read all the rows of a feature that came as a panel."""
        start = [*self.columns.values()][feature]
        assert isinstance(start, int)
        cells = np.empty(self._by_ticker.shape, np.float32)
        cells[self._by_ticker] = self._read(start, 0, self._cells_before[-1])
        return cells.T[self.usable]

    def rows(self, tickers: slice, first_row: int) -> Singles:
        """Compute some tickers' rows, from this row of the calendar on."""
        counts = self._by_ticker[tickers].sum(axis=0)
        counts[:first_row] = 0
        next_row = counts.cumsum() - counts
        out = np.empty((counts.sum(), len(self.columns)), np.float32)
        look_back = max((column.length for column in self._built_in), default=0)
        cells_done = int(self._cells_before[tickers.start])
        for spell in self._spells.of(range(tickers.start, tickers.stop)):
            is_wanted = self._by_ticker[spell.column, spell.rows]
            cells_done += int(is_wanted.sum())
            is_wanted &= spell.rows >= first_row
            times = spell.rows[is_wanted]
            if not len(times):
                continue
            skipped = max(int(is_wanted.argmax()) - look_back, 0)
            bars = Tail(spell, skipped) if skipped else spell
            values = self._values(bars, is_wanted[skipped:], cells_done - len(times))
            _place(values, next_row[times], out)
            next_row[times] += 1
        return out

    def _values(self, bars: Spell, is_wanted: Bools, first_cell: int) -> Singles:
        """Feature x bar, for the wanted bars of a spell."""
        n_bars = int(is_wanted.sum())
        picks = slice(-n_bars, None) if is_wanted[-n_bars:].all() else is_wanted
        values = np.empty((len(self.columns), n_bars), np.float32)
        with np.errstate(all="ignore"):
            for line, (name, column) in zip(values, self.columns.items(), strict=True):
                if isinstance(column, Column):
                    line[:] = column.of(bars)[picks]
                else:
                    line[:] = self._read(column, first_cell, n_bars)
                if name in self._empty and np.isfinite(line).any():
                    self._empty.remove(name)
        return values

    def lacks_values(self) -> bool:
        """Whether a feature that must have values has had none so far."""
        return not all(self._optional[name] for name in self._empty)

    def check_for_values(self) -> None:
        """A standard set may have empty columns, as on prices with no volume.

        Any other is a mistake.
        """
        empty = [name for name in self.columns if name in self._empty]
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
