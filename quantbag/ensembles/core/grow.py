"""Growing one exact CART tree.

Each column is sorted once a fit. A sample is a weight for each row, and a node is a range
``start:end`` that holds the same rows in every column of ``Work.order``, sorted by that column with
missing values last. Splitting a node partitions that range of each column stably, so nothing is
ever sorted again. All state lives in ``Work``: growth can stop between two nodes, to let Python see
a Ctrl-C, and carry on in the next call.

References
----------
Breiman, Friedman, Olshen and Stone (1984). Classification and Regression Trees.
"""

from typing import Any, NamedTuple

import numpy as np

from quantbag.ensembles.core.draw import pick, random_bits
from quantbag.ensembles.core.partition import mark_test, mark_undrawn, partition_by_mark, toggle
from quantbag.ensembles.core.split import add_classes, add_rows, scan, value_at
from quantbag.jit import FALSE, ZERO, Array, folder_kernel, inline, routine

LEAF = -1
# A row goes to ``left`` if its feature is at most ``threshold``, else to ``left + 1``, counting
# from the tree's root.
NODE = np.dtype(
    [
        ("feature", np.int32),
        ("threshold", np.float32),
        ("left", np.int32),
        ("share", np.float32),
        ("missing_left", "?"),
    ]
)
# A node still to be visited. Where it can only be a leaf, its rows may be in no column but
# ``column``.
PENDING = np.dtype([(name, np.int64) for name in ("node", "start", "end", "depth", "column")])
STATE = np.dtype(
    [(name, np.int64) for name in ("member", "n_pending", "n_nodes", "seed", "budget", "stopped")]
    + [("root_weight", np.float64)]
)


class Table(NamedTuple):
    """The training rows, which threads share."""

    x: Array  # float32, feature x row
    order: Array  # int32, feature x (row + padding): the rows sorted by each feature
    y: Array
    weight: Array  # all positive


class Rules(NamedTuple):
    """When a node may be split."""

    max_depth: int
    min_split: int  # rows
    min_leaf: int  # rows
    min_weight: float  # of a leaf
    min_share: float  # of the root's weight, in a leaf
    min_gain: float  # fall in squared error, over the root's weight
    per_tree: int  # features that a tree may use
    per_split: int  # features that a split tries
    max_nodes: int


class Work(NamedTuple):
    """One thread's memory.

    Every entry of ``order`` and ``scratch`` is at all times a valid row, even when stale.
    """

    state: Array  # one STATE
    pending: Array
    order: Array
    scratch: Array
    spare: Array  # for draw_sample
    counts: Array  # int32: how often each row is in the sample; padded beyond its end
    marks: Array  # one for each row, all clear between uses
    pairs: Array  # a PAIR for each row
    y: Array  # this tree's target
    features: Array
    sums: Array  # of each class
    # None unless there are over two classes. Numba compiles no branch that an argument's being
    # None rules out.
    many: bool | None


class Grown(NamedTuple):
    """The trees so far, end to end."""

    offsets: Array  # of each member's root
    nodes: Array
    values: Array  # node x output: the mean target
    gains: Array  # member x feature: the fall in squared error, over the root's weight


@folder_kernel
def sort_keys(bits: Array, keys: Array) -> None:
    """Turn float32 bits into distinct integers that sort by value, NaN last, and then by row."""
    for feature in range(bits.shape[0]):
        for row in range(bits.shape[1]):
            size = bits[feature, row] & 0x7FFFFFFF
            rank = -size if bits[feature, row] < 0 else size
            if size > 0x7F800000:  # NaN
                rank = 0x7FFFFFFF
            keys[feature, row] = (rank << 32) + row


@inline
def may_continue(rules: Rules, work: Work, grown: Grown) -> bool:
    """Whether members remain, with room for another and time left in this call."""
    state = work.state[0]
    if state.stopped or state.member == len(grown.gains) or state.budget <= 0:
        return False
    has_room: bool = grown.offsets[state.member] + rules.max_nodes <= len(grown.nodes)
    return has_room


@inline
def push(pending: Array, at: int, node: int, start: int, end: int, depth: int, column: int) -> None:
    """Write a node that is still to be visited into ``pending[at]``."""
    entry = pending[np.uint64(at)]
    entry.node = node
    entry.start = start
    entry.end = end
    entry.depth = depth
    entry.column = column


@inline
def draw_feature(features: Array, at: int, n: int, seed: int, index: int) -> int:
    """One step of shuffling ``features[:n]``."""
    here = np.uint64(at)
    other = np.uint64(at + pick(seed, index, n - at))
    features[here], features[other] = features[other], features[here]
    return features[here]  # type: ignore[no-any-return]


