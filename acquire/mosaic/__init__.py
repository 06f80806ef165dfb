"""Joining tiles into one image pyramid."""

from .builder import MosaicBuilder

__all__ = ["MosaicBuilder"]
