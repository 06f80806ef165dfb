"""How many threads a job may keep busy."""

import os

THREADS = "OPTIBIOPSY_THREADS"
"""The environment variable that sets it, for jobs that share a machine."""


def cores() -> int:
    """By default, the cores that this process may run on, which a cluster's queue may limit."""
    if (given := os.environ.get(THREADS, "")).isdecimal():
        return max(1, int(given))
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
