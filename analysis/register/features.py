"""What two modalities have in common: fine contrast, and the direction of fibres and edges.

Both are divided by their local strength, so that no bright spot outweighs the rest, and have no
local mean, so that their product is near zero for unrelated tissue.
"""

import math

import numpy as np
from scipy import ndimage

from . import geometry as geo
from .kernels import resample

_FINE_PX, _COARSE_PX, _LOCAL_PX = 0.45, 1.6, 5.0
_DIRECTION_PX = 0.7
_DIRECTION_WEIGHT = 1.1
NODE_PX = 4
_QUIET = 1.0
"""Areas with less than this multiple of the mean strength, noise for one, stay faint."""


def warped(layers: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Float32 layers on a grid whose points `matrix` takes to theirs; zero outside."""
    side = max(shape)
    nodes = geo.apply(matrix, np.array([[[0, 0], [side, 0]], [[0, side], [side, side]]]) + 0.5)
    return warped_at(layers, nodes, shape, side)


def warped_at(
    layers: np.ndarray, nodes: np.ndarray, shape: tuple[int, int], node_px: int = NODE_PX
) -> np.ndarray:
    """As `warped`, given where every `node_px`th pixel of the grid lies."""
    out = np.zeros((len(layers), *shape), np.float32)
    resample(layers, nodes, node_px, False, False, out)
    return out


def _blur(layers: np.ndarray, sigma_px: float) -> np.ndarray:
    return ndimage.gaussian_filter(layers, sigma_px, mode="constant", truncate=3, axes=(-2, -1))


def _mean_of_valid(layers: np.ndarray, sigma_px: float) -> np.ndarray:
    """Blurs all layers but the last, which is their weight, so that padding makes no edge."""
    blurred = _blur(layers, sigma_px)
    return blurred[:-1] / np.maximum(blurred[-1], 1e-4)


def band_pass(layers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a view's two layers: its fine contrast, the view made smooth, and the weight of both."""
    smooth = _mean_of_valid(layers, _FINE_PX)[0]
    weight = np.clip(2 * layers[1] - 1, 0, 1)
    return (smooth - _mean_of_valid(layers, _COARSE_PX)[0]) * weight, smooth, weight


def features(layers: np.ndarray) -> np.ndarray:
    """Float32 (contrast or the two parts of the doubled direction, y, x)."""
    band, smooth, weight = band_pass(layers)
    dy, dx = np.gradient(smooth) * ndimage.minimum_filter(weight, 3)
    tensor = _blur(np.stack([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]), _DIRECTION_PX)
    direction = tensor[:2] / (tensor[2] + _floor(tensor[2], weight)) * weight
    local = _mean_of_valid(np.stack([band * band, *direction, weight]), _LOCAL_PX)
    contrast = band / np.sqrt(local[0] + _floor(band * band, weight))
    return np.stack([contrast, *(_DIRECTION_WEIGHT * (direction - local[1:] * weight))])


def _floor(strength: np.ndarray, weight: np.ndarray) -> float:
    return _QUIET * float(strength.sum()) / max(float(weight.sum()), 1) + 1e-12


def turned(layers: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """As `warped`, for features: their directions turn with them."""
    out = warped(layers, matrix, shape)
    cos, sin = math.cos(2 * geo.angle_of(matrix)), math.sin(2 * geo.angle_of(matrix))
    sign = -1 if geo.is_mirrored(matrix) else 1
    out[1], out[2] = cos * out[1] + sin * out[2], sign * (cos * out[2] - sin * out[1])
    return out
