"""A real server in a temporary directory, for the benchmarks."""

import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from conftest import PROGRAM as PROGRAM  # noqa: E402
from conftest import ROOT as ROOT  # noqa: E402
from conftest import Onset  # noqa: E402
from process_usage import get_peak_megabytes  # noqa: E402
from server_fixture import Server, load_stubs, wait_until  # noqa: E402


@contextlib.contextmanager
def create_store():
    with tempfile.TemporaryDirectory() as directory:
        yield Onset(Path(directory))


@contextlib.contextmanager
def run_server(workers):
    with create_store() as onset:
        server = Server(onset, load_stubs(onset.directory), "--workers", workers)
        with contextlib.closing(server):
            wait_until(lambda: len(get_worker_pids(server)) == workers)
            yield server


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_benchmark(area, pattern):
    """The fastest of three reports of one benchmark in AREA_bench.cc, with its `seconds`."""
    options = [f"filter={pattern}", "format=json", "repetitions=3", "min_time=0.3"]
    command = [ROOT / f"build/release/{area}_bench", *(f"--benchmark_{o}" for o in options)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    rows = [row for row in report["benchmarks"] if row["run_type"] == "iteration"]
    row = min(rows, key=lambda row: row["cpu_time"])
    unit = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}[row["time_unit"]]
    return row | {"seconds": row["cpu_time"] * unit}


def get_worker_pids(server):
    return [entry.pid for entry in server.call_rpc("ListWorkers").workers]


def format_peak_memory(server):
    worker = max(map(get_peak_megabytes, get_worker_pids(server)))
    return f"coordinator {get_peak_megabytes(server.process.pid):.0f} MB, worker {worker:.0f} MB"


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def format_duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
