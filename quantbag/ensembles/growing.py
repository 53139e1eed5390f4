"""Growing trees with either kernel: the table of training rows, each thread's memory, and the
threads.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from quantbag.ensembles.binning import Binned
from quantbag.ensembles.core import histogram
from quantbag.ensembles.core.binned import BINNED_STATE, MAX_PENDING, BinnedTable, BinnedWork
from quantbag.ensembles.core.grow import NODE, PENDING, STATE, Grown, Rules, Table, Work, sort_keys
from quantbag.ensembles.core.histogram import BINS, CHUNK, UNITS
from quantbag.ensembles.core.simd import PADDING
from quantbag.ensembles.core.split import HELD_WORDS, PAIR
from quantbag.ensembles.trees import Trees
from quantbag.jit import Array

AnyTable = Table | BinnedTable

_EFFORT_PER_CALL = (
    20_000_000  # entries of columns that the kernel visits before Python can see a Ctrl-C
)
_FIRST_VALUES = 2**23  # reserved at first; untouched memory costs nothing
_COLUMN_BYTES = (
    2**29
)  # the largest table of bins that is also copied by column, which makes partitions quicker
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


def binned_table(rows: Binned, y: Array, weight: Array) -> BinnedTable:
    codes = columns = np.ascontiguousarray(rows.codes).view()
    steps = 1, codes.shape[1]
    if codes.size <= _COLUMN_BYTES:
        columns = np.empty(codes.shape[::-1], np.uint8)
        steps = (len(codes), 1)
    codes.flags.writeable = False  # as a memory map may be: Numba would compile for each kind
    if columns is not codes:
        histogram.transpose(codes, columns)
        columns.flags.writeable = False
    every_row = np.arange(len(y), dtype=np.int32)[None]
    return BinnedTable(codes, columns, steps, np.array(rows.edges, order="C"), every_row, y, weight)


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
    """Run one of the kernel's loops over members; return the trees and their gains (member x
    feature).

    Threads share out ``independent`` members, or else the large nodes of a binned tree.
    ``same_target`` promises that the loop never writes to ``work.y``, which saves each thread a
    copy.
    """
    cancelled = threading.Event()
    n_threads = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
    n_parts = min(n_threads, len(seeds)) if independent else 1

    def grow(some: Array) -> tuple[Trees, Array]:
        y = table.y if same_target else table.y.copy()
        if isinstance(table, Table):
            return _grow(
                loop,
                table,
                rules,
                _exact_work(table, y, n_outputs),
                some,
                settings,
                cancelled,
                n_outputs,
            )
        work = _binned_work(table, rules, y, n_outputs)
        with _Crew(table, work, n_threads // n_parts) as crew:
            return _grow(
                crew.around(loop), table, rules, work, some, settings, cancelled, n_outputs
            )

    if n_parts == 1:
        return grow(seeds)
    try:
        parts = Parallel(n_parts, require="sharedmem")(
            map(delayed(grow), np.array_split(seeds, n_parts))
        )
    finally:
        cancelled.set()  # Ctrl-C reaches only this thread
    return Trees.joined([trees for trees, _ in parts]), np.concatenate(
        [gains for _, gains in parts]
    )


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
    return Trees(offsets[: n_members + 1], grown.nodes, grown.values), gains[:n_members]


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
        marks=np.zeros(len(y) // 32 + HELD_WORDS, np.int32)[: len(y) // 32 + 1],
        pairs=np.empty(len(y), PAIR),
        sums=np.empty(n_outputs),
        many=(True,) * (n_outputs > 1),
        **_common_work(len(table.x), y),
    )


def _binned_work(table: BinnedTable, rules: Rules, y: Array, n_outputs: int) -> BinnedWork:
    n_features = table.codes.shape[1]
    one = (BINS, n_outputs, 2)
    state = np.zeros(1, BINNED_STATE)
    # The smaller child has about a third of the rows, so summing all its features pays unless a
    # split tries few.
    state["keep_from"] = _KEEP_FROM * n_outputs if 5 * rules.per_split >= rules.per_tree else _NEVER
    n_kept = (len(y) // int(state["keep_from"][0])).bit_length() + 1
    return BinnedWork(
        state=state,
        pending=np.empty(min(len(y), rules.max_nodes) + MAX_PENDING, PENDING),
        order=np.zeros((1, len(y) + PADDING), np.int32),
        own=np.empty(rules.per_tree, np.int64),
        places=np.empty(n_features, np.int64),
        units=np.empty(len(y), UNITS),
        sums=np.empty((MAX_PENDING + 2, n_outputs, 2), np.int64),
        means=np.empty(n_outputs),
        kept=np.empty((n_kept, rules.per_tree, *one), np.int64),
        tried=np.empty((rules.per_split, *one), np.int64),
        sparse=np.zeros(one, np.int64),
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
        work.state["share_from"] = _SHARE_FROM // len(work.own) + 1 if n_threads > 1 else _NEVER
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
        work, state = self.work, self.work.state[0]
        entry = work.pending[state["n_pending"] - 1]
        out = work.kept[state["n_pending"] - 1]
        first, *rest = np.array_split(
            work.order[0, entry["start"] : entry["end"]], len(self.memory) + 1
        )

        def fill(rows: Array, memory: tuple[Array, Array, Array]) -> Array:
            histogram.fill(
                self.table.codes, rows, work.units, state["count_bits"], work.own, *memory
            )
            return memory[-1]

        others = self.map(fill, rest, self.memory)
        fill(first, (work.chunk, work.seen, out))
        for part in others:
            out += part
        state["filled"] = 1
