"""Control of the family-wise error: how often would the best of all trials look this good by luck?

Trials over much the same dates form a group. Their alphas are resampled together in a max-statistic
bootstrap, so that near copies count as little more than one. The groups' chances are then added
(Bonferroni's bound), which holds however the groups depend on each other.

References
----------
Westfall and Young (1993), "Resampling-Based Multiple Testing".
White (2000), "A reality check for data snooping".
"""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.special import ndtri

from quantbag.evidence.resampling import MAX_BLOCKS, resampled
from quantbag.evidence.trial import TrialReturns, regress
from quantbag.timing import Floats, Ints

SLOTS = 2 * MAX_BLOCKS
"""A group's calendar: its first trial's span in equal blocks, with half as much on either side."""
MAX_GROUPS = 64
TRIALS_AT_ONCE = 256


@dataclass
class _Group:
    """Trials over much the same dates. ``start`` and ``span`` are the first's, in microseconds."""

    start: int
    span: int
    members: list[Floats] = field(default_factory=list)
    """Each trial's influence on its alpha, summed by slot and scaled to unit length."""

    def admits(self, times: Ints) -> bool:
        """Whether a trial covers half of the group's span, and lies within its calendar."""
        first = int(times[0]) - self.start
        last = int(times[-1]) - self.start
        overlap = min(last, self.span) - max(first, 0)
        within_calendar = -self.span <= 2 * first and 2 * last < 3 * self.span
        return 2 * overlap >= self.span and within_calendar

    def add(self, times: Ints, influence: Floats) -> None:
        slots = ((times - self.start) / self.span * MAX_BLOCKS + MAX_BLOCKS // 2).astype(int)
        sums = np.bincount(np.clip(slots, 0, SLOTS - 1), influence, SLOTS)
        self.members.append(sums / (np.linalg.norm(sums) or 1.0))

    def max_statistics(self, seed: int) -> Floats:
        """The members' highest z-score in each resample and in its mirror image, sorted."""
        maxima = []
        for first in range(0, len(self.members), TRIALS_AT_ONCE):
            scores = resampled(np.array(self.members[first : first + TRIALS_AT_ONCE]), seed)
            maxima.append(np.concatenate([scores.max(axis=0), -scores.min(axis=0)]))
        return np.sort(np.max(maxima, axis=0))


def influences(*sources: Iterable[TrialReturns]) -> Iterator[tuple[Ints, Floats]]:
    """The tests of alpha, as ``Family`` takes them, of the trials that could have been an edge."""
    for returns in chain(*sources):
        influence = regress(returns).influence
        if influence is not None:
            yield returns.times, influence


class Family:
    """Tests that are judged together, at 4 kB each."""

    def __init__(self, tests: Iterable[tuple[Ints, Floats]], seed: int, n_more: int = 0) -> None:
        """``tests`` gives each one's times, and each time's influence on its estimate.

        ``n_more`` further tests count in full, whatever they have in common.
        """
        self._groups: list[_Group] = []
        self._n_ungrouped = n_more
        for times, influence in tests:
            self._add(times, influence)
        self._null_distributions: list[tuple[int, Floats]] = []
        for group in self._groups:
            if len(group.members) == 1:
                self._n_ungrouped += 1
            else:
                self._null_distributions.append((len(group.members), group.max_statistics(seed)))

    def and_more(self, n_more: int) -> "Family":
        """The same tests, with ``n_more`` that count in full."""
        larger = copy(self)
        larger._n_ungrouped += n_more
        return larger

    def _add(self, times: Ints, influence: Floats) -> None:
        group = next((group for group in self._groups if group.admits(times)), None)
        if group is None and len(self._groups) < MAX_GROUPS:
            group = _Group(start=int(times[0]), span=max(int(times[-1] - times[0]), 1))
            self._groups.append(group)
        if group is None:
            self._n_ungrouped += 1
        else:
            group.add(times, influence)

    def adjust(self, p: Floats) -> Floats:
        """Turn single trials' p-values into the chance that some trial without alpha reaches them.

        A group's chance lies between p and p times its size. The upper bound takes over where the
        resamples run out, so enough evidence can outweigh any number of trials.
        """
        adjusted = self._n_ungrouped * p
        for size, maxima in self._null_distributions:
            n_as_high = len(maxima) - np.searchsorted(maxima, -ndtri(p))
            group_chance = (n_as_high + 1) / (len(maxima) + 1)
            adjusted = adjusted + np.minimum(np.maximum(group_chance, p), size * p)
        return np.minimum(np.maximum(adjusted, p), 1.0)
