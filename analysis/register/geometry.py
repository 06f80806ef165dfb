"""Affine maps as 3 × 3 matrices, and boxes as (left, top, right, bottom)."""

import math

import numpy as np

MIRROR = np.diag([-1.0, 1.0, 1.0])


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def zoom(factor: float) -> np.ndarray:
    return np.diag([factor, factor, 1.0])


def rotation(radians: float) -> np.ndarray:
    """From x towards y, which is clockwise on screen."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1.0]])


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For (..., x or y) points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def scale_of(matrix: np.ndarray) -> float:
    return math.sqrt(abs(_determinant(matrix)))


def is_mirrored(matrix: np.ndarray) -> bool:
    return _determinant(matrix) < 0


def angle_of(matrix: np.ndarray) -> float:
    """In radians; of a mirroring matrix, the turn that follows the left-right flip."""
    return math.atan2(-matrix[0, 1], matrix[1, 1])


def _determinant(matrix: np.ndarray) -> float:
    return float(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0])


def corners(box: np.ndarray) -> np.ndarray:
    return np.asarray(box, float)[[[0, 1], [2, 1], [0, 3], [2, 3]],]


def bounds(points: np.ndarray) -> np.ndarray:
    flat = points.reshape(-1, 2)
    return np.concatenate([flat.min(axis=0), flat.max(axis=0)])


def common(box: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of boxes that do not meet, it has no area."""
    start = np.maximum(box[:2], other[:2])
    return np.concatenate([start, np.maximum(start, np.minimum(box[2:], other[2:]))])


def size_of(box: np.ndarray) -> np.ndarray:
    return box[2:] - box[:2]


def centre_of(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2


def grown(box: np.ndarray, share: float) -> np.ndarray:
    return box + share * size_of(box).max() * np.array([-1, -1, 1, 1])


def lattice(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The (y, x, x or y) points of a grid."""
    return np.stack(np.meshgrid(x, y), axis=-1)
