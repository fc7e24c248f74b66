"""The include check accepts this tree and finds each kind of violation."""

import subprocess
import sys

import pytest
from conftest import ROOT


def run_check(root):
    command = [sys.executable, ROOT / ".ci/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_tree_has_no_violation():
    assert run_check(ROOT).stdout == "include check: 0 violations\n"


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("storage/a.cc", "workers/numerics/linalg/matrix.h"),
        ("workers/numerics/simulation/a.h", "workers/numerics/continuation/curve.h"),
        ("workers/numerics/learning/a.cc", "onset/v1/result.pb.h"),
        ("client/import/a.cc", "server/coordinator.h"),
    ],
)
def test_a_forbidden_include_fails(tmp_path, source, header):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    check = run_check(tmp_path)
    assert check.returncode == 1 and f"{source}: may not include {header}" in check.stdout
