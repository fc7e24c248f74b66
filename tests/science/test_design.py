"""Designs, each simulated again from its parameters and measured with NumPy."""

import numpy as np
import pytest
from turing_patterns import P, format_inline_table, load_pattern


def measure_wavelength(image):
    """From the power-weighted mean wavenumber of the spectrum's strongest ring."""
    window = np.outer(*map(np.hanning, image.shape))
    power = np.abs(np.fft.fft2((image - image.mean()) * window, (512, 512))) ** 2
    radius = np.hypot(*np.meshgrid(np.fft.fftfreq(512), np.fft.fftfreq(512)))
    rings = np.bincount(np.rint(radius * 128).astype(int).ravel(), (power * radius).ravel())
    near = np.abs(radius * 128 / rings.argmax() - 1) < 0.3
    return 1 / np.average(radius[near], weights=power[near])


def classify_pattern(image):
    """Spots if the mean bright region is smaller than a squared wavelength; otherwise stripes."""
    cell = measure_wavelength(image) ** 2
    bright = image > (image.min() + image.max()) / 2
    labels = np.where(bright, np.arange(image.size).reshape(image.shape) + 1, 0)
    for _ in range(sum(image.shape)):
        neighbours = [np.roll(labels, shift, axis) for shift in (1, -1) for axis in (0, 1)]
        labels = np.max([labels, *neighbours], axis=0) * bright
    sizes = np.bincount(labels.ravel())[1:]
    return "spots" if np.average(sizes, weights=sizes) < cell else "stripes"


def run_design(onset, keys, prelude=""):
    finished = onset.run_study(f'name = "s"\n{prelude}\n[design.d]\n{keys}')
    assert "undetermined" in finished.stdout
    return onset.export_rows("s/d")


def simulate_design(onset, design, wavelength):
    """u of a bvam design, and the side of its pixels."""
    spacing = wavelength / 10
    onset.run_study(f"""name = "again"
        seed = 5
        [system.typed]
        equations.u = "alpha*u*(1 - r1*v^2) + v*(1 - r2*u)"
        equations.v = "beta*v + alpha*r1*u*v^2 + u*(r2*v - alpha)"
        diffusion = {{ u = "D1*D2", v = "D2" }}
        parameters = {format_inline_table({name: design[name] for name in P})}
        [simulate.run]
        system = "typed"
        start = {{ u = 0, v = 0 }}
        noise = 0.05
        grid = 96
        spacing = {spacing}
        duration = {design["duration"]}
        frames = 2
        method = "euler"
        tolerance = 0.02""")
    return onset.export_array("again/run")[0, -1, 0], spacing


def assert_design_matches(onset, design, kind, wavelength):
    image, spacing = simulate_design(onset, design, wavelength)
    assert classify_pattern(image) == kind
    assert measure_wavelength(image) * spacing == pytest.approx(wavelength, rel=0.1)


@pytest.mark.parametrize(("kind", "wavelength"), [("stripes", 20), ("spots", 0.3)])
def test_distinct_designs_give_the_requested_pattern(onset, kind, wavelength):
    found = run_design(
        onset, f'system = "bvam"\ntype = "{kind}"\nwavelength = {wavelength}\ncount = 2'
    )
    first, second = ([float(design[name]) for name in P] for design in found)
    assert not np.allclose(first, second, rtol=0.1)
    for design in found:
        assert_design_matches(onset, design, kind, wavelength)


def test_known_values_and_ranges_are_kept(onset):
    keys = "known = { D2 = 2, r2 = 0 }\nranges = { r1 = [1, 2] }\ncount = 1"
    (design,) = run_design(onset, f'system = "bvam"\ntype = "stripes"\nwavelength = 10\n{keys}')
    assert (float(design["D2"]), float(design["r2"])) == (2, 0)
    assert 1 <= float(design["r1"]) <= 2
    assert_design_matches(onset, design, "stripes", 10)


def test_a_system_whose_defaults_make_no_pattern_can_be_designed(onset):
    (design,) = run_design(
        onset, 'system = "brusselator"\ntype = "spots"\nwavelength = 12\ncount = 1'
    )
    a, b, slow, fast = (float(design[name]) for name in ("A", "B", "Du", "Dv"))
    assert (1 + a * np.sqrt(slow / fast)) ** 2 < b < 1 + a**2
    onset("export", "s/d", "-o", "d.npz")
    assert classify_pattern(np.load(onset.directory / "d.npz")["simulated"][0, 0]) == "spots"


def test_brightness_and_contrast_change_nothing(onset):
    found = []
    for image in (load_pattern("R")[0], 100 + 8 * load_pattern("R")[0]):
        np.save(onset.directory / "image.npy", image)
        prelude = '[import.image]\nfiles = ["image.npy"]\naxes = "YX"'
        (design,) = run_design(onset, 'system = "bvam"\nfrom = "image"\ncount = 1', prelude)
        found.append([float(design[name]) for name in P])
    assert design["type"] == "spots"
    np.testing.assert_allclose(*found, rtol=1e-3)


def test_an_impossible_request_fails_with_advice(onset):
    keys = 'system = "bvam"\ntype = "stripes"\nwavelength = 10\nknown = { D1 = 1 }\ncount = 1'
    assert (
        "free more of them" in onset.run_study(f'name = "s"\n[design.d]\n{keys}', status=1).stderr
    )


@pytest.mark.parametrize(
    ("file", "keys"),
    [
        ("chemical_turing_02ExpGrowth.mp4", "frames = [-1]\ncrop = [50, 50, 100, 100]"),
        ("pufferfish_adult.jpg", "crop = [420, 200, 200, 200]"),
    ],
)
def test_real_stripes_are_matched(onset, shared, file, keys):
    prelude = f'[import.image]\nfiles = ["{shared}/recordings/{file}"]\ngrey = true\n{keys}'
    found = run_design(onset, 'system = "bvam"\nfrom = "image"\ncount = 2', prelude)
    wavelength = measure_wavelength(onset.export_array("s/image")[0, -1, 0].astype(float))
    print(file, wavelength, [(design["type"], design["wavelength"]) for design in found])
    assert len(found) == 2
    for design in found:
        assert_design_matches(onset, design, "stripes", wavelength)
