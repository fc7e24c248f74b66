"""Diagrams of typed equations, and linear stability, through the whole program."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from result_tables import get_column

AUTO = json.loads((Path(__file__).parents[1] / "data/auto_points.json").read_text())


def get_points(onset, ref, parameter):
    return [(row["kind"], float(row[parameter])) for row in onset.export_rows(ref)]


def make_builtin_study(system, keys, kind="bifurcations"):
    return f'name = "s"\n[{kind}.d]\nfrom = "{system}"\n{keys}'


def test_lorenz_has_its_three_points_and_orbits_that_solve_its_equations(onset, examples):
    stdout = onset("run", examples / "lorenz.toml").stdout
    assert "diverges at rho = 13.926" in stdout
    rows = onset.export_rows("lorenz/diagram")
    assert [(row["kind"], row["status"], row["remark"]) for row in rows] == [
        ("branch_point", "exact", ""),
        *[("hopf", "exact", "subcritical")] * 2,
    ]
    np.testing.assert_allclose(get_column(rows, "rho"), [1, 470 / 19, 470 / 19], rtol=1e-12)

    for row in onset.export_rows("lorenz/diagram", "--table", "branches"):
        rho, origin = float(row["rho"]), abs(float(row["x"])) < 1e-9
        if not row["point"]:
            assert (row["stable"] == "true") == (rho < (1 if origin else 470 / 19))
    orbits = onset.export_rows("lorenz/diagram", "--table", "orbits")
    orbit = [row for row in orbits if (row["branch"], row["orbit"]) == (orbits[0]["branch"], "2")]
    time, x, y = (get_column(orbit, name) for name in ("time", "x", "y"))
    np.testing.assert_allclose(np.gradient(x, time)[1:-1], 10 * (y - x)[1:-1], atol=0.3)
    assert np.ptp(x) > 3


def compute_multipliers(orbit, equations):
    """Of exported samples, by RK4 from each to the next, differentiated by a complex step."""
    formulas = [compile(text.replace("^", "**"), "rate", "eval") for text in equations.values()]
    namespace = {"exp": np.exp, "tanh": np.tanh, "cosh": np.cosh, "p": float(orbit[0]["p"])}

    def compute_rate(x):
        return np.array(
            [eval(f, namespace | dict(zip(equations, x, strict=True))) for f in formulas]
        )

    initial_states = np.array([get_column(orbit[:-1], name) for name in equations])
    x = initial_states[:, None] + 1e-20j * np.eye(len(equations))[:, :, None]
    h = np.diff(get_column(orbit, "time")) / 40
    for _ in range(40):
        k1 = compute_rate(x)
        k2 = compute_rate(x + h / 2 * k1)
        k3 = compute_rate(x + h / 2 * k2)
        x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + compute_rate(x + h * k3))
    return np.linalg.eigvals(np.linalg.multi_dot(np.moveaxis(x.imag * 1e20, 2, 0)[::-1]))


@pytest.mark.parametrize("name", AUTO)
def test_points_and_periods_match_auto_to_five_digits(onset, name):
    onset.run_study(AUTO[name]["study"])
    rows = onset.export_rows("peer/d")
    for point in AUTO[name]["points"]:
        candidates = [row for row in rows if row["kind"] == point["kind"]]
        row = min(candidates, key=lambda row, p=point["p"]: abs(float(row["p"]) - p))
        assert float(row["p"]) == pytest.approx(point["p"], rel=5e-7)
        if point["period"]:
            assert float(row["period"]) == pytest.approx(point["period"], rel=5e-6)
        rows.remove(row)

    # AUTO passes over some points of unstable orbits, so those are checked by integration.
    equations = tomllib.loads(AUTO[name]["study"])["system"]["s"]["equations"]
    samples = onset.export_rows("peer/d", "--table", "orbits")
    for row in rows:
        values = compute_multipliers([s for s in samples if s["p"] == row["p"]], equations)
        if row["kind"] == "torus":
            assert min(abs(abs(values[values.imag > 0.01]) - 1)) < 1e-4
        else:
            assert row["kind"] == "period_doubling" and min(abs(values + 1)) < 0.02


def test_gray_scott_has_its_turing_hopf_and_fold_points_and_no_others(onset):
    onset.run_study(
        make_builtin_study(
            "gray-scott", "vary = { k = [0, 0.075] }\nat = { F = [0.046, 0.05, 0.054] }"
        )
    )
    expected = [
        *[("hopf", 0.060267), ("turing", 0.060356), ("fold", 0.061238)],
        *[("turing", 0.061029), ("hopf", 0.061232), ("fold", 0.061803)],
        *[("turing", 0.061510), ("hopf", 0.061918), ("fold", 0.062190)],
    ]
    assert get_points(onset, "s/d", "k") == [(k, pytest.approx(v, abs=6e-7)) for k, v in expected]


def test_the_gray_scott_plane_has_its_curves_and_codimension_two_points(onset, examples):
    onset("run", examples / "gray-scott-plane.toml")
    found = {row["kind"]: row for row in onset.export_rows("gray-scott-plane/diagram")}
    for kind, k, f in [("bogdanov_takens", 1 / 16, 1 / 16), ("bautin", 9 / 256, 3 / 256)]:
        assert [float(found[kind][name]) for name in "kF"] == pytest.approx([k, f], abs=1e-8)
    curves = onset.export_rows("gray-scott-plane/diagram", "--table", "curves")
    assert {row["kind"] for row in curves} == {"fold", "hopf", "turing"}
    k, f = (get_column([row for row in curves if row["kind"] == "fold"], name) for name in "kF")
    np.testing.assert_allclose(k, np.sqrt(f / 4) - f, atol=1e-12)


def test_the_rossler_example_doubles_its_period_at_a_falling_spacing(onset, examples):
    onset("run", examples / "rossler.toml")
    values = [
        a for kind, a in get_points(onset, "rossler/cascade", "a") if kind == "period_doubling"
    ]
    assert len(values) == 4
    spacings = np.diff(values)
    assert spacings[-2] / spacings[-1] == pytest.approx(4.669, rel=0.02)  # Feigenbaum's constant


def test_a_range_without_bifurcations_says_so(onset):
    stdout = onset.run_study(make_builtin_study("brusselator", "vary = { B = [1, 4] }")).stdout
    assert "No bifurcation was found for B from 1 to 4" in stdout
    assert onset.export_rows("s/d") == []


def test_a_stall_is_reported_and_keeps_what_was_found(onset):
    stdout = onset.run_study("""name = "s"
        [system.root]
        equations = { x = "(x^2 - p)*(1 + sqrt(1 - p))" }
        parameters = { p = 0 }
        [bifurcations.d]
        from = "root"
        vary = { p = [-1, 2] }""").stdout
    assert "stalls at p = 1" in stdout
    assert get_points(onset, "s/d", "p") == [("fold", pytest.approx(0, abs=1e-12))]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "expected one or two"),
        ("vary = { C = [0, 1] }", "there is no such parameter; there are A, B"),
        ("vary = { B = [3, 1] }", "low < high"),
        ("vary = { B = [1, 3] }\nat = { B = 2 }", "already varied"),
        ("vary = { B = [1, 3] }\nstart = { w = 2 }", "no such variable"),
        ("vary = { B = [1, 3] }\ncompare = true", "is for models"),
        (f"vary = {{ B = [1, 3] }}\nat = {{ A = {[1] * 40}, Du = {[1] * 40} }}", "at least 1600"),
    ],
)
def test_bad_keys_are_refused_at_submission(onset, keys, message):
    assert message in onset.run_study(make_builtin_study("brusselator", keys), status=2).stderr


def test_stability_gives_the_band_and_the_fastest_mode(onset):
    onset.run_study(make_builtin_study("bvam", "at = { D1 = [0.516, 0.6] }", "stability"))
    turing, stable = onset.export_rows("s/d")
    assert (turing["verdict"], stable["verdict"]) == ("turing", "stable")
    assert float(turing["wavenumber"]) == pytest.approx(0.4454, abs=1e-4)

    jacobian, diffusion = np.array([[0.899, 1], [-0.899, -0.91]]), np.diag([0.516 * 2, 2])

    def compute_growth_rate(k):
        return np.linalg.eigvals(jacobian - float(k) ** 2 * diffusion).real.max()

    assert [
        compute_growth_rate(turing[edge]) for edge in ("band_low", "band_high")
    ] == pytest.approx([0, 0])
    for row in onset.export_rows("s/d", "--table", "dispersion"):
        if row["state"] == "0":
            assert float(row["growth"]) == pytest.approx(
                compute_growth_rate(row["wavenumber"]), abs=1e-7
            )


def test_stability_finds_every_uniform_state(onset):
    onset.run_study(make_builtin_study("gray-scott", "at = { F = 0.05, k = 0.0611 }", "stability"))
    rows = onset.export_rows("s/d")
    root = np.sqrt(1 - 4 * 0.1111**2 / 0.05)
    np.testing.assert_allclose(get_column(rows, "u"), [(1 - root) / 2, (1 + root) / 2, 1])
    assert [row["verdict"] for row in rows] == ["turing", "unstable", "stable"]
