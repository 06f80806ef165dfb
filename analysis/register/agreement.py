"""How well two feature images on one grid agree, as a whole and block by block."""

import math

import numpy as np

from ...acquire.images.image import block_mean
from .kernels import block_products

_SMALL_BLOCK_PX = 8
_LARGE_BLOCKS, _LEAST_LARGE_PX = 8, 16
_ASIDE_PX = 4


def products(fixed: np.ndarray, moving: np.ndarray, block_px: int, reach_px: int) -> np.ndarray:
    """The summed product of each block at each shift, as (row, column, dy, dx)."""
    blocks = (-(-side // block_px) for side in fixed.shape[1:])
    out = np.zeros((*blocks, 2 * reach_px + 1, 2 * reach_px + 1), np.float32)
    block_products(fixed, np.pad(moving, [(0, 0), (reach_px,) * 2, (reach_px,) * 2]), block_px, out)
    return out


def block_sums(plane: np.ndarray, block_px: int) -> np.ndarray:
    padded = np.pad(plane, [(0, -side % block_px) for side in plane.shape])
    return block_mean(padded, block_px) * block_px**2


def agreement(fixed: np.ndarray, moving: np.ndarray) -> float:
    """The features' summed product, in standard deviations of chance.

    False matches are of two kinds, and the variance is the mean of an estimate that is high for
    each. Fibres that merely run the same way match about as well a few pixels aside. A few strong
    edges that happen to coincide put the whole sum in a few small blocks.
    """
    block_px = max(_LEAST_LARGE_PX, max(fixed.shape) // _LARGE_BLOCKS)
    squares = (products(fixed, moving, block_px, _ASIDE_PX) ** 2).sum(axis=(0, 1))
    aside = (squares.sum() - squares[1:-1, 1:-1].sum()) / (8 * _ASIDE_PX)
    sums = block_sums(np.einsum("lyx,lyx->yx", fixed, moving), _SMALL_BLOCK_PX)
    return float(sums.sum()) / math.sqrt((aside + (sums**2).sum()) / 2 + 1e-9)
