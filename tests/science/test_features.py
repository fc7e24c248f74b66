"""Features, against Kymatio's outputs, closed forms and NumPy."""

import numpy as np
import pytest
from movie_study import PERIODIC, run_movie_study


def compute_features(onset, movies, keys="", import_keys=PERIODIC, extra_steps="", status=0):
    """The values of a features step `f` with `keys`, or the message that refuses it."""
    steps = f'[features.f]\nfrom = "movies"\n{keys}\n{extra_steps}'
    finished = run_movie_study(onset, movies, steps, import_keys=import_keys, status=status)
    return onset.export_array("s/f") if status == 0 else finished.stderr


def get_labels(onset, ref="s/f"):
    return [
        name for name in onset.export_rows(ref)[0] if name not in ("run", "time", "dose", "failure")
    ]


def make_noise(*shape):
    return np.random.default_rng(1).uniform(1, 2, shape).astype(np.float32)


def make_stripes(cycles, size=64):
    return np.sin(2 * np.pi * cycles * np.arange(size) / size) * np.ones((size, 1))


def assert_each_order_close(found, expected, scales, orientations, tolerance):
    for order in np.split(np.arange(expected.shape[-1]), [1, 1 + scales * orientations]):
        bound = tolerance * np.abs(expected[..., order]).max()
        np.testing.assert_allclose(found[..., order], expected[..., order], rtol=0, atol=bound)


def test_all_coefficients_match_kymatios_golden_file(onset, shared):
    golden = np.load(shared / "scattering/kymatio_test_data_2d.npz")
    found = compute_features(
        onset, golden["x"][:, None], 'select = "all"\nscales = 4', import_keys=""
    )
    assert_each_order_close(found.reshape(2, 3, -1), golden["Sx"].mean(axis=(3, 4)), 4, 8, 1e-4)


def test_all_coefficients_of_a_periodic_image_match_kymatio_and_are_labelled(onset, examples):
    stem = examples.parent / "tests/data/scattering/periodic_64x64_J6_L8"
    images = np.load(f"{stem}_input.npy")[:, None, None]
    found = compute_features(onset, images, 'select = "all"\nscales = 6\norientations = 8')
    assert_each_order_close(found[:, 0], np.load(f"{stem}_mean.npy"), 6, 8, 1e-6)
    names = get_labels(onset)
    assert len(set(names)) == 1009
    assert names[:2] == ["c0_order0", "c0_order1_scale0_angle67.5"]
    assert names[-1] == "c0_order2_scale4_angle90_scale5_angle90"


@pytest.mark.parametrize(("side", "scales", "count"), [(32, 5, 681), (45, 3, 217), (16, 1, 9)])
def test_small_and_odd_sizes_give_coefficients(onset, side, scales, count):
    keys = f'select = "all"\nscales = {scales}'
    found = compute_features(onset, make_noise(1, 1, 1, side, side), keys, import_keys="")
    assert found.shape == (1, 1, count) and (found > 0).all()


def test_default_is_means_then_scales_averaged_over_angles(onset):
    movies = make_noise(2, 3, 2, 32, 48)
    extra_steps = '[features.all]\nfrom = "movies"\nselect = "all"\norder = 1'
    found = compute_features(onset, movies, 'pattern_channels = ["c1"]', extra_steps=extra_steps)
    assert get_labels(onset) == ["c0_mean", "c1_mean", *(f"c1_order1_scale{j}" for j in range(3))]
    np.testing.assert_allclose(found[..., :2], movies.mean(axis=(3, 4)), rtol=1e-6)
    by_angle = onset.export_array("s/all")[..., 26:].reshape(2, 3, 3, 8)
    np.testing.assert_allclose(found[..., 2:], by_angle.mean(axis=-1), rtol=1e-6)


def test_top_is_ranked_on_training_runs_and_reused_by_like(onset):
    movies = np.array([make_stripes(6), 100 * make_stripes(12).T])[:, None, None]
    extra_steps = """[features.all]
        from = "movies"
        select = "all"
        [features.again]
        from = "movies"
        like = "f" """
    found = compute_features(
        onset, movies, 'select = "top"\ncount = 3\nholdout = "dose > 0"', extra_steps=extra_steps
    )
    all_coefficients = onset.export_array("s/all")
    top = np.argsort(-all_coefficients[0, 0])[:3]
    np.testing.assert_array_equal(np.sort(found), np.sort(all_coefficients[..., top]))
    assert get_labels(onset)[0] == "c0_order1_scale2_angle90"
    np.testing.assert_array_equal(onset.export_array("s/again"), found)


def test_gradient_of_a_ramp_is_its_slope(onset):
    rows, columns = np.mgrid[:20, :30]
    ramp = 3.0 * rows + 4 * columns
    ramp[5:9, 7] = np.nan
    found = compute_features(onset, [[[ramp]]], 'kind = "gradient"', import_keys="spacing = 0.5")
    assert found.item() == pytest.approx(10)


