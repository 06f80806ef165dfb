"""Where on the sample the tiles go."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from ..spec import Spec
from ..tile import TileFormat, turn

MAX_TILES = 100_000


@dataclass(frozen=True)
class Site:
    """The planned top-left corner of one tile."""

    tile: int
    row: int
    column: int
    x_um: float
    y_um: float


class Region(Spec):
    """A grid whose first tile has its top-left corner at (x_um, y_um)."""

    x_um: float = 0.0
    y_um: float = 0.0
    z_um: float | None = None
    """The focus position. Left out, where the focus drive stands."""
    rows: int = Field(ge=1)
    columns: int = Field(ge=1)
    overlap: float = Field(default=0.0, ge=0, le=0.9)
    """The share of a tile that its neighbour covers again."""
    order: Literal["rows", "serpentine"] = "rows"
    """`rows` reaches every tile from the left, so that backlash is the same for all."""

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.rows * self.columns > MAX_TILES:
            raise ValueError(f"{self.rows} × {self.columns} is over the {MAX_TILES:,} tile limit")
        return self

    def sites(self, format: TileFormat) -> list[Site]:
        """In the order of visiting. The grid turns with a rotated scan, so it has no gaps."""
        step_x, step_y = (side * (1 - self.overlap) for side in format.size_um)
        sites = []
        for row in range(self.rows):
            backwards = self.order == "serpentine" and row % 2
            for column in range(self.columns)[:: -1 if backwards else 1]:
                x, y = turn(column * step_x, row * step_y, format.rotation_deg)
                sites.append(Site(len(sites), row, column, self.x_um + x, self.y_um + y))
        return sites
