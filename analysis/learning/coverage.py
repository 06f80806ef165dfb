"""How much of each window is tissue, and how much is clipped, in the image's own pixels."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import ndimage

from ...acquire.cores import cores
from ...acquire.images.image import block_mean
from ...acquire.quality import BLOCK_PX, full_scale, is_transmitted, tissue_mask
from ...acquire.tile import PixelFormat
from .prepare import Cut, View

_MIN_CHROMA, _DARK = 0.03, 0.7
_STRIP_PX = 48 * BLOCK_PX
"""Strips stay in the caches, and are shared between the cores."""


def coverage(view: View, cut: Cut, side: int, stride: int, core: int) -> np.ndarray:
    """The (tissue or saturated, y, x) shares of the central `core` pixels of each window."""
    measure = partial(_masks, format=view.image.format)
    strips = np.split(cut.raw, range(_STRIP_PX, cut.raw.shape[1] - _STRIP_PX, _STRIP_PX), axis=1)
    if len(strips) == 1:
        shares = measure(cut.raw)
    else:
        with ThreadPoolExecutor(cores()) as pool:
            shares = np.concatenate(list(pool.map(measure, strips)), axis=1)
    for axis, nearest in ((1, cut.rows), (2, cut.columns)):
        shares = shares.take(nearest[::BLOCK_PX] // BLOCK_PX, axis)
        centres = (np.arange(0, len(nearest) - side + 1, stride) + side // 2) // BLOCK_PX
        shares = ndimage.uniform_filter1d(shares, max(1, core // BLOCK_PX), axis)
        shares = shares.take(centres, axis)
    return shares


def _masks(raw: np.ndarray, format: PixelFormat) -> np.ndarray:
    tissue, top = tissue_mask(raw[None], format), full_scale(format)
    if format.rgb and is_transmitted(format):  # under a dim lamp, glass is grey
        colours = block_mean(raw, BLOCK_PX) / (top or 1.0)
        tissue &= (np.ptp(colours, axis=0) > _MIN_CHROMA) | (colours.min(axis=0) < _DARK)
    clipped = np.zeros(tissue.shape, np.float32)
    if top and not is_transmitted(format) and raw.max() >= 0.98 * top:
        clipped = block_mean(raw.max(axis=0) >= 0.98 * top, BLOCK_PX)
    return np.stack([tissue, clipped], dtype=np.float32)
