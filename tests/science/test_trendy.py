"""The page that compares Onset with the TRENDy paper, and the command that writes it."""

import json
import re
import subprocess
import sys

import trendy

DOCS = trendy.ROOT / "docs"


def test_the_page_is_what_its_measurements_give():
    measured = json.loads((DOCS / "trendy.json").read_text())
    assert (DOCS / "trendy.md").read_text() == trendy.format_page(measured)


def test_a_quick_subset_fills_its_cells_and_no_others(tmp_path):
    page = tmp_path / "trendy.md"
    cells = "SINDyCP/clean/all runs|brusselator/0.5/clean/default"
    command = [sys.executable, trendy.__file__, "--quick", "--only", cells, "--page", page]
    subprocess.run(command, check=True)
    text = page.read_text()
    onset = re.search(r"\| SINDyCP \| clean \| 0.0651 \| not run \| not run \| ([\d.]+)", text)
    assert abs(float(onset[1]) - 0.061029) < 1e-5
    hopf = re.search(r"\| 0.5 \| clean \| 8.91e-4 \| not run \| \S+ / (\S+);", text)
    assert float(hopf[1]) < 0.05
