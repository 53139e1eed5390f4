"""Features as one byte a value, for the binned kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from quantbag.ensembles.core.histogram import BINS, MISSING, assign_bins
from quantbag.jit import Array

MAX_BINS = BINS - 1
_EDGE_ROWS = 2**17  # that the edges are read from
_CELLS_AT_ONCE = 2**21
_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Binned:
    """Rows whose features are bin numbers, which a tree ensemble takes in place of ``X``.

    ``bin_rows`` makes one.

    Indexing selects rows, and a slice shares their memory. So rows that are binned once can serve
    many fits.

    Parameters
    ----------
    codes
        uint8, row x feature. 255 is a missing value. It may be a memory map.
    edges
        float32, feature x 255: the largest value of each bin. The last bin's, and those past it,
        are infinite.

    Examples
    --------
    >>> from quantbag.ensembles import bin_rows
    >>> bin_rows([[1.0], [5.0], [3.0]])[1:].codes.ravel()
    array([2, 1], dtype=uint8)
    """

    codes: Array
    edges: Array

    def __post_init__(self) -> None:
        codes = self.codes
        edges = self.edges
        are_bytes = isinstance(codes, np.ndarray) and codes.dtype == np.uint8
        if not (are_bytes and codes.ndim == 2 and codes.shape[1]):
            raise ValueError(
                "codes must be a uint8 array of row x feature. Select rows by a slice, a list or "
                "a mask."
            )
        are_floats = isinstance(edges, np.ndarray) and edges.dtype == np.float32
        are_shaped = are_floats and edges.shape == (codes.shape[1], MAX_BINS)
        are_rising = are_shaped and (edges[:, 1:] >= edges[:, :-1]).all()
        if not (are_rising and (edges[:, -1] == np.inf).all()):
            raise ValueError(
                f"edges must be those that bin_rows gave for {codes.shape[1]} features."
            )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple) and rows[1:] not in ((), (...,)):
            raise ValueError(
                "Binned rows are selected whole. To choose features, do so before bin_rows."
            )
        return type(self)(self.codes[rows], self.edges)

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and features."""
        return self.codes.shape

    @property
    def T(self) -> "BinnedColumns":
        """As feature x row.

        :meta private:
        """
        return BinnedColumns(self)


@dataclass(frozen=True)
class BinnedColumns:
    """Binned rows, read like a float array of feature x row.

    Each value is the largest of its bin, so a cut at an edge sends it the same way as the value
    that it stands for.
    """

    T: Binned

    @property
    def shape(self) -> tuple[int, ...]:
        return self.T.shape[::-1]

    def __getitem__(self, place: tuple[slice, slice]) -> Array:
        values = np.full((len(self.T.edges), BINS), np.nan, np.float32)
        values[:, :MISSING] = self.T.edges
        return np.take_along_axis(values, np.ascontiguousarray(self.T.codes[place[1]].T), axis=1)


def bin_rows(
    X: ArrayLike, max_bins: int = MAX_BINS, *, like: Binned | None = None, n_jobs: int | None = None
) -> Binned:
    """Sort each feature's values into bins that hold about equal numbers of rows.

    Parameters
    ----------
    X
        Row x feature; NaN is a missing value. An array is read in pieces and never copied whole.
    max_bins
        From 2 to 255, besides the bin for missing values. A feature with no more values than that
        gets a bin for each.
    like
        Binned rows whose edges to use, in place of ``max_bins`` and of edges read from ``X``. In a
        walk forward, give the first training rows here, so that later rows decide nothing.
    n_jobs
        Threads.

    Returns
    -------
    The rows, at one byte a value. The edges come from at most 131,072 of them, evenly spread.

    Examples
    --------
    >>> from quantbag.ensembles import RandomForestRegressor, bin_rows
    >>> X, y = [[0.0], [1.0], [0.2], [7.0]], [0.0, 4.0, 0.0, 4.0]
    >>> rows = bin_rows(X, like=bin_rows(X[:2]))
    >>> RandomForestRegressor(1, bootstrap=False).fit(rows[:3], y[:3]).predict(X[3:])
    array([4.])
    """
    if not (isinstance(max_bins, Integral) and 2 <= max_bins <= MAX_BINS):
        raise ValueError(f"max_bins must be an integer from 2 to {MAX_BINS}, got {max_bins!r}.")
    values = check_array(X, dtype="numeric", ensure_all_finite=False)
    if like is not None and like.shape[1] != values.shape[1]:
        raise ValueError(
            f"X has {values.shape[1]} features, and the rows in like have {like.shape[1]}."
        )
    edges = find_edges(values, max_bins, n_jobs=n_jobs) if like is None else like.edges
    return encode(values, edges, n_jobs=n_jobs)


