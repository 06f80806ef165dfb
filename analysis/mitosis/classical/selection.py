"""Choosing the features that keep the classes consistent (Liu and Setiono, 1996)."""

import heapq
import math

import numpy as np
from scipy.special import xlogy

_PATIENCE = 5
"""Subsets that are expanded without a gain before the search ends."""


def _bits(figures: np.ndarray | int, total: np.ndarray | int) -> np.ndarray:
    """The entropy of so many figures among so many candidates."""
    share = np.divide(figures, total)
    return -(xlogy(share, share) + xlogy(1 - share, 1 - share)) / math.log(2)


def discretise(values: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """Each value's interval, by Fayyad and Irani's minimum description length."""
    order = np.argsort(values)
    return np.searchsorted(_cuts(values[order], figures[order]), values)


def _cuts(values: np.ndarray, figures: np.ndarray) -> list[float]:
    count, total = len(values), int(figures.sum())
    places = np.flatnonzero(np.diff(values)) + 1
    if total in (0, count) or not places.size:
        return []
    below = figures.cumsum()[places - 1]
    parts = np.stack([_bits(below, places), _bits(total - below, count - places)])
    costs = places * parts[0] + (count - places) * parts[1]
    best, whole = costs.argmin(), _bits(total, count)
    # A part with any entropy holds both classes, and one without adds nothing to this sum.
    coding = math.log2(7 * (count - 1)) - 2 * whole + 2 * parts[:, best].sum()
    if count * whole - costs[best] <= coding:
        return []
    at = places[best]
    cut = float(values[at - 1] + values[at]) / 2
    return [*_cuts(values[:at], figures[:at]), cut, *_cuts(values[at:], figures[at:])]


def inconsistency(patterns: np.ndarray, figures: np.ndarray) -> float:
    """The share of samples outside the majority class of their pattern, which is a number."""
    counts = np.bincount(2 * patterns + figures, minlength=2 * int(patterns.max()) + 2)
    return float(np.minimum(counts[::2], counts[1::2]).sum() / len(figures))


def select_consistent(features: np.ndarray, figures: np.ndarray) -> list[int]:
    """Columns, by a best-first search: forward, and back to the next best subset when stuck."""
    columns = [discretise(column, figures) for column in features.T]

    def joined(patterns: np.ndarray, column: int) -> np.ndarray:
        return patterns * (columns[column].max() + 1) + columns[column]

    queue: list[tuple[float, int, tuple[int, ...]]] = [(1.0, 0, ())]
    best, seen, stale = queue[0], set(), 0
    while queue and stale < _PATIENCE and best[0] > 0:
        subset, patterns = heapq.heappop(queue)[2], np.zeros(len(figures), np.int64)
        for column in subset:
            patterns = np.unique(joined(patterns, column), return_inverse=True)[1]
        stale += 1
        for column in range(len(columns)):
            larger = (*subset, column)
            if column not in subset and columns[column].any() and frozenset(larger) not in seen:
                seen.add(frozenset(larger))
                entry = inconsistency(joined(patterns, column), figures), len(larger), larger
                heapq.heappush(queue, entry)
                best, stale = (entry, 0) if entry[0] < best[0] else (best, stale)
    return list(best[2])
