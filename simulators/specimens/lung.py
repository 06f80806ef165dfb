"""An endless lung section: thin-walled alveoli, and nests of carcinoma that fill them."""

import math
from functools import partial

import numpy as np

from .blobs import GRAIN, fill_cytoplasm, scale_disc, stamp_nucleus
from .drawing import cells, chance, draw_fibre, kernel, noise
from .specimen import CYTOPLASM, GLASS, Patch, Specimen

CLASSES = (GLASS, "normal", "cancer")
_MIXED, _NORMAL, _CANCER = 0, 1, 2
_ALVEOLUS_UM = 75.0
_COARSE_UM = 1.0
"""Outlines are worked out on this grid, and interpolated."""


class Lung(Specimen):
    """`only` makes the whole slide one class. Air spaces count as the tissue around them."""

    def __init__(self, seed: int = 0, only: str | None = None) -> None:
        super().__init__(seed)
        self._key, self._only = seed * 1000, CLASSES.index(only) if only else _MIXED
        self._density = np.float32(0.5 + 0.15 * chance(0, 0, self._key + 9))

    @property
    def classes(self) -> tuple[str, ...]:
        return CLASSES

    def truth(self, patch: Patch) -> np.ndarray:
        out = super().truth(patch)
        _fill_truth(out, patch.typed(), self._key, self._only)
        return out

    def render(self, patch: Patch) -> np.ndarray:
        out, patch = super().render(patch), patch.typed()
        fill_cytoplasm(out, patch, super().truth(patch), np.array([self._density]), GRAIN)
        _draw_cells(out, patch, self._key, self._only, GRAIN)
        _clear_air(out, patch, self._key, self._only)
        return out


SPECIMENS = {
    "lung": Lung,
    "lung-normal": partial(Lung, only="normal"),
    "lung-cancer": partial(Lung, only="cancer"),
}


@kernel
def _tumour(x: float, y: float, key: int, only: int) -> float:
    """From 0 in normal tissue to 1 in a tumour."""
    if only != _MIXED:
        return 1.0 if only == _CANCER else 0.0
    return min(1.0, max(0.0, (noise(x, y, 450.0, key + 1) - 0.5) * 40 + 0.5))


@kernel
def _depth_um(x: float, y: float, key: int, only: int) -> float:
    """How far a point lies inside a wall between Voronoi cells; negative in an air space."""
    u = (x + 14 * noise(x, y, 38.0, key + 2)) / _ALVEOLUS_UM
    v = (y + 14 * noise(x, y, 38.0, key + 3)) / _ALVEOLUS_UM
    nearest, second = 9.0, 9.0
    for j in range(math.floor(v) - 1, math.floor(v) + 2):
        for i in range(math.floor(u) - 1, math.floor(u) + 2):
            du, dv = (
                i + 0.15 + 0.7 * chance(i, j, key + 4) - u,
                j + 0.15 + 0.7 * chance(i, j, key + 5) - v,
            )
            distance = math.sqrt(du * du + dv * dv)
            nearest, second = min(nearest, distance), min(second, max(nearest, distance))
    half_wall = 2.8 + 3.5 * noise(x, y, 30.0, key + 6) + 17 * _tumour(x, y, key, only)
    return half_wall - (second - nearest) * _ALVEOLUS_UM / 2


@kernel
def _fill_truth(out: np.ndarray, patch: Patch, key: int, only: int) -> None:
    for row in range(patch.height):
        for column in range(patch.width):
            x, y = patch.x_um + column * patch.pitch_um, patch.y_um + row * patch.pitch_um
            out[row, column] = _CANCER if _tumour(x, y, key, only) > 0.5 else _NORMAL


@kernel
def _clear_air(out: np.ndarray, patch: Patch, key: int, only: int) -> None:
    step = max(_COARSE_UM, patch.pitch_um)
    i0, i1, j0, j1 = cells(patch, step, step)
    depth = np.empty((j1 - j0, i1 - i0))
    for j in range(j0, j1):
        for i in range(i0, i1):
            depth[j - j0, i - i0] = _depth_um(i * step, j * step, key, only)
    for row in range(patch.height):
        v = (patch.y_um + row * patch.pitch_um) / step - j0
        line = depth[int(v)] + (depth[int(v) + 1] - depth[int(v)]) * (v - int(v))
        for column in range(patch.width):
            u = (patch.x_um + column * patch.pitch_um) / step - i0
            inside = line[int(u)] + (line[int(u) + 1] - line[int(u)]) * (u - int(u))
            cover = min(1.0, max(0.0, inside / 2))
            for substance in range(4):
                out[substance, row, column] *= cover * cover * (3 - 2 * cover)


@kernel
def _draw_cells(out: np.ndarray, patch: Patch, key: int, only: int, grain: np.ndarray) -> None:
    i0, i1, j0, j1 = cells(patch, 11.5, 30.0)
    for j in range(j0, j1):
        for i in range(i0, i1):
            x = (i + 0.5 * (j % 2) + 0.7 * chance(i, j, key + 10)) * 11.5
            y = (j + 0.7 * chance(i, j, key + 11)) * 11.5
            depth, luck = _depth_um(x, y, key, only), chance(i, j, key + 12)
            size, angle = 0.7 + 0.6 * chance(i, j, key + 13), math.pi * chance(i, j, key + 14)
            if depth < 1:
                continue
            if _tumour(x, y, key, only) > 0.5:
                scale_disc(out[CYTOPLASM], patch, x, y, (7 * size, 7 * size), 0.8 + 0.7 * luck)
                stamp_nucleus(
                    out, patch, (x, y, 4.9 * size, 3.8 * size, angle), 0.9, 1.2 * size, grain
                )
            else:
                draw_fibre(out, patch, x, y, 22.0, 1.2, 2 * angle, 0.6, 0.35)
                if luck < 0.7:
                    stamp_nucleus(
                        out, patch, (x, y, 3.0 * size, 2.1 * size, angle), 0.7, 0.0, grain
                    )