def find_edges(
    X: Array, max_bins: int, rows: Array | None = None, n_jobs: int | None = None
) -> Array:
    """Find the bins' edges from an even spread of ``rows``, which by default are all."""
    n_rows = len(X) if rows is None else len(rows)
    picks = np.arange(min(n_rows, _EDGE_ROWS))
    if n_rows > _EDGE_ROWS:
        # A fixed stride could fall on the same few tickers of a panel at every date.
        jittered = picks + picks * _GOLDEN_RATIO % 1
        picks = (jittered * (n_rows / _EDGE_ROWS)).astype(np.intp).clip(max=n_rows - 1)
    if rows is not None:
        picks = rows[picks]
    edges = np.full((X.shape[1], MAX_BINS), np.inf, np.float32)
    step = max(_CELLS_AT_ONCE // len(picks), 1)

    def cut_features(first: int) -> None:
        columns = as_float32(X[picks, first : first + step].T)
        for feature, column in enumerate(columns, first):
            n_present = np.count_nonzero(~np.isnan(column))
            cuts = _cuts(np.sort(column)[:n_present], max_bins)
            edges[feature, : len(cuts)] = cuts

    in_threads(cut_features, range(0, X.shape[1], step), n_jobs)
    return edges


def encode(X: Array, edges: Array, rows: Array | None = None, n_jobs: int | None = None) -> Binned:
    """``X[rows]`` in the bins that have these edges."""
    codes = np.empty((len(X) if rows is None else len(rows), X.shape[1]), np.uint8)
    edges = np.array(edges, order="C")
    step = max(_CELLS_AT_ONCE // X.shape[1], 1)

    def encode_rows(first: int) -> None:
        part = slice(first, first + step)
        values = X[part if rows is None else rows[part]]
        assign_bins(as_float32(values), edges, codes[part])

    in_threads(encode_rows, range(0, len(codes), step), n_jobs)
    return Binned(codes, edges)


def in_threads(task: Callable[[Any], Any], parts: Sequence[Any], n_jobs: int | None) -> list[Any]:
    """Call ``task`` on each part, with ``n_jobs`` threads if there are several parts."""
    if len(parts) <= 1:
        return [task(part) for part in parts]
    return list(Parallel(n_jobs, require="sharedmem")(map(delayed(task), parts)))


def as_float32(values: Array) -> Array:
    """A C-ordered float32 copy, which must have no infinity."""
    with np.errstate(over="ignore"):
        narrow = np.array(values, np.float32, order="C")
    if np.isinf(narrow).any():
        raise ValueError("Input X contains infinity or a value too large for dtype('float32').")
    return narrow


def _cuts(rising: Array, max_bins: int) -> Array:
    """Cut halfway between neighbouring values: everywhere if there is room, else at quantiles."""
    firsts = np.flatnonzero(rising[1:] != rising[:-1]) + 1  # of each value but the least
    if len(firsts) >= max_bins:
        marks = rising[np.arange(1, max_bins) * len(rising) // max_bins - 1]
        # A value that spans two quantiles gets a bin to itself.
        common = marks[1:][marks[1:] == marks[:-1]]
        firsts = np.union1d(
            rising.searchsorted(marks, "right"), rising.searchsorted(common, "left")
        )
        firsts = firsts[(firsts > 0) & (firsts < len(rising))]
        if not len(firsts):  # The greatest value spans them all.
            firsts = rising.searchsorted(rising[-1:])
    low = rising[firsts - 1]
    high = rising[firsts]
    middle = (low.astype(float) + high) / 2
    rounded = middle.astype(np.float32)
    return np.asarray(np.where(rounded <= middle, rounded, np.nextafter(rounded, low)))
