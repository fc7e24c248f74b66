"""Parameters from patterns, against the values that made them."""

import re

import numpy as np
import pytest
from documentation import assert_at_least, assert_at_most
from turing_patterns import (
    SETS,
    TRUTH,
    P,
    add_noise,
    compute_max_error,
    format_inline_table,
    load_pattern,
    make_infer_steps,
)

R = TRUTH["R"]
NO_CHECK = "check = false"


class Fit:
    def __init__(self, onset, name, output):
        self.onset, self.ref, self.output = onset, f"s/{name}", output
        rows = onset.export_rows(self.ref)
        self.values = {row["parameter"]: float(row["value"] or "nan") for row in rows}
        self.errors = {row["parameter"]: float(row["standard_error"]) for row in rows}
        self.identifiable = {row["parameter"] for row in rows if row["identifiable"] == "true"}

    def export_table(self, name):
        return self.onset.export_rows(self.ref, "--table", name)

    def export_array(self, name):
        self.onset("export", self.ref, "-o", "fit.npz")
        return np.load(self.onset.directory / "fit.npz")[name]

    def compute_coverage(self, truth):
        return [
            abs(self.values[name] - truth[name]) <= 2 * self.errors[name]
            for name in self.identifiable
        ]


def fit_patterns(onset, cases, prelude="", **keys):
    """A fit for each (values, truth, unknown), from one study."""
    steps = [
        make_infer_steps(onset.directory, f"f{i}", *case, **keys) for i, case in enumerate(cases)
    ]
    output = onset.run_study(f'name = "s"\n{prelude}\n' + "".join(steps)).stdout
    return [Fit(onset, f"f{i}", output) for i in range(len(cases))]


def fit_pattern(onset, values, truth, unknown, **keys):
    return fit_patterns(onset, [(values, truth, unknown)], **keys)[0]


def simulate_last_frames(onset, system, keys, prelude=""):
    """The last frames, (run, channel, row, column)."""
    onset.run_study(
        f'name = "made"\n{prelude}\n[simulate.runs]\nsystem = "{system}"\nframes = 2\n{keys}'
    )
    return onset.export_array("made/runs")[:, -1].astype(float)


def test_the_plain_study_finds_and_reproduces_the_pattern(onset):
    np.save(onset.directory / "pattern.npy", load_pattern("P"))
    finished = onset.run_study("""name = "s"
        [import.pattern]
        files = ["pattern.npy"]
        axes = "CYX"
        spacing = 1.0
        [infer.fit]
        from = "pattern"
        system = "bvam"
        unknown = ["D1", "alpha", "beta"]
        known = { D2 = 2.0, r1 = 3.5, r2 = 0.0 }""")
    found = Fit(onset, "fit", finished.stdout)
    assert compute_max_error(found.values, P) < 1e-5
    assert found.identifiable == set(SETS["D"])
    (check,) = found.export_table("check")
    assert (check["start"], check["simulated_type"], check["matches"]) == (
        "noise",
        "stripes",
        "true",
    )
    np.testing.assert_allclose(found.export_array("fitted")[0], load_pattern("P"), atol=1e-7)


@pytest.mark.parametrize("name", ["P", "Q", "R", "P_maze"])
def test_clean_patterns_give_every_set_exactly(onset, name):
    truth = TRUTH[name[0]]
    cases = [(load_pattern(name), truth, unknown) for unknown in SETS.values()]
    for found in fit_patterns(onset, cases, keys=NO_CHECK):
        assert compute_max_error(found.values, truth) < (1e-9 if name in TRUTH else 1e-5)
        assert found.identifiable == set(found.values)


def test_the_defaults_of_unknowns_do_not_affect_the_fit(onset):
    noisy = add_noise(load_pattern("P_maze"), 0.05)
    baseline = fit_pattern(onset, noisy, P, SETS["D"], keys=NO_CHECK)
    prelude = '[system.other]\nbuiltin = "bvam"\nparameters = { D1 = 7, alpha = -3, beta = 40 }'
    other = fit_pattern(onset, noisy, P, SETS["D"], keys=NO_CHECK, system="other", prelude=prelude)
    assert other.values == baseline.values


