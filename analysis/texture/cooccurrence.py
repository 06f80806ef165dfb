"""Grey-level co-occurrence matrices (GLCM), and Haralick's features of them."""

import numpy as np
from numba import njit

FEATURES = (
    "energy",
    "entropy",
    "contrast",
    "homogeneity",
    "correlation",
    "mean",
    "cluster_shade",
    "cluster_prominence",
)
_DIRECTIONS = np.array([(0, 1), (1, 1), (1, 0), (1, -1)])


def quantise(values: np.ndarray, low: float, high: float, levels: int) -> np.ndarray:
    """Equal steps from `low` to `high`, as uint8. `levels` is at most 256."""
    scaled = (values - np.float32(low)) * np.float32(levels / max(high - low, 1e-30))
    return np.clip(scaled, 0, levels - 1).astype(np.uint8)


def cooccurrence(
    grey: np.ndarray, levels: int, distance: int = 1, mask: np.ndarray | None = None
) -> np.ndarray:
    """Symmetric (direction, level, level) probabilities, for 0°, 45°, 90° and 135°.

    `grey` is uint8. With a `mask`, a pair counts only if both of its pixels are inside.
    """
    if grey.size and grey.max() >= levels:
        raise ValueError(f"a grey level is not below {levels}")
    inside = np.ones(grey.shape, bool) if mask is None else np.ascontiguousarray(mask)
    counts = _count(np.ascontiguousarray(grey, np.uint8), inside, _DIRECTIONS * distance, levels)
    counts = counts + counts.transpose(0, 2, 1)
    return counts / np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1)


def texture_features(matrices: np.ndarray) -> dict[str, float]:
    """FEATURES, averaged over the directions. Energy is Σp²; contrast is also called inertia."""
    direction, i, j = np.nonzero(matrices)
    p, count = matrices[direction, i, j], len(matrices)

    def expected(values: np.ndarray) -> np.ndarray:
        return np.bincount(direction, p * values, count)

    mean = expected(i)
    di, dj = i - mean[direction], j - mean[direction]
    variance, squares = expected(di**2), (i - j) ** 2
    values = [
        expected(p),
        expected(-np.log(p)),
        expected(squares),
        expected(1 / (1 + squares)),
        np.divide(expected(di * dj), variance, out=np.ones(count), where=variance > 1e-15),
        mean,
        expected((di + dj) ** 3),
        expected((di + dj) ** 4),
    ]
    return dict(zip(FEATURES, np.mean(values, axis=1).tolist(), strict=True))


@njit(nogil=True, cache=True)
def _count(grey: np.ndarray, mask: np.ndarray, offsets: np.ndarray, levels: int) -> np.ndarray:
    height, width = grey.shape
    counts = np.zeros((len(offsets), levels, levels), np.int64)
    for n in range(len(offsets)):
        dy, dx = offsets[n, 0], offsets[n, 1]
        for y in range(height - dy):
            for x in range(max(0, -dx), min(width, width - dx)):
                counts[n, grey[y, x], grey[y + dy, x + dx]] += mask[y, x] & mask[y + dy, x + dx]
    return counts
