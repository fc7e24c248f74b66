"""The API as JSON, results' files, metrics, and the limits of the transport."""

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl

import numpy as np
import pytest
from google.protobuf import json_format
from http_client import DIAGRAM, SWEEP, HttpClient, find_free_port_pair
from prometheus_client.parser import text_string_to_metric_families
from server_fixture import make_probe_study, wait_until


@pytest.fixture
def web(serve):
    return HttpClient(serve())


def test_a_study_file_is_posted_verbatim_and_the_response_equals_grpc(web, api):
    first, again = (
        web.send_request("POST", "/v1/Submit?idempotency_key=a+b", DIAGRAM) for _ in range(2)
    )
    assert first.json["id"] == again.json["id"]
    assert web.get("/v1/WaitStudy", ref="oscillator", timeout=60).json["state"] == "done"
    response = web.get("/v1/GetResult", ref="oscillator/diagram").json
    through_grpc = web.server.call_rpc("GetResult", ref="oscillator/diagram")
    assert json_format.ParseDict(response, api.Result()).points == through_grpc.points
    assert response["points"][0]["low"] == pytest.approx(5)


def test_a_study_may_be_a_message(web):
    study = {"name": "typed", "probe": [{"name": "p", "tasks": 2}]}
    assert web.server.wait_for_study(web.post("Submit", study=study).json["id"]).state == "done"


def test_every_public_method_is_served_and_needs_a_token(web, api):
    revoked = web.server.call_rpc("CreateToken", user="gone", role="admin")
    web.server.call_rpc("RevokeToken", id=revoked.id)
    worker = web.server.create_token("node", "worker")
    for name in api.methods.keys() - {"Work"}:
        statuses = [web.post(name, token).status for token in ("", "x", revoked.secret, worker)]
        assert statuses == [401, 401, 401, 403], name
    assert web.post("Work", worker).status == 404
    for path in ("/metrics", "/result/table.csv", "/result/frames.raw", "/result/figure.svg"):
        assert [web.get(path, token).status for token in ("", worker)] == [401, 403]
    assert [web.get(path, "").status for path in ("/", "/app.js", "/healthz")] == [200] * 3


def test_get_changes_nothing(web):
    study = web.server.submit_study(make_probe_study("long", seconds=600))
    for name in ("CancelStudy", "Delete", "Submit", "CreateToken"):
        refusal = web.get(f"/v1/{name}", ref=study)
        assert (refusal.status, refusal.headers["Allow"]) == (405, "POST")
    assert web.post("CancelStudy", web.server.create_token("other"), ref=str(study)).status == 403
    assert web.post("CancelStudy", ref=str(study)).json["state"] == "cancelled"


def test_bad_requests_name_their_cause(web):
    for method, target, body, status, cause in [
        ("GET", "/v1/GetStudy?ref=%C3%A9%22", None, 404, "no study 'é\"'"),
        ("GET", "/v1/GetStudy?reff=1", None, 400, "reff"),
        ("GET", "/v1/GetStudy?ref=1&ref=2", None, 400, "twice"),
        ("GET", "/v1/GetStudy?ref=%4", None, 400, "hexadecimal"),
        ("GET", "/v1/ListJobs?page_size=many", None, 400, "page_size"),
        ("GET", "/v1/WatchEvents?ref=absent", None, 404, "absent"),
        ("POST", "/v1/GetStudy", '{"ref": ', 400, "not a Ref"),
        ("POST", "/v1/Submit", 'name = "x"\n[probe.p]\ntask = 1', 400, "study:3"),
        ("POST", "/v1/Submit", '{"study":' * 100_000, 400, "not a SubmitRequest"),
        ("POST", "/v1/Submit", b'name = "caf\xe9"', 400, "UTF-8"),
        ("GET", "/v1/GetStudy?%ff=1&%ff=2", None, 400, "twice"),
        ("POST", "/v1/Upload", '{"chunks": []}\n', 400, "without its result"),
        ("POST", "/v1/Upload?raw=true", '{"chunks": [{"size": 8}]}\n123', 400, "ends within"),
        ("POST", "/v1/Upload?raw=true", '{"chunks": [{"data": "AA=="}]}\n', 400, "no data"),
        ("POST", "/v1/Upload?raw=true", '{"chunks": [{"size": 1e12}]}\n', 413, "raw data"),
        ("GET", "/v1/Absent", None, 404, "Absent"),
        ("GET", "/../CMakeLists.txt", None, 404, "there is no"),
        ("GET", "/result/table.csv?ref=1&tabel=x", None, 400, "tabel"),
        ("DELETE", "/", None, 405, "GET"),
    ]:
        response = web.send_request(method, target, body)
        assert response.status == status and cause in response.json["error"]["message"], (
            response.body
        )


