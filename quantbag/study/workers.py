"""Where jobs run: joblib's threads, whichever backend the caller has configured, or a Dask cluster."""

import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from quantbag.errors import StudyError, TryAgainError
from quantbag.forecast import Dataset, Fit, Job, run_job
from quantbag.study.same_code import REMEDY, Code

Task = tuple[int, Job, Fit | None]
CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
TASKS_IN_FLIGHT_A_THREAD = 8


class Workers:
    """``run`` yields each task's number and fit as it finishes; ``count`` is how many run at once."""

    def __init__(self, jobs: int | None, client: Any = None) -> None:
        backend, configured = get_active_backend()
        self._client: Any = client or getattr(backend, "client", None)
        self._jobs = jobs or configured or -1
        self.count: int = backend.effective_n_jobs(self._jobs) if self._client is None else _threads(self._client)

    def run(self, tasks: Sequence[Task], datasets: Mapping[str, Dataset]) -> Generator[tuple[int, Fit], None, None]:
        code = Code.of({job.model: job.learner for _, job, _ in tasks}.values())
        if self._client is not None:
            yield from self._on_cluster(tasks, datasets, code)
            return
        try:
            parallel = Parallel(self._jobs, prefer="threads", return_as="generator_unordered", pre_dispatch="4*n_jobs")
        except ValueError as error:
            raise StudyError(f"{error}. Use joblib's 'threading', 'loky' or 'dask' backend.") from error
        with _thread_pools().limit(limits=1):
            yield from parallel(delayed(_run)(task, datasets[task[1].group], code) for task in tasks)

    def _on_cluster(
        self, tasks: Sequence[Task], datasets: Mapping[str, Dataset], code: Code
    ) -> Iterator[tuple[int, Fit]]:
        """Each dataset is the result of a task, not scattered, so the scheduler can rebuild it if its worker dies."""
        from distributed import KilledWorker, as_completed

        client = self._client
        _refuse_other_releases(client)
        shared = {
            group: client.submit(_held, datasets[group], pure=False) for group in {task[1].group for task in tasks}
        }
        futures = (client.submit(_run, task, shared[task[1].group], code, pure=False) for task in tasks)
        running = as_completed(islice(futures, TASKS_IN_FLIGHT_A_THREAD * self.count), loop=client.loop)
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
                f"The cluster gave up on a fit: {error}. Check its workers and run again; finished fits are cached."
            ) from error


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        yield Workers(jobs)
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise StudyError("A scheduler needs Dask. Install quantbag with its [dask] extra.") from error
    except ValueError as error:
        raise StudyError(f"scheduler = {scheduler!r} is not an address. Write it as tcp://HOST:8786.") from error
    except OSError as error:
        raise TryAgainError(f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`.") from error
    with client:
        yield Workers(jobs, client)


def _threads(client: Any) -> int:
    """The cluster's size, after waiting a while if it has no worker."""
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError as error:
        raise TryAgainError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error
    return max(1, sum(client.nthreads().values()))


def _refuse_other_releases(client: Any) -> None:
    """A worker with no quantbag, or with one too old to check its own code, could not even read a task."""

    def can_check() -> bool:  # A local function is sent whole.
        try:
            __import__("quantbag.study.same_code")
        except ImportError:
            return False
        return True

    if others := [address for address, able in client.run(can_check, on_error="ignore").items() if not able]:
        raise StudyError(f"The worker at {others[0]} has another release of quantbag, or none. {REMEDY}")


def _wait(running: Any) -> bool:
    with running.thread_condition:
        running.thread_condition.wait(timeout=1)
    return bool(running.has_ready())


def _held(data: Dataset) -> Dataset:
    return data


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _run(task: Task, data: Dataset, code: Code) -> tuple[int, Fit]:
    """OpenMP's thread limit belongs to the calling thread, so each job sets its own."""
    number, job, earlier = task
    code.check()
    with _thread_pools().limit(limits=1, user_api="openmp"):
        return number, run_job(job, data, earlier)
