"""Showing a scan's events: bars and messages for people, JSON lines for programs."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .common import progress_display, say

Event = dict[str, Any]


class _Display:
    def __init__(self) -> None:
        self.bars = progress_display()
        self._tasks: dict[str, Any] = {}
        self._total = 0

    def show(self, event: Event) -> None:
        match event["event"]:
            case "preflight":
                self._tasks = {}  # a queue's next plan gets bars of its own
                self._total = event["tiles"] + event["stored"]
                earlier = f"{event['stored']} tiles are stored. " if event["stored"] else ""
                say(f"{'SIMULATED rig. ' * event['simulated']}{earlier}{event['message']}.")
                self._advance("tiles", event["stored"])
            case "rebuilding":
                self._total = event["tiles"]
            case "tiles_chosen" | "tiles_added":
                self._total = event.get("count", self._total + len(event.get("tiles", ())))
                for name in self._tasks.keys() - {"overview"}:
                    self.bars.update(self._tasks[name], total=self._total)
            case "overview_stored":
                self._advance("overview")
                self.bars.update(self._tasks["overview"], total=event["fields"])
            case "note":
                say(event["message"])
            case "retaking":
                say(f"Tile {event['tile']} is taken again: {event['message']}")
            case "tile_stored":
                self._advance("tiles")
            case "mosaic_updated":
                self._advance("mosaic")
            case "tile_analysed":
                self._advance(event["module"], label=event["result"].get("label"))
            case "fault" if event["retake"]:
                say(f"Tile {event['tile']} is taken again: {event['message']}")
            case "analysis_failed":
                say(f"{event['module']}: {event['message']}")
            case "paused":
                say("Paused, with the light off. Press Enter to go on.")
            case "acquired":
                say("Finishing the mosaic and the analyses.")

    def _advance(self, name: str, steps: int = 1, label: str | None = None) -> None:
        if not self._tasks and not self.bars.disable:
            self.bars.start()
        if name not in self._tasks:
            self._tasks[name] = self.bars.add_task(name, total=self._total)
        text = f"{name}: {label}" if label else name
        self.bars.update(self._tasks[name], advance=steps, description=text)


@contextlib.contextmanager
def watch(as_json: bool = False) -> Iterator[Callable[[Event], None]]:
    """Events are shown from a thread, so that a blocked terminal or pipe never holds a scan up."""
    from pydantic_core import to_json

    display = _Display()
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    def drain() -> None:
        while (event := events.get()) is not None:
            with contextlib.suppress(OSError):  # the reader has gone; the scan goes on
                if as_json:
                    sys.stdout.buffer.write(to_json(event, inf_nan_mode="null") + b"\n")
                    sys.stdout.flush()
                display.show(event)

    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        yield events.put
    finally:
        events.put(None)
        thread.join()
        if not display.bars.disable:
            display.bars.stop()


def pause_on_enter(control: Any) -> None:
    """On a terminal, Enter pauses the scan, and resumes it."""

    def listen() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
            while keys.readline():
                control.resume() if control.state == "paused" else control.pause()

    if sys.stdin.isatty() and _in_foreground():
        say("Enter pauses after the current tile; Ctrl-C stops at once.")
        threading.Thread(target=listen, daemon=True).start()


def _in_foreground() -> bool:
    """A background job that reads its terminal is suspended."""
    try:
        return sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
