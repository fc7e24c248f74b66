"""Figures show the result's numbers, and users' text stays text in them."""

import base64
import io
import json
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from import_helpers import make_import_study, make_noise
from PIL import Image

NAMES = ["`touch ran`", "<script>&amp;x_1^2", '"; system("touch ran") #', "@size \\n 'µ' %s{}"]

STUDY = """
name = "all"
[simulate.runs]
system = "brusselator"
grid = [8, 8]
frames = 200
parameters = { A = [1.5, 1.75, 2], B = { grid = [2, 6.5, 10] } }
[features.means]
from = "runs"
kind = "mean"
[train.model]
from = "means"
method = "polynomial"
members = 2
[predict.next]
from = "model"
at = { A = 2, B = [4, 6] }
[bifurcations.hopf]
from = "model"
vary = { B = [1, 8] }
at = { A = [1.5, 1.75, 2] }
[stability.waves]
from = "brusselator"
[classify.kinds]
from = "means"
regions = { steady = "B < 1 + A^2", cycling = "B >= 1 + A^2" }
"""


def plot_result(onset, ref, name, *arguments):
    onset("plot", ref, "-o", name, *arguments)
    return onset.directory / name


def read_svg_texts(path):
    root = ElementTree.parse(path).getroot()
    return ["".join(text.itertext()).strip() for text in root.findall(".//{*}text")]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def movie(onset):
    np.save(onset.directory / "a.npy", make_noise((5, 12, 20)))
    onset.run_study(make_import_study("a.npy", axes="TYX"))
    return "lab/data"


def test_a_report_has_every_figure_with_its_labels_and_needs_no_other_file(onset):
    onset.run_study(STUDY, "--out", "out")
    expected = {
        "runs-frame": {"u", "v", "x", "y"},
        "runs-montage": {"u", "v", "time 0"},
        "runs-map": {"A", "B", "u, last frame"},
        "means-series": {"time", "u_mean", "v_mean"},
        "means-range": {"A", "B", "highest", "lowest"},
        "model-forecast": {"time", "data", "forecast"},
        "next-forecast": {"A = 2, B = 4", "A = 2, B = 6"},
        "hopf-plane": {"A", "B", "Hopf", "no training runs"},
        "hopf-diagram": {"H", "stable equilibrium", "unstable equilibrium", "no training runs"},
        "hopf-orbits": {"u_mean", "v_mean"},
        "waves-dispersion": {"wavenumber", "growth rate"},
        "kinds-map": {"A", "B", "steady", "cycling"},
        "kinds-components": {"pc1", "pc2"},
    }
    output_directory = onset.directory / "out"
    for name, labels in expected.items():
        assert labels <= set(read_svg_texts(output_directory / f"{name}.svg")), name
    page = Page(output_directory / "report.html")
    assert "is missing" not in page.text
    embedded = {
        base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")) for link in page.links
    }
    assert embedded == {path.read_bytes() for path in output_directory.glob("*.svg")}
    assert (
        (output_directory / "hopf-points.csv")
        .read_text()
        .startswith("kind,A,B,low,high,status,in_gap")
    )


def test_a_fit_is_drawn_beside_its_pattern_and_exports_it(onset, examples):
    pattern = np.load(examples.parent / "tests/data/turing/P.npy")
    np.save(onset.directory / "a.npy", pattern)
    study = make_import_study("a.npy", axes="CYX") + '[infer.fit]\nfrom = "data"\nsystem = "bvam"\n'
    onset.run_study(
        study + 'unknown = ["D1", "alpha", "beta"]\nknown = { D2 = 2.0, r1 = 3.5, r2 = 0.0 }\n'
    )
    assert {"observed", "fitted", "simulated", "u", "v"} <= set(
        read_svg_texts(plot_result(onset, "lab/fit", "a.svg"))
    )
    onset("export", "lab/fit", "-o", "fit.npz")
    np.testing.assert_allclose(
        np.load(onset.directory / "fit.npz")["observed"][0], pattern, rtol=1e-6
    )


