"""Refinement against points that are known in closed form."""

import numpy as np
import pytest
from result_tables import contains_value, get_findings

# x' = p + x - x^3 has folds at p = ±2/√27. From x = -1 a run never meets the one at negative p.
BISTABLE = """
name = "s"
[system.switch]
equations = { x = "p + x - x^3" }
parameters = { p = 0 }
[simulate.runs]
system = "switch"
samples = 120
duration = 30
parameters = { p = { uniform = [-1, 1] } }
start = { x = "-1" }
start_scale = [0.8, 1.6]
[features.means]
from = "runs"
[train.model]
from = "means"
method = "polynomial"
[bifurcations.points]
from = "model"
vary = { p = [-1, 1] }
refine = true
"""
FOLD = 2 / np.sqrt(27)

OSCILLATOR = """
name = "s"
[simulate.runs]
system = "brusselator"
grid = 4
samples = 60
parameters = { A = 2, B = { uniform = [3, 7] } }
[features.means]
from = "runs"
kind = "mean"
[train.model]
from = "means"
method = "polynomial"
[bifurcations.points]
from = "model"
vary = { B = [3, 7] }
refine = true
"""

SCHNAKENBERG = """
name = "s"
[simulate.runs]
system = "schnakenberg"
samples = 200
parameters = { b = { uniform = [1, 2.5] } }
[features.scales]
from = "runs"
[train.model]
from = "scales"
[bifurcations.points]
from = "model"
vary = { b = [1, 2.5] }
refine = true
"""


def assert_both_folds_verified(onset):
    lower, upper = get_findings(onset, "s/points")
    for row, truth in ((lower, -FOLD), (upper, FOLD)):
        assert (row["kind"], row["status"], row["in_gap"]) == ("fold", "verified", "false")
        assert contains_value(row, truth) and float(row["high"]) - float(row["low"]) < 0.02


def test_restarts_expose_both_ends_of_a_hysteresis_loop(onset):
    stdout = onset.run_study(BISTABLE).stdout
    assert_both_folds_verified(onset)
    assert "hysteresis" in stdout


def test_a_change_in_a_held_out_gap_is_verified_by_new_runs(onset):
    holdout = ("--set", 'model.holdout="abs(p - 0.3) < 0.3"')
    assert (
        "unsampled gap"
        in onset.run_study(BISTABLE, *holdout, "--set", "points.refine=false").stdout
    )
    assert not get_findings(onset, "s/points")
    onset.run_study(BISTABLE, *holdout)
    assert_both_folds_verified(onset)


def test_a_hopf_point_is_verified_once_and_shows_no_hysteresis(onset):
    stdout = onset.run_study(OSCILLATOR).stdout
    (row,) = get_findings(onset, "s/points")
    assert (row["kind"], row["status"]) == ("hopf", "verified")
    assert contains_value(row, 5) and float(row["high"]) - float(row["low"]) < 0.1
    assert "hysteresis" not in stdout


def test_a_range_without_a_change_gives_no_point_and_no_runs(onset):
    monostable = BISTABLE.replace("p + x - x^3", "p - x - x^3")
    assert "No bifurcation" in onset.run_study(monostable).stdout
    assert not get_findings(onset, "s/points")
    assert {row["runs"] for row in onset.export_rows("s/points", "--table", "refinement")} == {"0"}


def test_the_budget_is_kept_and_its_end_is_reported(onset):
    stdout = onset.run_study(BISTABLE.replace("refine = true", "refine = { runs = 100 }")).stdout
    stages = onset.export_rows("s/points", "--table", "refinement")
    assert 0 < sum(int(row["runs"]) for row in stages) <= 100
    assert "cut short" in stdout


def test_imported_data_get_a_list_of_what_to_measure_next(onset):
    onset.run_study(BISTABLE, "--set", "points.refine=false")
    onset("export", "s/runs", "-o", "movies.npy")
    onset("export", "s/runs", "-o", "conditions.csv")
    import_step = """name = "s"
        [import.runs]
        files = ["movies.npy"]
        axes = "NTCYX"
        parameters = "conditions.csv"
        frame_interval = 0.3
        """
    assert (
        "measure_next"
        in onset.run_study(import_step + BISTABLE[BISTABLE.index("[features") :]).stdout
    )
    values = [float(row["p"]) for row in onset.export_rows("s/points", "--table", "measure_next")]
    assert FOLD - 0.15 < min(values) < FOLD < max(values) < FOLD + 0.15
    assert {row["status"] for row in get_findings(onset, "s/points")} == {"predicted"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("refine = true", "refine = 11", "refine.rounds"),
        ("refine = true", "refine = { runs = 3 }", "refine.runs"),
        ('from = "model"', 'from = "switch"', "is for models"),
    ],
)
def test_bad_keys_are_refused_at_submission(onset, old, new, message):
    assert message in onset.run_study(BISTABLE.replace(old, new), status=2).stderr


def find_schnakenberg_turing_point(a=0.1, ratio=20):
    """Where ratio * f_u + g_v = 2 sqrt(ratio * det J) at the uniform state."""
    b = np.linspace(1, 2.5, 150001)
    margin = ratio * (b - a) / (a + b) - (a + b) ** 2 - 2 * np.sqrt(ratio) * (a + b)
    return b[np.argmin(abs(margin))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_the_defaults_find_schnakenbergs_turing_point(onset, seed):
    onset.run_study(SCHNAKENBERG, "--set", f"seed={seed}")
    truth = find_schnakenberg_turing_point()
    (row,) = (row for row in get_findings(onset, "s/points") if "met as b falls" in row["remark"])
    assert row["status"] == "verified"
    assert float(row["b"]) == pytest.approx(truth, rel=0.02)
