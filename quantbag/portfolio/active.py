"""A book against a benchmark's weights."""

import numpy as np

from quantbag.timing import Floats


def near_benchmark(weights: Floats, benchmark: Floats, limit: float) -> Floats:
    """Bring a book, or each row of books, to within ``limit`` of the benchmark in every ticker.

    Clipping alone could raise the underweights by more than it cuts the overweights, and so borrow.
    The side that is then too large is scaled back, which keeps the net exposure between the book's
    and the benchmark's.
    """
    active = weights - benchmark
    net = active.sum(axis=-1, keepdims=True)
    over = np.clip(active, 0, limit)
    under = np.clip(-active, 0, limit)
    total_over = over.sum(axis=-1, keepdims=True)
    total_under = under.sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        over = over * np.fmin((total_under + np.maximum(net, 0)) / total_over, 1)
        under = under * np.fmin((total_over + np.maximum(-net, 0)) / total_under, 1)
    return np.asarray(benchmark + over - under)
