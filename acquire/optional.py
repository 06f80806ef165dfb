"""Importing what only an extra installs."""

import sys
from importlib import import_module
from importlib.metadata import requires
from types import ModuleType

from .errors import InputError


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    """Imports `module`, or raises InputError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_by} needs the {extra} extra ({error}); install it with: "
            f"{install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """Names the extra's own packages, since no package index has optibiopsy."""
    entries = (entry.partition(";") for entry in requires("optibiopsy") or ())
    packages = [f'"{name.strip()}"' for name, _, marker in entries if f'"{extra}"' in marker]
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f"{python} -m pip install {' '.join(packages)}"
