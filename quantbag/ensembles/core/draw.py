"""Random numbers and samples of rows."""

from typing import NamedTuple

import numpy as np

from quantbag.ensembles.core.jit import Array, kernel


class Sampling(NamedTuple):
    """How each member's rows are drawn. Make one with ``plan_sampling``."""

    n_draws: int
    replace: bool
    block_length: int
    stationary: bool
    groups: Array
    starts: Array
    cumulative: Array


@kernel
def uniform(seed: int, index: int) -> float:
    z = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def _block_length(plan: Sampling, chance: float) -> int:
    if plan.stationary and plan.block_length > 1:
        return 1 + int(np.log1p(-chance) / np.log1p(-1 / plan.block_length))
    return plan.block_length


@kernel
def _take_block(plan: Sampling, first: int, length: int, wanted: int, counts: Array) -> int:
    for step in range(length):
        if wanted <= 0:
            break
        group = (first + step) % (len(plan.starts) - 1)
        for row in range(plan.starts[group], plan.starts[group + 1]):
            counts[row] += 1
            wanted -= 1
    return wanted


@kernel
def draw_counts(plan: Sampling, seed: int, counts: Array) -> None:
    n_rows, n_groups, wanted = len(counts), len(plan.starts) - 1, plan.n_draws
    counts[:] = 0
    if plan.block_length == 0 and plan.replace:
        for i in range(wanted):
            u = uniform(seed, i)
            counts[np.searchsorted(plan.cumulative, u, side="right") if len(plan.cumulative) else int(u * n_rows)] += 1
    elif plan.block_length == 0:
        for row in range(n_rows):
            counts[row] = uniform(seed, row) * (n_rows - row) < wanted
            wanted -= counts[row]
    elif plan.replace:
        n_firsts = n_groups if plan.stationary else n_groups - plan.block_length + 1
        i = 0
        while wanted > 0:
            length = _block_length(plan, uniform(seed, i + 1))
            wanted = _take_block(plan, int(uniform(seed, i) * n_firsts), length, wanted, counts)
            i += 2
    else:
        cuts = np.zeros(n_groups + 1, np.int64)
        n = 0
        while cuts[n] < n_groups:
            cuts[n + 1] = min(n_groups, cuts[n] + _block_length(plan, uniform(seed, 2 * n + 1)))
            n += 1
        blocks, offset = np.arange(n), int(uniform(seed, 0) * n_groups)
        for i in range(n):
            j = i + int(uniform(seed, 2 * i + 2) * (n - i))
            block, blocks[j] = blocks[j], blocks[i]
            wanted = _take_block(plan, offset + cuts[block], cuts[block + 1] - cuts[block], wanted, counts)


@kernel
def mark_out_of_bag(groups: Array, counts: Array, label_span: int, out: Array) -> None:
    out[:] = True
    for step in (1, -1):
        nearest = -1
        for row in range(len(counts)) if step == 1 else range(len(counts) - 1, -1, -1):
            if counts[row] > 0:
                nearest = row
            if nearest >= 0 and abs(groups[row] - groups[nearest]) < label_span:
                out[row] = False
