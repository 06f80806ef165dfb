"""An endless colon section: crypts, adenomatous and malignant glands, stroma, and glass."""

import math
from functools import partial

import numpy as np

from .drawing import box, cells, chance, draw_fibre, draw_nucleus, kernel, noise
from .specimen import COLLAGEN, CYTOPLASM, GLASS, NUCLEI, NUCLEOLI, Patch, Specimen

CLASSES = (GLASS, "healthy", "adenoma_or_hyperplastic", "adenocarcinoma")
_HEALTHY, _ADENOMA, _CARCINOMA = 1, 2, 3
_MIXED = 0
_REGION_UM = 1300.0
_TILT = 2e-4
_KEYS_PER_SEED = 1000

# By class: grid spacing, radius, stretch, wobble, lumen share, nucleus spacing, rows of nuclei,
# nucleus half-length and half-width (all lengths in µm), disorder, and mucin.
_GLANDS = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        [98, 36, 0.15, 0.03, 0.17, 5.5, 1, 3.2, 2.2, 0.10, 1.0],
        [165, 62, 0.55, 0.10, 0.36, 4.2, 3, 6.0, 1.8, 0.18, 0.25],
        [105, 44, 0.60, 0.22, 0.22, 10.0, 3, 5.2, 3.9, 1.00, 0.0],
    ]
)


class Colon(Specimen):
    """`only` makes the whole slide one class, with no glass."""

    def __init__(self, seed: int = 0, only: str | None = None) -> None:
        super().__init__(seed)
        self._key, self._only = seed * _KEYS_PER_SEED, CLASSES.index(only) if only else _MIXED

    @property
    def classes(self) -> tuple[str, ...]:
        return CLASSES

    def render(self, patch: Patch) -> np.ndarray:
        out, patch = super().render(patch), patch.typed()
        _draw_stroma(out, patch, self._key, self._only)
        for kind in (_HEALTHY, _ADENOMA, _CARCINOMA):
            _draw_glands(out, patch, self._key, self._only, kind)
        _add_grain_and_glass(out, patch, self._key, self._only)
        return out

    def truth(self, patch: Patch) -> np.ndarray:
        out = super().truth(patch)
        _fill_truth(out, patch.typed(), self._key, self._only)
        return out

    def height_um(self, x_um: float, y_um: float) -> float:
        direction = 2 * math.pi * chance(0, 0, self._key)
        return _TILT * (x_um * math.cos(direction) + y_um * math.sin(direction))


SPECIMENS = {
    "colon": Colon,
    "colon-healthy": partial(Colon, only=CLASSES[_HEALTHY]),
    "colon-adenoma": partial(Colon, only=CLASSES[_ADENOMA]),
    "colon-carcinoma": partial(Colon, only=CLASSES[_CARCINOMA]),
}


@kernel
def _depth_in_tissue(x: float, y: float, key: int, only: int) -> float:
    """Positive on tissue, of which there is always some next to the origin."""
    if only != _MIXED:
        return 1.0
    near_origin = max(0.0, 1 - ((x - 500) ** 2 + (y - 400) ** 2) / 1200.0**2)
    ragged = 0.10 * noise(x, y, 330.0, key + 2) + 0.015 * noise(x, y, 35.0, key + 3)
    return noise(x, y, 2100.0, key + 1) + ragged + 0.5 * near_origin - 0.45


@kernel
def _class_at(x: float, y: float, key: int, only: int) -> int:
    if only != _MIXED:
        return only
    i = math.floor(x / _REGION_UM + 0.5 * noise(x, y, 700.0, key + 4) - 0.1)
    j = math.floor(y / _REGION_UM + 0.5 * noise(x, y, 700.0, key + 5) - 0.1)
    return 1 + int(3 * chance(i, j, key + 6))


@kernel
def _fill_truth(out: np.ndarray, patch: Patch, key: int, only: int) -> None:
    for row in range(patch.height):
        for column in range(patch.width):
            x, y = patch.x_um + column * patch.pitch_um, patch.y_um + row * patch.pitch_um
            if _depth_in_tissue(x, y, key, only) > 0:
                out[row, column] = _class_at(x, y, key, only)