@routine
def plant(table: Table, rules: Rules, work: Work, row_weight: Array, seed: int) -> None:
    """Begin a tree on the rows in ``work.counts``. Each weighs its count times ``row_weight``."""
    state = work.state[0]
    features = work.features
    n_rows = len(table.y)
    n_present = 0
    pairs = work.pairs
    for row in range(n_rows):
        weight = work.counts[row] * row_weight[row]
        pairs[row].weight = weight
        pairs[row].target = work.y[row] * (weight if work.many is None else 1.0)
    for row in range(n_rows):
        n_present += work.counts[row] != 0
    mark_undrawn(work.marks, work.counts)
    state.seed = random_bits(seed, -1)
    for i in range(len(features)):
        features[i] = i
    for i in range(rules.per_tree):
        feature = draw_feature(features, i, len(features), state.seed, -1 - i)
        source = table.order[feature]
        rows = work.order[feature]
        if n_present < n_rows:
            partition_by_mark(
                source, rows, ZERO, n_rows, mark_test(work.marks), work.scratch, FALSE
            )
        else:
            for row in range(n_rows):
                rows[row] = source[row]
    work.marks[:] = 0
    push(work.pending, ZERO, ZERO, ZERO, n_present, ZERO, features[0])
    state.n_pending = state.n_nodes = 1
    state.budget -= n_rows * (rules.per_tree + 8)


@inline
def _threshold(low: Any, high: Any) -> Any:
    """Find the largest float32 that is not past the midpoint of two values.

    Where ``high`` is missing it is infinity, which parts the missing values from all others.
    """
    if high != high:
        return np.float32(np.inf)
    middle = (np.float64(low) + np.float64(high)) / 2
    rounded = np.float32(middle)
    # The next float down is one less in size if positive, and one more if negative.
    bits = rounded.view(np.int32)
    return np.int32(bits - (rounded > middle) * (1 | bits >> 31)).view(np.float32)


@inline
def _clear(many: bool | None, sums: Array) -> None:
    """Zero the classes' ``sums``, if there are many."""
    if many is not None:
        for k in range(len(sums)):
            sums[k] = 0.0


@inline
def _to_shares(many: bool | None, sums: Array, weight: float) -> None:
    """Divide the classes' ``sums`` by their total ``weight``, if there are many."""
    if many is not None:
        for k in range(len(sums)):
            sums[k] /= weight


@inline
def _add_up(
    many: bool | None, pairs: Array, rows: Array, start: int, end: int, sums: Array
) -> tuple[float, float]:
    """The rows' weight and weighted target.

    With many classes, their weights are added to ``sums`` instead.
    """
    if many is not None:
        return add_classes(rows, start, end, pairs, sums), 0.0
    return add_rows(rows, start, end, pairs)


@inline
def _best_split(
    table: Table,
    rules: Rules,
    work: Work,
    node: int,
    start: int,
    end: int,
    whole: tuple[float, float],
    means: Array,
) -> tuple[float, int, int, int]:
    """Find a node's best split.

    Return its score, its feature, the place of the last row that it leaves on the left, and the
    number of missing rows that it adds to those.

    As in scikit-learn, features are tried in random order, and more than ``per_split`` if all so
    far were constant.
    """
    state = work.state[0]
    pairs = work.pairs
    many = work.many
    classes = (work.sums, means)
    min_weight = max(rules.min_weight, rules.min_share * state.root_weight)
    best = -1.0
    best_feature = LEAF
    best_at = 0
    best_moved = 0
    varies = False
    for tried in range(rules.per_tree):
        if (tried >= rules.per_split and varies) or (end - start == 2 and best_feature != LEAF):
            break
        feature = draw_feature(
            work.features, tried, rules.per_tree, state.seed, node * rules.per_tree + tried
        )
        rows = work.order[np.uint64(feature)]
        x = table.x[np.uint64(feature)]
        present = end
        while present > start and np.isnan(value_at(x, rows, present - 1)):
            present -= 1
        if present == start or value_at(x, rows, start) == value_at(x, rows, end - 1):
            continue
        varies = True
        moved = ZERO  # missing rows on the left: first none, then all
        while True:
            first = start + max(rules.min_leaf - moved - 1, 0)
            stop = min(end - moved - rules.min_leaf, present)
            _clear(many, work.sums)
            on_left = 0.0, 0.0
            if first > start:
                on_left = _add_up(many, pairs, rows, start, min(first, present), work.sums)
            if moved:
                weight, target = _add_up(many, pairs, rows, present, end, work.sums)
                on_left = on_left[0] + weight, on_left[1] + target
            score, at = scan(
                rows, first, stop, x, pairs, on_left, whole, many, classes, min_weight, best
            )
            if at >= 0:
                best = score
                best_feature = feature
                best_at = at
                best_moved = moved
            if moved == end - present:
                break
            moved = end - present
    return best, best_feature, best_at, best_moved


