"""Random numbers and samples of rows.

A random number is a pure function of a seed and an index (the wyrand generator), so there is no
state for threads to share, and a member's draws do not depend on what was drawn before it.
"""

import math
from typing import NamedTuple

import numpy as np

from quantbag.ensembles.core.simd import folded_product
from quantbag.jit import ZERO, Array, by_type, folder_kernel, inline, routine

SLOT = np.dtype([("row", np.uint32), ("chance", np.uint32)])
_CERTAIN = 2**31
_LOW_HALF = 2**32 - 1


class Sampling(NamedTuple):
    """How each member's rows are drawn. Make one with ``plan_sampling``."""

    n_draws: int
    replace: bool
    block_length: int  # 0 unless it is a BlockSampling
    stationary: bool
    groups: Array  # of each row
    starts: Array  # the first row of each group, then the number of rows
    slots: Array  # see fill_slots; empty where all rows are equally likely


class BlockSampling(Sampling):
    """A plan that draws blocks. It is a type of its own, so that no other compiles their code."""


@inline
def random_bits(seed: int, index: int) -> int:
    """Give the 64 random bits at this index of a seed's stream."""
    state = seed + index * 0x2D358DCCAA6C78A5
    return folded_product(state, state ^ -0x7447B46C69D15337)  # type: ignore[no-any-return]


@inline
def uniform(seed: int, index: int) -> float:
    """Draw a number from [0, 1)."""
    return (random_bits(seed, index) & (2**53 - 1)) * 2.0**-53


@inline
def pick(seed: int, index: int, n: int) -> int:
    """Draw one of ``range(n)``, for n under 2**31."""
    return (random_bits(seed, index) & _LOW_HALF) * n >> 32


@inline
def normal(seed: int, index: int) -> float:
    """Draw a standard normal number, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - uniform(seed, 2 * index)))
    angle = 2 * math.pi * uniform(seed, 2 * index + 1)
    return radius * math.cos(angle)


@folder_kernel
def fill_slots(weight: Array, total: float, slots: Array) -> int:
    """Prepare ``draw_weighted``; return how many of the ``2 * len(weight) + 1`` slots it took.

    Each row gets enough slots that none holds more than the mean weight. Drawing a slot at random,
    and keeping it with the chance that it holds, then draws rows in proportion to their weights,
    with no search and few rejections.
    """
    n_slots = np.uint64(len(weight))
    scale = _CERTAIN * (len(weight) / total)
    for row in range(len(weight)):
        rest = np.int64(weight[row] * scale + 0.5)
        slots[row].row = row
        slots[row].chance = min(rest, _CERTAIN)
        # A second slot is written whether or not it is kept, since a branch would be a coin toss.
        while True:
            rest -= _CERTAIN
            slots[n_slots].row = row
            slots[n_slots].chance = min(rest, _CERTAIN)
            n_slots += np.uint64(rest > 0)
            if rest <= _CERTAIN:
                break
    return np.int64(n_slots)  # type: ignore[return-value]


@routine
def draw_weighted(slots: Array, n_draws: int, seed: int, counts: Array) -> None:
    """Count ``n_draws`` draws of rows with replacement, from the slots of ``fill_slots``."""
    counts[:] = 0
    tried = 0
    while n_draws > 0:
        first = tried
        tried = tried + n_draws
        for index in range(first, tried):
            bits = np.uint64(random_bits(seed, index))
            slot = slots[(bits & np.uint64(_LOW_HALF)) * np.uint64(len(slots)) >> np.uint64(32)]
            kept = bits >> np.uint64(33) < slot.chance
            counts[slot.row] += kept
            n_draws -= kept


@inline
def _block_length(plan: Sampling, chance: float) -> int:
    """Give a block's length: fixed, or geometric by the uniform draw ``chance``."""
    if plan.stationary and plan.block_length > 1:
        return 1 + int(math.log1p(-chance) / math.log1p(-1 / plan.block_length))
    return plan.block_length


