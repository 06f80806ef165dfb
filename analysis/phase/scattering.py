"""The scattering-phase theorem.

µs = 2⟨1 − cos Δφ⟩ / L, µs′ = ⟨|∇φ|²⟩ / (2k²L) and g = 1 − µs′/µs.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from ..interface import Row

MAP_NAMES = ("mu_s_per_um", "mu_s_prime_per_um", "g")


@dataclass(frozen=True)
class Terms:
    """What is averaged, for each pixel."""

    mu_s: np.ndarray
    mu_s_prime: np.ndarray
    gradient: np.ndarray
    """|∇φ| in radians a micrometre."""

    @staticmethod
    def of(
        phase: np.ndarray, reference: float, pixel_um: float, wavenumber: float, thickness_um: float
    ) -> "Terms":
        mu_s = phase - np.float32(reference)  # as 4 sin²(Δφ/2), which keeps weak phases exact
        mu_s *= np.float32(0.5)
        np.square(np.sin(mu_s, out=mu_s), out=mu_s)
        mu_s *= np.float32(4 / thickness_um)
        gradient = _gradient(phase, pixel_um)
        mu_s_prime = np.square(gradient)
        mu_s_prime *= np.float32(1 / (2 * wavenumber**2 * thickness_um))
        return Terms(mu_s, mu_s_prime, gradient)

    def average(self, mask: np.ndarray | None = None, box: tuple[slice, ...] = ()) -> Row:
        """Over `mask`, which covers `box`. A gradient counts if its four neighbours are inside."""
        mu_s, mu_s_prime = self.mu_s[box], self.mu_s_prime[box][1:-1, 1:-1]
        if mask is not None:
            inner = mask[1:-1, 1:-1] & mask[:-2, 1:-1] & mask[2:, 1:-1]
            mu_s, mu_s_prime = mu_s[mask], mu_s_prime[inner & mask[1:-1, :-2] & mask[1:-1, 2:]]
        if not mu_s_prime.size:
            return dict.fromkeys(MAP_NAMES)
        return coefficients(float(mu_s.mean()), float(mu_s_prime.mean()))

    def maps(self, window_px: int) -> np.ndarray:
        """(µs, µs′, g). Both terms are averaged before dividing: a pixel's own g is singular."""
        out = np.empty((3, *self.mu_s.shape), np.float32)
        _box_mean(self.mu_s, window_px // 2, out[0])
        _box_mean(self.mu_s_prime, window_px // 2, out[1])
        mu_s, mu_s_prime, g = out[0], out[1], out[2]
        np.divide(mu_s_prime, np.maximum(mu_s, np.float32(1e-30), out=g), out=g)
        np.maximum(np.subtract(1, g, out=g), -1, out=g)
        return out


def coefficients(mu_s: float, mu_s_prime: float) -> Row:
    g = 1 - mu_s_prime / mu_s if mu_s > 0 else None
    return dict(zip(MAP_NAMES, (mu_s, mu_s_prime, g), strict=True))


@njit(nogil=True, cache=True, fastmath=True)
def _gradient(phase: np.ndarray, pixel_um: float) -> np.ndarray:
    """Central differences, and one-sided ones at the edges."""
    height, width = phase.shape
    out, across = np.empty((height, width), np.float32), np.empty(width, np.float32)
    per_two = np.float32(0.5 / pixel_um)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        row, above, below, result = phase[y], phase[up], phase[down], out[y]
        for x in range(width - 2):
            across[x + 1] = row[x + 2] - row[x]
        across[0], across[-1] = 2 * (row[1] - row[0]), 2 * (row[-1] - row[-2])
        stretch = np.float32(2 / (down - up))
        for x in range(width):
            rise = (below[x] - above[x]) * stretch
            result[x] = np.sqrt(across[x] * across[x] + rise * rise) * per_two
    return out


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _box_mean(values: np.ndarray, radius: int, out: np.ndarray) -> None:
    """Running sums. At the edges the box is cut short."""
    height, width = values.shape
    columns, sums = np.zeros(width), np.zeros(width + 2 * radius + 1)
    places = np.arange(width)
    shares = 1 / (np.minimum(places + radius + 1, width) - np.maximum(places - radius, 0))
    for y in range(-radius, height):
        for at, sign in ((y + radius, 1.0), (y - radius - 1, -1.0)):
            if 0 <= at < height:
                row = values[at]
                for x in range(width):
                    columns[x] += sign * row[x]
        if y >= 0:
            total, ahead = 0.0, sums[radius + 1 :]
            for x in range(width):
                total += columns[x]
                ahead[x] = total
            ahead[width:] = total
            share = 1 / (min(y + radius + 1, height) - max(y - radius, 0))
            ends, result = sums[2 * radius + 1 :], out[y]
            for x in range(width):
                result[x] = max(0.0, (ends[x] - sums[x]) * shares[x] * share)
