"""Affinity, read-only roots, sudo, proxies and unreachable servers."""

import os
import pwd
import shlex
import socket
import subprocess

import pytest
from conftest import PROGRAM
from http_client import HttpClient
from server_fixture import make_probe_study, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def test_the_number_of_workers_follows_the_affinity_mask(onset):
    def use_one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    with onset.start("serve", "--listen", "127.0.0.1:0", preexec_fn=use_one_core) as server:
        announcement = server.stdout.readline()
        server.terminate()
    assert "with 1 workers" in announcement


@needs_root
def test_a_large_cancellation_needs_no_writable_directory_but_the_store(onset):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a private mount namespace")
    onset.store.mkdir()
    store = shlex.quote(str(onset.store))
    script = f"""
        mount --bind {store} {store}
        for directory in /tmp /var/tmp /usr; do
          mount --rbind $directory $directory
          mount -o remount,bind,ro $directory
        done
        cd /usr
        exec env -u TMPDIR -u SQLITE_TMPDIR "$0" serve --listen 127.0.0.1:0 --workers 1"""
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-ec", script, PROGRAM]
    with subprocess.Popen(command, env=onset.env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            onset("submit", onset.write_study(make_probe_study("wide", 30_000, 600)))
            wait_until(lambda: onset.run_json("status", "wide")["jobs"][0]["progress"] > 0)
            assert onset.run_json("cancel", "wide")["state"] == "cancelled"
            onset("delete", "wide")
            onset("backup", "copy.db")
        finally:
            server.terminate()


@needs_root
def test_what_root_writes_in_a_store_belongs_to_the_stores_owner(onset):
    owner = pwd.getpwnam("nobody")
    onset.store.mkdir()
    os.chown(onset.store, owner.pw_uid, owner.pw_gid)
    onset("certificate", "localhost")
    onset("token", "create", "ada")
    owners = {path.name: path.stat().st_uid for path in onset.store.iterdir()}
    assert {"private-key.pem", "certificate.pem", "onset.db", "token"} < set(owners)
    assert set(owners.values()) == {owner.pw_uid}, owners


def test_proxy_variables_are_ignored(onset, serve):
    certificate = onset("certificate", "127.0.0.1").stdout.strip()
    server = serve("--tls", workers=0)
    # This form of the address is not recognised as loopback, so it is treated as a lab's server.
    address = f"dns:///{server.address}"
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        onset.env = {key: value for key, value in onset.env.items() if "proxy" not in key.lower()}
        onset.env |= {"http_proxy": proxy, "https_proxy": proxy, "ONSET_TOKEN": server.token}
        onset("list", "studies", "--server", address, "--certificate", certificate)


@pytest.mark.parametrize("scheme", ["bearer", "BEARER"])
def test_the_authorization_scheme_may_have_any_letter_case(serve, scheme):
    server = serve(workers=0)
    headers = {"Authorization": f"{scheme} {server.token}"}
    assert (
        HttpClient(server).send_request("GET", "/v1/GetServer", token="", headers=headers).status
        == 200
    )


def test_a_worker_exits_at_its_deadline_however_long_an_attempt_takes(onset):
    # It accepts connections and never answers, so that gRPC's own attempts take 20 s each.
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        address = f"127.0.0.1:{unresponsive.getsockname()[1]}"
        outcome = onset("worker", "--server", address, "--give-up", 3, status=1, timeout=60)
    assert "no coordinator for 3 s" in outcome.stderr
    assert "no process serves" in onset("worker", "--give-up", 1, status=1, timeout=60).stderr
