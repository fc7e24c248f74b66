"""docs/tutorial.md, run as written on movies of Selkov's glycolytic oscillator."""

import csv
import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from conftest import ROOT
from documentation import read_code_blocks
from scipy.integrate import solve_ivp

A = 0.08
# Where the trace of the Jacobian is zero.
HOPF = [np.sqrt((1 - 2 * A + sign * np.sqrt(1 - 8 * A)) / 2) for sign in (-1, 1)]


def write_movies(directory):
    (directory / "plate").mkdir()
    rng = np.random.default_rng(1)
    times = np.arange(160) * 0.25
    rows = ["file,dose"]
    for well, dose in enumerate(np.linspace(0.2, 1.1, 96), 1):

        def compute_rate(_, state, dose=dose):
            x, y = state
            return [-x + (A + x * x) * y, dose - (A + x * x) * y]

        initial_state = np.array([dose, dose / (A + dose**2)]) * rng.uniform(0.6, 1.4, 2)
        trajectory = solve_ivp(
            compute_rate, (0, times[-1]), initial_state, t_eval=times, rtol=1e-8
        ).y.T
        movie = 8000 * trajectory[:, :, None, None] + 500 + rng.normal(0, 50, (160, 2, 12, 12))
        metadata = {"axes": "TCYX", "finterval": 0.25}
        path = directory / f"plate/well{well}.tif"
        tifffile.imwrite(path, movie.astype(np.uint16), imagej=True, metadata=metadata)
        rows.append(f"{path.name},{dose}")
    (directory / "conditions.csv").write_text("\n".join(rows))


def follow_tutorial(onset, highest_dose):
    """Returns what the commands print, and the findings."""
    study = read_code_blocks("tutorial.md", "toml")[0]
    onset.write_study(study.replace("0.56", str(highest_dose)), "plate.toml")
    script = "".join(read_code_blocks("tutorial.md", "sh"))
    stdout = subprocess.check_output(
        ["bash", "-ec", script], cwd=onset.directory, env=onset.env, text=True
    )
    with (onset.directory / "points.csv").open() as file:
        return stdout, [row for row in csv.DictReader(file) if row["status"] != "unsupported"]


def test_the_tutorials_own_recordings_give_its_answer(onset):
    script = read_code_blocks("tutorial.md", "console")[0].removeprefix("python3 ").strip()
    subprocess.run([sys.executable, ROOT / script], cwd=onset.directory, check=True)
    stdout, (point,) = follow_tutorial(onset, 0.56)
    assert re.search(r"^An oscillation of period \S+ starts as dose increases", stdout, re.M)
    assert (point["kind"], point["status"]) == ("hopf", "predicted")
    assert float(point["low"]) < HOPF[0] < float(point["high"])
    assert float(point["dose"]) == pytest.approx(HOPF[0], abs=0.01 * 0.36)


def test_the_tutorial_leads_to_both_hopf_points(onset):
    write_movies(onset.directory)
    _, found = follow_tutorial(onset, 1.1)
    assert [row["kind"] for row in found] == ["hopf", "hopf"]
    assert sorted(float(row["dose"]) for row in found) == pytest.approx(HOPF, rel=0.01)
    assert (onset.directory / "diagram.pdf").read_bytes().startswith(b"%PDF")
    assert "hopf" in (onset.directory / "report/report.html").read_text()
