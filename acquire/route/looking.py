"""Taking second looks, and linking each to its place in the slide."""

import dataclasses
import math
import queue
from collections.abc import Sequence
from functools import partial

from ..errors import InputError, describe
from ..modalities import Imager, make_imager
from ..plan import Plan, SecondLook, Site
from ..runner import Emit, Event, Runner, Visit, Writer
from ..store import Run
from ..tile import Tile, TileFormat
from .focus import FocusKeeper
from .keeper import Keeper, extra_slots
from .looks import LOOK, Allowance, Look

_SAME_PLACE_UM = 10.0


class Looker:
    def __init__(
        self,
        plan: Plan,
        imager: Imager,
        run: Run,
        runner: Runner,
        focus: FocusKeeper,
        writer: Writer,
        keeper: Keeper,
        emit: Emit,
    ) -> None:
        self._plan, self._imager, self._sites = plan, imager, run.manifest.sites
        self._runner, self._focus, self._writer, self._keeper = runner, focus, writer, keeper
        self._emit, self._spec = emit, plan.second_look or SecondLook()
        self._imagers: dict[str, Imager] = {}
        self._taken = [
            (part.format, record.x_um, record.y_um) for part, _, record in extra_slots(run, LOOK)
        ]
        self._allowance = Allowance(self._spec)
        for event in run.logged():
            if event["event"] == "look_stored" and event["bounded"]:
                self._allowance.spend(event["seconds"], event["dose_mj"])
        self.declined = 0

    @property
    def count(self) -> int:
        return len(self._taken)

    def serve_operator(self, requests: "queue.SimpleQueue[Look]") -> None:
        """A person's requests are bounded only by the dose budget."""
        while not requests.empty():
            self.take([requests.get()], bounded=False)

    def take(self, looks: Sequence[Look], bounded: bool = True) -> None:
        for look in looks:
            try:
                imager = self._imager_for(look)
                for x, y in look.centres_um(imager.format):
                    self._take_one(look, imager, x, y, bounded)
            except (InputError, ValueError) as error:  # one impossible request must not end a scan
                self.declined += 1
                self._emit({"event": "note", "message": f"No second look: {describe(error)}"})

    def _imager_for(self, look: Look) -> Imager:
        same = look.modality in (None, self._spec.modality or self._plan.modality)
        changes = {**(self._spec.settings if same else {}), **look.settings}
        settings = self._plan.settings_for(changes, look.modality or self._spec.modality)
        if (key := repr(settings)) not in self._imagers:
            self._imagers = {key: make_imager(self._imager.microscope, settings)}
        return self._imagers[key]

    def _take_one(
        self, look: Look, imager: Imager, x_um: float, y_um: float, bounded: bool
    ) -> None:
        site = self._site_at(x_um, y_um)
        z_um = self._focus.z_at(x_um, y_um, site.z_um or 0.0)
        visit = dataclasses.replace(Visit.centred(x_um, y_um, z_um, imager, LOOK), tile=self.count)
        if bounded and self._already_taken(imager.format, visit):
            return
        affordable = self._allowance.covers(imager.seconds, imager.tile_dose_mj) or not bounded
        if not affordable or self._runner.dose.refusal(None, imager.tile_dose_mj):
            self.declined += 1
            return
        tile = self._runner.take(visit)
        tile = dataclasses.replace(tile, record=dataclasses.replace(tile.record, parent=site.tile))
        self._taken.append((imager.format, visit.x_um, visit.y_um))
        if bounded:
            self._allowance.spend(imager.seconds, imager.tile_dose_mj)
        about = {"x_um": x_um, "y_um": y_um, "reason": look.reason, "bounded": bounded}
        self._writer.put(
            visit.name, partial(self._store, tile, about | {"seconds": imager.seconds})
        )

    def _store(self, tile: Tile, about: Event) -> None:
        self._keeper.store_extra(tile, LOOK)
        link = {"look": tile.number, "tile": tile.record.parent, "dose_mj": tile.record.dose_mj}
        self._emit({"event": "look_stored", **link, **about})

    def _already_taken(self, format: TileFormat, visit: Visit) -> bool:
        return any(
            math.dist((x, y), (visit.x_um, visit.y_um)) < _SAME_PLACE_UM and earlier == format
            for earlier, x, y in self._taken
        )

    def _site_at(self, x_um: float, y_um: float) -> Site:
        x, y = self._imager.format.half_diagonal_um
        return min(
            self._sites, key=lambda site: math.dist((site.x_um + x, site.y_um + y), (x_um, y_um))
        )
