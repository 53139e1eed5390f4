"""From features to their ``Matrix``, once they are needed."""

import shutil
import tempfile
import threading
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np

from quantbag.errors import StorageError
from quantbag.forecast.features.hashing import Hashes
from quantbag.forecast.features.matrix import FileBlocks, Matrix, Singles
from quantbag.forecast.features.panels import Panels
from quantbag.forecast.features.source import FeatureSource, Named
from quantbag.market import Prices
from quantbag.storage import writing
from quantbag.timing import Bools, Ints

SPILL_BYTES = 2**29
"""A larger matrix goes to a file."""
BATCH_BYTES = 2**28
"""Of a matrix on its way to a file, this much is in memory at once."""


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
            self._source = FeatureSource(columns, usable, prices, _nearest(self._folder))
        self.names = self._source.names
        self.of_thread = threading.local()
        """What each thread keeps from one fit for its next."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the rows that were prepared."""
        return (self._built or self._from(0)).__reduce__()

    def hashes(self) -> Hashes:
        """For each row, a hash of all that its features are made from."""
        return self._source.hashes()

    def prepare(self, first_row: int, *, check: bool = True) -> None:
        """Compute the features from this row of the calendar on, unless that is done.

        With ``check``, refuse a feature that has no value on any row, which may take them all.
        """
        self._from(first_row, check=check)

    def take(self, rows: Ints, feature: int | slice = slice(None)) -> Singles:
        """These rows, which are in order. If they were not prepared, all rows are computed."""
        built = self._built
        if built and (not len(rows) or rows[0] >= built.first):
            return built.take(rows, feature)
        if isinstance(feature, int) and self.names[feature] in self._source.given:
            return self._source.given.by_time(self.names[feature])[rows]
        return self._from(0).take(rows, feature)

    def _from(self, first_row: int, *, check: bool = True) -> Matrix:
        with self._building, writing(self._folder):
            if self._built is None or self._built.first > self._rows_before[first_row]:
                self._built = None  # Free it first.
                built = self._build(first_row)
                if check and built.first and self._source.lacks_values():
                    built = self._build(0)  # Earlier rows may have them.
                if check and self._rows_before[-1]:
                    self._source.check_for_values()
                if not built.first:
                    self._source.given.close()
                self._built = built
            return self._built

    def _build(self, first_row: int) -> Matrix:
        source = self._source
        n_tickers = source.usable.shape[1]
        n_features = len(self.names)
        first = int(self._rows_before[first_row])
        n_rows = int(self._rows_before[-1]) - first
        size = 4 * n_rows * n_features
        with closing(source.comparisons(first_row)) as comparisons:
            if size <= SPILL_BYTES:
                values = source.rows(slice(0, n_tickers), first_row, comparisons)
                return Matrix({0: values}, max(n_rows, 1), n_features, first)
            file = _new_file(self._folder, size)
            blocks = FileBlocks(file, n_rows, n_features)
            _write(source, first_row, comparisons, file, max(n_tickers * BATCH_BYTES // size, 1))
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


def _write(
    source: FeatureSource, first_row: int, comparisons: Panels, file: IO[bytes], n_tickers: int
) -> None:
    """Write the rows in batches of tickers. A batch has one run of rows at each time."""
    usable = source.usable[first_row:]
    counts = usable.sum(axis=1)
    places = counts.cumsum() - counts
    for first in range(0, usable.shape[1], n_tickers):
        batch = slice(first, min(first + n_tickers, usable.shape[1]))
        counts = usable[:, batch].sum(axis=1)
        runs = np.split(source.rows(batch, first_row, comparisons), counts.cumsum()[:-1])
        for place, run in zip(places, runs, strict=True):
            if len(run):
                file.seek(int(place) * run[0].nbytes)
                file.write(run.data)
        places += counts
        del run, runs
    file.flush()
