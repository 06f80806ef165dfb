"""Surface fluorescence under 285 nm light: DAPI makes DNA blue, and terbium makes RNA green."""

import math

import numpy as np

from ..specimens import Patch, Specimen
from .sensor import blurred, digitise, in_strips

PIXEL_UM = 0.46
FRAME = (2048, 2592)
"""Height and width."""

# Rows are DAPI and terbium; columns are nuclei, nucleoli, cytoplasm and collagen.
_UPTAKE = np.array([[1.0, 0.0, 0.03, 0.16], [0.04, 1.0, 0.9, 0.2]], np.float32)
# Rows are R, G and B, as shares of full scale; columns are the two dyes.
_COLOURS = np.array([[0.05, 0.11], [0.17, 0.66], [0.7, 0.09]], np.float32)
_SPOT_SIGMA_UM = 0.38
_BLUR_PER_DEFOCUS = 0.15
_FARTHEST_UM = 80.0


def emission(specimen: Specimen, patch: Patch, defocus_um: float = 0.0) -> np.ndarray:
    """Float32 (R, G or B, y, x) shares of full scale at the reference exposure, without noise."""
    sigma_um = math.hypot(_SPOT_SIGMA_UM, _BLUR_PER_DEFOCUS * min(abs(defocus_um), _FARTHEST_UM))

    def dyes(part: Patch) -> np.ndarray:
        return np.tensordot(_UPTAKE, specimen.render(part), 1)

    return in_strips(
        lambda part: np.tensordot(_COLOURS, blurred(dyes, part, sigma_um), 1), patch, 3
    )


def frame(
    specimen: Specimen, patch: Patch, defocus_um: float = 0.0, exposure: float = 1.0, seed: int = 0
) -> np.ndarray:
    """What the camera gives at the centre of its field: uint8 (R, G or B, y, x).

    `exposure` is relative to the preset's 100 ms and LED current.
    """
    return digitise(emission(specimen, patch, defocus_um), np.random.default_rng(seed), exposure)
