"""A real Dask scheduler with two worker processes, on loopback.

The workers are given only arrays.
"""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client
from joblib import cpu_count, parallel_config

import quantbag as qb
from quantbag.forecast.features import matrix
from quantbag.study.execution import workers
from tests.studies import small_study
from tests.study.test_fitting import assert_same_tables
from tests.synthetic import random_prices


@pytest.fixture
def cluster(tmp_path):
    def start(*arguments):
        options = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--scheduler-file",
            tmp_path / "scheduler.json",
        ]
        options += ["--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *options]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    processes = [
        start("scheduler", "--port", "0"),
        *(start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)),
    ]
    try:
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_same_bits_even_when_a_worker_is_killed(cluster):
    client, processes = cluster
    prices, study = random_prices(400, 3, ragged=True), small_study(refit_every=20)
    alone = study.run(prices, workspace=None)

    with parallel_config(backend="dask"):
        assert_same_tables(study.run(prices, workspace=None), alone)
    executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(executed.values()) > 0
    assert sum(executed.values()) >= alone.fits.computed

    def kill_one(done, total):
        if done == total // 3:
            os.kill(processes[0].pid, signal.SIGKILL)

    remote = study.replace(scheduler=client.scheduler.address).run(
        prices, workspace=None, progress=kill_one
    )
    assert processes[0].poll() == -signal.SIGKILL
    assert_same_tables(remote, alone)


@pytest.mark.slow
def test_binned_fits_give_the_same_bits_on_a_cluster_that_is_sent_each_block_once(
    cluster, monkeypatch
):
    client, sent, block = cluster[0], [], workers._Block.__init__
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(
        workers._Block, "__init__", lambda self, rows: sent.append(rows.place) or block(self, rows)
    )
    prices = random_prices(400, 3, ragged=True)
    study = small_study(models=[{"kind": "forest", "max_bins": 32}], pooled=True, window=150)
    alone = study.run(prices, workspace=None)
    assert_same_tables(
        study.replace(scheduler=client.scheduler.address).run(prices, workspace=None), alone
    )
    assert len(sent) > 3
    assert sorted(np.concatenate(sent)) == list(range(len(alone.features)))


def test_a_scheduler_that_does_not_answer_is_a_reason_to_try_again(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with (
        socket.socket() as silent,
        pytest.raises(qb.QuantbagError, match="No Dask scheduler answers") as raised,
    ):
        silent.bind(("127.0.0.1", 0))
        small_study(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}").run(random_prices())
    assert raised.value.exit_status == 75


def test_all_cores_work_unless_the_study_or_joblib_says_otherwise():
    assert (workers.Workers(None).count, workers.Workers(3).count) == (cpu_count(), 3)
    with parallel_config(n_jobs=5):
        assert workers.Workers(None).count == 5
