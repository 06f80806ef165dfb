"""One level of our own pyramids: a Zarr 2 array with a Blosc file for each chunk.

General Zarr libraries take longer to import than a small mosaic takes to blend, so this one
layout is read and written directly. Every Zarr reader opens it.
"""

import copy
import json
from itertools import product
from pathlib import Path
from typing import Any, Self

import imagecodecs
import numpy as np

from ..errors import InputError, StoreError
from ..files import UNFINISHED, move
from ..tile import Pixels
from .image import Level
from .layout import pieces_of

CHUNK_PX = 512
_LEVEL = 5
_BIT_SHUFFLE = 2


def _metadata(shape: list[int], dtype: str) -> dict[str, Any]:
    blosc = {"cname": "lz4", "clevel": _LEVEL, "shuffle": _BIT_SHUFFLE, "blocksize": 0}
    return {
        "zarr_format": 2,
        "shape": shape,
        "chunks": [1, 1, 1, CHUNK_PX, CHUNK_PX],
        "dtype": dtype,
        "compressor": {"id": "blosc", **blosc},
        "fill_value": 0,
        "filters": None,
        "order": "C",
        "dimension_separator": "/",
    }


class ChunkedArray:
    """Stored as (t, c, z, y, x). Threads may write at once if their chunks differ."""

    def __init__(self, path: Path, metadata: dict[str, Any]) -> None:
        self._path, self.dtype = path.absolute(), np.dtype(metadata["dtype"])
        _, self.channels, self.planes, self.height, self.width = metadata["shape"]

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int, int, int], dtype: str) -> Self:
        """`shape` is (z, channel, y, x)."""
        metadata = _metadata([1, shape[1], shape[0], *shape[2:]], np.dtype(dtype).str)
        path.mkdir(parents=True)
        (path / ".zarray").write_text(json.dumps(metadata, indent=1), encoding="utf-8")
        return cls(path, metadata)

    @staticmethod
    def can_open(metadata: dict[str, Any]) -> bool:
        shape = metadata["shape"]
        return shape[0] == 1 and metadata == _metadata(shape, metadata["dtype"])

    def moved_to(self, pyramid: Path) -> Self:
        """The same level, after its pyramid's folder has been renamed."""
        moved = copy.copy(self)
        moved._path = pyramid.absolute() / self._path.name
        return moved

    def level(self) -> Level:
        return Level(self.height, self.width, self.read, self.read_layer)

    def read(self, rows: slice, columns: slice) -> Pixels:
        size = rows.stop - rows.start, columns.stop - columns.start
        out = np.empty((self.planes, self.channels, *size), self.dtype)
        for z, c in np.ndindex(out.shape[:2]):
            for path, inside, outside in self._chunks(z, c, rows, columns):
                out[z, c, *outside] = self._load(path)[inside]
        return out

    def read_layer(self, z: int, c: int, rows: slice, columns: slice) -> np.ndarray:
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for path, inside, outside in self._chunks(z, c, rows, columns):
            out[outside] = self._load(path)[inside]
        return out

    def write_layer(self, z: int, c: int, y: int, x: int, plane: np.ndarray) -> None:
        """Stores as much of `plane` as the array reaches. A reader never sees half a chunk."""
        rows = slice(y, min(y + plane.shape[0], self.height))
        columns = slice(x, min(x + plane.shape[1], self.width))
        for path, inside, outside in self._chunks(z, c, rows, columns):
            chunk = plane[outside]
            if chunk.shape != (CHUNK_PX, CHUNK_PX):
                part, chunk = chunk, self._load(path)
                chunk[inside] = part
            self._store(path, np.ascontiguousarray(chunk, self.dtype))

    def _chunks(self, z: int, c: int, rows: slice, columns: slice) -> list[tuple[Path, Any, Any]]:
        """Each chunk's file, and the common part as an index into it and into the window."""
        return [
            (self._path / f"0/{c}/{z}/{row}/{column}", (in_y, in_x), (out_y, out_x))
            for (row, in_y, out_y), (column, in_x, out_x) in product(
                pieces_of(rows, CHUNK_PX), pieces_of(columns, CHUNK_PX)
            )
        ]

    def _load(self, path: Path) -> np.ndarray:
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return np.zeros((CHUNK_PX, CHUNK_PX), self.dtype)
        out = np.empty(CHUNK_PX**2 * self.dtype.itemsize, np.uint8)
        # Blosc believes its header, which gives the sizes before and after packing.
        sizes = [int.from_bytes(data[at : at + 4], "little") for at in (4, 12)]
        try:
            if sizes != [out.size, len(data)]:
                raise ValueError("its size is wrong")
            imagecodecs.blosc_decode(data, numthreads=1, out=out.data)
        except (ValueError, imagecodecs.BloscError) as error:
            raise InputError(f"the mosaic's chunk {path} is damaged: {error}") from None
        return out.view(self.dtype).reshape(CHUNK_PX, CHUNK_PX)

    def _store(self, path: Path, chunk: np.ndarray) -> None:
        data = imagecodecs.blosc_encode(
            chunk.tobytes(),
            _LEVEL,
            compressor="lz4",
            shuffle=_BIT_SHUFFLE,
            typesize=chunk.itemsize,
            numthreads=1,
        )
        draft = path.with_name(path.name + UNFINISHED)
        try:
            if not path.parent.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
            move(draft, path)
        except OSError as error:
            raise StoreError(f"cannot write the mosaic to {path}: {error.strerror}") from None
