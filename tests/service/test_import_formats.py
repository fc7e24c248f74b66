"""Each format is read as its usual Python reader, or ffmpeg, reads it."""

import shutil
import struct
import subprocess
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from import_helpers import (
    assert_identical,
    export_json,
    get_import_error,
    import_array,
    make_noise,
    to_ntcyx,
)
from PIL import Image


def decode_frames(path, shape, pixels="rgb24"):
    command = ["ffmpeg", "-v", "error", "-i", path, "-fps_mode", "passthrough"]
    command += ["-f", "rawvideo", "-pix_fmt", pixels, "-"]
    raw = subprocess.run(command, check=True, capture_output=True).stdout
    return np.frombuffer(raw, np.uint8).reshape(-1, *shape)


def encode_frames(frames, path, *options):
    _, height, width, _ = frames.shape
    command = ["ffmpeg", "-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-r", "5"]
    command += ["-s", f"{width}x{height}", "-i", "-", *options, path]
    subprocess.run(command, input=frames.tobytes(), check=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", "u4", ">i4", "u8", "i8", ">f4", "f8"])
def test_npy_keeps_its_element_type(onset, dtype):
    data = make_noise((2, 3, 2, 5, 4), dtype)
    np.save(onset.directory / "a.npy", data)
    assert_identical(import_array(onset, "a.npy"), data)


@pytest.mark.parametrize(("dtype", "stored"), [("bool", "u1"), ("f2", "f4")])
def test_npy_types_without_a_counterpart_are_widened(onset, dtype, stored):
    data = make_noise((6, 7), dtype)
    data[0, :3] = np.array([6e-8, np.inf, 65504], "f2")
    np.save(onset.directory / "a.npy", data)
    assert_identical(import_array(onset, "a.npy"), to_ntcyx(data, "YX").astype(stored))


@pytest.mark.parametrize("save", ["c", "fortran", "npz", "mat", "h5"])
def test_any_order_of_axes_gives_the_same_frames(onset, save):
    generator = np.random.default_rng(len(save))
    for _ in range(3):
        axes = "".join(generator.permutation(list("NTCYX")))
        data = make_noise([{"N": 2, "T": 7, "C": 3, "Y": 40, "X": 45}[axis] for axis in axes], "u2")
        path = onset.directory / {"c": "a.npy", "fortran": "a.npy"}.get(save, f"a.{save}")
        if save == "npz":
            np.savez_compressed(path, data=data, label=np.array(["text"]))
        elif save == "mat":
            scipy.io.savemat(path, {"data": data, "label": "text"}, do_compression=True)
        elif save == "h5":
            with h5py.File(path, "w") as file:
                file.create_dataset("group/data", data=data, compression="gzip")
        else:
            np.save(path, data.copy(order=save[0].upper()))
        read = import_array(
            onset, path, axes=axes, frames=[1, -1, 2], crop=[3, 2, 30, 20], channels=[2, 0]
        )
        assert_identical(read, to_ntcyx(data, axes)[:, 1:-1:2, [2, 0], 2:22, 3:33])


@pytest.mark.parametrize(
    ("axes", "dtype", "options"),
    [
        ("TYX", "u2", {"metadata": None}),
        ("TYX", "f4", {"compression": "zlib", "tile": (16, 32)}),
        ("TYX", "f2", {}),
        ("TYX", "i4", {"byteorder": ">", "rowsperstrip": 7}),
        ("TYX", "u4", {"bigtiff": True, "compression": "zlib", "predictor": True}),
        ("TYX", "bool", {}),
        ("TYXC", "u1", {"photometric": "rgb"}),
        ("TCYX", "u2", {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 16)}),
        ("TCYX", "f4", {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (
            "TCYX",
            "u2",
            {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "TCYX"}},
        ),
        ("CTYX", "u2", {"ome": True, "metadata": {"axes": "CTYX"}}),
        ("CTYX", "f8", {"metadata": {"axes": "CTYX"}}),
    ],
)
def test_tiff_layouts(onset, axes, dtype, options):
    data = make_noise([{"T": 5, "C": 3, "Y": 37, "X": 50}[axis] for axis in axes], dtype)
    tifffile.imwrite(onset.directory / "a.tif", data, **options)
    stored = {"f2": "f4", "bool": "u1"}.get(dtype, dtype)
    assert_identical(import_array(onset, "a.tif"), to_ntcyx(data, axes).astype(stored))


def test_imagej_gives_pixel_size_and_frame_interval(onset):
    metadata = {"axes": "TYX", "finterval": 2.5, "unit": "um"}
    tifffile.imwrite(
        onset.directory / "a.tif",
        make_noise((6, 8, 8)),
        imagej=True,
        resolution=(4, 4),
        metadata=metadata,
    )
    import_array(onset, "a.tif", bin=2, frames=[0, 0, 2])
    detail = export_json(onset)["detail"]
    assert (detail["spacing"], detail["frame_interval"]) == (0.5, 5)


def test_ome_gives_runs_channel_names_and_the_time_of_each_frame(onset):
    data = make_noise((2, 3, 2, 6, 7), "u2")
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.3, "Channel": {"Name": ["GFP", "actin"]}}
    metadata["Plane"] = {"DeltaT": [0, 0.1, 1, 1.1, 5, 5.1]}
    with tifffile.TiffWriter(onset.directory / "a.ome.tif", ome=True) as file:
        for run in data:
            file.write(run, metadata=metadata)
    assert_identical(import_array(onset, "a.ome.tif"), data)
    result = export_json(onset)
    assert (result["detail"]["channels"], result["detail"]["spacing"]) == (["GFP", "actin"], 0.3)
    assert result["arrays"]["times"] == [[0, 1, 5]] * 2


