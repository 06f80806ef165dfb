"""The per-pixel loops of the mosaic. They index whole rows from 0, which lets them vectorise."""

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_kernel
def cubic_taps(share: float) -> tuple[float, float, float, float]:
    """Catmull-Rom weights of the pixels −1 to 2, for a point `share` of the way from 0 to 1."""
    rest = 1 - share
    return (
        -0.5 * share * rest * rest,
        1 + share * share * (1.5 * share - 2.5),
        1 + rest * rest * (1.5 * rest - 2.5),
        -0.5 * share * share * rest,
    )


@_kernel
def cut(
    out: np.ndarray, tile: np.ndarray, gain: np.ndarray, offset: np.ndarray, top: int, left: int
) -> None:
    """Fills `out` from (top, left) of tile × gain + offset, repeating the tile's edges outside."""
    height, width = tile.shape
    start, stop = max(0, left), min(width, left + out.shape[1])
    for y in range(out.shape[0]):
        row = min(max(top + y, 0), height - 1)
        line, raw = out[y, start - left : stop - left], tile[row, start:stop]
        times, plus = gain[row % len(gain), start:stop], offset[row % len(gain), start:stop]
        for x in range(len(line)):
            line[x] = np.float32(raw[x]) * times[x] + plus[x]
        for x in range(start - left):
            out[y, x] = line[0]
        for x in range(stop - left, out.shape[1]):
            out[y, x] = line[-1]


@_kernel
def blend(
    out: np.ndarray,
    top: int,
    left: int,
    patch: np.ndarray,
    taps: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Adds `patch`, filtered by (y, x) taps and weighted by `shares`, to `out` at (top, left).

    A patch as large as `shares` is taken as it is. Otherwise it is three pixels larger.
    """
    height, width = shares.shape
    line = np.empty(width + 3, np.float32)
    y0, y1, y2, y3 = taps[0, 0], taps[0, 1], taps[0, 2], taps[0, 3]
    x0, x1, x2, x3 = taps[1, 0], taps[1, 1], taps[1, 2], taps[1, 3]
    for y in range(height):
        target, share, a = out[top + y, left : left + width], shares[y], patch[y]
        if len(patch) == height:
            for x in range(width):
                target[x] += share[x] * a[x]
            continue
        b, c, d = patch[y + 1], patch[y + 2], patch[y + 3]
        for x in range(width + 3):
            line[x] = y0 * a[x] + y1 * b[x] + y2 * c[x] + y3 * d[x]
        for x in range(width):
            value = x0 * line[x] + x1 * line[x + 1] + x2 * line[x + 2] + x3 * line[x + 3]
            target[x] += share[x] * value


@_kernel
def halve(out: np.ndarray, plane: np.ndarray) -> None:
    """Means of 2 × 2 pixels. An odd last row or column stands for both."""
    height, width = plane.shape
    for y in range(out.shape[0]):
        target, a, b = out[y], plane[2 * y], plane[min(2 * y + 1, height - 1)]
        for x in range(width // 2):
            target[x] = np.float32(0.25) * (a[2 * x] + a[2 * x + 1] + b[2 * x] + b[2 * x + 1])
        if width % 2:
            target[-1] = np.float32(0.5) * (a[-1] + b[-1])


@_kernel
def round_into(out: np.ndarray, plane: np.ndarray, low: np.float32, high: np.float32) -> None:
    for y in range(out.shape[0]):
        target, line = out[y], plane[y]
        for x in range(len(line)):
            target[x] = np.rint(min(max(line[x], low), high))


@_kernel
def warp(out: np.ndarray, plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """Each pixel of `out` is `plane` at (rows, columns), which lie inside it."""
    height, width = plane.shape
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            row, column = int(rows[y, x]), int(columns[y, x])
            down, (b, c, d, e) = cubic_taps(rows[y, x] - row), cubic_taps(columns[y, x] - column)
            before, after = max(column - 1, 0), min(column + 1, width - 1)
            last, total = min(column + 2, width - 1), 0.0
            for i in range(4):
                at = min(max(row + i - 1, 0), height - 1)
                near = c * plane[at, column] + d * plane[at, after]
                total += down[i] * (b * plane[at, before] + near + e * plane[at, last])
            out[y, x] = total
