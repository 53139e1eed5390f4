"""The allowance for every trial: how often would the best of them all look this good by luck?

Trials over much the same dates form a group, whose alphas are resampled together, so that near
copies count as little more than one. The groups' chances are then added, which holds however the
groups depend on each other.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.special import ndtri

from quantbag.evidence.resampling import MAX_BLOCKS, resampled
from quantbag.evidence.trial import TrialReturns, regress
from quantbag.timing import Floats, Ints

SLOTS = 2 * MAX_BLOCKS
"""A group's calendar: its first trial's span in equal blocks of time, with half as much again on
either side.
"""
MAX_GROUPS = 64
CHUNK = 256


@dataclass
class _Group:
    start: int
    span: int
    members: list[Floats] = field(default_factory=list)
    """Each trial's influence on its alpha, summed by slot and scaled to unit length."""

    def admits(self, times: Ints) -> bool:
        first = int(times[0]) - self.start
        last = int(times[-1]) - self.start
        shared = min(last, self.span) - max(first, 0)
        return 2 * shared >= self.span and -self.span <= 2 * first and 2 * last < 3 * self.span

    def add(self, times: Ints, influence: Floats) -> None:
        slots = ((times - self.start) / self.span * MAX_BLOCKS + MAX_BLOCKS // 2).astype(int)
        sums = np.bincount(np.clip(slots, 0, SLOTS - 1), influence, SLOTS)
        self.members.append(sums / (np.linalg.norm(sums) or 1.0))

    def luckiest(self, seed: int) -> Floats:
        """The highest z-score among the members in each resample and in its mirror image,
        sorted.
        """
        chunks = (np.array(self.members[i : i + CHUNK]) for i in range(0, len(self.members), CHUNK))
        scores = (resampled(chunk, seed) for chunk in chunks)
        return np.sort(
            np.max([np.concatenate([z.max(axis=0), -z.min(axis=0)]) for z in scores], axis=0)
        )


class Family:
    """Every trial that could have been called an edge, at 4 kB each."""

    def __init__(self, *sources: Iterable[TrialReturns], seed: int) -> None:
        self._groups: list[_Group] = []
        self._alone = 0
        for bars in chain(*sources):
            self._add(bars)
        self._alone += sum(len(group.members) == 1 for group in self._groups)
        self._crowds = [
            (len(group.members), group.luckiest(seed))
            for group in self._groups
            if len(group.members) > 1
        ]

    def _add(self, bars: TrialReturns) -> None:
        influence = regress(bars).influence
        if influence is None:
            return
        group = next((group for group in self._groups if group.admits(bars.times)), None)
        if group is None and len(self._groups) < MAX_GROUPS:
            group = _Group(int(bars.times[0]), max(int(bars.times[-1] - bars.times[0]), 1))
            self._groups.append(group)
        if group is None:
            self._alone += 1
        else:
            group.add(bars.times, influence)

    def adjust(self, p: Floats) -> Floats:
        """For each one-trial p-value, the chance that some trial reaches it when none has any
        alpha.

        A group's chance lies between p and p times its size. The upper bound takes over where the
        resamples run out, so enough evidence can outweigh any number of trials.
        """
        total = self._alone * p
        for size, luckiest in self._crowds:
            as_lucky = len(luckiest) - np.searchsorted(luckiest, -ndtri(p))
            total = total + np.clip((as_lucky + 1) / (len(luckiest) + 1), p, size * p)
        return np.clip(total, p, 1.0)