def test_a_parameter_left_out_takes_its_default_and_says_so(onset):
    found = fit_pattern(onset, load_pattern("P"), {"D2": 2, "r2": 0}, SETS["D"], keys=NO_CHECK)
    assert "defaults: r1 = 3.5" in found.output
    assert compute_max_error(found.values, P) < 1e-5


@pytest.mark.parametrize(
    ("name", "noise", "missing", "unknown", "target"),
    [
        ("R", 0.05, 0, "D", "0.11%"),
        ("P_maze", 0.05, 0, "D", "0.08%"),
        ("R", 0.05, 0.3, "C", "0.74%"),
        ("P", 0.1, 0, "D", "1.3%"),
        ("Q", 0.1, 0, "D", "3.6%"),
    ],
)
def test_noisy_patterns_give_accurate_values_and_calibrated_errors(
    onset, name, noise, missing, unknown, target
):
    truth = TRUTH[name[0]]
    cases = [
        (add_noise(load_pattern(name), noise, missing, seed), truth, SETS[unknown])
        for seed in range(7)
    ]
    fits = fit_patterns(onset, cases, keys=NO_CHECK)
    error = np.median([compute_max_error(found.values, truth) for found in fits])
    coverage = np.mean([found.compute_coverage(truth) for found in fits])
    print(f"{name}, noise {noise}, missing {missing}: median {error:.2%}, covered {coverage:.0%}")
    assert all(found.identifiable == set(SETS[unknown]) for found in fits)
    assert_at_most(error, target)
    assert coverage >= 0.85
    assert ("fastest-growing" in fits[0].output) == (name in "PQ")


@pytest.mark.parametrize("name", ["P_fine", "R_fine"])
def test_finely_resolved_data_get_the_compact_stencil(onset, name):
    truth = TRUTH[name[0]]
    chosen = fit_pattern(onset, load_pattern(name), truth, SETS["C"], keys=NO_CHECK)
    forced = fit_pattern(onset, load_pattern(name), truth, SETS["C"], keys='stencil = "five-point"')
    assert compute_max_error(chosen.values, truth) < 0.01 < compute_max_error(forced.values, truth)


def test_masked_pixels_are_never_read(onset):
    values = add_noise(load_pattern("R"), 0.02)
    visible = np.hypot(*(np.indices((50, 50)) - 18)) > 11
    np.save(onset.directory / "mask.npy", visible.astype(np.uint8))
    values[:, ~visible] = 1e3
    found = fit_pattern(onset, values, R, SETS["D"], import_keys='mask = "mask.npy"')
    assert compute_max_error(found.values, R) < 0.005
    assert np.isnan(found.export_array("fitted")[0, :, 18, 18]).all()


def test_channels_of_unequal_noise_are_weighted_by_it(onset):
    values = np.stack(
        [add_noise(load_pattern("R")[0], 0.2), add_noise(load_pattern("R")[1], 0.02, seed=1)]
    )
    unequal, equal = fit_patterns(
        onset, [(v, R, SETS["D"]) for v in (values, add_noise(load_pattern("R"), 0.2))]
    )
    assert unequal.errors["beta"] < 0.5 * equal.errors["beta"]
    assert np.mean(unequal.compute_coverage(R)) > 0.6


@pytest.mark.parametrize("shown", [0, 1])
def test_one_channel_gives_the_parameters_and_the_other_channel(onset, shown):
    values = add_noise(load_pattern("R")[shown], 0.02)
    found = fit_pattern(onset, values, R, SETS["D"], keys=f'observed = "{"uv"[shown]}"')
    assert compute_max_error(found.values, R) < 0.005
    other = load_pattern("R")[1 - shown]
    assert (found.export_array("fitted")[0, 1 - shown] - other)[
        3:-3, 3:-3
    ].std() < 0.02 * other.std()


