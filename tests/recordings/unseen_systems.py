"""Three more oscillators for the recordings benchmark. No default was tuned on them."""

import numpy as np
from generate import Oscillator, build_oscillator_cases


def compute_fitzhugh_nagumo_rate(state, dose):
    voltage, recovery = state - [[2.5], [1.5]] if state.ndim == 2 else state - [2.5, 1.5]
    return np.array(
        [voltage - voltage**3 / 3 - recovery + dose, 0.3 * (voltage + 0.7 - 0.8 * recovery)]
    )


def compute_lengyel_epstein_rate(state, dose):
    iodide, chlorite = state
    inhibition = iodide * chlorite / (1 + iodide**2)
    return np.array([dose - iodide - 4 * inhibition, 3.5 * (iodide - inhibition)])


def compute_predator_prey_rate(state, dose):
    """Rosenzweig and MacArthur's. The dose is the carrying capacity."""
    prey, predator = state
    intake = prey / (1 + prey)
    return np.array([prey * (1 - prey / dose) - intake * predator, predator * (intake - 0.5)])


UNSEEN_CASES = build_oscillator_cases(
    {
        "fitzhugh_nagumo": Oscillator(
            compute_fitzhugh_nagumo_rate, (1.5, 1.1), (0.1, 0.75), 0.8, 8, (0, 1)
        ),
        "lengyel_epstein": Oscillator(
            compute_lengyel_epstein_rate, (2, 5), (7.5, 13), 0.15, 8, (0, 1)
        ),
        "predator_prey": Oscillator(compute_predator_prey_rate, (1, 1.3), (2, 4.2), 1.2, 8, (0, 1)),
    }
)