@pytest.mark.parametrize("boundary", ["periodic", "reflect"])
def test_fourier_bands_split_the_variance(onset, boundary):
    movies = np.array([make_stripes(15), make_noise(64, 64)])[:, None, None]
    found = compute_features(
        onset, movies, 'kind = "fourier"\nlog = false', f'boundary = "{boundary}"'
    )
    np.testing.assert_allclose(found.sum(axis=-1), movies.var(axis=(2, 3, 4)), rtol=1e-5)
    assert found[0, 0].argmax() == round((15 - 1) / 31 * 9)


def test_masks_and_nans_hide_the_same_pixels(onset):
    movies = make_noise(2, 2, 1, 32, 32)
    mask = np.ones((32, 32), np.uint8)
    mask[4:20, 9:30] = 0
    np.save(onset.directory / "mask.npy", mask)
    masked = compute_features(onset, np.where(mask, movies, 1e6), import_keys='mask = "mask.npy"')
    with_nans = np.where(mask, movies, np.nan)
    np.testing.assert_array_equal(compute_features(onset, with_nans, import_keys=""), masked)
    np.testing.assert_allclose(masked[..., :1], np.nanmean(with_nans, axis=(3, 4)), rtol=1e-6)


@pytest.mark.parametrize("occlusion", ["patches", "boundaries"])
def test_occlusion_barely_moves_the_features_unless_pixels_are_zeroed(onset, occlusion):
    ring = np.abs(np.hypot(*np.meshgrid(*[np.fft.fftfreq(64, 1 / 64)] * 2)) - 6) < 1
    maze = np.tanh(30 * np.fft.ifft2(ring * np.fft.fft2(make_noise(64, 64))).real)
    movies = np.broadcast_to(5 + maze, (20, 2, 1, 64, 64))
    clean = compute_features(onset, movies)[..., [0, 3]]
    mask_aware = compute_features(onset, movies, f'occlusion = "{occlusion}"')[..., [0, 3]]
    zeroed = compute_features(onset, movies, f'occlusion = "{occlusion}"\nhidden = "zero"')[
        ..., [0, 3]
    ]
    # Each mask shows another sample of the pattern, so single runs scatter more than their mean.
    np.testing.assert_allclose(mask_aware.mean(axis=0), clean[0], rtol=0.05)
    np.testing.assert_allclose(mask_aware, clean, rtol=0.1)
    assert (zeroed[..., 0] < 0.97 * clean[..., 0]).all()
    np.testing.assert_array_equal(zeroed[:, 0], zeroed[:, 1])
    assert len(np.unique(zeroed[:, 0, 0])) > 10


def test_a_blank_frame_fails_its_run_alone(onset):
    movies = make_noise(3, 4, 1, 8, 8)
    movies[1, 2] = np.nan
    found = compute_features(onset, movies, "log = true")
    assert np.isfinite(found[[0, 2]]).all()
    assert "Run 1 will not be trained on: frame 2" in onset("show", "s/f").stdout


def test_noise_has_the_size_asked_for_and_smoothing_averages_it(onset):
    movies = np.full((4, 1000, 1, 2, 2), 50)
    noisy = compute_features(onset, movies, 'kind = "mean"\nnoise = 0.02')
    assert noisy.std() == pytest.approx(1, rel=0.05)
    smooth = compute_features(onset, movies, 'kind = "mean"\nnoise = 0.02\nsmooth = 5')
    expected = np.convolve(noisy[3, :, 0], np.ones(5) / 5, "valid")
    np.testing.assert_allclose(smooth[3, 2:-2, 0], expected, rtol=1e-6)


def test_log_scale_survives_zeros_and_leaves_signed_means_linear(onset):
    movies = np.zeros((2, 1, 2, 16, 16))
    movies[0, 0, 0] = make_noise(16, 16)
    movies[:, :, 1] = -3
    linear = compute_features(onset, movies)
    found = compute_features(onset, movies, "log = true")
    assert np.isfinite(found).all() and (found[..., 1] == -3).all()
    assert get_labels(onset)[:3] == ["log_c0_mean", "c1_mean", "log_c0_order1_scale0"]
    np.testing.assert_allclose(10 ** found[0, 0, 2:4], linear[0, 0, 2:4], rtol=2e-4)


def test_principal_components_are_those_of_the_training_runs(onset):
    movies = make_noise(6, 20, 3, 16, 16) * make_noise(6, 20, 3, 1, 1) ** np.reshape(
        [1, 2, 3], (3, 1, 1)
    )
    movies[5] *= 30
    values = compute_features(onset, movies, 'select = "all"').astype(float)
    found = compute_features(onset, movies, 'select = "all"\npca = 3\nholdout = "dose == 5"')
    training = values[:5].reshape(100, -1)
    axes = np.linalg.svd(training - training.mean(axis=0), full_matrices=False)[2][:3]
    expected = (values - training.mean(axis=0)) @ axes.T
    np.testing.assert_allclose(np.abs(found), np.abs(expected), rtol=1e-5, atol=1e-4)