@pytest.mark.parametrize(("name", "noise"), [("P", 0), ("R", 0), ("R", 0.02)])
def test_set_e_from_u_alone_names_its_symmetry(onset, name, noise):
    found = fit_pattern(
        onset, add_noise(load_pattern(name)[0], noise), TRUTH[name], SETS["E"], keys=NO_CHECK
    )
    assert found.identifiable == {"beta"}
    assert found.values["beta"] == pytest.approx(-0.91, rel=0.002)
    assert "D1 * c, alpha * c, r1 * c^-2 " in found.output


@pytest.mark.parametrize(("name", "noise"), [("P", 0.01), ("P", 0.05), ("Q", 0.1)])
def test_six_parameters_from_noisy_stripes_are_not_identifiable(onset, name, noise):
    found = fit_pattern(onset, add_noise(load_pattern(name), noise), TRUTH[name], list(P))
    assert not found.identifiable
    assert "Not identifiable" in found.output


def test_large_noisy_stripes_do_not_identify_six_parameters_either(onset):
    found = fit_pattern(onset, add_noise(np.tile(load_pattern("P"), (1, 2, 2)), 0.05), P, list(P))
    assert "Not identifiable" in found.output


def test_a_discrete_symmetry_gives_distinct_solutions(onset):
    prelude = """[system.squared]
        builtin = "bvam"
        diffusion = { u = "s^2*D2" }
        parameters = { s = 1 }"""
    found = fit_pattern(
        onset,
        load_pattern("R"),
        R,
        ["s", "alpha"],
        system="squared",
        prelude=prelude,
        keys="start = { s = -1 }",
    )
    roots = sorted(float(row["s"]) for row in found.export_table("solutions"))
    assert roots == pytest.approx([-(0.516**0.5), 0.516**0.5])
    assert found.identifiable == {"alpha"}


@pytest.mark.parametrize("method", ["gauss-newton", "pinn"])
def test_pure_noise_is_not_fitted(onset, method):
    noise = np.random.default_rng(0).normal(size=(2, 50, 50))
    found = fit_pattern(onset, noise, P, SETS["D"], keys=f'method = "{method}"')
    assert "Not fitted" in found.output
    assert not found.identifiable


def test_wrong_equations_are_not_fitted(onset):
    found = fit_pattern(onset, load_pattern("R"), R | {"r2": 0.0, "r1": 0.5}, SETS["D"])
    assert "Not fitted" in found.output
    assert not found.identifiable


def test_a_steady_state_that_the_system_leaves_fails_the_check(onset):
    # Slowing v changes no steady state, but makes this one oscillate and blow up.
    prelude = """[system.slow]
        builtin = "bvam"
        equations = { v = "0.2*(beta*v + alpha*r1*u*v^2 + u*(r2*v - alpha))" }
        diffusion = { v = "0.2*D2" }"""
    found = fit_pattern(onset, load_pattern("P"), P, SETS["D"], system="slow", prelude=prelude)
    assert compute_max_error(found.values, P) < 1e-5
    assert "do not reproduce" in found.output


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_accuracy_does_not_depend_on_units(onset, scale):
    values = add_noise(load_pattern("R"), 0.05)
    plain = fit_pattern(onset, values, R, list(R), keys=NO_CHECK)
    truth = R | {"r1": R["r1"] / scale**2, "r2": R["r2"] / scale, "D2": R["D2"] * scale**2}
    scaled = fit_pattern(onset, scale * values, truth, list(R), import_keys=f"spacing = {scale}")
    for name in R:
        assert scaled.values[name] / truth[name] == pytest.approx(
            plain.values[name] / R[name], rel=1e-3
        )
    assert scaled.export_table("check")[0]["matches"] == "true"


def test_patterns_share_unknowns_and_keep_their_own_conditions(onset):
    (onset.directory / "runs.csv").write_text("r1,r2\n3.5,0\n0.02,0.2\n")
    values = add_noise(np.stack([load_pattern("P"), load_pattern("R")]), 0.05)
    found = fit_pattern(onset, values, {}, SETS["C"], import_keys='parameters = "runs.csv"')
    assert compute_max_error(found.values, P) < 0.03
    assert [row["simulated_type"] for row in found.export_table("check")] == ["stripes", "spots"]


