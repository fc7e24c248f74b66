"""Writes the tutorial's recordings, plate/*.tif and conditions.csv, into the current directory.

They are 20 noisy one-channel movies of Selkov's model of glycolysis, which starts to oscillate at
a dose of 0.346. Each has its own gain and offset, bleaches, and may have a dark frame.
"""

from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

FRAME_COUNT = 200
FRAME_INTERVAL = 0.6
SUBSTEP_COUNT = 30


def simulate_signal(dose: float, rng: np.random.Generator) -> NDArray[np.float64]:
    def compute_rate(state: NDArray[np.float64]) -> NDArray[np.float64]:
        flux = (0.08 + state[0] ** 2) * state[1]
        return np.array([flux - state[0], dose - flux])

    state = np.array([dose, dose / (0.08 + dose**2)]) * rng.uniform(0.8, 1.2, 2)
    step, signal = FRAME_INTERVAL / SUBSTEP_COUNT, np.empty(FRAME_COUNT)
    for frame in range(FRAME_COUNT):
        signal[frame] = state[0]
        for _ in range(SUBSTEP_COUNT):
            state = state + step * compute_rate(state + step / 2 * compute_rate(state))
    return signal


def main() -> None:
    rng = np.random.default_rng(1)
    Path("plate").mkdir(exist_ok=True)
    rows = ["file,dose"]
    for well, dose in enumerate(np.repeat(np.linspace(0.2, 0.56, 10), 2), 1):
        photons = 500 * rng.lognormal(0, 0.15) * simulate_signal(dose, rng)
        photons *= 0.7 ** np.linspace(0, 1, FRAME_COUNT)
        if well % 5 == 0:
            photons[rng.integers(10, FRAME_COUNT)] = 0
        movie = rng.poisson(photons[:, None, None], (FRAME_COUNT, 24, 24)) + rng.integers(80, 120)
        metadata = {"axes": "TYX", "finterval": FRAME_INTERVAL}
        path = f"plate/well{well}.tif"
        tifffile.imwrite(path, movie.astype(np.uint16), imagej=True, metadata=metadata)
        rows.append(f"well{well}.tif,{dose:.2f}")
    Path("conditions.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
