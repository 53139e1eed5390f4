"""The loops over members: forests, AdaBoost and gradient boosting.

Each takes a ``Table`` and a ``Work``, or a ``BinnedTable`` and a ``BinnedWork``, and resumes where
its last call stopped. The estimators' docstrings cite the methods.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from quantbag.ensembles.core import binned, simd
from quantbag.ensembles.core import grow as exact
from quantbag.ensembles.core.draw import (
    Sampling,
    draw_sample,
    draw_weighted,
    fill_slots,
    normal,
    pick,
    random_bits,
)
from quantbag.ensembles.core.grow import Grown, Rules, Table, Work, may_continue
from quantbag.ensembles.core.predict import reached, route
from quantbag.ensembles.core.simd import LANES, below, load, where
from quantbag.jit import ZERO, Array, by_type, folder_kernel, inline, routine

ADABOOST_LOSSES = ("linear", "square", "exponential")
GRADIENT_LOSSES = ("squared_error", "absolute_error", "huber")
_LINEAR, _SQUARE, _EXPONENTIAL = _SQUARED_ERROR, _ABSOLUTE_ERROR, _HUBER = range(3)
_PIVOT_SEED: Any = np.int64(0x5DEECE66D)
_NOISE_STREAM: Any = np.int64(-2)
_EPSILON = float(np.finfo(np.float64).eps)


@inline
def _route_by_value(table: Table, nodes: Array, work: Work) -> int:
    return route(nodes, table.x, ZERO, len(table.y), work.order[0], work.scratch, work.pending)


@inline
def _route_by_bin(table: binned.BinnedTable, nodes: Array, work: binned.BinnedWork) -> int:
    return route(nodes, table, ZERO, len(table.y), work.order[0], work.scratch, work.pending)


plant = by_type(binned.BinnedTable, binned.plant, exact.plant)
grow = by_type(binned.BinnedTable, binned.grow, exact.grow)
_route_all = by_type(binned.BinnedTable, _route_by_bin, _route_by_value)


class Boost(NamedTuple):
    """AdaBoost's memory. The arrays by row are padded with zeros."""

    weight: Array  # of each row
    total: Array  # one entry: their sum
    losses: Array  # of each row under the newest member
    slots: Array
    errors: Array  # each member's weighted mean loss
    says: Array  # each member's weight in the ensemble


@folder_kernel
def grow_forest(
    table: Table, rules: Rules, work: Work, grown: Grown, seeds: Array, plan: Sampling, noise: float
) -> None:
    """Grow independent trees, each on a sample of its own.

    ``noise`` is the standard deviation of Gaussian noise that is added to each tree's target.
    """
    state = work.state[0]
    while may_continue(rules, work, grown):
        if state.n_pending == 0:
            seed = seeds[state.member]
            draw_sample(plan, seed, work.counts, work.spare)
            if noise > 0:
                for row in range(len(table.y)):
                    work.y[row] = table.y[row] + noise * normal(
                        random_bits(seed, _NOISE_STREAM), row
                    )
            plant(table, rules, work, table.weight, seed)
        grow(table, rules, work, grown)


@inline
def _route_newest(table: Table, work: Work, grown: Grown) -> tuple[Array, int]:
    """Send every row down the newest member; return its values and the number of leaves."""
    root = grown.offsets[work.state[0].member - 1]
    return grown.values[root:], _route_all(table, grown.nodes[root:], work)


@inline
def _exp(x: Any) -> Any:
    """Compute exp of a vector that is at most 0, to 12 digits.

    It sums a short series for x / 1024, and squares that ten times.
    """
    x = where(x > -64.0, x, -64.0) * (1 / 1024)
    y = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))
    y = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * y)))
    for _ in range(10):
        y = y * y
    return y


@routine
def _reweigh(
    weight: Array, losses: Array, n_rows: int, total: float, strength: float, worst: float
) -> float:
    """Scale each row's share of ``total`` by exp(strength * loss), up to a common factor.

    Return the new total.
    """
    sums = simd.repeat(0.0)
    for i in range(0, n_rows, LANES):
        share = load(weight, i, LANES) * (1 / total)
        share = where(share > _EPSILON, share, _EPSILON)
        share = share * _exp((load(losses, i, LANES) - worst) * strength)
        share = where(below(n_rows - i, LANES), share, 0.0)
        simd.store(weight, i, share)
        sums = sums + share
    return simd.total(sums)  # type: ignore[no-any-return]