def test_a_depth_stack_needs_a_slice(onset):
    data = make_noise((2, 3, 6, 7), "u1")
    tifffile.imwrite(onset.directory / "a.tif", data, imagej=True, metadata={"axes": "TZYX"})
    assert "`slice`" in get_import_error(onset, "a.tif")
    assert_identical(import_array(onset, "a.tif", slice=2), to_ntcyx(data[:, 2], "TYX"))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 13), "u1"), ((9, 13), "u2"), ((9, 13, 3), "u1"), ((9, 13, 4), "u1")]
)
def test_png_is_exact_and_drops_alpha(onset, shape, dtype):
    data = make_noise(shape, dtype)
    Image.fromarray(data).save(onset.directory / "100% [a].png")
    assert_identical(
        import_array(onset, "100% [a].png"), to_ntcyx(data, "YXC"[: data.ndim])[:, :, :3]
    )


def test_numbered_images_make_a_run_for_each_directory(onset):
    data = make_noise((2, 12, 8, 9), "u1")
    for well, run in zip(["well2", "well10"], data, strict=True):
        (onset.directory / well).mkdir()
        for number, frame in enumerate(run):
            Image.fromarray(frame).save(onset.directory / well / f"frame_{number}.png")
    (onset.directory / "c.csv").write_text("file,dose\nwell10,7\nwell2,3\n")
    assert_identical(
        import_array(onset, "well*/*.png", sequence=True, parameters="c.csv"),
        to_ntcyx(data, "NTYX"),
    )
    assert [row["dose"] for row in onset.export_rows("lab/data")] == ["3", "7"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ["-pix_fmt", "yuv420p", "-bf", "2"]),
        ("b.mp4", ["-pix_fmt", "yuv420p", "-colorspace", "bt709"]),
        ("a.avi", ["-c:v", "mjpeg"]),
        ("b.avi", ["-c:v", "mpeg4", "-bf", "1"]),
        ("c.avi", ["-c:v", "rawvideo", "-pix_fmt", "bgr24"]),
        ("a.gif", []),
    ],
)
def test_movies_match_ffmpeg(onset, name, options):
    path = onset.directory / name
    encode_frames(make_noise((9, 34, 50, 3), "u1"), path, *options)
    assert_identical(import_array(onset, name), to_ntcyx(decode_frames(path, (34, 50, 3)), "TYXC"))
    assert export_json(onset)["detail"]["frame_interval"] == pytest.approx(0.2)


