"""Limits that tie the tickers of a book together: neutrality, the caps, and turnover.

Cash meets every limit but turnover, and so does any mix of two books that meet them. So those
limits can always hold together, and a book that moves only part of the way to its target keeps them
too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from quantbag.portfolio.construction.rebalancing import DUST
from quantbag.timing import Bools, Floats, Ints

Neutral = Literal["money", "beta", "group"]
MOST_ROUNDS = 20
NEAR = 1e-4
"""The searches stop within this share of a limit, on its safe side."""
SLACK = 1e-8
"""An exposure this small is not worth a trade in every ticker."""


@dataclass(frozen=True, eq=False)
class Limits:
    """The limits at one decision. Arrays are by ticker; a cap that is not set is infinite."""

    allowed: Bools
    group: Ints
    """Each ticker's group, from 0. Those that have none count as one."""
    beta: Floats
    neutral: tuple[Neutral, ...]
    max_position: float
    max_group: float
    max_gross: float
    max_turnover: float
    calm: Floats | float = 1.0
    """Each ticker's part in a hedge. In a book that is sized by risk it is the inverse of its
    variance, since equal money would put nearly all the hedge's risk in the wildest ticker.
    """

    def neutralised(self, weights: Floats) -> Floats:
        """The nearest neutral book by weighted least squares, with no more gross exposure."""
        weights = np.where(self.allowed, weights, 0.0)
        return within(self._hedged(weights), np.abs(weights).sum())

    def fitted(self, weights: Floats) -> Floats:
        """A nearby book that meets every limit but turnover.

        Capping undoes a little of the hedge, and hedging a little of the caps. They take turns, and
        the whole book is then scaled down by what excess is left.
        """
        weights = self.neutralised(weights)
        for _ in range(MOST_ROUNDS):
            if self._use(weights) <= 1 + NEAR:
                break
            weights = self._hedged(self._capped(weights))
        return weights / max(self._use(weights), 1.0)

    def towards(self, held: Floats, target: Floats) -> Floats:
        """Move from ``held`` towards ``target`` as far as turnover allows.

        The trades that the other limits force are made first, whatever turnover they take.
        """

        def excess(weights: Floats) -> float:
            return float(np.abs(weights - held).sum() - self.max_turnover)

        too_much = excess(target)
        if too_much <= 0:
            return target
        reached = self.fitted(held)
        # Turnover is convex along the way, so a step by its chord never overshoots.
        for _ in range(MOST_ROUNDS):
            spare = -excess(reached)
            if spare <= NEAR * self.max_turnover:
                break
            reached = reached + (target - reached) * (spare / (spare + too_much))
        return without_dust(reached)

    def around(self, book: Floats, halted: Bools) -> Floats:
        """Bring ``book`` within the limits as nearly as can be without trading ``halted`` tickers.

        Where the caps and neutrality cannot both hold, the caps do.
        """
        free = replace(self, allowed=self.allowed & ~halted)
        book = free._with_room(free._heavy_sides_cut(book), halted)
        for _ in range(MOST_ROUNDS if self.neutral else 0):
            hedged = free._hedged(book)
            if np.abs(hedged - book).sum() <= SLACK:
                break
            book = free._with_room(hedged, halted)
        return without_dust(book)

    def _heavy_sides_cut(self, book: Floats) -> Floats:
        """Balance each pool by cutting the allowed tickers on its heavier side."""
        if self.pools is None:
            return book
        net = np.bincount(self.pools, book)
        is_heavy = self.allowed & (book * net[self.pools] > 0)
        heavy_gross = np.bincount(self.pools, np.abs(book) * is_heavy)
        kept = np.maximum(1 - np.abs(net) / np.maximum(heavy_gross, DUST), 0)
        return np.where(is_heavy, book * kept[self.pools], book)

    def _with_room(self, book: Floats, halted: Bools) -> Floats:
        """Scale the other tickers down to the room that the ``halted`` leave under each cap."""
        frozen = np.abs(book) * halted
        free = np.clip(book * ~halted, -self.max_position, self.max_position)
        room = np.maximum(self.max_group - np.bincount(self.group, frozen), 0)
        wanted = np.maximum(np.bincount(self.group, np.abs(free)), DUST)
        free = free * np.minimum(room / wanted, 1)[self.group]
        free = within(free, max(self.max_gross - frozen.sum(), 0))
        return np.where(halted, book, free)

    @cached_property
    def pools(self) -> Ints | None:
        """By ticker, the number of the set whose weights must sum to zero; None for no sets."""
        if "group" in self.neutral:
            return self.group
        if "money" in self.neutral:
            return np.zeros_like(self.group)
        return None

    def _centred(self, values: Floats) -> Floats:
        """``values`` less their pool's sum, which the allowed tickers share by ``calm``."""
        if self.pools is None:
            return values
        parts = self.allowed * self.calm
        pool_sizes = np.bincount(self.pools, parts)
        means = np.bincount(self.pools, values) / np.where(pool_sizes > 0, pool_sizes, 1)
        return np.asarray(values - means[self.pools] * parts)

    @cached_property
    def _beta_left(self) -> Floats:
        """The part of the betas that a book with neutral pools can still be exposed to."""
        if "beta" not in self.neutral:
            return np.zeros(len(self.allowed))
        return self._centred(self.beta * self.allowed * self.calm)

    def _hedged(self, weights: Floats) -> Floats:
        """Move to the nearest neutral book that differs only in the allowed tickers."""
        hedged = self._centred(weights)
        beta = self._beta_left
        beta_squared = (beta * beta / self.calm).sum()
        if beta_squared > 1e-16:
            hedged = hedged - beta * ((self.beta * hedged).sum() / beta_squared)
        if np.abs(hedged - weights).sum() <= SLACK:
            return weights
        return without_dust(hedged)

    def _capped(self, weights: Floats) -> Floats:
        weights = np.clip(weights, -self.max_position, self.max_position)
        crowding = np.bincount(self.group, np.abs(weights)) / self.max_group
        return within(weights / np.maximum(crowding, 1)[self.group], self.max_gross)

    def _use(self, weights: Floats) -> float:
        """The largest share of any cap that the book takes."""
        sizes = np.abs(weights)
        by_group = np.bincount(self.group, sizes).max() / self.max_group
        return float(max(sizes.max() / self.max_position, by_group, sizes.sum() / self.max_gross))


