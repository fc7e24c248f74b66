"""The `simulate` step against closed forms and NumPy."""

import numpy as np
import pytest
from documentation import assert_at_most
from generate import compute_laplacian
from scipy.integrate import solve_ivp


def make_study(keys, system=""):
    return f'name = "s"\n{system}\n[simulate.runs]\n{keys}'


def measure_peak_wavenumber(field, spacing=1):
    power = np.abs(np.fft.fft2(field - field.mean())) ** 2
    k = 2 * np.pi * np.hypot(*np.meshgrid(*[np.fft.fftfreq(len(field), spacing)] * 2))
    return (k * power**2).sum() / (power**2).sum()


def test_default_steps_follow_the_brusselator_through_its_spikes(onset):
    onset.run_study(
        make_study("""
        system = "brusselator"
        parameters = { A = 3.5, B = [11.0, 13.25, 16.0] }
        grid = [6, 5]
        duration = 5
        frames = 251
        """)
    )
    for b, run in zip([11, 13.25, 16], onset.export_array("s/runs"), strict=True):

        def compute_rate(_, state, b=b):
            u, v = field = state.reshape(2, 6, 5)
            reaction = [3.5 + u * u * v - (b + 1) * u, b * u - u * u * v]
            return (reaction + compute_laplacian(field)).ravel()

        times = np.linspace(0, 5, 251)
        exact = solve_ivp(
            compute_rate, (0, 5), run[0].ravel(), "DOP853", times, rtol=1e-10, atol=1e-10
        ).y
        assert_at_most(np.abs(run.reshape(251, -1) - exact.T).max() / exact.max(), "7e-5")


def test_default_steps_put_the_hopf_point_where_theory_does(onset):
    # The growth rate of a small oscillation is (B - 1 - A^2) / 2.
    onset.run_study(
        make_study("""
        system = "brusselator"
        parameters = { A = 3.5, B = [13.2, 13.3] }
        start = { u = "A + 0.002", v = "B/A" }
        grid = 1
        frames = 41
        """)
    )
    rates = []
    for run in onset.export_array("s/runs")[:, :, :, 0, 0].astype(float):
        step = np.linalg.lstsq(np.c_[run[:-1], np.ones(40)], run[1:])[0][:2]
        rates.append(np.log(np.linalg.det(step)) / 2 / 0.5)
    assert_at_most(abs(np.interp(0, rates, [13.2, 13.3]) - 13.25), "0.00006")


def test_gray_scott_is_eulers_method_from_seeded_squares(onset):
    onset.run_study(make_study('system = "gray-scott"\nduration = 90\nframes = 3'))
    run = onset.export_array("s/runs")[0]
    u, v = run[0].astype(float)
    assert 36 <= (v > 0.15).sum() <= 600 and v.min() == 0
    assert u[v < 0.15].std() == pytest.approx(0.01, rel=0.1)
    for _ in range(90):
        du = 0.25 / 1.5**2 * compute_laplacian(u) - u * v * v + 0.05 * (1 - u)
        u, v = u + du, v + 0.125 / 1.5**2 * compute_laplacian(v) + u * v * v - 0.113 * v
    np.testing.assert_allclose(run[-1], [u, v], atol=2e-6)


@pytest.mark.parametrize(
    ("parameters", "fastest", "spots"),
    [
        ("", 0.4454, False),
        ("D1 = 0.3, alpha = 0.7, beta = -0.75", 0.6186, False),
        ("r1 = 0.02, r2 = 0.2", 0.4454, True),
    ],
)
def test_bvam_settles_into_the_published_patterns(onset, parameters, fastest, spots):
    keys = f"parameters = {{ {parameters} }}\nuntil_steady = true\nduration = 2e5\nkeep = 'all'"
    onset.run_study(make_study(f'system = "bvam"\n{keys}'))
    u, v = onset.export_array("s/runs")[0, -1]
    assert measure_peak_wavenumber(u) == pytest.approx(fastest, rel=0.15)
    assert (abs(np.mean((u - u.mean()) ** 3)) / u.std() ** 3 > 0.5) == spots
    if not parameters:
        # The published norms are 5.7 and 3.8.
        assert [np.linalg.norm(u), np.linalg.norm(v)] == pytest.approx([5.67, 3.76], abs=0.005)


@pytest.mark.parametrize("name", ["gierer-meinhardt", "lengyel-epstein", "schnakenberg"])
def test_built_in_turing_systems_make_patterns(onset, name):
    onset.run_study(make_study(f'system = "{name}"\ngrid = 32\nframes = 5'))
    first, *_, last = onset.export_array("s/runs")[0, :, 0]
    assert last.std() > 4 * first.std()


@pytest.mark.parametrize("name", ["brusselator", "fitzhugh-nagumo", "oregonator"])
def test_built_in_oscillators_oscillate(onset, name):
    onset.run_study(make_study(f'system = "{name}"\ngrid = 4'))
    assert np.ptp(onset.export_array("s/runs")[0, 500:, 0].mean(axis=(1, 2))) > 0.3


def test_a_parameter_can_vary_in_space(onset):
    system = '[system.decay]\nequations = { u = "-k*u" }\nparameters = { k = 1, slope = 0 }'
    keys = """
        system = "decay"
        parameters = { slope = [0.1, 0.2], k = "slope*x + 0.01*y" }
        start = { u = "1 + k" }
        grid = [3, 20]
        spacing = 0.5
        duration = 2
        """
    onset.run_study(make_study(keys, system))
    y, x = 0.5 * np.mgrid[:3, :20]
    k = np.array([0.1, 0.2])[:, None, None] * x + 0.01 * y
    np.testing.assert_allclose(
        onset.export_array("s/runs")[:, -1, 0], (1 + k) * np.exp(-2 * k), rtol=1e-5
    )
    assert "k" not in onset.export_rows("s/runs")[0]


def test_ising_spins_order_below_the_critical_temperature_only(onset):
    keys = 'system = "ising"\nparameters = { T = [4.0, 8.0] }\nstart = { spin = 1 }\nduration = 400'
    onset.run_study(make_study(keys))
    spins = onset.export_array("s/runs")
    assert set(np.unique(spins)) == {-1, 1}
    onsager = (1 - np.sinh(1) ** -4) ** 0.125
    assert spins[:, 20:].mean(axis=(1, 2, 3, 4)) == pytest.approx([onsager, 0], abs=0.015)
