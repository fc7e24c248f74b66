"""Repeats the experiments of the TRENDy paper, and writes docs/trendy.md.

Each cell of the page is one study. Measured cells are kept in trendy.json beside the page, so that
`--only` can measure some again and leave the rest.
"""

import argparse
import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from conftest import ROOT, Onset  # noqa: E402

OCCLUSIONS = {"clean": "none", "boundaries": "boundaries", "patches": "patches"}
MEASUREMENTS = {
    "scales": 'pattern_channels = ["v"]',
    "gradient": 'kind = "gradient"',
    "top 2": 'select = "top"\ncount = 2',
    "top 5": 'select = "top"\ncount = 5',
    "top 10": 'select = "top"\ncount = 10',
    "Fourier": 'kind = "fourier"',
    "SINDyCP": None,
}
PAPER = 'preset = "paper"'
GAP = 'holdout = "abs(k - 0.062) < 0.01"'
# For each column: the preset, and the hold-out.
GRAY_SCOTT_ARMS = {"preset": (PAPER, GAP), "default": ("", GAP), "all runs": ("", "")}
BRUSSELATOR_ARMS = {"preset": PAPER, "default": ""}

# What the paper prints: two estimates of k in its text, and its Table A.2.
PAPER_ONSETS = {("top 10", "clean"): "0.0624", ("SINDyCP", "clean"): "0.0651"}
PAPER_ERRORS = {
    0.15: ("4.34e-4", "7.94e-4", "1.05e-3"),
    0.5: ("8.91e-4", "1.11e-3", "7.85e-3"),
    1.0: ("1.01e-3", "4.25e-3", "1.05e-2"),
}

GRAY_SCOTT = """
[simulate.runs]
system = "gray-scott"
samples = {samples}
parameters = {{ F = {{ uniform = [0.045, 0.055] }}, k = {{ uniform = [0, 0.075] }} }}
"""
MOVIES = """
[import.runs]
files = ["movies.npy"]
axes = "NTCYX"
parameters = "conditions.csv"
frame_interval = 45
spacing = 1.5
boundary = "periodic"
"""
SCAN_K = """
[bifurcations.points]
from = "model"
vary = { k = [0, 0.075] }
at = { F = 0.05 }
"""
BRUSSELATOR = """
[simulate.runs]
system = "brusselator"
samples = {samples}
grid = {grid}
parameters = {{ A = {{ uniform = [1.25, 3.75] }}, B = {{ uniform = [0.5, 18] }} }}
where = "abs(B - 1 - A^2) < 3"
[features.measured]
from = "runs"
kind = "mean"
occlusion = "{occlusion}"
{preset}
[train.model]
from = "measured"
holdout = "abs(B - 1 - A^2) < {holdout}"
{preset}
[bifurcations.points]
from = "model"
vary = {{ B = [1, 16] }}
at = {{ A = [1.5, 2, 2.5, 3, 3.5] }}
cycles = false
"""

PAGE = """# The TRENDy paper's experiments

`python tests/science/trendy.py` runs each cell below as a study with seed 1 and rewrites this page,
in under an hour on two cores. `--only PATTERN` runs some cells, and `--list` names them.
"Preset" is `preset = "paper"` in the features and train steps. It trains a single model, which no
ensemble confirms, so its points are all `unsupported`; they are shown all the same.
The cells were measured with version 0.2.1.

## Gray-Scott: the onset of patterns

Each cell gives the first change as k rises at F = 0.05, from 1,000 runs (SINDyCP: 60). Seeded
starts form patterns from k = 0.0599, the Turing point is at 0.06103, and the paper's target,
0.0618, is the fold of the uniform states. The paper holds out |k - 0.062| < 0.01. That removes
every patterned run and centres the gap on the answer, so a guess at the middle of the gap scores
well. The right outcome from features is then "in a gap". `scales` is Onset's default measurement.
[Refinement](refinement.md) goes on from the last column to the Turing point.

| Measurement | Noise | Paper | Preset, held out | Default, held out | Default, all runs |
| --- | --- | --- | --- | --- | --- |
{gray_scott}

## Brusselator: the Hopf curve

Runs with |B - 1 - A²| below the hold-out are not trained on. Each cell gives the median and the
worst error in B over five values of A from 1.5 to 3.5, from 900 runs, and then the median error of
the forecasts of held-out runs, in standard deviations. The paper plots its Hopf curves and
tabulates only a forecast error, in units of its own, so its column is not comparable with ours.

| Hold-out | Noise | Paper's forecast error | Preset | Default |
| --- | --- | --- | --- | --- |
{brusselator}
"""


def run_study(onset, steps):
    """The study's output and its points, or None and the reason why it failed."""
    completed = onset.run_study('name = "trendy"\nseed = 1\n' + steps, *onset.options, status=None)
    assert completed.returncode in (0, 1), completed.stderr
    if completed.returncode == 1:
        return None, "failed: " + completed.stderr.strip().split(": ")[-1]
    return completed.stdout, onset.export_rows("trendy/points")


