"""A mask of any size as horizontal runs, so that objects are whole however it was cut up."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

Y, START, STOP = range(3)


@dataclass(frozen=True)
class Runs:
    """`table` has an int32 row (y, start, stop) for each run, in reading order."""

    table: np.ndarray

    @staticmethod
    def of(mask: np.ndarray, y: int = 0, x: int = 0) -> "Runs":
        return Runs(_encode(np.ascontiguousarray(mask)) + np.array([y, x, x], np.int32))

    @staticmethod
    def join(pieces: list["Runs"]) -> "Runs":
        """Of windows in reading order. Runs that meet at a border become one."""
        table = np.concatenate([piece.table for piece in pieces])
        table = table[np.argsort(table[:, Y], kind="stable")]
        first = np.ones(len(table), bool)
        first[1:] = (table[1:, Y] != table[:-1, Y]) | (table[1:, START] != table[:-1, STOP])
        joined = table[first]
        joined[:, STOP] = table[np.roll(first, -1), STOP]
        return Runs(joined)

    @property
    def lengths(self) -> np.ndarray:
        return self.table[:, STOP] - self.table[:, START]

    @cached_property
    def connected(self) -> tuple[np.ndarray, np.ndarray]:
        """Each run's 8-connected object, from 0, and how many of its pixels have one above."""
        return _label(self.table)

    @property
    def labels(self) -> np.ndarray:
        return self.connected[0]

    def where(self, chosen: np.ndarray) -> "Runs":
        """The objects for which `chosen` is true."""
        return Runs(self.table[chosen[self.labels]])

    def without_specks(self, min_px: float) -> "Runs":
        return self.where(np.bincount(self.labels, self.lengths) >= min_px)

    def within(self, cells: np.ndarray, cell_px: int) -> "Runs":
        """The part that lies on a coarse boolean mask."""
        return Runs(_clip(self.table, cells, cell_px))

    def tally(self, cell_px: float, shape: tuple[int, ...]) -> np.ndarray:
        """The number of pixels in each cell of a coarser grid."""
        return _tally(self.table, float(cell_px), np.zeros(shape, np.float32))

    def labels_at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The object under each point, or −1."""
        if not len(self.table):
            return np.full(len(y), -1)
        keys = (self.table[:, Y].astype(np.int64) << 32) + self.table[:, START]
        found = np.searchsorted(keys, (y.astype(np.int64) << 32) + x, "right") - 1
        run = self.table[found]
        inside = (found >= 0) & (run[:, Y] == y) & (x < run[:, STOP])
        return np.where(inside, self.labels[found], -1)


@njit(nogil=True, cache=True)
def _encode(mask: np.ndarray) -> np.ndarray:
    height, width = mask.shape
    table, count = np.empty((height * (width // 2 + 1), 3), np.int32), 0
    for y in range(height):
        row, x = mask[y], 0
        while x < width:
            if row[x]:
                table[count, Y], table[count, START] = y, x
                while x < width and row[x]:
                    x += 1
                table[count, STOP] = x
                count += 1
            x += 1
    return table[:count]


@njit(nogil=True, cache=True)
def _label(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parent, covered = np.arange(len(table)).astype(np.int32), np.zeros(len(table), np.int32)
    first = 0
    for n in range(len(table)):
        y, start, stop = table[n, Y], table[n, START], table[n, STOP]
        while table[first, Y] < y - 1 or (table[first, Y] < y and table[first, STOP] < start):
            first += 1
        above = first
        while table[above, Y] < y and table[above, START] <= stop:
            covered[n] += min(stop, table[above, STOP]) - max(start, table[above, START])
            one, other = _root(parent, above), _root(parent, n)
            parent[max(one, other)] = min(one, other)
            above += 1
    count = 0
    for n in range(len(table)):  # a parent comes before its children, so it has its number
        is_root = parent[n] == n
        parent[n] = count if is_root else parent[parent[n]]
        count += is_root
    return parent, covered


@njit(nogil=True, cache=True)
def _root(parent: np.ndarray, n: int) -> int:
    while parent[n] != n:
        parent[n] = parent[parent[n]]
        n = parent[n]
    return n


@njit(nogil=True, cache=True)
def _clip(table: np.ndarray, cells: np.ndarray, cell: int) -> np.ndarray:
    most = len(table) + ((table[:, STOP] - table[:, START]) // cell).sum()
    out, count = np.empty((most, 3), np.int32), 0
    for n in range(len(table)):
        y, start, stop = table[n, Y], table[n, START], table[n, STOP]
        row, going = cells[y // cell], False
        for j in range(start // cell, (stop - 1) // cell + 1):
            if row[j]:
                if not going:
                    out[count, Y], out[count, START] = y, max(start, j * cell)
                    count += 1
                out[count - 1, STOP] = min(stop, (j + 1) * cell)
            going = row[j]
    return out[:count]


@njit(nogil=True, cache=True)
def _tally(table: np.ndarray, cell: float, out: np.ndarray) -> np.ndarray:
    for n in range(len(table)):
        start, stop = table[n, START], table[n, STOP]
        row = out[min(int(table[n, Y] / cell), len(out) - 1)]
        for j in range(int(start / cell), min(math.ceil(stop / cell), len(row))):
            row[j] += min(stop, (j + 1) * cell) - max(start, j * cell)
    return out
