"""The fit cache's key for each job. Each row is hashed about once, however many fits read it."""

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
from quantbag.forecast.fitting import shrinkage
from quantbag.forecast.fitting.splits import Split
from quantbag.forecast.models import abilities
from quantbag.study.execution.same_code import FITTING_CODE
from quantbag.workspace.fingerprint.contents import contents_of

LEAST_BLOCK = 512
MOST_BLOCK = 2**14
log = logging.getLogger(__name__)


class CacheKeys:
    """The cache keys of the jobs on one set of rows."""

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self._datasets = datasets
        self._code = [FITTING_CODE, np.__version__, numba.__version__, sklearn.__version__]
        self._learners: dict[str, str] = {}
        self._digests: dict[str, RowDigests] = {}
        self._last_span: tuple[str, Split, int, bool] | None = None
        self._last_digests = (b"", b"")

    def of(self, job: Job) -> tuple[bytes, bytes]:
        """A job's key, which covers all that decides its fit, and a digest of what is asked of it.

        Both are empty where something that decides the fit cannot be known.
        """
        learner = self._learner_digest(job)
        if not learner:
            return b"", b""
        train, test = self._row_digests(job)
        # A fit that only forecasts can serve any test rows from its trees. A scored one cannot.
        purpose: object = job.forecasts or test
        if job.fold:
            purpose = (job.learner.curve_size, job.forecasts, test)
        piloted = shrinkage.placeholders(job.learner)
        settled = [candidate.get(name) for candidate in job.learner.candidates for name in piloted]
        names = self._datasets[job.group].names
        key = repr((learner, job.seed, names, train, purpose, settled))
        keeps_trees = job.unfinished and abilities.can_be_drawn(job.learner.estimator)
        return hashlib.sha256(key.encode()).digest(), test + bytes([keeps_trees])

    def _learner_digest(self, job: Job) -> str:
        """Digest what all of a model's jobs share; empty if its code can reach outside itself."""
        if job.model not in self._learners:
            # Only the curves read curve_size, so a change to it leaves the forecasts cached.
            # What the pilots settle differs from job to job, and enters each key by itself.
            blanks = dict.fromkeys(shrinkage.placeholders(job.learner))
            candidates = tuple(candidate | blanks for candidate in job.learner.candidates)
            shared = replace(job.learner, curve_size=None, candidates=candidates)
            contents = contents_of([shared, self._code])
            self._learners[job.model] = "" if contents.opaque else contents.digest
            if contents.opaque:
                log.info(
                    "The fits of %s are not cached, as it can reach %s.", job.model, contents.opaque
                )
        return self._learners[job.model]

    def _row_digests(self, job: Job) -> tuple[bytes, bytes]:
        """Digest a job's training and test rows. The next job often has the same ones."""
        span = (job.group, job.split, job.fold, job.forecasts)
        if span != self._last_span:
            data = self._datasets[job.group]
            if job.group not in self._digests:
                self._digests[job.group] = RowDigests(data)
            digests = self._digests[job.group]
            train = job.train(data)
            test = job.test(data)
            test_digest = digests.features(test)
            if job.fold or not job.forecasts:
                test_digest += digests.labels(test)
            self._last_span = span
            self._last_digests = (digests.features(train) + digests.labels(train), test_digest)
        return self._last_digests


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
        self._block_digests: dict[tuple[Any, ...], bytes] = {}

    def features(self, rows: Dataset) -> bytes:
        return self._of(rows, "features", lambda part: _hash(part.X))

    def labels(self, rows: Dataset) -> bytes:
        def of_part(part: Dataset) -> bytes:
            overlap = part.column - self._first_column, part.bar, part.held
            return _hash(
                part.y, part.outcome, part.row, part.known, part.weight, part.volatility, *overlap
            )

        return self._of(rows, "labels", of_part)

    def _of(self, rows: Dataset, kind: str, digest: Callable[[Dataset], bytes]) -> bytes:
        """Digest some rows, from the digest of those that they have in each block."""
        whole = hashlib.sha256()
        cuts = np.unique(np.r_[rows.place.searchsorted(self._starts), len(rows)])
        first_and_last = rows.place[[cuts[:-1], cuts[1:] - 1]]
        bounds = self._data.place.searchsorted(first_and_last).T.tolist()
        for (first, end), (low, high) in zip(pairwise(cuts.tolist()), bounds, strict=True):
            places = rows.place[first:end]
            gaps = b""
            if high - low + 1 > len(places):
                jumps = np.flatnonzero(np.diff(places) > 1)
                gaps = _hash(jumps, places[jumps + 1])
            key = (kind, low, high, gaps)
            if key not in self._block_digests:
                part = self._data[low : high + 1]
                if gaps:
                    part = part[part.place.searchsorted(places)]
                self._block_digests[key] = digest(part)
            whole.update(self._block_digests[key])
        return whole.digest()


def _hash(*optional: np.ndarray | None) -> bytes:
    arrays = [array for array in optional if array is not None]
    hashed = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.digest()
