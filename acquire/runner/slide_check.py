"""Before a run is resumed: is this the same slide, in the same place?"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..store import Run
from ..tile import Tile

_CANDIDATES = 24
_MIN_STRUCTURE = 0.3
_MIN_LIKENESS = 0.4
_TOLERANCE_UM = 8.0
_LONGEST_SIDE_PX = 512


@dataclass(frozen=True)
class Comparison:
    likeness: float
    """The correlation of the two views, once aligned."""
    shift_um: float
    tolerance_um: float

    @property
    def problem(self) -> str | None:
        if self.likeness < _MIN_LIKENESS:
            return "no longer looks as it did: this is another slide, or it moved or lost focus"
        if self.shift_um > self.tolerance_um:
            return f"has moved by {self.shift_um:.0f} µm"
        return None


def _detail(image: np.ndarray) -> np.ndarray:
    """Without the shot noise, and without the vignetting that any two tiles share."""
    detail = ndimage.gaussian_filter(image, 1.5) - ndimage.gaussian_filter(image, 6)
    return (detail - detail.mean()) / (np.linalg.norm(detail - detail.mean()) + 1e-12)


def _grey(tile: Tile) -> tuple[np.ndarray, int]:
    step = -(-max(tile.pixels.shape[2:]) // _LONGEST_SIDE_PX)
    return tile.pixels[:, :, ::step, ::step].sum(axis=(0, 1), dtype=np.float32), step


def has_structure(tile: Tile) -> bool:
    """Whether two interleaved halves of a tile correlate, as they do not for noise alone."""
    grey, _ = _grey(tile)
    rows = len(grey) // 2 * 2
    return bool((_detail(grey[0:rows:2]) * _detail(grey[1:rows:2])).sum() >= _MIN_STRUCTURE)


def reference_tile(run: Run) -> Tile | None:
    """A recent, unflawed tile with clear structure, or None if all are blank."""
    sound = [record for record in reversed(run.records().values()) if not record.flaws]
    candidates = sorted(sound, key=lambda record: -round(np.nan_to_num(record.tissue_share), 1))
    tiles = (run.read(record.tile) for record in candidates[:_CANDIDATES])
    return next(filter(has_structure, tiles), None)


def compare(stored: Tile, fresh: Tile) -> Comparison:
    (before, step), (after, _) = _grey(stored), _grey(fresh)
    size = [2 * side for side in before.shape]
    spectra = [np.asarray(fft.rfft2(_detail(image), size)) for image in (before, after)]
    correlation = fft.fftshift(np.asarray(fft.irfft2(spectra[0] * spectra[1].conj(), size)))
    peak = np.array(np.unravel_index(correlation.argmax(), size)) - before.shape
    pixel_um = stored.format.require_pixel_um() * step
    return Comparison(
        float(correlation.max()),
        float(np.hypot(*peak)) * pixel_um,
        max(_TOLERANCE_UM, 2 * pixel_um),
    )
