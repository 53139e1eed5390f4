"""Getting every job's fit: from the cache where the same fit was made before, else from the
workers.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from quantbag.errors import StudyError
from quantbag.forecast import TUNING_FOLDS, Dataset, Fit, Job, run_job
from quantbag.forecast.fitting import large
from quantbag.forecast.fitting.splits import Span
from quantbag.study.execution.cache_keys import Addresses
from quantbag.study.execution.workers import Task, Workers
from quantbag.workspace.fits import FitCache

Progress = Callable[[int, int], None]
"""Called with the number of fits done and the number in all."""

LONG_SECONDS = 1800
PROBE_ROWS = 4000
PROBE_MEMBERS = 20
PROBE_FROM_ROWS = 200_000
BINNED_SPEED = 3
"""About how many times as fast the binned kernel is as the exact one, which is what a small fit
times.
"""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitCount:
    """How many fits were made in this run, and how many came from the cache."""

    computed: int
    reused: int


class Fitting:
    """The fits on one set of rows.

    The rows are hashed, and sent to a cluster, once for all of them.
    """

    def __init__(self, datasets: Mapping[str, Dataset], cache: FitCache, pool: Workers) -> None:
        self._datasets = datasets
        self._cache = cache
        self._pool = pool
        self._addresses = Addresses(datasets)

    def fit_all(
        self,
        jobs: Sequence[Job],
        progress: Progress | None,
        *,
        announced: Sequence[Job] | None = None,
    ) -> tuple[list[Fit], FitCount]:
        """Each job's fit, without its trees.

        A warning of a long wait is about the jobs that are left; or about the ``announced``, if the
        first is to do.
        """
        cache = self._cache
        fits = [Fit() for _ in jobs]
        tasks: list[Task] = []
        keys: dict[int, tuple[bytes, bytes]] = {}
        computed = 0
        for number, job in enumerate(jobs):
            keys[number] = key, tested = self._addresses.of(job) if cache.active else (b"", b"")
            arrays = (cache.get(key) if key else None) or {}
            stored = Fit.from_arrays(arrays)
            has_trees = stored.trees is not None
            if arrays and arrays["tested"].tobytes() == tested:
                fits[number] = replace(stored, trees=None)
                continue
            tasks.append((number, job, stored if has_trees else None))
            computed += not has_trees
            if computed == 1 and not has_trees:
                left = jobs[number:] if announced is None else () if number else announced
                _warn_if_long(left, self._datasets, self._pool.count)
        if progress and tasks:
            progress(0, len(tasks))
        with closing(self._pool.run(tasks, self._datasets)) as finished:
            for done, (number, fit) in enumerate(finished, 1):
                key, tested = keys[number]
                if key:
                    cache.put(key, fit.to_arrays() | {"tested": np.frombuffer(tested, np.uint8)})
                fits[number] = replace(fit, trees=None)
                if progress:
                    progress(done, len(tasks))
        return fits, FitCount(computed, len(jobs) - computed)


def _warn_if_long(jobs: Sequence[Job], datasets: Mapping[str, Dataset], n_workers: int) -> None:
    """Time one small fit of each model, and scale it by the rows and members still to be fitted."""
    work: dict[str, float] = defaultdict(float)
    for job in jobs:
        learner = job.learner
        members = (learner.curve_size if job.fold else None) or getattr(
            learner.estimator, "n_estimators", 1
        )
        tuned = learner.auto_size or len(learner.candidates) > 1
        fits = 1 + tuned * len(learner.candidates) * TUNING_FOLDS / 2
        rows = job.size(datasets[job.group])
        pace = (
            large.sample_share(learner, rows) / BINNED_SPEED
            if large.is_binned(learner, rows)
            else 1
        )
        work[job.model] += rows * pace * members * fits
    samples = {job.model: job for job in jobs if work[job.model] > PROBE_FROM_ROWS}

    def estimate() -> float:
        return (
            sum(
                work[model] * _seconds_a_row(job, datasets[job.group])
                for model, job in samples.items()
            )
            / n_workers
        )

    # The first timing may include compilation.
    if estimate() > LONG_SECONDS and (seconds := estimate()) > LONG_SECONDS:
        log.warning(
            "This study has up to %s fits to do, which may take about %.1f hours with %d at a "
            "time. To shorten it, raise refit_every, set a window, lower n_estimators or "
            "curve_estimators, tune fewer values, or use a scheduler.",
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
    split = replace(
        job.split,
        train=(Span(int(train.row[max(0, len(train) - PROBE_ROWS)]), job.split.train[-1].end),),
    )
    probe = replace(job, learner=learner, split=split, fold=0, forecasts=True, unfinished=False)
    rows = data[: int(data.row.searchsorted(fit_row)) + 1]
    started = time.perf_counter()
    try:
        run_job(probe, rows)
    # In a pool these rows may be only a few dates. If the model is at fault, the real fits say so.
    except StudyError:
        return 0.0
    return (
        (time.perf_counter() - started)
        / len(probe.train(rows))
        / getattr(estimator, "n_estimators", 1)
    )
