"""Helpers for the tests of reading and writing files."""

import json

import numpy as np


def make_import_study(files, **keys):
    keys["files"] = [str(name) for name in files] if isinstance(files, list) else [str(files)]
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    return 'name = "lab"\n[import.data]\n' + "\n".join(lines) + "\n"


def import_array(onset, files, **keys):
    """Imports as lab/data, and returns the exported array."""
    onset.run_study(make_import_study(files, **keys))
    return onset.export_array("lab/data")


def export_json(onset):
    """The JSON export of lab/data."""
    onset("export", "lab/data", "-o", "export.json")
    return json.loads((onset.directory / "export.json").read_text())


def get_import_error(onset, files, **keys):
    return onset.run_study(make_import_study(files, **keys), status=2).stderr


def to_ntcyx(array, axes):
    """`array`, whose axes are `axes`, as (run, time, channel, row, column)."""
    missing = [axis for axis in "NTCYX" if axis not in axes]
    array = np.asarray(array).reshape(np.shape(array) + (1,) * len(missing))
    order = list(axes) + missing
    return array.transpose([order.index(axis) for axis in "NTCYX"])


def make_noise(shape, dtype="float32", seed=0):
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return generator.normal(size=shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return generator.random(shape) < 0.5
    native = np.dtype(dtype).newbyteorder("=")
    limits = np.iinfo(native)
    return generator.integers(limits.min, limits.max, shape, dtype=native).astype(dtype)


def assert_identical(actual, expected):
    """Equal in shape, element type and every value."""
    expected = np.asarray(expected)
    expected = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(actual, expected, strict=True)
