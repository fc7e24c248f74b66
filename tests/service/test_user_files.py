"""No command replaces an input, and an exported study names its data by content."""

import re
import shutil
import signal

import grpc
import numpy as np
import pytest
import tifffile
from server_fixture import wait_until
from user_helpers import import_movie, make_means_study, make_movie

STUDY = """name = "lab"
[import.data]
files = ["raw/*.tif"]
axes = "TYX"
parameters = "conditions.csv"
[features.f]
from = "data"
kind = "mean"
"""


def write_inputs(onset):
    (onset.directory / "raw").mkdir()
    tifffile.imwrite(onset.directory / "raw/well.tif", make_movie(1), photometric="minisblack")
    (onset.directory / "conditions.csv").write_text("dose\n1.5\n")
    onset.run_study(STUDY)


def assert_export_is_refused(onset, ref, path):
    before = (onset.directory / path).read_bytes()
    assert "not replaced" in onset("export", ref, "-o", path, status=2).stderr
    assert (onset.directory / path).read_bytes() == before


@pytest.mark.parametrize("is_recorded", [True, False], ids=["own", "colleague"])
def test_an_export_does_not_replace_an_input(onset, is_recorded):
    write_inputs(onset)
    if not is_recorded:
        onset.env["XDG_STATE_HOME"] = str(onset.directory / "other-state")
    (onset.directory / "link.tif").symlink_to("raw/well.tif")
    for path in ("raw/well.tif", "raw/../raw/well.tif", "link.tif", "study.toml"):
        assert_export_is_refused(onset, "lab/data", path)
    assert_export_is_refused(onset, "lab/f", "conditions.csv")


def test_an_input_is_protected_from_other_stores_and_after_a_move(onset):
    write_inputs(onset)
    onset.env["ONSET_STORE"] = str(onset.directory / "other")
    import_movie(onset, 2)
    (onset.directory / "raw/well.tif").rename(onset.directory / "moved.tif")
    for path in ("moved.tif", "conditions.csv"):
        assert_export_is_refused(onset, "plate/data", path)


def test_an_export_replaces_an_earlier_export_even_under_an_inputs_name(onset):
    write_inputs(onset)
    (onset.directory / "out").mkdir()
    for _ in range(2):
        for path in ("out/well.tif", "out/conditions.csv", "again.toml"):
            onset("export", "lab/data", "-o", path)
        onset("run", "again.toml")
        onset("import", "out/well.tif")


def test_a_report_does_not_replace_an_input(onset):
    write_inputs(onset)
    (onset.directory / "conditions.csv").rename(onset.directory / "data-runs.csv")
    onset.run_study(STUDY.replace("conditions.csv", "data-runs.csv"), "--out", ".", status=2)
    assert (onset.directory / "data-runs.csv").read_text() == "dose\n1.5\n"


def test_steps_with_similar_names_get_distinct_report_files(onset):
    steps = {"Ca+": 1, "Ca*": 2, "ca_": 3, "CA_": 4}
    text = "".join(
        f'[simulate."{name}"]\nsystem = "brusselator"\ngrid = 2\nduration = 0.1\n'
        f"parameters = {{ A = {value} }}\n"
        for name, value in steps.items()
    )
    onset.run_study(text, "--out", "report")
    tables = {
        path.name.lower(): path.read_text() for path in onset.directory.glob("report/*runs*.csv")
    }
    assert len(set(tables.values())) == len(steps)
    assert {"ca%2b-runs.csv", "ca%2a-runs.csv"} < set(tables)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("name", ["frames.npy", "frames.npz"])
def test_an_interrupted_export_leaves_no_file(onset, name, signal_number):
    onset.run_study(
        '[simulate.runs]\nsystem = "gray-scott"\ngrid = 128\nduration = 100000\nsamples = 2'
    )
    directory = onset.directory / "out"
    directory.mkdir()
    # A shell starts background commands with SIGINT ignored.
    onset.process_options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with onset.start("export", "study/runs", "-o", directory / name) as process:
        wait_until(lambda: list(directory.iterdir()))
        process.send_signal(signal_number)
    assert process.returncode == -signal_number
    assert list(directory.iterdir()) == []


@pytest.fixture
def exported_study(onset):
    """again.toml makes means/f from plate.npy, which holds movie 1."""
    import_movie(onset, 1)
    onset.run_study(make_means_study("plate/data"))
    onset("export", "means/f", "-o", "again.toml")
    return onset.directory / "again.toml"


def assert_makes_first_means(onset, study):
    onset("run", study, "--set", "name=again")
    np.testing.assert_allclose(
        onset.export_array("again/f").ravel(), make_movie(1).mean((1, 2)), 1e-6
    )


def test_an_exported_study_reads_its_own_data_in_another_store(onset, exported_study):
    onset.env["ONSET_STORE"] = str(onset.directory / "other")
    np.save(onset.directory / "unrelated.npy", make_movie(2))
    onset("import", "unrelated.npy", "--axes", "TYX")
    assert_makes_first_means(onset, exported_study)


def test_an_exported_study_needs_no_files_where_its_data_is_stored(onset, exported_study):
    (onset.directory / "plate.npy").unlink()
    assert_makes_first_means(onset, exported_study)
    assert "plate.npy" in onset("run", exported_study, "--store", "other", status=2).stderr


@pytest.mark.parametrize("upload", [None, '"1"'], ids=["content", "id"])
def test_files_that_differ_from_the_upload_are_refused(onset, exported_study, upload):
    text = exported_study.read_text()
    if upload:
        text = re.sub(r"upload = .*", f"upload = {upload}", text)
    np.save(onset.directory / "other.npy", make_movie(2))
    edited = text.replace("plate.npy", "other.npy")
    assert "remove `upload`" in onset.run_study(edited, status=2).stderr
    onset.run_study(text.replace("plate.npy", "absent.npy"), status=2)
    onset.run_study(text.replace("axes =", "bin = 2\naxes ="), status=2)
    shutil.copy(onset.directory / "other.npy", onset.directory / "plate.npy")
    assert "remove `upload`" in onset.run_study(text, status=2).stderr
    assert len(onset.run_json("list", "datasets")["results"]) == 1
    onset.run_study(re.sub(r"upload = .*", "", edited))


def test_the_server_refuses_an_exported_study_whose_files_were_edited(exported_study, serve):
    server = serve()
    assert server.run_study(exported_study.read_text()).state == "done"
    with pytest.raises(grpc.RpcError, match="other `files`"):
        server.submit_study(exported_study.read_text().replace("plate.npy", "other.npy"))


def test_an_input_from_another_seed_is_named_by_content(onset):
    simulation = '[simulate.runs]\nsystem = "brusselator"\nduration = 0.1\n'
    onset.run_study('name = "first"\nseed = 5\n' + simulation)
    onset.run_study(make_means_study("first/runs"))
    onset("export", "means/f", "-o", "again.toml")
    assert onset.run_json("run", "again.toml")["study"]["jobs"][0]["reused"]
    onset.run_study('name = "first"\nseed = 6\n' + simulation, "--store", "other")
    assert "no result with" in onset("run", "again.toml", "--store", "other", status=2).stderr
