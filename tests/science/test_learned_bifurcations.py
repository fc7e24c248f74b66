"""Points of learned models: their accuracy, their status and the coverage of their intervals."""

import numpy as np
import pytest
from result_tables import contains_value, get_findings

# Kinetics alone, on one pixel, so that a study takes seconds.
STUDY = """name = "s"
[system.truth]
equations = {{ {equations} }}
parameters = {{ {defaults} }}
[simulate.runs]
system = "truth"
{simulate}
[features.means]
from = "runs"
kind = "mean"
[train.model]
from = "means"
holdout = "{holdout}"
[bifurcations.d]
from = "model"
{search}
"""


def run_brusselator(onset, holdout, search):
    study = STUDY.format(
        equations='u = "A + u^2*v - (B + 1)*u", v = "B*u - u^2*v"',
        defaults="A = 2, B = 5",
        simulate="""samples = 300
            parameters = { A = { uniform = [1.25, 2.75] }, B = { uniform = [0.5, 12] } }
            where = "abs(B - 1 - A^2) < 3"
            duration = 20
            frames = 501""",
        holdout=holdout,
        search=search,
    )
    return onset.run_study(study).stdout


def run_switch(onset, holdout, search="vary = { p = [-1, 1] }", start="[-1.5, 1.5]"):
    """Folds at p = +-0.3849, between which two states are stable."""
    study = STUDY.format(
        equations='x = "p + x - x^3", y = "x - 2*y"',
        defaults="p = 0",
        simulate=f"""samples = 300
            parameters = {{ p = {{ uniform = [-1, 1] }} }}
            start = {{ x = 1, y = 0.5 }}
            start_scale = {start}
            duration = 30
            frames = 301""",
        holdout=holdout,
        search=search,
    )
    return onset.run_study(study).stdout


@pytest.mark.parametrize("holdout", ["abs(B - 1 - A^2 - 0.75) < 1", "B - 1 - A^2 > -1"])
def test_a_hopf_point_is_predicted_across_a_gap(onset, holdout):
    run_brusselator(
        onset, holdout, "vary = { B = [1, 12] }\nat = { A = [1.5, 2, 2.5] }\ncompare = true"
    )
    rows = get_findings(onset, "s/d")
    assert [(row["kind"], row["in_gap"]) for row in rows] == [("hopf", "true")] * 3
    for row in rows:
        truth = 1 + float(row["A"]) ** 2
        assert float(row["B"]) == pytest.approx(truth, abs=0.05)
        assert contains_value(row, truth) and float(row["high"]) - float(row["low"]) < 0.7
    scores = onset.export_rows("s/d", "--table", "comparison")
    assert [float(row["exact"]) for row in scores] == pytest.approx([3.25, 5, 7.25])


def test_a_learned_hopf_curve_is_continuous_and_its_cycles_have_the_right_period(onset):
    search = """vary = { B = [1, 12], A = [1.5, 2.5] }
        [bifurcations.line]
        from = "model"
        vary = { B = [4, 5.5] }
        at = { A = 2 }
        compare = true"""
    run_brusselator(onset, "abs(B - 1 - A^2) < 0.5", search)
    curve = onset.export_rows("s/d", "--table", "curves")
    assert {(row["kind"], row["branch"]) for row in curve} == {("hopf", "0")}
    a, b, lyapunov = np.array([[row["A"], row["B"], row["lyapunov"]] for row in curve], float).T
    assert (a.min(), a.max()) == (1.5, 2.5)
    np.testing.assert_allclose(b, 1 + a**2, atol=0.05)
    assert np.all(lyapunov < 0)

    learned, exact = (
        np.array(
            [[row["B"], row["period"]] for row in onset.export_rows("s/line", "--table", name)],
            float,
        )
        for name in ("cycles", "exact_cycles")
    )
    assert learned[-1, 0] == 5.5
    np.testing.assert_allclose(learned[:, 1], np.interp(learned[:, 0], *exact.T), rtol=0.03)


def test_folds_that_the_runs_reach_are_predicted_with_nothing_else(onset):
    run_switch(onset, "p > 0.95")
    rows = get_findings(onset, "s/d")
    assert [row["kind"] for row in rows] == ["fold", "fold"]
    for row, truth in zip(rows, [-0.3849, 0.3849], strict=True):
        assert float(row["p"]) == pytest.approx(truth, abs=0.01)
        assert contains_value(row, truth)


def test_a_jump_inside_a_gap_is_not_located(onset):
    stdout = run_switch(onset, "p > -0.7 and p < -0.2", start="[0.8, 1.5]")
    assert "lies in an unsampled gap" in stdout
    assert get_findings(onset, "s/d") == []


def test_a_range_without_bifurcations_reports_none(onset):
    stdout = run_switch(onset, "p > 0.95", "vary = { p = [0.5, 0.9] }")
    assert "No bifurcation" in stdout
    assert get_findings(onset, "s/d") == []


def test_a_start_that_changes_basin_is_a_transition(onset):
    """From x = -0.25 the runs go down or up as p passes 0.2344, well short of the fold."""
    run_switch(onset, "p > 0.95", start="[-0.25, -0.25]")
    (row,) = [row for row in get_findings(onset, "s/d") if row["kind"] == "transition"]
    assert float(row["p"]) == pytest.approx(0.2344, abs=0.01)
    assert contains_value(row, 0.2344)
