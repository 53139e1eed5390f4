"""The passes that a binned tree's time goes into: summing rows by bin, scanning the sums for a cut,
and partitioning.

A histogram has two integers for each bin and output. The first holds the rows' weight in its high
bits and their number in its low ``count_bits``; the second is their weighted target or, with more
than two classes, the weight of one class. Integers add up exactly. So a node's histogram less one
child's is the other child's, and the order of the rows, or how threads share them, changes nothing.
A cut's score is the one that ``split.py`` describes.
"""

from typing import Any

import numpy as np

from quantbag.ensembles.core import simd
from quantbag.jit import ZERO, Array, folder_kernel, inline, routine

BINS = 256
MISSING = BINS - 1  # the bin of a missing value
# rows summed together: they stay in the second cache while each group of features has its turn
CHUNK = 2048
GROUP = 8  # features summed together: their histograms stay in the first cache
_AHEAD = 24  # rows between asking for memory and using it

# A row's weight and its weighted target, scaled to whole numbers; with more than two classes, its
# class's number.
UNITS = np.dtype([("weight", np.float32), ("target", np.float32)], align=True)
_u: Any = np.uint64  # Numba checks a signed index for being negative


@folder_kernel
def assign_bins(x: Array, edges: Array, out: Array) -> None:
    """Set ``out[row, feature]`` to the number of that feature's ``edges`` under its value."""
    for first in range(0, len(x), 128):
        for feature in range(x.shape[1]):
            rising = edges[feature]
            for row in range(_u(first), _u(min(first + 128, len(x)))):
                value = x[row, feature]
                at = _u(0)
                for level in range(7, -1, -1):
                    at |= _u(rising[at + _u((1 << level) - 1)] < value) << _u(level)
                out[row, feature] = at | _u(MISSING * (value != value))


@folder_kernel
def transpose(codes: Array, start: int, stop: int, out: Array) -> None:
    """Copy ``codes[start:stop]`` to feature x row, in blocks that stay in the cache."""
    for first in range(start, stop, 256):
        for feature in range(codes.shape[1]):
            for row in range(_u(first), _u(min(first + 256, stop))):
                out[feature, row] = codes[row, feature]


@inline
def load_chunk(
    codes: Array, rows: Array, units: Array, count_bits: int, n_outputs: int, chunk: Array
) -> None:
    """Prepare some rows for summing.

    ``chunk[0]`` gets what each adds to a histogram, and ``chunk[1]`` where its bins are, then its
    class.
    """
    width = codes.shape[1]
    adds = chunk[0]
    places = chunk[1]
    for i in range(len(rows)):
        simd.prefetch(units, rows[_u(min(i + _AHEAD, len(rows) - 1))])
        row = np.uint32(rows[i])
        weight = np.int64(units[row].weight)
        target = np.int64(units[row].target)
        adds[_u(2 * i)] = (weight << count_bits) + 1
        adds[_u(2 * i + 1)] = target if n_outputs == 1 else weight
        places[_u(i)] = np.int64(row) * width
        places[_u(CHUNK + i)] = 0 if n_outputs == 1 else target


@inline
def add_feature(
    codes: Array, feature: int, chunk: Array, n_rows: int, seen: Array, out: Array
) -> None:
    """Add a chunk to one feature's histogram (bin x output x 2), and flag its bins in ``seen``."""
    adds = chunk[0]
    places = chunk[1]
    n_outputs = out.shape[1]
    for i in range(n_rows):
        code = simd.item(codes, places[_u(i)] + feature)
        simd.add_to(out, 2 * (code * n_outputs + places[_u(CHUNK + i)]), simd.load(adds, 2 * i, 2))
        seen[code] = 1


@routine
def _add_group(codes: Array, features: Array, chunk: Array, n_rows: int, out: Array) -> None:
    """``add_feature`` for ``GROUP`` features and one output."""
    adds = chunk[0]
    places = chunk[1]
    group = (
        features[0],
        features[1],
        features[2],
        features[3],
        features[4],
        features[5],
        features[6],
        features[7],
    )
    for i in range(n_rows):
        place = places[_u(i)]
        pair = simd.load(adds, 2 * i, 2)
        simd.prefetch(codes, places[_u(i + _AHEAD)] + group[GROUP - 1])
        for j in range(GROUP):
            simd.add_to(out, 2 * (j * BINS + simd.item(codes, place + group[j])), pair)


