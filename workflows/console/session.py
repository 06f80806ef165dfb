"""A rig that stays connected while its operator looks, moves, focuses and scans."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar

from ...acquire.errors import DeviceError, InputError, Stopped
from ...acquire.microscope import Microscope
from ...acquire.plan import Plan, Settings
from ...acquire.runner import Control, Event
from ...acquire.store import Manifest
from ..rigs import RigSource, open_rig
from ..scanning import Scan
from ..simulation import SimulatorOptions
from .live import LiveFeed
from .question import Question
from .viewing import Viewing
from .worker import Job, Manner, Worker

T = TypeVar("T")
Rescan = tuple[float, float, dict[str, Any], str | None]
"""The arguments of `Scan.look_again`."""
MOVING, HOMING, SCANNING, CHECKING = "Moving", "Homing", "Scanning", "Checking the plan"
_WAITING_STEPS = 2
_KEPT_EVENTS = 1_000_000


class Session:
    """Every request returns at once, with a Future. One thread serves them, in order.

    `events` gathers a scan's events, and `live_ended` ones that carry any `error`. The plain
    attributes say how the rig stands, and reading them touches no instrument.
    """

    def __init__(self) -> None:
        self.microscope: Microscope | None = None
        self.position_um: tuple[float, float] | None = None
        self.focus_um: float | None = None
        self.scan: Scan | None = None
        self.question: Question | None = None
        """What the rig waits for the operator to do."""
        self.events: deque[Event] = deque(maxlen=_KEPT_EVENTS)
        self.stops = 0
        """Counts calls of `stop`, so that a caller's next step can tell that it is not wanted."""
        self.feed = LiveFeed()
        self.viewing = Viewing(self._connected, self.feed, self._emit)
        self._connection = contextlib.ExitStack()
        self._worker = Worker(self.viewing.show, self._after)

    @property
    def activity(self) -> str | None:
        """What the rig is busy with, apart from the live view."""
        return next((job.activity for job in self._worker.jobs), None)

    @property
    def busy(self) -> bool:
        """Whether requests are refused for now."""
        return any(job.manner == "long" for job in self._worker.jobs)

    @property
    def live_settings(self) -> Settings | None:
        """None while the live view is off."""
        return self.viewing.settings

    @property
    def light(self) -> str | None:
        """The source that is, or may be, on."""
        microscope = self.microscope
        if microscope and microscope.rig.lamp and microscope.rig.lamp.always_on:
            return "lamp"
        return microscope.light.source if microscope else None

    def connect(self, rig: RigSource, options: SimulatorOptions | None = None) -> Future[None]:
        def work(control: Control) -> None:
            self._disconnect()
            microscope = self._connection.enter_context(open_rig(rig, options))
            microscope.operator.confirm = lambda request: self._ask(Question(request))
            self.microscope = microscope

        return self._submit("Connecting", work, "long")

    def disconnect(self) -> Future[None]:
        return self._submit("Disconnecting", lambda control: self._disconnect(), "long")

    def do(
        self, activity: str, work: Callable[[Microscope, Control], T], manner: Manner = "long"
    ) -> Future[T]:
        """Any job on the rig. A `long` one leaves it safe, however it ends."""

        def on_rig(control: Control) -> T:
            microscope = self._connected()
            try:
                return work(microscope, control)
            except DeviceError:
                control.checkpoint()  # a stage that was stopped has not failed
                raise

        return self._submit(activity, on_rig, manner)

    def live(self, settings: Settings | None) -> None:
        """Starts the live view, changes its settings, or with None ends it."""
        if settings is not None:
            self._require_free()
        self.viewing.touch()
        self.viewing.settings = settings
        self._worker.wake()

    def move_to(self, x_um: float, y_um: float) -> Future[tuple[float, float]]:
        def work(microscope: Microscope, control: Control) -> tuple[float, float]:
            microscope.require_referenced()
            return microscope.move_to(x_um, y_um)

        return self.do(MOVING, work, "brief")

    def jog(self, dx_um: float, dy_um: float) -> Future[tuple[float, float]] | None:
        """A step that a held key piles up is dropped, so that the stage stops with the key."""

        def work(microscope: Microscope, control: Control) -> tuple[float, float]:
            microscope.require_referenced()
            x, y = microscope.position_um()
            return microscope.move_to(x + dx_um, y + dy_um)

        return None if self._backed_up() else self.do(MOVING, work, "brief")

    def focus_by(self, dz_um: float) -> Future[None] | None:
        def work(microscope: Microscope, control: Control) -> None:
            microscope.focus_to(microscope.focus_um() + dz_um)

        return None if self._backed_up() else self.do("Focusing", work, "lit")

    def focus_to(self, z_um: float) -> Future[None]:
        return self.do("Focusing", lambda microscope, control: microscope.focus_to(z_um), "lit")

    def start_scan(
        self, plan: Plan, out: Path, resume: bool = False, look: Rescan | None = None
    ) -> Future[Manifest]:
        return self.do(SCANNING, lambda _, control: self._scan(control, plan, out, resume, look))

    def start_queue(self, plans: Sequence[tuple[Plan, Path]]) -> Future[Manifest]:
        """Each into its folder, until one stops or fails. All are checked before the first."""

        def work(microscope: Microscope, control: Control) -> Manifest:
            for plan, out in plans[1:]:
                with Scan(microscope, plan, out):
                    control.checkpoint()
            manifest = self._scan(control, *plans[0])
            for plan, out in plans[1:]:
                if manifest.status == "complete":
                    manifest = self._scan(control, plan, out)
            return manifest

        return self.do(SCANNING, work)

    def _scan(
        self,
        control: Control,
        plan: Plan,
        out: Path,
        resume: bool = False,
        look: Rescan | None = None,
    ) -> Manifest:
        def emit(event: Event) -> None:
            self._emit(event | {"run": out} if event["event"] == "preflight" else event)

        self.scan = Scan(
            self._connected(), plan, out, resume=resume, on_event=emit, control=control
        )
        try:
            with self.scan as job:
                control.checkpoint()
                if look:
                    job.look_again(*look)
                self.feed.watch(job.imager, averaging=False)
                return job.run()
        finally:
            self.scan = None

    def stop(self) -> None:
        """Ends the live view, the job in progress and all that wait. Never blocks."""
        self.viewing.settings, self.stops = None, self.stops + 1
        jobs, microscope = self._worker.jobs, self.microscope
        for job in jobs:
            job.control.stop()
        if microscope and microscope.light.source:
            threading.Thread(target=microscope.light.cut, name="cut", daemon=True).start()
        if microscope and jobs and jobs[0].activity in (MOVING, HOMING):
            threading.Thread(target=_halt, args=(microscope,), name="halt", daemon=True).start()

    def abandon_results(self) -> None:
        """Stops, and does not wait for the mosaic or the analyses. `rebuild` makes them later."""
        self.stop()
        if scan := self.scan:
            with contextlib.suppress(AttributeError):  # it has not started them yet
                scan.abandon_results()

    def close(self) -> None:
        """Stops, makes the rig safe and disconnects. Raises if the rig may not be safe."""
        self.stop()
        self._worker.close()
        self.feed.close()
        self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask_text(self, request: str) -> str:
        """For a job that needs something typed, such as a meter's reading."""
        question = Question(request, text="")
        if not self._ask(question):
            raise Stopped("cancelled")
        return question.text or ""

    def _ask(self, question: Question) -> bool:
        """On the rig's thread, in the dark."""

        def withdrawn() -> bool:
            jobs = self._worker.jobs
            return jobs[0].control.state == "stopping" if jobs else self.live_settings is None

        self.question = question
        try:
            return question.wait(withdrawn)
        finally:
            self.question = None

    def _emit(self, event: Event) -> None:
        self.events.append(event)

    def _require_free(self) -> None:
        if self.busy:
            raise InputError(f"wait for the rig, which is {str(self.activity).lower()}")

    def _backed_up(self) -> bool:
        return len(self._worker.jobs) >= _WAITING_STEPS and not self.busy

    def _submit(self, activity: str, work: Callable[[Control], T], manner: Manner) -> Future[T]:
        self._require_free()
        self.viewing.touch()
        if manner == "long":
            self.viewing.settings = None
        return self._worker.submit(activity, work, manner)

    def _connected(self) -> Microscope:
        if self.microscope is None:
            raise InputError("connect to a rig first")
        return self.microscope

    def _disconnect(self) -> None:
        self.feed.clear()
        self.viewing.left_safe = True  # closing the connection sees to it
        try:
            self._connection.close()
        finally:
            self.microscope = self.position_um = self.focus_um = None

    def _after(self, job: Job) -> None:
        if (microscope := self.microscope) is None:
            return
        if job.manner == "long" or (job.manner == "brief" and job.control.state == "stopping"):
            self.viewing.left_safe = True
            microscope.make_safe()
        if job.manner != "lit":
            self.position_um = microscope.position_um()
        self.focus_um = microscope.focus_um()
        self.feed.restart_average()


def _halt(microscope: Microscope) -> None:
    with contextlib.suppress(DeviceError):  # the safe state that follows reports it
        microscope.devices.stage.stop()
