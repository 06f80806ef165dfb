"""Sliding a grid, and each of its rows, to where the fewest tiles touch tissue.

On a biopsy a few tiles across, nearly half of the tiles of a fixed grid lie on the rim.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..modalities import Imager
from ..plan import Plan, Site
from ..runner import Visit
from ..tile import TileFormat, turn
from .grid import Grid
from .tissue_map import TissueMap

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

_MOST_SHIFTS = 48
_MOST_TRIALS = 4e6
_CLEARANCES = ((0.0, 1.0), (0.5, 0.3), (1.0, 0.1), (2.0, 0.02))
"""In cells of the overview, with about the chance that tissue so near a tile gets it added."""


def tissue_tiles(
    tissue: TissueMap, sites: Sequence[Site], format: TileFormat, overlap: float
) -> np.ndarray:
    """Which tiles of one region are needed. Tissue in an overlap goes to the nearer tile."""
    grid = Grid(sites, format)
    whole, core = (tissue.shares(grid, format, each) > 0 for each in (0.0, overlap))
    return core | (whole & grid.on_border())


def fit_sites(plan: Plan, imager: Imager, tissue: TissueMap) -> tuple[list[Site], np.ndarray]:
    """The plan's sites, and which of them are needed.

    Only the grid of a shape is ours to move: one of rows and columns stays where it was asked for.
    """
    format, sites, needed = imager.format, list[Site](), []
    for region in plan.regions:
        choices = [region.sites(format, imager.microscope.rig.stage, sites[-1] if sites else None)]
        if (outline := region.outline(format)) is not None:
            slid = list(_slid(choices[0][0], outline, tissue, format, region.overlap))
            choices += [slid] * all(_within_reach(site, imager) for site in slid)
        flags = [tissue_tiles(tissue, each, format, region.overlap) for each in choices]
        best = int(np.argmin([each.sum() for each in flags]))
        sites += choices[best]
        needed.append(flags[best])
    return sites, np.concatenate(needed)


def _slid(
    first: Site, outline: "BaseGeometry", tissue: TissueMap, format: TileFormat, overlap: float
) -> Iterator[Site]:
    import shapely

    step, (low, high) = np.multiply(format.size_um, 1 - overlap), np.reshape(outline.bounds, (2, 2))
    counts = np.ceil((high - low) / step).astype(int) + 1
    shifts = int(np.clip(np.sqrt(_MOST_TRIALS / counts.prod()), 2, _MOST_SHIFTS))
    # By whole pixels, so that tiles without overlap join exactly in the mosaic.
    pixel_um = format.require_pixel_um()
    xs, ys = (
        low[axis]
        + (np.arange(counts[axis]) + 0.5) * step[axis]
        - np.rint(np.arange(shifts)[:, None] / shifts * step[axis] / pixel_um) * pixel_um
        for axis in (0, 1)
    )
    costs = np.array([_row_costs(tissue, xs, rows, step) for rows in ys])
    best = costs.min(axis=2).sum(axis=1).argmin()
    x, y = np.broadcast_arrays(xs[costs[best].argmin(axis=1)], ys[best][:, None])
    (w, h), (width, height) = step / 2 * (1 - 1e-6), format.size_um
    inside = shapely.intersects(outline, shapely.box(x - w, y - h, x + w, y + h))
    for number, (row, column) in enumerate(np.argwhere(inside).tolist(), first.tile):
        corner = float(x[row, column] - width / 2), float(y[row, column] - height / 2)
        x_um, y_um = turn(*corner, format.rotation_deg)
        yield dataclasses.replace(first, tile=number, row=row, column=column, x_um=x_um, y_um=y_um)


def _row_costs(tissue: TissueMap, xs: np.ndarray, ys: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The number of tiles to expect for each (row, shift), given (shift, column) centres."""
    costs = np.zeros((len(ys), *xs.shape))
    for cells, chance in _CLEARANCES:
        touched = tissue.share(xs, ys[:, None, None], step + 2 * cells * tissue.cell_um) > 0
        costs = np.maximum(costs, chance * touched)
    return costs.sum(axis=2)


def _within_reach(site: Site, imager: Imager) -> bool:
    try:
        imager.microscope.interlocks.check_position(*Visit.at(site, 0.0, imager).axis_um)
    except InputError:
        return False
    return True
