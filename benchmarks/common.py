"""What the benchmarks share."""

import contextlib
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import psutil

COMMAND = [sys.executable, "-P", "-m", "optibiopsy.cli.main"]


def describe_machine() -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


def best_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The shortest of several runs, after one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def memory_mb(process: psutil.Process) -> float:
    """Resident memory of a process and all of its descendants."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += each.memory_info().rss
    return total / 1e6


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    cpu_seconds: float
    """With its children's. Windows gives 0."""


def run_command(arguments: Sequence[object], **options: Any) -> Cost:
    """Times a whole command, start-up included."""
    start, peak, cpu_before = time.perf_counter(), 0.0, sum(os.times()[2:4])
    child = subprocess.Popen([str(each) for each in arguments], **options)
    process = psutil.Process(child.pid)
    while child.poll() is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.1)
        peak = max(peak, memory_mb(process))
    if child.returncode:
        raise SystemExit(f"{arguments} exited with {child.returncode}")
    return Cost(time.perf_counter() - start, peak, sum(os.times()[2:4]) - cpu_before)
