"""Writes a few valid files for each fuzz target, into DIRECTORY/TARGET/."""

import sys
from pathlib import Path

import numpy as np
import tifffile


def write_seeds(directory: Path) -> None:
    for target in ("npy", "tiff", "spreadsheet", "formula"):
        (directory / target).mkdir(parents=True, exist_ok=True)
    data = np.arange(120, dtype="u1").reshape(2, 3, 4, 5)
    for number, array in enumerate([data, data.T.astype(">f2"), data > 9]):
        np.save(directory / f"npy/{number}.npy", array)
    axes = {"axes": "TCYX"}
    times = axes | {"Plane": {"DeltaT": list(range(6))}}
    tifffile.imwrite(directory / "tiff/imagej.tif", data, imagej=True, truncate=True, metadata=axes)
    tifffile.imwrite(
        directory / "tiff/ome.tif", data, ome=True, photometric="minisblack", metadata=times
    )
    tifffile.imwrite(
        directory / "tiff/tiled.tif",
        data,
        photometric="rgb",
        planarconfig="separate",
        tile=(16, 16),
    )
    tifffile.imwrite(directory / "tiff/bits.tif", data[0, 0] > 9, compression="zlib")
    tables = [
        'Title\n\nrun;time (s);"x, y"\n(-);(s);(m)\n0;0;1,5\n0;1;1.234,5\n1;0;NA\n1;1;\u22122\nEnd',
        "sep=,\r\n,t,dose,x\r\n0,0,5 mM,1e3\r\n1,1,5 mM,2\r\n2,0,6 mM,3\r\n",
        "# t x\n0 1\n1  2\n",
    ]
    for number, text in enumerate(tables):
        (directory / f"spreadsheet/{number}.csv").write_text(text)
    formulas = ["-x^2*(1.5e-3 - y)/exp(`x`)", "if(0 < x <= 1 and not y, tanh(x**y), mod(x, pi))"]
    for number, text in enumerate(formulas):
        (directory / f"formula/{number}.txt").write_text(text)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
