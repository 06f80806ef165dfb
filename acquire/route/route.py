"""The course of one scan: overview, focus, tiles, second looks.

Every decision follows from the plan and from what the run holds, so a resumed run makes the
same ones and takes only what is missing.
"""

import queue
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from ..runner import Visit
from ..runner.slide_check import has_structure
from ..tile import Tile
from .context import Context
from .covering import Coverer
from .looking import Looker
from .looks import Look
from .overview import OVERVIEW, overview_fields
from .results import Results
from .sampler import Sampler
from .tiling import Tiler
from .tissue_map import TissueMap


class Route:
    def __init__(
        self, context: Context, results: Results, requests: "queue.SimpleQueue[Look]"
    ) -> None:
        """`requests` are the operator's, and are served between tiles."""
        self._context, self._results = context, results
        self._looker = Looker(context, requests)
        self._tiler = Tiler(context, between_tiles=self._looker.serve_operator)

    @property
    def skipped(self) -> tuple[int, ...]:
        return self._tiler.skipped

    def summary(self) -> dict[str, Any]:
        """What was decided, for run.json."""
        context, looker = self._context, self._looker
        summary = dict(context.decided)
        if context.plan.focus.mode == "surface":
            summary["focus"] = context.focus.summary()
        if looker.count or looker.declined:
            summary["second_look"] = {"taken": looker.count, "declined": looker.declined}
        return summary

    def follow(self, overview: Sequence[Visit]) -> None:
        context, tiler = self._context, self._tiler
        if not overview:
            tiler.take_in_order(range(len(context.grid)))
        elif spec := context.plan.sampling:
            Sampler(context, tiler, self._results).sample(spec, self._find_tissue(overview))
        else:
            Coverer(context, tiler).cover(self._find_tissue(overview))
        self._looker.take_requested(self._results, tiler.records)

    def _find_tissue(self, overview: Sequence[Visit]) -> TissueMap:
        context, stored = self._context, overview_fields(self._context.run)
        done = len(stored)
        # Blank fields could be of any slide, so the slide check cannot vouch for them.
        if done < len(overview) and not any(has_structure(read()) for read in stored):
            done = 0
        for visit, then in zip_longest(overview[done:], overview[done + 1 :]):
            tile = context.runner.take(visit, then)
            context.writer.put(visit.name, partial(self._store_overview, tile, len(overview)))
        context.writer.drain()
        tissue = TissueMap(read() for read in overview_fields(context.run))
        context.focus.saw_tissue(tissue.solid_um)
        return tissue

    def _store_overview(self, tile: Tile, total: int) -> None:
        self._context.keeper.store_extra(tile, OVERVIEW)
        self._context.emit({"event": "overview_stored", "field": tile.number, "fields": total})
