"""Scheduling order and limits, and the API that other tools poll."""

import concurrent.futures
import json

import grpc
import pytest
from server_fixture import make_probe_study, wait_until


def test_a_small_study_is_not_starved_by_another_users_sweep(serve):
    server = serve()
    ada, bob = server.create_token("ada"), server.create_token("bob")
    for i in range(20):
        server.submit_study(make_probe_study(f"sweep{i}", 1000, 0.3), token=ada)
    wait_until(server.list_busy_workers)
    small = server.submit_study(make_probe_study("small"), token=bob)
    before = server.call_rpc("GetServer").finished_tasks
    wait_until(lambda: server.get_status(small).state != "queued")
    assert server.wait_for_study(small).state == "done"
    # Its three tasks, and one of the sweep's before each.
    assert server.call_rpc("GetServer").finished_tasks - before <= 7


def test_the_higher_priority_runs_first(serve):
    server = serve(workers=0)
    studies = [
        server.submit_study(make_probe_study(f"p{i}", 3, 0.05, f"priority = {i}"))
        for i in (1, 3, 2)
    ]
    server.add_worker()
    started = {
        status.name: status.jobs[0].started for status in map(server.wait_for_study, studies)
    }
    assert sorted(started, key=started.get) == ["p3", "p2", "p1"]


def test_a_users_core_limit_leaves_workers_for_others(onset, serve):
    server = serve(workers=2)
    ada = server.create_token("ada")
    onset("limits", "ada", "--cores", 1)
    server.submit_study(make_probe_study("wide", 10, 60), token=ada)
    wait_until(
        lambda: len(server.call_rpc("ListWorkers").workers) == 2 and server.list_busy_workers()
    )
    assert server.run_study(make_probe_study("other")).state == "done"
    assert len(server.list_busy_workers()) == 1
    onset("limits", "ada", "--cores", 0)
    wait_until(lambda: len(server.list_busy_workers()) == 2)


def test_idle_workers_lend_their_cores_within_a_users_limit(onset, serve):
    server = serve(workers=4)

    def wait_for_core_counts(*counts):
        wait_until(
            lambda: sorted(worker.cores for worker in server.list_busy_workers()) == list(counts)
        )

    server.submit_study(make_probe_study("large", 1, 600), token=server.create_token("ada"))
    wait_for_core_counts(4)
    other = server.submit_study(make_probe_study("other", 1, 600))
    wait_for_core_counts(2, 2)
    onset("limits", "ada", "--cores", 1)
    wait_for_core_counts(1, 3)
    server.call_rpc("CancelStudy", ref=str(other))
    onset("limits", "ada", "--cores", 3)
    wait_for_core_counts(3)


def test_a_task_waits_for_a_worker_with_enough_memory(serve):
    server = serve("--task-memory", "8GB", workers=0)
    server.add_worker("--memory", "1GB")
    large = server.submit_study(make_probe_study("large") + "memory = 2e9")
    assert server.run_study(make_probe_study("small")).state == "done"
    assert server.get_status(large).state == "queued"
    server.add_worker("--memory", "4GB")
    assert server.wait_for_study(large).state == "done"
    with pytest.raises(grpc.RpcError, match="about 9000 MB of memory; the limit is 8000 MB"):
        server.submit_study(make_probe_study("huge") + "memory = 9e9")


def test_work_past_the_storage_quota_is_refused_with_the_estimate(onset, serve):
    server = serve(workers=0)
    ada = server.create_token("ada")
    onset("limits", "ada", "--storage", "5MB")
    with pytest.raises(grpc.RpcError, match=r"needs about \d+\.\d MB .* quota of 5\.0 MB"):
        server.submit_study(
            'name = "a"\n[simulate.a]\nsystem = "brusselator"\nkeep = "all"', token=ada
        )


def test_a_study_fails_at_its_time_limit_and_frees_its_worker(serve):
    server = serve()
    status = server.run_study(make_probe_study("slow", 1, 600, "time_limit = 0.3"))
    assert status.state == "failed" and "time limit" in status.error
    assert server.run_study(make_probe_study("next")).state == "done"


def test_draining_finishes_running_tasks_and_starts_no_more(onset, serve):
    server = serve(workers=0)
    worker = server.add_worker()
    study = server.submit_study(make_probe_study("long", 6, 0.4))
    wait_until(lambda: server.get_status(study).jobs[0].progress > 0.1)
    onset("drain")
    wait_until(lambda: not server.list_busy_workers())
    assert server.call_rpc("GetServer").queued_tasks > 0
    onset("drain", "--resume")
    onset("drain", wait_until(server.list_busy_workers)[0].id)
    assert worker.wait(timeout=60) == 0
    server.add_worker()
    assert server.wait_for_study(study).state == "done"
    assert server.call_rpc("GetServer").lost_leases == 0


def test_cancelling_a_study_hands_its_job_to_an_identical_one(serve):
    server = serve()
    first, second = (server.submit_study(make_probe_study("same", 4, 0.2)) for _ in range(2))
    assert server.get_status(second).jobs[0].state == "waiting"
    server.call_rpc("CancelStudy", ref=str(first))
    assert server.wait_for_study(second).state == "done"
    assert server.call_rpc("RetryStudy", ref=str(first)).jobs[0].reused


def test_submission_is_idempotent(serve):
    server = serve(workers=0)
    assert (
        len({server.submit_study(make_probe_study("once"), idempotency_key="k") for _ in range(3)})
        == 1
    )
    with pytest.raises(grpc.RpcError) as refusal:
        server.submit_study(make_probe_study("other"), idempotency_key="k")
    assert refusal.value.code() == grpc.StatusCode.ALREADY_EXISTS


def test_pages_cover_a_filtered_list_once(serve):
    server = serve(workers=0)
    studies = [
        server.submit_study(make_probe_study("odd" if i % 2 else "even", i + 1)) for i in range(25)
    ]
    seen, token = [], ""
    while True:
        page = server.call_rpc("ListStudies", name="even", page_size=4, page_token=token)
        seen += [study.id for study in page.studies]
        if not (token := page.next_page_token):
            break
    assert seen == studies[::2][::-1]


def test_the_event_stream_resumes_from_any_cursor(onset, serve):
    server = serve()
    study = str(server.submit_study(make_probe_study("a", 2, 0.1) + "[probe.b]"))
    events = list(server.call_rpc("WatchEvents", ref=study, follow=True))
    assert (events[0].kind, events[-1].kind, events[-1].step) == ("queued", "done", "")
    for i, event in enumerate(events):
        assert (
            list(server.call_rpc("WatchEvents", ref=study, cursor=event.cursor)) == events[i + 1 :]
        )
    assert len(onset("watch", study, "--json").stdout.splitlines()) == len(events)


def test_many_clients_submit_and_poll_during_writes_with_no_error(serve):
    server = serve(workers=2)

    def run_client(number):
        study = server.submit_study(make_probe_study(f"c{number}", 10))
        while not server.get_status(study).finished:
            server.call_rpc("ListJobs")
            server.call_rpc("WaitStudy", ref=str(study), timeout=0.1)
        return server.get_status(study).state

    with concurrent.futures.ThreadPoolExecutor(50) as pool:
        assert set(pool.map(run_client, range(50))) == {"done"}


def test_health_needs_no_token_and_the_log_is_json(serve):
    server = serve()
    serving = b"\x08\x01"
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=60) == serving
    server.run_study(make_probe_study("a"), token=server.create_token('a "user"'))
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert any(line.get("user") == 'a "user"' for line in lines)
