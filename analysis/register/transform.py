"""The result of a registration, as it is saved and applied."""

import functools
import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from scipy import ndimage

from ...acquire.spec import Spec, versions_up_to
from . import geometry as geo

Point = tuple[float, float]
_Row = tuple[float, float, float]


class Spline(Spec):
    """A displacement of the fixed image's points, as a cubic B-spline on a square lattice."""

    origin_px: Point
    """Where the first coefficient lies."""
    spacing_px: PositiveFloat
    dx_px: list[list[float]]
    dy_px: list[list[float]]
    """The coefficients, row by row."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        widths = {len(row) for row in (*self.dx_px, *self.dy_px)}
        if (
            len(widths) != 1
            or len(self.dx_px) != len(self.dy_px)
            or min(*widths, len(self.dx_px)) < 4
        ):
            raise ValueError("dx_px and dy_px must be tables of one shape, at least 4 × 4")
        return self

    @functools.cached_property
    def _coefficients(self) -> np.ndarray:
        return np.array([self.dx_px, self.dy_px])

    @property
    def box(self) -> np.ndarray:
        """Where the lattice supports it. Beyond, the displacement is that of the nearest edge."""
        last = np.array(self._coefficients.shape[:0:-1]) - 2
        return np.tile(self.origin_px, 2) + self.spacing_px * np.array([1, 1, *last])

    def at(self, points: np.ndarray) -> np.ndarray:
        places = (np.clip(points, self.box[:2], self.box[2:]) - self.origin_px) / self.spacing_px
        where = np.moveaxis(places, -1, 0)[::-1]
        parts = [
            ndimage.map_coordinates(each, where, order=3, mode="nearest", prefilter=False)
            for each in self._coefficients
        ]
        return np.stack(parts, axis=-1)

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        """Of the displaced points, as (..., 2, 2)."""
        steps = np.eye(2) * self.spacing_px / 1000
        slopes = [(self.at(points + each) - self.at(points - each)) for each in steps]
        return np.eye(2) + np.stack(slopes, axis=-1) / (2 * steps[0, 0])

    def least_area_ratio(self) -> float:
        """The smallest Jacobian determinant, here or beyond the edges. At 0 the image folds."""
        step = self.spacing_px / 4
        left, top, right, bottom = self.box + step * np.array([-0.5, -0.5, 1, 1])
        points = geo.lattice(np.arange(left, right, step), np.arange(top, bottom, step))
        return float(np.linalg.det(self.jacobians(points)).min())

    def undo(self, targets: np.ndarray) -> np.ndarray:
        """The points that it displaces to `targets`, by damped Newton steps."""
        points = targets.astype(float)
        for _ in range(100):
            misses = points + self.at(points) - targets
            if np.abs(misses).max(initial=0) < 1e-4:
                break
            steps = np.linalg.solve(self.jacobians(points), misses[..., None])[..., 0]
            points -= steps / np.maximum(1, 4 * np.hypot(*steps.T).T / self.spacing_px)[..., None]
        return points


class Transform(Spec):
    """A point p of the fixed image shows what lies at matrix · (p + spline(p)) in the moving."""

    format_version: Annotated[int, versions_up_to(1)] = 1
    fixed_size_px: tuple[PositiveInt, PositiveInt]
    moving_size_px: tuple[PositiveInt, PositiveInt]
    """Width and height."""
    matrix: tuple[_Row, _Row]
    spline: Spline | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _check_matrix(self) -> Self:
        if not 1e-6 < geo.scale_of(self.affine) < 1e6:
            raise ValueError("the matrix has no inverse")
        return self

    @property
    def affine(self) -> np.ndarray:
        return np.array([*self.matrix, (0, 0, 1.0)])

    @property
    def scale(self) -> float:
        """Moving pixels for each fixed pixel."""
        return geo.scale_of(self.affine)

    @property
    def rotation_deg(self) -> float:
        """How far clockwise the moving image is turned, after any left-right flip."""
        return math.degrees(geo.angle_of(self.affine))

    def to_moving(self, points: np.ndarray) -> np.ndarray:
        """For (..., x or y) points of the fixed image."""
        return geo.apply(self.affine, points + self.spline.at(points) if self.spline else points)

    def to_fixed(self, points: np.ndarray) -> np.ndarray:
        points = geo.apply(np.linalg.inv(self.affine), points)
        return self.spline.undo(points) if self.spline else points