@inline
def _dot(left: Array, right: Array, n: int) -> float:
    sums = simd.repeat(0.0)
    for i in range(0, n, LANES):
        sums = sums + load(left, i, LANES) * load(right, i, LANES)
    return simd.total(sums)  # type: ignore[no-any-return]


@inline
def _to_losses(errors: Array, n_rows: int, loss: int) -> float:
    """Turn absolute errors into AdaBoost.R2's losses; return the largest."""
    most = simd.repeat(0.0)
    for i in range(0, n_rows, LANES):
        most = where(load(errors, i, LANES) > most, load(errors, i, LANES), most)
    scale = 1 / max(simd.largest(most), 1e-300)
    for i in range(0, n_rows, LANES):
        error = load(errors, i, LANES) * scale
        if loss == _SQUARE:
            error = error * error
        elif loss == _EXPONENTIAL:
            error = 1.0 - _exp(0.0 - error)
        simd.store(errors, i, error)
    return 1 - math.exp(-1.0) if loss == _EXPONENTIAL else 1.0


@folder_kernel
def grow_adaboost_r2(
    table: Table,
    rules: Rules,
    work: Work,
    grown: Grown,
    seeds: Array,
    boost: Boost,
    rate: float,
    loss: int,
) -> None:
    """Drucker's AdaBoost.R2, each tree on a weighted resample."""
    state = work.state[0]
    n_rows = len(table.y)
    while may_continue(rules, work, grown):
        member = state.member
        if state.n_pending == 0:
            n_slots = fill_slots(boost.weight[:n_rows], boost.total[0], boost.slots)
            draw_weighted(boost.slots[:n_slots], n_rows, seeds[member], work.counts)
            plant(table, rules, work, table.weight, seeds[member])
        if not grow(table, rules, work, grown):
            return
        values, n_leaves = _route_newest(table, work, grown)
        for i in range(n_leaves):
            leaf, rows = reached(work.pending, work.order[0], i)
            value = values[leaf, 0]
            for j in range(len(rows)):
                boost.losses[np.uint32(rows[j])] = abs(table.y[np.uint32(rows[j])] - value)
        worst = _to_losses(boost.losses, n_rows, loss)
        error = boost.errors[member] = _dot(boost.weight, boost.losses, n_rows) / boost.total[0]
        if 0 < error < 0.5:
            boost.says[member] = rate * math.log((1 - error) / error)
            boost.total[0] = _reweigh(
                boost.weight, boost.losses, n_rows, boost.total[0], boost.says[member], worst
            )
        else:
            _stop(work, error)


@inline
def _stop(work: Work, error: float) -> None:
    """End the boosting. A member no better than chance is dropped, unless it is the only one."""
    state = work.state[0]
    state.stopped = True
    if error > 0 and state.member > 1:
        state.member -= 1


@folder_kernel
def chance_error(n_classes: int) -> float:
    """The error of guessing, less a hair so that rounding cannot lift a guess above it."""
    return 1 - 1 / n_classes - 1e-12


