"""The compiled part of local regression: weighted moments around each predicted row."""

import numpy as np
from numpy.typing import NDArray

from quantbag.jit import kernel

Floats = NDArray[np.float64]


@kernel
def _radius(distance: Floats, weight: Floats, reach: float) -> float:
    """Find the least distance within which the rows weigh ``reach``, by quickselect."""
    distance = distance.copy()
    weight = weight.copy()
    size = len(distance)
    while True:
        pivot = float(distance[size // 2])
        nearer = level = 0.0
        for row in range(size):
            nearer += weight[row] * (distance[row] < pivot)
            level += weight[row] * (distance[row] == pivot)
        if nearer < reach <= nearer + level:
            return pivot
        side = -1.0 if reach <= nearer else 1.0
        if side > 0:
            reach -= nearer + level
        kept = 0
        for row in range(size):
            here = distance[row]
            distance[kept] = here
            weight[kept] = weight[row]
            kept += side * (here - pivot) > 0
        if kept == 0:
            return pivot
        size = kept


@kernel
def _dot(left: Floats, right: Floats) -> float:
    """Four running sums, for speed, in a fixed order, for the same bits on every processor."""
    a = b = c = d = 0.0
    whole = len(left) - len(left) % 4
    for row in range(0, whole, 4):
        a += left[row] * right[row]
        b += left[row + 1] * right[row + 1]
        c += left[row + 2] * right[row + 2]
        d += left[row + 3] * right[row + 3]
    for row in range(whole, len(left)):
        a += left[row] * right[row]
    return (a + b) + (c + d)


@kernel
def local_moments(
    columns: Floats, weight: Floats, points: Floats, reach: float
) -> tuple[Floats, Floats]:
    """Compute the tricube-weighted means and covariances of ``columns`` around each point.

    The columns are the features, then the target.
    """
    width, n_rows = columns.shape
    means = np.empty((len(points), width))
    covariances = np.empty((len(points), width, width))
    squared = np.empty(n_rows)
    tricube = np.empty(n_rows)
    weighted = np.empty(n_rows)
    centred = np.empty_like(columns)
    for point in range(len(points)):
        squared[:] = 0.0
        for i in range(width - 1):
            centre = points[point, i]
            for row in range(n_rows):
                squared[row] += (columns[i, row] - centre) ** 2
        # A hair wider than the farthest neighbour, so that neighbours all at one distance still
        # have weight.
        shrink = 1 / (_radius(squared, weight, reach) * (1 + 1e-9) + 1e-100)
        for row in range(n_rows):
            ratio = squared[row] * shrink
            tricube[row] = weight[row] * max(1 - ratio * np.sqrt(ratio), 0.0) ** 3
        total = tricube.sum()
        for i in range(width):
            means[point, i] = mean = _dot(tricube, columns[i]) / total
            for row in range(n_rows):
                centred[i, row] = columns[i, row] - mean
                weighted[row] = tricube[row] * centred[i, row]
            for j in range(i + 1):
                covariances[point, i, j] = covariances[point, j, i] = (
                    _dot(weighted, centred[j]) / total
                )
    return means, covariances
