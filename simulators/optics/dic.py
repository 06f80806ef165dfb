"""Differential interference contrast with a partially coherent condenser, by Fourier optics.

z rises along the light, so a bead that delays the wave comes to a bright focus at positive z.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..specimens import Patch, Specimen
from ..specimens.beads import Beads
from .sensor import blurred, in_strips

PIXEL_UM = 0.082
FRAME = (2056, 2452)
"""Height and width."""

# The extra optical path through an unstained section of nuclei, nucleoli, cytoplasm and collagen.
_PATH_UM = np.array([[0.13, 0.07, 0.10, 0.08]], np.float32)
_SMOOTH_UM = 0.3
_CONDENSER = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if abs(i * j) < 4]
_CONDENSER_STEP = 1 / math.sqrt(5)


@dataclass(frozen=True)
class DicOptics:
    wavelength_nm: float = 550.0
    na: float = 0.75
    condenser_na: float = 0.3
    """0 gives coherent light."""
    shear_um: float = 0.3
    """0 gives plain bright field."""
    shear_deg: float = 45.0
    bias_rad: float = math.pi / 2
    defocus_index: float = 1.0
    """Of the medium in which z is measured: 1 for stage travel under a dry lens."""


def phase_rad(specimen: Specimen, patch: Patch, wavelength_nm: float = 550.0) -> np.ndarray:
    """The true float32 (y, x) phase delay, which is 0 in the bare medium."""

    def path_um(part: Patch) -> np.ndarray:
        if isinstance(specimen, Beads):
            return specimen.path_um(part)[None]
        return blurred(lambda at: np.tensordot(_PATH_UM, specimen.render(at), 1), part, _SMOOTH_UM)

    return in_strips(path_um, patch, 1)[0] * np.float32(2000 * math.pi / wavelength_nm)


class DicField:
    """One phase map, taken as periodic, and its image at any defocus."""

    def __init__(self, phase: np.ndarray, pixel_um: float, optics: DicOptics) -> None:
        self._optics, self._shape = optics, phase.shape
        self._per_um = 1000 / optics.wavelength_nm
        # The image holds nothing finer than twice the pupil, so a smaller grid gives it exactly.
        share = 4.05 * optics.na * self._per_um * pixel_um
        self._small = tuple(min(n, fft.next_fast_len(math.ceil(n * share))) for n in phase.shape)
        self._kept = [np.rint(fft.fftfreq(n) * n).astype(int) for n in self._small]
        fy, fx = (k / (n * pixel_um) for k, n in zip(self._kept, phase.shape, strict=True))
        self._fy, self._fx = fy[:, None].astype(np.float32), fx.astype(np.float32)
        phase = phase.astype(np.float32, copy=False)
        spectrum = np.asarray(fft.fft2(np.cos(phase) + 1j * np.sin(phase), norm="forward"))
        angle, half_bias = math.radians(optics.shear_deg), optics.bias_rad / 2
        sheared = optics.shear_um * (self._fx * math.cos(angle) + self._fy * math.sin(angle))
        prisms = np.sin(np.pi * sheared + half_bias) / math.sin(half_bias)
        self._spectrum = spectrum[np.ix_(*self._kept)] * prisms

    def image(self, z_um: float) -> np.ndarray:
        """Float32 (y, x) intensity, 1 in the bare medium."""
        points = _CONDENSER if self._optics.condenser_na else [(0, 0)]
        step = self._optics.condenser_na * _CONDENSER_STEP * self._per_um
        total = np.zeros(self._small, np.float32)
        for i, j in points:
            total += self._coherent(self._fy + i * step, self._fx + j * step, z_um)
        total /= len(points)
        if self._small == self._shape:
            return total
        small = np.asarray(fft.rfft2(total, norm="forward"))
        large = np.zeros((self._shape[0], small.shape[1]), np.complex64)
        large[self._kept[0]] = small
        return np.asarray(fft.irfft2(large, self._shape, norm="forward"))

    def _coherent(self, fy: np.ndarray, fx: np.ndarray, z_um: float) -> np.ndarray:
        limit, axial = self._optics.na * self._per_um, self._optics.defocus_index * self._per_um
        rows, columns = np.flatnonzero(np.abs(fy) <= limit), np.flatnonzero(np.abs(fx) <= limit)
        squared = fy[rows] ** 2 + fx[columns] ** 2
        delay = 2 * math.pi * z_um * (np.sqrt(np.maximum(axial**2 - squared, 0)) - axial)
        passed = (np.cos(delay) + 1j * np.sin(delay)) * (squared <= limit**2)
        band = np.zeros((self._small[0], len(columns)), np.complex64)
        band[rows] = self._spectrum[np.ix_(rows, columns)] * passed
        wave = np.zeros(self._small, np.complex64)
        wave[:, columns] = np.asarray(fft.ifft(band, axis=0, norm="forward", overwrite_x=True))
        wave = np.asarray(fft.ifft(wave, axis=1, norm="forward", overwrite_x=True))
        return np.real(wave) ** 2 + np.imag(wave) ** 2


def planes(
    phase: np.ndarray,
    pixel_um: float = PIXEL_UM,
    z_um: Sequence[float] = (-1.0, 0.0, 1.0),
    optics: DicOptics = DicOptics(),
    photons: float | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Float32 (z, y, x) images of a periodic phase map, 1 in the bare medium.

    `photons` is the count in a background pixel, for shot noise; None gives none.
    """
    field = DicField(phase, pixel_um, optics)
    images = np.stack([field.image(z) for z in z_um])
    if photons is None:
        return images
    counts = np.random.default_rng(seed).poisson(np.maximum(images, 0) * photons)
    return (counts / photons).astype(np.float32)


def surroundings(patch: Patch, margin_um: float = 8.0) -> tuple[Patch, tuple[slice, slice]]:
    """A larger patch whose wrapped edges do not show in this one, and this one's place in it."""
    margin = math.ceil(margin_um / patch.pitch_um)
    wider = patch.grown(margin)
    height, width = (fft.next_fast_len(n) for n in wider[3:])
    wider = wider._replace(height=height, width=width)
    return wider, (slice(margin, margin + patch.height), slice(margin, margin + patch.width))
