"""The run folder, and the crash-proof tile store inside it."""

from .manifest import Manifest, Status
from .run import Run
from .segment import Segment
from .tile_table import Placement, read_placements, write_tile_table

__all__ = [
    "Manifest",
    "Placement",
    "Run",
    "Segment",
    "Status",
    "read_placements",
    "write_tile_table",
]
