"""Getting every job's fit: from the cache if it was made before, else from the workers."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from quantbag.errors import StudyError
from quantbag.forecast import TUNING_FOLDS, Dataset, Fit, Job, lazy, run_job
from quantbag.forecast.fitting import large, shrinkage
from quantbag.forecast.fitting.splits import Span
from quantbag.study.execution.cache_keys import CacheKeys
from quantbag.study.execution.workers import Task, Workers
from quantbag.workspace.fits import FitCache

Progress = Callable[[int, int], None]
"""Called with the number of fits done and the number in all."""

LONG_SECONDS = 1800
PROBE_ROWS = 4000
PROBE_MEMBERS = 20
PROBE_FROM_ROWS = 200_000
BINNED_SPEED = 3
"""About how many times as fast the binned kernel is as the exact one, which the probe times."""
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
        self._keys = CacheKeys(datasets)

    def fit_all(
        self,
        jobs: Sequence[Job],
        progress: Progress | None,
        *,
        announced: Sequence[Job] | None = None,
    ) -> tuple[list[Fit], FitCount]:
        """Each job's fit, without its trees.

        A warning of a long wait covers the jobs from the first that is not cached. If ``announced``
        is given it covers those instead, and only when the very first job is not cached.
        """
        cache = self._cache
        fits = [Fit() for _ in jobs]
        tasks: list[Task] = []
        keys: dict[int, tuple[bytes, bytes]] = {}
        n_kept: dict[int, int] = {}
        for number, job in enumerate(jobs):
            key, tested = self._keys.of(job) if cache.active else (b"", b"")
            keys[number] = (key, tested)
            arrays = (cache.get(key) if key else None) or {}
            stored = Fit.from_arrays(arrays)
            if arrays and arrays["tested"].tobytes() == tested:
                fits[number] = replace(stored, trees=None)
            elif stored.trees is None:
                tasks.append((number, job, None))
            else:
                fits[number] = stored
                n_kept[number], rest = self._rest_of(job, stored, arrays["tested"].tobytes())
                tasks.append((number, rest, stored))
        to_fit = [number for number, _, earlier in tasks if earlier is None]
        if tasks:
            earliest = min(tasks, key=_first_row_read)
            # Trees that only forecast had their features checked when they were fitted.
            matrix = self._datasets[earliest[1].group].matrix
            matrix.prepare(_first_row_read(earliest), check=bool(to_fit))
        if to_fit and announced is None:
            _warn_if_long(jobs[to_fit[0] :], self._datasets, self._pool.count)
        elif to_fit[:1] == [0] and announced:
            _warn_if_long(announced, self._datasets, self._pool.count)
        if progress and tasks:
            progress(0, len(tasks))
        with closing(self._pool.run(tasks, self._datasets)) as finished:
            for done, (number, new) in enumerate(finished, 1):
                fit = _joined(fits[number], n_kept[number], new) if n_kept.get(number) else new
                key, tested = keys[number]
                if key:
                    cache.put(key, fit.to_arrays() | {"tested": np.frombuffer(tested, np.uint8)})
                fits[number] = replace(fit, trees=None)
                if progress:
                    progress(done, len(tasks))
        return fits, FitCount(len(to_fit), len(jobs) - len(to_fit))

    def _rest_of(self, job: Job, earlier: Fit, tested: bytes) -> tuple[int, Job]:
        """Count the forecasts of an earlier fit that stand, and narrow the job to the later dates.

        They stand only if all that they were made from is as it was.
        """
        assert earlier.block
        n_earlier = len(earlier.block.forecast)
        rows = job.test(self._datasets[job.group]).row
        if n_earlier > len(rows) or not self._keys.began_with(job, n_earlier, tested):
            return 0, job
        first_row = int(rows[min(n_earlier, len(rows) - 1)])
        spans = [
            Span(max(first, first_row), end) for first, end in job.split.test if end > first_row
        ]
        rest = replace(job, split=replace(job.split, test=tuple(spans)))
        return int(rows.searchsorted(first_row)), rest


def _joined(earlier: Fit, n_kept: int, rest: Fit) -> Fit:
    """Put the first forecasts of an earlier fit before those of the rest of its job."""
    assert earlier.block and rest.block
    forecast = np.r_[earlier.block.forecast[:n_kept], rest.block.forecast]
    fit = replace(rest, block=replace(rest.block, forecast=forecast))
    if rest.disagreement is None:
        return fit
    figures = {
        name: np.r_[getattr(earlier.disagreement, name)[:n_kept], values]
        for name, values in vars(rest.disagreement).items()
    }
    return replace(fit, disagreement=replace(rest.disagreement, **figures))


def _first_row_read(task: Task) -> int:
    """The first row of the calendar whose features a task reads."""
    _, job, earlier = task
    spans = job.split.test if earlier else (*job.split.train, *job.split.test)
    return min(span.first for span in spans)


def _warn_if_long(jobs: Sequence[Job], datasets: Mapping[str, Dataset], n_workers: int) -> None:
    """Warn of a long wait, from the time of one small fit of each model."""
    work: dict[str, float] = defaultdict(float)
    for job in jobs:
        work[job.model] += _work(job, datasets[job.group])
    probes = {job.model: job for job in jobs if work[job.model] > PROBE_FROM_ROWS}

    def estimate() -> float:
        seconds = 0.0
        for model, job in probes.items():
            seconds += work[model] * _seconds_a_row(job, datasets[job.group])
        return seconds / n_workers

    if estimate() <= LONG_SECONDS:
        return
    seconds = estimate()  # The first timing may have included compilation.
    if seconds > LONG_SECONDS:
        log.warning(
            "This study has up to %s fits to do, which may take about %.1f hours with %d at a "
            "time. To shorten it, raise refit_every, set a window, lower n_estimators or "
            "curve_estimators, tune fewer values, or use a scheduler.",
            f"{len(jobs):,}",
            seconds / 3600,
            n_workers,
        )


def _work(job: Job, data: Dataset) -> float:
    """A job's size, as rows times members times fits of the exact kernel."""
    learner = job.learner
    members = getattr(learner.estimator, "n_estimators", 1)
    if job.fold and learner.curve_size:
        members = learner.curve_size
    n_fits = 1.0
    if learner.auto_size or len(learner.candidates) > 1:
        n_fits += len(learner.candidates) * TUNING_FOLDS / 2
    n_rows = job.size(data)
    pace = 1.0
    if large.is_binned(learner, n_rows):
        pace = large.sample_share(learner, n_rows) / BINNED_SPEED
    return float(n_rows * pace * members * n_fits)


def _seconds_a_row(job: Job, data: Dataset) -> float:
    """Time a small fit, and give the seconds for each training row of each member."""
    estimator = lazy.clone(job.learner.estimator)
    if job.learner.curve_size:
        estimator.set_params(n_estimators=min(PROBE_MEMBERS, max(1, estimator.n_estimators // 10)))
    settled = shrinkage.placeholders(job.learner)
    # A start is fitted once, however many members there are.
    learner = replace(
        job.learner, estimator=estimator, candidates=(settled,), auto_size=False, start="mean"
    )
    train = job.train(data)
    fit_row = job.split.first_test_row
    first_row = int(train.row[max(0, len(train) - PROBE_ROWS)])
    split = replace(job.split, train=(Span(first_row, job.split.train[-1].end),))
    probe = replace(job, learner=learner, split=split, fold=0, forecasts=True, unfinished=False)
    rows = data[: int(data.row.searchsorted(fit_row)) + 1]
    started = time.perf_counter()
    try:
        run_job(probe, rows)
    # In a pool these rows may be only a few dates. If the model is at fault, the real fits say so.
    except StudyError:
        return 0.0
    seconds = time.perf_counter() - started
    return seconds / len(probe.train(rows)) / getattr(estimator, "n_estimators", 1)
