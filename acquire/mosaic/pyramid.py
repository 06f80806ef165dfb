"""Filling the levels of an OME-Zarr pyramid, and putting a new pyramid in an old one's place."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import StoreError
from ..files import UNFINISHED
from ..images.ome_zarr import CHUNK_PX
from . import kernels

Index = tuple[int, int]
_SWAP_TRIES, _SWAP_PAUSE_S = 50, 0.1


def halved(pixels: np.ndarray) -> np.ndarray:
    """Of float32 (..., y, x)."""
    height, width = pixels.shape[-2:]
    out = np.empty((*pixels.shape[:-2], -(-height // 2), -(-width // 2)), np.float32)
    for layer in np.ndindex(pixels.shape[:-2]):
        kernels.halve(out[layer], pixels[layer])
    return out


def as_stored(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return pixels.astype(dtype)
    out, limits = np.empty(pixels.shape, dtype), np.iinfo(dtype)
    # The largest float32 that the type holds; wider types would round theirs up.
    high = (
        np.float32(limits.max) if dtype.itemsize <= 2 else np.nextafter(np.float32(limits.max), 0)
    )
    for layer in np.ndindex(pixels.shape[:-2]):
        kernels.round_into(out[layer], pixels[layer], np.float32(limits.min), high)
    return out


def start_write(level: Any, y: int, x: int, pixels: np.ndarray, *layer: int) -> Any:
    """Begins to store float32 pixels, as far as the level reaches. Pass the result to `finish`."""
    stored = as_stored(pixels, level.dtype.numpy_dtype)
    stored = stored[..., : level.shape[2] - y, : level.shape[3] - x]
    window = level[*layer, ..., y : y + stored.shape[-2], x : x + stored.shape[-1]]
    return window.write(stored, can_reference_source_data_indefinitely=True)


def finish(writes: Iterable[Any]) -> None:
    try:
        for write in writes:
            write.result()
    except ValueError as error:
        raise StoreError(f"cannot write the mosaic: {str(error).partition(' [')[0]}") from None


def paste(levels: list[Any], y: int, x: int, pixels: np.ndarray) -> None:
    """Puts one tile on top of whatever each level holds."""
    writes, pixels = [], pixels.astype(np.float32, copy=False)
    for number, level in enumerate(levels):
        writes.append(start_write(level, y >> number, x >> number, pixels))
        pixels = halved(pixels)
    finish(writes)


def z_order(index: Index) -> int:
    """Sorts the cells of a grid so that each square of 2ⁿ × 2ⁿ comes in one stretch."""
    return int("0".join(f"{index[0]:b}"), 2) * 2 + int("0".join(f"{index[1]:b}"), 2)


class UpperLevels:
    """Builds the smaller levels from blocks that come in z order, holding one chunk of each."""

    def __init__(self, levels: list[Any]) -> None:
        self._level, self._above = levels[0], UpperLevels(levels[1:]) if levels[1:] else None
        self._index: Index | None = None
        self._chunk = np.empty(0)

    def add(self, index: Index, quarter: np.ndarray) -> None:
        """Takes a halved chunk of the level below."""
        if (index[0] // 2, index[1] // 2) != self._index:
            self._flush()
            self._index = index[0] // 2, index[1] // 2
            size = np.minimum(
                np.subtract(self._level.shape[2:], np.multiply(self._index, CHUNK_PX)), CHUNK_PX
            )
            self._chunk = np.zeros((*quarter.shape[:2], *size), np.float32)
        y, x = (at % 2 * CHUNK_PX // 2 for at in index)
        self._chunk[..., y : y + quarter.shape[2], x : x + quarter.shape[3]] = quarter

    def _flush(self) -> None:
        if self._index is not None:
            y, x = (at * CHUNK_PX for at in self._index)
            finish([start_write(self._level, y, x, self._chunk)])
            if self._above:
                self._above.add(self._index, halved(self._chunk))

    def close(self) -> None:
        self._flush()
        if self._above:
            self._above.close()


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields a temporary folder, which takes the place of `path` if the block succeeds."""
    draft, old = (path.with_name(path.name + end) for end in (UNFINISHED, ".old" + UNFINISHED))
    try:
        for left_over in (draft, old):
            shutil.rmtree(left_over, ignore_errors=True)
        yield draft
        if path.exists():
            _rename(path, old)
        _rename(draft, path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _rename(source: Path, target: Path) -> None:
    """Windows refuses for as long as a viewer is reading any chunk in the folder."""
    for tries_left in reversed(range(_SWAP_TRIES)):
        try:
            source.rename(target)
            return
        except PermissionError:
            if not tries_left:
                raise
            time.sleep(_SWAP_PAUSE_S)
