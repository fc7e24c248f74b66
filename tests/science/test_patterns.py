"""Pattern classes, mean scales, patches and reconstruction."""

import numpy as np
import pytest
from documentation import assert_at_least, assert_at_most
from movie_study import run_movie_study
from result_tables import get_column

ROWS, COLUMNS = np.mgrid[:32, :32] * (2 * np.pi / 32)


def export_table(onset, ref, name):
    return onset.export_rows(ref, "--table", name)


def get_scores(onset, ref):
    return {row["input"]: float(row["macro_f1"]) for row in export_table(onset, ref, "scores")}


def make_textures(count):
    """Blank, striped and spotted images in turn, as movies of one frame."""
    rng = np.random.default_rng(1)
    textures = [0 * ROWS, np.sin(4 * ROWS), np.sin(8 * ROWS) * np.sin(8 * COLUMNS)]
    images = [2 + textures[i % 3] + rng.normal(0, 0.02, ROWS.shape) for i in range(count)]
    return np.array(images)[:, None, None]


CLASSIFY = """[features.f]
    from = "movies"
    [classify.c]
    from = "f"
    classes = 3"""


def test_classes_are_the_textures_and_unrelated_parameters_score_low(onset):
    doses = np.random.default_rng(2).uniform(size=90)
    finished = run_movie_study(onset, make_textures(90), CLASSIFY, doses)
    classes = [row["class"] for row in onset.export_rows("s/c")]
    assert len(set(classes)) == 3 and classes == classes[:3] * 30
    assert get_scores(onset, "s/c")["measured"] == 1
    assert get_scores(onset, "s/c")["parameters"] < 0.55
    assert "no evidence" not in finished.stdout


def test_a_score_that_the_parameters_match_is_flagged(onset):
    finished = run_movie_study(onset, make_textures(30), CLASSIFY, np.arange(30) % 3)
    assert get_scores(onset, "s/c") == {"measured": 1, "parameters": 1}
    assert "no evidence" in finished.stdout


def test_identical_runs_have_no_classes(onset):
    assert (
        "end alike" in run_movie_study(onset, np.ones((6, 1, 1, 8, 8)), CLASSIFY, status=1).stderr
    )


def test_mean_scale_weighs_the_scales_by_their_coefficients(onset):
    movies = [[[np.sin(cycles * ROWS)]] for cycles in (6, 3)]
    steps = '[features.f]\nfrom = "movies"\nscales = 5\n[scales.c]\nfrom = "f"\nbins = 2'
    run_movie_study(onset, movies, steps)
    fine, coarse = (float(row["measured"]) for row in onset.export_rows("s/c"))
    sizes = onset.export_array("s/f")[:, 0, 1:]
    np.testing.assert_allclose([fine, coarse], sizes @ np.arange(1, 6) / sizes.sum(axis=1), 1e-5)
    assert fine < coarse


def test_patches_are_disjoint_cuts_at_their_coordinates(onset):
    movies = np.arange(2 * 3 * 2 * 35 * 50).reshape(2, 3, 2, 35, 50)
    steps = '[patches.p]\nfrom = "movies"\nside = 8\ncount = 15'
    run_movie_study(onset, movies, steps, import_keys="spacing = 0.5")
    patches = onset.export_array("s/p")
    assert patches.shape == (30, 3, 2, 8, 8)
    assert np.unique(patches).size == patches.size
    for patch, row in zip(patches, onset.export_rows("s/p"), strict=True):
        left, top = (round(float(row[axis]) / 0.5) - 4 for axis in "xy")
        np.testing.assert_array_equal(
            patch, movies[int(float(row["dose"])), ..., top : top + 8, left : left + 8]
        )


