"""The examples of docs/api.md run, and the reference is that of the protos."""

import csv
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.fixture
def run_example(serve, onset):
    """Runs the first block of code under a heading, and returns what it prints."""
    server = serve()
    env = onset.env | {
        "ADDRESS": server.address,
        "URL": server.announcement["http"],
        "TOKEN": server.create_token("reader"),
        "PYTHONPATH": str(ROOT / "client/python"),
        "no_proxy": "127.0.0.1",
    }

    def run_code_block(heading):
        page = (ROOT / "docs/api.md").read_text()
        language, code = re.search(
            rf"^## {heading}$.*?^```(\w+)\n(.*?)^```", page, re.M | re.S
        ).groups()
        program = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}[language]
        return subprocess.check_output([*program, code], cwd=onset.directory, env=env, text=True)

    return run_code_block


def test_the_curl_example_runs(run_example, onset):
    assert '"kind":"hopf"' in run_example("curl")
    with (onset.directory / "points.csv").open() as file:
        hopf = [float(row["b"]) for row in csv.DictReader(file) if row["kind"] == "hopf"]
    # The trace of Schnakenberg's Jacobian vanishes where b - a = (a + b)^3.
    assert len(hopf) == 2 and [b - 0.1 for b in hopf] == pytest.approx(
        [(b + 0.1) ** 3 for b in hopf]
    )
    assert "<svg" in (onset.directory / "diagram.svg").read_text()


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on the PATH")
def test_the_grpcurl_example_runs(run_example):
    low = re.search(r'"low": (\S+),', run_example("grpcurl"))[1]
    assert float(low) == pytest.approx(5)


def test_the_python_example_runs(run_example):
    stdout = run_example("Python")
    assert "means done" in stdout and "'dose': 0.2" in stdout


def test_the_reference_is_current():
    generated = subprocess.check_output(
        [sys.executable, ROOT / "docs/make_reference.py"], text=True
    )
    message = "run: python3 docs/make_reference.py > docs/reference.md"
    assert generated == (ROOT / "docs/reference.md").read_text(), message
