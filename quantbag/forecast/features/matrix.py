"""``Matrix``: a study's features, held once as float32, in memory or in a file that has no name.

The system frees a file with no name when its process ends, however it ends, so nothing is left to
clean up.
"""

import mmap
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from quantbag.timing import Ints

Singles = NDArray[np.float32]
BLOCK_BYTES = 2**26


def rows_in_a_block(n_features: int) -> int:
    return max(BLOCK_BYTES // (4 * n_features), 1)


class Matrix:
    """Row x feature, as numbered ``blocks`` of ``step`` rows, from row number ``first`` on."""

    def __init__(
        self, blocks: Mapping[int, Singles], step: int, n_features: int, first: int = 0
    ) -> None:
        self.first = first
        self.blocks = blocks
        self.step = step
        self.n_features = n_features
        self.of_thread = threading.local()
        """What each thread keeps from one fit for its next."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self._all_blocks, self.step, self.n_features, self.first)

    @cached_property
    def _all_blocks(self) -> dict[int, Singles]:
        """The same arrays each time, since joblib hands an array that it has seen to its processes
        only once.
        """
        return dict(self.blocks)

    def prepare(self, first_row: int, *, check: bool = True) -> None:
        """Do nothing: unlike a ``LazyMatrix``, it has its rows already."""

    def take(self, rows: Ints, feature: int | slice = slice(None)) -> Singles:
        """These rows, which are in order. Neighbours in one block are not copied."""
        if self.first:
            rows = rows - self.first
        parts = self._parts(rows, feature)
        if len(rows) and rows[0] // self.step == rows[-1] // self.step:
            return next(parts)[1]
        out = np.empty(
            (len(rows), self.n_features) if isinstance(feature, slice) else len(rows), np.float32
        )
        for place, part in parts:
            out[place] = part
        return out

    def _parts(self, rows: Ints, feature: int | slice) -> Iterator[tuple[slice, Singles]]:
        numbers = range(rows[0] // self.step, rows[-1] // self.step + 2) if len(rows) else range(0)
        for number, (first, end) in zip(
            numbers, pairwise(rows.searchsorted(np.multiply(numbers, self.step))), strict=False
        ):
            if end > first:
                own = rows[first:end] - number * self.step
                adjacent = own[-1] - own[0] + 1 == len(own) and (own[1:] > own[:-1]).all()
                yield (
                    slice(first, end),
                    self.blocks[number][slice(own[0], own[-1] + 1) if adjacent else own, feature],
                )


class FileBlocks(Mapping[int, Singles]):
    """Each block is mapped afresh when asked for, so it takes this process's memory only while it
    is in use.
    """

    def __init__(self, file: IO[bytes], n_rows: int, n_features: int) -> None:
        self._file = file
        self._shape = (n_rows, n_features)
        self.step = rows_in_a_block(n_features)
        weakref.finalize(self, file.close)

    def __getitem__(self, number: int) -> Singles:
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, np.float32).reshape(self._shape)[
            number * self.step : (number + 1) * self.step
        ]

    def __len__(self) -> int:
        return -(-self._shape[0] // self.step)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))