def test_a_frame_is_drawn_upright_with_its_mask_blank(onset):
    frames = np.zeros((2, 4, 6))
    frames[0, 0, 0] = frames[1, -1, -1] = 1
    mask = np.ones((4, 6))
    mask[-1, 0] = 0
    np.save(onset.directory / "a.npy", frames)
    np.save(onset.directory / "mask.npy", mask)
    onset.run_study(make_import_study("a.npy", axes="TYX", mask="mask.npy"))
    svg = ElementTree.parse(plot_result(onset, "lab/data", "a.svg", "--frame", 0))
    link = svg.find(".//{*}image").get("{http://www.w3.org/1999/xlink}href")
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))).convert("RGBA"))
    yellow, purple = [253, 231, 37, 255], [68, 1, 84, 255]
    np.testing.assert_allclose(
        [pixels[0, 0], pixels[0, -1], pixels[-1, -1]], [yellow, purple, purple], atol=1
    )
    assert pixels[-1, 0, 3] == 0


def test_names_stay_text_in_figures_and_in_the_report(onset):
    np.save(onset.directory / "a.npy", make_noise((5, 4)))
    onset.run_study(make_import_study("a.npy", axes="TC", channel_names=NAMES), "--out", "out")
    assert set(NAMES) <= set(read_svg_texts(onset.directory / "out/data-series.svg"))
    for name in ("a.png", "a.pdf"):
        plot_result(onset, "lab/data", name)
    page = Page(onset.directory / "out/report.html")
    assert all(name in page.text for name in NAMES)
    assert "script" not in page.tags
    assert not list(onset.directory.rglob("ran"))


def test_names_stay_text_in_a_legend(onset):
    np.save(onset.directory / "a.npy", make_noise((24, 1, 3)))
    np.savetxt(onset.directory / "c.csv", np.arange(24), header="p")
    regions = ", ".join(f'{json.dumps(name)} = "p < {6 * (i + 1)}"' for i, name in enumerate(NAMES))
    study = make_import_study("a.npy", axes="NTC", parameters="c.csv")
    onset.run_study(study + f'[classify.kinds]\nfrom = "data"\nregions = {{ {regions} }}\n')
    assert set(NAMES) <= set(read_svg_texts(plot_result(onset, "lab/kinds", "a.svg")))
    assert not list(onset.directory.rglob("ran"))


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF")])
def test_the_extension_selects_the_format(onset, movie, name, start):
    assert plot_result(onset, movie, name).read_bytes().startswith(start)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_movie_has_an_image_for_each_frame(onset, movie, name):
    command = ["ffprobe", "-v", "error", "-count_frames", "-show_entries", "stream=nb_read_frames"]
    command += ["-of", "csv=p=0", plot_result(onset, movie, name)]
    assert subprocess.run(command, capture_output=True, check=True).stdout.strip() == b"5"


@pytest.mark.parametrize("value", [0, 1e-30, -1e30])
@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 1), "YX"), ((2, 3000), "TX"), ((1, 2), "TC"), ((9, 1), "TC")]
)
def test_constant_data_of_any_size_are_drawn(onset, value, shape, axes):
    np.save(onset.directory / "a.npy", np.full(shape, float(value)))
    onset.run_study(make_import_study("a.npy", axes=axes))
    assert "run 0" in " ".join(read_svg_texts(plot_result(onset, "lab/data", "a.svg")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--figure", "loss"], "this result has frame, montage"),
        (["--run", 1], "there is no run 1"),
        (["--frame", 5], "there is no frame 5"),
        (["--channel", 1], "there is no channel 1"),
    ],
)
def test_a_figure_that_cannot_be_drawn_leaves_the_old_file(onset, movie, arguments, cause):
    (onset.directory / "old.svg").write_text("kept")
    assert cause in onset("plot", movie, "-o", "old.svg", *arguments, status=2).stderr
    assert (onset.directory / "old.svg").read_text() == "kept"