def make_mask(occlusion, side, rng):
    rows, columns = np.mgrid[:side, :side]
    visible = np.ones((side, side), bool)
    if occlusion == "patches":
        for size in rng.integers(side // 8, 5 * side // 16 + 1, rng.integers(3, 7)):
            top, left = rng.integers(0, side - size + 1, 2)
            visible[top : top + size, left : left + size] = False
        return visible
    corner_count = rng.integers(4, 7)
    for angle in 2 * np.pi * (rng.random() + np.arange(corner_count) / corner_count):
        distance = (rows - side / 2) * np.cos(angle) + (columns - side / 2) * np.sin(angle)
        visible &= distance < side / 2 * np.cos(np.pi / corner_count)
    return visible


def write_occluded_movies(onset, simulation, occlusion, fill):
    """SINDyCP reads fields and not features, so its pixels are hidden before an import."""
    onset.run_study('name = "fields"\nseed = 1\n' + simulation, *onset.options)
    onset("export", "fields/runs", "-o", "conditions.csv")
    movies = onset.export_array("fields/runs")
    rng = np.random.default_rng(1)
    for movie in movies:
        movie[..., ~make_mask(occlusion, movies.shape[-1], rng)] = fill
    np.save(onset.directory / "movies.npy", movies)
    return MOVIES


def format_first_change(stdout, points):
    if stdout is None:
        return points
    supported = [point for point in points if point["status"] != "unsupported"]
    if supported:
        first = min(supported, key=lambda point: float(point["k"]))
        return f"{float(first['k']):.5f} ({first['kind']})"
    verdict = "in a gap" if "unsampled gap" in stdout else "none found"
    estimates = ", ".join(f"{float(point['k']):.4f}" for point in points[:3])
    return verdict + (f" (unsupported: {estimates})" if points else "")


def measure_gray_scott(measurement, occlusion, preset, holdout, onset, quick):
    if measurement is None:
        steps = GRAY_SCOTT.format(samples=60)
        if occlusion != "none":
            steps = write_occluded_movies(onset, steps, occlusion, 0 if preset else np.nan)
        steps += '[train.model]\nfrom = "runs"\nmethod = "sindy"\n'
    else:
        steps = GRAY_SCOTT.format(samples=200 if quick else 1000)
        steps += f'[features.measured]\nfrom = "runs"\nocclusion = "{occlusion}"\n'
        steps += f'{measurement}\n{preset}\n[train.model]\nfrom = "measured"\n'
    return format_first_change(*run_study(onset, f"{steps}{preset}\n{holdout}\n{SCAN_K}"))


def measure_brusselator(holdout, occlusion, preset, onset, quick):
    size = {"samples": 150, "grid": 8} if quick else {"samples": 900, "grid": 64}
    steps = BRUSSELATOR.format(holdout=holdout, occlusion=occlusion, preset=preset, **size)
    stdout, points = run_study(onset, steps)
    if stdout is None:
        return points
    # Of several points on one scan, a supported one counts, and then the lowest.
    errors = {}
    for point in sorted(points, key=lambda p: (p["status"] == "unsupported", float(p["B"]))):
        if point["kind"] == "hopf":
            errors.setdefault(point["A"], abs(float(point["B"]) - 1 - float(point["A"]) ** 2))
    found = list(errors.values())
    text = f"{np.median(found):.2g} / {max(found):.2g}" if found else "no Hopf point"
    if 0 < len(found) < 5:
        text += f", {5 - len(found)} missed"
    forecast = onset.export_rows("trendy/model", "--table", "errors")[0]["median"]
    return f"{text}; {float(forecast):.2g}"


def build_tables():
    """For each table, its rows: their first cells, and the studies of the others by name."""
    rows = {"gray_scott": [], "brusselator": []}
    for name, measurement in MEASUREMENTS.items():
        for noise, occlusion in OCCLUSIONS.items():
            paper = PAPER_ONSETS.get((name, noise), "" if name == "scales" else "plotted only")
            studies = {
                f"gray-scott/{name}/{noise}/{arm}": partial(
                    measure_gray_scott, measurement, occlusion, *keys
                )
                for arm, keys in GRAY_SCOTT_ARMS.items()
            }
            rows["gray_scott"].append(([name, noise, paper], studies))
    for holdout, figures in PAPER_ERRORS.items():
        for (noise, occlusion), paper in zip(OCCLUSIONS.items(), figures, strict=True):
            studies = {
                f"brusselator/{holdout}/{noise}/{arm}": partial(
                    measure_brusselator, holdout, occlusion, keys
                )
                for arm, keys in BRUSSELATOR_ARMS.items()
            }
            rows["brusselator"].append(([str(holdout), noise, paper], studies))
    return rows


def format_page(measured):
    def format_row(cells, studies):
        return "| " + " | ".join(cells + [measured.get(name, "not run") for name in studies]) + " |"

    return PAGE.format(
        **{k: "\n".join(format_row(*row) for row in rows) for k, rows in build_tables().items()}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cells to run")
    parser.add_argument("--list", action="store_true", help="name those cells, and run none")
    parser.add_argument("--quick", action="store_true", help="use small data sets; needs --page")
    parser.add_argument("--page", type=Path, help="default: docs/trendy.md")
    parser.add_argument("--store", type=Path, help="a store to keep and reuse results in")
    parser.add_argument("--workers", help="the most cores to use")
    arguments = parser.parse_args()
    if arguments.quick and not arguments.page:
        parser.error("--quick needs --page, since the page in docs/ is for the full data sets")
    page = arguments.page or ROOT / "docs/trendy.md"
    record = page.with_suffix(".json")
    measured = json.loads(record.read_text()) if record.exists() else {}
    studies = {k: v for rows in build_tables().values() for _, row in rows for k, v in row.items()}
    chosen = [name for name in studies if re.search(arguments.only, name)]
    if arguments.list:
        return print("\n".join(chosen))
    with tempfile.TemporaryDirectory() as directory:
        onset = Onset(Path(directory))
        onset.options = ("--workers", arguments.workers) if arguments.workers else ()
        if arguments.store:
            onset.env["ONSET_STORE"] = str(arguments.store.resolve())
        for name in chosen:
            measured[name] = studies[name](onset, arguments.quick)
            print(f"{name}: {measured[name]}", flush=True)
            record.write_text(json.dumps(measured, indent=1, sort_keys=True) + "\n")
    page.write_text(format_page(measured))


if __name__ == "__main__":
    main()
