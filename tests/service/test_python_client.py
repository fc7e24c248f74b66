"""The Python client, against the command line's exports."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from conftest import ROOT
from http_client import DIAGRAM, SWEEP, find_free_port_pair
from onset_client import Client, OnsetError, StudyFailed
from server_fixture import make_probe_study, wait_until


@pytest.fixture(autouse=True)
def environment(onset, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ONSET_")]:
        monkeypatch.delenv(name)
    for name, value in onset.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def client(serve):
    serve()
    return Client()


def test_an_unserved_store_is_served_until_the_client_is_closed(onset):
    with Client() as client:
        study = client.wait(client.submit(onset.write_study(DIAGRAM)))
        (point,) = client.table(study.step("diagram"))
        assert (point["kind"], point["B"], point["in_gap"]) == ("hopf", pytest.approx(5), False)
    assert not (onset.store / "address").exists()
    assert onset.run_json("status", "oscillator")["state"] == "done"


@pytest.mark.parametrize("keep", ["last", "all"])
def test_arrays_equal_the_exports(client, onset, keep):
    client.wait(client.submit(SWEEP.replace("frames = 9", f'frames = 9\nkeep = "{keep}"')))
    for ref in ("sweep/runs", "sweep/means"):
        expected = onset.export_array(ref)
        np.testing.assert_array_equal(client.array(ref), expected, strict=True)
        np.testing.assert_array_equal(client.array(ref, run=2), expected[2], strict=True)
        for run in (3, -1):
            with pytest.raises(OnsetError, match="run|index"):
                client.array(ref, run=run)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f2", "f8", "?"])
def test_an_upload_keeps_its_values_whatever_its_layout(client, onset, dtype):
    data = np.random.default_rng(0).integers(0, 100, (300, 250, 2, 3, 2)).astype(dtype)
    result = client.upload(data, "YXCTN", parameters={"dose": [0.5, 2], "heat": 20})
    expected = data.transpose(4, 3, 2, 0, 1)
    np.testing.assert_array_equal(onset.export_array(result.ref), expected)
    np.testing.assert_array_equal(client.array(result), expected)
    assert client.table(result)[1] == {"run": 1, "dose": 2, "heat": 20}


def test_runs_of_unequal_length_are_used_whole(client):
    runs = [np.arange(frames * 64, dtype="u2").reshape(frames, 8, 8) for frames in (3, 5)]
    data = client.upload(runs, "NTYX", channels=["gfp"])
    step = {"from": data, "kind": "mean", "smooth": np.int64(1)}
    client.wait(client.submit({"name": "a", "features": {"means": step}}))
    expected = np.array([[31.5, 95.5, 159.5, np.nan, np.nan], 31.5 + 64 * np.arange(5)])
    np.testing.assert_allclose(client.array("a/means")[:, :, 0], expected)
    np.testing.assert_allclose(client.array(data).mean(axis=(2, 3, 4)), expected)


def test_time_series_are_uploaded_as_features(client, onset):
    series = np.random.default_rng(0).normal(size=(3, 10, 2))
    result = client.upload(series, "NTC", channels=["x", "y"], frame_interval=0.5)
    np.testing.assert_array_equal(client.array(result), series)
    row = onset.export_rows(result.ref)[11]
    assert (row["run"], row["time"]) == ("1", "0.5")
    assert float(row["y"]) == pytest.approx(series[1, 1, 1])


def test_bad_uploads_are_refused_with_the_cause(serve):
    server = serve("--largest-upload", "2MB", workers=0)
    client, ones = Client(), np.ones((2, 4, 4))
    for data, axes, options, cause in [
        (ones, "NTYX", {}, "expected nonempty axes"),
        (ones, "NTY", {}, "Y with X"),
        (ones + 1j, "NYX", {}, "complex"),
        (np.ma.masked_equal(ones, 1), "NYX", {}, "mask"),
        ([ones[0], ones[0, 1:]], "NYX", {}, "only in length"),
        (ones, "NYX", {"parameters": {"dose": [1, 2, 3]}}, "dose"),
        (ones, "NYX", {"channels": ["a", "b"]}, "channel names"),
        (ones, "NYX", {"spacing": 0}, "spacing is 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            client.upload(data, axes, **options)
    oversized = np.broadcast_to(np.float32(1), (1 << 20, 256, 256))
    with pytest.raises(OnsetError, match="limit"):
        client.upload(oversized, "TYX")
    viewer = Client(server=server.announcement["http"], token=server.create_token("v", "viewer"))
    with pytest.raises(OnsetError, match="role viewer"):
        viewer.upload(oversized, "TYX")
    assert list(client.results()) == []


def test_waiting_ends_in_a_timeout_or_the_failure(client):
    study = client.submit(make_probe_study("long", seconds=600))
    with pytest.raises(TimeoutError):
        client.wait(study, timeout=0.1)
    assert client.cancel("long").state == "cancelled"
    with pytest.raises(StudyFailed, match="cancelled"):
        client.wait(study)
    with pytest.raises(OnsetError, match="task") as refusal:
        client.submit('name = "x"\n[probe.p]\ntask = 1')
    assert refusal.value.code == "INVALID_ARGUMENT"


def test_lists_go_through_every_page(client):
    client.call("Drain")
    studies = [client.submit(make_probe_study(f"s{i}")).id for i in range(60)]
    assert [study.id for study in client.studies(state="queued")] == studies[::-1]


def test_events_and_waits_resume_after_a_crash_of_the_server(serve):
    server = serve("--listen", f"127.0.0.1:{find_free_port_pair()}", workers=0)
    client = Client(server=server.address, token=server.token)
    study = client.submit(make_probe_study("short"))
    events = client.events(study)
    seen = [next(events)]
    with ThreadPoolExecutor() as pool, mock.patch.object(client, "call", wraps=client.call) as call:
        waited = pool.submit(client.wait, study)
        # A server that has never answered is not waited for.
        wait_until(lambda: call.call_count == 2)
        server.stop(signal.SIGKILL)
        server.start()
        server.add_worker()
        seen += events
        assert waited.result().state == "done"
    assert seen == list(client.events(study, follow=False))


def test_a_login_is_followed_over_tls(serve, onset, monkeypatch):
    certificate = onset("certificate", "127.0.0.1").stdout.strip()
    server = serve("--listen", f"127.0.0.1:{find_free_port_pair()}", "--tls", workers=0)
    del onset.env["ONSET_STORE"]
    monkeypatch.delenv("ONSET_STORE")
    onset.env["ONSET_TOKEN"] = server.create_token("user1")
    onset("login", server.address, "--certificate", certificate)
    assert Client().call("GetServer")["user"] == "user1"
    # Another address gets neither the login's certificate nor its token.
    with pytest.raises(OnsetError, match="CERTIFICATE_VERIFY_FAILED"):
        Client(server=server.announcement["http"]).call("GetServer")
    with pytest.raises(OnsetError, match="needs a token"):
        Client(server=server.announcement["http"], certificate=certificate).call("GetServer")
    with pytest.raises(ValueError, match="https"):
        Client(server="http://lab.invalid:7462")


def test_pip_installs_the_package(tmp_path):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline, ROOT / "client/python"]
    subprocess.run(pip, check=True)
    check = "import onset_client; print(onset_client.__file__)"
    found = subprocess.check_output([sys.executable, "-c", check], cwd=tmp_path / "site", text=True)
    assert found.startswith(str(tmp_path))
    assert (tmp_path / "site/onset_client/py.typed").exists()
