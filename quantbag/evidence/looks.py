"""Alpha spending: trying until the first edge finds a false one at most 5% of the time.

A look is one reading of new results: a run, or a whole sweep. Each look spends a part of the 5%,
and the parts add up to less than that however many there are. So the bound holds whatever the looks
have in common.

References
----------
Lan and DeMets (1983), "Discrete sequential boundaries for clinical trials".
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from quantbag.evidence.family import Family, influences
from quantbag.evidence.trial import Trial, TrialReturns, bars_of
from quantbag.timing import Bools, Floats

LEVEL = 0.05
FIRST_SHARE = 0.03
_P_GRID = np.geomspace(1e-14, FIRST_SHARE, 3000)


def alpha_spent(look: int) -> float:
    """The chance of a false edge that this look may take.

    The first k looks take 5% - 2% / sqrt(k) between them.
    """
    if look == 1:
        return FIRST_SHARE
    return float((LEVEL - FIRST_SHARE) * ((look - 1) ** -0.5 - look**-0.5))


@dataclass(frozen=True)
class Look:
    """Where a run stands among the looks, which are numbered from 1."""

    number: int = 1
    latest: int = 1
    """The newest look so far. It is above ``number`` for a run that repeats an earlier one."""
    peers: Sequence[Trial] = ()
    """The other trials that were read in the same look."""
    earlier: tuple[Sequence[Trial], ...] = ()
    """The trials that each earlier look was the first to read."""
    screened: Sequence[Trial] = ()
    """What each feature that was screened on these bars earned, long and short, at each horizon."""
    n_free_screened: int = 0
    """How many more were screened under the seal. Those are left to the confirmation."""
    sealed_from: str | None = None
    """The date of the workspace's seal, if it has one."""
    confirms_from: str | None = None
    """For a confirmation, the first date on which it is judged. Those are numbered apart."""
    unseen_from: str | None = None
    """While exploring, the first sealed date that no try has shown; None once one is confirmed."""
    shown_until: str | None = None
    """For a confirmation that is only one more try, the last date that had been shown."""

    @property
    def is_exploring(self) -> bool:
        """Whether the workspace has a seal, and this look is not judged on its bars."""
        return self.sealed_from is not None and self.confirms_from is None

    @property
    def n_screened_tests(self) -> int:
        """A screened feature could have been traded either way round, so each is two tests."""
        return 2 * len(self.screened)


class Hurdle:
    """What a trial's own p-value must clear.

    It must be within this look's share, after allowing for the look's trials. It must also be
    within the first look's share after allowing for all trials, since a new trial is often the best
    of the old ones with a small change. Screened features count among all trials.
    """

    def __init__(
        self, judged: Sequence[TrialReturns], others: Iterable[TrialReturns], look: Look, seed: int
    ) -> None:
        self._seed = seed
        # The oldest trial sets the blocks of the resamples, so they are alike whichever is judged.
        self._trials = Family(influences(others, judged), seed)
        self._take_look(look, judged)

    def _take_look(self, look: Look, judged: Sequence[TrialReturns] = ()) -> None:
        self.look = look
        self._all = self._trials.and_more(look.n_screened_tests)
        self._of_look = self._all
        if look.number > 1:
            self._of_look = Family(influences(map(bars_of, look.peers), judged), self._seed)
        self.p_needed = float(_P_GRID[self.clears(_P_GRID)].max(initial=_P_GRID[0]))

    def in_look(self, look: Look) -> "Hurdle":
        """The hurdle of another look at the same trials, whose ``peers`` are all of its own."""
        hurdle = copy(self)
        hurdle._take_look(look)
        return hurdle

    def adjusted(self, p: float) -> float:
        """The chance that the best of all trials reaches ``p`` by luck."""
        return float(self._all.adjust(np.array([p]))[0])

    def clears(self, p: Floats) -> Bools:
        """Whether each of some single trials' p-values is significant."""
        among_all = self._all.adjust(p) <= FIRST_SHARE
        if self.look.number == 1:
            return among_all
        return among_all & (self._of_look.adjust(p) <= alpha_spent(self.look.number))

    @property
    def level(self) -> float:
        """The hurdle as an adjusted p-value."""
        return FIRST_SHARE if self.look.number == 1 else self.adjusted(self.p_needed)

    @property
    def p_needed_next(self) -> float:
        """What a single new trial would need in the next look."""
        with_one_more = self._all.adjust(_P_GRID) + _P_GRID
        among_all = _P_GRID[with_one_more <= FIRST_SHARE].max(initial=_P_GRID[0])
        return min(float(among_all), alpha_spent(self.look.latest + 1))
