"""The inner loops: resampling, and matching blocks of two feature images."""

import math

import numpy as np
from numba import njit


@njit(inline="always")
def _between(source: np.ndarray, layer: int, x: float, y: float, across: int, down: int) -> float:
    """Unsigned indices spare the checks for negative ones."""
    left, top = int(x), int(y)
    u, v = x - left, y - top
    j0, j1, i0, i1 = np.uintp(left), np.uintp(left + across), np.uintp(top), np.uintp(top + down)
    upper = source[layer, i0, j0] * (1 - u) + source[layer, i0, j1] * u
    lower = source[layer, i1, j0] * (1 - u) + source[layer, i1, j1] * u
    return upper + v * (lower - upper)


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def resample(
    source: np.ndarray, nodes: np.ndarray, node_px: int, nearest: bool, whole: bool, out: np.ndarray
) -> None:
    """Fills the (layer, y, x) pixels of `out` that fall inside `source`, bilinearly.

    `nodes[i, j]` is the source point of the pixel in row i·node_px and column j·node_px.
    `whole` rounds the values.
    """
    layers, height, width = source.shape
    columns = out.shape[2]
    for row in range(out.shape[1]):
        i = row // node_px
        down = row / node_px - i
        for j in range(-(-columns // node_px)):
            x0 = nodes[i, j, 0] + down * (nodes[i + 1, j, 0] - nodes[i, j, 0]) - 0.5
            y0 = nodes[i, j, 1] + down * (nodes[i + 1, j, 1] - nodes[i, j, 1]) - 0.5
            x1 = nodes[i, j + 1, 0] + down * (nodes[i + 1, j + 1, 0] - nodes[i, j + 1, 0]) - 0.5
            y1 = nodes[i, j + 1, 1] + down * (nodes[i + 1, j + 1, 1] - nodes[i, j + 1, 1]) - 0.5
            dx, dy = (x1 - x0) / node_px, (y1 - y0) / node_px
            start, count = j * node_px, min(node_px, columns - j * node_px)
            inside = (
                min(x0, x1, y0, y1) >= 0 and max(x0, x1) < width - 2 and max(y0, y1) < height - 2
            )
            for layer in range(layers):
                if inside and not nearest:  # the usual case, without a check for each pixel
                    for step in range(count):
                        x, y = x0 + step * dx, y0 + step * dy
                        value = _between(source, layer, x, y, 1, 1)
                        out[layer, row, np.uintp(start + step)] = np.rint(value) if whole else value
                    continue
                for step in range(count):
                    x, y = x0 + step * dx, y0 + step * dy
                    if not (-0.5 <= x < width - 0.5 and -0.5 <= y < height - 0.5):
                        continue
                    if nearest:
                        out[layer, row, start + step] = source[layer, int(y + 0.5), int(x + 0.5)]
                        continue
                    x, y = max(x, 0.0), max(y, 0.0)
                    value = _between(source, layer, x, y, int(x < width - 1), int(y < height - 1))
                    out[layer, row, start + step] = np.rint(value) if whole else value


@njit(cache=True, nogil=True, fastmath=True)
def block_products(fixed: np.ndarray, padded: np.ndarray, block_px: int, out: np.ndarray) -> None:
    """Adds to `out[i, j, dy, dx]` the product of a block of `fixed` and `padded`, moved so far."""
    layers, height, width = fixed.shape
    sums = np.empty(width, np.float32)
    for i in range(out.shape[0]):
        for dy in range(out.shape[2]):
            for dx in range(out.shape[3]):
                for x in range(width):
                    sums[x] = 0
                for layer in range(layers):
                    for y in range(i * block_px, min(height, (i + 1) * block_px)):
                        ours, theirs = fixed[layer, y], padded[layer, y + dy, dx : dx + width]
                        for x in range(width):
                            sums[x] += ours[x] * theirs[x]
                for j in range(out.shape[1]):
                    total = 0.0
                    for x in range(j * block_px, min(width, (j + 1) * block_px)):
                        total += sums[x]
                    out[i, j, dy, dx] += total


@njit(cache=True, nogil=True, fastmath=True)
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Catmull-Rom weights."""
    return (
        t * (t * (1 - 0.5 * t) - 0.5),
        1 + t * t * (1.5 * t - 2.5),
        t * (0.5 + t * (2 - 1.5 * t)),
        0.5 * t * t * (t - 1),
    )


@njit(cache=True, nogil=True, fastmath=True)
def score_moves(
    products: np.ndarray, places: np.ndarray, moves: np.ndarray, out: np.ndarray
) -> None:
    """Sums the (block, dy, dx) products at the shifts that each move gives the blocks' places.

    A move is (x, y, turn, stretch).
    """
    reach = products.shape[1] // 2
    for number in range(len(moves)):
        turn, stretch, total = moves[number, 2], moves[number, 3], 0.0
        for block in range(len(places)):
            x = reach + moves[number, 0] + stretch * places[block, 0] - turn * places[block, 1]
            y = reach + moves[number, 1] + stretch * places[block, 1] + turn * places[block, 0]
            if 1 <= x < 2 * reach - 1 and 1 <= y < 2 * reach - 1:
                left, top = math.floor(x), math.floor(y)
                across, down = _cubic(x - left), _cubic(y - top)
                for i in range(4):
                    for j in range(4):
                        total += down[i] * across[j] * products[block, top + i - 1, left + j - 1]
        out[number] = total
