"""What one user's requests may cost the others."""

import os
import signal
from pathlib import Path

import grpc
import numpy as np
import pytest
from http_client import HttpClient
from onset_client import Client, OnsetError
from process_usage import get_cpu_seconds, get_peak_megabytes
from server_fixture import make_probe_study, wait_until
from user_helpers import add_user, get_used_bytes, import_movie, query_store
from worst_case_requests import COSTLY_WHERE, MANY_PARAMETERS, make_sweep_study

MEGABYTE_MOVIE = (4, 256, 256)


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def wait_until_computing(server):
    """Returns the id of a request worker, once it has had half a second of processor time."""
    pid = wait_until(server.get_request_worker_pids)[0]
    wait_until(lambda: get_cpu_seconds(pid) > 0.5)
    return pid


def wait_until_idle(server):
    """Waits until the coordinator has had no request worker in 25 samples in a row."""
    samples = []

    def is_idle():
        samples.append(server.get_request_worker_pids())
        return len(samples) >= 25 and not any(samples[-25:])

    wait_until(is_idle, 20)


def start_submission(server, text):
    submit = server.channel.unary_unary("/onset.v1.Submissions/Submit")
    request = server.api.SubmitRequest(toml=text).SerializeToString()
    return submit.future(request, metadata=[("authorization", f"Bearer {server.token}")])


def test_planning_a_sweep_of_a_large_system_takes_little_memory(serve):
    server = serve(workers=0)
    server.submit_study(MANY_PARAMETERS)
    with pytest.raises(grpc.RpcError, match="runs times parameters may be 2000000"):
        server.submit_study(make_sweep_study(varied_count=1000))
    if "libasan" not in Path(f"/proc/{server.process.pid}/maps").read_text():
        assert get_peak_megabytes(server.process.pid) < 290


def test_planning_ends_when_its_client_disconnects_or_the_server_stops(serve):
    server = serve(workers=0)
    call = start_submission(server, COSTLY_WHERE)
    wait_until_computing(server)
    call.cancel()
    wait_until_idle(server)

    calls = [start_submission(server, COSTLY_WHERE) for _ in range(6)]
    worker_pid = wait_until_computing(server)
    server.submit_study(make_probe_study("small"), token=server.create_token("ada"))
    assert not any(call.done() for call in calls)
    server.process.terminate()
    assert server.process.wait(timeout=20) == 0
    assert not is_running(worker_pid)


def test_a_request_worker_ends_with_a_killed_coordinator(serve):
    server = serve(workers=0)
    call = start_submission(server, COSTLY_WHERE)
    worker_pid = wait_until_computing(server)
    server.process.kill()
    assert call.exception().code() == grpc.StatusCode.UNAVAILABLE
    wait_until(lambda: not is_running(worker_pid), 10)
    server.stop()


def test_a_killed_request_worker_fails_only_its_request(serve):
    server = serve(workers=0)
    call = start_submission(server, COSTLY_WHERE)
    worker_pid = wait_until_computing(server)
    os.kill(worker_pid, signal.SIGKILL)
    assert f"request worker {worker_pid} ended without an answer" in call.exception().details()
    assert server.get_status(server.submit_study(MANY_PARAMETERS)).state == "queued"


def test_a_request_worker_plans_as_the_coordinator_does(onset, serve):
    server = serve("--task-memory", "50MB")
    onset.run_study('[simulate.runs]\nsystem = "brusselator"\ngrid = 8\nframes = 3\nduration = 1')
    text = 'name = "{}"\n[features.means]\nfrom = "{}"\nkind = "mean"\n'
    # It makes a study too large to plan in the coordinator.
    padding = "#" * 300_000
    small, large = (
        server.call_rpc(
            "Submit", toml=text.format(name, "study/runs") + end, idempotency_key=name
        ).id
        for name, end in (("small", ""), ("large", padding))
    )
    assert (
        server.wait_for_study(small).jobs[0].result
        == server.wait_for_study(large).jobs[0].result
        != 0
    )

    repeated = text.format("large", "study/runs") + padding
    assert server.call_rpc("Submit", toml=repeated, idempotency_key="large").id == large
    with pytest.raises(grpc.RpcError, match="used for another study"):
        server.call_rpc("Submit", toml=repeated, idempotency_key="small")
    for refused in (
        text.format("absent", "study/absent"),
        'name = "huge"\n[simulate.runs]\nsystem = "brusselator"\ngrid = 2048\n',
    ):
        small_error, large_error = (
            start_submission(server, refused + end).exception() for end in ("", padding)
        )
        assert small_error.details().startswith("study:2: ")
        assert small_error.details() == large_error.details()
        assert small_error.code() == large_error.code()


