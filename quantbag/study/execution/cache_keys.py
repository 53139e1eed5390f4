"""A job's place in the fit cache. Each row is hashed about once, however many fits read it."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import sklearn

from quantbag.forecast import Dataset, Job
from quantbag.forecast.fitting.splits import Split
from quantbag.study.execution.same_code import FITTING_CODE
from quantbag.workspace.fingerprint.contents import contents_of

LEAST_BLOCK = 512
MOST_BLOCK = 2**14
log = logging.getLogger(__name__)


class Addresses:
    """A job's cache key, which covers all that decides its fit, and a digest of what is asked of
    that fit.

    Both are empty where something that decides the fit cannot be known.
    """

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self._datasets = datasets
        self._code = [FITTING_CODE, np.__version__, numba.__version__, sklearn.__version__]
        self._learners: dict[str, str] = {}
        self._digests: dict[str, RowDigests] = {}
        self._span: tuple[str, Split, int, bool] | None = None

    def of(self, job: Job) -> tuple[bytes, bytes]:
        if job.model not in self._learners:
            # Only the curves read curve_size, so a change to it leaves the forecasts cached.
            # The strengths of shrinkage differ from job to job, and are added below.
            candidates = tuple(
                each | dict.fromkeys(_left_open(job)) for each in job.learner.candidates
            )
            found = contents_of(
                [replace(job.learner, curve_size=None, candidates=candidates), self._code]
            )
            self._learners[job.model] = "" if found.opaque else found.digest
            if found.opaque:
                log.info(
                    "The fits of %s are not cached, as it can reach %s.", job.model, found.opaque
                )
        if not self._learners[job.model]:
            return b"", b""
        data = self._datasets[job.group]
        span = (job.group, job.split, job.fold, job.forecasts)
        if span != self._span:
            if job.group not in self._digests:
                self._digests[job.group] = RowDigests(data)
            digests = self._digests[job.group]
            train = job.train(data)
            test = job.test(data)
            self._span = span
            self._train = digests.features(train) + digests.labels(train)
            is_scored = job.fold or not job.forecasts
            self._test = digests.features(test) + (digests.labels(test) if is_scored else b"")
        curve = (
            (job.learner.curve_size, job.forecasts, self._test)
            if job.fold
            else job.forecasts or self._test
        )
        strengths = [each.get(name) for each in job.learner.candidates for name in _left_open(job)]
        key = repr((self._learners[job.model], job.seed, data.names, self._train, curve, strengths))
        keeps_trees = job.unfinished and hasattr(job.learner.estimator, "top_levels")
        return hashlib.sha256(key.encode()).digest(), self._test + bytes([keeps_trees])


class RowDigests:
    """Digests of any of a group's rows, made from those of its blocks, which are kept.

    Blocks count from the first row, so new bars move none. They start small, so that a short
    history has several.
    """

    def __init__(self, data: Dataset) -> None:
        starts = [0]
        while starts[-1] < len(data):
            starts.append(starts[-1] + min(max(starts[-1] // 8, LEAST_BLOCK), MOST_BLOCK))
        self._starts = data.place[starts[:-1]]
        self._first_column = data.column[0]
        self._data = data
        self._found = dict[tuple[Any, ...], bytes]()

    def features(self, rows: Dataset) -> bytes:
        return self._of(rows, "features", lambda part: _hash(part.X))

    def labels(self, rows: Dataset) -> bytes:
        def of_part(part: Dataset) -> bytes:
            overlap = part.column - self._first_column, part.bar, part.held
            return _hash(part.y, part.outcome, part.row, part.known, part.weight, *overlap)

        return self._of(rows, "labels", of_part)

    def _of(self, rows: Dataset, kind: str, digest: Callable[[Dataset], bytes]) -> bytes:
        whole = hashlib.sha256()
        cuts = np.unique(np.r_[rows.place.searchsorted(self._starts), len(rows)])
        own = self._data.place.searchsorted(rows.place[[cuts[:-1], cuts[1:] - 1]]).T.tolist()
        for (first, end), (low, high) in zip(pairwise(cuts.tolist()), own, strict=True):
            places = rows.place[first:end]
            has_gaps = high - low + 1 > len(places)
            jumps = np.flatnonzero(np.diff(places) > 1) if has_gaps else places[:0]
            key = kind, low, high, has_gaps and _hash(jumps, places[jumps + 1])
            if key not in self._found:
                part = self._data[low : high + 1]
                self._found[key] = digest(
                    part[part.place.searchsorted(places)] if has_gaps else part
                )
            whole.update(self._found[key])
        return whole.digest()


def _left_open(job: Job) -> list[str]:
    """The parameters that the pilots settle."""
    return ["shrinkage", *job.learner.leaves[0]] if job.learner.auto_shrinkage else []


def _hash(*given: np.ndarray | None) -> bytes:
    arrays = [array for array in given if array is not None]
    hashed = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.digest()
