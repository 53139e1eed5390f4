"""Getting every job's fit: from the cache where the same fit was made before, else from the workers."""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numba
import numpy as np
import sklearn
from sklearn.base import clone

from quantbag.forecast import TUNING_FOLDS, Dataset, Fit, Job, run_job
from quantbag.forecast.splits import Span, Split
from quantbag.study.same_code import FITTING_CODE
from quantbag.study.spec import Spec
from quantbag.study.workers import Task, workers
from quantbag.workspace.contents import contents_of
from quantbag.workspace.fits import FitCache

Progress = Callable[[int, int], None]
"""Called with the number of fits done and the number in all."""

LONG_SECONDS = 1800
PROBE_ROWS, PROBE_MEMBERS, PROBE_FROM_ROWS = 4000, 20, 200_000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitCount:
    """How many fits were made in this run, and how many came from the cache."""

    computed: int
    reused: int


def fit_all(
    spec: Spec,
    jobs: Sequence[Job],
    datasets: Mapping[str, Dataset],
    root: Path | None,
    progress: Progress | None,
    *,
    announced: Sequence[Job] | None = None,
) -> tuple[list[Fit], FitCount]:
    """Each job's fit, without its trees.

    A warning of a long wait is about the jobs that are left; or about the ``announced`` ones, if the first is to do.
    """
    fits = [Fit() for _ in jobs]
    tasks: list[Task] = []
    keys: dict[int, tuple[bytes, bytes]] = {}
    computed = 0
    with closing(FitCache(root, spec.cache_mb * 10**6)) as cache, workers(spec.jobs, spec.scheduler) as pool:
        addresses = _Addresses(datasets)
        for number, job in enumerate(jobs):
            keys[number] = key, tested = addresses.of(job) if cache.active else (b"", b"")
            arrays = (cache.get(key) if key else None) or {}
            stored = Fit.from_arrays(arrays)
            has_trees = stored.trees is not None
            if arrays and arrays["tested"].tobytes() == tested and (job.unfinished or not has_trees):
                fits[number] = replace(stored, trees=None)
                continue
            tasks.append((number, job, stored if has_trees else None))
            computed += not has_trees
            if computed == 1 and not has_trees:
                left = jobs[number:] if announced is None else () if number else announced
                _warn_if_long(left, datasets, pool.count)
        # Longest first, so that no core is left with a curve at the end.
        tasks.sort(key=lambda task: not task[1].fold)
        if progress and tasks:
            progress(0, len(tasks))
        with closing(pool.run(tasks, datasets)) as finished:
            for done, (number, fit) in enumerate(finished, 1):
                key, tested = keys[number]
                if key:
                    cache.put(key, fit.to_arrays() | {"tested": np.frombuffer(tested, np.uint8)})
                fits[number] = replace(fit, trees=None)
                if progress:
                    progress(done, len(tasks))
    return fits, FitCount(computed, len(jobs) - computed)


class _Addresses:
    """A job's cache key, which covers all that decides its fit, and a digest of the rows that it is asked about.

    Both are empty where something that decides the fit cannot be known.
    """

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self._datasets = datasets
        self._code = [FITTING_CODE, np.__version__, numba.__version__, sklearn.__version__]
        self._learners: dict[str, str] = {}
        self._span: tuple[str, Split, int, bool] | None = None

    def of(self, job: Job) -> tuple[bytes, bytes]:
        if job.model not in self._learners:
            # Only the curves read curve_size, so a change to it leaves the forecasts cached.
            # The strengths of shrinkage differ from job to job, and are added below.
            candidates = tuple(each | dict.fromkeys(_left_open(job)) for each in job.learner.candidates)
            found = contents_of([replace(job.learner, curve_size=None, candidates=candidates), self._code])
            self._learners[job.model] = "" if found.opaque else found.digest
            if found.opaque:
                log.info("The fits of %s are not cached, as it can reach %s.", job.model, found.opaque)
        if not self._learners[job.model]:
            return b"", b""
        if (span := (job.group, job.split, job.fold, job.forecasts)) != self._span:
            train, test = job.train(self._datasets[job.group]), job.test(self._datasets[job.group])
            self._span = span
            self._train = _hash(train.X, train.y, train.outcome, train.row, train.known, train.weight)
            self._overlap = _hash(train.column - train.column[0], train.bar, train.held)
            is_scored = job.fold or not job.forecasts
            self._test = _hash(test.X, test.y, test.known) if is_scored else _hash(test.X)
        names = self._datasets[job.group].names
        curve = (job.learner.curve_size, job.forecasts, self._test) if job.fold else job.forecasts or self._test
        strengths = [each.get(name) for each in job.learner.candidates for name in _left_open(job)]
        return hashlib.sha256(
            repr((self._learners[job.model], job.seed, names, self._train, self._overlap, curve, strengths)).encode()
        ).digest(), self._test


def _left_open(job: Job) -> list[str]:
    """The parameters that the pilots settle."""
    return ["shrinkage", *job.learner.leaves[0]] if job.learner.auto_shrinkage else []


def _hash(*given: np.ndarray | None) -> bytes:
    arrays = [array for array in given if array is not None]
    hashed = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.digest()


def _warn_if_long(jobs: Sequence[Job], datasets: Mapping[str, Dataset], n_workers: int) -> None:
    """Time one small fit of each model, and scale it by the rows and members still to be fitted."""
    work: dict[str, float] = defaultdict(float)
    for job in jobs:
        learner = job.learner
        members = (learner.curve_size if job.fold else None) or getattr(learner.estimator, "n_estimators", 1)
        tuned = learner.auto_size or len(learner.candidates) > 1
        fits = 1 + tuned * len(learner.candidates) * TUNING_FOLDS / 2
        rows = sum(len(datasets[job.group].between(*span)) for span in job.split.train)
        work[job.model] += rows * members * fits
    samples = {job.model: job for job in jobs if work[job.model] > PROBE_FROM_ROWS}

    def estimate() -> float:
        return sum(work[model] * _seconds_a_row(job, datasets[job.group]) for model, job in samples.items()) / n_workers

    # The first timing may include compilation.
    if estimate() > LONG_SECONDS and (seconds := estimate()) > LONG_SECONDS:
        log.warning(
            "This study has up to %s fits to do, which may take about %.1f hours with %d at a time. To shorten it, "
            "raise refit_every, set a window, lower n_estimators or curve_estimators, tune fewer values, or use a "
            "scheduler.",
            f"{len(jobs):,}",
            seconds / 3600,
            n_workers,
        )


def _seconds_a_row(job: Job, data: Dataset) -> float:
    """Seconds for each training row of each member."""
    estimator = clone(job.learner.estimator)
    if job.learner.curve_size:
        estimator.set_params(n_estimators=min(PROBE_MEMBERS, max(1, estimator.n_estimators // 10)))
    settled = job.learner.leaves[0] | {"shrinkage": 0.0} if job.learner.auto_shrinkage else {}
    learner = replace(job.learner, estimator=estimator, candidates=(settled,), auto_size=False)
    train = job.train(data)
    fit_row = job.split.first_test_row
    split = replace(job.split, train=(Span(int(train.row[max(0, len(train) - PROBE_ROWS)]), job.split.train[-1].end),))
    probe = replace(job, learner=learner, split=split, fold=0, forecasts=True, unfinished=False)
    rows = data[: int(data.row.searchsorted(fit_row)) + 1]
    started = time.perf_counter()
    run_job(probe, rows)
    return (time.perf_counter() - started) / len(probe.train(rows)) / getattr(estimator, "n_estimators", 1)
