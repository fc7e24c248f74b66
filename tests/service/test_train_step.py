"""The train and predict steps, on runs of x' = -k x + y, y' = -x - k y, whose solution is known."""

import json

import numpy as np
import pytest
from documentation import load_documented_function

STUDY = """
name = "spiral"
[import.series]
files = ["run*.npy"]
axes = "TCYX"
parameters = "conditions.csv"
frame_interval = 0.1
[features.means]
from = "series"
kind = "mean"
[train.model]
from = "means"
"""
QUICK_NETWORK = "hidden = [8]\nsteps = 30\nmembers = 2\n"


def compute_solution(initial_state, k, times):
    z = complex(*initial_state) * np.exp((-k - 1j) * times)
    return np.column_stack([z.real, z.imag])


def make_movie(states):
    return np.tile(states[..., None, None], (2, 2))


@pytest.fixture
def spiral(onset):
    """Twelve runs of 51 or 52 frames, with a parameter that never varies."""
    rng = np.random.default_rng(1)
    lines = ["k,room"]
    for run, k in enumerate(np.linspace(0.1, 0.65, 12)):
        states = compute_solution(rng.normal(size=2), k, 0.1 * np.arange(51 + run % 2))
        np.save(
            onset.directory / f"run{run}.npy",
            make_movie(states + 1e-3 * rng.normal(size=states.shape)),
        )
        lines.append(f"{k},21")
    (onset.directory / "conditions.csv").write_text("\n".join(lines))
    return onset


def get_detail(onset):
    return onset.run_json("show", "spiral/model")["detail"]


def run_forecast(onset, *arguments):
    """(time, feature, mean | low | high) from (1, 0) at k = 0.33, and the true states."""
    x, y = labels = get_detail(onset)["labels"]
    initial_state = ["--start", f"{x}=1", f"{y}=0"]
    onset(
        "predict",
        "spiral/model",
        "--at",
        "k=0.33",
        *initial_state,
        "-o",
        "forecast.csv",
        *arguments,
    )
    table = np.genfromtxt(onset.directory / "forecast.csv", delimiter=",", names=True)
    bands = [[table[label + part] for part in ("", "_low", "_high")] for label in labels]
    return np.transpose(bands, (2, 0, 1)), compute_solution((1, 0), 0.33, table["time"])


def test_a_forecast_is_accurate_and_its_band_contains_the_truth(spiral):
    spiral.run_study(STUDY + 'method = "polynomial"\nmembers = 20')
    bands, truth = run_forecast(spiral)
    assert len(truth) == 201
    np.testing.assert_allclose(bands[..., 0], truth, atol=0.005)
    assert np.mean((bands[..., 1] <= truth) & (truth <= bands[..., 2])) > 0.8
    assert np.max(bands[..., 2] - bands[..., 1]) < 0.02


def test_predict_asks_for_missing_parameters_and_warns_of_extrapolation(spiral):
    spiral.run_study(STUDY + 'method = "polynomial"')
    assert "give a value of k" in spiral("predict", "spiral/model", status=None).stderr
    assert "it has k, room" in spiral("predict", "spiral/model", "--at", "q=1", status=2).stderr
    assert "outside its range" in spiral("predict", "spiral/model", "--at", "k=2").stdout


@pytest.mark.parametrize("method", ["polynomial", "collocation", "shooting"])
def test_the_documented_numpy_code_gives_the_models_rate(spiral, method):
    spiral.run_study(
        STUDY + f'method = "{method}"\n' + ("" if method == "polynomial" else QUICK_NETWORK)
    )
    spiral("export", "spiral/model", "-o", "model.json")
    model = json.loads((spiral.directory / "model.json").read_text())
    compute_rate = load_documented_function("training.md", "compute_rate")
    spiral("export", "spiral/model", "-o", "model.npz")
    weights = np.load(spiral.directory / "model.npz")["weights"]
    np.testing.assert_allclose(np.array(model["arrays"]["weights"], float), weights, rtol=1e-6)

    members = range(len(get_detail(spiral)["members"]))
    rate = np.mean([compute_rate(model, [1, 0], [0.33, 21], index) for index in members], axis=0)
    bands, _ = run_forecast(spiral, "--duration", 1e-5, "--frames", 2)
    np.testing.assert_allclose((bands[1, :, 0] - bands[0, :, 0]) / 1e-5, rate, atol=1e-4)


def test_held_out_runs_have_no_effect_on_the_model(spiral):
    def train_weights():
        spiral.run_study(STUDY + 'holdout = "k > 0.62"\nmethod = "collocation"\n' + QUICK_NETWORK)
        spiral("export", "spiral/model", "-o", "model.npz")
        return np.load(spiral.directory / "model.npz")["weights"]

    before = train_weights()
    np.save(spiral.directory / "run11.npy", 100 * np.load(spiral.directory / "run11.npy"))
    np.testing.assert_array_equal(train_weights(), before)


def test_errors_are_reported_beside_baselines_and_losses_are_kept(spiral):
    spiral.run_study(
        STUDY + 'holdout = "abs(k - 0.3) < 0.07"\nmethod = "collocation"\n' + QUICK_NETWORK
    )
    errors = {row["predictor"]: float(row["median"]) for row in spiral.export_rows("spiral/model")}
    assert errors["model"] < 0.1 * min(errors["nearest run"], errors["last value"])
    assert errors["cubic regression"] < 0.1
    losses = [float(row["loss"]) for row in spiral.export_rows("spiral/model", "--table", "losses")]
    assert losses[-1] < 0.1 * losses[0]


def test_a_holdout_finds_its_column_in_any_letter_case(spiral):
    assert (
        "with 1 held out"
        in spiral.run_study(STUDY + 'holdout = "K > 0.62"\nwindow = 3\ndegree = 2').stdout
    )


def test_several_features_results_train_one_model(spiral):
    more = '[features.noisy]\nfrom = "series"\nkind = "mean"\nnoise = 0.001\n'
    study = STUDY.replace('from = "means"', 'from = ["means", "noisy"]\nmethod = "polynomial"\n')
    assert "of 24 runs" in spiral.run_study(study + more).stdout
    assert "has the columns" in spiral.run_study(study + more + "pca = 1", status=2).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('holdout = "k > 0"', "leaves none to train on"),
        ('holdout = "dose > 0"', "dose"),
        ("members = 0", "outside the range"),
        ("window = 4", "not odd"),
        ('preset = "best"', "the only one is"),
        ('method = "polynomial"\nlearning_rate = 0.1', "no use for this key"),
    ],
)
def test_a_bad_key_is_refused_at_submission(spiral, keys, message):
    assert message in spiral.run_study(STUDY + keys, status=2).stderr


def test_features_that_are_only_noise_fail_with_the_cause(spiral):
    for run in range(12):
        np.save(
            spiral.directory / f"run{run}.npy",
            make_movie(np.random.default_rng(run).normal(size=(50, 2))),
        )
    stdout = spiral.run_study(STUDY + 'method = "polynomial"', status=1).stderr
    assert "no feature changes smoothly" in stdout
