"""The picture by which people check a registration."""

from pathlib import Path

import numpy as np

from ...acquire.images.picture import composite, display_limits, save_picture
from ...acquire.tile import PixelFormat
from . import geometry as geo
from .features import warped_at
from .refine import Grid
from .section import Section
from .solve import Solution

_LONGEST_PX = 1400
_SQUARES = 10


def save_checkerboard(
    path: Path, solution: Solution, fixed: PixelFormat, moving: PixelFormat
) -> None:
    """Squares of the two images in turn, over their common part."""
    match, pair = solution.match, solution.match.pair
    whole = np.array([0, 0, *solution.transform.fixed_size_px])
    box = pair.fixed.box if solution.problem else geo.grown(match.overlap, 0.05)
    box = geo.common(box, whole)
    grid = Grid.over(box, max(geo.size_of(box).max() / _LONGEST_PX, pair.fixed.pitch_px))
    points = geo.apply(grid.to_fixed, grid.nodes())
    ours = _shown(pair.fixed, fixed, points, grid)
    theirs = _shown(pair.moving, moving, solution.transform.to_moving(points), grid)
    rows, columns = np.indices(grid.shape) // -(-max(grid.shape) // _SQUARES)
    save_picture(
        path,
        np.where(((rows + columns) % 2 == 0)[..., None], ours, theirs),
        pixel_um=fixed.pixel_um and fixed.pixel_um * grid.pitch_px,
        simulated=fixed.simulated or moving.simulated,
        title="FAILED: the best match found"
        if solution.problem
        else "fixed (top left) and registered",
    )


def _shown(section: Section, format: PixelFormat, points: np.ndarray, grid: Grid) -> np.ndarray:
    nodes = geo.apply(np.linalg.inv(section.views[0].to_image), points)
    pixels = np.maximum(warped_at(section.pixels, nodes, grid.shape), 0)
    limits = display_limits(section.pixels[None], format)
    if not section.bright_glass:  # a square root shows faint fibres
        pixels, limits = np.sqrt(pixels), np.sqrt(limits)
    return composite(pixels[None], format, limits)