def test_figures_and_replays_need_no_connected_worker(onset, serve):
    onset.run_study('[simulate.runs]\nsystem = "brusselator"\ngrid = 8\nframes = 3\nduration = 1')
    onset("plot", "study/runs", "--figure", "montage", "-o", "montage.svg")
    frames = onset.export_array("study/runs")
    web = HttpClient(serve(workers=0))
    figure = web.get("/result/figure.svg", ref="study/runs", figure="montage")
    assert figure.body == (onset.directory / "montage.svg").read_bytes()
    assert web.get("/result/frames.raw", ref="study/runs").body == frames.tobytes()


def test_a_large_result_is_served_whole(onset, serve):
    name = "m" * 200 + ".npy"
    frames = np.arange(25_000 * 8, dtype=np.float32).reshape(-1, 2, 1, 2, 2)
    np.save(onset.directory / name, frames)
    server = serve(workers=0)
    onset("import", name, "--axes", "NTCYX", "--name", "many")
    onset("export", "many/data", "--table", "runs", "-o", "runs.csv")
    result = server.call_rpc("GetResult", ref="many/data")
    assert result.ByteSize() > 4 << 20 and len(result.runs.rows) == len(frames)

    web = HttpClient(server)
    rows = web.get("/v1/GetResult", ref="many/data").json["runs"]["rows"]
    assert [row["label"] for row in rows] == [row.label for row in result.runs.rows]
    assert web.get("/result/contents.json", ref="many/data").json["tables"] == ["runs"]
    table = web.get("/result/table.csv", ref="many/data")
    assert table.body == (onset.directory / "runs.csv").read_bytes()
    assert web.get("/result/table.csv", ref="many/data", table="absent").status == 404
    assert web.get("/result/frames.raw", ref="many/data").body == frames.tobytes()


def test_abandoned_figures_are_cancelled_and_block_no_other(onset, serve, api):
    server = serve()
    simulation = '[simulate.{}]\nsystem = "gray-scott"\nframes = 3\nduration = 10\n'
    onset.run_study(simulation.format("long") + simulation.format("short"))
    # A recipe whose replay takes hours, without the hours that it would take to make it.
    result, info, recipe = (
        server.call_rpc("GetResult", ref="study/long"),
        api.DatasetInfo(),
        api.SimulationRecipe(),
    )
    assert result.detail.Unpack(info) and info.recipe.Unpack(recipe)
    recipe.simulate.duration = 9e8
    info.recipe.Pack(recipe)
    result.detail.Pack(info)
    update = "UPDATE results SET body = ? WHERE id = ?"
    query_store(onset.store, update, result.SerializeToString(), result.id)

    web, token = HttpClient(server), server.create_token("eve", "viewer")
    connections = [web.open_socket() for _ in range(4)]
    for connection in connections:
        target = f"/result/figure.svg?ref={result.id}&figure=montage"
        connection.sendall(
            f"GET {target} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
        )
    wait_until_computing(server)
    assert web.get("/result/figure.svg", ref="study/short", figure="montage").status == 200
    for connection in connections:
        connection.close()
    wait_until_idle(server)
    assert web.get("/result/figure.svg", token=token, ref="study/short").status == 200


def test_a_stopped_owner_of_the_store_is_named(onset):
    with onset.start(
        "run", onset.write_study(make_probe_study("long", 1, 600)), "--workers", 1
    ) as owner:
        try:
            wait_until((onset.store / "address").exists)
            owner.send_signal(signal.SIGSTOP)
            os.waitpid(owner.pid, os.WUNTRACED)
            message = onset("list", "studies", status=1, timeout=30).stderr
            assert f"process {owner.pid}" in message and "run" in message and "stopped" in message
            with pytest.raises(OnsetError, match=f"process {owner.pid}"):
                Client(onset.store).status("long")
            owner.send_signal(signal.SIGCONT)
            onset("list", "studies")
        finally:
            owner.kill()


