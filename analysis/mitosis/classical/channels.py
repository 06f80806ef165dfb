"""The colour channels that ITM²C chooses among, each from 0 to 255."""

from collections.abc import Callable, Sequence

import numpy as np

from ....acquire.tile import RGB

_LEVELS = np.arange(256, dtype=np.float32) / 255
_LINEAR = np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_DENSITY = -np.log(np.maximum(_LEVELS, 1 / 255))
_LUMINANCE = np.array([0.212671, 0.715160, 0.072169], np.float32)
_HAEMATOXYLIN = np.array([1.878, -0.066, -0.602], np.float32)
"""The first column of the inverse of Ruifrok and Johnston's stain matrix."""
_DENSEST = 4.0


def blue_ratio(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = rgb.astype(np.float32)
    others = 1 + red + green
    return 100 * blue / others * 256 / (others + blue)


def _mix(table: np.ndarray, weights: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    red, green, blue = ((table * w).take(plane) for w, plane in zip(weights, rgb, strict=True))
    return red + green + blue


def _lightness(rgb: np.ndarray) -> np.ndarray:
    """L* is the same in Lab and in Luv."""
    y = _mix(_LINEAR, _LUMINANCE, rgb)
    return 2.55 * np.where(y > 0.008856, 116 * np.cbrt(y) - 16, 903.3 * y)


def _saturation(rgb: np.ndarray) -> np.ndarray:
    return np.ptp(rgb, axis=0) * np.float32(255) / np.maximum(rgb.max(axis=0), 1)


_DERIVED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "value": lambda rgb: rgb.max(axis=0),
    "saturation": _saturation,
    "lightness": _lightness,
    "haematoxylin": lambda rgb: _mix(_DENSITY, _HAEMATOXYLIN, rgb) * (255 / _DENSEST),
    "blue_ratio": blue_ratio,
}
COLOUR_CHANNELS = (*RGB, *_DERIVED)


def channel(name: str, pixels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """One of the uint8 (channel, ...) `pixels`, or what is derived from their colours."""
    if name in names:
        return pixels[names.index(name)]
    values = _DERIVED[name](pixels)
    return values if values.dtype == np.uint8 else (values + 0.5).clip(0, 255).astype(np.uint8)
