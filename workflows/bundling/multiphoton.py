"""Simulated TPF and SHG patches of colon, over a range of powers, dwell times and pixel sizes."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...acquire.tile import PixelFormat
from ...analysis.learning.examples import Example
from ...simulators.optics.two_photon import emission, vignetting
from ...simulators.specimens import Patch, Specimen
from ...simulators.specimens.colon import CLASSES, Colon
from .rendered import PROCEDURAL, REAL, as_specimens, log_uniform, rendered

PIXEL_UM = 1.4
"""Also taken for the H&E images, whose crypts then have about their true size."""
_PATCH_UM = 160 * PIXEL_UM
_PITCHES_UM = (0.5, 1.0, 1.0, 1.0, 1.4, 1.4, 2.0, 2.0, 2.8, 4.0)
_PATCHES_PER_SLIDE = 30
_COUNTS = 4900


def _scan(
    specimen: Specimen, patch: Patch, defocus_um: float, random: np.random.Generator
) -> tuple[np.ndarray, PixelFormat]:
    """From 2 photons for a pixel of dense tissue (5 mW for 4 µs) to 300."""
    light = emission(specimen, patch, defocus_um)
    x_um, y_um = random.uniform(-255, 30, (2, 1)) + np.arange(patch.width) * patch.pitch_um
    light = light * vignetting(x_um[None], y_um[:, None])
    photons = log_uniform(random, 2 * min(1, patch.pitch_um) ** 2, 300)
    pixels = random.poisson(np.maximum(light, 0) * photons) * (_COUNTS / photons)
    format = PixelFormat(
        channels=("TPF", "SHG"),
        dtype="int16",
        pixel_um=patch.pitch_um,
        full_scale=32767,
        modality="multiphoton",
        simulated=True,
    )
    return np.minimum(pixels, 32767).astype(np.int16), format


def _patch(x_um: float, y_um: float, pitch_um: float) -> Patch:
    side = round(_PATCH_UM / pitch_um)
    return Patch(x_um, y_um, pitch_um, side, side)


def procedural(slides: int, random: np.random.Generator) -> Iterator[Example]:
    """Labelled by the class at the centre; tissue edges and borders between classes occur."""
    for seed in range(10_000, 10_000 + slides):
        specimen, found = Colon(seed), 0
        while found < _PATCHES_PER_SLIDE:
            x_um, y_um = random.uniform(0, 20_000, 2)
            core = Patch(x_um + _PATCH_UM / 3, y_um + _PATCH_UM / 3, _PATCH_UM / 24, 9, 9)
            counts = np.bincount(specimen.truth(core).ravel(), minlength=len(CLASSES))[1:]
            if counts.max() < max(2, 0.9 * counts.sum()):
                continue
            blurred, found = found % 10 == 0, found + 1
            defocus_um = random.uniform(18, 40) if blurred else 7 * random.random() ** 2
            patch = _patch(x_um, y_um, random.choice(_PITCHES_UM))
            label = "blurred" if blurred else CLASSES[1 + counts.argmax()]
            group = f"seed {seed}"
            pixels, format = _scan(specimen, patch, defocus_um, random)
            yield rendered(pixels, format, label, group, PROCEDURAL, f"{group}, patch {found}")


def from_stained(examples: Sequence[Example], random: np.random.Generator) -> Iterator[Example]:
    for example, specimen in as_specimens(examples, PIXEL_UM):
        patch = _patch(*random.uniform(10, 80, 2), PIXEL_UM)
        pixels, format = _scan(specimen, patch, 4 * random.random() ** 2, random)
        yield rendered(pixels, format, example.label, example.group, REAL, example.name)
