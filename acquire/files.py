"""Reading users' files with a size limit, and writing ours whole or not at all."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from .errors import InputError

UNFINISHED = ".tmp"


def read_input(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
    return data


def read_json(path: Path, max_bytes: int = 256 << 20) -> Any:
    try:
        return json.loads(read_input(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which durably takes the place of `path` if the block succeeds."""
    draft = path.with_name(path.name + UNFINISHED)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        move(draft, path)
        _sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def move(draft: Path, path: Path) -> None:
    """Renames, patiently: Windows refuses for as long as a viewer is reading the old file."""
    for _ in range(250):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.02)
    draft.replace(path)


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # NTFS journals a rename, and cannot open a folder to sync it
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding=encoding, newline="")


def write_json(path: Path, data: Any) -> None:
    """NumPy values are written as plain ones, and NaN as null."""
    from pydantic_core import to_json

    text = to_json(data, indent=1, inf_nan_mode="null", fallback=lambda value: value.tolist())
    write_text(path, text.decode() + "\n")


def require_unused(path: Path) -> None:
    """Refuses an output path that already holds something."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists; choose another --out, or remove it first")


def numbered(name: str) -> Iterator[str]:
    """name, name-2, name-3 and so on, for finding one that is free."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}") from None


@contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """Creates an unused folder for results. If the block fails, nothing is left in it."""
    require_unused(path)
    existed = path.exists()
    make_folder(path)
    try:
        yield path
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        if existed:
            path.mkdir(exist_ok=True)
        raise


def free_bytes(path: Path) -> int:
    """Free space where `path` is, or would be created."""
    path = path.absolute()
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
