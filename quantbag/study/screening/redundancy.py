"""Which features say the same thing, and what each adds to the others.

References
----------
Sokal and Michener (1958), "A statistical method for evaluating systematic relationships".
Frisch and Waugh (1933), "Partial time regressions as compared with individual trends".
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from quantbag.timing import Floats, Ints

ALIKE = 0.7
"""A cluster's features have this mean absolute rank correlation or more."""
RIDGE = 1e-5
NOTHING_LEFT = 1e-3
"""With less than this share of its variance left by the others, a feature adds nothing."""


def correlations(products: Floats) -> Floats:
    """Scale inner products to correlations. A feature that never varies has 0 with the others."""
    lengths = np.sqrt(np.diag(products))
    lengths = np.where(lengths > 0, lengths, 1.0)
    scaled: Floats = np.clip(products / np.outer(lengths, lengths), -1, 1)
    np.fill_diagonal(scaled, 1.0)
    return scaled


def cluster_leaders(correlation: Floats, strength: Floats) -> Ints:
    """Cluster by average linkage, and give each feature the strongest one of its cluster."""
    if len(correlation) < 2:
        return np.arange(len(correlation))
    distances = squareform(1 - np.abs(correlation), checks=False)
    clusters = fcluster(linkage(distances, "average"), 1 - ALIKE, "distance")
    leaders: dict[int, int] = {}
    for feature in np.argsort(-strength, kind="stable"):
        leaders.setdefault(clusters[feature], feature)
    return np.array([leaders[cluster] for cluster in clusters])


def residual_weights(correlation: Floats, leaders: Ints) -> Floats:
    """Feature x feature: each one less its fit on the clusters' leaders, at unit variance.

    A leader is fitted on the other leaders. A row is zero where nothing is left.
    """
    chosen = np.unique(leaders)
    precision = np.linalg.inv(correlation[np.ix_(chosen, chosen)] + RIDGE * np.eye(len(chosen)))
    weights = np.eye(len(correlation))
    weights[:, chosen] -= correlation[:, chosen] @ precision
    weights[np.ix_(chosen, chosen)] = precision / np.diag(precision)[:, None]
    variance = ((weights @ correlation) * weights).sum(axis=1)
    scale = np.where(variance > NOTHING_LEFT, np.maximum(variance, NOTHING_LEFT) ** -0.5, 0.0)
    scaled: Floats = weights * scale[:, None]
    return scaled
