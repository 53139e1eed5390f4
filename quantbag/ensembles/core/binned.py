"""Growing one tree on binned features.

A node is a range ``start:end`` of ``BinnedWork.order[0]``. A large node has the histograms of all
its tree's features: those of its smaller child are summed, and the larger child's are what remains.
Other nodes sum only the features that they try. Every way gives the same integers, so these choices
decide the time and never the tree.

The smaller child is grown first, so few nodes are ever pending, and a node's place among them is
also the place of its sums and histograms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from quantbag.ensembles.core import histogram
from quantbag.ensembles.core.draw import random_bits
from quantbag.ensembles.core.grow import LEAF, STATE, Grown, Rules, draw_feature, may_split, push
from quantbag.ensembles.core.histogram import MISSING, partition_by_bin
from quantbag.ensembles.core.simd import leading_zeros
from quantbag.jit import ZERO, Array, inline, routine

MAX_PENDING = 34
_FEW_ROWS = 200  # a node of fewer visits only the bins that it fills
_SMALLEST = 1e-280  # keeps the scales finite

BINNED_STATE = np.dtype(
    STATE.descr
    + [(name, np.float64) for name in ("centre", "weight_scale", "target_scale")]
    + [(name, np.int64) for name in ("count_bits", "keep_from", "share_from", "wanted", "filled")]
)
# keep_from: the rows from which a node has all histograms. share_from: those from which threads
# should sum them. wanted: whether the last pending node is waiting for its histograms. filled:
# whether threads have summed them.


class BinnedTable(NamedTuple):
    """The training rows, which threads share."""

    codes: Array  # uint8, row x feature: each value's bin
    columns: Array  # the same by feature, or ``codes`` itself where a copy would be too large
    steps: tuple[int, int]  # in ``columns``: from feature to feature, and from row to row
    edges: Array  # float32, feature x bin: the largest value in the bin
    order: Array  # int32, 1 x row: every row
    y: Array
    weight: Array  # all positive


class BinnedWork(NamedTuple):
    """One thread's memory. The fields up to ``features`` are as in ``Work``."""

    state: Array  # one BINNED_STATE
    pending: Array  # ``column`` says whether the node has all histograms
    order: Array
    scratch: Array
    spare: Array
    counts: Array
    y: Array
    features: Array
    tree_features: Array  # the tree's features, in rising order
    places: Array  # of each feature in ``tree_features``
    units: Array  # UNITS for each row of the sample
    sums: Array  # (pending node, then two spare) x output x 2, as in a histogram
    means: Array  # of the node's outputs, in units
    kept: Array  # pending node x tree's feature x bin x output x 2
    tried: Array  # feature tried x bin x output x 2
    sparse: Array  # bin x output x 2, all zero between uses
    chunk: Array
    seen: Array  # uint8, a flag for each bin, all clear between uses
    bins: Array


@inline
def _scale(size: float, bits: int) -> float:
    """The largest power of two that keeps ``size`` under ``2**bits``."""
    return math.ldexp(1.0, bits - math.frexp(max(size, _SMALLEST))[1])