def within(weights: Floats, limit: Floats | float) -> Floats:
    """A book, or each row of books, scaled down to a gross exposure of at most ``limit``."""
    gross = np.abs(weights).sum(axis=-1)
    scale = np.divide(limit, gross, out=np.ones(gross.shape), where=gross > limit)
    return np.asarray(weights * scale[..., None])


def without_dust(weights: Floats) -> Floats:
    return np.where(np.abs(weights) > DUST, weights, 0.0)


def walk(
    limits: Iterable[Limits], kept: Bools, propose: Callable[[int, Limits, Floats], Floats]
) -> Floats:
    """The book at each decision, starting from cash.

    ``propose`` gives a target from a decision's number, its limits and the weights last decided.
    ``kept`` is decision x ticker, and false where the position was sold since the decision before.
    """
    books = np.zeros(kept.shape)
    held = np.zeros(kept.shape[1])
    for decision, limits_now in enumerate(limits):
        held = held * kept[decision]
        target = limits_now.fitted(propose(decision, limits_now, held))
        held = limits_now.towards(held, target)
        books[decision] = held
    return books


def decisions_beyond(weights: pd.DataFrame, max_turnover: float) -> int:
    """How many rows change the weights by more than ``max_turnover`` in all."""
    held = weights.dropna(how="all").ffill().fillna(0.0).to_numpy()
    turnover = np.abs(np.diff(held, axis=0, prepend=0)).sum(axis=1)
    return int((turnover > max_turnover + 1e-6).sum())
