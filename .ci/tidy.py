"""Runs clang-tidy on every compilation unit, but for those that passed with the same inputs before.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY, after a build, whose record of includes it reads.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


def run_command(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


@functools.cache
def compute_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def read_includes(build: Path) -> dict[Path, list[Path]]:
    """For each compiled source, the files that the compiler read, itself first."""
    records = run_command("ninja", "-C", build, "-t", "deps").split("\n\n")
    lists = [
        [Path(os.path.normpath(build / line.strip())) for line in record.splitlines()[1:]]
        for record in records
    ]
    return {files[0]: files for files in lists if files}


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    settings = run_command(*TIDY, "--version").encode() + compute_digest(ROOT / ".clang-tidy")
    includes = read_includes(build)
    commands = {
        Path(entry["file"]): entry["command"].replace(str(ROOT), "")
        for entry in json.loads((build / "compile_commands.json").read_text())
    }

    def check_unit(source: Path) -> bool:
        # A source that this build does not compile, such as a fuzzer, is checked every time.
        inputs = b"".join(map(compute_digest, includes.get(source, [])))
        key = settings + commands.get(source, "").encode() + inputs
        marker = cache / hashlib.sha256(key).hexdigest()
        if inputs and marker.exists():
            return True
        check = subprocess.run([*TIDY, "-p", build, source], capture_output=True, text=True)
        if check.returncode == 0:
            marker.touch()
        else:
            print(check.stdout + check.stderr, flush=True)
        return check.returncode == 0

    tracked = [ROOT / name for name in run_command("git", "ls-files", "*.cc").splitlines()]
    unity_units = [path for path in commands if path.parent.name == "Unity"]
    merged = {path for unit in unity_units for path in includes[unit]}
    sources = unity_units + [path for path in tracked if path not in merged]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(check_unit, sources)).count(False)
    print(f"clang-tidy: {len(sources)} units, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
