"""In the helper process: what all Micro-Manager devices share."""

from typing import Any

from ..link import wait_until


class CoreDevice:
    def __init__(self, core: Any, label: str) -> None:
        self.core, self.label = core, label

    def identify(self) -> str:
        library, name = self.core.getDeviceLibrary(self.label), self.core.getDeviceName(self.label)
        return f"{self.label}: {name} of {library}, through Micro-Manager"

    def wait(self, to: str, timeout_s: float) -> None:
        """The core's own wait polls every 10 ms, which would show in every tile's time."""
        failure = f"{self.label} did not {to}"
        wait_until(lambda: not self.core.deviceBusy(self.label), timeout_s, failure)

    def close(self) -> None:
        """The core unloads it."""
