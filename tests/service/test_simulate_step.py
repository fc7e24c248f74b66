"""Sweeps, starts, replays and refusals of the `simulate` step."""

import numpy as np
import pytest
from result_tables import get_column

SMALL = 'name = "s"\n[simulate.runs]\nsystem = "brusselator"\nduration = 1\nframes = 5\n'
GROWTH = """
name = "s"
[system.growth]
equations = { u = "a*u^2" }
parameters = { a = 1 }
[simulate.runs]
system = "growth"
start = { u = 0.4 }
duration = 5
frames = 6
"""


def get_columns(rows, *names):
    return np.array([get_column(rows, name) for name in names])


def test_samples_counts_the_runs_that_where_keeps(onset):
    onset.run_study(
        SMALL
        + """grid = 2
        samples = 300
        parameters = { A = { uniform = [1, 3] }, B = { log_uniform = [0.5, 18] }, Du = "A/2" }
        where = "abs(B - 1 - A^2) < 1"
        """
    )
    a, b, du = get_columns(onset.export_rows("s/runs"), "A", "B", "Du")
    assert len(set(a)) == 300 and 1 <= a.min() < 1.1 and 2.8 < a.max() <= 3
    assert np.abs(b - 1 - a**2).max() < 1
    np.testing.assert_allclose(du, a / 2)


def test_lists_and_grids_give_each_combination_once(onset):
    onset.run_study(
        SMALL + 'parameters = { A = [1, 2], B = { grid = [1, 3, 3] } }\nwhere = "A != B"'
    )
    assert get_columns(onset.export_rows("s/runs"), "A", "B").T.tolist() == [
        [1, 2],
        [1, 3],
        [2, 1],
        [2, 3],
    ]


def test_replayed_frames_and_means_equal_stored_ones(onset):
    text = SMALL + "grid = [9, 21]\nsamples = 3\n[features.means]\nfrom = 'runs'\nkind = 'mean'"
    onset.run_study(text)
    replayed, means = onset.export_array("s/runs"), onset.export_array("s/means")
    onset.run_study(text, "--set", "runs.keep=all")
    np.testing.assert_array_equal(replayed, onset.export_array("s/runs"))
    np.testing.assert_allclose(means, replayed.mean(axis=(3, 4), dtype=float), rtol=1e-6)
    assert replayed.shape == (3, 5, 2, 9, 21) and len(np.unique(replayed[:, 0, 0, 0, 0])) == 3


def test_restarts_continue_their_sources(onset):
    onset.run_study(
        SMALL
        + """grid = [40, 30]
        parameters = { A = [1, 2, 3] }
        [simulate.each]
        system = "brusselator"
        from = "runs"
        frames = 3
        [simulate.listed]
        system = "brusselator"
        from = "runs"
        frames = 3
        noise = 0.01
        runs = [{ source = 2, parameters = { B = 1 } }, { source = 0, parameters = { B = 2 } }]
        """
    )
    last = onset.export_array("s/runs")[:, -1]
    np.testing.assert_array_equal(onset.export_array("s/each")[:, 0], last)
    assert get_columns(onset.export_rows("s/each"), "A").tolist() == [[1, 2, 3]]
    assert (onset.export_array("s/listed")[:, 0] - last[[2, 0]]).std() == pytest.approx(
        0.01, rel=0.05
    )
    assert get_columns(onset.export_rows("s/listed"), "A", "B").tolist() == [[3, 1], [1, 2]]


def test_a_typed_system_starts_around_its_uniform_state(onset):
    onset.run_study(
        """name = "s"
        [system.typed]
        equations = { u = "a - u*v", v = "u - 2" }
        diffusion = { u = 1 }
        parameters = { a = 10 }
        [simulate.runs]
        system = "typed"
        noise = 0.01
        duration = 1
        """
    )
    assert onset.export_array("s/runs")[0, 0].mean(axis=(1, 2)) == pytest.approx([2, 5], abs=1e-3)


def test_one_diverging_run_is_marked_and_the_rest_finish(onset):
    stdout = onset.run_study(GROWTH + "parameters = { a = [-1, 1, 0.1] }").stdout
    assert "Run 1: diverged by t = 2.5" in stdout and "last good frame is 2, at t = 2" in stdout
    assert [bool(row["failure"]) for row in onset.export_rows("s/runs")] == [False, True, False]
    runs = onset.export_array("s/runs")[..., 0, 0, 0]
    exact = 1 / (2.5 - np.outer([-1, 1, 0.1], np.arange(6)))
    np.testing.assert_allclose(runs[:, :3], exact[:, :3], rtol=1e-3)
    np.testing.assert_allclose(runs[::2], exact[::2], rtol=1e-3)


def test_the_step_fails_if_every_run_diverges(onset):
    failed = onset.run_study(GROWTH, status=1)
    assert "diverged by t = 2.5" in failed.stdout + failed.stderr


def test_runs_that_never_settle_are_reported(onset):
    text = SMALL.replace("duration = 1\n", "duration = 100\n").replace("= 5", "= 101")
    stdout = onset.run_study(
        text + "grid = 4\nuntil_steady = true\nparameters = { B = [2, 6] }"
    ).stdout
    assert "1 of 2 runs never became steady by t = 100; the first is run 1" in stdout
    settled, oscillating = np.isfinite(onset.export_array("s/runs")[:, :, 0, 0, 0]).sum(axis=1)
    assert settled < 20 and oscillating == 101


def test_a_built_in_dt_is_replaced_when_the_grid_makes_it_unstable(onset):
    onset.run_study(
        'name = "s"\n[simulate.runs]\nsystem = "gray-scott"\nspacing = 0.5\nduration = 100'
    )
    assert np.abs(onset.export_array("s/runs")).max() < 1.1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('method = "euler"\ndt = 0.3', "stability bound of euler on this grid is 0.25"),
        ('method = "euler"\ndt = 0.2\nparameters = { Dv = [1, 4] }', "at Dv = 4"),
        ('where = "B > A2"', 'did you mean "A"?'),
        ('where = "B > 9"', "holds for none"),
        ('where = "B > 9"\nparameters = { B = { uniform = [0, 1] } }', "holds for only 0"),
        ("parameters = { C = 1 }", 'no parameter "C"; it has A, B, Du, Dv'),
        ("parameters = { A = { uniform = [2, 1] } }", "low <= high"),
        ("parameters = { Du = -1 }", "diffusion coefficient of u"),
        ('parameters = { Du = "1 + x" }', "only the parameters of a reaction can vary in space"),
        ('start = { w = "1" }', 'no variable "w"'),
        ("grid = 20000", "the limit is 800 MB"),
        ("grid = [0, 5]", "must be from 1 to"),
        ("samples = 1000000000", "must be from 1 to 200000"),
        ("spacing = 1e-9", "steps on this grid"),
    ],
)
def test_bad_keys_are_refused_at_submission(onset, keys, message):
    assert message in onset.run_study(SMALL + keys, status=2).stderr
