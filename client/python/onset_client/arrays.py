"""Conversions between NumPy arrays and Chunk messages."""

import base64
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http.client import HTTPResponse, IncompleteRead
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .records import Json

Array = NDArray[Any]

_AXES = "NTCYX"
_CHUNK_BYTES = 1 << 20
# The approximate size of a chunk in JSON, without its data.
_CHUNK_TEXT_BYTES = 128


def _parse_dtype(element_type: str) -> np.dtype[Any]:
    return np.dtype(element_type.lower()).newbyteorder("<")


def split_runs(data: ArrayLike | Sequence[ArrayLike], axes: str) -> list[Array]:
    """Each run, as (time, channel, row, column) or (time, feature), without a copy."""
    axes = axes.upper()
    if set(axes) - set(_AXES) or len(set(axes)) < len(axes) or ("Y" in axes) != ("X" in axes):
        raise ValueError(f"axes is '{axes}'; expected each of {_AXES} at most once, and Y with X")
    parts: Iterable[Any] = [data]
    if axes.startswith("N") and isinstance(data, Sequence):
        parts, axes = data, axes[1:]
    output_axes = _AXES if "Y" in axes else "NTC"
    padded = axes + "".join(axis for axis in output_axes if axis not in axes)
    runs: list[Array] = []
    for part in parts:
        if np.ma.is_masked(part):
            raise ValueError("a masked array would lose its mask; use its .filled(numpy.nan)")
        array = np.asarray(part)
        if array.ndim != len(axes) or array.size == 0:
            raise ValueError(f"an array has shape {array.shape}; expected nonempty axes '{axes}'")
        array = np.expand_dims(array, tuple(range(array.ndim, len(output_axes))))
        runs.extend(array.transpose([padded.index(axis) for axis in output_axes]))
    if len(shapes := {run.shape[1:] for run in runs}) != 1:
        raise ValueError(
            f"the frame shapes are {sorted(shapes)}; "
            "expected one or more runs that differ only in length"
        )
    return runs


def _get_element_type(runs: list[Array]) -> str:
    dtype = np.result_type(*{run.dtype for run in runs})
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise ValueError(f"dtype is {dtype}; expected a bool, integer or float of up to 64 bits")
    return {"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name).upper()


def _make_runs_message(runs: list[Array], parameters: Mapping[str, ArrayLike]) -> Json:
    columns = np.empty((len(parameters), len(runs)))
    for column, (name, value) in zip(columns, parameters.items(), strict=True):
        values = np.asarray(value, float)
        if values.shape not in ((), column.shape) or not np.isfinite(values).all():
            raise ValueError(f"{name} is {values}; expected 1 or {len(runs)} finite values")
        column[:] = values
    rows = zip(columns.T.tolist(), runs, strict=True)
    return {
        "parameters": list(parameters),
        "rows": [{"values": values, "frames": len(run)} for values, run in rows],
    }


def make_result(
    runs: list[Array],
    parameters: Mapping[str, ArrayLike],
    channels: Sequence[str] | None,
    frame_interval: float,
    spacing: float,
    boundary: str,
) -> Json:
    """The Result message that ends an upload."""
    count, *image = runs[0].shape[1:]
    names = [f"c{i}" for i in range(count)] if channels is None else list(channels)
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"channels is {names}; expected {count} distinct channel names")
    for name, value in (("frame_interval", frame_interval), ("spacing", spacing)):
        if not 0 < value < np.inf:
            raise ValueError(f"{name} is {value}; expected a finite value > 0")
    shapes = sorted({run.shape for run in runs})
    detail: Json = {"@type": "type.googleapis.com/onset.v1.FeaturesInfo", "labels": names}
    if image:
        detail = {
            "@type": "type.googleapis.com/onset.v1.DatasetInfo",
            "channels": names,
            "height": image[0],
            "width": image[1],
            "element_type": _get_element_type(runs),
            "spacing": float(spacing),
            "boundary": boundary.upper().replace("-", "_"),
        }
    return {
        "type": "dataset" if image else "features",
        "summary": f"{len(runs)} runs of shape {'up to ' if shapes[1:] else ''}{shapes[-1]}",
        "detail": detail | {"frame_interval": float(frame_interval)},
        "runs": _make_runs_message(runs, parameters),
    }


