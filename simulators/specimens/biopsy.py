"""Colon biopsy fragments on a slide: some tiny, one faint, on a tilted and wavy section."""

import math
from typing import NamedTuple

import numpy as np

from .colon import CLASSES, Colon
from .specimen import Patch, Specimen

WIDTH_UM, HEIGHT_UM = 6000.0, 5000.0
_TUMOUR = CLASSES.index("adenocarcinoma")
_FAINT = 0.12


class Blob(NamedTuple):
    x_um: float
    y_um: float
    radius_um: float
    stretch: float = 1.0
    angle: float = 0.0
    density: float = 1.0

    def depth_um(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Positive inside a lobed ellipse."""
        z = (x - self.x_um + 1j * (y - self.y_um)) * np.exp(-1j * self.angle)
        z = z.real / self.stretch + 1j * z.imag * self.stretch
        lobes = 1 + (self.stretch > 1) * 0.1 * np.sin(3 * np.angle(z) + 7 * self.angle)
        return self.radius_um * lobes - np.abs(z)

    def touches(self, patch: Patch) -> bool:
        reach = 1.1 * self.radius_um * self.stretch
        across = -reach < self.x_um - patch.x_um < patch.width * patch.pitch_um + reach
        return across and -reach < self.y_um - patch.y_um < patch.height * patch.pitch_um + reach


class Biopsy(Specimen):
    """Healthy mucosa over about a third of 6 × 5 mm, with small foci of carcinoma in it."""

    def __init__(self, seed: int = 0, wavy: bool = True, scale: float = 1.0) -> None:
        """`scale` enlarges the slide and its two main fragments."""
        self.size_um = width, height = scale * WIDTH_UM, scale * HEIGHT_UM
        super().__init__(seed)
        random = np.random.default_rng([seed, 8])
        self._healthy, self._tumour = Colon(seed, "healthy"), Colon(seed, "adenocarcinoma")
        self.fragments = [
            Blob(x + random.uniform(-200, 200), y + random.uniform(-200, 200), radius, *shape)
            for x, y, radius in (
                scale * np.array([(1700, 1750, 1250), (4300, 3250, 1250)])
            ).tolist()
            for shape in [(random.uniform(1.02, 1.15), random.uniform(0, math.pi))]
        ]
        self.lesions = [self._lesion_in(self.fragments[n % 2], random) for n in range(3)]
        while len(self.fragments) < 6:
            faint = len(self.fragments) == 2
            radius = 200.0 if faint else random.uniform(50, 100)
            x, y = random.uniform(radius, (width - radius, height - radius))
            if all(each.depth_um(x, y) < -radius - 150 for each in self.fragments):
                self.fragments.append(Blob(x, y, radius, density=_FAINT if faint else 1.0))
        self._tilt = random.normal(0, 1.2e-3, 2) * wavy
        directions = np.exp(1j * random.uniform(0, 2 * math.pi, 3))
        self._waves = 2 * math.pi / random.uniform(4000, 8000, 3) * directions * wavy
        self._phases = random.uniform(0, 2 * math.pi, 3)

    @staticmethod
    def _lesion_in(fragment: Blob, random: np.random.Generator) -> Blob:
        offset = (
            fragment.radius_um * random.uniform(0.1, 0.65) * np.exp(2j * np.pi * random.random())
        )
        return Blob(
            fragment.x_um + offset.real, fragment.y_um + offset.imag, random.uniform(50, 120)
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return CLASSES

    def render(self, patch: Patch) -> np.ndarray:
        density = _cover(self.fragments, patch)
        if not density.any():
            return super().render(patch)
        tissue, lesion = self._healthy.render(patch), _cover(self.lesions, patch)
        if lesion.any():
            tissue += lesion * (self._tumour.render(patch) - tissue)
        return tissue * density

    def truth(self, patch: Patch) -> np.ndarray:
        tissue = (_cover(self.fragments, patch) > 0).astype(np.uint8)
        return np.where(_cover(self.lesions, patch) > 0, _TUMOUR, tissue).astype(np.uint8)

    def height_um(self, x_um: float, y_um: float) -> float:
        x, y = x_um - self.size_um[0] / 2, y_um - self.size_um[1] / 2
        waves = np.sin(self._waves.real * x + self._waves.imag * y + self._phases) - np.sin(
            self._phases
        )
        return float(self._tilt @ (x, y) + 2.0 * waves.sum())


def _cover(blobs: list[Blob], patch: Patch) -> np.ndarray:
    x = patch.x_um + np.arange(patch.width) * patch.pitch_um
    y = patch.y_um + np.arange(patch.height)[:, None] * patch.pitch_um
    cover = np.zeros((patch.height, patch.width), np.float32)
    for blob in blobs:
        if blob.touches(patch):
            np.maximum(cover, blob.density * np.clip(blob.depth_um(x, y) / 2, 0, 1), out=cover)
    return cover


SPECIMENS = {
    "biopsy": lambda seed: Biopsy(seed, wavy=False),
    "biopsy-wavy": Biopsy,
    "biopsy-large": lambda seed: Biopsy(seed, scale=2.5),
}
