"""The size and shape of every object in a run-length mask."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from .runs import START, STOP, Runs, Y

_LENGTH_PER_SIGMA = {"bar": math.sqrt(12), "ellipse": 4.0}


@dataclass(frozen=True)
class Shapes:
    """An entry for each object. Positions are measured from the image's top-left corner."""

    x_um: np.ndarray
    y_um: np.ndarray
    area_um2: np.ndarray
    length_um: np.ndarray
    width_um: np.ndarray
    angle_deg: np.ndarray
    """Anticlockwise on screen from the x axis, 0 to 180."""
    perimeter_um: np.ndarray
    solidity: np.ndarray


def measure_shapes(runs: Runs, pixel_um: float, fit: str = "bar") -> Shapes:
    labels, covered = runs.connected
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))
    area, x, y, xx, yy, xy, edges, hull = _sums(runs.table, covered, order, ends).T
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    per_sigma = _LENGTH_PER_SIGMA[fit] * pixel_um
    return Shapes(
        x_um=x * pixel_um,
        y_um=y * pixel_um,
        area_um2=area * pixel_um**2,
        length_um=per_sigma * np.sqrt(middle + spread),
        width_um=per_sigma * np.sqrt(np.maximum(middle - spread, 0)),
        angle_deg=np.degrees(np.arctan2(-2 * xy, xx - yy)) / 2 % 180,
        perimeter_um=edges * pixel_um * math.pi / 4,  # Crofton: right on average over directions
        solidity=area / hull,
    )


@njit(nogil=True, cache=True)
def _sums(
    table: np.ndarray, covered: np.ndarray, order: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Area, centre, central moments, edge count and hull area. Pixels are unit squares."""
    out, begin = np.empty((len(ends), 8)), 0
    for label in range(len(ends)):
        mine, begin = order[begin : ends[label]], ends[label]
        top, left = table[mine[0], Y], table[mine[0], START]
        sides = np.full((2, table[mine[-1], Y] - top + 2), -np.inf)
        area = sx = sy = xx = yy = xy = edges = 0.0
        for n in mine:
            row, start, stop = table[n, Y] - top, table[n, START] - left, table[n, STOP] - left
            size, x, y = float(stop - start), (start + stop) / 2, row + 0.5
            area, sx, sy, xy = area + size, sx + size * x, sy + size * y, xy + size * x * y
            xx, yy = xx + size * (x * x + size * size / 12), yy + size * (y * y + 1 / 12)
            edges += 2 + 2 * (size - covered[n])
            for at in (row, row + 1):
                sides[0, at], sides[1, at] = max(sides[0, at], -start), max(sides[1, at], stop)
        x, y, result = sx / area, sy / area, out[label]
        result[0], result[1], result[2] = area, x + left, y + top
        result[3], result[4], result[5] = xx / area - x * x, yy / area - y * y, xy / area - x * y
        result[6], result[7] = edges, _under_envelope(sides[0]) + _under_envelope(sides[1])
    return out


@njit(nogil=True, cache=True)
def _under_envelope(values: np.ndarray) -> float:
    """The area under the lowest concave curve that no value rises above."""
    kept, count = np.empty(len(values), np.int64), 0
    for n in range(len(values)):
        while count > 1:
            a, b = kept[count - 2], kept[count - 1]
            if (values[b] - values[a]) * (n - a) > (values[n] - values[a]) * (b - a):
                break
            count -= 1
        kept[count] = n
        count += 1
    area = 0.0
    for n in range(1, count):
        area += (values[kept[n]] + values[kept[n - 1]]) * (kept[n] - kept[n - 1]) / 2
    return area
