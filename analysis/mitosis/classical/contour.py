"""A nucleus's outline, by Chan and Vese's active contour in its morphological form."""

import numpy as np
from numba import njit

_ROUNDS = 3


@njit(nogil=True, cache=True)
def outline(
    darkness: np.ndarray, corners: np.ndarray, side: int, seed_px: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the middle of the patch at each (x, y) corner: the mask, its area, and its centroid.

    The contour starts as a square of radius `seed_px`. In each round it moves to where the
    darkness is midway between the means inside and outside it, and is then smoothed.
    """
    masks = np.zeros((len(corners), side, side), np.bool_)
    areas, centres = np.zeros(len(corners)), np.zeros((len(corners), 2))
    queue, grown = np.empty(side * side, np.int32), np.empty((side, side), np.uint8)
    low, high = side // 2 - seed_px, side // 2 + seed_px
    for n in range(len(corners)):
        left, top, mask = corners[n, 0], corners[n, 1], masks[n]
        patch = darkness[top : top + side, left : left + side].copy()
        mask[low:high, low:high] = True
        start = int(np.argmax(patch[low:high, low:high]))
        start = (low + start // (high - low)) * side + low + start % (high - low)
        for _ in range(_ROUNDS):
            _grow(grown.ravel(), patch.ravel(), _midway(patch, mask), start, side, queue)
            _smooth(mask, grown)
        for y in range(side):
            for x in range(side):
                if mask[y, x]:
                    areas[n] += 1
                    centres[n, 0] += x + 0.5
                    centres[n, 1] += y + 0.5
        centres[n] /= max(areas[n], 1)
    return masks, areas, centres


@njit(nogil=True, cache=True, fastmath=True)
def _midway(patch: np.ndarray, mask: np.ndarray) -> float:
    values, inside = patch.ravel(), mask.ravel()
    total = within = area = 0.0
    for n in range(len(values)):
        total += values[n]
        within += values[n] * inside[n]
        area += inside[n]
    return (within / max(area, 1) + (total - within) / max(len(values) - area, 1)) / 2


@njit(nogil=True, cache=True)
def _grow(
    out: np.ndarray, patch: np.ndarray, level: float, start: int, side: int, queue: np.ndarray
) -> None:
    """Marks what is darker than `level` and joined to `start`, short of the patch's border."""
    out[:] = 0
    out[:side] = out[-side:] = out[::side] = out[side - 1 :: side] = 2
    out[start], queue[0], done, waiting = 1, start, 0, 1
    while done < waiting:
        at = queue[done]
        done += 1
        for near in (at - 1, at + 1, at - side, at + side):
            if out[np.uint32(near)] == 0 and patch[np.uint32(near)] > level:
                out[near], queue[waiting] = 1, near
                waiting += 1
    out[:side] = out[-side:] = out[::side] = out[side - 1 :: side] = 0


@njit(nogil=True, cache=True)
def _smooth(out: np.ndarray, mask: np.ndarray) -> None:
    """A majority vote of each 3 × 3 pixels, which moves a contour by its curvature."""
    columns = np.empty(len(mask), np.uint8)
    for y in range(1, len(mask) - 1):
        above, here, below, row = mask[y - 1], mask[y], mask[y + 1], out[y, 1:]
        for x in range(len(columns)):
            columns[x] = above[x] + here[x] + below[x]
        for x in range(len(columns) - 2):
            row[x] = columns[x] + columns[x + 1] + columns[x + 2] > 4
