"""Workers that a real, one-node Slurm starts."""

import contextlib
import os
import pwd
import queue
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from http_client import find_free_port_pair
from server_fixture import make_probe_study, wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={directory}/sock
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=p Nodes={host} Default=YES State=UP
PartitionName=hidden Nodes={host} Hidden=YES State=UP
"""


@pytest.fixture
def slurm(onset):
    """Runs a Slurm command, and returns the words of its output."""
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        pytest.skip("needs root, and Slurm installed")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("the host's name must resolve to loopback, or Slurm would listen elsewhere")

    environment = onset.env

    def run_command(*arguments):
        return subprocess.run(
            arguments, env=environment, capture_output=True, text=True
        ).stdout.split()

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        host = socket.gethostname().split(".")[0]
        port = find_free_port_pair()
        settings = CONFIGURATION.format(host=host, directory=directory, ports=[port, port + 1])
        (directory / "slurm.conf").write_text(settings)
        onset.env["SLURM_CONF"] = str(directory / "slurm.conf")
        log = stack.enter_context((onset.directory / "slurm.log").open("w"))

        def start_process(*arguments):
            daemon = subprocess.Popen(arguments, env=onset.env, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        run_command("mungekey", "-c", "-k", directory / "key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        start_process(
            "munged",
            "-F",
            "--force",
            *(f"--{key}={directory / name}" for key, name in files.items()),
        )
        wait_until((directory / "sock").exists)
        start_process("slurmctld", "-D")
        start_process("slurmd", "-D")
        wait_until(lambda: run_command("sinfo", "--noheader", "--format=%T") == ["idle"])
        yield run_command
        run_command("scancel", *run_command("squeue", "--all", "--noheader", "--format=%i"))
        wait_until(lambda: not run_command("squeue", "--all", "--noheader"))


@pytest.fixture
def ordinary_user(slurm, onset):
    """Makes `onset` run as a user who is not root, with defaults that hide jobs from squeue."""
    user = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, user.pw_uid, user.pw_gid)
        onset.program = shutil.copy(onset.program, directory)
        onset.directory, onset.store = Path(directory), Path(directory, "store")
        onset.process_options = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        # A new dictionary, since the test's own Slurm commands must see every job.
        onset.env = onset.env | {"ONSET_STORE": str(onset.store), "SQUEUE_PARTITION": "p"}
        onset.env["SCANCEL_PARTITION"] = "p"
        yield


@pytest.fixture
def serve_on_slurm(ordinary_user, serve):
    def start_process(*options):
        polling = ("--slurm-idle", 1, "--slurm-poll", 0.3, "--sbatch=--partition=hidden")
        return serve(
            "--listen", f"127.0.0.1:{find_free_port_pair()}", *polling, *options, workers=0
        )

    return start_process


def read_command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield path.read_bytes()


def list_jobs(slurm):
    return slurm("squeue", "--all", "--noheader", "--format=%i")


def test_a_study_completes_over_tls_on_slurm_workers_despite_a_cancellation(
    slurm, onset, serve_on_slurm
):
    onset("certificate", "127.0.0.1")
    server = serve_on_slurm("--tls", "--slurm", 2, "--sbatch=--time=10")
    text = make_probe_study("cluster", 40, 0.4)
    study = server.submit_study(text)

    first = wait_until(lambda: len(busy := server.list_busy_workers()) == 2 and busy)[0]
    assert first.allocation in list_jobs(slurm)
    assert server.log.read_text().count("allocation submitted") == 2
    environment = Path(f"/proc/{first.pid}/environ").read_bytes().split(b"\0")
    (token,) = (entry[12:] for entry in environment if entry.startswith(b"ONSET_TOKEN="))
    assert not any(token in line for line in read_command_lines())

    slurm("scancel", first.allocation)
    wait_until(lambda: server.call_rpc("GetServer").lost_leases > 0)
    server.stop(signal.SIGKILL)
    server.start()
    status = server.wait_for_study(study)
    assert status.state == "done"
    assert (
        status.jobs[0].summary
        in onset.run_study(text, "--store", "reference", "--workers", 8).stdout
    )

    def list_active_tokens():
        tokens = server.call_rpc("ListAccounts").tokens
        return [token for token in tokens if "slurm" in token.user and not token.revoked]

    wait_until(lambda: not list_jobs(slurm) and not list_active_tokens())


def test_an_allocation_whose_token_is_revoked_is_cancelled(slurm, serve_on_slurm):
    server = serve_on_slurm("--slurm", 1, "--sbatch=--begin=now+1hour")
    server.submit_study(make_probe_study("waiting"))
    (job,) = wait_until(lambda: list_jobs(slurm))
    (token,) = slurm("squeue", "--all", "--noheader", "--format=%k")
    server.call_rpc("RevokeToken", id=int(token))
    wait_until(lambda: job not in list_jobs(slurm))


def test_an_allocation_that_cannot_reach_the_server_is_released(slurm, serve_on_slurm):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        address = f"127.0.0.1:{unresponsive.getsockname()[1]}"
        server = serve_on_slurm("--slurm", 1, "--slurm-address", address, "--slurm-give-up", 2)
        server.submit_study(make_probe_study("waiting"))
        (job,) = wait_until(lambda: list_jobs(slurm))
        wait_until(lambda: job not in list_jobs(slurm))
        wait_until(lambda: "--slurm-address" in server.log.read_text())


def test_a_task_that_exceeds_every_allocation_fails(slurm, serve_on_slurm):
    server = serve_on_slurm("--slurm", 1, "--attempts", 2)
    study = server.submit_study(make_probe_study("long", 1, 600))
    for _ in range(2):
        wait_until(
            lambda: server.list_busy_workers() and server.get_status(study).jobs[0].progress > 0.003
        )
        (worker,) = server.list_busy_workers()
        # Slurm signals a job at its time limit as it does here; the shortest limit is a minute.
        slurm("scancel", worker.allocation)
        wait_until(lambda: not server.list_busy_workers())
    assert "time limit" in wait_until(lambda: server.get_status(study).error)


def test_checkpoints_keep_expiries_from_counting_as_attempts(serve, api):
    server = serve("--attempts", 1, workers=0)
    study = server.submit_study(make_probe_study("long") + '[system.s]\nequations = { x = "-x" }')
    version = server.call_rpc("GetResult", ref="long/s").provenance.numerics_version
    registration = api.Registration(numerics_version=version, memory=1 << 40, allocation="7")

    def expire_allocation(**progress):
        reports = queue.Queue()
        reports.put(api.Report(registration=registration))
        instructions = server.call_rpc("Work", iter(reports.get, None), token=token)
        assignment = next(
            entry for entry in instructions if entry.HasField("assignment")
        ).assignment
        time.sleep(0.5)
        reports.put(api.Report(lease=assignment.lease, **progress))
        reports.put(api.Report(is_stopping=True))
        reports.put(None)
        wait_until(lambda: not server.call_rpc("ListWorkers").workers)
        return assignment.checkpoint

    token = server.create_token("node", "worker")
    assert expire_allocation(checkpoint=b"1") == b""
    assert expire_allocation(checkpoint=b"2") == b"1"
    assert expire_allocation() == b"2"
    wait_until(lambda: server.get_status(study).state == "failed")


@pytest.mark.parametrize("option", ["--clusters=far", "-Mfar"])
def test_jobs_are_listed_and_cancelled_on_the_cluster_that_has_them(onset, serve, option):
    """With stubs for the commands, since several clusters need Slurm's accounting database."""
    scripts = {
        "sbatch": 'for word; do :; done; echo "7 PENDING ${word#--comment=}" >>jobs; echo "7;far"',
        "squeue": 'case "$*" in *--clusters=far*) echo "CLUSTER: far"; cat jobs;; esac',
        "scancel": 'case "$*" in *--clusters=far*) : >jobs;; esac',
    }
    (onset.directory / "bin").mkdir()
    for name, script in scripts.items():
        (onset.directory / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (onset.directory / "bin" / name).chmod(0o755)
    jobs = onset.directory / "jobs"
    jobs.touch()
    onset.env["PATH"] = f"{onset.directory / 'bin'}:{onset.env['PATH']}"
    server = serve("--slurm", 1, "--slurm-poll", 0.1, f"--sbatch={option}", workers=0)
    study = server.submit_study(make_probe_study("waiting"))
    wait_until(jobs.read_text)
    server.call_rpc("CancelStudy", ref=str(study))
    wait_until(lambda: not jobs.read_text(), 20)
