"""Driving the console from a benchmark."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from qtpy.QtCore import QEventLoop, QSettings, Qt, QTimer

from optibiopsy.gui.app import application, responsive
from optibiopsy.gui.window import Console


@contextlib.contextmanager
def opened_console(folder: Path) -> Iterator[Console]:
    """Set up as `optibiopsy gui` sets it up, at 1366 × 768, with preferences of its own."""
    app = application()
    console = Console(QSettings(str(folder / "console.ini"), QSettings.Format.IniFormat))
    console.hub.said.connect(lambda text, error: print(f"  error: {text}") if error else None)
    print(f"Qt platform: {app.platformName()}")
    with responsive(console):
        try:
            console.resize(1366, 768)
            console.show()
            yield console
        finally:
            console.shut_down()


def run_until(
    done: Callable[[], object], each: Callable[[], object] = lambda: None, every_ms: int = 2
) -> None:
    """Runs the event loop, calling `each` from a timer."""
    loop, timer = QEventLoop(), QTimer()
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: loop.quit() if done() else each())
    timer.start(every_ms)
    loop.exec()
    timer.stop()


def run_for(seconds: float, each: Callable[[], object] = lambda: None, every_ms: int = 2) -> None:
    end = time.perf_counter() + seconds
    run_until(lambda: time.perf_counter() > end, each, every_ms)
