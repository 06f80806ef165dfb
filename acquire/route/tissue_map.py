"""Where tissue has been seen, as points on the sample."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from ..plan import Site
from ..quality import BLOCK_PX, block_levels, is_transmitted, tissue_mask
from ..tile import Tile, TileFormat, turn

_OVER_GLASS = 1.5
_OVER_NOISE = 5.0
_GLASS_PERCENTILE = 90


def mask_points_um(mask: np.ndarray, tile: Tile) -> np.ndarray:
    """The (n, 2) sample positions of the true cells of a mask that covers the whole tile."""
    rows, columns = np.nonzero(mask)
    width, height = tile.format.size_um
    along, down = (columns + 0.5) * width / mask.shape[1], (rows + 0.5) * height / mask.shape[0]
    x, y = turn(along, down, tile.format.rotation_deg)
    return np.column_stack([x + tile.record.x_um, y + tile.record.y_um])


class TissueMap:
    """What an overview shows. Its doubts are settled in favour of tissue."""

    def __init__(self, tiles: Iterable[Tile]) -> None:
        seen = []
        for tile in tiles:
            level, noise = block_levels(tile.pixels)
            small = Tile(tile.record, tile.format, tile.pixels[:, :, :0])
            seen.append((small, tissue_mask(tile.pixels, tile.format), level, noise))
        # The emptiest field shows how bright glass is, which finds tissue too faint for one tile.
        glass = min(np.percentile(level, _GLASS_PERCENTILE) for _, _, level, _ in seen)
        points, cores = [], []
        for tile, mask, level, noise in seen:
            if not is_transmitted(tile.format):
                mask = mask | (level > _OVER_GLASS * max(glass, 0) + _OVER_NOISE * np.sqrt(noise))
            points.append(mask_points_um(mask, tile))
            cores.append(mask_points_um(solid(mask), tile))
        self.points_um, self.solid_um = np.concatenate(points), np.concatenate(cores)
        self.cell_um = seen[0][0].format.require_pixel_um() * BLOCK_PX

    def shares(self, sites: Sequence[Site], format: TileFormat) -> np.ndarray:
        """Roughly the share of each site that is tissue; above 0 wherever any touches it."""
        from scipy.spatial import KDTree

        if not len(self.points_um):
            return np.zeros(len(sites))
        reach = np.array(format.size_um) / 2 + self.cell_um / 2

        def scaled(points: np.ndarray) -> np.ndarray:
            return np.column_stack(turn(points[:, 0], points[:, 1], -format.rotation_deg)) / reach

        centres = np.array([(site.x_um, site.y_um) for site in sites]) + format.half_diagonal_um
        tree = KDTree(scaled(self.points_um))
        counts = tree.query_ball_point(scaled(centres), 1.0, p=np.inf, return_length=True)
        return np.minimum(np.asarray(counts) * self.cell_um**2 / (4 * reach.prod()), 1.0)


def solid(mask: np.ndarray) -> np.ndarray:
    """A few of the cells that lie well inside tissue: good places to focus."""
    inside = ndimage.minimum_filter(mask, 7, mode="nearest")
    step = max(1, max(mask.shape) // 12)
    sparse = np.zeros_like(mask)
    sparse[step // 2 :: step, step // 2 :: step] = True
    return inside & sparse
