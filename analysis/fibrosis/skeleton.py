"""Cross-links: the branch points of the collagen's skeleton.

Only pixels that are still set are visited. scikit-image's thinning sweeps the whole image on
every pass, which takes longer than all the rest of the analysis.
"""

import numpy as np
from numba import njit
from scipy import sparse, spatial


def _rules() -> np.ndarray:
    """By neighbourhood code: Guo and Hall's two deletions, being a tip, and being a branch."""
    bits = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    n, ne, e, se, s, sw, w, nw = bits
    sides, corners, following = bits[::2], bits[1::2], np.roll(bits[::2], -1, axis=0)
    simple = (~sides & (corners | following)).sum(axis=0) == 1
    pairs = np.minimum((sides | corners).sum(axis=0), (corners | following).sum(axis=0))
    removable = simple & (pairs >= 2) & (pairs <= 3)
    arms = (~bits & np.roll(bits, -1, axis=0)).sum(axis=0)
    return np.array(
        [
            removable & ~((s | sw | ~nw) & w),
            removable & ~((n | ne | ~se) & e),
            (arms == 1) & (bits.sum(axis=0) <= 3),
            (arms >= 3) | (e & se & s),  # a diagonal crossing thins to a 2 × 2 block
        ]
    )


_RULES = _rules()
_TIP, _BRANCH = 2, 3


def branch_points(mask: np.ndarray, spur_px: int) -> np.ndarray:
    """The (y, x) of each branch point that is left when `spur_px` is cut from every tip."""
    padded = np.pad(mask, 1)
    flat, width = padded.ravel(), padded.shape[1]
    found = _branches(flat.view(np.uint8), np.flatnonzero(flat), width, spur_px, _RULES)
    return np.stack(np.divmod(found, width), axis=1) - 1


def merge_close(points: np.ndarray, distance_px: float) -> np.ndarray:
    """One point of each cluster."""
    if not len(points):
        return points
    points = points[np.lexsort(points.T)]
    tree = spatial.KDTree(points, balanced_tree=False)
    one, other = tree.query_pairs(max(distance_px, 1.5), output_type="ndarray").T
    graph = sparse.coo_array((np.ones(len(one), bool), (one, other)), shape=(len(points),) * 2)
    clusters = sparse.csgraph.connected_components(graph, directed=False)[1]
    return points[np.unique(clusters, return_index=True)[1]]


@njit(nogil=True, cache=True, inline="always")
def _code(flat: np.ndarray, at: int, width: int) -> int:
    up, down = at - width, at + width
    right = flat[up] | flat[up + 1] << 1 | flat[at + 1] << 2 | flat[down + 1] << 3
    return right | flat[down] << 4 | flat[down - 1] << 5 | flat[at - 1] << 6 | flat[up - 1] << 7


@njit(nogil=True, cache=True)
def _part(
    flat: np.ndarray, live: np.ndarray, width: int, rule: np.ndarray, hits: np.ndarray
) -> int:
    """Moves the pixels that meet `rule` from `live` to `hits`, and counts them."""
    found = 0
    for n in range(len(live)):
        at = live[n]
        live[n - found] = hits[found] = at
        found += rule[_code(flat, at, width)]
    return found


@njit(nogil=True, cache=True)
def _branches(
    flat: np.ndarray, live: np.ndarray, width: int, spur: int, rules: np.ndarray
) -> np.ndarray:
    hits, turn, idle = np.empty_like(live), 0, 0
    while idle < 2 + spur:
        found = _part(flat, live, width, rules[turn % 2 if idle < 2 else _TIP], hits)
        for at in hits[:found]:
            flat[at] = 0
        live, turn = live[: len(live) - found], turn + 1
        idle = 0 if found and idle < 2 else idle + 1
    return hits[: _part(flat, live, width, rules[_BRANCH], hits)]
