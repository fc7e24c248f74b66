"""Every kind of step, small and large, through a server with two workers. Arguments pick groups."""

import sys

from harness import (
    format_duration,
    format_peak_memory,
    get_worker_pids,
    measure_seconds,
    print_header,
    print_row,
    run_server,
)
from process_usage import get_cpu_seconds

THREE_SPECIES = """
equations = { u = "F*(1 - u) - u*v^2", v = "u*v^2 - (F + k)*v - 0.01*v*w", w = "k*v - F*w" }
diffusion = { u = 0.25, v = 0.125, w = 0.2 }
parameters = { F = 0.04, k = 0.06 }"""
GRAY_SCOTT = 'system = "gray-scott"; parameters = { F = 0.035, k = 0.064 }'
SWEEP = """system = "brusselator"; grid = 8; frames = 101; where = "abs(B - 1 - A^2) < 3"
parameters = { A = { uniform = [1.25, 3.75] }, B = { uniform = [0.5, 18] } }"""
UNKNOWN = 'system = "gray-scott"; unknown = ["F", "k", "Du"]; known = { Dv = 0.125 }'
SHOOTING = 'from = "means"; method = "shooting"; members = 1; steps = 1000'


def make_sweep_steps(run_count):
    return {
        "simulate.runs": f"{SWEEP}; samples = {run_count}",
        "features.means": 'from = "runs"; kind = "mean"',
        "features.scales": 'from = "runs"; scales = 2',
        "train.model": 'from = "means"',
        "bifurcations.hopf": 'from = "model"; vary = { B = [1, 16] }; at = { A = [2, 3] }',
        "predict.forecast": 'from = "model"; at = { A = 2, B = [4, 6] }',
        "classify.classes": 'from = "means"; classes = 2',
        "scales.curve": 'from = "scales"; against = "B"',
    }


# The steps of a group run one after another, in one store.
GROUPS = {
    "grids": {
        "simulate.grid_50": f"{GRAY_SCOTT}; grid = 50",
        "simulate.grid_100x37": f"{GRAY_SCOTT}; grid = [100, 37]",
        "simulate.grid_1024": f"{GRAY_SCOTT}; grid = 1024; frames = 11",
        "system.three": THREE_SPECIES,
        "simulate.three_512": 'system = "three"; grid = 512; duration = 2000; frames = 11; '
        "start = { u = 0.5, v = 0.25, w = 0 }; noise = 0.05",
        "simulate.ising_512": 'system = "ising"; grid = 512',
        "features.of_50": 'from = "grid_50"',
        "features.of_100x37": 'from = "grid_100x37"',
        "features.of_1024": 'from = "grid_1024"',
    },
    "movie": {
        "simulate.movie": f"{GRAY_SCOTT}; grid = 512; duration = 5000; frames = 1000",
        "features.scattering": 'from = "movie"',
        "features.fourier": 'from = "movie"; kind = "fourier"',
        "features.gradient": 'from = "movie"; kind = "gradient"',
        "patches.patches": 'from = "movie"; side = 32',
        "features.texture": 'from = "patches"',
    },
    "10_runs": make_sweep_steps(10),
    "10000_runs": make_sweep_steps(10_000),
    "100000_runs": make_sweep_steps(100_000),
    "networks": {
        "simulate.runs": f"{SWEEP}; samples = 200",
        "features.means": 'from = "runs"; kind = "mean"',
        "train.collocation": 'from = "means"; method = "collocation"; members = 1',
        **{f"train.width_{n}": f"{SHOOTING}; hidden = {[n] * 3}" for n in (16, 64, 256)},
    },
    "patterns": {
        "simulate.small": f"{GRAY_SCOTT}; grid = 50; duration = 40000; frames = 2",
        "simulate.large": f"{GRAY_SCOTT}; grid = 512; duration = 40000; frames = 2",
        "infer.fit_50": f'from = "small"; {UNKNOWN}',
        "infer.fit_512": f'from = "large"; {UNKNOWN}',
        "infer.pinn_50": f'from = "small"; {UNKNOWN}; method = "pinn"',
        "sample.zoomed": 'from = "pinn_50"; zoom = 10',
        "features.spectrum": 'from = "small"; channels = ["v"]; select = "all"; last = true',
        "reconstruct.copy": 'from = "spectrum"',
        "design.stripes": 'system = "bvam"; type = "stripes"; wavelength = 20',
        "stability.states": 'from = "schnakenberg"',
        "bifurcations.plane": 'from = "gray-scott"; vary = { F = [0, 0.1], k = [0, 0.07] }',
    },
}


def time_group(group):
    """Each step is added to the same study, whose earlier steps are then reused."""
    with run_server(workers=2) as server:
        pids = [server.process.pid, *get_worker_pids(server)]
        study = f'name = "{group}"\nseed = 1\n'
        for step, keys in GROUPS[group].items():
            study += f"[{step}]\n" + keys.replace("; ", "\n") + "\n"
            before = list(map(get_cpu_seconds, pids))
            seconds = measure_seconds(server.onset.run_study, study)
            coordinator_seconds, *workers = (
                get_cpu_seconds(pid) - previous for pid, previous in zip(pids, before, strict=True)
            )
            core_counts = (f"{used / seconds:.2f}" for used in (sum(workers), coordinator_seconds))
            print_row(
                group, step, format_duration(seconds), *core_counts, format_peak_memory(server)
            )


if __name__ == "__main__":
    print_header("Group", "Step", "Time", "Workers' cores", "Coordinator's", "Peak memory so far")
    for name in sys.argv[1:] or GROUPS:
        time_group(name)
