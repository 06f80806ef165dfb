"""Quality checks on each tile, made before it is stored so that no bad tile is marked good."""

import dataclasses
from collections import deque
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ..images.image import block_mean
from ..plan import Quality
from ..quality import BLOCK_PX, is_transmitted, saturated_share, sharpness_range, tissue_mask
from ..raster.phase import row_offset_px
from ..tile import Flaw, Tile, TileRecord
from .grid import SIDES, edge_of

_PROBE_PX = 512
_ENOUGH_TISSUE = 0.5  # with less, the edge against the glass outweighs the detail
_FILLED_EDGE = 0.6
_EMPTY = 0.005
_HALO = 0.1
_BLIND_TO_BLUR_UM = 6.0
_DROPOUT_RATIO = 20.0
_DROPOUT_ROWS = 4
_DARK_COUNTS = 4.0


def _probe_step(tile: Tile) -> int:
    return -(-max(tile.format.height, tile.format.width) // _PROBE_PX)


def probe_mask(tile: Tile) -> np.ndarray:
    """The tile's tissue mask, from few enough pixels to keep up with the scan.

    On the edges it leaves out the halo that smoothing puts around bright tissue, or tissue that
    only comes near an edge would have the next tile taken.
    """
    step = _probe_step(tile)
    probe = tile.pixels[:, :, ::step, ::step]
    mask = tissue_mask(probe, tile.format)
    if not is_transmitted(tile.format):
        level = block_mean(probe[len(probe) // 2], BLOCK_PX).sum(axis=0)
        halo = level < _HALO * ndimage.maximum_filter(level, 9)
        halo[1:-1, 1:-1] = False
        mask &= ~halo
    return mask


class Inspector:
    def __init__(self, spec: Quality) -> None:
        self._spec = spec
        self._sharpness: deque[float] = deque(maxlen=50)

    def learn(self, record: TileRecord) -> None:
        """Sound tiles set the standard for sharpness, which depends on the tissue."""
        if not record.flaws and record.tissue_share >= _ENOUGH_TISSUE and record.sharpness > 0:
            self._sharpness.append(record.sharpness)

    def inspect(self, tile: Tile, neighbours: Mapping[int, TileRecord]) -> tuple[Tile, np.ndarray]:
        """Returns the tile with its record filled in, and its tissue mask.

        `neighbours` holds the stored tiles next to it, by side.
        """
        pixels, format = tile.pixels, tile.format
        step, mask = _probe_step(tile), probe_mask(tile)
        probe = pixels[:, :, ::step, ::step]
        edges = [float(edge_of(mask, side).mean()) for side in SIDES]
        sharpness, sharpest = sharpness_range(pixels, format.pixel_um)
        record = dataclasses.replace(
            tile.record,
            saturated_share=max(tile.record.saturated_share, saturated_share(probe, format)),
            tissue_share=float(mask.mean()),
            tissue_edges=sum(
                (e > 0) << i | (e > _FILLED_EDGE) << i + 4 for i, e in enumerate(edges)
            ),
            sharpness=sharpness,
        )
        expected = any(
            other.tissue_edges >> (side ^ 1) + 4 & 1 and not edges[side]
            for side, other in neighbours.items()
        )
        bright_field = is_transmitted(format)
        shows_blur = (format.pixel_um or 0) <= _BLIND_TO_BLUR_UM
        found = {
            Flaw.BLURRED: shows_blur and self._blurred(record, sharpest),
            Flaw.SATURATED: record.saturated_share
            > (0.5 if bright_field else self._spec.saturated_share),
            Flaw.NO_SIGNAL: (expected and record.tissue_share < _EMPTY)
            or _drops_out(pixels[..., ::step]),
            Flaw.LINE_PHASE: self._out_of_phase(tile),
        }
        flaws = sum(flaw for flaw, present in found.items() if present)
        return Tile(dataclasses.replace(record, flaws=int(flaws)), format, pixels), mask

    def _blurred(self, record: TileRecord, sharpest: float) -> bool:
        if len(self._sharpness) < 2 or record.tissue_share < _ENOUGH_TISSUE:
            return False
        return sharpest < self._spec.blur_ratio * float(np.median(self._sharpness))

    def _out_of_phase(self, tile: Tile) -> bool:
        if not tile.format.settings.get("bidirectional"):
            return False
        offset = row_offset_px(tile.pixels[len(tile.pixels) // 2], tile.format.width / 4)
        return offset is not None and abs(offset[0]) - 3 * offset[1] > self._spec.line_phase_px


def is_unlit(pixels: np.ndarray) -> bool:
    """Whether all or part of a tile got no light."""
    return bool(pixels.mean() < _DARK_COUNTS) or _drops_out(pixels)


def _drops_out(pixels: np.ndarray) -> bool:
    """Whether the signal collapses from one row to the next, to darker than glass."""
    rows = pixels[len(pixels) // 2].mean(axis=(0, 2), dtype=np.float32)
    if len(rows) < 4 * _DROPOUT_ROWS:
        return False
    bands = np.convolve(rows, np.ones(_DROPOUT_ROWS) / _DROPOUT_ROWS, "valid")
    before, after = bands[: -_DROPOUT_ROWS - 1], bands[_DROPOUT_ROWS + 1 :]
    dim, bright = np.minimum(before, after), np.maximum(before, after)
    return bool(((dim < _DARK_COUNTS) & (bright > _DROPOUT_RATIO * _DARK_COUNTS)).any())