def test_a_large_pattern_is_fitted_in_tiles_and_gives_smaller_errors(onset):
    small, large = fit_patterns(
        onset,
        [(add_noise(np.tile(load_pattern("R"), (1, n, n)), 0.05), R, SETS["D"]) for n in (1, 3)],
    )
    assert large.errors["D1"] == pytest.approx(small.errors["D1"] / 3, rel=0.1)
    assert compute_max_error(large.values, R) < 0.002


@pytest.mark.parametrize(
    ("system", "truth", "unknown", "spacing", "duration"),
    [
        (
            "gray-scott",
            {"F": 0.035, "k": 0.064, "Du": 0.25, "Dv": 0.125},
            ["F", "k", "Du"],
            1.5,
            40000,
        ),
        ("schnakenberg", {"a": 0.12, "b": 0.85, "Du": 1, "Dv": 25}, ["a", "b", "Dv"], 1, 1500),
    ],
)
def test_other_systems_need_no_special_case(onset, system, truth, unknown, spacing, duration):
    (spots,) = simulate_last_frames(
        onset, system, f"parameters = {format_inline_table(truth)}\nduration = {duration}"
    )
    found = fit_pattern(
        onset,
        add_noise(spots, 0.05),
        truth,
        unknown,
        system=system,
        import_keys=f"spacing = {spacing}",
    )
    print(system, f"{compute_max_error(found.values, truth):.2%}")
    figure = {"gray-scott": "0.27%", "schnakenberg": "0.06%"}[system]
    assert_at_most(compute_max_error(found.values, truth), figure)
    (check,) = found.export_table("check")
    assert (check["type"], check["matches"]) == ("spots", "true")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('unknown = ["alfa"]', 'no parameter "alfa"'),
        ("unknown = []", "unknown: names 0 parameters; expected 1 to"),
        ('unknown = ["D1"]\nknown = { D1 = 1 }', "D1 is also unknown"),
        ('unknown = ["D1"]\nstart = { D2 = 1 }', "D2 is not among the unknowns"),
        ('unknown = ["D1"]\nobserved = ["u"]', "for each of the channels"),
        ('unknown = ["D1"]\nobserved = ["u", "u"]', "u is named twice"),
        ('unknown = ["D1"]\nruns = [1]', "1 is not from 0 to 0"),
        ('unknown = ["D1"]\nepochs = 5', 'are for "pinn"'),
        ('unknown = ["D1"]\nmethod = "pinn"\nhidden = [512, 512]', "limit is 250000"),
        ('unknown = ["D1"]\n[sample.fine]\nfrom = "fit"', 'only a fit with method = "pinn"'),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(onset, keys, message):
    np.save(onset.directory / "p.npy", load_pattern("P"))
    study = f"""name = "s"
        [import.p]
        files = ["p.npy"]
        axes = "CYX"
        [infer.fit]
        from = "p"
        system = "bvam"
        {keys}"""
    assert message in onset.run_study(study, status=2).stderr


def test_the_pinn_finds_the_parameters_and_the_field_between_pixels(onset):
    keys = 'method = "pinn"\nrestarts = 1\nepochs = 600\n[sample.fine]\nfrom = "f0"\nzoom = 2'
    found = fit_pattern(onset, load_pattern("R_fine"), R, SETS["D"], keys=keys)
    assert compute_max_error(found.values, R) < 0.01
    assert all(found.compute_coverage(R))
    # A Fourier series gives the periodic pattern between its pixels.
    waves = np.exp(2j * np.pi * np.outer(np.arange(100) / 2 - 0.25, np.fft.fftfreq(50))) / 50
    between = (waves @ np.fft.fft2(load_pattern("R_fine")) @ waves.T).real
    assert (onset.export_array("s/fine")[0, 0] - between).std() < 0.005 * between.std()


def test_the_papers_preset_trains_each_restart_apart(onset):
    keys = 'preset = "paper"\nrestarts = 2\nepochs = 30\nstart = { beta = 1 }'
    found = fit_pattern(onset, load_pattern("P"), P, SETS["B"], keys=keys)
    first, second = found.export_table("restarts")
    assert float(first["loss"]) < float(second["loss"]) < 0.03
    # Thirty epochs are too few, and the fit must not be reported as converged.
    assert "Not fitted" in found.output


