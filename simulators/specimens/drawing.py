"""Seeded noise and shapes for procedural tissue.

Everything is a function of position and seed alone, so patches of any size and pitch agree.
"""

import math

import numpy as np
from numba import njit

from .specimen import COLLAGEN, CYTOPLASM, NUCLEI, NUCLEOLI, Patch

kernel = njit(nogil=True, cache=True, fastmath=True)


@njit("float64(int64, int64, int64)", nogil=True, cache=True)
def chance(i: int, j: int, key: int) -> float:
    """A fixed number in [0, 1) for a grid cell and a key."""
    h = np.uint64(i * 0x1E3779B97F4A7C15 + j * 0x42B2AE3D27D4EB4F + key * 0x165667B19E3779F9)
    h = (h ^ (h >> np.uint64(32))) * np.uint64(0x3F58476D1CE4E5B9)
    h = (h ^ (h >> np.uint64(29))) * np.uint64(0x14D049BB133111EB)
    return float(h >> np.uint64(40)) / (1 << 24)


@njit("float64(float64, float64, float64, int64)", nogil=True, cache=True, fastmath=True)
def noise(x: float, y: float, scale: float, key: int) -> float:
    """Smooth noise in [0, 1) with features of about `scale`."""
    x, y = (0.8 * x + 0.6 * y) / scale, (0.8 * y - 0.6 * x) / scale
    i, j = math.floor(x), math.floor(y)
    u, v = x - i, y - j
    u, v = u * u * (3 - 2 * u), v * v * (3 - 2 * v)
    top = chance(i, j, key) * (1 - u) + chance(i + 1, j, key) * u
    return top * (1 - v) + (chance(i, j + 1, key) * (1 - u) + chance(i + 1, j + 1, key) * u) * v


@kernel
def cells(patch: Patch, size: float, reach: float) -> tuple[int, int, int, int]:
    """The grid cells (i from, i to, j from, j to) whose objects, of `reach`, can touch a patch."""
    right, bottom = (
        patch.x_um + patch.width * patch.pitch_um,
        patch.y_um + patch.height * patch.pitch_um,
    )
    return (
        math.floor((patch.x_um - reach) / size),
        math.floor((right + reach) / size) + 1,
        math.floor((patch.y_um - reach) / size),
        math.floor((bottom + reach) / size) + 1,
    )


@kernel
def box(patch: Patch, x: float, y: float, reach: float) -> tuple[int, int, int, int]:
    """The pixels (row from, row to, column from, column to) within `reach` of a point."""
    return (
        max(0, math.ceil((y - reach - patch.y_um) / patch.pitch_um)),
        min(patch.height, math.floor((y + reach - patch.y_um) / patch.pitch_um) + 1),
        max(0, math.ceil((x - reach - patch.x_um) / patch.pitch_um)),
        min(patch.width, math.floor((x + reach - patch.x_um) / patch.pitch_um) + 1),
    )


@kernel
def draw_nucleus(
    out: np.ndarray,
    patch: Patch,
    x: float,
    y: float,
    length: float,
    width: float,
    angle: float,
    density: float,
    nucleolus_um: float,
) -> None:
    """An ellipse of chromatin with half-axes `length` and `width`, which displaces the rest."""
    top, bottom, left, right = box(patch, x, y, max(length, width) * 1.1)
    cos, sin = math.cos(angle), math.sin(angle)
    for row in range(top, bottom):
        dy = patch.y_um + row * patch.pitch_um - y
        for column in range(left, right):
            dx = patch.x_um + column * patch.pitch_um - x
            along, across = dx * cos + dy * sin, dy * cos - dx * sin
            cover = min(1.0, (1.1 - math.hypot(along / length, across / width)) * 5)
            if cover > 0:
                grain = 0.75 + 0.5 * noise(x + dx, y + dy, 1.3, 11)
                spot = nucleolus_um - math.hypot(along - 0.2 * length, across)
                out[NUCLEI, row, column] += cover * (density * grain - out[NUCLEI, row, column])
                out[NUCLEOLI, row, column] = min(1.0, max(0.0, spot * 2.5))
                out[CYTOPLASM, row, column] *= 1 - 0.8 * cover
                out[COLLAGEN, row, column] *= 1 - cover


@kernel
def draw_fibre(
    out: np.ndarray,
    patch: Patch,
    x: float,
    y: float,
    length: float,
    width: float,
    angle: float,
    crimp_um: float,
    density: float,
) -> None:
    """A wavy collagen strand centred on a point, of full `length` and `width`."""
    top, bottom, left, right = box(patch, x, y, length / 2 + crimp_um + width)
    cos, sin = math.cos(angle), math.sin(angle)
    for row in range(top, bottom):
        dy = patch.y_um + row * patch.pitch_um - y
        for column in range(left, right):
            dx = patch.x_um + column * patch.pitch_um - x
            across = dy * cos - dx * sin
            if abs(across) < crimp_um + width:
                along = dx * cos + dy * sin
                off = (across - crimp_um * math.sin(along * 0.3 + x)) / width
                value = density * max(0.0, 1 - off * off) ** 2 * (1 - (2 * along / length) ** 4)
                out[COLLAGEN, row, column] = max(out[COLLAGEN, row, column], value)
