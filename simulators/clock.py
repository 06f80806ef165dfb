"""The simulator's time."""

import threading
import time


class Clock:
    """Real time; or, when `fast`, real time plus every wait, which is skipped."""

    def __init__(self, fast: bool) -> None:
        self.fast = fast
        self._start, self._skipped = time.perf_counter(), 0.0
        self._lock = threading.Lock()

    def now(self) -> float:
        return time.perf_counter() - self._start + self._skipped

    def wait_until(self, moment: float) -> None:
        if not self.fast:
            time.sleep(max(0.0, moment - self.now()))
        self.skip_to(moment)

    def sleep(self, seconds: float) -> None:
        self.wait_until(self.now() + seconds)

    def skip_to(self, moment: float) -> None:
        """Spares a fast simulation from being polled until `moment`. No effect in real time."""
        if self.fast:
            with self._lock:
                self._skipped += max(0.0, moment - self.now())
