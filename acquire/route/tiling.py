"""Taking the tiles of the mosaic: each is checked, stored, and taken again if that can help."""

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..modalities import Imager
from ..plan import Quality, Site
from ..runner import Emit, Runner, Visit, Writer
from ..store import Run
from ..store.run import SCAN
from ..tile import Flaw, Tile, TileRecord
from .checks import SIDES, Inspector, is_unlit
from .focus import FocusKeeper
from .keeper import Keeper
from .tissue_map import mask_points_um, solid

_CURABLE = Flaw.BLURRED | Flaw.NO_SIGNAL
_NEARLY_EMPTY = 0.05


class Tiler:
    """The checks run on the writer's thread, so they cost the acquisition no time."""

    def __init__(
        self,
        spec: Quality,
        imager: Imager,
        run: Run,
        runner: Runner,
        focus: FocusKeeper,
        writer: Writer,
        keeper: Keeper,
        emit: Emit,
    ) -> None:
        self._spec, self._imager, self._runner, self._focus = spec, imager, runner, focus
        self._writer, self._keeper, self._emit = writer, keeper, emit
        self.sites = run.manifest.sites
        self.records = run.records()
        self.on_stored: Callable[[TileRecord], None] = lambda record: None
        self._by_cell = {(site.region, site.row, site.column): site for site in self.sites}
        self._inspector = Inspector(spec)
        self._retaken = Counter(e["tile"] for e in run.logged() if e["event"] == "retaking")
        self._flawed: deque[tuple[int, tuple[float, float] | None]] = deque()
        for record in self.records.values():
            self._inspector.learn(record)
            self._consider_retake(record, None)

    def neighbours(self, tile: int) -> Iterator[tuple[int, Site | None]]:
        """For each index into SIDES, the site across that edge, if the region has one."""
        site = self.sites[tile]
        for side, (rows, columns) in enumerate(SIDES):
            yield side, self._by_cell.get((site.region, site.row + rows, site.column + columns))

    def take(self, site: Site, then: Site | None = None) -> None:
        self._retake_flawed()
        visit = self._visit(site, self._focus.z_for(site))
        tile = self._runner.take(visit, then and self._visit(then, visit.z_um))
        self._writer.put(visit.name, partial(self._store_first, tile))

    def settle(self) -> None:
        """Returns once every tile taken is stored, and every retake is made."""
        self._writer.drain()
        while self._flawed:
            self._retake_flawed()
            self._writer.drain()

    def _visit(self, site: Site, z_um: float) -> Visit:
        return Visit(site.tile, site.x_um, site.y_um, z_um, self._imager)

    def _retake_flawed(self) -> None:
        while self._flawed:
            number, spot_um = self._flawed.popleft()
            record, site = self.records[number], self.sites[number]
            if self._runner.dose.refusal(number, self._imager.tile_dose_mj):
                continue
            self._retaken[number] += 1
            self._emit({"event": "retaking", "tile": number, "message": Flaw.words(record.flaws)})
            found_um = self._focus.refocus(site, spot_um) if self._needs_focus(record) else None
            visit = self._visit(site, record.z_um if found_um is None else found_um)
            if not self._runner.dose.refusal(number, self._imager.tile_dose_mj):
                tile = self._runner.take(visit)
                self._writer.put(
                    visit.name, partial(self._store_retake, tile, found_um is not None)
                )

    @staticmethod
    def _needs_focus(record: TileRecord) -> bool:
        return bool(record.flaws & Flaw.BLURRED) or record.tissue_share < _NEARLY_EMPTY

    def _inspect(self, tile: Tile) -> tuple[Tile, tuple[float, float] | None]:
        """The checked tile, and a place on it to focus."""
        around = {side: site.tile for side, site in self.neighbours(tile.number) if site}
        stored = {side: self.records[n] for side, n in around.items() if n in self.records}
        tile, mask = self._inspector.inspect(tile, stored)
        spots = mask_points_um(solid(mask), tile)
        if not len(spots):
            return tile, None
        self._focus.saw_tissue(spots[:: max(1, len(spots) // 16)])
        x, y = spots[np.hypot(*(spots - spots.mean(axis=0)).T).argmin()].tolist()
        return tile, (x, y)

    def _store_first(self, tile: Tile) -> None:
        tile, spot_um = self._inspect(tile)
        self._keeper.store_planned(tile)
        self._stored("tile_stored", tile.record, spot_um)

    def _store_retake(self, tile: Tile, focused: bool) -> None:
        tile, spot_um = self._inspect(tile)
        before, record = self.records[tile.number], tile.record
        flaws = Flaw(record.flaws)
        if focused:  # this is as sharp as the place gets
            flaws &= ~Flaw.BLURRED
        if not focused and not is_unlit(tile.pixels):  # no focus anywhere, yet light: it is glass
            flaws &= ~Flaw.NO_SIGNAL
        if flaws.bit_count() > Flaw(before.flaws).bit_count():
            return self._consider_retake(before, spot_um)
        record = dataclasses.replace(
            record, flaws=int(flaws), attempts=before.attempts + record.attempts
        )
        self._keeper.store_extra(dataclasses.replace(tile, record=record), SCAN)
        return self._stored("tile_retaken", record, spot_um)

    def _stored(self, event: str, record: TileRecord, spot_um: tuple[float, float] | None) -> None:
        self.records[record.tile] = record
        self._emit({"event": event, "tile": record.tile})
        self._inspector.learn(record)
        self._consider_retake(record, spot_um)
        self.on_stored(record)

    def _consider_retake(self, record: TileRecord, spot_um: tuple[float, float] | None) -> None:
        """Saturation would only recur. So would line phase, unless the scan corrects it."""
        curable = _CURABLE if self._focus.movable else Flaw.NO_SIGNAL
        if self._imager.format.settings.get("auto_phase"):
            curable |= Flaw.LINE_PHASE
        if record.flaws & curable and self._retaken[record.tile] < self._spec.retakes:
            self._flawed.append((record.tile, spot_um))
