"""Exports open in other tools, and never corrupt a file."""

import json
import resource
import signal

import h5py
import numpy as np
import pytest
import tifffile
from documentation import load_documented_function
from import_helpers import assert_identical, import_array, make_import_study, make_noise
from scipy.integrate import solve_ivp

DATA = make_noise((2, 3, 2, 5, 6), "u2")


@pytest.fixture
def dataset(onset):
    np.save(onset.directory / "a.npy", DATA)
    (onset.directory / "c.csv").write_text("dose\n-0.5\n2\n")
    import_array(
        onset, "a.npy", parameters="c.csv", spacing=0.25, frame_interval=2, channel_names=["µ", "v"]
    )
    return "lab/data"


@pytest.mark.parametrize("name", ["out.npz", "out.h5"])
def test_archives_hold_the_frames_with_their_labels_and_import_again(onset, dataset, name):
    onset("export", dataset, "-o", name)
    with (np.load if name.endswith("npz") else h5py.File)(onset.directory / name) as file:
        assert_identical(file["frames"][()], DATA)
        assert file["times"][()].tolist() == [[0, 2, 4]] * 2
        assert file["parameters"][()].tolist() == [[-0.5], [2]]
        assert file["spacing"][()] == 0.25
        assert file["channels"][()].tolist() in (["µ", "v"], ["µ".encode(), b"v"])
    assert_identical(import_array(onset, name), DATA)


def test_a_run_exports_as_an_imagej_hyperstack(onset, dataset):
    assert "--run" in onset("export", dataset, "-o", "out.tif", status=2).stderr
    onset("export", dataset, "--run", 1, "-o", "out.tif")
    with tifffile.TiffFile(onset.directory / "out.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == ("imagej", "TCYX")
        assert (file.imagej_metadata["finterval"], file.pages[0].resolution) == (2, (4, 4))
        assert_identical(file.asarray(), DATA[1])


def test_json_holds_an_array_as_nested_lists(onset, dataset):
    onset("export", dataset, "--array", "frames", "-o", "out.json")
    result = json.loads((onset.directory / "out.json").read_text())
    assert result["arrays"]["frames"] == DATA.tolist()
    assert result["tables"]["runs"][0] == {"run": 0, "dose": -0.5, "file": "a.npy"}


def test_a_replayed_dataset_exports_the_frames_that_a_kept_one_stores(onset):
    study = (
        'name = "s"\n[simulate.runs]\nsystem = "brusselator"\nparameters = { A = 2, B = [3, 6] }\n'
    )
    onset.run_study(study + "grid = [8, 8]\nduration = 1\n")
    replayed = onset.export_array("s/runs")
    onset.run_study(study + 'grid = [8, 8]\nduration = 1\nkeep = "all"\n')
    assert replayed.std() > 0
    assert_identical(replayed, onset.export_array("s/runs"))


def test_formulas_stay_text_in_csv_and_negative_numbers_stay_numbers(onset):
    np.save(onset.directory / "=1+1.npy", -np.ones((2, 3)))
    import_array(onset, "=1+1.npy", axes="TC", channel_names=["=cmd()", '@a,"b"', "-x"])
    assert onset.export_rows("lab/data")[0] == {
        "run": "0",
        "time": "0",
        "'=cmd()": "-1",
        '\'@a,"b"': "-1",
        "'-x": "-1",
    }
    assert onset.export_rows("lab/data", "--table", "runs") == [{"run": "0", "file": "'=1+1.npy"}]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-o", "old.csv", "--table", "x"],
        ["-o", "old.npz", "--array", "x"],
        ["-o", "old.npy", "--run", 2],
        ["-o", "old.xyz"],
    ],
)
def test_a_failed_export_leaves_the_old_file_and_no_other(onset, dataset, arguments):
    old = onset.directory / arguments[1]
    old.write_text("kept")
    before = sorted(onset.directory.iterdir())
    onset("export", dataset, *arguments, status=2)
    assert (old.read_text(), sorted(onset.directory.iterdir())) == ("kept", before)


@pytest.mark.parametrize("name", ["old.npy", "old.npz", "old.h5", "old.tif", "old.json"])
def test_exceeding_the_file_size_limit_leaves_the_old_file(onset, name):
    np.save(onset.directory / "a.npy", make_noise((1024, 1024)))
    import_array(onset, "a.npy")
    (onset.directory / name).write_text("kept")
    before = sorted(onset.directory.iterdir())

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    process = onset.start(
        "export", "lab/data", "--array", "frames", "-o", name, preexec_fn=limit_file_size
    )
    assert "cannot be written" in process.communicate()[1]
    assert process.returncode == 1
    assert ((onset.directory / name).read_text(), sorted(onset.directory.iterdir())) == (
        "kept",
        before,
    )


@pytest.mark.parametrize(
    "keys", ['method = "polynomial"\n', 'method = "collocation"\nhidden = [8, 8]\n']
)
def test_the_documented_numpy_code_evaluates_an_exported_model(onset, keys):
    time, decay = np.arange(30) * 0.1, np.linspace(0.5, 1.5, 12)
    initial_states = 2 + make_noise((12, 1, 2), "f8") / 4
    np.save(
        onset.directory / "a.npy",
        initial_states * np.exp(-np.outer(decay, time)[..., None] * [1, 0.5]),
    )
    np.savetxt(onset.directory / "c.csv", decay, header="k")
    study = make_import_study("a.npy", axes="NTC", parameters="c.csv", frame_interval=0.1)
    study += f'[train.model]\nfrom = "data"\nmembers = 1\n{keys}'
    onset.run_study(study + '[predict.next]\nfrom = "model"\nat = { k = 1 }\n')
    onset("export", "lab/model", "-o", "model.json")
    model = json.loads((onset.directory / "model.json").read_text())
    compute_rate = load_documented_function("training.md", "compute_rate")
    rows = np.array(
        [[row["time"], row["c0"], row["c1"]] for row in onset.export_rows("lab/next")], float
    )
    solved = solve_ivp(
        lambda _, x: compute_rate(model, x, [1]),
        rows[[0, -1], 0],
        rows[0, 1:],
        t_eval=rows[:, 0],
        rtol=1e-8,
    )
    np.testing.assert_allclose(solved.y.T, rows[:, 1:], atol=1e-3)