@inline
def _take_block(starts: Array, group: int, length: int, wanted: int, counts: Array) -> int:
    """Count the rows of ``length`` groups, wrapping round the end, until none is ``wanted``.

    Return how many are still wanted.
    """
    while length > 0 and wanted > 0:
        if group >= len(starts) - 1:
            group -= len(starts) - 1
        for row in range(starts[group], starts[group + 1]):
            counts[row] += 1
            wanted -= 1
        group = group + 1
        length = length - 1
    return wanted


@routine
def _draw_rows(plan: Sampling, seed: int, counts: Array, scratch: Array) -> None:
    n_rows = len(counts)
    wanted = plan.n_draws
    if len(plan.slots):
        draw_weighted(plan.slots, wanted, seed, counts)
    elif plan.replace:
        counts[:] = 0
        for i in range(wanted):
            counts[np.uint64(pick(seed, i, n_rows))] += 1
    elif wanted == n_rows:
        counts[:] = 1
    else:
        for row in range(n_rows):
            taken = pick(seed, row, n_rows - row) < wanted
            counts[row] = taken
            wanted -= taken


@routine
def _draw_blocks(plan: Sampling, seed: int, counts: Array, scratch: Array) -> None:
    n_rows = len(counts)
    n_groups = len(plan.starts) - 1
    wanted = plan.n_draws
    counts[:] = 0
    if plan.replace:
        n_firsts = n_groups if plan.stationary else n_groups - plan.block_length + 1
        i = ZERO
        while wanted > 0:
            length = _block_length(plan, uniform(seed, i + 1))
            wanted = _take_block(plan.starts, pick(seed, i, n_firsts), length, wanted, counts)
            i += 2
    else:  # Cut the circle of groups into blocks, from a random place, and deal them like cards.
        firsts = scratch[:n_rows]
        lengths = scratch[n_rows:]
        n_blocks = ZERO
        cut = ZERO
        offset = pick(seed, ZERO, n_groups)
        while cut < n_groups:
            length = min(n_groups - cut, _block_length(plan, uniform(seed, 2 * n_blocks + 1)))
            firsts[n_blocks] = (offset + cut) % n_groups
            lengths[n_blocks] = length
            n_blocks = n_blocks + 1
            cut = cut + length
        for i in range(n_blocks):
            j = i + pick(seed, 2 * i + 2, n_blocks - i)
            wanted = _take_block(plan.starts, ZERO + firsts[j], ZERO + lengths[j], wanted, counts)
            firsts[j], lengths[j] = firsts[i], lengths[i]


# It takes (plan, seed, counts, scratch), and sets how often each row is drawn. ``scratch`` holds
# two int32 a row.
draw_sample = by_type(BlockSampling, _draw_blocks, _draw_rows)


@folder_kernel
def draw_counts(plan: Sampling, seed: int, counts: Array, scratch: Array) -> None:
    """``draw_sample``, for Python to call."""
    draw_sample(plan, seed, counts, scratch)


@folder_kernel
def mark_out_of_bag(groups: Array, counts: Array, label_span: int, out: Array) -> None:
    """Mark the rows that are ``label_span`` or more from every drawn row, before and after."""
    before = after = -1
    for row in range(len(counts)):
        before = row if counts[row] > 0 else before
        out[row] = before < 0 or groups[row] - groups[before] >= label_span
    for row in range(len(counts) - 1, -1, -1):
        after = row if counts[row] > 0 else after
        out[row] &= after < 0 or groups[after] - groups[row] >= label_span


@folder_kernel
def mark_unseen(
    plan: Sampling,
    seeds: Array,
    rows: Array,
    groups: Array,
    label_span: int,
    scratch: Array,
    out: Array,
) -> None:
    """Fill ``out`` (member x row) with whether each row is out of that member's bag.

    ``plan`` draws from ``rows`` only; ``scratch`` is 3 int32 a row.
    """
    drawn = scratch[: len(rows)]
    rest = scratch[len(groups) :]
    counts = rest[: len(groups)]
    for member in range(len(out)):
        draw_sample(plan, seeds[member], drawn, rest)
        counts[:] = 0
        for i in range(len(rows)):
            counts[rows[i]] = drawn[i]
        mark_out_of_bag(groups, counts, label_span, out[member])
