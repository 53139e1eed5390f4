"""Where jobs run: joblib's threads, a backend that the caller has configured, or a Dask cluster."""

import functools
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from quantbag.errors import StudyError, TryAgainError
from quantbag.forecast import Dataset, Fit, Job, run_job
from quantbag.forecast.features.matrix import rows_in_a_block
from quantbag.forecast.fitting import large
from quantbag.study.execution import memory
from quantbag.study.execution.same_code import REMEDY, Code

Task = tuple[int, Job, Fit | None]
CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
TASKS_IN_FLIGHT_A_THREAD = 8
SHARED_FROM = 2**26
"""From this many rows x features, a binned fit has several threads on one copy of its rows."""
THREADS_A_FIT = 8


class Workers:
    """The threads, processes or cluster that do the fits. ``count`` is how many run at once."""

    def __init__(self, jobs: int | None, client: Any = None, room: float = math.inf) -> None:
        """Choose threads or a cluster. ``room`` is the memory for this process's fits at once."""
        self._room = room
        self._blocks: dict[tuple[str, int], Any] = {}
        backend, configured = get_active_backend()
        self._client: Any = client or getattr(backend, "client", None)
        self._jobs = jobs or configured or -1
        self.count: int = (
            backend.effective_n_jobs(self._jobs) if self._client is None else _threads(self._client)
        )

    def run(
        self, tasks: Sequence[Task], datasets: Mapping[str, Dataset]
    ) -> Generator[tuple[int, Fit], None, None]:
        """Yield each task's number and fit as it finishes."""
        if not tasks:
            return
        code = Code.of({job.model: job.learner for _, job, _ in tasks}.values())
        # Longest first, so that no core is left with a curve at the end.
        curves_first = sorted(tasks, key=lambda task: not task[1].fold)
        if self._client is not None:
            with _thread_pools().limit(limits=1):  # Its workers may be threads of this process.
                yield from self._on_cluster(curves_first, datasets, code)
            return
        needs = {}
        multithreaded = set()
        for number, job, _ in tasks:
            data = datasets[job.group]
            n_rows = job.size(data)
            needs[number] = memory.bytes_for_fit(job.learner, n_rows, len(data.names))
            if n_rows * len(data.names) >= SHARED_FROM and large.is_binned(job.learner, n_rows):
                multithreaded.add(number)
        small = [task for task in curves_first if task[0] not in multithreaded]
        # The large fits go in order of time, so that each finds most of its rows already binned.
        big = [task for task in tasks if task[0] in multithreaded]
        for batch, most in ((small, self.count), (big, math.ceil(self.count / THREADS_A_FIT))):
            if batch:
                room_for = self._room / max(needs[number] for number, _, _ in batch)
                at_once = int(max(min(most, len(batch), room_for), 1))
                yield from self._here(batch, datasets, code, at_once)

    def _here(
        self, tasks: Sequence[Task], datasets: Mapping[str, Dataset], code: Code, at_once: int
    ) -> Iterator[tuple[int, Fit]]:
        """Run tasks through joblib. The cores that are left over work within the fits."""
        try:
            parallel = Parallel(
                at_once, prefer="threads", return_as="generator_unordered", pre_dispatch="4*n_jobs"
            )
        except ValueError as error:
            raise StudyError(
                f"{error}. Use joblib's 'threading', 'loky' or 'dask' backend."
            ) from error
        threads = self.count // at_once
        with _thread_pools().limit(limits=1):
            yield from parallel(
                delayed(_run)(task, datasets[task[1].group], code, threads) for task in tasks
            )

    def _blocks_of(self, job: Job, data: Dataset) -> list[Any]:
        """The blocks of rows that a job reads.

        Each is sent to the cluster once, when a job first needs it.

        It is the result of a task, not scattered, so the scheduler can rebuild it if its worker
        dies.
        """
        step = rows_in_a_block(len(data.names))
        places = data.row.searchsorted([*job.split.train, *job.split.test])
        numbers = range(places.min() // step, (places.max() - 1) // step + 1)
        for number in numbers:
            if (job.group, number) not in self._blocks:
                block = _Block(data[number * step : (number + 1) * step])
                self._blocks[job.group, number] = self._client.submit(_held, block, pure=False)
        return [self._blocks[job.group, number] for number in numbers]

    def _on_cluster(
        self, tasks: Sequence[Task], datasets: Mapping[str, Dataset], code: Code
    ) -> Iterator[tuple[int, Fit]]:
        from distributed import KilledWorker, as_completed

        client = self._client
        _refuse_other_releases(client)
        futures = (
            client.submit(
                _run_on_blocks,
                task,
                self._blocks_of(task[1], datasets[task[1].group]),
                code,
                pure=False,
            )
            for task in tasks
        )
        running = as_completed(
            islice(futures, TASKS_IN_FLIGHT_A_THREAD * self.count), loop=client.loop
        )
        try:
            while not running.is_empty():
                if not running.has_ready() and not _wait(running):
                    _threads(client)
                    continue
                finished = running.next_batch()
                running.update(list(islice(futures, len(finished))))
                yield from client.gather(finished)
        except (KilledWorker, OSError, CancelledError) as error:
            raise TryAgainError(
                f"The cluster gave up on a fit: {error}. Check its workers and run again; "
                "finished fits are cached."
            ) from error


@contextmanager
def workers(jobs: int | None, scheduler: str | None, room: float) -> Iterator[Workers]:
    """Open the local workers, or a connection to a Dask scheduler."""
    if scheduler is None:
        yield Workers(jobs, room=room)
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise StudyError(
            "A scheduler needs Dask. Install quantbag with its [dask] extra."
        ) from error
    except ValueError as error:
        raise StudyError(
            f"scheduler = {scheduler!r} is not an address. Write it as tcp://HOST:8786."
        ) from error
    except OSError as error:
        raise TryAgainError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`."
        ) from error
    with client:
        yield Workers(jobs, client)


def _threads(client: Any) -> int:
    """The cluster's size, after waiting a while if it has no worker."""
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError as error:
        raise TryAgainError(
            "The Dask scheduler has no workers. Start some with `dask worker ADDRESS`."
        ) from error
    return max(1, sum(client.nthreads().values()))


def _refuse_other_releases(client: Any) -> None:
    """Refuse a worker with no quantbag or another release, which could not even read a task."""

    def can_check() -> bool:  # A local function is sent whole.
        try:
            __import__("quantbag.study.execution.same_code")
        except ImportError:
            return False
        return True

    others = [
        address for address, able in client.run(can_check, on_error="ignore").items() if not able
    ]
    if others:
        raise StudyError(
            f"The worker at {others[0]} has another release of quantbag, or none. {REMEDY}"
        )


def _wait(running: Any) -> bool:
    """Wait up to a second for a task to finish, and say whether one has."""
    with running.thread_condition:
        running.thread_condition.wait(timeout=1)
    return bool(running.has_ready())


class _Block:
    """Some rows on their own, apart from the matrix that they came from."""

    def __init__(self, rows: Dataset) -> None:
        self.names = rows.names
        self.arrays = rows.arrays()

    def __sizeof__(self) -> int:
        """Dask reads this, to run a job where its rows already are."""
        return sum(array.nbytes for array in self.arrays.values() if array is not None)


def _held(block: _Block) -> _Block:
    return block


def _run_on_blocks(task: Task, blocks: Sequence[_Block], code: Code) -> tuple[int, Fit]:
    """Run a task on a Dask worker.

    BLAS's limit is shared by the worker's threads, so it stays: a job that lifted it would do so
    for the others.
    """
    code.check()
    _thread_pools().limit(limits=1, user_api="blas")
    return _run(task, Dataset.joined(blocks[0].names, [block.arrays for block in blocks]), code)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _run(task: Task, data: Dataset, code: Code, threads: int = 1) -> tuple[int, Fit]:
    """Run a task with BLAS on one thread, since more would sum in another order.

    Each job sets the limits, since they belong to its thread or process.
    """
    number, job, earlier = task
    if threads > 1:
        job = replace(job, learner=replace(job.learner, threads=threads))
    code.check()
    with _thread_pools().limit(limits=1):
        return number, run_job(job, data, earlier)
