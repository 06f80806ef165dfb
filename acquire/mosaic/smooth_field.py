"""Smooth fields over a tile, as sums of Legendre polynomials with an RMS of 1 each."""

import numpy as np
from numpy.polynomial import legendre

DEGREE = 8
TERMS = np.array([(y, x) for y in range(DEGREE + 1) for x in range(DEGREE + 1 - y)])
"""Each term's degrees in y and x. The first is the constant."""
_SIZE_BY_DEGREE = np.array([1, 1, 1, 0.08, 0.08, 0.03, 0.03, 0.02, 0.02])


def _polynomials(at: np.ndarray) -> np.ndarray:
    return legendre.legvander(at, DEGREE) * np.sqrt(2 * np.arange(DEGREE + 1) + 1)


def design_at(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(..., y, x, term) from coordinates (..., y) and (..., x) between −1 and 1."""
    down, across = _polynomials(rows)[..., TERMS[:, 0]], _polynomials(columns)[..., TERMS[:, 1]]
    return down[..., :, None, :] * across[..., None, :, :]


def evaluate(terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    square = np.zeros((DEGREE + 1,) * 2)
    square[*TERMS.T] = terms
    down, across = (_polynomials((2 * np.arange(n) + 1) / n - 1).astype("f4") for n in shape)
    return down @ square.astype("f4") @ across.T


def vignetting_prior(shape: tuple[int, int]) -> np.ndarray:
    """The inverse covariance of the terms after the first, for a log(flat) with an RMS of 1.

    Vignetting is nearly round, which carries what overlaps show at a tile's edges to its middle.
    """
    at = (2 * np.arange(64) + 1) / 64 - 1
    y, x = np.meshgrid(*(at * side / np.hypot(*shape) for side in shape), indexing="ij")
    squared = x**2 + y**2
    round_fields = np.stack([2 * squared**2, squared**3, x * squared, y * squared])
    terms = np.linalg.lstsq(design_at(at, at).reshape(64**2, -1), round_fields.reshape(4, -1).T)[0]
    spread = np.diag(_SIZE_BY_DEGREE[TERMS.sum(axis=1)] ** 2) + terms @ terms.T
    return np.linalg.inv(spread[1:, 1:])
