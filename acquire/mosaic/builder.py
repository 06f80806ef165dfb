"""A run's mosaic, grown tile by tile at the stage positions."""

import shutil

import numpy as np

from ..images.image import block_mean
from ..images.ome_zarr import create_pyramid
from ..store import Placement, Run, write_tile_table
from ..tile import Tile, turn


class MosaicBuilder:
    """Starts afresh: the mosaic is derived, so a resumed run adds its stored tiles again."""

    def __init__(self, run: Run) -> None:
        self._run, format = run, run.format
        sites, pixel_um = run.manifest.sites, format.require_pixel_um()
        corners = np.array([turn(s.x_um, s.y_um, -format.rotation_deg) for s in sites])
        origin = corners.min(axis=0)
        self._corners = np.rint((corners - origin) / pixel_um).astype(int)
        width, height = (
            self._corners.max(axis=0) + np.array([format.width, format.height])
        ).tolist()
        shutil.rmtree(run.mosaic_path, ignore_errors=True)
        self._levels = create_pyramid(
            run.mosaic_path, format, height, width, tuple(origin.tolist()), run.manifest.sample
        )

    def add(self, tile: Tile) -> None:
        x, y = self._corners[tile.number].tolist()
        right, bottom = x + tile.format.width, y + tile.format.height
        self._levels[0][:, :, y:bottom, x:right] = tile.pixels.swapaxes(0, 1)
        for finer, level in zip(self._levels, self._levels[1:], strict=False):
            x, y, right, bottom = x // 2, y // 2, -(-right // 2), -(-bottom // 2)
            rows = slice(2 * y, min(2 * bottom, finer.shape[2]))
            columns = slice(2 * x, min(2 * right, finer.shape[3]))
            halved = block_mean(finer[:, :, rows, columns].read().result(), 2)
            level[:, :, y:bottom, x:right] = np.rint(halved).astype(tile.pixels.dtype)

    def finish(self) -> None:
        """Writes the tiles' final places to tiles.csv."""
        places = {tile: Placement(x, y) for tile, (x, y) in enumerate(self._corners.tolist())}
        write_tile_table(self._run, places)