def _iter_chunks(runs: list[Array], name: str) -> Iterator[tuple[Json, bytes]]:
    """Each Chunk message, and its data."""
    element_type = _get_element_type(runs)
    dtype = _parse_dtype(element_type)
    count = _CHUNK_BYTES // dtype.itemsize
    shared = {"name": name, "element_type": element_type, "row_shape": runs[0].shape[1:]}
    for index, run in enumerate(runs):
        flat = run.reshape(-1) if run.flags.c_contiguous else run.flat
        for start in range(0, run.size, count):
            data = flat[start : start + count].astype(dtype, copy=False).tobytes()
            position = {"index": index, "offset": start * dtype.itemsize, "size": len(data)}
            yield shared | position, data


def iter_batches(runs: list[Array], result: Json) -> Iterator[list[tuple[Json, bytes]]]:
    """Batches of about _CHUNK_BYTES, so that a memory-mapped array of any size can be sent."""
    batch, batch_bytes = [], 0
    for chunk, data in _iter_chunks(runs, "frames" if result["type"] == "dataset" else "values"):
        batch.append((chunk, data))
        batch_bytes += len(data) + _CHUNK_TEXT_BYTES
        if batch_bytes >= _CHUNK_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    yield batch


def iter_upload_body(runs: list[Array], result: Json) -> Iterator[bytes]:
    """UploadPart messages, each followed by its chunks' raw data."""
    for batch in iter_batches(runs, result):
        line = json.dumps({"chunks": [chunk for chunk, _ in batch]})
        yield b"".join([line.encode(), b"\n", *(data for _, data in batch)])
    yield json.dumps({"result": result}).encode()


def _allocate_padded(lengths: Sequence[int], row: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An array of shape (len(lengths), max(lengths), *row), NaN-filled if the lengths differ."""
    shape = (len(lengths), max(lengths), *row)
    if min(lengths) == max(lengths):
        return np.empty(shape, dtype)
    return np.full(shape, np.nan, np.promote_types(dtype, np.float32))


def read_frames(response: HTTPResponse, detail: Json, lengths: Sequence[int]) -> Array:
    row = len(detail["channels"]), int(detail["height"]), int(detail["width"])
    dtype = _parse_dtype(detail["element_type"])
    frames = _allocate_padded(lengths, row, dtype)
    frame_bytes = math.prod(row) * dtype.itemsize
    step = 1 + _CHUNK_BYTES // frame_bytes
    for run, length in zip(frames, lengths, strict=True):
        for first in range(0, length, step):
            part = run[first : min(first + step, length)]
            data = response.read(size := len(part) * frame_bytes)
            if len(data) < size:
                raise IncompleteRead(b"")
            part[:] = np.frombuffer(data, dtype).reshape(part.shape)
    # A replay that fails its check breaks the connection after its last frame.
    response.read()
    return frames


def join_chunks(batches: Iterable[Json], first: int, min_count: int) -> Array | None:
    """The arrays from index `first` on, stacked; None if there are none."""
    arrays: dict[int, Array] = {}
    stream = (chunk for batch in batches for chunk in batch["chunks"])
    for index, group in itertools.groupby(stream, lambda chunk: int(chunk["index"])):
        chunks = list(group)
        data = b"".join(base64.b64decode(chunk["data"]) for chunk in chunks)
        values = np.frombuffer(data, _parse_dtype(chunks[0]["element_type"]))
        arrays[index - first] = values.reshape(-1, *map(int, chunks[0]["row_shape"]))
    if not arrays:
        return None
    lengths = [len(arrays.get(i, ())) for i in range(max(min_count, max(arrays) + 1))]
    last = arrays[max(arrays)]
    stacked = _allocate_padded(lengths, last.shape[1:], last.dtype)
    for position, array in arrays.items():
        stacked[position, : len(array)] = array
    return stacked
