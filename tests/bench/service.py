"""The service under load. Name the measurements to take, or none for all."""

import concurrent.futures
import re
import subprocess
import sys
import time

import numpy as np
from harness import (
    PROGRAM,
    ROOT,
    create_store,
    format_duration,
    format_peak_memory,
    get_child_cpu_seconds,
    measure_seconds,
    run_benchmark,
    run_server,
)
from process_usage import get_peak_megabytes
from server_fixture import make_probe_study


def time_trivial_run():
    """A whole `onset run` of one empty task, in a new store and in one that exists."""
    times = []
    for _ in range(5):
        with create_store() as onset:
            times.append(
                [measure_seconds(onset.run_study, make_probe_study(name)) for name in ("a", "b")]
            )
    new, existing = np.median(times, axis=0)
    return f"new store {new:.3f} s, existing store {existing:.3f} s"


def store_jobs(server, count):
    steps = "".join(f'[system.s{i}]\nequations = {{ x = "{i} - x" }}\n' for i in range(4))
    with concurrent.futures.ThreadPoolExecutor(50) as pool:
        list(
            pool.map(lambda i: server.submit_study(f'name = "old{i}"\n{steps}'), range(count // 4))
        )


def time_stored_jobs():
    """Storing 10,000 jobs and then 100,000, and the median of each call among them."""
    lines = []
    for count in (10_000, 100_000):
        with run_server(workers=2) as server:
            times = {"storing": measure_seconds(store_jobs, server, count)}
            for name, call in {
                "an empty study": lambda i: server.run_study(make_probe_study(f"p{i}")),
                "a study by name": lambda i: server.get_status(f"old{i}"),
                "studies": lambda _: server.call_rpc("ListStudies"),
                "failed jobs": lambda _: server.call_rpc("ListJobs", state="failed"),
                "results": lambda _: server.call_rpc("ListResults"),
            }.items():
                times[name] = np.median([measure_seconds(call, i) for i in range(21)])
            server.stop()
            times["a restart"] = measure_seconds(server.start)
            listed = ", ".join(
                f"{name} {format_duration(seconds)}" for name, seconds in times.items()
            )
            lines.append(f"{count}: {listed}")
    return "; ".join(lines)


def time_polling():
    """50 clients, each making ten polls and one submission a second, among 100,000 jobs."""
    with run_server(workers=2) as server, concurrent.futures.ThreadPoolExecutor(50) as pool:
        store_jobs(server, 100_000)
        tokens = [server.create_token(f"user{i}") for i in range(50)]

        def run_client(number):
            time.sleep(number / 50)
            times = []
            for second in range(15):
                study = server.submit_study(
                    make_probe_study(f"s{number}x{second}", 2), token=tokens[number]
                )
                for _ in range(10):
                    times.append(measure_seconds(server.get_status, study))
                    time.sleep(0.1)
            assert server.wait_for_study(study).state == "done"
            return times

        median, p99 = 1000 * np.percentile(list(pool.map(run_client, range(50))), [50, 99])
        page = 1000 * measure_seconds(server.call_rpc, "ListStudies")
        return (
            f"status: median {median:.1f} ms, 99th percentile {p99:.1f} ms; a page of studies "
            f"{page:.1f} ms; coordinator {get_peak_megabytes(server.process.pid):.0f} MB"
        )


def time_example(name, workers, *overrides):
    with run_server(workers) as server:
        keys = [word for override in overrides for word in ("--set", override)]
        seconds = measure_seconds(server.onset, "run", ROOT / f"examples/{name}.toml", *keys)
        return f"{seconds:.1f} s ({format_peak_memory(server)})"


def time_brusselator():
    """The example, and then with ten times its runs and ten times its frames."""
    sizes = ("runs.samples=900", "runs.samples=9000", "runs.frames=10001")
    return "; ".join(f"{size}: {time_example('brusselator', 2, size)}" for size in sizes)


def time_gray_scott():
    """The example with refinement: on two workers, on one, and with ten times its first runs."""
    cases = [(2, "runs.samples=500"), (1, "runs.samples=500"), (2, "runs.samples=5000")]
    return "; ".join(f"{case}: {time_example('gray-scott', *case)}" for case in cases)


def measure_overhead():
    """The CPU time of a whole `onset run`, over that of its kernel's own benchmark."""
    runs = """name = "overhead"
        [system.s]
        equations = { u = "F*(1 - u) - u*v^2", v = "u*v^2 - (F + k)*v" }
        diffusion = { u = 0.25, v = 0.125 }
        parameters = { F = 0.05, k = 0.061 }
        [simulate.runs]
        system = "s"
        spacing = 1.5
        method = "euler"
        dt = 1
        duration = 4500
        start = { u = 1, v = 0 }
        squares = { count = 9, side = 8, values = { u = 0.5, v = 0.25 } }
        """
    scattering = """frames = 101
        samples = 200
        [features.f]
        from = "runs"
        channels = ["v"]
        scales = 6
        order = 2
        select = "all"
        """
    simulation = run_benchmark("simulation", "gray_scott_64x64")["seconds"]
    size = "height:64/width:64/scales:6/order:2/reflect:0"
    transform = run_benchmark("scattering", f"Scatter/{size}")["seconds"]
    overheads = []
    for name, study, kernels in [
        ("5,000 simulations", runs + "frames = 2\nsamples = 5000", 5000 * simulation),
        ("20,200 scatterings", runs + scattering, 200 * (2 * simulation + 101 * transform)),
    ]:
        with create_store() as onset:
            before = get_child_cpu_seconds()
            onset.run_study(study, "--workers", 1)
            overheads.append(f"{name}: {(get_child_cpu_seconds() - before) / kernels - 1:+.1%}")
    return "; ".join(overheads)


def profile_example():
    """The Gray-Scott example's CPU time outside its kernels, by sampling every process."""
    library = ROOT / "build/release/workers/numerics/libonset_numerics.a"
    symbols = subprocess.check_output(["nm", "--defined-only", "--format=just-symbols", library])
    numerics = set(symbols.decode().split())
    with create_store() as onset:
        process_options = {"cwd": onset.directory, "env": onset.env, "stderr": subprocess.DEVNULL}
        run = [PROGRAM, "run", ROOT / "examples/gray-scott.toml", "--workers", "2"]
        subprocess.check_output(
            ["perf", "record", "--output=samples", "--", *run], **process_options
        )
        script = ["perf", "script", "--input=samples", "--no-demangle", "--fields", "ip,sym,dso"]
        samples = subprocess.check_output(script, text=True, **process_options).splitlines()
    # The generated code has no file. Copying, allocation and all system calls count as service.
    libraries = re.compile(r"/(libm\.so|libfftw|libtbb|perf-\d+\.map)")
    kernel_sample_count = sum(
        line.split()[1] in numerics or bool(libraries.search(line)) for line in samples
    )
    return f"{len(samples) / kernel_sample_count - 1:+.1%}"


def time_large_import():
    """4 GB of noisy 16-bit movies: imported, reduced to means and exported."""
    with run_server(workers=2) as server:
        onset = server.onset
        shape = (8, 1000, 1, 512, 512)
        movies = np.lib.format.open_memmap(onset.directory / "in.npy", "w+", np.uint16, shape)
        noise = np.random.default_rng(0).integers(0, 4096, shape[1:], np.uint16)
        for run in range(shape[0]):
            movies[run] = noise + run
        movies.flush()
        study = 'name = "big"\n[features.f]\nfrom = "in/data"\nkind = "mean"'
        times = [
            measure_seconds(onset, "import", "in.npy", "--axes", "NTCYX"),
            measure_seconds(onset.run_study, study),
            measure_seconds(onset, "export", "in/data", "-o", "out.npy"),
        ]
        exported = np.load(onset.directory / "out.npy", mmap_mode="r")
        assert all(np.array_equal(exported[run], movies[run]) for run in range(shape[0]))
        means = noise.mean(axis=(2, 3)) + np.arange(shape[0])[:, None, None]
        np.testing.assert_allclose(onset.export_array("big/f"), means, rtol=1e-5)
        return "import {:.0f} s, means {:.0f} s, export {:.0f} s; ".format(
            *times
        ) + format_peak_memory(server)


if __name__ == "__main__":
    for measure in (
        time_trivial_run,
        time_brusselator,
        time_gray_scott,
        measure_overhead,
        profile_example,
        time_stored_jobs,
        time_polling,
        time_large_import,
    ):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"{measure.__name__}: {measure()}", flush=True)
