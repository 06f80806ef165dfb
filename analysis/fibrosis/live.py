"""The collagen share of single tiles, while the rest of the slide is still unknown."""

import math

import numpy as np

from ..interface import Row
from .anatomy import find_gaps
from .levels import Levels, Thresholder
from .runs import Runs

_SAMPLES_PER_TILE = 4096
_MAX_SAMPLES = 200_000
_REFRESH_AFTER_GROWTH = 1.1
_MIN_TISSUE_SHARE = 0.01


def tile_row(collagen_px: float, tissue_px: float, seen_px: float) -> Row:
    enough = tissue_px > _MIN_TISSUE_SHARE * seen_px
    return {
        "shg_percent": float(100 * collagen_px / tissue_px) if enough else None,
        "tissue_share": float(tissue_px / max(seen_px, 1)),
    }


class LiveCollagen:
    """Its thresholds are those of all the tiles so far, so they approach the slide's."""

    def __init__(self, thresholder: Thresholder) -> None:
        self._thresholder = thresholder
        self._samples: dict[int, np.ndarray] = {}
        self._levels, self._tiles_in_levels = Levels(math.inf, math.inf), 0

    def read(self, number: int, pair: np.ndarray) -> Row:
        thresholder, size = self._thresholder, pair[0].size
        means, samples = thresholder.sample(pair, max(1, math.isqrt(size // _SAMPLES_PER_TILE)))
        levels = self._with_samples(number, samples.reshape(len(samples), -1))
        mask = thresholder.smoothed(pair[1]) > levels.shg
        collagen = Runs.of(mask).without_specks(thresholder.min_string_px)
        share = collagen.tally(thresholder.cell_px, means.shape) / thresholder.cell_px**2
        min_cells = thresholder.settings.min_hole_um / thresholder.cell_um
        gaps = find_gaps(means > levels.tpef, share, np.ones(means.shape, bool), min_cells)
        return tile_row(collagen.lengths.sum(), np.where(gaps, share, 1).mean() * size, size)

    def _with_samples(self, number: int, samples: np.ndarray) -> Levels:
        retaken, self._samples[number] = number in self._samples, samples
        count, no_tissue = len(self._samples), self._levels.tpef == math.inf
        if retaken or no_tissue or count >= _REFRESH_AFTER_GROWTH * self._tiles_in_levels:
            share = max(1, _MAX_SAMPLES // count)
            pool = [each[:, :: -(-each.shape[1] // share)] for each in self._samples.values()]
            self._levels = self._thresholder.levels(np.concatenate(pool, axis=1))
            self._tiles_in_levels = count
        return self._levels
