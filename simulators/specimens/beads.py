"""Test slides: scattered spheres, and a featureless fluorescent plate."""

from functools import partial

import numpy as np

from .drawing import box, cells, chance, kernel
from .specimen import COLLAGEN, CYTOPLASM, GLASS, NUCLEI, Patch, Specimen

WATER = 1.33
_SPACING_UM = 45.0


class Beads(Specimen):
    """Fluorescent spheres in water, which never touch. Polystyrene unless `index` says else."""

    def __init__(self, seed: int = 0, index: float = 1.59, diameter_um: float = 10.0) -> None:
        super().__init__(seed)
        self.index, self.diameter_um = index, diameter_um

    @property
    def classes(self) -> tuple[str, ...]:
        return GLASS, "bead"

    def centres_um(self, patch: Patch) -> np.ndarray:
        """(bead, x or y) for the beads in and next to a patch."""
        i0, i1, j0, j1 = cells(patch.typed(), _SPACING_UM, self.diameter_um)
        play_um, key = max(0.0, _SPACING_UM - 2 * self.diameter_um), self.seed * 1000
        places = [
            (i + 0.5, j + 0.5, chance(i, j, key) - 0.5, chance(i, j, key + 1) - 0.5)
            for j in range(j0, j1)
            for i in range(i0, i1)
        ]
        return np.array(places)[:, :2] * _SPACING_UM + np.array(places)[:, 2:] * play_um

    def thickness_um(self, patch: Patch) -> np.ndarray:
        out = np.zeros(patch[3:], np.float32)
        _draw_spheres(out, patch.typed(), self.centres_um(patch), self.diameter_um / 2)
        return out

    def path_um(self, patch: Patch) -> np.ndarray:
        """The optical path beyond that through the medium."""
        return self.thickness_um(patch) * np.float32(self.index - WATER)

    def truth(self, patch: Patch) -> np.ndarray:
        return (self.thickness_um(patch) > 0).astype(np.uint8)

    def render(self, patch: Patch) -> np.ndarray:
        out = super().render(patch)
        out[NUCLEI] = out[CYTOPLASM] = 0.8 * self.thickness_um(patch) / self.diameter_um
        return out


class Plate(Specimen):
    """An even glow in every channel, for flat fields."""

    @property
    def classes(self) -> tuple[str, ...]:
        return GLASS, "plate"

    def truth(self, patch: Patch) -> np.ndarray:
        return super().truth(patch) + 1

    def render(self, patch: Patch) -> np.ndarray:
        out = super().render(patch)
        out[[NUCLEI, CYTOPLASM, COLLAGEN]] = 0.6
        return out


SPECIMENS = {"beads": Beads, "beads-weak": partial(Beads, index=WATER + 0.02), "plate": Plate}


@kernel
def _draw_spheres(out: np.ndarray, patch: Patch, centres: np.ndarray, radius: float) -> None:
    for x, y in centres:
        top, bottom, left, right = box(patch, x, y, radius)
        for row in range(top, bottom):
            dy = patch.y_um + row * patch.pitch_um - y
            for column in range(left, right):
                dx = patch.x_um + column * patch.pitch_um - x
                out[row, column] += 2 * max(0.0, radius**2 - dx**2 - dy**2) ** 0.5