@folder_kernel
def fill(
    codes: Array,
    rows: Array,
    units: Array,
    count_bits: int,
    features: Array,
    chunk: Array,
    seen: Array,
    out: Array,
) -> None:
    """Make ``out[j]`` the histogram of ``features[j]`` over ``rows``."""
    n_outputs = out.shape[2]
    for i in range(len(features) * out[0].size):
        simd.set_item(out, i, 0)
    n_grouped = len(features) // GROUP * GROUP if n_outputs == 1 else 0
    for first in range(0, len(rows), CHUNK):
        some = rows[first : first + CHUNK]
        load_chunk(codes, some, units, count_bits, n_outputs, chunk)
        for j in range(0, n_grouped, GROUP):
            _add_group(codes, features[j:], chunk, len(some), out[j])
        for j in range(n_grouped, len(features)):
            add_feature(codes, features[j], chunk, len(some), seen, out[j])
    seen[:] = 0


@inline
def subtract(whole: Array, part: Array) -> None:
    for i in range(whole.size):
        simd.set_item(whole, i, simd.item(whole, i) - simd.item(part, i))


@inline
def list_filled(histogram: Array, bins: Array) -> int:
    """Put the bins that hold rows in ``bins``, in order, and return their number."""
    n_bins = 0
    for code in range(BINS):
        bins[_u(n_bins)] = code
        held = histogram[code, 0, 0]
        for k in range(1, histogram.shape[1]):
            held |= histogram[code, k, 0]
        n_bins += held != 0
    return n_bins


@inline
def list_seen(seen: Array, bins: Array) -> int:
    """``list_filled`` from the flags, which is quicker where they are few. It clears them."""
    n_bins = 0
    for first in range(0, BINS, 64):
        bits = (
            np.int64(np.uint32(simd.nonzero_bits(seen, first)))
            | simd.nonzero_bits(seen, first + 32) << 32
        )
        while bits:
            bins[_u(n_bins)] = first + simd.trailing_zeros(bits)
            n_bins = n_bins + 1
            bits = bits & (bits - 1)
    for code in range(BINS):
        seen[code] = 0
    return n_bins


@inline
def scan_bins(
    histogram: Array,
    bins: Array,
    sums: Array,
    whole: int,
    means: Array,
    limits: tuple[int, int, float],
    best: float,
) -> tuple[float, int]:
    """The best score of a cut just after ``bins[i]``, and its i; -1 unless over ``best``.

    ``sums`` (output x 2) describes the rows already on the left, and ``whole`` is the node's weight
    and count.
    """
    count_bits, min_leaf, min_weight = limits
    mask = (1 << count_bits) - 1
    best_at = -1
    held = ZERO
    target = sums[0, 1]
    mean = means[0]
    for k in range(len(sums)):
        held += sums[k, 0]
    for i in range(len(bins)):
        if len(means) == 1:
            held = held + simd.item(histogram, 2 * bins[i])
            target = target + simd.item(histogram, 2 * bins[i] + 1)
            left = np.float64(held >> count_bits)
            squares = (target - left * mean) ** 2
        else:
            for k in range(len(means)):
                held += histogram[bins[i], k, 0]
                sums[k, 1] += histogram[bins[i], k, 1]
            left = np.float64(held >> count_bits)
            squares = 0.0
            for k in range(len(means)):
                squares += (sums[k, 1] - left * means[k]) ** 2
        right = np.float64((whole - held) >> count_bits)
        if squares > left * right * best:
            large = (
                min(held & mask, (whole - held) & mask) >= min_leaf
                and min(left, right) >= min_weight
            )
            if large and squares / (left * right) > best:
                best = squares / (left * right)
                best_at = i
    return best, best_at


@routine
def partition_by_bin(
    columns: Array,
    steps: tuple[int, int],
    feature: int,
    last: int,
    missing_left: bool,
    rows: Array,
    scratch: Array,
) -> int:
    """Put first the rows whose bin of ``feature`` is at most ``last``, and return their number.

    Each side keeps its order.
    """
    shift = np.uint8(missing_left)  # Adding one wraps the missing bin round to zero.
    most = last + shift
    n_left = _u(0)
    n_right = _u(0)
    first = feature * steps[0]
    step = steps[1]
    for i in range(len(rows)):
        if step > 1:
            simd.prefetch(columns, first + rows[_u(min(i + _AHEAD, len(rows) - 1))] * step)
        row = np.uint32(rows[i])
        goes_left = _u(np.uint8(simd.item(columns, first + row * step) + shift) <= most)
        rows[n_left] = scratch[n_right] = row
        n_left = n_left + goes_left
        n_right = n_right + _u(1) - goes_left
    for i in range(n_right):
        rows[n_left + i] = scratch[i]
    return int(n_left)
