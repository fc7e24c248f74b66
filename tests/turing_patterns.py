"""The patterns and the sets of unknowns of "Design of Turing Systems with PINNs"."""

from pathlib import Path

import numpy as np

P = {"D1": 0.516, "D2": 2.0, "alpha": 0.899, "beta": -0.91, "r1": 3.5, "r2": 0.0}
TRUTH = {
    "P": P,
    "Q": P | {"D1": 0.3, "alpha": 0.7, "beta": -0.75},
    "R": P | {"r1": 0.02, "r2": 0.2},
}
SETS = {
    "A": ["D1", "D2"],
    "B": ["alpha", "beta"],
    "C": ["D1", "D2", "alpha", "beta"],
    "D": ["D1", "alpha", "beta"],
    "E": ["D1", "alpha", "beta", "r1"],
}


def load_pattern(name):
    """P, Q or R; with _fine if simulated on a finer grid; or P_maze, which has zero-flux edges."""
    return np.load(Path(__file__).parent / f"data/turing/{name}.npy")


def add_noise(values, noise=0.0, missing_fraction=0.0, seed=0):
    """Adds `noise` standard deviations to each channel, and sets `missing_fraction` to NaN."""
    rng = np.random.default_rng(seed)
    values = values + noise * values.std((-2, -1), keepdims=True) * rng.normal(size=values.shape)
    values[..., rng.random(values.shape[-2:]) < missing_fraction] = np.nan
    return values


def format_inline_table(values):
    return "{ " + ", ".join(f"{name} = {float(value)!r}" for name, value in values.items()) + " }"


def make_infer_steps(
    directory, name, values, truth, unknown, keys="", import_keys="", system="bvam"
):
    """Steps that import `values` and fit them as `name`, with `truth` known except `unknown`."""
    np.save(directory / f"{name}.npy", values)
    known = {key: value for key, value in truth.items() if key not in unknown}
    return f"""
        [import.{name}_data]
        files = ["{name}.npy"]
        axes = "{"NCYX"[-values.ndim :]}"
        {import_keys}
        [infer.{name}]
        from = "{name}_data"
        system = "{system}"
        unknown = {unknown}
        known = {format_inline_table(known)}
        {keys}
        """


def compute_max_error(values, truth):
    return max(abs(value / truth[name] - 1) for name, value in values.items())
