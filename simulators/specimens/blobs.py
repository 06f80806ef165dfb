"""Ragged ellipses that divide a section into regions, and cells that are quick to draw."""

import math

import numpy as np
from scipy import ndimage

from .drawing import box, kernel
from .specimen import CYTOPLASM, NUCLEI, NUCLEOLI, Patch

Blobs = np.ndarray
"""Rows of (label, x, y, half-width, half-height) in µm. Later rows cover earlier ones."""

_RIPPLE_REACH_UM = 90.0
_TEXELS_PER_UM = 4.0
_TEXELS = 512
_THINNEST_UM = 1.9
"""Thinner nuclei have cytoplasm above and below them."""


def _make_grain() -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((_TEXELS, _TEXELS))
    smooth = ndimage.gaussian_filter(white, 2.2, mode="wrap")
    return (smooth / smooth.std()).astype(np.float32)


GRAIN = _make_grain()
"""Periodic unit-variance texture. Looking it up costs a tenth of computing noise."""


@kernel
def ripple(along: float, key: int) -> float:
    """How far an outline is pushed sideways at this coordinate."""
    phase = key * 0.001
    return 36 * math.sin(along / 210 + 7 * phase) + 4 * math.sin(along / 23 + 3 * phase)


@kernel
def radius_squared(blob: np.ndarray, x: float, y: float, key: int) -> float:
    """1 on the blob's outline."""
    u = (x - blob[1] + ripple(y, key) - ripple(blob[2], key)) / blob[3]
    v = (y - blob[2] + ripple(x, key + 500) - ripple(blob[1], key + 500)) / blob[4]
    return u * u + v * v


@kernel
def label_at(blobs: Blobs, x: float, y: float, key: int) -> int:
    for blob in blobs[::-1]:
        near_x = abs(x - blob[1]) < blob[3] + _RIPPLE_REACH_UM
        near = near_x and abs(y - blob[2]) < blob[4] + _RIPPLE_REACH_UM
        if near and radius_squared(blob, x, y, key) < 1:
            return int(blob[0])
    return 0


@kernel
def paint_labels(out: np.ndarray, patch: Patch, blobs: Blobs, key: int) -> None:
    """What `label_at` gives, for every pixel."""
    xs = patch.x_um + np.arange(patch.width) * patch.pitch_um
    pushed = np.array([ripple(x, key + 500) for x in xs])
    for label, x, y, half_width, half_height in blobs:
        top, bottom, left, right = box(patch, x, y, max(half_width, half_height) + _RIPPLE_REACH_UM)
        y0 = y + ripple(x, key + 500)
        for row in range(top, bottom if left < right else top):
            at = patch.y_um + row * patch.pitch_um
            x0, line = x - ripple(at, key) + ripple(y, key), out[row, left:right]
            across, down = xs[left:right], pushed[left:right]
            for n in range(len(line)):
                u, v = (across[n] - x0) / half_width, (at + down[n] - y0) / half_height
                line[n] = np.uint8(label) if u * u + v * v < 1 else line[n]


@kernel
def fill_cytoplasm(
    out: np.ndarray, patch: Patch, labels: np.ndarray, levels: np.ndarray, grain: np.ndarray
) -> None:
    """`levels` has a row of substance densities for each label."""
    xs = patch.x_um + np.arange(patch.width) * patch.pitch_um
    fine = np.floor(xs * _TEXELS_PER_UM).astype(np.int64).astype(np.uint16) % np.uint16(_TEXELS)
    coarse = np.floor(xs * 0.37).astype(np.int64).astype(np.uint16) % np.uint16(_TEXELS)
    for row in range(patch.height):
        y = patch.y_um + row * patch.pitch_um
        near, far = (
            grain[math.floor(y * _TEXELS_PER_UM) % _TEXELS],
            grain[math.floor(y * 0.37) % _TEXELS],
        )
        line, kinds = out[CYTOPLASM, row], labels[row]
        for n in range(patch.width):
            texture = np.float32(1) + np.float32(0.1) * (near[fine[n]] + far[coarse[n]])
            line[n] = levels[kinds[n]] * texture


@kernel
def stamp_nucleus(
    out: np.ndarray,
    patch: Patch,
    shape: tuple[float, float, float, float, float],
    density: float,
    nucleolus_um: float,
    grain: np.ndarray,
) -> None:
    """`shape` is the centre, the two half-axes and the angle."""
    x, y, length, width, angle = shape
    top, bottom, left, right = box(patch, x, y, 1.08 * max(length, width))
    cos, sin, own = math.cos(angle), math.sin(angle), int(abs(x * 977 + y * 131)) % 400
    spot_x, spot_y, spot = 0.25 * length * cos, 0.25 * length * sin, nucleolus_um**2
    displaced = 0.8 if width > _THINNEST_UM else 0.0
    along_x, along_y, across_x, across_y = cos / length, sin / length, -sin / width, cos / width
    for row in range(top, bottom):
        dy = patch.y_um + row * patch.pitch_um - y
        texture = grain[(own * 7 + int(dy * _TEXELS_PER_UM + 64)) & (_TEXELS - 1)]
        nuclei, cytoplasm = out[NUCLEI, row], out[CYTOPLASM, row]
        for column in range(np.uint32(left), np.uint32(max(left, right))):
            dx = patch.x_um + column * patch.pitch_um - x
            u, v = dx * along_x + dy * along_y, dx * across_x + dy * across_y
            cover = min(1.0, (1.16 - u * u - v * v) * 3)
            if cover > 0:
                texel = np.uint32((own + int(dx * _TEXELS_PER_UM + 64)) & (_TEXELS - 1))
                chromatin = density * (1 + 0.13 * texture[texel])
                if spot:
                    inside = 1.3 - ((dx - spot_x) ** 2 + (dy - spot_y) ** 2) / spot
                    out[NUCLEOLI, row, column] = nucleolus = min(1.0, max(0.0, 2 * inside))
                    chromatin *= 1 - 0.6 * nucleolus
                nuclei[column] += cover * (chromatin - nuclei[column])
                cytoplasm[column] *= 1 - displaced * cover


@kernel
def scale_disc(
    plane: np.ndarray, patch: Patch, x: float, y: float, half_axes: tuple[float, float], by: float
) -> None:
    """Multiplies an upright ellipse of one substance, with a soft edge."""
    top, bottom, left, right = box(patch, x, y, max(half_axes))
    edge = min(half_axes) / 2
    for row in range(top, bottom):
        v, line = (patch.y_um + row * patch.pitch_um - y) / half_axes[1], plane[row]
        for column in range(np.uint32(left), np.uint32(max(left, right))):
            u = (patch.x_um + column * patch.pitch_um - x) / half_axes[0]
            line[column] *= 1 + (by - 1) * min(1.0, max(0.0, (1 - u * u - v * v) * edge))
