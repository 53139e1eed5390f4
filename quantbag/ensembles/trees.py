"""Fitted trees as flat arrays, and asking them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantbag.ensembles.binning import BinnedColumns
from quantbag.ensembles.core.grow import LEAF, NODE, PENDING
from quantbag.ensembles.core.predict import DAMAGED, add_members
from quantbag.ensembles.core.simd import PADDING
from quantbag.jit import Array

# Feature x row. A small table is C-ordered float32. A large one stays a view of the caller's, and
# is read in blocks.
Columns = Array | BinnedColumns

_BLOCK_ROWS = 8192  # sent down a tree together
_ANSWERS_PER_CALL = 2**20  # rows x members


def blocks(x: Columns) -> Iterator[tuple[slice, Array]]:
    """Yield ``x`` in blocks of C-ordered float32, each with the rows that it holds.

    An array that is so already is one block.
    """
    ready = (
        isinstance(x, np.ndarray)
        and x.dtype == np.float32
        and x.flags.c_contiguous
        and x.flags.writeable
    )
    step = x.shape[1] if ready else _BLOCK_ROWS
    for first in range(0, x.shape[1], step):
        rows = slice(first, first + step)
        yield rows, np.require(x[:, rows], np.float32, ["C", "W"])


@dataclass(frozen=True)
class Trees:
    """Trees end to end.

    Member m is ``nodes[offsets[m] : offsets[m + 1]]``; ``values`` is node x output.
    """

    offsets: Array
    nodes: Array
    values: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[type["Trees"], tuple[Array, Array, Array]]:
        # Leave out what is cached, which would be taken on trust.
        return type(self), (self.offsets, self.nodes, self.values)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        """The members of all ``parts``, in order."""
        offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
        nodes = np.concatenate([part.nodes for part in parts])
        values = np.concatenate([part.values for part in parts])
        return cls(offsets, nodes, values)

    def add(self, x: Columns, first: int, scales: Array, out: Array) -> None:
        """Add ``scales[i]`` times member ``first + i``'s values at ``x`` to ``out[i]``.

        ``out`` is member x row x output. Where it has one member, all are added to that in turn.
        """
        self._check_arrays()
        members_exist = 0 <= first <= len(self) - len(scales)
        if not members_exist or out.shape[1:] != (x.shape[1], self.values.shape[1]):
            raise ValueError(DAMAGED)
        block = min(x.shape[1], _BLOCK_ROWS)
        pending = np.empty(block + 1, PENDING)
        for place, columns in blocks(x):
            # Made afresh, as a stale entry could lie past a shorter block.
            rows = np.zeros((2, block + PADDING), np.int32)
            skip = place.start
            step = max(_ANSWERS_PER_CALL // (columns.shape[1] * out.shape[2]), 1)
            for i in range(0, len(scales), step):
                part = out[i : i + step] if len(out) > 1 else out
                offsets = self.offsets[first + i :]
                add_members(
                    offsets,
                    self.nodes,
                    self.values,
                    scales[i : i + step],
                    columns,
                    rows,
                    pending,
                    part,
                    skip,
                )

    def answers(self, x: Columns, first: int, stop: int) -> Array:
        """The values of members ``first:stop``: member x row x output."""
        out = np.zeros((stop - first, x.shape[1], self.values.shape[1]))
        self.add(x, first, np.ones(stop - first), out)
        return out

    @cached_property
    def ranked(self) -> tuple["Trees", Array, Array]:
        """These trees with distinct ranks for leaf values; and each rank's value and member."""
        if not self.is_sound(2**31 - 1):
            raise ValueError(DAMAGED)
        leaves = np.flatnonzero(self.nodes["feature"] == LEAF)
        values = self.values[leaves, 0]
        ranks = np.zeros(self.values.shape)
        members = np.repeat(
            np.arange(len(self), dtype=np.int32), np.diff(leaves.searchsorted(self.offsets))
        )
        order = values.argsort()
        ranks[leaves[order], 0] = np.arange(len(order))
        return Trees(self.offsets, self.nodes, ranks), values[order], members[order]

    def is_sound(self, n_features: int) -> bool:
        """Whether every path stays inside its tree and ends."""
        self._check_arrays()
        sizes = np.diff(self.offsets)
        if len(self) < 1 or self.offsets[0] != 0 or sizes.min() < 1:
            return False
        if not self.offsets[-1] == len(self.nodes) == len(self.values):
            return False
        feature = self.nodes["feature"]
        left = self.nodes["left"]
        index = np.arange(len(self.nodes)) - np.repeat(self.offsets[:-1], sizes)
        splits = (
            (feature >= 0)
            & (feature < n_features)
            & (left > index)
            & (left < np.repeat(sizes, sizes) - 1)
        )
        return bool((splits | (feature == LEAF)).all())

    def cuts_only_at(self, edges: Array) -> bool:
        """Whether every threshold is one of its feature's ``edges``."""
        splits = self.nodes[self.nodes["feature"] != LEAF]
        ours = splits["feature"].astype(np.int64) << 32 | splits["threshold"].view(np.uint32)
        return bool(
            np.isin(ours, np.arange(len(edges))[:, None] << 32 | edges.view(np.uint32)).all()
        )

    def _check_arrays(self) -> None:
        """Check the arrays' types and lengths. The kernel checks each node that it visits."""
        for array, kind, n_axes in (
            (self.offsets, np.int64, 1),
            (self.nodes, NODE, 1),
            (self.values, np.float64, 2),
        ):
            if not (isinstance(array, np.ndarray) and array.dtype == kind and array.ndim == n_axes):
                raise ValueError(DAMAGED)
        if len(self.nodes) != len(self.values):
            raise ValueError(DAMAGED)
