"""``Contest``: all the trials that a look is judged among."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from quantbag.evidence.looks import Hurdle, Look
from quantbag.evidence.sharpe import Rivals
from quantbag.evidence.trial import Trial, bars_of


@dataclass(frozen=True)
class Contest:
    """It is worked out once for a look, however many runs the look has."""

    hurdle: Hurdle
    rivals: Rivals
    n_trials: int

    @classmethod
    def of(
        cls,
        judged: Sequence[Trial],
        others: Iterable[Trial],
        look: Look,
        n_trials: int,
        seed: int = 0,
        span: Trial | None = None,
    ) -> Self:
        """Read each trial once.

        Overfitting is measured on the dates of ``span``, or else of the first that is ``judged``.
        """
        returns = [bars_of(trial) for trial in judged]
        rivals = Rivals(bars_of(span) if span else returns[0])
        for model_returns in returns:
            rivals.add(model_returns)
        hurdle = Hurdle(returns, rivals.noting(map(bars_of, others)), look, seed)
        return cls(hurdle, rivals, n_trials)

    def in_look(self, look: Look) -> Self:
        """The same trials, for a run of another look whose ``peers`` are all of that look's."""
        return replace(self, hurdle=self.hurdle.in_look(look))
