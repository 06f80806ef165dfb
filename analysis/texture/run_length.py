"""Galloway's grey-level run-length features, with the low- and high-level ones added later."""

import numpy as np
from numba import njit

from .cooccurrence import DIRECTIONS

FEATURES = (
    "short_runs",
    "long_runs",
    "low_level_runs",
    "high_level_runs",
    "short_low_level_runs",
    "short_high_level_runs",
    "long_low_level_runs",
    "long_high_level_runs",
    "level_nonuniformity",
    "length_nonuniformity",
)


@njit(nogil=True, cache=True)
def run_length_features(grey: np.ndarray, mask: np.ndarray, levels: int) -> np.ndarray:
    """FEATURES of uint8 `grey`, averaged over four directions. A run ends where `mask` does."""
    height, width = grey.shape
    # A frame of -1 ends every run, so that the loops need no other test.
    framed = np.full((height + 2, width + 2), -1, np.int16)
    for y in range(height):
        for x in range(width):
            framed[y + 1, x + 1] = grey[y, x] if mask[y, x] else -1
    flat, values = framed.ravel(), np.zeros(len(FEATURES))
    for n in range(len(DIRECTIONS)):
        step = DIRECTIONS[n, 0] * (width + 2) + DIRECTIONS[n, 1]
        values += _measure(_count_runs(flat, step, levels, max(height, width)))
    return values / len(DIRECTIONS)


@njit(nogil=True, cache=True)
def _count_runs(flat: np.ndarray, step: int, levels: int, longest: int) -> np.ndarray:
    """(length − 1, level) counts, as far as the longest run."""
    runs, lengths = np.zeros((longest, levels), np.int32), np.zeros(len(flat), np.uint16)
    before, here, after = flat[: -2 * step], flat[step:-step], flat[2 * step :]
    so_far, most = lengths[step:], 0
    for n in range(len(here)):
        if here[n] >= 0:
            so_far[n] = length = (lengths[n] + 1) * (before[n] == here[n])
            runs[np.uint32(length), np.uint32(here[n])] += after[n] != here[n]
            most = max(most, length)
    return runs[: most + 1]


@njit(nogil=True, cache=True, fastmath=True)
def _measure(runs: np.ndarray) -> np.ndarray:
    values, squares = np.zeros(len(FEATURES)), np.arange(1.0, runs.shape[1] + 1) ** 2
    inverses, by_level = 1 / squares, np.zeros(runs.shape[1])
    for row in range(len(runs)):
        long, count, low, high = (row + 1.0) ** 2, 0.0, 0.0, 0.0
        for level in range(runs.shape[1]):
            count += runs[row, level]
            low += runs[row, level] * inverses[level]
            high += runs[row, level] * squares[level]
            by_level[level] += runs[row, level]
        sums = (
            count / long,
            count * long,
            low,
            high,
            low / long,
            high / long,
            low * long,
            high * long,
        )
        for n in range(len(sums)):
            values[n] += sums[n]
        values[9] += count**2
    values[8] = (by_level**2).sum()
    return values / max(by_level.sum(), 1.0)
