"""Checks that every source includes only from its own layer and from the layers that it may use.

Usage: check_includes.py [ROOT]. docs/development.md draws the layers.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

NUMERICS = "workers/numerics/"
# Lowest first. The directories of one layer may include each other.
LAYERS = [
    ["base/"],
    ["proto/", "onset/v1/"],
    ["storage/"],
    [NUMERICS + "include/", "onset/"],
    *(
        [NUMERICS + name + "/" for name in names.split()]
        for names in (
            "execution",
            "linalg statistics solvers",
            "formula model",
            "simulation features neural",
            "learning",
            "continuation",
            "validation",
            "inverse classify",
            "api",
        )
    ),
    ["workers/results/"],
    ["workers/formats/"],
    ["workers/jobs/"],
    ["workers/runtime/"],
    ["server/figures/"],
    ["server/"],
    ["client/"],
    ["client/cli/"],
]
MESSAGES = ("proto/", "onset/v1/", "google/protobuf/", "grpc")
DATABASE = ("storage/", "SQLiteCpp/", "sqlite3")
# What a directory may not include although it lies lower. The longest matching directory applies.
FORBIDDEN = {
    "base/": MESSAGES + DATABASE,
    "proto/": DATABASE,
    "workers/": DATABASE,
    NUMERICS: MESSAGES + DATABASE,
    NUMERICS + "include/": (*MESSAGES, *DATABASE, "base/"),
    "workers/formats/": (*MESSAGES, *DATABASE, "workers/results/"),
    "server/figures/": (*DATABASE, "workers/jobs/", "workers/runtime/"),
    "client/": (*DATABASE, "workers/jobs/", "workers/runtime/", "server/"),
    "client/cli/": (),
}
LAYER_INDICES = {directory: index for index, layer in enumerate(LAYERS) for directory in layer}


def find_directory(path: str, directories: list[str]) -> str:
    """The longest of `directories` that contains `path`, or the empty string."""
    return max((name for name in directories if path.startswith(name)), key=len, default="")


def get_layer(path: str) -> int | None:
    return LAYER_INDICES.get(find_directory(path, list(LAYER_INDICES)))


def list_violations(root: Path) -> Iterator[str]:
    for top in ("base", "proto", "storage", "workers", "server", "client"):
        for source in sorted([*root.glob(f"{top}/**/*.cc"), *root.glob(f"{top}/**/*.h")]):
            path = source.relative_to(root).as_posix()
            layer = get_layer(path)
            if layer is None:
                yield f"{path}: its directory is in no layer"
                continue
            forbidden = FORBIDDEN.get(find_directory(path, list(FORBIDDEN)), ())
            for header in re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE):
                if header.startswith(forbidden) or (get_layer(header) or 0) > layer:
                    yield f"{path}: may not include {header}"


if __name__ == "__main__":
    violations = list(list_violations(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    print("\n".join([*violations, f"include check: {len(violations)} violations"]))
    sys.exit(1 if violations else 0)
