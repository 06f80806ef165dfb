"""Light leases on a rig with no watchdog board.

A small process holds the shutter's port for the whole connection, because on Windows nobody
else can open a port that a hung program holds. It closes the shutter when a lease runs out, and
at once when the program that started it dies.
"""

import contextlib
import signal
import threading
import time
from typing import Any

from ..acquire.child import ENDED, Child, Message, Parent
from ..acquire.devices import Switch
from ..acquire.errors import DeviceError, describe
from ..acquire.rig import Shutter
from .registry import open_driver

_START_TIMEOUT_S = 60.0
_REPLY_TIMEOUT_S = 10.0
_RETRY_S = 0.05
_LAST_TRIES = 20


class GuardedGate:
    """The Gate as the acquiring process sees it."""

    def __init__(self, spec: Shutter, lease_s: float) -> None:
        self._child = Child(__name__)
        self._lock, self._serial = threading.Lock(), 0
        try:
            self._ask("connect", _START_TIMEOUT_S, spec=spec.model_dump(), lease_s=lease_s)
        except BaseException:
            self._child.close()
            raise

    def identify(self) -> str:
        return f"{self._ask('identify')} (held by a guardian process)"

    def open(self) -> None:
        self._ask("open")

    def confirm(self) -> None:
        """`open` returned only once the shutter had confirmed."""

    def renew(self) -> bool:
        return self._ask("renew")

    def shut(self) -> None:
        self._ask("shut")

    def close(self) -> None:
        self._child.close(_REPLY_TIMEOUT_S)

    def _ask(self, request: str, timeout_s: float = _REPLY_TIMEOUT_S, **fields: Any) -> Any:
        with self._lock:
            self._serial += 1
            self._child.send(request, serial=self._serial, **fields)
            while (reply := self._child.receive(timeout_s)) and reply["event"] != ENDED:
                if reply["serial"] != self._serial:
                    continue
                if "error" in reply:
                    raise DeviceError(reply["error"])
                return reply["value"]
        raise DeviceError("the shutter's guardian process does not answer")


class _Guardian:
    def __init__(self) -> None:
        self.switch: Switch | None = None
        self.deadline: float | None = None
        """When to close the shutter; None while it is known to be closed."""
        self._leased, self._lease_s = False, 0.0

    def handle(self, message: Message) -> Any:
        if message["event"] == "connect":
            self._lease_s = message["lease_s"]
            self.switch = open_driver("shutter", Shutter(**message["spec"]))
            return None
        assert self.switch
        match message["event"]:
            case "identify":
                return self.switch.identify()
            case "open":
                self.deadline = time.monotonic()  # if opening fails halfway, close at once
                self.switch.set_on(True)
                self._leased = True
                return self._renew()
            case "renew":
                return self._renew()
            case _:
                return self.shut()

    def _renew(self) -> bool:
        if self._leased:
            self.deadline = time.monotonic() + self._lease_s
        return self._leased

    def shut(self) -> None:
        self._leased, self.deadline = False, time.monotonic() + _RETRY_S
        if self.switch:
            self.switch.set_on(False)
        self.deadline = None


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # it ends after its parent, never before
        signal.signal(number, signal.SIG_IGN)
    parent, guardian = Parent(), _Guardian()
    try:
        while True:
            wait_s = guardian.deadline and max(0.0, guardian.deadline - time.monotonic())
            message = parent.receive(wait_s)
            if message is None:
                with contextlib.suppress(DeviceError):  # the deadline stays, so this repeats
                    guardian.shut()
            elif message["event"] == ENDED:
                return
            else:
                try:
                    parent.send("reply", serial=message["serial"], value=guardian.handle(message))
                except Exception as error:
                    parent.send("reply", serial=message["serial"], error=describe(error))
    finally:
        for _ in range(_LAST_TRIES):
            if guardian.deadline is not None:
                with contextlib.suppress(DeviceError):
                    guardian.shut()


if __name__ == "__main__":
    _serve()
