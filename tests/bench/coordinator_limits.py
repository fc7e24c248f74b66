"""The coordinator under the worst requests that its limits allow. Name cases, or none for all.

Each case keeps its requests going while a client polls a study's status. It reports the
coordinator's peak memory, the polls' 99th percentile, the time from SIGTERM to the exit with the
requests still under way, and the peak memory of the largest request worker.
"""

import contextlib
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPException

import grpc
import numpy as np
from harness import measure_seconds, print_header, print_row, run_server
from http_client import HttpClient
from process_usage import get_peak_megabytes
from server_fixture import make_probe_study
from worst_case_requests import COSTLY_WHERE, MANY_PARAMETERS, make_sweep_study

POLL_SECONDS = 10
USER_COUNT = 4


def submit_from_every_user(server, text):
    """Each user sends more at once than the coordinator plans for them."""
    tokens = [server.create_token(f"user{i}") for i in range(USER_COUNT)]
    return [lambda token=token: server.submit_study(text, token=token) for token in tokens * 3]


def plan_large_sweeps(server):
    """200,000 runs of 10 values each, from a system of 1,000 parameters"""
    return submit_from_every_user(server, MANY_PARAMETERS)


def plan_costly_conditions(server):
    """A `where` of 900 sines that keeps 1 candidate in 500"""
    return submit_from_every_user(server, COSTLY_WHERE)


def plan_many_steps(server):
    """499 sweeps of 200,000 runs, each read by a later step"""
    readers = "".join(f'[features.f{i}]\nfrom = "runs{i}"\nkind = "mean"\n' for i in range(499))
    return submit_from_every_user(server, make_sweep_study(10, step_count=499) + readers)


def make_long_study():
    values = "1.50000000000001," * 980_000
    step = f'[simulate.a]\nsystem = "brusselator"\nparameters = {{ A = [{values}1.5] }}'
    return f'name = "long"\n{step}'


def parse_long_study(server):
    """A study file of 16 MiB of numbers"""
    text = make_long_study()
    return [lambda: server.submit_study(text)]


def parse_long_studies(server):
    """Twelve such files at once"""
    return submit_from_every_user(server, make_long_study())


def post_long_studies(server):
    """Twelve such files at once, over HTTP"""
    body, web = make_long_study().encode(), HttpClient(server)
    tokens = [server.create_token(f"user{i}") for i in range(USER_COUNT)]
    return [
        lambda token=token: web.send_request("POST", "/v1/Submit", body, token)
        for token in tokens * 3
    ]


def replay_figures(server):
    """Montages of a replayed 512x512 simulation"""
    worker = server.add_worker()
    server.onset.run_study('[simulate.runs]\nsystem = "gray-scott"\ngrid = 512\nduration = 100000')
    worker.terminate()
    tokens = [server.create_token(f"user{i}", "viewer") for i in range(USER_COUNT)]
    query = {"ref": "study/runs", "figure": "montage"}
    web = HttpClient(server)
    return [
        lambda token=token: web.get("/result/figure.svg", token, **query) for token in tokens * 3
    ]


def make_large_import(server, letter="m"):
    """Each run is labelled with the file's name, so this one nearly fills the largest message."""
    name = letter * 42 + ".npy"
    np.save(server.onset.directory / name, np.zeros((1_000_000, 2, 1), np.float32))
    server.onset.env["ONSET_TOKEN"] = server.token
    options = ("--axes", "NTC", "--name", f"many-{letter}", "--server", server.address)
    return lambda: server.onset("import", name, *options, status=None)


def import_many_runs(server):
    """Four imports of 1,000,000 runs with the longest labels at once, two of them alike"""
    return [make_large_import(server, letter) for letter in "mmab"]


def read_many_runs(server):
    """One such import's result as JSON, as a table, and over gRPC"""
    assert make_large_import(server)().returncode == 0
    web, ref = HttpClient(server), "many-m/data"

    def download_response(path, token):
        with web.open_response("GET", f"{path}?ref={ref}", token=token) as response:
            assert response.status in (200, 503)
            while response.read(1 << 16):
                pass

    def show_result(token):
        environment = server.onset.env | {"ONSET_TOKEN": token}
        command = ("show", ref, "--server", server.address)
        with server.onset.start(*command, env=environment) as process:
            process.communicate()

    tokens = [server.create_token(f"user{i}", "viewer") for i in range(USER_COUNT)]
    reads = (
        partial(download_response, "/v1/GetResult"),
        partial(download_response, "/result/table.csv"),
    )
    return [partial(read, token) for token in tokens for read in (*reads, show_result)]


def get_request_worker_megabytes(server):
    megabytes = 0
    for pid in server.get_request_worker_pids():
        # It may have just ended.
        with contextlib.suppress(OSError, TypeError):
            megabytes = max(megabytes, get_peak_megabytes(pid))
    return megabytes


def measure_case(make_requests):
    with run_server(workers=0) as server:
        requests = make_requests(server)
        study = server.submit_study(make_probe_study("polled"))
        is_stopping = threading.Event()
        completed_requests = set()

        def repeat_request(request):
            while not is_stopping.is_set():
                # Some are refused, and all are interrupted at the end.
                with contextlib.suppress(grpc.RpcError, OSError, HTTPException):
                    request()
                completed_requests.add(request)

        with ThreadPoolExecutor(len(requests)) as pool:
            futures = [pool.submit(repeat_request, request) for request in requests]
            latencies = []
            worker_megabytes = 0
            end = time.monotonic() + POLL_SECONDS
            # A few requests may differ in their cost, so each must complete.
            required_count = len(requests) if len(requests) <= USER_COUNT else 1
            while time.monotonic() < end or len(completed_requests) < required_count:
                latencies.append(measure_seconds(server.get_status, study))
                if len(latencies) % 5 == 0:
                    worker_megabytes = max(worker_megabytes, get_request_worker_megabytes(server))
                time.sleep(0.01)
            megabytes = get_peak_megabytes(server.process.pid)
            is_stopping.set()
            server.process.terminate()
            exit_seconds = measure_seconds(server.process.wait)
        for future in futures:
            future.result()
        assert server.process.returncode == 0
    p99 = 1000 * np.percentile(latencies, 99)
    print_row(
        make_requests.__doc__,
        f"{megabytes:.0f} MB",
        f"{p99:.1f} ms",
        f"{exit_seconds:.1f} s",
        f"{worker_megabytes:.0f} MB",
    )


if __name__ == "__main__":
    print_header(
        "Requests",
        "Peak memory",
        "Status, 99th percentile",
        "Exit after SIGTERM",
        "Largest request worker",
    )
    for case in (
        plan_large_sweeps,
        plan_costly_conditions,
        plan_many_steps,
        parse_long_study,
        parse_long_studies,
        post_long_studies,
        replay_figures,
        import_many_runs,
        read_many_runs,
    ):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            measure_case(case)
