"""Deciding what to take next: tissue finding, focus, quality checks, sampling, second looks."""

from .context import Context
from .looks import Look
from .route import Route

__all__ = ["Context", "Look", "Route"]
