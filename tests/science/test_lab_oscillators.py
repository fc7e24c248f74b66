"""Hopf points from movies of oscillators, as a lab would record them, with every default kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
from result_tables import get_findings


@dataclass(frozen=True)
class Oscillator:
    """Its Hopf point is known in closed form. `dose` is varied; `level` is a second parameter."""

    compute_rate: Callable
    find_equilibrium: Callable
    compute_hopf_dose: Callable
    doses: tuple
    levels: tuple
    frame_interval: float


def compute_lengyel_epstein_rate(state, dose, level):
    """The CIMA reaction, in seconds: a period is about 2 minutes."""
    u, v = state
    return np.array([level - u - 4 * u * v / (1 + u**2), dose * (u - u * v / (1 + u**2))]) / 50


def compute_selkov_rate(state, dose, level):
    x, y = state
    return np.array([-x + level * y + x**2 * y, dose - level * y - x**2 * y])


def compute_predator_prey_rate(state, dose, level):
    """Rosenzweig and MacArthur's, with a period of about 0.01."""
    x, y = state
    return np.array([x * (1 - x / dose) - x * y / (1 + x), y * (x / (1 + x) - level)]) * 1500


def compute_repressilator_rate(state, dose, level):
    return dose / (1 + np.roll(state, 1, axis=0) ** 3) - level * state


def find_repressilator_equilibrium(dose, level):
    x = np.ones_like(dose)
    for _ in range(30):
        x -= (x**4 + x - dose / level) / (4 * x**3 + 1)
    return [x, x, x]


CIMA = Oscillator(
    compute_lengyel_epstein_rate,
    find_equilibrium=lambda dose, level: [level / 5, 1 + level**2 / 25],
    compute_hopf_dose=lambda level: 3 * level / 5 - 25 / level,
    doses=(1.5, 6),
    levels=(9, 11),
    frame_interval=5,
)
GLYCOLYSIS = Oscillator(
    compute_selkov_rate,
    find_equilibrium=lambda dose, level: [dose, dose / (level + dose**2)],
    compute_hopf_dose=lambda level: np.sqrt((1 - 2 * level - np.sqrt(1 - 8 * level)) / 2),
    doses=(0.2, 0.6),
    levels=(0.06, 0.1),
    frame_interval=0.25,
)
PLANKTON = Oscillator(
    compute_predator_prey_rate,
    find_equilibrium=lambda dose, level: [x := level / (1 - level), (1 - x / dose) * (1 + x)],
    compute_hopf_dose=lambda level: (1 + level) / (1 - level),
    doses=(1.8, 4.5),
    levels=(0.46, 0.54),
    frame_interval=3e-4,
)
GENE_RING = Oscillator(
    compute_repressilator_rate,
    find_equilibrium=find_repressilator_equilibrium,
    compute_hopf_dose=lambda level: 3 * 2 ** (1 / 3) * level,
    doses=(2, 6),
    levels=(0.9, 1.1),
    frame_interval=0.15,
)


