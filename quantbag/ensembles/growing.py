"""Growing trees with either kernel: the training table, each thread's memory, and the threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from quantbag.ensembles.binning import Binned, in_threads
from quantbag.ensembles.core import histogram
from quantbag.ensembles.core.binned import BINNED_STATE, MAX_PENDING, BinnedTable, BinnedWork
from quantbag.ensembles.core.grow import NODE, PENDING, STATE, Grown, Rules, Table, Work, sort_keys
from quantbag.ensembles.core.histogram import BINS, CHUNK, UNITS
from quantbag.ensembles.core.partition import new_marks
from quantbag.ensembles.core.simd import PADDING
from quantbag.ensembles.core.split import PAIR
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array

AnyTable = Table | BinnedTable

# Entries of columns that the kernel visits before Python can see a Ctrl-C.
_EFFORT_PER_CALL = 20_000_000
_FIRST_VALUES = 2**23  # reserved at first; untouched memory costs nothing
# The largest table of bins that is also copied by column, which makes partitions quicker.
_COLUMN_BYTES = 2**29
_TRANSPOSED_ROWS = 2**16  # by one thread at a time
_KEEP_FROM = 1024  # rows from which subtracting histograms beats summing them
_SHARE_FROM = 2**19  # rows x features from which threads share a node
_NEVER = 2**62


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


def binned_table(rows: Binned, y: Array, weight: Array, n_jobs: int | None = None) -> BinnedTable:
    """Lay binned rows out for the kernel: by row, and by column too if there is room."""
    codes = np.ascontiguousarray(rows.codes).view()
    codes.flags.writeable = False  # as a memory map may be: Numba would compile for each kind
    columns = codes
    steps = (1, codes.shape[1])
    if codes.size <= _COLUMN_BYTES:
        columns = _by_column(codes, n_jobs)
        steps = (len(codes), 1)
    every_row = np.arange(len(y), dtype=np.int32)[None]
    return BinnedTable(codes, columns, steps, np.array(rows.edges, order="C"), every_row, y, weight)


def _by_column(codes: Array, n_jobs: int | None) -> Array:
    columns = np.empty(codes.shape[::-1], np.uint8)

    def copy_from(start: int) -> None:
        histogram.transpose(codes, start, min(start + _TRANSPOSED_ROWS, len(codes)), columns)

    in_threads(copy_from, range(0, len(codes), _TRANSPOSED_ROWS), n_jobs)
    columns.flags.writeable = False
    return columns


def grow_members(
    loop: Callable[..., None],
    table: AnyTable,
    rules: Rules,
    n_outputs: int,
    seeds: Array,
    settings: Sequence[Any],
    n_jobs: int | None = 1,
    *,
    independent: bool = True,
    same_target: bool = False,
) -> tuple[Trees, Array]:
    """Run one of the kernel's loops; return the trees and their gains (member x feature).

    Threads share out ``independent`` members, or else the large nodes of a binned tree.
    ``same_target`` promises that the loop never writes to ``work.y``, which saves each thread a
    copy.
    """
    cancelled = threading.Event()
    n_threads = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
    n_parts = min(n_threads, len(seeds)) if independent else 1

    def grow(part: Array) -> tuple[Trees, Array]:
        y = table.y if same_target else table.y.copy()
        if isinstance(table, Table):
            exact_work = _exact_work(table, y, n_outputs)
            return _grow(loop, table, rules, exact_work, part, settings, cancelled, n_outputs)
        work = _binned_work(table, rules, y, n_outputs)
        with _Crew(table, work, n_threads // n_parts) as crew:
            shared_loop = crew.around(loop)
            return _grow(shared_loop, table, rules, work, part, settings, cancelled, n_outputs)

    if n_parts == 1:
        return grow(seeds)
    try:
        parts = in_threads(grow, np.array_split(seeds, n_parts), n_parts)
    finally:
        cancelled.set()  # Ctrl-C reaches only this thread
    trees, gains = zip(*parts, strict=True)
    return Trees.joined(trees), np.concatenate(gains)


def _grow(
    loop: Callable[..., None],
    table: AnyTable,
    rules: Rules,
    work: Work | BinnedWork,
    seeds: Array,
    settings: Sequence[Any],
    cancelled: threading.Event,
    n_outputs: int,
) -> tuple[Trees, Array]:
    """Call ``loop`` until a member has grown for every seed, making room for their nodes."""
    room = min(len(seeds) * rules.max_nodes, _FIRST_VALUES // n_outputs)
    offsets = np.zeros(len(seeds) + 1, np.int64)
    gains = np.zeros((len(seeds), len(work.features)))
    grown = Grown(offsets, np.empty(room, NODE), np.empty((room, n_outputs)), gains)

    def resize(n_nodes: int) -> None:
        grown.nodes.resize(n_nodes, refcheck=False)
        grown.values.resize((n_nodes, n_outputs), refcheck=False)

    state = work.state[0]
    while state["member"] < len(seeds) and not state["stopped"] and not cancelled.is_set():
        needed = offsets[state["member"]] + rules.max_nodes
        if needed > len(grown.nodes):
            resize(needed + needed // 4)
        state["budget"] = _EFFORT_PER_CALL
        loop(table, rules, work, grown, seeds, *settings)
    n_members = state["member"]
    resize(offsets[n_members])
    trees = Trees(offsets[: n_members + 1], grown.nodes, grown.values)
    # A gain is infinite where the product of two minute weights rounds to zero.
    return trees, np.minimum(gains[:n_members], 1e300)


def _common_work(n_features: int, y: Array) -> dict[str, Array]:
    return {
        "scratch": np.zeros(len(y) + PADDING, np.int32),
        "spare": np.empty(2 * len(y), np.int32),
        "counts": np.zeros(len(y) + PADDING, np.int32)[: len(y)],
        "y": y,
        "features": np.empty(n_features, np.int64),
    }


def _exact_work(table: Table, y: Array, n_outputs: int) -> Work:
    return Work(
        state=np.zeros(1, STATE),
        pending=np.empty(len(y) + 1, PENDING),
        order=np.zeros(table.order.shape, np.int32),
        marks=new_marks(len(y)),
        pairs=np.empty(len(y), PAIR),
        sums=np.empty(n_outputs),
        many=True if n_outputs > 1 else None,
        **_common_work(len(table.x), y),
    )


def _binned_work(table: BinnedTable, rules: Rules, y: Array, n_outputs: int) -> BinnedWork:
    n_features = table.codes.shape[1]
    histogram_shape = (BINS, n_outputs, 2)
    state = np.zeros(1, BINNED_STATE)
    # The smaller child has about a third of the rows, so summing all its features pays unless a
    # split tries few.
    state["keep_from"] = _KEEP_FROM * n_outputs if 5 * rules.per_split >= rules.per_tree else _NEVER
    n_kept = (len(y) // int(state["keep_from"][0])).bit_length() + 1
    return BinnedWork(
        state=state,
        pending=np.empty(min(len(y), rules.max_nodes) + MAX_PENDING, PENDING),
        order=np.zeros((1, len(y) + PADDING), np.int32),
        tree_features=np.empty(rules.per_tree, np.int64),
        places=np.empty(n_features, np.int64),
        units=np.empty(len(y), UNITS),
        sums=np.empty((MAX_PENDING + 2, n_outputs, 2), np.int64),
        means=np.empty(n_outputs),
        kept=np.empty((n_kept, rules.per_tree, *histogram_shape), np.int64),
        tried=np.empty((rules.per_split, *histogram_shape), np.int64),
        sparse=np.zeros(histogram_shape, np.int64),
        chunk=np.zeros((2, 2 * CHUNK), np.int64),
        seen=np.zeros(BINS, np.uint8),
        bins=np.empty(BINS + 1, np.uint8),
        **_common_work(n_features, y),
    )


class _Crew(ThreadPoolExecutor):
    """Threads that sum the histograms of a large node, each for a part of its rows."""

    def __init__(self, table: BinnedTable, work: BinnedWork, n_threads: int) -> None:
        super().__init__(n_threads)
        self.table = table
        self.work = work
        work.state["share_from"] = (
            _SHARE_FROM // len(work.tree_features) + 1 if n_threads > 1 else _NEVER
        )
        self.memory = [
            (work.chunk.copy(), work.seen.copy(), np.empty_like(work.kept[0]))
            for _ in range(n_threads - 1)
        ]

    def around(self, loop: Callable[..., None]) -> Callable[..., None]:
        """``loop``, followed by any summing that it stopped to ask for."""

        def step(*arguments: Any) -> None:
            loop(*arguments)
            if self.work.state[0]["filled"] < 0:
                self._fill()

        return step

    def _fill(self) -> None:
        work = self.work
        state = work.state[0]
        entry = work.pending[state["n_pending"] - 1]
        out = work.kept[state["n_pending"] - 1]
        first, *rest = np.array_split(
            work.order[0, entry["start"] : entry["end"]], len(self.memory) + 1
        )

        def fill(rows: Array, memory: tuple[Array, Array, Array]) -> Array:
            histogram.fill(
                self.table.codes, rows, work.units, state["count_bits"], work.tree_features, *memory
            )
            return memory[-1]

        others = self.map(fill, rest, self.memory)
        fill(first, (work.chunk, work.seen, out))
        for part in others:
            out += part
        state["filled"] = 1
