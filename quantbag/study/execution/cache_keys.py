"""The fit cache's key for each job.

Each row is hashed once, however many fits read it. Built-in features enter by the prices that they
are made from, so a key is known before they are computed.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numba
import numpy as np

from quantbag.forecast import Dataset, Job
from quantbag.forecast.features.assembly import LazyMatrix
from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.forecast.fitting import shrinkage
from quantbag.forecast.fitting.splits import Split
from quantbag.forecast.models import abilities
from quantbag.study.execution.same_code import FITTING_CODE
from quantbag.workspace.fingerprint.contents import contents_of

log = logging.getLogger(__name__)


class CacheKeys:
    """The cache keys of the jobs on one set of rows."""

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self._datasets = datasets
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

    def began_with(self, job: Job, n_rows: int, tested: bytes) -> bool:
        """Whether a job's first test rows are those of an earlier digest that ``of`` gave."""
        return tested.startswith(self._digests[job.group].test(job, n_rows))

    @cached_property
    def _code(self) -> list[str]:
        import sklearn

        return [FITTING_CODE, np.__version__, numba.__version__, sklearn.__version__]

    @cached_property
    def _inputs(self) -> Hashes:
        (matrix,) = {data.matrix for data in self._datasets.values()}
        assert isinstance(matrix, LazyMatrix)
        return matrix.hashes()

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
            if job.group not in self._digests:
                data = self._datasets[job.group]
                self._digests[job.group] = RowDigests(data, self._inputs[data.place])
            digests = self._digests[job.group]
            self._last_span = span
            self._last_digests = (digests.train(job), digests.test(job))
        return self._last_digests


class RowDigests:
    """Digests of any of a group's rows: the sum of a hash of each.

    ``inputs`` are the hashes of what each row's features are made from.
    """

    def __init__(self, data: Dataset, inputs: Hashes) -> None:
        # A ticker that is fitted alone keeps its digests when others join the study.
        self._unlabelled = mix(inputs, data.row, data.column - data.column[0], data.volatility)
        labels = (data.y, data.outcome, data.known, data.weight, data.bar, data.held)
        self._labelled = mix(self._unlabelled.copy(), *labels)
        numbers = np.arange(len(data))
        self._rows = Dataset(
            data.names, data.matrix, place=numbers, row=data.row, known=data.known, y=data.y
        )
        has_label = ~np.isnan(data.y)
        self._sums_before = np.r_[np.uint64(0), (self._labelled * has_label).cumsum()]
        self._all_known_by = np.maximum.accumulate(data.known * has_label)

    def train(self, job: Job) -> bytes:
        """Digest the training rows. Only the last few, which the purge may touch, are visited."""
        rows = self._rows
        total = 0
        for span in job.split.train:
            first, end = rows.row.searchsorted(span)
            first_unknown = max(first, self._all_known_by.searchsorted(span.end, "right"))
            settled = min(first_unknown, end)
            total += int(self._sums_before[settled]) - int(self._sums_before[first])
            latest = replace(job.split, train=(span,)).training_rows(rows[settled:end])
            total += int(self._labelled[latest.place].sum())
        return _as_bytes(total)

    def test(self, job: Job, n_rows: int | None = None) -> bytes:
        """Digest the test rows, or the first few, with their labels if the job is scored."""
        hashes = self._labelled if job.fold or not job.forecasts else self._unlabelled
        return _as_bytes(int(hashes[job.test(self._rows).place[:n_rows]].sum()))


def _as_bytes(total: int) -> bytes:
    return (total % 2**64).to_bytes(8, "little")
