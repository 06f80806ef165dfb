"""Nuclei that may be dividing: smoothing, a threshold, morphology, and an active contour.

The threshold is on the contrast with the surroundings, so it holds across stain strengths, and a
candidate depends only on the pixels near it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ....acquire.images import Window
from ....acquire.images.image import block_mean
from .channels import channel
from .contour import outline
from .recipe import Recipe

GRID_PX = 2
"""The response is smooth, so it is computed on blocks of this side."""
_PATCH_UM = 17.5
_SMOOTHING_UM, _SURROUNDINGS_UM, _BLOB_UM = 1.25, 5.0, 2.2
_OPENING_UM, _PEAKS_APART_UM, _EDGE_UM = 1.5, 6.5, 0.4
_TRUNCATE = 2.5


class Candidates(NamedTuple):
    corners: np.ndarray
    """(candidate, 2): the x and y of the patch around each."""
    masks: np.ndarray
    """(candidate, y, x): its region in that patch."""
    centres: np.ndarray
    contrasts: np.ndarray


def patch_px(pixel_um: float) -> int:
    return 2 * round(_PATCH_UM / pixel_um / 2)


def margin_px(pixel_um: float) -> int:
    reach_um = _TRUNCATE * _SURROUNDINGS_UM + _OPENING_UM + _PEAKS_APART_UM / 2
    return GRID_PX * (round(reach_um / pixel_um / GRID_PX) + 3)


def find_candidates(
    pixels: np.ndarray, names: Sequence[str], inside: Window, recipe: Recipe, pixel_um: float
) -> Candidates:
    """In a (channel, y, x) block with `margin_px` around it."""
    darkness = _darkness(pixels, names, recipe)
    response = _response(block_mean(darkness, GRID_PX), recipe, GRID_PX * pixel_um)
    seeds = _seeds(response, recipe.contrast, GRID_PX * pixel_um, inside, margin_px(pixel_um))
    side = patch_px(pixel_um)
    corners = GRID_PX * seeds[:, ::-1] + GRID_PX // 2 - side // 2
    smooth = ndimage.gaussian_filter(darkness, _EDGE_UM / pixel_um, truncate=_TRUNCATE)
    masks, areas, centres = outline(smooth, corners, side, round(_SMOOTHING_UM / pixel_um))
    low, high = (area / pixel_um**2 for area in recipe.area_um2)
    kept = (areas >= low) & (areas <= high)
    found = corners, masks, corners + centres, response[tuple(seeds.T)]
    return Candidates(*(each[kept] for each in found))


def _darkness(pixels: np.ndarray, names: Sequence[str], recipe: Recipe) -> np.ndarray:
    if recipe.candidates == "blue_ratio":
        return channel("blue_ratio", pixels, names).astype(np.float32)
    return np.float32(255) - channel(recipe.candidate_band or "R", pixels, names)


def _response(darkness: np.ndarray, recipe: Recipe, pixel_um: float) -> np.ndarray:
    if recipe.candidates == "blue_ratio":
        sigma = _BLOB_UM / pixel_um
        return -(sigma**2) * ndimage.gaussian_laplace(darkness, sigma, truncate=2 * _TRUNCATE)
    near, far = (
        ndimage.gaussian_filter(darkness, sigma_um / pixel_um, truncate=_TRUNCATE)
        for sigma_um in (_SMOOTHING_UM, _SURROUNDINGS_UM)
    )
    return near - far


def _seeds(
    response: np.ndarray, contrast: float, pixel_um: float, inside: Window, margin: int
) -> np.ndarray:
    """The (y, x) of the strongest point of each nucleus, in what is left after an opening."""
    opening, apart = (
        2 * round(um / pixel_um / 2 - 0.5) + 1 for um in (_OPENING_UM, _PEAKS_APART_UM)
    )
    allowed = np.zeros(response.shape, bool)
    top, left = (max(0, at // GRID_PX) for at in (inside.y, inside.x))
    ends = inside.y + inside.height, inside.x + inside.width
    allowed[top : -(-ends[0] // GRID_PX), left : -(-ends[1] // GRID_PX)] = True
    opened = ndimage.grey_opening(response > contrast, opening) & allowed
    response = np.where(opened, response, 0)
    peaks = opened & (response == ndimage.maximum_filter(response, apart))
    edge = margin // GRID_PX
    return np.argwhere(peaks[edge:-edge, edge:-edge]) + edge