def test_variables_become_channels_and_t_gives_the_times(onset):
    u, v = make_noise((2, 6, 7, 3), "f8")
    scipy.io.savemat(onset.directory / "a.mat", {"u": u, "v": v, "t": [0, 0.5, 2]})
    assert "u (6, 7, 3), v (6, 7, 3)" in get_import_error(onset, "a.mat", axes="YXT")
    assert_identical(
        import_array(onset, "a.mat", axes="YXT", variable=["v", "u"]), to_ntcyx([v, u], "CYXT")
    )
    arrays = export_json(onset)["arrays"]
    assert (arrays["channels"], arrays["times"]) == (["v", "u"], [[0, 0.5, 2]])


@pytest.mark.parametrize("boundary", ["PERIODIC", "periodic"])
def test_the_well(onset, boundary):
    data = make_noise((2, 3, 4, 6, 5))
    with h5py.File(onset.directory / "well.hdf5", "w") as file:
        file.attrs["simulation_parameters"] = ["F", "k"]
        file["t0_fields/A"], file["t0_fields/B"] = data
        file["scalars/F"], file["scalars/k"] = 0.018, [0.05, 0.06, 0.07]
        file["dimensions/time"] = np.arange(4, dtype="f4") * 10
        file["dimensions/x"], file["dimensions/y"] = np.arange(6) / 4, np.arange(5) / 4
        for side in "xy":
            file.create_group(f"boundary_conditions/{side}_periodic").attrs["bc_type"] = boundary
    assert_identical(import_array(onset, "well.hdf5"), to_ntcyx(data, "CNTYX"))
    result = export_json(onset)
    expected = {
        "channels": ["A", "B"],
        "spacing": 0.25,
        "frame_interval": 10,
        "boundary": "PERIODIC",
    }
    assert expected.items() <= result["detail"].items()
    assert result["arrays"]["parameters"] == [[0.018, 0.05], [0.018, 0.06], [0.018, 0.07]]


def test_pdebench_with_lzf(onset):
    data = make_noise((3, 4, 16, 18, 2)).round()
    with h5py.File(onset.directory / "bench.h5", "w") as file:
        for number, run in enumerate(data):
            stored = file.create_dataset(f"{number:04}/data", data=run, compression="lzf")
            assert stored.id.get_storage_size() < run.nbytes
            for axis, count in {"t": 4, "y": 16, "x": 18}.items():
                file.create_dataset(
                    f"{number:04}/grid/{axis}", data=np.arange(count) / 2, compression="lzf"
                )
    assert_identical(import_array(onset, "bench.h5"), to_ntcyx(data, "NTYXC"))
    assert export_json(onset)["detail"]["frame_interval"] == 0.5


def write_sample(path):
    data = make_noise((6, 32, 32, 3), "u1")
    if path.suffix == ".npy":
        np.save(path, data)
    elif path.suffix == ".npz":
        np.savez_compressed(path, data)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"data": data}, do_compression=True)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = data
    elif path.suffix == ".tif":
        tifffile.imwrite(path, data, imagej=path.stem == "imagej")
    elif path.suffix in (".png", ".jpg"):
        Image.fromarray(data[0]).save(path)
    else:
        encode_frames(data, path, *(["-movflags", "faststart"] if path.stem == "fast" else []))


@pytest.mark.parametrize(
    "name", "a.npy a.npz a.mat a.h5 a.tif imagej.tif a.png a.jpg a.mp4 fast.mp4 a.avi a.gif".split()
)
def test_a_truncated_file_is_refused_by_name(onset, name):
    path = onset.directory / name
    write_sample(path)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 4 // 5])
    message = get_import_error(onset, name, axes="TYXC")
    assert name in message
    assert "truncated" in message


def test_a_changed_byte_in_an_archive_is_refused(onset):
    path = onset.directory / "a.npz"
    np.savez(path, make_noise((30, 30)))
    corrupted = bytearray(path.read_bytes())
    corrupted[1000] ^= 1
    path.write_bytes(corrupted)
    assert "damaged" in get_import_error(onset, "a.npz")