def test_an_upload_is_the_same_in_base64_and_in_raw_bytes(web):
    values = np.frombuffer(b"\n\n\n\n{}\n@", "<f4")
    chunk = {"name": "values", "element_type": "FLOAT32", "row_shape": [1], "size": 8}
    detail = {"@type": "type.googleapis.com/onset.v1.FeaturesInfo", "labels": ["x"]}
    result = {"type": "features", "detail": detail, "runs": {"rows": [{"frames": 2}]}}

    def upload_chunk(target, first, data):
        lines = [json.dumps(part).encode() for part in ({"chunks": [first]}, {"result": result})]
        return web.send_request("POST", target, lines[0] + b"\n" + data + lines[1]).json["id"]

    stored = upload_chunk("/v1/Upload?raw=true", chunk, values.tobytes())
    assert (
        upload_chunk("/v1/Upload", chunk | {"data": base64.b64encode(values).decode()}, b"")
        == stored
    )
    np.testing.assert_array_equal(web.server.onset.export_array(stored).ravel(), values)


def test_events_arrive_as_they_happen_and_resume_from_a_cursor(web):
    study = web.server.submit_study(make_probe_study("long", seconds=600))
    with web.open_response("GET", f"/v1/WatchEvents?ref={study}&follow=true") as stream:
        first = json.loads(stream.readline())
        web.server.call_rpc("CancelStudy", ref=str(study))
        rest = stream.read()
    assert json.loads(rest.splitlines()[-1])["kind"] == "cancelled"
    assert web.get("/v1/WatchEvents", ref=study, cursor=first["cursor"]).body == rest


def test_a_stream_that_fails_ends_with_the_error(web):
    web.server.submit_study(make_probe_study("long", seconds=600))
    token = web.server.call_rpc("CreateToken", user="brief", role="viewer")
    with web.open_response("GET", "/v1/WatchEvents?follow=true", token=token.secret) as stream:
        web.server.call_rpc("RevokeToken", id=token.id)
        assert json.loads(stream.read().splitlines()[-1])["error"]["code"] == "UNAUTHENTICATED"


def test_files_equal_those_of_the_command_line(web, onset):
    onset.run_study(SWEEP)
    ref = "sweep/runs"
    assert web.get("/result/contents.json", ref=ref).json["figures"] == ["frame", "montage", "map"]
    onset("plot", ref, "-o", "frame.png", "--run", 2, "--frame", 3, "--channel", 1)
    figure = web.get("/result/figure.png", ref=ref, run=2, frame=3, channel=1)
    assert figure.body == (onset.directory / "frame.png").read_bytes()
    onset("export", ref, "-o", "runs.csv")
    assert web.get("/result/table.csv", ref=ref).body == (onset.directory / "runs.csv").read_bytes()
    frames = np.frombuffer(web.get("/result/frames.raw", ref=ref, run=1).body, "<f4")
    np.testing.assert_array_equal(frames, onset.export_array(ref)[1].ravel())
    assert web.get("/result/frames.raw", ref=ref, run=3).status == 400
    assert web.get("/result/frames.raw", ref="sweep/means").status == 400


def test_prometheus_reads_the_metrics(web):
    web.server.submit_study(make_probe_study("long", task_count=3, seconds=600))
    viewer = web.server.create_token("prometheus", "viewer")

    def scrape_metrics():
        families = text_string_to_metric_families(web.get("/metrics", viewer).body.decode())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    wait_until(lambda: scrape_metrics()["onset_tasks_queued",] == 2)
    metrics = scrape_metrics()
    assert metrics["onset_workers", "busy"] == metrics["onset_tasks_running",] == 1
    assert metrics["onset_store_bytes",] > 0