def make_storing_study(seed):
    """It stores about 8 MB."""
    keys = 'system = "brusselator"\nkeep = "all"\ngrid = 100\nframes = 100\nduration = 1'
    return f'name = "s{seed}"\nseed = {seed}\n[simulate.runs]\n{keys}'


def test_queued_studies_reserve_their_storage_until_they_end(onset, serve):
    server = serve(workers=0)
    ada = server.create_token("ada")
    onset("limits", "ada", "--storage", "20MB")
    first, second = (server.submit_study(make_storing_study(seed), token=ada) for seed in (1, 2))
    with pytest.raises(grpc.RpcError, match=r"16\.0 MB reserved"):
        server.submit_study(make_storing_study(3), token=ada)
    duplicate = server.submit_study(make_storing_study(2), token=ada)

    server.call_rpc("CancelStudy", ref=str(first))
    third = server.submit_study(make_storing_study(3), token=ada)
    with pytest.raises(grpc.RpcError, match="quota"):
        server.call_rpc("RetryStudy", ref=str(first))
    server.add_worker()
    assert {server.wait_for_study(study).state for study in (second, duplicate, third)} == {"done"}
    assert 0 < get_used_bytes(server, "ada") < 20e6


@pytest.mark.parametrize(
    "fault", ['[features.f]\nfrom = "absent"', '[import.more]\nfiles = ["absent.npy"]']
)
def test_a_refused_study_leaves_no_upload(serve, fault):
    server = serve(workers=0)
    ada = add_user(server, "ada")
    np.save(ada.directory / "movie.npy", np.ones((3, 8, 8)))
    ada.run_study(f'[import.data]\nfiles = ["movie.npy"]\naxes = "TYX"\n{fault}', status=2)
    assert get_used_bytes(server, "ada") == 0 and not server.call_rpc("ListResults").results


def test_an_upload_whose_submission_never_comes_expires(onset, serve, api):
    server = serve(workers=0)
    result = api.Result(type="features", runs=api.Runs(rows=[api.Run(frames=2)]))
    result.detail.Pack(api.FeaturesInfo(labels=["x"]))
    chunk = api.Chunk(name="values", element_type="FLOAT32", row_shape=[1], data=bytes(8))
    server.call_rpc(
        "Upload", iter([api.UploadPart(chunks=[chunk], result=result, submission_key="k")])
    )
    assert server.call_rpc("ListResults").results
    server.stop()
    query_store(onset.store, "UPDATE uploads SET expires = expires - 24 * 3600")
    server.start()
    wait_until(lambda: not server.call_rpc("ListResults").results)


def test_an_unchanged_import_needs_no_quota(onset, serve):
    server = serve(workers=0)
    ada = add_user(server, "ada")
    onset("limits", "ada", "--storage", "1500kB")
    for _ in range(2):
        import_movie(ada, 1, shape=MEGABYTE_MOVIE)
    used_bytes = get_used_bytes(server, "ada")
    assert "quota" in import_movie(ada, 2, shape=MEGABYTE_MOVIE, status=2).stderr
    assert get_used_bytes(server, "ada") == used_bytes


def test_an_import_whose_runs_fit_no_message_is_refused_before_the_upload(onset):
    name = "a-recording-of-many-runs" * 3 + ".npy"
    np.save(onset.directory / name, np.zeros((1_000_000, 2, 1), np.float32))
    assert "shorter paths" in onset("import", name, "--axes", "NTC", status=2).stderr
    assert query_store(onset.store, "SELECT count(*) FROM chunks") == [(0,)]


@pytest.mark.slow
def test_an_import_of_a_million_runs_works(onset):
    values = np.arange(2_000_000, dtype=np.float32).reshape(-1, 2, 1)
    np.save(onset.directory / "many.npy", values)
    onset("import", "many.npy", "--axes", "NTC")
    np.testing.assert_array_equal(onset.export_array("many/data"), values)