@kernel
def _add_grain_and_glass(out: np.ndarray, patch: Patch, key: int, only: int) -> None:
    for row in range(patch.height):
        for column in range(patch.width):
            x, y = patch.x_um + column * patch.pitch_um, patch.y_um + row * patch.pitch_um
            cover = min(1.0, max(0.0, _depth_in_tissue(x, y, key, only) * 1500))
            grain = 0.62 + 0.4 * noise(x, y, 1.7, key + 7) + 0.36 * noise(x, y, 9.0, key + 8)
            out[CYTOPLASM, row, column] *= grain
            for substance in range(4):
                out[substance, row, column] *= cover


@kernel
def _draw_stroma(out: np.ndarray, patch: Patch, key: int, only: int) -> None:
    """Tumour stroma has long, straight, aligned fibres; healthy stroma, short crimped ones."""
    out[CYTOPLASM] = 0.3
    i0, i1, j0, j1 = cells(patch, 15.0, 50.0)
    for j in range(j0, j1):
        for i in range(i0, i1):
            x, y = (i + chance(i, j, key + 10)) * 15, (j + chance(i, j, key + 11)) * 15
            tumour = _class_at(x, y, key, only) == _CARCINOMA
            if chance(i, j, key + 12) < (0.45 if tumour else 0.1) + 0.7 * noise(
                x, y, 160.0, key + 13
            ):
                jitter = (chance(i, j, key + 14) - 0.5) * (0.4 if tumour else 1.6)
                angle, size = 7 * noise(x, y, 260.0, key + 15) + jitter, chance(i, j, key + 16)
                length, crimp = (45 + 40 * size, 0.6) if tumour else (20 + 25 * size, 1.5)
                density = (0.4 + 0.6 * chance(i, j, key + 17)) * (1.0 if tumour else 0.7)
                draw_fibre(out, patch, x, y, length, 1.1 + 1.3 * size, angle, crimp, density)
    i0, i1, j0, j1 = cells(patch, 10.0, 7.0)
    for j in range(j0, j1):
        for i in range(i0, i1):
            x, y = (i + chance(i, j, key + 20)) * 10, (j + chance(i, j, key + 21)) * 10
            if chance(i, j, key + 22) < 0.2 + 0.6 * noise(x, y, 120.0, key + 23):
                spindle, angle = chance(i, j, key + 24) ** 3, 7 * noise(x, y, 260.0, key + 15)
                draw_nucleus(out, patch, x, y, 2.4 + 3 * spindle, 2.3 - spindle, angle, 0.95, 0.0)


@kernel
def _draw_glands(out: np.ndarray, patch: Patch, key: int, only: int, kind: int) -> None:
    spacing, radius, stretch, wobble = _GLANDS[kind, :4]
    reach = radius * 1.2 * (1 + stretch) * (1 + 2 * wobble) * 1.1
    i0, i1, j0, j1 = cells(patch, spacing, reach + spacing)
    own = key + 100 * kind
    for j in range(j0, j1):
        for i in range(i0, i1):
            scatter = 0.2 + 0.6 * _GLANDS[kind, 9]
            x = (i + 0.5 * (j % 2) + scatter * chance(i, j, own)) * spacing
            y = (j + scatter * chance(i, j, own + 1)) * spacing
            top, bottom, left, right = box(patch, x, y, reach)
            if top >= bottom or left >= right or _class_at(x, y, key, only) != kind:
                continue
            size = radius * (0.85 + 0.35 * chance(i, j, own + 2))
            long = 1 + stretch * chance(i, j, own + 3)
            angle = 5 * noise(x, y, 500.0, own + 4) + chance(i, j, own + 5)
            shape = x, y, size * long, size / math.sqrt(long), angle, wobble
            name = int(chance(i, j, own + 6) * (1 << 24))
            _fill_gland(out, patch, shape, kind, name, reach)
            _ring_with_nuclei(out, patch, shape, kind, name)


