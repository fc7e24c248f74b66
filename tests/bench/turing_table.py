"""Rewrites the table in docs/inference.md that sets the paper's results beside this program's."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from conftest import ROOT, Onset
from turing_patterns import SETS, TRUTH, compute_max_error, load_pattern, make_infer_steps

# In percent. Q's set E is the error of r1, the only value that the paper's text gives.
PUBLISHED = {
    "P": {"A": 6.3, "B": 1.4, "C": 88, "D": 3.5, "E": 42},
    "Q": {"C": 99, "D": 18.7, "E": 71},
    "R": {"D": 12.7},
}


def measure_error_of_mean(onset, name, unknown, run_count, keys=None):
    """The worst error of the unknowns' means over the runs, as the paper reports it."""
    case = (load_pattern(name), TRUTH[name], unknown)
    if keys is None:
        steps = [
            make_infer_steps(onset.directory, f"f{i}", *case, "check = false")
            for i in range(run_count)
        ]
    else:
        steps = [
            make_infer_steps(
                onset.directory, "f0", *case, f"check = false\nrestarts = {run_count}\n{keys}"
            )
        ]
    onset.run_study('name = "s"\n' + "".join(steps))
    if keys is None:
        rows = [onset.export_rows(f"s/f{i}", "--table", "solutions")[0] for i in range(run_count)]
    else:
        rows = onset.export_rows("s/f0", "--table", "restarts")
    means = {key: np.mean([float(row[key]) for row in rows]) for key in unknown}
    percent = 100 * compute_max_error(means, TRUTH[name])
    return f"{percent:.0f}%" if percent >= 10 else f"{percent:.2g}%"


def generate_rows(onset, options):
    yield '| Pattern | Set | Paper | `preset = "paper"` | `method = "pinn"` | Default |'
    yield "| --- | --- | --- | --- | --- | --- |"
    for name in TRUTH:
        for letter, unknown in SETS.items():
            published = PUBLISHED[name].get(letter)
            preset = 'preset = "paper"' + ("\nstart = { beta = 1 }" if "beta" in unknown else "")
            cells = [name, letter, f"{published}%" if published else "", "", "", ""]
            if published or not options.published_only:
                cells[3] = measure_error_of_mean(onset, name, unknown, options.network_runs, preset)
                cells[4] = measure_error_of_mean(
                    onset, name, unknown, options.network_runs, 'method = "pinn"'
                )
            cells[5] = measure_error_of_mean(onset, name, unknown, 8)
            yield "| " + " | ".join(cells) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network-runs", type=int, default=8, help="runs of each network")
    parser.add_argument(
        "--published-only", action="store_true", help="train networks only where the paper did"
    )
    options = parser.parse_args()
    lines = [f"From `{' '.join(['python tests/bench/turing_table.py', *sys.argv[1:]])}`:", ""]
    with tempfile.TemporaryDirectory() as directory:
        for row in generate_rows(Onset(Path(directory)), options):
            print(row, flush=True)
            lines.append(row)
    page = ROOT / "docs/inference.md"
    old_table = r"From `python tests/bench/turing_table.py.*\n\n(\|.*\n)+"
    page.write_text(re.sub(old_table, "\n".join(lines) + "\n", page.read_text()))


if __name__ == "__main__":
    main()
