"""Stores tiles on a thread of its own, so that the disk works while the stage moves."""

import queue
import threading
from collections.abc import Callable
from typing import Self

from ..errors import StoreError, describe
from ..tile import Tile
from .control import Control
from .events import Emit

_QUEUED_TILES = 2


class Writer:
    """A slow disk holds the scan back, in the dark. A failing one stops it at once."""

    def __init__(self, store: Callable[[Tile], None], control: Control, emit: Emit) -> None:
        self._store, self._control, self._emit = store, control, emit
        self._queue: queue.Queue[Tile | None] = queue.Queue(_QUEUED_TILES)
        self._failure: StoreError | None = None
        self._thread = threading.Thread(target=self._drain, name="tile writer", daemon=True)

    def put(self, tile: Tile) -> None:
        self._queue.put(tile)

    def _drain(self) -> None:
        while (tile := self._queue.get()) is not None:
            if self._failure:
                continue  # slots fill in order, so nothing may follow a missing tile
            try:
                self._store(tile)
                self._emit({"event": "tile_stored", "tile": tile.number})
            except Exception as error:
                self._failure = StoreError(f"tile {tile.number} was not stored: {describe(error)}")
                self._control.stop(self._failure)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.put(None)
        self._thread.join()
        if self._failure:
            raise self._failure
