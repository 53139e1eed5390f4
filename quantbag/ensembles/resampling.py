"""Which rows each member of an ensemble sees, and which rows may honestly score it.

References
----------
Künsch (1989). The Jackknife and the Bootstrap for General Stationary Observations.
Politis and Romano (1994). The Stationary Bootstrap.
"""

import math
import threading
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from quantbag.ensembles.core.draw import (
    SLOT,
    BlockSampling,
    Sampling,
    draw_counts,
    fill_slots,
    mark_out_of_bag,
)
from quantbag.jit import Array

__all__ = ["Resampling", "Sampling", "member_seeds", "out_of_bag", "plan_sampling", "row_counts"]

Resampling = Literal["iid", "moving_block", "stationary"]
MAX_DRAWS = 2**30


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.generator = np.random.RandomState()


_PER_THREAD = _PerThread()


def member_seeds(random_state: Any, n_members: int) -> Array:
    """One int64 seed a member. The first k do not depend on ``n_members``."""
    if isinstance(random_state, Integral):
        # Reseeding gives the same numbers as a new generator, 20 times sooner.
        _PER_THREAD.generator.seed(int(random_state))
        random_state = _PER_THREAD.generator
    return np.asarray(
        check_random_state(random_state).randint(2**63 - 1, size=n_members, dtype=np.int64)
    )


def plan_sampling(
    n_rows: int,
    *,
    resampling: Resampling = "iid",
    block_length: int | None = None,
    max_samples: float | None = None,
    replace: bool = True,
    groups: ArrayLike | None = None,
    probabilities: Array | None = None,
) -> Sampling:
    """Check the settings of a resampling scheme, once for all members.

    ``groups`` is the sorted integer time of each row; by default each row has its own. ``"iid"``
    draws single rows. The other two draw runs of whole groups: ``"moving_block"`` of
    ``block_length`` groups, ``"stationary"`` of that many on average, wrapping round the end. The
    default length is the cube root of the number of groups. ``max_samples`` is a count of rows or a
    share of them; a block sample ends with the group that reaches it. ``probabilities`` are
    relative chances of each row, for ``"iid"`` with replacement only.
    """
    if resampling not in get_args(Resampling):
        raise ValueError(f"resampling must be one of {get_args(Resampling)}, got {resampling!r}.")
    if block_length is not None and not (isinstance(block_length, Integral) and block_length >= 1):
        raise ValueError(
            f"block_length must be None or an integer of at least 1, got {block_length!r}."
        )
    if block_length is not None and resampling == "iid":
        raise ValueError(
            f"block_length={block_length} needs resampling='moving_block' or 'stationary', not "
            "'iid'."
        )
    times = check_groups(groups, n_rows)
    starts = np.zeros(1, np.int64)
    length = 0
    if resampling != "iid":
        starts = np.concatenate([[0], np.flatnonzero(np.diff(times)) + 1, [n_rows]])
        n_groups = len(starts) - 1
        length = int(block_length or math.ceil(n_groups ** (1 / 3)))
        if length > n_groups:
            raise ValueError(
                f"block_length={length} is more than the {n_groups} groups of rows. Shorten it."
            )
    slots = np.empty(0, SLOT)
    if probabilities is not None:
        if resampling != "iid" or not replace:
            raise ValueError("probabilities need resampling='iid' with replacement.")
        chances = np.array(probabilities, np.float64)
        if chances.shape != (n_rows,) or not (chances.min() >= 0 and 0 < chances.max() < np.inf):
            raise ValueError(
                f"probabilities must be {n_rows} finite, non-negative numbers that are not all "
                "zero."
            )
        chances /= chances.max()
        slots = np.empty(2 * n_rows + 1, SLOT)
        slots = slots[: fill_slots(chances, chances.sum(), slots)]
    n_draws = _sample_size(max_samples, n_rows, replace)
    kind = BlockSampling if length else Sampling
    return kind(n_draws, bool(replace), length, resampling == "stationary", times, starts, slots)


def row_counts(plan: Sampling, seed: int) -> Array:
    """How many times the member with this seed draws each row (int32)."""
    counts = np.empty(len(plan.groups), np.int32)
    draw_counts(plan, int(seed), counts, np.empty(2 * len(counts), np.int32))
    return counts


def out_of_bag(plan: Sampling, counts: Array, label_span: int = 1) -> Array:
    """True for each row whose group is at least ``label_span`` from that of every row drawn.

    A nearer row's label overlaps a label that the member has seen, and scoring it would flatter the
    member.
    """
    if not (isinstance(label_span, Integral) and label_span >= 1):
        raise ValueError(f"label_span must be an integer of at least 1, got {label_span!r}.")
    if np.shape(counts) != plan.groups.shape:
        raise ValueError(
            f"counts must have one entry for each of {len(plan.groups)} rows, got "
            f"{np.shape(counts)}."
        )
    mask = np.empty(len(counts), np.bool_)
    mark_out_of_bag(plan.groups, np.ascontiguousarray(counts, np.int32), int(label_span), mask)
    return mask


def check_groups(groups: ArrayLike | None, n_rows: int) -> Array:
    """``groups`` as a sorted int64 array; by default each row is its own."""
    if groups is None:
        return np.arange(n_rows, dtype=np.int64)
    times = np.asarray(groups)
    if times.shape != (n_rows,) or times.dtype.kind not in "iu":
        raise ValueError(
            f"groups must be {n_rows} integers, one a row, got {times.dtype} of shape "
            f"{times.shape}."
        )
    times = times.astype(np.int64)
    falls = np.flatnonzero(times[1:] < times[:-1])
    if falls.size:
        raise ValueError(
            f"groups must be sorted, but falls at row {falls[0] + 1}. Sort the rows by time."
        )
    return times


def _sample_size(max_samples: Any, n_rows: int, replace: bool) -> int:
    if max_samples is None:
        return n_rows
    most = MAX_DRAWS if replace else n_rows
    if isinstance(max_samples, Integral):
        if 1 <= int(max_samples) <= most:
            return int(max_samples)
    elif isinstance(max_samples, Real) and 0 < float(max_samples) <= most / n_rows:
        return max(int(float(max_samples) * n_rows), 1)
    raise ValueError(
        f"max_samples must be a count or a share that draws 1 to {most} rows, got {max_samples!r}."
    )
