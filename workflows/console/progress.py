"""How far a scan has come, from its events."""

import time
from collections.abc import Callable

from ...acquire.runner import Event

_TRUST_TILES = 3
"""The estimate counts for as much as this many measured tiles."""


class ScanProgress:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.done = self.total = 0
        self.paused = self.finishing = False
        self.aside: str | None = None
        """What the scan is doing instead of taking its tiles."""
        self._clock = clock
        self._expected_s = self._measured_s = 0.0
        self._measured = 0
        self._since: float | None = None

    def take(self, event: Event) -> None:
        match event["event"]:
            case "preflight":
                self.done, self.total = event["stored"], event["stored"] + event["tiles"]
                self._expected_s = event["seconds"] / max(event["tiles"], 1)
            case "tiles_chosen":
                self.total = event["count"]
            case "tiles_added":
                self.total += len(event["tiles"])
            case "overview_stored":
                self.aside = f"Overview: {event['field'] + 1} of {event['fields']} fields"
            case "look_stored":
                self.aside = "Taking second looks"
            case "tile_started" if self._since is None:
                self._since = self._clock()
            case "tile_stored":
                self.aside = None
                self.done += 1
                self.total = max(self.total, self.done)
                if self._since is not None:
                    self._measured_s += self._clock() - self._since
                    self._measured, self._since = self._measured + 1, self._clock()
            case "paused" | "resumed":
                self.paused, self._since = event["event"] == "paused", None
            case "acquired":
                self.finishing, self.paused = True, False

    @property
    def seconds_left(self) -> float:
        """Starts from the estimate and moves to the measured pace. Pauses do not count."""
        pace_s = (_TRUST_TILES * self._expected_s + self._measured_s) / (
            _TRUST_TILES + self._measured
        )
        begun_s = 0.0 if self._since is None else min(self._clock() - self._since, pace_s)
        return max(0.0, (self.total - self.done) * pace_s - begun_s)
