"""A specimen says what is where; the optics of each modality decide how that looks."""

from typing import NamedTuple

import numpy as np

NUCLEI, NUCLEOLI, CYTOPLASM, COLLAGEN = range(4)
GLASS = "background"


class Patch(NamedTuple):
    """A grid on the sample. Pixel (i, j) is the point (x_um + j·pitch_um, y_um + i·pitch_um)."""

    x_um: float
    y_um: float
    pitch_um: float
    height: int
    width: int

    def typed(self) -> "Patch":
        """With exact field types, so that numba compiles one version of each kernel."""
        return Patch(float(self.x_um), float(self.y_um), float(self.pitch_um), *map(int, self[3:]))

    def grown(self, margin: int) -> "Patch":
        """With so many more pixels on every side."""
        x_um, y_um = (at - margin * self.pitch_um for at in (self.x_um, self.y_um))
        return Patch(x_um, y_um, self.pitch_um, self.height + 2 * margin, self.width + 2 * margin)


class Specimen:
    """Bare glass, and the base of all specimens. Any patch gives the same tissue at one point."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def render(self, patch: Patch) -> np.ndarray:
        """Float32 (substance, y, x) densities, 1 being dense: NUCLEI to COLLAGEN."""
        return np.zeros((4, patch.height, patch.width), np.float32)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the values in `truth`."""
        return (GLASS,)

    def truth(self, patch: Patch) -> np.ndarray:
        """The (y, x) index into `classes` at each point; 0 is glass."""
        return np.zeros((patch.height, patch.width), np.uint8)

    def height_um(self, x_um: float, y_um: float) -> float:
        """How far the section lies from its focus position at the origin."""
        return 0.0


SPECIMENS = {"glass": Specimen}
