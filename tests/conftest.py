"""Fixtures shared by the tests that drive the real program."""

import contextlib
import csv
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from server_fixture import Server, load_stubs

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("ONSET_PROGRAM", ROOT / "build/release/onset"))
SHARED = ROOT.parent / "shared/data"


class Onset:
    """The CLI, working in `directory` on a store of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.program = PROGRAM
        # Further arguments of subprocess.Popen, such as `user`.
        self.process_options = {}
        self.store = directory / "store"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("ONSET_")}
        self.env |= {"ONSET_STORE": str(self.store), "XDG_CONFIG_HOME": str(directory / "config")}
        self.env["XDG_STATE_HOME"] = str(directory / "state")
        self.env["PATH"] = f"{PROGRAM.parent}:{self.env['PATH']}"

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": self.env} | options
        command = [self.program, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.directory, text=True, **self.process_options, **options
        )

    def __call__(self, *arguments, status=0, timeout=1800):
        """Runs a command that must exit with `status` (any, if None)."""
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert status in (None, process.returncode), stdout + stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def run_json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def write_study(self, text, name="study.toml"):
        path = self.directory / name
        path.write_text(text)
        return path

    def run_study(self, text, *arguments, status=0):
        return self("run", self.write_study(text), *arguments, status=status)

    def export_array(self, ref):
        self("export", ref, "-o", "export.npy")
        return np.load(self.directory / "export.npy")

    def export_rows(self, ref, *arguments):
        self("export", ref, "-o", "export.csv", *arguments)
        with (self.directory / "export.csv").open(newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def onset(tmp_path):
    return Onset(tmp_path)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return SHARED


@pytest.fixture
def examples():
    return ROOT / "examples"


@pytest.fixture
def mount_small_disk(onset):
    """A function that mounts a tmpfs on the store, and returns a path there for a filler file."""
    with contextlib.ExitStack() as stack:

        def mount_tmpfs(megabytes):
            onset.store.mkdir()
            command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", onset.store]
            if subprocess.run(command, capture_output=True).returncode != 0:
                pytest.skip("mounting a small file system needs root")
            stack.callback(subprocess.run, ["umount", "--lazy", onset.store], check=True)
            return onset.store / "filler"

        yield mount_tmpfs


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    return load_stubs(tmp_path_factory.mktemp("stubs"))


@pytest.fixture
def serve(onset, api):
    """Starts `onset serve` on the test's store, with the given options."""
    servers = []

    def start_server(*options, workers=1):
        servers.append(Server(onset, api, "--workers", workers, *options))
        return servers[-1]

    yield start_server
    for server in servers:
        server.close()
