"""Move, focus, expose; and again after a passing fault."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..errors import DeviceError, Fault, InterlockError
from ..modalities import Imager
from ..tile import Tile, TileRecord
from .control import Control
from .dose import DoseLedger
from .events import Emit


@dataclass(frozen=True)
class Visit:
    """A tile to take, by its top-left corner on the sample."""

    tile: int
    x_um: float
    y_um: float
    z_um: float
    imager: Imager

    @property
    def axis_um(self) -> tuple[float, float]:
        """The sample point to put on the optical axis."""
        x, y = self.imager.corner_to_axis_um()
        return self.x_um + x, self.y_um + y


class TileFailed(Fault):
    def __init__(self, tile: int, cause: Fault) -> None:
        super().__init__(f"tile {tile}: {cause}")
        self.tile = tile


class Runner:
    def __init__(self, control: Control, dose: DoseLedger, emit: Emit, retakes: int) -> None:
        self._control, self._dose, self._emit, self._retakes = control, dose, emit, retakes
        self._prepared: Imager | None = None

    def run(self, visits: Iterable[Visit], deliver: Callable[[Tile], None]) -> None:
        """`visits` is read one at a time, so it may depend on the tiles delivered so far."""
        for visit in visits:
            self._hold_if_paused()
            deliver(self.take(visit))

    def take(self, visit: Visit) -> Tile:
        attempt = 1
        while True:
            try:
                return self._attempt(visit, attempt)
            except (DeviceError, InterlockError) as error:
                self._prepared = None
                again = isinstance(error, DeviceError) and attempt <= self._retakes
                fault = {"tile": visit.tile, "message": str(error), "retake": again}
                self._emit({"event": "fault", **fault})
                if not again:
                    raise TileFailed(visit.tile, error) from error
            attempt += 1

    def _hold_if_paused(self) -> None:
        if self._control.state == "paused":
            if self._prepared:
                self._prepared.microscope.make_safe()
            self._prepared = None
            self._emit({"event": "paused"})
            self._control.wait_while_paused()
            self._emit({"event": "resumed"})

    def _attempt(self, visit: Visit, attempt: int) -> Tile:
        imager, microscope = visit.imager, visit.imager.microscope
        self._control.checkpoint()
        self._dose.allow(visit.tile, imager.tile_dose_mj)
        self._emit({"event": "tile_started", "tile": visit.tile})
        if self._prepared is not imager:
            imager.prepare()
            self._prepared = imager
        target_x, target_y = visit.axis_um
        x, y = microscope.move_to(target_x, target_y)
        given_mj = imager.dose_mj
        try:
            exposure = imager.expose(visit.z_um, self._control.checkpoint)
        finally:
            if (dose_mj := imager.dose_mj - given_mj) > 0:
                self._dose.add(visit.tile, dose_mj)
                self._emit({"event": "exposed", "tile": visit.tile, "dose_mj": dose_mj})
        record = TileRecord(
            tile=visit.tile,
            x_um=visit.x_um + x - target_x,
            y_um=visit.y_um + y - target_y,
            z_um=visit.z_um,
            time=exposure.time,
            dose_mj=self._dose.tile_mj[visit.tile],
            saturated_share=exposure.saturated_share,
            lag_us=exposure.lag_us,
            attempts=attempt,
        )
        return Tile(record, imager.format, exposure.pixels)