def test_a_header_that_claims_a_huge_size_is_refused(onset):
    for side in (10**6, 10**12, 10**30):
        with (onset.directory / "a.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (side, side)}
            )
        assert "claims" in get_import_error(onset, "a.npy")
    with zipfile.ZipFile(onset.directory / "a.npz", "w") as archive:
        archive.write(onset.directory / "a.npy", "a.npy")
    assert "claims" in get_import_error(onset, "a.npz")
    with h5py.File(onset.directory / "a.h5", "w") as file:
        file.create_dataset("data", (10**6, 100, 100), "f4", chunks=True)
    assert "claims" in get_import_error(onset, "a.h5", axes="TYX")
    path = onset.directory / "a.tif"
    tifffile.imwrite(
        path, make_noise((8, 8)), description="ImageJ=1.53\nimages=900000000\n", metadata=None
    )
    assert "claims" in get_import_error(onset, "a.tif")
    tifffile.imwrite(path, make_noise((8, 8)), metadata=None, compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].tags["ImageWidth"].valueoffset)
        file.write(struct.pack("<I", 2 * 10**8))
    assert "claims" in get_import_error(onset, "a.tif")


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("formats/time-series.ome.tif", "TYX"),
        ("formats/multi-channel-time-series.ome.tif", "TCYX"),
        ("recordings/cell_waves_75x2x164x164.tif", "TCYX"),
        ("recordings/cell_waves_group1.tif", "TCYX"),
    ],
)
def test_real_tiffs_match_tifffile(onset, shared, name, axes):
    assert_identical(
        import_array(onset, shared / name), to_ntcyx(tifffile.imread(shared / name), axes)
    )


@pytest.mark.parametrize("name", ["shapes_lzw", "shapes_lzw_planar", "shapes_lzw_tiled"])
def test_real_lzw_tiffs_match_pillow(onset, shared, name):
    path = shared / f"formats/{name}.tif"
    assert_identical(import_array(onset, path), to_ntcyx(np.array(Image.open(path)), "YXC"))


def test_real_arrays_match_numpy_scipy_and_h5py(onset, shared):
    directory = shared / "formats"
    for name in ("c-order.npy", "f-order.npy"):
        assert_identical(
            import_array(onset, directory / name, axes="TYX"),
            to_ntcyx(np.load(directory / name), "TYX"),
        )
    for variable, axes in (("floats", "YX"), ("ints", "X")):
        expected = np.load(directory / "compressed.npz")[variable]
        assert_identical(
            import_array(onset, directory / "compressed.npz", variable=variable, axes=axes),
            to_ntcyx(expected, axes),
        )
    path = directory / "test3dmatrix_7.4_GLNX86.mat"
    expected = scipy.io.loadmat(path, mat_dtype=True)["test3dmatrix"]
    assert_identical(import_array(onset, path, axes="TYX"), to_ntcyx(expected, "TYX"))
    with h5py.File(directory / "array_v7.3.mat") as file:
        assert_identical(
            import_array(onset, directory / "array_v7.3.mat", axes="YXT"),
            to_ntcyx(file["a2x2x2"][()].T, "YXT"),
        )


@pytest.mark.parametrize(
    ("name", "shape"),
    [("chemical_turing_02ExpGrowth.mp4", (202, 192, 3)), ("pufferfish_adult.jpg", (681, 1530, 3))],
)
def test_real_images_match_ffmpeg(onset, shared, name, shape):
    path = shared / "recordings" / name
    assert_identical(import_array(onset, path), to_ntcyx(decode_frames(path, shape), "TYXC"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("structured.npy", "is structured"),
        ("testcomplex_7.4_GLNX86.mat", "is complex"),
        ("burgers.mat", "usol is complex"),
        ("shapes_multi_size.tif", "mixed size"),
    ],
)
def test_real_files_that_are_not_recordings_are_refused_with_the_cause(onset, shared, name, cause):
    shutil.copy(shared / "formats" / name, onset.directory)
    assert cause in get_import_error(onset, name)