Shape = tuple[float, float, float, float, float, float]
"""A gland's centre, half-axes, angle and wobble."""


@kernel
def _outline(theta: float, wobble: float, name: int) -> float:
    return 1 + wobble * (math.sin(3 * theta + name % 7) + 0.7 * math.sin(5 * theta + name % 11))


@kernel
def _fill_gland(
    out: np.ndarray, patch: Patch, shape: Shape, kind: int, name: int, reach: float
) -> None:
    x, y, long, short, angle, wobble = shape
    lumen, mucin = _GLANDS[kind, 4] * (0.4 + 1.1 * chance(name, 0, 1)), _GLANDS[kind, 10]
    cos, sin, columns = math.cos(angle), math.sin(angle), round((long + short) / 4.5)
    top, bottom, left, right = box(patch, x, y, reach)
    for row in range(top, bottom):
        dy = patch.y_um + row * patch.pitch_um - y
        for column in range(left, right):
            dx = patch.x_um + column * patch.pitch_um - x
            u, v = (dx * cos + dy * sin) / long, (dy * cos - dx * sin) / short
            if u * u + v * v > (1.08 + 1.9 * wobble) ** 2:
                continue
            theta = math.atan2(v, u)
            r = math.hypot(u, v) / _outline(theta, wobble, name)
            if r > 1:  # the basement membrane, which invasive glands have lost
                membrane = max(0.0, 1 - abs((r - 1) * short - 1.2)) * (kind != _CARCINOMA)
                strength = 0.25 + 0.6 * noise(x + dx, y + dy, 14.0, 3)
                out[COLLAGEN, row, column] = max(out[COLLAGEN, row, column], membrane * strength)
                continue
            place = (theta / (2 * math.pi) + 0.5) * columns
            across = 2 * (place % 1) - 1
            cytoplasm = (0.6 + 0.3 * chance(name, int(place), 2)) * (1 - 0.3 * across**8)
            if chance(name, int(place), 3) < 0.7 * mucin:  # a goblet cell
                inside = 1 - (across / 0.9) ** 2 - ((r - lumen - 0.27) / 0.25) ** 2
                cytoplasm *= 1 - 0.8 * min(1.0, max(0.0, 4 * inside))
            out[CYTOPLASM, row, column] = cytoplasm * min(1.0, max(0.03, (r - lumen) * short))
            out[NUCLEI, row, column] = out[NUCLEOLI, row, column] = out[COLLAGEN, row, column] = 0


@kernel
def _ring_with_nuclei(out: np.ndarray, patch: Patch, shape: Shape, kind: int, name: int) -> None:
    x, y, long, short, angle, wobble = shape
    gap, layers, length, width, disorder = _GLANDS[kind, 5:10]
    cos, sin = math.cos(angle), math.sin(angle)
    for layer in range(int(layers)):
        depth = 1 - (1.4 * length + layer * (1.1 + 0.7 * disorder) * length) / short
        count = int(math.pi * (long + short) * depth / gap / (1 + 0.25 * layer))
        for index in range(count):
            own = 10 * layer + 10
            theta = 2 * math.pi * (index + (0.3 + disorder) * chance(name, index, own)) / count
            r = (depth + (chance(name, index, own + 1) - 0.5) * 0.06) * _outline(
                theta, wobble, name
            )
            u, v = r * long * math.cos(theta), r * short * math.sin(theta)
            facing = math.atan2(long * math.sin(theta), short * math.cos(theta)) + angle
            facing += 3 * disorder * (chance(name, index, own + 2) - 0.5)
            size = 1 + (0.15 + 0.6 * disorder) * (chance(name, index, own + 3) - 0.5)
            at_x, at_y = x + u * cos - v * sin, y + u * sin + v * cos
            density, nucleolus = 0.95 - 0.25 * disorder, 1.3 * disorder * size
            draw_nucleus(
                out, patch, at_x, at_y, length * size, width * size, facing, density, nucleolus
            )