@dataclass(frozen=True)
class Experiment:
    system: Oscillator
    run_count: int = 200
    frame_count: int = 150
    # Frames are this many of the system's intervals apart.
    stride: int = 1
    side: int = 8
    # On each pixel, in the channel's standard deviations.
    noise: float = 0.01
    is_eight_bit: bool = False
    # The numbers of doses and of levels, if they lie on a grid.
    grid: tuple | None = None
    # From the state (run, time, variable) to what the camera sees.
    channels: Callable = np.asarray
    features: str = 'kind = "mean"'

    def sample_conditions(self, rng):
        """Doses and levels, with none from 5% of the range under the Hopf point to 15% over it."""
        system = self.system
        count = 4 * self.run_count
        if self.grid:
            dose = np.resize(np.linspace(*system.doses, self.grid[0]), count)
            levels = np.linspace(*system.levels, self.grid[1] + 2)[1:-1]
            level = np.resize(np.repeat(levels, self.grid[0]), count)
        else:
            dose, level = (rng.uniform(*span, count) for span in (system.doses, system.levels))
        offset = (dose - system.compute_hopf_dose(level)) / np.ptp(system.doses)
        kept = np.flatnonzero((offset < -0.05) | (offset > 0.15))[: self.run_count]
        return dose[kept], level[kept]

    def simulate_states(self, dose, level, rng):
        """By the classical Runge-Kutta method, from up to 40% off the equilibrium."""
        state = np.array(self.system.find_equilibrium(dose, level))
        state *= rng.uniform(0.6, 1.4, state.shape)
        step = self.system.frame_interval / 5
        frames = []
        for _ in range(self.frame_count):
            frames.append(state)
            for _ in range(5 * self.stride):
                k1 = self.system.compute_rate(state, dose, level)
                k2 = self.system.compute_rate(state + step / 2 * k1, dose, level)
                k3 = self.system.compute_rate(state + step / 2 * k2, dose, level)
                k4 = self.system.compute_rate(state + step * k3, dose, level)
                state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return np.transpose(frames, (2, 0, 1))

    def write_recordings(self, directory, seed):
        rng = np.random.default_rng(seed)
        dose, level = self.sample_conditions(rng)
        signals = self.channels(self.simulate_states(dose, level, rng)).astype(np.float32)[
            ..., None, None
        ]
        shape = (*signals.shape[:3], self.side, self.side)
        noise = self.noise * signals.std(axis=(0, 1)) * rng.standard_normal(shape, np.float32)
        movies = signals + noise
        if self.is_eight_bit:
            movies = np.clip(20 + 200 * movies / signals.max(axis=(0, 1)), 0, 255).astype(np.uint8)
        np.save(directory / "movies.npy", movies)
        table = np.column_stack([dose, level])
        np.savetxt(
            directory / "conditions.csv", table, delimiter=",", header="dose,level", comments=""
        )
        return np.unique(level) if self.grid else np.linspace(*self.system.levels, 5)[1:-1]

    def run_search(self, onset, seed):
        levels = self.write_recordings(onset.directory, seed)
        onset.run_study(f"""
            name = "lab"
            [import.movies]
            files = ["movies.npy"]
            axes = "NTCYX"
            parameters = "conditions.csv"
            frame_interval = {self.system.frame_interval * self.stride}
            [features.effective]
            from = "movies"
            {self.features}
            [train.model]
            from = "effective"
            [bifurcations.onset]
            from = "model"
            vary = {{ dose = {list(self.system.doses)} }}
            at = {{ level = {levels.tolist()} }}
        """)
        return levels, get_findings(onset, "lab/onset")


def check_hopf_points(onset, experiment, tolerance, seed=1):
    levels, points = experiment.run_search(onset, seed)
    assert [point["kind"] for point in points] == ["hopf"] * len(levels)
    found, low, high = np.array(
        [[p[key] for p in points] for key in ("dose", "low", "high")], float
    )
    truth = experiment.system.compute_hopf_dose(levels)
    worst, widest = np.max(np.abs(found / truth - 1)), np.max((high - low) / truth)
    print(f"worst error {worst:.2%}, widest interval {widest:.1%}")
    np.testing.assert_allclose(found, truth, rtol=tolerance)
    assert np.all((low < truth) & (truth < high))


@pytest.mark.parametrize("seed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3))])
@pytest.mark.parametrize("system", [GLYCOLYSIS, CIMA], ids=["glycolysis", "cima"])
def test_hopf_points_are_found_across_an_off_centre_gap(onset, system, seed):
    check_hopf_points(onset, Experiment(system), 0.0015, seed)


def add_reporter_channel(states):
    """A third channel, which is a saturating function of the other two."""
    x, y = np.moveaxis(states, -1, 0)
    return np.stack([x, y, x * y / (1 + x * y)], axis=-1)


DIFFICULT_CASES = {
    "fast-plankton": Experiment(PLANKTON),
    "three-species": Experiment(GENE_RING),
    "noisy-8-bit": Experiment(CIMA, noise=0.1, is_eight_bit=True),
    "two-dozen-on-a-grid": Experiment(PLANKTON, run_count=24, grid=(10, 3)),
    "ten-runs-one-parameter": Experiment(CIMA, run_count=10, grid=(12, 1)),
    "short": Experiment(CIMA, frame_count=20),
    "coarse": Experiment(CIMA, frame_count=40, stride=4),
    "dependent-channel": Experiment(PLANKTON, channels=add_reporter_channel),
    "scattering": Experiment(CIMA, run_count=100, side=16, noise=0.05, features=""),
}
DIFFICULT_CASES["scattering-without-noise"] = replace(DIFFICULT_CASES["scattering"], noise=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFICULT_CASES)
def test_hopf_points_survive_the_faults_of_real_recordings(onset, name):
    check_hopf_points(onset, DIFFICULT_CASES[name], 0.007)
