"""A trial that is a mixture of earlier ones has had the pick of all their mixtures.

The best 12 of 40 signals of noise blend into a t of 4, though none reaches 2.5 alone. How a mixture
was made does not matter here, since it is read from the returns: forward selection finds the
earlier trials that the new one is made of. By luck, its t could have been that of the same recipe
with the best of all those trials as its parts, and fresh noise for the rest.

References
----------
Novy-Marx (2015), "Backtesting strategies based on multiple signals".
Li and Ji (2005), "Adjusting multiple testing in multilocus analyses using the eigenvalues of a
correlation matrix".
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from quantbag.evidence.trial import TrialReturns, regress
from quantbag.timing import Floats, Ints

LEVEL = 0.02
"""The chance by luck, at most, of a mixture that is an edge. It is what the first look leaves."""
MOST_TRIALS = 1000
"""Of more earlier trials, the parts are sought among this many with the most extreme alphas."""
MOST_PARTS = 100
LEAST_NOVELTY = 1e-4
"""A trial is no new part once those before it explain all but this share of its variance."""
DRAWS = 2000


class Mixture(NamedTuple):
    n_parts: int
    n_trials: int
    share: float
    """Of the variance of the trial's alpha, that which its parts explain."""
    p: float
    """The chance that such a mixture of trials with no alpha would do as well."""


class EarlierTrials:
    """The trials that a new one may be made of, on the new one's bars."""

    def __init__(self, trials: Iterable[TrialReturns], times: Ints) -> None:
        self.n_trials = 0
        kept: list[tuple[float, Floats]] = []
        for returns in trials:
            regression = regress(returns)
            if regression.influence is None:
                continue
            _, ours, theirs = np.intersect1d(times, returns.times, True, return_indices=True)
            influence = np.zeros(len(times), np.float32)
            influence[ours] = regression.influence[theirs]
            length = float(np.linalg.norm(influence))
            if length > 0:
                self.n_trials += 1
                kept.append((abs(regression.alpha) * len(ours) / length, influence / length))
            if len(kept) > 2 * MOST_TRIALS:
                kept = _most_extreme(kept)
        series = [influence for _, influence in _most_extreme(kept)]
        self._series = np.array(series, float).reshape(len(series), len(times))

    def mixture(self, influence: Floats, p: float, seed: int = 0) -> Mixture | None:
        """Judge a trial by its ``influence`` and own ``p``; None if it has fewer than two parts."""
        loadings = self._loadings(influence / np.linalg.norm(influence))
        if len(loadings) < 2:
            return None
        share = float(np.square(loadings).sum())
        n_choices = max(self._n_independent(), len(loadings))
        by_luck = _best_scores(n_choices, len(loadings), seed) @ np.sort(loadings)[::-1]
        fresh_noise = np.sqrt(max(1 - share, 1e-6))
        chance = ndtr((by_luck + ndtri(p)) / fresh_noise).mean()
        return Mixture(len(loadings), self.n_trials, share, float(chance))

    def _loadings(self, target: Floats) -> Floats:
        """Select parts while each explains more than the best of the trials would by chance.

        Returns the size of the target's correlation with what each adds to those before it.
        """
        remainders = self._series.copy()
        loadings = []
        critical = -ndtri(0.05 / max(self.n_trials, 1))
        for _ in range(min(len(remainders), MOST_PARTS)):
            variances = np.square(remainders).sum(axis=1)
            lengths = np.sqrt(np.where(variances > LEAST_NOVELTY, variances, np.inf))
            best = int(np.argmax(abs(remainders @ target) / lengths))
            part = remainders[best] / lengths[best]
            loading = part @ target
            target = target - loading * part
            error = np.linalg.norm(part * target)
            if abs(loading) <= max(critical * error, np.sqrt(LEAST_NOVELTY)):
                break
            loadings.append(abs(loading))
            remainders -= np.outer(remainders @ part, part)
        return np.array(loadings)

    def _n_independent(self) -> int:
        """The number of independent trials that would give as wide a choice."""
        eigenvalues = np.linalg.eigvalsh(self._series @ self._series.T).clip(0)
        among_kept = ((eigenvalues >= 1) + eigenvalues % 1).sum()
        return round(min(among_kept / len(eigenvalues), 1.0) * self.n_trials)


def _most_extreme(scored: list[tuple[float, Floats]]) -> list[tuple[float, Floats]]:
    return sorted(scored, key=lambda pair: -pair[0])[:MOST_TRIALS]


def _best_scores(n_trials: int, n_best: int, seed: int) -> Floats:
    """Draw x place: the highest of ``n_trials`` normal scores, each turned to its better side."""
    rng = np.random.default_rng(seed)
    # The smallest of n uniform variables are running sums of exponential ones, over their total.
    sums = rng.exponential(size=(DRAWS, n_best)).cumsum(axis=1)
    total = sums[:, -1:] + rng.gamma(n_trials + 1 - n_best, size=(DRAWS, 1))
    return np.asarray(-ndtri(sums / total / 2))
