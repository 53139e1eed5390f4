"""Fitted trees as flat arrays: growing them with the kernel, and asking them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from quantbag.ensembles.core.grow import LEAF, NODE, PENDING, STATE, Grown, Rules, Table, Work, sort_keys
from quantbag.ensembles.core.jit import Array
from quantbag.ensembles.core.predict import add_members
from quantbag.ensembles.core.simd import PADDING
from quantbag.ensembles.core.split import PAIR

_EFFORT_PER_CALL = 20_000_000  # entries of columns that the kernel visits before Python can see a Ctrl-C
_FIRST_VALUES = 2**23  # reserved at first; untouched memory costs nothing
_BLOCK_ROWS = 8192  # sent down a tree together
_ANSWERS_PER_CALL = 2**20  # rows x members


@dataclass(frozen=True)
class Trees:
    """Trees end to end. Member m is ``nodes[offsets[m] : offsets[m + 1]]``; ``values`` is node x output."""

    offsets: Array
    nodes: Array
    values: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def add(self, x: Array, first: int, scales: Array, out: Array) -> None:
        """Add ``scales[i]`` times member ``first + i``'s values at ``x`` (float32, feature x row) to ``out[i]``
        (row x output), or all of them in turn to ``out[0]`` if that is the only one."""
        if first + len(scales) > len(self):
            raise ValueError(f"Member {first + len(scales) - 1} was asked for, and there are {len(self)}.")
        block = min(x.shape[1], _BLOCK_ROWS)
        rows, pending = np.zeros((2, block + PADDING), np.int32), np.empty(block + 1, PENDING)
        step = max(_ANSWERS_PER_CALL // out[0].size, 1)
        for i in range(0, len(scales), step):
            part = out[i : i + step] if len(out) > 1 else out
            add_members(
                self.offsets[first + i :], self.nodes, self.values, scales[i : i + step], x, rows, pending, part
            )

    def answers(self, x: Array, first: int, stop: int) -> Array:
        """The values of members ``first:stop``: member x row x output."""
        out = np.zeros((stop - first, x.shape[1], self.values.shape[1]))
        self.add(x, first, np.ones(stop - first), out)
        return out

    @cached_property
    def ranked(self) -> tuple["Trees", Array, Array]:
        """These trees with each leaf's value replaced by its rank, no two alike; and each rank's value and member."""
        leaves = np.flatnonzero(self.nodes["feature"] == LEAF)
        values, ranks = self.values[leaves, 0], np.zeros(self.values.shape)
        members = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(leaves.searchsorted(self.offsets)))
        order = values.argsort()
        ranks[leaves[order], 0] = np.arange(len(order))
        return Trees(self.offsets, self.nodes, ranks), values[order], members[order]

    def is_sound(self, n_features: int) -> bool:
        """Whether every path stays inside its tree and ends, which the kernel takes on trust."""
        sizes = np.diff(self.offsets)
        if len(self) < 1 or self.offsets[0] != 0 or sizes.min() < 1:
            return False
        if not self.offsets[-1] == len(self.nodes) == len(self.values):
            return False
        feature, left = self.nodes["feature"], self.nodes["left"]
        index = np.arange(len(self.nodes)) - np.repeat(self.offsets[:-1], sizes)
        splits = (feature >= 0) & (feature < n_features) & (left > index) & (left < np.repeat(sizes, sizes) - 1)
        return bool((splits | (feature == LEAF)).all())


def sorted_table(x: Array, y: Array, weight: Array) -> Table:
    """Sort each feature of ``x`` (float32, feature x row), once for the whole fit."""
    order = np.zeros((len(x), len(y) + PADDING), np.int32)
    step = max(2**20 // len(y), 1)
    for first in range(0, len(x), step):
        bits = x[first : first + step].view(np.int32)
        keys = np.empty(bits.shape, np.int64)
        sort_keys(bits, keys)
        keys.sort()
        order[first : first + step, : len(y)] = keys  # the low half is the row
    return Table(x, order, y, weight)


def grow_members(
    loop: Callable[..., None],
    table: Table,
    rules: Rules,
    n_outputs: int,
    seeds: Array,
    settings: Sequence[Any],
    n_jobs: int | None = 1,
) -> tuple[Trees, Array]:
    """Run one of the kernel's loops over members; return the trees and their gains (member x feature).

    Only independent members may have ``n_jobs``.
    """
    cancelled = threading.Event()
    n_threads = 1 if n_jobs == 1 else min(effective_n_jobs(n_jobs), len(seeds))
    if n_threads == 1:
        return _grow(loop, table, rules, n_outputs, seeds, settings, cancelled)
    try:
        parts = Parallel(n_threads, require="sharedmem")(
            delayed(_grow)(loop, table, rules, n_outputs, some, settings, cancelled)
            for some in np.array_split(seeds, n_threads)
        )
    finally:
        cancelled.set()  # Ctrl-C reaches only this thread
    offsets = np.concatenate([[0], *(np.diff(trees.offsets) for trees, _ in parts)]).cumsum()
    nodes, values = (np.concatenate([getattr(trees, name) for trees, _ in parts]) for name in ("nodes", "values"))
    return Trees(offsets, nodes, values), np.concatenate([gains for _, gains in parts])


def _grow(
    loop: Callable[..., None],
    table: Table,
    rules: Rules,
    n_outputs: int,
    seeds: Array,
    settings: Sequence[Any],
    cancelled: threading.Event,
) -> tuple[Trees, Array]:
    n_features, n_rows = table.x.shape
    work = Work(
        state=np.zeros(1, STATE),
        pending=np.empty(n_rows + 1, PENDING),
        order=np.zeros(table.order.shape, np.int32),
        scratch=np.zeros(n_rows + PADDING, np.int32),
        spare=np.empty(2 * n_rows, np.int32),
        counts=np.zeros(n_rows + PADDING, np.int32)[:n_rows],
        marks=np.zeros(n_rows // 32 + 1, np.int32),
        pairs=np.empty(n_rows, PAIR),
        y=table.y.copy(),
        features=np.empty(n_features, np.int64),
        sums=np.empty(n_outputs),
    )
    room = min(len(seeds) * rules.max_nodes, _FIRST_VALUES // n_outputs)
    offsets, gains = np.zeros(len(seeds) + 1, np.int64), np.zeros((len(seeds), n_features))
    grown = Grown(offsets, np.empty(room, NODE), np.empty((room, n_outputs)), gains)

    def resize(n_nodes: int) -> None:
        grown.nodes.resize(n_nodes, refcheck=False)
        grown.values.resize((n_nodes, n_outputs), refcheck=False)

    state = work.state[0]
    while state["member"] < len(seeds) and not state["stopped"] and not cancelled.is_set():
        if (needed := offsets[state["member"]] + rules.max_nodes) > len(grown.nodes):
            resize(needed + needed // 4)
        state["budget"] = _EFFORT_PER_CALL
        loop(table, rules, work, grown, seeds, *settings)
    n_members = state["member"]
    resize(offsets[n_members])
    return Trees(offsets[: n_members + 1], grown.nodes, grown.values), gains[:n_members]
