"""Euler runs of reaction-diffusion systems, beside Numba.

Numba is timed twice. "Numba" is the loop that its users write: float32, fastmath, neighbours by
wrapped indices. "Numba, halo" keeps a halo round each field, so that LLVM vectorises the rows.
"""

import time

import numba
import numpy as np
from harness import run_benchmark

F, K, ONE, FOUR, TENTH, HUNDREDTH = np.float32([0.05, 0.061, 1, 4, 0.1, 0.01])
DU, DV, DW = np.float32([0.25, 0.125, 0.2]) / np.float32(1.5**2)
compiled = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")


@inlined
def compute_cubic_rate(u, v):
    return u * v * v


@inlined
def compute_saturating_rate(u, v):
    return u * v * v / (ONE + TENTH * v * v)


@inlined
def compute_arrhenius_rate(u, v):
    return u * v * v * np.exp(-TENTH * v)


@inlined
def apply_stencil(a, y, x, up, down, left, right):
    return a[up, x] + a[down, x] + a[y, left] + a[y, right] - FOUR * a[y, x]


@compiled
def fill_halo(a):
    for x in range(a.shape[1]):
        a[0, x], a[-1, x] = a[-2, x], a[1, x]
    for y in range(a.shape[0]):
        a[y, 0], a[y, -1] = a[y, -2], a[y, 1]


def compile_simulator(conversion, has_third_species, halo):
    """A compiled function of (fields, step_count), where the fields have a halo if `halo`."""

    @compiled
    def advance_fields(u, v, w, u_next, v_next, w_next):
        height, width = u.shape
        for up in range(height - 2 * halo):
            y, down = up + 1, up + 2
            if not halo:
                y, down = y % height, down % height
            for left in range(width - 2 * halo):
                x, right = left + 1, left + 2
                if not halo:
                    x = x - width if x >= width else x
                    right = right - width if right >= width else right
                a, b = u[y, x], v[y, x]
                rate = conversion(a, b)
                du = F * (ONE - a) - rate + DU * apply_stencil(u, y, x, up, down, left, right)
                dv = rate - (F + K) * b + DV * apply_stencil(v, y, x, up, down, left, right)
                if has_third_species:
                    c = w[y, x]
                    dv -= HUNDREDTH * b * c
                    dw = K * b - F * c + DW * apply_stencil(w, y, x, up, down, left, right)
                    w_next[y, x] = c + dw
                u_next[y, x] = a + du
                v_next[y, x] = b + dv

    @compiled
    def run_steps(fields, step_count):
        current, following = fields.copy(), fields.copy()
        for _ in range(step_count):
            if halo:
                for field in range(len(current)):
                    fill_halo(current[field])
            advance_fields(
                current[0], current[1], current[-1], following[0], following[1], following[-1]
            )
            current, following = following, current
        return current

    return run_steps


def make_initial_state(species, height, width):
    inside = (np.arange(height)[:, None] % 24 < 8) & (np.arange(width) % 24 < 8)
    others = [np.where(inside, 0.25, 0)] * (species - 1)
    return np.float32([np.where(inside, 0.5, 1), *others])


def time_numba(run, initial_state, step_count, halo):
    """The best time, and the mean square of the last frame."""
    if halo:
        initial_state = np.pad(initial_state, [(0, 0), (1, 1), (1, 1)])
    run(initial_state, 1)
    best = np.inf
    for _ in range(3):
        start_time = time.process_time()
        last = run(initial_state, step_count)
        best = min(best, time.process_time() - start_time)
    inner = last[:, 1:-1, 1:-1] if halo else last
    return best, np.mean(np.square(inner, dtype=float))


# The name in simulation_bench.cc, the reaction, the state's shape, the step count, the target.
WORKLOADS = [
    ("gray_scott_64x64", compute_cubic_rate, (2, 64, 64), 4500, 5),
    ("gray_scott_50x50", compute_cubic_rate, (2, 50, 50), 4500, 1),
    ("gray_scott_100x37", compute_cubic_rate, (2, 100, 37), 4500, 1),
    ("gray_scott_1024x1024", compute_cubic_rate, (2, 1024, 1024), 200, 1),
    ("saturating_64x64", compute_saturating_rate, (2, 64, 64), 4500, 2),
    ("arrhenius_64x64", compute_arrhenius_rate, (2, 64, 64), 4500, 2),
    ("three_species_64x64", compute_cubic_rate, (3, 64, 64), 4500, 1),
]


def compare_timings() -> list[dict]:
    runs, rows = {}, []
    for name, conversion, shape, step_count, target in WORKLOADS:
        onset_report = run_benchmark("simulation", name)
        for peer, halo in [("Numba", False), ("Numba, halo", True)]:
            key = (conversion, shape[0] == 3, halo)
            run = runs.setdefault(key, compile_simulator(*key))
            seconds, mean_square = time_numba(run, make_initial_state(*shape), step_count, halo)
            np.testing.assert_allclose(onset_report["mean_square"], mean_square, rtol=1e-3)
            rows.append(
                {
                    "work": f"Simulation, {name.replace('_', ' ')}",
                    "peer": peer,
                    "onset_seconds": onset_report["seconds"],
                    "peer_seconds": seconds,
                    "target": target,
                }
            )
    return rows
