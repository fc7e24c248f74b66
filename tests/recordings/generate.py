"""Seeded camera recordings with known bifurcation points. Shares no code with Onset.

`python generate.py CASE_NAME OUTPUT_DIRECTORY [SEED]` writes the TIFF stacks, conditions.csv and
study.toml that score.py runs for that case and seed.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage, optimize

PHOTON_COUNT = 300.0  # Mean per foreground pixel and frame.
READ_NOISE = 3.0  # Standard deviation, in counts.
CAMERA_OFFSET = 100.0  # Counts.
EFFECTS = (
    "low_light gain offset bleaching batch drift dark_frame saturated_frame dropped_frames "
    "pipetting langevin"
).split()


@dataclass(frozen=True)
class Case:
    movies: np.ndarray  # (run, time, channel, row, column)
    doses: np.ndarray  # (run,), or (run, time) for a ramp.
    frame_interval: float
    true_points: list[tuple[str, float]]  # (kind, dose); empty for a null case.
    optional_points: tuple[tuple[str, float], ...] = ()  # True, but not required.


@dataclass(frozen=True)
class Oscillator:
    """An ODE with one Hopf point in `dose_range`."""

    compute_rate: Callable  # (state[variable, run], dose[run]) -> rate[variable, run]
    equilibrium_guess: tuple[float, ...]
    dose_range: tuple[float, float]
    frame_interval: float
    substep_count: int
    channel_indices: tuple[int, ...]
    optional_points: tuple[tuple[str, float], ...] = ()


def compute_stuart_landau_rate(state, dose):
    x, y = state - 2.0
    growth, frequency = 0.6 * (dose - 0.62) - x * x - y * y, 1.5 - 0.5 * (x * x + y * y)
    return np.array([growth * x - frequency * y, growth * y + frequency * x])


def compute_oregonator_rate(state, dose):
    x, z = state
    return np.array([(x * (1 - x) - dose * z * (x - 0.01) / (x + 0.01)) / 0.2, x - z])


def compute_repressilator_rate(state, dose):
    return dose / (1 + state[[2, 0, 1]] ** 3) - state


def compute_li_rinzel_rate(state, dose):
    calcium, gate = state
    open_fraction = (dose / (dose + 0.13) * calcium / (calcium + 0.08234) * gate) ** 3
    flux = (6.0 * open_fraction + 0.11) * (2.0 - 1.185 * calcium)
    inhibition = 1.049 * (dose + 0.13) / (dose + 0.9434)
    pump = 0.9 * calcium**2 / (0.01 + calcium**2)
    return np.array([flux - pump, 0.2 * (inhibition * (1 - gate) - calcium * gate)])


OSCILLATORS = {
    "stuart_landau": Oscillator(compute_stuart_landau_rate, (2, 2), (0.2, 1.1), 0.4, 8, (0, 1)),
    "oregonator": Oscillator(
        compute_oregonator_rate,
        (0.4, 0.4),
        (0.4, 0.85),
        0.25,
        50,
        (1, 0),
        (("cycle_fold", 0.6113),),
    ),
    "repressilator": Oscillator(compute_repressilator_rate, (1.2,) * 3, (1.8, 6.6), 0.4, 8, (0, 1)),
    "li_rinzel": Oscillator(compute_li_rinzel_rate, (0.2, 0.7), (0.24, 0.5), 1.0, 20, (0, 1)),
}


def find_equilibrium(oscillator, dose):
    return optimize.fsolve(oscillator.compute_rate, oscillator.equilibrium_guess, args=(dose,))


def find_hopf_point(oscillator):
    def compute_growth_rate(dose):
        state, rate = find_equilibrium(oscillator, dose), oscillator.compute_rate
        columns = [rate(state + s, dose) - rate(state - s, dose) for s in 1e-6 * np.eye(len(state))]
        return np.linalg.eigvals(np.array(columns) / 2e-6).real.max()

    return optimize.brentq(compute_growth_rate, *oscillator.dose_range)


def integrate_ode(
    compute_rate, state, doses, frame_count, interval, substep_count, sample_noise=None
):
    """Integrate by RK4 and return (run, time, ...). `doses` is (run,) or (time, run)."""
    step, frames = interval / substep_count, []
    for dose in np.broadcast_to(doses, (frame_count, state.shape[1])):
        frames.append(state)
        dose = dose.reshape(-1, *[1] * (state.ndim - 2))
        for _ in range(substep_count):
            k1 = compute_rate(state, dose)
            k2 = compute_rate(state + step / 2 * k1, dose)
            k3 = compute_rate(state + step / 2 * k2, dose)
            state = state + step / 6 * (
                k1 + 2 * k2 + 2 * k3 + compute_rate(state + step * k3, dose)
            )
            if sample_noise:
                state = state + np.sqrt(step) * sample_noise()
    return np.moveaxis(np.array(frames), 2, 0)


def compute_laplacian(field):
    return sum(np.roll(field, shift, axis) for shift in (1, -1) for axis in (-1, -2)) - 4 * field


def convert_to_counts(photons, rng, offset=CAMERA_OFFSET):
    counts = rng.poisson(np.maximum(photons, 0)) + offset + rng.normal(0, READ_NOISE, photons.shape)
    return np.clip(np.rint(counts), 0, 65535).astype(np.uint16)


def record_signals(signals, rng, effects=()):
    """Render (run, time, channel) as a disc on a dark background, 32 pixels a side."""
    run_count, frame_count, channel_count = signals.shape
    signals = PHOTON_COUNT * signals / signals.mean(axis=(0, 1))
    offset = CAMERA_OFFSET
    if "low_light" in effects:
        signals = signals / 30
    if "gain" in effects:
        signals = signals * rng.lognormal(0, 0.15, (run_count, 1, channel_count))
    if "offset" in effects:
        offset = offset + rng.normal(0, 15, (run_count, 1, channel_count, 1, 1))
    if "bleaching" in effects:
        signals = signals * 0.7 ** np.linspace(0, 1, frame_count)[:, None]
    if "batch" in effects:
        signals = signals * (1 + 0.25 * (np.arange(run_count) % 2))[:, None, None]
    rows, columns = np.mgrid[:32, :32] - 15.5
    angles = rng.uniform(0, 2 * np.pi, (run_count, 1, 1, 1))
    shifts = np.linspace(0, 9 * ("drift" in effects), frame_count)[:, None, None]
    radii = np.hypot(rows - shifts * np.sin(angles), columns - shifts * np.cos(angles))
    photons = signals[..., None, None] / (1 + np.exp(radii - 13))[:, :, None]
    if "dark_frame" in effects:
        for run_index in range(0, run_count, 4):
            photons[run_index, rng.integers(5, frame_count)] = 0
    movies = convert_to_counts(photons, rng, offset)
    if "saturated_frame" in effects:
        movies[run_count // 3, frame_count // 2] = 4095
    return movies


def record_fields(fields, rng):
    """Render (run, time, channel, row, column) with a 0.7 pixel blur and a gain for each run."""
    blurred = ndimage.gaussian_filter(fields, (0, 0, 0, 0.7, 0.7), mode="wrap")
    gains = rng.lognormal(0, 0.1, (len(fields), 1, 1, 1, 1))
    return convert_to_counts(PHOTON_COUNT * gains * blurred / blurred.mean(), rng)


def sample_doses(rng, dose_range, dose_count, replicate_count):
    """Move both ends inwards at random, so that no true point keeps its rank among the doses."""
    low, high = dose_range
    low, high = np.array([low, high]) + (high - low) * rng.uniform(0, 0.08, 2) * [1, -1]
    return np.repeat(np.linspace(low, high, dose_count), replicate_count).round(5)


def generate_oscillator_case(
    seed, oscillator, channel_count=1, replicate_count=2, effects=(), side=0
):
    """Eight doses, recorded after a 15 to 30% perturbation, or at steady state if "langevin".

    A `side` of -1 or +1 keeps every dose below or above the Hopf point: a null case.
    """
    rng, hopf_point = np.random.default_rng(seed), find_hopf_point(oscillator)
    low, high = oscillator.dose_range
    margin = 0.15 * (high - low)
    dose_range = {-1: (low, hopf_point - margin), 0: (low, high), 1: (hopf_point + margin, high)}[
        side
    ]
    doses = sample_doses(rng, dose_range, 8, replicate_count)
    true_doses = doses * rng.lognormal(0, 0.05 * ("pipetting" in effects), doses.shape)
    state = np.array([find_equilibrium(oscillator, dose) for dose in true_doses]).T
    burn_in_count, sample_noise = 0, None
    if "langevin" in effects:
        sigma = 0.01 * np.abs(state) / np.sqrt(2.5 * oscillator.frame_interval)
        burn_in_count, sample_noise = 200, partial(rng.normal, 0, sigma)
    else:
        state = state * (1 + rng.uniform(0.15, 0.3, state.shape) * rng.choice([-1, 1], state.shape))
    states = integrate_ode(
        oscillator.compute_rate,
        state,
        true_doses,
        burn_in_count + 153,
        oscillator.frame_interval,
        oscillator.substep_count,
        sample_noise,
    )[:, burn_in_count:]
    if "dropped_frames" in effects:
        states = np.array([np.delete(run, 1 + rng.choice(149, 3, False), 0) for run in states])
    movies = record_signals(
        states[:, :150][..., oscillator.channel_indices[:channel_count]], rng, effects
    )
    if "shuffled" in effects:
        return Case(movies[rng.permutation(len(movies))], doses, oscillator.frame_interval, [])
    points = [] if side else [("hopf", hopf_point)]
    return Case(
        movies, doses, oscillator.frame_interval, points, () if side else oscillator.optional_points
    )


def generate_ramp_case(seed, oscillator):
    """One noisy movie of 1,600 frames, during which the dose rises linearly."""
    rng, doses = np.random.default_rng(seed), np.linspace(*oscillator.dose_range, 1600)
    state = find_equilibrium(oscillator, doses[0])[:, None]
    sigma = 0.01 * np.abs(state) / np.sqrt(2.5 * oscillator.frame_interval)
    states = integrate_ode(
        oscillator.compute_rate,
        state,
        doses[:, None],
        1600,
        oscillator.frame_interval,
        oscillator.substep_count,
        partial(rng.normal, 0, sigma),
    )
    movies = record_signals(states[..., oscillator.channel_indices[:1]], rng)
    return Case(
        movies, doses[None], oscillator.frame_interval, [("hopf", find_hopf_point(oscillator))]
    )


def generate_switch_case(seed, feedback=1.4, effects=()):
    """Twelve doses, each started low and high. There is no fold if `feedback` < 0.94."""

    def compute_rate(state, dose):
        return dose + feedback * state**4 / (1 + state**4) - state

    rng = np.random.default_rng(seed)
    doses = sample_doses(rng, (0.05, 0.82), 12, 2)
    initial_state = np.tile((0.05, 2.2), 12) * rng.lognormal(0, 0.05, (1, 24))
    equilibrium_doses = -compute_rate(np.linspace(0.01, 2.5, 100001), 0)
    fold_indices = np.flatnonzero(np.diff(np.sign(np.diff(equilibrium_doses)))) + 1
    movies = record_signals(
        integrate_ode(compute_rate, initial_state, doses, 100, 0.3, 4), rng, effects
    )
    return Case(movies, doses, 0.3, [("fold", equilibrium_doses[index]) for index in fold_indices])


def generate_wave_case(seed):
    """Spiral waves past a Hopf point. The spatial mean stays nearly constant."""

    def compute_rate(state, dose):
        return compute_stuart_landau_rate(state, dose) + 0.2 * compute_laplacian(state)

    rng = np.random.default_rng(seed)
    doses = sample_doses(rng, (0.2, 1.1), 8, 2)
    initial_state = ndimage.gaussian_filter(
        rng.standard_normal((2, 16, 48, 48)), (0, 0, 2, 2), mode="wrap"
    )
    initial_state = (
        2
        + 0.3
        * (initial_state - initial_state.mean(axis=(2, 3), keepdims=True))
        / initial_state.std()
    )
    fields = integrate_ode(compute_rate, initial_state, doses, 120, 0.4, 2)
    return Case(record_fields(fields[:, :, :1], rng), doses, 0.4, [("hopf", 0.62)])


def generate_turing_case(seed, endpoint_only=False, dose_range=(3.4, 5.4)):
    """Brusselator patterns with A = 3, B = dose, Du = 1, Dv = 8, at a pixel size of 1."""

    def compute_rate(state, dose):
        u, v = state
        exchange = u * u * v - dose * u
        return np.array(
            [3 - u + exchange + compute_laplacian(u), 8 * compute_laplacian(v) - exchange]
        )

    rng = np.random.default_rng(seed)
    doses = sample_doses(rng, dose_range, 10, 2)
    initial_state = np.array([np.full(20, 3.0), doses / 3])[..., None, None] * rng.normal(
        1, 0.1, (2, 20, 48, 48)
    )
    fields = integrate_ode(
        compute_rate, initial_state.astype(np.float32), doses.astype(np.float32), 61, 0.8, 28
    )
    turing_point = (1 + 3 / np.sqrt(8)) ** 2
    points = [("turing", turing_point)] if turing_point < doses.max() else []
    return Case(record_fields(fields[:, -1 if endpoint_only else 0 :, :1], rng), doses, 0.8, points)


def generate_static_case(seed):
    """No kinetics: the brightness is linear in the dose, and bleaches."""
    rng = np.random.default_rng(seed)
    doses = sample_doses(rng, (0.2, 1.1), 8, 2)
    signals = (1 + doses)[:, None, None] * np.ones((1, 100, 1))
    return Case(record_signals(signals, rng, ("bleaching", "gain")), doses, 1.0, [])


def build_oscillator_cases(oscillators):
    cases = {}
    for name, oscillator in oscillators.items():
        generate = partial(generate_oscillator_case, oscillator=oscillator)
        mixed_effects = ("gain", "offset", "bleaching", "dark_frame")
        cases |= {f"{name}_{effect}": partial(generate, effects=(effect,)) for effect in EFFECTS}
        cases |= {
            f"{name}_clean": generate,
            f"{name}_8_movies": partial(generate, replicate_count=1),
            f"{name}_mixed": partial(generate, effects=mixed_effects),
            f"{name}_2_channels": partial(generate, channel_count=2),
            f"{name}_2_channels_gain": partial(generate, channel_count=2, effects=("gain",)),
            f"{name}_null_damped": partial(generate, side=-1, effects=("gain", "bleaching")),
            f"{name}_null_langevin": partial(generate, side=-1, effects=("langevin",)),
            f"{name}_null_oscillating": partial(generate, side=1, effects=("gain", "bleaching")),
            f"{name}_null_shuffled": partial(generate, channel_count=2, effects=("shuffled",)),
        }
    return cases


CASES = build_oscillator_cases(OSCILLATORS) | {
    "ramp": partial(generate_ramp_case, oscillator=OSCILLATORS["stuart_landau"]),
    "switch": generate_switch_case,
    "switch_gain": partial(generate_switch_case, effects=("gain",)),
    "switch_bleaching": partial(generate_switch_case, effects=("bleaching",)),
    "switch_null": partial(generate_switch_case, feedback=0.5, effects=("gain", "bleaching")),
    "waves": generate_wave_case,
    "turing": generate_turing_case,
    "turing_endpoint": partial(generate_turing_case, endpoint_only=True),
    "turing_null": partial(generate_turing_case, dose_range=(2.5, 3.9)),
    "static_null": generate_static_case,
}

STUDY = """name = "lab"