def test_a_long_run_cut_into_tasks_is_joined_in_order(onset):
    gains = np.arange(1, 2501, dtype=np.float32)
    movies = gains.reshape(1, -1, 1, 1, 1) * make_noise(48, 48)
    found = compute_features(onset, movies, "order = 2")[0]
    np.testing.assert_allclose(found, np.outer(gains, found[0]), rtol=1e-4)


def test_paper_preset_is_the_top_ten_on_a_log_scale(onset):
    movies = make_noise(1, 2, 2, 64, 64)
    all_coefficients = compute_features(onset, movies, 'select = "all"\nscales = 6')
    top = np.argsort(-all_coefficients.mean(axis=(0, 1)))[:10]
    found = compute_features(onset, movies, 'preset = "paper"')
    np.testing.assert_allclose(found, np.log10(all_coefficients[..., top]), atol=1e-4)


def test_simulated_means_equal_those_of_the_replayed_frames(onset):
    onset.run_study("""name = "s"
        [simulate.runs]
        system = "brusselator"
        parameters = { B = [2, 6] }
        grid = 16
        frames = 11
        [features.stored]
        from = "runs"
        kind = "mean"
        channels = ["v", "u"]
        [features.replayed]
        from = "runs"
        [features.last]
        from = "runs"
        last = true""")
    replayed = onset.export_array("s/replayed")
    np.testing.assert_allclose(onset.export_array("s/stored"), replayed[..., 1::-1], rtol=1e-5)
    np.testing.assert_array_equal(onset.export_array("s/last"), replayed[:, -1:])
    assert float(onset.export_rows("s/last")[0]["time"]) == pytest.approx(20)


def test_a_diverged_run_does_not_affect_the_scaling(onset):
    onset.run_study("""name = "s"
        [system.growth]
        equations = { u = "p*u^2" }
        diffusion = { u = 1 }
        parameters = { p = 0 }
        [simulate.runs]
        system = "growth"
        parameters = { p = [-1, 1, -2] }
        grid = 8
        duration = 2
        frames = 21
        start = { u = 1 }
        noise = 0.01
        [features.f]
        from = "runs"
        pca = 1
        holdout = "p < -1.5" """)
    found = onset.export_array("s/f")
    assert np.isfinite(found[[0, 2]]).all()
    assert found[0].mean() == pytest.approx(0, abs=1e-6)


def compute_file_features(onset, movies, keys):
    for index, movie in enumerate(movies):
        np.save(onset.directory / f"run{index}.npy", movie)
    onset.run_study(f"""name = "s"
        [import.movies]
        files = ["run*.npy"]
        axes = "TYX"
        [features.f]
        from = "movies"
        {keys}""")


def test_each_run_gives_its_own_last_frame(onset):
    movies = [
        make_noise(frame_count, 8, 8) + index
        for index, frame_count in enumerate((3, 3, 3, 5, 2, 2, 3))
    ]
    compute_file_features(onset, movies, 'kind = "mean"\nlast = true')
    expected = [movie[-1].mean() for movie in movies]
    np.testing.assert_allclose(onset.export_array("s/f").ravel(), expected, rtol=1e-6)


def test_runs_of_unequal_length_are_measured_whole(onset):
    movies = [make_noise(frame_count, 8, 8) for frame_count in (51, 52)]
    compute_file_features(onset, movies, "log = true")
    found = [10 ** float(row["log_c0_mean"]) for row in onset.export_rows("s/f")]
    np.testing.assert_allclose(found, np.concatenate(movies).mean(axis=(1, 2)), rtol=2e-4)


def test_a_real_recording_gives_labelled_features(onset, shared):
    onset.run_study(f"""name = "s"
        [import.movie]
        files = ["{shared}/recordings/cell_waves_75x2x164x164.tif"]
        [features.f]
        from = "movie" """)
    found = onset.export_array("s/f")
    assert found.shape == (1, 75, 12) and (found > 0).all()
    assert found[..., :2].sum(dtype=float) * 164**2 == pytest.approx(378336052, rel=1e-6)
    assert get_labels(onset)[-1].endswith("_order1_scale4")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("scales = 5", "needs a side of at least 32 pixels"),
        ('channels = ["green"]', "no channel 'green' among c0"),
        ('kind = "mean"\nscales = 2', "applies only to"),
        ('select = "top"\ncount = 500', "exceeds the 81 coefficients"),
        ('select = "top"\nholdout = "dose >= 0"', "no run is left"),
        ('holdout = "doze > 0"', "doze"),
        ("pca = 4", "must be from 0 to 3"),
        ('like = "movies"', "type features"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(onset, keys, cause):
    assert cause in compute_features(onset, make_noise(2, 1, 1, 16, 16), keys, status=2)
