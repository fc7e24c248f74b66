"""Workers and coordinators that are killed, paused and restarted."""

import contextlib
import os
import random
import signal
import sqlite3
import time

import pytest
from server_fixture import make_probe_study, wait_until

STUDY = """name = "hopf"
seed = {seed}
[simulate.runs]
system = "brusselator"
samples = 48
duration = 6
grid = 16
parameters = {{ A = 2, B = {{ uniform = [3, 7] }} }}
[features.means]
from = "runs"
kind = "mean"
[train.model]
from = "means"
method = "collocation"
hidden = [6]
steps = 40
members = 3
[bifurcations.hopf]
from = "model"
vary = {{ B = [3, 7] }}
[probe.marks]
tasks = 30
seconds = 0.1
"""


def read_store_contents(store):
    """What each result holds, by its key. Ids and times differ between stores and are omitted."""
    with contextlib.closing(sqlite3.connect(store / "onset.db")) as database:
        queries = (
            "SELECT key, summary FROM results WHERE state = 'whole'",
            "SELECT key, name, position, start, data FROM chunks JOIN results r ON r.id = result",
            """SELECT key, kind, low, high, status FROM bifurcation_points
               JOIN results r ON r.id = result""",
        )
        return [sorted(database.execute(query)) for query in queries]


def run_without_faults(onset, seeds, workers):
    store = onset.directory / "reference"
    for seed in seeds:
        onset.run_study(STUDY.format(seed=seed), "--store", store, "--workers", workers)
    return read_store_contents(store)


@pytest.mark.parametrize("fault_count", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_seeded_faults_lose_nothing_and_change_no_result(onset, serve, fault_count):
    """It also shows that one worker and several give identical results."""
    rng = random.Random(fault_count)
    server = serve("--lease", 0.5, "--attempts", 1000, workers=2)
    server.add_worker()
    studies = []

    def signal_busy_worker(signal_number):
        pid = rng.choice(wait_until(list_busy_workers)).pid
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal_number)
            if signal_number == signal.SIGSTOP:
                time.sleep(rng.uniform(0.2, 1))
                os.kill(pid, signal.SIGCONT)
        if signal_number != signal.SIGSTOP and pid == server.workers[-1].pid:
            server.add_worker()

    def list_busy_workers():
        if not studies or server.get_status(studies[-1]).finished:
            studies.append(server.submit_study(STUDY.format(seed=len(studies))))
        return server.list_busy_workers()

    def restart_coordinator(signal_number):
        wait_until(list_busy_workers)
        server.stop(signal_number)
        server.start()

    def pause_coordinator():
        wait_until(list_busy_workers)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(rng.uniform(0.1, 0.8))
        server.process.send_signal(signal.SIGCONT)

    kinds = [
        lambda: signal_busy_worker(signal.SIGKILL),
        lambda: signal_busy_worker(signal.SIGTERM),
        lambda: signal_busy_worker(signal.SIGSTOP),
        lambda: restart_coordinator(signal.SIGKILL),
        lambda: restart_coordinator(signal.SIGTERM),
        pause_coordinator,
    ]
    for fault in kinds + rng.choices(kinds, k=fault_count - len(kinds)):
        time.sleep(rng.uniform(0, 0.4))
        fault()

    assert [server.wait_for_study(study).state for study in studies] == ["done"] * len(studies)
    assert list(server.call_rpc("CheckStore").faults) == []
    server.close()
    expected = run_without_faults(onset, range(len(studies)), workers=1)
    assert all(expected)
    assert read_store_contents(onset.store) == expected


def test_a_killed_run_is_finished_by_the_next_without_doing_it_twice(onset):
    study = onset.write_study(make_probe_study("long", 20, 0.1))
    with onset.start("run", study, "--workers", 1) as process:
        wait_until(
            lambda: any(job["progress"] > 0.3 for job in onset.run_json("list", "jobs")["jobs"])
        )
        process.kill()
    report = onset.run_json("run", study)
    assert report["study"]["jobs"][0]["reused"]
    assert len(onset.run_json("list", "results")["results"]) == 1


def test_a_worker_paused_past_its_lease_is_replaced_and_its_result_dropped(serve):
    server = serve("--lease", 0.5, workers=0)
    paused = server.add_worker()
    study = server.submit_study(make_probe_study("one", 1, 1.5))
    wait_until(lambda: server.get_status(study).jobs[0].progress > 0.1)
    paused.send_signal(signal.SIGSTOP)
    server.add_worker()
    assert server.wait_for_study(study).state == "done"
    result = server.call_rpc("GetResult", ref="one/one")

    paused.send_signal(signal.SIGCONT)
    wait_until(lambda: len(server.call_rpc("ListWorkers", state="idle").workers) == 2)
    assert server.call_rpc("GetResult", ref="one/one") == result
    kinds = [event.kind for event in server.call_rpc("WatchEvents", ref="one") if event.step]
    assert kinds == ["running", "retry", "done"]


def test_a_task_that_keeps_killing_its_worker_fails_alone_with_its_log(onset, serve):
    server = serve("--attempts", 3, workers=2)
    study = server.submit_study(make_probe_study("fatal", 1, 60) + "[probe.fine]\ntasks = 2")
    wait_until(lambda: server.get_status(study).jobs[1].state == "done")
    for _ in range(3):
        wait_until(lambda: server.get_status(study).jobs[0].progress > 0)
        pid = wait_until(server.list_busy_workers)[0].pid
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: all(worker.pid != pid for worker in server.list_busy_workers()))
    assert [job.state for job in server.wait_for_study(study).jobs] == ["failed", "done"]
    assert "lost its worker 3 times" in onset("wait", study, status=1).stderr
    assert onset("logs", study).stdout.count("was lost") >= 3
    assert server.run_study(make_probe_study("next")).state == "done"


def test_workers_reconnect_after_the_coordinator_is_killed(serve):
    server = serve(workers=0)
    worker = server.add_worker()
    study = server.submit_study(make_probe_study("many", 200, 0.005))
    wait_until(lambda: server.get_status(study).jobs[0].progress > 0.1)
    server.stop(signal.SIGKILL)
    server.start()
    assert server.wait_for_study(study).state == "done"
    assert [entry.pid for entry in server.call_rpc("ListWorkers").workers] == [worker.pid]
