"""Study files and the commands that run them."""

import os
import pty
import signal

import pytest
from server_fixture import make_probe_study, wait_until

SWEEP = """name = "sweep"
seed = 3

[simulate.runs]
system = "brusselator"
samples = 40
duration = 0.5
parameters = { A = { uniform = [1.25, 3.75] }, B = 2.5 }

[features.means]
from = "runs"
kind = "mean"
"""


def get_reuse_flags(report):
    return {job["name"]: job["reused"] for job in report["study"]["jobs"]}


def test_an_edited_study_recomputes_only_what_changed(onset):
    study = onset.write_study(SWEEP)
    assert not any(get_reuse_flags(onset.run_json("run", study)).values())
    assert all(get_reuse_flags(onset.run_json("run", study)).values())
    edited = get_reuse_flags(onset.run_json("run", study, "--set", "means.kind=gradient"))
    assert edited["runs"] and not edited["means"]
    reseeded = get_reuse_flags(onset.run_json("run", study, "--set", "seed=4"))
    assert not reseeded["runs"] and not reseeded["means"]


def test_a_step_reads_a_stored_result_by_name_or_id(onset):
    runs = onset.run_json("run", onset.write_study(SWEEP))["results"]["runs"]["id"]
    for source in ("sweep/runs", runs):
        text = f'name = "later"\nseed = 3\n[features.means]\nfrom = "{source}"\nkind = "mean"'
        assert get_reuse_flags(onset.run_json("run", onset.write_study(text))) == {"means": True}


def test_the_exported_study_makes_the_same_result_in_another_store(onset):
    onset.run_study(SWEEP)
    first = onset.export_array("sweep/means")
    onset("export", "sweep/means", "-o", "again.toml")
    onset.env["ONSET_STORE"] = str(onset.directory / "other")
    onset("run", "again.toml", "--set", "name=again")
    assert (onset.export_array("again/means") == first).all()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("samples", "smaples", ["study.toml:6", "'smaples'", "nearest valid key is 'samples'"]),
        ("[features.", "[feature.", ["study.toml:10", "'features'"]),
        ('"mean"', '"meen"', ["study.toml:12", "mean, gradient"]),
        ('from = "runs"', 'from = "run"', ["features.means", "nearest is 'runs'"]),
        ('from = "runs"', 'from = "means"', ["depends on itself"]),
        ('"brusselator"', '"brussellator"', ["nearest is 'brusselator'"]),
        ("samples = 40", "samples = 4.5", ["study.toml:6", "whole number"]),
        ("duration = 0.5", 'where = "A < (2"', ["study.toml:7", "where", ")"]),
        ("duration = 0.5", "dt = 5", ["study.toml:7", "dt", "stab"]),
        ("duration = 0.5", "duration = 0,5", ["study.toml:7", "Decimals take a point"]),
        ("[1.25, 3.75]", "[1,25; 3,75]", ["study.toml:8", "Decimals take a point"]),
        ("[1.25, 3.75]", "[1,25, 3,75]", ["study.toml:8", "decimal commas"]),
        ('name = "sweep"', "My first study", ["study.toml:1", "must start with #"]),
        ('name = "sweep"', 'name = "12"', ["study.toml:1", "id"]),
        ("[features.means]", "[features]", ["needs a name"]),
        ("[features.means]", "[features.runs]", ["another step has this name"]),
        ("seed = 3", "a" + ".a" * 9000 + " = 1", ["more than 256 parts"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_refused_with_its_line_and_cause(onset, old, new, words):
    message = onset.run_study(SWEEP.replace(old, new), status=2).stderr
    assert all(word in message for word in words), message
    assert onset.run_json("list", "studies")["studies"] == []


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n\n\t"),
        lambda text: text.replace("samples", "Samples").replace('"mean"', '" Mean"'),
        lambda text: text.replace("[simulate", "[SIMULATE").replace("brussel", "Brussel"),
    ],
)
def test_bom_line_endings_whitespace_and_case_do_not_change_a_study(onset, resave):
    onset.run_study(SWEEP)
    (onset.directory / "other.toml").write_bytes(resave(SWEEP).encode())
    assert all(get_reuse_flags(onset.run_json("run", "other.toml")).values())


def test_results_go_to_stdout_and_bars_only_to_a_terminal(onset):
    piped = onset.run_study(make_probe_study("plain", 2, 0.3))
    assert "2 tasks" in piped.stdout and "done in" in piped.stderr
    assert "\x1b" not in piped.stdout + piped.stderr

    pty_reader, terminal = pty.openpty()
    with onset.start(
        "run", onset.write_study(make_probe_study("shown", 2, 1)), stderr=terminal
    ) as process:
        assert "\x1b" not in process.stdout.read()
    assert b"%" in os.read(pty_reader, 1 << 16)


def test_submit_needs_no_server_and_wait_runs_the_study(onset):
    study = onset("submit", onset.write_study(make_probe_study("later", 3))).stdout.strip()
    assert onset.run_json("status", study)["state"] == "queued"
    assert "3 tasks" in onset("wait", "later").stdout
    assert "done" in onset("logs", study).stdout.splitlines()[-1]


def test_runs_on_one_store_join_each_other_and_take_over(onset):
    studies = [
        onset.write_study(make_probe_study(f"s{i}", 2, 0.2 * (i + 1)), f"{i}.toml")
        for i in range(4)
    ]
    processes = [onset.start("run", study, "--workers", 2) for study in studies]
    for process in processes:
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == 0 and "2 tasks" in stdout, stderr
    assert len(onset.run_json("list", "studies")["studies"]) == 4


def test_ctrl_c_cancels_and_retry_keeps_the_finished_tasks(onset):
    def get_progress():
        studies = onset.run_json("list", "jobs")["jobs"]
        return studies[0]["progress"] if studies else 0

    with onset.start(
        "run", onset.write_study(make_probe_study("long", 12, 0.25)), "--workers", 1
    ) as process:
        wait_until(lambda: get_progress() > 0.3)
        process.send_signal(signal.SIGINT)
        assert "cancelled" in process.stderr.read()
    assert process.returncode == 1
    assert onset.run_json("retry", "long")["jobs"][0]["progress"] >= 0.25
    assert "12 tasks" in onset("wait", "long").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("run",),
        ("run", "absent.toml"),
        ("status", "absent"),
        ("show", "absent/step"),
        ("list", "things"),
        ("list", "studies", "--kind", "train"),
        ("list", "jobs", "--store", "a", "--server", "127.0.0.1:1"),
    ],
)
def test_bad_usage_exits_with_2_and_prints_no_result(onset, arguments):
    outcome = onset(*arguments, status=2)
    assert outcome.stdout == "" and outcome.stderr