[import.movies]
files = ["well*.tif"]
parameters = "conditions.csv"

[features.effective]
from = "movies"

[train.model]
from = "effective"

[bifurcations.onset]
from = "model"
vary = {{ dose = [{low}, {high}] }}
"""


def generate_case(cases, name, seed):
    """Give each case its own random stream, so that the cases of one seed are independent."""
    return cases[name]([seed, *name.encode()])


def write_case(case, output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    is_ramp = case.doses.ndim == 2
    rows = ["file,time,dose" if is_ramp else "file,dose"]
    for index, (movie, dose) in enumerate(zip(case.movies, case.doses, strict=True), 1):
        name, metadata = f"well{index}.tif", {"axes": "TCYX", "finterval": case.frame_interval}
        tifffile.imwrite(output_directory / name, movie, imagej=True, metadata=metadata)
        end_time = (len(movie) - 1) * case.frame_interval
        rows += (
            [f"{name},0,{dose[0]}", f"{name},{end_time},{dose[-1]}"]
            if is_ramp
            else [f"{name},{dose}"]
        )
    (output_directory / "conditions.csv").write_text("\n".join(rows) + "\n")
    (output_directory / "study.toml").write_text(
        STUDY.format(low=case.doses.min(), high=case.doses.max())
    )


if __name__ == "__main__":
    generated_case = generate_case(CASES, sys.argv[1], int(sys.argv[3]) if len(sys.argv) > 3 else 0)
    write_case(generated_case, Path(sys.argv[2]))
    print(generated_case.true_points)
