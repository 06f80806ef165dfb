"""Keeping two programs from holding one instrument, or changing one run."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from .errors import InputError


@contextlib.contextmanager
def exclusive(resource: str, name: str) -> Iterator[None]:
    """The system frees the lock when its holder dies, so a crash leaves nothing to clear."""
    digest = hashlib.sha256(resource.encode(errors="replace")).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / f"optibiopsy-{digest}.lock"
    try:
        lock = filelock.FileLock(path, mode=0o666, thread_local=False).acquire(timeout=0)
    except (filelock.Timeout, PermissionError):
        raise InputError(f"{name} is in use by another program; close that first") from None
    with lock:
        yield
