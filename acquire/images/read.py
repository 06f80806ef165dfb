"""Opening an image file, whatever its format."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from ..errors import InputError, OptibiopsyError
from ..tile import RGB, PixelFormat
from .image import Image


def open_image(path: Path | str, pixel_um: float | None = None) -> Image:
    """Opens TIFF, OME-TIFF, SVS and OME-Zarr lazily, and PNG or JPEG whole.

    `pixel_um` overrides the file's own pixel size.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if pixel_um is not None and not 0 < pixel_um < math.inf:
        raise InputError(f"the pixel size must be above 0, not {pixel_um:g}")
    try:
        image = _open(path)
    except OptibiopsyError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    if pixel_um is None:
        return image
    return dataclasses.replace(image, format=image.format.replace(pixel_um=pixel_um))


def _open(path: Path) -> Image:
    if path.is_dir():
        from .ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    if path.suffix.lower() in (".tif", ".tiff", ".svs", ".btf"):
        from .tiff import open_tiff

        return open_tiff(path)
    return _open_picture(path)


def _open_picture(path: Path) -> Image:
    import PIL.Image

    with PIL.Image.open(path) as picture:
        grey = picture.mode in ("L", "F") or picture.mode.startswith("I")
        array = np.asarray(picture if grey else picture.convert("RGB"))
    pixels = array[None, None] if grey else array.transpose(2, 0, 1)[None]
    format = PixelFormat(channels=("C0",) if grey else RGB, dtype=array.dtype.name)
    return Image.from_array(pixels, format, str(path))
