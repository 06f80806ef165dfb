"""Sections that do not lie flat."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .colon import Colon
from .drawing import chance
from .lung import Lung
from .lymph_node import LymphNode
from .specimen import Patch, Specimen


class Uneven(Specimen):
    """Any specimen on a tilted slide, with waves as a section has after it has dried."""

    def __init__(
        self,
        flat: Specimen,
        tilt_um_per_mm: float = 5.0,
        wave_um: float = 4.0,
        period_um: float = 4e3,
    ) -> None:
        super().__init__(flat.seed)
        self._flat, self._wave_um = flat, wave_um
        self._tilt, self._wavenumber = tilt_um_per_mm / 1000, 2 * math.pi / period_um
        self._direction = 2 * math.pi * chance(1, 1, flat.seed)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._flat.classes

    def render(self, patch: Patch) -> np.ndarray:
        return self._flat.render(patch)

    def truth(self, patch: Patch) -> np.ndarray:
        return self._flat.truth(patch)

    def height_um(self, x_um: float, y_um: float) -> float:
        downhill = x_um * math.cos(self._direction) + y_um * math.sin(self._direction)
        waves = math.sin(self._wavenumber * x_um) * math.cos(0.8 * self._wavenumber * y_um)
        return self._tilt * downhill + self._wave_um * waves


def _uneven(make: Callable[[int], Specimen], seed: int = 0) -> Specimen:
    return Uneven(make(seed))


SPECIMENS = {
    f"{name}-uneven": partial(_uneven, make)
    for name, make in {"colon": Colon, "lymph-node": LymphNode, "lung": Lung}.items()
}
