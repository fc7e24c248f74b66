"""Gray-Scott's onset, against linear theory and against long direct simulations."""

import numpy as np
import pytest
from documentation import assert_at_most
from result_tables import contains_value, get_findings

pytestmark = pytest.mark.slow

# k, by F. The onset from seeded starts and the end of the patterned branch were simulated.
TURING = {0.046: 0.060356, 0.05: 0.061029, 0.054: 0.061510}
HOPF = {0.046: 0.060267, 0.05: 0.061232, 0.054: 0.061918}
ONSET = {0.05: 0.05990, 0.054: 0.06028}
BRANCH_END = {0.05: 0.0598, 0.054: 0.0602}
SEEDS = range(1, 6)

UNREFINED_STUDY = """
name = "gray-scott"
[simulate.runs]
system = "gray-scott"
samples = 1000
parameters = { F = { uniform = [0.045, 0.055] }, k = { uniform = [0, 0.075] } }
[features.scales]
from = "runs"
pattern_channels = ["v"]
[train.model]
from = "scales"
[bifurcations.onset]
from = "model"
vary = { k = [0, 0.075] }
at = { F = [0.046, 0.05, 0.054] }
"""


def get_scan_findings(onset, feed=None):
    rows = get_findings(onset, "gray-scott/onset")
    return [row for row in rows if feed in (None, float(row["F"]))]


def make_overrides(seed, occlusion):
    return "--set", f"seed={seed}", "--set", f'scales.occlusion="{occlusion}"'


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("occlusion", ["none", "patches"])
def test_uniform_runs_give_the_onset(onset, seed, occlusion):
    onset.run_study(UNREFINED_STUDY, *make_overrides(seed, occlusion))
    for feed, truth in ONSET.items():
        first = min(get_scan_findings(onset, feed), key=lambda row: float(row["k"]))
        print(f"onset, {occlusion}, seed {seed}, F = {feed}: {float(first['k']) - truth:+.1e}")
        assert_at_most(abs(float(first["k"]) - truth), "1.8e-4")
        assert contains_value(first, truth)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("occlusion", ["none", "patches"])
def test_refinement_gives_both_ends_of_the_hysteresis_loop(onset, examples, seed, occlusion):
    onset("run", examples / "gray-scott.toml", *make_overrides(seed, occlusion))

    def find_first_point(feed, direction):
        return min(
            float(row["k"]) for row in get_scan_findings(onset, feed) if direction in row["remark"]
        )

    errors = [abs(find_first_point(feed, "rises") - truth) for feed, truth in TURING.items()]
    end = find_first_point(0.05, "falls") - BRANCH_END[0.05]
    print(f"refined, {occlusion}, seed {seed}: {np.round(errors, 6)}, branch's end {end:+.1e}")
    for feed, truth in TURING.items():
        rising = [row for row in get_scan_findings(onset, feed) if "rises" in row["remark"]]
        first = min(rising, key=lambda row: float(row["k"]))
        assert first["status"] == "verified" and contains_value(first, truth)
    assert_at_most(errors[0], "1.3e-4")
    assert_at_most(max(errors[1:]), "0.4e-4")
    assert_at_most(abs(end), "2.2e-4")


@pytest.mark.parametrize("band", [(0.052, 0.072), (0.032, 0.072), (0.052, 0.092)])
def test_a_change_inside_a_hold_out_is_said_to_lie_in_a_gap(onset, band):
    holdout = f'model.holdout="k > {band[0]} and k < {band[1]}"'
    assert (
        "unsampled gap"
        in onset.run_study(UNREFINED_STUDY, "--set", "seed=1", "--set", holdout).stdout
    )
    for row in get_scan_findings(onset):
        assert any(contains_value(row, points[float(row["F"])]) for points in (TURING, HOPF))


def test_a_range_without_a_change_gives_none(onset):
    stdout = onset.run_study(
        UNREFINED_STUDY.replace("[0, 0.075]", "[0.01, 0.05]"), "--set", "seed=1"
    ).stdout
    assert "No bifurcation" in stdout
    assert not get_scan_findings(onset)


def test_a_noise_start_gives_no_fold_where_no_run_has_a_pattern(onset):
    keys = "Du = 0.1, Dv = 0.05 }\nspacing = 1\nnoise = 0.2\n"
    keys += "start = { u = 1, v = 0 }\nstart_minimum = 0"
    onset.run_study(
        UNREFINED_STUDY.replace("[0, 0.075] } }", "[0, 0.075] }, " + keys), "--set", "seed=1"
    )
    print([(row["kind"], row["F"], row["k"]) for row in get_scan_findings(onset)])
    # Single spots last up to just below 0.07, so the bracket of their end may reach past it.
    for row in get_scan_findings(onset):
        assert float(row["k" if row["kind"] == "fold" else "low"]) < 0.07