@inline
def may_split(rules: Rules, n_rows: int, depth: int) -> bool:
    return n_rows >= rules.min_split and depth < rules.max_depth


@inline
def _divide_rows(
    rules: Rules,
    work: Work,
    feature: int,
    start: int,
    middle: int,
    end: int,
    moved: int,
    depth: int,
) -> tuple[int, int]:
    """Partition a node's range, and return where its left and right children begin.

    The split's own column is parted at ``middle`` already, unless missing rows ``moved`` left. The
    other columns are needed only by a child that may split. The larger child goes first, since the
    second one is copied twice.
    """
    n_left = middle - start
    n_right = end - middle
    more = may_split(rules, max(n_left, n_right), depth)
    if not (more or moved):
        return start, middle
    rows = work.order[np.uint64(feature)]
    swap = moved == 0 and n_left < n_right
    n_second = n_left if swap else n_right
    both = may_split(rules, n_second, depth)
    toggle(work.marks, rows, start if swap else middle - moved, middle if swap else end - moved)
    test = mark_test(work.marks)
    for i in range(rules.per_tree):
        is_split_column = work.features[i] == feature
        out_of_order = (swap or moved > 0) if is_split_column else more
        if out_of_order:
            column = work.order[np.uint64(work.features[i])]
            partition_by_mark(
                column, column, start, end, test, work.scratch, both or is_split_column
            )
    toggle(work.marks, rows, end - n_second, end)
    return (end - n_left, start) if swap else (start, middle)


@routine
def grow(table: Table, rules: Rules, work: Work, grown: Grown) -> bool:
    """Carry on with the planted tree. Return whether it was finished, and so became a member."""
    state = work.state[0]
    y = work.y
    root = grown.offsets[state.member]
    while state.n_pending > 0:
        if state.budget <= 0:
            return False
        state.n_pending -= 1
        entry = work.pending[np.uint64(state.n_pending)]
        index = entry.node
        start = entry.start
        end = entry.end
        depth = entry.depth
        rows = work.order[np.uint64(entry.column)]
        node = grown.nodes[np.uint64(root + index)]
        means = grown.values[np.uint64(root + index)]

        _clear(work.many, means)
        node_weight, target = _add_up(work.many, work.pairs, rows, start, end, means)
        _to_shares(work.many, means, node_weight)
        if index == 0:
            state.root_weight = node_weight
        node.feature = LEAF
        node.threshold = 0.0
        node.left = 0
        node.missing_left = False
        node.share = node_weight / state.root_weight
        mean = target / node_weight
        alike = start + 1  # the first row whose target differs
        while alike < end and value_at(y, rows, alike) == value_at(y, rows, start):
            alike += 1
        if work.many is None:
            # Equal targets give their value exactly, where the division might round.
            means[0] = value_at(y, rows, start) if alike == end else mean
        if alike == end or not may_split(rules, end - start, depth):
            continue

        state.budget -= (end - start + 32) * rules.per_tree * len(means)
        score, feature, at, moved = _best_split(
            table, rules, work, index, start, end, (node_weight, mean), means
        )
        gain = score * node_weight / state.root_weight
        if feature == LEAF or gain < rules.min_gain:
            continue
        rows = work.order[np.uint64(feature)]
        x = table.x[np.uint64(feature)]
        middle = at + 1 + moved
        threshold = _threshold(value_at(x, rows, at), value_at(x, rows, at + 1))
        # Where none is missing now, a missing value will follow the larger child.
        missing_left = (
            moved > 0 if np.isnan(value_at(x, rows, end - 1)) else middle - start > end - middle
        )
        node.feature = feature
        node.threshold = threshold
        node.left = state.n_nodes
        node.missing_left = missing_left
        grown.gains[state.member, feature] += gain

        left, right = _divide_rows(rules, work, feature, start, middle, end, moved, depth + 1)
        left_end = left + middle - start
        right_end = right + end - middle
        top = state.n_pending
        push(work.pending, top, state.n_nodes + 1, right, right_end, depth + 1, feature)
        push(work.pending, top + 1, state.n_nodes, left, left_end, depth + 1, feature)
        state.n_pending += 2
        state.n_nodes += 2
    state.member += 1
    grown.offsets[state.member] = root + state.n_nodes
    return True