def test_one_connection_carries_many_requests(web):
    with contextlib.closing(http.client.HTTPConnection(web.url.netloc)) as connection:
        ports = set()
        for method, path in [("HEAD", "/"), ("POST", "/v1/WatchEvents"), ("GET", "/absent")] * 2:
            connection.request(
                method, path, headers={"Authorization": f"Bearer {web.server.token}"}
            )
            ports.add(connection.sock.getsockname())
            connection.getresponse().read()
    assert len(ports) == 1


def test_oversized_requests_are_refused(web):
    assert web.send_request("GET", "/healthz", headers={"Cookie": "x" * 20_000}).status == 431
    # No body follows, so the response comes from the header alone.
    huge = {"Content-Length": str(1 << 40)}
    assert web.send_request("POST", "/v1/Submit", headers=huge).status == 413
    assert web.send_request("POST", "/v1/Upload", token="", headers=huge).status == 401
    for method in ("Submit", "Upload"):
        assert (
            web.send_request("POST", f"/v1/{method}", iter([b"#" * (1 << 20)] * 17)).status == 413
        )
    with web.open_socket() as connection:
        connection.sendall(b"not HTTP\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_slow_clients_block_no_other_and_are_dropped(web):
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(web.open_socket()) for _ in range(300)]
        slow[-1].sendall(b"GET /healthz HTTP/1.1\r\n")
        assert web.get("/v1/GetServer").status == 200
        # The first was evicted at the connection limit; the last is still open.
        assert slow[0].recv(1) == b""
        slow[-1].sendall(b"\r\n")
        assert slow[-1].recv(12) == b"HTTP/1.1 200"
        assert slow[-2].recv(1) == b""


def test_a_disconnect_ends_its_call_and_no_client_delays_shutdown(web):
    def count_descriptors():
        with os.scandir(f"/proc/{web.server.process.pid}/fd") as files:
            return sum(1 for _ in files)

    web.server.submit_study(make_probe_study("long", seconds=600))
    wait_until(web.server.list_busy_workers)
    before = count_descriptors()
    streams = [web.open_response("GET", "/v1/WatchEvents?follow=true") for _ in range(30)]
    assert count_descriptors() >= before + 30
    for stream in streams[1:]:
        stream.close()
    wait_until(lambda: count_descriptors() < before + 10)
    with streams[0], web.open_socket():
        assert web.server.stop() == 0


def test_http_is_at_the_next_port_unless_it_is_set_or_off(serve, onset):
    port = find_free_port_pair()
    server = serve("--listen", f"127.0.0.1:{port}", workers=0)
    assert server.announcement["http"] == f"http://127.0.0.1:{port + 1}"
    server.stop()
    server = serve("--http", "off", workers=0)
    assert server.announcement["http"] == "" and not (onset.store / "url").exists()
    server.stop()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, status in [(f"127.0.0.1:{taken.getsockname()[1]}", 1), ("127.0.0.1:x", 2)]:
            refusal = onset("serve", "--listen", "127.0.0.1:0", "--http", address, status=status)
            assert address in refusal.stderr


def test_only_loopback_allows_plaintext(serve, onset):
    refusal = onset("serve", "--listen", "127.0.0.1:0", "--http", "lab.invalid:0", status=2)
    assert "needs TLS" in refusal.stderr
    certificate = onset("certificate", "127.0.0.1").stdout.strip()
    web = HttpClient(serve("--tls", workers=0))
    assert web.url.scheme == "https"
    with pytest.raises((OSError, http.client.HTTPException)):
        web.get("/healthz")
    tls_context = ssl.create_default_context(cafile=certificate)
    with contextlib.closing(
        http.client.HTTPSConnection(web.url.netloc, context=tls_context)
    ) as secure:
        secure.request("GET", "/healthz")
        assert secure.getresponse().read() == b"ok\n"
