"""A trial that is a mixture of earlier ones has had the pick of all their mixtures.

The best 12 of 40 signals of noise blend into a t of 4, though none reaches 2.5 alone. Keeping each
change that helps does the same. How a mixture was made does not matter here, since it is read from
the returns: going through the looks in order, forward selection finds what each added to it. By
luck, its t could have been that of the same recipe with the best of all that was tried as its
parts, and fresh noise for the rest.

References
----------
Novy-Marx (2015), "Backtesting strategies based on multiple signals".
Benjamini and Hochberg (1995), "Controlling the false discovery rate".
Li and Ji (2005), "Adjusting multiple testing in multilocus analyses using the eigenvalues of a
correlation matrix".
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from quantbag.evidence.trial import TrialReturns, regress
from quantbag.timing import Floats, Ints

LEVEL = 0.01
"""The chance by luck, at most, of a mixture that is an edge."""
MOST_TRIALS = 1000
"""In a larger look, the parts are sought among this many with the most extreme alphas."""
MOST_PARTS = 200
FALSE_PARTS = 0.1
"""The share of the parts that may be chance correlations."""
LEAST_NOVELTY = 1e-4
"""A trial is no new part once those before it explain all but this share of its variance."""
PASSES = 3
DRAWS = 2000


class Mixture(NamedTuple):
    n_parts: int
    share: float
    """Of the variance of the trial's alpha, that which its parts explain."""
    p: float
    """The chance that such a mixture of trials with no alpha would do as well."""


class EarlierTrials:
    """The trials that a new one may be made of, by look, on the new one's bars."""

    def __init__(self, looks: Iterable[Iterable[TrialReturns]], times: Ints) -> None:
        self._looks: list[Floats] = []
        self._n_choices = 0
        for trials in looks:
            series, n_trials = _influences(trials, times)
            if n_trials:
                self._looks.append(series)
                self._n_choices += round(_share_independent(series) * n_trials)

    def mixture(self, influence: Floats, p: float, seed: int = 0) -> Mixture | None:
        """Judge a trial by its ``influence`` and own ``p``; None if it has fewer than two parts."""
        loadings = np.zeros(0)
        for _ in range(PASSES):
            loadings = self._loadings(influence / np.linalg.norm(influence), len(loadings))
        if len(loadings) < 2:
            return None
        share = float(np.square(loadings).sum())
        by_luck = _best_arrangement(loadings, max(self._n_choices, len(loadings)), seed)
        fresh_noise = np.sqrt(max(1 - share, 1e-6))
        chance = ndtr((by_luck + ndtri(p)) / fresh_noise).mean()
        return Mixture(len(loadings), share, float(chance))

    def _loadings(self, target: Floats, n_expected: int) -> Floats:
        """Return the target's correlation with what each of its parts adds to those before.

        The more parts there are, or were in an earlier pass, the less each has to show.
        """
        parts = np.zeros((0, len(target)))
        loadings = []
        for series in self._looks:
            remainders = series - series @ parts.T @ parts
            while len(parts) < MOST_PARTS:
                variances = np.einsum("ij,ij->i", remainders, remainders)
                lengths = np.sqrt(np.where(variances > LEAST_NOVELTY, variances, np.inf))
                best = int(np.argmax(abs(remainders @ target) / lengths))
                part = remainders[best] / lengths[best]
                loading = part @ target
                rest = target - loading * part
                rank = max(len(parts), n_expected) + 1
                critical = -ndtri(FALSE_PARTS * min(rank / self._n_choices, 0.25) / 2)
                if abs(loading) <= max(critical * np.linalg.norm(part * rest), LEAST_NOVELTY**0.5):
                    break
                target = rest
                loadings.append(loading)
                parts = np.vstack([parts, part])
                remainders -= np.outer(remainders @ part, part)
        return np.array(loadings)


def _influences(trials: Iterable[TrialReturns], times: Ints) -> tuple[Floats, int]:
    """Return trial x time: each bar's part in an alpha, at unit length. Also count the trials."""
    n_trials = 0
    kept: list[tuple[float, Floats]] = []
    for returns in trials:
        regression = regress(returns)
        if regression.influence is None:
            continue
        _, ours, theirs = np.intersect1d(times, returns.times, True, return_indices=True)
        influence = np.zeros(len(times))
        influence[ours] = regression.influence[theirs]
        length = float(np.linalg.norm(influence))
        if length > 0:
            n_trials += 1
            kept.append((abs(regression.alpha) * len(ours) / length, influence / length))
        if len(kept) > 2 * MOST_TRIALS:
            kept = _most_extreme(kept)
    return np.array([influence for _, influence in _most_extreme(kept)]), n_trials


def _most_extreme(scored: list[tuple[float, Floats]]) -> list[tuple[float, Floats]]:
    return sorted(scored, key=lambda pair: -pair[0])[:MOST_TRIALS]


def _share_independent(series: Floats) -> float:
    """The number of independent trials that give as wide a choice, over the number of these."""
    eigenvalues = np.linalg.eigvalsh(series @ series.T).clip(0).round(9)
    return min(float(((eigenvalues >= 1) + eigenvalues % 1).mean()), 1.0)


def _best_arrangement(loadings: Floats, n_choices: int, seed: int) -> Floats:
    """Draw the score of a mixture whose loadings go to the best of so many normal scores.

    Negative ones go to the worst.
    """
    rng = np.random.default_rng(seed)
    positive = -np.sort(-loadings[loadings > 0])
    negative = np.sort(loadings[loadings < 0])
    # Sorted uniform variables are running sums of exponential ones, over their total.
    from_top = rng.exponential(size=(DRAWS, len(positive)))
    from_bottom = rng.exponential(size=(DRAWS, len(negative)))
    between = rng.gamma(n_choices + 1 - len(loadings), size=DRAWS)
    total = (from_top.sum(axis=1) + between + from_bottom.sum(axis=1))[:, None]
    highest = -ndtri(from_top.cumsum(axis=1) / total)
    lowest = ndtri(from_bottom.cumsum(axis=1) / total)
    return np.asarray(highest @ positive + lowest @ negative)
