"""Whole simulated rigs, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..bench import Bench
from . import multiphoton


@dataclass(frozen=True)
class Preset:
    specimen: str
    """The one on the slide unless another is asked for."""
    build: Callable[[Bench], dict[str, Any]]
    """Starts the instruments, and returns the rig file's sections for them."""


PRESETS = {
    "multiphoton": Preset("colon", partial(multiphoton.build, watchdog=True)),
    "multiphoton-mio": Preset("colon", partial(multiphoton.build, watchdog=False)),
}
