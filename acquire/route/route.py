"""The course of one scan: overview, focus, tiles, second looks.

Every decision follows from the plan and from what the run holds, so a resumed run makes the
same ones and takes only what is missing.
"""

import queue
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from ..modalities import Imager
from ..plan import Plan, Sampling
from ..runner import Emit, Runner, Visit, Writer
from ..store import Run
from ..tile import Tile, TileRecord
from .focus import FocusKeeper
from .keeper import Keeper, extra_slots, extra_tiles
from .looking import Looker
from .looks import Look, requested_looks
from .overview import OVERVIEW
from .results import Results
from .sampling import draw_blocks, interval
from .tiling import Tiler
from .tissue_map import TissueMap

_PREFER_ROWS = np.array([1.0, 1.05])


class Route:
    def __init__(
        self,
        plan: Plan,
        imager: Imager,
        run: Run,
        runner: Runner,
        writer: Writer,
        keeper: Keeper,
        results: Results,
        requests: "queue.SimpleQueue[Look]",
        emit: Emit,
    ) -> None:
        self._plan, self._format, self._run = plan, imager.format, run
        self._runner, self._writer, self._keeper = runner, writer, keeper
        self._results, self._requests, self._emit = results, requests, emit
        self._focus = FocusKeeper(plan.focus, imager, runner, emit)
        self._focus.recall(run.logged())
        shared = imager, run, runner, self._focus, writer, keeper, emit
        self._tiler, self._looker = Tiler(plan.quality, *shared), Looker(plan, *shared)
        self._sites = run.manifest.sites
        self._wanted = np.ones(len(self._sites), bool)
        self._wanted[list(run.manifest.skipped_tiles)] = False
        self._decided: dict[str, Any] = {}
        self._notes: list[str] = []

    @property
    def skipped(self) -> tuple[int, ...]:
        return tuple(
            n for n in np.flatnonzero(~self._wanted).tolist() if n not in self._tiler.records
        )

    def summary(self) -> dict[str, Any]:
        """What was decided, for run.json."""
        summary = {**self._decided, "notes": self._notes}
        if self._plan.focus.mode == "surface":
            summary["focus"] = self._focus.summary()
        if self._looker.count or self._looker.declined:
            summary["second_look"] = {
                "taken": self._looker.count,
                "declined": self._looker.declined,
            }
        return summary

    def follow(self, overview: Sequence[Visit]) -> None:
        shares = self._find_tissue(overview) if overview else None
        if shares is not None and self._plan.sampling:
            self._sample(self._plan.sampling, shares)
        elif shares is not None:
            self._cover_tissue(shares)
        else:
            self._take(range(len(self._sites)))
        self._look_again()

    def _find_tissue(self, overview: Sequence[Visit]) -> np.ndarray:
        stored = {record.tile for _, _, record in extra_slots(self._run, OVERVIEW)}
        for visit in overview:
            if visit.tile not in stored:
                tile = self._runner.take(visit)
                self._writer.put(visit.name, partial(self._store_overview, tile, len(overview)))
        self._writer.drain()
        tissue = TissueMap(extra_tiles(self._run, OVERVIEW))
        self._focus.saw_tissue(tissue.solid_um)
        shares = tissue.shares(self._sites, self._format)
        if not shares.any():
            self._note(
                "No tissue was found in the region. Check the slide, the focus and the region."
            )
        return shares

    def _store_overview(self, tile: Tile, total: int) -> None:
        self._keeper.store_extra(tile, OVERVIEW)
        self._emit({"event": "overview_stored", "field": tile.number, "fields": total})

    def _take(self, tiles: Sequence[int]) -> None:
        missing = [self._sites[n] for n in tiles if n not in self._tiler.records]
        if missing:
            self._focus.begin([self._sites[n] for n in np.flatnonzero(self._wanted)])
        for site, then in zip_longest(missing, missing[1:]):
            self._looker.serve_operator(self._requests)
            self._tiler.take(site, then)
        self._tiler.settle()

    def _cover_tissue(self, shares: np.ndarray) -> None:
        """The nearest wanted tile next. Tissue at an edge makes the tile beyond it wanted."""
        self._wanted = shares > 0
        self._tiler.on_stored = self._want_neighbours
        for record in list(self._tiler.records.values()):
            self._want_neighbours(record)
        self._announce()
        self._focus.begin([self._sites[n] for n in np.flatnonzero(self._wanted)])
        corners = np.array([(site.x_um, site.y_um) for site in self._sites]) * _PREFER_ROWS
        taken = np.isin(np.arange(len(corners)), list(self._tiler.records))
        here = corners.min(axis=0)
        while True:
            if not (self._wanted & ~taken).any():
                self._tiler.settle()
            if not len(left := np.flatnonzero(self._wanted & ~taken)):
                break
            number = int(left[np.hypot(*(corners[left] - here).T).argmin()])
            here, taken[number] = corners[number], True
            self._looker.serve_operator(self._requests)
            self._tiler.take(self._sites[number])
        found = int((shares > 0).sum())
        self._decided["tissue"] = {
            "tiles_in_overview": found,
            "neighbours_added": int(taken.sum()) - found,
        }
        if any(
            site is None for each in self._tiler.records.values() for site in self._touched(each)
        ):
            self._note("Tissue reaches the edge of the region; more may lie outside it.")

    def _touched(self, record: TileRecord) -> list[Any]:
        sides = self._tiler.neighbours(record.tile)
        return [site for side, site in sides if record.tissue_edges >> side & 1]

    def _want_neighbours(self, record: TileRecord) -> None:
        fresh = [
            site.tile for site in self._touched(record) if site and not self._wanted[site.tile]
        ]
        self._wanted[fresh] = True
        if fresh:
            self._emit({"event": "tiles_added", "tiles": fresh})

    def _sample(self, spec: Sampling, shares: np.ndarray) -> None:
        blocks, until = draw_blocks(spec, self._sites, shares, self._format), spec.until
        count = min(spec.blocks, len(blocks))
        self._wanted[:] = False
        self._wanted[[tile for block in blocks[:count] for tile in block]] = True
        self._announce()
        self._take([tile for block in blocks[:count] for tile in block])
        if count < spec.blocks:
            self._note(
                f"Only {count} blocks of {spec.block} × {spec.block} tiles fit on the tissue."
            )
        self._decided["sampling"] = report = {
            "blocks": count,
            "block": spec.block,
            "seed": spec.seed,
        }
        while until and count:
            self._results.wait_for(
                until.module, np.flatnonzero(self._wanted).tolist(), self._runner.control
            )
            rows = self._results.rows[until.module]
            values = [
                [rows.get(n, {}).get(until.column) for n in block] for block in blocks[:count]
            ]
            mean, half_width = interval(values, until.confidence)
            self._decided["sampling"] = report | {
                "blocks": count,
                until.column: mean,
                "half_width": half_width,
            }
            if half_width <= until.relative_error * abs(mean):
                return
            if np.isnan(mean) or count >= min(until.max_blocks, len(blocks)):
                why = (
                    f"{until.module} gave no {until.column}"
                    if np.isnan(mean)
                    else "no blocks are left"
                )
                self._note(f"Sampling ended before the interval was narrow enough: {why}.")
                return
            self._wanted[blocks[count]] = True
            self._emit({"event": "tiles_added", "tiles": blocks[count]})
            self._take(blocks[count])
            count += 1

    def _look_again(self) -> None:
        self._looker.serve_operator(self._requests)
        if spec := self._plan.second_look:
            records = self._tiler.records
            for request in self._plan.all_analyses():
                self._results.wait_for(request.module, list(records), self._runner.control)
            rows = self._results.rows[spec.module].values() if spec.module else ()
            if rows and not any(spec.column in row for row in rows):
                self._note(
                    f"The second look's rule found no column {spec.column} in {spec.module}."
                )
            self._looker.take(requested_looks(spec, self._results, records, self._format))
            self._looker.serve_operator(self._requests)
        if self._looker.declined:
            self._note(
                f"{self._looker.declined} second looks were beyond the bounds, and not taken."
            )

    def _announce(self) -> None:
        self._run.update(skipped_tiles=self.skipped)
        self._emit({"event": "tiles_chosen", "count": len(self._sites) - len(self.skipped)})

    def _note(self, message: str) -> None:
        self._notes.append(message)
        self._emit({"event": "note", "message": message})
