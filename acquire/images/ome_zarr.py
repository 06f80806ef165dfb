"""OME-Zarr 0.4 pyramids, unsharded, as QuPath, Fiji and napari open them."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from ..files import read_json, write_json
from ..plan import Sample
from ..tile import PixelFormat
from .image import Image, Level
from .picture import channel_colours

CHUNK_PX = 512
_OURS = "optibiopsy"


def _spec(path: Path) -> dict[str, Any]:
    return {"driver": "zarr", "kvstore": {"driver": "file", "path": str(path.absolute())}}


def create_pyramid(
    path: Path,
    format: PixelFormat,
    height: int,
    width: int,
    origin_um: tuple[float, float],
    sample: Sample,
) -> list[Any]:
    """Creates empty (channel, z, y, x) levels, halving until one chunk holds the image."""
    levels, datasets = [], []
    pixel_um = format.require_pixel_um()
    while not levels or max(levels[-1].shape[2:]) > CHUNK_PX:
        factor = 2 ** len(levels)
        metadata = {
            "shape": [
                len(format.channels),
                format.planes,
                -(-height // factor),
                -(-width // factor),
            ],
            "chunks": [1, 1, CHUNK_PX, CHUNK_PX],
            "dtype": np.dtype(format.dtype).str,
            "compressor": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
            "dimension_separator": "/",
            "fill_value": 0,
        }
        scale = [1, format.z_step_um or 1, pixel_um * factor, pixel_um * factor]
        transforms = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": [0, 0, origin_um[1], origin_um[0]]},
        ]
        datasets.append({"path": str(len(levels)), "coordinateTransformations": transforms})
        spec = _spec(path / str(len(levels))) | {"context": {"file_io_sync": False}}
        levels.append(ts.open(spec | {"metadata": metadata}, create=True).result())
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    top = format.full_scale or 255
    channels = [
        {
            "label": name,
            "color": bytes(colour).hex().upper(),
            "active": True,
            "window": {"min": 0, "max": top, "start": 0, "end": top},
        }
        for name, colour in zip(format.channels, channel_colours(format), strict=True)
    ]
    name = f"{sample.id} (SIMULATED)".strip() if format.simulated else sample.id
    pixel_format = format.model_dump(include=set(PixelFormat.model_fields))
    write_json(path / ".zgroup", {"zarr_format": 2})
    write_json(
        path / ".zattrs",
        {
            "multiscales": [{"version": "0.4", "name": name, "axes": axes, "datasets": datasets}],
            "omero": {"channels": channels},
            _OURS: {"format": pixel_format, "sample": sample},
        },
    )
    return levels


def open_ome_zarr(path: Path) -> Image:
    attributes = read_json(path / ".zattrs")
    datasets = attributes["multiscales"][0]["datasets"]
    levels = [_level(ts.open(_spec(path / each["path"])).result()) for each in datasets]
    *_, y_um, x_um = datasets[0]["coordinateTransformations"][1]["translation"]
    return Image(str(path), PixelFormat(**attributes[_OURS]["format"]), levels, (x_um, y_um))


def _level(array: Any) -> Level:
    def read(rows: slice, columns: slice) -> np.ndarray:
        return array[:, :, rows, columns].read().result().swapaxes(0, 1)

    return Level(array.shape[2], array.shape[3], read)
