"""What the runner needs of a modality: turn "expose here" into pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from psygnal import Signal

from ..microscope import Microscope
from ..tile import Pixels, TileFormat, turn

Checkpoint = Callable[[], None]
"""Called often during an exposure. It raises to abandon it."""


@dataclass(frozen=True)
class Exposure:
    pixels: Pixels
    time: float
    """Unix time of the last sample."""
    saturated_share: float = 0.0
    lag_us: float = math.nan


@dataclass(frozen=True)
class Lines:
    """Rows `first` up to `stop` of a (channel, y, x) frame have just been filled."""

    frame: np.ndarray
    first: int
    stop: int


class Imager(ABC):
    """Constructing one checks its settings against the rig, and lights nothing."""

    lines = Signal(Lines)

    format: TileFormat
    seconds: float
    """Instrument time for one tile, without the stage."""
    tile_dose_mj: float
    offset_um: tuple[float, float] = (0.0, 0.0)
    """The centre of the field, from the optical axis."""

    def __init__(self, microscope: Microscope) -> None:
        self.microscope = microscope
        self.dose_mj = 0.0
        """All the light given so far, abandoned exposures included."""

    @abstractmethod
    def prepare(self) -> None:
        """Sets the instruments up, in the dark. Called again after a fault or a pause."""

    @abstractmethod
    def expose(self, z_um: float, checkpoint: Checkpoint) -> Exposure:
        """Takes one tile where the stage stands, focused at `z_um`."""

    @abstractmethod
    def stream(self, checkpoint: Checkpoint) -> Iterator[np.ndarray]:
        """(channel, y, x) frames for focusing, until the iterator is closed."""

    @abstractmethod
    def z_offsets_um(self) -> list[float]: ...

    @abstractmethod
    def calibrations(self) -> dict[str, Any]:
        """The calibrations in use, for the run's record."""

    def corner_to_axis_um(self) -> tuple[float, float]:
        """The vector from a tile's top-left corner to the optical axis."""
        width, height = self.format.size_um
        x, y = turn(width / 2, height / 2, self.format.rotation_deg)
        return x - self.offset_um[0], y - self.offset_um[1]