@inline
def _to_units(work: BinnedWork, rows: Array, row_weight: Array) -> None:
    """Scale the sample's weights and targets to the largest whole numbers that can be summed."""
    state = work.state[0]
    y = work.y
    counts = work.counts
    sums = work.sums[0]
    one_output = len(work.means) == 1
    # Targets are measured from a typical one, so that a large offset costs no digits.
    a = y[rows[0]]
    b = y[rows[len(rows) // 2]]
    c = y[rows[len(rows) - 1]]
    centre = max(min(a, b), min(max(a, b), c)) if one_output else 0.0
    total = furthest = 0.0
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        total = total + counts[row] * row_weight[row]
        furthest = max(furthest, abs(y[row] - centre))
    bits = 64 - leading_zeros(len(rows))
    weight_scale = _scale(total, 61 - bits)
    target_scale = _scale(furthest, bits - 1) if one_output else 1.0
    sums[:] = 0
    held = summed = ZERO
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        weight = np.float32(max(np.rint(counts[row] * row_weight[row] * weight_scale), 1.0))
        target = np.float32((y[row] - centre) * target_scale * weight if one_output else y[row])
        work.units[row].weight = weight
        work.units[row].target = target
        held = held + (np.int64(weight) << bits) + 1
        summed = summed + np.int64(target)
        if not one_output:
            sums[np.int64(target), 1] += np.int64(weight)
    sums[0, 0] = held  # Only the sum over the outputs is read.
    if one_output:
        sums[0, 1] = summed
    state.centre = centre
    state.weight_scale = weight_scale
    state.target_scale = target_scale
    state.count_bits = bits
    state.root_weight = held >> bits


@routine
def plant(table: BinnedTable, rules: Rules, work: BinnedWork, row_weight: Array, seed: int) -> None:
    """Begin a tree on the rows in ``work.counts``. Each weighs its count times ``row_weight``."""
    state = work.state[0]
    features = work.features
    rows = work.order[0]
    n_present = 0
    for row in range(len(table.y)):
        rows[np.uint64(n_present)] = row
        n_present += work.counts[row] != 0
    _to_units(work, rows[:n_present], row_weight)
    state.seed = random_bits(seed, -1)
    for i in range(len(features)):
        features[i] = i
        work.places[i] = -1
    for i in range(rules.per_tree):
        work.places[draw_feature(features, i, len(features), state.seed, -1 - i)] = 0
    n_chosen = 0
    for feature in range(len(features)):
        if work.places[feature] == 0:
            work.tree_features[n_chosen] = feature
            work.places[feature] = n_chosen
            n_chosen += 1
    state.wanted = n_present >= state.keep_from
    push(work.pending, ZERO, ZERO, ZERO, n_present, ZERO, state.wanted)
    state.n_pending = state.n_nodes = 1
    state.budget -= 8 * len(table.y)


@inline
def _fill(table: BinnedTable, work: BinnedWork, rows: Array, features: Array, out: Array) -> None:
    histogram.fill(
        table.codes,
        rows,
        work.units,
        work.state[0].count_bits,
        features,
        work.chunk,
        work.seen,
        out,
    )


@inline
def _supply_histograms(table: BinnedTable, work: BinnedWork) -> bool:
    """Sum the last pending node's histograms, and subtract them to leave its sibling's.

    Return False to ask Python to have threads do the summing.
    """
    state = work.state[0]
    at = state.n_pending - 1
    rows = work.order[0, work.pending[at].start : work.pending[at].end]
    if not state.filled:
        if len(rows) >= state.share_from:
            state.budget = 0
            state.filled = -1
            return False
        _fill(table, work, rows, work.tree_features, work.kept[at])
        state.budget -= len(rows) * len(work.tree_features)
    if at > 0:
        histogram.subtract(work.kept[at - 1], work.kept[at])
    state.wanted = state.filled = 0
    return True


@inline
def _sum_bins(counted: Array, bins: Array, with_missing: bool, out: Array) -> None:
    """Add up some bins of a histogram into ``out`` (output x 2)."""
    for k in range(len(out)):
        held = counted[MISSING, k, 0] * with_missing
        target = counted[MISSING, k, 1] * with_missing
        for code in bins:
            held = held + counted[code, k, 0]
            target = target + counted[code, k, 1]
        out[k, 0] = held
        out[k, 1] = target


@routine
def _best_split(
    table: BinnedTable, rules: Rules, work: BinnedWork, at: int, whole: int
) -> tuple[float, int, int, bool, bool]:
    """Find a node's best split, and put its left side's sums in ``work.sums[-1]``.

    Return its score, its feature, its last bin on the left, whether any rows are missing, and
    whether they go left.

    As in scikit-learn, features are tried in random order, and more than ``per_split`` if all so
    far were constant.
    """
    state = work.state[0]
    entry = work.pending[at]
    features = work.features
    bins = work.bins
    rows = work.order[0, entry.start : entry.end]
    draws = entry.node * rules.per_tree
    min_weight = max(rules.min_weight * state.weight_scale, rules.min_share * state.root_weight)
    limits = (state.count_bits, rules.min_leaf, min_weight)
    running = work.sums[-2]
    left = work.sums[-1]
    few = len(rows) < _FEW_ROWS and not entry.column
    for tried in range(rules.per_split):
        draw_feature(features, tried, rules.per_tree, state.seed, draws + tried)
    if few:
        histogram.load_chunk(table.codes, rows, work.units, state.count_bits, len(left), work.chunk)
    elif not entry.column:
        _fill(table, work, rows, features[: rules.per_split], work.tried)
    best = -1.0
    best_feature = LEAF
    best_last = 0
    any_missing = False
    missing_left = False
    varies = False
    for tried in range(rules.per_tree):
        if tried >= rules.per_split:
            if varies:
                break
            draw_feature(features, tried, rules.per_tree, state.seed, draws + tried)
            if not (few or entry.column):
                _fill(table, work, rows, features[tried : tried + 1], work.tried)
        feature = features[tried]
        if few:
            counted = work.sparse
            histogram.add_feature(table.codes, feature, work.chunk, len(rows), work.seen, counted)
            n_bins = histogram.list_seen(work.seen, bins)
        else:
            if entry.column:
                counted = work.kept[at, work.places[feature]]
            else:
                counted = work.tried[tried if tried < rules.per_split else 0]
            n_bins = histogram.list_filled(counted, bins)
        varies |= n_bins > 1
        missing = bins[n_bins - 1] == MISSING
        # First with the missing rows on the right, then on the left.
        for moved in range(2 if missing and n_bins > 2 else 1):
            _sum_bins(counted, bins[:0], moved > 0, running)
            score, i = histogram.scan_bins(
                counted, bins[: n_bins - 1 - moved], running, whole, work.means, limits, best
            )
            if i >= 0:
                best = score
                best_feature = feature
                any_missing = missing
                missing_left = moved > 0
                # Cut halfway across any empty bins.
                best_last = (
                    MISSING - 1
                    if bins[i + 1] == MISSING
                    else (np.int64(bins[i]) + bins[i + 1]) // 2
                )
                _sum_bins(counted, bins[: i + 1], missing_left, left)
        for code in bins[: n_bins * few]:
            for k in range(len(left)):
                counted[code, k, 0] = counted[code, k, 1] = 0
    return best, best_feature, best_last, any_missing, missing_left


@inline
def _held(sums: Array) -> int:
    """Add up the weight and count of a node's rows, packed as in a histogram."""
    held = 0
    for k in range(len(sums)):
        held += sums[k, 0]
    return held


@inline
def _push_children(rules: Rules, work: BinnedWork, at: int, middle: int) -> None:
    """Put the larger child in its parent's place, and the smaller after it."""
    state = work.state[0]
    parent = work.pending[at]
    sums = work.sums
    start = parent.start
    end = parent.end
    depth = parent.depth + 1
    larger = max(middle - start, end - middle)
    right_is_larger = end - middle > middle - start
    state.wanted = parent.column and larger >= state.keep_from and may_split(rules, larger, depth)
    push(work.pending, at + right_is_larger, state.n_nodes, start, middle, depth, state.wanted)
    push(
        work.pending, at + 1 - right_is_larger, state.n_nodes + 1, middle, end, depth, state.wanted
    )
    for k in range(sums.shape[1]):
        for j in range(2):
            left = sums[-1, k, j]
            right = sums[at, k, j] - sums[-1, k, j]
            sums[at + right_is_larger, k, j] = left
            sums[at + 1 - right_is_larger, k, j] = right
    state.n_pending += 2
    state.n_nodes += 2


@routine
def grow(table: BinnedTable, rules: Rules, work: BinnedWork, grown: Grown) -> bool:
    """Carry on with the planted tree. Return whether it was finished, and so became a member."""
    state = work.state[0]
    y = work.y
    root = grown.offsets[state.member]
    bits = state.count_bits
    while state.n_pending > 0:
        if state.budget <= 0 or (state.wanted and not _supply_histograms(table, work)):
            return False
        at = state.n_pending = state.n_pending - 1
        entry = work.pending[at]
        whole = _held(work.sums[at])
        rows = work.order[0, entry.start : entry.end]
        node = grown.nodes[root + entry.node]
        values = grown.values[root + entry.node]
        weight = np.float64(whole >> bits)
        for k in range(len(values)):
            work.means[k] = work.sums[at, k, 1] / weight
            values[k] = state.centre + work.means[k] / state.target_scale
        node.feature = LEAF
        node.threshold = 0.0
        node.left = 0
        node.missing_left = False
        node.share = weight / state.root_weight
        if not may_split(rules, len(rows), entry.depth):
            continue
        alike = 1
        while alike < len(rows) and y[rows[alike]] == y[rows[0]]:
            alike += 1
        if alike == len(rows):
            continue

        visits = histogram.BINS if entry.column else histogram.BINS + len(rows)
        state.budget -= visits * rules.per_split * len(values) + len(rows)
        score, feature, last, any_missing, missing_left = _best_split(table, rules, work, at, whole)
        gain = score / state.target_scale / state.target_scale * (weight / state.root_weight)
        if feature == LEAF or gain < rules.min_gain:
            continue
        n_left = _held(work.sums[-1]) & ((1 << bits) - 1)
        node.feature = feature
        node.threshold = table.edges[feature, last]
        node.left = state.n_nodes
        # Where none is missing now, a missing value will follow the larger child.
        node.missing_left = missing_left if any_missing else 2 * n_left > len(rows)
        grown.gains[state.member, feature] += gain
        if may_split(rules, max(n_left, len(rows) - n_left), entry.depth + 1):
            partition_by_bin(
                table.columns, table.steps, feature, last, missing_left, rows, work.scratch
            )
        _push_children(rules, work, at, entry.start + n_left)
    state.member += 1
    grown.offsets[state.member] = root + state.n_nodes
    return True


@inline
def divide(table: BinnedTable, node: Any, rows: Array, start: int, end: int, scratch: Array) -> int:
    """Partition ``rows[start:end]`` as a grown node does; return where its right side begins."""
    feature = ZERO + node.feature
    some = rows[start:end]
    edges = table.edges[feature]
    last = ZERO
    while edges[last] < node.threshold:
        last += 1
    last = MISSING - 1 if node.threshold == np.inf else last
    return start + partition_by_bin(
        table.columns, table.steps, feature, last, node.missing_left, some, scratch
    )
