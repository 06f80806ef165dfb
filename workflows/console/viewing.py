"""The live view's exposures, which the rig's thread makes whenever no job waits."""

import contextlib
import time
from collections.abc import Callable

from ...acquire.errors import DeviceError, Stopped
from ...acquire.microscope import Microscope
from ...acquire.modalities import make_imager
from ...acquire.plan import Settings
from ...acquire.runner import Emit
from .live import LiveFeed
from .worker import Worker

LIMIT_S = 120.0
"""A live view that nobody touches for this long ends, so that it cannot bleach the sample."""

_RETRIES = 2


class _Interrupted(Exception):
    """Unwinds the live view so that it can start again."""


class Viewing:
    """Any thread may set `settings`: a new object starts the view afresh, and None ends it."""

    def __init__(self, connected: Callable[[], Microscope], feed: LiveFeed, emit: Emit) -> None:
        self._connected, self._feed, self._emit = connected, feed, emit
        self.settings: Settings | None = None
        self.limit_s, self._touched = LIMIT_S, 0.0
        self.left_safe = True
        """False from its first frame until the rig has next been made safe."""
        self._faults = 0

    def touch(self) -> None:
        self._touched = time.monotonic()

    def show(self, worker: Worker) -> bool:
        """Goes on until something interrupts it. False if it is off."""
        settings = self.settings
        try:
            if settings is not None:
                self._stream(self._connected(), settings, worker)
            elif not self.left_safe:
                self.left_safe = True
                self._connected().make_safe()
        except _Interrupted:
            pass
        except Exception as error:
            self._faults += 1
            if isinstance(error, DeviceError) and self._faults <= _RETRIES:
                self._emit({"event": "fault", "message": str(error), "retake": True})
            else:
                self.settings, self._faults = None, 0
                self._emit({"event": "live_ended", "error": error})
        return settings is not None

    def _stream(self, microscope: Microscope, settings: Settings, worker: Worker) -> None:
        def checkpoint() -> None:
            if self.settings is settings:
                worker.run_lit_jobs()
            if self.settings is not settings or worker.jobs:
                raise _Interrupted
            if time.monotonic() - self._touched > self.limit_s:
                raise Stopped("the live view was left alone, and ended to spare the sample")

        self.left_safe = False
        imager = make_imager(microscope, settings)
        imager.prepare()
        self._feed.watch(imager, averaging=True)
        frames = imager.stream(checkpoint)
        with contextlib.closing(frames):  # pyright: ignore[reportArgumentType]
            for frame in frames:
                self._feed.add_frame(frame)
                self._faults = 0
                checkpoint()