def test_patches_keep_the_mask_and_skip_what_it_mostly_hides(onset):
    mask = np.ones((16, 32), np.uint8)
    mask[:, :10] = 0
    np.save(onset.directory / "mask.npy", mask)
    steps = '[patches.p]\nfrom = "movies"\n[features.f]\nfrom = "p"\nkind = "mean"'
    run_movie_study(onset, [[[np.where(mask, 1, 99)]]], steps, import_keys='mask = "mask.npy"')
    np.testing.assert_array_equal(onset.export_array("s/f"), np.ones((6, 1, 1)))


@pytest.mark.parametrize("boundary", ["periodic", "reflect"])
def test_a_reconstruction_has_the_coefficients_of_its_original(onset, boundary):
    image = 1e-3 * (5 + np.tanh(2 * np.sin(4 * ROWS + 2 * np.sin(COLUMNS))))
    steps = """[features.f]
        from = "movies"
        select = "all"
        [reconstruct.copy]
        from = "f"
        [features.again]
        from = "copy"
        like = "f" """
    run_movie_study(onset, [[[image]]], steps, import_keys=f'boundary = "{boundary}"')
    expected, found = onset.export_array("s/f").ravel(), onset.export_array("s/again").ravel()
    error = np.linalg.norm((found - expected)[1:]) / np.linalg.norm(expected[1:])
    assert error < 0.03 and found[0] == pytest.approx(expected[0], rel=1e-5)
    (fit,) = export_table(onset, "s/copy", "fit")
    assert float(fit["relative_error"]) == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ('[patches.p]\nfrom = "movies"\ncount = 17', "fit without overlap"),
        ('[classify.c]\nfrom = "movies"', "must be a model or features"),
        ('[classify.c]\nfrom = "f"\nregions = { a = "dose < 1", b = "z > 1" }', "regions: b"),
        ('[scales.c]\nfrom = "f"\nagainst = "T"', "no parameter 'T' among dose"),
        ('[reconstruct.r]\nfrom = "f"\nframe = 1', "must be from 0 to 0"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(onset, steps, cause):
    steps = f'[features.f]\nfrom = "movies"\n{steps}'
    assert cause in run_movie_study(onset, make_textures(3), steps, status=2).stderr


@pytest.mark.slow
def test_gray_scott_classes_are_predicted_from_the_forecast(onset, examples):
    onset("run", examples / "gray-scott-classes.toml")
    scores = get_scores(onset, "gray-scott-classes/patterns")
    for name, figure in {"forecast": "0.91", "measured": "0.97", "parameters": "0.89"}.items():
        assert_at_least(scores[name], figure)


@pytest.mark.slow
def test_the_reconstruction_example_matches_its_coefficients(onset, examples):
    onset("run", examples / "reconstruct.toml")
    (fit,) = export_table(onset, "reconstruct/copy", "fit")
    assert_at_most(float(fit["relative_error"]), "1.3%")


@pytest.mark.slow
def test_ising_scale_is_forecast_in_every_bin(onset, examples):
    onset("run", examples / "ising.toml")
    rows = onset.export_rows("ising/curve")
    measured, forecast = get_column(rows, "measured"), get_column(rows, "forecast")
    assert len(rows) == 10 and measured[[0, -1]] == pytest.approx([3.08, 2.30], abs=0.005)
    np.testing.assert_allclose(forecast, measured, rtol=0.008)


@pytest.mark.slow
def test_a_skins_regions_show_in_its_pattern(onset, examples):
    onset("run", examples / "skin.toml")
    scores = get_scores(onset, "skin/regions")
    for name, figure in {"forecast": "0.88", "measured": "0.83", "parameters": "1.00"}.items():
        assert_at_least(scores[name], figure)


@pytest.mark.slow
def test_the_patch_workflow_runs_on_a_real_recording(onset, examples, shared):
    movie = shared / "recordings/cell_waves_75x2x164x164.tif"
    onset("run", examples / "cell-waves.toml", "--set", f"movie.files={movie}")
    assert set(get_scores(onset, "cell-waves/regions")) == {"forecast", "measured", "parameters"}
    assert len(onset.export_rows("cell-waves/regions")) == 100
