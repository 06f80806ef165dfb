"""A whole slide as virtual H&E."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ...acquire.errors import InputError
from ...acquire.images import Image, Window, open_image
from ...acquire.images.image import Level
from ...acquire.images.ome_tiff import write_ome_tiff
from ...acquire.spec import Spec
from ...acquire.tile import RGB, PixelFormat
from ..interface import Analysis, Findings, Row, Slide
from ..overlay import Overlay
from .inputs import spread_samples, unsuitable
from .physical import COUNTERSTAIN_RGB, NUCLEAR_RGB, STRENGTH, PhysicalStain

VIRTUAL = "VIRTUAL H&E"
_FILE = "virtual_he.ome.tif"
_HEURISTIC = (
    "Label-free images have no nuclear channel. Small dark spots are coloured as nuclei, "
    "so mucin and narrow gaps can look like them."
)

_Share = Annotated[float, Field(ge=0)]


class StainSettings(Spec):
    method: Literal["physical"] = "physical"
    """`physical` is the Beer-Lambert stain, which needs no model."""
    strength: float = Field(default=STRENGTH, gt=0, le=20)
    """How dark the brightest signal is stained."""
    nuclear_rgb: tuple[_Share, _Share, _Share] = NUCLEAR_RGB
    """Deep-UV: the camera's response to the nuclear dye alone."""
    counterstain_rgb: tuple[_Share, _Share, _Share] = COUNTERSTAIN_RGB
    """Deep-UV: the camera's response to the counterstain alone."""


class Stain(Analysis[StainSettings]):
    title = "Virtual H&E"
    Settings = StainSettings

    def __init__(self, settings: StainSettings, format: PixelFormat) -> None:
        super().__init__(settings, format)
        if problem := unsuitable(format):
            raise InputError(problem)
        self._fit([], format)  # refuses dyes that cannot be told apart

    def _fit(self, samples: list[np.ndarray], format: PixelFormat) -> PhysicalStain:
        dyes = self.settings.nuclear_rgb, self.settings.counterstain_rgb
        return PhysicalStain.fit(samples, format, self.settings.strength, dyes)

    def conclude(self, slide: Slide, rows: Mapping[int, Row], out: Path) -> Findings:
        source = slide.image
        stain = self._fit(spread_samples(source, slide.tiles.values()), source.format)
        name = f"{slide.sample.id} ({VIRTUAL})".strip()
        sample = slide.sample.replace(id=name)
        write_ome_tiff(out / _FILE, stained(source, stain), sample, progress=slide.progress)
        with open_image(out / _FILE) as written:
            Overlay(Slide(written, {}, slide.sample)).save(out / "virtual_he.png", title=VIRTUAL)
        notes = ("This is a computed picture, not a stained section.",)
        return Findings(
            summary={"virtual": True, "method": self.settings.method, "scale": list(stain.tops)},
            pictures={"virtual_he.png": "Virtual H&E"},
            notes=notes if source.format.rgb else (*notes, _HEURISTIC),
        )


def stained(source: Image, stain: PhysicalStain) -> Image:
    """An 8-bit colour image that is computed as it is read."""

    def read(level: int, rows: slice, columns: slice) -> np.ndarray:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        window = Window(rows.start, columns.start, height, width)
        return stain.read(source, window, level).transpose(2, 0, 1)[None]

    levels = [
        Level(each.height, each.width, functools.partial(read, number))
        for number, each in enumerate(source.levels)
    ]
    format = PixelFormat(
        channels=RGB,
        dtype="uint8",
        pixel_um=source.format.pixel_um,
        modality="virtual_he",
        simulated=source.format.simulated,
    )
    return Image(VIRTUAL, format, levels, source.origin_um)


ANALYSIS = Stain
