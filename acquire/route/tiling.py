"""Taking the tiles of the mosaic: each is checked, stored, and taken again if that can help."""

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from ..runner import Visit
from ..store.run import SCAN
from ..tile import Flaw, Tile, TileRecord
from .checks import Inspector, is_unlit
from .context import Context
from .grid import SIDES
from .tissue_map import mask_points_um, solid

Spot = tuple[float, float] | None
"""A place on a tile's tissue where autofocus will find something."""

_CURABLE = Flaw.BLURRED | Flaw.NO_SIGNAL
_NEARLY_EMPTY = 0.05


class Tiler:
    """The checks run on the writer's thread, so they cost the acquisition no time."""

    def __init__(self, context: Context, between_tiles: Callable[[], None]) -> None:
        self._context, self._between_tiles, run = context, between_tiles, context.run
        self.records = run.records()
        self.wanted = ~np.isin(np.arange(len(context.grid)), run.manifest.skipped_tiles)
        self.on_stored: Callable[[TileRecord, np.ndarray], None] = lambda record, mask: None
        """Called on the writer's thread, with the tile's tissue mask."""
        self._inspector = Inspector(context.plan.quality)
        self._retaken = Counter(e["tile"] for e in run.logged() if e["event"] == "retaking")
        self._flawed: deque[tuple[int, Spot]] = deque()
        for record in self.records.values():
            self._inspector.learn(record)
            self._consider_retake(record, None)

    @property
    def skipped(self) -> tuple[int, ...]:
        return tuple(n for n in np.flatnonzero(~self.wanted).tolist() if n not in self.records)

    def announce(self) -> None:
        """Makes the choice of tiles known, to the run and to those who watch."""
        self._context.run.update(skipped_tiles=(skipped := self.skipped))
        self._context.emit({"event": "tiles_chosen", "count": len(self.wanted) - len(skipped)})

    def want(self, tiles: Sequence[int]) -> None:
        fresh = [tile for tile in tiles if not self.wanted[tile]]
        self.wanted[fresh] = True
        if added := [tile for tile in fresh if tile not in self.records]:
            self._context.emit({"event": "tiles_added", "tiles": added})

    def begin(self) -> None:
        """Finds the first focus points, if any tile is left to take."""
        wanted = np.flatnonzero(self.wanted).tolist()
        if any(tile not in self.records for tile in wanted):
            self._context.focus.begin([self._context.grid.sites[tile] for tile in wanted])

    def take_in_order(self, tiles: Sequence[int]) -> None:
        missing = [tile for tile in tiles if tile not in self.records]
        self.begin()
        for tile, then in zip_longest(missing, missing[1:]):
            self.take(tile, then)
        self.settle()

    def take(self, number: int, then: int | None = None) -> None:
        context = self._context
        self._between_tiles()
        self._retake_flawed()
        visit = self._visit(number, context.focus.z_for(context.grid.sites[number]))
        tile = context.runner.take(visit, None if then is None else self._visit(then, visit.z_um))
        context.writer.put(visit.name, partial(self._store_first, tile))

    def settle(self) -> None:
        """Returns once every tile taken is stored, and every retake is made."""
        self._context.writer.drain()
        while self._flawed:
            self._retake_flawed()
            self._context.writer.drain()

    def _visit(self, number: int, z_um: float) -> Visit:
        return Visit.at(self._context.grid.sites[number], z_um, self._context.imager)

    def _affordable(self, number: int) -> bool:
        return not self._context.runner.dose.refusal(number, self._context.imager.tile_dose_mj)

    def _retake_flawed(self) -> None:
        while self._flawed:
            number, spot_um = self._flawed.popleft()
            if self._affordable(number):
                self._retake(self.records[number], spot_um)

    def _retake(self, record: TileRecord, spot_um: Spot) -> None:
        context, number, found_um = self._context, record.tile, None
        self._retaken[number] += 1
        context.emit({"event": "retaking", "tile": number, "message": Flaw.words(record.flaws)})
        if record.flaws & Flaw.BLURRED or record.tissue_share < _NEARLY_EMPTY:
            found_um = context.focus.refocus(context.grid.sites[number], spot_um)
        if self._affordable(number):  # autofocus has taken its share
            visit = self._visit(number, record.z_um if found_um is None else found_um)
            store = partial(self._store_retake, context.runner.take(visit), found_um is not None)
            context.writer.put(visit.name, store)

    def _inspect(self, tile: Tile) -> tuple[Tile, np.ndarray]:
        around = {side: self._context.grid.across(tile.number, side).pop() for side in SIDES}
        stored = {side: self.records[n] for side, n in around.items() if n in self.records}
        return self._inspector.inspect(tile, stored)

    def _store_first(self, tile: Tile) -> None:
        tile, mask = self._inspect(tile)
        self._context.keeper.store_planned(tile)
        self._stored("tile_stored", tile, mask)

    def _store_retake(self, tile: Tile, focused: bool) -> None:
        tile, mask = self._inspect(tile)
        before, flaws = self.records[tile.number], Flaw(tile.record.flaws)
        if focused:  # this is as sharp as the place gets
            flaws &= ~Flaw.BLURRED
        if not focused and not is_unlit(tile.pixels):  # no focus anywhere, yet light: it is glass
            flaws &= ~Flaw.NO_SIGNAL
        if flaws.bit_count() > Flaw(before.flaws).bit_count():
            return self._consider_retake(before, None)
        attempts = before.attempts + tile.record.attempts
        record = dataclasses.replace(tile.record, flaws=int(flaws), attempts=attempts)
        tile = dataclasses.replace(tile, record=record)
        self._context.keeper.store_extra(tile, SCAN)
        return self._stored("tile_retaken", tile, mask)

    def _stored(self, event: str, tile: Tile, mask: np.ndarray) -> None:
        self.records[tile.number] = tile.record
        self._context.emit({"event": event, "tile": tile.number})
        self._inspector.learn(tile.record)
        spots = mask_points_um(solid(mask), tile)
        self._context.focus.saw_tissue(spots[:: max(1, len(spots) // 16)])
        self._consider_retake(tile.record, _most_central(spots))
        self.on_stored(tile.record, mask)

    def _consider_retake(self, record: TileRecord, spot_um: Spot) -> None:
        """Saturation would only recur. So would line phase, unless the scan corrects it."""
        context = self._context
        curable = _CURABLE if context.focus.movable else Flaw.NO_SIGNAL
        if context.imager.format.settings.get("auto_phase"):
            curable |= Flaw.LINE_PHASE
        if record.flaws & curable and self._retaken[record.tile] < context.plan.quality.retakes:
            self._flawed.append((record.tile, spot_um))


def _most_central(points_um: np.ndarray) -> Spot:
    if not len(points_um):
        return None
    x, y = points_um[np.hypot(*(points_um - points_um.mean(axis=0)).T).argmin()].tolist()
    return x, y
