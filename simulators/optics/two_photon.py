"""Two-photon fluorescence and second-harmonic light from wherever the beam is."""

import functools
import math

import numpy as np
from numba import njit
from scipy import ndimage

from ..specimens import COLLAGEN, CYTOPLASM, NUCLEI, NUCLEOLI, Patch, Specimen
from ..world import World

TPF, SHG = 0, 1
REFERENCE_MW = 20.0
PHOTONS_PER_US = 8.0
"""Detected from dense tissue at the reference power."""
_SPOT_SIGMA_UM = 0.3
_BLUR_PER_DEFOCUS = 0.2
_HALF_SECTION_UM = 5.0
_AXIAL_UM = 5.0
_GLASS_GLOW = 0.004
_VIGNETTE_UM = 640.0
_CHUNK_PX = 192


def emission(specimen: Specimen, patch: Patch, defocus_um: float = 0.0) -> np.ndarray:
    """The (TPF or SHG, y, x) brightness that the focal spot excites; dense tissue gives 1."""
    sigma_px = (
        math.hypot(_SPOT_SIGMA_UM, _BLUR_PER_DEFOCUS * min(abs(defocus_um), 40)) / patch.pitch_um
    )
    margin = math.ceil(3 * sigma_px)
    tissue = specimen.render(patch.grown(margin))
    tpf = (
        tissue[CYTOPLASM] + 0.3 * tissue[COLLAGEN] + 0.08 * tissue[NUCLEI] + 0.4 * tissue[NUCLEOLI]
    )
    light = ndimage.gaussian_filter(
        np.stack([tpf, tissue[COLLAGEN]]), (0, sigma_px, sigma_px), truncate=3
    )
    light /= 1 + (max(0.0, abs(defocus_um) - _HALF_SECTION_UM) / _AXIAL_UM) ** 2
    light[TPF] += _GLASS_GLOW
    return light[:, margin:-margin, margin:-margin]


def vignetting(x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
    """The share of the signal that is left at a beam offset from the axis."""
    return 1 / (1 + (x_um**2 + y_um**2) / _VIGNETTE_UM**2)


class TwoPhotonOptics:
    """Renders the specimen in small chunks as the beam reaches them."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._chunk = functools.lru_cache(maxsize=256)(self._render_chunk)

    def brightness(
        self, channel: int, beam_um: np.ndarray, times: np.ndarray, pitch_um: float
    ) -> np.ndarray:
        """For each (x or y, sample) beam offset, relative to dense tissue on the axis."""
        x, y = (beam_um + self._world.axis_um(times)) / pitch_um
        i, j = np.floor(x / _CHUNK_PX).astype(np.int64), np.floor(y / _CHUNK_PX).astype(np.int64)
        ends = np.flatnonzero((np.diff(i) != 0) | (np.diff(j) != 0)) + 1
        starts, out = np.concatenate([[0], ends]), np.empty(len(x))
        stops, runs = np.concatenate([ends, [len(x)]]), np.stack([i[starts], j[starts]], axis=1)
        for column, row in set(map(tuple, runs.tolist())):
            centre = ((column + 0.5) * _CHUNK_PX * pitch_um, (row + 0.5) * _CHUNK_PX * pitch_um)
            defocus_um = round(4 * self._world.defocus_um(*centre, times[-1])) / 4
            chunk = self._chunk(column, row, pitch_um, defocus_um)[channel]
            mine = (runs[:, 0] == column) & (runs[:, 1] == row)
            _interpolate(
                chunk, x, y, column * _CHUNK_PX, row * _CHUNK_PX, starts[mine], stops[mine], out
            )
        return out * vignetting(*beam_um)

    def _render_chunk(
        self, column: int, row: int, pitch_um: float, defocus_um: float
    ) -> np.ndarray:
        side_um = _CHUNK_PX * pitch_um
        patch = Patch(column * side_um, row * side_um, pitch_um, _CHUNK_PX + 1, _CHUNK_PX + 1)
        return np.ascontiguousarray(emission(self._world.specimen, patch, defocus_um))


@njit(nogil=True, cache=True)
def _interpolate(
    chunk: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    left: int,
    top: int,
    starts: np.ndarray,
    stops: np.ndarray,
    out: np.ndarray,
) -> None:
    for run in range(len(starts)):
        for n in range(starts[run], stops[run]):
            j, i = min(int(x[n] - left), _CHUNK_PX - 1), min(int(y[n] - top), _CHUNK_PX - 1)
            u, v = x[n] - left - j, y[n] - top - i
            upper = chunk[i, j] * (1 - u) + chunk[i, j + 1] * u
            out[n] = upper * (1 - v) + (chunk[i + 1, j] * (1 - u) + chunk[i + 1, j + 1] * u) * v
