"""Everything that can be checked before the first photon, and what the scan will cost."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..acquire.errors import InputError
from ..acquire.files import free_bytes
from ..acquire.runner import DoseLedger, Visit

MAX_TILE_BYTES = 4 << 30
_DISK_MARGIN_BYTES = 200 << 20
_PYRAMID_SHARE = 4 / 3


@dataclass(frozen=True)
class Estimate:
    tiles: int
    seconds: float
    size_bytes: int
    """Tiles and mosaic together, before compression."""
    dose_mj: float
    tile_dose_mj: float

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.seconds), 60)
        hours, minutes = divmod(minutes, 60)
        time = f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"
        return (
            f"{self.tiles} tiles: about {time.removeprefix('0 min ')}, {_size(self.size_bytes)}, "
            f"and {self.dose_mj:,.1f} mJ of light ({self.tile_dose_mj:.3g} mJ a tile)"
        )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def estimate(visits: list[Visit]) -> Estimate:
    seconds = sum(visit.imager.seconds for visit in visits)
    for before, after in pairwise(visits):
        stage = after.imager.microscope.rig.stage
        seconds += stage.move_seconds(math.dist(before.axis_um, after.axis_um))
    size = sum(visit.imager.format.nbytes for visit in visits) * (1 + _PYRAMID_SHARE)
    doses = [visit.imager.tile_dose_mj for visit in visits]
    return Estimate(len(visits), seconds, round(size), sum(doses), max(doses, default=0.0))


def check_visits(visits: list[Visit], dose: DoseLedger, out: Path) -> Estimate:
    """Raises InputError unless the stage, the focus, the dose budget and the disk allow them."""
    for visit in visits:
        interlocks, offsets = visit.imager.microscope.interlocks, visit.imager.z_offsets_um()
        interlocks.check_position(*visit.axis_um)
        interlocks.check_focus(visit.z_um + offsets[0])
        interlocks.check_focus(visit.z_um + offsets[-1])
        if visit.imager.format.nbytes > MAX_TILE_BYTES:
            raise InputError(f"one tile would be over the limit of {_size(MAX_TILE_BYTES)}")
    expected = estimate(visits)
    worst_mj = max((dose.tile_mj[v.tile] + v.imager.tile_dose_mj for v in visits), default=0.0)
    if excess := dose.excess(worst_mj, dose.total_mj + expected.dose_mj):
        raise InputError(excess)
    if (free := free_bytes(out)) < expected.size_bytes + _DISK_MARGIN_BYTES:
        raise InputError(
            f"the disk of {out} has {_size(free)} free, and the run needs "
            f"{_size(expected.size_bytes + _DISK_MARGIN_BYTES)}"
        )
    return expected
