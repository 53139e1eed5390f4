"""Our trees on a large training set: binned rows, and by default a capped sample of them.

Each choice reads only the fit's own training rows, so it keeps the invariant and a fit can be made
again anywhere.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from quantbag.forecast import lazy
from quantbag.forecast.dataset import Dataset
from quantbag.forecast.features.matrix import Singles
from quantbag.forecast.fitting.threads import in_threads
from quantbag.forecast.models.abilities import is_tree_ensemble
from quantbag.forecast.models.learners import Learner
from quantbag.timing import Bools, Ints

if TYPE_CHECKING:
    from quantbag.ensembles import Binned

LARGE_ROWS = 100_000
"""From this many training rows, trees are grown on bins."""
SAMPLE_CAP = 250_000
"""The most rows that one of the default bagged trees draws."""
_EDGE_ROWS = 2**15
_CELLS_AT_ONCE = 2**21


def is_binned(learner: Learner, n_rows: int) -> bool:
    return n_rows >= LARGE_ROWS and is_tree_ensemble(learner.estimator) and not learner.exact


def sample_share(learner: Learner, n_rows: int) -> float:
    """The share of the rows that each tree draws, where that is the study's to choose; else 1."""
    return min(SAMPLE_CAP / n_rows, 1.0) if learner.capped and is_binned(learner, n_rows) else 1.0


def binned(train: Dataset, max_bins: int, threads: int) -> "Binned":
    """The training rows in bins, valid until this thread's next call.

    Rows that its last call binned alike are kept.
    """
    lazy.validate_parameter_constraints(lazy.COMMON_PARAMETERS, {"max_bins": max_bins}, "the model")
    edges = _edges(train, max_bins)
    places = train.place
    of_thread = vars(train.matrix.of_thread)
    last_edges, last_places, codes = of_thread.pop("binned", (None, None, ()))
    step = max(_CELLS_AT_ONCE // len(edges), 1)
    if len(codes) >= len(train) and np.array_equal(edges, last_edges):
        todo = ~_move_kept_rows(codes, last_places, places, step)
    else:
        del codes  # Free the old array first. Room in the new that is never touched costs nothing.
        codes = np.empty((len(train) * 3 // 2, len(edges)), np.uint8)
        todo = np.ones(len(train), bool)

    def encode_some(first: int) -> None:
        rows = first + np.flatnonzero(todo[first : first + step])
        if len(rows):
            codes[rows] = lazy.encode(train.matrix.take(places[rows]), edges).codes

    in_threads(encode_some, range(0, len(train), step), threads)
    of_thread["binned"] = edges, places, codes
    binned_rows: Binned = lazy.Binned(codes[: len(train)], edges)
    return binned_rows


def _move_kept_rows(codes: NDArray[np.uint8], last_places: Ints, places: Ints, step: int) -> Bools:
    """Move the rows that are binned already to their new positions, and say which those are."""
    is_kept = np.zeros(len(places), bool)
    for first in range(0, len(places), step):
        wanted = places[first : first + step]
        target = first + np.arange(len(wanted))
        source = last_places.searchsorted(wanted).clip(max=len(last_places) - 1)
        # A row before its target may have been overwritten.
        is_there = (last_places[source] == wanted) & (source >= target)
        moved = is_there & (source > target)
        codes[target[moved]] = codes[source[moved]]
        is_kept[first : first + step] = is_there
    return is_kept


def _edges(train: Dataset, max_bins: int) -> Singles:
    """Take quantiles of the oldest 2^k or 1.5 x 2^k rows, so that several refits share them.

    A feature that never varied in those rows takes its quantiles from the rest.
    """
    unit = 1 << max(len(train).bit_length() - 2, 0)
    n_oldest = len(train) // unit * unit
    edges: Singles = lazy.find_edges(train[:n_oldest].sampled(_EDGE_ROWS).X, max_bins)
    flat = np.isinf(edges[:, 0])
    if flat.any() and n_oldest < len(train):
        both = np.vstack([train[:1].X, train[n_oldest:].sampled(_EDGE_ROWS).X])
        edges[flat] = lazy.find_edges(both[:, flat], max_bins)
    return edges
