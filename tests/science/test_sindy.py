"""SINDyCP against the equations that made the fields."""

import re

import numpy as np
import pytest
from generate import compute_laplacian
from result_tables import get_findings

GRAY_SCOTT = """
name = "s"
[simulate.runs]
system = "gray-scott"
samples = 150
parameters = { F = { uniform = [0.045, 0.055] }, k = { uniform = [0, 0.075] } }
[train.model]
from = "runs"
method = "sindy"
"""


def get_terms(onset):
    """Each variable's coefficients by term, with its diffusion coefficient under "D"."""
    equations = {}
    for row in onset.export_rows("s/model"):
        terms = re.findall(r"(-?[\d.]+(?:e[-+]\d+)?)\*?(\S*)", row["rate"].replace("- ", "-"))
        equations[row["variable"]] = {term: float(value) for value, term in terms}
        equations[row["variable"]]["D"] = float(row["diffusion"])
    return equations


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3, 4, 5))]
)
def test_gray_scott_is_recovered_term_for_term(onset, seed):
    onset.run_study(GRAY_SCOTT, "--set", f"seed={seed}")
    found = get_terms(onset)
    print(found)
    assert found["u"] == pytest.approx({"F": 1, "F*u": -1, "u*v^2": -1, "D": 0.25}, rel=1e-3)
    assert found["v"] == pytest.approx({"F*v": -1, "k*v": -1, "u*v^2": 1, "D": 0.125}, rel=1e-3)


def test_learned_equations_feed_the_bifurcation_search(onset):
    stdout = onset.run_study(
        """name = "s"
        [simulate.runs]
        system = "brusselator"
        samples = 30
        grid = 24
        duration = 2
        frames = 101
        parameters = { A = { uniform = [1.5, 3] }, B = { uniform = [2, 11] } }
        [train.model]
        from = "runs"
        method = "sindy"
        holdout = "abs(B - 1 - A^2) < 1"
        [bifurcations.hopf]
        from = "model"
        vary = { B = [2, 11] }
        at = { A = 2 }
        """
    ).stdout
    assert "*u^2*v" in stdout and "held-out" in stdout and "do not rely" not in stdout
    assert get_terms(onset)["v"] == pytest.approx({"B*u": 1, "u^2*v": -1, "D": 1}, rel=0.01)
    (hopf,) = get_findings(onset, "s/hopf")
    assert (hopf["kind"], hopf["status"]) == ("hopf", "predicted")
    assert float(hopf["B"]) == pytest.approx(5, abs=0.01)
    assert 4.8 < float(hopf["low"]) < 5 < float(hopf["high"]) < 5.2


@pytest.mark.parametrize("band", [(0.052, 0.072), (0.032, 0.072), (0.052, 0.092)])
def test_points_across_a_hold_out_are_unsupported_or_contain_the_truth(onset, band):
    search = '[bifurcations.k]\nfrom = "model"\nvary = { k = [0, 0.075] }\nat = { F = 0.05 }'
    holdout = f'holdout = "k > {band[0]} and k < {band[1]}"\n'
    onset.run_study(GRAY_SCOTT + holdout + search + "\ncycles = false")
    truths = {"turing": 0.061029, "hopf": 0.061232, "fold": 0.061803}
    rows = onset.export_rows("s/k")
    print([(row["kind"], row["k"], row["low"], row["status"], row["remark"]) for row in rows])
    assert rows
    for row in (row for row in rows if row["status"] != "unsupported"):
        assert row["in_gap"] == "true"
        assert float(row["low"]) < truths[row["kind"]] < float(row["high"])


def import_and_train(onset, movie):
    np.save(onset.directory / "movie.npy", movie)
    return onset.run_study(
        """name = "s"
        [import.movie]
        files = ["movie.npy"]
        axes = "TYX"
        spacing = 0.5
        frame_interval = 0.1
        [train.model]
        from = "movie"
        method = "sindy"
        """
    ).stdout


