"""`onset init`, and completion in real shells."""

import re
import subprocess

import numpy as np
import pytest
import tifffile


def write_inputs(directory):
    (directory / "movies").mkdir()
    movie = np.random.default_rng(0).integers(0, 255, (12, 32, 32), "u1")
    rows = ["file,dose,temperature"]
    for i in range(10):
        tifffile.imwrite(
            directory / f"movies/{i}.tif", movie, imagej=True, metadata={"axes": "TYX"}
        )
        rows.append(f"{i}.tif,{0.2 + 0.1 * i},{20 + i % 2 * 5}")
    (directory / "conditions.csv").write_text("\n".join(rows))
    np.save(directory / "pattern.npy", movie[:2].astype(float))


@pytest.mark.parametrize("kind", ["movies", "simulation", "equations", "pattern"])
def test_a_template_is_accepted_as_written_and_with_its_suggestions(onset, kind):
    write_inputs(onset.directory)
    onset("init", kind)
    onset("submit", "study.toml")
    text = (onset.directory / "study.toml").read_text()
    uncommented, count = re.subn(r"^# (\w+ = )", r"\1", text, flags=re.M)
    assert count > 0
    onset("submit", onset.write_study(uncommented))


def test_init_never_overwrites(onset):
    assert onset.run_json("init", "mine.toml") == {"file": "mine.toml"}
    assert "[import.movies]" in (onset.directory / "mine.toml").read_text()
    path = onset.write_study("kept")
    assert "exists" in onset("init", status=2).stderr
    assert path.read_text() == "kept"
    assert "simulation" in onset("init", "simulaton", status=2).stderr


# Each prints what the shell is offered for the line in $LINE.
SHELLS = {
    "bash": """source <(onset completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}
               $(complete -p onset | cut -d' ' -f5) onset; printf '%s\\n' "${COMPREPLY[@]}" """,
    # Outside its line editor zsh cannot complete, so the script's calls to it are caught.
    "zsh": """compdef() { completer=$1 }; _files() { }; _describe() { print -l -- ${${(P)2}%%:*} }
              source <(onset completion zsh)
              words=("${(@s: :)LINE}"); CURRENT=$#words; $completer""",
    "fish": """onset completion fish | source; complete -C "$LINE" | cut -f1""",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_shells_complete_commands_options_and_choices(onset, shell):
    env = onset.env | {"HOME": str(onset.directory)}
    (onset.directory / "empty").mkdir()
    for line, expected in {
        "onset su": {"submit"},
        "onset --store run token ": {"create", "list", "revoke"},
        "onset list d": {"datasets"},
        "onset list studies ": set(),
        "onset run --store ": set(),
        "onset import a.tif --frame": {"--frames", "--frame-interval"},
        "onset worker --s": {"--store", "--server"},
    }.items():
        offered = subprocess.check_output(
            [shell, "-c", SHELLS[shell]],
            env=env | {"LINE": line},
            cwd=onset.directory / "empty",
            text=True,
        )
        assert set(offered.split()) == expected, line