@folder_kernel
def grow_samme(
    table: Table, rules: Rules, work: Work, grown: Grown, seeds: Array, boost: Boost, rate: float
) -> None:
    """Zhu, Zou, Rosset and Hastie's SAMME, each tree on all rows, weighted."""
    state = work.state[0]
    n_rows = len(table.y)
    n_classes = max(grown.values.shape[1], 2)
    work.counts[:] = 1
    while may_continue(rules, work, grown):
        member = state.member
        if state.n_pending == 0:
            plant(table, rules, work, boost.weight, seeds[member])
        if not grow(table, rules, work, grown):
            return
        values, n_leaves = _route_newest(table, work, grown)
        for i in range(n_leaves):
            leaf, rows = reached(work.pending, work.order[0], i)
            vote = int(values[leaf, 0] > 0.5) if n_classes == 2 else 0
            for k in range(1, values.shape[1]):
                vote = k if values[leaf, k] > values[leaf, vote] else vote
            for j in range(len(rows)):
                boost.losses[np.uint32(rows[j])] = table.y[np.uint32(rows[j])] != vote
        error = boost.errors[member] = _dot(boost.weight, boost.losses, n_rows) / boost.total[0]
        if 0 < error < chance_error(n_classes):
            boost.says[member] = rate * (math.log((1 - error) / error) + math.log(n_classes - 1.0))
            boost.total[0] = _reweigh(
                boost.weight,
                boost.losses,
                n_rows,
                boost.total[0],
                boost.says[member],
                np.float64(1),
            )
        else:
            _stop(work, error)


@routine
def _quantile(rows: Array, key: Array, weight: Array, level: float, scratch: Array) -> float:
    """Find the smallest key with at least ``level`` of the weight at or below it (quickselect)."""
    n = ZERO
    wanted = 0.0
    for row in rows:
        scratch[n] = row
        n += weight[row] > 0
        wanted += weight[row]
    wanted *= level
    while True:
        pivot = key[scratch[pick(_PIVOT_SEED, n, n)]]
        under = 0.0
        equal = 0.0
        for i in range(n):
            row = np.uint32(scratch[i])
            under += weight[row] * (key[row] < pivot)
            equal += weight[row] * (key[row] == pivot)
        if under < wanted <= under + equal:
            return float(pivot)
        sign = 1.0 if wanted <= under else -1.0
        kept = 0
        for i in range(n):
            row = np.uint32(scratch[i])
            scratch[np.uint64(kept)] = row
            kept += sign * key[row] < sign * pivot
        if kept == 0:  # by rounding
            return float(pivot)
        n = kept
        wanted = wanted if sign > 0 else wanted - under - equal


@folder_kernel
def grow_gradient(
    table: Table,
    rules: Rules,
    work: Work,
    grown: Grown,
    seeds: Array,
    plan: Sampling,
    rate: float,
    loss: int,
    alpha: float,
    residual: Array,
    deltas: Array,
) -> None:
    """Friedman's gradient boosting.

    A robust loss fits the tree to its gradient, then sets each leaf afresh.
    """
    state = work.state[0]
    n_rows = len(table.y)
    weight = work.y  # of each row in the sample, once the tree no longer needs its target
    while may_continue(rules, work, grown):
        member = state.member
        if state.n_pending == 0:
            if loss == _HUBER:
                for row in range(n_rows):
                    work.y[row] = abs(residual[row])
                deltas[member] = _quantile(
                    table.order[0, :n_rows], work.y, table.weight, alpha, work.scratch
                )
            delta = deltas[member]
            for row in range(n_rows):
                sign = 1.0 if residual[row] >= 0 else -1.0
                work.y[row] = (
                    sign if loss == _ABSOLUTE_ERROR else max(-delta, min(delta, residual[row]))
                )
            draw_sample(plan, seeds[member], work.counts, work.spare)
            plant(table, rules, work, table.weight, seeds[member])
        if not grow(table, rules, work, grown):
            return
        values, n_leaves = _route_newest(table, work, grown)
        if loss != _SQUARED_ERROR:
            for row in range(n_rows):
                weight[row] = work.counts[row] * table.weight[row]
        for i in range(n_leaves):
            leaf, rows = reached(work.pending, work.order[0], i)
            if loss != _SQUARED_ERROR:
                values[leaf, 0] = _quantile(rows, residual, weight, np.float64(0.5), work.scratch)
            if loss == _HUBER:
                delta = deltas[member]
                shift = 0.0
                total = 0.0
                for row in rows:
                    shift += weight[row] * max(-delta, min(delta, residual[row] - values[leaf, 0]))
                    total += weight[row]
                values[leaf, 0] += shift / total
            step = rate * values[leaf, 0]
            for row in rows:
                residual[np.uint32(row)] -= step
            if not abs(step) < 1e150:  # diverging
                state.stopped = True