def test_a_recording_with_hidden_pixels_gives_its_equation(onset):
    u = np.random.default_rng(1).uniform(0, 0.4, (40, 50))
    movie = []
    for step in range(4000):
        if step % 100 == 0:
            movie.append(u)
        u = u + 0.001 * (0.1 * compute_laplacian(u) / 0.25 + 1.5 * u - 2 * u * u)
    movie = np.array(movie)
    movie[:, 10:14, 20:30] = np.nan
    import_and_train(onset, movie)
    ((name, found),) = get_terms(onset).items()
    assert found == pytest.approx({name: 1.5, f"{name}^2": -2, "D": 0.1}, rel=0.01)


def test_pure_noise_is_reported_as_not_fitted(onset):
    assert "do not rely" in import_and_train(onset, np.random.default_rng(2).random((30, 20, 20)))


def simulate_brusselator(b, rng):
    """(run, frame, species, y, x) at A = 2, every 0.02 in time. The Hopf point is B = 5."""
    b = b[:, None, None]
    state = np.stack([np.full_like(b, 2), b / 2]) * rng.uniform(0.7, 1.3, (2, len(b), 16, 16))

    def compute_rate(x):
        conversion = x[0] ** 2 * x[1] - b * x[0]
        return 0.5 * compute_laplacian(x) + np.stack([2 - x[0] + conversion, -conversion])

    frames = []
    for _ in range(101):
        frames.append(state)
        for _ in range(2):
            state = state + 0.01 * compute_rate(state + 0.005 * compute_rate(state))
    return np.array(frames).transpose(2, 0, 1, 3, 4)


def search_noisy_movies(onset, seed, noise, *, sampled=(3, 7), searched=(3, 7), shuffle=False):
    """The findings and the verdict of a search of the equations that 12 movies give."""
    rng = np.random.default_rng(seed)
    b = np.linspace(*sampled, 12) + rng.uniform(-0.05, 0.05, 12)
    movies = simulate_brusselator(b, rng)
    np.save(onset.directory / "movies.npy", movies + noise * rng.normal(size=movies.shape))
    conditions = rng.permutation(b) if shuffle else b
    np.savetxt(onset.directory / "conditions.csv", conditions, header="B", comments="")
    onset.run_study(
        f"""name = "s"
        [import.runs]
        files = ["movies.npy"]
        axes = "NTCYX"
        parameters = "conditions.csv"
        spacing = 1
        frame_interval = 0.02
        [train.model]
        from = "runs"
        method = "sindy"
        [bifurcations.points]
        from = "model"
        vary = {{ B = {list(searched)} }}
        cycles = false
        """
    )
    (scan,) = onset.export_rows("s/points", "--table", "scans")
    return get_findings(onset, "s/points"), scan["verdict"]


@pytest.mark.parametrize(
    ("sampled", "searched", "expected"),
    [
        ((3, 4.5), (3, 4.5), "no_change"),
        ((3, 4), (1, 4), "inconclusive"),
        ((3, 3.5), (3, 7), "inconclusive"),
    ],
)
def test_fitted_equations_claim_nothing_far_from_the_runs(onset, sampled, searched, expected):
    assert search_noisy_movies(onset, 1, 0, sampled=sampled, searched=searched) == ([], expected)


@pytest.mark.slow
def test_intervals_of_fitted_equations_contain_the_truth_and_no_point_is_false(onset):
    hopf_count = covered_count = false_count = 0
    for seed in range(100, 120):
        for noise in (0.003, 0.01, 0.03):
            findings, verdict = search_noisy_movies(onset, seed, noise)
            assert verdict != "no_change"
            hopf_points = [row for row in findings if row["kind"] == "hopf"][:1]
            assert hopf_points or noise > 0.003
            hopf_count += len(hopf_points)
            covered_count += sum(float(row["low"]) < 5 < float(row["high"]) for row in hopf_points)
            false_count += len(findings) > len(hopf_points)
        assert search_noisy_movies(onset, seed, 0, shuffle=True) == ([], "inconclusive")
    print(f"60 studies: {hopf_count} found, {covered_count} covered, {false_count} false")
    assert covered_count == hopf_count >= 40
    assert false_count <= 0.02 * 60
