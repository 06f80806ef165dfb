"""Finding the sharpest focus position at one place, for a scanner or a camera."""

from collections.abc import Callable

import numpy as np

from ..modalities import Imager
from ..tile import Pixels

_GREEN_UM = 0.55
_MAX_FRAMES = 25
_MIN_SIGNIFICANCE = 5.0


def depth_of_field_um(imager: Imager) -> float:
    """The whole range that looks sharp: λ/NA² from diffraction, plus a pixel's share."""
    na = imager.microscope.rig.objective(imager.format.settings.get("objective")).na
    return _GREEN_UM / na**2 + min(imager.format.require_pixel_um(), 1.0) / na


def focus_score(pixels: Pixels) -> float:
    """The contrast of fine detail, or 0 where noise could explain it.

    It compares rows 3 apart with rows 1 apart. Shot noise adds the same to both, so it cancels.
    """
    grey = pixels[0].sum(axis=0, dtype=np.float32)
    excess = (grey[3:] - grey[:-3]) ** 2 - (grey[2:-1] - grey[1:-2]) ** 2
    clear = excess.mean() > _MIN_SIGNIFICANCE * excess.std() / np.sqrt(excess.size)
    return float(excess.mean()) if clear else 0.0


def find_focus(
    expose: Callable[[float], Pixels],
    guess_um: float,
    limits_um: tuple[float, float],
    step_um: float,
) -> float | None:
    """Climbs from the guess to the peak, in three exposures if the guess is good.

    Returns None on glass, or if the peak lies beyond the limits.
    """
    low, high = limits_um
    guess_um = min(max(guess_um, low + step_um), high - step_um)
    scores: dict[int, float] = {}

    def allowed(index: int) -> bool:
        return low - 1e-9 <= guess_um + index * step_um <= high + 1e-9

    def measure(index: int) -> None:
        scores[index] = focus_score(expose(guess_um + index * step_um))

    # Far from the section there is no detail to climb, so look further and further out.
    for index in (0, 3, -3, 6, -6, 9, -9, 13, -13, 18, -18, 24, -24):
        if not any(scores.values()) and allowed(index):
            measure(index)
    while any(scores.values()) and len(scores) < _MAX_FRAMES:
        best = max(scores, key=scores.__getitem__)
        missing = [index for index in (best + 1, best - 1) if index not in scores]
        if not missing:
            floor = scores[best] / 100
            below, top, above = np.log([max(scores[best + k], floor) for k in (-1, 0, 1)])
            curvature = 2 * top - below - above
            return guess_um + (best + (above - below) / (2 * curvature or 1)) * step_um
        if not allowed(missing[0]):
            break
        measure(missing[0])
    return None
