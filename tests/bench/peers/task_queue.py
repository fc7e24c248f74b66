"""Empty tasks through the queue, beside Dask and HyperQueue, each with two one-core workers.

Onset commits every task to disk. The peers keep their queues in memory; HyperQueue starts a process
(`true`) for each task, which is the least that it can run.
"""

import os
import time

from harness import run_server
from server_fixture import make_probe_study

TASK_COUNT = 10_000


def measure_task_seconds(repeat_count, run_tasks):
    times = []
    for attempt in range(repeat_count):
        start = time.perf_counter()
        run_tasks(attempt)
        times.append(time.perf_counter() - start)
    return min(times) / TASK_COUNT


def time_onset():
    with run_server(workers=2) as server:

        def run_tasks(attempt):
            status = server.run_study(make_probe_study(f"p{attempt}", TASK_COUNT))
            assert status.jobs[0].summary.startswith(f"{TASK_COUNT} tasks")

        return measure_task_seconds(3, run_tasks)


def time_dask():
    from distributed import Client

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, **options) as client:

        def run_tasks(_):
            assert len(client.gather(client.map(abs, range(TASK_COUNT), pure=False))) == TASK_COUNT

        return measure_task_seconds(2, run_tasks)


def time_hyperqueue():
    os.environ["TQDM_DISABLE"] = "1"
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    with LocalCluster(worker_config=WorkerConfig(cores=2)) as cluster:
        client = cluster.client()

        def run_tasks(_):
            job = Job()
            for _ in range(TASK_COUNT):
                job.program(["true"], stdout=None, stderr=None)
            assert client.wait_for_jobs([client.submit(job)])

        return measure_task_seconds(1, run_tasks)


def compare_timings():
    row = {"work": "an empty task through the queue", "onset_seconds": time_onset()}
    return [
        row | {"peer": "Dask", "peer_seconds": time_dask(), "target": 5},
        row | {"peer": "HyperQueue", "peer_seconds": time_hyperqueue(), "target": None},
    ]