def test_a_learning_rate_far_too_high_never_gives_a_confident_number(onset):
    steps = make_infer_steps(
        onset.directory,
        "f",
        load_pattern("P"),
        P,
        SETS["B"],
        'preset = "paper"\nepochs = 5\nlearning_rate = 1000',
    )
    finished = onset.run_study(f'name = "s"\n{steps}', status=None)
    assert re.search("Not fitted|lower learning_rate", finished.stdout + finished.stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "unknown", "figure"), [("P", "D", "0.56%"), ("R", "D", "0.31%"), ("P", "C", "0.75%")]
)
def test_the_pinn_is_within_a_percent_on_finely_resolved_data(onset, name, unknown, figure):
    found = fit_pattern(
        onset, load_pattern(f"{name}_fine"), TRUTH[name], SETS[unknown], keys='method = "pinn"'
    )
    print(f"pinn, {name}_fine, set {unknown}: {compute_max_error(found.values, TRUTH[name]):.2%}")
    assert_at_most(compute_max_error(found.values, TRUTH[name]), figure)


def sample_parameters(rng, spots):
    """Parameters with a Turing instability of moderate growth."""
    squares = np.linspace(0, 2, 400)
    while True:
        alpha = rng.uniform(0.6, 0.95)
        truth = {"D1": rng.uniform(0.25, 0.55), "D2": rng.uniform(1.5, 3), "alpha": alpha}
        truth["beta"] = -alpha - rng.uniform(0.01, 0.05)
        truth["r1"] = rng.uniform(0.02, 0.1) if spots else rng.uniform(1, 5)
        truth["r2"] = rng.uniform(0.15, 0.3) if spots else 0
        a = alpha - truth["D1"] * truth["D2"] * squares
        d = truth["beta"] - truth["D2"] * squares
        if 0.015 < ((a + d) / 2 + np.sqrt((a - d) ** 2 / 4 - alpha + 0j)).real.max() < 0.15:
            return truth


@pytest.mark.slow
def test_the_targets_hold_on_random_parameters_with_both_boundaries(onset):
    rng = np.random.default_rng(7)
    truths = [sample_parameters(rng, spots=i % 4 >= 2) for i in range(24)]
    fields = [
        simulate_last_frames(
            onset,
            "bvam",
            f'parameters = {format_inline_table(truth)}\nduration = 30000\nboundary = "{edges}"',
        )[0]
        for truth, edges in zip(truths, 12 * ["periodic", "zero-flux"], strict=True)
    ]
    all_indices = range(24)
    spots, stripes = (
        [i for i in all_indices if truths[i]["r2"]],
        [i for i in all_indices if not truths[i]["r2"]],
    )
    protocols = [(all_indices, 0, 0, name, "0.00013%", "0.65%") for name in SETS]
    protocols += [
        (all_indices, 0.05, 0, "D", "0.19%", "6.3%"),
        (spots, 0.05, 0.3, "C", "0.72%", "1.5%"),
        (stripes, 0.1, 0, "D", "0.74%", "8.4%"),
    ]
    covered, checks = [], []
    for chosen, noise, missing, name, median, worst in protocols:
        cases = [(add_noise(fields[i], noise, missing, i), truths[i], SETS[name]) for i in chosen]
        fits = list(zip(fit_patterns(onset, cases, keys=NO_CHECK), chosen, strict=True))
        errors = [
            compute_max_error(found.values, truths[i]) if found.identifiable else np.inf
            for found, i in fits
        ]
        print(f"set {name}, noise {noise}, missing {missing}:", end=" ")
        print(f"median {np.median(errors):.5%}, worst {max(errors):.3%}")
        checks += [(np.median(errors), median), (max(errors), worst)]
        covered += [
            inside for found, i in fits for inside in found.compute_coverage(truths[i]) if noise
        ]
    print(f"covered {np.mean(covered):.0%} of {len(covered)}")
    for error, figure in checks:
        assert_at_most(error, figure)
    assert_at_least(np.mean(covered), "92%")
