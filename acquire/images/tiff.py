"""Reading TIFF, OME-TIFF and SVS."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..tile import RGB, PixelFormat
from .image import Image, Level


def open_tiff(path: Path) -> Image:
    file = tifffile.TiffFile(path)
    try:
        series = file.series[0]
        levels = [_level(level) for level in series.levels]
        planes, channels = levels[0].read(slice(0, 1), slice(0, 1)).shape[:2]
        names = RGB if "S" in series.axes else tuple(f"C{c}" for c in range(channels))
        format = PixelFormat(
            channels=names, planes=planes, dtype=series.dtype.name, pixel_um=_pixel_um(file)
        )
        return Image(str(path), format, levels, close=file.close)
    except BaseException:
        file.close()
        raise


def _level(series: Any) -> Level:
    import zarr

    array: Any = zarr.open(series.aszarr(level=0), mode="r")
    axes = series.axes

    def read(rows: slice, columns: slice) -> np.ndarray:
        index = {"Y": rows, "X": columns, "S": slice(3)}
        block = array[tuple(index.get(axis, slice(None)) for axis in axes)]
        rank = {"Z": 0, "Y": 2, "X": 3}
        block = block.transpose(sorted(range(len(axes)), key=lambda i: rank.get(axes[i], 1)))
        return block.reshape(series.sizes.get("depth", 1), -1, *block.shape[-2:])

    return Level(series.shape[axes.index("Y")], series.shape[axes.index("X")], read)


def _pixel_um(file: tifffile.TiffFile) -> float | None:
    for field in file.pages.first.description.split("|") if file.is_svs else ():
        if field.startswith("MPP"):
            return float(field.partition("=")[2])
    return None
